"""Cuts a log's text into records that can be edited without touching the bytes around the edit."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple, TypeAlias

from .._log import Log
from .._records import segments

JsonPath: TypeAlias = tuple[str | int, ...]

_DECODER = json.JSONDecoder(strict=False)
_SEPARATOR = re.compile(r"[ \t\r\n,:]*")


class Span(NamedTuple):
    start: int
    end: int


class Splice(NamedTuple):
    """New text for a stretch of a piece."""

    start: int
    end: int
    text: str


class Piece:
    """A line or a JSON document, with the log's marks for payloads. `root` is None if it is blank or damaged."""

    def __init__(self, log: Log, line: int, text: str, value: Any = None, root: Span | None = None) -> None:
        self.log = log
        self.line, self.text, self.value, self.root = line, text, value, root
        self._members: dict[JsonPath, dict[str | int, Span]] = {}

    def at(self, path: JsonPath) -> Any:
        return value_at(self.value, path)

    def span(self, path: JsonPath) -> Span:
        assert self.root
        return self._members_of(path[:-1])[path[-1]] if path else self.root

    def line_of(self, path: JsonPath) -> int:
        return self.line + (bisect_left(self._breaks, self.span(path).start) if self._breaks else 0)

    def replacing(self, path: JsonPath, value: Any) -> Splice:
        return Splice(*self.span(path), _compact(value))

    def appending(self, path: JsonPath, value: Any) -> Splice:
        """Adds a value to the list at `path`, which must not be empty."""
        end = self.span((*path, len(self.at(path)) - 1)).end
        return Splice(end, end, f",{_compact(value)}")

    def removing(self, paths: set[JsonPath]) -> Iterator[Splice]:
        """Takes items out of their lists, each with one of the commas beside it."""
        for path in paths:
            items, index = self._members_of(path[:-1]), int(path[-1])
            if any((*path[:-1], later) not in paths for later in range(index + 1, len(items))):
                yield Splice(items[index].start, items[index + 1].start, "")
            else:
                yield Splice(items[index - 1].end if index else items[0].start, items[index].end, "")

    def spliced(self, splices: list[Splice]) -> str:
        ends = [Splice(0, 0, ""), *sorted(splices), Splice(len(self.text), len(self.text), "")]
        return "".join(self.text[one.end : other.start] + other.text for one, other in pairwise(ends))

    @cached_property
    def _breaks(self) -> list[int]:
        assert self.root
        return [found.start() for found in re.compile("\n").finditer(self.text, 0, self.root.end)]

    def _members_of(self, path: JsonPath) -> dict[str | int, Span]:
        if path not in self._members:
            start, end = self.span(path)
            members = self._members[path] = {}
            at = _after(_SEPARATOR, self.text, start + 1)
            while at < end - 1:
                key: str | int = len(members)
                if self.text[start] == "{":
                    key, at = _DECODER.raw_decode(self.text, at)
                    at = _after(_SEPARATOR, self.text, at)
                members[key] = Span(at, _DECODER.raw_decode(self.text, at)[1])
                at = _after(_SEPARATOR, self.text, members[key].end)
        return self._members[path]


def value_at(value: Any, path: JsonPath) -> Any:
    for key in path:
        value = value[key]
    return value


def encoded(text: str) -> bytes:
    """Gives back the bytes of a piece's text, also those that were not UTF-8."""
    return text.encode(errors="surrogateescape")


def pieces(log: Log) -> Iterator[Piece]:
    """Cuts a log into its records and the stretches between them. Their texts add up to the whole log."""
    for segment in segments(_lines(log)):
        if segment.is_damaged:
            log.skipped.add(segment.line)
        yield Piece(
            log, segment.line, segment.text, segment.value, Span(*segment.span) if segment.span else None
        )


def _lines(log: Log) -> Iterator[str]:
    assert log.file
    has_last_end = log.file.read(max(log.file.size - 1, 0), log.file.size) == b"\n"
    for line, following in pairwise(chain(log.lines(), [None])):
        assert line is not None
        yield line.decode(errors="surrogateescape") + ("\n" if following is not None or has_last_end else "")


def _after(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))
