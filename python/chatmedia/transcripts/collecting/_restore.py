"""Puts collected conversations back where their tools look for them."""

from __future__ import annotations

import os
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ... import _core
from ..._common.arguments import StrPath
from ..._common.failures import FailureLog
from ..._common.progress import Progress, ProgressFunction
from ..._common.targets import check_folder_target, exists_error
from ...errors import StoreError
from ...store._folders import is_link
from ...store.archive._listing import SharedReader, headers_under, no_transcript_under
from ...store.archive._names import NUMBERED_COPY, from_core
from ...store.archive._reports import RestoredFile, RestoreReport
from ...store.archive._restore import FOLDER_MODE, Restorer
from ._collect import home_folder
from ._contents import compare, head_of, open_content
from ._folders import MOVED, Folder, moved_path, usual_paths
from ._links import Graph, Links, base_in
from ._offsets import cuts_in, pad
from ._patterns import FileKind, patterns_of
from ._scan import Found, Scan
from ._tools import TOOLS, Tool

if TYPE_CHECKING:
    from ...store import FileStore, ObjectStore

_TOOLS = {tool.name: tool for tool in TOOLS}


class _Stored(NamedTuple):
    """A transcript whose name is one that `collect` gives."""

    name: str
    folder: str
    tool: Tool
    within: str
    kind: FileKind


def restore(
    store: FileStore | ObjectStore,
    name: str,
    *,
    home: StrPath | None = None,
    overwrite: bool = False,
    salvage: bool = False,
    progress: ProgressFunction | None = None,
) -> RestoreReport:
    """Puts collected logs back where their tools resume them, with their sub-agents, tool results and bases.

    The files get the present time, so that a tool's clean-up spares them. No database is ever written to. An error
    with one file does not stop the others: see the report's `ok` and `failures`.

    Args:
        name: A log's name in the archive, or the start of several names.
        home: The home folder. By default it is yours, and only then do the tools' variables apply.
        overwrite: Whether to replace files that differ. A log that has grown, or is being written, never is.
        salvage: Whether to write a damaged log too, with placeholders for what is lost.
        progress: Gets the bytes that are done and their total.

    Raises:
        StoreError: No name starts with `name`. It is also a `FileNotFoundError`.
    """
    archive, failures, root = store.archive._core, FailureLog(), home_folder(home)
    check_folder_target(root)
    headers = {from_core(each["name"]): each for each in headers_under(archive, "", failures.note)}
    named = [name] if name in headers else [each for each in headers if each.startswith(name)]
    if not named and not failures.messages:
        raise no_transcript_under(name)
    readers, by_folder = SharedReader(archive), defaultdict[str, dict[str, _Stored]](dict)
    for stored in filter(None, map(_parse, headers)):
        by_folder[stored.folder][stored.name] = stored
    plans = [
        (_with_needs(files, by_folder[folder], readers, failures), set(files))
        for folder, files in _choose(named, failures).items()
    ]
    done = Progress(progress, sum(headers[file.name]["size"] for files, _ in plans for file in files))
    writer = _Writer(archive, overwrite, salvage, done)
    for files, chosen in plans:
        destination = _destination_of(files[0].tool, root, use_variables=home is None)
        existing, bases = _files_at(destination, files), list[bytes]()
        for file in files:
            with failures.about(file.name):
                header = headers[file.name]
                path = writer.put(file, header, destination, existing.get(file.name), file.name in chosen)
                if path and file.tool.has_offsets and header.get("erased"):
                    bases = bases or [base_in(_head(readers, each)) for each in by_folder[file.folder]]
                    if cuts := cuts_in(file.name, bases):
                        pad(path, cuts)
            done.advance(headers[file.name]["size"])
    return RestoreReport(tuple(writer.files), tuple(failures.messages), tuple(writer.present))


def _parse(name: str) -> _Stored | None:
    """Returns the tool and the path of a collected name, or None for any other.

    Only a name that fits a tool's patterns is accepted, so a store cannot plant settings or hooks.
    """
    parts = name.split("/")
    for at, part in enumerate(parts[1:-1], 2):
        if tool := _TOOLS.get(part.partition(MOVED)[0]):
            folder, within, patterns = "/".join(parts[:at]), "/".join(parts[at:]), patterns_of(tool)
            if patterns.kind_of(database := within.rpartition("/")[0]) == "database":
                return _Stored(name, folder, tool, database, "database")
            if not NUMBERED_COPY.search(name) and (kind := patterns.kind_of(within)):
                return _Stored(name, folder, tool, within, kind)
    return None


