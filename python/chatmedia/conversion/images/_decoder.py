"""Reads an image as it is meant to be seen: upright, in sRGB, with 8 bits a channel and no metadata."""

import io
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from PIL import ExifTags, Image, ImageCms, ImageFile, ImageSequence
from PIL.AvifImagePlugin import AvifImageFile
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile

from ..._common.extras import missing_extra
from ..._common.forks import NO_FORK
from ..._common.warning import warn
from ...errors import MediaLimitError, MediaRejectedError
from ...media import Media
from ._bit_depth import with_8_bits
from ._caps import ImageCaps
from ._png import readable_png

MAX_PIXELS = 250_000_000
MAX_EXIF_BYTES = 65_533
# These are bits of a TIFF picture's NewSubfileType.
PREVIEW, MASK = 1, 4
# `Image.open` is avoided: it tries dozens of other decoders, and refuses a 200-megapixel phone's photos.
DECODERS: dict[str, type[ImageFile.ImageFile]] = {
    "image/avif": AvifImageFile,
    "image/bmp": BmpImageFile,
    "image/gif": GifImageFile,
    "image/jpeg": JpegImageFile,
    "image/png": PngImageFile,
    "image/tiff": TiffImageFile,
    "image/webp": WebPImageFile,
}
# The key is the EXIF orientation. `ImageOps.exif_transpose` would rewrite the other tags, and fails on odd ones.
TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# Programs that know nothing of alpha leave a fourth byte of these at zero.
ALPHA_MAY_BE_UNSET = ("image/bmp", "image/tiff")
DECODING_ERRORS = (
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


@contextmanager
def reading(label: str) -> Iterator[None]:
    """Turns Pillow's many errors into ours."""
    try:
        yield
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise MediaLimitError(f"{label} is too large to decode; shrink it first. {error}") from None
    except DECODING_ERRORS as error:
        raise MediaRejectedError(
            f"{label} cannot be decoded ({error}); get or export the file again"
        ) from error


def open_image(file: IO[bytes], mime_type: str, *, all_frames: bool = False) -> ImageFile.ImageFile:
    """Reads the image's headers. Its pixels are decoded on first use."""
    file.seek(0)
    if mime_type == "image/png":
        file = io.BytesIO(readable_png(file.read(), all_frames))
    return (DECODERS.get(mime_type) or _heif_decoder())(file)


def _heif_decoder() -> type[ImageFile.ImageFile]:
    try:
        with NO_FORK:
            from pillow_heif.as_plugin import HeifImageFile
    except ModuleNotFoundError as error:
        raise missing_extra("HEIC", "convert", error) from error
    return HeifImageFile


def check_pixels(media: Media) -> None:
    """Raises `MediaRejectedError` for an image that has passed the gate and cannot be decoded."""
    with reading("the image"):
        open_image(io.BytesIO(media.read()), media.mime_type).load()


def page_count(file: IO[bytes], mime_type: str, label: str) -> int:
    """Counts a TIFF's pages. Any other image has one, since its further pictures are frames, previews or depth maps."""
    if mime_type != "image/tiff":
        return 1
    with reading(label):
        return len(_tiff_pages(open_image(file, mime_type))) or 1


def _tiff_pages(opened: ImageFile.ImageFile) -> list[int]:
    """The indexes of the pictures that are neither a preview nor a mask."""
    assert isinstance(opened, TiffImageFile)
    return [
        index
        for index, _ in enumerate(ImageSequence.Iterator(opened))
        if not opened.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & (PREVIEW | MASK)
    ]


def decoded(
    file: IO[bytes],
    mime_type: str,
    label: str,
    caps: ImageCaps,
    page: int | None = None,
    warn: Callable[[str], None] = warn,
) -> Image.Image:
    """Returns the picture in the mode L, RGB or RGBA. `page` counts a TIFF's from 1, and `warn` gets each loss."""

    def reopen() -> ImageFile.ImageFile:
        opened = open_image(file, mime_type)
        if index:
            opened.seek(index)
        return opened

    with reading(label):
        index = _tiff_pages(open_image(file, mime_type))[page - 1] if page else 0
        opened = reopen()
        check_size(opened, label)
        dpi = opened.info.get("dpi", (1, 1))
        has_more = not page and _has_more_frames(reopen())
        if mime_type == "image/jpeg":
            opened.draft(None, caps.largest(opened.size))
        picture = as_shown(opened, reopen)
        if mime_type == "image/tiff":
            picture = _with_square_pixels(picture, dpi)
    if has_more:
        warn(f"{label} has several frames or pages; only one is kept")
    if picture.mode == "RGBA" and picture.getchannel("A").getextrema() == (0, 0):
        if mime_type in ALPHA_MAY_BE_UNSET:
            picture = picture.convert("RGB")
        else:
            warn(f"{label} is wholly transparent, so it shows nothing; export it without alpha")
    return picture


def as_shown(opened: Image.Image, reopen: Callable[[], ImageFile.ImageFile] | None = None) -> Image.Image:
    """Returns the current frame as a viewer shows it, in the mode L, RGB or RGBA. It may be `opened` itself."""
    picture = _in_srgb(with_8_bits(opened, reopen), opened.info.get("icc_profile"))
    transposition = transposition_of(opened)
    picture.info = {}
    return picture if transposition is None else picture.transpose(transposition)


def upright_exif(file: IO[bytes], mime_type: str) -> bytes:
    """Returns the EXIF data without its orientation, or nothing if it is damaged or too long for a JPEG."""
    with suppress(*DECODING_ERRORS, UserWarning):
        (exif := Image.Exif()).load(open_image(file, mime_type).info["exif"])
        exif.pop(ExifTags.Base.Orientation, None)
        if len(data := exif.tobytes()) <= MAX_EXIF_BYTES:
            return data
    return b""


def _with_square_pixels(picture: Image.Image, dpi: tuple[float, float]) -> Image.Image:
    """Stretches a fax, which has about twice as many dots to the inch across as down."""
    ratio = float(dpi[0]) / float(dpi[1]) if dpi[1] else 1
    if not 1.5 < ratio < 4.5 or picture.width * picture.height * ratio > MAX_PIXELS:
        return picture
    return picture.resize((picture.width, round(picture.height * ratio)))


def transposition_of(opened: Image.Image) -> Image.Transpose | None:
    """Returns what makes the image upright. Like viewers, it ignores damaged EXIF data and XMP's orientation."""
    data = opened.info.get("exif")
    # Pillow makes a TIFF upright as it loads it.
    if not data or isinstance(opened, TiffImageFile):
        return None
    # Pillow warns of damage, and a program may have made warnings errors.
    with suppress(*DECODING_ERRORS, UserWarning):
        (exif := Image.Exif()).load(data)
        return TRANSPOSITIONS.get(exif.get(ExifTags.Base.Orientation, 1))
    return None


def _has_more_frames(opened: ImageFile.ImageFile) -> bool:
    """Whether the image has a second frame. Looking can change the size of the first, so discard `opened` afterwards."""
    try:
        return bool(getattr(opened, "is_animated", False))
    except (*DECODING_ERRORS, Image.DecompressionBombError, Image.DecompressionBombWarning):
        # A fault in a frame that is not kept does no harm.
        return True


def check_size(opened: ImageFile.ImageFile, label: str) -> None:
    if opened.width * opened.height > MAX_PIXELS:
        raise MediaLimitError(
            f"{label} is {opened.width}x{opened.height}, over the 250 million pixels that are decoded; shrink it first"
        )
    if isinstance(opened, TiffImageFile) and opened.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & PREVIEW:
        raise MediaRejectedError(
            f"{label} starts with a preview, as a camera's raw file does; export it as JPEG"
        )


def _in_srgb(picture: Image.Image, icc_profile: bytes | None) -> Image.Image:
    """Applies the colour profile to the pixels, because providers ignore it."""
    mode, alpha = "L" if picture.mode in ("1", "L", "LA") else "RGB", None
    if picture.has_transparency_data:
        # Pillow converts premultiplied grey only to its plain form.
        picture = (picture.convert("LA") if picture.mode == "La" else picture).convert("RGBA")
        alpha = picture.getchannel("A")
    if picture.mode not in (mode, "CMYK"):
        picture = picture.convert(mode)
    # Viewers, too, ignore a profile that is damaged or for other colours.
    with suppress(ImageCms.PyCMSError):
        if icc_profile:
            srgb = ImageCms.createProfile("sRGB")
            picture = (
                ImageCms.profileToProfile(picture, io.BytesIO(icc_profile), srgb, outputMode="RGB") or picture
            )
    if alpha and alpha.getextrema() != (255, 255):
        picture = picture.convert("RGB")
        picture.putalpha(alpha)
    return picture.convert("RGB") if picture.mode == "CMYK" else picture
