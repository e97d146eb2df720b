"""The rules of `chatmedia pack` for files on disk: which to take, what to call them, when to remove them."""

import errno
import json
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import BinaryIO

from ._files import sync
from .errors import MediaCorruptError, MediaMissingError, StoreError
from .reports import Report
from .store import FileStore, ObjectStore

_MARK = "packed"
_DECOMPRESSORS = {
    b"\x1f\x8b": "gzip -dc",
    b"\x28\xb5\x2f\xfd": "zstd -dc",
    b"\xfd7zXZ\0": "xz -dc",
    b"BZh": "bzip2 -dc",
    b"\x04\x22\x4d\x18": "lz4 -dc",
    b"PK\x03\x04": "unzip -p",
}


def packed_name(path: Path) -> Path:
    return path.with_name(f"{path.stem}.{_MARK}{path.suffix}")


def original_name(path: Path) -> Path | None:
    """The reverse of `packed_name`, or None for a name that it does not give."""
    if Path(path.stem).suffix == f".{_MARK}":
        return path.with_name(Path(path.stem).stem + path.suffix)
    return path.with_suffix("") if path.suffix == f".{_MARK}" else None


def files_below(folder: Path, on_error: Callable[[OSError], object]) -> Iterator[Path]:
    """Regular files in a fixed order, without links, stores, Git's own files and our temporary ones."""
    if _is_in_a_store(folder):
        return
    for parent, folders, names in os.walk(folder, onerror=on_error):
        if "store.json" in names and _is_store(Path(parent)):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if name != ".git")
        for path in (Path(parent, name) for name in sorted(names)):
            if path.is_file() and not path.is_symlink() and not path.name.startswith(".chatmedia-"):
                yield path


def _is_store(folder: Path) -> bool:
    """Does not open it: a store that this version cannot read must be left alone too."""
    path = folder / "store.json"
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            config = json.loads(file.read(1 << 16))
    except (OSError, ValueError, RecursionError):
        return False
    return isinstance(config, dict) and {"version", "hash"} <= config.keys()


def _is_in_a_store(path: Path) -> bool:
    return any(map(_is_store, path.resolve().parents))


def reason_to_skip(target: Path) -> str | None:
    """For a file found in a folder. Writing through a link would replace a file that nobody named."""
    return f"skipped: {target.name} is a link" if target.is_symlink() else None


def refuse_to_replace(target: Path, force: bool) -> None:
    if not force and os.path.lexists(target) and not (target.is_char_device() or target.is_fifo()):
        raise FileExistsError(errno.EEXIST, "exists already; use --force to replace it", str(target))


def decompressor(path: Path) -> str | None:
    """The command that writes a compressed file's content to a pipe."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(8)
    return next((command for magic, command in _DECOMPRESSORS.items() if head.startswith(magic)), None)


@dataclass(frozen=True)
class Outcome:
    report: Report | None = None
    """None unless a target was written."""
    no_payload: bool = False
    removed: bool = False
    note: str | None = None


@dataclass(frozen=True)
class Archiver:
    store: FileStore | ObjectStore
    force: bool
    remove_older_than: timedelta | None
    """None keeps every original."""

    def pack(
        self, source: Path, target: Path, *, named: bool, always: bool, progress: Callable[[int], object]
    ) -> Outcome:
        """Packs a file, `named` by the user or found in a folder; if `always`, even one with no payload."""
        if not named and (note := reason_to_skip(target)):
            return Outcome(note=note)
        before = source.stat()
        removing = self.remove_older_than is not None
        if named and not removing:
            refuse_to_replace(target, self.force)
        elif os.path.lexists(target) and (removing or not self.force):
            return self._with_existing_target(source, target, before)
        reason = self._reason_to_keep(source, before)
        if reason and not named:
            # A target made now would go stale, and could never be replaced by a later run.
            return Outcome(note=f"kept and not packed: {reason}")
        wanted = always or (named and not removing and not decompressor(source))
        report = self.store._pack_file(
            source, target, overwrite=self.force and not removing, without_payload=wanted, progress=progress
        )
        if not report.payloads:
            return Outcome(report if wanted else None, no_payload=True)
        if removing:
            reason = reason or self._remove(source, target, before)
        return Outcome(report, removed=removing and not reason, note=reason and f"kept: {reason}")

    def _with_existing_target(self, source: Path, target: Path, before: os.stat_result) -> Outcome:
        if self.remove_older_than is None:
            # A target carries its source's time.
            done = target.stat().st_mtime_ns == before.st_mtime_ns
            return Outcome(
                note=None if done else f"changed since {target.name} was made; use --force to pack it again"
            )
        try:
            same = self._round_trips(source, target)
        except (MediaMissingError, MediaCorruptError):
            raise
        except StoreError:
            same = False  # it was never packed
        if not same:
            cause = f"exists and is not {source.name} packed; --rm never replaces a file, so move it away"
            raise FileExistsError(errno.EEXIST, cause, str(target))
        reason = self._reason_to_keep(source, before)
        if not reason:
            # Whoever made the target may not have pinned or synced it.
            self.store._pack_file(source, os.devnull, pin=self.store._pin_of(target))
            sync(target)
            reason = self._remove(source, target, before)
        return Outcome(removed=not reason, note=reason and f"kept: {reason}")

    def _reason_to_keep(self, source: Path, before: os.stat_result) -> str | None:
        if self.remove_older_than is None:
            return None
        if source.is_symlink() or not source.is_file():
            return "it is not a regular file"
        if _is_in_a_store(source):
            return "it belongs to a store"
        if self.remove_older_than and time.time() - before.st_mtime < self.remove_older_than.total_seconds():
            return "it changed recently (see --older-than)"
        return "another program has it open for writing" if _is_open_for_writing(source) else None

    def _remove(self, source: Path, target: Path, before: os.stat_result) -> str | None:
        """Removes the original, or says why not."""
        same = self._round_trips(source, target)
        if _is_open_for_writing(source) or _version(source.stat()) != _version(before):
            return "it changed while it was being packed"
        if not same:
            raise StoreError(f"{target} does not unpack to {source}, which was kept")
        source.unlink()
        return None

    def _round_trips(self, source: Path, target: Path) -> bool:
        if not target.is_file() or source.samefile(target):
            return False
        with source.open("rb") as original:
            comparison = _Comparison(original)
            self.store.unpack_file(target, comparison)
            return comparison.equal and not original.read(1)


class _Comparison:
    def __init__(self, original: BinaryIO) -> None:
        self._original = original
        self.equal = True

    def write(self, data: bytes) -> int:
        self.equal = self.equal and self._original.read(len(data)) == data
        return len(data)


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_open_for_writing(path: Path) -> bool:
    """A writer's next lines would vanish with the file. Only Linux can tell: it refuses a read lease."""
    if sys.platform != "linux":
        return False
    import fcntl

    with path.open("rb") as file:
        try:
            # A lease that is broken sends a signal, and the default one would end this process.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            return error.errno == errno.EAGAIN
    return False
