"""Reads a mail, or a mailbox of them, with the standard library's `email`."""

import binascii
import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from email import errors, policy
from email.message import Message
from email.parser import BytesParser
from typing import IO, Any

from ...._common.text import one_line
from ...._common.units import counted
from .._contents import Content, InnerFile, Text, Unread, joined, whole
from .._quota import ExtractionCap, Quota
from ._html import HtmlText

MAX_NAME = 200
# Mail programs do not show these. Any other header is kept, since a person may have typed it.
TRANSPORT_HEADERS = re.compile(
    r"(x-|arc-|content-|list-|thread-|received|dkim|domainkey|authentication-|mime-|message-id|references"
    r"|in-reply-to|return-|delivered-to|delivery-date|envelope-|accept-language|user-agent|autocrypt|feedback-id"
    r"|msip_|precedence|errors-to|status$|lines$)",
    re.IGNORECASE,
)
NEXT_MESSAGE = re.compile(rb"^From \S+ [^\n]*\d\d:\d\d[^\n]*\n(?=[!-9;-~]+:)", re.MULTILINE)
# Mail programs write the first name and mean the second, which has more characters.
CHARSETS = {"ascii": "utf-8", "iso8859-1": "cp1252", "gb2312": "gb18030", "gbk": "gb18030"}
CHARSETS |= {"euc_kr": "cp949", "shift_jis": "cp932", "windows-874": "cp874", "iso-8859-8-i": "iso8859-8"}
DAMAGE = (
    errors.CloseBoundaryNotFoundDefect,
    errors.InvalidBase64LengthDefect,
    errors.NoBoundaryInMultipartDefect,
    errors.StartBoundaryNotFoundDefect,
)
SEALED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")


