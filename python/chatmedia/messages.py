"""Messages and their parts, in one form for all providers."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from ._common.arguments import StrPath, printable
from ._common.decoding import decode
from .media import Media

__all__ = [
    "Loss",
    "MediaPart",
    "Message",
    "TextPart",
    "ThinkingPart",
    "ToolCallPart",
    "ToolResultPart",
    "Usage",
]

Role: TypeAlias = Literal["user", "assistant", "tool"]
# In a part's `native`, this key holds the library's own marks. They are saved, and never sent.
NATIVE_KEY = "chatmedia"


@dataclass(frozen=True)
class _Part:
    native: Mapping[str, Any] = field(default_factory=dict, kw_only=True, repr=False, hash=False)
    """Provider-specific data, keyed by provider. Each entry is sent back unchanged, and only to its provider."""


@dataclass(frozen=True)
class TextPart(_Part):
    text: str

    @classmethod
    def from_path(cls, path: StrPath) -> Self:
        """Reads a text file, such as CSV or code, and labels it with its name. Every model takes the result.

        Raises:
            ValueError: The file is not text in UTF-8, or in UTF-16 or UTF-32 with a byte order mark.
        """
        # `Path.expanduser` would raise for a name such as "~lock.txt".
        file = Path(os.path.expanduser(path))  # noqa: PTH111
        return cls(labelled_text(file.read_bytes(), printable(file.name)))


@dataclass(frozen=True)
class MediaPart(_Part):
    media: Media
    detail: Literal["auto", "low", "high", "original"] | None = None
    """How closely to look at an image, where the provider has such a setting."""

    def __post_init__(self) -> None:
        if not isinstance(self.media, Media):
            raise TypeError(f"a MediaPart holds a Media, not {type(self.media).__name__}")
        if self.detail not in (None, "auto", "low", "high", "original"):
            raise ValueError(f"detail must be 'auto', 'low', 'high' or 'original', not {self.detail!r}")


@dataclass(frozen=True)
class ThinkingPart(_Part):
    text: str = ""
    """The summary, if the provider gave one. Only `native` is ever sent."""


@dataclass(frozen=True)
class ToolCallPart(_Part):
    id: str
    name: str
    arguments: Mapping[str, Any] | str = field(hash=False)
    """The parsed arguments, or the raw text if the model did not write a JSON object.

    Parsed arguments are what is sent, even if `native` has a copy that differs.
    """


@dataclass(frozen=True)
class ToolResultPart(_Part):
    call_id: str
    name: str
    parts: tuple[TextPart | MediaPart, ...]
    is_error: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "parts", _as_parts(self.parts, (TextPart, MediaPart), "a tool's result"))

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if isinstance(part, TextPart))


Part: TypeAlias = TextPart | MediaPart | ThinkingPart | ToolCallPart | ToolResultPart

_PARTS_BY_ROLE: dict[str, tuple[type, ...]] = {
    "user": (TextPart, MediaPart),
    "assistant": (TextPart, MediaPart, ThinkingPart, ToolCallPart),
    "tool": (ToolResultPart,),
}


@dataclass(frozen=True, init=False)
class Message:
    """One entry of a history. A `str` stands for a `TextPart`, and a `Media` for a `MediaPart`."""

    role: Role
    parts: tuple[Part, ...]

    def __init__(self, role: Role, parts: str | Iterable[Part | str | Media]) -> None:
        if role not in _PARTS_BY_ROLE:
            raise ValueError(
                f"a role must be 'user', 'assistant' or 'tool', not {role!r}; instructions go in system="
            )
        object.__setattr__(self, "role", role)
        object.__setattr__(self, "parts", _as_parts(parts, _PARTS_BY_ROLE[role], f"a message of the {role}"))

    @property
    def text(self) -> str:
        return joined_text(self.parts) if self.role == "assistant" else "".join(passages(self.parts))

    @property
    def media(self) -> tuple[Media, ...]:
        """Its attachments, those in tool results included."""
        return tuple(part.media for part in flattened(self.parts) if isinstance(part, MediaPart))


def labelled_text(content: bytes, name: str) -> str:
    text = decode(content, name, "save it as UTF-8, or attach it as media if it is that")
    if "\0" in text:
        raise ValueError(
            f"{name} holds zero bytes, so it is not text; attach it as media, or export it as text"
        )
    end = "" if text.endswith("\n") else "\n"
    return f"<file name={json.dumps(name, ensure_ascii=False)}>\n{text}{end}</file>"


def passages(parts: Iterable[Part]) -> list[str]:
    """Returns the runs of text that are set apart by a tool, a server's own included, or by media."""
    # A model may pause to think within a sentence, so a summary of its thinking sets nothing apart.
    visible = (part for part in parts if not (isinstance(part, ThinkingPart) and part.text))
    return [
        "".join(part.text for part in group if isinstance(part, TextPart))
        for is_text, group in groupby(visible, lambda part: isinstance(part, TextPart))
        if is_text
    ]


def joined_text(parts: Iterable[Part]) -> str:
    """Returns a reply's text, with an empty line between two passages that would otherwise run together."""
    text = ""
    for passage in passages(parts):
        text += "\n\n" + passage if text[-1:].strip() and passage[:1].strip() else passage
    return text


def with_parts_replaced(message: Message, change: Callable[[Any], Iterable[Part]]) -> Message:
    """Returns the message with each part replaced by any number of parts. It looks inside the results of tools."""

    def changed(part: Part) -> Iterable[Any]:
        if isinstance(part, ToolResultPart):
            return [replace(part, parts=tuple(new for old in part.parts for new in changed(old)))]
        return change(part)

    return Message(message.role, [new for old in message.parts for new in changed(old)])


def with_media_replaced(message: Message, change: Callable[[MediaPart], MediaPart | TextPart]) -> Message:
    if not message.media:
        return message
    return with_parts_replaced(message, lambda part: [change(part) if isinstance(part, MediaPart) else part])


def _as_parts(values: Any, allowed: tuple[type, ...], where: str) -> tuple[Any, ...]:
    """Wraps each str and Media in a part, and checks that `where` may hold every part."""
    if isinstance(values, str):
        values = [values]
    parts = []
    for value in values:
        part = value
        if isinstance(value, str):
            part = TextPart(value)
        elif isinstance(value, Media):
            part = MediaPart(value)
        if not isinstance(part, allowed):
            raise TypeError(f"{where} cannot hold a {type(value).__name__}")
        parts.append(part)
    return tuple(parts)


def flattened(parts: Iterable[Part]) -> Iterator[Part]:
    """Yields the parts, with those of a tool's result in place of that result."""
    for part in parts:
        if isinstance(part, ToolResultPart):
            yield from part.parts
        else:
            yield part


@dataclass(frozen=True)
class Loss:
    """Something of an attachment that a model did not get."""

    name: str
    """The attachment's name or, if it has none, its type and size. For an old message it is "the conversation"."""
    description: str


@dataclass(frozen=True, kw_only=True)
class Usage:
    """Counts of tokens and requests. Each has the same meaning for every provider."""

    input_tokens: int = 0
    """All input, cached or not."""
    output_tokens: int = 0
    """All output, reasoning included."""
    cached_tokens: int = 0
    """The part of the input that was read from a cache."""
    reasoning_tokens: int = 0
    requests: int = 0
    """The requests that a model began to answer."""
    cache_write_tokens: int = 0
    """The part of the input that was written to a cache."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count + getattr(other, name) for name, count in vars(self).items()})
