"""Checks attachments against a model's profile: each one's type and size, and the caps on a whole request."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from .._common.remedies import CONVERT, UPLOAD, Advice
from .._common.units import size_in_words
from ..errors import MediaLimitError, MediaUnsupportedError
from ..media import Media
from ._profiles import CHAT_AUDIO, GEMINI_TYPES, RESPONSES_AUDIO, Profile
from .adapters import ADAPTERS

SPLIT = "smaller files"
TYPE_NAMES = {
    "mpeg": "MP3",
    "webp": "WebP",
    "webm": "WebM",
    "ogg": "Ogg",
    "quicktime": "MOV",
    "msvideo": "AVI",
    "ms-wmv": "WMV",
}
# Providers take these names for a type too. None takes "image/jpg".
_OTHER_LABELS = {
    "audio/mpeg": ("audio/mp3", "audio/mpga"),
    "audio/wav": ("audio/x-wav", "audio/wave"),
    "audio/mp4": ("audio/x-m4a", "m4a"),
    "audio/aac": ("audio/x-aac",),
    "audio/ogg": ("audio/opus",),
    "audio/webm": ("video/webm",),
    "video/mpeg": ("video/mpg", "video/mpegps"),
    "image/heic": ("image/heif",),
    "image/heif": ("image/heic",),
}


class Violation(NamedTuple):
    """A limit of the model that a request would break."""

    scope: Literal["type", "file", "inline", "request"]
    """What has to change: the file's type, its size, its being sent inline, or the request as a whole."""
    cause: str
    remedies: tuple[str, ...] = ()
    """The remedies that help whether the attachment is new or comes from the history."""

    def error(self, *more_remedies: str) -> MediaLimitError | MediaUnsupportedError:
        remedies = (*self.remedies, *more_remedies) or ("another model",)
        error_class = MediaUnsupportedError if self.scope == "type" else MediaLimitError
        return error_class(Advice(self.cause, *remedies))


def type_names(profile: Profile) -> str:
    def name(mime_type: str) -> str:
        subtype = mime_type.rpartition("/")[2].removeprefix("x-")
        return "MPEG" if mime_type == "video/mpeg" else TYPE_NAMES.get(subtype, subtype.upper())

    return ", ".join(dict.fromkeys(map(name, profile.types))) or "only text"


def _labels(mime_type: str) -> set[str | None]:
    known = {mime_type, GEMINI_TYPES.get(mime_type), CHAT_AUDIO.get(mime_type)}
    return known | set(_OTHER_LABELS.get(mime_type, ()))


def is_label_of(label: str, media: Media) -> bool:
    """Whether a request may state the attachment's type in this way."""
    short = None if media.kind == "image" else _short_label(media)
    return label.partition(";")[0] in (*_labels(media.mime_type), short)


def label_for(media: Media, *, is_short: bool) -> str:
    """Returns the label for an attachment's type. A short label is the `format` of a sound, such as "mp3"."""
    return _short_label(media) if is_short else media.mime_type


def _short_label(media: Media) -> str:
    return CHAT_AUDIO.get(media.mime_type, media.mime_type.partition("/")[2])


def is_checked_type(label: str | None) -> bool:
    """Whether a label names a type that the gate checks."""
    return label is not None and any(label in _labels(known) for known in GEMINI_TYPES | RESPONSES_AUDIO)


def base64_size(media: Media) -> int:
    return (media.size + 2) // 3 * 4


