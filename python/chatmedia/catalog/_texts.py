"""Fetches an event's text from its log.

Most texts stand whole in a record near the event's line, where their hash finds them without a reader. For the others
the log is read, which takes far longer.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from .. import _core
from ..store.archive._listing import SharedReader
from ..transcripts._arguments import ARCHIVE
from ._database import Connection
from ._schema import short_hash, utf_8
from ._sources import Scope, Source
from ._update import archived_addresses

# A reply may be spread over this many lines, with the results of its calls between them.
_LINES = 64


class TextPlace(NamedTuple):
    line: int
    hash: int
    length: int


class Texts:
    def __init__(self, connection: Connection, scope: Scope) -> None:
        self._connection, self._scope = connection, scope
        self._archive: SharedReader | None = None
        self._last_read: tuple[str, dict[int, bytes]] = ("", {})

    def fetch(self, source: Source, place: TextPlace) -> bytes | None:
        """Returns an event's text, or None if the log no longer has it."""
        if place.line and source.kind in ("archived", "file") and source.key != self._last_read[0]:
            for line in self._lines(source, place.line):
                with suppress(ValueError, RecursionError):
                    for text in _candidates(json.loads(line, strict=False), place.length):
                        if short_hash(content := utf_8(text)) == place.hash:
                            return content
        if source.key != self._last_read[0]:
            self._last_read = source.key, self._read(source)
        return self._last_read[1].get(place.hash)

    def _lines(self, source: Source, first: int) -> Iterator[bytes]:
        if source.kind == "file":
            file = _core.LogFile(source.address, None)
            start = file.skip_lines(0, first - 1)
            for _ in range(_LINES):
                yield file.read(start, start := file.skip_lines(start, 1))
            return
        self._archive = self._archive or SharedReader(self._scope.get_store()._core.archive)
        reader = self._archive.at(source.address.removeprefix(ARCHIVE))
        for line in range(first - 1, min(first - 1 + _LINES, reader.line_count(True))):
            yield reader.read(reader.line_start(line, True), reader.line_start(line + 1, True), True)

    def _read(self, source: Source) -> dict[int, bytes]:
        from ._reading import SourceReader
        from ._rows import searchable_text

        scope = self._scope
        # A reader that has read other logs of a folder may leave this one's conversations to those.
        reader = SourceReader(scope.get_store, scope.streams, archived_addresses(self._connection))
        events = (
            event for conversation in reader.read(source).conversations for event in conversation.events
        )
        return {short_hash(text): text for text in map(utf_8, map(searchable_text, events))}


def _candidates(record: Any, length: int) -> Iterator[str]:
    """Yields the texts of that length which a reader may have made of a part of the record."""
    pending, objects = [record], []
    for value in pending:
        if isinstance(value, dict):
            pending += value.values()
            objects.append(value)
        elif isinstance(value, list):
            pending += value
            texts = [each.get("text") for each in value if isinstance(each, dict)]
            pending.append("\n".join(text for text in texts if text and isinstance(text, str)))
        elif isinstance(value, str):
            if len(value) >= length:
                yield from {value[:length], value[-length:], value.strip()[:length], value.strip()[-length:]}
            if value.startswith("{"):
                with suppress(ValueError):
                    pending.append(json.loads(value))
            if len(value) < length <= 2 * len(value) + len('{"input": ""}'):
                objects.append({"input": value})
    written = (json.dumps(each, ensure_ascii=False) for each in reversed(objects))
    yield from (text for text in written if len(text) == length)
