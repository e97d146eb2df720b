"""Notices edits in place to a history. Messages are frozen, but a call's `arguments` and a part's `native` are not."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress
from operator import is_
from typing import Self

from ..messages import Message, ToolCallPart, ToolResultPart


@dataclass(frozen=True)
class EditDetector:
    """Remembers which objects the mappings and lists in some messages held.

    The lists are flat, so that a check runs no loop in Python and reads no text. Objects are compared by identity,
    since equal values may differ in JSON, as 1 and True do.
    """

    views: list[Collection[object]] = field(default_factory=list)
    """Each list, and the keys and the values of each mapping. They show what it holds now."""
    sizes: list[int] = field(default_factory=list)
    """The size that each view had."""
    items: list[object] = field(default_factory=list)
    """What the views held, one after the other."""
    ends: list[tuple[int, int]] = field(default_factory=lambda: [(0, 0)])
    """For each count of messages from zero on, how many views and items they have."""

    def has_edits(self) -> bool:
        if list(map(len, self.views)) != self.sizes:
            return True
        present = chain.from_iterable(compress(self.views, self.sizes))
        return not all(map(is_, present, self.items))

    def watching(self, messages: Sequence[Message], shared: int) -> Self:
        """Returns a detector for these messages, of which the first `shared` are the same as this one's."""
        view_count, item_count = self.ends[shared]
        views, sizes = self.views[:view_count], self.sizes[:view_count]
        items, ends = self.items[:item_count], self.ends[: shared + 1]
        for message in messages[shared:]:
            for view in _views(message):
                views.append(view)
                sizes.append(len(view))
                items += view
            ends.append((len(views), len(items)))
        return type(self)(views, sizes, items, ends)


def _views(message: Message) -> Iterator[Collection[object]]:
    pending: list[object] = []
    for part in message.parts:
        pending.append(part.native)
        if isinstance(part, ToolCallPart):
            pending.append(part.arguments)
        elif isinstance(part, ToolResultPart):
            pending += [inner.native for inner in part.parts]
    # A list may hold itself. Each container is kept here, so that no other can get its id.
    seen: dict[int, object] = {}
    while pending:
        value = pending.pop()
        if id(value) in seen or not isinstance(value, Mapping | list | tuple):
            continue
        seen[id(value)] = value
        # A mapping is a view of its own keys.
        yield value
        if not isinstance(value, Mapping):
            pending += value
        elif value:
            yield value.values()
            pending += value.values()
