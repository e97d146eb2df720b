"""Harbor's trajectories (ATIF), with the files that continue them, their sub-agents and their media."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from ...messages import Part, TextPart, ThinkingPart, ToolResultPart
from .._blocks import absent, content_parts
from .._conversation import Conversation
from .._entries import Entry, moment, usage_of
from .._log import MALFORMED, Log, Record
from .._related import UNREADABLE, beside, find, note_lookup, open_related, path_of
from .._sources import open_log
from .._wire_messages import call_part
from ._attachments import in_file, inline
from ._entry_edits import mark_opening_prompt, retire
from ._fields import first_text, listed, members

FORMATS = ("atif",)
_HEAD_SIZE = 1 << 20


class _Link(NamedTuple):
    """How a file belongs to the one that names it."""

    source: str
    is_continuation: bool


def recognises(value: Any) -> bool:
    return bool(value["schema_version"].startswith("ATIF-v")) and "steps" in value


def read(log: Log, records: Iterator[Record], format: str | None) -> Iterator[Conversation]:
    parent = None
    if log.root and log.address:
        folder: _Folder = log.memo.setdefault("atif", _Folder())
        folder.scan(log)
        note_lookup(log, "*.json*")
        if link := folder.links.get(log.address):
            if link.is_continuation:
                return
            parent = folder.id_of(link.source)
    seen = {log.address}
    for line, value in records:
        pending = deque([(log, value, parent, path_of(log.name).name)])
        while pending:
            source, trajectory, parent_id, name = pending.popleft()
            found = None
            with log.skipping(line):
                files = _continued(source, trajectory, seen)
                found = _conversation(files, _id(trajectory, parent_id, name), parent_id, line)
                embedded = (
                    (each, sub) for each, part in files for sub in listed(part.get("subagent_trajectories"))
                )
                pending += ((each, sub, found.id, str(at)) for at, (each, sub) in enumerate(embedded, 1))
                for each, part in () if log.root else files:
                    for address in _sub_agent_files(each, part):
                        if address not in seen and (opened := _opened(each, address, seen, False)):
                            pending.append((*opened, found.id, path_of(address).name))
            if found:
                yield found


def _id(trajectory: Any, parent: str | None, name: str) -> str:
    """Returns a trajectory's id. A sub-agent that shares its parent's `session_id` gets `PARENT/NAME`."""
    id = first_text(members(trajectory).get("trajectory_id"), members(trajectory).get("session_id"))
    return f"{parent}/{name}" if parent and (not id or f"{parent}/".startswith(f"{id}/")) else id or name


def _opened(log: Log, address: str, seen: set[str | None], is_related: bool) -> tuple[Log, Any] | None:
    seen.add(address)
    with suppress(*UNREADABLE, *MALFORMED):
        other = open_related(log, address) if is_related else open_log(address, log.get_store)
        for _, value in other.records():
            return (other, value) if recognises(value) else None
    return None


def _continued(
    log: Log, trajectory: dict[str, Any], seen: set[str | None]
) -> list[tuple[Log, dict[str, Any]]]:
    files = [(log, trajectory)]
    while (address := _next_file(*files[-1])) and address not in seen:
        # In a folder, a file that continues no other gets its own turn.
        if log.root and log.memo["atif"].links.get(address) != (files[-1][0].address, True):
            break
        if not (opened := _opened(log, address, seen, True)):
            break
        files.append(opened)
    return files


def _next_file(log: Log, trajectory: dict[str, Any]) -> str | None:
    return beside(log, first_text(trajectory.get("continued_trajectory_ref")))


def _sub_agent_files(log: Log, trajectory: dict[str, Any]) -> Iterator[str]:
    for step in listed(trajectory["steps"]):
        with suppress(*MALFORMED):
            for result in listed(members(step, "observation").get("results")):
                for reference in listed(result.get("subagent_trajectory_ref")):
                    if address := beside(log, first_text(reference.get("trajectory_path"))):
                        yield address


class _Folder:
    """Knows which files continue others or are their sub-agents, since only the other file says so."""

    def __init__(self) -> None:
        self.links: dict[str, _Link] = {}
        self._ids: dict[str, dict[str, Any]] = {}
        self._scanned: set[object] = set()

    def scan(self, log: Log) -> None:
        """Reads the trajectories in the log's folder and in those above it, each once."""
        for up, folder in enumerate(path_of(str(log.address)).parents):
            if folder in self._scanned:
                return
            self._scanned.add(folder)
            for address in find(log, "*.json*", up):
                with suppress(*UNREADABLE, *MALFORMED):
                    self._add(log, address)
            if folder == path_of(str(log.root)):
                return

    def _add(self, log: Log, address: str) -> None:
        head = open_log(address, log.get_store, limit=_HEAD_SIZE).file
        if not (
            head and b"ATIF-v" in head.read(0, _HEAD_SIZE) and (opened := _opened(log, address, set(), False))
        ):
            return
        self._ids[address] = {name: opened[1].get(name) for name in ("trajectory_id", "session_id")}
        for target, is_next in [
            (_next_file(*opened), True),
            *((each, False) for each in _sub_agent_files(*opened)),
        ]:
            # A link that would close a cycle is left out.
            if target and target not in self.links and target not in self._line_of(address):
                self.links[target] = _Link(address, is_next)

    def _line_of(self, address: str) -> list[str]:
        line = [address]
        while link := self.links.get(line[-1]):
            line.append(link.source)
        return line

    def id_of(self, address: str) -> str | None:
        id = None
        for each in reversed(self._line_of(address)):
            if not (each in self.links and self.links[each].is_continuation):
                id = _id(self._ids[each], id, path_of(each).name)
        return id


