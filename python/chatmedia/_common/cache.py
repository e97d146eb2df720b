"""A cache for several threads, which is bounded by the total weight of its values."""

from collections.abc import Hashable
from operator import itemgetter
from typing import Generic, TypeVar

import cachetools

from .forks import PerProcessLock

T = TypeVar("T")


class LruCache(Generic[T]):
    """A cache that drops what was used least recently.

    A value that alone is over the limit stays until the next one comes.
    """

    def __init__(self, limit: int) -> None:
        self._limit, self._lock = limit, PerProcessLock()
        self._entries: cachetools.LRUCache[Hashable, tuple[T, int]] = cachetools.LRUCache(
            limit, itemgetter(1)
        )

    def __getitem__(self, key: Hashable) -> T:
        with self._lock.get():
            return self._entries[key][0]

    def get(self, key: Hashable) -> T | None:
        try:
            return self[key]
        except KeyError:
            return None

    def put(self, key: Hashable, value: T, weight: int = 1) -> T:
        with self._lock.get():
            self._entries[key] = value, min(weight, self._limit)
        return value

    def drop(self, key: Hashable) -> None:
        with self._lock.get():
            self._entries.pop(key, None)
