"""Reads the blocks of a message's content. One reader serves all formats, since frameworks mix their shapes."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..messages import MediaPart, Part, TextPart, ThinkingPart
from ._entries import Detail, UncheckedMedia
from ._log import AS_TEXT, MARK_START, Log, text_file
from ._payloads import split_uri

_TEXT_TYPES = ("text", "input_text", "output_text", "summary_text", "refusal")
_KINDS = ("image", "document", "audio", "video", "file")
# The members that hold a block's media or an object with it, and those of that object.
_HOLDERS = (
    "source",
    "inlineData",
    "inline_data",
    "fileData",
    "file_data",
    "image_url",
    "video_url",
    "input_audio",
)
_DATA = (
    "data",
    "base64",
    "url",
    "file_data",
    "audio_url",
    "file_url",
    "fileUri",
    "file_uri",
    "file_id",
    "result",
)
_MIME_TYPES = ("media_type", "mime_type", "mimeType")
_REFERENCES = ("url", "file_url", "fileUri", "file_uri", "file_id", "image_url", "video_url", "audio_url")
# A vendor's or a framework's block of media has only these members.
_MEDIA_MEMBERS = {
    *_HOLDERS,
    *_DATA,
    *_KINDS,
    *_MIME_TYPES,
    "type",
    "kind",
    "id",
    "filename",
    "title",
    "detail",
}
_MEDIA_MEMBERS |= {"cache_control", "citations", "context", "source_type", "format", "extras", "internal"}
_TEXT_FILE_TYPE = re.compile(r"text/.+|application/(.+\+)?(json|x-ndjson|xml|(x-)?yaml|csv)", re.IGNORECASE)
_PAYLOAD_START = re.compile(rf"data:|{MARK_START}|chatmedia\+|[\w+/=\r\n-]{{24}}", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class _Attachment(UncheckedMedia):
    """Media, or a text file such as CSV. That has a `text` if its type shows before it is read."""

    def loaded(self, log: Log) -> MediaPart | TextPart:
        part = super().loaded(log)
        if isinstance(part, MediaPart):
            return part
        # A mark may hide the type that a data URI states.
        text = log.expanded(self.text) or _file_text(log.expanded(self.data), self.mime_type, self.name)
        return TextPart(log.mask(text)) if text else part


def _file_text(data: str, mime_type: str | None, name: str | None) -> str:
    """Returns a text file as `TextPart.from_path` labels it, and nothing for a file of another type."""
    uri_type, payload = split_uri(data[:1000])
    stated = (uri_type or mime_type or "").partition(";")[0]
    is_named = not stated and (name or "").lower().endswith((".csv", ".tsv", ".txt", ".md", ".json"))
    if not (is_named or _TEXT_FILE_TYPE.fullmatch(stated)):
        return ""
    text = AS_TEXT + split_uri(data)[1] if payload.startswith(MARK_START) else text_file(data)
    lines = text.removesuffix("\n")
    return f"<file name={as_json(name or stated)}>\n{lines}\n</file>"


def is_tool_data(block: Any) -> bool:
    """Whether a tool's own JSON only resembles a block of media, as a folder's entry of the type "file" does."""
    if not isinstance(block, dict) or block.get("type") not in _KINDS:
        return False
    if block.keys().isdisjoint((*_DATA, *_HOLDERS, *_KINDS)):
        return block.get("source_type") != "text"
    if block.keys() <= _MEDIA_MEMBERS or not block.keys().isdisjoint(_HOLDERS):
        return False
    attachment = attachment_in(block)
    return not (isinstance(attachment, UncheckedMedia) and _PAYLOAD_START.match(attachment.data))


def attachment_in(block: dict[str, Any]) -> UncheckedMedia | TextPart | None:
    """Returns a block's attachment, a note if the log only refers to it, or None if the block is no media."""
    kind = str(block.get("type") or block.get("kind") or "")
    is_media = (
        kind.removeprefix("input_").removesuffix("_url").removesuffix("-url") in _KINDS
        or kind in ("binary", "media", "image_generation_call")
        or (not kind and any(name in block for name in _HOLDERS[1:5]))
    )
    if not is_media:
        return None
    members = dict(block)
    for name in (*_HOLDERS, *_KINDS):
        if isinstance(block.get(name), dict):
            members |= block[name]
    if members.get("type") in ("text", "content") or members.get("source_type") == "text":
        # A document may be plain text.
        content = members.get("data") or members.get("text") or members.get("content")
        return TextPart("\n".join(part.text for part in content_parts(content)))

    def first(*names: str) -> tuple[str, str | None]:
        return next(
            ((name, members[name]) for name in names if isinstance(members.get(name), str)), ("", None)
        )

    member, data = first(*_DATA, *_HOLDERS, *_KINDS)
    file_name = first("filename", "title", "displayName", "display_name")[1]
    if data is None:
        return absent(None)
    if (member in _REFERENCES and not data.startswith(("data:", MARK_START))) or "://" in data[:12]:
        return absent(data)
    mime_type, file_name = first(*_MIME_TYPES)[1], file_name and as_name(file_name)
    return _Attachment(
        text=_file_text(data, mime_type, file_name), data=data, mime_type=mime_type, name=file_name
    )


def as_name(text: str) -> str:
    return text[:200].encode(errors="replace").decode()


def block_parts(block: Any) -> Iterator[Part]:
    """Yields the parts of one block of content. An empty block has none."""
    if isinstance(block, str):
        yield TextPart(block)
    elif not isinstance(block, dict):
        yield from () if block is None else [TextPart(as_json(block))]
    elif block.get("type") in _TEXT_TYPES or block.keys() == {"text"}:
        yield TextPart(block.get("text") or block.get("refusal") or "")
    elif attachment := attachment_in(block):
        yield attachment
    elif block.get("type") in ("thinking", "reasoning", "redacted_thinking", "encrypted_content"):
        text = block.get("thinking") or block.get("reasoning") or ""
        yield ThinkingPart("" if block.get("redacted") else text)
    else:
        yield Detail(as_json(block), label=str(block.get("type", "data")))


def content_parts(content: Any) -> list[TextPart]:
    """Reads a user's content or a tool's output, where all that is not media counts as text."""
    blocks = content if isinstance(content, list) else [content]
    parts = (part for block in blocks for part in block_parts(block))
    return [TextPart(part.text) if isinstance(part, ThinkingPart) else part for part in parts]  # type: ignore[misc]


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def absent(name: object) -> TextPart:
    """Returns the note for an attachment that is not there."""
    if isinstance(name, str) and name:
        return TextPart(f"[An attachment that the log only refers to: {name[:500]}]")
    return TextPart("[An attachment that the log does not hold]")
