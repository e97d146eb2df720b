"""Turns chunks of bytes into a file, and a log's content into chunks."""

import io
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

from .. import _core

_CHUNK_SIZE = 4 << 20


def as_file(chunks: Iterator[bytes]) -> BinaryIO:
    """Returns a file that takes each chunk only when it is read."""
    return cast(BinaryIO, io.BufferedReader(_ChunkReader(chunks)))


def chunk_ranges(start: int, end: int) -> Iterator[tuple[int, int]]:
    """Cuts a range of bytes into ranges that are small enough to hold in memory."""
    return ((at, min(at + _CHUNK_SIZE, end)) for at in range(start, end, _CHUNK_SIZE))


def chunks_of(file: _core.LogFile, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    """Yields a log's bytes from `start` to `end`, by default all of them."""
    return (file.read(*each) for each in chunk_ranges(start, file.size if end is None else end))


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._rest:
            if (chunk := next(self._chunks, None)) is None:
                return 0
            self._rest = memoryview(chunk)
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
