"""Encodes a history round by round, so that the next request encodes only the rounds that are new or changed."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Self, TypeVar

from ..messages import MediaPart, Message, ToolCallPart
from ._history import portable_history
from ._wire import Json, Prompt

S = TypeVar("S")


@dataclass(frozen=True, slots=True)
class Round:
    """A model's reply and the messages up to its next one. No wire format joins or moves anything across rounds."""

    end: int
    """The index in the history after its last message."""
    messages: Sequence[Message]
    entries: Sequence[Json]
    """What it adds to the request's list of messages. Later requests share these, so they must not be changed."""
    call_ids: Sequence[str]
    state: Any
    """What the adapter must know of the history so far to encode the next round."""
    totals: dict[object, int] = field(default_factory=dict)
    """The results of `EncodedHistory.total`, up to and including this round."""


@dataclass(frozen=True)
class EncodedHistory:
    settings: object
    """All that the encoding depends on, apart from the model and the messages."""
    rounds: list[Round]
    """The first has no messages. It holds the entries that come before them, and the first state."""
    entries: list[Json]
    """The entries of all the rounds, in order."""
    call_ids: set[str]

    @property
    def state(self) -> Any:
        return self.rounds[-1].state

    def before(self, index: int) -> Self:
        """Returns the rounds that stay as they are if the messages change from this index on."""
        # A round that ends just there goes too, since the next message may join it.
        count = bisect_left(self.rounds, index, lo=1, key=attrgetter("end"))
        dropped = self.rounds[count:]
        entries = self.entries[: len(self.entries) - sum(len(each.entries) for each in dropped)]
        call_ids = self.call_ids.copy()
        call_ids.difference_update(*(each.call_ids for each in dropped))
        return type(self)(self.settings, self.rounds[:count], entries, call_ids)

    def total(self, measure: Callable[[Round], int]) -> int:
        """Sums a measure over the rounds. Each round is measured once, for all requests that share it."""
        known = len(self.rounds)
        while known and measure not in self.rounds[known - 1].totals:
            known -= 1
        total = self.rounds[known - 1].totals[measure] if known else 0
        for each in self.rounds[known:]:
            total = each.totals[measure] = total + measure(each)
        return total


def encode_history(
    prompt: Prompt,
    encode: Callable[[list[Message], S], tuple[list[Json], S]],
    state: S,
    *,
    opening: Sequence[Json] = (),
    settings: object = None,
    may_stay: Callable[[MediaPart], bool] = lambda _: False,
    is_outdated: Callable[[S], bool] = lambda _: False,
) -> EncodedHistory:
    """Encodes the messages that follow those of `prompt.encoded`.

    Args:
        encode: Is given a round's portable messages and the state before it. It returns the entries and the new state.
        state: The state before the first round.
        opening: The entries that come before those of the messages.
        settings: Whatever else the three arguments above take from the prompt, unless it is fixed for the model.
        may_stay: As for `portable_history`.
        is_outdated: Whether the rounds that led to a state would be encoded differently by now.
    """
    earlier = prompt.encoded
    if not earlier or earlier.settings != settings or is_outdated(earlier.state):
        earlier = EncodedHistory(settings, [Round(0, (), opening, (), state)], list(opening), set())
    rounds, all_entries, used_ids = earlier.rounds.copy(), earlier.entries.copy(), earlier.call_ids.copy()
    for end in _ends_of_rounds(prompt.messages, rounds[-1].end):
        messages = prompt.messages[rounds[-1].end : end]
        portable = portable_history(messages, may_stay, used_ids)
        entries, state = encode(portable, rounds[-1].state)
        call_ids = [part.id for each in portable for part in each.parts if isinstance(part, ToolCallPart)]
        rounds.append(Round(end, messages, entries, call_ids, state))
        all_entries += entries
    return EncodedHistory(settings, rounds, all_entries, used_ids)


def _ends_of_rounds(messages: Sequence[Message], start: int) -> Iterator[int]:
    for index in range(start + 1, len(messages)):
        if messages[index].role == "assistant" and messages[index - 1].role != "assistant":
            yield index
    if start < len(messages):
        yield len(messages)
