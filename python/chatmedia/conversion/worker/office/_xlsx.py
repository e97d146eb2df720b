"""Finds what anydoc would drop of a workbook, and writes out the formulas that have no result."""

import re
from collections.abc import Iterator
from itertools import count
from string import digits

from .._protocol import UnreadableError
from .._quota import ExtractionCap
from ._openxml import survey
from ._package import Element, Findings, Package, Sheet, added, attribute, comment, text_of

ON = ("1", "true")
MAX_COLUMNS = 16_384
# anydoc begins a table at its first value. With this in the corner, each cell's address can be counted.
CORNER = "\ue000"
# These set a header's section, font, size, colour and style, or stand for a field such as the page number.
HEADER_CODES = re.compile(r'&(?:"[^"]*"|\d+|K[\dA-Fa-f+-]{6}|[A-Z])|&(&)')


def prepare(package: Package, main: str, findings: Findings) -> None:
    relations = {relation.id: relation for relation in package.relations(main)}
    people = {
        person.get("id"): person.get("displayName")
        for part in package.related(main, "person")
        for person in package.xml(part)
    }
    sizes = {
        str(at): sum(len(text.text or "") for text in string.iter("{*}t"))
        for part in package.related(main, "sharedStrings")
        if part in package.names
        for at, string in enumerate(package.xml(part))
    }
    hidden, text_size = {}, 0
    book = package.xml(main)
    is_stale = any(each.get("fullCalcOnLoad") in ON for each in book.iterfind("{*}calcPr"))
    for entry in book.iterfind("{*}sheets/{*}sheet"):
        name, relation = entry.get("name", ""), relations.get(attribute(entry, "id"))
        if entry.get("state") in ("hidden", "veryHidden"):
            hidden[name] = relation.part if relation else ""
        elif relation and relation.kind == "worksheet":
            root = package.xml(relation.part)
            # anydoc needs about 2 kB for each value, so they are counted before it starts.
            package.quota.spend(ExtractionCap.VALUES, int(root.xpath("count(*/*/*[local-name() = 'c'][*])")))
            # One long string can stand in a million cells, and anydoc would copy it into each.
            text_size += _shared_text_size(root, sizes)
            ExtractionCap.TEXT_BYTES.check(text_size)
            sheet = Sheet(name, *_hidden_rows_and_columns(root, findings), [], [])
            _spell_out_formulas(root.find("{*}sheetData"), is_stale, findings)
            _mark_corner(root.find("{*}sheetData"), sheet)
            package.replace(relation.part, root)
            sheet.remarks.extend(_comments(package, relation.part, people))
            sheet.remarks.extend(_headers_and_links(package, relation.part, root))
            for drawing in package.related(relation.part, "drawing"):
                _survey_drawing(package, drawing, sheet)
            findings.sheets.append(sheet)
        elif not relation or relation.kind != "chartsheet":
            findings.left_out["macro or dialog sheet"] += 1
    findings.losses += [f'has the hidden sheet "{name}", which was left out' for name in hidden]
    survey(package, main, findings, hidden.values())


def _shared_text_size(root: Element, sizes: dict[str, int]) -> int:
    try:
        return sum(
            sizes[value.text.strip()]
            for value in root.iter("{*}v")
            if value.text and value.getparent().get("t") == "s"
        )
    except KeyError:
        raise UnreadableError("the text of some cells is missing") from None


def _hidden_rows_and_columns(root: Element, findings: Findings) -> tuple[set[int], set[int]]:
    rows, columns, number = set(), set[int](), 0
    for row in root.find("{*}sheetData"):
        number = int(row.get("r", number + 1))
        if row.get("hidden") in ON:
            rows.add(number)
            findings.left_out["hidden row"] += any(len(cell) for cell in row)
    for column in root.findall("{*}cols/{*}col")[:MAX_COLUMNS]:
        if column.get("hidden") in ON:
            columns.update(range(int(column.get("min")), min(int(column.get("max")), MAX_COLUMNS) + 1))
    if columns:
        used = {cell.get("r", "").rstrip(digits) for cell in root.iter("{*}c") if len(cell)}
        # A cell need not state its address.
        findings.left_out["hidden column"] += sum("" in used or column_name(at) in used for at in columns)
    return rows, columns


