"""Recognises a log's format, and hands it to that format's reader."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from .. import _core
from .._common.arguments import Readable, StrPath
from .._common.chunks import as_file
from .._common.units import counted
from .._common.warning import warn
from ..errors import StoreError
from ..messages import Usage
from ._arguments import ARCHIVE, StoreArgument, StoreGetter, no_store, store_getter
from ._conversation import Conversation
from ._databases import SIGNATURE, database_logs
from ._folder import folder_address, logs_in, may_be_sidecar
from ._log import MALFORMED, Log, Record
from ._sources import folder_memo, open_log, open_original
from .readers import RECOGNISED, api, inspect_ai, own, plain
from .readers._exports import Export

if TYPE_CHECKING:
    from ..snapshots import Snapshot
    from ..store import FileStore, ObjectStore

LogInput: TypeAlias = "StrPath | Readable | Snapshot | Sequence[dict[str, Any]]"

_READERS = {format: reader for reader in (*RECOGNISED, plain) for format in reader.FORMATS}
# A log may begin with this much bookkeeping.
RECORDS_TO_RECOGNISE = 500

# SQLite allocates little more than this at once.
_MAX_DATABASE_IN_MEMORY = 2_000_000_000


class UnknownFormatError(ValueError):
    pass


def read(
    source: LogInput, *, store: FileStore | ObjectStore | None = None, format: str | None = None
) -> Iterator[Conversation]:
    """Yields the conversations of a log. What is damaged or unknown in it is skipped, and counted.

    A session, thread, task, chat, sample or item of a batch is one conversation, and so is each sub-agent. In a log
    of requests, one record holds a request and its response under usual names such as `request`, `body`, `params` and
    `response`, or each has a line. A streamed response is put together. A list of only text looks the same for
    Anthropic and OpenAI, and is called "openai-chat".

    A folder yields each conversation once, skips the archive's numbered copies, and warns of files that are no logs.
    A Codex thread's other files are found by name in `sessions` and `archived_sessions`, and an event says if one is
    missing. No path that a log states is opened outside that log's folder, and nothing outside a folder that is given.

    Args:
        source: A path, a binary file, a `Snapshot`, a list of messages as dicts, "archive:NAME", or a folder on
            disk or in the archive. A file may be packed, and compressed with gzip or zstd. It may also be
            OpenCode's or OpenClaw's database, or the zip file of an export from ChatGPT or Claude.
        store: The store of a packed or archived log.
        format: It is recognised unless it is given. "json" shows any JSON as text, with its pictures.

    Raises:
        ValueError: The format is not known.
    """
    if format is not None and format not in _READERS:
        raise ValueError(f"{format!r} is not a format that can be read; use one of {', '.join(_READERS)}")

    @cache
    def get_store() -> FileStore | ObjectStore:
        if (
            store is None
            and isinstance(source, str | os.PathLike)
            and (found := own.store_around(Path(source)))
        ):
            return found
        if store is None:
            warn("the log's media is in a store, so notes stand in its place; give store=")
        return store or no_store()

    if isinstance(source, str) and source.startswith(ARCHIVE) and store is None:
        raise StoreError(f"{source} is in a store; give store=")
    return conversations(source, get_store, format)


def read_any(
    source: StrPath | Readable | Snapshot, *, store: StoreArgument = None, id: str | None = None
) -> Iterator[Conversation]:
    """Yields conversations as `read` does, but takes JSON of no known format as "json", and warns of skipped lines.

    Args:
        store: The store of a packed or archived log, or a function that opens it when it is needed.
        id: Yields only the conversation with this id.

    Raises:
        ValueError: No conversation has the id.
    """
    ids, last = [], None
    for last in conversations(source, store_getter(store), or_plain=True):
        ids.append(last.id)
        if id in (None, last.id):
            yield last
    if id is not None and id not in ids:
        raise ValueError(f"there is no conversation {id!r} in it, only {', '.join(ids[:10]) or 'none'}")
    if last and last.skipped:
        lines = ", ".join(map(str, sorted(last._log.skipped)[:5]))
        warn(f"{counted(last.skipped, 'line')} skipped as damaged or unknown, such as {lines}")


def conversations(
    source: LogInput, get_store: StoreGetter, format: str | None = None, *, or_plain: bool = False
) -> Iterator[Conversation]:
    """Yields the conversations of any source. With `or_plain`, JSON of no known format is read as "json"."""
    if folder := folder_address(source, get_store):
        return _read_folder(folder, get_store, format)
    if isinstance(source, str | os.PathLike) or hasattr(source, "read"):
        return read_log(open_log(source, get_store), format, or_plain=or_plain)
    if isinstance(source, list | tuple | dict):
        return _read_value(Log("the list", None, get_store), source, format, or_plain)
    from ..snapshots import Snapshot

    if not isinstance(source, Snapshot):
        remedy = (
            "wrap it in io.BytesIO" if isinstance(source, bytes) else "give a path, a file or a list of dicts"
        )
        raise TypeError(f"a {type(source).__name__} cannot be read as a log; {remedy}")
    return _read_snapshot(Log(source.id, None, get_store), source, format, or_plain)


def read_log(log: Log, format: str | None = None, *, or_plain: bool = False) -> Iterator[Conversation]:
    if inspect_ai.is_zip(log):
        return _read_zip(log)
    if is_database(log):
        return _read_database(log, format)
    head = islice(log.records(), RECORDS_TO_RECOGNISE)
    first = list(islice(head, 1))
    if not first and not log.skipped:
        return iter(())
    if first and own.is_snapshot(first[0].value):
        return _read_snapshot(log, own.snapshot_in(first[0].value, log), format, or_plain)
    reader = recognised_reader(
        log, (record for records in (first, head) for record in records), format, or_plain
    )
    # Only the requests of a log are compared with each other.
    return reader.read(log, log.records(compare_payloads=reader is api), format)  # type: ignore[no-any-return]


def is_database(log: Log) -> bool:
    return log.file is not None and log.file.read(0, len(SIGNATURE)) == SIGNATURE


def _read_zip(log: Log) -> Iterator[Conversation]:
    if (export := Export(log)).conversations:
        return export.read()
    # A folder may hold any zip files.
    is_other = log.root and log.name.lower().endswith(".zip")
    return iter(()) if is_other else inspect_ai.read_zip(log)


def _database_source(log: Log) -> Path | bytearray:
    """Returns the path of a database that is a plain file, and the content of any other.

    SQLite cannot read our encrypted temporary files, and a plain copy would show what a pipe or a store holds.
    """
    assert log.file
    if log.address and not log.address.startswith(ARCHIVE) and not log.file.compression:
        return Path(log.address)
    with open_original(log) as content:
        if content.seek(0, io.SEEK_END) > _MAX_DATABASE_IN_MEMORY:
            raise ValueError(
                f"{log.name} is too large to read in memory; write it to a plain file, and read that"
            )
        content.seek(0)
        database = bytearray()
        while chunk := content.read(1 << 20):
            database += chunk
        return database


def _read_database(log: Log, format: str | None) -> Iterator[Conversation]:
    with closing(database_logs(_database_source(log), log.name)) as sessions:
        counted_requests: dict[str, Usage] = {}
        for each in sessions:
            file = _core.LogFile(as_file(each.lines()), None)
            rows = Log(f"{log.name}/{each.id}", file, log.get_store, is_packed=False)
            try:
                found = read_log(rows, format)
            except UnknownFormatError:
                warn(
                    f"the session {each.id!r} of {log.name} is left out, since its rows are of no known format"
                )
                continue
            yield from _counted_once(found, counted_requests)


def _read_folder(folder: str, get_store: StoreGetter, format: str | None) -> Iterator[Conversation]:
    """Reads each log by itself."""
    memo = folder_memo(get_store, folder)
    counted_requests: dict[str, Usage] = {}
    unread: list[Exception] = []
    for address in logs_in(folder, get_store):
        try:
            log = open_log(address, get_store, memo=memo)
            log.root = folder
            yield from _counted_once(read_log(log, format), counted_requests)
        except (OSError, ValueError) as error:
            if not (isinstance(error, UnknownFormatError) and may_be_sidecar(address)):
                unread.append(error)
    if unread:
        warn(
            f"{counted(len(unread), 'file')} of the folder could not be read as logs; the first: {unread[0]}"
        )


def _counted_once(
    found: Iterator[Conversation], counted_requests: dict[str, Usage]
) -> Iterator[Conversation]:
    """Counts a request that several conversations repeat in the first. A later copy keeps only what it has more."""
    for conversation in found:
        own: dict[str, Usage] = {}
        for entry in conversation._all_entries:
            if entry.request_id and entry.usage and not entry.is_inherited:
                earlier = counted_requests.get(entry.request_id, Usage())
                more = Usage(
                    **{
                        name: max(count - getattr(earlier, name), 0)
                        for name, count in vars(entry.usage).items()
                    }
                )
                own[entry.request_id], entry.usage = earlier + more, None if more == Usage() else more
        counted_requests |= own
        yield conversation


def _read_value(log: Log, value: Any, format: str | None, or_plain: bool) -> Iterator[Conversation]:
    records = [Record(1, list(value) if isinstance(value, tuple) else value)]
    if value in ([], ()):
        return iter(())
    return recognised_reader(log, iter(records), format, or_plain).read(log, iter(records), format)  # type: ignore[no-any-return]


def _read_snapshot(
    log: Log, snapshot: Snapshot, format: str | None, or_plain: bool
) -> Iterator[Conversation]:
    found = own.read_snapshot(log, snapshot) or list(_read_value(log, snapshot.messages, format, or_plain))
    for conversation in found:
        conversation._entries[:0] = conversation._all_entries[:0] = own.system_entries(snapshot)
        if len(found) == 1:
            conversation.id = snapshot.id
    return iter(found)


def recognised_reader(log: Log, records: Iterator[Record], format: str | None, or_plain: bool) -> Any:
    """Returns the reader for `format`, or else the first that recognises one of the records."""
    if format:
        return _READERS[format]
    has_json = False
    for _, value in records:
        has_json |= isinstance(value, dict | list) or log.file is None
        for reader in RECOGNISED:
            try:
                if reader.recognises(value):
                    return reader
            except MALFORMED:
                continue
    if has_json and or_plain:
        return plain
    if has_json:
        raise UnknownFormatError(
            f'{log.name} is JSON, but no transcript of a known format; format="json" shows it'
        )
    raise UnknownFormatError(
        f"{log.name} is not a transcript: {counted(len(log.skipped), 'line')} of it are not JSON, or it is cut off"
    )
