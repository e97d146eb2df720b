"""Finds the user's files in a folder, and leaves out those that belong to a store or to Git."""

import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

_HASHES = ("sha256", "blake3")
_STORE_FOLDERS = ("tmp", "media", "text", "archive", "snapshots", "pins")


def files_below(
    folder: Path,
    on_error: Callable[[OSError], object],
    *,
    linked_files: bool = False,
    on_skip: Callable[[Path, str], object] | None = None,
    is_excluded: Callable[[Path], bool] | None = None,
) -> Iterator[Path]:
    """Yields regular files in a fixed order. It skips stores, `.git`, our temporary files and, by default, links.

    `on_skip` gets each of these with the reason, but not what `is_excluded` leaves out.
    """

    def is_wanted(path: Path, reason_to_skip: Callable[[Path], str | None]) -> bool:
        if is_excluded and is_excluded(path):
            return False
        try:
            reason = reason_to_skip(path)
        except FileNotFoundError:
            return False
        except OSError as error:
            # A folder may allow its names to be listed, but not its files to be reached.
            on_error(error)
            return False
        if reason and on_skip:
            on_skip(path, reason)
        return not reason

    if is_in_a_store(folder):
        return
    reason_to_skip_file = partial(_reason_to_skip_file, linked_files=linked_files)
    for parent, folders, names in os.walk(folder, onerror=on_error):
        if "store.json" in names and is_store(Path(parent)):
            if on_skip:
                on_skip(Path(parent), "it is a store")
            folders.clear()
            continue
        folders[:] = [
            name for name in sorted(folders) if is_wanted(Path(parent, name), _reason_to_skip_folder)
        ]
        for name in sorted(names):
            if is_wanted(path := Path(parent, name), reason_to_skip_file):
                yield path


def _reason_to_skip_folder(folder: Path) -> str | None:
    if folder.name == ".git":
        return "it belongs to Git"
    return "it is a link" if is_link(folder) else None


def _reason_to_skip_file(path: Path, *, linked_files: bool) -> str | None:
    mode = path.stat(follow_symlinks=linked_files).st_mode
    if not stat.S_ISREG(mode):
        return "it is a link" if stat.S_ISLNK(mode) else "it is not a regular file"
    return "it is a temporary file of chatmedia" if path.name.startswith(".chatmedia-") else None


class StoreFolders:
    """The folders of some stores, wherever a link or a mount has put them."""

    def __init__(self) -> None:
        self._identities: set[object] = set()
        self._answers: dict[Path, Path | None] = {}

    def add(self, store: Path) -> None:
        with suppress(OSError):
            self._identities.update(_identity(path) for path in [store, *store.iterdir()] if _is_folder(path))
        self._answers.clear()

    def folder_of(self, file: Path) -> Path | None:
        """Returns the store's folder that a file lies in, if it does."""
        if (parent := file.parent) not in self._answers:
            resolved = parent.resolve()
            above = (resolved, *resolved.parents)
            self._answers[parent] = next(
                (each for each in above if _identity(each) in self._identities), None
            )
        return self._answers[parent]


def _identity(folder: Path) -> object:
    try:
        status = folder.stat()
    except OSError:
        return folder
    # A file system that does not number its files gives them all zero.
    return (status.st_dev, status.st_ino) if status.st_ino else folder.resolve()


def is_in_a_store(path: Path) -> bool:
    return any(is_store(folder) for folder in path.resolve().parents)


def is_store(folder: Path) -> bool:
    """Whether a folder is a store, also one that this version cannot open or whose `store.json` is damaged."""
    import json

    path = folder / "store.json"
    try:
        if not path.is_file():
            return False
    except OSError:
        return False
    try:
        with path.open("rb") as file:
            config = json.loads(file.read(1 << 16))
    except (OSError, ValueError, RecursionError):
        return _has_store_folders(folder)
    if not isinstance(config, dict):
        return False
    if isinstance(config.get("version"), int) and config.get("hash") in _HASHES:
        return True
    # One flipped bit changes the member's name or its value, but not both.
    names_a_hash = "hash" in config or any(value in _HASHES for value in config.values())
    return names_a_hash and _has_store_folders(folder)


def _has_store_folders(folder: Path) -> bool:
    return any(_is_folder(folder / name) for name in _STORE_FOLDERS)


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (`Path.is_dir` raises where it may not look)


def is_link(path: Path) -> bool:
    return path.is_symlink() or _is_junction(path)


def _is_junction(folder: Path) -> bool:
    """Whether the folder is a junction.

    A junction is Windows's other kind of link to a folder. `os.walk` would follow it.
    """
    if sys.platform != "win32":
        return False
    try:
        return folder.lstat().st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT
    except OSError:
        # `os.walk` reports the error when it tries to enter the folder.
        return False