def _choose(names: list[str], failures: FailureLog) -> dict[str, list[str]]:
    """Returns by folder the names that have a place, and reports the others."""
    chosen, databases = defaultdict[str, list[str]](list), set()
    for name in names:
        if (stored := _parse(name)) and stored.kind != "database":
            chosen[stored.folder].append(name)
        elif stored:
            databases.add(f"{stored.folder}/{stored.within}")
        elif not NUMBERED_COPY.search(name):
            failures.note(f"{name}: no tool keeps a log of this name; restore it to a folder with -o")
        elif len(names) == 1:
            failures.note(f"{name}: it is an earlier version of a log; restore it to a folder with -o")
    for database in sorted(databases):
        failures.note(
            f"{database}: chatmedia never writes into a tool's database; "
            "read its conversations with `chatmedia show`, or restore them to a folder with -o"
        )
    return chosen


def _head(readers: SharedReader, name: str) -> bytes:
    try:
        reader = readers.at(name)
        return head_of(lambda size: reader.read(0, min(size, reader.size()), True))
    except StoreError:
        # If it is one of those that are written, that reports the damage.
        return b""


def _with_needs(
    names: list[str], files: dict[str, _Stored], readers: SharedReader, failures: FailureLog
) -> list[_Stored]:
    """Returns the named files of one folder and all that they need, in the order in which to write them."""
    links = {
        name: file.tool.links(file.within, partial(_head, readers, name)) if file.kind == "log" else Links(())
        for name, file in files.items()
    }
    graph = Graph(links)
    needed = set(graph.needed_by(names))
    for name in sorted(needed):
        for base in graph.missing_bases(name):
            failures.note(
                f"{name}: it begins in the thread {base}, which the archive lacks; collect that too"
            )
    above = {name.rsplit("/", up)[0] for name in needed for up in range(1, name.count("/"))}
    shared = [name for name, file in files.items() if file.kind == "shared"]
    needed.update(name for name in shared if name.rpartition("/")[0] in above)
    # A tool that is running then never finds a log before its base or its sub-agents.
    return [files[name] for name in sorted(needed, key=lambda name: (-name.count("/"), name))]


class _Destination(NamedTuple):
    root: Path
    """Nothing is written outside it."""
    prefix: str
    """The path from there to the tool's folder, with a last `/` unless it is empty."""


def _destination_of(tool: Tool, home: Path, *, use_variables: bool) -> _Destination:
    if use_variables and (moved := moved_path(tool)):
        return _Destination(moved, "")
    paths = usual_paths(tool)
    path = next((each for each in paths if os.path.lexists(home / each)), paths[0])
    # A user's own links are followed, as the tool follows them.
    return _Destination(home / path, "") if use_variables else _Destination(home, f"{path}/")


def _files_at(destination: _Destination, files: list[_Stored]) -> dict[str, Found]:
    """Returns by name what the tool has already, also where it has compressed or moved a log."""
    parts = destination.prefix.split("/")
    if any(is_link(destination.root.joinpath(*parts[:end])) for end in range(1, len(parts))):
        return {}
    folder = Folder(files[0].tool, destination.root / destination.prefix, files[0].folder)
    scan = Scan([folder], lambda _: (file.name for file in files), FailureLog())
    return {file.name: file for file in scan.files}


class _Writer:
    def __init__(self, archive: _core.Archive, overwrite: bool, salvage: bool, progress: Progress) -> None:
        self.files: list[RestoredFile] = []
        self.present: list[Path] = []
        self._restorer = Restorer(archive, overwrite=overwrite, salvage=salvage)
        self._readers = SharedReader(archive)
        self._overwrite = overwrite
        self._progress = progress

    def put(
        self,
        file: _Stored,
        header: dict[str, Any],
        destination: _Destination,
        there: Found | None,
        is_named: bool,
    ) -> Path | None:
        """Restores a file and returns its path, or returns None if the tool has it already."""
        if there and self._may_stay(file, there, is_named):
            self.present.append(Path(there.path))
            os.utime(there.path)
            return None
        destination.root.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
        restored = self._restorer.write(
            header, destination.root, destination.prefix + file.within, self._progress
        )
        os.utime(restored.target)
        self.files.append(restored)
        return restored.target

    def _may_stay(self, file: _Stored, there: Found, is_named: bool) -> bool:
        """Whether the tool's own file serves in place of the stored one."""
        if not is_named and (file.kind == "shared" or not self._overwrite):
            return True
        try:
            with open_content(there.source) as content:
                if compare(self._readers.at(file.name), content) != "rewritten":
                    return True
        except StoreError:
            # Writing reports the damage, and does not replace a file with a damaged copy.
            pass
        if not self._overwrite:
            raise exists_error(Path(there.path), "exists already, with other content")
        return False
