"""Puts a page's annotations into words: the fields of a form, notes, marks on text, and attached files."""

import ctypes
import html
import re
from typing import Any, NamedTuple

import pypdfium2  # type: ignore[import-untyped, unused-ignore]

from ._layout import Box

raw: Any = pypdfium2.raw

MARKS = {
    raw.FPDF_ANNOT_HIGHLIGHT: "Highlight",
    raw.FPDF_ANNOT_UNDERLINE: "Underline",
    raw.FPDF_ANNOT_SQUIGGLY: "Underline",
    raw.FPDF_ANNOT_STRIKEOUT: "Strikeout",
}
NOTES = {raw.FPDF_ANNOT_CARET: "Insertion", raw.FPDF_ANNOT_STAMP: "Stamp", raw.FPDF_ANNOT_INK: "Pen drawing"}
PLAYERS = (
    raw.FPDF_ANNOT_SOUND,
    raw.FPDF_ANNOT_MOVIE,
    raw.FPDF_ANNOT_SCREEN,
    raw.FPDF_ANNOT_THREED,
    raw.FPDF_ANNOT_RICHMEDIA,
)
UNSEEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
PASSWORD = 1 << 13
MAX_MARKED_LINES = 100


class Note(NamedTuple):
    kind: str
    author: str
    text: str
    marked: list[Box]

    def in_words(self, marked_text: str) -> str:
        of = f' of "{marked_text}"' if marked_text else ""
        by = f" by {self.author}" if self.author else ""
        return f"[{self.kind}{of}{by}{f': {self.text}' if self.text else ''}]"


class Annotations:
    """Reads a page's annotations, and hides those whose text it has, so that flattening does not repeat it."""

    def __init__(self, page: Any, form: Any) -> None:
        self._form = form
        self.fields: list[tuple[str, Box]] = []
        """Text that belongs at a place on the page."""
        self.notes: list[Note] = []
        self.files: list[str] = []
        self.has_fields = self.has_drawing = self.needs_flattening = False
        for index in range(raw.FPDFPage_GetAnnotCount(page)):
            if not (annotation := raw.FPDFPage_GetAnnot(page, index)):
                continue
            if raw.FPDFAnnot_GetFlags(annotation) & UNSEEN or self._read(annotation):
                raw.FPDFAnnot_SetFlags(annotation, raw.FPDF_ANNOT_FLAG_HIDDEN)
            else:
                self.needs_flattening = True
            raw.FPDFPage_CloseAnnot(annotation)

    def _read(self, annotation: Any) -> bool:
        """Records what an annotation says. Returns False if its appearance may hold further text."""
        subtype = raw.FPDFAnnot_GetSubtype(annotation)
        if subtype in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
            return True
        if subtype == raw.FPDF_ANNOT_WIDGET:
            self.has_fields = True
            return self._read_field(annotation)
        rich_text = re.sub(r"<[^<>]*>", " ", _entry(annotation, b"RC"))
        text = _entry(annotation, b"Contents") or " ".join(html.unescape(rich_text).split())
        if subtype == raw.FPDF_ANNOT_FREETEXT:
            if text:
                self.fields.append((f"[Added text: {text}]", _box(annotation)))
            return bool(text)
        if subtype == raw.FPDF_ANNOT_FILEATTACHMENT:
            self.files.append(file_name(raw.FPDFAnnot_GetFileAttachment(annotation)))
        elif subtype in PLAYERS:
            self.files.append("a sound, a video or a 3D model")
        self.has_drawing |= subtype in (raw.FPDF_ANNOT_INK, raw.FPDF_ANNOT_STAMP)
        if subtype == raw.FPDF_ANNOT_STAMP and not text and not _shows_text(annotation):
            text = _entry(annotation, b"Name")
        if text or subtype in MARKS or subtype == raw.FPDF_ANNOT_INK:
            kind = MARKS.get(subtype) or NOTES.get(subtype, "Note")
            marked = _marked(annotation) if subtype in MARKS else []
            self.notes.append(Note(kind, _entry(annotation, b"T"), text, marked))
        return subtype not in (raw.FPDF_ANNOT_STAMP, raw.FPDF_ANNOT_WATERMARK)

    def _read_field(self, widget: Any) -> bool:
        def of_field(function: Any) -> str:
            return _string(function, self._form, widget)

        kind = raw.FPDFAnnot_GetFormFieldType(self._form, widget)
        if kind == raw.FPDF_FORMFIELD_PUSHBUTTON:
            return True
        # A tool that merges PDFs may keep the widgets and drop the form that lists them.
        is_orphan = kind < 0
        name = of_field(raw.FPDFAnnot_GetFormFieldName) or _entry(widget, b"T")
        label = of_field(raw.FPDFAnnot_GetFormFieldAlternateName) or _entry(widget, b"TU") or _short(name)
        value = of_field(raw.FPDFAnnot_GetFormFieldValue) or _entry(widget, b"V")
        state, is_complete = _entry(widget, b"AS"), True
        if kind == raw.FPDF_FORMFIELD_RADIOBUTTON:
            choice = of_field(raw.FPDFAnnot_GetFormFieldExportValue)
            is_on = state != "Off" if state else value == choice
            value = f"{choice}, {'selected' if is_on else 'not selected'}"
        elif kind == raw.FPDF_FORMFIELD_CHECKBOX or (is_orphan and state):
            value = "not ticked" if (state or value) in ("", "Off") else "ticked"
        elif kind == raw.FPDF_FORMFIELD_SIGNATURE:
            value, is_complete = "signature field", False
        elif kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
            value = ", ".join(self._chosen(widget)) or value
        elif value and not is_orphan and raw.FPDFAnnot_GetFormFieldFlags(self._form, widget) & PASSWORD:
            value = "a hidden password"
        if not value and _shows_text(widget):
            return False
        self.fields.append((f"[{label or 'Field'}: {value or 'empty'}]", _box(widget)))
        return is_complete

    def _chosen(self, widget: Any) -> list[str]:
        """The options as they are shown. The field's value may be a code."""
        return [
            _string(raw.FPDFAnnot_GetOptionLabel, self._form, widget, index)
            for index in range(raw.FPDFAnnot_GetOptionCount(self._form, widget))
            if raw.FPDFAnnot_IsOptionSelected(self._form, widget, index)
        ]


