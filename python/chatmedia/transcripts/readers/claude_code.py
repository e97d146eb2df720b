"""Claude Code's sessions, with their sub-agents in the same file or in others."""

import glob
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import PurePath
from typing import Any

from ..._common.cache import LruCache
from .._conversation import Conversation
from .._log import Log, Record
from .._related import UNREADABLE, beside, find, open_other, path_of
from . import _claude_stream
from ._agent_logs import is_or_lists, objects, warn_of_sub_agent
from ._claude_session import Session
from ._fields import text_in

FORMATS = ("claude-code", _claude_stream.FORMAT)
_TITLES = {"custom-title": "customTitle", "ai-title": "aiTitle"}
_KNOWN = {"user", "assistant", "system", "attachment", "progress", "queue-operation", "summary", *_TITLES}
_KNOWN |= {
    "file-history-snapshot",
    "file-history-delta",
    "attribution-snapshot",
    "permission-mode",
    "mode",
    "tag",
}
_KNOWN |= {"agent-name", "agent-color", "agent-setting", "last-prompt", "frame-link", "pr-link", "relocated"}
_KNOWN |= {"worktree-state", "bridge-session", "started", "result", "atis-latch", "content-replacement"}
# A sub-agent's first record, which names its session, ends within this many bytes.
_HEAD_SIZE = 1 << 20
_REMEMBERED_IDS = 100_000


def recognises(value: Any) -> bool:
    return is_or_lists(value, lambda each: _is_message(each) or _claude_stream.is_record(each))


def _is_message(value: dict[str, Any]) -> bool:
    # Qwen Code has the same members, but Gemini's parts in its messages.
    return "parentUuid" in value and "sessionId" in value and "content" in value["message"]


def read(log: Log, records: Iterator[Record], format: str | None) -> Iterator[Conversation]:
    records = objects(log, records)
    head: list[Record] = []
    for record in records if format is None else ():
        head.append(record)
        if recognises(record.value):
            format = FORMATS[0] if "parentUuid" in record.value else FORMATS[1]
            break
    if format == _claude_stream.FORMAT:
        yield from _claude_stream.read(log, chain(head, records))
        return
    file = _File(log, chain(head, records))
    yield from (found := list(file.conversations()))
    if not any(each.id == file.id for each in found) or not (log.root is None or file.reports):
        return
    addresses = _sub_agents(log, file.id)
    for address in addresses if log.root is None else ():
        try:
            other = open_other(log, address)
            children = list(_File(other, objects(other, other.records())).conversations(file.session.known))
        except UNREADABLE as error:
            warn_of_sub_agent(address, error)
        else:
            found += children
            yield from children
    # The session's reports of a sub-agent's progress stand in for that agent's own log, if it is gone.
    logged = {_agent_named_by(each) for each in addresses} | {each.id.rpartition("/")[2] for each in found}
    for agent, entries in file.reported(logged).threads(file.session.known).items():
        if entries:
            yield Conversation(
                log, f"{file.id}/{agent}", FORMATS[0], entries, project=file.session.project, parent=file.id
            )


def is_stream(log: Log) -> bool:
    first = next((record for _, record in objects(log, log.records()) if recognises(record)), None)
    return first is not None and "parentUuid" not in first


def read_alone(log: Log, records: Iterator[Record]) -> Iterator[Conversation]:
    """Yields only what Claude Code resumes from this very file."""
    return _File(log, objects(log, records)).conversations(set())


