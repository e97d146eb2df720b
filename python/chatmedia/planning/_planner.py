"""Plans a request that the model will take, or raises an error that names the remedy."""

import json
import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from .. import _core
from .._common.lists import differences
from .._common.remedies import CONVERT, OMIT, REMOVE
from ..conversion import _stored
from ..conversion._result import Conversion
from ..conversion._spec import Limits, OverBudgetError, Spec
from ..errors import ChatMediaError
from ..media import Media
from ..messages import Message
from ..providers._limits import (
    Violation,
    base64_size,
    file_violations,
    is_convertible,
    request_violations,
    size_violation,
    takes_uploads,
)
from ..providers._profiles import Profile
from ..providers._wire import Prompt
from ._budget import BYTES, Budget, Cost
from ._cache import PlanCache
from ._converter import Converter
from ._correction import ALLOWANCES, corrected
from ._overflow import SENT, Overflow, divert, make_room
from ._placements import Placement
from ._plan import UNKNOWN_ID, Plan, Recipient, Request, omission_note

R = TypeVar("R", bound=Request)

# Room for text is reserved in sixteenths of the request, so that a little more text moves no attachment.
TEXT_BLOCKS = 16
# After a request was refused as too large, at most this much of its media is sent.
SHARE_AFTER_REFUSAL = 2 / 3
# A shorter history is quick to plan anew, and a batch's planner must not hold on to its latest file.
LEAST_CACHED_MESSAGES = 8
# A plan's total cost has these keys too, although no budget caps them.
REFUSED = "files that cannot go inline"
INLINE = "files that go inline"
NOTES = "bytes of the notes that could replace them"


