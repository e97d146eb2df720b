"""Finds the latest events that match a query. The index names candidates, and each is checked against its text."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, cached_property
from typing import Any, NamedTuple

from .. import _core
from .._common.failures import FAILURES, describe
from .._common.warning import warn
from ._database import Connection
from ._filters import LATEST, Conditions
from ._schema import KINDS, time_at
from ._sources import Scope, Source
from ._texts import TextPlace, Texts
from ._update import SOURCE_COLUMNS, source_in

_BEFORE, _MATCH, _AFTER = 60, 120, 120
# The first round looks at this many of the latest conversations, and each later one at eight times as many.
_FIRST_ROUND = 16


class Snippet(NamedTuple):
    """A match, with some of the text around it."""

    before: str
    match: str
    after: str


@dataclass(frozen=True, kw_only=True)
class Hit:
    """An event that matches."""

    source: str
    """As `show` takes it: "archive:NAME", a path, or a saved conversation's id."""
    conversation: str
    """The conversation's id."""
    event: int
    """The index in the conversation's `events`."""
    kind: str
    time: datetime | None
    project: str | None
    title: str | None
    """The conversation's title."""
    _snippet: Snippet = field(repr=False)
    _source_kind: str = field(repr=False)
    _number: int = field(repr=False)
    _block: str = field(repr=False)

    @property
    def text(self) -> str:
        """The text around the match, on one line of at most about 300 characters."""
        return "".join(self._snippet)

    @property
    def place(self) -> str:
        """The source with the conversation and the event, which `show` and `view` open there."""
        return f"{self.source}#{self.conversation}:{self.event}"


class _Candidate(NamedTuple):
    id: int
    conversation: int
    number: int
    kind: int
    time: int
    is_timed: bool
    is_inherited: bool
    line: int
    message: int
    block: int
    hash: int
    length: int


def kind_numbers(kind: str | None) -> list[int]:
    if kind is not None and kind not in KINDS:
        raise ValueError(f"{kind!r} is not a kind of event; use {', '.join(KINDS)}")
    return [number for number, each in enumerate(KINDS) if kind in (None, each)]


class Search:
    def __init__(
        self,
        connection: Connection,
        scope: Scope,
        conditions: Conditions,
        query: _core.Query,
        kinds: list[int],
    ) -> None:
        self._connection, self._conditions, self._query = connection, conditions, query
        self._texts = Texts(connection, scope)
        self._values = conditions.values | {"expression": query.expression}
        self._matching = (
            "FROM terms CROSS JOIN events e ON e.id = terms.rowid CROSS JOIN conversations c ON c.id = e.conversation "
            f"WHERE terms MATCH :expression AND e.kind IN ({', '.join(map(str, kinds))}) AND {conditions.where} "
            f"AND {conditions.within('e.time')} AND NOT (c.is_copy AND NOT e.is_timed)"
        )
        self._conversation = cache(self._read_conversation)
        self._unreadable: set[str] = set()

    def hits(self, mask: Callable[[bytes], bytes] = bytes) -> Iterator[Hit]:
        """Yields the hits, the latest first. `mask` gets each text before it is matched and cut."""
        seen: set[object] = set()
        snippets: dict[int, Snippet | None] = {}
        for each in self._candidates():
            # A fork gives the events that it inherits new times, or none.
            identity = (
                each.hash,
                each.kind,
                None if each.is_inherited else each.time if each.is_timed else each.id,
            )
            if identity in seen or (each.is_inherited and (each.hash, each.kind) in self._originals):
                continue
            if not (conversation := self._conversation(each.conversation)):
                continue
            source, (id, number, project, title, is_timed) = conversation
            if each.hash not in snippets:
                if (text := self._fetch(source, each)) is None:
                    continue
                snippets[each.hash] = snippet_of(self._query, mask(text))
            if snippet := snippets[each.hash]:
                seen.add(identity)
                yield Hit(
                    source=source.address,
                    conversation=id,
                    event=each.number,
                    kind=KINDS[each.kind],
                    time=time_at(each.time) if is_timed else None,
                    project=project,
                    title=title,
                    _snippet=snippet,
                    _source_kind=source.kind,
                    _number=number,
                    _block=f"{each.message}.{each.block}",
                )

    def _candidates(self) -> Iterator[_Candidate]:
        """Goes back in time by rounds, so that a common word need not be looked up in all logs."""
        conversations = self._connection.execute(
            f"SELECT updated, first_event FROM conversations c WHERE first_event AND {self._conditions.where} "
            "ORDER BY updated DESC",
            self._values,
        ).fetchall()
        count, before = _FIRST_ROUND, LATEST
        while before >= 0 and conversations:
            # No event of the conversations after these is later than this.
            after = conversations[count][0] if count < len(conversations) else -1
            rows = self._connection.execute(
                f"SELECT e.* {self._matching} AND terms.rowid >= :lowest AND e.time > :after AND e.time <= :before "
                "ORDER BY e.time DESC, e.is_inherited, c.is_copy, c.parent IS NOT NULL, c.id, e.number DESC",
                self._values
                | {"lowest": min(id for _, id in conversations[:count]), "after": after, "before": before},
            ).fetchall()
            yield from map(_Candidate._make, rows)
            count, before = count * 8, after

    @cached_property
    def _originals(self) -> set[tuple[int, int]]:
        return set(
            self._connection.execute(
                f"SELECT e.hash, e.kind {self._matching} AND NOT e.is_inherited", self._values
            )
        )

    def _read_conversation(self, id: int) -> tuple[Source, Any] | None:
        rows = self._connection.execute(
            f"SELECT {SOURCE_COLUMNS}, c.name, c.number, c.project, c.title, c.is_timed "
            "FROM conversations c JOIN sources s ON s.id = c.source WHERE c.id = ?",
            (id,),
        ).fetchall()
        return (source_in(rows[0]), rows[0][len(Source._fields) :]) if rows else None

    def _fetch(self, source: Source, candidate: _Candidate) -> bytes | None:
        if source.key not in self._unreadable:
            try:
                return self._texts.fetch(source, TextPlace(candidate.line, candidate.hash, candidate.length))
            except FAILURES as error:
                self._unreadable.add(source.key)
                warn(f"a log that may match cannot be read: {describe(error, source.address)}")
        return None


def snippet_of(query: _core.Query, text: bytes) -> Snippet | None:
    """Returns the first match with the text around it, or None if the text does not match."""
    if not (pieces := query.split(text)):
        return None
    before, match, after = pieces
    if len(match) > _MATCH:
        match, after = match[:_MATCH], match[_MATCH:] + after
    start = ("…" if len(before) > _BEFORE else "") + before[-_BEFORE:]
    end = after[:_AFTER] + ("…" if len(after) > _AFTER else "")
    start, match, end = (" ".join(f"|{each}|".split())[1:-1] for each in (start, match, end))
    return Snippet(start.lstrip(), match, end.rstrip())
