"""Writes a picture within some caps, giving up as little as it can: first exactness, then pixels."""

import io
import math
from collections.abc import Collection
from typing import Any

from PIL import Image

from ..errors import MediaLimitError
from ._caps import Caps, scaled

LOSSLESS = ("image/bmp", "image/gif", "image/png", "image/tiff")
PNG = ("png", {"format": "PNG"})
# With colour at full resolution, so that small coloured text stays sharp.
JPEGS = [("jpg", {"format": "JPEG", "quality": quality, "subsampling": 0}) for quality in (90, 75)]
MAX_JPEG_SIDE = 65_500


def encoded(
    picture: Image.Image, source_type: str, taken: Collection[str], label: str, caps: Caps
) -> tuple[bytes, str]:
    """The file and its extension."""
    ways: list[tuple[str, dict[str, Any]]]
    if "image/png" not in taken:
        picture, ways = _on_white(picture), [*JPEGS]
    elif picture.mode == "RGBA" or "image/jpeg" not in taken:
        ways = [PNG]
    else:
        ways = [PNG, *JPEGS] if source_type in LOSSLESS and not _is_large_photo(picture) else [*JPEGS]

    size = caps._replace(side=min(caps.side, MAX_JPEG_SIDE)).largest(picture.size)
    while True:
        resized = picture.resize(size, Image.Resampling.LANCZOS, reducing_gap=3)
        for extension, options in ways:
            resized.save(file := io.BytesIO(), **options)
            if (needed := math.ceil(file.tell() / 3) * 4) <= caps.base64_bytes:
                return file.getvalue(), extension
        if max(size) < 16:
            raise MediaLimitError(
                f"{label} cannot be made to fit in {caps.base64_bytes:,.0f} bytes of base64"
            )
        size = scaled(
            picture.size, 0.95 * math.sqrt(caps.base64_bytes / needed) * max(size) / max(picture.size)
        )
        ways = ways[-1:]


def _is_large_photo(picture: Image.Image) -> bool:
    """As a PNG it would take many seconds, and the room of ten others."""
    return picture.width * picture.height > 4_000_000 and picture.getcolors(1 << 16) is None


def _on_white(picture: Image.Image) -> Image.Image:
    if picture.mode != "RGBA":
        return picture
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")
