"""Extracts what a person would see of any file, as text and as media that passes the gate.

The result depends on no model, so the history keeps it in place of the file.
"""

import re
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from pathlib import PurePath

from ..errors import MediaLimitError, MediaRejectedError, MediaUnsupportedError
from ..media import sniff
from ..messages import MediaPart, TextPart, labelled_text
from ._original import HEAD_SIZE, Original
from ._result import Conversion, ConvertedPart, embedded
from .documents._contents import mail_contents, office_contents
from .documents._recognition import is_mail, is_text, may_be_office
from .images import _pipeline as images
from .recordings import _extraction as recordings
from .worker._contents import Content, InnerFile, Picture, Text, Unread, joined
from .worker._protocol import TooLargeError
from .worker._quota import ExtractionCap, Quota

# Archives and programs are refused without asking FFmpeg, so that this needs no extra.
NO_RECORDING = re.compile(r"application/(?!mxf|ogg|octet-stream)")
# The gate's message lists the kinds that it allows. Extraction takes more kinds, so that list is cut off.
GATE_VERDICT = re.compile(r", not (?:an image|a PDF|audio|video)[^;]*(;.*)?$")


def extracted(original: Original, cancelled: threading.Event) -> Conversion:
    """Returns the file's content, by its bytes and not its name. A file that has passed the gate is its own content.

    Raises:
        MediaLimitError: The file, with all that is inside it, exceeds a limit.
        MediaRejectedError: It is damaged, protected, or of a kind that has nothing to show.
    """
    return _Extraction(cancelled).of(original, 0)


class _Extraction:
    def __init__(self, cancelled: threading.Event) -> None:
        self._cancelled, self._quota = cancelled, Quota()

    def of(self, original: Original, depth: int) -> Conversion:
        """Extracts a file that is inside `depth` others."""
        if self._cancelled.is_set():
            raise CancelledError
        if original.media:
            return Conversion((MediaPart(original.media),))
        try:
            ExtractionCap.DEPTH.check(depth)
            return self._of_refused(original, depth)
        except TooLargeError as error:
            raise MediaLimitError(f"{original.label} {error}; send only the part that matters") from None

    def _of_refused(self, original: Original, depth: int) -> Conversion:
        with original.open() as file:
            head = file.read(HEAD_SIZE)
        if may_be_office(head):
            contents = office_contents(original, self._quota, depth, self._cancelled)
            if contents is None:
                raise _refusal(original)
            return self._assembled(original, contents, depth)
        if is_mail(head):
            return self._assembled(
                original, mail_contents(original, self._quota, depth, self._cancelled), depth
            )
        if is_text(head):
            return self._of_text(original)
        conversion = None
        if original.is_image:
            conversion = images.extracted(original, self._cancelled)
        elif head and not NO_RECORDING.match(original.mime_type):
            self._quota.spend(ExtractionCap.WORKERS, 1)
            conversion = recordings.extracted(original, self._cancelled)
        if not conversion:
            raise _refusal(original)
        if depth:
            self._quota.spend(
                ExtractionCap.PIXELS, sum((each.width or 0) * (each.height or 0) for each in conversion.media)
            )
        return conversion

    def _of_text(self, original: Original) -> Conversion:
        self._quota.spend(ExtractionCap.TEXT_BYTES, original.size)
        with original.open() as file:
            data = file.read()
        try:
            return Conversion((TextPart(labelled_text(data, original.label)),))
        except ValueError as error:
            raise MediaRejectedError(str(error)) from None

    def _assembled(self, original: Original, contents: list[Content], depth: int) -> Conversion:
        # Each of these takes a process, so too many are refused before the first is read.
        heads = (each.data[:HEAD_SIZE] for each in contents if isinstance(each, InnerFile))
        ExtractionCap.WORKERS.check(sum(may_be_office(head) or is_mail(head) for head in heads))
        label = original.label
        found: list[Text | ConvertedPart] = []
        losses: list[str] = []
        unshown: list[str] = []
        for content in contents or [Text("[The file has no text]")]:
            inner = None
            match content:
                case Text(text, name):
                    found.append(Text(text, name or label))
                case Unread(description):
                    losses.append(f"{label} {description}")
                case Picture(number, data):
                    if not (inner := self._of_picture(original, number, data, depth)):
                        unshown.append(str(number))
                case InnerFile(name, data):
                    try:
                        inner = self._of_inner(original, name, data, depth)
                    except MediaLimitError:
                        raise
                    except (MediaRejectedError, MediaUnsupportedError) as error:
                        losses.append(f"{label} was read without an attachment: {error}")
            if inner:
                found += [embedded(part) if isinstance(part, MediaPart) else part for part in inner.parts]
                losses += [f"In {label}, {loss}" for loss in inner.losses]
        if unshown:
            losses.append(
                f"{label} was read without {'picture' if len(unshown) == 1 else 'pictures'} {', '.join(unshown)} "
                "(damaged, or in a format such as EMF or WMF); export the file as a PDF to show everything"
            )
        parts, losses = list(_labelled(found)), list(dict.fromkeys(losses))
        if losses and not depth:
            parts.append(TextPart(f"[{'. '.join(losses)}.]"))
        return Conversion(tuple(parts), tuple(losses))

    def _of_picture(self, outer: Original, number: int, data: bytes, depth: int) -> Conversion | None:
        """Extracts a document's picture. Returns None if it cannot be shown."""
        kind, _, subtype = (sniff(data[:HEAD_SIZE]) or "").partition("/")
        if kind != "image":
            return None
        name = f"{PurePath(outer.name or 'attachment').stem}-picture-{number}.{subtype.removesuffix('+xml')}"
        try:
            return self._of_inner(outer, name, data, depth)
        except MediaLimitError:
            raise
        except (MediaRejectedError, MediaUnsupportedError):
            return None

    def _of_inner(self, outer: Original, name: str, data: bytes, depth: int) -> Conversion:
        try:
            return self.of(Original.of_bytes(data, name), depth + 1)
        except MediaLimitError as error:
            # Only the outermost file is named, which is the one that the caller knows.
            raise error if depth else MediaLimitError(f"In {outer.label}, {error}") from None


def _labelled(found: list[Text | ConvertedPart]) -> Iterator[ConvertedPart]:
    for each in joined(found):
        if isinstance(each, Text):
            data = each.text.replace("\0", "\ufffd").encode(errors="replace")
            yield TextPart(labelled_text(data, str(each.name)))
        else:
            yield each


def _refusal(original: Original) -> MediaRejectedError:
    assert original.refusal
    message = str(original.refusal)
    if not (verdict := GATE_VERDICT.search(message, len(original.label))):
        return original.refusal
    remedy = verdict[1] or "; export what it shows as a PDF, a picture or text"
    return MediaRejectedError(f"{message[: verdict.start()]}, which cannot be converted{remedy}")
