"""Reads messages in the vendors' wire formats. The adapters decode what a model wrote."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..messages import Part, TextPart, ThinkingPart, ToolCallPart, ToolResultPart
from ..providers._wire import Provenance, parse_arguments
from ..providers.adapters import _anthropic, _completions, _gemini, _responses
from ._blocks import as_json, attachment_in, block_parts, content_parts, is_tool_data
from ._entries import Detail, Entry

# A signature is valid only for the account and the exact request that it was made for, so none is kept.
_NOBODY = Provenance(provider="")
# A call without an id would get a random one from an adapter. This keeps two readings of a log equal.
_NO_ID = "no-id"
_ROLES = {"user": "user", "human": "user", "assistant": "assistant", "model": "assistant"}
_ROLES |= {"system": "system", "developer": "system", "tool": "tool", "function": "tool"}
# A reply with only these members has nothing beside its content.
_PLAIN_MEMBERS = {
    "role",
    "content",
    "id",
    "type",
    "model",
    "usage",
    "stop_reason",
    "stop_sequence",
    "context_management",
}
_ITEMS = ("reasoning", "agent_message", "item_reference", "compaction")


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if "role" in value:
        return str(value["role"]) in _ROLES and not value.keys().isdisjoint(
            {"content", "parts", "tool_calls"}
        )
    return _is_item(value) or (value.keys() == {"parts"} and isinstance(value["parts"], list))


def _is_item(value: dict[str, Any]) -> bool:
    return "role" not in value and (
        value.get("type") in _ITEMS or str(value.get("type")).endswith(("_call", "_output"))
    )


def add_message(entries: list[Entry], message: dict[str, Any], line: int) -> None:
    """Adds a message's entries. For what is no message, it raises one of `MALFORMED` and adds nothing."""
    if _is_item(message):
        new = _item(message)
    elif "parts" in message:
        new = _gemini_content(message)
    else:
        new = _message(message)
    for entry in new:
        entry.line = line
        last = entries[-1] if entries else None
        # The Responses API has an item for each part of a reply.
        is_same_reply = (
            last and (last.role, last.state) == ("assistant", "current") and entry.role == "assistant"
        )
        if (
            last
            and is_same_reply
            and (_is_item(message) or not any(isinstance(p, TextPart) for p in last.parts))
        ):
            last.parts += entry.parts
        else:
            entries.append(entry)


def _without_native(part: Part) -> Part:
    part = replace(part, native={}) if part.native else part
    return replace(part, id="") if isinstance(part, ToolCallPart) and part.id.startswith(_NO_ID) else part


def call_part(id: Any, name: str, arguments: Any) -> ToolCallPart:
    if not isinstance(arguments, dict):
        parsed = parse_arguments(arguments) if isinstance(arguments, str) or not arguments else None
        # Providers take only an object, and the free text of a custom tool must not be lost.
        arguments = parsed if isinstance(parsed, dict) else {"input": arguments}
    return ToolCallPart(id or "", name, arguments)


def result_part(id: Any, name: Any, content: Any, is_error: Any = False) -> ToolResultPart:
    blocks = content if isinstance(content, list) else [content]
    parts = content_parts([as_json(block) if is_tool_data(block) else block for block in blocks])
    return ToolResultPart(id or "", name or "", tuple(parts), bool(is_error))


def _by_role(role: str, parts: list[Part]) -> list[Entry]:
    results: list[Part] = [part for part in parts if isinstance(part, ToolResultPart)]
    others: list[Part] = [part for part in parts if not isinstance(part, ToolResultPart)]
    groups = (("tool", results), ("user" if role == "tool" else role, others))
    return [Entry(role, parts) for role, parts in groups if parts]


def _message(message: dict[str, Any]) -> list[Entry]:
    """Reads a message of Anthropic or OpenAI. They look alike unless they have tools or media."""
    role, content = _ROLES[message["role"]], message.get("content")
    blocks = content if isinstance(content, list) else [content]
    if role == "tool":
        id, is_error = message.get("tool_call_id"), message.get("is_error")
        return [Entry("tool", [result_part(id, message.get("name"), content, is_error)])]
    if role != "assistant":
        return _by_role(role, [part for block in blocks for part in _user_parts(block)])
    calls = [
        call | {"id": call.get("id") or f"{_NO_ID}{n}"}
        for n, call in enumerate(message.get("tool_calls") or ())
    ]
    rest: list[Part] = []
    if not message.keys() <= _PLAIN_MEMBERS:
        rest = _completions.decode_parts(message | {"content": None, "tool_calls": calls}, _NOBODY)
    parts: list[Part] = [part for part in rest if isinstance(part, ThinkingPart)]
    parts += [part for block in blocks for part in _assistant_parts(block)]
    parts += [part for part in rest if not isinstance(part, ThinkingPart)]
    for generated in message.get("images") or ():
        parts += block_parts(generated)
    if isinstance(speech := message.get("audio"), dict):
        parts += [TextPart(speech["transcript"])] if speech.get("transcript") and not content else []
        parts += block_parts({"type": "audio", "data": speech.get("data")})
    entries = _by_role(role, [_without_native(part) for part in parts])
    for entry in entries:
        entry.model = model if isinstance(model := message.get("model"), str) else None
    return entries


