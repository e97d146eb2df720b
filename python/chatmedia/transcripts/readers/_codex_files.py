"""Finds the rollouts that make up a Codex thread, which an undo or a fork spreads over several files."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from .._arguments import ARCHIVE
from .._entries import count
from .._log import Log
from .._related import UNREADABLE, find, note_lookup, open_other, open_related, path_of
from .._sources import LogReader
from ._agent_logs import objects
from ._fields import text_in

# After an undo, the name ends with the file's own id. A `history_base` names a file by its last id.
_NAME = re.compile(
    r"rollout-(?:[^_]*-(?=\w{8}(?:-\w{4}){3}-\w{12}[_.])|[\d-]+T\d\d-\d\d-\d\d-)?"
    r"(?P<thread>[^_.]+)(?:_(?P<file>[^.]+))?\.jsonl(?:\.zst|\.gz)?"
)
_ID = re.compile(r"[\w-]{1,100}")
_MAX_CHAIN = 1000
_BLOCK = 4 << 20


@dataclass(eq=False)
class Rollout:
    log: Log
    meta: dict[str, Any]
    lines: int | None = None
    """How many of its lines the thread still has, if not all."""
    remark: str | None = None
    """What is wrong with the history that it continues."""

    @property
    def base(self) -> str | None:
        return text_in(self.meta, "history_base", "thread_id")


def meta_in(record: Any) -> dict[str, Any]:
    is_meta = isinstance(record, dict) and record.get("type") == "session_meta"
    return record["payload"] if is_meta and isinstance(record.get("payload"), dict) else {}


def files_of(log: Log, id: str) -> dict[str, str]:
    """Returns the addresses of a thread's files, or of the one file with that id, by their own ids."""
    if not _ID.fullmatch(id) or log.address is None:
        return {}
    note_lookup(log, f"**/*{id}*", len(path_of(log.address).parts))
    key = "codex files" if log.root else f"codex files {id}"
    if key not in log.memo:
        index: dict[str, dict[str, str]] = {}
        # Of two copies, the active one and the plain one count.
        for address in sorted(_search(log, "" if log.root else f"{id}*"), key=_rank):
            if name := _NAME.fullmatch(path_of(address).name):
                own = name["file"] or name["thread"]
                for each in (name["thread"], own):
                    index.setdefault(each, {}).setdefault(own, address)
        log.memo[key] = index
    return log.memo[key].get(id, {})  # type: ignore[no-any-return]


def _rank(address: str) -> tuple[bool, bool]:
    return "archived_sessions" in path_of(address).parts, not address.endswith(".jsonl")


def _search(log: Log, ending: str) -> list[str]:
    name, folders = f"rollout-*{ending}.jsonl*", path_of(log.address).parts[-2::-1]
    if log.root:
        return find(log, f"**/{name}", len(folders))
    is_dated = len(folders) > 3 and all(folder.isdigit() for folder in folders[:3])
    up = 3 if is_dated else 0
    if folders[up : up + 1] in (("sessions",), ("archived_sessions",)):
        return [
            each
            for top in ("sessions", "archived_sessions")
            for each in find(log, f"{top}/**/{name}", up + 1)
        ]
    return find(log, f"*/*/*/{name}" if is_dated else name, up)


