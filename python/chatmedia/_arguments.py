"""Checks of arguments that several functions share."""

import io
import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Protocol, TypeAlias

BytesLike: TypeAlias = bytes | bytearray | memoryview
StrPath: TypeAlias = str | os.PathLike[str]


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Writable(Protocol):
    def write(self, data: bytes, /) -> int | None: ...


def frozen_bytes(data: BytesLike, instead_of_str: str) -> bytes:
    """Copies a buffer that could change, so that the bytes that are checked are the bytes that are kept."""
    if isinstance(data, str):
        raise TypeError(f"expected bytes, not str; {instead_of_str}")
    return data if type(data) is bytes else memoryview(data).tobytes()


def path_or_file(value: Any, role: str, method: str) -> AbstractContextManager[Any]:
    if isinstance(value, io.TextIOBase):
        raise TypeError(f"the {role} is open in text mode; open it with '{method[0]}b'")
    if not isinstance(value, str | os.PathLike) and not hasattr(value, method):
        raise TypeError(f"the {role} must be a path or a binary file, not {type(value).__name__}")
    # A named pipe may wait for ever, and only Python's calls give way to Ctrl-C.
    if isinstance(value, str | os.PathLike) and Path(value).is_fifo():
        return io.FileIO(value, method[0])
    return nullcontext(value)


def printable(path: StrPath) -> str:
    """A file name as valid Unicode, whatever bytes it is made of."""
    return os.fsencode(path).decode(errors="backslashreplace")
