"""Adds a stream to the archive while its writer is still running."""

import json
import math
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ... import _core
from ..._common import streams
from ..._common.arguments import Readable
from ..._common.compression import COMPRESSED_STARTS
from ..._common.progress import Progress, ProgressFunction
from ..._common.signals import postponing_signals
from ..._common.units import size_in_words
from ..._common.warning import warn
from ._batch import Batch, added_file
from ._names import named_source, to_core
from ._reports import AddReport

# This leaves half of the promised second to the commit itself.
_COMMIT_AFTER_SECONDS = 0.5
# The same signal often stops the pipe's writer too, which may then have a few last lines.
_READ_ON_AFTER_SIGNAL_SECONDS = 0.25
_POLL_SECONDS = 0.1
_READ_SIZE = 1 << 20
_MAX_WAITING_READS = 32
_MAX_HELD_LINE = 8 << 20


def add_stream(
    archive: _core.Archive, file: Readable, name: str, progress: ProgressFunction | None
) -> AddReport:
    source = _Input(file)
    add = _add_whole if source.is_compressed() else _add_line_by_line
    return add(archive, name, source, Progress(progress, 0))


class _Input:
    def __init__(self, file: Any) -> None:
        self._file = file
        self._head = b""
        self._has_ended = False
        self.bytes_read = 0

    def is_compressed(self) -> bool:
        """Waits only for as many bytes as it takes to tell."""
        while not self._has_ended and any(start.startswith(self._head) for start in COMPRESSED_STARTS):
            self._head += self._read_file(1)
            if self._head in COMPRESSED_STARTS:
                return True
        return False

    def read(self, size: int) -> bytes:
        data, self._head = self._head[:size], self._head[size:]
        return data or self._read_file(size)

    def _read_file(self, size: int) -> bytes:
        # A terminal reports its end only once.
        data = b"" if self._has_ended else streams.read(self._file, size)
        self._has_ended = not data
        self.bytes_read += len(data)
        return data


def _add_whole(archive: _core.Archive, name: str, source: _Input, progress: Progress) -> AddReport:
    with Batch(archive) as batch:
        batch.add(named_source(source, name), progress.show)
        with postponing_signals():
            result = batch.commit_only_source()
        return AddReport((added_file("-", source.bytes_read, result),), batch.bytes_stored())


def _add_line_by_line(archive: _core.Archive, name: str, source: _Input, progress: Progress) -> AddReport:
    # A signal that was raised inside the writer would close it, and lose the lines that it holds.
    with postponing_signals() as signalled:
        kept_as = archive.set_aside(to_core(name))
        writer = archive.writer(to_core(name), "a")
        try:
            _copy_lines(source, _LineWriter(writer), signalled, progress)
            header, bytes_stored = writer.close()
        finally:
            writer.discard()
    stored = json.loads(header)
    result = {
        "header": stored,
        "status": "rewritten" if kept_as else "new",
        "new_bytes": source.bytes_read,
        "left_out": stored.get("erased", 0),
        "compression": None,
        "kept_as": kept_as,
    }
    return AddReport((added_file("-", source.bytes_read, result),), bytes_stored)


def _copy_lines(
    source: _Input, lines: "_LineWriter", signalled: Callable[[], bool], progress: Progress
) -> None:
    """Returns at the end of the input. After a signal, it commits the complete lines and raises."""
    reads, stop_at, reads_left = _read_in_background(source), math.inf, 0
    while time.monotonic() < stop_at or reads_left > 0:
        with suppress(queue.Empty):
            data = reads.get(timeout=_POLL_SECONDS)
            if isinstance(data, Exception):
                lines.commit()
                raise data
            if not data:
                lines.write_unfinished()
                return
            lines.write(data)
        lines.commit_if_due()
        progress.show(source.bytes_read)
        reads_left -= 1
        if signalled() and stop_at == math.inf:
            # What had been read before the signal is stored, however long that takes.
            stop_at, reads_left = time.monotonic() + _READ_ON_AFTER_SIGNAL_SECONDS, reads.qsize()
    lines.commit()
    if lines.unfinished_size:
        warn(f"an unfinished line of {size_in_words(lines.unfinished_size)} was left out")
    raise KeyboardInterrupt


def _read_in_background(source: _Input) -> "queue.Queue[bytes | Exception]":
    """Reads the pipe into a queue.

    The last item is empty or an error. It takes a thread, since Windows cannot wait for a pipe with a timeout.
    """
    reads: queue.Queue[bytes | Exception] = queue.Queue(_MAX_WAITING_READS)

    def read_all() -> None:
        try:
            while data := source.read(_READ_SIZE):
                reads.put(data)
            reads.put(b"")
        except Exception as error:
            reads.put(error)

    threading.Thread(target=read_all, daemon=True).start()
    return reads


class _LineWriter:
    """Commits only at the end of a line, so that no reader sees half of one and no payload is cut in two."""

    def __init__(self, writer: _core.ArchiveWriter) -> None:
        self._writer = writer
        self._held: list[bytes] = []
        self._due_at = math.inf
        self.unfinished_size = 0

    def write(self, data: bytes) -> None:
        end = data.rfind(b"\n") + 1
        if end:
            self._held.append(data[:end])
            self.write_unfinished()
            self.unfinished_size = 0
            self._due_at = min(self._due_at, time.monotonic() + _COMMIT_AFTER_SECONDS)
        self._held.append(data[end:])
        self.unfinished_size += len(data) - end
        if self.unfinished_size > _MAX_HELD_LINE:
            # The writer takes a long line in parts. No commit falls due until that line has ended.
            self.commit()
            self.write_unfinished()

    def write_unfinished(self) -> None:
        self._writer.write(b"".join(self._held))
        self._held.clear()

    def commit_if_due(self) -> None:
        if time.monotonic() >= self._due_at:
            self.commit()

    def commit(self) -> None:
        """Commits the complete lines, if there are new ones."""
        if self._due_at != math.inf:
            self._writer.commit()
            self._due_at = math.inf
