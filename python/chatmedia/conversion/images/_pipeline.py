"""Prepares an image for a model: as one that fits, as tiles, or as an image for each page or frame."""

import math
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath

from PIL import Image

from ..._common.remedies import HELPER, PAGES, Advice
from ..._common.units import counted
from ...errors import MediaUnsupportedError
from ...media import Media
from ...messages import MediaPart, TextPart
from ...providers._limits import base64_size, type_names
from .._original import Original
from .._result import Conversion, ConvertedPart
from .._spec import PLAIN_IMAGES, Limits, OverBudgetError, Spec
from . import _animation, _decoder, _encoder
from ._caps import NO_CAPS, ImageCaps
from ._tiles import is_illegible, tile_count, tiles_in_words, tiles_of

# An error is better than a thumbnail that the caller mistakes for the image.
LEAST_SIDE = 400
LEAST_SINGLE_SIDE = 8
LOSSES_SHOWN = 3
ANY_MODEL = Spec("any model", PLAIN_IMAGES, Limits())


def converted(original: Original, spec: Spec) -> Conversion:
    """Returns the image upright, in sRGB and without metadata, in a type and size that the model takes."""
    return _Pipeline(original, spec, may_tile=not spec.is_single).conversion()


def extracted(original: Original, cancelled: threading.Event) -> Conversion:
    """Returns the pages of an image that the gate refuses, as PNG or JPEG."""
    return _Pipeline(original, replace(ANY_MODEL, cancelled=cancelled), may_tile=False).conversion()


def file_of(image: Image.Image, name: str) -> Media:
    """Returns a Pillow image as a file. A photo stays a JPEG, since its PNG would be many times larger."""
    source_type = "image/jpeg" if image.format in ("JPEG", "MPO") else "image/png"
    with _decoder.reading(name):
        picture = _decoder.as_shown(image.copy())
    return Media._of(encoded_within(picture, source_type, name, name, ANY_MODEL, NO_CAPS, 1)._checked, name)


def encoded_within(
    picture: Image.Image,
    source_type: str,
    stem: str,
    label: str,
    spec: Spec,
    caps: ImageCaps,
    least_side: int,
    exif: bytes = b"",
) -> Media:
    """Encodes a picture. It raises `OverBudgetError` rather than shrink its longer side to under `least_side`."""
    least_side = min(least_side, max(caps.largest(picture.size)))
    if fitting := _encoder.encoded(picture, source_type, spec.profile, caps, least_side, exif):
        return Media(fitting[0], name=f"{stem}.{fitting[1]}")
    if spec.is_single:
        raise OverBudgetError(f"{label} cannot be made to fit in {caps.base64_bytes:,.0f} bytes of base64")
    raise OverBudgetError(
        f"{label} would be unreadable in the room that is left in a request to {spec.model_name}; use fewer attachments"
    )


