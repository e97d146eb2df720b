"""Opens what a user names as a log: a path, a binary file, or `archive:NAME`."""

import codecs
import io
import os
from pathlib import Path
from typing import IO, Any

from .. import _core
from .._common.arguments import Readable, StrPath, path_or_file, printable
from .._common.chunks import as_file, chunk_ranges, chunks_of
from .._common.decoding import HEAD_SIZE, UTF_8, encoding_of
from ..store.archive._listing import SharedReader
from ._arguments import ARCHIVE, StoreGetter, no_store
from ._log import Log


def open_log(
    source: StrPath | Readable,
    get_store: StoreGetter = no_store,
    *,
    limit: int | None = None,
    memo: dict[str, Any] | None = None,
) -> Log:
    """Opens a log. With `limit`, only about that many bytes of it are read. The logs of a folder share a `memo`."""
    is_packed = address = None
    memo = {} if memo is None else memo
    if isinstance(source, str) and source.startswith(ARCHIVE):
        name, address = source.removeprefix(ARCHIVE), source
        shared = memo.get("reader") or SharedReader(get_store()._core.archive)
        reader = shared.at(name)
        source, is_packed = (
            as_file(reader.read(at, end, True) for at, end in chunk_ranges(0, reader.size())),
            True,
        )
    elif isinstance(source, str | os.PathLike):
        name, source = printable(source), Path(source).expanduser()
        address = str(source.absolute())
    else:
        name = printable(found) if isinstance(found := getattr(source, "name", 0), str) else "the file"
    try:
        with path_or_file(source, "source", "read") as opened:
            file = _core.LogFile(opened, limit)
    except ValueError as error:
        raise ValueError(f"{name} cannot be read: {error}") from None
    # PowerShell's `>` writes UTF-16.
    if (encoding := encoding_of(file.read(0, HEAD_SIZE), name)) != UTF_8:
        texts = codecs.iterdecode(chunks_of(file), encoding, "replace")
        file = _core.LogFile(as_file(text.encode() for text in texts), None)
    log = Log(name, file, get_store, is_packed=is_packed)
    log.address, log.memo = address, memo
    return log


def folder_memo(get_store: StoreGetter, folder: str) -> dict[str, Any]:
    """Returns the memo for reading a folder's logs one after another, on one thread."""
    return {"reader": SharedReader(get_store()._core.archive)} if folder.startswith(ARCHIVE) else {}


class LogReader(io.RawIOBase):
    """A log's own bytes, as a file that can seek."""

    def __init__(self, file: _core.LogFile) -> None:
        self._file, self._at = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = max(
            0, offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._at, os.SEEK_END: self._file.size}[whence]
        )
        return self._at

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(self._at, self._at + len(buffer))
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


def open_original(log: Log) -> IO[bytes]:
    """Opens a log's bytes as they were written. The archive gives a log with pointers in place of its base64."""
    if log.address and log.address.startswith(ARCHIVE):
        return log.get_store().archive.open(log.address.removeprefix(ARCHIVE))
    assert log.file
    return io.BufferedReader(LogReader(log.file))
