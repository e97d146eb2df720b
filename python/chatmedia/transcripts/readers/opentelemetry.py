"""OpenTelemetry's GenAI messages: a list of them, or the files that its upload hook writes for each call."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any

from ...messages import Part, TextPart, ThinkingPart, ToolResultPart
from .._blocks import absent, as_json
from .._conversation import Conversation
from .._entries import Detail, Entry
from .._log import MALFORMED, Log, Record
from .._related import UNREADABLE, find, note_lookup, open_related, path_of
from .._sources import open_log
from .._wire_messages import call_part, result_part
from ._attachments import inline
from ._fields import first_text, listed, members
from ._lists import message_lists

FORMATS = ("opentelemetry",)
_UPLOADS = "*_*.json*"
_UPLOAD = re.compile(r"(.+)_(inputs|outputs|system_instruction)\.jsonl?(?:\.gz|\.zst)?")
_THINKING = ("reasoning", "thinking")
# The member that each type of part has only here.
_MARKS = {"text": "content", "reasoning": "content", "blob": "content", "uri": "uri", "file": "modality"}
_MARKS |= {"tool_call_response": "type"}
_ROLES = {"developer": "system", "model": "assistant"}


def recognises(value: Any) -> bool:
    return any(
        "role" in message and (_MARKS.get(part["type"]) in part or "finish_reason" in message)
        for message in (value[:20] if isinstance(value, list) else [value])
        for part in message["parts"]
    )


def read(log: Log, records: Iterator[Record], format: str | None) -> Iterator[Conversation]:
    path = path_of(log.address or log.name)
    if not (log.address and (upload := _UPLOAD.fullmatch(path.name))):
        for suffix, messages in message_lists(records):
            yield Conversation(log, path.name + suffix, FORMATS[0], _entries(messages, log))
        return
    note_lookup(log, _UPLOADS)
    if (key := f"opentelemetry:{path.parent}") not in log.memo:
        log.memo[key] = _Uploads(log)
    uploads: _Uploads = log.memo[key]
    call = upload[1]
    files = uploads.calls.get(call, {})
    is_first_file = log.address == files.get("inputs", log.address)
    if log.root and (not is_first_file or uploads.is_continued(call)):
        return
    entries = []
    # Only the span says which instructions a call had.
    if len(uploads.instructions) == 1:
        parts = [part for _, part in _joined(log, uploads.instructions[0])]
        entries += _entries([Record(0, {"role": "system", "parts": parts})], log)
    elif uploads.instructions:
        entries.append(
            Entry(
                "note", [TextPart("[The folder has several instructions, and does not say whose they are]")]
            )
        )
    messages = []
    for side in ("inputs", "outputs"):
        messages += _flat(records) if side == upload[2] else _joined(log, files.get(side))
    entries += _entries(uploads.with_reasoning(messages, log), log)
    yield Conversation(log, call, FORMATS[0], entries)


def _flat(records: Iterator[Record]) -> list[Record]:
    return [message for _, messages in message_lists(records) for message in messages]


def _joined(log: Log, address: str | None) -> list[Record]:
    """Reads another file's items into the log's conversation. If it is damaged, a line counts as skipped."""
    if not address:
        return []
    with suppress(*UNREADABLE):
        other = open_related(log, address)
        items = _flat(other.records())
        log.skipped |= other.skipped
        return items
    log.skipped.add(1)
    return []


class _Uploads:
    """The calls of one folder. Each repeats the history, so a conversation is a call that no other continues."""

    def __init__(self, log: Log) -> None:
        self.calls: dict[str, dict[str, str]] = {}
        self.instructions: list[str] = []
        for address in find(log, _UPLOADS):
            if not (upload := _UPLOAD.fullmatch(path_of(address).name)):
                continue
            if upload[2] == "system_instruction":
                self.instructions.append(address)
            else:
                self.calls.setdefault(upload[1], {})[upload[2]] = address
        self._ends: dict[str, bytes] = {}
        self._continued: set[bytes] = set()
        self._with_reasoning: dict[bytes, str] = {}
        for call, files in self.calls.items() if log.root else ():
            with suppress(*UNREADABLE, *MALFORMED):
                self._add(call, files, log)

    def _add(self, call: str, files: dict[str, str], log: Log) -> None:
        states, has_reasoning = [b""], False
        for side in ("inputs", "outputs") if "outputs" in files else ("inputs",):
            other = open_log(files[side], log.get_store)
            for _, message in _flat(other.records()):
                states.append(_after(states[-1], message, other))
                has_reasoning |= side == "outputs" and bool(_reasoning_in(message))
            if other.skipped:
                return
        self._ends[call] = states[-1]
        self._continued.update(state for state in states[1:] if state != states[-1])
        if has_reasoning:
            self._with_reasoning[states[-1]] = files["outputs"]

    def is_continued(self, call: str) -> bool:
        return self._ends.get(call) in self._continued

    def with_reasoning(self, messages: list[Record], log: Log) -> list[Record]:
        """Puts back the reasoning that a program has left out of the history."""
        state, restored = b"", list(messages)
        with suppress(*MALFORMED):
            for at, (line, message) in enumerate(messages[:-1] if self._with_reasoning else ()):
                state, before = _after(state, message, log), state
                is_bare = not any(_reasoning_in(each) for _, each in messages[max(at - 1, 0) : at + 1])
                if state != before and is_bare and (address := self._with_reasoning.get(state)):
                    parts = [part for _, each in _joined(log, address) for part in _reasoning_in(each)]
                    restored[at] = Record(line, message | {"parts": parts + message["parts"]})
        return restored


def _reasoning_in(message: dict[str, Any]) -> list[Any]:
    return [part for part in message["parts"] if part["type"] in _THINKING]


def _after(state: bytes, message: dict[str, Any], log: Log) -> bytes:
    """Extends the hash of a history by what a message says. Instructions and reasoning vary between requests."""
    role = _ROLES.get(message["role"], message["role"])
    for part in message["parts"] if role != "system" else ():
        said = _part(log.expanded(part))
        if not isinstance(said, ThinkingPart) and said != TextPart(""):
            content = [getattr(said, name, None) for name in ("data", "name", "arguments")]
            text = json.dumps([role, getattr(said, "text", "").strip(), *content], sort_keys=True)
            state = hashlib.sha256(state + text.encode()).digest()
    return state


def _entries(messages: list[Record], log: Log) -> list[Entry]:
    entries = []
    for line, message in messages:
        with log.skipping(line):
            role, parts = _ROLES.get(message["role"], message["role"]), []
            for part in listed(message["parts"]):
                with log.skipping(line):
                    made = _part(part)
                    kind = "tool" if isinstance(made, ToolResultPart) else role
                    parts.append(
                        (("user", "summary") if part["type"] == "compaction" else (kind, None), made)
                    )
            for (kind, label), group in groupby(parts, lambda each: each[0]):
                entries.append(Entry(first_text(kind), [part for _, part in group], line, label=label))
            if message.get("finish_reason") == "error":
                entries.append(Entry("error", [TextPart("The reply ended with an error.")], line))
    return entries


def _part(part: dict[str, Any]) -> Part:
    kind = part["type"]
    if kind in ("text", "compaction"):
        return TextPart(part["content"] or "")
    if kind in _THINKING:
        return ThinkingPart(part.get("content") or "")
    if kind == "tool_call":
        return call_part(part.get("id"), part["name"], part.get("arguments"))
    if kind == "tool_call_response":
        response: Any = part.get("response", part.get("result"))
        items = response if isinstance(response, list) else [response]
        if any(members(item).get("type") in ("text", "blob") and "content" in item for item in items):
            parts = [
                each if isinstance(each, TextPart) else TextPart(as_json(item))
                for item in items
                for each in [_part(item)]
            ]
            return ToolResultPart(part.get("id") or "", "", tuple(parts))
        return result_part(part.get("id"), part.get("name"), response)
    if kind in ("blob", "binary", "uri"):
        return inline(part.get("content") or part.get("uri"), part.get("mime_type"))
    if kind == "file":
        return absent(part.get("file_id"))
    return Detail(as_json(part), label=str(kind))
