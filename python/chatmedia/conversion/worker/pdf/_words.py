"""Finds the words of a PDF's page, and where they stand once the page is turned so that they are upright."""

import ctypes
import math
import re
from array import array
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Sequence
from itertools import repeat
from operator import lt, neg
from typing import Any

import pypdfium2  # type: ignore[import-untyped, unused-ignore]

from ._layout import Box, Word

raw: Any = pypdfium2.raw

LINE = re.compile("[^ \t\r\n\xa0][^\r\n]*")
# PDFium marks a hyphen at the end of a line with one of these two characters, and leaves out the line break.
WORD = re.compile("[^ \t\r\n\xa0\x02\ufffe]+[\x02\ufffe]?")
SOFT_HYPHEN = re.compile("[\x02\ufffe]")
# These stand for glyphs whose font names no character, as is common for ligatures.
UNKNOWN = re.compile("[\x00-\x08\x0b-\x1f\x7f\uffff]")
SAMPLES = 25
# Text at a greater angle than this share of a right angle, such as a watermark, belongs to no line.
MAX_SLANT = 0.3
# A row is for a page turned by 0 to 3 right angles. It gives a reader's left, top, right and bottom, each as
# an index into a PDF box and a sign.
TURNS = (
    ((0, 1), (3, -1), (2, 1), (1, -1)),
    ((1, 1), (0, 1), (3, 1), (2, 1)),
    ((2, -1), (1, 1), (0, -1), (3, 1)),
    ((3, -1), (2, -1), (1, -1), (0, -1)),
)

# Without declared arguments, ctypes calls it in a third of the time.
_get_loose_box: Any = ctypes.cast(raw.FPDFText_GetLooseCharBox, ctypes.PYFUNCTYPE(ctypes.c_int))


class PageText:
    """The text of a page, within the page's `bounds`. It changes the page's rotation."""

    def __init__(self, page: Any, bounds: Box) -> None:
        self._text_page = page.get_textpage()
        self._turns = self._main_direction(page.get_rotation() // 90)
        if self._turns != page.get_rotation() // 90:
            # PDFium orders the words of a line as they are shown, which is backwards on a page that is upside down.
            self._text_page.close()
            page.set_rotation(90 * self._turns)
            self._text_page = page.get_textpage()
        self.words: list[Word] = []
        """They are in the order in which the file draws them."""
        self.asides: list[str] = []
        """The lines that run in another direction."""
        self._read(self.upright(bounds))

    @property
    def handle(self) -> Any:
        return self._text_page.raw

    def upright(self, box: Box) -> Box:
        """Turns PDF's left, bottom, right and top into a reader's left, top, right and bottom."""
        left, top, right, bottom = (sign * box[index] for index, sign in TURNS[self._turns])
        return left, top, right, bottom

    def within(self, boxes: Sequence[Box]) -> str:
        """The text in these boxes, which are in PDF's coordinates."""
        lines = (self._text_page.get_text_bounded(*box, errors="replace") for box in boxes)
        return _cleaned(" ".join(" ".join(lines).split()))

    def _direction(self, index: int) -> float:
        """How many right angles the page must be turned clockwise for this character to be upright."""
        matrix = raw.FS_MATRIX()
        raw.FPDFText_GetMatrix(self.handle, index, matrix)
        angle = math.atan2(matrix.b, matrix.a) / (math.pi / 2)
        # A negative size turns the characters upside down.
        if raw.FPDFText_GetFontSize(self.handle, index) < 0:
            angle += 2
        return angle if math.isfinite(angle) else 0

    def _main_direction(self, default: int) -> int:
        count = self._text_page.count_chars()
        votes = Counter(
            round(self._direction(index)) % 4
            for index in range(0, count, count // SAMPLES + 1)
            if not raw.FPDFText_IsGenerated(self.handle, index)
        )
        return max(votes, key=votes.__getitem__, default=default)

    def _characters(self) -> str:
        """The text, with one character for each of PDFium's indexes."""
        count = self._text_page.count_chars()
        text: str = self._text_page.get_text_range(errors="replace") if count > 0 else ""
        if len(text) == count:
            return text
        codes = (raw.FPDFText_GetUnicode(self.handle, index) for index in range(count))
        return "".join(chr(code) if code <= 0x10FFFF else "\ufffd" for code in codes)

    def _boxes(self, indexes: Sequence[int]) -> list[list[float]]:
        """The lefts, tops, rights and bottoms of these characters, upright."""
        rects = (raw.FS_RECTF * len(indexes))()
        addresses = map(
            ctypes.byref, repeat(rects), range(0, ctypes.sizeof(rects), ctypes.sizeof(raw.FS_RECTF))
        )
        deque(map(_get_loose_box, repeat(self.handle), indexes, addresses), maxlen=0)
        numbers = array("f", bytes(rects)).tolist()
        sides = [numbers[index::4] for index in (0, 3, 2, 1)]
        return [
            sides[index] if sign > 0 else list(map(neg, sides[index])) for index, sign in TURNS[self._turns]
        ]

    def _read(self, page: Box) -> None:
        # This is most of the time that a page takes, so it works on whole lists, and on the ends of words alone.
        text = self._characters()
        if not (matches := list(WORD.finditer(text))):
            return
        starts, texts = list(map(re.Match.start, matches)), list(map(re.Match.group, matches))
        if not "".join(texts).isprintable():
            texts = [each if each.isprintable() else _cleaned(each) for each in texts]
        lefts, tops, rights, bottoms = self._boxes(starts)
        end_lefts, end_tops, end_rights, _ = self._boxes([match.end() - 1 for match in matches])
        if any(map(lt, end_lefts, lefts)):
            lefts, rights = list(map(min, lefts, end_lefts)), list(map(max, rights, end_rights))
        else:
            rights = end_rights
        words = list(map(tuple.__new__, repeat(Word), zip(texts, lefts, tops, rights, bottoms, strict=True)))
        is_inside = _overlap(page, (max(lefts), max(tops), min(rights), min(bottoms)))
        for line in LINE.finditer(text):
            first, end = bisect_left(starts, line.start()), bisect_left(starts, line.end())
            shown = (
                words[first:end]
                if is_inside
                else [each for each in words[first:end] if _overlap(page, each[1:])]
            )
            if not shown:
                continue
            slant = abs((self._direction(line.start()) - self._turns + 2) % 4 - 2)
            # Japanese and Chinese may be written downwards in upright characters.
            is_downward = end_tops[first] > 2 * bottoms[first] - tops[first] and not texts[first].isascii()
            if slant > MAX_SLANT or is_downward:
                self.asides.append(" ".join(word.text for word in shown))
            else:
                self.words += shown


def _overlap(one: Box, other: Box) -> bool:
    return other[2] >= one[0] and other[3] >= one[1] and other[0] <= one[2] and other[1] <= one[3]


def _cleaned(text: str) -> str:
    paired = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return UNKNOWN.sub("\ufffd", SOFT_HYPHEN.sub("-", paired))
