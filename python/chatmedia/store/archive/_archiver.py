"""Adds files on disk and, if that is asked for, removes the originals."""

import os
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path

from ... import _core
from ..._common.failures import FailureLog
from ..._common.progress import Progress, ProgressFunction
from ..._common.signals import postponing_signals
from .._folders import StoreFolders
from ._batch import Batch, added_file
from ._reports import AddedFile, AddReport
from ._sources import FileFinder, FoundFile


def add_files(
    archive: _core.Archive,
    paths: Iterable[Path],
    *,
    name: str | None,
    exclude: Iterable[str],
    remove_older_than: timedelta | None,
    store_folder: Path | None,
    key: bytes | str | None,
    progress: ProgressFunction | None,
) -> AddReport:
    """Adds files and folders. If `remove_older_than` is None, every original is kept."""
    failures, stores = FailureLog(), StoreFolders()
    if store_folder:
        stores.add(store_folder)
    finder = FileFinder(exclude, stores, failures)
    added: list[AddedFile] = []
    bytes_stored = 0
    # A batch upgrades the store, which a mistyped path must not do.
    if files := finder.find(paths, name):
        # An original is read a second time before it is removed.
        total = sum(file.size for file in files) * (1 if remove_older_than is None else 2)
        # Whoever names a single file says what that name is to hold.
        with Batch(archive, check_origin=files[0].source.name != name) as batch:
            batch.expect((file.source.name, file.path) for file in files)
            archiver = Archiver(batch, failures, Progress(progress, total), remove_older_than, key)
            archiver.add_all(files)
            added, bytes_stored = archiver.added, batch.bytes_stored()
    return AddReport(tuple(added), bytes_stored, tuple(finder.skipped), tuple(failures.messages))


class Archiver:
    """Reads files into a batch, commits it whenever it is full, and reports on each file."""

    def __init__(
        self,
        batch: Batch,
        failures: FailureLog,
        progress: Progress,
        remove_older_than: timedelta | None,
        key: bytes | str | None,
    ) -> None:
        self.added: list[AddedFile] = []
        self.revisions: dict[str, str] = {}
        self._batch = batch
        self._failures = failures
        self._progress = progress
        self._remove_older_than = remove_older_than
        self._key = key
        # These have been read but not committed. Each has its status from before it was read.
        self._pending: list[tuple[FoundFile, os.stat_result]] = []

    def add_all(self, files: Iterable[FoundFile]) -> None:
        try:
            for file in files:
                if self._may_be_taken_by_pending(file.source.name):
                    self._commit()
                is_full = False
                with self._failures.about(file.path):
                    is_full = self._read(file)
                self._progress.advance(file.size)
                if is_full:
                    self._commit()
        except (KeyboardInterrupt, SystemExit):
            # The next run then skips what this one has read. No original is removed on the way out.
            with self._failures.about():
                self._batch.commit()
            raise
        self._commit()

    def _may_be_taken_by_pending(self, name: str) -> bool:
        """Whether a file that is not yet committed may take this name.

        A file may be called `log.~1~`, which is also where a rewritten `log` puts its earlier content.
        """
        original = name.rpartition(".~")[0]
        return bool(original) and any(file.source.name == original for file, _ in self._pending)

    def _read(self, file: FoundFile) -> bool:
        """Reads a file into the batch, and returns whether it is time to commit."""
        before = file.path.stat()
        is_full = self._batch.add(file.source, self._progress.show)
        self._pending.append((file, before))
        return is_full

    def _commit(self) -> None:
        pending, self._pending = self._pending, []
        with postponing_signals():
            results = self._batch.commit()
        for (file, before), result in zip(pending, results, strict=True):
            with self._failures.about(file.path):
                if isinstance(result, Exception):
                    raise result
                self.added.append(added_file(str(file.path), before.st_size, result))
                self.revisions[file.source.name] = result["header"]["revision"]
                if self._remove_older_than is not None:
                    note = self._remove(file, before, self._remove_older_than)
                    self.added[-1] = self.added[-1]._replace(removed=note is None, note=note)
            if self._remove_older_than is not None:
                self._progress.advance(file.size)

    def _remove(self, file: FoundFile, before: os.stat_result, min_age: timedelta) -> str | None:
        """Removes an original, or returns a note that says why it is kept."""
        from ._removal import reason_to_keep, verify

        reason = reason_to_keep(file.path, before, min_age, self._key)
        if reason := reason or verify(self._batch, file.source, file.path, before, self._progress.show):
            return f"kept: {reason}"
        file.path.unlink()
        return None