class RawHeaders(policy.Compat32):
    """Leaves headers unparsed. The default policy is slow, and fails on some malformed addresses."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        ExtractionCap.HEADER_BYTES.check(len(value))
        return value


def contents(file: IO[bytes], quota: Quota, depth: int) -> Iterator[Content | Quota]:
    """Gives the contents and then the quota. `depth` counts the files that the mail is inside."""
    data = whole(file).removeprefix(codecs.BOM_UTF8)
    sources = [each for each in NEXT_MESSAGE.split(data) if each] if data.startswith(b"From ") else [data]
    ExtractionCap.PARTS.check(len(sources))
    quota.spend(ExtractionCap.UNPACKED_BYTES, len(data))
    for number, source in enumerate(sources, 1):
        heading = f"[Message {number} of {len(sources)}]" if len(sources) > 1 else None
        yield from message_contents(parser(quota, depth).parsebytes(source), quota, heading)
    yield quota


def parser(quota: Quota, depth: int) -> BytesParser:
    """Makes a parser that stops as soon as a mail has too many parts or levels."""

    class CountedPart(Message):
        level = depth

        def __init__(self, **options: Any) -> None:
            quota.spend(ExtractionCap.PARTS, 1)
            super().__init__(**options)

        def attach(self, part: Any) -> None:
            part.level = self.level + 1
            ExtractionCap.DEPTH.check(part.level)
            super().attach(part)

    return BytesParser(CountedPart, policy=RawHeaders())


def message_contents(message: Message, quota: Quota, heading: str | None = None) -> Iterator[Content]:
    for content in joined([*([Text(heading)] if heading else []), *_message(message, None)]):
        if isinstance(content, Text):
            quota.spend(ExtractionCap.TEXT_BYTES, len(content.text.encode(errors="replace")))
        yield content


def _message(message: Message, name: str | None) -> Iterator[Content]:
    shown = [(key, value) for key, value in message.items() if not TRANSPORT_HEADERS.match(key)]
    headers = "\n".join(f"{key}: {_header(value)}" for key, value in shown)
    if headers:
        yield Text(headers, name)
    yield from _part(message, name)
    if "\ufffd" in headers:
        yield Unread("has a header with characters that cannot be decoded")


def _header(value: str) -> str:
    decoded = policy.default.header_factory("Subject", re.sub(r"\r?\n", "", value))
    # An encoded line break must not begin a header of its own.
    return " ".join(str(decoded).split())


def _children(part: Message) -> list[Message]:
    payload = part.get_payload() if part.is_multipart() else []
    return [child for child in payload if isinstance(child, Message)]


def _part(part: Message, name: str | None) -> Iterator[Content]:
    kind, children = part.get_content_type(), _children(part)
    if kind in SEALED:
        yield Unread("has an encrypted or sealed part, which was left out; save the mail decrypted")
    elif kind == "multipart/alternative" and children:
        yield from _alternatives(children, name)
    elif kind.startswith("message/") and kind.endswith(("status", "notification", "report")):
        for block in children:
            lines = [f"{key}: {_header(value)}" for key, value in block.items()]
            yield Text("\n".join([*lines, _decoded(block)[0]]).strip(), name)
    elif kind.startswith("message/") and children:
        inner = _file_name(part) or "attached message"
        yield Text(f"[Attachment: {inner}]", name)
        # The standard forbids this encoding here, so the parser has taken the base64 for a body.
        if part.get("Content-Transfer-Encoding", "").strip().lower() == "base64":
            yield InnerFile(inner, binascii.a2b_base64(_payload(children[0]) + b"=="))
        else:
            yield from _message(children[0], inner)
            yield Text(f"[End of {inner}]", inner)
    elif children:
        for child in children:
            yield from _part(child, name)
    elif _is_body(part):
        yield from _body(part, name)
    else:
        attachment = _attachment(part)
        reference = _header(part.get("Content-ID", "")).strip("<>")
        yield Text(f"[Attachment: {attachment.name}{f', id {reference}' if reference else ''}]", name)
        yield attachment
    if any(isinstance(defect, DAMAGE) for defect in part.defects):
        yield Unread("is damaged or cut short, so a part of it may be missing")


def _is_body(part: Message) -> bool:
    is_text = (
        part.get_content_type() in ("text/plain", "text/html") or part.get_content_maintype() == "multipart"
    )
    return is_text and part.get_content_disposition() != "attachment" and not _file_name(part)


def _alternatives(versions: list[Message], name: str | None) -> Iterator[Content]:
    """Gives the plain version, and what only the others have."""
    plain = next((each for each in versions if each.get_content_type() == "text/plain"), None)
    words = len(_decoded(plain)[0].split()) if plain is not None else 0
    for version in versions:
        bodies = [
            each for each in version.walk() if each.get_content_type() == "text/html" and _is_body(each)
        ]
        # A plain version that is much shorter only says that there is another.
        if (
            words
            and sum(len(re.findall(r"\w+", HtmlText(_decoded(each)[0]).text)) for each in bodies)
            <= 2 * words + 20
        ):
            for body in bodies:
                body.set_payload("")
        yield from _part(version, name)


def _body(part: Message, name: str | None) -> Iterator[Content]:
    text, is_exact = _decoded(part)
    page = HtmlText(text) if part.get_content_type() == "text/html" else None
    text = page.text if page else text.replace("\r\n", "\n").strip("\n")
    if text.strip():
        yield Text(text, name)
    if page and page.outside_pictures:
        yield Unread(f"was read without {counted(page.outside_pictures, 'linked picture')}")
    if not is_exact:
        charset = one_line(part.get_content_charset("utf-8"))[:MAX_NAME]
        yield Unread(f"has text that is not valid {charset}, so some characters read as \ufffd")


def _payload(part: Message) -> bytes:
    payload = part.get_payload(decode=True)
    return payload if isinstance(payload, bytes) else b""


def _decoded(part: Message) -> tuple[str, bool]:
    """Returns the text in the charset that the part declares, and whether all of it was valid."""
    data, charset = _payload(part), part.get_content_charset("utf-8")
    try:
        codec = codecs.lookup(CHARSETS.get(charset, charset)).name
        with suppress(UnicodeError):
            return data.decode(CHARSETS.get(codec, codec)), True
        return data.decode(CHARSETS.get(codec, codec), "replace"), False
    except (LookupError, ValueError):
        text = data.decode(errors="replace")
        return text, "\ufffd" not in text


def _attachment(part: Message) -> InnerFile:
    data = _payload(part)
    is_marked = data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"%PDF-"))
    if part.get_content_maintype() == "text" and not is_marked and b"\0" not in data:
        text, is_exact = _decoded(part)
        if is_exact:
            data = text.encode(errors="replace")
    return InnerFile(_file_name(part) or "unnamed file", data)


def _file_name(part: Message) -> str:
    """The name without any folders, as one line."""
    return one_line(re.split(r"[/\\]", _header(part.get_filename("")))[-1])[-MAX_NAME:]
