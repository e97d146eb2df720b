"""Everything that chatmedia raises, apart from `TypeError`, `ValueError` and a caller's own `OSError`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ._common.remedies import Advice

if TYPE_CHECKING:
    from .media import Media
    from .snapshots import Snapshot

__all__ = [
    "AuthError",
    "ChatMediaError",
    "ChatMediaWarning",
    "ConfigError",
    "ConflictError",
    "MediaCorruptError",
    "MediaLimitError",
    "MediaMissingError",
    "MediaRejectedError",
    "MediaUnsupportedError",
    "ProviderError",
    "RateLimitError",
    "ResponseError",
    "SnapshotNotFoundError",
    "StoreError",
    "WrongKeyError",
]


class ChatMediaError(Exception):
    """The base of all errors. Its message is its `cause`, followed by its `remedies`."""

    @property
    def cause(self) -> str:
        """What went wrong. It also holds any advice that is the same for every caller."""
        return self._advice.cause

    @property
    def remedies(self) -> tuple[str, ...]:
        """What a caller could use instead, such as 'overflow="omit"'. An application may give its own words for each."""
        return self._advice.remedies

    @property
    def _advice(self) -> Advice:
        return self.args[0] if self.args and isinstance(self.args[0], Advice) else Advice(str(self))

    def _amend(self, cause: str, *more_remedies: str) -> None:
        """Replaces the cause, and adds the remedies that only an outer layer knows of."""
        self.args = (Advice(cause, *self.remedies, *more_remedies),)


class ChatMediaWarning(UserWarning):
    """The call succeeded, but left something out or has a result that needs attention."""


class MediaRejectedError(ChatMediaError):
    """The bytes are not allowed, damaged, empty, or not what they were declared to be."""


class MediaLimitError(MediaRejectedError):
    """An attachment is too large, or there are too many."""


class MediaUnsupportedError(ChatMediaError):
    """The attachment is fine, but this provider or model does not take it."""


class StoreError(ChatMediaError):
    """The store, or a pointer into it, cannot be read or written.

    Attributes:
        reply: If a client could not save a turn, the answer that the call would have returned.
        snapshot: The conversation including that turn. The store lacks the turn, and so does the history unless
            the turn is kept step by step.
    """

    reply: Any = None
    snapshot: Snapshot | None = None


class MediaMissingError(StoreError):
    """A blob that is needed is not in the store."""


class MediaCorruptError(StoreError):
    """A blob does not match its hash."""


class SnapshotNotFoundError(StoreError):
    """No snapshot has this id."""


class WrongKeyError(StoreError):
    """The key is wrong, missing or malformed, or the store is not encrypted."""


class ConflictError(StoreError):
    """The stored snapshot is not the revision that this one was loaded from."""


class _TranscriptNotFoundError(StoreError, FileNotFoundError):
    """No transcript has this name. It is also what `open` raises for a file."""


class _TranscriptExistsError(ConflictError, FileExistsError):
    """A transcript has this name already. It is also what `open` raises for a file."""


class ProviderError(ChatMediaError):
    """The provider could not be reached, or answered with an error.

    An error inside a reply with status 200 counts as the status that its code or name implies. A stream may hold 256
    MiB, and one event or unstreamed reply 128 MiB.

    Attributes:
        status: The HTTP status, if there was a reply.
        code: The provider's name for the error.
        request_id: The provider's id for the request, which its support will ask for.
        retryable: Whether the same request may succeed later.
        retry_after: The seconds that the provider asked to wait.
        media: The attachment that the provider objected to, if it pointed at one.
    """

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        code: str | None = None,
        request_id: str | None = None,
        retryable: bool = False,
        retry_after: float | None = None,
        media: Media | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.request_id = request_id
        self.retryable = retryable
        self.retry_after = retry_after
        self.media = media


class AuthError(ProviderError):
    """The API key is wrong, or lacks permission for this request."""


class RateLimitError(ProviderError):
    """There were too many requests or, if the error is not `retryable`, the quota is used up."""


class ResponseError(ChatMediaError):
    """The model answered, but the answer cannot be used.

    A reply is kept only if its finish reason is known to mean success. An unknown one, such as "network_error", gives
    the reason "failed". A whole Chat Completions reply without any is an answer, unless it has used all of
    `max_tokens`.

    Attributes:
        reason: "refused", "cut_off", "empty", "invalid" (it does not match the schema), "failed" or "max_steps".
        text: The text that the model returned.
        data: The content of each file that the model made, including any that the gate has refused.
    """

    data: tuple[bytes, ...] = ()

    def __init__(self, message: str, *, reason: str = "failed", text: str = "") -> None:
        super().__init__(message)
        self.reason = reason
        self.text = text


class ConfigError(ChatMediaError):
    """An API key or an optional dependency is missing, or a model string, base URL or option is not valid."""
