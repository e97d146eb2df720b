"""The calls of a store's archive."""

from __future__ import annotations

import builtins
import os
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, BinaryIO, Literal, TextIO, cast, overload

from ... import _core
from ..._common.arguments import Readable, StrPath, Writable, check_path_or_file
from ..._common.progress import ProgressFunction
from ..._common.warning import warn
from ...errors import StoreError
from ._batch import Batch
from ._lines import Lines
from ._listing import headers_under
from ._names import from_core, named_source, source_of, to_core
from ._reports import AddReport, DeleteReport, RestoreReport
from ._search import Matches, grep

# Each method imports what only it needs, so that a command starts quickly.
if TYPE_CHECKING:
    from ...reports import ArchiveEntry


class Archive:
    """Whole transcripts by name. Their text is compressed together, and their media is the store's.

    A name is a relative path with `/`, of at most 4,096 bytes and with no empty, `.` or `..` part. Bytes of a file's name
    that are not UTF-8 are kept, and appear as in `os.listdir`. An error for a name that the archive lacks is both a
    `StoreError` and a `FileNotFoundError`.
    """

    def __init__(self, core: _core.Archive, folder: Path | None, key: bytes | str | None) -> None:
        self._core = core
        # `add_all` must never remove the store's own files or its key.
        self._folder = folder
        self._key = key

    def add(self, source: StrPath | Readable, name: str | None = None) -> ArchiveEntry:
        """Stores a file, or the content of a gzip or zstd file. The name is by default the file's own.

        If the name exists and the file has grown, only its new end is stored. If it differs in any other way,
        the earlier content stays as `name.~1~`, `name.~2~` and so on.

        A file is decompressed only if its name in the archive drops `.gz`, `.gzip`, `.zst` or `.zstd`, or turns `.tgz` or
        `.tzst` into `.tar`. A stream without a name of its own counts as having had such a suffix.
        """
        check_path_or_file(source, "source", "read")
        named = source_of(source) if name is None else named_source(source, name)
        if isinstance(source, str | os.PathLike):
            # A batch upgrades the store, which a mistyped path must not do.
            Path(source).stat()
        with Batch(self._core) as batch:
            batch.add(named)
            return entry_of(batch.commit_only_source()["header"])

    def add_all(
        self,
        paths: Iterable[StrPath] | StrPath | Readable,
        *,
        name: str | None = None,
        exclude: Iterable[str] = (),
        remove: bool = False,
        older_than: timedelta = timedelta(days=1),
        progress: ProgressFunction | None = None,
    ) -> AddReport:
        """Stores files and whole folders, compressed and synced together. Run again, it stores only what is new.

        An error with one file does not stop the others: see the report's `ok` and `failures`.

        Args:
            paths: Files and folders, or one of them. A binary stream in their place needs a `name`, and is
                stored line by line while it is being written.
            name: The name of the one file, or the prefix for the one folder. By default it is their own.
            exclude: Patterns for files and folders to leave out, as in `fnmatch`. One without `/`, such as "*.tmp",
                matches a name at any depth. One with `/` matches the path within the added folder.
            remove: Whether to remove each original once its copy has been verified.
            older_than: An original that has changed within this time is not removed.
            progress: Gets the bytes that are done and their total, which is 0 for a stream.

        Raises:
            ValueError: The name is not valid, or the arguments do not go together.
        """
        if hasattr(paths, "read"):
            from ._pipe import add_stream

            check_path_or_file(paths, "source", "read")
            if name is None or remove:
                raise ValueError("a stream needs a name, and has no original to remove")
            self._check_name(name)
            return add_stream(self._core, cast(Readable, paths), name, progress)

        from ._archiver import add_files

        listed = [paths] if isinstance(paths, str | os.PathLike) else builtins.list(paths)
        if "" in listed:
            raise ValueError("a path is empty; write . for the current folder")
        if older_than < timedelta():
            raise ValueError("older_than is negative; give timedelta() to remove originals of any age")
        if name is not None:
            if len(listed) > 1:
                raise ValueError("name is that of one file or folder; add the others in another call")
            if listed and Path(listed[0]).is_dir():
                name = name.rstrip("/")
            self._check_name(name)
        return add_files(
            self._core,
            map(Path, listed),
            name=name,
            exclude=[exclude] if isinstance(exclude, str) else exclude,
            remove_older_than=older_than if remove else None,
            store_folder=self._folder,
            key=self._key,
            progress=progress,
        )

    def restore(
        self,
        prefix: str,
        folder: StrPath,
        *,
        overwrite: bool = False,
        salvage: bool = False,
        progress: ProgressFunction | None = None,
    ) -> RestoreReport:
        """Writes each transcript whose name starts with `prefix` to `folder/name`, with its time and permissions.

        A file appears whole or not at all, and the folders that this makes are private. An error with one
        transcript does not stop the others: see the report's `ok` and `failures`.

        Args:
            overwrite: Whether to replace files that exist. A log that has grown since it was added, or that is
                still being written, is never replaced.
            salvage: Whether to write a damaged transcript too, as `salvage` does.
            progress: Gets the bytes that are done and their total.

        Raises:
            StoreError: No name starts with `prefix`. It is also a `FileNotFoundError`.
        """
        from ._restore import restore

        return restore(
            self._core, prefix, Path(folder), overwrite=overwrite, salvage=salvage, progress=progress
        )

    def salvage(self, name: str, target: Writable) -> tuple[tuple[int, int], ...]:
        """Writes all that is left of a transcript to a binary file. Returns the start and end of each lost range.

        Every other byte is the original's, at its own offset. A blank file stands for lost media, and question
        marks for lost text.
        """
        check_path_or_file(target, "target", "write")
        return tuple(self._core.reader(to_core(name)).salvage(target, None))

    def grep(
        self, pattern: str, prefix: str = "", *, ignore_case: bool = False, fixed: bool = False
    ) -> Matches:
        """Returns an iterator of a `LineMatch` for each line that matches, in the transcripts under `prefix`.

        The pattern has the syntax of Rust's `regex` crate or, with `fixed`, is plain text. Media is not searched.
        A transcript that cannot be read is left out, with a warning.

        Raises:
            ValueError: The pattern is not valid.
            StoreError: No name starts with `prefix`. It is also a `FileNotFoundError`.
        """
        return grep(self._core, pattern, prefix, ignore_case=ignore_case, fixed=fixed)

    @overload
    def open(
        self,
        name: str,
        mode: Literal["rb", "wb", "xb", "ab"] = "rb",
        *,
        encoding: str | None = "utf-8",
        pointers: bool = False,
    ) -> BinaryIO: ...

    @overload
    def open(
        self,
        name: str,
        mode: Literal["r", "w", "x", "a", "rt", "wt", "xt", "at"],
        *,
        encoding: str | None = "utf-8",
        errors: str | None = None,
        newline: str | None = None,
        pointers: bool = False,
    ) -> TextIO: ...

    @overload
    def open(
        self,
        name: str,
        mode: str,
        *,
        encoding: str | None = "utf-8",
        errors: str | None = None,
        newline: str | None = None,
        pointers: bool = False,
    ) -> IO[Any]: ...

    def open(
        self,
        name: str,
        mode: str = "rb",
        *,
        encoding: str | None = "utf-8",
        errors: str | None = None,
        newline: str | None = None,
        pointers: bool = False,
    ) -> IO[Any]:
        """Opens a transcript as Python's `open` does a file.

        With "r" the file can seek, and at its end it sees what has been appended since.

        With "w" and "x" the transcript appears whole on `close`, and what the name held is kept as by `add`. Nothing is
        stored if the `with` block raises, or if the file is never closed, which gives a warning.

        With "a", what `flush` has returned for is stored, and others can read it. What was written is also stored if
        the block raises or the file is dropped.

        After an error or Ctrl-C within `write` or `flush`, the file refuses further writes, so that no gap goes
        unnoticed; open it again. A forked child cannot write to its parent's file.

        With `pointers`, it reads the packed text that the transcript has now, and no media file.

        Raises:
            ConflictError: Someone else is appending to it or, with "x", it exists. The second is also a
                `FileExistsError`.
        """
        from ._files import open_transcript

        return open_transcript(self._core, name, mode, encoding or "utf-8", errors, newline, pointers)

    def lines(self, name: str, *, pointers: bool = False) -> Lines:
        """The lines that the transcript has now, each with its `\\n`. They are read only when they are used.

        With `pointers` they are packed text, which `unpack` restores, and no media file is read. Base64 that is wrapped
        over several lines then counts as part of one line.

        A loop is much faster than indexing each line, and `write_to` of the sequence or a slice is faster still.
        """
        reader = self._core.reader(to_core(name))
        return Lines(reader, pointers, range(reader.line_count(pointers)), reader.size())

    def list(self, prefix: str = "") -> builtins.list[ArchiveEntry]:
        """The transcripts whose names start with `prefix`, by name. A damaged one is left out, with a warning."""
        return [entry_of(header) for header in headers_under(self._core, prefix, warn)]

    def find(self, name: str) -> ArchiveEntry | None:
        """Returns the entry of one transcript without listing the others, or None if there is none of that name."""
        import json

        try:
            header = self._core.header(to_core(name))
        except ValueError:
            # No transcript can have such a name.
            return None
        return None if header is None else entry_of(json.loads(header))

    def delete(self, name: str) -> None:
        """Removes a transcript. Its text and its media stay in the store until `prune`."""
        self._core.delete(to_core(name))

    def delete_all(
        self, names: Iterable[str] | str, *, older_than: timedelta | None = None, dry_run: bool = False
    ) -> DeleteReport:
        """Removes transcripts with their numbered copies. An error with one does not stop the others.

        Args:
            names: Each is a transcript's name, a folder, or the start of names followed by `*`.
            older_than: Only those that have not changed for this long are removed, and `collect` does not store them
                again while they stay as they are. A name is then also taken as the start of names.
        """
        from ._deletion import delete_all

        return delete_all(self._core, [names] if isinstance(names, str) else names, older_than, dry_run)

    def _check_name(self, name: str) -> None:
        """Raises `ValueError` for a name that no transcript can have."""
        # Damage is reported by the write that meets it.
        with suppress(StoreError):
            self._core.header(to_core(name))


def entry_of(header: dict[str, Any]) -> ArchiveEntry:
    from ...reports import ArchiveEntry

    return ArchiveEntry._of(from_core(header["name"]), header)
