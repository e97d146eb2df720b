"""Turns the records of one Claude Code log into the entries of its conversation and of its sub-agents."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from ...messages import TextPart, Usage
from .._blocks import as_json
from .._entries import Entry, count, moment, usage_of
from .._wire_messages import add_message
from ._agent_logs import text_of
from ._claude_queue import Queue
from ._claude_tree import Node, parents_first, with_states
from ._entry_edits import split_context
from ._fields import text_in

_COMMANDS = ("<command-", "<local-command-", "<bash-", "[Request interrupted")
_NOTICES = (
    "<task-notification",
    "<agent-notification",
    "<teammate-message",
    "Stop hook feedback:",
    "Caveat: The messages below",
)
_CONTEXT_TAGS = re.compile(r"ide_\w+|system-reminder|[\w-]+-hook")
_OTHER_ORIGINS = ("task-notification", "coordinator", "peer")
_CLEAR = "<command-name>/clear<"
_EXCERPT_LENGTH = 40
_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


@dataclass(eq=False)
class _Reply:
    """One request. Its reply has a record for each block, and each of those has a usage."""

    request_id: str
    message_id: str | None
    inputs: list[int]
    usage: Usage | None = None
    advice: list[tuple[Any, Usage]] = field(default_factory=list)
    """The model and the usage of each advisor that it asked."""
    has_request_id: bool = False


class Session:
    def __init__(self) -> None:
        self.id: str | None = None
        self.project: str | None = None
        self.origin: str | None = None
        """The session that this one was forked or resumed from."""
        self.known: set[str] = set()
        """The ids of the records and replies that are not a sub-agent's."""
        self._nodes: list[Node] = []
        self._by_uuid: dict[str, Node] = {}
        self._seen: set[tuple[str, str]] = set()
        self._unresolved: list[tuple[Node, str]] = []
        self._last: dict[tuple[bool, str | None], Node] = {}
        self._replies: dict[tuple[object, ...], _Reply] = {}
        self._open_replies: dict[tuple[bool, str | None], _Reply] = {}
        self._queue = Queue()
        self._was_dequeued = False

    def add(self, record: dict[str, Any], line: int) -> None:
        """Raises one of `MALFORMED` for a record of an unexpected shape."""
        if id := text_in(record, "sessionId"):
            earlier = self.id if self.id != id else None
            self.origin = text_in(record, "forkedFrom", "sessionId") or earlier or self.origin
            self.id = id
        self.project = self.project or text_in(record, "cwd")
        if record["type"] == "queue-operation":
            self._add_queue_operation(record, line)
        elif "uuid" in record or record["type"] in ("user", "assistant"):
            uuid = text_in(record, "uuid")
            identity = (uuid or "", _identity(record))
            # A resumed session may write its earlier records again.
            if not uuid or identity not in self._seen:
                self._seen.add(identity)
                self._fill(self._link(uuid, record), record, line)
            elif record["type"] == "assistant" and isinstance(reply := self._by_uuid[uuid].reply, _Reply):
                _take_usage(reply, record["message"].get("usage"))

    def threads(self, inherited: Collection[str] = ()) -> dict[str | None, list[Entry]]:
        """Returns the entries of the main thread, under None, and of each sub-agent.

        A sub-agent's records and replies are copies if their ids are in `inherited`, or in the main thread.
        """
        for node, uuid in self._unresolved:
            node.parent = self._by_uuid.get(uuid, node.parent)
        threads: dict[str | None, list[Node]] = {None: []}
        for node in parents_first(self._nodes):
            if node.is_sidechain:
                node.agent = node.agent or (node.parent and node.parent.agent) or node.uuid or "agent"
            threads.setdefault(node.agent, []).append(node)
        return {agent: self._entries(with_states(nodes), inherited) for agent, nodes in threads.items()}

    def _link(self, uuid: str | None, record: dict[str, Any]) -> Node:
        is_sidechain = bool(record.get("isSidechain"))
        agent = text_in(record, "agentId") if is_sidechain else None
        node = Node(uuid, is_sidechain=is_sidechain, agent=agent)
        parent = text_in(record, "parentUuid") or text_in(record, "logicalParentUuid")
        if parent in self._by_uuid:
            node.parent = self._by_uuid[parent]
        elif parent or "parentUuid" not in record or record["type"] not in ("user", "assistant"):
            # Neither a lost parent nor bookkeeping without one may cut off all that came before.
            node.parent = self._last.get((is_sidechain, agent))
            if parent:
                self._unresolved.append((node, parent))
        self._nodes.append(node)
        self._last[is_sidechain, agent] = node
        if uuid:
            self._by_uuid[uuid] = node
            if not is_sidechain:
                self.known.add(uuid)
        return node

    def _fill(self, node: Node, record: dict[str, Any], line: int) -> None:
        kind, subtype, attachment = record["type"], record.get("subtype"), record.get("attachment")
        if kind == "assistant":
            self._fill_reply(node, record, line)
        elif kind == "user":
            self._fill_user(node, record, line)
        elif subtype == "compact_boundary":
            node.kind, node.compaction = "boundary", {**(record.get("compactMetadata") or {})}
            node.entries = [Entry("note", [TextPart("The conversation was compacted here.")], line)]
        elif subtype in ("api_error", "error", "api_refusal"):
            node.entries = [Entry("error", [TextPart(_error_text(record))], line)]
        elif subtype == "local_command" and (text := text_in(record, "content")):
            node.entries, node.clears = (
                [Entry("note", [TextPart(text)], line, label="command")],
                _CLEAR in text,
            )
        elif "SessionStart:clear" in (text_in(record, "data", "hookName"), text_in(attachment, "hookName")):
            # A hook is the only trace of the clearing that comes with an accepted plan.
            node.clears = True
        elif isinstance(attachment, dict) and attachment.get("prompt"):
            is_typed = attachment.get("commandMode", "prompt") == "prompt" and not attachment.get("isMeta")
            entries = _user_entries(attachment["prompt"], line)
            self._queue.note_record(entries, len(self._replies), is_within_turn=True)
            node.kind = "aside"
            node.entries = _labelled(entries, None if is_typed and not node.is_sidechain else "context")
        time = moment(record.get("timestamp"))
        for entry in node.entries:
            entry.time = time

    def _fill_user(self, node: Node, record: dict[str, Any], line: int) -> None:
        entries = _user_entries(record["message"]["content"], line)
        is_context = record.get("isMeta") or text_in(record, "origin", "kind") in _OTHER_ORIGINS
        node.is_summary = bool(record.get("isCompactSummary"))
        label = "summary" if node.is_summary else "context" if is_context or node.is_sidechain else None
        node.entries = _labelled(entries, label)
        if any(entry.role == "tool" for entry in entries):
            node.kind = "result"
            return
        node.kind = "aside" if node.is_summary else "context" if record.get("isMeta") else "prompt"
        node.clears = any(each.label == "command" and _CLEAR in text_of(each.parts) for each in node.entries)
        if node.kind != "context":
            self._open_replies.pop((node.is_sidechain, node.agent), None)
        if not node.is_sidechain:
            self._queue.note_record(entries, len(self._replies), is_within_turn=False)
        if any(not each.label for each in node.entries):
            # A prompt skips the queue only if that is empty, so what is left there was lost at an exit.
            if not self._was_dequeued:
                self._queue.clear()
            self._was_dequeued = False

    def _fill_reply(self, node: Node, record: dict[str, Any], line: int) -> None:
        message = record["message"]
        add_message(node.entries, message | {"role": "assistant"}, line)
        if message.get("model") == "<synthetic>" or record.get("isApiErrorMessage"):
            # Claude Code writes its own errors and remarks as replies, and does not send them.
            for entry in node.entries:
                is_error = record.get("isApiErrorMessage") or text_of(entry.parts).startswith("API Error")
                entry.role, entry.model = "error" if is_error else "note", None
            return
        node.entries = node.entries or [Entry("assistant", [], line, model=message.get("model"))]
        reply = self._reply(node, record)
        node.kind, node.reply = "reply", reply
        _take_usage(reply, message.get("usage"))
        if reply.message_id and not node.is_sidechain:
            self.known.add(reply.message_id)

    def _reply(self, node: Node, record: dict[str, Any]) -> _Reply:
        id, request = text_in(record, "message", "id"), text_in(record, "requestId")
        usage, thread = record["message"].get("usage"), (node.is_sidechain, node.agent)
        inputs = [count(usage.get(name)) for name in _INPUTS] if isinstance(usage, dict) else []
        name = f"{id}:{request}"
        if not request:
            # Some gateways give no id of the request, and use one id for many messages.
            last = self._open_replies.get(thread)
            if id and last and (last.message_id, last.inputs) == (id, inputs):
                return last
            time = text_in(record, "timestamp") if id else None
            name = f"{id}:{self.id}:{time or node.uuid or len(self._nodes)}:{inputs}"
        reply = _Reply(f"claude-code:{name}", id, inputs, has_request_id=bool(request))
        reply = self._open_replies[thread] = self._replies.setdefault((*thread, name), reply)
        return reply

    def _add_queue_operation(self, record: dict[str, Any], line: int) -> None:
        operation, entries = record.get("operation"), _user_entries(record.get("content"), line)
        if operation == "enqueue":
            for entry in entries:
                entry.time = moment(record.get("timestamp"))
            self._queue.add(
                entries, is_notice=any(text_of(each.parts).startswith(_NOTICES) for each in entries)
            )
        elif operation == "remove":
            taken = self._queue.take(entries, len(self._replies))
            taken[:] = _labelled(taken, None)
            self._nodes.append(Node(None, self._last.get((False, None)), entries=taken))
        elif operation == "dequeue":
            self._queue.drop(entries)
            self._was_dequeued = True
        elif operation == "popAll":
            self._queue.clear()

    def _entries(self, nodes: list[Node], inherited: Collection[str]) -> list[Entry]:
        entries: list[Entry] = []
        merged: dict[tuple[_Reply, str], Entry] = {}
        counted: set[_Reply] = set()
        for node in nodes:
            reply = node.reply if isinstance(node.reply, _Reply) else None
            ids = (node.uuid, reply.message_id if reply and reply.has_request_id else None)
            is_copy = node.is_sidechain and any(id in inherited or id in self.known for id in ids)
            for entry in node.entries:
                entry.state, entry.is_inherited = node.state, is_copy
                if not reply or entry.role != "assistant":
                    entries.append(entry)
                elif (first := merged.setdefault((reply, node.state), entry)) is not entry:
                    first.parts += entry.parts
                else:
                    entries.append(entry)
                    if reply not in counted:
                        counted.add(reply)
                        entry.usage, entry.request_id = reply.usage, reply.request_id
                        entries += _advice(reply, entry)
        return entries


