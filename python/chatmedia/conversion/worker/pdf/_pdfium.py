"""Reads and draws a PDF's pages with PDFium. A page is given by its number, from 1."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import IO, Any

import pypdfium2  # type: ignore[import-untyped, unused-ignore]

from .._protocol import Page, PdfSummary, Pixels
from ._annotations import Annotations, file_name
from ._graphics import graphics_of
from ._layout import Box, Word, laid_out
from ._words import PageText

raw: Any = pypdfium2.raw

# PDFium keeps every object that it has read, a scan's images included, until its document is closed.
PAGES_PER_OPENING = 10
# Headers, footers and a scanner's own line lie within this share of the page from its edge.
MARGIN = 0.12
# A stamp on a scan has fewer characters than this.
STAMP_LENGTH = 40
LEAST_FIGURE = 0.04
# A picture this large behind text is a letterhead, or a scan whose text has been recognised.
BACKGROUND = 0.85
# A page with no text and this many shapes has its letters drawn as outlines.
LEAST_OUTLINES = 50


def summary(file: IO[bytes]) -> Iterator[PdfSummary]:
    with closing(pypdfium2.PdfDocument(file)) as document:
        files = (raw.FPDFDoc_GetAttachment(document, index) for index in range(document.count_attachments()))
        form = document.get_formtype()
        yield PdfSummary(
            len(document),
            tuple(map(file_name, files)),
            has_xfa=form in (raw.FORMTYPE_XFA_FULL, raw.FORMTYPE_XFA_FOREGROUND),
            is_dynamic_xfa=form == raw.FORMTYPE_XFA_FULL,
        )


def contents(file: IO[bytes], numbers: Sequence[int]) -> Iterator[Page]:
    for document, number in _opened(file, numbers):
        yield _content(document, number)


def pages(file: IO[bytes], sides: Sequence[tuple[int, int]]) -> Iterator[tuple[int, Pixels]]:
    """Draws each page with this longer side, and gives its number and its picture."""
    side_of = dict(sides)
    for document, number in _opened(file, [number for number, _ in sides]):
        with closing(document[number - 1]) as page:
            yield number, _drawn(page, side_of[number])


def _opened(file: IO[bytes], numbers: Sequence[int]) -> Iterator[tuple[Any, int]]:
    for first in range(0, len(numbers), PAGES_PER_OPENING):
        with closing(pypdfium2.PdfDocument(file)) as document:
            document.init_forms()
            for number in numbers[first : first + PAGES_PER_OPENING]:
                yield document, number


def _content(document: Any, number: int) -> Page:
    page = document[number - 1]
    size, bounds = page.get_size(), page.get_bbox()
    annotations = Annotations(page, document.formenv)
    if annotations.needs_flattening:
        # The text of a stamp or a signature is no part of the page's text until the page is flattened.
        raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
        page.close()
        page = document[number - 1]
    with closing(page):
        text = PageText(page, bounds)
        graphics = graphics_of(page, text.handle, bounds)
        fields = [Word(content, *text.upright(box)) for content, box in annotations.fields]
        notes = [note.in_words(text.within(note.marked)) for note in annotations.notes]
    rules = list(map(text.upright, graphics.rules))
    whole = "\n".join(filter(None, (laid_out(text.words, fields, rules), *text.asides, *notes)))
    body = sum(islice(_body_lengths([*text.words, *fields], text.upright(bounds)), STAMP_LENGTH))
    if graphics.pictures >= 0.5:
        is_scan = body < STAMP_LENGTH
    elif text.words or text.asides or fields:
        is_scan = not body and (graphics.pictures >= 2 * LEAST_FIGURE or graphics.shapes >= LEAST_OUTLINES)
    else:
        is_scan = not graphics.is_empty or annotations.has_drawing
    # A font that names no characters gives text that says nothing.
    is_scan |= 2 * whole.count("\ufffd") > len(whole) - whole.count(" ") - whole.count("\n")
    figure = min(graphics.pictures + graphics.drawings, 1)
    if graphics.pictures >= BACKGROUND or (annotations.has_drawing and figure < LEAST_FIGURE):
        figure = LEAST_FIGURE
    if figure < LEAST_FIGURE:
        figure = 0
    return Page(number, size, whole, is_scan, figure, annotations.has_fields, tuple(annotations.files))


def _body_lengths(words: Sequence[Word], page: Box) -> Iterator[int]:
    """The lengths of the words that lie between the top and the bottom margin."""
    _, top, _, bottom = page
    margin = MARGIN * (bottom - top)
    return (len(word.text) for word in words if word.bottom > top + margin and word.top < bottom - margin)


def _drawn(page: Any, side: int) -> Pixels:
    # PDFium rounds sizes up, so the scale is a little less than exact.
    scale = (side - 0.01) / max(page.get_size())
    options = {"rev_byteorder": True, "force_bitmap_format": raw.FPDFBitmap_BGR}
    with closing(page.render(scale=scale, **options)) as bitmap:
        return Pixels((bitmap.width, bitmap.height), bitmap.stride, bytes(bitmap.buffer))
