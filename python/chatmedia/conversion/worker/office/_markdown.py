"""Writes anydoc's document model as Markdown, with a numbered mark in place of each picture.

anydoc's own Markdown does not say where a picture was, and its escapes would change part numbers and paths.
"""

from collections.abc import Callable, Iterable
from itertools import count, groupby

from anydoc import Block, Document, Inline, List, Table

from .._quota import ExtractionCap, Quota
from ._package import Sheet
from ._xlsx import CORNER, column_name

ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}


class Writer:
    def __init__(
        self, document: Document, quota: Quota, picture_mark: Callable[[Inline], str], has_slides: bool
    ) -> None:
        self._quota, self._picture_mark, self._has_slides = quota, picture_mark, has_slides
        self.note_numbers = {note.id: number for number, note in enumerate(document.notes, 1)}

    def blocks(self, blocks: Iterable[Block] | None, separator: str = "\n\n") -> str:
        return separator.join(filter(None, map(self.block, blocks or ())))

    def block(self, block: Block) -> str:
        match block.kind:
            case "paragraph":
                return self._inlines(block.content).strip()
            case "heading":
                return f"{'#' * min(block.level or 1, 6)} {self._inlines(block.content).strip()}"
            case "list" if items := block.list:
                return self._list(items)
            case "table" if table := block.table:
                return self._table(table)
            case "block_quote":
                label = "[Speaker notes]\n" if self._has_slides else ""
                return label + "> " + self.blocks(block.blocks, "\n").replace("\n", "\n> ")
            case "code_block":
                return f"```{block.lang or ''}\n{block.text}\n```"
            case "math":
                return f"$${block.text}$$"
            case "rule":
                return "---"
            case _:
                return block.text or ""

    def sheet(self, table: Table, sheet: Sheet) -> str:
        """Writes a table with its rows' numbers and its columns' letters. Empty ones are left out."""
        numbers = (number for number in count(1) if number not in sheet.hidden_rows)
        letters = (column_name(number) for number in count(1) if number not in sheet.hidden_columns)
        grid = self._cells(table)
        grid[0][0] = grid[0][0].replace(CORNER, "")
        rows = [[str(number), *row] for row, number in zip(grid, numbers, strict=False) if any(row)]
        if not rows:
            return "[No values]"
        columns = zip(zip(*rows, strict=True), ["", *(next(letters) for _ in grid[0])], strict=True)
        return _table_text(zip(*((letter, *cells) for cells, letter in columns if any(cells)), strict=True))

    def _table(self, table: Table) -> str:
        rows = [row for row in self._cells(table) if any(row)]
        width = max(map(len, rows), default=0)
        return _table_text(row + [""] * (width - len(row)) for row in rows)

    def _cells(self, table: Table) -> list[list[str]]:
        grid = table.grid
        self._quota.spend(ExtractionCap.CELLS, len(grid) * max(map(len, grid), default=0))
        rows = []
        for number, slots in enumerate(grid):
            row = []
            for slot in slots:
                if not (cell := slot.cell):
                    row.append("[merged left]" if slot.origin_row == number else "[merged up]")
                elif blocks := cell.blocks:
                    row.append(self.blocks(blocks, "\n").replace("|", r"\|").replace("\n", "<br>"))
                else:
                    row.append("")
            rows.append(row)
        return rows

    def _list(self, items: List) -> str:
        lines = []
        for number, item in enumerate(items.items, items.start):
            marker = item.marker_label or _marker(items.marker, number)
            lines.append(f"{marker} " + self.blocks(item.blocks, "\n").replace("\n", "\n   "))
        return "\n".join(lines)

    def _inlines(self, inlines: Iterable[Inline] | None) -> str:
        text = ""
        for is_struck, group in groupby(inlines or (), _is_struck):
            run = "".join(map(self._inline, group))
            text += f"~~{run}~~" if is_struck and run.strip() else run
        return text

    def _inline(self, inline: Inline) -> str:
        match inline.kind:
            case "text":
                return inline.text or ""
            case "link":
                text, target = self._inlines(inline.content), inline.target
                is_plain = not target or target.kind == "anchor" or target.value == text
                return text if is_plain or not target else f"[{text}]({target.value})"
            case "image":
                return self._picture_mark(inline)
            case "note_ref":
                return f"[^{self.note_numbers.get(inline.note_id or '', '?')}]"
            case "line_break":
                return "\n"
            case "math":
                return f"${inline.text}$"
            case "checkbox":
                return "☒ " if inline.checked else "☐ "
            case _:
                return ""


def _is_struck(inline: Inline) -> bool:
    return bool((style := inline.style) and style.strike)


def _table_text(rows: Iterable[Iterable[str]]) -> str:
    cells = [list(row) for row in rows]
    if cells:
        cells.insert(1, ["---"] * len(cells[0]))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def _marker(kind: str, number: int) -> str:
    if kind == "bullet":
        return "-"
    if kind == "decimal" or not 0 < number < 4000:
        return f"{number}."
    if kind.endswith("alpha"):
        letters = column_name(number)
    else:
        letters = ""
        for numeral, value in ROMAN.items():
            times, number = divmod(number, value)
            letters += numeral * times
    return f"{letters.upper() if kind.startswith('upper') else letters.lower()}."
