"""Anthropic's Messages API."""

import hashlib
import json
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from ...media import Media
from ...messages import MediaPart, Message, Part, TextPart, ThinkingPart, ToolCallPart
from .._encoding import encode_history
from .._files import LIFETIME, FileRequest, FilesApi, file_path, multipart_upload
from .._finish_reasons import latest_reason
from .._profiles import Profile
from .._wire import (
    Adapter,
    ErrorInReplyError,
    InlineMedia,
    Json,
    Prompt,
    Provenance,
    ReplyParser,
    WireReply,
    WireRequest,
    arguments_object,
    bearer_header,
    only_text,
    parse_arguments,
    portable_id,
    portable_name,
    without_none,
)
from ..schema._dialects import ANTHROPIC

# This is the only version of the API that takes a temperature.
SAMPLING_VERSION = "2023-06-01"
# Anthropic asks that a longer reply be streamed, since an idle connection would be dropped.
LONGEST_UNSTREAMED = 21_333
DROP_STALE_THINKING = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
BINDING_BETA = "thinking-binding-controls-2026-08-01"
DELTA_MEMBERS = ("text", "thinking", "signature", "partial_json")
COMPACTION_MEMBERS = ("content", "encrypted_content")


def build_request(prompt: Prompt) -> WireRequest:
    max_tokens = prompt.max_tokens or prompt.profile.max_tokens or LONGEST_UNSTREAMED
    tools = [
        {"name": t.name, "description": t.description, "input_schema": t.parameters} for t in prompt.tools
    ]
    start = _digest_input([prompt.model, prompt.system, tools])
    history = encode_history(prompt, partial(_encode, prompt), _Prefix(hashlib.sha256(start)), settings=start)
    body = without_none(
        model=prompt.model,
        max_tokens=max_tokens,
        system=prompt.system or None,
        messages=history.entries,
        tools=tools or None,
        temperature=prompt.temperature,
        output_config=prompt.schema and {"format": {"type": "json_schema", "schema": prompt.schema}},
        stream=prompt.stream or max_tokens > LONGEST_UNSTREAMED or None,
    )
    version = prompt.profile.api_version if prompt.temperature is None else SAMPLING_VERSION
    headers = {"anthropic-version": version}
    if prompt.profile.binds_thinking and history.state.has_stale_thinking:
        body["thinking"] = DROP_STALE_THINKING
        headers["anthropic-beta"] = BINDING_BETA
    new_parser = partial(MessagesParser, prompt, _fingerprint(history.state.digest))
    return WireRequest("/v1/messages", body, new_parser, headers, history=history, history_member="messages")


class _Prefix(NamedTuple):
    """Everything in a request before some message.

    A thinking block is valid only after the exact messages that it followed. Comparing fingerprints notices every
    kind of change: another model, system prompt or tool, and media that was removed, omitted or uploaded.
    """

    digest: "hashlib._Hash"
    has_stale_thinking: bool = False


def _encode(prompt: Prompt, messages: list[Message], before: _Prefix) -> tuple[list[Json], _Prefix]:
    digest, is_stale = before.digest.copy(), before.has_stale_thinking
    entries = []
    for message in messages:
        if content := _content(message, prompt):
            prefix = _fingerprint(digest)
            is_stale |= any(prompt.native(part).get("prefix", prefix) != prefix for part in message.parts)
            entry = {"role": "assistant" if message.role == "assistant" else "user", "content": content}
            digest.update(_digest_input(entry))
            entries.append(entry)
    return entries, _Prefix(digest, is_stale)


def _digest_input(item: object) -> bytes:
    """Returns the bytes that are hashed for a piece of a request. They must not change: snapshots store the hash."""

    def described(inline: InlineMedia) -> object:
        return inline.media.size, inline.media.width, inline.media.height

    return json.dumps(item, default=described, sort_keys=True).encode()


def _fingerprint(digest: "hashlib._Hash") -> str:
    return digest.hexdigest()[:16]


def _content(message: Message, prompt: Prompt) -> str | list[Json]:
    text = only_text(message.parts)
    if text is not None:
        return text if text.strip() else ""
    return [block for part in message.parts if (block := _block(part, prompt))]


def _block(part: Part, prompt: Prompt) -> Json | None:
    if isinstance(part, TextPart):
        return {"type": "text", "text": part.text} if part.text.strip() else None
    if isinstance(part, MediaPart):
        inline = {
            "type": "base64",
            "media_type": prompt.wire_type(part.media),
            "data": InlineMedia(part.media),
        }
        file_id = prompt.file_id(part.media)
        return {
            "type": part.media.kind,
            "source": {"type": "file", "file_id": file_id} if file_id else inline,
        }
    if isinstance(part, ThinkingPart):
        return prompt.native(part).get("block")
    if isinstance(part, ToolCallPart):
        return {
            "type": "tool_use",
            "id": portable_id(part.id),
            "name": portable_name(part.name),
            "input": arguments_object(part),
        }
    content = only_text(part.parts) or [block for inner in part.parts if (block := _block(inner, prompt))]
    return without_none(
        type="tool_result",
        tool_use_id=portable_id(part.call_id),
        content=content or None,
        is_error=part.is_error or None,
    )


