"""Turns a source into the rows of the catalog. This is the work that runs on every core."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import Any, NamedTuple

from .. import _core
from .._common.failures import FAILURES, describe
from ..errors import ChatMediaError
from ..messages import MediaPart, Part, ToolCallPart, ToolResultPart
from ..transcripts._arguments import ARCHIVE
from ..transcripts._conversation import Conversation, as_title
from ..transcripts._entries import Entry, UncheckedMedia, numbered_parts
from ..transcripts._events import Event
from ..transcripts._log import MALFORMED
from ..transcripts._redaction import Redactor
from ._filters import PLAIN
from ._reading import SourceReader
from ._schema import KINDS, microseconds, short_hash, storable, utf_8
from ._sources import Source

_MIN_UNIQUE_ID = 12
# A secret that begins within a title ends within this many characters.
_TITLE_WITH_SECRET = 20_000
_NO_USAGE = (0,) * 6
# A log may state any number, and a sum of these still fits SQLite's integers.
_MAX_COUNT = 1 << 40


class ConversationRow(NamedTuple):
    identity: int
    name: str
    format: str
    project: str | None
    parent: str | None
    title: str | None
    masked_title: str | None
    """It is set if the title has a secret, or the start of one."""
    models: str
    started: int
    updated: int
    is_timed: bool
    is_empty: bool
    messages: int
    events: int
    last_hash: int | None
    saved: str | None


class Indexed(NamedTuple):
    """A conversation's rows. Each has the columns of its table that follow `conversation`."""

    row: ConversationRow
    events: list[tuple[int, ...]]
    terms: list[str]
    media: list[tuple[Any, ...]]
    counts: list[tuple[Any, ...]]


class SourceRows(NamedTuple):
    source: Source
    conversations: list[Indexed]
    lookups: set[tuple[str, str, bool]]


def rows_of(source: Source, reader: SourceReader) -> SourceRows:
    """Reads a source and returns its rows.

    An error is recorded in the source. A transient one also clears its version, so that it is read again.
    """
    found: list[Indexed] = []
    reading = None
    try:
        reading = reader.read(source)
        found.extend(_indexed(conversation, source) for conversation in reading.conversations)
    except (*FAILURES, *MALFORMED) as error:
        is_lasting = not isinstance(error, ChatMediaError | OSError | MemoryError)
        source = source._replace(error=str(describe(error, source.address if reading else "")))
        source = source if is_lasting else source._replace(version=None)
    if source.kind == "saved":
        with suppress(*FAILURES):
            found = _as_saved(found, json.loads(reader.get_store()._core.header(source.address) or ""))
    logs = reading.log.with_related() if reading and reading.log else []
    lookups = {(start, text, False) for log in logs for start, text in log.lookups}
    return SourceRows(source, found, lookups | {(log.address, "", True) for log in logs[1:] if log.address})


def searchable_text(event: Event) -> str:
    return event._log.without_media(event._marked_text)


def _indexed(conversation: Conversation, source: Source) -> Indexed:
    times = _times(conversation, source)
    places: dict[tuple[int, int], tuple[int, int]] = {}
    media = []
    for message, entry in enumerate(conversation._entries, 1):
        for block, part in numbered_parts(entry):
            places[id(entry), id(part)] = message, block
            if identity := media_identity(part, conversation, source):
                media.append((message, block, times[id(entry)], *identity))
    events: list[tuple[int, ...]] = []
    texts = []
    for number, event in enumerate(conversation.events):
        entry, text = event._entry, searchable_text(event)
        texts.append(utf_8(text))
        when = times[id(entry)], entry.time is not None, entry.is_inherited
        place = entry.line, *places[id(entry), id(event._first_part)]
        events.append((number, KINDS.index(event.kind), *when, *place, short_hash(texts[-1]), len(text)))
    row = _conversation_row(conversation, source, list(times.values()), texts)
    counts = [
        (key, times[id(entry)], _name(entry.model), None, *(min(each, _MAX_COUNT) for each in usage), 0, 0)
        for key, entry in requests_of(conversation, source)
        for usage in [vars(entry.usage).values()]
    ]
    return Indexed(row, events, _core.terms(texts), media, counts + _calls(conversation, source, times))


def _times(conversation: Conversation, source: Source) -> dict[int, int]:
    """Gives each entry a time. One that has none takes the one before it, the conversation's, or the file's."""
    started = conversation.started
    time, times = microseconds(started) if started else source.modified, {}
    for entry in conversation._all_entries:
        time = times[id(entry)] = microseconds(entry.time) if entry.time else time
    return times


def _as_saved(found: list[Indexed], header: dict[str, Any]) -> list[Indexed]:
    """Gives a snapshot's conversations what its header says. It is listed even if its messages cannot be read."""
    from ..reports import SnapshotInfo

    info = SnapshotInfo._of(header)
    first = found[0].row if found else None
    row = ConversationRow(
        identity=short_hash(utf_8(f"saved {info.id}")),
        name=info.id,
        format="chatmedia",
        project=None,
        parent=None,
        title=_name(info.title) or (first.title if first and first.format != PLAIN else None),
        masked_title=(first and first.masked_title) or _masked(info.title),
        models=_as_list([info.model]),
        started=microseconds(info.created_at),
        updated=microseconds(info.updated_at),
        is_timed=True,
        is_empty=False,
        messages=info.message_count or 0,
        events=first.events if first else 0,
        last_hash=None,
        saved=json.dumps(header),
    )
    others = [each._replace(row=each.row._replace(format=row.format, parent=info.id)) for each in found[1:]]
    return [found[0]._replace(row=row) if found else Indexed(row, [], [], [], []), *others]


