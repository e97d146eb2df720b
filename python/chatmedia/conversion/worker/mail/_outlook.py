"""Rebuilds an Outlook message (.msg) as a MIME message, which is then read as any other mail is."""

import base64
import struct
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.message import Message
from email.utils import format_datetime
from typing import Any

from .._contents import Content, Unread
from .._quota import ExtractionCap, Quota
from ._mail import RawHeaders, message_contents, parser

# These are ids of properties in [MS-OXPROPS].
CLASS, SUBJECT, SENT, SENDER, SENDER_ADDRESSES = 0x001A, 0x0037, 0x0039, 0x0C1A, (0x5D01, 0x0C1F)
BODY, RTF_BODY, HTML_BODY, HTML_CODE_PAGE, CODE_PAGE = 0x1000, 0x1009, 0x1013, 0x3FDE, 0x3FFD
RECIPIENT_KIND, DISPLAY_NAME, ADDRESSES = 0x0C15, 0x3001, (0x39FE, 0x3003)
DATA, FILE_NAMES, MIME_TYPE, CONTENT_ID = 0x3701, (0x3707, 0x3704, DISPLAY_NAME), 0x370E, 0x3712
RECIPIENT_HEADERS = {1: "To", 2: "Cc", 3: "Bcc"}
UTF_8 = 65001
CHARSETS = {20127: "ascii", 20866: "koi8-r", 50220: "iso-2022-jp", 51932: "euc-jp", 51949: "euc-kr"}
CHARSETS |= {54936: "gb18030", UTF_8: "utf-8"} | {28590 + part: f"iso-8859-{part}" for part in range(1, 16)}
PROPERTIES = "__properties_version1.0"


