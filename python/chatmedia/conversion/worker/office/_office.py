"""Reads an office file with anydoc, and adds or names what anydoc leaves out."""

import io
import posixpath
import re
from collections.abc import Iterator
from typing import IO

import anydoc
import olefile  # type: ignore[import-untyped, unused-ignore]

from ...._common.units import counted
from .._contents import Content, InnerFile, Picture, Refusal, Text, Unread, joined, whole
from .._protocol import TooLargeError, UnreadableError
from .._quota import ExtractionCap, Quota
from ..mail import _outlook
from . import _docx, _opendocument, _pptx, _rtf, _xlsx
from ._markdown import Writer
from ._package import Findings, Package

PROTECTED = Refusal("is protected by a password or by DRM; save a copy without that")
OPEN_XML = {"docx": _docx.prepare, "pptx": _pptx.prepare, "xlsx": _xlsx.prepare}
# Nothing tells us whether a binary file has any of these.
BINARY_GAPS = {
    "doc": "comments, headers, footers, text boxes, floating pictures, charts and objects are left out, "
    "and hidden text and tracked deletions read as ordinary text",
    "ppt": "comments, footers, charts and objects are left out, tables read as plain text, "
    "and hidden slides are not marked",
    "xlsx": "hidden sheets, rows and columns, comments, headers, text boxes, pictures and charts are left out, "
    "and formulas without a saved result read as empty",
}
LIBRARY_LIMITS = {
    "max_entry_bytes": ExtractionCap.XML_BYTES,
    "max_total_bytes": ExtractionCap.UNPACKED_BYTES,
    "max_xml_nodes": ExtractionCap.XML_NODES,
    "max_grid_slots": ExtractionCap.CELLS,
    "max_expansion": ExtractionCap.CELLS,
    "max_expansion_text_bytes": ExtractionCap.TEXT_BYTES,
}


def contents(file: IO[bytes], quota: Quota, depth: int) -> Iterator[Content | Quota]:
    """Gives the contents and then the quota, or nothing if the file is of another kind."""
    data = whole(file)
    compound_file = olefile.OleFileIO(io.BytesIO(data)) if data.startswith(olefile.MAGIC) else None
    try:
        if compound_file and compound_file.exists("EncryptedPackage"):
            yield PROTECTED
        elif compound_file and compound_file.exists(_outlook.PROPERTIES):
            yield from _outlook.contents(compound_file, quota, depth)
            yield quota
        elif format := anydoc.format_from_bytes(data):
            yield from joined(_Reader(quota, format).contents(data))
            yield quota
    except anydoc.EncryptedError:
        yield PROTECTED
    except anydoc.ResourceLimitError as error:
        limit = LIBRARY_LIMITS.get(error.limit)
        raise TooLargeError(limit.cause if limit else f"is too complex ({error})") from None


