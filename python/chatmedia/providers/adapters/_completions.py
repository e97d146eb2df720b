"""Chat Completions, for OpenAI's audio models and for compatible servers."""

import hashlib
import math
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from ...messages import MediaPart, Message, Part, TextPart, ToolCallPart, ToolResultPart
from .._encoding import encode_history
from .._finish_reasons import is_known_failure, latest_reason
from .._tokens import Token, completions_tokens
from .._wire import (
    Adapter,
    ErrorInReplyError,
    InlineMedia,
    Json,
    Prompt,
    Provenance,
    ReplyParser,
    WireReply,
    WireRequest,
    arguments_text,
    file_name,
    only_text,
    portable_id,
    portable_name,
    result_text,
    split_media,
    without_none,
)
from ..schema._dialects import OPENAI
from ._reasoning import CLOSING, OPENING, AnswerFilter
from ._streamed_message import StreamedMessage, has_content

# The id of a spoken reply is not used within this many seconds of its expiry.
EXPIRY_MARGIN = 300


def build_request(prompt: Prompt) -> WireRequest:
    system = [{"role": "system", "content": prompt.system}] if prompt.system else []
    functions = [
        {"name": t.name, "description": t.description, "parameters": t.parameters, "strict": False}
        for t in prompt.tools
    ]
    schema = {"name": "answer", "schema": prompt.schema, "strict": True}
    history = encode_history(
        prompt,
        partial(_encode, prompt),
        _State(),
        opening=system,
        settings=(prompt.system, bool(prompt.tools)),
        may_stay=lambda part: "audio" in prompt.native(part),
        is_outdated=lambda state: _has_expired(state.expires_at),
    )
    body = without_none(
        model=prompt.model,
        messages=history.entries,
        tools=[{"type": "function", "function": function} for function in functions] or None,
        response_format=prompt.schema and {"type": "json_schema", "json_schema": schema},
        temperature=prompt.temperature,
        stream=prompt.stream or None,
        stream_options={"include_usage": True} if prompt.stream and prompt.quirks.stream_options else None,
        **{prompt.quirks.max_tokens_field: prompt.max_tokens},
        **_logprobs(prompt),
    )
    return WireRequest(
        "/chat/completions",
        body,
        lambda: CompletionsParser(prompt, history.call_ids),
        history=history,
        history_member="messages",
    )


class _State(NamedTuple):
    last_role: str | None = None
    expires_at: float = math.inf
    """When the first id of a spoken reply in the request expires."""


def _encode(prompt: Prompt, messages: list[Message], before: _State) -> tuple[list[Json], _State]:
    # The times are read first, so that an id which expires meanwhile cannot stay in later requests.
    speeches = (prompt.native(part).get("audio") for message in messages for part in message.parts)
    times = [at for audio in speeches if audio and not _has_expired(at := audio.get("expires_at", 0))]
    entries = [each for message in _alternating(messages) for each in _messages(message, prompt)]
    if prompt.quirks.strict_tool_turns:
        entries = list(_bridged(entries, before.last_role))
    last_role = entries[-1]["role"] if entries else before.last_role
    return entries, _State(last_role, min([before.expires_at, *times]))


def _has_expired(expires_at: float) -> bool:
    return expires_at <= time.time() + EXPIRY_MARGIN


def _logprobs(prompt: Prompt) -> Json:
    if prompt.logprobs is None:
        return {}
    if prompt.quirks.logprobs_as_count:
        return {"logprobs": max(prompt.logprobs, 1)}
    return {"logprobs": True, "top_logprobs": prompt.logprobs}


def _alternating(messages: Sequence[Message]) -> Iterator[Message]:
    """Joins consecutive user messages, which `add` makes and the chat templates of many local models refuse."""
    for role, group in groupby(messages, lambda message: message.role):
        if role == "user":
            yield Message("user", (part for message in group for part in message.parts))
        else:
            yield from group


def _bridged(messages: Sequence[Json], last_role: str | None) -> Iterator[Json]:
    """Puts a few words of the assistant between a tool's result and a user's message."""
    for message in messages:
        if message["role"] == "user" and last_role == "tool":
            yield {"role": "assistant", "content": "I have the result."}
        yield message
        last_role = message["role"]


def _call_id(call_id: str, prompt: Prompt) -> str:
    if prompt.quirks.strict_tool_turns and not re.fullmatch("[a-zA-Z0-9]{9}", call_id):
        return hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:9]
    return portable_id(call_id)


def _messages(message: Message, prompt: Prompt) -> Iterator[Json]:
    if message.role == "assistant":
        if encoded := _assistant_message(message, prompt):
            yield encoded
        return
    content = [part for part in message.parts if isinstance(part, TextPart | MediaPart)]
    for result in (part for part in message.parts if isinstance(part, ToolResultPart)):
        _, moved = split_media(result, ())
        content += moved
        text = result_text(result) or ("See the next message." if moved else "")
        yield {"role": "tool", "tool_call_id": _call_id(result.call_id, prompt), "content": text}
    if content:
        yield {"role": "user", "content": only_text(content) or [_content(part, prompt) for part in content]}


def _assistant_message(message: Message, prompt: Prompt) -> Json | None:
    calls = [_tool_call(part, prompt) for part in message.parts if isinstance(part, ToolCallPart)]
    native = {key: value for part in message.parts for key, value in prompt.native(part).items()}
    encoded = without_none(role="assistant", content=message.text or None, tool_calls=calls or None)
    # A server takes its own speech back only by an id. Once that has expired, the transcript stands for it.
    if (audio := native.get("audio")) and not _has_expired(audio.get("expires_at", 0)):
        return without_none(role="assistant", audio={"id": audio["id"]}, tool_calls=calls or None)
    if not calls and not message.text:
        return None
    if "details" in native and native.get("model", prompt.model) == prompt.model:
        encoded["reasoning_details"] = native["details"]
    if prompt.quirks.wants_all_reasoning and prompt.tools:
        return encoded | {"reasoning_content": ""} | dict(native.get("message", {}))
    # Other servers need a model's thoughts back only beside its tool calls, and some refuse them elsewhere.
    if calls and "think" in native:
        encoded["content"] = f"{OPENING}{native['think']}{CLOSING}{message.text}"
    return encoded | native.get("message", {}) if calls else encoded


