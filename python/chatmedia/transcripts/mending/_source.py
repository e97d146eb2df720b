"""Opens the log that is to be mended as its tool wrote it, and picks its reader."""

import io
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any

from ... import _core
from ..._common.arguments import Readable, StrPath
from ..._common.chunks import as_file
from ...errors import StoreError
from ...store import FileStore, ObjectStore
from .._arguments import ARCHIVE, StoreGetter
from .._log import PREFIX, Log, has_pointer_as_value
from .._read import RECORDS_TO_RECOGNISE, UnknownFormatError, recognised_reader
from .._sources import LogReader, open_log
from ..readers import api, claude_code, codex, inspect_ai, own

_MENDED = "mend takes the logs of Claude Code and Codex, and the vendors' lists of messages"
_OWN_REMEDY = "go on with it by `chatmedia chat --overflow omit`, which leaves out what does not fit"


def open_plain(source: StrPath | Readable, get_store: StoreGetter) -> Log:
    """Opens a log with its media inline. A packed one is unpacked, into an encrypted temporary file if it is long."""
    name = address = None
    if isinstance(source, str) and source.startswith(ARCHIVE):
        name, address = source.removeprefix(ARCHIVE), source
        with get_store().archive.open(name) as file:
            log = open_log(file)
    else:
        log = open_log(source)
    address = address or log.address
    log = plain_log(name or log.name, log.file, get_store, address)
    if not any(map(has_pointer_as_value, log.lines())):
        return log
    assert log.file
    try:
        unpacked = _core.LogFile(as_file(_unpacked(log.file, get_store())), None)
    except StoreError as error:
        raise StoreError(f"{log.name} is packed; give the --store that has its media: {error}") from None
    return plain_log(log.name, unpacked, get_store, address)


def _unpacked(packed: _core.LogFile, store: FileStore | ObjectStore) -> Iterator[bytes]:
    """Unpacks up to one pointer at a time, since a single line may name more media than fits in memory."""
    for line in io.BufferedReader(LogReader(packed)):
        if PREFIX not in line:
            yield line
            continue
        ends = [end for _, end, _ in _core.pointers_in(line)]
        yield from (store.unpack(line[start:end]) for start, end in pairwise([0, *ends, len(line)]))


def plain_log(name: str, file: _core.LogFile | None, get_store: StoreGetter, address: str | None) -> Log:
    """Returns a log that stands in for the one at `address`, and so finds the same files around it."""
    log = Log(name, file, get_store, is_packed=False)
    log.address = address
    return log


def reader_for(log: Log) -> Any:
    """Returns a log's reader, or raises `ValueError` if its format cannot be mended."""
    if inspect_ai.is_zip(log):
        raise ValueError(f"{log.name} is a zip file, such as Inspect writes; {_MENDED}")
    first = next(log.records(), None)
    if first and own.is_snapshot(first.value):
        raise not_a_log(log.name)
    if not log.skipped and (not first or first.value == []):
        return api
    try:
        reader = recognised_reader(log, islice(log.records(), RECORDS_TO_RECOGNISE), None, False)
    except UnknownFormatError:
        cause = "is not a transcript of a known format" if first else "is not JSON, or is cut off"
        raise ValueError(f"{log.name} {cause}; {_MENDED}") from None
    if reader is claude_code and claude_code.is_stream(log):
        raise ValueError(
            f"{log.name} is Claude Code's output, from which it does not resume; mend the session's log"
        )
    if reader not in (claude_code, codex, api):
        raise ValueError(
            f"{log.name} has the format {reader.FORMATS[0]}, but {_MENDED}; `chatmedia chat --from` can go on with it"
        )
    return reader


def not_a_log(name: str) -> ValueError:
    return ValueError(f"{name} is a saved conversation, which needs no mending; {_OWN_REMEDY}")
