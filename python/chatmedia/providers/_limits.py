"""The last two steps of the gate: this model takes these types, and the whole request is within its caps."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from .._units import size_in_words
from ..errors import MediaLimitError, MediaUnsupportedError
from ..media import Media
from ._profiles import Profile

FIT = "use chatmedia.fit()"
OMIT = 'overflow="omit"'
UPLOAD = 'overflow="upload"'
NAMES = {
    "mpeg": "MP3",
    "webp": "WebP",
    "webm": "WebM",
    "ogg": "Ogg",
    "quicktime": "MOV",
    "msvideo": "AVI",
    "ms-wmv": "WMV",
}


class Breach(NamedTuple):
    scope: Literal["type", "file", "inline", "request"]
    """What it takes to mend: another type, a smaller file, an upload, or less in the request."""
    cause: str

    def error(self) -> MediaLimitError | MediaUnsupportedError:
        return (MediaUnsupportedError if self.scope == "type" else MediaLimitError)(self.cause)


def type_names(profile: Profile) -> str:
    def name(mime_type: str) -> str:
        subtype = mime_type.rpartition("/")[2].removeprefix("x-")
        return "MPEG" if mime_type == "video/mpeg" else NAMES.get(subtype, subtype.upper())

    return ", ".join(dict.fromkeys(map(name, profile.types))) or "only text"


def base64_size(media: Media) -> int:
    return -(-media.size // 3) * 4


def patches(width: int, height: int) -> int:
    return -(-width // 32) * -(-height // 32)


def _over(value: int, cap: int | None) -> bool:
    return cap is not None and value > cap


def _bytes_over(size: int, cap: int | None) -> str:
    words = size_in_words(size), size_in_words(cap or 0)
    return "{}, over the limit of {}".format(
        *((f"{size:,} bytes", f"{cap:,}") if words[0] == words[1] else words)
    )


def file_breaches(who: str, profile: Profile, media: Media, *, uploaded: bool = False) -> Iterator[Breach]:
    """What is wrong with one attachment, whatever else the request holds."""
    name, is_image = media._label(), media.kind == "image"
    width, height = media.width or 0, media.height or 0
    if media.mime_type not in profile.types:
        takes_images = is_image and any(known.startswith("image/") for known in profile.types)
        remedy = FIT if takes_images else f"use another model or, for an earlier turn's media, {OMIT}"
        yield Breach(
            "type",
            f"{name}: {who} does not take {media.mime_type} (it takes {type_names(profile)}); {remedy}",
        )
    if media.mime_type == "image/gif" and media._checked.animated and not profile.animated_gif:
        yield Breach("type", f"{name}: {who} does not take an animated GIF; {FIT} for its first frame")
    if _over(max(width, height), profile.max_image_side):
        yield Breach(
            "file", f"{name} is {width}x{height} pixels; {who} takes {profile.max_image_side} a side; {FIT}"
        )
    if _over(patches(width, height), profile.max_image_patches):
        cap = f"{profile.max_image_patches:,} patches of 32x32"
        yield Breach("file", f"{name} is {width}x{height} pixels; {who} takes {cap}; {FIT}")
    if media.kind == "document" and _over(media.size, profile.max_document_bytes):
        yield Breach(
            "file", f"{name} is {_bytes_over(media.size, profile.max_document_bytes)} of {who}; split it"
        )
    if _over(pages := media._checked.pages or 0, profile.max_pages):
        yield Breach("file", f"{name} has {pages} pages; {who} takes {profile.max_pages}; split it")
    if is_image and _over(base64_size(media), profile.max_image_base64_bytes):
        size = _bytes_over(base64_size(media), profile.max_image_base64_bytes)
        yield Breach("file", f"{name} in base64 is {size} of {who}; {FIT}")
    if uploaded:
        limit = (media.kind == "audio" and profile.max_audio_upload_bytes) or profile.max_upload_bytes
        if _over(media.size, limit):
            yield Breach("file", f"{name} is {_bytes_over(media.size, limit)} that {who} takes as an upload")
    elif media.kind == "audio" and _over(base64_size(media), profile.max_audio_base64_bytes):
        size = _bytes_over(base64_size(media), profile.max_audio_base64_bytes)
        yield Breach("inline", f"{name} in base64 is {size} of {who}; use {UPLOAD}")


def request_breaches(who: str, profile: Profile, attached: Sequence[Media]) -> Iterator[Breach]:
    """What is wrong with all the attachments together. One that is attached twice counts twice."""
    remedy = f"use {OMIT} or remove_media()"
    images, documents, videos = (
        [m for m in attached if m.kind == kind] for kind in ("image", "document", "video")
    )
    pages = sum(media._checked.pages or 0 for media in documents)
    for count, noun, cap in (
        (len(images), "images", profile.max_images),
        (len(videos), "videos", profile.max_videos),
        (pages, "PDF pages", profile.max_pages),
    ):
        if _over(count, cap):
            yield Breach(
                "request", f"the conversation has {count} {noun}; {who} takes {cap} in a request; {remedy}"
            )
    if _over(total := sum(media.size for media in documents), profile.max_total_document_bytes):
        size = _bytes_over(total, profile.max_total_document_bytes)
        yield Breach("request", f"the conversation's PDFs are {size} of {who}; {remedy}")
    for media in images if _over(len(images), profile.many_images) else ():
        if _over(max(media.width or 0, media.height or 0), profile.max_image_side_when_many):
            cap_words = f"{profile.max_image_side_when_many} a side in a request with over {profile.many_images} images"
            cause = f"{media._label()} is {media.width}x{media.height} pixels; {who} takes {cap_words}"
            yield Breach("request", f"{cause}; {FIT}, {OMIT} or remove_media()")


def size_breach(who: str, profile: Profile, size: int, attached: Sequence[Media]) -> Breach | None:
    if not _over(size, profile.max_request_bytes):
        return None
    cause = f"the request would be {_bytes_over(size, profile.max_request_bytes)} of {who}"
    if not attached:
        return Breach("request", f"{cause}; shorten the text")
    upload = f"{UPLOAD}, " if profile.max_upload_bytes else ""
    largest = max(attached, key=lambda media: media.size)._label()
    return Breach(
        "inline", f"{cause} (its largest attachment is {largest}); use {upload}{OMIT} or remove_media()"
    )


def check_alone(who: str, profile: Profile, media: Media) -> None:
    """Raises what a request with only this attachment would."""
    breach = next(file_breaches(who, profile, media), None) or size_breach(
        who, profile, base64_size(media), [media]
    )
    if breach:
        raise breach.error()
