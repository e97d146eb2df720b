"""The catalog's file: SQLite with each page encrypted and authenticated, so that damage never gives a wrong answer."""

from __future__ import annotations

import hashlib
import os
import time
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import sqlcipher3

from .. import _core
from .._common.warning import warn
from ..errors import StoreError
from ..store._cache_folder import catalogs_folder
from ._schema import TABLES
from ._sources import Scope

T = TypeVar("T")
Connection: TypeAlias = Any

_BUSY_SECONDS = 60
_UNUSED_SECONDS = 30 * 24 * 3600
# Logs on disk are not encrypted, so their catalog's key is no secret.
_PUBLIC_KEY = "0" * 64
_SETTINGS = (
    "cipher_log_level = NONE",
    "cipher_hmac_algorithm = HMAC_SHA256",
    "cache_size = -24000",
    "secure_delete = ON",
)


class Database:
    """The catalog's file for one scope. It is temporary if the scope has a pipe, or no cache folder can be made."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._temporary: tuple[Path, str] | None = None

    def run(self, job: Callable[[Connection], T], update: Callable[[Connection], object]) -> T:
        """Runs `update` while no other process does, and then `job`. A damaged file is made anew."""
        path, key = self._place()
        try:
            return self._run(path, key, job, update)
        except sqlcipher3.Error as error:
            _refuse_unless_damage(error, path)
        with _locked(path):
            _remove(path)
        try:
            return self._run(path, key, job, update)
        except sqlcipher3.Error as error:
            raise _failure(error, path) from None

    def _run(
        self,
        path: Path,
        key: str,
        job: Callable[[Connection], T],
        update: Callable[[Connection], object],
    ) -> T:
        with _locked(path):
            if not path.exists():
                _remove_stale(path)
                path.touch(0o600)
            connection = sqlcipher3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
            try:
                for setting in (f"key = \"x'{key}'\"", *_SETTINGS):
                    connection.execute(f"PRAGMA {setting}")
                if not connection.execute("PRAGMA user_version").fetchone()[0]:
                    connection.executescript(
                        f"PRAGMA auto_vacuum = FULL; BEGIN; {TABLES} PRAGMA user_version = 1; COMMIT"
                    )
                update(connection)
            except BaseException:
                connection.close()
                raise
        with closing(connection):
            return job(connection)

    def _place(self) -> tuple[Path, str]:
        """Returns the file and its key. Its name changes with the readers, and with each erasure."""
        scope, location, key, version = self._scope, None, _PUBLIC_KEY, _readers_version()
        if scope.is_in_store:
            store = scope.get_store()._core
            location, key = store.location, store.cache_key()
            version += "".join(name for name, _ in store.stamps("erased")).encode()
        folder = catalogs_folder(location)
        if not (self._temporary or scope.streams):
            try:
                folder.mkdir(0o700, parents=True, exist_ok=True)
            except OSError as error:
                warn(f"the catalog is not kept, since {folder} cannot be made: {error.strerror}")
            else:
                # With the key in the name, nobody else can test a guess at the selection.
                return folder / f"{_short(key.encode() + scope.identity())}-{_short(version)}.db", key
        if not self._temporary:
            import shutil
            import tempfile

            self._temporary = Path(tempfile.mkdtemp(prefix="chatmedia-")), os.urandom(32).hex()
            weakref.finalize(self, shutil.rmtree, self._temporary[0], ignore_errors=True)
        return self._temporary[0] / f"catalog-{_short(version)}.db", self._temporary[1]


def _short(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@cache
def _readers_version() -> bytes:
    """Returns a checksum of the code that decides what the catalog holds."""
    package, checksum = Path(__file__).parents[1], 0
    for folder in ("catalog", "transcripts", "transcripts/readers"):
        for path in sorted((package / folder).glob("*.py")):
            checksum = zlib.crc32(path.read_bytes(), checksum)
    return f"{_core.VERSION} {checksum}".encode()


def _lock_of(path: Path) -> Path:
    return path.with_name(f"{path.name.partition('-')[0]}.lock")


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Holds SQLite's lock on an empty file. It waits in short steps, so that Ctrl-C is answered."""
    lock = _lock_of(path)
    # Opening the file would release the locks that other threads hold on it.
    with suppress(OSError):
        os.utime(lock)
    with closing(sqlcipher3.connect(lock, timeout=0.05, isolation_level=None)) as connection:
        while True:
            try:
                connection.execute("BEGIN EXCLUSIVE")
                break
            except sqlcipher3.DatabaseError as error:
                if "not a database" in str(error):
                    os.truncate(lock, 0)
                elif "locked" not in str(error):
                    raise
        yield


def _remove(path: Path) -> None:
    for each in (path, path.with_name(f"{path.name}-journal")):
        with suppress(OSError):
            each.unlink()


def _remove_stale(path: Path) -> None:
    """Removes the earlier versions of this catalog, and any other that has not been used for a month."""
    _remove(path)
    for other in path.parent.glob(f"{_lock_of(path).stem}-*.db"):
        _remove(other)
    for other in catalogs_folder(None).parent.glob("*/*.db"):
        with suppress(OSError):
            if time.time() - _lock_of(other).stat().st_mtime > _UNUSED_SECONDS:
                _remove(other)
                _lock_of(other).unlink()


def _refuse_unless_damage(error: Exception, path: Path) -> None:
    if any(cause in str(error) for cause in ("locked", "is full")):
        raise _failure(error, path) from None


def _failure(error: Exception, path: Path) -> StoreError:
    return StoreError(f"the catalog {path} cannot be used: {error}; it is only a cache, and may be deleted")
