"""Transcripts as Python's file objects."""

from __future__ import annotations

import errno
import io
import json
import operator
import os
import warnings
import weakref
from collections.abc import Callable
from types import TracebackType
from typing import IO, Any, Literal, cast

from ... import _core
from ..._common.arguments import frozen_bytes
from ...errors import ChatMediaWarning, StoreError
from ._names import to_core

_WriteMode = Literal["w", "x", "a"]
_READ_AHEAD = 1 << 16


def open_transcript(
    archive: _core.Archive,
    name: str,
    mode: str,
    encoding: str,
    errors: str | None,
    newline: str | None,
    pointers: bool,
) -> IO[Any]:
    is_binary = "b" in mode
    action = mode.replace("b" if is_binary else "t", "", 1)
    if action not in ("r", "w", "x", "a"):
        raise ValueError(f"{mode!r} is not a mode of the archive; use r, w, x or a, with b for bytes")
    if is_binary and (errors is not None or newline is not None):
        raise ValueError(f"errors and newline are for text; leave them out, or use the mode {action!r}")
    if pointers and action != "r":
        raise ValueError("pointers is for reading; leave it out, or use the mode 'r'")
    if not is_binary:
        # A wrong argument must be found before the transcript is made.
        io.TextIOWrapper(io.BytesIO(), encoding, errors, newline)

    file: Any
    if action == "r":
        from ._packed import PackedReader

        raw = PackedReader if pointers else _Reader
        file = io.BufferedReader(raw(archive.reader(to_core(name)), name), _READ_AHEAD)
        if not is_binary:
            file = io.TextIOWrapper(file, encoding, errors, newline)
    elif is_binary:
        file = _Writer(archive, name, cast(_WriteMode, action))
    else:
        buffer: Any = _BufferOfText(archive, name, cast(_WriteMode, action))
        file = _TextWriter(buffer, encoding, errors, newline, write_through=True)
    if not is_binary:
        file.mode = mode
    return cast(IO[Any], file)


def _require_open(file: io.IOBase) -> None:
    if file.closed:
        raise ValueError("I/O operation on closed file")


class _Reader(io.RawIOBase):
    mode = "rb"

    def __init__(self, core: _core.ArchiveReader, name: str) -> None:
        self.name = name
        self._core = core
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self._read_to(self._position + len(view))
        if not data and self._core.refresh():
            data = self._read_to(self._position + len(view))
        view[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._read_to(self._latest_size())

    def tell(self) -> int:
        _require_open(self)
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        _require_open(self)
        position = operator.index(offset)
        if whence == os.SEEK_CUR:
            position += self._position
        elif whence == os.SEEK_END:
            position += self._latest_size()
        elif whence != os.SEEK_SET:
            raise ValueError(f"whence is 0, 1 or 2, not {whence}")
        if position < 0:
            raise OSError(errno.EINVAL, "cannot seek to before the start", self.name)
        self._position = position
        return position

    def close(self) -> None:
        self._core.close()
        super().close()

    def _latest_size(self) -> int:
        self._core.refresh()
        return self._core.size()

    def _read_to(self, end: int) -> bytes:
        _require_open(self)
        data = self._core.read(self._position, end, False)
        self._position += len(data)
        return data


class _Writer(io.BufferedIOBase):
    """The core has the buffer. Python's own buffered writer would not pass `flush` on."""

    def __init__(self, archive: _core.Archive, name: str, mode: _WriteMode) -> None:
        self.name = name
        self.mode = f"{mode}b"
        self._core = archive.writer(to_core(name), mode)
        self._appends = mode == "a"
        self._position: int = json.loads(self._core.header())["size"]
        self._process = os.getpid()
        self._is_closed = False
        self._has_failed = False
        # Unlike `__del__`, this runs before the interpreter shuts down, while the core can still work.
        self._on_drop = weakref.finalize(self, _dropped, self._core, name, self._appends, self._process)

    @property
    def closed(self) -> bool:
        return self._is_closed

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        _require_open(self)
        return self._position

    def write(self, data: Any) -> int:
        _require_open(self)
        data = frozen_bytes(data, "encode the text, or open the transcript without 'b'")
        self._change(self._core.write, data)
        self._position += len(data)
        return len(data)

    def flush(self) -> None:
        _require_open(self)
        if self._appends and self._is_ours():
            self._change(self._core.commit)

    def close(self) -> None:
        try:
            if not self._is_closed and self._is_ours():
                self._change(self._core.close)
        finally:
            self._discard()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if kind is None or (self._appends and not self._has_failed):
            self.close()
        else:
            self._discard()

    def __del__(self) -> None:
        """Leaves the file unpublished.

        The inherited method would close the file, and so publish what may be half of it.
        """

    def _is_ours(self) -> bool:
        """A forked child leaves the transcript to its parent."""
        return os.getpid() == self._process

    def _discard(self) -> None:
        self._is_closed = True
        self._on_drop.detach()
        self._core.discard()

    def _change(self, call: Callable[..., object], *arguments: bytes) -> None:
        if self._has_failed:
            lost = "what followed its last flush" if self._appends else "it"
            raise StoreError(
                f"a write to the transcript {self.name!r} failed or was interrupted, "
                f"so {lost} may not have been stored; open it again"
            )
        try:
            call(*arguments)
        except BaseException:
            # It is not known how much the core has taken, so going on could leave a gap.
            self._has_failed = True
            self._on_drop.detach()
            self._core.discard()
            raise


def _dropped(core: _core.ArchiveWriter, name: str, appends: bool, process: int) -> None:
    if os.getpid() != process:
        return
    if appends:
        core.commit()
    else:
        message = (
            f"the transcript {name!r} was not stored, since it was never closed; open it in a with block"
        )
        warnings.warn(message, ChatMediaWarning, stacklevel=3)


class _BufferOfText(_Writer):
    def seekable(self) -> bool:
        """Only then does a text wrapper ask for the position, and append without a second byte order mark."""
        return True


class _TextWriter(io.TextIOWrapper):
    """It holds no text of its own, so its buffer decides what becomes of the transcript."""

    def seekable(self) -> bool:
        return False

    def close(self) -> None:
        self.buffer.close()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        cast(_Writer, self.buffer).__exit__(kind, error, traceback)

    def __del__(self) -> None:
        """Leaves the file unpublished.

        The inherited method would close the file, and so publish what may be half of it.
        """
