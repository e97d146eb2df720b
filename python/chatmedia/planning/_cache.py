"""Keeps what planning has worked out for a history, so that the next plan works only on what is new.

Planning is a series of passes over the history, and what a pass makes of a message depends only on the messages up
to it. So a pass goes on from the point up to which an earlier one had the same input. Inputs are compared, never
trusted, and so no change to a conversation has to be announced. After an edit in place, planning starts anew.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from .._common.lists import differences, shared_length
from ..messages import Message
from ..providers._encoding import EncodedHistory
from ._budget import Cost
from ._edits import EditDetector
from ._placements import Placement, count_before

T = TypeVar("T")


@dataclass(frozen=True)
class Pass:
    """What one pass has made of the first `message_count` messages. Its lists are never changed."""

    message_count: int = 0
    placements: Sequence[Placement] = ()
    """The placements that it was given."""
    per_placement: Sequence[Any] = ()
    """Its result for each placement, if this kind of pass has one."""
    per_message: Sequence[Any] = ()
    """Its result for each message, if this kind of pass has one."""
    encoded: EncodedHistory | None = None

    def before(self, index: int) -> Self:
        """Returns the part that holds if the messages change from this index on, which is at most their count."""
        if index == self.message_count and not self.encoded:
            return self
        count = count_before(self.placements, index)
        encoded = self.encoded and self.encoded.before(index)
        return type(self)(
            index, self.placements[:count], self.per_placement[:count], self.per_message[:index], encoded
        )

    def matching_messages(self, placements: Sequence[Placement]) -> int:
        """Counts the first messages for which it had these placements as its input."""
        for at in differences(self.placements, placements):
            if not self.placements[at].is_like(placements[at]):
                return self.placements[at].message_index
        return self.message_count


class PlanCache:
    """The passes of one plan for one model, and those of the plan before as far as the messages are the same.

    Each plan has its own, which only reads the earlier one. So turns that run side by side need no lock.
    """

    def __init__(self, messages: Sequence[Message], earlier: "PlanCache | None" = None) -> None:
        self.messages = messages
        self._passes: dict[Hashable, tuple[Pass, ...]] = {}
        self._earlier: dict[Hashable, tuple[Pass, ...]] = {}
        detector, shared = EditDetector(), 0
        if earlier and not earlier._detector.has_edits():
            # Equality is not enough: it ignores the names of attachments, and where their bytes are.
            detector, shared = earlier._detector, shared_length(earlier.messages, messages)
            for key, passes in (earlier._passes or earlier._earlier).copy().items():
                self._earlier[key] = tuple(
                    each if each.message_count <= shared else each.before(shared) for each in passes
                )
        self._detector: EditDetector = detector.watching(messages, shared)

    def trimmed(self, history: Sequence[Message]) -> "PlanCache":
        """Returns a cache that holds nothing of any message which this history lacks."""
        return PlanCache(self.messages[: shared_length(self.messages, history)], self)

    def resume(self, key: Hashable, placements: Sequence[Placement]) -> Pass:
        """Returns the longest beginning of a pass that had this key and these placements.

        The key names the kind of pass, and holds all else that its result depends on, apart from the model.
        """
        best, most = Pass(), 0
        for each in (*self._passes.get(key, ()), *self._earlier.get(key, ())):
            if each.message_count > most and (count := each.matching_messages(placements)) > most:
                best, most = each, count
        return best.before(most)

    def keep(self, key: Hashable, done: Pass) -> None:
        self._passes[key] = (*self._passes.get(key, ()), done)

    def map(
        self, key: Hashable, placements: Sequence[Placement], function: Callable[[Placement], T]
    ) -> list[T]:
        """Returns the function's result for each placement."""
        results = list(self.resume(key, placements).per_placement)
        results += map(function, placements[len(results) :])
        self.keep(key, Pass(len(self.messages), placements, results))
        return results

    def total(
        self, key: Hashable, placements: Sequence[Placement], cost: Callable[[Placement], Cost]
    ) -> Cost:
        """Returns the summed cost of the placements that are not omitted."""
        totals = list(self.resume(key, placements).per_placement)
        total: Cost = totals[-1] if totals else Counter()
        for each in placements[len(totals) :]:
            if each.delivery != "omit":
                total = total + cost(each)
            totals.append(total)
        self.keep(key, Pass(len(self.messages), placements, totals))
        return total
