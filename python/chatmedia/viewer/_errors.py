"""What the viewer says when it cannot show something."""

from .._common.failures import describe
from ..errors import ChatMediaError


class PageError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def missing(thing: str) -> PageError:
    return PageError(404, f"there is no {thing}; go back to the list, which shows what is there now")


def cause_of(error: Exception) -> str:
    if isinstance(error, PageError | ChatMediaError | OSError | ValueError):
        return str(describe(error))
    return f"it cannot be shown, because of {error!r:.300}; please report this as a bug"
