"""OpenCode's sessions: its export, and the rows of its database in either layout."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from ...messages import Part, TextPart, ThinkingPart, ToolResultPart
from .._blocks import as_json
from .._conversation import Conversation
from .._entries import Entry, UncheckedMedia, count, moment, usage_of
from .._log import Log, Record
from .._wire_messages import call_part
from ._attachments import inline
from ._entry_edits import mark_opening_prompt, retire, split_at_results
from ._fields import first_text, listed, members

FORMATS = ("opencode",)
_SESSION_TABLES = ("session", "session_v2")
_BOOKKEEPING = ("step-start", "snapshot", "patch", "agent", "compaction")
_SWITCHES = ("agent-switched", "model-switched", "location-switched", "idle")


def recognises(value: Any) -> bool:
    if value.keys() == {"table", "row"}:
        row = value["row"]
        return (
            "directory" in row if value["table"] in _SESSION_TABLES else row["session_id"].startswith("ses_")
        )
    return isinstance(value["messages"], list) and bool(value["info"]["id"].startswith("ses_"))


def read(log: Log, records: Iterator[Record], format: str | None) -> Iterator[Conversation]:
    sessions: dict[str, _Session] = {}
    for line, record in records:
        with log.skipping(line):
            if "table" in record:
                table, row = record["table"], record["row"]
                id = row["id" if table in _SESSION_TABLES else "session_id"]
                sessions.setdefault(id, _Session()).add_row(table, row, line)
                continue
            session = sessions[record["info"]["id"]] = _Session(members(record, "info"))
            for message in listed(record["messages"]):
                with log.skipping(line):
                    session.add_exported(message, line)
    for id, session in sessions.items():
        yield session.conversation(log, id or PurePath(log.name).name)


class _Session:
    def __init__(self, info: dict[str, Any] | None = None) -> None:
        self._info = info or {}
        self._first: list[Record] = []
        self._second: list[Record] = []
        self._parts: dict[str, list[Record]] = {}

    def add_row(self, table: str, row: dict[str, Any], line: int) -> None:
        if table in _SESSION_TABLES:
            self._info = row | self._info
        elif table == "part":
            self._parts.setdefault(row["message_id"], []).append(
                Record(line, row["data"] | {"id": row["id"]})
            )
        elif table == "session_message":
            self._second.append(Record(line, row["data"] | {"id": row["id"], "type": row["type"]}))
        elif table == "message":
            self._first.append(Record(line, row["data"] | {"id": row["id"]}))
        else:
            raise ValueError("the table is unknown")

    def add_exported(self, message: dict[str, Any], line: int) -> None:
        if message.get("info"):
            self._parts[message["info"]["id"]] = [Record(line, part) for part in listed(message["parts"])]
            self._first.append(Record(line, message["info"]))
        else:
            self._second.append(Record(line, message))

    def conversation(self, log: Log, id: str) -> Conversation:
        info, entries = self._info, self._entries(log)
        started = moment(members(info, "time").get("created") or info.get("time_created"))
        parent = first_text(info.get("parentID"), info.get("parent_id"))
        base = first_text(info.get("fork_session_id"), members(info, "fork").get("sessionID"))
        if parent:
            mark_opening_prompt(entries)
        for entry in entries if base and started else ():
            entry.is_inherited = bool(entry.time and started and entry.time < started)
        project = info.get("directory") or members(info, "location").get("directory")
        return Conversation(
            log,
            id,
            FORMATS[0],
            entries,
            info.get("title"),
            project=project,
            parent=parent or base,
            started=started,
        )

    def _entries(self, log: Log) -> list[Entry]:
        # A session that was migrated is in both layouts, and only one of them has gone on.
        is_second = sum(each.get("type") in ("user", "assistant") for _, each in self._second) > len(
            self._first
        )
        is_second |= not self._first
        undone_from = first_text(members(self._info, "revert").get("messageID"))
        entries: list[Entry] = []
        starts: dict[str, int] = {}
        # Where the last finished compaction's summary begins and ends, and the first message that it keeps.
        summary, kept, tail, is_undone = slice(0), "", "", False
        for line, message in self._second if is_second else self._first:
            with log.skipping(line):
                starts[message["id"]] = start = len(entries)
                is_undone |= message["id"] == undone_from
                parts = [] if is_second else self._parts.pop(message["id"], [])
                for _, part in parts:
                    if members(part).get("type") == "compaction":
                        tail = first_text(part.get("tail_start_id"))
                new = (
                    _second_layout(message, line, log)
                    if is_second
                    else _first_layout(message, parts, line, log)
                )
                entries += new
                if is_undone:
                    retire(new, "rewound")
                elif any(entry.role == "user" and entry.label == "summary" for entry in new):
                    summary = slice(start, len(entries))
                    kept = first_text(members(message, "metadata").get("keepID"), tail)
        if not is_second:
            log.skipped.update(line for parts in self._parts.values() for line, _ in parts)
        if summary.start is None:
            return entries
        start = min(starts.get(kept, summary.start), summary.start)
        retained = entries[start : summary.start]
        retire([*entries[:start], *(entry for entry in retained if entry.label == "summary")])
        return [*entries[:start], *entries[summary], *retained, *entries[summary.stop :]]


def _first_layout(message: dict[str, Any], parts: list[Record], line: int, log: Log) -> list[Entry]:
    entry = Entry(message["role"], [], line, moment(members(message, "time").get("created")))
    if entry.role == "user":
        return _prompt(entry, parts, log)
    if entry.role != "assistant":
        raise ValueError("the role is unknown")
    entries = _reply(replace(entry, model=message.get("modelID")), message, parts, log)
    if message.get("summary") is True:
        is_finished = message.get("finish") and not message.get("error")
        for each in entries:
            if each.role == "assistant":
                each.role, each.label = "user" if is_finished else "note", "summary"
    return entries


def _second_layout(message: dict[str, Any], line: int, log: Log) -> list[Entry]:
    kind, time = message["type"], moment(members(message, "time").get("created"))
    entry = Entry("user", [], line, time, members(message, "model").get("id"))
    if kind == "user":
        files = (each | {"type": "file"} for each in listed(message.get("files")))
        parts = [{"type": "text", "text": message.get("text")}, *files]
        return _prompt(entry, [Record(line, part) for part in parts], log)
    if kind == "assistant":
        content = [Record(line, part) for part in listed(message["content"])]
        return _reply(replace(entry, role=kind), message, content, log)
    if kind == "compaction":
        if message.get("status", "completed") != "completed":
            return _errors(entry, message)
        texts = [TextPart(message[name]) for name in ("summary", "recent") if message.get(name)]
        return [_with_usage(replace(entry, parts=[*texts], label="summary"), message)]
    if kind == "shell":
        output = first_text(message.get("output"), members(message, "output").get("output"))
        return [replace(entry, parts=[TextPart(f"$ {message['command']}\n{output}")], label="command")]
    return [] if kind in _SWITCHES else [replace(entry, parts=[TextPart(message["text"])], label="context")]


def _prompt(entry: Entry, parts: list[Record], log: Log) -> list[Entry]:
    added = []
    for line, part in parts:
        with log.skipping(line):
            if part["type"] in _BOOKKEEPING:
                continue
            if part["type"] == "file":
                made = _file(part)
                is_typed = isinstance(made, UncheckedMedia)
            else:
                made = TextPart(first_text(part["prompt" if part["type"] == "subtask" else "text"]))
                is_typed = part["type"] == "text" and not part.get("synthetic") and not part.get("ignored")
            if is_typed:
                entry.parts.append(made)
            else:
                role = "note" if part.get("ignored") else "user"
                added.append(Entry(role, [made], entry.line, entry.time, label="context"))
    return [entry, *added]


def _reply(entry: Entry, message: dict[str, Any], parts: list[Record], log: Log) -> list[Entry]:
    """Returns a reply's entries. Each step is a request, and the message repeats only the last step's tokens."""
    entries: list[Entry] = []
    pending: list[Part] = []
    results: list[Part] = []
    has_steps = False
    for line, part in parts:
        with log.skipping(line):
            kind = part["type"]
            if kind == "step-finish":
                entries += split_at_results(_with_usage(replace(entry, parts=pending + results), part))
                pending, results, has_steps = [], [], True
            elif kind == "tool":
                state = part["state"]
                id, name = (
                    first_text(part.get("callID"), part.get("id")),
                    first_text(part.get("tool"), part.get("name")),
                )
                pending.append(call_part(id, name, state.get("input")))
                if state["status"] in ("completed", "error"):
                    results.append(_result(id, name, state))
            elif kind == "retry":
                entries += _errors(entry, part)
            elif kind == "file":
                pending.append(_file(part))
            elif kind in ("text", "reasoning"):
                text = first_text(part["text"])
                pending.append(TextPart(text) if kind == "text" else ThinkingPart(text))
            elif kind not in _BOOKKEEPING:
                log.skipped.add(line)
    last = replace(entry, parts=pending + results)
    entries += split_at_results(last if has_steps else _with_usage(last, message))
    return entries + _errors(entry, message)


def _result(id: str, name: str, state: dict[str, Any]) -> ToolResultPart:
    texts = [first_text(state.get("output")), _error_text(state.get("error"))]
    parts = [TextPart(text) for text in texts if text]
    for item in [*listed(state.get("content")), *listed(state.get("attachments"))]:
        parts.append(TextPart(first_text(item["text"])) if item.get("type") == "text" else _file(item))
    failed = state["status"] == "error" or members(state, "metadata").get("exit") not in (None, 0)
    return ToolResultPart(id, name, tuple(parts), failed)


def _file(part: dict[str, Any]) -> TextPart:
    data = first_text(part.get("url"), part.get("uri"), part.get("data"))
    return inline(data, part.get("mime"), part.get("filename") or part.get("name"))


def _error_text(error: Any) -> str:
    known = members(error, "data").get("message"), members(error).get("message"), members(error).get("name")
    return first_text(error, *known) or (as_json(error) if error else "")


def _errors(entry: Entry, holder: dict[str, Any]) -> list[Entry]:
    if not (text := _error_text(holder.get("error"))):
        return []
    if members(holder, "error").get("name") == "MessageAbortedError":
        return [replace(entry, role="note", parts=[TextPart(text)], label="context")]
    return [replace(entry, role="error", parts=[TextPart(text)])]


def _with_usage(entry: Entry, holder: dict[str, Any]) -> Entry:
    tokens = members(holder, "tokens")
    cached, written = (count(members(tokens, "cache").get(name)) for name in ("read", "write"))
    input = count(tokens.get("input")) + cached + written
    output, reasoning = count(tokens.get("output")), count(tokens.get("reasoning"))
    # Older versions count the reasoning in the output too, which their total shows.
    if tokens.get("total") != input + output:
        output += reasoning
    if input or output:
        entry.usage = usage_of(
            input=input, output=output, cached=cached, cache_write=written, reasoning=reasoning
        )
        # A fork's copy has new ids, but the same time.
        if entry.time:
            entry.request_id = f"opencode:{entry.time.isoformat()}:{entry.model}:{input}:{output}"
    return entry
