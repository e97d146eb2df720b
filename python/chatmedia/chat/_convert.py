"""The public `convert`."""

import operator
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real

from .._common.arguments import BytesLike, StrPath
from .._common.warning import warn
from ..conversion import _pool
from ..conversion._attaching import parts_of
from ..conversion._convert import converted, is_misread, is_taken
from ..conversion._original import Original
from ..conversion._provenance import losses_of, marked_parts
from ..conversion._result import Conversion, is_embedded
from ..conversion._spec import MAX_PAGES, Spec
from ..errors import MediaLimitError, MediaRejectedError, MediaUnsupportedError
from ..media import Media
from ..messages import MediaPart, TextPart
from ..planning._budget import BYTES, Budget
from ..planning._converter import SHARE_USED
from ._clients import AsyncChatClient, ChatClient
from ._fit import spec_for, untouched


def convert(
    source: Media | StrPath | BytesLike,
    model_or_client: str | ChatClient | AsyncChatClient,
    *,
    pages: int | Iterable[int] | None = None,
    start: float | None = None,
    end: float | None = None,
) -> tuple[TextPart | MediaPart, ...]:
    """Returns parts that a model takes in place of an attachment, such as a PDF's pages or a video's frames.

    An attachment that needs no change comes back as one part. A `ChatMediaWarning` names anything that is lost.

    The history then keeps the parts, and not the original. `overflow="convert"` follows the same rules:

    - An image over 2000 pixels long, and over three times as long as wide, becomes overlapping tiles of about 1568
      pixels.
    - A PDF's page becomes its text, read column by column, and an image of 1000 to 2000 pixels a side. A table's row
      reads `| a | | c |`, and a form's field `[label: value]`. A page counts as a scan if pictures cover half of it
      and it has under 40 characters outside its margins, or if its fonts name no characters. Dynamic XFA forms and
      embedded files are losses. With `pages`, even a model that takes PDFs gets images and text.
    - A video is remuxed if its codecs and size allow, and otherwise encoded with at most 1280 pixels a side and 15
      frames a second. It becomes frames if the model takes no video, if there is room for under 200 kbit/s, or if it
      has more pixels than five minutes of 1080p.
    - Frames are spread evenly, one a second, from 4 to 32, without those that look like the one before. HLG and PQ
      are tone-mapped. Subtitles and further tracks are losses.
    - Sound is remuxed if it can be. Otherwise it becomes WAV, FLAC or AIFF, for up to 20 MB of lossless sound, or
      MP3, AAC or Opus of 96 down to 16 kbit/s.
    - An office file's numbers read as they are shown, and its dates as in ISO 8601. A formula without a result reads
      `[=SUM(A2:B2), not calculated]`. The binary .doc, .xls, .xlsb and .ppt always have one general loss, since what
      they hide cannot be listed.
    - Media from inside a file is left out, as a loss, if the model does not take it or has no room for it.

    An office file or a mail may unpack to 500 MB, span 4,000,000 cells with 600,000 values, and hold 2,000 parts and
    200 inner files in 50 levels. A recording in a format that the gate refuses may become 600 MB.

    A process runs one conversion for each core, and at most four. It keeps the latest 128 MB of the results of
    `overflow="convert"`. Ctrl-C or cancelling a turn ends the child process at once.

    Args:
        source: A `Media`, a path or bytes. It may be any file that `overflow="convert"` takes.
        model_or_client: A model string, or a client, which adds the caps that its profile and history imply.
        pages: The pages of a PDF or a TIFF to convert, counted from 1, such as `[2, 5]` or `range(1, 11)`.
        start: The second of a sound or a video to start at.
        end: The second to end at.

    Raises:
        MediaLimitError: The result would not fit in a request, or the file takes too long to decode.
        MediaRejectedError: The file cannot be decoded.
        MediaUnsupportedError: Nothing that the model takes can stand for the file, as for speech and a deaf model.
    """
    spec = spec_for(model_or_client, "convert takes an attachment")
    numbers = None if pages is None else _page_numbers(pages)
    start, end = _seconds("start", start), _seconds("end", end)
    if end is not None and end <= (start or 0):
        raise ValueError(f"end must come after start, but they are {end:g} and {start or 0:g}")
    original = Original.of(source)
    is_recording = original.mime_type.startswith(("audio/", "video/"))
    if numbers and not (original.is_image or (original.media and original.media.pages)):
        remedy = "start= and end=" if is_recording else "a PDF of it"
        raise ValueError(f"{original.label} is {original.mime_type}, which has no pages; use {remedy}")
    if (start, end) != (None, None) and not is_recording:
        raise ValueError(f"{original.label} is {original.mime_type}, which has no times; use pages=")
    spec = replace(spec, pages=numbers, start=start, end=end)
    parts = _converted(original, spec) if original.media or original.is_image else _extracted(original, spec)
    for loss in (loss for part in parts for loss in losses_of(part)):
        warn(loss.description)
    return parts


