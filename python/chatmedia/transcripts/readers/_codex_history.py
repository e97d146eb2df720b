"""Replays the records of a Codex thread into entries."""

import re
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from ...messages import Part, TextPart, ToolCallPart, ToolResultPart, Usage
from .._entries import Entry, UncheckedMedia, moment
from .._log import Log
from .._wire_messages import add_message, is_message
from ._agent_logs import text_of
from ._codex_usage import Meter
from ._entry_edits import as_one_message, split_context
from ._fields import text_in

_BOOKKEEPING = ("world_state", "security_risk_score", "realtime_item", "retained_context")
_CONTEXT_TAGS = re.compile(
    r"environment_context|user_(instructions|shell_command|action)|turn_aborted|skill|subagent_notification"
    r"|hook_prompt|goal_context|codex_internal_context|recommended_plugins|ide_\w+"
)
_CONTEXT_STARTS = ("# AGENTS.md instructions", "Warning: apply_patch was requested")
_IDE_STARTS = ("# Context from my IDE setup", "# Files mentioned by the user")
_IDE_REQUEST = re.compile(r"^## My request(?: for Codex)?:\s*", re.MULTILINE)
_IMAGE_TAG = re.compile(r"<image\b[^>]*>|</image>")
_SUMMARY_START = "Another language model started to solve"
_FAILURE = re.compile(r"^(?:Exit code:|Process exited with code) -?[1-9]", re.MULTILINE)
_FAILURE_IN_JSON = re.compile(r'"metadata": ?\{"exit_code": ?-?[1-9][^{}]*\}\}\s*\Z')
# A prompt that a compaction has shortened is known by this many characters at its start.
_PROMPT_START = 40


@dataclass
class OtherFileEntry(Entry):
    """An entry whose line is in another rollout than the one that was given."""


@dataclass
class _Step:
    """What one record adds to the model's context, and a rollback takes away."""

    entries: list[Entry]
    starts_turn: bool = False
    is_compaction: bool = False


