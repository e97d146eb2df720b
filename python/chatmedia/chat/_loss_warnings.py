"""Warns of what a model did not get, for callers who do not read `reply.losses`."""

from collections.abc import Iterable, Sequence

from .._common.warning import warn
from ..messages import Loss
from ..planning._plan import Omission

NAMES_SHOWN = 3


class LossWarnings:
    def __init__(self) -> None:
        self._given: set[Loss] = set()
        self._omitted: dict[str, Sequence[Omission]] = {}

    def of_losses(self, losses: Iterable[Loss]) -> None:
        """Warns of each loss once."""
        for loss in losses:
            if loss not in self._given:
                warn(loss.description)
                self._given.add(loss)

    def of_omissions(self, model: str, omitted: Sequence[Omission]) -> None:
        """Warns when the choice of what to leave out for a model has changed."""
        if omitted and omitted != self._omitted.get(model):
            names = ", ".join(each.loss.name[:80] for each in omitted[-NAMES_SHOWN:])
            more = f" and {len(omitted) - NAMES_SHOWN} earlier" if len(omitted) > NAMES_SHOWN else ""
            warn(f"left out of the request to {model}, but kept in the history: {names}{more}")
        self._omitted[model] = omitted