class _Storage:
    """The properties of a message, a recipient or an attachment."""

    def __init__(self, file: Any, entry: Any, path: list[str], header_size: int, code_page: int) -> None:
        self._file, self._path = file, path
        self._entries = {child.name: child for child in entry.kids}
        table = self._stream(PROPERTIES)[header_size:]
        self.numbers: dict[int, int] = dict(struct.iter_unpack("<2xH4xQ", table[: len(table) // 16 * 16]))
        # The HTML's code page is only a hint, and texts of one byte a letter are hardly ever UTF-8.
        hint = self.number(HTML_CODE_PAGE)
        self._code_page = self.number(CODE_PAGE) or (hint if hint != UTF_8 else 0) or code_page
        self.has_guessed_letters = False

    def _stream(self, name: str) -> bytes:
        return self._file.openstream([*self._path, name]).read() if name in self._entries else b""

    def number(self, id: int) -> int:
        return self.numbers.get(id, 0) & 0xFFFFFFFF

    def data(self, id: int) -> bytes:
        return self._stream(f"__substg1.0_{id:04X}0102")

    def text(self, *ids: int) -> str:
        """The first of these texts that is not empty."""
        for id in ids:
            text = self._stream(f"__substg1.0_{id:04X}001F").decode("utf-16-le", "replace")
            narrow = self._stream(f"__substg1.0_{id:04X}001E")
            self.has_guessed_letters |= not (narrow.isascii() or self.number(CODE_PAGE))
            try:
                text = text or narrow.decode(_charset(self._code_page), "replace")
            except LookupError:
                text = narrow.decode("ascii", "replace")
            if text := text.rstrip("\0"):
                return text
        return ""

    def storages(self, prefix: str, header_size: int = 8) -> list["_Storage"]:
        return [
            _Storage(self._file, entry, [*self._path, name], header_size, self._code_page)
            for name, entry in sorted(self._entries.items())
            if name.startswith(prefix)
        ]


def _charset(code_page: int) -> str:
    return CHARSETS.get(code_page, f"cp{code_page}")


def contents(compound_file: Any, quota: Quota, depth: int) -> Iterator[Content]:
    builder = _Builder(quota)
    yield from message_contents(
        builder.message(_Storage(compound_file, compound_file.root, [], 32, 1252), depth), quota
    )
    yield from map(Unread, builder.losses)


class _Builder:
    def __init__(self, quota: Quota) -> None:
        self._quota = quota
        self.losses: list[str] = []

    def message(self, source: _Storage, depth: int) -> Message:
        ExtractionCap.DEPTH.check(depth)
        message = self._part("multipart/mixed")
        for name, value in _headers(source):
            if value:
                message[name] = value
        kind = source.text(CLASS)
        if kind and not kind.lower().startswith(("ipm.note", "report.", "ipm.post")):
            self.losses.append(
                f"is or holds an Outlook item of the class {kind:.80}, whose fields were left out"
            )
        versions = self._part("multipart/alternative")
        if plain := source.text(BODY):
            versions.attach(self._part("text/plain; charset=utf-8", plain.encode()))
        if html := source.data(HTML_BODY):
            charset = _charset(source.number(HTML_CODE_PAGE) or UTF_8)
            versions.attach(self._part(f"text/html; charset={charset}", html))
        elif page := source.text(HTML_BODY):
            versions.attach(self._part("text/html; charset=utf-8", page.encode()))
        if versions.is_multipart():
            message.attach(versions)
        elif source.data(RTF_BODY):
            self.losses.append("has a body only in Outlook's rich text, which was left out; save it as .eml")
        for attachment in source.storages("__attach_version1.0_"):
            if (part := self._attachment(attachment, depth)) is not None:
                message.attach(part)
        if source.has_guessed_letters:
            self.losses.append("does not state its code page, so letters other than A to Z may be wrong")
        return message

    def _attachment(self, source: _Storage, depth: int) -> Message | None:
        name, data = source.text(*FILE_NAMES), source.data(DATA)
        inner = source.storages(f"__substg1.0_{DATA:04X}000D", 24)
        if inner and inner[0].numbers:
            part = self._part("message/rfc822")
            part.attach(self.message(inner[0], depth + 1))
        elif not data:
            self.losses.append(
                f"was read without the embedded object or linked file {name or 'that has no name':.200}"
            )
            return None
        elif source.text(MIME_TYPE) == "multipart/signed":
            # A signed message keeps its body and its attachments in this one.
            return parser(self._quota, depth + 1).parsebytes(data)
        else:
            part = self._part("application/octet-stream", data)
        part.add_header("Content-Disposition", "attachment", filename=name)
        part["Content-ID"] = source.text(CONTENT_ID)
        return part

    def _part(self, content_type: str, data: bytes | None = None) -> Message:
        self._quota.spend(ExtractionCap.PARTS, 1)
        part = Message(RawHeaders())
        part["Content-Type"] = content_type
        if data is not None:
            self._quota.spend(ExtractionCap.UNPACKED_BYTES, len(data))
            part["Content-Transfer-Encoding"] = "base64"
            part.set_payload(base64.b64encode(data).decode())
        return part


def _headers(source: _Storage) -> Iterator[tuple[str, str]]:
    yield "From", _address(source.text(SENDER), source.text(*SENDER_ADDRESSES))
    recipients = source.storages("__recip_version1.0_")
    for kind, header in RECIPIENT_HEADERS.items():
        chosen = (each for each in recipients if (each.number(RECIPIENT_KIND) & 3 or 1) == kind)
        yield header, ", ".join(_address(each.text(DISPLAY_NAME), each.text(*ADDRESSES)) for each in chosen)
    # A time counts tenths of a microsecond from the year 1601.
    if ticks := source.numbers.get(SENT):
        with suppress(OverflowError):
            yield (
                "Date",
                format_datetime(datetime(1601, 1, 1, tzinfo=UTC) + timedelta(microseconds=ticks // 10)),
            )
    yield "Subject", source.text(SUBJECT)


def _address(name: str, address: str) -> str:
    # Inside a company, the address may be a path in Exchange's directory, which Outlook does not show.
    return f"{name} <{address}>".strip() if "@" in address and address != name else name