@dataclass
class Planner:
    """Plans the requests of one conversation."""

    overflow: Overflow = field(default_factory=Overflow)
    keep_metadata: bool = False
    helper: Profile | None = None
    store: _core.Store | None = None
    """Conversions are looked up here, and `keep_conversions` saves them."""
    _max_sent: dict[Recipient[Any], int] = field(default_factory=dict)
    """For each model whose provider has refused a request as too large, the bytes of media to keep to."""
    _latest: dict[Recipient[Any], list[Conversion]] = field(default_factory=dict)
    """The conversions in the latest plan for each model. The cache finds them for as long as they are held."""
    _caches: dict[Recipient[Any], PlanCache] = field(default_factory=dict)
    """What the latest plan for each model has worked out."""

    def spec(self, model_name: str, profile: Profile, cancelled: threading.Event | None = None) -> Spec:
        """Returns what all conversions for this model have in common."""
        helper_types = self.helper.types if self.helper else {}
        return Spec(
            model_name,
            profile,
            Limits(may_upload=self.overflow.upload and takes_uploads(profile)),
            cancelled or threading.Event(),
            keep_metadata=self.keep_metadata,
            helper_sees="image/jpeg" in helper_types or "image/png" in helper_types,
            helper_hears=any(name.startswith("audio/") for name in helper_types),
        )

    def plan(self, model: Recipient[R], prompt: Prompt, cancelled: threading.Event | None = None) -> Plan[R]:
        """Returns a request that is within the model's limits. Nothing is uploaded yet.

        Another thread may set `cancelled`, which ends this call's conversions with an error.
        """
        spec = self.spec(model.name, model.profile, cancelled)
        plan = Plan.of(model, prompt, self._caches.get(model))
        if self.overflow.convert:
            plan = self._converted(Converter(spec, plan, self.overflow.omit, self.store), plan)
        else:
            plan, violation = self._arranged(plan)
            if violation:
                raise self._error(plan, violation)
        plan = self._corrected(plan, spec)
        # An adapter may refuse the prompt, and that must happen before anything is kept or uploaded.
        _ = plan.draft
        self._latest[model] = [conversion for _, conversion in plan.conversions]
        if len(prompt.messages) >= LEAST_CACHED_MESSAGES:
            self._caches[model] = plan.cache
        return plan

    def trim(self, history: Sequence[Message]) -> None:
        """Lets go of the planned messages that the history lacks, so that their attachments can be freed.

        No request depends on this, since each plan compares its messages with the cached ones.
        """
        for model, cache in self._caches.copy().items():
            self._caches[model] = cache.trimmed(history)

    def keep_conversions(self, plan: Plan[Any]) -> None:
        """Saves the plan's conversions of attachments that the store holds."""
        if self.store:
            for media, conversion in plan.conversions:
                _stored.save(self.store, media, conversion)

    def smaller(self, plan: Plan[R]) -> Plan[R] | None:
        """Returns the request with less old media, or None if none can go. Later plans keep to that size too."""
        if not self.overflow.omit:
            return None
        max_sent = int(plan.media_size * SHARE_AFTER_REFUSAL)
        smaller = make_room(plan, Overflow(omit=True), None, max_sent)
        if len(smaller.carried) == len(plan.carried):
            # Old media was not the cause, so there is nothing to learn.
            self._max_sent.pop(plan.model, None)
            return None
        self._max_sent[plan.model] = max_sent
        return smaller

    def budget_after(self, model: Recipient[Any], prompt: Prompt) -> Budget:
        """Returns what a history leaves for new attachments."""
        budget = Budget.for_attachments(
            model.profile, may_upload=self.spec("", model.profile).limits.may_upload
        )
        plan = Plan.of(model, prompt)
        if self.overflow.omit:
            # Earlier media takes nothing, because it will be omitted if necessary.
            plan = plan.with_placements([each.omitted for each in plan.placements])
        elif self.overflow.convert and plan.placements:
            plan = self.plan(model, prompt)
        budget.take(budget.cost([*plan.inline, *plan.uploaded]))
        if math.isfinite(budget.caps[BYTES]):
            budget.used[BYTES] = plan.draft.size
        return budget

    def _converted(self, converter: Converter, original: Plan[R]) -> Plan[R]:
        """Tightens the caps on conversions until the request is within the limits."""
        while True:
            try:
                plan, violation = self._arranged(original.with_placements(converter.placements()))
                if not violation:
                    return plan.with_placements(converter.completed(plan.placements))
            except OverBudgetError as error:
                if not converter.tighten(error.lacks):
                    raise
            else:
                if not converter.tighten("bytes" if violation.scope == "inline" else "images"):
                    raise self._error(plan, violation)

    def _corrected(self, plan: Plan[R], spec: Spec) -> Plan[R]:
        """Corrects what is sent as it is. This comes last, so that what is omitted is never read."""
        for allowance in ALLOWANCES:
            correct = partial(corrected, spec=spec, allowance=allowance, store=self.store)
            old, placements = plan.placements, plan.cache.map(allowance, plan.placements, correct)
            if all(placements[at].conversion is old[at].conversion for at in differences(placements, old)):
                return plan
            result, violation = self._arranged(plan.with_placements(placements))
            if not violation:
                return result
        assert violation
        raise self._error(result, violation)

    def _arranged(self, plan: Plan[R]) -> tuple[Plan[R], Violation | None]:
        """Uploads and omits as much as it must and may. Returns the first limit that is still broken."""
        profile, overflow = plan.model.profile, self.overflow
        if not (overflow.upload or overflow.omit):
            return plan, self._violation(plan)
        plan = divert(plan, overflow)
        total, max_sent = _total_cost(plan), self._max_sent.get(plan.model) if overflow.omit else None
        # No room helps a file that the model refuses.
        if not total[REFUSED]:
            budget = Budget(profile, None)
            budget.take(total)
            max_bytes = profile.max_request_bytes
            if (
                budget.is_exceeded
                or (max_sent is not None and total[SENT] > max_sent)
                or (max_bytes is not None and plan.draft.size > max_bytes)
            ):
                plan = make_room(plan, overflow, self._max_inline(plan), max_sent)
        return plan, self._violation(plan)

    def _violation(self, plan: Plan[Any]) -> Violation | None:
        name, profile, inline = plan.model.name, plan.model.profile, plan.inline
        violation = next(_file_violations(plan.model, inline), None) or next(
            request_violations(name, profile, [*plan.uploaded, *inline]), None
        )
        if violation or profile.max_request_bytes is None:
            return violation
        return size_violation(name, profile, plan.draft.size, inline, may_upload=self.overflow.upload)

    def _error(self, plan: Plan[Any], violation: Violation) -> ChatMediaError:
        """Returns the error with the remedies that help. They depend on whether the turn would fit by itself."""
        needed = set(plan.needed)
        alone = plan.with_placements(
            [p if at in needed else p.omitted for at, p in enumerate(plan.placements)]
        )
        remedies: Sequence[str] = (REMOVE,) if self.overflow.omit else (OMIT, REMOVE)
        if in_turn := self._violation(alone):
            is_shared = len(needed) > 1 and in_turn.scope in ("inline", "request")
            violation, remedies = in_turn, ("fewer attachments in one turn",) if is_shared else ()
        if self.overflow.convert:
            violation = violation._replace(
                remedies=tuple(each for each in violation.remedies if each != CONVERT)
            )
        return violation.error(*remedies)

    def _max_inline(self, plan: Plan[Any]) -> int | None:
        """The bytes that are left for base64, whichever attachments turn into notes or ids."""
        cap = plan.model.profile.max_request_bytes
        if cap is None:
            return None
        # A conversion's text or a signature goes when its attachment is omitted, so it counts as media.
        plan = plan.with_placements(plan.cache.map("without text", plan.placements, _omitted_if_it_has_text))
        total, id_size = _total_cost(plan), len(UNKNOWN_ID) if self.overflow.upload else 0
        placeholders = total[NOTES] + id_size * total[INLINE]
        # The last 128 bytes are for the setting that lets the provider drop stale thinking blocks.
        text: int = plan.draft.size - total[BYTES] + placeholders + 128
        block = max(cap // TEXT_BLOCKS, 1)
        return max(cap - math.ceil(text / block) * block, 0)


def _omitted_if_it_has_text(placement: Placement) -> Placement:
    return placement.omitted if placement.text_size else placement


def _total_cost(plan: Plan[Any]) -> Cost:
    """Sums up what the plan's draft carries. `BYTES` counts only the base64 that goes inline."""
    profile = plan.model.profile
    budget = Budget(profile, None)

    def cost(placement: Placement) -> Cost:
        files, ids = placement.files, placement.file_ids
        inline = [media for media, id in zip(files, ids, strict=True) if not id] if ids else files
        cost = budget.cost(files)
        cost[BYTES], cost[SENT], cost[INLINE] = sum(map(base64_size, inline)), placement.size, len(inline)
        cost[REFUSED] = sum(any(file_violations("", profile, media)) for media in inline)
        cost[NOTES] = sum(len(json.dumps(omission_note(media))) for media in inline)
        return cost

    return plan.cache.total("carried", plan.drafted_placements(), cost)


def _file_violations(model: Recipient[Any], inline: Sequence[Media]) -> Iterator[Violation]:
    # The newest is reported first, since the caller has just attached it.
    for media in reversed(inline):
        for violation in file_violations(model.name, model.profile, media):
            can_help = violation.scope != "inline" and is_convertible(model.profile, media)
            yield violation._replace(remedies=(CONVERT, *violation.remedies)) if can_help else violation