@dataclass
class History:
    thread: str
    given: Log
    is_sub_agent: bool = False
    title: str | None = None
    model: str | None = None
    meter: Meter = field(default_factory=Meter)
    _is_inherited: bool = False
    _log: Log | None = None
    _entries: list[Entry] = field(default_factory=list)
    _steps: list[_Step] = field(default_factory=list)
    _reply: Entry | None = None
    """The latest entry, if the next item of a reply may join it."""
    _unpaid: Entry | None = None
    """The first reply since the latest usage."""
    _instructions: set[str] = field(default_factory=set)
    _failed_calls: set[str] = field(default_factory=set)
    _prompts: set[str] = field(default_factory=set)
    """The starts of the prompts so far."""
    _responses: set[str] = field(default_factory=set)

    def begin(self, log: Log, *, is_inherited: bool) -> None:
        """Says where the next records come from."""
        self._log, self._is_inherited, self._reply, self._unpaid = log, is_inherited, None, None

    def branch(self) -> "History":
        """Returns an empty history for the records that an undo has left behind."""
        return History(
            self.thread, self.given, model=self.model, meter=replace(self.meter), _prompts=self._prompts
        )

    def add_undone(self, branch: "History") -> None:
        for entry in branch.entries():
            entry.state = "rewound"
            if entry.role != "system":
                self._entries.append(entry)

    def add_remark(self, text: str, role: str = "note") -> None:
        self._entries.append(
            entry := Entry(role, [TextPart(text)], label="context" if role == "user" else None)
        )
        self._steps.append(_Step([entry]))

    def add(self, record: dict[str, Any], line: int) -> None:
        """Raises one of `MALFORMED` for a record that is unknown, or of an unexpected shape."""
        kind, payload, time = (
            record.get("type"),
            record.get("payload", record),
            moment(record.get("timestamp")),
        )
        if kind == "session_meta" or is_early_header(record):
            name = "base_instructions" if payload.get("base_instructions") else "instructions"
            if text := text_in(payload, name, "text") or text_in(payload, name):
                self._append([Entry("system", [TextPart(text)], line)], time)
        elif kind == "response_item" or is_message(record) or kind == "ghost_snapshot":
            self._add_item(payload, line, time)
        elif kind == "event_msg":
            self._add_event(payload, line, time)
        elif kind == "compacted":
            self._add_compaction(payload, line, time)
        elif kind == "turn_context":
            self.model = text_in(payload, "model") or self.model
        elif kind == "token_usage_record":
            id = f"{text_in(payload, 'turn_id') or self.thread}:{text_in(payload, 'response_id') or line}"
            if (usage := self.meter.add_record(payload["usage"])) and (
                id := f"{id}:{usage}"
            ) not in self._responses:
                self._responses.add(id)
                self._pay(usage, id, line, time)
        elif not (kind in _BOOKKEEPING or str(kind).startswith("inter_agent_") or "record_type" in record):
            raise ValueError("the record is unknown")

    def entries(self) -> list[Entry]:
        """Applies the compactions that no rollback has undone, and returns all entries."""
        current: list[Entry] = []
        copies: set[int] = set()
        prompts = self._prompts
        for step in self._steps:
            if step.is_compaction:
                current = _compact(current, step.entries, prompts, copies)
                prompts.update(text_of(each.parts)[:_PROMPT_START] for each in current if each.is_prompt)
            else:
                current += step.entries
        entries = [entry for entry in self._entries if id(entry) not in copies]
        for entry in entries:
            if entry.role == "tool":
                entry.parts = [
                    replace(part, is_error=True)
                    if isinstance(part, ToolResultPart)
                    and (part.call_id in self._failed_calls or _says_failed(part))
                    else part
                    for part in entry.parts
                ]
        return entries

    def _append(self, new: list[Entry], time: datetime | None) -> list[Entry]:
        """Adds entries, and returns those that a rollback or a compaction can take away."""
        added = []
        for each in new:
            if each.role == "system":
                # Each file and each compaction repeats the instructions.
                if (text := text_of(each.parts)) in self._instructions:
                    continue
                self._instructions.add(text)
            entry = each if self._log is self.given else OtherFileEntry(**vars(each))
            entry.time, entry.is_inherited = time, self._is_inherited
            entry.model = self.model if entry.role == "assistant" else None
            self._entries.append(entry)
            if entry.role != "system":
                added.append(entry)
        return added

    def _add_item(self, item: dict[str, Any], line: int, time: datetime | None) -> None:
        new = _entries_of(item, line, self._reply)
        added = self._append(new, time)
        if isinstance(output := item.get("output"), dict) and output.get("success") is False:
            self._failed_calls.add(str(item.get("call_id")))
        if not added:
            return
        self._steps.append(step := _Step(added, starts_turn=any(each.is_prompt for each in added)))
        self._reply = added[-1] if added[-1].role == "assistant" else None
        if self._reply:
            self._unpaid, self.meter.counted = self._unpaid or self._reply, None
        if step.starts_turn:
            self._unpaid = None
            self._prompts.update(text_of(each.parts)[:_PROMPT_START] for each in added if each.is_prompt)
        is_task = step.starts_turn or item.get("type") == "agent_message"
        if is_task and self.is_sub_agent and not self._is_inherited:
            # The opening prompt is the parent's.
            self.is_sub_agent = False
            for entry in added:
                entry.label = entry.label or "context"

    def _add_event(self, event: dict[str, Any], line: int, time: datetime | None) -> None:
        kind = event["type"]
        if kind == "token_count":
            if usage := self.meter.add_count(event.get("info") or {}):
                self._pay(usage, f"{self.thread}:{self.meter.total or line}:{usage}", line, time)
        elif kind == "thread_rolled_back":
            self._roll_back(event["num_turns"])
        elif kind in ("error", "stream_error") or (kind == "task_complete" and event.get("error")):
            text = text_in(event, "message") or text_in(event, "error", "message") or "The turn failed."
            last = self._entries[-1] if self._entries else None
            if not (kind == "task_complete" and last and last.role == "error"):
                self._steps.append(_Step(self._append([Entry("error", [TextPart(text)], line)], time)))
                self._reply = None
        elif kind in ("exec_command_end", "patch_apply_end", "mcp_tool_call_end"):
            result = event.get("result") or {}
            is_refused = "Err" in result or (result.get("Ok") or {}).get("isError")
            if is_refused or event.get("exit_code") or event.get("success") is False:
                self._failed_calls.add(str(event.get("call_id")))
        elif not self._is_inherited:
            self.title = text_in(event, "thread_name") or self.title

    def _pay(self, usage: Usage, request: str, line: int, time: datetime | None) -> None:
        entry, self._unpaid = self._unpaid or self._append([Entry("assistant", [], line)], time)[0], None
        entry.usage, entry.request_id = usage, f"codex:{request}"

    def _add_compaction(self, payload: dict[str, Any], line: int, time: datetime | None) -> None:
        assert self._log
        new: list[Entry] = []
        for item in payload.get("replacement_history") or ():
            with self._log.skipping(line):
                new += _entries_of(item, line)
        summary = text_in(payload, "message")
        if summary and not new:
            new.append(Entry("user", [TextPart(summary)], line))
        for entry in new:
            if entry.role == "user" and (text := text_of(entry.parts)):
                entry.label = "summary" if text == summary or text.startswith(_SUMMARY_START) else entry.label
        note = Entry("note", [TextPart("The conversation was compacted here.")], line)
        self._steps.append(_Step(self._append([note, *new], time), is_compaction=True))
        self._reply = self._unpaid = None

    def _roll_back(self, turns: int) -> None:
        while turns > 0 and self._steps:
            step = self._steps.pop()
            turns -= step.starts_turn
            for entry in step.entries:
                entry.state = "rewound"
                if step.is_compaction and entry.role != "note" and entry.label != "summary":
                    # The messages that it had kept are all there without it.
                    entry.parts = []
        self._reply = self._unpaid = None


