"""Remembers which logs the store was found to hold, so that a run with nothing new reads neither them nor the store.

A receipt is a hash of a transcript's revision and of the state of its source, so it fits no other transcript. All
receipts lapse once a file of text or media that was there when they were made has changed or gone.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b
from typing import TYPE_CHECKING

from ..._common.failures import FAILURES
from ._scan import version_of

if TYPE_CHECKING:
    from ...store import FileStore, ObjectStore

_SIZE = 16
_REVISION_SIZE = 4
# It stands between the hashes of the store's files and the receipts.
_SEPARATOR = bytes(_SIZE)


class Receipts:
    def __init__(self, store: FileStore | ObjectStore | None, subject: str) -> None:
        """`subject` tells apart those who collect into one store. Without a store, there are no receipts."""
        self._store = store
        self._subject = f"collected {subject}"
        self._files: set[bytes] = set()
        self._earlier: set[bytes] = set()
        self._current: set[bytes] = set()
        if store is not None:
            with suppress(*FAILURES):
                self._files = _list_files(store)
                self._load(store._core.read_hint(self._subject) or b"")

    def _load(self, content: bytes) -> None:
        body, checksum = content[:-_SIZE], content[-_SIZE:]
        if checksum == blake2b(body, digest_size=_SIZE).digest():
            hashes = [body[start : start + _SIZE] for start in range(0, len(body), _SIZE)]
            middle = hashes.index(_SEPARATOR)
            if self._files.issuperset(hashes[:middle]):
                self._earlier = set(hashes[middle + 1 :])

    def __bool__(self) -> bool:
        return bool(self._earlier)

    def confirm(self, revision: str, version: str) -> bool:
        """Whether that revision is known to be whole, and to hold that version of its source."""
        if (receipt := self._receipt(revision, version)) not in self._earlier:
            return False
        self._current.add(receipt)
        return True

    def add(self, revision: str, version: str) -> None:
        self._current.add(self._receipt(revision, version))

    def keep_all_of(self, revisions: Iterable[str]) -> None:
        """Keeps every receipt of those revisions, whichever version it is for."""
        starts = {_hash(revision)[:_REVISION_SIZE] for revision in revisions}
        self._current.update(each for each in self._earlier if each[:_REVISION_SIZE] in starts)

    def _receipt(self, revision: str, version: str) -> bytes:
        return _hash(revision)[:_REVISION_SIZE] + _hash(f"{revision} {version}")[_REVISION_SIZE:]

    def save(self) -> None:
        """Keeps the receipts that this run has confirmed or added. A failure costs only time."""
        if self._store is not None and self._current != self._earlier:
            with suppress(*FAILURES):
                # A file that has changed during the run is listed in both states, which voids the receipts.
                files = self._files | _list_files(self._store)
                body = b"".join([*sorted(files), _SEPARATOR, *sorted(self._current)])
                self._store._core.write_hint(self._subject, body + blake2b(body, digest_size=_SIZE).digest())


def _list_files(store: FileStore | ObjectStore) -> set[bytes]:
    """Returns a hash of the name and the state of each file of text or media."""
    files: set[bytes] = set()
    for folder in ("text", "media"):
        if store.archive._folder is None:
            files.update(_hash(f"{key} {tag}") for key, tag in store._core.stamps(folder))
            continue
        with suppress(FileNotFoundError), os.scandir(store.archive._folder / folder) as listing:
            for entry in listing:
                with suppress(FileNotFoundError):
                    files.add(_hash(f"{entry.name} {version_of(entry.stat())}"))
    return files


def _hash(text: str) -> bytes:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=_SIZE).digest()
