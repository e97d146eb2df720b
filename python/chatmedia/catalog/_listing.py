"""Lists conversations, with each sub-agent and fork under its parent."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any

from ..messages import Usage
from ..store.archive._names import from_core
from ._database import Connection
from ._filters import Conditions
from ._schema import MEASURES, time_at

if TYPE_CHECKING:
    from ..reports import SnapshotInfo

_COLUMNS = (
    "c.name, c.format, c.parent, c.updated, c.started, c.is_timed, c.project, c.models, c.messages, c.events, "
    f"c.saved, c.number, s.address, s.kind, c.title, {', '.join(MEASURES[:6])}"
)
_NAME, _FORMAT, _PARENT, _UPDATED, _STARTED = range(5)


@dataclass(slots=True, kw_only=True)
class ConversationInfo:
    """What the catalog knows of a conversation."""

    source: str
    """As `show` takes it: "archive:NAME", a path, or a saved conversation's id."""
    id: str
    format: str
    title: str | None
    project: str | None
    parent: str | None
    depth: int
    """How many of its ancestors are listed above it."""
    started: datetime | None
    """None if the log has no times."""
    updated: datetime
    """The time of its last event or, if the log has no times, of the log's last change."""
    models: tuple[str, ...]
    messages: int
    events: int
    usage: Usage
    """What its own requests spent. A request that a fork has copied counts in only one of the two."""
    saved: SnapshotInfo | None
    """The header, if it is a saved conversation."""
    _is_masked: bool = field(repr=False)
    _kind: str = field(repr=False)
    _number: int = field(repr=False)


def listing(connection: Connection, conditions: Conditions, limit: int | None) -> list[ConversationInfo]:
    rows = connection.execute(
        f"SELECT {_COLUMNS}, {conditions.title} FROM conversations c JOIN sources s ON s.id = c.source "
        f"WHERE NOT is_copy AND NOT is_empty AND {conditions.where}",
        conditions.values,
    ).fetchall()
    models = cache(lambda text: tuple(json.loads(text)))
    return [_info(row, depth, models) for row, depth in list(_nested(rows))[:limit]]


def _nested(rows: list[Any]) -> Iterator[tuple[Any, int]]:
    """Yields each row with its depth. The family that was active last comes first, and children are in order."""
    rows.sort(key=lambda row: row[_UPDATED], reverse=True)
    named = {(row[_FORMAT], row[_NAME]): row for row in reversed(rows)}
    children: dict[int, list[Any]] = {}
    parents: dict[int, Any] = {}
    roots = []
    for row in rows:
        # Each row climbs only as far as one that is placed, which also ends a cycle.
        climbed = set()
        while id(row) not in parents:
            climbed.add(id(row))
            parent = parents[id(row)] = named.get((row[_FORMAT], row[_PARENT]))
            if parent is None or id(parent) in climbed:
                roots.append(row)
                break
            children.setdefault(id(parent), []).append(row)
            row = parent
    pending = [(row, 0) for row in reversed(roots)]
    while pending:
        row, depth = pending.pop()
        yield row, depth
        if below := children.get(id(row)):
            pending += [(each, depth + 1) for each in sorted(below, key=lambda each: -each[_STARTED])]


def _info(row: Any, depth: int, models_in: Any) -> ConversationInfo:
    id, format, parent, updated, started, is_timed, project, models, messages, events, saved, *rest = row
    number, address, kind, exact_title, *usage, title = rest
    if saved:
        from ..reports import SnapshotInfo

        saved = SnapshotInfo._of(json.loads(saved))
    return ConversationInfo(
        source=from_core(address),
        id=id,
        format=format,
        title=title,
        project=project,
        parent=parent,
        depth=depth,
        started=time_at(started) if is_timed else None,
        updated=time_at(updated),
        models=models_in(models),
        messages=messages,
        events=events,
        usage=Usage(**dict(zip(MEASURES, usage, strict=False))),
        saved=saved,
        _is_masked=title != exact_title,
        _kind=kind,
        _number=number,
    )