def _identity(record: dict[str, Any]) -> str:
    """Tells a record from another with the same id. It leaves out media, whose marks differ between copies."""
    message = record.get("message")
    content = message.get("content") if isinstance(message, dict) else None
    blocks = content if isinstance(content, list) else [content]
    starts = [
        (text_in(each) or text_in(each, "text") or text_in(each, "type") or "")[:_EXCERPT_LENGTH]
        for each in blocks
    ]
    return ascii([record["type"], record.get("subtype"), record.get("timestamp"), starts])


def usage_in(usage: dict[str, Any]) -> Usage:
    plain, cached, written = (count(usage.get(name)) for name in _INPUTS)
    return usage_of(
        input=plain + cached + written, output=usage.get("output_tokens"), cached=cached, cache_write=written
    )


def _take_usage(reply: _Reply, logged: Any) -> None:
    """Updates a reply's usage to the largest logged, since its first record may have only a few output tokens."""
    if not isinstance(logged, dict):
        return
    new, old = usage_in(logged), reply.usage or Usage()
    if new.input_tokens + new.output_tokens >= old.input_tokens + old.output_tokens:
        reply.usage = new
        advice = [
            each for each in logged.get("iterations") or () if text_in(each, "type") == "advisor_message"
        ]
        reply.advice = [(each.get("model"), usage_in(each)) for each in advice] or reply.advice


