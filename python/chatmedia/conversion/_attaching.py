"""Turns a file that is attached into the parts that a history keeps."""

import threading

from .._common.forks import NO_FORK
from .._common.remedies import CONVERT
from ..errors import MediaRejectedError
from ..media import Media
from ..messages import MediaPart, TextPart
from ..providers._limits import is_checked_type
from . import _pool
from ._original import UNKNOWN_TYPE, Original
from ._provenance import marked_parts
from ._result import is_embedded

# The types that begin like this are extracted.
EXTRACTED_TYPES = (
    "audio/",
    "video/",
    "text/",
    "image/svg",
    "application/vnd.openxmlformats",
    "application/vnd.oasis",
    "application/vnd.ms-",
    "application/msword",
    "application/rtf",
)


def parts_of(
    original: Original, converts: bool, cancelled: threading.Event
) -> tuple[TextPart | MediaPart, ...]:
    """Returns media as it is. Any other file gives its content if `converts` is set, and otherwise an error."""
    if original.media:
        return (MediaPart(original.media),)
    if converts:
        with NO_FORK:
            from ._extraction import extracted

        with _pool.permit(cancelled):
            parts = marked_parts(original, extracted(original, cancelled))
        return tuple(_named(part, original.name) for part in parts)
    raise _refusal_with_remedy(original)


def _refusal_with_remedy(original: Original) -> MediaRejectedError:
    """Returns the gate's refusal, which suggests "convert" if that could read the file."""
    error, mime_type = original.refusal, original.mime_type
    assert error
    if mime_type == UNKNOWN_TYPE or mime_type.startswith("text/"):
        # The gate's own advice on text, such as on base64 or on an error page, may be the better one, so it stays.
        if mime_type != UNKNOWN_TYPE or " text" in error.cause:
            error._amend(error.cause, CONVERT)
        else:
            error._amend(error.cause)
    elif original.is_image or (mime_type.startswith(EXTRACTED_TYPES) and not is_checked_type(mime_type)):
        error._amend(error.cause.rpartition("; ")[0] or error.cause, CONVERT)
    return error


def _named(part: TextPart | MediaPart, name: str | None) -> TextPart | MediaPart:
    """Gives the file's name to media that is the file in another format, so that losses and errors use that name."""
    if isinstance(part, TextPart) or is_embedded(part):
        return part
    return MediaPart(Media._of(part.media._checked, name))