class _Reader:
    def __init__(self, quota: Quota, format: anydoc.Format) -> None:
        self._quota, self._format = quota, format
        self._findings = Findings()
        self._package: Package | None = None
        self._assets: list[anydoc.Asset] = []
        self._numbers: dict[bytes, int] = {}
        self._asset_numbers: dict[int, int | None] = {}
        self._waiting: list[Picture] = []
        self._expected_pictures = 0
        self._texts: list[str] = []

    def contents(self, data: bytes) -> Iterator[Content]:
        document = anydoc.to_document(self._prepared(data), self._format)
        self._assets = document.assets
        findings = self._findings
        writer = Writer(document, self._quota, self._picture_mark, self._format in ("ppt", "pptx", "odp"))
        for text in self._body(document, writer):
            yield from self._with_pictures(text)
        for note in document.notes:
            yield from self._with_pictures(f"[^{writer.note_numbers[note.id]}]: {writer.blocks(note.blocks)}")
        for remark in dict.fromkeys(findings.remarks):
            yield from self._with_pictures(remark)
        if dropped := self._dropped_passages():
            yield from self._with_pictures("[Text from elsewhere in the file]\n" + "\n".join(dropped))
        findings.left_out["picture"] += max(self._expected_pictures, 0)
        for picture in self._all_pictures():
            if picture not in self._numbers:
                yield from self._with_pictures(
                    f"[Picture {self._number(picture)}, from elsewhere in the file]"
                )
        if self._package:
            for part in findings.attachments:
                self._quota.spend(ExtractionCap.PARTS, 1)
                yield InnerFile(posixpath.basename(part), self._package.read(part))
        yield from map(Unread, dict.fromkeys(findings.losses))
        if things := [counted(number, noun) for noun, number in sorted(findings.left_out.items()) if number]:
            yield Unread(f"was read without {', '.join(things)}")

    def _prepared(self, data: bytes) -> bytes:
        format, findings = self._format, self._findings
        if format == "rtf":
            data, self._expected_pictures = _rtf.prepared(data, findings)
            return data
        if data.startswith(b"PK"):
            package = Package(data, self._quota)
            if _is_encrypted(package):
                raise anydoc.EncryptedError
            if format == "epub":
                return data
            if format not in OPEN_XML:
                self._package = package
                _opendocument.prepare(package, findings)
                return package.edited()
            if not (main := package.related("", "officeDocument")):
                raise UnreadableError("it names no main part")
            if not main[0].endswith(".bin"):
                self._package = package
                OPEN_XML[format](package, main[0], findings)
                return package.edited()
        newer = format.removesuffix("x") + "x"
        findings.losses.append(f"is in a binary format, so any {BINARY_GAPS[format]}; save it as .{newer}")
        return data

    def _body(self, document: anydoc.Document, writer: Writer) -> Iterator[str]:
        if self._findings.heading:
            yield f"## {self._findings.heading}"
        if not self._findings.sheets:
            yield from (text for text in map(writer.block, document.blocks) if text not in _rtf.EMPTY_AREAS)
            return
        tables = [table for block in document.blocks if (table := block.table)]
        if len(tables) != len(self._findings.sheets):
            raise UnreadableError("one of its sheets is damaged")
        for table, sheet in zip(tables, self._findings.sheets, strict=True):
            yield from (f"## {sheet.name}", writer.sheet(table, sheet), "\n".join(sheet.remarks))
            for cell, part in sheet.pictures:
                if self._package and part in self._package.names:
                    yield f"[Picture {self._number(self._package.read(part))}{f', at {cell}' if cell else ''}]"

    def _with_pictures(self, text: str) -> Iterator[Content]:
        """Gives a block of text, and then the pictures that it is the first to show."""
        if text:
            self._quota.spend(ExtractionCap.TEXT_BYTES, len(text.encode()))
            self._texts.append(text)
            yield Text(text)
        yield from self._waiting
        self._waiting = []

    def _picture_mark(self, inline: anydoc.Inline) -> str:
        # Office describes a pasted picture by its path, which nobody sees and which names the user.
        alt = f": {inline.alt}" if inline.alt and not re.match(r"[A-Z]:\\", inline.alt) else ""
        source = inline.source
        self._expected_pictures -= 1
        if not source or source.asset_id is None:
            if source and source.url:
                self._findings.left_out["linked picture"] += 1
            return f"[Drawing that is not shown{alt}]"
        if source.asset_id not in self._asset_numbers:
            picture = self._picture(self._assets[source.asset_id])
            self._asset_numbers[source.asset_id] = self._number(picture) if picture else None
        number = self._asset_numbers[source.asset_id]
        return f"[Picture {number}{alt}]" if number else f"[{inline.alt or 'Embedded object'}]"

    def _picture(self, asset: anydoc.Asset) -> bytes | None:
        if "ole-object" in asset.media_type:
            return None
        return self._package.read(asset.origin_part) if self._package else asset.data

    def _all_pictures(self) -> Iterator[bytes]:
        if not self._package:
            yield from filter(None, map(self._picture, self._assets))
            return
        for part in dict.fromkeys(self._findings.pictures):
            if part in self._package.names:
                yield self._package.read(part)
            else:
                self._findings.left_out["missing picture"] += 1

    def _number(self, picture: bytes) -> int:
        if picture not in self._numbers:
            self._quota.spend(ExtractionCap.PARTS, 1)
            self._numbers[picture] = len(self._numbers) + 1
            self._waiting.append(Picture(len(self._numbers), picture))
        return self._numbers[picture]

    def _dropped_passages(self) -> list[str]:
        """Finds the source's text that is not in the result, such as that of a shape which anydoc passes over."""
        if not self._findings.passages:
            return []
        written, at, dropped = _letters("".join(self._texts).replace("<br>", "")), 0, []
        for passage in dict.fromkeys(self._findings.passages):
            letters = _letters(passage.replace("<br>", ""))
            # The passages are nearly in order, so a search from the last one ends soon.
            if (found := written.find(letters, at)) >= 0 or (found := written.rfind(letters)) >= 0:
                at = found
            else:
                dropped.append(passage)
        return dropped


def _letters(text: str) -> str:
    return re.sub(r"\W+", "", text)


def _is_encrypted(package: Package) -> bool:
    if "META-INF/manifest.xml" in package.names:
        return package.xml("META-INF/manifest.xml").find(".//{*}encryption-data") is not None
    if "META-INF/encryption.xml" not in package.names:
        return False
    # A book without DRM may still scramble its fonts.
    references = package.xml("META-INF/encryption.xml").iter("{*}CipherReference")
    return any(each.get("URI", "").endswith(("html", "htm", "xml")) for each in references)