def _tool_call(part: ToolCallPart, prompt: Prompt) -> Json:
    function = {"name": portable_name(part.name), "arguments": arguments_text(part)}
    return {
        "id": _call_id(part.id, prompt),
        "type": "function",
        "function": function,
        **prompt.native(part).get("call", {}),
    }


def _content(part: TextPart | MediaPart, prompt: Prompt) -> Json:
    if isinstance(part, TextPart):
        return {"type": "text", "text": part.text}
    media = part.media
    if media.kind == "image":
        return {
            "type": "image_url",
            "image_url": without_none(url=prompt.data_uri(media), detail=prompt.detail(part)),
        }
    if media.kind == "audio":
        audio = {"data": InlineMedia(media), "format": prompt.wire_type(media).rpartition("/")[2]}
        return {"type": "input_audio", "input_audio": audio}
    if media.kind == "video":
        return {"type": "video_url", "video_url": {"url": prompt.data_uri(media)}}
    if prompt.quirks.document_url:
        return {"type": "document_url", "document_url": prompt.data_uri(media)}
    return {"type": "file", "file": {"filename": file_name(media), "file_data": prompt.data_uri(media)}}


def decode_parts(message: Json, provenance: Provenance) -> list[Part]:
    whole = StreamedMessage()
    # A reader of logs names no provider. It finds the media itself, since a log may hold a pointer in its place.
    whole.add(message if provenance.provider else message | {"images": None, "audio": None}, at_end=True)
    return whole.parts(provenance)


class CompletionsParser(ReplyParser):
    has_final_event = False

    def __init__(self, prompt: Prompt, call_ids: Iterable[str] = ()) -> None:
        super().__init__(prompt)
        self._call_ids = call_ids
        self._message = StreamedMessage()
        self._answer = AnswerFilter()
        self._logprobs: list[Json] = []
        self._has_deltas = False
        self._finish: str | None = None

    def event(self, event: Json) -> str:
        if event.get("error"):
            raise ErrorInReplyError(event)
        self.set_names(event.get("model"), event.get("id"))
        if counts := event.get("usage") or (event.get("x_groq") or {}).get("usage"):
            inputs = counts.get("prompt_tokens_details") or {}
            self.set_usage(
                input_tokens=counts.get("prompt_tokens"),
                output_tokens=counts.get("completion_tokens"),
                cached_tokens=inputs.get("cached_tokens"),
                cache_write_tokens=inputs.get("cache_write_tokens"),
                reasoning_tokens=(counts.get("completion_tokens_details") or {}).get("reasoning_tokens"),
            )
        choice = (event.get("choices") or [{}])[0]
        if choice.get("error"):
            raise ErrorInReplyError(choice)
        if logprobs := choice.get("logprobs"):
            self._logprobs.append(logprobs)
        # OpenRouter reports "stop" for some failures, beside the vendor's own reason.
        vendor_reason = choice.get("native_finish_reason")
        finish = vendor_reason if is_known_failure(vendor_reason) else choice.get("finish_reason")
        # Some servers send the text "null" while there is no finish reason yet.
        self._finish = latest_reason(self._finish, None if finish == "null" else finish)
        self.complete = self._finish is not None
        delta, message = choice.get("delta") or {}, choice.get("message") or {}
        # Perplexity sends both. Its message counts only if its deltas have said nothing.
        if has_content(delta) or (delta and self._has_deltas) or not message:
            self._has_deltas |= has_content(delta)
            return self._answer.add(self._message.add(delta, self.complete))
        # A whole message that follows deltas repeats them, and may add to them.
        return self._answer.add(self._message.add(message, self.complete, is_summary=self._has_deltas))

    def document(self, document: Json) -> None:
        self.event(document)
        if not document["choices"]:
            raise ValueError("not a reply")
        self._end_without_reason()

    def done(self) -> None:
        # Most servers that send no finish reason have broken off, so only a profile can vouch for one.
        if not self.prompt.profile.finish_reason or self._message.has_whole_speech:
            self._end_without_reason()
        self.why_incomplete = (
            "it has no finish reason; if this server never sends one, set profile={'finish_reason': False}"
        )

    def _end_without_reason(self) -> None:
        """Infers a missing finish reason.

        A reply without a finish reason ended naturally, unless it used every token that was allowed.
        """
        is_at_cap = self.prompt.max_tokens and self.usage.output_tokens >= self.prompt.max_tokens
        self._finish, self.complete = self._finish or ("length" if is_at_cap else "stop"), True

    def tokens(self) -> Iterator[Token]:
        return completions_tokens(self._logprobs)

    def reply(self) -> WireReply:
        # Nothing in bare samples says what they are, so only the request can.
        is_pcm = (self.prompt.extra_body.get("audio") or {}).get("format") == "pcm16"
        parts = self._message.parts(self.prompt.provenance, self._call_ids, is_pcm=is_pcm)
        if refusal := self._message.text("refusal"):
            raise self.response_error("refused", refusal, parts)
        return self.checked_reply(self._finish, parts)


ADAPTER = Adapter(
    build_request=build_request, decode_parts=decode_parts, dialect=OPENAI, cacheable_blocks=("text",)
)
