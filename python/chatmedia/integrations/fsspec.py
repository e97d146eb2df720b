"""A store's archive as an fsspec file system, for addresses such as `chatmedia://logs/monday.jsonl`."""

import errno
import io
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

from .._common.arguments import StrPath
from .._common.extras import missing_extra
from ..errors import ConfigError
from ..reports import ArchiveEntry
from ..store import FileStore, ObjectStore, default_key_file, default_place, open_store
from ..store.archive import Archive
from ._fsspec_files import SizedReader, WholeWriter

try:
    from fsspec.spec import AbstractBufferedFile, AbstractFileSystem
except ModuleNotFoundError as error:
    raise missing_extra("ArchiveFileSystem", "fsspec", error) from error

__all__ = ["ArchiveFileSystem"]

_Info = dict[str, Any]
_Opener = Callable[..., FileStore | ObjectStore]


class ArchiveFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """The archive as a file system, in which each transcript is a file. fsspec finds it without an import.

    - A folder exists as long as a name lies in it. An empty one from `mkdir` exists only for this object, which is
      enough for DuckDB's `PARTITION_BY`. A file's `info` has `size`, `lines`, `mtime` and `revision`.
    - `ls`, `find`, `walk` and `glob` each list the archive, and so does `exists` for a name that is no file.
    - A range reads only what it needs. `tail`, `read_block` and `blockcache::` work too.
    - It writes with the modes "w", "x" and "a", and with `put`, `cp`, `mv` and `rm`, but has no transactions. With "w"
      and "x", a `with` block that raises stores nothing.
    - It can be pickled, and then opens the same store in another process.

    Args:
        store: A store, its folder or its s3:// address. By default it is the command's, with the key that
            $CHATMEDIA_KEY_FILE names. The first write makes a store that does not exist.
        key: The key for a folder or an address. A pickled file system holds it.
        pointers: Whether to read each media file as its pointer, which `store.get` takes. Such a file system
            cannot write, and its listings have None for a file's size. A seek reads the text before its place, and
            `info` all of it. Media under about 16 KiB keeps its base64, which `store.get` takes too.
    """

    protocol = "chatmedia"
    # fsspec would tell stores apart by their reprs, which leave out the key and the endpoint.
    cachable = False

    def __init__(
        self,
        store: FileStore | ObjectStore | StrPath | None = None,
        *,
        key: bytes | str | None = None,
        pointers: bool = False,
    ) -> None:
        super().__init__()
        self._pointers = pointers
        # Measuring packed text means reading it, so each name's size is kept with its revision.
        self._packed_sizes: dict[str, tuple[str, int]] = {}
        # The archive has no empty folders, but a program that has made one expects to find it.
        self._made_folders: set[str] = set()
        self._store: FileStore | ObjectStore | _Opener
        if not isinstance(store, FileStore | ObjectStore):
            self._store = _opener(store, key)
        elif key is None:
            self._store = store
        else:
            raise ConfigError("a store that is open has its key already; leave key out")

    def __reduce__(self) -> tuple[Any, ...]:
        # The store goes along, since another process may have another default and working directory.
        return *super().__reduce__(), {"_store": self._store}

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        stripped = super()._strip_protocol(path)
        return stripped if isinstance(stripped, list) else stripped.lstrip("/")

    def _archive(self, *, to_write: bool = False) -> Archive:
        if to_write and self._pointers:
            raise PermissionError("a file system with pointers=True only reads; write with another")
        if callable(self._store):
            self._store = self._store(create=to_write)
        return self._store.archive

    def _file_info(self, entry: ArchiveEntry) -> _Info:
        size, lines = (None, None) if self._pointers else (entry.size, entry.lines)
        return {"name": entry.name, "type": "file", "size": size, "lines": lines, "mtime": entry.modified}

    def _tree(self, folder: str) -> dict[str, list[_Info]]:
        """What lies directly in the folder, and in each one below it. It takes one listing of the archive."""
        tree: dict[str, list[_Info]] = defaultdict(list)
        prefix = f"{folder}/" if folder else ""
        infos = [self._file_info(entry) for entry in self._archive().list(prefix)]
        infos += [_folder_info(name) for name in sorted(self._made_folders) if name.startswith(prefix)]
        for info in infos:
            if info["type"] == "directory":
                if info["name"] in tree:
                    continue
                tree[info["name"]] = []
            while info["name"] != folder:
                parent = info["name"].rpartition("/")[0]
                is_known = parent in tree
                tree[parent].append(info)
                if is_known:
                    break
                info = _folder_info(parent)
        return dict(tree)

    def ls(
        self, path: str, detail: bool = True, *, _tree: Mapping[str, list[_Info]] | None = None, **kwargs: Any
    ) -> list[_Info] | list[str]:
        name = self._strip_protocol(path)
        infos = (self._tree(name) if _tree is None else _tree).get(name, [])
        if name and not infos and name not in self._made_folders:
            if not (entry := self._archive().find(name)):
                raise _not_found(name)
            infos = [self._file_info(entry)]
        infos = sorted(infos, key=lambda info: info["name"])
        return infos if detail else [info["name"] for info in infos]

    def walk(self, path: str, *args: Any, **kwargs: Any) -> Iterator[Any]:
        # The inherited method hands this on to `ls` and to itself, so that no folder is listed again.
        if "_tree" not in kwargs:
            kwargs["_tree"] = self._tree(self._strip_protocol(path))
        yield from super().walk(path, *args, **kwargs)

    def find(
        self,
        path: str,
        maxdepth: int | None = None,
        withdirs: bool = False,
        detail: bool = False,
        **kwargs: Any,
    ) -> dict[str, _Info] | list[str]:
        name = self._strip_protocol(path)
        tree = self._tree(name)
        infos = [_folder_info(name)] if withdirs and name and (tree or name in self._made_folders) else []
        for _, folders, files in self.walk(name, maxdepth, detail=True, _tree=tree):
            # Where a file and a folder have one name, the file comes last and stays.
            infos += [*folders.values(), *files.values()] if withdirs else files.values()
        found = {info["name"]: info for info in sorted(infos, key=lambda info: info["name"])}
        return found if detail else list(found)

    def info(self, path: str, **kwargs: Any) -> _Info:
        name = self._strip_protocol(path)
        if entry := self._archive().find(name):
            info = self._file_info(entry) | {"revision": entry.revision}
            return info | {"size": self._packed_size(name, entry.revision)} if self._pointers else info
        if self._is_folder(name):
            return _folder_info(name)
        raise _not_found(name)

    def _packed_size(self, name: str, revision: str) -> int:
        known = self._packed_sizes.get(name)
        if not known or known[0] != revision:
            with self._open(name) as file:
                known = self._packed_sizes[name] = revision, file.seek(0, os.SEEK_END)
        return known[1]

    def _is_folder(self, name: str) -> bool:
        return not name or name in self._made_folders or bool(self._archive().list(f"{name}/"))

    def mkdir(self, path: str, create_parents: bool = True, **kwargs: Any) -> None:
        self.makedirs(path, exist_ok=True)

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        self._archive(to_write=True)
        parts = self._strip_protocol(path).split("/")
        self._made_folders.update("/".join(parts[:end]) for end in range(1, len(parts) + 1) if parts[0])

    def rmdir(self, path: str) -> None:
        name = self._strip_protocol(path)
        if self._tree(name):
            raise OSError(errno.ENOTEMPTY, "the folder is not empty; use rm with recursive=True", name)
        self._made_folders.discard(name)

    # The inherited versions of these three would take a wrong key or a failed request for an absent file.
    def exists(self, path: str, **kwargs: Any) -> bool:
        return self.isfile(path) or self._is_folder(self._strip_protocol(path))

    def isfile(self, path: str) -> bool:
        return self._archive().find(self._strip_protocol(path)) is not None

    def isdir(self, path: str) -> bool:
        return not self.isfile(path) and self._is_folder(self._strip_protocol(path))

    def modified(self, path: str) -> datetime:
        name = self._strip_protocol(path)
        if not (entry := self._archive().find(name)):
            raise _not_found(name)
        return entry.modified

    def _open(self, path: str, mode: str = "rb", *, autocommit: bool = True, **kwargs: Any) -> IO[bytes]:
        name = self._strip_protocol(path)
        if mode == "rb" and kwargs.get("cache_type"):
            options = {key: kwargs.get(key) for key in ("block_size", "cache_type", "cache_options", "size")}
            return cast(IO[bytes], _CachedFile(self, name, **options))
        if mode == "rb":
            buffered = cast(io.BufferedReader, self._archive().open(name, "rb", pointers=self._pointers))
            return SizedReader(buffered.detach())
        if not autocommit:
            raise NotImplementedError("the archive commits each file by itself; write outside a transaction")
        file = self._archive(to_write=True).open(name, mode)
        return file if mode == "ab" else cast(IO[bytes], WholeWriter(file))

    def cat_file(self, path: str, start: int | None = None, end: int | None = None, **kwargs: Any) -> bytes:
        with self._open(path) as file:
            if (start or 0) < 0 or (end or 0) < 0:
                start, end, _ = slice(start, end).indices(file.seek(0, os.SEEK_END))
            file.seek(start or 0)
            if end is None:
                return file.read()
            # A buffered read allocates all that it is asked for, and the end may lie far past the file's.
            content = io.BytesIO()
            while block := file.read(min(max(end - file.tell(), 0), self.blocksize)):
                content.write(block)
            return content.getvalue()

    def pipe_file(self, path: str, value: bytes, mode: str = "overwrite", **kwargs: Any) -> None:
        with self.open(path, "xb" if mode == "create" else "wb") as file:
            file.write(value)

    def put(self, *args: Any, **kwargs: Any) -> None:
        # The inherited method looks at the target first, so a new store must be there by then.
        self._archive(to_write=True)
        super().put(*args, **kwargs)

    def cp_file(self, path1: str, path2: str, **kwargs: Any) -> None:
        if self.isdir(path1):
            return
        # A move would go on to delete the only copy.
        if self._strip_protocol(path1) == self._strip_protocol(path2):
            raise shutil.SameFileError(f"{path1!r} and {path2!r} are the same transcript; give another name")
        with self._open(path1) as source, self.open(path2, "wb") as target:
            shutil.copyfileobj(source, target, self.blocksize)

    def rm_file(self, path: str) -> None:
        self._archive(to_write=True).delete(self._strip_protocol(path))

    def rm(self, path: str | list[str], recursive: bool = False, maxdepth: int | None = None) -> None:
        names = self.expand_path(path, recursive=recursive, maxdepth=maxdepth)
        if not recursive:
            for name in names:
                self.rm_file(name)
            return
        # The folders among the names go with their last file.
        self._made_folders.difference_update(names)
        for name in filter(None, names):
            with suppress(FileNotFoundError):
                self.rm_file(name)


class _CachedFile(AbstractBufferedFile):  # type: ignore[misc]
    """A file that reads through one of fsspec's caches, as `blockcache::` needs."""

    def _fetch_range(self, start: int, end: int) -> bytes:
        return bytes(self.fs.cat_file(self.path, start, end))


def _opener(place: StrPath | None, key: bytes | str | None) -> _Opener:
    if place is None:
        place = default_place()
        if key is None and (key_file := default_key_file()):
            # A pickle then holds the key's path, and not the key.
            return partial(open_store, _absolute(place), key_file=key_file.absolute())
    if not isinstance(place, str | os.PathLike):
        raise TypeError(f"store is a store, a folder or an s3:// address, not {type(place).__name__}")
    return partial(open_store, _absolute(place), key=key.hex() if isinstance(key, bytes) else key)


def _absolute(place: StrPath) -> str:
    return os.fspath(place) if "://" in os.fspath(place) else str(Path(place).expanduser().absolute())


def _folder_info(name: str) -> _Info:
    return {"name": name, "type": "directory", "size": 0}


def _not_found(name: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, "the archive has no such transcript; `ls` lists them", name)
