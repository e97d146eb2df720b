"""What is wrong with one attachment, whatever else the request holds, and the remedy that keeps most of it."""

from dataclasses import dataclass

from ...conversion._spec import MAX_CORRECTED_PIXELS, Limits, Spec
from ...errors import MediaRejectedError
from ...media import Media
from ...providers._limits import file_violations, is_checked_type, is_label_of
from ...providers._profiles import Profile
from .._payloads import without_advice
from ..readers import codex
from ._places import Place
from ._reports import Fault, Remedy


@dataclass(eq=False)
class Fix:
    fault: Fault
    cause: str
    remedy: Remedy
    is_own: bool = True
    """Whether the fault lies in the attachment itself, and not in what the request holds beside it."""
    limits: Limits | None = None
    """What a converted or shrunk image has to meet."""


class Judge:
    """Finds what one model would refuse. It remembers which images it has decoded, since that is slow."""

    def __init__(self, model_name: str, profile: Profile) -> None:
        self.model_name, self.profile = model_name, profile
        self.spec = Spec(model_name, profile, Limits())
        self.can_shrink = self.spec.sees
        self._pixel_errors: dict[bytes, str] = {}

    def recoding(self, fault: Fault, cause: str, remedy: Remedy = "shrink", *, is_own: bool = True) -> Fix:
        """A fix that makes a new image, or else a note."""
        return Fix(fault, cause, remedy if self.can_shrink else "note", is_own)

    def fix_for(self, place: Place, *, keeps_lengths: bool) -> Fix | None:
        if not place.content.media:
            return self._for_refused(place)
        media = Media._of(place.content.media._checked, place.slot.name)
        if violation := next(file_violations(self.model_name, self.profile, media), None):
            fault: Fault = "unsupported" if violation.scope == "type" else "too large"
            if media.kind != "image":
                return Fix(fault, violation.cause, "note")
            return self.recoding(fault, violation.cause, "convert" if violation.scope == "type" else "shrink")
        if not (cause := _mislabelling(place, media)):
            return None
        if is_misplaced(place, media.kind) and not _can_move(place, media):
            return Fix("mislabelled", cause, "note")
        grows = len(media.mime_type) > len(place.label or "") or not place.is_standard
        if keeps_lengths and (grows or (place.slot.needs_uri and not place.is_uri)):
            return self.recoding("mislabelled", cause, "convert")
        return Fix("mislabelled", cause, "correct")

    def fix_for_pixels(self, place: Place) -> Fix | None:
        """Returns a fix if an image's pixels cannot be decoded. The gate does not decode them, but a provider does."""
        content = place.content
        if content.media and content.digest not in self._pixel_errors:
            self._pixel_errors[content.digest] = ""
            try:
                _check_pixels(content.media)
            except MediaRejectedError as error:
                self._pixel_errors[content.digest] = without_advice(error)
        cause = self._pixel_errors.get(content.digest)
        return Fix("damaged", cause, "note") if cause else None

    def _for_refused(self, place: Place) -> Fix | None:
        content, cause = place.content, without_advice(place.content.error)
        if not content.size:
            return Fix("empty", cause, "note")
        if content.data:
            return self.recoding("unsupported", cause, "convert")
        # Providers take files that the gate does not know, such as CSV and raw sound, so those are left alone.
        is_checked = is_checked_type(content.mime_type) or is_checked_type(place.label)
        if not is_checked and place.slot.kind != "image" and not (place.label or "").startswith("image/"):
            return None
        is_other_type = content.mime_type and not is_checked_type(content.mime_type)
        return Fix("unsupported" if is_other_type else "damaged", cause, "note")


def _check_pixels(media: Media) -> None:
    if media.kind == "image" and (media.width or 0) * (media.height or 0) <= MAX_CORRECTED_PIXELS:
        from ...conversion.images._decoder import check_pixels

        check_pixels(media)


def is_misplaced(place: Place, kind: str) -> bool:
    """Whether the block is one for another kind of media. OpenAI's block for files takes all but images."""
    is_general = place.slot.type in ("file", "input_file") and kind != "image"
    return place.slot.kind not in (None, kind) and not is_general


def _can_move(place: Place, media: Media) -> bool:
    """Whether media can go into a block of its own kind.

    Codex has blocks only for images, and a screenshot or a generated image cannot change its block.
    """
    is_fixed = place.slot.type in ("computer_screenshot", "image_generation_call", "input_audio")
    return media.kind in ("image", "document") and not is_fixed and place.format not in codex.FORMATS


def _mislabelling(place: Place, media: Media) -> str | None:
    slot, name = place.slot, place.slot.name or "the attachment"
    if is_misplaced(place, media.kind):
        return f"{name} is {media.mime_type}, in a block of the type {slot.type}"
    if place.label is not None and not is_label_of(place.label, media):
        return f"{name} is {media.mime_type}, but is labelled {place.label[:80] or 'with no type'}"
    if slot.needs_uri not in (None, place.is_uri):
        return f"{name} must be {'a data URI' if slot.needs_uri else 'bare base64, not a data URI'}"
    # Gemini's parts, which have no type, may be in either alphabet.
    if slot.type and not place.is_standard:
        return f"{name} is not in standard base64"
    return None
