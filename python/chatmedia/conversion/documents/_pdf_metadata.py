"""Removes a PDF's private metadata: its document information, its XMP packets, and the metadata of its JPEG photos.

Pages, annotations, form fields and embedded files are content, and stay as they are.
"""

import re
from contextlib import suppress

from ...errors import MediaRejectedError
from ...media import Media
from ._pdf_syntax import REFERENCE, PdfObject, edit_objects, entries, value_of, with_stream

INFORMATION = re.compile(rb"/Info\s++" + REFERENCE.pattern)
# These only say which program wrote the file, and for which kind of printing.
TECHNICAL_KEYS = {b"/Creator", b"/Producer", b"/Trapped"}
USUAL_KEYS = {
    b"/Author",
    b"/CreationDate",
    b"/Keywords",
    b"/ModDate",
    b"/Subject",
    b"/Title",
    *TECHNICAL_KEYS,
}
# A later revision may give the information's number to an annotation, a bookmark or a field, which has one of these.
CONTENT_KEYS = {b"/Subtype", b"/Parent", b"/Kids", b"/Rect", b"/FT"}
NULL = b" null"


def without_metadata(media: Media) -> Media:
    """Returns the PDF without its private metadata, or `media` itself if it has none."""
    pdf = bytearray(media.read())
    cleaner = _Cleaner({int(number) for number in INFORMATION.findall(pdf)})
    if not edit_objects(pdf, cleaner.cleaned):
        return media
    if cleaner.loose_values:
        edit_objects(pdf, cleaner.keep_shared_values)
        edit_objects(pdf, cleaner.without_loose_value)
    return Media(pdf, name=media.name)


class _Cleaner:
    def __init__(self, information: set[int]) -> None:
        self._information = information
        self.loose_values: set[int] = set()
        """The objects that removed entries referred to. macOS writes each value as an object of its own."""

    def cleaned(self, found: PdfObject) -> bytes | None:
        if found.stream is None:
            return self._cleaned_information(found.value) if found.number in self._information else None
        if b"/Metadata" in found.value and value_of(entries(found.value), b"/Type") == b"/Metadata":
            # An entry whose value is null counts as absent.
            return NULL
        if b"/DCTDecode" in found.value and bytes(found.stream[:2]) == b"\xff\xd8":
            with suppress(MediaRejectedError):
                if photo := Media(found.stream)._checked.without_metadata():
                    return with_stream(found, Media._of(photo, None).read())
        return None

    def _cleaned_information(self, text: bytes) -> bytes | None:
        dictionary = entries(text)
        if USUAL_KEYS.isdisjoint(dictionary) or not CONTENT_KEYS.isdisjoint(dictionary):
            return None
        cleaned = bytearray(text)
        for key in dictionary.keys() - TECHNICAL_KEYS:
            value, start, end = dictionary[key]
            cleaned[start:end] = b" " * (end - start)
            self.loose_values.update(map(int, REFERENCE.findall(value)))
        return None if cleaned == text else bytes(cleaned)

    def keep_shared_values(self, found: PdfObject) -> None:
        """Spares the values that this object refers to as well, as a form's field may."""
        self.loose_values.difference_update(map(int, REFERENCE.findall(found.value)))

    def without_loose_value(self, found: PdfObject) -> bytes | None:
        is_text = re.match(rb"\s*+(\[\s*+)?(\(|<(?!<))", found.value)
        return NULL if is_text and found.number in self.loose_values else None
