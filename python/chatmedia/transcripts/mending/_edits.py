"""The edits to one record that carry out a fix, in the shape of the block that it finds."""

from collections.abc import Callable
from typing import Any

from ...media import Media
from ...messages import MediaPart, Message
from ...providers._limits import is_label_of, label_for
from ...providers._list_formats import format_of
from .._blocks import as_json
from .._export import export
from ._faults import is_misplaced
from ._pieces import JsonPath, Piece, Splice
from ._places import Flaw, Place, Thinking

THINKING_NOTE = "[Earlier thinking was removed.]"
_EMPTY_NOTE = "[No content.]"
_ORPHAN_NOTE = "[The result of an earlier call of a tool:]"
# These say something about a block's position, and not about its media.
_CARRIED_OVER = ("cache_control", "thoughtSignature", "thought_signature")
_FORMATS_OF_ITEMS = ("codex", "openai-responses")


class Edits:
    def __init__(self, piece: Piece) -> None:
        self.piece = piece
        self.splices: list[Splice] = []
        self.removed: set[JsonPath] = set()

    def add(self, other: "Edits") -> None:
        self.splices += other.splices
        self.removed |= other.removed

    def all(self) -> list[Splice]:
        return [*self.splices, *self.piece.removing(self.removed)]

    def put_media(self, place: Place, media: Media, base64_of: Callable[[Media], str]) -> None:
        """Puts media into a block. If the data is right already, only the label changes."""
        slot, block = place.slot, self.piece.at(place.path)
        if place.use != "copy" and is_misplaced(place, media.kind):
            [message] = export(
                [Message("user", [MediaPart(media)])], format_of({}, [{"content": [block]}], None)
            )
            self._replace(place.path, message["content"][-1] | _carried_over(block))
            return
        if slot.label and not is_label_of(self.piece.at((*place.path, *slot.label)), media):
            self._replace(
                (*place.path, *slot.label),
                label_for(media, is_short=slot.label[-1] == "format" and media.kind == "audio"),
            )
        is_uri = place.is_uri if slot.needs_uri is None else slot.needs_uri
        is_right = media is place.content.media and place.is_standard and is_uri == place.is_uri
        if not is_right or (is_uri and not is_label_of(place.label or "", media)):
            header = f"data:{media.mime_type};base64," if is_uri else ""
            self._replace((*place.path, *slot.data), header + base64_of(media))

    def put_note(self, place: Place, note: str) -> None:
        path, slot, block = place.path, place.slot, self.piece.at(place.path)
        is_item = _is_item(path)
        if is_item and path[-2:-1] == ("images",):
            self.removed.add(path)
        elif not slot.data or (place.use == "copy" and not is_item):
            # The tool reads this copy only to draw its screen, and expects the members to be there.
            self._replace((*path, *slot.data), "")
        elif slot.type == "image_generation_call":
            content = [{"type": "output_text", "text": note, "annotations": []}]
            self._replace(path, {"type": "message", "role": "assistant", "content": content})
        elif path[-3:-2] in (("functionResponse",), ("function_response",)) and _is_item(path[:-3]):
            # A function's response has no place for text among its parts, so the note follows it.
            self.removed.add(path)
            self.splices.append(self.piece.appending(path[:-4], {"text": note}))
        else:
            typed = {"type": self._text_type(place)} if slot.type else {}
            self._replace(path, typed | {"text": note} | _carried_over(block))

    def drop_thinking(self, thinking: Thinking) -> None:
        self._drop(thinking.path, THINKING_NOTE)

    def repair(self, flaw: Flaw) -> None:
        if flaw.fault == "orphaned":
            self._unwrap_result(flaw.path)
        elif _is_item(flaw.path):
            self._drop(flaw.path, _EMPTY_NOTE)
        else:
            self._replace(flaw.path, _EMPTY_NOTE)

    def _unwrap_result(self, path: JsonPath) -> None:
        """Turns a result into plain blocks. Those in it stay where they are, since they may be edited too."""
        content, inner = self.piece.at(path).get("content"), (*path, "content")
        note = {"type": "text", "text": _ORPHAN_NOTE}
        if not (content and isinstance(content, list)):
            note["text"] += f"\n{content}" if content else ""
            self._replace(path, note)
            return
        start, end = self.piece.span(path)
        first, last = self.piece.span((*inner, 0)), self.piece.span((*inner, len(content) - 1))
        self.splices += [Splice(start, first.start, f"{as_json(note)},"), Splice(last.end, end, "")]
        for number, block in enumerate(content):
            if not isinstance(block, dict) or block.get("type") not in ("text", "image", "document"):
                self._replace((*inner, number), {"type": "text", "text": as_json(block)})

    def _drop(self, path: JsonPath, note: str) -> None:
        """Removes a block. The last one of a message becomes a note, since a message must not be empty."""
        parent = path[:-1]
        others = ((*parent, index) for index in range(len(self.piece.at(parent))))
        if any(other != path and other not in self.removed for other in others):
            self.removed.add(path)
        else:
            self._replace(path, {"type": "text", "text": note})

    def _text_type(self, place: Place) -> str:
        kind = place.slot.type
        if kind not in ("input_image", "input_file") and not (
            kind == "input_audio" and place.format in _FORMATS_OF_ITEMS
        ):
            return "text"
        message = self.piece.at(place.path[:-2])
        return (
            "output_text"
            if isinstance(message, dict) and message.get("role") == "assistant"
            else "input_text"
        )

    def _replace(self, path: JsonPath, value: Any) -> None:
        self.splices.append(self.piece.replacing(path, value))


def _is_item(path: JsonPath) -> bool:
    return bool(path) and isinstance(path[-1], int)


def _carried_over(block: dict[str, Any]) -> dict[str, Any]:
    return {name: block[name] for name in _CARRIED_OVER if block.get(name)}