def _mark_corner(cells: Element, sheet: Sheet) -> None:
    top = next(at for at in count(1) if at not in sheet.hidden_rows)
    left = next(at for at in count(1) if at not in sheet.hidden_columns)
    if len(cells) and not cells[0].get("r"):
        cells[0].set("r", "1")
    corner = added(cells, "row", "c", "is", "t", text=CORNER)
    corner[0].attrib.update({"r": f"{column_name(left)}{top}", "t": "inlineStr"})
    # A value that comes later takes its place.
    cells.insert(0, corner)


def _headers_and_links(package: Package, part: str, root: Element) -> Iterator[str]:
    for line in root.iterfind("{*}headerFooter/*"):
        if words := HEADER_CODES.sub(lambda code: code[1] or " ", line.text or "").split():
            yield f"[{'Header' if line.tag.endswith('Header') else 'Footer'}: {' '.join(words)}]"
    addresses = package.addresses(part)
    for link in root.iterfind("{*}hyperlinks/{*}hyperlink"):
        if address := addresses.get(attribute(link, "id")):
            yield f"[Link in {link.get('ref')}: {address}]"


def _spell_out_formulas(cells: Element, is_stale: bool, findings: Findings) -> None:
    """Writes each formula that has no saved result into its cell, which anydoc would show as empty."""
    formulas = [(formula, formula.getparent()) for formula in cells.iter("{*}f")]
    # XlsxWriter saves 0 as the result of every formula, and asks Excel to calculate them on opening.
    if is_stale and formulas and all(cell.findtext("{*}v") == "0" for _, cell in formulas):
        findings.losses.append(
            "has 0 as the saved result of each formula in a sheet, so they may never have been calculated"
        )
        label = "saved result 0"
    else:
        formulas = [
            (formula, cell)
            for formula, cell in formulas
            if not cell.findtext("{*}v") and (cell.get("t") != "str" or cell.find("{*}v") is None)
        ]
        findings.left_out["uncalculated formula result"] += len(formulas)
        label = "not calculated"
    for formula, cell in formulas:
        cell[:] = []
        cell.set("t", "inlineStr")
        added(cell, "is", "t", text=f"[{f'={formula.text}' if formula.text else 'formula'}, {label}]")


def _comments(package: Package, sheet: str, people: dict[str, str]) -> list[str]:
    threads = [each for part in package.related(sheet, "threadedComment") for each in package.xml(part)]
    found = [comment(text_of(each), people.get(each.get("personId")), each.get("ref")) for each in threads]
    # Excel repeats each thread as a note, for its older versions.
    threaded = {each.get("ref") for each in threads}
    for root in map(package.xml, package.related(sheet, "comments")):
        authors = {str(at): author.text for at, author in enumerate(root.iter("{*}author"))}
        for note in root.iter("{*}comment"):
            if note.get("ref") not in threaded:
                found.append(comment(text_of(note), authors.get(note.get("authorId")), note.get("ref")))
    return found


def _survey_drawing(package: Package, part: str, sheet: Sheet) -> None:
    targets = {relation.id: relation.part for relation in package.relations(part)}
    for anchor in package.xml(part):
        column, row = anchor.findtext(".//{*}from/{*}col"), anchor.findtext(".//{*}from/{*}row")
        cell = f"{column_name(int(column) + 1)}{int(row) + 1}" if column and row else ""
        for text in filter(None, map(text_of, anchor.iter("{*}txBody"))):
            sheet.remarks.append(f"[Text box{f' at {cell}' if cell else ''}: {text}]")
        for picture in anchor.iter("{*}blip"):
            if target := targets.get(attribute(picture, "embed")):
                sheet.pictures.append((cell, target))


def column_name(number: int) -> str:
    before, letter = divmod(max(number, 1) - 1, 26)
    return (column_name(before) if before else "") + chr(ord("A") + letter)