class _File:
    def __init__(self, log: Log, records: Iterator[Record]) -> None:
        self._log, self.session = log, Session()
        self._titles: dict[str, str | None] = {}
        self.reports: list[Record] = []
        """The sub-agents' records that stand within reports of progress."""
        for line, record in records:
            with log.skipping(line):
                self.session.add(record, line)
                if (kind := record["type"]) in _TITLES:
                    self._titles[kind] = text_in(record, _TITLES[kind])
                elif kind == "progress" and text_in(record, "data", "message", "type") in (
                    "user",
                    "assistant",
                ):
                    data = record["data"]
                    agent = text_in(data, "agentId") or text_in(record, "parentToolUseID")
                    ids = {"isSidechain": True, "agentId": agent, "sessionId": self.session.id}
                    self.reports.append(Record(line, data["message"] | ids))
                elif kind not in _KNOWN:
                    log.skipped.add(line)
        self.id = self.session.id or PurePath(log.name).name

    def conversations(self, inherited: set[str] | None = None) -> Iterator[Conversation]:
        """`inherited` has the ids in the session's own log, which is looked up if they are not given."""
        log, session = self._log, self.session
        if inherited is None:
            inherited = set() if session.known else _ids_in_session(log, self.id)
        for agent, entries in session.threads(inherited).items():
            if not entries:
                continue
            if agent is None:
                id, parent = self.id, session.origin
                title = self._titles.get("custom-title") or self._titles.get("ai-title")
            else:
                meta = {} if session.known else _meta_of(log)
                caller, title = text_in(meta, "parentAgentId"), text_in(meta, "description")
                id, parent = f"{self.id}/{agent}", f"{self.id}/{caller}" if caller else self.id
            yield Conversation(log, id, FORMATS[0], entries, title, project=session.project, parent=parent)

    def reported(self, left_out: set[str]) -> Session:
        session = Session()
        for line, record in self.reports:
            if record["agentId"] not in left_out:
                with self._log.skipping(line):
                    session.add(record, line)
        return session


def _sub_agents(log: Log, session: str) -> list[str]:
    """Returns the addresses of a session's sub-agents: those in its own folder, and those beside its log."""
    stem = path_of(log.address).name.partition(".")[0]
    names = [
        name for name in dict.fromkeys([stem, session]) if name.replace("-", "").replace("_", "").isalnum()
    ]
    below = [each for name in names for each in find(log, f"{name[:200]}/subagents/**/agent-*.jsonl*")]
    key = f"claude-code agents {path_of(log.address).parent}"
    if key not in log.memo:
        log.memo[key] = {}
        for address in find(log, "agent-*.jsonl*"):
            with suppress(*UNREADABLE):
                head = islice(open_other(log, address, _HEAD_SIZE).records(), 10)
                id = next(filter(None, (text_in(value, "sessionId") for _, value in head)), None)
                log.memo[key].setdefault(id, []).append(address)
    return [each for each in (*below, *log.memo[key].get(session, ())) if each != log.address]


def _agent_named_by(address: str) -> str:
    return path_of(address).name.partition(".")[0].removeprefix("agent-")


def _ids_in_session(log: Log, session: str) -> set[str]:
    """Returns the ids of the records and replies in the log of the session that a sub-agent belongs to."""
    folders = path_of(log.address).parts[-2::-1]
    up = folders.index(session) + 1 if session in folders else 0
    try:
        addresses = find(log, f"{glob.escape(path_of(session).name)}.jsonl", up)
        if not addresses or addresses[0] == log.address:
            return set()
        known: LruCache[set[str]] = log.memo.setdefault("claude-code ids", LruCache(_REMEMBERED_IDS))
        if (ids := known.get(addresses[0])) is None:
            values = (
                value for _, value in open_other(log, addresses[0]).records() if isinstance(value, dict)
            )
            main = (value for value in values if not value.get("isSidechain"))
            found = (id for value in main for id in (text_in(value, "uuid"), text_in(value, "message", "id")))
            ids = set(filter(None, found))
            known.put(addresses[0], ids, len(ids) + 1)
    except UNREADABLE:
        return set()
    return ids


def _meta_of(log: Log) -> Any:
    """Returns what the file beside a sub-agent's log says about it."""
    with suppress(*UNREADABLE):
        if address := beside(log, f"{path_of(log.address).name.partition('.')[0]}.meta.json"):
            return next((value for _, value in open_other(log, address, _HEAD_SIZE).records()), None)
    return None
