"""The contract of an adapter: what it is given, what it gives back, and the helpers that all adapters share."""

import hashlib
import json
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from ..errors import ResponseError
from ..media import Media
from ..messages import MediaPart, Message, Part, TextPart, ToolCallPart, ToolResultPart, Usage
from ._finish_reasons import ending_of
from ._generated import files_of
from ._profiles import Profile
from ._quirks import Quirks
from ._tokens import Token, tokens_of_text
from .schema._dialects import Dialect

if TYPE_CHECKING:
    from ._encoding import EncodedHistory
    from ._files import FilesApi

Json: TypeAlias = dict[str, Any]

# OpenAI and Gemini both refuse a request for more.
MAX_TOP_LOGPROBS = 20


@dataclass(frozen=True)
class InlineMedia:
    """A placeholder in a request. The core writes it as one string: `prefix`, then the attachment in base64."""

    media: Media
    prefix: str = ""


class FileId(str):
    """The provider's name for an uploaded attachment."""

    media: Media

    @classmethod
    def of(cls, text: str, media: Media) -> Self:
        file_id = cls(text)
        file_id.media = media
        return file_id


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: Json


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Who wrote a message. A part's native data is filed under it, and is sent back only there."""

    provider: str
    model: str | None = None
    address_id: str | None = None
    """None if the address is not known, as for a message from a log."""

    def native(self, **values: object) -> dict[str, Any]:
        """The `native` field of a part that carries these values."""
        values = without_none(**values)
        # Snapshots store the address's id under the name "host".
        return {self.provider: values | without_none(host=self.address_id)} if values else {}


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """All that goes into one request, in a form that belongs to no wire format."""

    provider: str
    model: str
    profile: Profile
    address_id: str
    primary_address_id: str
    """The address of the client's primary model. Native data that names no address is sent only there."""
    system: str | None
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    schema: Json | None = None
    """The answer's schema, already rewritten into the adapter's dialect."""
    max_tokens: int | None = None
    temperature: float | None = None
    stream: bool = False
    file_id: Callable[[Media], FileId | None] = lambda _: None
    continuation: str | None = None
    top_logprobs: int | None = None
    """Asks for each token's log-probability and this many alternatives, if the model has them."""
    quirks: Quirks = field(default_factory=Quirks)
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    """The caller's additions to the request. An adapter only reads them, to understand the reply."""
    encoded: "EncodedHistory | None" = None
    """Its first rounds, from an earlier request to this model that had the same messages and file ids there."""

    @property
    def logprobs(self) -> int | None:
        """The number of alternatives to ask for, or None if the request must not mention log-probabilities."""
        if self.top_logprobs is None or not self.profile.logprobs:
            return None
        return min(self.top_logprobs, MAX_TOP_LOGPROBS)

    def detail(self, part: MediaPart) -> str | None:
        return part.detail if self.profile.detail else None

    @property
    def provenance(self) -> Provenance:
        """The provenance of the reply to this prompt."""
        return Provenance(provider=self.provider, model=self.model, address_id=self.address_id)

    def wire_type(self, media: Media) -> str:
        """The provider's name for the attachment's type, such as "video/mov" or "mp3"."""
        return self.profile.types.get(media.mime_type, media.mime_type)

    def data_uri(self, media: Media) -> InlineMedia:
        wire_type = self.wire_type(media)
        mime_type = wire_type if "/" in wire_type else media.mime_type
        return InlineMedia(media, f"data:{mime_type};base64,")

    def native(self, part: Part) -> Json:
        """The part's native data, if it came from the provider and address that this prompt goes to."""
        native = dict(part.native.get(self.provider, {}))
        return native if native.get("host", self.primary_address_id) == self.address_id else {}


@dataclass(frozen=True)
class WireReply:
    parts: list[Part]
    is_paused: bool = False
    """Whether the model wants the history sent again, with this reply in it, so that it can go on."""
    continuation: str | None = None
    """The token for the rest of the reply, to be sent with the same history."""
    model: str | None = None
    """The model that answered, as the reply names it."""
    request_id: str | None = None
    tokens: tuple[Token, ...] = ()
    """The tokens whose texts, joined, are the UTF-8 of `text`. It is empty if the provider gave none."""

    @property
    def text(self) -> str:
        return text_of(self.parts)


