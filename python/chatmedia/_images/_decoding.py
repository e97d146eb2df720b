"""Reads an image as it is meant to be seen: upright, in sRGB, with 8 bits a channel and no metadata."""

import io
import struct
from contextlib import suppress
from typing import IO

from PIL import ExifTags, Image, ImageCms, ImageFile
from PIL.AvifImagePlugin import AvifImageFile
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile
from pillow_heif.as_plugin import HeifImageFile

from ..chat._warning import warn
from ..errors import MediaLimitError, MediaRejectedError
from ._caps import Caps

MAX_PIXELS = 250_000_000
# Not `Image.open`, which tries dozens of other decoders and refuses a 200-megapixel phone's photos.
READERS: dict[str, type[ImageFile.ImageFile]] = {
    "image/avif": AvifImageFile,
    "image/bmp": BmpImageFile,
    "image/gif": GifImageFile,
    "image/heic": HeifImageFile,
    "image/heif": HeifImageFile,
    "image/jpeg": JpegImageFile,
    "image/png": PngImageFile,
    "image/tiff": TiffImageFile,
    "image/webp": WebPImageFile,
}
# By EXIF orientation. `ImageOps.exif_transpose` also writes the other tags anew, and fails on odd ones.
TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
DAMAGE = (
    OSError,
    SyntaxError,
    ValueError,
    EOFError,
    RuntimeError,
    LookupError,
    TypeError,
    ArithmeticError,
    struct.error,
)


def decoded(file: IO[bytes], mime_type: str, label: str, caps: Caps) -> Image.Image:
    """In the mode L, RGB or RGBA."""
    try:
        opened = READERS[mime_type](file)
        _check(opened, label)
        has_more = getattr(opened, "is_animated", False)
        if mime_type == "image/jpeg":
            opened.draft(None, caps.largest(opened.size))
        opened.load()
        turn = TURNS.get(opened.getexif().get(ExifTags.Base.Orientation, 1))
        picture = _in_srgb(_with_8_bits(opened), opened.info.get("icc_profile"))
    except Image.DecompressionBombError as error:
        raise MediaLimitError(f"{label} is too large to decode; shrink it first. {error}") from None
    except DAMAGE as error:
        raise MediaRejectedError(
            f"{label} cannot be decoded ({error}); get or export the file again"
        ) from error
    if has_more:
        warn(f"{label} has several frames or pages; only one is kept")
    picture.info = {}
    return picture if turn is None else picture.transpose(turn)


def _check(opened: ImageFile.ImageFile, label: str) -> None:
    if opened.width * opened.height > MAX_PIXELS:
        raise MediaLimitError(
            f"{label} is {opened.width}x{opened.height}, over the 250 million pixels that fit decodes; shrink it first"
        )
    if isinstance(opened, TiffImageFile) and opened.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 1:
        raise MediaRejectedError(
            f"{label} starts with a preview, as a camera's raw file does; export it as JPEG"
        )


def _with_8_bits(picture: Image.Image) -> Image.Image:
    """Pillow's own conversion cuts off at 255, which leaves such a picture white."""
    if not picture.mode.startswith(("I", "F")):
        return picture
    is_16_bit = picture.mode.startswith("I;16")
    picture = picture.convert("I").convert("F") if is_16_bit else picture.convert("F")
    # Wider numbers have no white of their own, so theirs is the brightest, and at least 1.
    low, high = (0, 65535) if is_16_bit else picture.getextrema()
    black, white = min(float(low), 0), max(float(high), 1)  # type: ignore[arg-type]
    return picture.point(lambda value: (value - black) * (255 / (white - black)) + 0.5).convert("L")


def _in_srgb(picture: Image.Image, profile: bytes | None) -> Image.Image:
    """Providers ignore a colour profile."""
    mode, alpha = "L" if picture.mode in ("1", "L", "LA") else "RGB", None
    if picture.has_transparency_data:
        picture = picture.convert("RGBA")
        alpha = picture.getchannel("A")
    if picture.mode not in (mode, "CMYK"):
        picture = picture.convert(mode)
    # Viewers, too, ignore a profile that is damaged or for other colours.
    with suppress(ImageCms.PyCMSError):
        if profile:
            srgb = ImageCms.createProfile("sRGB")
            picture = (
                ImageCms.profileToProfile(picture, io.BytesIO(profile), srgb, outputMode="RGB") or picture
            )
    if alpha and alpha.getextrema() != (255, 255):
        picture = picture.convert("RGB")
        picture.putalpha(alpha)
    return picture.convert("RGB") if picture.mode == "CMYK" else picture
