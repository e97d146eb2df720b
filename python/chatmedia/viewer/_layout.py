"""Arranges a conversation as blocks on pages, with each result under its call. It reads no attachment."""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from ..messages import MediaPart, Part, TextPart, ThinkingPart, ToolCallPart, ToolResultPart
from ..transcripts._conversation import Conversation
from ..transcripts._entries import Entry, UncheckedMedia, numbered_parts
from ..transcripts._redaction import Redactor
from ._errors import missing

# A page shows this many characters of a text, and of what is folded. A link leads to the whole.
PROSE_LIMIT = 20_000
FOLD_LIMIT = 5_000
# A page ends with the message that brings it to this cost, and within a message at twice as much.
PAGE_COST = 200
CHARACTERS_PER_COST = 2_000
COSTS = {"media": 3, "call": 3, "result": 2}
# Python's objects for a part take about this many bytes.
PART_WEIGHT = 1_000

_MEDIA = (UncheckedMedia, MediaPart)
_TEXT = (TextPart, ThinkingPart)


@dataclass(slots=True, eq=False)
class Block:
    id: str
    """Such as "12.3", for the third block of message 12. It stays the same as the log grows."""
    message: int
    """The message that it is shown in. For a result and its media, that is the call's."""
    part: Part
    result: Block | None = None
    kind: Literal["media", "call", "result", "thinking", "text"] = field(init=False)

    def __post_init__(self) -> None:
        if isinstance(self.part, _MEDIA):
            self.kind = "media"
        elif isinstance(self.part, ToolCallPart):
            self.kind = "call"
        elif isinstance(self.part, ToolResultPart):
            self.kind = "result"
        else:
            self.kind = "thinking" if isinstance(self.part, ThinkingPart) else "text"


class Layout:
    def __init__(self, conversation: Conversation, redact: bool) -> None:
        self.redactor = Redactor(is_on=redact)
        conversation = self.redactor.conversation(conversation)
        self.conversation, self.log, self.entries = conversation, conversation._log, conversation._entries

    @property
    def weight(self) -> int:
        """An estimate of its memory in bytes."""
        parts = (part for entry in self.entries for part in entry.parts)
        return sum(PART_WEIGHT + sum(map(len, texts_in(part))) for part in parts)

    @cached_property
    def title(self) -> str:
        return self.conversation.title or self.conversation.id

    @cached_property
    def models(self) -> list[str]:
        return list({entry.model: 0 for entry in self.entries if entry.model and entry.role == "assistant"})

    @cached_property
    def blocks(self) -> list[Block]:
        """The blocks in the order shown. A result that has a call is reached through that call."""
        groups: list[list[Block]] = []
        waiting: dict[tuple[str, str], deque[list[Block]]] = {}
        for number, entry in enumerate(self.entries, 1):
            ids = (f"{number}.{each}" for each, _ in numbered_parts(entry))
            for part in entry.parts:
                group = [block := Block(next(ids), number, part)]
                if isinstance(part, ToolCallPart):
                    # Some logs have no ids, or use them again. A result then answers the latest message's call.
                    calls = waiting.setdefault((part.id or part.name, entry.state), deque())
                    if calls and calls[0][0].message != number:
                        calls.clear()
                    calls.append(group)
                elif isinstance(part, ToolResultPart):
                    if unanswered := waiting.get((part.call_id or part.name, entry.state)):
                        group = unanswered.popleft()
                        group[0].result, block.message = block, group[0].message
                    media = (each for each in part.parts if isinstance(each, _MEDIA))
                    group += [Block(next(ids), block.message, each) for each in media]
                elif block.kind != "media" and not any(map(str.strip, texts_in(part))):
                    continue
                if group[0] is block:
                    groups.append(group)
        return [block for group in groups for block in group]

    @cached_property
    def media(self) -> list[Block]:
        return [block for block in self.blocks if block.kind == "media"]

    @cached_property
    def prompts(self) -> list[Block]:
        """The first text of each message that the user typed."""
        texts = (block for block in reversed(self.blocks) if block.kind == "text")
        firsts = {block.message: block for block in texts if self.entry_of(block).is_prompt}
        return list(reversed(firsts.values()))

    @cached_property
    def _starts(self) -> list[int]:
        starts, cost, message = [0], 0, 0
        for index, block in enumerate(self.blocks):
            if cost >= (PAGE_COST if block.message != message else 2 * PAGE_COST):
                starts.append(index)
                cost = 0
            cost, message = cost + _cost(block), block.message
        return starts

    @cached_property
    def _places(self) -> dict[str, tuple[int, Block]]:
        places: dict[str, tuple[int, Block]] = {}
        for index, block in enumerate(self.blocks):
            for each in filter(None, (block, block.result)):
                places[each.id] = index, each
                places.setdefault(each.id.partition(".")[0], (index, each))
        return places

    @property
    def page_count(self) -> int:
        return len(self._starts)

    def page(self, number: int) -> list[Block]:
        return self.blocks[
            self._starts[number - 1] : self._starts[number] if number < self.page_count else None
        ]

    def page_of(self, id: str) -> int:
        """Returns the number of the page that has a block's id, or a message's number."""
        return bisect_right(self._starts, self._place(id)[0])

    def block(self, id: str) -> Block:
        return self._place(id)[1]

    def entry_of(self, block: Block) -> Entry:
        return self.entries[block.message - 1]

    def _place(self, id: str) -> tuple[int, Block]:
        if id not in self._places:
            raise missing(f"message {id:.40} in this conversation")
        return self._places[id]


def texts_in(value: Any) -> Iterator[str]:
    """Yields the texts of a part. A call's are its name and the values of its arguments."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, UncheckedMedia):
            yield value.name or ""
        elif isinstance(value, _TEXT):
            yield value.text
        elif isinstance(value, MediaPart):
            yield value.media.name or ""
        elif isinstance(value, ToolCallPart):
            pending += [value.arguments, value.name]
        elif isinstance(value, ToolResultPart):
            yield result_text(value)
        elif isinstance(value, dict | list):
            pending += reversed(value.values() if isinstance(value, dict) else value)
        elif value is not None:
            yield str(value)


def result_text(result: ToolResultPart) -> str:
    return "\n".join(part.text for part in result.parts if isinstance(part, TextPart) and part.text)


def _cost(block: Block) -> int:
    if isinstance(block.part, _TEXT) and block.kind != "media":
        return 1 + min(len(block.part.text), PROSE_LIMIT) // CHARACTERS_PER_COST
    return COSTS[block.kind]
