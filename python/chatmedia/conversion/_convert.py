"""Decides whether an attachment needs converting, and hands it to the converter of its kind."""

import logging
import math
import time
from dataclasses import replace

from .._common.forks import NO_FORK
from .._common.units import counted, size_in_words
from .._common.warning import warn
from ..media import Media
from ..providers._limits import base64_size, can_upload, file_violations
from ._original import Original
from ._result import Conversion, HelperPart
from ._spec import MAX_FRAMES, Limits, Spec
from .images._tiles import tile_count

# A tile, a frame or a small image never needs more base64 than this.
TILE_BYTES = 2_000_000
# A HEIC photo grows about fourfold as a JPEG.
MAX_GROWTH = 8


def images_wanted(media: Media, spec: Spec) -> int:
    """The most images that an image or a video can become: its tiles or its frames."""
    if media.kind == "video" or media.animated:
        return MAX_FRAMES
    return tile_count(media._checked.pixels or (1, 1), spec.tile_caps().side)


def is_taken(media: Media, spec: Spec) -> bool:
    """Whether the model takes the attachment as it is, within the limits. It reads none of its bytes."""
    if spec.limits.may_upload and can_upload(spec.profile, media):
        size_left = math.inf
    elif any(file_violations("", spec.profile, media)):
        return False
    else:
        size_left = min(spec.limits.base64_bytes, spec.profile.max_request_bytes or math.inf)
    if media.kind == "image":
        return spec.caps(size_left).allow(media) and (spec.is_single or images_wanted(media, spec) == 1)
    return base64_size(media) <= size_left


def is_misread(media: Media, spec: Spec) -> bool:
    """Whether a model that takes the attachment would not see it as a person does."""
    if media.kind != "image" or not spec.sees:
        return False
    if media.animated and not spec.is_single:
        return True
    with NO_FORK:
        from .images import _misreads

    return _misreads.is_misread(media, spec.profile)


def narrowed(media: Media, spec: Spec) -> Spec:
    """Lowers the limits to the most that this attachment could use, so that the cache has its result more often."""
    limits = spec.limits
    if media.kind == "image":
        wanted = images_wanted(media, spec)
        size = max(MAX_GROWTH * base64_size(media), wanted * TILE_BYTES)
        is_among_many = limits.is_among_many and max(media._checked.pixels or (0,)) > spec.tile_caps().side
        images = min(max(limits.images, 1), wanted)
        limits = Limits(images, min(limits.base64_bytes, size), is_among_many, may_upload=limits.may_upload)
    elif media.kind == "document":
        limits = Limits(limits.images, limits.base64_bytes)
    else:
        images = min(limits.images, MAX_FRAMES) if media.kind == "video" else 0
        limits = limits._replace(images=images, is_among_many=False)
    return replace(spec, limits=limits)


def converted(original: Original, spec: Spec) -> Conversion:
    """Converts gate-checked media, or any image. The caller holds a permit of the pool."""
    with NO_FORK:
        from .documents import _pdf
        from .images import _pipeline
        from .recordings import _recording

    began, media = time.monotonic(), original.media
    if media and media.kind == "image" and spec.helper_sees and not spec.sees:
        return Conversion((HelperPart(media, "describe"),))
    if not media or media.kind == "image":
        conversion = _pipeline.converted(original, spec)
    elif media.kind == "document":
        conversion = _pdf.converted(media, spec)
    else:
        conversion = _recording.converted(media, spec)
    logging.getLogger("chatmedia").info(
        "Converted %s of %s for %s to %s of %s in %.1f s",
        size_in_words(original.size),
        original.mime_type,
        spec.model_name,
        counted(len(conversion.media), "attachment"),
        size_in_words(sum(each.size for each in conversion.media)),
        time.monotonic() - began,
    )
    return conversion


def single_image(original: Original, spec: Spec) -> Media:
    """Converts an image to exactly one, and warns of what that loses."""
    conversion = converted(original, replace(spec, is_single=True))
    for loss in conversion.losses:
        warn(loss)
    return conversion.media[0]
