"""The vendors' own forms: message lists, logs of requests, and batch files."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, groupby, takewhile
from pathlib import PurePath
from typing import Any

from ...messages import Part, TextPart, ThinkingPart, ToolCallPart
from ...providers._list_formats import FORMATS as FORMATS
from ...providers._list_formats import format_of
from .._blocks import content_parts
from .._conversation import Conversation
from .._entries import Detail, Entry, UncheckedMedia, moment
from .._log import Log, Record
from .._wire_messages import add_message, camel_case, gemini_parts, is_message
from . import _recorded
from ._bodies import has_vendors_body, is_foreign, is_vendors_list
from ._responses import Response, document_response, parser_for, request_key
from ._traces import Call, Trace, Traces
from .plain import json_parts

_MESSAGE_MEMBERS = {"role", "content", "parts", "type", "id", "name", "status", "model", "usage", "phase"}
_MESSAGE_MEMBERS |= {"tool_calls", "tool_call_id", "reasoning", "reasoning_content", "images", "annotations"}
_MESSAGE_MEMBERS |= {"stop_reason", "stop_sequence", "cache_control", "refusal"}
# Coding agents begin what they put in the user's role with these.
_CONTEXT = ("<system-reminder>", "<environment_context>", "<user_instructions>", "# AGENTS.md instructions")


def recognises(value: Any) -> bool:
    if isinstance(value, list):
        return is_vendors_list(value) if is_message(value[0]) else has_vendors_body(value[0])
    return (
        is_vendors_list([value])
        if is_message(value)
        else _recorded.is_recorded(value) or has_vendors_body(value)
    )


def read(log: Log, records: Iterator[Record], format: str | None) -> Iterator[Conversation]:
    if (first := next(records, None)) is None:
        return
    name, is_recorded = PurePath(log.name).name, _recorded.is_recorded(first.value)
    # Only a log that has an address can be read again, and has neighbours.
    is_joined = is_recorded and log.address
    found = _recorded_traces(log) if is_joined else _traces(log, chain([first], records), name)
    for trace in found:
        members = trace.response.members if trace.response else None
        seen = format_of(trace.request, trace.history, members)
        # A recorded log grows, and its conversations keep their ids.
        id = name if len(found) == 1 and trace.id.startswith(name) and not is_recorded else trace.id
        yield Conversation(log, id, format or seen, _entries(trace))


def _traces(log: Log, records: Iterator[Record], name: str) -> list[Trace]:
    traces, single = Traces(), Trace(name, log)
    for line, value in records:
        with log.skipping(line):
            if is_message(value) and (
                not document_response(value) or (single.history and not traces.is_awaiting())
            ):
                single.history.append(value)
                single.calls.append(Call(log, line, len(single.history)))
            elif isinstance(value, list) and any(map(is_message, value)):
                traces.add({"messages": value}, log, line, name)
            elif isinstance(value, list) and value and parser_for(value[0]) and "type" in value[0]:
                traces.add({"events": value}, log, line, name)
            else:
                for record in value if isinstance(value, list) else [value]:
                    with log.skipping(line):
                        if not _recorded.is_recorded(record) or _recorded.is_conversation(record):
                            traces.add(record, log, line, name)
    traces.end_stream()
    return traces.all + ([single] if single.history else [])


def _recorded_traces(log: Log) -> list[Trace]:
    """Returns the conversations that began in this log, wherever they went on."""
    key = f"recorded {log.address}"
    if key not in log.memo:
        logs, traces = _recorded.logs_beside(log), Traces()
        for _, source, line, record in _recorded.in_order(logs):
            with source.skipping(line):
                if _recorded.is_conversation(record):
                    traces.add(record, source, line, PurePath(source.name).name)
        begun: dict[Log, list[Trace]] = {each: [] for each in (log, *logs)}
        for trace in traces.all:
            begun[trace.log].append(trace)
        log.memo |= {f"recorded {each.address}": (log, each, found) for each, found in begun.items()}
    first, same, found = log.memo.pop(key)
    if first is not log:
        log.related.append(first)
        log.skipped = same.skipped
    return list(found)


def _entries(trace: Trace) -> list[Entry]:
    """Takes the messages from the latest request, and each one's time and cost from the call that brought it."""
    messages, calls = trace.remembered + trace.history, trace.calls
    entries = _instructions(trace.request, calls[0])
    entries += _message_entries(messages[: calls[0].length], calls[0], entries)
    for call, following in zip(calls, [*calls[1:], None], strict=True):
        later = None
        if following:
            before = [] if call.response else entries
            later = _message_entries(messages[call.length : following.length], following, before)
        entries += _with_response(call, later)
    return [each for entry in entries for each in _context_apart(entry)]


