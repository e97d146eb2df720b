"""LangChain's messages, from `messages_to_dict`, `dumps` or `model_dump`."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from .._conversation import Conversation
from .._entries import Entry, moment, usage_of
from .._log import Log, Record
from .._wire_messages import add_message, call_part, with_calls
from ._fields import members
from ._lists import message_lists
from ._responses import request_key

FORMATS = ("langchain",)
_ROLES = {"human": "user", "ai": "assistant", "tool": "tool", "function": "tool", "system": "system"}


def recognises(value: Any) -> bool:
    message = value[0] if isinstance(value, list) else value
    role, fields = _opened(message)
    return bool(role) and "content" in fields and (fields is not message or "additional_kwargs" in fields)


def _opened(message: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
    if message.get("type") == "constructor":
        kind, fields = message["id"][-1], message["kwargs"]
    else:
        kind, fields = message["type"], message.get("data", message)
    kind = kind.removesuffix("Chunk").removesuffix("Message").lower()
    return fields.get("role") if kind == "chat" else _ROLES.get(kind), fields


def read(log: Log, records: Iterator[Record], format: str | None) -> Iterator[Conversation]:
    for suffix, messages in message_lists(records):
        entries: list[Entry] = []
        for line, message in messages:
            with log.skipping(line):
                entries += _entries(*_opened(message), line)
        yield Conversation(log, PurePath(log.name).name + suffix, FORMATS[0], entries)


def _entries(role: str | None, fields: dict[str, Any], line: int) -> list[Entry]:
    calls = [
        call_part(call.get("id"), call["name"] or "", call.get("args"))
        for call in (*(fields.get("tool_calls") or ()), *(fields.get("invalid_tool_calls") or ()))
    ]
    content = fields["content"]
    if calls and isinstance(content, list):
        # The content repeats the calls in a provider's own shape.
        repeats = ("tool_use", "tool_call", "function_call")
        content = [
            block for block in content if not (isinstance(block, dict) and block.get("type") in repeats)
        ]
    message = {"role": role, "content": content, "is_error": fields.get("status") == "error"}
    entries: list[Entry] = []
    add_message(entries, message | {name: fields.get(name) for name in ("name", "tool_call_id")}, line)
    entries = with_calls(entries, calls, line)
    if role == "assistant":
        entries = entries or [Entry(role, [], line)]
        _add_metadata(entries, fields)
    elif role == "user" and members(fields, "additional_kwargs").get("lc_source") == "summarization":
        for entry in entries:
            entry.label = "summary"
    return entries


def _add_metadata(entries: list[Entry], fields: dict[str, Any]) -> None:
    metadata = members(fields, "response_metadata")
    model = metadata.get("model_name") or metadata.get("model")
    for entry in entries:
        entry.model = model if isinstance(model, str) else None
        entry.time = moment(metadata.get("created_at") or metadata.get("created"))
    if counts := members(fields, "usage_metadata"):
        inputs = members(counts, "input_token_details")
        entries[0].usage = usage_of(
            input=counts.get("input_tokens"),
            output=counts.get("output_tokens"),
            cached=inputs.get("cache_read"),
            cache_write=inputs.get("cache_creation"),
            reasoning=members(counts, "output_token_details").get("reasoning"),
        )
        entries[0].request_id = request_key(fields.get("id"), entries[0].usage)
