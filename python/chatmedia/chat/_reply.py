"""What `send` returns."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from ..media import Media
from ..messages import Loss, Usage

T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True, kw_only=True)
class Reply(Generic[T_co]):
    """A model's answer, and what is known of the call that brought it.

    Generated media stays in the history, and goes back to each provider in the form that it takes. Bare samples of
    speech become WAV. A generated file that the gate refuses, such as an SVG, raises `ResponseError`, whose `data`
    has the bytes.
    """

    text: str
    """The answer as `chat` would return it. It is empty if the model made only media."""
    value: T_co
    """The validated answer if a target was given, and otherwise None."""
    media: tuple[Media, ...]
    """The pictures and speech that the model made during this call."""
    usage: Usage
    """What this call spent, with its tool steps and its invalid answers."""
    model: str
    """The model that answered, which may be a fallback: its prefix, and the id that the provider reported."""
    request_id: str | None
    """The provider's id for the last request."""
    losses: tuple[Loss, ...] = ()
    """What the model did not get of the attachments in this call's requests, those of the history included."""
