"""Tells office files, mail and text by their first bytes."""

import re

from ..._common.decoding import encoding_of
from .._original import HEAD_SIZE

OFFICE_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", b"{\\rtf1")
# These formats can begin with a long run of printable bytes.
PRINTABLE_MEDIA = re.compile(rb"#!AMR(-WB)?\n|YUV4MPEG2 W\d|\s*%PDF-\d.*?\n\s*\d+ \d+ obj\b", re.DOTALL)
CONTROLS = re.compile(r"[\x00-\x06\x0e-\x19\x1c-\x1f]")
HEADER_BLOCK = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:From \S[^\n]*\n)?((?:[!-9;-~]++:[^\n]*+\n(?:[ \t][^\n]*+\n)*+)++)"
)
PERSONAL_HEADER = re.compile(rb"^(from|to|subject):", re.IGNORECASE | re.MULTILINE)
PROGRAM_HEADER = re.compile(
    rb"^(mime-version: *1|message-id:\s*<|content-type:\s*(text|multipart)/|received:\s*(from|by)\s.*\w\.\w)"
    rb"|=\?[\w-]+\?[bq]\?",
    re.IGNORECASE | re.MULTILINE,
)


def may_be_office(head: bytes) -> bool:
    return head.startswith(OFFICE_SIGNATURES)


def is_mail(head: bytes) -> bool:
    """Whether the file is a mail. Unlike a note that begins with "From:", a mail has a header that a program wrote."""
    block = HEADER_BLOCK.match(head)
    if not block or not PERSONAL_HEADER.search(block[1]) or not PROGRAM_HEADER.search(block[1]):
        return False
    # A file of nothing but headers counts as text, so that the model gets the transport headers too.
    return len(head) == HEAD_SIZE or bool(head[block.end() :].strip()) or b"=?" in block[1]


def is_text(head: bytes) -> bool:
    """Whether the file is text. An unsupported encoding counts too, so that the error can name it."""
    if not head or PRINTABLE_MEDIA.match(head):
        return False
    try:
        text = head.decode(encoding_of(head, ""), "replace")
    except ValueError:
        # This is UTF-16 or UTF-32 without a byte order mark, or binary data.
        text = head.replace(b"\0", b"").decode(errors="replace")
        return len(text) * 5 > len(head) and not CONTROLS.search(text)
    if "\0" in text:
        return False
    # Some exports set fields apart with control characters, which are valid UTF-8 as binary data never is.
    return "\ufffd" not in text[:-1] or len(CONTROLS.findall(text)) * 100 < len(text)
