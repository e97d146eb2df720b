"""An entry as people read it: text, asides and media."""

from collections.abc import Iterator
from typing import NamedTuple

from ..media import Media
from ..messages import MediaPart, Part, TextPart, ThinkingPart, ToolCallPart, ToolResultPart
from ._blocks import as_json
from ._conversation import Conversation
from ._entries import Detail, Entry, loaded, numbered_parts

# An event is shown with this many messages on each side.
_NEIGHBOURS = 2


class Aside(NamedTuple):
    """Labelled text that is shown apart from the dialogue: thinking, a tool call or result, or raw data."""

    label: str
    text: str


Block = str | Aside | Media


def heading(entry: Entry) -> str:
    remarks = [remark for remark in (entry.label, entry.state) if remark not in (None, "current")]
    return f"{entry.role} ({', '.join(map(str, remarks))})" if remarks else entry.role


def displayed(conversation: Conversation, around: int | None = None) -> Iterator[tuple[Entry, list[Block]]]:
    """Yields each entry with its blocks, or only the entries near the event with the index `around`.

    An entry's media passes the gate only when that entry is reached.
    """
    entries, tools = conversation._entries, dict[str, str]()
    wanted = range(len(entries))
    if around is not None:
        at = place_of(conversation, around)[0] - 1
        wanted = range(at - _NEIGHBOURS, at + _NEIGHBOURS + 1)
    for index, entry in enumerate(entries):
        tools |= {part.id: part.name for part in entry.parts if isinstance(part, ToolCallPart)}
        if index in wanted:
            yield (
                entry,
                [block for part in entry.parts for block in _blocks(loaded(part, conversation._log), tools)],
            )


def place_of(conversation: Conversation, event: int) -> tuple[int, int]:
    """Returns the numbers, from 1, of the message that holds an event and of its part in that."""
    if not 0 <= event < len(conversation.events):
        raise ValueError(f"the conversation {conversation.id!r} has no event {event}; search again")
    found = conversation.events[event]
    message = next(number for number, each in enumerate(conversation._entries, 1) if each is found._entry)
    return message, next(number for number, part in numbered_parts(found._entry) if part is found._first_part)


def _blocks(part: Part, tools: dict[str, str]) -> Iterator[Block]:
    if isinstance(part, MediaPart):
        yield part.media
    elif isinstance(part, ToolCallPart):
        yield Aside(f"call of {part.name}", as_json(part.arguments))
    elif isinstance(part, ToolResultPart):
        name = part.name or tools.get(part.call_id, "a call")
        yield Aside(f"{'error' if part.is_error else 'result'} of {name}", part.text)
        yield from (each.media for each in part.parts if isinstance(each, MediaPart))
    elif isinstance(part, ThinkingPart) and part.text:
        yield Aside(part.label if isinstance(part, Detail) else "thinking", part.text)
    elif isinstance(part, TextPart) and part.text:
        yield part.text
