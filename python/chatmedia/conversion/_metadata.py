"""Removes the private metadata of an attachment. The core does this for pictures and recordings."""

from .._common.remedies import KEEP_METADATA
from ..errors import MediaRejectedError
from ..media import Media
from ._spec import Spec
from .documents import _pdf_metadata


def without_metadata(media: Media, spec: Spec) -> Media:
    """Returns the attachment without its location and other private metadata. No pixels or samples are decoded."""
    if spec.keep_metadata:
        return media
    try:
        if media.kind == "document":
            return _pdf_metadata.without_metadata(media)
        stripped = media._checked.without_metadata()
    except MediaRejectedError as error:
        error._amend(error.cause.replace("the attachment", media._label(), 1), KEEP_METADATA)
        raise
    return Media._of(stripped, media.name) if stripped else media