def file_name(attachment: Any) -> str:
    return _string(raw.FPDFAttachment_GetName, attachment) or "a file without a name"


def _string(function: Any, *arguments: object) -> str:
    """Calls one of PDFium's functions that fill a buffer with UTF-16, and puts the result on one line."""
    size = function(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    function(*arguments, buffer, size)
    return " ".join(bytes(buffer).decode("utf-16-le", "replace").replace("\0", " ").split())


def _entry(annotation: Any, key: bytes) -> str:
    return _string(raw.FPDFAnnot_GetStringValue, annotation, key)


def _short(name: str) -> str:
    """Drops the path from a generated name, such as `form1[0].Page1[0].City[0]`."""
    return name.rpartition("].")[2].removesuffix("[0]")


def _shows_text(annotation: Any) -> bool:
    appearance = _string(raw.FPDFAnnot_GetAP, annotation, raw.FPDF_ANNOT_APPEARANCEMODE_NORMAL)
    return bool(re.search(r"[^(<\[\s] ?[)>\]] ?T[jJ]", appearance))


def _box(annotation: Any) -> Box:
    raw.FPDFAnnot_GetRect(annotation, rect := raw.FS_RECTF())
    return _around([rect.left, rect.right], [rect.bottom, rect.top])


def _around(xs: list[float], ys: list[float]) -> Box:
    return min(xs), min(ys), max(xs), max(ys)


def _marked(annotation: Any) -> list[Box]:
    boxes = []
    for index in range(min(raw.FPDFAnnot_CountAttachmentPoints(annotation), MAX_MARKED_LINES)):
        raw.FPDFAnnot_GetAttachmentPoints(annotation, index, quad := raw.FS_QUADPOINTSF())
        boxes.append(_around([quad.x1, quad.x2, quad.x3, quad.x4], [quad.y1, quad.y2, quad.y3, quad.y4]))
    return [_inner(box) for box in boxes or [_box(annotation)]]


def _inner(box: Box) -> Box:
    """Shrinks a mark, which often touches the characters around it."""
    left, bottom, right, top = box
    inset = min(right - left, top - bottom) / 6
    return left + inset, bottom + inset, right - inset, top - inset
