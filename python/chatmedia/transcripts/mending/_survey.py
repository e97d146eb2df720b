"""Finds out what a tool would send next, and where in its log each attachment stands.

The format's own reader decides what is sent. It gets records in which a short token stands for each attachment,
thinking block and long text. The tokens lead back to their places, and they keep the text out of memory.
"""

import hashlib
import json
import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ...conversion._original import CONVERTIBLE_IMAGES
from ...errors import MediaRejectedError
from ...media import sniff
from ...messages import Part, TextPart, ToolCallPart, ToolResultPart
from .._blocks import as_json
from .._conversation import Conversation
from .._entries import Entry, UncheckedMedia
from .._log import Log, Record
from .._payloads import decoded, split_uri
from ..readers import api, claude_code, codex
from ._pieces import JsonPath, Piece, pieces, value_at
from ._places import Content, Flaw, Place, Slot, Thinking, slot_in

_LONG_TEXT = 120
# The readers know a command or a tool's context by this many characters at the start of its text.
_KEPT_START = 40
# The JSON around a part of a message takes about this many bytes.
_PART_BYTES = 80
_SNIFFED_SYMBOLS = 4096
_IDS = ("uuid", "parentUuid", "logicalParentUuid", "sessionId", "ordinal")


@dataclass
class Request:
    """What one conversation would send next."""

    conversation: str
    items: list[Place | Thinking | Flaw] = field(default_factory=list)
    text_bytes: int = 0

    @property
    def places(self) -> list[Place]:
        return [item for item in self.items if isinstance(item, Place)]

    @property
    def flaws(self) -> list[Flaw]:
        return [item for item in self.items if isinstance(item, Flaw)]


