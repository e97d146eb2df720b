"""Send media to language models and keep the conversations."""

# Names load on first use, so that a program pays only for what it touches.
from importlib import import_module as _import_module
from typing import TYPE_CHECKING

# Searched in this order, the cheapest to import first.
_HOMES = ("errors", "media", "store", "reports")

__all__ = [
    "ChatMediaError",
    "FileStore",
    "Media",
    "MediaCorruptError",
    "MediaLimitError",
    "MediaMissingError",
    "MediaRejectedError",
    "Report",
    "StoreError",
    "sniff",
]

if TYPE_CHECKING:
    from .errors import (
        ChatMediaError,
        MediaCorruptError,
        MediaLimitError,
        MediaMissingError,
        MediaRejectedError,
        StoreError,
    )
    from .media import Media, sniff
    from .reports import Report
    from .store import FileStore

    __version__: str
else:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return _import_module("._core", __name__).VERSION
        for home in _HOMES if name in __all__ else ():
            module = _import_module(f".{home}", __name__)
            if name in module.__all__:
                return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
