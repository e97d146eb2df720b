"""Lists the logs in the tools' folders, and gives each its name in the archive."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..._common.failures import FailureLog
from ...store._folders import is_link
from ...store.archive._names import Source
from ...store.archive._reports import SkippedFile
from ._folders import Folder
from ._patterns import FileKind, patterns_of


class Found(NamedTuple):
    """A file in a tool's folder."""

    folder: Folder
    path: str
    within: str
    """Its path in the folder, as it is when the tool has neither compressed nor moved it."""
    kind: FileKind
    status: os.stat_result

    @property
    def name(self) -> str:
        return f"{self.folder.name}/{self.within}"

    @property
    def source(self) -> Source:
        return Source(self.path, self.name, self.folder.tool.compresses and self.path.endswith(".zst"))


def version_of(status: os.stat_result) -> str:
    """Returns a text that changes whenever the file does."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


class Scan:
    """What the folders held at one time. No link below a tool's folder is followed."""

    def __init__(
        self, folders: Iterable[Folder], stored_names: Callable[[str], Iterable[str]], failures: FailureLog
    ) -> None:
        """`stored_names` lists the archive's names under a prefix. It is asked only about logs that were moved."""
        self.files: list[Found] = []
        self.skipped: list[SkippedFile] = []
        self.doubled: set[str] = set()
        """The names of the logs that are on disk twice."""
        self.incomplete: set[Folder] = set()
        """The folders that could not be searched to the end."""
        self.visited: dict[str, os.stat_result] = {}
        """The status of each folder, from before it was listed."""
        self.journals: dict[str, os.stat_result | None] = {}
        """The status of each database's `-wal` file, which has its newest rows."""
        self._failures = failures
        for folder in folders:
            self._add(folder, list(self._walk(folder)), stored_names)
        for journal in (f"{file.path}-wal" for file in self.files if file.kind == "database"):
            self.journals[journal] = None
            with suppress(OSError):
                self.journals[journal] = Path(journal).stat()

    def version_of_database(self, file: Found) -> str:
        journal = self.journals[f"{file.path}-wal"]
        # A mere reader can leave an empty journal behind.
        newest = (journal.st_size, journal.st_mtime_ns) if journal and journal.st_size else None
        return f"{version_of(file.status)} {newest}"

    def _walk(self, folder: Folder) -> Iterator[Found]:
        patterns, waiting = patterns_of(folder.tool), [(str(folder.path), "")]
        while waiting:
            path, prefix = waiting.pop()
            entries = []
            try:
                self.visited[path] = os.stat(path)  # noqa: PTH116 (paths are slow to make in such numbers)
                with os.scandir(path) as listing:
                    entries = list(listing)
            except OSError as error:
                self._fail(folder, error)
            for entry in entries:
                within = prefix + entry.name
                try:
                    if entry.is_dir() and patterns.leads_to_logs(within):
                        if _is_link(entry):
                            self.skipped.append(SkippedFile(entry.path, "it is a link"))
                        else:
                            waiting.append((entry.path, f"{within}/"))
                    elif kind := patterns.kind_of(within):
                        # On Windows a listing has a file's size from when it was last closed.
                        status = os.lstat(entry.path)
                        if stat.S_ISREG(status.st_mode):
                            yield Found(folder, entry.path, within, kind, status)
                        else:
                            reason = "it is a link" if entry.is_symlink() else "it is not a regular file"
                            self.skipped.append(SkippedFile(entry.path, reason))
                except OSError as error:
                    self._fail(folder, error)

    def _fail(self, folder: Folder, error: OSError) -> None:
        # A tool removes its own files at any time.
        if not isinstance(error, FileNotFoundError):
            self._failures.add(error)
            self.incomplete.add(folder)

    def _add(self, folder: Folder, files: list[Found], stored_names: Callable[[str], Iterable[str]]) -> None:
        tool, by_path = folder.tool, dict[str, Found]()
        moved = f"{tool.archive}/" if tool.archive else "/"
        homes: dict[str, str] = {}
        if any(file.within.startswith(moved) for file in files):
            stored = (name.removeprefix(f"{folder.name}/") for name in stored_names(f"{folder.name}/"))
            active = (file.within.removesuffix(".zst") for file in files if not file.within.startswith(moved))
            homes = {each.rpartition("/")[2]: each for each in (*active, *stored)}
        # Of two copies the tool uses the active one, and then the plain one, which sorts first.
        for file in sorted(files, key=lambda each: (each.within.startswith(moved), each.within)):
            within = file.within.removesuffix(".zst") if tool.compresses else file.within
            if within.startswith(moved):
                within = homes.get(within.rpartition("/")[2]) or _path_by_date(within)
            first = by_path.setdefault(
                within, file if within == file.within else file._replace(within=within)
            )
            if first.path != file.path:
                self.doubled.add(first.name)
                self.skipped.append(SkippedFile(file.path, f"it is a second copy of {first.path}"))
        self.files += by_path.values()


def _path_by_date(archived: str) -> str:
    """Returns the path that Codex gives a log which it takes out of its archive."""
    name = archived.rpartition("/")[2]
    date = re.match(r"rollout-(\d{4})-(\d\d)-(\d\d)T", name)
    return "/".join(["sessions", *date.groups(), name]) if date else archived


def _is_link(entry: os.DirEntry[str]) -> bool:
    return entry.is_symlink() or (os.name == "nt" and is_link(Path(entry.path)))