def _user_parts(block: Any) -> list[Part]:
    if isinstance(block, dict) and block.get("type") == "tool_result":
        return [result_part(block.get("tool_use_id"), "", block.get("content"), block.get("is_error"))]
    return list(content_parts(block))


def _assistant_parts(block: Any) -> Iterator[Part]:
    if isinstance(block, dict) and block.get("type") == "tool_use":
        call = _anthropic.decode_block({"id": ""} | block, _NOBODY)
        assert isinstance(call, ToolCallPart)
        yield call_part(call.id, call.name, call.arguments)
    else:
        yield from block_parts(block)


def _item(item: dict[str, Any]) -> list[Entry]:
    kind, id = item["type"], item.get("call_id")
    part: Part
    if kind.endswith("_call_output"):
        output = item.get("output")
        # A computer's screenshot is an image by another name.
        if isinstance(output, dict) and output.get("type") == "computer_screenshot":
            output = output | {"type": "input_image"}
        return [Entry("tool", [result_part(id, "", output)])]
    if kind in ("function_call", "custom_tool_call"):
        part = call_part(id, item["name"], item.get("arguments", item.get("input")))
    elif kind in ("computer_call", "local_shell_call", "shell_call", "apply_patch_call"):
        part = call_part(id, kind.removesuffix("_call"), item.get("action") or item.get("operation"))
    elif kind == "reasoning":
        part = _without_native(_responses.decode_item(item, _NOBODY))
    elif kind == "agent_message":
        return [Entry("user", list(content_parts(item["content"])), label="from another agent")]
    else:
        part = attachment_in(item) or Detail(as_json(item | {"encrypted_content": None}), label=kind)
    return [Entry("assistant", [part])]


def _gemini_content(content: dict[str, Any]) -> list[Entry]:
    role = _ROLES[content.get("role") or "user"]
    return _by_role(role, gemini_parts(content["parts"], role == "assistant"))


def gemini_parts(values: Any, is_model: bool = False) -> list[Part]:
    parts: list[Part] = []
    for value in values if isinstance(values, list) else [values]:
        part = camel_case({"text": value} if isinstance(value, str) else value)
        if attachment := attachment_in(part):
            parts.append(attachment)
        elif response := part.get("functionResponse"):
            parts.append(_function_response(response))
        elif (call := part.get("functionCall")) and is_model:
            decoded = _gemini.decode_part({"functionCall": call | {"id": call.get("id") or _NO_ID}}, _NOBODY)
            parts.append(_without_native(decoded))
        elif "text" in part:
            parts.append(_without_native(_gemini.decode_part(part, _NOBODY)))
        elif part.keys() - {"thoughtSignature"}:
            parts.append(Detail(as_json(part)) if is_model else TextPart(as_json(part)))
    return parts


def _function_response(response: dict[str, Any]) -> ToolResultPart:
    value = response.get("response")
    is_error = isinstance(value, dict) and value.keys() == {"error"}
    if isinstance(value, dict) and (is_error or value.keys() == {"output"}):
        [value] = value.values()
    content = [
        value if isinstance(value, str) else as_json(value),
        *map(camel_case, response.get("parts") or ()),
    ]
    return result_part(response.get("id"), response.get("name"), content, is_error)


def camel_case(members: dict[str, Any]) -> dict[str, Any]:
    """Returns an object with its names in camel case and without nulls. Google's SDK writes it otherwise."""
    return {
        re.sub("_(.)", lambda found: found[1].upper(), name): value
        for name, value in members.items()
        if value is not None
    }


def with_calls(entries: list[Entry], calls: list[ToolCallPart], line: int) -> list[Entry]:
    """Adds the calls that a framework keeps beside a reply's content."""
    if not calls:
        return entries
    return [Entry("assistant", [*(part for entry in entries for part in entry.parts), *calls], line)]
