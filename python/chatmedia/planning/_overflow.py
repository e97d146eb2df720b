"""Chooses what to upload and what to leave out when a conversation has outgrown a request.

The choice replays the conversation from its start, and frees half of a cap each time that cap is exceeded. So it
depends on no earlier request, is the same after a restore, and changes earlier messages only rarely, which keeps
prompt caches valid. The plan's cache lets the replay go on where it had stopped.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeVar

from ..errors import ConfigError
from ..providers._limits import can_upload, file_violations
from ..providers._profiles import Profile
from ._budget import BYTES, LARGE, MANY, Budget, Cost
from ._cache import Pass
from ._placements import Placement
from ._plan import Plan, Request

R = TypeVar("R", bound=Request)

# This counts uploads too, where BYTES counts only what goes inline.
SENT = "bytes sent"


@dataclass(frozen=True)
class Overflow:
    upload: bool = False
    omit: bool = False
    convert: bool = False

    @classmethod
    def of(cls, option: str | Iterable[str] | None) -> Self:
        names = list(option) if isinstance(option, Iterable) and not isinstance(option, str) else [option]
        if option is not None and any(name not in ("upload", "omit", "convert") for name in names):
            raise ConfigError(
                f'overflow is "upload", "omit", "convert" or a list of them, not {option!r:.60}'
            )
        return cls("upload" in names, "omit" in names, "convert" in names)


def divert(plan: Plan[R], overflow: Overflow) -> Plan[R]:
    """Uploads or omits each attachment that can never go inline, if it may."""
    profile = plan.model.profile

    def diverted(placement: Placement) -> Placement:
        if placement.delivery == "omit":
            return placement
        fits_inline = placement.size < (profile.max_request_bytes or math.inf)
        if fits_inline and not any(any(file_violations("", profile, media)) for media in placement.files):
            return placement
        if overflow.upload and _can_upload(profile, placement):
            return replace(placement, delivery="upload")
        return placement.omitted if overflow.omit else placement

    # What is needed changes with every step, so it is no part of the cached pass.
    placements = plan.cache.map(("divert", overflow), plan.placements, diverted).copy()
    for at in plan.needed:
        if placements[at].delivery == "omit":
            placements[at] = plan.placements[at]
    return plan.with_placements(placements)


def make_room(plan: Plan[R], overflow: Overflow, max_inline: int | None, max_sent: int | None) -> Plan[R]:
    """Uploads or omits attachments until the caps hold, if they can."""
    key, placements = ("make room", overflow, max_inline, max_sent), plan.placements
    done = plan.cache.resume(key, placements)
    start, marks = done.message_count, list(done.per_message)
    choices = [each if each.made_at < start else each.before(start) for each in done.per_placement]
    window = _Window(plan.model.profile, overflow, max_inline, max_sent, choices)
    if marks:
        window.turn, window.newest, window.seen = marks[-1]
    for index, message in enumerate(plan.original.messages[start:], start):
        if message.role == "user":
            window.turn = window.newest = index
        elif message.role == "assistant":
            window.seen = index
        while len(choices) < len(placements) and placements[len(choices)].message_index == index:
            window.add(placements[len(choices)])
        window.enforce_caps(index)
        marks.append((window.turn, window.newest, window.seen))
    plan.cache.keep(key, Pass(len(marks), placements, choices, marks))
    return plan.with_placements([each.placement for each in choices])


def _can_upload(profile: Profile, placement: Placement) -> bool:
    return bool(placement.files) and all(can_upload(profile, media) for media in placement.files)


class _Choice(NamedTuple):
    """How an attachment is sent, since the replay reached the message `made_at`."""

    placement: Placement
    made_at: int
    earlier: "_Choice | None" = None

    def before(self, index: int) -> "_Choice":
        """Returns the choice as it was before the replay reached this message."""
        return self.earlier.before(index) if self.earlier and self.made_at >= index else self


class _Window:
    """The attachments that a request holds, and what they take of its budget."""

    def __init__(
        self,
        profile: Profile,
        overflow: Overflow,
        max_inline: int | None,
        max_sent: int | None,
        choices: list[_Choice],
    ) -> None:
        """Goes on from `choices`, which has one for each attachment so far. It changes and extends that list."""
        self._profile, self._overflow, self._max_sent, self._choices = profile, overflow, max_sent, choices
        self._budget = Budget(profile, max_inline)
        self._costs: dict[int, Cost] = {}
        """The cost of each attachment that is not omitted, by its position in `choices`."""
        self._index = 0
        self.turn = self.newest = 0
        """The indexes of the turn's user message, and of the turn's latest message with attachments."""
        self.seen = -1
        """The index of the latest reply. The model has seen what comes before it."""
        for at in [at for at, each in enumerate(choices) if each.placement.delivery != "omit"]:
            self._take(at)

    def add(self, placement: Placement) -> None:
        self._choices.append(_Choice(placement, placement.message_index))
        if placement.delivery != "omit":
            self._take(len(self._choices) - 1)
            self.newest = placement.message_index

    def enforce_caps(self, index: int) -> None:
        """Uploads and omits what the message with this index has crowded out."""
        self._index = index
        budget = self._budget
        if self._overflow.omit:
            for noun, cap in budget.caps.items():
                if noun != BYTES:
                    self._omit(noun, cap)
            self._omit(MANY, self._profile.many_images, lambda: budget.used[LARGE] > 0)
            self._omit(SENT, self._max_sent)
        if self._overflow.upload and budget.left(BYTES) < 0:
            self._upload(budget.caps[BYTES] // 2)
        if self._overflow.omit:
            self._omit(BYTES, budget.caps[BYTES])

    def _take(self, at: int) -> None:
        placement = self._choices[at].placement
        cost = self._costs[at] = self._budget.cost(placement.files, placement.text_size)
        cost[SENT] = cost[BYTES]
        if placement.delivery == "upload":
            cost[BYTES] = placement.text_size
        self._budget.take(cost)

    def _choose(self, at: int, placement: Placement) -> None:
        self._choices[at] = _Choice(placement, self._index, self._choices[at])

    def _held(self) -> list[tuple[int, Placement]]:
        return [(at, self._choices[at].placement) for at in self._costs]

    def _upload(self, goal: float) -> None:
        used = self._budget.used
        inline = [(at, each) for at, each in self._held() if each.delivery == "inline" and each.files]
        # The largest go first, so that the provider keeps as few files as possible.
        for at, each in sorted(inline, key=lambda pair: -max(media.size for media in pair[1].files)):
            if used[BYTES] > goal and _can_upload(self._profile, each):
                used[BYTES] -= each.size - each.text_size
                self._costs[at][BYTES] = each.text_size
                self._choose(at, replace(each, delivery="upload"))

    def _omit(self, noun: str, cap: float | None, applies: Callable[[], bool] = lambda: True) -> None:
        used = self._budget.used
        if cap is None or used[noun] <= cap or not applies():
            return
        for at, each in self._held():
            if not self._costs[at][noun] or each.message_index in (self.turn, self.newest):
                continue
            # An attachment that the model has not seen yet is omitted only if the cap itself demands it.
            if used[noun] <= (cap // 2 if each.message_index <= self.seen else cap) or not applies():
                return
            self._budget.give_back(self._costs.pop(at))
            self._choose(at, each.omitted)
