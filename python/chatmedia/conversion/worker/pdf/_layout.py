"""Arranges a page's words as text: prose column by column, and tables row by row with `|` between their cells.

Words that follow each other closely form a phrase. Phrases are read by their position, from the top down, except that
a column of prose ends before the next begins. Distances are measured in the heights of lines.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from statistics import median
from typing import NamedTuple, TypeAlias

Box: TypeAlias = tuple[float, float, float, float]

WORD_GAP = 0.4
CELL_GAP = 0.9
PARAGRAPH_GAP = 1.8
# A line of a newspaper's column is wider than this, and most cells are narrower.
PROSE_WIDTH = 8
# These keep the time linear on a map with thousands of labels.
PHRASES_COMPARED = 150
MAX_COLUMNS = 60
LIST_MARKER = re.compile(r"[^\w\s]|\(?\w{1,2}[.)]|\[\d+\]")


class Word(NamedTuple):
    text: str
    left: float
    top: float
    right: float
    bottom: float


class Phrase:
    def __init__(self, words: list[Word]) -> None:
        self.words = words
        texts, lefts, _, rights, _ = zip(*words, strict=True)
        self.text = " ".join(texts)
        self.left: float = min(lefts)
        self.right: float = max(rights)
        # The first word may be a footnote's mark or a large initial.
        _, _, top, _, bottom = words[len(words) // 2]
        self.middle, self.height = (top + bottom) / 2, max(bottom - top, 1)

    @property
    def is_wide(self) -> bool:
        return self.right - self.left >= PROSE_WIDTH * self.height


Row: TypeAlias = list[Phrase]


def laid_out(words: Sequence[Word], fields: Sequence[Word], rules: Sequence[Box]) -> str:
    """Returns the text of a page.

    `words` are in the order in which they are drawn, and `fields` are put among them by their position.
    `rules` are the page's lines, which part cells however close these are.
    """
    flows = _flows(list(_phrases(words, sorted(box for box in rules if box[3] - box[1] > box[2] - box[0]))))
    extents = [_extent(flow) for flow in flows if flow]
    for field in fields:
        text, left, top, right, bottom = field
        # A field of several lines stands beside its label with its first.
        if bottom - top > 30:
            bottom = top + 14
        nearest = min(range(len(extents)), key=lambda index: _distance(extents[index], left, top), default=0)
        flows[nearest].append(Phrase([Word(text, left, top, right, bottom)]))
    return "\n\n".join("\n".join(_lines(_rows(flow))) for flow in flows if flow)


def _extent(phrases: Sequence[Phrase]) -> Box:
    middles = [phrase.middle for phrase in phrases]
    return min(each.left for each in phrases), min(middles), max(each.right for each in phrases), max(middles)


def _distance(box: Box, x: float, y: float) -> float:
    return max(box[0] - x, 0, x - box[2]) + max(box[1] - y, 0, y - box[3])


def _phrases(words: Sequence[Word], rules: list[Box]) -> Iterator[Phrase]:
    start = 0
    for index in range(1, len(words)):
        _, left, top, right, bottom = words[index - 1]
        _, next_left, next_top, next_right, next_bottom = words[index]
        height = bottom - top
        is_level = abs(next_top + next_bottom - top - bottom) <= max(height, next_bottom - next_top)
        # The next word is on the left in Arabic and Hebrew.
        is_close = max(next_left - right, left - next_right) <= CELL_GAP * height
        if not (is_level and is_close) or (rules and _is_ruled(rules, right, next_left, top + height / 2)):
            yield Phrase(list(words[start:index]))
            start = index
    if words:
        yield Phrase(list(words[start:]))


def _is_ruled(rules: list[Box], left: float, right: float, y: float) -> bool:
    between = rules[bisect_left(rules, (left - 1,)) : bisect_left(rules, (right,))]
    return any(top < y < bottom for _, top, _, bottom in between)


def _flows(phrases: list[Phrase]) -> list[list[Phrase]]:
    """Splits the phrases where the page goes back up from one column of prose to start another."""
    flows: list[list[Phrase]] = [[]]
    for index, phrase in enumerate(phrases):
        flow = flows[-1]
        goes_up = flow and phrase.middle < flow[-1].middle - phrase.height / 2
        if goes_up and _starts_column(flow[-PHRASES_COMPARED:], phrases[index : index + PHRASES_COMPARED]):
            flows.append([])
        flows[-1].append(phrase)
    return flows


def _starts_column(before: list[Phrase], after: list[Phrase]) -> bool:
    first = after[0]
    beside = [phrase for phrase in before if phrase.middle > first.middle - first.height / 2]
    if len(beside) < 2:
        return False
    lines = [phrase for phrase in beside if phrase.is_wide] or beside
    left, right = median(phrase.left for phrase in lines), median(phrase.right for phrase in lines)
    following = list(takewhile(lambda phrase: phrase.left >= right or phrase.right <= left, after))
    if _is_prose(beside):
        return _is_prose(following)
    # A sidebar's lines, unlike a table's cells, are not level with those next to them.
    return _runs_on(following) and len(beside) > 3 and 2 * _count_level(beside, following) < len(beside)


def _is_prose(phrases: list[Phrase]) -> bool:
    return sum(phrase.is_wide for phrase in phrases) > 0.7 * len(phrases) or _runs_on(phrases)


def _runs_on(phrases: list[Phrase]) -> bool:
    """Whether several long lines carry on a sentence. This finds prose that has figures or formulas in it."""
    return sum(phrase.is_wide and phrase.text[0].islower() for phrase in phrases) >= 5


def _count_level(phrases: list[Phrase], others: list[Phrase]) -> int:
    middles = {round(other.middle) + offset for other in others for offset in (-1, 0, 1)}
    return sum(round(phrase.middle) in middles for phrase in phrases)


def _rows(phrases: list[Phrase]) -> list[Row]:
    rows: list[Row] = []
    for phrase in sorted(phrases, key=lambda phrase: phrase.middle):
        if rows and phrase.middle - rows[-1][0].middle <= 0.6 * min(phrase.height, rows[-1][0].height):
            rows[-1].append(phrase)
        else:
            rows.append([phrase])
    for index, row in enumerate(rows):
        row.sort(key=lambda phrase: phrase.left)
        if _is_list_item(row) or (index and _is_justified(row, rows[index - 1])):
            rows[index] = [Phrase([word for phrase in row for word in phrase.words])]
    return rows


def _is_list_item(row: Row) -> bool:
    is_marked = len(row) == 2 and bool(LIST_MARKER.fullmatch(row[0].text))
    return is_marked and row[1].left - row[0].right < 3 * row[1].height


def _is_justified(row: Row, above: Row) -> bool:
    """Whether the row is a line of prose whose spaces have been stretched to the width of the line above."""
    if len(row) < 3 or len(above) > 1 or _is_apart(above, row):
        return False
    gaps = [after.left - before.right for before, after in pairwise(row)]
    return max(gaps) - min(gaps) < 2 and abs(row[-1].right - above[0].right) < 2


class Columns:
    """The stretches of the page's width that a table's cells take."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.lefts: list[float] = []
        self.rights: list[float] = []
        self.add(rows)

    def __len__(self) -> int:
        return len(self.lefts)

    def add(self, rows: Sequence[Row]) -> None:
        # Narrow cells go first, so that one which spans several columns does not merge them.
        for phrase in sorted((each for row in rows for each in row), key=lambda each: each.right - each.left):
            under = self.under(phrase)
            if not under:
                self.lefts.insert(under.start, phrase.left)
                self.rights.insert(under.start, phrase.right)
            elif len(under) == 1:
                self.lefts[under.start] = min(self.lefts[under.start], phrase.left)
                self.rights[under.start] = max(self.rights[under.start], phrase.right)

    def under(self, item: Phrase | Word) -> range:
        return range(bisect_right(self.rights, item.left), bisect_left(self.lefts, item.right))

    def suit(self, row: Row) -> bool:
        spans = [self.under(phrase) for phrase in row]
        taken = [span.start for span in spans if span]
        return len(row) <= len(self) and max(map(len, spans)) <= 1 and len(set(taken)) == len(taken)

    def merge_headings(self, rows: Sequence[Row]) -> None:
        """Makes one column of a heading and its cells where they do not overlap, as numbers that are set right may not."""
        heading = max(rows, key=len)
        # A row with a number may be data, whose debit must not join another row's credit.
        if any(character.isdigit() for phrase in heading for character in phrase.text):
            return
        headed = {index for phrase in heading for index in self.under(phrase)}
        filled = {self.under(phrase).start for row in rows if row is not heading for phrase in row}
        # A column has only a heading ("h"), only cells ("c"), or both ("-").
        kinds = "".join(
            "h" if index not in filled else "-" if index in headed else "c" for index in range(len(self))
        )
        # Where headings and cells alternate an odd number of times, nothing shows which belong together.
        for run in reversed(list(re.finditer("(?:hc)+h?|(?:ch)+c?", kinds))):
            if len(run[0]) % 2 == 0:
                for index in reversed(range(*run.span(), 2)):
                    del self.rights[index], self.lefts[index + 1]

    def cells(self, row: Row) -> list[str]:
        cells: list[list[str]] = [[] for _ in self.lefts]
        for phrase in row:
            under = self.under(phrase)
            index = min(under.start, len(self) - 1)
            for before, word in pairwise([phrase.words[0], *phrase.words]):
                if len(under) > 1 and (own := self.under(word)) and self._starts(own.start, before, word):
                    index = own.start
                cells[index].append(word.text)
        return [" ".join(cell).replace("|", "\\|") for cell in cells]

    def _starts(self, index: int, before: Word, word: Word) -> bool:
        """Whether a word in the middle of a phrase starts a cell. Cells that nearly touch become one phrase."""
        offset = min(abs(word.left - self.lefts[index]), abs(word.right - self.rights[index]))
        return offset < 1 or word.left - before.right > WORD_GAP * (word.bottom - word.top)


