"""What the readers make of a log: entries, whose attachments have not been read yet."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Literal, TypeAlias

from ..errors import ChatMediaError, MediaRejectedError
from ..media import Media
from ..messages import MediaPart, Part, TextPart, ThinkingPart, ToolCallPart, ToolResultPart, Usage
from ..providers._generated import Refused, generated_part, is_pcm
from ._log import Log
from ._payloads import split_uri

State: TypeAlias = Literal["current", "compacted", "rewound", "cleared"]
# A number above this is a time in milliseconds, since in seconds it would be after the year 5000.
_MAX_SECONDS = 1e11


@dataclass(frozen=True, kw_only=True)
class UncheckedMedia(TextPart):
    """Media that has not passed the gate yet. It is a `TextPart`, so that it can stand wherever a note can."""

    text: str = ""
    data: str = field(repr=False)
    """Base64, a data URI, or the log's mark for either."""
    mime_type: str | None = None
    """The type that the log states."""
    name: str | None = None

    def load(self, log: Log) -> Media:
        if not is_pcm(self.mime_type):
            return log.media(self.data, self.name)
        # Gemini speaks in bare samples, which need a header to pass the gate.
        speech = generated_part([split_uri(log.expanded(self.data))[1]], self.mime_type)
        if isinstance(speech, Refused):
            raise MediaRejectedError(speech.cause)
        return speech.media

    def loaded(self, log: Log) -> MediaPart | TextPart:
        """Returns the media as a part, or a note if it cannot be read or fails the gate."""
        try:
            return MediaPart(self.load(log))
        except (ChatMediaError, ValueError) as error:
            return TextPart(f"[An attachment is left out: {error}]")


@dataclass(frozen=True)
class Detail(ThinkingPart):
    """Something that has no part of its own, such as a server's web search, as JSON."""

    label: str = "data"


@dataclass
class Entry:
    """One message as a log has it. Events and messages are both made from entries."""

    role: str
    """"user", "assistant", "tool", "system", "error", or "note" for what the model was not sent. Plain JSON has any."""
    parts: list[Part]
    line: int = 0
    time: datetime | None = None
    model: str | None = None
    label: str | None = None
    """Set for text that no person typed as a prompt: "context", "command" or "summary". A note without one is no event."""
    state: State = "current"
    usage: Usage | None = None
    """What the request that wrote it spent. An entry without parts stands for a request that left no message."""
    request_id: str | None = None
    """Names that request in all logs, so that its copy in a fork is counted once."""
    is_inherited: bool = False
    """Whether it is another conversation's, which also counts its usage."""
    continues: bool = False
    """Whether it is the rest of the user's message before it, which a reader has cut into context and prompt."""

    @property
    def is_prompt(self) -> bool:
        """Whether a person typed it."""
        return self.role == "user" and not self.label

    def __post_init__(self) -> None:
        # A log may hold any JSON anywhere, and what follows relies on these being text.
        for part in self.parts:
            if isinstance(part, ToolResultPart):
                texts = [part.call_id, part.name, *(getattr(each, "text", "") for each in part.parts)]
            else:
                texts = (
                    [part.id, part.name] if isinstance(part, ToolCallPart) else [getattr(part, "text", "")]
                )
            if not all(isinstance(text, str) for text in texts):
                raise TypeError("a part has a member that is not text")
        self.model = self.model if isinstance(self.model, str) else None


def moment(value: object) -> datetime | None:
    """Reads a time in ISO 8601, or in seconds or milliseconds since 1970. One without a zone is in UTC."""
    with suppress(ValueError, OverflowError, OSError):
        if isinstance(value, str):
            time = datetime.fromisoformat(value)
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        if isinstance(value, int | float) and not isinstance(value, bool) and value > 0:
            return datetime.fromtimestamp(value / 1000 if value > _MAX_SECONDS else value, UTC)
    return None


def usage_of(
    *, input: object, output: object, cached: object = 0, cache_write: object = 0, reasoning: object = 0
) -> Usage:
    """Returns one request's usage. `input` must include the cache, and `output` the reasoning."""
    return Usage(
        input_tokens=count(input),
        output_tokens=count(output),
        cached_tokens=count(cached),
        cache_write_tokens=count(cache_write),
        reasoning_tokens=count(reasoning),
        requests=1,
    )


def count(value: object) -> int:
    """Reads a number of tokens. Anything else counts as none."""
    return value if isinstance(value, int) and not isinstance(value, bool) and value > 0 else 0


def loaded(part: Part, log: Log) -> Part:
    """Returns a part as the library knows it: with its media through the gate, and no mark left in its text."""
    if isinstance(part, UncheckedMedia):
        return part.loaded(log)
    if isinstance(part, ToolResultPart):
        return replace(part, parts=tuple(loaded(each, log) for each in part.parts))  # type: ignore[misc]
    if isinstance(part, ToolCallPart):
        return replace(part, arguments=log.expanded(part.arguments))
    return part if isinstance(part, MediaPart) else replace(part, text=log.expanded(part.text))


def numbered_parts(entry: Entry) -> Iterator[tuple[int, Part]]:
    """Numbers an entry's parts from 1. The media of a tool's result follows that result."""
    parts = []
    for part in entry.parts:
        parts.append(part)
        if isinstance(part, ToolResultPart):
            parts += [each for each in part.parts if isinstance(each, UncheckedMedia | MediaPart)]
    return enumerate(parts, 1)
