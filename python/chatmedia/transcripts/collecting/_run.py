"""One pass over the tools' folders, which stores what is new in them."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ..._common.chunks import as_file
from ..._common.failures import FailureLog
from ..._common.progress import Progress, ProgressFunction
from ...errors import ConflictError, StoreError
from ...store.archive._archiver import Archiver
from ...store.archive._batch import Batch
from ...store.archive._listing import headers_under
from ...store.archive._names import Source, from_core, to_core
from ...store.archive._reports import AddedFile, SkippedFile
from ...store.archive._sources import FoundFile
from ._contents import is_cut_off
from ._folders import Folder
from ._receipts import Receipts
from ._scan import Found, Scan, version_of

if TYPE_CHECKING:
    from ...store import FileStore, ObjectStore

# A JSON file without its end is taken to be half written for this many seconds.
_WRITING_TIME = 5


class RunFailures(FailureLog):
    """Leaves out files that have gone meanwhile, and notes a clash with another writer."""

    has_conflict = False

    def add(self, error: BaseException, subject: object = "") -> None:
        if isinstance(error, FileNotFoundError) and subject and not os.path.lexists(str(subject)):
            return
        self.has_conflict |= isinstance(error, ConflictError)
        super().add(error, subject)


class Run:
    """One pass of collecting. `scan` has what it found, and `files` what became of each log."""

    def __init__(
        self,
        store: FileStore | ObjectStore,
        folders: list[Folder],
        since: dict[str, str] | None,
        progress: ProgressFunction | None,
    ) -> None:
        """`since` has the `versions` of an earlier run. What is still at that version is left out."""
        self.folders = folders
        self.failures = RunFailures()
        self.files: dict[str, AddedFile] = {}
        self.bytes_stored = 0
        self.versions = dict(since or {})
        """By name, the state of each source that the store holds."""
        self.is_complete = True
        """Whether no log was put off to the next run."""
        self._archive = store.archive
        self._is_whole = since is None
        self._progress = progress
        self._offered: dict[str, str] = {}
        self._revisions: dict[str, str] = {}
        self._conversations: dict[str, dict[str, str]] = {}
        self._rewritable: set[str] = set()
        self._with_offsets: set[str] = set()
        subject = repr([(each.name, str(each.path)) for each in folders])
        self._receipts = Receipts(store if self._is_whole else None, subject)
        self.scan = Scan(folders, self.stored_names, self.failures)

    def stored_names(self, prefix: str) -> list[str]:
        # Listing a bucket is slow, and an earlier run knows the names that matter.
        return [
            name for name in (self._headers if self._is_whole else self.versions) if name.startswith(prefix)
        ]

    @cached_property
    def _headers(self) -> dict[str, dict[str, Any]]:
        prefix = os.path.commonprefix([each.name for each in self.folders])  # noqa: RUF071
        # A transcript that cannot be read is missing here, so it is added again, which heals it.
        headers = headers_under(self._archive._core, prefix, lambda _: None)
        return {from_core(header["name"]): header for header in headers}

    def add(self, *, dry_run: bool) -> None:
        logs = [file for file in self.scan.files if file.kind != "database" and self._is_due(file)]
        databases = [file for file in self.scan.files if file.kind == "database" and not self._is_idle(file)]
        with closing(self._sources(logs, databases)) as sources:
            if dry_run:
                from ._preview import preview

                self.files |= {
                    file.name: file for file in preview(self._archive._core, sources, self.failures)
                }
            elif first := next(sources, None):
                self._store(chain([first], sources), logs)
        if not dry_run:
            for database in databases:
                self._note_database(database)
            self._receipts.save()

    def _is_due(self, file: Found) -> bool:
        name = file.name
        if self._is_stored(file.path, name, version_of(file.status)):
            return False
        # The store knows an empty file only by its size.
        size = file.status.st_size
        if self._has_expired(file.path, name, f"{size}:{file.status.st_mtime_ns}" if size else "0"):
            return False
        if name.endswith((".json", ".yaml")):
            self._rewritable.add(name)
        elif file.folder.tool.has_offsets:
            self._with_offsets.add(name)
        if name.endswith(".json") and 0 <= time.time() - file.status.st_mtime < _WRITING_TIME:
            with suppress(OSError):
                if is_cut_off(file) and self._header(name):
                    self.scan.skipped.append(SkippedFile(file.path, "its tool is writing it"))
                    self.is_complete = False
                    return False
        return True

    @cached_property
    def _expiry_markers(self) -> set[str]:
        return set(self._archive._core.expiry_markers())

    def _has_expired(self, source: str, name: str, state: str) -> bool:
        """Whether this state of a log was removed from the archive for its age, and has not been added again."""
        if (
            not self._expiry_markers
            or self._archive._core.expiry_marker(to_core(name), state) not in self._expiry_markers
        ):
            return False
        if self._header(name):
            return False
        self.scan.skipped.append(SkippedFile(source, "it was removed from the archive for its age"))
        return True

    def _is_stored(self, source: str, name: str, version: str) -> bool:
        if self.versions.get(name) == version:
            return True
        header = self._headers.get(name) if self._receipts else None
        if header and self._receipts.confirm(header["revision"], version):
            self._note_unchanged(source, name)
            self.versions[name] = version
            return True
        self._offered[name] = version
        return False

    def _note_unchanged(self, source: str, name: str) -> None:
        header = self._headers[name]
        self.files[name] = AddedFile(source, name, "unchanged", header["size"], header["lines"], 0)
        self._revisions[name] = header["revision"]

    def _is_idle(self, database: Found) -> bool:
        """Whether a database need not even be opened, since the store has all of it."""
        version = self.scan.version_of_database(database)
        if self.versions.get(database.name) == version:
            return True
        if not self._receipts:
            return False
        names = [
            name
            for name in self.stored_names(f"{database.name}/")
            if self._receipts.confirm(self._headers[name]["revision"], version)
        ]
        if not self._receipts.confirm(f"{database.name} {len(names)}", version):
            return False
        for name in names:
            self._note_unchanged(database.path, name)
        self._receipts.keep_all_of(self._revisions[name] for name in names)
        self.versions[database.name] = version
        return True

    def _note_database(self, database: Found) -> None:
        """Records a database as collected, if each of its conversations has been."""
        versions = self._conversations.get(database.name)
        if versions is None or any(self.versions.get(name) != version for name, version in versions.items()):
            return
        self.versions[database.name] = version = self.scan.version_of_database(database)
        if self._is_whole:
            for name in versions:
                self._receipts.add(self._revisions[name], version)
            # The number tells a later run whether a conversation has gone from the store.
            self._receipts.add(f"{database.name} {len(versions)}", version)

    def _header(self, name: str) -> dict[str, Any] | None:
        # Damage is reported by the write that meets it.
        with suppress(StoreError):
            header: dict[str, Any] | None = json.loads(self._archive._core.header(to_core(name)) or "null")
            return header
        return None

    def _sources(self, logs: list[Found], databases: list[Found]) -> Generator[FoundFile]:
        for file in logs:
            yield FoundFile(Path(file.path), file.source, file.status.st_size)
        for file in databases:
            with self.failures.about(file.path):
                yield from self._conversations_in(file)

    def _conversations_in(self, database: Found) -> Iterator[FoundFile]:
        from .._databases import database_logs

        opened, path, versions = time.time_ns(), Path(database.path), {}
        with closing(database_logs(path)) as logs:
            for log in logs:
                name = f"{database.name}/{quote(log.id, safe='', errors='surrogatepass')}.jsonl"
                versions[name] = log.version
                if self._is_stored(database.path, name, log.version):
                    continue
                if self._expiry_markers and self._has_expired(name, name, str(sum(map(len, log.lines())))):
                    del versions[name]
                    continue
                # A run that began later has seen newer rows than this transaction does.
                if (header := self._header(name)) and opened < header["modified"] <= time.time_ns():
                    raise ConflictError("another run is collecting it; try again")
                self._rewritable.add(name)
                yield FoundFile(path, Source(as_file(log.lines()), name, drops_suffix=False), 0)
        self._conversations[database.name] = versions

    def _store(self, sources: Iterable[FoundFile], logs: list[Found]) -> None:
        size = sum(file.status.st_size for file in logs)
        with Batch(self._archive._core, check_origin=True) as batch:
            batch.expect((file.name, file.path) for file in logs)
            archiver = Archiver(batch, self.failures, Progress(self._progress, size), None, None)
            try:
                archiver.add_all(sources)
            finally:
                self.files |= {file.name: file for file in archiver.added}
            self.bytes_stored = batch.bytes_stored()
        self._revisions |= archiver.revisions
        for file in archiver.added:
            self.versions[file.name] = self._offered[file.name]
            self._receipts.add(archiver.revisions[file.name], self._offered[file.name])
            if file.kept_as and self._may_be_redundant(file.name, file.kept_as):
                with self.failures.about(file.source):
                    self._drop_redundant_copy(file, file.kept_as)

    def _may_be_redundant(self, name: str, copy: str) -> bool:
        # `restore` pads a log with offsets from which something was erased.
        return name in self._rewritable or (
            name in self._with_offsets and "erased" in (self._header(copy) or {})
        )

    def _drop_redundant_copy(self, file: AddedFile, copy: str) -> None:
        """Deletes the earlier version of a log if the new one says all that it said."""
        from ._versions import says_all_of

        try:
            earlier = self._archive._core.reader(to_core(copy)).size()
            if not says_all_of(self._archive, file.name, copy):
                return
            self._archive.delete(copy)
        except StoreError:
            # The copy is damaged, or someone else has dealt with it. The log itself is stored.
            return
        self.files[file.name] = file._replace(
            status="grown", kept_as=None, bytes_in=max(file.size - earlier, 0)
        )
