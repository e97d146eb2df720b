"""Checks a new message against a model's limits, in a time that does not grow with the history.

Running sums give an upper bound of the request. Only if that is over a limit is the whole request planned, so
every error still comes from the plan.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ..conversion._convert import images_wanted
from ..conversion._result import BYTES_AROUND_MEDIA
from ..media import Media
from ..messages import MediaPart, Message, TextPart, with_media_replaced
from ..providers._limits import base64_size, can_upload, file_violations
from ._budget import BYTES, Budget, Cost
from ._placements import native_size
from ._plan import Recipient, name_label, omission_note
from ._planner import Planner

# This covers what new messages change in the rest of a request, such as a setting for thinking blocks.
BYTES_AROUND_MESSAGES = 256
# Some wire formats have a shorter form for a message that stands alone, so none is measured alone.
NEIGHBOUR = Message("user", "x")
REFUSED = "attachments that the model does not take as they are"


@dataclass(frozen=True)
class Estimate:
    """An upper bound of the smallest request that the planner can make of a history's first `count` messages."""

    model: Recipient[Any]
    system: str | None
    planner: Planner
    count: int = 0
    used: Cost = field(default_factory=Counter)

    def check(self, history: Sequence[Message], message: Message) -> Self:
        """Raises what planning the history with this message would. Returns the estimate of the history."""
        if self.count:
            estimate = self._extended(history)
            used = estimate.used + self._cost(message.media)
            if self._allows(used) and self._allows(used + Counter({BYTES: self._text_size([message])})):
                return estimate
        self.planner.plan(self.model, self.model.prompt(self.system, [*history, message]))
        # Measured in one piece, the history needs only one margin.
        return self.emptied()._extended(history)

    def emptied(self) -> Self:
        return replace(self, count=0, used=Counter())

    def _extended(self, history: Sequence[Message]) -> Self:
        if not (new := history[self.count :]):
            return self
        # Any attachment of the history can be omitted, and then only its note takes room.
        kept = [] if self.planner.overflow.omit else [media for message in new for media in message.media]
        used = self.used + self._cost(kept)
        if self._allows(used):
            used[BYTES] += self._text_size(new, None if self.count else self.system)
        return replace(self, count=len(history), used=used)

    def _cost(self, attached: Sequence[Media]) -> Cost:
        profile, overflow = self.model.profile, self.planner.overflow
        cost, spec = Budget(profile, None).cost(attached), self.planner.spec("", profile)
        for media in attached:
            if overflow.upload and can_upload(profile, media):
                cost[BYTES] -= base64_size(media)
            else:
                cost[REFUSED] += any(file_violations("", profile, media))
            cost[REFUSED] += overflow.convert and media.kind == "image" and images_wanted(media, spec) > 1
        return cost

    def _text_size(self, messages: Sequence[Message], system: str | None = None) -> int:
        """An upper bound of what the messages add to a request, apart from base64."""

        def note(part: MediaPart) -> TextPart:
            # The second name stands for the one that some wire formats send with a file.
            return TextPart(omission_note(part.media) + name_label(part.media))

        prompt = self.model.prompt(
            system, [NEIGHBOUR, *(with_media_replaced(each, note) for each in messages)]
        )
        size: int = self.model.request(prompt).size + BYTES_AROUND_MESSAGES
        for message in messages:
            size += BYTES_AROUND_MEDIA * len(message.media)
            if not self.planner.overflow.omit:
                size += sum(
                    native_size(prompt, message, p) for p in message.parts if isinstance(p, MediaPart)
                )
        return size

    def _allows(self, used: Cost) -> bool:
        budget = Budget(self.model.profile, self.model.profile.max_request_bytes)
        budget.take(used)
        return not (budget.is_exceeded or used[REFUSED])
