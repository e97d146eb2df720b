"""Everything that chatmedia raises, apart from `TypeError`, `ValueError` and a caller's own `OSError`."""

__all__ = [
    "ChatMediaError",
    "MediaCorruptError",
    "MediaLimitError",
    "MediaMissingError",
    "MediaRejectedError",
    "StoreError",
]


class ChatMediaError(Exception):
    """The base of all errors."""


class MediaRejectedError(ChatMediaError):
    """The bytes are not allowed, damaged, empty, or not what they were declared to be."""


class MediaLimitError(MediaRejectedError):
    """Too large, or too many."""


class StoreError(ChatMediaError):
    """The store, or a pointer into it, cannot be read or written."""


class MediaMissingError(StoreError):
    """A blob that is needed is not in the store."""


class MediaCorruptError(StoreError):
    """A blob does not match its hash."""
