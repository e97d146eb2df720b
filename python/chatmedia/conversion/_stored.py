"""Conversions in a store, where `erase` and `prune` reach them. `docs/format.md` describes an entry."""

import json
import logging
from typing import Any

from .. import _core
from ..errors import ChatMediaError, StoreError
from ..media import Media
from ..messages import MediaPart, TextPart
from ._result import Conversion, ConvertedPart, HelperPart


def load(store: _core.Store, source: Media, key: str) -> Conversion | None:
    """Returns a stored conversion, or None if it is missing or cannot be read."""
    try:
        if (content := store.load_conversion(source._checked, key)) is None:
            return None
        conversion = _parsed(content)
    except (ChatMediaError, ValueError, KeyError, TypeError):
        return None
    conversion.key = key
    conversion.stores.add(store.location)
    return conversion


def save(store: _core.Store, source: Media, conversion: Conversion) -> None:
    """Keeps a conversion for as long as the store holds its source. A failure is only logged."""
    if not conversion.key or store.location in conversion.stores:
        return
    try:
        store.save_conversion(source._checked, conversion.key, _serialised(conversion))
    except StoreError as error:
        logging.getLogger("chatmedia").warning("A conversion could not be kept in the store: %s", error)
    conversion.stores.add(store.location)


def _serialised(conversion: Conversion) -> bytes:
    parts: list[dict[str, Any]] = []
    files = []
    for part in conversion.parts:
        if isinstance(part, TextPart):
            parts.append({"text": part.text})
            continue
        task = part.task if isinstance(part, HelperPart) else None
        parts.append({"name": part.media.name, "size": part.media.size, "task": task})
        files.append(part.media.read())
    return b"".join([json.dumps({"parts": parts, "losses": conversion.losses}).encode(), b"\n", *files])


def _parsed(content: bytes) -> Conversion:
    at = content.index(b"\n") + 1
    header = json.loads(content[:at])
    parts: list[ConvertedPart] = []
    for part in header["parts"]:
        if "text" in part:
            parts.append(TextPart(part["text"]))
            continue
        media = Media(content[at : at + part["size"]], name=part["name"])
        parts.append(HelperPart(media, part["task"]) if part["task"] else MediaPart(media))
        at += media.size
    return Conversion(tuple(parts), tuple(header["losses"]))