def decode_parts(message: Json, provenance: Provenance, prefix: str | None = None) -> list[Part]:
    """Decodes a message's blocks. `prefix` is the fingerprint of everything before the message, if that is known."""
    content = message["content"]
    if isinstance(content, str):
        return [TextPart(content)]
    return [decode_block(block, provenance, prefix) for block in content]


def decode_block(block: Json, provenance: Provenance, prefix: str | None = None) -> Part:
    if block["type"] == "text":
        return TextPart(block["text"])
    if block["type"] == "tool_use":
        return ToolCallPart(block["id"], block["name"], block.get("input") or {})
    # A block of an unknown kind is kept like thinking, so that it goes back exactly as it came.
    text = block.get("content" if block["type"] == "compaction" else "thinking")
    return ThinkingPart(text or "", native=provenance.native(block=block, prefix=prefix))


class MessagesParser(ReplyParser):
    def __init__(self, prompt: Prompt, prefix: str = "") -> None:
        super().__init__(prompt)
        self._prefix = prefix
        self._message: Json = {}
        self._counts: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}

    def event(self, event: Json) -> str:
        if event.get("type") == "error" or event.get("error"):
            raise ErrorInReplyError(event)
        match event.get("type"):
            case "message_start":
                self.set_names(event["message"].get("model"), event["message"].get("id"))
                self._update_usage(event["message"])
            case "content_block_start":
                block = self._blocks[event["index"]] = event["content_block"]
                # Some servers send a tool call twice. The second copy replaces the first.
                self._pieces.pop((event["index"], "partial_json"), None)
                if block.get("type") not in ("text", "thinking"):
                    self.end_passage()
                return self.set_apart(str(block.get("text") or ""))
            case "content_block_delta":
                is_compaction = event["delta"].get("type") == "compaction_delta"
                for key in COMPACTION_MEMBERS if is_compaction else DELTA_MEMBERS:
                    if (piece := event["delta"].get(key)) is not None:
                        self._pieces.setdefault((event["index"], key), []).append(piece)
                return self.set_apart(str(event["delta"].get("text") or ""))
            case "message_delta":
                stop = latest_reason(self._message.get("stop_reason"), event["delta"].get("stop_reason"))
                self._message |= without_none(**event["delta"]) | {"stop_reason": stop}
                self._update_usage(event)
            case "message_stop":
                self.complete = True
        return ""

    def document(self, document: Json) -> None:
        if document.get("type") == "error" or document.get("error"):
            raise ErrorInReplyError(document)
        self.set_names(document.get("model"), document.get("id"))
        self._update_usage(document)
        self._message, self._blocks, self.complete = document, dict(enumerate(document["content"])), True

    def _update_usage(self, holder: Json) -> None:
        counts = self._counts = self._counts | without_none(**(holder.get("usage") or {}))
        # The top-level counts leave out the passes that a server makes by itself, such as a compaction.
        passes = counts.get("iterations") or [counts]

        def total(*names: str) -> int:
            return sum(each.get(name) or 0 for each in passes for name in names)

        self.set_usage(
            input_tokens=total("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"),
            output_tokens=total("output_tokens"),
            cached_tokens=total("cache_read_input_tokens"),
            cache_write_tokens=total("cache_creation_input_tokens"),
            reasoning_tokens=counts.get("output_tokens_details", {}).get("thinking_tokens"),
        )

    def reply(self) -> WireReply:
        for (index, key), pieces in self._pieces.items():
            self._blocks[index][key] = (self._blocks[index].get(key) or "") + "".join(pieces)
        for block in self._blocks.values():
            if arguments := block.pop("partial_json", ""):
                block["input"] = parse_arguments(arguments)
        parts = decode_parts({"content": list(self._blocks.values())}, self.prompt.provenance, self._prefix)
        match stop := self._message.get("stop_reason"):
            case "pause_turn" | "compaction":
                return WireReply(parts, is_paused=True)
            case "refusal":
                details = self._message.get("stop_details") or {}
                explanation = ": ".join(filter(None, map(details.get, ("category", "explanation"))))
                raise self.response_error("refused", explanation or stop, parts)
        return self.checked_reply(stop, parts)


def _key_header(key: str, headers: Mapping[str, str]) -> dict[str, str]:
    if headers.get("anthropic-version") == SAMPLING_VERSION:
        return {"x-api-key": key}
    return bearer_header(key, headers)


def _upload(profile: Profile, media: Media) -> FileRequest:
    headers, fields = {"anthropic-version": profile.api_version}, {"expires_in_seconds": LIFETIME}
    return multipart_upload("/v1/files", headers, fields, media, profile.types[media.mime_type])


def _lookup(profile: Profile, name: str) -> FileRequest:
    return FileRequest(file_path("/v1/files", name), {"anthropic-version": profile.api_version})


ADAPTER = Adapter(
    build_request=build_request,
    decode_parts=decode_parts,
    dialect=ANTHROPIC,
    key_header=_key_header,
    list_headers=("anthropic-beta",),
    cacheable_blocks=("text", "image", "document", "search_result", "tool_use", "tool_result"),
    files=FilesApi(_upload, _lookup),
)