def patches(width: int, height: int) -> int:
    """The number of 32x32 squares that cover an image."""
    return ((width + 31) // 32) * ((height + 31) // 32)


def _over(value: int, cap: int | None) -> bool:
    return cap is not None and value > cap


def _bytes_over(size: int, cap: int | None) -> str:
    size_text, cap_text = size_in_words(size), size_in_words(cap or 0)
    # Rounding can make the two look equal.
    if size_text == cap_text:
        size_text, cap_text = f"{size:,} bytes", f"{cap:,}"
    return f"{size_text}, over the limit of {cap_text}"


def takes_uploads(profile: Profile) -> bool:
    adapter = ADAPTERS.get(profile.wire)
    return bool(profile.max_upload_bytes and adapter and adapter.files)


def file_violations(
    model_name: str, profile: Profile, media: Media, *, uploaded: bool = False
) -> Iterator[Violation]:
    """Yields the limits that one attachment breaks, whatever else the request holds."""
    name, is_image = media._label(), media.kind == "image"
    width, height = media.width or 0, media.height or 0
    if media.mime_type not in profile.types:
        takes_images = is_image and any(known.startswith("image/") for known in profile.types)
        cause = f"{name}: {model_name} does not take {media.mime_type} (it takes {type_names(profile)})"
        yield Violation("type", cause, (CONVERT if takes_images else "another model",))
    if media.mime_type == "image/gif" and media._checked.animated and not profile.animated_gif:
        yield Violation("type", f"{name}: {model_name} does not take an animated GIF", (CONVERT,))
    if _over(max(width, height), profile.max_image_side):
        cap = f"{profile.max_image_side} a side"
        yield Violation("file", f"{name} is {width}x{height} pixels; {model_name} takes {cap}", (CONVERT,))
    if _over(patches(width, height), profile.max_image_patches):
        cap = f"{profile.max_image_patches:,} patches of 32x32"
        yield Violation("file", f"{name} is {width}x{height} pixels; {model_name} takes {cap}", (CONVERT,))
    if media.kind == "document" and _over(media.size, profile.max_document_bytes):
        size = _bytes_over(media.size, profile.max_document_bytes)
        yield Violation("file", f"{name} is {size} of {model_name}", (SPLIT,))
    if _over(pages := media.pages or 0, profile.max_pages):
        yield Violation("file", f"{name} has {pages} pages; {model_name} takes {profile.max_pages}", (SPLIT,))
    if is_image and _over(base64_size(media), profile.max_image_base64_bytes):
        size = _bytes_over(base64_size(media), profile.max_image_base64_bytes)
        yield Violation("file", f"{name} in base64 is {size} of {model_name}", (CONVERT,))
    if uploaded:
        limit = (media.kind == "audio" and profile.max_audio_upload_bytes) or profile.max_upload_bytes
        if _over(media.size, limit):
            size = _bytes_over(media.size, limit)
            yield Violation("file", f"{name} is {size} that {model_name} takes as an upload", (SPLIT,))
    elif media.kind == "audio" and _over(base64_size(media), profile.max_audio_base64_bytes):
        size = _bytes_over(base64_size(media), profile.max_audio_base64_bytes)
        remedy = UPLOAD if can_upload(profile, media) else SPLIT
        yield Violation("inline", f"{name} in base64 is {size} of {model_name}", (remedy,))


def is_convertible(profile: Profile, media: Media) -> bool:
    """Whether the model takes anything that this PDF, sound or video could become."""
    kinds = {mime_type.partition("/")[0] for mime_type in profile.types}
    if media.kind == "video":
        return not kinds.isdisjoint(("image", "audio", "video"))
    return media.kind == "document" or (media.kind == "audio" and "audio" in kinds)


def can_upload(profile: Profile, media: Media) -> bool:
    return takes_uploads(profile) and not any(file_violations("", profile, media, uploaded=True))


class Total(NamedTuple):
    """A cap on a sum over a request's attachments. One that is attached twice counts twice."""

    noun: str
    cap: int | None
    weight: Callable[[Media], int]


def totals(profile: Profile) -> list[Total]:
    return [
        Total("images", profile.max_images, lambda media: media.kind == "image"),
        Total("videos", profile.max_videos, lambda media: media.kind == "video"),
        Total("PDF pages", profile.max_pages, lambda media: media.pages or 0),
        Total(
            "bytes of PDF",
            profile.max_total_document_bytes,
            lambda media: media.size if media.kind == "document" else 0,
        ),
    ]


def counts_toward_many(profile: Profile, mime_type: str) -> bool:
    return mime_type.startswith("image/") or (profile.many_includes_pdfs and mime_type == "application/pdf")


def count_toward_many(profile: Profile, attached: Iterable[Media]) -> int:
    return sum(counts_toward_many(profile, media.mime_type) for media in attached)


def rule_for_many(profile: Profile) -> str:
    counted = "images and PDFs" if profile.many_includes_pdfs else "images"
    return f"{profile.max_image_side_when_many} a side in a request with over {profile.many_images} {counted}"


def too_large_among_many(profile: Profile, media: Media) -> bool:
    return _over(max(media.width or 0, media.height or 0), profile.max_image_side_when_many)


def request_violations(model_name: str, profile: Profile, attached: Sequence[Media]) -> Iterator[Violation]:
    """Yields the limits that the attachments break together."""
    for noun, cap, weight in totals(profile):
        if _over(total := sum(map(weight, attached)), cap):
            yield Violation("request", f"the request would have {total:,} {noun}; {model_name} takes {cap:,}")
    if not _over(count_toward_many(profile, attached), profile.many_images):
        return
    for media in attached:
        if media.kind == "image" and too_large_among_many(profile, media):
            rule = rule_for_many(profile)
            cause = f"{media._label()} is {media.width}x{media.height} pixels; {model_name} takes {rule}"
            yield Violation("request", cause, (CONVERT,))


def size_violation(
    model_name: str, profile: Profile, size: int, inline: Sequence[Media], *, may_upload: bool = False
) -> Violation | None:
    if not _over(size, profile.max_request_bytes):
        return None
    cause = f"the request would be {_bytes_over(size, profile.max_request_bytes)} of {model_name}"
    if not inline or _over(size - sum(map(base64_size, inline)), profile.max_request_bytes):
        return Violation("request", cause, ("less text", "a new conversation"))
    largest = max(inline, key=lambda media: media.size)
    remedies = []
    if takes_uploads(profile):
        # If even an upload would be refused, that is the more useful error.
        if violation := next(file_violations(model_name, profile, largest, uploaded=True), None):
            return violation
        if not may_upload:
            remedies.append(UPLOAD)
    if largest.kind == "image":
        remedies.append(CONVERT)
    return Violation("inline", f"{cause}, and its largest part is {largest._label()}", tuple(remedies))


def check_alone(model_name: str, profile: Profile, media: Media) -> None:
    """Raises the error that a request with only this attachment would raise."""
    violation = next(file_violations(model_name, profile, media), None) or size_violation(
        model_name, profile, base64_size(media), [media]
    )
    if violation:
        raise violation.error()