def is_early_header(value: dict[str, Any]) -> bool:
    return value.keys() >= {"id", "timestamp", "instructions"} and "input" not in value


def _entries_of(item: dict[str, Any], line: int, reply: Entry | None = None) -> list[Entry]:
    """Returns no entry for an item that joins `reply`."""
    if (kind := item.get("type")) in ("ghost_snapshot", "compaction_trigger"):
        return []
    if kind in ("context_compaction", "compaction_summary"):
        item = item | {"type": "compaction"}
    entries = [reply] if reply else []
    add_message(entries, item, line)
    new = entries[1:] if reply else entries
    return [each for entry in new for each in (_split_prompt(entry) if entry.is_prompt else [entry])]


def _split_prompt(entry: Entry) -> list[Entry]:
    if text_of(entry.parts).lstrip().startswith(_CONTEXT_STARTS):
        return [replace(entry, label="context")]
    context: list[Part] = []
    typed: list[Part] = []
    for part in entry.parts:
        text = getattr(part, "text", "")
        if text.lstrip().startswith(_IDE_STARTS) and (request := _IDE_REQUEST.search(text)):
            context.append(TextPart(text[: request.end()]))
            typed.append(TextPart(text[request.end() :]))
        elif not _IMAGE_TAG.fullmatch(text):
            # Codex puts such tags around each picture, and they would become the title.
            typed.append(part)
    before = replace(entry, parts=context, label="context")
    return as_one_message([before, *split_context(replace(entry, parts=typed), _CONTEXT_TAGS)])


def _compact(
    current: list[Entry], replacement: list[Entry], prompts: set[str], copies: set[int]
) -> list[Entry]:
    """Returns the context after a compaction. A message that it keeps stays in its place, and its copy goes."""
    originals: dict[object, list[Entry]] = {}
    for entry in current:
        entry.state = "compacted"
        originals.setdefault(_content_key(entry), []).append(entry)
    kept = []
    # Of equal messages, Codex keeps the latest.
    for entry in reversed(replacement):
        if entry.role != "note" and (same := originals.get(_content_key(entry))):
            kept.append(original := same.pop())
            # The copy's media is what is sent from now on, and so what `mend` has to judge.
            original.state, original.parts = "current", entry.parts
            copies.add(id(entry))
        else:
            if entry.is_prompt and text_of(entry.parts)[:_PROMPT_START] in prompts:
                entry.label = "context"
            kept.append(entry)
    return kept[::-1]


def _content_key(entry: Entry) -> object:
    def key(part: object) -> object:
        if isinstance(part, ToolCallPart | ToolResultPart):
            return part.id if isinstance(part, ToolCallPart) else part.call_id
        return None if isinstance(part, UncheckedMedia) else getattr(part, "text", None)

    return (entry.role, *map(key, entry.parts))


def _says_failed(result: ToolResultPart) -> bool:
    """Whether the lines before a command's output, or the JSON around it, give an exit code other than 0."""
    text = next((part.text for part in result.parts if isinstance(part, TextPart)), "")
    if text.startswith('{"output"'):
        return bool(_FAILURE_IN_JSON.search(text[-200:]))
    header = text[:300].partition("Output:")[0]
    return header.startswith(("Exit code", "Chunk ID", "Wall time", "Command:", "Process ")) and bool(
        _FAILURE.search(header)
    )