def _converted(original: Original, spec: Spec) -> tuple[TextPart | MediaPart, ...]:
    media = original.media
    is_whole = (
        not spec.start and spec.end is None and (not spec.pages or (original.is_image and spec.pages == [1]))
    )
    if media and is_whole and is_taken(media, spec) and not is_misread(media, spec):
        return (MediaPart(untouched(original, media, spec)),)
    limits = spec.limits._replace(base64_bytes=int(spec.limits.base64_bytes * SHARE_USED))
    with _pool.permit(spec.cancelled):
        return marked_parts(original, converted(original, replace(spec, limits=limits)))


def _extracted(original: Original, spec: Spec) -> tuple[TextPart | MediaPart, ...]:
    """Extracts a file's content, and converts the media in it one after the other."""
    budget = Budget(spec.profile, spec.limits.base64_bytes)
    budget.caps["images"] = spec.limits.images
    parts: list[TextPart | MediaPart] = []
    for part in parts_of(original, True, spec.cancelled):
        if isinstance(part, TextPart):
            parts.append(part)
            continue
        limits = spec.limits._replace(images=int(budget.left("images")), base64_bytes=int(budget.left(BYTES)))
        try:
            new = _converted(Original.of_media(part.media), replace(spec, limits=limits))
            cost = budget.cost(each.media for each in new if isinstance(each, MediaPart))
            if noun := budget.lacking(cost):
                raise MediaLimitError(f"{part.media._label()}: {spec.model_name} takes no more {noun}")
        except (MediaRejectedError, MediaUnsupportedError) as error:
            if not is_embedded(part):
                raise
            parts += marked_parts(
                original, Conversion((), (f"{part.media._label()} was left out: {error.cause}",))
            )
        else:
            budget.take(cost)
            parts += new
    return tuple(parts)


def _page_numbers(pages: int | Iterable[int]) -> list[int]:
    numbers: list[int] = []
    try:
        for page in pages if isinstance(pages, Iterable) else [pages]:
            numbers.append(operator.index(page))
            if numbers[-1] < 1:
                raise ValueError(f"pages are counted from 1, so there is no page {page}")
            if len(numbers) > MAX_PAGES:
                raise ValueError(f"pages names more than the {MAX_PAGES:,} that are converted at once")
    except TypeError:
        raise TypeError(
            f"pages is a number or numbers, such as [2, 5] or range(1, 11), not {pages!r:.60}"
        ) from None
    if not numbers:
        raise ValueError("pages is empty; leave it out for all pages")
    return list(dict.fromkeys(numbers))


def _seconds(name: str, value: object) -> float | None:
    if value is None:
        return None
    if not isinstance(value, Real):
        raise TypeError(f"{name} is a number of seconds, not {value!r:.60}")
    if not float(value) >= 0:
        raise ValueError(f"{name} is counted in seconds from the start, so it cannot be {value}")
    return float(value)