class _Pipeline:
    def __init__(self, original: Original, spec: Spec, *, may_tile: bool) -> None:
        self._original, self._spec, self._may_tile = original, spec, may_tile
        self._label, self._stem = original.name or "the image", PurePath(original.name or "image").stem
        self._losses: list[str] = []
        self._images, self._bytes = spec.limits.images, spec.limits.base64_bytes
        """What is left of the limits."""
        if not spec.sees:
            cause = f"{self._label}: {spec.model_name} takes {type_names(spec.profile)}, and no JPEG or PNG"
            remedies = ("another model",) if spec.is_single else (HELPER, "another model")
            raise MediaUnsupportedError(Advice(cause, *remedies))

    def conversion(self) -> Conversion:
        with self._original.open() as file:
            self._file = file
            self._exif = (
                _decoder.upright_exif(file, self._original.mime_type) if self._spec.keep_metadata else b""
            )
            parts = tuple(self._parts())
        losses = self._losses
        if len(losses) > LOSSES_SHOWN + 1:
            losses[LOSSES_SHOWN:] = [f"{self._label} has {len(losses) - LOSSES_SHOWN} more such losses"]
        return Conversion(parts, tuple(losses))

    def _parts(self) -> Iterator[ConvertedPart]:
        spec, original, label = self._spec, self._original, self._label
        total = 1 if spec.is_single else _decoder.page_count(self._file, original.mime_type, label)
        if spec.pages and max(spec.pages) > total:
            raise ValueError(f"{label} has {counted(total, 'page')}, so no page {max(spec.pages)}")
        if total > 1:
            return self._pages(total)
        if not spec.is_single and self._images > 1 and self._is_animated():
            animation = _animation.animation_of(self._file, original.mime_type, label, spec)
            if len(animation.starts) > 1:
                return self._frames(animation)
        return self._still(label, None, 1)

    def _is_animated(self) -> bool:
        media = self._original.media
        return media.animated if media else self._original.mime_type == "image/avif"

    def _pages(self, total: int) -> Iterator[ConvertedPart]:
        spec, label = self._spec, self._label
        numbers = spec.pages or range(1, total + 1)
        if len(numbers) > self._images:
            cause = f"{label}: {len(numbers)} pages are more than the {self._images} images that are left"
            raise OverBudgetError(Advice(f"{cause} in a request to {spec.model_name}", PAGES), "images")
        earlier_images = max((spec.profile.max_images or 0) - self._images, 0)
        if earlier_images + len(numbers) > (spec.profile.many_images or math.inf):
            self._spec = replace(spec, limits=spec.limits._replace(is_among_many=True))
        yield TextPart(f"[{label} has {total} pages]")
        for done, number in enumerate(numbers):
            yield TextPart(f"[Page {number}]")
            yield from self._still(f"page {number} of {label}", number, len(numbers) - done)

    def _frames(self, animation: _animation.Animation) -> Iterator[ConvertedPart]:
        spec, label, mime_type = self._spec, self._label, self._original.mime_type
        indexes, total = _animation.picked(animation, self._images), len(animation.starts)
        given = (
            f"only {len(indexes)} of its {total} frames" if len(indexes) < total else f"its {total} frames"
        )
        if not animation.is_whole:
            given = f"only {len(indexes)} frames of its beginning"
        yield TextPart(f"[{label} is an animation of {animation.seconds:.1f} s. You get {given}.]")
        self._losses.append(f"{label} is an animation, and {spec.model_name} gets {given}, as still images")
        for done, frame in enumerate(_animation.frames(self._file, mime_type, label, indexes)):
            start, caps = animation.starts[indexes[done]], spec.tile_caps(self._bytes / (len(indexes) - done))
            yield TextPart(f"[Frame at {start:.1f} s]")
            yield MediaPart(self._encoded(frame, f"{self._stem}-frame-{indexes[done] + 1}", label, caps))

    def _still(self, label: str, page: int | None, sharers: int) -> Iterator[ConvertedPart]:
        """Yields one picture, whole or in tiles. It shares what is left with `sharers - 1` later ones."""
        original, spec, share = self._original, self._spec, self._bytes / sharers
        stored, side = original.media and original.media._checked.pixels, spec.tile_caps().side
        most = max(self._images // sharers, 1) if self._may_tile else 1
        # A JPEG is shrunk to its caps as it is decoded, which must not happen to one that is cut into tiles.
        is_whole = stored and min(tile_count(stored, side), most) == 1
        losses: list[str] = []
        picture = _decoder.decoded(
            self._file,
            original.mime_type,
            label,
            spec.caps(share) if is_whole else NO_CAPS,
            page,
            losses.append,
        )
        self._losses += losses
        yield from (TextPart(f"[{loss.partition('; export')[0]}]") for loss in losses)
        size = picture.size
        if stored:
            size = stored if (stored[0] > stored[1]) == (size[0] > size[1]) else (stored[1], stored[0])
        count = min(tile_count(size, side), most)
        caps = spec.caps(share) if count == 1 else spec.tile_caps(share / count)
        stem = f"{self._stem}-page-{page}" if page else self._stem
        files = [
            self._encoded(tile, stem if count == 1 else f"{stem}-tile-{number}", label, caps)
            for number, tile in enumerate(tiles_of(picture, count), 1)
        ]
        if note := self._note(label, size, files):
            yield TextPart(f"[{note}]")
        yield from map(MediaPart, files)

    def _encoded(self, picture: Image.Image, stem: str, label: str, caps: ImageCaps) -> Media:
        spec = self._spec
        spec.check_cancelled()
        least_side = LEAST_SINGLE_SIDE if spec.is_single else LEAST_SIDE
        media = encoded_within(
            picture, self._original.mime_type, stem, label, spec, caps, least_side, self._exif
        )
        self._images, self._bytes = self._images - 1, self._bytes - base64_size(media)
        return media

    def _note(self, label: str, size: tuple[int, int], files: list[Media]) -> str | None:
        """Says how the files differ from the picture, and records any loss."""
        short_axis = 1 if size[0] > size[1] else 0
        new_sizes = [(media.width or 0, media.height or 0) for media in files]
        short, new_short = size[short_axis], min(each[short_axis] for each in new_sizes)
        is_shrunk = new_short < short or (len(files) == 1 and new_sizes[0] != size)
        changes = [f"cut into {tiles_in_words(size, len(files))}"] if len(files) > 1 else []
        if is_shrunk:
            changes.append(f"shrunk to {'x'.join(map(str, min(new_sizes)))}")
        if not changes:
            return None
        note = f"{label}, {size[0]}x{size[1]} pixels, was {', each '.join(changes)}"
        risk = ", so its text may be unreadable" if is_illegible(size, new_short) else ""
        # Whoever asks for a single image that fits expects it to shrink.
        if risk or (is_shrunk and not self._spec.is_single):
            self._losses.append(f"{note} for {self._spec.model_name}{risk}")
        return note + risk
