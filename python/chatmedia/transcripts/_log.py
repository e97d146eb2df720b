"""A log's records as JSON values, in which a mark stands for each payload until it is wanted."""

from __future__ import annotations

import hashlib
import json
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

from .. import _core
from .._common.decoding import decode
from .._common.warning import warn
from ..errors import MediaMissingError, MediaRejectedError, StoreError
from ..media import Media
from ._arguments import StoreGetter
from ._payloads import decoded, split_uri
from ._records import segments

# A record of an unexpected shape raises one of these.
MALFORMED = (KeyError, IndexError, TypeError, AttributeError, ValueError, RecursionError)
PREFIX = b"chatmedia+"
MARK_START = "payload-"
# Before a mark, this asks for the text file that the payload holds, in place of its base64.
AS_TEXT = f"{MARK_START}as-text:"
_VALUE_START = re.compile(rb'(?<!\\)"(data:[^",]{0,200},)?\Z')


class Record(NamedTuple):
    line: int
    """It counts from 1. A record that has several lines gives its first."""
    value: Any


class Log:
    """An open log. `file` is None for values that are in memory already, and `get_store` raises if there is no store."""

    def __init__(
        self, name: str, file: _core.LogFile | None, get_store: StoreGetter, *, is_packed: bool | None = None
    ) -> None:
        self.name, self.file, self.get_store = name, file, get_store
        self.skipped: set[int] = set()
        """The lines that are damaged, or hold something unknown."""
        self.address: str | None = None
        """Its absolute path or `archive:NAME`. A stream has none."""
        self.root: str | None = None
        """The address of the folder that is being read. Its other logs are then read too, each by itself."""
        self.memo: dict[str, Any] = {}
        """What readers remember of the folder's other files, so that they read none twice."""
        self.lookups: set[tuple[str, str]] = set()
        """The files that a reader has looked for. Each is the start of their addresses, and a text in the rest."""
        self.related: list[Log] = []
        """The other logs whose marks stand in this one's conversations."""
        self.mask: Callable[[str], str] = str
        """It gets the text of each attached file, which is decoded only when it is shown."""
        self._known_packed = is_packed
        self._has_warned = False
        self._digests: dict[str, str] = {}
        # The mark is random, so that no text of the log can pass for one.
        self._mark = f"{MARK_START}{secrets.token_hex(8)}:"

    @cached_property
    def _marks(self) -> re.Pattern[str]:
        return re.compile(
            rf"(?P<as_text>{AS_TEXT})?{self._mark}(?:(?P<start>\d+)-(?P<end>\d+);|(?P<pointer>[^~]+~))"
        )

    @cached_property
    def is_packed(self) -> bool:
        """Whether the log has `chatmedia+`, and each one begins a pointer or is escaped, as only `pack` leaves it."""
        if self._known_packed is not None:
            return self._known_packed
        has_prefix = False
        for line in self._marked_lines(False):
            if PREFIX in line:
                if line.count(PREFIX) > line.count(PREFIX + b"~") + len(_core.pointers_in(line)):
                    return False
                has_prefix = True
        return has_prefix

    @contextmanager
    def skipping(self, line: int) -> Iterator[None]:
        """Counts the line as skipped if the block finds it malformed."""
        try:
            yield
        except MALFORMED:
            self.skipped.add(line)

    def lines(self, *, compare_payloads: bool = False) -> Iterator[bytes]:
        """Yields each line unpacked, without its line feed. With `compare_payloads`, equal ones get equal marks."""
        for line in self._marked_lines(compare_payloads):
            yield self._unpacked(line) if PREFIX in line and self.is_packed else line

    def records(self, *, compare_payloads: bool = False) -> Iterator[Record]:
        """Reads JSON Lines, or JSON documents of any layout."""
        miscoded: set[int] = set()

        def texts() -> Iterator[str]:
            for number, line in enumerate(self.lines(compare_payloads=compare_payloads), 1):
                try:
                    text = line.decode()
                except UnicodeDecodeError:
                    miscoded.add(number)
                    text = line.decode(errors="replace")
                yield text + "\n"

        for segment in segments(texts()):
            if segment.span:
                # A character that a tear has cut in two says nothing of the encoding, so only records count.
                if miscoded and "\ufffd" in segment.text:
                    lines = range(segment.line, segment.line + segment.text.rstrip().count("\n") + 1)
                    self._count_miscoded([line for line in lines if line in miscoded])
                yield Record(segment.line, segment.value)
            elif segment.is_damaged:
                self.skipped.add(segment.line)

    def _count_miscoded(self, lines: list[int]) -> None:
        self.skipped.update(lines)
        if lines and not self._has_warned:
            self._has_warned = True
            warn(
                f"{self.name} is not UTF-8 in line {lines[0]}, so some characters are lost; "
                "if it is in another encoding, such as Windows-1252, save it as UTF-8"
            )

    def with_related(self) -> list[Log]:
        """Returns this log, and every other that its conversations draw on."""
        logs = [self]
        for log in logs:
            logs += [each for each in log.related if each not in logs]
        return logs

    def with_mask(self, mask: Callable[[str], str]) -> Log:
        """Returns a copy that, like its related logs, passes the text of attached files through `mask`."""
        copies = {log: copy(log) for log in self.with_related()}
        for each in copies.values():
            each.mask, each.related = mask, [copies[other] for other in each.related]
        return copies[self]

    def without_media(self, text: str) -> str:
        """Returns a text without its marks, but with the text files that they stand for."""
        for log in self.with_related() if MARK_START in text else ():
            text = log._marks.sub(log._text_file_of, text)
        return text

    def _text_file_of(self, mark: re.Match[str]) -> str:
        return self._text_of(mark) if mark["as_text"] else ""

    def identify(self, text: str, algorithm: str) -> tuple[str, str]:
        """Returns a hash and the type of the file in base64, a data URI or a mark. It reads nothing from the store."""
        marks = (log._marks.search(text) for log in self.with_related())
        if (found := next(filter(None, marks), None)) and found["pointer"]:
            [(*_, mime_type)] = _core.pointers_in(PREFIX + found["pointer"].encode())
            return found["pointer"].partition(":")[2][:64], mime_type
        media = self.media(text)
        return media._checked.digest(algorithm), media.mime_type

    def comparable(self, text: str) -> str:
        """Returns a text with a digest in place of each mark, so that equal payloads of two logs are equal."""
        return self._marks.sub(self._digest_of, text) if self._mark in text else text

    def _digest_of(self, mark: re.Match[str]) -> str:
        if mark["pointer"]:
            return mark["pointer"]
        if mark[0] not in self._digests:
            assert self.file
            payload = self.file.read(int(mark["start"]), int(mark["end"]))
            self._digests[mark[0]] = hashlib.sha256(payload).hexdigest()
        return self._digests[mark[0]]

    def media(self, text: str, name: str | None = None) -> Media:
        """Passes base64, a data URI or a mark through the gate. The result of a mark reads its bytes on demand."""
        if other := next((each for each in self.related if each.has_mark(text)), None):
            return other.media(text, name)
        found = self._marks.search(text)
        if not found or found.end() != len(text):
            # The type that a data URI declares is often wrong, and the bytes decide.
            return Media._of(_core.Media.from_base64(_payload_of(self.expanded(text)), None, name), name)
        if found["pointer"]:
            store = self.get_store()._core
            return Media._of(store.attach(store.get(f"chatmedia+{found['pointer']}"), name, True), name)
        assert self.file
        return Media._of(self.file.media(int(found["start"]), int(found["end"]), name), name)

    def has_pointer(self, text: str) -> bool:
        """Whether a text has the mark of a file that is in the store."""
        return any((found := log._marks.search(text)) and found["pointer"] for log in self.with_related())

    def has_mark(self, text: str) -> bool:
        return self._mark in text or (
            MARK_START in text and any(each.has_mark(text) for each in self.related)
        )

    def expanded(self, value: Any) -> Any:
        """Returns a JSON value with the text of each mark in its place."""
        if isinstance(value, str):
            for other in self.related if MARK_START in value else ():
                value = other.expanded(value)
            return self._marks.sub(self._text_of, value) if self._mark in value else value
        if isinstance(value, dict):
            return {name: self.expanded(member) for name, member in value.items()}
        return [self.expanded(item) for item in value] if isinstance(value, list) else value

    def _text_of(self, mark: re.Match[str]) -> str:
        payload = self._payload_text(mark)
        return self.mask(text_file(payload)) if mark["as_text"] else payload

    def _payload_text(self, mark: re.Match[str]) -> str:
        if mark["pointer"]:
            text = self._unpacked_or_as_it_is(PREFIX + mark["pointer"].encode())
        else:
            assert self.file
            text = self.file.read(int(mark["start"]), int(mark["end"]))
        with suppress(ValueError):
            return str(json.loads(b'"%b"' % text, strict=False))
        return text.decode(errors="replace")

    def _marked_lines(self, compare_payloads: bool) -> Iterator[bytes]:
        if self.file is None:
            return
        outline = self.file.outline(self._mark, compare_payloads)
        pieces: list[bytes] = []
        while chunk := outline.next_chunk():
            *ended, rest = chunk.split(b"\n")
            if ended:
                yield b"".join([*pieces, ended[0]])
                yield from ended[1:]
                pieces = []
            pieces.append(rest)
        if any(pieces):
            yield b"".join(pieces)

    def _unpacked(self, line: bytes) -> bytes:
        """Returns the line with marks for the pointers to media that end a string, and any others unpacked."""
        chunks, done = [], 0
        for start, end, mime_type in _core.pointers_in(line):
            if mime_type != "application/octet-stream" and line.startswith(b'"', end):
                chunks += [line[done:start], self._mark.encode()]
                done = start + len(PREFIX)
        line = b"".join([*chunks, line[done:]])
        return self._unpacked_or_as_it_is(line) if PREFIX in line else line

    def _unpacked_or_as_it_is(self, text: bytes) -> bytes:
        try:
            return self.get_store().unpack(text)
        except (StoreError, MediaMissingError, MediaRejectedError):
            # A pointer in its place shows what is missing.
            return text.replace(PREFIX + b"~", PREFIX)


def text_file(payload: str) -> str:
    """Returns the text that base64 or a data URI holds, or a note that says why it holds none."""
    content = decoded(split_uri(payload)[1])
    try:
        text = decode(content, "it")
    except ValueError as error:
        return f"[An attachment is left out: {error}]"
    return "[An attachment is left out: it is not text]" if "\0" in text else text


def has_pointer_as_value(line: bytes) -> bool:
    """Whether a whole JSON string is a pointer. A plain log may quote one in its text, but has no such value."""
    return any(
        line.startswith(b'"', end) and _VALUE_START.search(line, max(start - 256, 0), start)
        for start, end, _ in _core.pointers_in(line)
    )


def _payload_of(text: str) -> bytes:
    header, comma, _ = text[:300].partition(";base64,")
    is_uri = comma and header.lower().startswith("data:")
    return text[len(header + comma) if is_uri else 0 :].encode(errors="replace")
