"""The arguments `source` and `store` of the calls that take a log wherever it lies."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NoReturn, TypeAlias

from ..errors import StoreError
from ..store import FileStore, ObjectStore

StoreArgument: TypeAlias = FileStore | ObjectStore | Callable[[], FileStore | ObjectStore] | None
StoreGetter: TypeAlias = Callable[[], FileStore | ObjectStore]

ARCHIVE = "archive:"


def no_store() -> NoReturn:
    raise StoreError("it is in a store, and none was given; give store=")


def store_getter(store: StoreArgument) -> StoreGetter:
    """Returns a function that gives the store, and opens it at most once."""
    if store is None:
        return no_store
    return cache(store) if callable(store) else lambda: store


def path_on_disk(source: object) -> Path | None:
    """Returns the path of a source that is a file on disk."""
    if isinstance(source, str) and source.startswith(ARCHIVE):
        return None
    return Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
