"""Reshapes a history that any models have written into one that every provider takes."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ..messages import MediaPart, Message, Part, TextPart, ToolCallPart, ToolResultPart
from ._wire import portable_id

MEDIA_LABEL = "You made this in your last reply:"
MEDIA_NOTE = "(What I made is attached to the next message.)"


def portable_history(
    messages: Iterable[Message], may_stay: Callable[[MediaPart], bool], used_ids: set[str]
) -> list[Message]:
    """Returns the messages with unique call ids, and with generated media where the provider takes it.

    `may_stay` says which attachments the provider takes in an assistant's message. `used_ids` has the ids of
    earlier calls, and gains those of these.
    """
    return list(_with_media_moved(_with_unique_ids(messages, used_ids), may_stay))


def _with_unique_ids(messages: Iterable[Message], used: set[str]) -> Iterator[Message]:
    """Renames each tool call whose id has been used before.

    Some servers number the calls of each reply from zero, and others refuse a history with an id twice.
    """
    unanswered: defaultdict[str, deque[str]] = defaultdict(deque)

    def renamed(part: Part) -> Part:
        if isinstance(part, ToolCallPart):
            call_id = part.id
            # The new id depends only on what came before, so that prompt caches hold.
            while call_id in used:
                call_id = portable_id(f"{call_id}_{len(used)}")
            used.add(call_id)
            unanswered[part.id].append(call_id)
            return part if call_id == part.id else replace(part, id=call_id)
        if isinstance(part, ToolResultPart) and unanswered[part.call_id]:
            call_id = unanswered[part.call_id].popleft()
            return part if call_id == part.call_id else replace(part, call_id=call_id)
        return part

    for message in messages:
        if message.role == "assistant":
            unanswered.clear()
        parts = tuple(map(renamed, message.parts))
        yield message if parts == message.parts else Message(message.role, parts)


def _with_media_moved(
    messages: Iterable[Message], may_stay: Callable[[MediaPart], bool]
) -> Iterator[Message]:
    moved: list[Part] = []
    for message in messages:
        # Nothing may come between a call and its result.
        if moved and message.role != "tool":
            yield Message("user", [MEDIA_LABEL, *moved])
            moved = []
        if message.role != "assistant" or not message.media:
            yield message
            continue
        kept: list[Part] = []
        for part in message.parts:
            (moved if isinstance(part, MediaPart) and not may_stay(part) else kept).append(part)
        is_silent = not message.text.strip() and not any(
            isinstance(part, MediaPart | ToolCallPart) for part in kept
        )
        yield Message("assistant", [*kept, TextPart(MEDIA_NOTE)] if is_silent else kept)
    if moved:
        yield Message("user", [MEDIA_LABEL, *moved])
