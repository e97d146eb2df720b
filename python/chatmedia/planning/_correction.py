"""Sends right what a model takes: upright, opaque where it must be, as frames if animated, and without metadata."""

from dataclasses import replace
from typing import NamedTuple

from .. import _core
from ..conversion._cache import CACHE
from ..conversion._convert import TILE_BYTES
from ..conversion._result import Conversion
from ..conversion._spec import MAX_CORRECTED_PIXELS, MAX_FRAMES, Limits, OverBudgetError, Spec
from ..errors import MediaRejectedError
from ..media import Media
from ..messages import MediaPart, TextPart
from ..providers._limits import base64_size
from ._placements import Placement


class Allowance(NamedTuple):
    """How far a corrected image may outgrow its original."""

    growth: int
    least_bytes: int
    frames: int


# They depend on nothing but the image, so that prompt caches hold. A later one is used if the request is too large.
ALLOWANCES = (Allowance(4, TILE_BYTES, MAX_FRAMES), Allowance(2, 0, 4), Allowance(1, 0, 1))


def corrected(placement: Placement, spec: Spec, allowance: Allowance, store: _core.Store | None) -> Placement:
    """Returns the placement with its correction. One that is omitted or converted, or needs none, stays as it is."""
    if placement.conversion or placement.delivery == "omit":
        return placement
    spec.check_cancelled()
    media = placement.media
    # What a model has made holds nothing private, and its signature would go with a change.
    spec = replace(spec, keep_metadata=spec.keep_metadata or placement.is_generated)
    if not CACHE.is_misread(media, spec):
        stripped = CACHE.without_metadata(media, spec)
        return replace(placement, conversion=stripped) if stripped else placement
    if (media.width or 0) * (media.height or 0) > MAX_CORRECTED_PIXELS:
        return replace(
            placement, conversion=_uncorrected(media, spec, "it has too many pixels; shrink it first")
        )
    frames = min(allowance.frames, spec.profile.max_images or MAX_FRAMES) if media.animated else 1
    size = max(allowance.growth * base64_size(media), allowance.least_bytes * frames)
    spec = replace(spec, limits=Limits(frames, size))
    try:
        CACHE.sketch(media, spec, store, retry=False)
    except OverBudgetError:
        return replace(placement, conversion=_uncorrected(media, spec, "the request has no room for that"))
    except MediaRejectedError:
        # The provider's decoder may still read it.
        return replace(placement, conversion=_uncorrected(media, spec, "it cannot be decoded"))
    return replace(placement, conversion=CACHE.conversion(media, spec, store))


def _uncorrected(media: Media, spec: Spec, cause: str) -> Conversion:
    stripped = CACHE.without_metadata(media, spec)
    fault = "show only its first frame" if media.animated else "be turned, or wrong in colour"
    note = TextPart(f"[The next image may {fault}]")
    loss = f"{media._label()} may {fault} for {spec.model_name}, and is not corrected because {cause}"
    return Conversion((note, *(stripped.parts if stripped else [MediaPart(media)])), (loss,))
