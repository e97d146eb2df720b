"""The things that happened in a conversation, each with its kind, time and cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import groupby
from typing import Literal, TypeAlias

from ..messages import MediaPart, Part, TextPart, ThinkingPart, ToolCallPart, ToolResultPart, Usage
from ._blocks import as_json
from ._entries import Detail, Entry, State, UncheckedMedia, loaded
from ._log import Log

Kind: TypeAlias = Literal[
    "prompt", "reply", "thinking", "tool_call", "tool_result", "context", "summary", "error"
]


@dataclass(kw_only=True, eq=False)
class Event:
    """One thing that happened, whether or not the model would still be sent it. What the log does not say is None."""

    kind: Kind
    """A "prompt" is what a person typed. Other text in the user's role, and the instructions, are "context"."""
    state: State
    time: datetime | None
    """It is in UTC."""
    model: str | None
    line: int | None
    """The line of the log at which its record begins. An inherited event counts in the log that it came from."""
    tool: str | None = None
    """The name of the tool, for a call or a result."""
    failed: bool | None = None
    """Whether the log flags a result as an error. It is True for an "error"."""
    usage: Usage | None = None
    """What a request spent. It is on the first event of the reply, so a sum counts each request once."""
    _parts: Sequence[Part] = field(repr=False)
    _log: Log = field(repr=False)
    _entry: Entry = field(repr=False)

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """Its content. Media passes the gate when this is first used."""
        return tuple(loaded(part, self._log) for part in self._parts)

    @property
    def text(self) -> str:
        """Its text without media. That of a call is the arguments as JSON."""
        return str(self._log.expanded(self._marked_text))

    @property
    def _first_part(self) -> Part:
        """The first part that is not blank."""
        return next((part for part in self._parts if not _is_blank(part)), self._parts[0])

    @property
    def _marked_text(self) -> str:
        return "\n".join(filter(None, map(_text_of, self._parts)))


def _text_of(part: Part) -> str:
    if isinstance(part, ToolResultPart):
        return "\n".join(filter(None, map(_text_of, part.parts)))
    if isinstance(part, ToolCallPart):
        return as_json(part.arguments)
    return "" if isinstance(part, MediaPart) else part.text


def _is_blank(part: Part) -> bool:
    return isinstance(part, TextPart) and not isinstance(part, UncheckedMedia) and not part.text.strip()


def events_of(entries: Sequence[Entry], log: Log) -> tuple[Event, ...]:
    """Cuts entries into events. The usage of a request that left no event goes to the nearest one."""
    events: list[Event] = []
    tools: dict[str, str] = {}
    unplaced: Usage | None = None
    for entry in entries:
        new = list(_split(entry, log, tools))
        events += new
        if entry.usage and not entry.is_inherited:
            unplaced = entry.usage + unplaced if unplaced else entry.usage
        if unplaced and events:
            holder = new[0] if new else events[-1]
            holder.usage, unplaced = unplaced + holder.usage if holder.usage else unplaced, None
    return tuple(events)


def _split(entry: Entry, log: Log, tools: dict[str, str]) -> Iterator[Event]:
    def event(
        kind: Kind, parts: Sequence[Part], tool: str | None = None, failed: bool | None = None
    ) -> Event:
        return Event(
            kind=kind,
            state=entry.state,
            time=entry.time,
            model=entry.model,
            line=entry.line or None,
            tool=tool,
            failed=failed,
            _parts=parts,
            _log=log,
            _entry=entry,
        )

    if not (kind := _kind_of_text(entry)):
        return
    for is_content, group in groupby(entry.parts, lambda part: isinstance(part, TextPart | MediaPart)):
        parts = list(group)
        if is_content:
            if not all(map(_is_blank, parts)):
                yield event(kind, parts, failed=kind == "error" or None)
            continue
        for part in parts:
            if isinstance(part, ToolCallPart):
                tools[part.id] = part.name
                yield event("tool_call", [part], part.name)
            elif isinstance(part, ToolResultPart):
                yield event("tool_result", [part], part.name or tools.get(part.call_id), part.is_error)
            elif isinstance(part, Detail):
                yield event("context", [part])
            elif isinstance(part, ThinkingPart) and part.text:
                yield event("thinking", [part])


def _kind_of_text(entry: Entry) -> Kind | None:
    """Returns None for a note that a reader has written, which is no event."""
    if entry.label:
        return "summary" if entry.label == "summary" else "context"
    kinds: dict[str, Kind | None] = {"user": "prompt", "assistant": "reply", "error": "error", "note": None}
    return kinds.get(entry.role, "context")
