"""Converts the attachments that a model does not take, sharing out its request's budget among them.

An attachment gets what the messages before it have left, so later messages do not change its conversion and prompt
caches stay valid. Only when a new one finds too little is a cap put on each of them.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from .. import _core
from .._common.remedies import OMIT, REMOVE
from ..conversion._cache import CACHE
from ..conversion._convert import images_wanted, is_taken, narrowed
from ..conversion._result import Conversion
from ..conversion._spec import MAX_BASE64_BYTES, MAX_IMAGES, Limits, OverBudgetError, Resource, Spec
from ..errors import MediaRejectedError, MediaUnsupportedError
from ._budget import BYTES, LARGE, MANY, Budget, Cost
from ._cache import Pass
from ._placements import Placement, positions_in
from ._plan import Plan

# A conversion leaves some of its share unused, for the text of later turns.
SHARE_USED = 0.9
# No attachment is capped at less than this part of a request.
LEAST_SHARE = 1 / 100
# Before images are omitted for their bytes, they are shrunk to this part of a request, or to what a screenshot needs.
SHARE_BEFORE_OMITTING = 1 / 32
SCREENSHOT_BYTES = 500_000
# A helper is paid for each picture that it describes, and a document may hold hundreds.
MAX_DESCRIBED = 20


class _State(NamedTuple):
    """What the messages so far have taken."""

    used: Cost
    most_images: int
    most_bytes: int


class Converter:
    def __init__(self, spec: Spec, plan: Plan[Any], may_omit: bool, store: _core.Store | None) -> None:
        """Prepares to convert the attachments of a plan that has them all as they are."""
        self._spec, self._plan, self._may_omit, self._store = spec, plan, may_omit, store
        self._budget = Budget.for_attachments(spec.profile, may_upload=spec.limits.may_upload)
        self._max_images, self._max_bytes = MAX_IMAGES, math.inf
        """The caps on each attachment. They are powers of two, so that they change rarely."""
        self._most_images = self._most_bytes = 0
        """The most that one attachment has taken, of those that could take less."""
        self._needed = {plan.placements[at] for at in plan.needed}
        self._held: list[Conversion] = []
        self._wanted: dict[Placement, int] = {}
        self._is_among_many = self._has_many_images(plan.placements)
        self._image_bytes = self._image_bytes_before_omitting()

    def placements(self) -> list[Placement]:
        """Returns the history's attachments. Their conversions are sketches, until `completed`."""
        placements = self._converted()
        if not self._is_among_many and self._has_many_images(placements):
            self._is_among_many = True
            if self._total_cost(placements)[LARGE]:
                return self._converted()
        return placements

    def completed(self, placements: Sequence[Placement]) -> list[Placement]:
        """Gives the conversions that will be sent their bytes."""

        def with_bytes(placement: Placement) -> Placement:
            if not placement.limits or placement.delivery == "omit":
                return placement
            spec = replace(self._spec, limits=placement.limits)
            conversion = CACHE.conversion(placement.media, spec, self._store)
            return replace(placement, conversion=conversion, limits=None)

        return self._plan.cache.map("complete", placements, with_bytes)

    def tighten(self, lacking: Resource) -> bool:
        """Halves the cap on what the latest `placements` had too little of. Returns whether that can help."""
        if lacking == "images":
            most = min(self._most_images, self._max_images)
            self._max_images = _power_of_two_below(most)
            return most > 1
        self._max_bytes = _power_of_two_below(int(min(self._most_bytes, self._max_bytes)))
        return self._max_bytes >= max(self._budget.caps[BYTES] * LEAST_SHARE, 2)

    def _converted(self) -> list[Placement]:
        plan, budget, originals = self._plan, self._budget, self._plan.placements
        caps = self._max_images, self._max_bytes, self._image_bytes, self._is_among_many
        key = "convert", self._may_omit, caps
        done = self._without_needed_failures(plan.cache.resume(key, originals))
        placements, states = list(done.per_placement), list(done.per_message)
        self._held.clear()
        state = states[-1] if states else _State(Cost(), 0, 0)
        self._most_images, self._most_bytes = state.most_images, state.most_bytes
        try:
            for index, message in enumerate(plan.original.messages[len(states) :], len(states)):
                self._spec.check_cancelled()
                # With `omit`, earlier media takes nothing of the budget, apart from that of the turn's own message.
                if self._may_omit and message.role == "user":
                    state = state._replace(used=Cost())
                if positions := positions_in(originals, index):
                    budget.used = state.used.copy()
                    placements += self._share([originals[at] for at in positions])
                    used = state.used if self._may_omit and message.role != "user" else budget.used
                    state = _State(used, self._most_images, self._most_bytes)
                states.append(state)
        finally:
            # The next plan tries the same caps first, so the part before a failure is kept too.
            plan.cache.keep(key, Pass(len(states), originals[: len(placements)], placements, states))
        return placements

    def _without_needed_failures(self, done: Pass) -> Pass:
        """Cuts a pass short before an attachment that it could not convert, and that is needed by now."""
        for at in self._plan.needed:
            if at < len(done.per_placement):
                placement = done.per_placement[at]
                if placement.delivery == "omit" and not placement.is_embedded:
                    return done.before(placement.message_index)
        return done

    def _total_cost(self, placements: Sequence[Placement]) -> Cost:
        return self._plan.cache.total("files", placements, lambda each: self._budget.cost(each.files))

    def _has_many_images(self, placements: Sequence[Placement]) -> bool:
        if (many := self._spec.profile.many_images) is None:
            return False
        total = self._total_cost(placements)
        never_sent = max(total["images"] - self._budget.caps["images"], 0)
        return total[MANY] - never_sent > many

    def _image_bytes_before_omitting(self) -> float:
        cap = self._budget.caps[BYTES]
        if not self._may_omit or math.isinf(cap):
            return math.inf
        sizes = self._plan.cache.map("image sizes", self._plan.placements, _image_size)
        if sum(sorted(sizes, reverse=True)[: self._spec.profile.max_images or None]) <= cap:
            return math.inf
        return max(cap * SHARE_BEFORE_OMITTING, SCREENSHOT_BYTES)

    def _is_flexible(self, placement: Placement) -> bool:
        """Whether its conversion can make do with fewer images."""
        return placement.media.kind == "document" or self._images_wanted(placement) > 1

    def _images_wanted(self, placement: Placement) -> int:
        if placement not in self._wanted:
            self._wanted[placement] = images_wanted(placement.media, self._spec)
        return self._wanted[placement]

    def _cost(self, placement: Placement) -> Cost:
        return self._budget.cost(placement.files, placement.text_size)

    def _share(self, placements: list[Placement]) -> list[Placement]:
        """Converts the attachments of one message, and takes their cost from the budget."""
        changed = {each: each.omitted for each in self._surplus_pictures(placements)}
        waiting = []
        for each in sorted((p for p in placements if p not in changed), key=lambda p: p.media.size):
            if each.media.kind != "image" and self._fits_as_it_is(each):
                self._budget.take(self._cost(each))
            else:
                waiting.append(each)
        # Those that need little go first, so that the others get what they leave.
        waiting.sort(key=self._is_flexible)
        for done, each in enumerate(waiting):
            try:
                changed[each] = self._convert(each, len(waiting) - done)
            except (MediaRejectedError, MediaUnsupportedError) as error:
                if not each.is_embedded and each in self._needed:
                    raise
                if not (each.is_embedded or self._may_omit):
                    error._amend(f"{error.cause}. It is in the history", OMIT, REMOVE)
                    raise
                changed[each] = each.omitted
            else:
                self._budget.take(self._cost(changed[each]))
        return [changed.get(each, each) for each in placements]

    def _surplus_pictures(self, placements: list[Placement]) -> list[Placement]:
        """Returns the pictures from inside other files for which the message's own attachments leave no room."""
        pictures = [each for each in placements if each.is_embedded and each.media.kind == "image"]
        most = min(self._budget.limits().images, self._max_images) if self._spec.sees else MAX_DESCRIBED
        kept = max(most - (len(placements) - len(pictures)), 0)
        self._most_images = max(self._most_images, min(kept, len(pictures)))
        return pictures[kept:]

    def _fits_as_it_is(self, placement: Placement) -> bool:
        spec = replace(self._spec, limits=self._spec.limits._replace(base64_bytes=placement.size))
        return not self._budget.lacking(self._cost(placement)) and is_taken(placement.media, spec)

    def _convert(self, placement: Placement, sharers: int) -> Placement:
        """Converts an attachment within its share. `sharers` counts it and the rest that its message has to convert."""
        images = max(min(self._budget.left("images"), MAX_IMAGES * sharers), 0)
        if self._is_flexible(placement):
            images = min(max(images // sharers, min(images, 1)), self._max_images)
        share = self._budget.left(BYTES) / sharers
        if not (self._may_omit or placement.is_embedded):
            self._check_fairness(placement, images, share)
        limits = self._budget.limits()._replace(
            images=int(min(images, MAX_IMAGES)),
            is_among_many=self._is_among_many,
            may_upload=self._spec.limits.may_upload,
        )
        cap = self._max_bytes
        # A generated image is kept as it is if it can be, since its signature would go with a change.
        if placement.media.kind == "image" and not placement.is_generated:
            cap = min(cap, self._image_bytes * self._images_wanted(placement))
        while cap < min(share, MAX_BASE64_BYTES):
            # What cannot be made so small takes as much as it needs.
            with suppress(OverBudgetError):
                return self._convert_within(placement, limits, cap)
            cap *= 2
        return self._convert_within(placement, limits, share)

    def _check_fairness(self, placement: Placement, images: float, share: float) -> None:
        """Asks for tighter caps rather than give an attachment a small part of what an earlier one has."""
        media = placement.media
        cause = f"{media._label()} has no room in a request to {self._spec.model_name}; use fewer attachments"
        wanted = (media.pages or 1) if media.kind == "document" else MAX_IMAGES
        is_short = self._spec.sees and self._is_flexible(placement) and images < wanted
        if is_short and 2 * max(images, 1) < min(self._most_images, self._max_images):
            raise OverBudgetError(cause, "images")
        is_small = media.kind == "image" and placement.size <= share
        least = max(share, self._budget.caps[BYTES] * LEAST_SHARE)
        if not is_small and 4 * least < min(self._most_bytes, self._max_bytes):
            raise OverBudgetError(cause, "bytes")

    def _convert_within(self, placement: Placement, limits: Limits, share: float) -> Placement:
        media, size = placement.media, share * SHARE_USED
        # An image that fits is left alone, even if it takes all of its share.
        if media.kind == "image" and placement.size <= share:
            size = max(size, placement.size)
        limits = limits._replace(base64_bytes=int(min(size, MAX_BASE64_BYTES)))
        spec = narrowed(media, replace(self._spec, limits=limits))
        is_flexible = self._is_flexible(placement)
        if not (media.kind == "image" and is_taken(media, spec)):
            is_needed = placement in self._needed
            sketch = CACHE.sketch(media, spec, self._store, retry=is_needed)
            # What is sure to be sent is held at once, before the cache can drop it.
            if is_needed or not self._may_omit:
                self._held.append(CACHE.conversion(media, spec, self._store))
            placement = replace(placement, conversion=sketch, limits=spec.limits)
        self._most_bytes = max(self._most_bytes, placement.size)
        if is_flexible:
            self._most_images = max(self._most_images, len(placement.files))
        return placement


def _image_size(placement: Placement) -> int:
    return placement.size if placement.media.kind == "image" else 0


def _power_of_two_below(number: int) -> int:
    return 1 << max((number - 1).bit_length() - 1, 0)