class Survey:
    """The requests that a log would lead to, and the place of each of its attachments."""

    def __init__(self, log: Log, reader: Any) -> None:
        self.log, self.reader = log, reader
        self.format: str | None = None
        self.keeps_lengths = False
        """Whether other files hold byte offsets into this log."""
        self.gaps: list[str] = []
        """What could not be read of the thread's other files."""
        self._tag = f"payload-{secrets.token_hex(6)}"
        self._tokens = re.compile(rf"{self._tag}(?:#(?P<item>\d+)|\+(?P<size>\d+));")
        self._items: list[Place | Thinking] = []
        self._suspects: dict[str, Flaw] = {}
        """The blank texts and the results of tools, by their tokens."""
        self._contents: dict[bytes, Content] = {}
        self._structure = hashlib.sha256()
        self.requests = [self._request(each) for each in self._conversations()]
        self.places = [item for item in self._items if isinstance(item, Place)]
        self.structure = self._structure.digest()
        """A hash of the ids, parents and call pairs, which mending must not change."""

    def _conversations(self) -> Iterator[Conversation]:
        records = self._records(self.log)
        if self.reader is codex:
            return codex.read_thread(self.log, records, self._records, self.gaps)
        if self.reader is claude_code:
            return claude_code.read_alone(self.log, records)
        return api.read(self.log, records, None)

    def _records(self, log: Log) -> Iterator[Record]:
        self.keeps_lengths |= log is not self.log
        for number, piece in enumerate(pieces(log)):
            self._structure.update(b"+" if piece.root else b"-")
            if not piece.root:
                continue
            if isinstance(record := piece.value, dict):
                self._structure.update(ascii([record.get(name) for name in _IDS]).encode())
                meta = record.get("payload") if record.get("type") == "session_meta" else None
                meta = meta if isinstance(meta, dict) else {}
                self.keeps_lengths |= bool(meta.get("history_base"))
                is_numbered = "ordinal" in record and "payload" in record
                self.keeps_lengths |= is_numbered or meta.get("history_mode") == "paginated"
            try:
                yield Record(piece.line, self._with_tokens(piece.value, (), number, piece))
            except RecursionError:
                log.skipped.add(piece.line)

    def _with_tokens(self, value: Any, path: JsonPath, number: int, piece: Piece) -> Any:
        if isinstance(value, str):
            return self._text(value, path, number, piece)
        if isinstance(value, list):
            return [self._with_tokens(each, (*path, n), number, piece) for n, each in enumerate(value)]
        if not isinstance(value, dict):
            return value
        if slot := slot_in(value):
            token = self._token(self._place(number, piece, path, slot))
            return _with_member(value, slot.data, token)
        if value.get("type") in ("thinking", "redacted_thinking") and path and isinstance(path[-1], int):
            return {"type": "thinking", "thinking": self._token(Thinking(number, path, len(as_json(value))))}
        block = {key: self._with_tokens(each, (*path, key), number, piece) for key, each in value.items()}
        is_in_message = self.reader is claude_code and "message" in path[:2]
        return self._with_suspect(block, path, number, piece) if is_in_message else block

    def _with_suspect(
        self, block: dict[str, Any], path: JsonPath, number: int, piece: Piece
    ) -> dict[str, Any]:
        """Puts a token into a block that may be a flaw. Whether it is one depends on what else is sent."""
        token, content = f"{self._tag}?{len(self._suspects)};", block.get("content")
        if path[-1] == "message" and isinstance(content, str) and not content.strip():
            self._suspects[token] = Flaw(number, piece.line_of(path), (*path, "content"), "empty")
            return block | {"content": token}
        if path[-2:-1] != ("content",) or "input" in path:
            return block
        if block.get("type") == "tool_result":
            self._suspects[token] = Flaw(number, piece.line_of(path), path, "orphaned")
            return block | {"content": [token, *(content if isinstance(content, list) else [content])]}
        if block.get("type") == "text" and block.get("text") == "":
            self._suspects[token] = Flaw(number, piece.line_of(path), path, "empty")
            return block | {"text": token}
        return block

    def _text(self, text: str, path: JsonPath, number: int, piece: Piece) -> str:
        # These members hold a tool's copies of its attachments, which may be too short or too damaged for a mark.
        is_named = path[-1:] == ("base64",) or path[-2:-1] == ("images",) or path == ("payload", "result")
        if is_named or piece.log._marks.fullmatch(text):
            return self._token(self._place(number, piece, path, Slot()))
        # A log of requests may hold each as JSON within a string, which its reader has to parse.
        is_request = self.reader is api and text.startswith("{") and not any(isinstance(k, int) for k in path)
        if len(text) <= _LONG_TEXT or is_request:
            return text
        return f"{text[:_KEPT_START]}{self._tag}+{_json_size(self.log.expanded(text)) - _KEPT_START};"

    def _token(self, item: Place | Thinking) -> str:
        self._items.append(item)
        return f"{self._tag}#{len(self._items) - 1};"

    def _place(self, number: int, piece: Piece, path: JsonPath, slot: Slot) -> Place:
        data = piece.at((*path, *slot.data))
        uri_label, base64 = split_uri(_expanded(data, piece.log))
        label = piece.at((*path, *slot.label)) if slot.label and uri_label is None else uri_label
        is_standard = len(base64) % 4 == 0 and not any(symbol in base64 for symbol in "-_ \r\n%\\")
        content = self._content(data, base64)
        place = Place(
            number, piece.line_of(path), path, slot, content, label, uri_label is not None, is_standard
        )
        place.other_file = None if piece.log is self.log else piece.log.name
        return place

    def _content(self, data: str, base64: str) -> Content:
        digest = hashlib.sha256(base64.encode(errors="replace")).digest()
        if digest not in self._contents:
            content = self._contents[digest] = Content(digest, len(base64))
            try:
                content.media = self.log.media(data)
                content.mime_type = content.media.mime_type
            except MediaRejectedError as error:
                content.error = str(error)
                content.mime_type = sniff(decoded(base64[:_SNIFFED_SYMBOLS]))
                content.data = data if content.mime_type in CONVERTIBLE_IMAGES else ""
        return self._contents[digest]

    def _request(self, conversation: Conversation) -> Request:
        self.format = self.format or conversation.format
        request = Request(conversation.id)
        calls: set[str] = set()
        for entry in conversation._entries:
            if entry.role in ("note", "error"):
                continue
            for part in _flat(entry.parts):
                if flaw := self._flaw_in(part, entry, calls):
                    request.items.append(flaw)
                elif isinstance(part, ToolCallPart | ToolResultPart):
                    id = part.id if isinstance(part, ToolCallPart) else part.call_id
                    self._structure.update(ascii((id.partition(self._tag)[0], entry.state)).encode())
                if isinstance(part, TextPart) and part.text in self._suspects:
                    continue
                item = self._item_of(part, entry.line)
                if isinstance(item, Place):
                    item.use = "sent" if entry.state == "current" else "unsent"
                    item.format = conversation.format
                size = 0 if isinstance(item, Place) else self._take_as_text(part)
                if entry.state == "current":
                    request.items += [item] if item else []
                    request.text_bytes += _PART_BYTES + size
        return request

    def _flaw_in(self, part: Part, entry: Entry, calls: set[str]) -> Flaw | None:
        """Returns the flaw that a part is, if it is sent. `calls` gathers the ids of the calls that are sent."""
        if entry.state != "current":
            return None
        if isinstance(part, ToolCallPart):
            calls.add(part.id)
        elif isinstance(part, ToolResultPart) and part.parts and part.call_id not in calls:
            return self._suspects.get(getattr(part.parts[0], "text", ""))
        elif isinstance(part, TextPart) and (flaw := self._suspects.get(part.text)) and flaw.fault == "empty":
            return flaw
        return None

    def _item_of(self, part: Part, line: int) -> Place | Thinking | None:
        is_attachment = isinstance(part, UncheckedMedia)
        token = self._tokens.fullmatch(getattr(part, "data" if is_attachment else "text", ""))
        if is_attachment and not token:
            raise ValueError(
                f"{self.log.name} has its messages as JSON within a string, on line {line}; "
                "write them to a file of their own, as `jq fromjson` does, and mend that"
            )
        item = self._items[int(token["item"])] if token and token["item"] else None
        return item if is_attachment or isinstance(item, Thinking) else None

    def _take_as_text(self, part: Part) -> int:
        """Returns the bytes that a part takes in a request, and marks the payloads within it as text."""
        if isinstance(part, ToolResultPart):
            return 0
        text = as_json(part.arguments) if isinstance(part, ToolCallPart) else getattr(part, "text", "")
        size = _json_size(text)
        for token in self._tokens.finditer(text):
            item = self._items[int(token["item"])] if token["item"] else None
            if isinstance(item, Place):
                item.use = "text"
                size += item.content.size
            else:
                size += item.size if item else int(token["size"])
            size -= len(token[0])
        return size


def _expanded(data: str, log: Log) -> str:
    """Returns a payload's text. One without escapes, as nearly all are, skips the JSON decoder."""
    if (mark := log._marks.fullmatch(data)) and mark["start"] and log.file:
        raw = log.file.read(int(mark["start"]), int(mark["end"]))
        if b"\\" not in raw:
            return raw.decode(errors="replace")
    return str(log.expanded(data))


def _flat(parts: list[Part]) -> Iterator[Part]:
    for part in parts:
        yield part
        if isinstance(part, ToolResultPart):
            yield from part.parts


def _json_size(text: str) -> int:
    return len(json.dumps(text, ensure_ascii=False).encode(errors="replace")) - 2


def _with_member(block: dict[str, Any], path: JsonPath, value: str) -> dict[str, Any]:
    inner = _with_member(value_at(block, path[:1]), path[1:], value) if path[1:] else value
    return block | {str(path[0]): inner}
