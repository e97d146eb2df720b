"""The sessions of pi and OpenClaw, and Hugging Face's simple traces, which have the same header."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePath, PureWindowsPath
from typing import Any

from ...messages import Part, TextPart, ThinkingPart, Usage
from .._blocks import block_parts, content_parts
from .._conversation import Conversation
from .._entries import Entry, count, moment, usage_of
from .._log import Log, Record
from .._related import beside
from .._wire_messages import call_part, result_part
from ._entry_edits import retire
from ._fields import first_text, listed, members

FORMATS = ("pi",)
_SETTINGS = {"model_change", "thinking_level_change", "label", "custom", "session_info", "reset"}
# Oh My Pi adds these.
_SETTINGS |= {"title", "title_change", "mode_change", "session_init", "service_tier_change", "ttsr_injection"}


@dataclass(eq=False)
class _Node:
    record: dict[str, Any]
    line: int
    parent: "_Node | None"
    entries: list[Entry] = field(default_factory=list)


def recognises(value: Any) -> bool:
    if value["type"] == "message":
        # The header may be torn.
        message = value["message"]
        return bool(message["role"] == "toolResult" or message.keys() >= {"stopReason", "provider", "api"})
    return _is_header(value)


def _is_header(value: Any) -> bool:
    names = members(value).keys()
    return members(value).get("type") == "session" and (
        names >= {"id", "timestamp", "cwd"}
        or names >= {"id", "harness"}
        or names >= {"id", "timestamp", "version"}
    )


def read(log: Log, records: Iterator[Record], format: str | None) -> Iterator[Conversation]:
    session = _Session({})
    for line, record in records:
        if not _is_header(record):
            with log.skipping(line):
                session.add(record, line)
        elif not session.header:
            session.header = record
        elif record["id"] != session.header["id"]:
            yield session.conversation(log)
            session = _Session(record)
    yield session.conversation(log)


class _Session:
    def __init__(self, header: dict[str, Any]) -> None:
        self.header = header
        self._title: Any = None
        self._nodes: list[_Node] = []
        # A record can name only an earlier one as its parent, so there is no cycle.
        self._by_id: dict[str, _Node | None] = {}
        self._leaf: _Node | None = None
        self._appended_to = ""
        self._last_reply: dict[str, Any] = {}

    def add(self, record: dict[str, Any], line: int) -> None:
        kind, id = record["type"], first_text(record.get("id"))
        if kind == "leaf":
            # OpenClaw moves the end of the conversation, but goes on writing below the record that it left.
            self._by_id[id] = self._leaf = (
                None if record["targetId"] is None else self._by_id[record["targetId"]]
            )
            self._appended_to = first_text(record.get("appendParentId"))
            return
        parent_id, is_side = record.get("parentId", ""), record.get("appendMode") == "side"
        if parent_id is None:
            parent = None
        elif parent_id == self._appended_to and not is_side:
            parent = self._leaf
        else:
            parent = self._by_id.get(parent_id, self._leaf) if parent_id else self._leaf
        self._by_id[id] = node = _Node(record, line, parent)
        self._nodes.append(node)
        self._leaf, self._appended_to = self._leaf if is_side else node, id
        if kind == "session_info":
            self._title = record.get("name")
        if kind not in _SETTINGS and not self._is_copy(members(record, "message")):
            node.entries = _entries(record, line)

    def _is_copy(self, message: dict[str, Any]) -> bool:
        """OpenClaw writes the text of a reply again when it delivers it."""
        if message.get("role") == "user" and "provenance" not in message:
            self._last_reply = {}
        if message.get("role") != "assistant":
            return False
        last, usage = self._last_reply, message.get("usage")
        is_same = message.get("model") == "delivery-mirror" or (usage and usage == last.get("usage"))
        if last and is_same and "responseId" not in message and not message.get("errorMessage"):
            texts = [part for part in _reply_parts(last) if isinstance(part, TextPart)]
            if _reply_parts(message) == texts:
                return True
        self._last_reply = message
        return False

    def conversation(self, log: Log) -> Conversation:
        path, node = [], self._leaf
        while node:
            path.append(node)
            node = node.parent
        for each in set(self._nodes).difference(path):
            retire(each.entries, "rewound")
        _apply_compactions(path[::-1], self._nodes, log)
        entries = [entry for node in self._nodes for entry in node.entries]
        header, started = self.header, moment(self.header.get("timestamp"))
        base = PureWindowsPath(first_text(header.get("parentSession"), header.get("branchedFrom"))).name
        # A fork copies its parent's records. Without the parent's file, only the fork can count them.
        if base and started and beside(log, base) not in (None, log.address):
            for entry in entries:
                entry.is_inherited |= bool(entry.time and entry.time < started)
        return Conversation(
            log,
            first_text(header.get("id"), PurePath(log.name).name),
            FORMATS[0],
            entries,
            first_text(self._title, header.get("name"), header.get("title")),
            project=header.get("cwd"),
            parent=base.partition(".jsonl")[0].rpartition("_")[2],
            started=started,
        )


def _apply_compactions(path: list[_Node], nodes: list[_Node], log: Log) -> None:
    """Retires what the last reset and the last compaction replace, and puts the summary before what is kept."""
    end = 0
    for kind in ("reset", "compaction"):
        ends = [at for at, node in enumerate(path) if at >= end and node.record["type"] == kind]
        if not ends:
            continue
        end = ends[-1]
        marker, start = path[end], _first_kept(path[: end + 1], nodes)
        for at, node in enumerate(path[:end]):
            if at < start or node.record["type"] == "compaction":
                retire(node.entries, "cleared" if kind == "reset" else "compacted")
        if start < end:
            path[start].entries[:0], marker.entries = marker.entries, []
        else:
            with log.skipping(marker.line):
                for message in listed(marker.record.get("retainedTail")):
                    copies = _entries({"type": "message", "message": message}, marker.line)
                    marker.entries += (replace(entry, is_inherited=True) for entry in copies)


def _first_kept(path: list[_Node], nodes: list[_Node]) -> int:
    marker = path[-1].record
    id, index, tail = (
        marker.get(name) for name in ("firstKeptEntryId", "firstKeptEntryIndex", "retainedTail")
    )
    # The index counts the header as 0.
    numbered = nodes[count(index) - 1] if 0 < count(index) <= len(nodes) else None
    first = tail[0] if tail and isinstance(tail, list) else None
    for at, node in enumerate(path):
        if node is numbered or (id and node.record.get("id") == id):
            return at
        if first and node.record.get("message") == first:
            return at
    return len(path) - 1


def _entries(record: dict[str, Any], line: int) -> list[Entry]:
    kind = record["type"]
    message = record["message"] if kind == "message" else record
    role = message["role"] if kind == "message" else kind
    time = moment(record.get("timestamp")) or moment(message.get("timestamp"))
    content, after = message.get("content"), []
    if role == "assistant":
        entry = Entry(role, _reply_parts(message), model=message.get("responseModel") or message.get("model"))
        if error := message.get("errorMessage"):
            is_aborted = message.get("stopReason") == "aborted"
            label = "context" if is_aborted else None
            after = [
                Entry("note" if is_aborted else "error", [TextPart(error)], line, time, entry.model, label)
            ]
    elif role in ("toolResult", "tool"):
        id, name = message.get("toolCallId"), message.get("toolName")
        entry = Entry("tool", [result_part(id, name, content, message.get("isError"))])
    elif role in ("user", "system"):
        is_typed = members(message, "provenance").get("kind") in (None, "external_user")
        entry = Entry(role, [*content_parts(content)], label=None if is_typed else "context")
    elif role == "bashExecution":
        text = f"$ {message['command']}\n{message.get('output') or ''}"
        entry = Entry(
            "note" if message.get("excludeFromContext") else "user", [TextPart(text)], label="command"
        )
    elif role in ("compaction", "branch_summary", "compactionSummary", "branchSummary"):
        entry = Entry("user", [TextPart(message["summary"])], label="summary")
    elif role in ("custom_message", "custom", "hookMessage", "developer"):
        entry = Entry("user", [*content_parts(content)], label="context")
    else:
        raise ValueError("the record is of an unknown kind")
    entry.line, entry.time, entry.usage = line, time, _usage(members(message, "usage"))
    if entry.usage and time:
        # Local servers reuse response ids, and old logs have none.
        entry.request_id = f"pi:{time.isoformat()}:{message.get('responseId')}:{entry.usage.input_tokens}"
    return [entry, *after]


def _reply_parts(message: dict[str, Any]) -> list[Part]:
    content: Any = message.get("content")
    parts: list[Part] = [ThinkingPart(message["reasoningContent"])] if message.get("reasoningContent") else []
    for block in content if isinstance(content, list) else [content]:
        if members(block).get("type") == "toolCall":
            parts.append(call_part(block.get("id"), block["name"], block.get("arguments")))
        else:
            parts += block_parts(block)
    for call in listed(message.get("toolCalls")):
        parts.append(call_part(call.get("id"), call["function"]["name"], call["function"].get("arguments")))
    return parts


def _usage(usage: dict[str, Any]) -> Usage | None:
    fresh, cached, written, output = (
        count(usage.get(name)) for name in ("input", "cacheRead", "cacheWrite", "output")
    )
    if not fresh + cached + written + output:
        return None
    return usage_of(input=fresh + cached + written, output=output, cached=cached, cache_write=written)
