"""What a catalog covers: archived logs, saved conversations, files and streams, and which of them have changed."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from .._common.arguments import Readable, StrPath, printable
from .._common.failures import FAILURES, describe
from ..errors import StoreError
from ..store._folders import files_below, is_store
from ..store.archive._names import from_core
from ..transcripts._arguments import ARCHIVE

if TYPE_CHECKING:
    from .. import _core
    from ..snapshots import Snapshot
    from ..transcripts._arguments import StoreGetter

Selected: TypeAlias = "StrPath | Readable | Snapshot"
SourceKind: TypeAlias = Literal["archived", "saved", "file", "stream"]

_TRANSCRIPTS, _SNAPSHOTS = "archive/", "snapshots/"


class Source(NamedTuple):
    """A log or a saved conversation, as it was when it was listed."""

    key: str
    """Its file in the store, its path, or a stream's name."""
    kind: SourceKind
    address: str
    """As `show` takes it: "archive:NAME", a path, or a saved conversation's id."""
    root: str | None = None
    """The folder that it was found in, outside which its reader opens nothing."""
    version: str | None = None
    """It changes with the content. Its first word stays the same while a log only grows."""
    size: int | None = None
    modified: int = 0
    error: str | None = None


class Scope:
    """The sources that a catalog covers. A selection of None is the whole store."""

    def __init__(self, selection: Iterable[Selected] | None, get_store: StoreGetter) -> None:
        self.get_store = get_store
        self.streams: dict[str, _core.LogFile | None] = {}
        """A pipe can be read only once, so its content is kept."""
        self._is_whole_store = selection is None
        self._names: list[str] = [""] if selection is None else []
        self._ids: list[str] = []
        self._folders: list[str] = []
        self._files: list[str] = []
        for each in selection or ():
            self._add(each)

    def _add(self, source: Selected) -> None:
        if isinstance(source, str) and source.startswith(ARCHIVE):
            name = source.removeprefix(ARCHIVE).rstrip("/")
            archive = self.get_store().archive
            if name and not (archive.find(name) or archive.list(f"{name}/")):
                raise StoreError(f"{source} is not in the archive; `chatmedia archive ls` lists what is")
            self._names.append(name)
        elif not isinstance(source, str | os.PathLike):
            if hasattr(source, "read"):
                self._add_stream(source, "standard input")
            elif hasattr(source, "revision"):
                self._ids.append(source.id)
            else:
                raise TypeError(f"a catalog takes a store or the paths of logs, not {type(source).__name__}")
        elif (path := Path(os.path.abspath(os.path.expanduser(source)))).is_dir():  # noqa: PTH100, PTH111
            if is_store(path):
                raise ValueError(f"{source} is a store; give it as the store, not as a source")
            self._folders.append(str(path))
        elif path.is_file():
            self._files.append(str(path))
        else:
            self._add_stream(path, printable(source))

    def _add_stream(self, stream: Readable | Path, name: str) -> None:
        from ..transcripts._sources import open_log

        self.streams[name] = open_log(stream, self.get_store).file

    @property
    def is_in_store(self) -> bool:
        return bool(self._names or self._ids)

    @property
    def is_one_log(self) -> bool:
        named = [*self._names, *self._ids, *self._folders, *self._files, *self.streams]
        if len(named) != 1 or self._folders or named == [""]:
            return False
        return not self._names or self.get_store().archive.find(named[0]) is not None

    def identity(self) -> bytes:
        """Returns what tells this selection from any other of the same store."""
        return ascii(list(map(sorted, (self._names, self._ids, self._folders, self._files)))).encode()

    def stamps(
        self, on_error: Callable[[OSError], object], *, any_file: bool = False
    ) -> dict[str, str | None]:
        """Returns the key of each source, with a text that changes when it does, or None if that cannot be told.

        Without `any_file`, a folder gives only the files that are named like logs.
        """
        stamps: dict[str, str | None] = dict.fromkeys(self.streams, "read")
        if self._names:
            stamps.update(self.get_store()._core.stamps("archive"))
        if self._is_whole_store or self._ids:
            saved = self.get_store()._core.stamps("snapshots")
            stamps.update(each for each in saved if self._is_whole_store or _id_of(each[0]) in self._ids)
        for path in self._paths(on_error, any_file):
            try:
                stamps[path] = _stamp_of(path)
            except OSError as error:
                on_error(error)
        return stamps

    def current(self, source: Source) -> Source | None:
        """Returns a source as it is now, or None if it has gone."""
        try:
            stamp = _stamp_of(source.key) if source.kind == "file" else None
        except FileNotFoundError:
            return None
        return next(self.sources({source.key: stamp}), None)

    def _paths(self, on_error: Callable[[OSError], object], any_file: bool) -> Iterator[str]:
        yield from self._files
        for folder in self._folders:
            from ..transcripts._folder import is_named_like_log

            yield from (
                str(path)
                for path in files_below(Path(folder), on_error)
                if any_file or is_named_like_log(path.name)
            )

    def sources(self, stamps: dict[str, str | None]) -> Iterator[Source]:
        """Yields the sources of these keys. One without a version is not to be read."""
        if transcripts := [key for key in stamps if key.startswith(_TRANSCRIPTS)]:
            headers, unreadable = self.get_store()._core.archive.headers(transcripts)
            yield from (self._archived(key, header) for key, header in json.loads(headers))
            yield from (Source(key, "archived", key, error=cause) for key, cause in unreadable)
        for key, stamp in stamps.items():
            if key in self.streams:
                file = self.streams[key]
                yield Source(
                    key, "stream", key, None, "read", file.size if file else 0, time.time_ns() // 1000
                )
            elif key.startswith(_SNAPSHOTS):
                yield from self._saved(key, stamp)
            elif not key.startswith(_TRANSCRIPTS) and stamp:
                roots = (each for each in self._folders if key.startswith(os.path.join(each, "")))  # noqa: PTH118
                _, size, modified, _ = map(int, stamp.split())
                yield Source(key, "file", key, min(roots, default=None), stamp, size, _time(modified))

    def _archived(self, key: str, header: dict[str, Any]) -> Source:
        name = from_core(header["name"])
        folders = [each for each in self._names if not each or name.startswith(f"{each}/")]
        version = f"{header['id']} {header['size']}" if folders or name in self._names else None
        root = ARCHIVE + min(folders) if folders else None
        return Source(
            key, "archived", ARCHIVE + name, root, version, header["size"], _time(header["modified"])
        )

    def _saved(self, key: str, stamp: str | None) -> Iterator[Source]:
        try:
            revision = self.get_store()._core.revision(_id_of(key))
        except FAILURES as error:
            yield Source(key, "saved", _id_of(key), error=str(describe(error)))
        else:
            # A snapshot may be edited by hand, which leaves its revision as it was.
            yield from [Source(key, "saved", _id_of(key), version=f"{revision} {stamp}")] if revision else ()


def _stamp_of(path: str) -> str:
    status = os.stat(path)  # noqa: PTH116 (a folder may have many thousands)
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _id_of(key: str) -> str:
    return key.removeprefix(_SNAPSHOTS).removesuffix(".json")


def _time(nanoseconds: int) -> int:
    return min(max(nanoseconds, 0), sys.maxsize) // 1000
