"""Compares long lists by the identity of their items, without a loop in Python."""

from collections.abc import Iterator, Sequence
from itertools import compress, count
from operator import is_not


def differences(first: Sequence[object], second: Sequence[object]) -> Iterator[int]:
    """Yields the indexes at which both have an item, and not the same object."""
    return compress(count(), map(is_not, first, second))


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    """Counts the objects with which both begin."""
    return next(differences(first, second), min(len(first), len(second)))