def _advice(reply: _Reply, first: Entry) -> list[Entry]:
    return [
        Entry(
            "assistant",
            [],
            first.line,
            first.time,
            model,
            state=first.state,
            usage=usage,
            request_id=f"{reply.request_id}:advisor:{number}",
            is_inherited=first.is_inherited,
        )
        for number, (model, usage) in enumerate(reply.advice)
    ]


def _user_entries(content: Any, line: int) -> list[Entry]:
    entries: list[Entry] = []
    add_message(entries, {"role": "user", "content": content}, line)
    return entries


def _labelled(entries: list[Entry], label: str | None) -> list[Entry]:
    labelled: list[Entry] = []
    for entry in entries:
        if entry.role == "user":
            text = text_of(entry.parts).lstrip()
            entry.label = label or ("context" if text.startswith(_NOTICES) else None)
        for each in split_context(entry, _CONTEXT_TAGS) if entry.is_prompt else [entry]:
            if each.is_prompt and text_of(each.parts).lstrip().startswith(_COMMANDS):
                each.label = "command"
            labelled.append(each)
    return labelled


def _error_text(record: dict[str, Any]) -> str:
    error = record.get("error") or record.get("cause")
    paths = (("error", "error", "message"), ("error", "message"), ("formatted",), ("message",), ())
    texts = (text_in(error, *path) for path in paths)
    return (
        next(filter(None, texts), None)
        or text_in(record, "content")
        or text_in(record, "apiRefusalExplanation")
        or (as_json(error) if error else "The request failed.")
    )
