"""The public `extract`."""

from __future__ import annotations

import csv
import os
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING

from .._common.arguments import Readable, StrPath, check_path_or_file
from .._common.compression import refuse_other_compression
from .._common.failures import FailureLog
from .._common.progress import ProgressFunction
from .._common.spreadsheets import as_plain_text
from .._common.targets import check_folder_target, exists_error, staging_in
from .._common.text import one_line
from .._common.warning import warn
from ._arguments import StoreArgument, path_on_disk, store_getter
from ._conversation import Conversation
from ._inventory import Inventory, Occurrence
from ._sources import open_log

if TYPE_CHECKING:
    from ..snapshots import Snapshot

_TABLE = "index.csv"


@dataclass(frozen=True, kw_only=True)
class ExtractReport:
    """What `extract` found and wrote."""

    occurrences: tuple[Occurrence, ...]
    """The rows of the table: each place that holds media, with its file or its error."""
    files: tuple[Path, ...]
    """Each distinct media file."""
    size: int
    """The bytes of those files."""
    table: Path | None
    """None if the source holds no media, and so nothing was written."""
    ok: bool
    """False if the store could not give some media. What only fails the gate does not count."""


def extract(
    source: StrPath | Readable | Snapshot,
    folder: StrPath,
    *,
    store: StoreArgument = None,
    overwrite: bool = False,
    progress: ProgressFunction | None = None,
) -> ExtractReport:
    """Writes the media of a conversation or of any file as files, with `index.csv`, a table of where each stood.

    Each distinct file is written once, and only you can read it. Its name is a number, the start of its SHA-256 and
    the extension of its checked type, so no part of it comes from the log. The media of sub-agents and of a Codex
    thread's other files is written too. The table has a row for each `Occurrence`, but none for a tool's own copy of
    an attachment. In it, control characters are escaped, and `'` precedes what a spreadsheet would take for a formula.

    Args:
        source: A path, a binary file, a `Snapshot` or "archive:NAME". It need not be a transcript.
        folder: It is made if it does not exist. Nothing is written outside it.
        store: The store of a packed, archived or saved source, or a function that opens it when it is needed.
        overwrite: Whether to replace files that exist. A link is replaced, and not the file that it leads to.
        progress: Gets the bytes of media that have been written, and 0, since their total is not known before the end.

    Raises:
        FileExistsError: A name is taken, and `overwrite` is not set. Nothing has been written.
    """
    from ..snapshots import Snapshot

    folder, path, get_store = Path(folder), path_on_disk(source), store_getter(store)
    if not isinstance(source, Snapshot):
        check_path_or_file(source, "source", "read")
    if path:
        refuse_other_compression(path)
    check_folder_target(folder)
    _check_target(folder / _TABLE, path, overwrite)
    if isinstance(source, os.PathLike):
        # A path object is a file, even if its name begins like that of a transcript in the archive.
        source = str(Path(source).absolute())
    opened = source if isinstance(source, Snapshot) else open_log(source, get_store)

    def fill(inventory: Inventory) -> None:
        if isinstance(opened, Snapshot):
            inventory.add_snapshot(opened, get_store)
        else:
            inventory.add_log(opened)

    return _extract(fill, folder, path, overwrite, progress)


def extract_from_all(
    conversations: Iterable[tuple[str, Conversation]], folder: Path, overwrite: bool, failures: FailureLog
) -> ExtractReport:
    """Writes the media of conversations, each of which comes with its source. `failures` has those that do not come."""
    check_folder_target(folder)
    _check_target(folder / _TABLE, None, overwrite)
    report = _extract(
        lambda inventory: inventory.add_conversations(conversations), folder, None, overwrite, None
    )
    for message in failures.messages:
        warn(f"this was not extracted: {message}")
    return replace(report, ok=report.ok and not failures.messages)


def _extract(
    fill: Callable[[Inventory], None],
    folder: Path,
    source: Path | None,
    overwrite: bool,
    progress: ProgressFunction | None,
) -> ExtractReport:
    with staging_in(folder) as staging:
        fill(inventory := Inventory(staging, progress))
        if inventory.rows:
            _write_table(staging / _TABLE, inventory.rows)
            _publish(inventory.files | {_TABLE: staging / _TABLE}, folder, source, overwrite)
    return ExtractReport(
        occurrences=tuple(inventory.rows),
        files=tuple(folder / name for name in inventory.files),
        size=sum({row.file: row.size or 0 for row in inventory.rows if row.file}.values()),
        table=folder / _TABLE if inventory.rows else None,
        ok=inventory.is_complete,
    )


def _check_target(target: Path, source: Path | None, overwrite: bool) -> None:
    if not os.path.lexists(target):
        return
    if source and source.exists() and target.exists() and target.samefile(source):
        raise ValueError(f"{target} is the source itself; name another folder")
    if target.is_dir():
        raise ValueError(f"{target} is a folder; move it away")
    if not overwrite:
        raise exists_error(target, "exists already", "another folder")


def _publish(files: dict[str, Path], folder: Path, source: Path | None, overwrite: bool) -> None:
    """Moves the files into the folder, once every name is known to be free."""
    for name in files:
        _check_target(folder / name, source, overwrite)
    # A rename replaces a link, and never writes through it.
    for name, staged in files.items():
        staged.replace(folder / name)


def _write_table(path: Path, rows: list[Occurrence]) -> None:
    path.touch(0o600)
    # Excel takes a file without a BOM for one in the system's legacy encoding.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.writer(file)
        table.writerow(field.name for field in fields(rows[0]))
        table.writerows(map(_cell, astuple(row)) for row in rows)


def _cell(value: object) -> str:
    return as_plain_text(one_line("" if value is None else value))
