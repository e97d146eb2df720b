"""Writes transcripts as files, and never outside the target folder."""

import errno
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ... import _core
from ..._common.failures import FailureLog
from ..._common.progress import Progress, ProgressFunction
from ..._common.targets import exists_error
from .._folders import is_link
from ._listing import SharedReader, headers_under, no_transcript_under
from ._names import from_core
from ._reports import RestoredFile, RestoreReport

# The archive records no folders, and it may have been a folder's permissions that kept a file private.
FOLDER_MODE = 0o700
_FILES_AT_ONCE = 32
# Windows reads these as a separator, a drive, a stream or a device, and it drops a last dot or space.
_NOT_A_WINDOWS_NAME = (
    r'(?is).*[\\:*?"<>|\x00-\x1f].*|.*[. ]|(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[0-9¹²³]) *(\..*)?'
)


def restore(
    archive: _core.Archive,
    prefix: str,
    folder: Path,
    *,
    overwrite: bool,
    salvage: bool,
    progress: ProgressFunction | None,
) -> RestoreReport:
    failures = FailureLog()
    headers = headers_under(archive, prefix, failures.note)
    if not headers and not failures.messages:
        raise no_transcript_under(prefix)
    if headers:
        folder.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
    names = [from_core(header["name"]) for header in headers]
    restorer, files = Restorer(archive, overwrite=overwrite, salvage=salvage, order=names), []
    done = Progress(progress, sum(header["size"] for header in headers))
    # A file is replaced only once the one before has its name, since the file system may take two names for one.
    at_once = 1 if overwrite else _FILES_AT_ONCE
    for start in range(0, len(headers), at_once):
        for name, header in zip(
            names[start : start + at_once], headers[start : start + at_once], strict=True
        ):
            with failures.about(name):
                restorer.stage(header, folder, name, done)
            done.advance(header["size"])
        for file, error in restorer.publish():
            with failures.about(file.name):
                if error:
                    raise error
                files.append(file)
    return RestoreReport(tuple(files), tuple(failures.messages))


class Restorer:
    """Writes one transcript after another."""

    def __init__(
        self, archive: _core.Archive, *, overwrite: bool, salvage: bool, order: Sequence[str] = ()
    ) -> None:
        self._readers = SharedReader(archive, order)
        self._group = archive.restore_group()
        self._staged: list[RestoredFile] = []
        self._targets = _Targets(overwrite)
        self._overwrite = overwrite
        self._salvage = salvage

    def write(self, header: dict[str, Any], folder: Path, within: str, progress: Progress) -> RestoredFile:
        """Writes a transcript to the path `within` a folder, which must exist."""
        self.stage(header, folder, within, progress)
        [(file, error)] = self.publish()
        if error:
            raise error
        return file

    def stage(self, header: dict[str, Any], folder: Path, within: str, progress: Progress) -> None:
        """Like `write`, but the file gets its name only from `publish`."""
        name = from_core(header["name"])
        path, transcript = self._targets.prepare(folder, within), self._readers.at(name)
        if self._overwrite and path.exists():
            _refuse_to_cut(path, transcript, header)
        if self._salvage and path.exists():
            _refuse_to_spoil(path, transcript)
        lost = self._group.add(transcript, path, self._overwrite, self._salvage, progress.show)
        self._staged.append(RestoredFile(name, path, transcript.size(), tuple(lost)))

    def publish(self) -> list[tuple[RestoredFile, Exception | None]]:
        """Syncs and names the staged files together. Returns each with its error, if it has one."""
        results = list(zip(self._staged, self._group.publish(), strict=True))
        self._staged.clear()
        for file, error in results:
            if not error:
                self._targets.note_written(file.target)
        return results


def _refuse_to_cut(path: Path, transcript: _core.ArchiveReader, header: dict[str, Any]) -> None:
    """Refuses to replace a log whose last lines, or next lines, the archive does not have."""
    from ._open_files import is_open_for_writing

    if _has_grown(path, transcript, header):
        raise FileExistsError(
            errno.EEXIST, "has grown since it was added; add it again, or move it away", str(path)
        )
    if os.access(path, os.R_OK) and is_open_for_writing(path):
        raise FileExistsError(
            errno.EEXIST, "is open for writing; end its program, or move it away", str(path)
        )


def _refuse_to_spoil(path: Path, transcript: _core.ArchiveReader) -> None:
    """Refuses to replace a file, which may be whole, with one that has gaps."""
    with Path(os.devnull).open("wb") as nowhere:
        if transcript.salvage(nowhere, None):
            cause = "may have what the archive has lost; give it to `chatmedia repair`, or move it away"
            raise FileExistsError(errno.EEXIST, cause, str(path))


def _has_grown(path: Path, transcript: _core.ArchiveReader, header: dict[str, Any]) -> bool:
    from ._removal import ComparingWriter

    status = path.stat()
    if status.st_size <= transcript.size():
        return False
    if header.get("erased"):
        # The transcript is no longer the file's beginning, so only the time can tell.
        return bool(status.st_mtime_ns > header["modified"])
    with path.open("rb") as file:
        comparison = ComparingWriter(file)
        transcript.copy(0, transcript.size(), False, comparison, None)
    return comparison.equal


def is_windows_name(part: str) -> bool:
    return not re.fullmatch(_NOT_A_WINDOWS_NAME, part)


class _Targets:
    def __init__(self, overwrite: bool) -> None:
        self._overwrite = overwrite
        self._written: set[tuple[int, int]] = set()

    def prepare(self, root: Path, name: str) -> Path:
        """Makes the folders of a name, and returns its path. The core allows no name with `..` or a root."""
        *folders, last = parts = name.split("/")
        if sys.platform == "win32" and not all(map(is_windows_name, parts)):
            raise ValueError(
                "Windows cannot have a file of this name; use `chatmedia archive cat` to read it"
            )
        path = root
        for folder in folders:
            path /= folder
            _refuse_link(path)
            if path.exists() and not path.is_dir():
                raise NotADirectoryError(errno.ENOTDIR, "is not a folder; move it away", str(path))
            path.mkdir(FOLDER_MODE, exist_ok=True)
        path /= last
        _refuse_link(path)
        if os.path.lexists(path):
            if not path.is_file():
                raise FileExistsError(errno.EEXIST, "exists and is not a file; move it away", str(path))
            if _identity(path) in self._written:
                cause = "holds another transcript, whose name this file system takes for the same; use another folder"
                raise FileExistsError(errno.EEXIST, cause, str(path))
            if not self._overwrite:
                raise exists_error(path)
        return path

    def note_written(self, path: Path) -> None:
        identity = _identity(path)
        # A file system that does not number its files gives them all zero.
        if identity[1]:
            self._written.add(identity)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _refuse_link(path: Path) -> None:
    if is_link(path):
        raise OSError(errno.ELOOP, "is a link, which may lead out of the target; move it away", str(path))