def _conversation(
    files: list[tuple[Log, dict[str, Any]]], id: str, parent: str | None, line: int
) -> Conversation:
    (log, first), entries, retired = files[0], list[Entry](), 0
    calls: set[str] = set()
    for source, trajectory in files:
        steps, model = listed(trajectory["steps"]), members(trajectory, "agent").get("model_name")
        if entries and any(members(step).get("is_copied_context") for step in steps):
            retired = len(entries)
        is_opening = True
        for step in steps:
            with log.skipping(line):
                is_opening &= step["source"] == "system"
                new = _entries(
                    source, step, Entry("user", [], line, moment(step.get("timestamp"))), model, calls
                )
                if members(step, "extra", "context_management").get("boundary") == "replace":
                    retired = len(entries)
                    for entry in new[1:]:
                        entry.label = "summary"
                elif is_opening:
                    new[0].role, new[0].label = "system", None
                entries += new
    retire(entries[:retired])
    if parent:
        mark_opening_prompt(entries)
    project = members(first, "agent", "extra").get("cwd")
    return Conversation(log, id, FORMATS[0], entries, project=project, parent=parent)


def _entries(log: Log, step: dict[str, Any], base: Entry, model: Any, seen_calls: set[str]) -> list[Entry]:
    base.is_inherited = is_copy = bool(step.get("is_copied_context"))
    parts: list[Part] = [*_content(log, step.get("message"))]
    calls = [
        call_part(call.get("tool_call_id"), call["function_name"], call.get("arguments"))
        for call in listed(step.get("tool_calls"))
    ]
    if is_copy and calls and seen_calls.issuperset(call.id for call in calls):
        # The conversation has this call and its result already.
        calls, step = [], step | {"observation": None}
    seen_calls.update(call.id for call in calls)
    if step["source"] == "agent":
        thinking = [ThinkingPart(step["reasoning_content"])] if step.get("reasoning_content") else []
        entry = replace(
            base, role="assistant", parts=[*thinking, *parts, *calls], model=step.get("model_name") or model
        )
        metrics = members(step, "metrics")
        if metrics.get("prompt_tokens") or metrics.get("completion_tokens"):
            entry.usage = usage_of(
                input=metrics.get("prompt_tokens"),
                output=metrics.get("completion_tokens"),
                cached=metrics.get("cached_tokens"),
                cache_write=members(metrics, "extra").get("cache_creation_input_tokens"),
                reasoning=members(metrics, "extra").get("reasoning_tokens"),
            )
    else:
        entry = replace(base, parts=parts, label={"user": None, "system": "context"}[step["source"]])
    entry.label = "context" if is_copy else entry.label
    entries, results = [entry], listed(members(step, "observation").get("results"))
    for result in results:
        content = _content(log, result.get("content"))
        if id := result.get("source_call_id") or (len(calls) == len(results) == 1 and calls[0].id):
            failed = members(result, "extra").get("is_error") or members(step, "extra").get(
                "tool_result_is_error"
            )
            entries.append(
                replace(base, role="tool", parts=[ToolResultPart(id, "", tuple(content), bool(failed))])
            )
        else:
            entries.append(replace(base, parts=[*content], label="context"))
    return entries


def _content(log: Log, content: Any) -> list[TextPart]:
    parts: list[TextPart] = []
    for block in content if isinstance(content, list) else [content]:
        if not (path := first_text(members(block, "source").get("path"))):
            parts += content_parts(block)
        elif path.startswith("data:"):
            parts.append(inline(path))
        else:
            parts.append(in_file(log, address) if (address := beside(log, path)) else absent(path))
    return parts
