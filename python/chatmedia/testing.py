"""Lets an application test itself with scripted replies, and with no network or keys."""

import json
import re
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias, TypeVar

from pydantic import BaseModel

from .chat._effects import Blocking, Flow
from .chat._events import TextDelta
from .chat._model import Model, PreparedRequest
from .chat._transport import TRANSPORTS
from .media import Media
from .messages import (
    MediaPart,
    Message,
    Part,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolResultPart,
    Usage,
    with_parts_replaced,
)
from .planning._plan import NameLabel
from .providers._files import LIFETIME, RemoteFile
from .providers._wire import Prompt, WireReply

__all__ = ["FakeModel", "FakeRequest"]

_T = TypeVar("_T")
_Content: TypeAlias = (
    str | Media | TextPart | MediaPart | ThinkingPart | ToolCallPart | Mapping[str, Any] | BaseModel
)
_Fixed: TypeAlias = _Content | Sequence[_Content] | BaseException
_Reply: TypeAlias = _Fixed | Callable[["FakeRequest"], _Fixed]


@dataclass(frozen=True, kw_only=True)
class FakeRequest:
    """One request, as the model would have got it: after the limits and `overflow` have been applied."""

    model: str
    """The model string, with its prefix."""
    system: str | None
    messages: tuple[Message, ...]
    tools: tuple[str, ...]
    """The names of the tools that the model may call."""

    @property
    def text(self) -> str:
        """The text of the last message, which may be the results of tools, without the names of attachments."""
        unlabelled = (with_parts_replaced(message, _unless_label) for message in self.messages[-1:])
        parts = (part for message in unlabelled for part in message.parts)
        return "\n".join(part.text for part in parts if isinstance(part, TextPart | ToolResultPart))

    @property
    def media(self) -> tuple[Media, ...]:
        """The attachments of all messages."""
        return tuple(media for message in self.messages for media in message.media)


class FakeModel:
    """Within a `with` block, this answers in place of every model, on all threads of the process.

    That includes clients that were made before the block. A client that was made inside it can never reach a real
    host. A stream yields text word by word, and a retryable `ProviderError` is retried without waiting. A reply to
    tasks has each answer under its task's name, as in `{"paid": {"value": "yes"}}`.

    Usage counts requests but no tokens, and uploads succeed at once. `Media.from_url` and an `ObjectStore` still use
    the network.

    Args:
        replies: One for each request, in order. A reply is text, a `Media`, a part such as a `ToolCallPart`, a
            dict or pydantic model that is sent as JSON, or a list of those. An exception is raised. A function is
            given the `FakeRequest`, and returns a reply.
        default: The reply once those have run out. Without it, another request raises `AssertionError`.

    Attributes:
        requests: The requests so far, including those that were answered with an error.
    """

    def __init__(self, *replies: _Reply, default: _Reply | None = None) -> None:
        self.requests: list[FakeRequest] = []
        self._replies = deque(replies)
        self._default = default
        self._transport = _FakeTransport(self._answer)

    def __enter__(self) -> Self:
        TRANSPORTS.append(self._transport)
        return self

    def __exit__(self, *exception: object) -> None:
        TRANSPORTS.remove(self._transport)

    def _answer(self, prompt: Prompt) -> WireReply:
        request = FakeRequest(
            model=f"{prompt.provider}:{prompt.model}",
            system=prompt.system,
            messages=tuple(prompt.messages),
            tools=tuple(tool.name for tool in prompt.tools),
        )
        self.requests.append(request)
        try:
            scripted = self._replies.popleft()
        except IndexError:
            if self._default is None:
                raise AssertionError(
                    f"FakeModel has no reply for request {len(self.requests)}; give it more, or a default"
                ) from None
            scripted = self._default
        reply = scripted(request) if callable(scripted) else scripted
        if isinstance(reply, BaseException):
            raise reply
        contents = reply if isinstance(reply, list | tuple) else [reply]
        return WireReply(list(map(_part, contents)), model=prompt.model)


class _FakeTransport:
    """Answers from a script, takes every upload, and never waits."""

    is_offline = True

    def __init__(self, answer: Callable[[Prompt], WireReply]) -> None:
        self._answer = answer

    def check_installed(self, model: Model) -> None:
        pass

    def send(
        self,
        model: Model,
        request: PreparedRequest,
        on_usage: Callable[[Usage], None],
        show: Callable[[], bool],
    ) -> Flow[WireReply]:
        reply: WireReply = yield Blocking(lambda: self._answer(request.prompt))
        on_usage(Usage(requests=1))
        for part in reply.parts:
            for word in re.findall(r"\S+\s*|\s+", part.text) if isinstance(part, TextPart) else ():
                if show():
                    yield TextDelta(word)
        return reply

    def upload(self, model: Model, media: Media) -> Flow[RemoteFile]:
        name = media.sha256[:24]
        return _at_once(RemoteFile(f"file-{name}", name, time.time() + LIFETIME, ready=True))

    def look_up(self, model: Model, file: RemoteFile) -> Flow[RemoteFile]:
        return _at_once(file._replace(ready=True))

    def wait(self, seconds: float) -> Flow[None]:
        return _at_once(None)


def _unless_label(part: Part) -> list[Part]:
    return [] if isinstance(part, NameLabel) else [part]


def _at_once(result: _T) -> Flow[_T]:
    yield from ()
    return result


def _part(content: object) -> Part:
    if isinstance(content, BaseModel):
        return TextPart(content.model_dump_json(by_alias=True))
    if isinstance(content, Mapping):
        return TextPart(json.dumps(dict(content), ensure_ascii=False))
    if isinstance(content, str):
        return TextPart(content)
    if isinstance(content, Media):
        return MediaPart(content)
    if isinstance(content, TextPart | MediaPart | ThinkingPart | ToolCallPart):
        return content
    raise TypeError(
        f"a scripted reply cannot hold a {type(content).__name__}; "
        "use text, a Media, a ToolCallPart, a dict, or json.dumps() of any other value"
    )
