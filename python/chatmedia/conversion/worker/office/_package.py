"""An office file's ZIP package, which is edited before anydoc reads it.

anydoc passes over comments, headers and much else without a word. So the module of each format writes these
into the document's text with a label, or records them as left out.
"""

import io
import posixpath
import re
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote
from zipfile import ZipFile

from lxml import etree  # type: ignore[import-untyped, unused-ignore]

from .._protocol import TooLargeError, UnreadableError
from .._quota import ExtractionCap, Quota

Element: TypeAlias = Any
PAYLOADS = re.compile(r"(^|/)(media|embeddings|Pictures)/(?!.*\.(xml|rels)$)")
# Only these become a line break or a space. Other elements may split a word.
BREAKS = {"p": "\n", "h": "\n", "br": "\n", "line-break": "\n", "tab": " ", "ptab": " ", "s": " "}


class Relation(NamedTuple):
    id: str
    kind: str
    """The last word of its type, such as `image`."""
    part: str


class Sheet(NamedTuple):
    name: str
    hidden_rows: Container[int]
    hidden_columns: Container[int]
    remarks: list[str]
    """Its comments, text boxes, header and footer, each with a label."""
    pictures: list[tuple[str, str]]
    """The cell at which each picture begins, and its part."""


@dataclass
class Findings:
    """What a file has beside the text that anydoc gives."""

    heading: str | None = None
    remarks: list[str] = field(default_factory=list)
    """Labelled lines, which follow the text."""
    left_out: Counter[str] = field(default_factory=Counter)
    """How many there are of each thing, by its noun in the singular."""
    losses: list[str] = field(default_factory=list)
    pictures: list[str] = field(default_factory=list)
    """The parts that are pictures, whether or not anydoc finds them."""
    attachments: list[str] = field(default_factory=list)
    passages: list[str] = field(default_factory=list)
    """Each run of text in the source. Any that anydoc drops is added at the end."""
    sheets: list[Sheet] = field(default_factory=list)


class Package:
    def __init__(self, data: bytes, quota: Quota) -> None:
        self._zip, self.quota = ZipFile(io.BytesIO(data)), quota
        # `zipfile` never unpacks more than the size that an entry declares.
        quota.spend(ExtractionCap.UNPACKED_BYTES, sum(entry.file_size for entry in self._zip.infolist()))
        self.names = {entry.filename: entry.file_size for entry in self._zip.infolist()}
        self._by_lower_case = {name.lower(): name for name in self.names}
        self._edited: dict[str, bytes] = {}

    def read(self, part: str) -> bytes:
        if part not in self.names:
            raise UnreadableError(f"its part {part} is missing")
        return self._zip.read(self._by_lower_case[part.lower()])

    def xml(self, part: str) -> Element:
        """Parses a part strictly. anydoc would skip a damaged one, or read half of it."""
        ExtractionCap.XML_BYTES.check(self.names.get(part, 0))
        data = self.read(part)
        if b"<!ENTITY" in data:
            raise TooLargeError("declares XML entities, which can expand without bound and are not allowed")
        ExtractionCap.XML_NODES.check(data.count(b"<") - data.count(b"</"))
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        try:
            return etree.fromstring(data, parser)
        except etree.XMLSyntaxError as error:
            if "depth" in error.msg:
                raise TooLargeError("has XML that is nested more than 256 levels deep") from None
            raise UnreadableError(f"its part {part} is damaged") from None

    def replace(self, part: str, root: Element) -> None:
        self._edited[part] = etree.tostring(root, encoding="utf-8")

    def relations(self, part: str) -> list[Relation]:
        """The parts that a part refers to. The empty name stands for the package."""
        found = []
        for each in self._references(part):
            if each.get("TargetMode") != "External":
                path = posixpath.join("/", posixpath.dirname(part), each.get("Target", ""))
                kind = each.get("Type", "").rpartition("/")[2]
                found.append(
                    Relation(each.get("Id"), kind, self._found(posixpath.normpath(path).lstrip("/")))
                )
        return found

    def _found(self, part: str) -> str:
        """Office ignores the case of a part's name and anydoc does not, so the part gets this name too."""
        if part not in self.names:
            part = unquote(part)
        if part not in self.names and (stored := self._by_lower_case.get(part.lower())):
            self.names[part] = self.names[stored]
        return part

    def addresses(self, part: str) -> dict[str, str]:
        """What a part refers to outside the package, by id."""
        references = self._references(part)
        return {
            each.get("Id"): each.get("Target") for each in references if each.get("TargetMode") == "External"
        }

    def _references(self, part: str) -> list[Element]:
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        return list(self.xml(listing)) if listing in self.names else []

    def related(self, part: str, *kinds: str) -> list[str]:
        return [relation.part for relation in self.relations(part) if relation.kind in kinds]

    def edited(self) -> bytes:
        """The package with its edits. Pictures are blanked, since anydoc only has to name them."""
        ExtractionCap.UNPACKED_BYTES.check(sum(self.names.values()))
        with ZipFile(file := io.BytesIO(), "w") as copy:
            for name in self.names:
                if PAYLOADS.search(name):
                    copy.writestr(name, b"\0")
                else:
                    copy.writestr(name, self._edited.get(name) or self.read(name))
        return file.getvalue()


def local_name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def attribute(element: Element, name: str) -> str:
    """Reads an attribute in any namespace, since the strict formats have namespaces of their own."""
    return next((str(value) for key, value in element.items() if key.rpartition("}")[2] == name), "")


def sibling_tag(element: Element, name: str) -> str:
    """The tag of this name in the element's namespace."""
    return str(element.tag).removesuffix(local_name(element)) + name


def added(parent: Element, *path: str, text: str | None = None) -> Element:
    """Appends a chain of elements in the parent's namespace, and returns the outermost."""
    inner = parent
    for name in path:
        inner = etree.SubElement(inner, sibling_tag(parent, name))
    inner.text = text
    return parent[-1]


def text_of(element: Element) -> str:
    """Joins the element's paragraphs into one line."""
    lines = "".join(_pieces(element)).splitlines()
    return " / ".join(line.strip() for line in lines if line.strip())


def _pieces(element: Element) -> Iterator[str]:
    name = local_name(element)
    is_prose = "opendocument:xmlns:text" in str(element.tag)
    if name == "Fallback":
        return
    yield BREAKS.get(name, "")
    if is_prose or name in ("t", "text"):
        yield element.text or ""
    for child in element:
        yield from _pieces(child)
        if is_prose:
            yield child.tail or ""


def comment(text: str, author: str | None, place: str = "") -> str:
    return f"[Comment{f' on {place}' if place else ''}{f' by {author}' if author else ''}: {text}]"