def _as_list(models: Iterable[str | None]) -> str:
    return json.dumps(list({_name(each): 0 for each in models if each}), ensure_ascii=False)


def _conversation_row(
    conversation: Conversation, source: Source, times: list[int], texts: list[bytes]
) -> ConversationRow:
    events, entries = conversation.events, conversation._all_entries
    models = _as_list(each.model for each in entries)
    is_empty = all(event.kind == "context" for event in events) and not any(each.usage for each in entries)
    is_empty &= conversation.format != PLAIN
    started = microseconds(conversation.started) if conversation.started else None
    own = [time for time, entry in zip(times, entries, strict=True) if not entry.is_inherited]
    identity = conversation.format, conversation.id, started or _origin(conversation, source), texts[:1]
    return ConversationRow(
        identity=short_hash(ascii(identity).encode()),
        name=storable(conversation.id),
        format=conversation.format,
        project=_name(conversation.project),
        parent=_name(conversation.parent),
        title=_name(conversation.title),
        masked_title=_masked(conversation._whole_title()),
        models=models,
        started=min([*own, started or source.modified]),
        updated=max([*own, started or source.modified]),
        is_timed=started is not None,
        is_empty=is_empty,
        messages=len(conversation._entries),
        events=len(events),
        last_hash=short_hash(texts[-1]) if texts else None,
        saved=None,
    )


def _masked(text: str | None) -> str | None:
    """Returns the title for a text, if masking changes that."""
    masked = Redactor().text(text[:_TITLE_WITH_SECRET]) if text else None
    return _name(as_title(masked)) if text and masked and as_title(masked) != as_title(text) else None


def _origin(conversation: Conversation, source: Source) -> tuple[str, ...]:
    """Returns what identifies a conversation without times, in all its copies.

    That is its id if the id is unique. A short id, or one made from the file's name, needs the source too.
    """
    is_own_id = PurePath(source.address.removeprefix(ARCHIVE)).name.partition(".")[0] not in conversation.id
    return (
        (conversation.id,)
        if is_own_id and len(conversation.id) >= _MIN_UNIQUE_ID
        else (source.key, conversation.id)
    )


def _name(text: str | None) -> str | None:
    return storable(text) if text else None


def media_identity(part: Part, conversation: Conversation, source: Source) -> tuple[int, str] | None:
    """Returns a hash and the type of a part's media, or None if it has none that passes the gate."""
    # An attached text file is no media.
    if not (isinstance(part, MediaPart) or (isinstance(part, UncheckedMedia) and not part.text)):
        return None
    # A pointer has only the store's kind of hash.
    algorithm = conversation._log.get_store().hash if source.kind in ("archived", "saved") else "sha256"
    with suppress(ChatMediaError, ValueError):
        if isinstance(part, MediaPart):
            hash, mime_type = part.media._checked.digest(algorithm), part.media.mime_type
        else:
            hash, mime_type = conversation._log.identify(part.data, algorithm)
        return short_hash(hash.encode()), mime_type
    return None


class _Keys:
    """Names the requests or calls of a conversation, so that their copies in other logs get the same keys."""

    def __init__(self, conversation: Conversation, source: Source) -> None:
        self._place = _origin(conversation, source)
        self._seen: Counter[str] = Counter()

    def of(self, entry: Entry, *facts: object, is_unique: bool = False) -> int:
        # Without a time, equal facts are no proof of a copy.
        name = ascii(facts if is_unique else (entry.time.timestamp() if entry.time else self._place, facts))
        self._seen[name] += 1
        return short_hash(f"{name} {self._seen[name]}".encode())


def requests_of(conversation: Conversation, source: Source) -> Iterator[tuple[int, Entry]]:
    """Yields each entry that has the usage of one of the conversation's own requests, with that request's key."""
    keys = _Keys(conversation, source)
    for entry in conversation._all_entries:
        if entry.usage and not entry.is_inherited:
            if entry.request_id:
                yield keys.of(entry, entry.request_id, is_unique=True), entry
            else:
                yield keys.of(entry, conversation.id, entry.model, *vars(entry.usage).values()), entry


def _calls(conversation: Conversation, source: Source, times: dict[int, int]) -> list[tuple[Any, ...]]:
    keys, rows = _Keys(conversation, source), list[list[Any]]()
    waiting: dict[str, list[Any]] = {}
    for event in conversation.events:
        entry, part = event._entry, event._parts[0]
        if entry.is_inherited or not isinstance(part, ToolCallPart | ToolResultPart):
            continue
        call_id = part.id if isinstance(part, ToolCallPart) else part.call_id
        if isinstance(part, ToolResultPart) and (row := waiting.pop(call_id or part.name, None)):
            row[-1] = int(part.is_error)
        elif (is_call := isinstance(part, ToolCallPart)) or event.failed:
            key = keys.of(entry, event.kind, event.tool, call_id or conversation.id)
            what = _name(entry.model), _name(event.tool) or "unknown"
            rows.append([key, times[id(entry)], *what, *_NO_USAGE, int(is_call), int(not is_call)])
            if is_call:
                waiting[call_id or part.name] = rows[-1]
    return list(map(tuple, rows))
