"""Cline's sessions, and the older tasks that Roo Code and early Kilo Code keep too."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...messages import Part, TextPart, ToolCallPart, ToolResultPart
from .._blocks import block_parts, content_parts
from .._conversation import Conversation
from .._entries import Entry, UncheckedMedia, count, moment, usage_of
from .._log import MALFORMED, Log, Record
from .._related import UNREADABLE, beside, find, path_of
from .._sources import open_log
from .._wire_messages import call_part
from ._attachments import sidecar
from ._entry_edits import mark_opening_prompt, retire
from ._fields import first_text, listed, members

FORMATS = ("cline",)
_SUFFIX = ".messages.json"
_ENVIRONMENT = "<environment_details>"
_PROJECT = re.compile(r"^# Current Work(?:ing|space) Directory \((.{1,1000})\) Files", re.MULTILINE)
_RESULT = re.compile(r"\[(\w+)(?: .{0,20000}?)?\] Result:\s*", re.DOTALL)
# What a person typed stands in one of these tags, after at most a few lines that introduce it.
_TYPED = re.compile(
    r"((?:.{0,400}\n){0,3}?)<(task|feedback|user_message|answer|user_input)(?: [^>\n]{0,100})?>"
)
_ASKING_TOOLS = ("ask_followup_question", "plan_mode_respond", "attempt_completion")


def recognises(value: Any) -> bool:
    if isinstance(value, dict):
        return value.keys() >= {"version", "sessionId", "agent", "updated_at", "messages"}
    texts = [first_text(block.get("text")) for block in value[0]["content"]]
    return value[0]["role"] == "user" and any(text.startswith(_ENVIRONMENT) for text in texts[1:])


def read(log: Log, records: Iterator[Record], format: str | None) -> Iterator[Conversation]:
    for line, value in records:
        found = None
        with log.skipping(line):
            found = _task(log, value, line) if isinstance(value, list) else _session(log, value, line)
        if found:
            yield found
            if not log.root and members(value).get("agent") == "lead":
                yield from _sub_agents(log, found.id)


def _sub_agents(log: Log, parent: str) -> Iterator[Conversation]:
    for address in find(log, f"*{_SUFFIX}"):
        if address != log.address:
            with suppress(*UNREADABLE, *MALFORMED):
                other = open_log(address, log.get_store)
                found = [_session(other, value, line) for line, value in other.records()]
                yield from (each for each in found if each.parent == parent)


def _session(log: Log, session: dict[str, Any], line: int) -> Conversation:
    entries = [Entry("system", [*content_parts(session.get("system_prompt"))], line)]
    entries += (
        entry for message in _messages(log, listed(session["messages"]), line, False) for entry in message
    )
    id, parent = first_text(session.get("sessionId"), log.name), None
    if session.get("agent") in ("subagent", "teammate"):
        # A sub-agent's file states its parent's id, and is named after the agent.
        parent = id.partition("__")[0]
        id = f"{id}__{path_of(log.name).name.partition(_SUFFIX)[0]}" if id == parent else id
        mark_opening_prompt(entries)
    manifest = members(sidecar(log, beside(log, f"{parent or id}.json")))
    own = {} if parent else manifest
    title, started = members(own, "metadata").get("title"), moment(own.get("started_at"))
    return Conversation(
        log, id, FORMATS[0], entries, title, project=manifest.get("cwd"), parent=parent, started=started
    )


def _task(log: Log, history: list[Any], line: int) -> Conversation:
    messages = _messages(log, history, line, True)
    entries = [entry for message in messages for entry in message]
    path = path_of(log.address or log.name)
    is_in_place = path.name.startswith("api_conversation_history.") and path.parent.name
    shown = sidecar(log, beside(log, "ui_messages.json")) if is_in_place else None
    shown = [members(each) for each in shown] if isinstance(shown, list) else []
    with suppress(*MALFORMED):
        first, last = shown[-1]["conversationHistoryDeletedRange"]
        retire([entry for message in messages[first : last + 1] for entry in message])
    if requests := list(_requests(shown)):
        replies = [entry for entry in entries if entry.role == "assistant"]
        for reply in replies:
            reply.usage = reply.request_id = None
        if len(replies) == len(requests):
            for reply, request in zip(replies, requests, strict=True):
                reply.usage, reply.request_id = request.usage, request.request_id
                reply.time, reply.model = reply.time or request.time, reply.model or request.model
        else:
            entries += requests
    texts = (
        part.text for entry in entries if entry.label for part in entry.parts if isinstance(part, TextPart)
    )
    found = next(
        filter(None, (_PROJECT.search(text) for text in texts if text.startswith(_ENVIRONMENT))), None
    )
    id, started = (
        path.parent.name if is_in_place else path.name,
        moment(shown[0].get("ts")) if shown else None,
    )
    return Conversation(log, id, FORMATS[0], entries, project=found and found[1], started=started)


def _requests(shown: list[dict[str, Any]]) -> Iterator[Entry]:
    for each in shown:
        with suppress(*MALFORMED):
            if each["say"] != "api_req_started":
                continue
            spent = json.loads(each["text"])
            input, cached, written = (
                count(spent.get(name)) for name in ("tokensIn", "cacheReads", "cacheWrites")
            )
            # Only Roo Code names the protocol, and its later versions count the cache as input.
            if "apiProtocol" not in spent or input < cached + written:
                input += cached + written
            model = members(each, "modelInfo").get("modelId")
            entry = Entry("assistant", [], time=moment(each.get("ts")), model=model)
            if _add_usage(entry, input, spent.get("tokensOut"), cached, written):
                yield entry


def _add_usage(entry: Entry, input: Any, output: Any, cached: Any, written: Any) -> bool:
    if count(input) or count(output):
        entry.usage = usage_of(input=input, output=output, cached=cached, cache_write=written)
        # Several editors may hold the same task.
        if entry.time:
            entry.request_id = f"cline:{entry.time.isoformat()}:{input}:{output}"
    return entry.usage is not None


def _messages(log: Log, history: list[Any], line: int, is_task: bool) -> list[list[Entry]]:
    """Returns the entries of each message."""
    messages: list[list[Entry]] = []
    calls: list[ToolCallPart] = []
    for message in history:
        messages.append([])
        with log.skipping(line):
            content, time = message["content"], moment(message.get("ts"))
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else listed(content)
            if message.get("isSummary") or members(message, "metadata").get("kind") == "compaction_summary":
                messages[-1] = [Entry("user", [*content_parts(blocks)], line, time, label="summary")]
            elif message["role"] == "assistant":
                messages[-1] = [reply := _reply(message, blocks, Entry("assistant", [], line, time))]
                calls = [part for part in reply.parts if isinstance(part, ToolCallPart)]
            elif message["role"] == "user":
                messages[-1] = _user_entries(blocks, calls, Entry("user", [], line, time), is_task)
            else:
                raise ValueError("the role is unknown")
            if message.get("condenseParent") or message.get("truncationParent"):
                retire(messages[-1])
    return messages


def _reply(message: dict[str, Any], blocks: list[Any], entry: Entry) -> Entry:
    parts: list[Part] = []
    for block in blocks:
        if block["type"] == "tool_use":
            parts.append(call_part(block.get("id"), block["name"], block.get("input")))
        else:
            parts += block_parts(
                {"reasoning": block.get("text")} | block if block["type"] == "reasoning" else block
            )
    model, metrics = members(message, "modelInfo"), members(message, "metrics")
    entry = replace(entry, parts=parts, model=model.get("id") or model.get("modelId"))
    if tokens := members(metrics, "tokens"):
        # Here `cached` is the sum of what was read and written.
        cached = count(tokens.get("cached"))
        _add_usage(entry, count(tokens.get("prompt")) + cached, tokens.get("completion"), cached, 0)
    else:
        names = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
        _add_usage(entry, *(metrics.get(name) for name in names))
    return entry


def _user_entries(blocks: list[Any], calls: list[ToolCallPart], entry: Entry, is_task: bool) -> list[Entry]:
    """Sorts a message's blocks into results, what the person typed, and context. It removes the answered `calls`."""
    results: list[Part] = []
    typed: list[Part] = []
    added: list[Part] = []
    media: list[Part] = []

    def without_typed(text: str, tool: str | None) -> str:
        header = _RESULT.match(text) if tool else None
        found = _TYPED.match(text, header.end() if header else 0)
        end = text.rfind(f"</{found[2]}>") if found else -1
        # A tool's output may quote the tags.
        if not found or end < found.end() or not (tool in (None, *_ASKING_TOOLS) or "feedback:" in found[1]):
            return text
        typed.append(TextPart(text[found.end() : end].strip()))
        return text[: found.end(1)] + text[end + len(found[2]) + 3 :]

    # The tool whose output the next block is, if this one was only its heading.
    announced = None
    for block in blocks:
        text = block["text"] if block["type"] == "text" else ""
        header = _RESULT.match(text) if is_task else None
        if block["type"] == "tool_result":
            name = next((call.name for call in calls if call.id == block["tool_use_id"]), "")
            calls[:] = [call for call in calls if call.id != block["tool_use_id"]]
            parts = [
                replace(part, text=without_typed(part.text, name))
                for part in content_parts(block.get("content"))
            ]
            results.append(
                ToolResultPart(block["tool_use_id"], name, tuple(parts), bool(block.get("is_error")))
            )
        elif header or (announced and text):
            tool = header[1] if header else str(announced)
            heading = header[0] if header else ""
            if header and heading == text and calls:
                announced = tool
                continue
            body = without_typed(text[len(heading) :], tool)
            if call := next((call for call in calls if call.name == tool), calls[0] if calls else None):
                calls.remove(call)
                failed = body.startswith("The tool execution failed")
                results.append(ToolResultPart(call.id, call.name, (TextPart(body),), failed))
            else:
                # The call is XML in the reply's text, so its result is text too.
                added.append(TextPart(heading + body))
            announced = tool if heading == text else None
        elif block["type"] == "text":
            is_file = text.startswith((_ENVIRONMENT, "Files attached by the user"))
            rest = text if is_file else without_typed(text, None)
            (added if is_task or is_file or rest != text else typed).append(TextPart(rest))
        elif block["type"] == "file" and "path" in block:
            added.append(TextPart(f"{block['path']}:\n{block.get('content', '')}"))
        else:
            for part in content_parts(block):
                (media if isinstance(part, UncheckedMedia) else added).append(part)
    (typed if typed or not is_task else added).extend(media)
    return [
        replace(entry, role="tool", parts=results),
        replace(entry, parts=typed),
        replace(entry, parts=added, label="context"),
    ]