class ErrorInReplyError(Exception):
    """An error that came with status 200. Its argument is shaped like the body of an HTTP error."""


class ReplyParser(ABC):
    """Turns one reply into parts, whether it comes as events or as one document."""

    has_final_event = True
    """Whether the event that completes the reply is the last that matters. If not, usage may still follow."""
    why_incomplete = ""
    """What is known of why a stream has ended without being `complete`."""

    def __init__(self, prompt: Prompt) -> None:
        self.prompt = prompt
        self.usage = Usage(requests=1)
        self.complete = False
        self._model: str | None = None
        self._reply_id: str | None = None
        self._ends_in_a_word = self._is_new_passage = False

    def end_passage(self) -> None:
        """Notes that a server's own tool or media has come between two passages of a stream's text."""
        self._is_new_passage = True

    def set_apart(self, text: str) -> str:
        """Returns a stream's next text, with the empty line that `joined_text` puts between passages."""
        if not text:
            return ""
        runs_together = self._is_new_passage and self._ends_in_a_word and not text[0].isspace()
        self._ends_in_a_word, self._is_new_passage = not text[-1].isspace(), False
        return f"\n\n{text}" if runs_together else text

    @abstractmethod
    def event(self, event: Json) -> str:
        """Returns the text that the event adds to the answer."""

    @abstractmethod
    def document(self, document: Json) -> None:
        """Takes a reply that was not streamed."""

    @abstractmethod
    def reply(self) -> WireReply:
        """Returns the reply once it is `complete`. Raises `ResponseError` for one that must not be kept."""

    def done(self) -> None:  # noqa: B027 - only one wire format gives it a meaning
        """Takes the `[DONE]` that ends a stream."""

    def tokens(self) -> Iterable[Token]:
        """Yields all tokens that came with log-probabilities."""
        return ()

    def result(self) -> WireReply:
        """Returns `reply`, with what the provider has said about it."""
        reply = self.reply()
        # A number or null in place of text would fail every later request of the conversation.
        texts = (getattr(part, name, "") for part in reply.parts for name in ("text", "id", "name"))
        if not all(isinstance(text, str) for text in texts):
            raise TypeError("not a reply")
        tokens = tokens_of_text(reply.text, self.tokens()) if self.prompt.logprobs is not None else ()
        return replace(reply, model=self._model, request_id=self._reply_id, tokens=tokens)

    def set_names(self, model: object, reply_id: object) -> None:
        """Notes the names that an event gives. Some events of a stream leave these empty."""
        if isinstance(model, str) and model:
            self._model = model
        if isinstance(reply_id, str) and reply_id:
            self._reply_id = reply_id

    def set_usage(self, **tokens: int | None) -> None:
        self.usage = Usage(requests=1, **{name: int(count or 0) for name, count in tokens.items()})

    def checked_reply(self, reason: object, parts: list[Part]) -> WireReply:
        """Raises `ResponseError` unless the finish reason is known to mean success."""
        ending = ending_of(reason)
        if ending not in ("finished", "called"):
            raise self.response_error(ending, str(reason or "no reason given")[:200], parts)
        has_calls = any(isinstance(part, ToolCallPart) for part in parts)
        if ending == "called" and self.prompt.tools and not has_calls:
            raise self.response_error("failed", f"{reason}, but no call came", parts)
        return WireReply(parts)

    def response_error(self, reason: str, detail: object, parts: Sequence[Part]) -> ResponseError:
        cause = {
            "refused": f"refused to answer ({detail})",
            "cut_off": f"was cut off ({detail}); raise max_tokens, or shorten the conversation",
            "failed": f"did not finish its reply ({detail})",
        }[reason]
        error = ResponseError(f"{self.prompt.model} {cause}", reason=reason, text=text_of(parts))
        error.data = files_of(parts)
        return error


@dataclass(frozen=True)
class WireRequest:
    path: str
    body: Json
    new_parser: Callable[[], ReplyParser]
    """Each attempt at the request needs a parser of its own."""
    headers: Mapping[str, str] = field(default_factory=dict)
    arguments: Sequence[str] = ()
    """The command line, for a host that is a program."""
    history: "EncodedHistory | None" = None
    """The body's list of messages, round by round, if it has such a list."""
    history_member: str = ""
    """The name of that list."""


