"""Cuts a log's text into its records, which are JSON Lines or JSON documents of any layout."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

_DECODER = json.JSONDecoder(strict=False)
_BLANKS = " \t\r\n\ufeff"
_NOT_BLANK = re.compile(f"[^{_BLANKS}]|\\Z")
_RECORD_START = re.compile(r'\{"')
# A stream of server-sent events has these lines between its records.
_EVENT_FRAMING = re.compile(r"(event: ?[\w.]+|data: ?\[DONE\])\s*")
_EVENT_DATA = re.compile(r"data: ?(?=\{)")
# A parser notices a tear within the last number, word or escape before it, or just after the next `{"`.
_TEAR_REACH = 32
# Each try reads the line again, so a line gets only this many.
_MAX_TRIES = 64
_MAX_SHAPES = 1000


class Segment(NamedTuple):
    """A record with the blanks around it, or a stretch of a line that holds no record."""

    line: int
    """Its first line, counted from 1."""
    text: str
    value: Any = None
    span: tuple[int, int] | None = None
    """Where the value stands in the text. It is None for a blank or damaged line."""

    @property
    def is_damaged(self) -> bool:
        return (
            self.span is None and bool(self.text.strip(_BLANKS)) and not _EVENT_FRAMING.fullmatch(self.text)
        )


def segments(lines: Iterable[str]) -> Iterator[Segment]:
    """Cuts lines, which keep their line feeds, into segments whose texts add up to the whole log."""
    numbered: Iterator[tuple[int, str]] = enumerate(lines, 1)
    for number, line in numbered:
        if line.strip(_BLANKS):
            break
        yield Segment(number, line)
    else:
        return
    numbered = chain([(number, line)], numbered)
    if line.rstrip().endswith(("{", "[", ",")):
        held = list(numbered)
        with suppress(ValueError, RecursionError):
            yield from list(_documents("".join(line for _, line in held), number))
            return
        numbered = iter(held)
    shapes: set[tuple[str, ...]] = set()
    for number, line in numbered:
        for segment in _whole_line(number, line) or _line(number, line, shapes):
            if isinstance(segment.value, dict) and len(shapes) < _MAX_SHAPES:
                shapes.add(tuple(segment.value))
            yield segment


def _whole_line(number: int, text: str) -> tuple[Segment] | None:
    """Takes the usual line, which is one record and nothing else."""
    try:
        value, end = _DECODER.raw_decode(text)
    except (ValueError, RecursionError):
        return None
    return (Segment(number, text, value, (0, end)),) if text[end:] in ("\n", "\r\n") else None


def _line(number: int, text: str, shapes: set[tuple[str, ...]]) -> Iterator[Segment]:
    """Cuts a line that is not just one record. `shapes` has the members' names of the earlier records."""
    done = 0
    for start, end, value in _records_in(text, shapes):
        if text[done:start].strip(_BLANKS) and not _EVENT_DATA.match(text, done):
            yield Segment(number, text[done:start])
            done = start
        following = _after_blanks(text, end)
        yield Segment(number, text[done:following], value, (start - done, end - done))
        done = following
    if done < len(text) or not text:
        yield Segment(number, text[done:])


def _records_in(text: str, shapes: set[tuple[str, ...]]) -> Iterator[tuple[int, int, Any]]:
    """Yields the start, end and value of each whole record, also after one whose writer was interrupted."""
    first = at = _after_blanks(text, 0)
    if prefix := _EVENT_DATA.match(text):
        at = prefix.end()
    elif text.startswith("\0", at):
        # A crash can leave zeros in place of what was last written.
        at = len(text) - len(text[at:].lstrip("\0"))
    tries = 0
    while at < len(text) and tries < _MAX_TRIES:
        try:
            value, end = _DECODER.raw_decode(text, at)
        except json.JSONDecodeError as error:
            if text[at] != "{":
                return
            if error.pos >= len(text):
                yield from _known_record_at_end(text, at, shapes)
                return
            # What lies before the error is a part of the torn record, however whole it looks.
            found = _RECORD_START.search(text, max(at + 1, error.pos - 2), error.pos + _TEAR_REACH)
            if not found or error.msg.startswith("Unterminated"):
                return
            at, tries = found.start(), tries + 1
            continue
        except (ValueError, RecursionError):
            return
        following = _after_blanks(text, end)
        is_alone = at == first and following == len(text)
        if not (is_alone or (isinstance(value, dict | list) and text[following : following + 1] in "{[\0")):
            return
        yield at, end, value
        at = following


def _known_record_at_end(text: str, at: int, shapes: set[tuple[str, ...]]) -> Iterator[tuple[int, int, Any]]:
    """Yields a whole record that ends a torn line, if its members' names are those of an earlier record.

    If a record is cut off where a value was due, the next record parses as that value.
    """
    last = len(text.rstrip(_BLANKS))
    if text[last - 1] != "}":
        return
    openings = tuple({"{" + json.dumps(shape[0]) for shape in shapes if shape})
    starts = (found.start() for found in _RECORD_START.finditer(text, at + 1))
    for start in islice((each for each in starts if text.startswith(openings, each)), _MAX_TRIES):
        with suppress(ValueError, RecursionError):
            value, end = _DECODER.raw_decode(text, start)
            if end == last and tuple(value) in shapes:
                yield start, end, value
                return


def _documents(text: str, line: int) -> Iterator[Segment]:
    at = 0
    while at < len(text):
        start = _after_blanks(text, at)
        value, end = _DECODER.raw_decode(text, start)
        following = _after_blanks(text, end)
        yield Segment(line, text[at:following], value, (start - at, end - at))
        line, at = line + text.count("\n", at, following), following


def _after_blanks(text: str, at: int) -> int:
    found = _NOT_BLANK.search(text, at)
    assert found
    return found.start()
