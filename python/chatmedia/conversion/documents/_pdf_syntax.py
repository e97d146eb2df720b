"""Finds a PDF's objects, and overwrites them in place.

No edit changes a length, so every offset in the file's index stays right and the index need not be read. The walk
also meets the objects of earlier revisions, which the index no longer lists.
"""

import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple, TypeAlias

# Deflate expands at most a thousandfold, so a step gives about a megabyte at most.
INFLATION_STEP = 1024
HEADER = re.compile(rb"(?<!\d)(\d{1,10})\s++\d{1,5}\s++obj")
VALUE_END = re.compile(rb"(?P<stream>>>)\s*+stream(?:\r\n|\n|\r)|endobj|" + HEADER.pattern)
STREAM_END = re.compile(rb"\s{0,4}endstream")
REFERENCE = re.compile(rb"(?<![\d.])(\d{1,10})\s++\d{1,5}\s++R")
TOKEN = re.compile(rb"%[^\r\n]*+|<<|>>|<[^<>]*+>|[\[\](]|" + REFERENCE.pattern + rb"|/?[^\s\0()<>\[\]/%]++|/")
IN_STRING = re.compile(rb"\\.|[()]", re.DOTALL)


class PdfObject(NamedTuple):
    number: int
    value: bytes
    """Its source text. For a stream, this is the dictionary."""
    stream: memoryview | None = None


class Entry(NamedTuple):
    """A key of a dictionary with its value, and where the two stand in the dictionary's text."""

    value: bytes
    start: int
    end: int


Edit: TypeAlias = Callable[[PdfObject], bytes | None]
"""Returns the text that replaces an object's value and stream, or None to leave the object."""


def edit_objects(pdf: bytearray, edit: Edit) -> bool:
    """Applies `edit` to every object, also to those in object streams. Returns whether the file has changed."""
    is_changed, inflater = False, _Inflater(len(pdf))
    for found, start, end in _objects(pdf):
        text = edit(found)
        members = inflater.members_of(found)
        if members and _edit_members(members, entries(found.value), edit):
            text = with_stream(found, zlib.compress(members, 9))
        is_changed |= _overwrite(pdf, start, end, text)
    return is_changed


def with_stream(found: PdfObject, data: bytes) -> bytes | None:
    """Returns the text of a stream object with other data, or None if its dictionary cannot be read."""
    if not (length := entries(found.value).get(b"/Length")):
        return None
    before, after = found.value[: length.start], found.value[length.end :]
    return b"%b/Length %d%bstream\n%b\nendstream" % (before, len(data), after, data)


def entries(text: bytes) -> dict[bytes, Entry]:
    """Returns a dictionary's entries by key, without those of inner ones. Any other text has none."""
    found: dict[bytes, Entry] = {}
    depth, key, value_start = 0, None, 0
    for start, end in _tokens(text):
        token = text[start:end]
        if depth == 0 and token != b"<<":
            break
        if depth == 1 and not key:
            if token == b">>":
                return found
            if not token.startswith(b"/"):
                break
            key = token, start
            continue
        if depth == 1:
            value_start = start
        if token in (b"<<", b"["):
            depth += 1
        elif token in (b">>", b"]"):
            depth -= 1
        if depth == 1 and key:
            found[key[0]], key = Entry(text[value_start:end], key[1], end), None
    return {}


def value_of(dictionary: dict[bytes, Entry], key: bytes) -> bytes:
    return dictionary[key].value if key in dictionary else b""


def _tokens(text: bytes) -> Iterator[tuple[int, int]]:
    """Yields where each token starts and ends. A string is one token, and so is a reference."""
    at = 0
    while token := TOKEN.search(text, at):
        at = _string_end(text, token.end()) if token[0] == b"(" else token.end()
        if not token[0].startswith(b"%"):
            yield token.start(), at


def _string_end(text: bytes, at: int) -> int:
    depth = 1
    for mark in IN_STRING.finditer(text, at):
        depth += {b"(": 1, b")": -1}.get(mark[0], 0)
        if not depth:
            return mark.end()
    return len(text)


def _objects(pdf: bytearray) -> Iterator[tuple[PdfObject, int, int]]:
    """Yields each object that is in no object stream, with the range of its value and stream."""
    at = 0
    while (header := HEADER.search(pdf, at)) and (after := VALUE_END.search(pdf, header.end())):
        number, start = int(header[1]), header.end()
        if not after["stream"]:
            at = after.start()
            yield PdfObject(number, bytes(pdf[start:at])), start, at
            continue
        value = bytes(pdf[start : after.end("stream")])
        length = value_of(entries(value), b"/Length")
        stated_end = after.end() + int(length) if length.isdigit() and len(length) <= 10 else len(pdf)
        if stream_end := STREAM_END.match(pdf, stated_end):
            data_end, at = stream_end.span()
        elif (data_end := pdf.find(b"endstream", after.end())) >= 0:
            # The length is wrong, or is in an object of its own.
            at = data_end + len(b"endstream")
        else:
            return
        yield PdfObject(number, value, memoryview(pdf)[after.end() : data_end]), start, at


class _Inflater:
    """Inflates a file's object streams, within the same limit on their total as the gate's."""

    def __init__(self, file_size: int) -> None:
        self._room = min((16 << 20) + 16 * file_size, 256 << 20)

    def members_of(self, found: PdfObject) -> bytearray | None:
        """Returns the content of an object stream, or None for another object or a stream that cannot be read."""
        if found.stream is None or b"/ObjStm" not in found.value:
            return None
        dictionary = entries(found.value)
        is_deflated = value_of(dictionary, b"/Filter").strip(b"[] \r\n") == b"/FlateDecode"
        if value_of(dictionary, b"/Type") != b"/ObjStm" or not is_deflated or b"/DecodeParms" in dictionary:
            return None
        decompressor, members = zlib.decompressobj(), bytearray()
        # In a file with an owner's password, the streams are encrypted and do not inflate.
        with suppress(zlib.error):
            for at in range(0, len(found.stream), INFLATION_STEP):
                if self._room < 0 or decompressor.eof:
                    break
                piece = decompressor.decompress(found.stream[at : at + INFLATION_STEP])
                members += piece
                self._room -= len(piece)
        return members if decompressor.eof else None


def _edit_members(members: bytearray, dictionary: dict[bytes, Entry], edit: Edit) -> bool:
    """Applies `edit` to the objects of an object stream, which begins with their numbers and offsets."""
    try:
        first = int(value_of(dictionary, b"/First"))
        index = list(map(int, members[:first].split()))
    except ValueError:
        return False
    starts = [first + offset for offset in index[1::2]]
    if starts != sorted(starts) or min(index, default=0) < 0:
        return False
    is_changed = False
    for number, (start, end) in zip(index[::2], pairwise([*starts, len(members)]), strict=False):
        text = edit(PdfObject(number, bytes(members[start:end])))
        is_changed |= _overwrite(members, start, min(end, len(members)), text)
    return is_changed


def _overwrite(target: bytearray, start: int, end: int, text: bytes | None) -> bool:
    """Puts the text in place of a range, filled up with spaces. A text that is longer is not written."""
    if text is None or len(text) > end - start:
        return False
    target[start:end] = text.ljust(end - start)
    return True
