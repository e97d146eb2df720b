"""Inspect's logs, as `.json` and as `.eval`. Each sample is a conversation."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from ...messages import TextPart, Usage
from .._conversation import Conversation
from .._entries import Entry, count, moment, usage_of
from .._log import Log, Record
from .._wire_messages import add_message, call_part, result_part, with_calls
from ._eval_zip import samples_in

FORMATS = ("inspect",)


def recognises(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() >= {"eval", "version"}


def is_zip(log: Log) -> bool:
    return log.file is not None and log.file.read(0, 4) == b"PK\3\4"


def read(log: Log, records: Iterator[Record], format: str | None) -> Iterator[Conversation]:
    for line, value in records:
        samples = []
        with log.skipping(line):
            samples = list(value.get("samples") or ()) if "eval" in value else [value]
        for sample in samples:
            conversation = None
            with log.skipping(line):
                conversation = _sample(log, sample, line)
            if conversation:
                yield conversation


def read_zip(log: Log) -> Iterator[Conversation]:
    for sample_log, record in samples_in(log):
        yield from read(sample_log, iter([record]), None)


def _sample(log: Log, sample: dict[str, Any], line: int) -> Conversation:
    pool = sample.get("attachments") or {}

    def resolved(value: Any) -> Any:
        if isinstance(value, str) and value.startswith(("attachment://", "tc://")):
            return pool.get(value.partition("://")[2], value)
        if isinstance(value, dict):
            return {name: resolved(member) for name, member in value.items()}
        return [resolved(item) for item in value] if isinstance(value, list) else value

    # Each request is filed under its reply. Those that are left over were a scorer's or a sub-agent's, or failed.
    requests: dict[str, list[Entry]] = {}
    for event in sample.get("events") or ():
        with log.skipping(line):
            if event["event"] == "model":
                choices = resolved((event.get("output") or {}).get("choices"))
                key = _reply_key(choices[0]["message"]) if choices and not event.get("error") else ""
                requests.setdefault(key, []).append(_request(event, line))
    has_usage = any(request.usage for each in requests.values() for request in each)
    entries: list[Entry] = []
    for message in sample["messages"]:
        with log.skipping(line):
            message = resolved(message)
            new = _entries(message, line)
            if new and message["role"] == "assistant" and (found := requests.get(_reply_key(message))):
                request = found.pop(0)
                new = [replace(entry, time=request.time, model=entry.model or request.model) for entry in new]
                new[0].usage, new[0].request_id = request.usage, request.request_id
            entries += new
    entries += (request for each in requests.values() for request in each)
    with log.skipping(line):
        totals = {} if has_usage else sample.get("model_usage") or {}
        entries += (
            Entry("assistant", [], line, model=name, usage=_usage(each)) for name, each in totals.items()
        )
        if error := sample.get("error"):
            entries.append(
                Entry("error", [TextPart(error["message"])], line, moment(sample.get("completed_at")))
            )
    epoch = sample.get("epoch", 1)
    id = sample["id"] if epoch == 1 else f"{sample['id']}_epoch_{epoch}"
    return Conversation(log, id, FORMATS[0], entries, started=moment(sample.get("started_at")))


def _reply_key(message: dict[str, Any]) -> str:
    """Returns what identifies a reply: its id or, in older logs that have none, its content."""
    calls = [call.get("id") for call in message.get("tool_calls") or ()]
    return repr(message.get("id") or (message.get("content"), calls))


def _request(event: dict[str, Any], line: int) -> Entry:
    output, error = event.get("output") or {}, event.get("error")
    entry = Entry(
        "error" if error else "assistant",
        [TextPart(error)] if error else [],
        line,
        moment(event.get("timestamp")),
        output.get("model") or event.get("model"),
    )
    # A reply from Inspect's own cache cost nothing.
    if output.get("usage") and event.get("cache") != "read":
        entry.usage = _usage(output["usage"])
        entry.request_id = uuid if isinstance(uuid := event.get("uuid"), str) else None
    return entry


def _usage(counts: dict[str, Any]) -> Usage:
    cached, written = (
        count(counts.get("input_tokens_cache_read")),
        count(counts.get("input_tokens_cache_write")),
    )
    input, output = count(counts.get("input_tokens")), count(counts.get("output_tokens"))
    # Older logs count the cache within the input for some providers, which shows in the total.
    includes_cache = counts.get("total_tokens") == input + output and input >= cached + written
    return usage_of(
        input=input if includes_cache else input + cached + written,
        output=output,
        cached=cached,
        cache_write=written,
        reasoning=counts.get("reasoning_tokens"),
    )


def _entries(message: dict[str, Any], line: int) -> list[Entry]:
    calls = [
        call_part(call.get("id"), call["function"], call.get("arguments"))
        for call in message.get("tool_calls") or ()
    ]
    if error := message.get("error"):
        message |= {"content": message["content"] or error["message"], "is_error": True}
    message |= {"tool_calls": None, "name": message.get("function")}
    entries: list[Entry] = []
    if message["role"] != "assistant" or not isinstance(message["content"], list):
        add_message(entries, message, line)
    else:
        for is_use, blocks in groupby(message["content"], lambda block: "tool_type" in block):
            if is_use:
                entries += (entry for block in blocks for entry in _server_tool(block, line))
            else:
                add_message(entries, message | {"content": list(blocks)}, line)
    last = [entries.pop()] if entries and entries[-1].role == "assistant" else []
    entries += with_calls(last, calls, line)
    for entry in entries:
        if message["role"] == "assistant":
            entry.model = model if isinstance(model := message.get("model"), str) else None
        elif entry.role == "user" and message.get("tool_call_id"):
            # Inspect moves a tool's pictures into such a message.
            entry.label = "context"
    return entries


def _server_tool(use: dict[str, Any], line: int) -> list[Entry]:
    """The provider has run this tool itself, so one block has both the call and its result."""
    name, error = use.get("name") or use["tool_type"], use.get("error")
    result = result_part(use.get("id"), name, [each for each in (use.get("result"), error) if each], error)
    return [
        Entry("assistant", [call_part(use.get("id"), name, use.get("arguments"))], line),
        Entry("tool", [result], line),
    ]