def bearer_header(key: str, headers: Mapping[str, str]) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"}


@dataclass(frozen=True, kw_only=True)
class Adapter:
    """One wire format."""

    build_request: Callable[[Prompt], WireRequest]
    decode_parts: Callable[[Any, Provenance], list[Part]]
    """Decodes a message that a model wrote, from a reply or a log. It needs no request, and changes no input."""
    dialect: Dialect
    key_header: Callable[[str, Mapping[str, str]], dict[str, str]] = bearer_header
    """Returns the header that carries a key, given the key and the request's other headers."""
    list_headers: tuple[str, ...] = ()
    """These headers hold lists, so the caller's value is joined to the adapter's and does not replace it."""
    cacheable_blocks: tuple[str, ...] = ()
    """The types of content that can carry a cache breakpoint."""
    files: "FilesApi | None" = None
    is_for_program: bool = False


def without_none(**values: object) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def text_of(parts: Iterable[Part]) -> str:
    return "".join(part.text for part in parts if isinstance(part, TextPart))


def only_text(parts: Sequence[Part]) -> str | None:
    """The text, if the parts are exactly one text. Wire formats have a short form for that."""
    return parts[0].text if len(parts) == 1 and isinstance(parts[0], TextPart) else None


def parse_arguments(text: str) -> Json | str:
    """A tool call's arguments as an object, or the text itself if it is not a JSON object."""
    try:
        arguments = json.loads(text or "{}")
        json.dumps(arguments, allow_nan=False)
    except (ValueError, RecursionError):
        return text
    return arguments if isinstance(arguments, dict) else text


def arguments_object(call: ToolCallPart) -> Json:
    return {} if isinstance(call.arguments, str) else dict(call.arguments)


def arguments_text(call: ToolCallPart) -> str:
    # Invalid arguments become {}, since some servers would refuse every later request that held them.
    return json.dumps(arguments_object(call), ensure_ascii=False)


def without_repeated_calls(parts: Iterable[Part]) -> list[Part]:
    """Drops each call that the server has sent twice, which shows in the same id, name and arguments."""
    calls: dict[str, list[tuple[str, object]]] = {}
    kept = []
    for part in parts:
        if isinstance(part, ToolCallPart):
            if (part.name, part.arguments) in calls.setdefault(part.id, []):
                continue
            calls[part.id].append((part.name, part.arguments))
        kept.append(part)
    return kept


def new_call_id() -> str:
    return f"call_{secrets.token_hex(8)}"


def portable_id(call_id: str) -> str:
    """Returns a tool call's id in a form that every provider takes."""
    if re.fullmatch(r"[a-zA-Z0-9_-]{1,40}", call_id):
        return call_id
    return "call_" + hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:24]


def portable_name(name: str, pattern: str = "[a-zA-Z0-9_-]{1,64}") -> str:
    """Returns a name that the provider takes. A model can invent a tool whose name another provider refuses."""
    return name if re.fullmatch(pattern, name) else "_" + re.sub("[^a-zA-Z0-9_-]", "_", name)[:63]


def result_text(result: ToolResultPart) -> str:
    """A result's text with any failure marked in words, for wire formats that have no flag for one."""
    return f"Error: {result.text}" if result.is_error else result.text


def split_media(
    result: ToolResultPart, allowed: Iterable[str]
) -> tuple[list[MediaPart], list[TextPart | MediaPart]]:
    """Returns the attachments that may stay in a result, and the parts of a user message for the others."""
    media = [part for part in result.parts if isinstance(part, MediaPart)]
    moved = [part for part in media if part.media.mime_type not in allowed]
    label = [TextPart(f"The result of {result.name}:")] if moved else []
    return [part for part in media if part.media.mime_type in allowed], [*label, *moved]


def file_name(media: Media) -> str:
    """Returns a name with the right extension, since some providers read the type from it."""
    subtype = media.mime_type.rpartition("/")[2].removeprefix("x-")
    extension = {"audio/mpeg": "mp3", "audio/mp4": "m4a"}.get(media.mime_type, subtype)
    stem = re.sub(r"[^\w .-]", "_", (media.name or "").rsplit(".", 1)[0])[:100]
    return f"{stem or media.kind}.{extension}"
