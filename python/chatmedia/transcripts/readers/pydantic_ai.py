"""The message lists of pydantic-ai."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from ...messages import Part, TextPart, ThinkingPart, Usage
from .._blocks import as_json, attachment_in, content_parts, is_tool_data
from .._conversation import Conversation
from .._entries import Detail, Entry, moment, usage_of
from .._log import Log, Record
from .._wire_messages import call_part, result_part
from ._entry_edits import retire
from ._lists import message_lists
from ._responses import request_key

FORMATS = ("pydantic-ai",)
_FAILURES = ("failed", "denied", "retried")


def recognises(value: Any) -> bool:
    message = value[0] if isinstance(value, list) else value
    return message["kind"] in ("request", "response") and "parts" in message


def read(log: Log, records: Iterator[Record], format: str | None) -> Iterator[Conversation]:
    for suffix, messages in message_lists(records):
        history = _History(log)
        for line, message in messages:
            with log.skipping(line):
                history.add(message, line)
        yield Conversation(log, PurePath(log.name).name + suffix, FORMATS[0], history.entries)


class _History:
    def __init__(self, log: Log) -> None:
        self.entries: list[Entry] = []
        self._log = log
        self._instructions: Entry | None = None
        # These count entries: those before the latest run of requests, and those that are compacted.
        self._answered = self._compacted = 0

    def add(self, message: dict[str, Any], line: int) -> None:
        if message["kind"] == "request":
            self._add_request(message, line)
        else:
            self._add_response(message, line)
            self._answered = len(self.entries)

    def _add_request(self, message: dict[str, Any], line: int) -> None:
        time, text = moment(message.get("timestamp")), message.get("instructions")
        if text and not (self._instructions and self._instructions.parts == [TextPart(text)]):
            # Only the latest instructions are sent.
            earlier, self._instructions = self._instructions, Entry("system", [TextPart(text)], line, time)
            self.entries.append(self._instructions)
            if earlier:
                earlier.state = "cleared"
        for part in message["parts"]:
            with self._log.skipping(line):
                if part["part_kind"] == "compaction":
                    self._compact(self._answered)
                if entry := _request_entry(part):
                    entry.line, entry.time = line, moment(part.get("timestamp")) or time
                    self.entries.append(entry)

    def _add_response(self, message: dict[str, Any], line: int) -> None:
        for attempt in message.get("failed_attempts") or ():
            with self._log.skipping(line):
                cause = TextPart(attempt.get("error") or "The reply was rejected.")
                time, usage = moment(attempt.get("timestamp")), _usage(attempt.get("usage"))
                self.entries.append(
                    Entry("error", [cause], line, time, attempt.get("model_name"), usage=usage)
                )

        def add(role: str, parts: list[Part], label: str | None = None) -> Entry:
            time = moment(message.get("timestamp"))
            self.entries.append(Entry(role, parts, line, time, message.get("model_name"), label))
            return self.entries[-1]

        reply = add("assistant", [])
        for part in message["parts"]:
            with self._log.skipping(line):
                if part["part_kind"] == "compaction":
                    self._compact(len(self.entries))
                    add("user", [_summary(part)], "summary")
                    reply = add("assistant", [])
                else:
                    reply.parts += Entry("assistant", _reply_parts(part)).parts
        reply.usage = _usage(message.get("usage"))
        reply.request_id = request_key(message.get("provider_response_id"), reply.usage)

    def _compact(self, end: int) -> None:
        retire(self.entries[self._compacted : end])
        self._compacted = max(self._compacted, end)


def _request_entry(part: dict[str, Any]) -> Entry | None:
    """Returns None for a part that only keeps the framework's books."""
    kind = part["part_kind"]
    if kind == "compaction":
        return Entry("user", [_summary(part)], label="summary")
    if kind == "speech":
        return Entry("user", _content([part.get("transcript"), part.get("audio")]))
    if "content" not in part:
        return None
    content = part["content"]
    if part.get("tool_name"):
        is_error = kind == "retry-prompt" or part.get("outcome") in _FAILURES
        items = content if isinstance(content, list) else [content]
        has_media = any(
            isinstance(each, dict) and attachment_in(each) and not is_tool_data(each) for each in items
        )
        content = _blocks(content) if has_media or isinstance(content, str) else as_json(content)
        return Entry("tool", [result_part(part.get("tool_call_id"), part["tool_name"], content, is_error)])
    if kind == "system-prompt":
        return Entry("system", _content(content))
    return Entry("user", _content(content), label=None if kind == "user-prompt" else "context")


def _reply_parts(part: dict[str, Any]) -> list[Part]:
    match part["part_kind"]:
        case "text" | "file":
            return _content(part["content"])
        case "speech":
            return _content([part.get("transcript"), part.get("audio")])
        case "thinking":
            return [ThinkingPart(part.get("content") or "")]
        case "tool-call":
            return [call_part(part.get("tool_call_id"), part["tool_name"], part.get("args"))]
        case kind:
            return [Detail(as_json(part), label=str(kind))]


def _summary(part: dict[str, Any]) -> TextPart:
    return TextPart(part.get("content") or "[A summary that only its provider can read]")


def _content(content: Any) -> list[Part]:
    return list(content_parts(_blocks(content)))


def _blocks(content: Any) -> list[Any]:
    """Leaves out what the model is never sent: a text's metadata, and cache points."""
    blocks = []
    for item in content if isinstance(content, list) else [content]:
        kind = item.get("kind") if isinstance(item, dict) else None
        if kind != "cache-point":
            blocks.append(item["content"] if kind in ("text-content", "structured-content") else item)
    return blocks


def _usage(counts: Any) -> Usage | None:
    if not isinstance(counts, dict):
        return None
    details = counts["details"] if isinstance(counts.get("details"), dict) else {}
    usage = usage_of(
        input=counts.get("input_tokens", counts.get("request_tokens")),
        output=counts.get("output_tokens", counts.get("response_tokens")),
        cached=counts.get("cache_read_tokens"),
        cache_write=counts.get("cache_write_tokens"),
        reasoning=counts.get("output_reasoning_tokens") or details.get("reasoning_tokens"),
    )
    return usage if usage.input_tokens or usage.output_tokens else None