def _is_apart(above: Row, below: Row) -> bool:
    height = max(word.bottom - word.top for word in (*above[0].words[:5], *below[0].words[:5]))
    return below[0].middle - above[0].middle > PARAGRAPH_GAP * height


def _tables(rows: list[Row]) -> Iterator[range]:
    """Finds the runs of rows that share their columns."""
    start, last, columns = 0, -1, Columns([])
    for index, row in enumerate(rows):
        if len(row) < 2:
            continue
        if last < 0:
            start = index
        elif not _continues(columns, rows[last : index + 1]):
            yield range(start, last + 1)
            start, columns = index, Columns([])
        columns.add([row])
        last = index
    if last >= 0:
        yield range(start, last + 1)


def _continues(columns: Columns, rows: list[Row]) -> bool:
    """Whether the last row belongs to the first one's table. A remark or a cell's further lines may lie between."""
    first, *between, last = rows
    if not between and not _is_apart(first, last):
        return True
    remarks = sum(len(columns.under(row[0])) > 1 for row in between)
    # Two phrases in a row are common in prose too, as in a page's header.
    if len(columns) == 2 and (remarks or len(between) > 3 or not columns.under(last[-1])):
        return False
    return remarks <= 2 and columns.suit(last)


def _lines(rows: list[Row]) -> Iterator[str]:
    in_tables: dict[int, str] = {}
    for table in _tables(rows):
        if len(table) > 1:
            in_tables |= _table_lines(rows, table)
    for index, row in enumerate(rows):
        if index and _is_apart(rows[index - 1], row) and not (index in in_tables and index - 1 in in_tables):
            yield ""
        yield in_tables.get(index) or "  ".join(phrase.text for phrase in row)


def _table_lines(rows: list[Row], table: range) -> dict[int, str]:
    full_rows = [rows[index] for index in table if len(rows[index]) > 1]
    columns = Columns(full_rows)
    if not 2 <= len(columns) <= MAX_COLUMNS:
        return {}
    columns.merge_headings(full_rows)

    def is_in_columns(row: Row) -> bool:
        under = columns.under(row[0])
        return len(row) > 1 or (len(under) <= 1 and under.start > 0)

    # The last rows may have one cell, such as a sum.
    end = table.stop
    while end < len(rows) and len(rows[end]) == 1 and is_in_columns(rows[end]):
        if _is_apart(rows[end - 1], rows[end]) and not columns.under(rows[end][0]):
            break
        end += 1
    inside = [index for index in range(table.start, end) if is_in_columns(rows[index])]
    return {index: f"| {' | '.join(columns.cells(rows[index]))} |" for index in inside}
