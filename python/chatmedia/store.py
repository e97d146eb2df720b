"""The content-addressed store."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from . import _core
from ._arguments import (
    BytesLike,
    Readable,
    StrPath,
    Writable,
    check_path_or_binary_file,
    frozen_bytes,
    printable,
)

if TYPE_CHECKING:
    from .reports import Report

__all__ = ["FileStore"]

_USE_BYTES = "encode the text, or use pack_file and unpack_file for a path"


class FileStore:
    """A folder of media files named by their hashes. Threads and processes can share one.

    Args:
        path: The folder. It is made if it does not exist or is empty.
        hash: The hash of a new store, "sha256" by default. An existing store keeps its own.
        durable: Whether a call returns only once its writes would survive a power cut.
    """

    def __init__(
        self, path: StrPath, *, hash: Literal["sha256", "blake3"] | None = None, durable: bool = True
    ) -> None:
        self._open(path, hash=hash, durable=durable, create=True)

    @classmethod
    def _existing(cls, path: StrPath) -> Self:
        store = cls.__new__(cls)
        store._open(path, hash=None, durable=True, create=False)
        return store

    def _open(self, path: StrPath, *, hash: str | None, durable: bool, create: bool) -> None:
        self._path = Path(path).expanduser().absolute()
        self._durable = durable
        self._core = _core.Store.open_folder(self._path, hash=hash, durable=durable, create=create)

    @property
    def path(self) -> Path:
        return self._path

    def __repr__(self) -> str:
        return f"FileStore({str(self._path)!r}, hash={self._core.hash!r})"

    def __getstate__(self) -> tuple[Path, bool]:
        return self._path, self._durable

    def __setstate__(self, state: tuple[Path, bool]) -> None:
        self._open(state[0], hash=None, durable=state[1], create=False)

    def pack(self, data: BytesLike, *, pin: str = "default", min_size: int = 2048) -> bytes:
        """Moves each run of at least `min_size` base64 characters into the store, leaving a pointer.

        The result is yours to keep. The blobs that it needs are added to `pin`.
        """
        return self._core.pack(frozen_bytes(data, _USE_BYTES), pin, _size(min_size))

    def unpack(self, data: BytesLike, *, max_size: int = 4 << 30) -> bytes:
        """Returns exactly the bytes that were packed, verifying every blob.

        Raises:
            MediaMissingError, MediaCorruptError: A blob is gone or damaged.
            MediaLimitError: The result would be longer than `max_size`.
        """
        return self._core.unpack(frozen_bytes(data, _USE_BYTES), _size(max_size))

    def pack_file(
        self,
        source: StrPath | Readable,
        target: StrPath | Writable,
        *,
        pin: str | None = None,
        min_size: int = 2048,
    ) -> Report:
        """Like `pack`, in constant memory. A target path is replaced whole or not at all.

        The pin is by default the target's absolute path, or "default" if the target is a file object.
        """
        return self._pack_file(source, target, pin=pin, min_size=min_size)

    def unpack_file(self, source: StrPath | Readable, target: StrPath | Writable) -> Report:
        """Like `unpack`, in constant memory. A target path is replaced whole or not at all."""
        return self._unpack_file(source, target)

    @staticmethod
    def _pin_of(target: StrPath | Writable) -> str:
        return printable(os.path.realpath(target)) if isinstance(target, str | os.PathLike) else "default"

    def _pack_file(
        self,
        source: StrPath | Readable,
        target: StrPath | Writable,
        *,
        pin: str | None = None,
        min_size: int = 2048,
        overwrite: bool = True,
        without_payload: bool = True,
        progress: Callable[[int], object] | None = None,
    ) -> Report:
        check_path_or_binary_file(source, "source", "read")
        check_path_or_binary_file(target, "target", "write")
        pin = self._pin_of(target) if pin is None else pin
        counts = self._core.pack_file(
            source,
            target,
            pin=pin,
            min_size=_size(min_size),
            overwrite=overwrite,
            without_payload=without_payload,
            progress=progress,
        )
        return _report(counts, pin)

    def _unpack_file(
        self,
        source: StrPath | Readable,
        target: StrPath | Writable,
        *,
        overwrite: bool = True,
        progress: Callable[[int], object] | None = None,
    ) -> Report:
        check_path_or_binary_file(source, "source", "read")
        check_path_or_binary_file(target, "target", "write")
        return _report(self._core.unpack_file(source, target, overwrite=overwrite, progress=progress), None)


def _size(limit: int) -> int:
    return min(max(limit, 0), 1 << 62)


def _report(counts: _core._Counts, pin: str | None) -> Report:
    from .reports import Report  # dataclasses take longer to import than a first pack

    bytes_in, bytes_out, payloads, media = counts
    return Report(
        bytes_in=bytes_in,
        bytes_out=bytes_out,
        payloads=payloads,
        blobs_by_type={mime_type: count for mime_type, (count, _) in media.items()},
        bytes_by_type={mime_type: size for mime_type, (_, size) in media.items()},
        pin=pin,
    )
