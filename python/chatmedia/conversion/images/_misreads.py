"""Finds the images that a model takes, but would not see as a person does."""

from PIL import Image

from ...errors import MediaRejectedError
from ...media import Media
from ...providers._profiles import Profile
from .._spec import MAX_CORRECTED_PIXELS, PLAIN_IMAGES
from ._bit_depth import is_deep
from ._decoder import open_image, reading, transposition_of

# A GIF has no orientation. HEIF's decoder makes the image upright, and its EXIF data only repeats that.
ALWAYS_UPRIGHT = ("image/gif", "image/heic", "image/heif")


def is_misread(media: Media, profile: Profile) -> bool:
    """Whether the model would see the image turned, or could not decode its type, samples or transparency."""
    if profile.plain_images and media.mime_type not in PLAIN_IMAGES.types:
        return True
    if media.mime_type in ALWAYS_UPRIGHT:
        return False
    try:
        with reading(media._label()):
            opened = open_image(media._open(), media.mime_type)
            if transposition_of(opened) is not None:
                return True
            return profile.plain_images and (
                opened.mode == "CMYK" or is_deep(opened) or _has_transparent_parts(opened)
            )
    except (MediaRejectedError, UserWarning):
        # What cannot be decoded here cannot be corrected, and the provider may still read it.
        # Pillow warns of damaged EXIF data, and a program may have made warnings errors.
        return False


def _has_transparent_parts(opened: Image.Image) -> bool:
    if opened.mode in ("RGBA", "LA") and opened.width * opened.height <= MAX_CORRECTED_PIXELS:
        # Many screenshots have an alpha channel that they do not use.
        return opened.getchannel("A").getextrema() != (255, 255)
    return opened.has_transparency_data
