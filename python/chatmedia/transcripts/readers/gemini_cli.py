"""Gemini CLI's sessions: one object, or a journal of changes to one."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...messages import TextPart, Usage
from .._conversation import Conversation
from .._entries import Entry, count, moment, usage_of
from .._log import Log, Record
from .._related import UNREADABLE, beside, find, open_other, open_related, path_of
from ._agent_logs import is_or_lists, objects, warn_of_sub_agent
from ._fields import text_in
from ._gemini_journal import Journal
from ._gemini_messages import Messages

FORMATS = ("gemini-cli",)
_ID = re.compile(r"[\w-]{1,100}")
_MAX_PATH = 4096


def recognises(value: Any) -> bool:
    return is_or_lists(value, lambda each: each.keys() >= {"sessionId", "projectHash"} or _is_headless(each))


def _is_headless(value: dict[str, Any]) -> bool:
    """Whether it is what a run with `--output-format json` prints."""
    models = value["stats"].get("models") if isinstance(value.get("stats"), dict) else None
    return isinstance(models, dict) and text_in(value, "response") is not None


def read(log: Log, records: Iterator[Record], format: str | None) -> Iterator[Conversation]:
    name = path_of(log.address).name
    if log.root and name.endswith(".json") and _other_form(log, f"{name}l"):
        # A resume has carried the session over to a journal, which takes this file in.
        return
    yield (main := _conversation(log, records))
    parents, seen = [main.id], {log.address}
    while parents and log.root is None:
        id = parents.pop()
        for address in find(log, f"{id}/**/*.json*") if _ID.fullmatch(id) else ():
            if address in seen:
                continue
            seen.add(address)
            try:
                other = open_other(log, address)
                if not any(recognises(value) for _, value in other.records()):
                    continue
                child = _conversation(other, other.records())
            except UNREADABLE as error:
                warn_of_sub_agent(address, error)
                continue
            child.parent = path_of(address).parent.name
            parents.append(child.id)
            yield child


def _other_form(log: Log, name: str) -> str | None:
    """Returns the address of the file with that name, if it holds the same session."""
    with suppress(*UNREADABLE):
        if address := beside(log, name):
            firsts = (next(each.records(), Record(0, None)) for each in (log, open_other(log, address)))
            own, other = (text_in(first.value, "sessionId") for first in firsts)
            return address if own and own == other else None
    return None


def _conversation(log: Log, records: Iterator[Record]) -> Conversation:
    journal, path = Journal(), path_of(log.address)
    entries: list[Entry] = []
    if path.suffix == ".jsonl" and (address := _other_form(log, path.name[:-1])):
        with suppress(*UNREADABLE):
            older = open_related(log, address)
            for _, record in objects(older, older.records()):
                with older.skipping(0):
                    journal.add(record, 0)
    for line, record in objects(log, records):
        with log.skipping(line):
            if _is_headless(record):
                journal.session.setdefault("sessionId", record.get("session_id"))
                entries += _headless_entries(record, line)
            else:
                journal.add(record, line)
    session, messages = journal.session, Messages()
    id = text_in(session, "sessionId") or log.name
    is_sub_agent = session.get("kind") == "subagent" or path.parent.parent.name == "chats"
    # The sums of a headless run count only where there are no messages.
    entries = [] if (all_logged := journal.messages()) else entries
    for logged in all_logged:
        with log.skipping(logged.line):
            new = messages.entries(logged.message, logged.line)
            if new[0].role == "assistant" and isinstance(tokens := logged.message.get("tokens"), dict):
                new[0].usage, new[0].request_id = _usage(tokens), f"gemini-cli:{id}:{logged.id}"
            for entry in new:
                entry.state = logged.state
                if is_sub_agent and entry.role == "user":
                    entry.label = entry.label or "context"
            entries += new
    return Conversation(
        log,
        id,
        FORMATS[0],
        entries,
        session.get("summary"),
        project=_project(log, session),
        parent=path.parent.name if is_sub_agent and path.parent.name != "chats" else None,
        started=moment(session.get("startTime")),
    )


def _usage(tokens: dict[str, Any]) -> Usage:
    input, output, cached, thoughts, tool = (
        count(tokens.get(name)) for name in ("input", "output", "cached", "thoughts", "tool")
    )
    if tokens.get("total") == input + cached + output + thoughts + tool:
        # The total shows that this input leaves out the cache.
        input += cached
    return usage_of(input=input + tool, output=output + thoughts, cached=cached, reasoning=thoughts)


def _headless_entries(record: dict[str, Any], line: int) -> list[Entry]:
    entries = [Entry("assistant", [TextPart(record["response"])], line)]
    for model, stats in record["stats"]["models"].items():
        tokens = stats["tokens"]
        usage = _usage(tokens | {"input": tokens.get("prompt"), "output": tokens.get("candidates")})
        requests = count(stats.get("api", {}).get("totalRequests")) or 1
        entries.append(Entry("assistant", [], line, model=model, usage=replace(usage, requests=requests)))
    return entries


def _project(log: Log, session: dict[str, Any]) -> str | None:
    """Returns the project's path from a file beside the folder of chats. The log has only its hash."""
    folders = path_of(log.address).parts[-2::-1][:3]
    with suppress(*UNREADABLE):
        for address in find(log, ".project_root", folders.index("chats") + 1) if "chats" in folders else ():
            if line := next(open_other(log, address, _MAX_PATH).lines(), b"").strip():
                return line.decode(errors="replace")
    listed = session.get("directories")
    return text_in(listed[0]) if isinstance(listed, list) and listed else None