def _instructions(request: dict[str, Any], call: Call) -> list[Entry]:
    with call.log.skipping(call.line):
        request = camel_case(request)
        if instructions := request.get("system") or request.get("instructions"):
            return [Entry("system", list(content_parts(instructions)), call.line, call.time)]
        if instructions := request.get("systemInstruction"):
            parts = instructions["parts"] if isinstance(instructions, dict) else instructions
            return [Entry("system", gemini_parts(parts), call.line, call.time)]
    return []


def _message_entries(messages: list[Any], call: Call, before: list[Entry]) -> list[Entry]:
    """The items of one reply may have lines of their own, so the first may join the last entry of `before`."""
    entries = before[-1:]
    borrowed = len(entries)
    for message in messages:
        with call.log.skipping(call.line):
            if is_foreign(message) and "parts" in message:
                raise ValueError("its parts are no vendor's")
            start = len(entries)
            add_message(entries, message, call.line)
            extra = {name: value for name, value in message.items() if name not in _MESSAGE_MEMBERS and value}
            if extra and "role" in message:
                entries.append(Entry("note", json_parts(extra, call.log), call.line))
            for entry in entries[start:]:
                entry.time = moment(message.get("timestamp")) or call.time
            # A list of messages may hold whole responses.
            if message.get("usage") and entries[start:] and (response := document_response(message)):
                entries[start].usage = response.usage
                entries[start].request_id = request_key(response.id, response.usage)
    return entries[borrowed:]


def _with_response(call: Call, later: list[Entry] | None) -> list[Entry]:
    """Returns a call's response, and then `later`, which the next request added and which may repeat the reply."""
    if (response := call.response) is None:
        return later or []
    reply: list[Entry] = []
    for message in response.messages:
        with call.log.skipping(call.line):
            add_message(reply, message, call.line)
    own, rest = reply, later or []
    if later is not None:
        repeated = list(takewhile(lambda entry: entry.role in ("assistant", "note"), later))
        if reply and _said(reply) == _said(repeated):
            own, rest = _unsent(reply, repeated) + repeated, later[len(repeated) :]
        else:
            own = [replace(entry, state="rewound") for entry in reply]
    if response.error:
        own = [*own, Entry("error", [TextPart(response.error)])]
    return _stamped(own or [Entry("assistant", [])], call, response) + rest


def _said(entries: list[Entry]) -> tuple[str, list[str]]:
    parts = [part for entry in entries if entry.role == "assistant" for part in entry.parts]
    text = "".join(part.text for part in parts if type(part) is TextPart)
    return "".join(text.split()), [part.name for part in parts if isinstance(part, ToolCallPart)]


def _unsent(reply: list[Entry], repeated: list[Entry]) -> list[Entry]:
    """Returns the thoughts and the media of a reply that the next request has left out."""

    def kind(part: Part) -> type | None:
        if isinstance(part, ThinkingPart) and part.text:
            return Detail if isinstance(part, Detail) else ThinkingPart
        return UncheckedMedia if isinstance(part, UncheckedMedia) else None

    sent = {None, *(kind(part) for entry in repeated for part in entry.parts)}
    parts = [part for entry in reply for part in entry.parts if kind(part) not in sent]
    return [Entry("assistant", parts, state="cleared")] if parts else []


def _stamped(entries: list[Entry], call: Call, response: Response) -> list[Entry]:
    model = response.model or call.model
    entries = [
        replace(entry, line=call.line, time=call.time or response.time, model=model, usage=None)
        for entry in entries
    ]
    entries[0].usage, entries[0].request_id = (
        response.usage,
        call.id or request_key(response.id, response.usage),
    )
    return entries


def _context_apart(entry: Entry) -> list[Entry]:
    if not entry.is_prompt:
        return [entry]
    runs = groupby(
        entry.parts, lambda part: type(part) is TextPart and part.text.lstrip().startswith(_CONTEXT)
    )
    return [
        replace(entry, parts=list(run), label="context" if is_context else None) for is_context, run in runs
    ]