class Thread:
    """The files around the one that was given."""

    def __init__(self, given: Rollout) -> None:
        self._given, log = given, given.log
        name = _NAME.fullmatch(path_of(log.address).name)
        self._own_id = (name["file"] or name["thread"]) if name else None
        self._open: dict[str, Rollout] = {self._own_id: given} if self._own_id else {}
        is_named = name and name["thread"] == given.meta.get("id")
        self._files = files_of(log, name["thread"]) if name and is_named else {}

    def is_read_elsewhere(self) -> bool:
        """Whether a folder is being read, in which another file stands for this thread."""
        log = self._given.log
        if not (log.root and self._files):
            return False
        if (key := f"codex thread {self._given.meta['id']}") not in log.memo:
            # The first to be read is readable, and takes the others in.
            if self._files.get(self._own_id or "") != log.address:
                return True
            log.memo[key] = log.address
        return bool(log.memo[key] != log.address)

    def rollouts(self) -> list[Rollout]:
        """Returns the inherited files and the thread's own, the oldest first.

        Raises:
            ValueError: The files inherit from each other in a cycle, or are too many.
        """
        own, unread = [self._given], []
        for id, address in self._files.items():
            if id != self._own_id:
                try:
                    own.append(self._rollout(id, address))
                except UNREADABLE as error:
                    unread.append(f"[This thread has another file, which was not read: {error}]")
        own.sort(key=lambda each: (text_in(each.meta, "timestamp") or "", path_of(each.log.address).name))
        continued = {self._open.get(each.base or "") for each in own}
        head = next((each for each in reversed(own) if each not in continued), own[-1])
        chain = self._chain(head)
        head.remark = head.remark or next(iter(unread), None)
        abandoned = [each for each in own if each not in chain]
        for each in abandoned:
            each.lines = 0
        return [*list(chain)[:0:-1], *abandoned, head]

    def _rollout(self, id: str, address: str) -> Rollout:
        if id not in self._open:
            log = open_related(self._given.log, address)
            first = next(objects(log, log.records()), None)
            self._open[id] = Rollout(log, meta_in(first and first.value))
        return self._open[id]

    def _chain(self, rollout: Rollout) -> dict[Rollout, None]:
        log, chain = self._given.log, {rollout: None}
        while rollout.meta.get("history_base"):
            id, start = rollout.base or "", "[This thread's earlier messages are in the rollout"
            try:
                if not (address := files_of(log, id).get(id)):
                    rollout.remark = f"{start} {id[:100]}, which was not found.]"
                    break
                base = self._rollout(id, address)
                lines, is_whole = _lines_before(base.log, rollout.meta["history_base"])
            except UNREADABLE as error:
                rollout.remark = f"{start} {id}, which was not read: {error}]"
                break
            if base in chain:
                raise ValueError(
                    f"{log.name} cannot be read, since its history_base leads in a cycle to {base.log.name}; "
                    "restore these rollouts from a backup"
                )
            if len(chain) >= _MAX_CHAIN:
                raise ValueError(
                    f"{log.name} inherits from more than {_MAX_CHAIN:,} rollouts, which is the limit; "
                    "copy it to a folder of its own to read it without them"
                )
            if not is_whole:
                rollout.remark = f"{start} {id}, which has changed since, so they may be incomplete.]"
            base.lines, chain[base], rollout = lines, None, base
        return chain


def _lines_before(log: Log, position: dict[str, Any]) -> tuple[int, bool]:
    """Returns how many whole lines lie before a position, and whether a line ends there."""
    left, lines, last = count(position.get("end_byte_offset")), 0, b"\n"
    # Packing and erasing move a file's offsets, but not its ordinals.
    if end := count(position.get("end_ordinal_exclusive")):
        numbered = (each for each in objects(log, log.records()) if "ordinal" in each.value)
        before = [
            (line, count(record["ordinal"])) for line, record in numbered if count(record["ordinal"]) < end
        ]
        if before:
            return before[-1][0], before[-1][1] == end - 1
    for block in _blocks(log) if left else ():
        last = block[:left]
        lines, left = lines + last.count(b"\n"), left - len(last)
        if not left:
            break
    return lines, not left and last.endswith(b"\n")


def _blocks(log: Log) -> Iterator[bytes]:
    """Yields the bytes that Codex wrote. An archived log is open with pointers in the place of its media."""
    assert log.file
    name = (log.address or "").removeprefix(ARCHIVE)
    with log.get_store().archive.open(name) if log.is_packed else LogReader(log.file) as file:
        yield from iter(partial(file.read, _BLOCK), b"")


def turns_of(log: Log, thread: str) -> set[str]:
    """Returns the ids of another thread's turns, as far as its files can be found."""
    if (key := f"codex turns {thread}") not in log.memo:
        turns: set[str | None] = set()
        for address in files_of(log, thread).values():
            with suppress(*UNREADABLE):
                if address != log.address:
                    turns.update(turn_begun_by(value) for _, value in open_other(log, address).records())
        log.memo[key] = turns - {None}
    return log.memo[key]  # type: ignore[no-any-return]


def turn_begun_by(record: Any) -> str | None:
    is_start = (
        text_in(record, "type") == "turn_context" or text_in(record, "payload", "type") == "task_started"
    )
    return text_in(record, "payload", "turn_id") if is_start else None
