"""Removes the logs that the store holds, and that no remaining log needs."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..._common.progress import Progress, ProgressFunction
from ...store.archive._batch import Batch
from ...store.archive._removal import CHANGED, RECENT, is_still_idle, reason_to_keep, verify
from ._contents import head_of_file
from ._folders import Folder
from ._links import Graph, Links
from ._run import Run, RunFailures
from ._scan import Found, Scan, version_of

if TYPE_CHECKING:
    from ...store import FileStore, ObjectStore

_NEEDED = "a log that stays needs it"
_FAILED = "an error kept it from being checked"


def remove_logs(
    store: FileStore | ObjectStore,
    run: Run,
    min_age: timedelta,
    *,
    dry_run: bool,
    progress: ProgressFunction | None,
) -> None:
    """Removes the old logs that the store holds, and notes in `run.files` why each of the others stays."""
    remover, old = _Remover(run), []
    for file in run.scan.files:
        if file.kind == "log" and file.name in run.files:
            if min_age and time.time() - file.status.st_mtime < min_age.total_seconds():
                remover.keep(file.name, RECENT)
            else:
                old.append(file)
    for name, added in run.files.items():
        if name not in remover.logs:
            remover.keep(name, "it is in a database" if added.source in remover.databases else "it is shared")
    for file in old:
        reason: str | None = _FAILED
        with run.failures.about(file.path):
            reason = reason_to_keep(Path(file.path), file.status, min_age, store.archive._key)
        if reason or file.name in run.scan.doubled:
            remover.keep(file.name, reason or "it is on disk twice")
        else:
            remover.going[file.name] = file
    remover.keep_needed(run.scan)
    if dry_run:
        for name in remover.going:
            run.files[name] = run.files[name]._replace(removed=True)
    elif remover.going:
        remover.verify(store, progress)
        # Verifying takes a while, in which a conversation may have been resumed or forked.
        remover.keep_needed(Scan(run.folders, run.stored_names, RunFailures()))
        remover.remove()


class _Remover:
    def __init__(self, run: Run) -> None:
        self.logs = {file.name for file in run.scan.files if file.kind == "log"}
        self.databases = {file.path for file in run.scan.files if file.kind == "database"}
        self.going: dict[str, Found] = {}
        self._run = run
        self._graphs: dict[Folder, Graph] = {}
        self._links: dict[tuple[str, str], Links] = {}

    def keep(self, name: str, reason: str) -> None:
        self.going.pop(name, None)
        self._run.files[name] = self._run.files[name]._replace(note=f"kept: {reason}")

    def keep_needed(self, scan: Scan) -> None:
        """Keeps all that the other files of a scan need."""
        for file in scan.files:
            if (was := self.going.get(file.name)) and version_of(was.status) != version_of(file.status):
                self.keep(file.name, CHANGED)
        for folder in {file.folder for file in self.going.values()}:
            links = self._links_in(
                file for file in scan.files if file.folder == folder and file.kind == "log"
            )
            if links is None or folder in scan.incomplete:
                for file in [each for each in self.going.values() if each.folder == folder]:
                    self.keep(file.name, "a log that could not be read may need it")
                continue
            # What has gone meanwhile is another run's work, or the tool's.
            for file in [each for each in self.going.values() if each.folder == folder]:
                if file.name not in links:
                    del self.going[file.name]
            self._graphs[folder] = Graph(links)
            self._keep_needs_of(folder, [name for name in links if name not in self.going])

    def _links_in(self, files: Iterable[Found]) -> dict[str, Links] | None:
        links = {}
        for file in files:
            try:
                if (key := (file.path, version_of(file.status))) not in self._links:
                    self._links[key] = file.folder.tool.links(file.within, partial(head_of_file, file))
                links[file.name] = self._links[key]
            except (OSError, ValueError) as error:
                # Codex may just have moved or compressed it, so even a missing log may need another.
                self._run.failures.add(error, file.path)
                return None
        return links

    def _keep_needs_of(self, folder: Folder, names: list[str]) -> None:
        for name in self._graphs[folder].needed_by(names):
            if name in self.going:
                self.keep(name, _NEEDED)

    def _keep_with_needs(self, file: Found, reason: str) -> None:
        self.keep(file.name, reason)
        self._keep_needs_of(file.folder, [file.name])

    def verify(self, store: FileStore | ObjectStore, progress: ProgressFunction | None) -> None:
        files = list(self.going.values())
        done = Progress(progress, sum(file.status.st_size for file in files))
        with Batch(store.archive._core) as batch:
            for file in files:
                if file.name in self.going:
                    reason: str | None = _FAILED
                    with self._run.failures.about(file.path):
                        reason = verify(batch, file.source, Path(file.path), file.status, done.show)
                    if reason:
                        self._keep_with_needs(file, reason)
                done.advance(file.status.st_size)

    def remove(self) -> None:
        """Removes each log before those that it needs, so that an error or a kill leaves none without its base."""
        for file in self._in_order():
            if file.name not in self.going:
                continue
            reason: str | None = "it could not be removed"
            with self._run.failures.about(file.path):
                reason = None if _unlink_if_idle(file) else CHANGED
            if reason:
                self._keep_with_needs(file, reason)
            else:
                del self.going[file.name]
                self._run.files[file.name] = self._run.files[file.name]._replace(removed=True)
                _remove_empty_folders(file)

    def _in_order(self) -> list[Found]:
        # Names start with the time, and a fork is younger than its base. Sub-agents lie deeper than their parents.
        newest_first = sorted(self.going.values(), key=lambda file: file.within, reverse=True)
        return sorted(newest_first, key=lambda file: (file.within.count("/"), "/agent-" in file.within))


def _unlink_if_idle(file: Found) -> bool:
    path = Path(file.path)
    if is_idle := is_still_idle(path, file.status):
        path.unlink()
    return is_idle


def _remove_empty_folders(file: Found) -> None:
    """Removes a conversation's empty folders, which a tool may list as a broken conversation."""
    depth = len(Path(file.path).relative_to(file.folder.path).parts) - 1
    with suppress(OSError):
        for folder in Path(file.path).parents[: max(depth - file.folder.tool.own_depth, 0)]:
            folder.rmdir()
