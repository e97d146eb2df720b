"""Reads what collecting needs of a log: its start, and how it compares with its transcript."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, Literal, cast

from ... import _core
from ..._common.chunks import as_file, chunks_of
from ...store.archive._names import Source
from ...store.archive._removal import ComparingWriter
from ._scan import Found

# A first line can hold a tool's whole system prompt.
_HEAD_SIZES = (64 << 10, 4 << 20)


def open_content(source: Source, limit: int | None = None) -> BinaryIO:
    """Opens a log for reading. Of a compressed one, about `limit` bytes are read."""
    if not isinstance(source.file, str | os.PathLike):
        return cast(BinaryIO, source.file)
    if not source.drops_suffix:
        return Path(source.file).open("rb")
    return as_file(chunks_of(_core.LogFile(source.file, limit)))


def head_of(read: Callable[[int], bytes]) -> bytes:
    """Returns a start that has the whole first line. `read` gives the first bytes of the log."""
    small, large = _HEAD_SIZES
    head = read(small)
    return head if b"\n" in head or len(head) < small else read(large)


def head_of_file(file: Found) -> bytes:
    def read(size: int) -> bytes:
        with open_content(file.source, size) as content:
            return content.read(size)

    return head_of(read)


def compare(transcript: _core.ArchiveReader, content: BinaryIO) -> Literal["unchanged", "grown", "rewritten"]:
    comparison = ComparingWriter(content)
    transcript.copy(0, transcript.size(), False, comparison, None)
    if not comparison.equal:
        return "rewritten"
    return "grown" if content.read(1) else "unchanged"


def is_cut_off(file: Found) -> bool:
    """Whether a JSON file lacks its end, as it does while its tool writes it anew."""
    with Path(file.path).open("rb") as content:
        content.seek(max(0, content.seek(0, os.SEEK_END) - 64))
        return not content.read().rstrip().endswith((b"}", b"]"))
