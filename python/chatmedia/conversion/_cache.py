"""Keeps conversions for the whole process, in bounded memory, so that a history is not converted again on each turn.

A sketch is a conversion whose attachments are only descriptions. That is enough to plan a request, so a
conversion that is omitted from every request is neither kept nor made again.
"""

import copy
import hashlib
from dataclasses import replace
from weakref import WeakValueDictionary

from .. import _core
from .._common.cache import LruCache
from ..errors import ChatMediaError, MediaRejectedError, MediaUnsupportedError
from ..media import Media
from ..messages import MediaPart, TextPart
from ..store._message_json import detached_media, media_json
from . import _pool, _stored
from ._convert import converted, is_misread
from ._metadata import without_metadata
from ._original import Original
from ._result import Conversion, ConvertedPart, HelperPart
from ._spec import OverBudgetError, Spec

MAX_BYTES = 128_000_000
MAX_SKETCH_BYTES = 32_000_000
ENTRY_BYTES = 500


class Cache:
    def __init__(self) -> None:
        self._sketches = LruCache[Conversion | ChatMediaError](MAX_SKETCH_BYTES)
        self._verdicts = LruCache[bool](MAX_SKETCH_BYTES // ENTRY_BYTES)
        self._recent = LruCache[Conversion](MAX_BYTES)
        # A conversion is found for as long as anything holds it, as a client does for its latest request.
        self._living: WeakValueDictionary[str, Conversion] = WeakValueDictionary()

    def sketch(self, media: Media, spec: Spec, store: _core.Store | None, *, retry: bool) -> Conversion:
        """Returns the sketch of a conversion, or raises the error that it gave before.

        With `retry`, the conversion is tried again if that error may be transient, as a timeout is.
        """
        key = _key(media, spec)
        known = self._sketches.get(key)
        if isinstance(known, Conversion):
            return known
        if known and (not retry or isinstance(known, OverBudgetError)):
            raise copy.copy(known)
        try:
            conversion = self.conversion(media, spec, store)
        except (MediaRejectedError, MediaUnsupportedError) as error:
            # The copy has no traceback, which would keep the attachment alive.
            self._sketches.put(key, copy.copy(error), ENTRY_BYTES)
            raise
        sketch = replace(conversion, parts=tuple(map(_described, conversion.parts)))
        self._sketches.put(key, sketch, ENTRY_BYTES + sketch.text_size)
        return sketch

    def conversion(self, media: Media, spec: Spec, store: _core.Store | None) -> Conversion:
        """Returns a conversion from memory or from the store, or else makes it."""
        key = _key(media, spec)
        if known := self._living.get(key) or (store and _stored.load(store, media, key)):
            return self._kept(key, known)
        with _pool.permit(spec.cancelled):
            # Another turn may have made it meanwhile.
            conversion = self._living.get(key) or converted(Original.of_media(media), spec)
            conversion.key = key
            return self._kept(key, conversion)

    def is_misread(self, media: Media, spec: Spec) -> bool:
        key = ("misread", media.sha256, spec.sees, spec.profile.plain_images)
        verdict = self._verdicts.get(key)
        return self._verdicts.put(key, is_misread(media, spec)) if verdict is None else verdict

    def without_metadata(self, media: Media, spec: Spec) -> Conversion | None:
        """Returns the attachment without its metadata, or None if it has nothing to remove."""
        key = f"without metadata {media.sha256} {media.name}"
        if spec.keep_metadata or self._verdicts.get(("clean", media.sha256)):
            return None
        if known := self._living.get(key):
            return known
        if (stripped := without_metadata(media, spec)) is media:
            self._verdicts.put(("clean", media.sha256), True)
            return None
        # It is quick to make again, so it is kept only while a client holds it.
        conversion = self._living[key] = Conversion((MediaPart(stripped),))
        return conversion

    def _kept(self, key: str, conversion: Conversion) -> Conversion:
        self._living[key] = conversion
        files = (part.media for part in conversion.parts if not isinstance(part, TextPart))
        size = ENTRY_BYTES + conversion.text_size + sum(each.size for each in files)
        if size <= MAX_BYTES:
            self._recent.put(key, conversion, size)
        return conversion


def _described(part: ConvertedPart) -> ConvertedPart:
    """Returns the part with the facts of its media, such as type and size, but without the bytes."""
    if isinstance(part, TextPart):
        return part
    media = detached_media(media_json(part.media))
    return HelperPart(media, part.task) if isinstance(part, HelperPart) else MediaPart(media)


def _key(media: Media, spec: Spec) -> str:
    # A later version may convert better, so it does not take what an earlier one has stored.
    return hashlib.sha256(ascii((_core.VERSION, media.sha256, media.name, spec)).encode()).hexdigest()


CACHE = Cache()
