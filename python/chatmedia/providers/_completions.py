"""Chat Completions, for OpenAI's audio models and for compatible servers."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby

from ..messages import MediaPart, Message, Part, TextPart, ThinkingPart, ToolCallPart, ToolResultPart
from ._wire import (
    Call,
    Encoded,
    ErrorInReplyError,
    Json,
    Prompt,
    Reader,
    Reply,
    arguments_text,
    file_name,
    given,
    new_call_id,
    only_text,
    parse_arguments,
    portable_id,
    portable_name,
    result_text,
    split_media,
)


def call(prompt: Prompt) -> Call:
    system = [{"role": "system", "content": prompt.system}] if prompt.system else []
    functions = [
        {"name": t.name, "description": t.description, "parameters": t.parameters, "strict": False}
        for t in prompt.tools
    ]
    schema = {"name": "answer", "schema": prompt.schema, "strict": True}
    # OpenAI has retired the name that all other servers know.
    cap = "max_completion_tokens" if prompt.provider == "openai" else "max_tokens"
    body = given(
        model=prompt.model,
        messages=[
            *system,
            *(each for message in _alternating(prompt.messages) for each in _messages(message, prompt)),
        ],
        tools=[{"type": "function", "function": function} for function in functions] or None,
        response_format=prompt.schema and {"type": "json_schema", "json_schema": schema},
        temperature=prompt.temperature,
        stream=prompt.stream or None,
        stream_options={"include_usage": True} if prompt.stream else None,
        **{cap: prompt.max_tokens},
    )
    return Call("/chat/completions", body, lambda: CompletionsReader(prompt))


def _alternating(messages: Sequence[Message]) -> Iterator[Message]:
    """The chat templates of many local models refuse two messages of the user in a row, as `add` makes."""
    for role, group in groupby(messages, lambda message: message.role):
        if role == "user":
            yield Message("user", (part for message in group for part in message.parts))
        else:
            yield from group


def _messages(message: Message, prompt: Prompt) -> Iterator[Json]:
    if message.role == "assistant":
        calls = [_call(part, prompt) for part in message.parts if isinstance(part, ToolCallPart)]
        native = {
            key: value
            for part in message.parts
            for key, value in prompt.native(part).get("message", {}).items()
        }
        if calls or message.text:
            # Reasoning models of other servers need their thoughts back, but only with their tool calls.
            yield given(role="assistant", content=message.text or None, tool_calls=calls or None) | (
                native if calls else {}
            )
        return
    content = [part for part in message.parts if isinstance(part, TextPart | MediaPart)]
    for result in (part for part in message.parts if isinstance(part, ToolResultPart)):
        _, moved = split_media(result, ())
        content += moved
        text = result_text(result) or ("See the next message." if moved else "")
        yield {"role": "tool", "tool_call_id": portable_id(result.call_id), "content": text}
    if content:
        yield {"role": "user", "content": only_text(content) or [_content(part, prompt) for part in content]}


def _call(part: ToolCallPart, prompt: Prompt) -> Json:
    function = {"name": portable_name(part.name), "arguments": arguments_text(part)}
    return {
        "id": portable_id(part.id),
        "type": "function",
        "function": function,
        **prompt.native(part).get("call", {}),
    }


def _content(part: TextPart | MediaPart, prompt: Prompt) -> Json:
    if isinstance(part, TextPart):
        return {"type": "text", "text": part.text}
    media = part.media
    if media.kind == "image":
        return {"type": "image_url", "image_url": given(url=prompt.data_uri(media), detail=part.detail)}
    if media.kind == "audio":
        audio = {"data": Encoded(media), "format": prompt.spelling(media).rpartition("/")[2]}
        return {"type": "input_audio", "input_audio": audio}
    if media.kind == "video":
        return {"type": "video_url", "video_url": {"url": prompt.data_uri(media)}}
    return {"type": "file", "file": {"filename": file_name(media), "file_data": prompt.data_uri(media)}}


def _begins_another(call: Json, call_id: str | None, function: Json) -> bool:
    """Some servers give every call the same index or none, and no id. Others repeat the name in each fragment."""
    if not (function.get("name") and call["name"]):
        return False
    if (call_id and call_id != call["id"]) or function["name"] != call["name"]:
        return True
    so_far = "".join(call["arguments"])
    return bool(so_far and function.get("arguments")) and isinstance(parse_arguments(so_far), dict)


class CompletionsReader(Reader):
    ends_itself = False

    def __init__(self, prompt: Prompt) -> None:
        super().__init__(prompt)
        self._texts: dict[str, list[str]] = {
            key: [] for key in ("content", "refusal", "reasoning_content", "reasoning")
        }
        self._calls: list[Json] = []
        self._by_index: dict[object, Json] = {}
        self._finish: str | None = None

    def event(self, event: Json) -> str:
        if event.get("error"):
            raise ErrorInReplyError(event)
        if counts := event.get("usage"):
            self.count(
                input_tokens=counts.get("prompt_tokens"),
                output_tokens=counts.get("completion_tokens"),
                cached_tokens=(counts.get("prompt_tokens_details") or {}).get("cached_tokens"),
                reasoning_tokens=(counts.get("completion_tokens_details") or {}).get("reasoning_tokens"),
            )
        choice = (event.get("choices") or [{}])[0]
        delta = choice.get("delta") or choice.get("message") or {}
        if isinstance(delta.get("content"), list):
            delta["content"] = "".join(each.get("text", "") for each in delta["content"])
        for key, pieces in self._texts.items():
            pieces.append(delta.get(key) or "")
        for fragment in delta.get("tool_calls") or ():
            self._add(fragment)
        self._finish = choice.get("finish_reason") or self._finish
        self.complete = self._finish is not None
        return self._texts["content"][-1]

    def _add(self, fragment: Json) -> None:
        call = self._by_index.get(fragment.get("index"))
        function = fragment.get("function") or {}
        if call is None or _begins_another(call, fragment.get("id"), function):
            call = self._by_index[fragment.get("index")] = {"id": None, "name": "", "arguments": []}
            self._calls.append(call)
        arguments = function.get("arguments") or ""
        call["arguments"].append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        call |= given(id=fragment.get("id") or None, name=function.get("name") or None)
        call |= given(extra_content=fragment.get("extra_content"))

    def document(self, document: Json) -> None:
        self.event(document)
        self._finish, self.complete = document["choices"][0].get("finish_reason") or "stop", True

    def reply(self) -> Reply:
        text, refusal, *thoughts = ("".join(pieces) for pieces in self._texts.values())
        fields = zip(("reasoning_content", "reasoning"), thoughts, strict=True)
        parts: list[Part] = [ThinkingPart(t, native=self.tagged(message={key: t})) for key, t in fields if t]
        # Some servers send the same thoughts under both names.
        del parts[1:]
        parts += [TextPart(text)] if text else []
        if refusal or self._finish == "content_filter":
            raise self.unusable("refused", refusal or self._finish, [*parts, TextPart(refusal)])
        if self._finish in ("length", "error", "abort"):
            raise self.unusable("cut_off" if self._finish == "length" else "failed", self._finish, parts)
        earlier = (part for message in self.prompt.messages for part in message.parts)
        # Some servers count from zero in each reply, and other providers refuse a history with an id twice.
        unusable = {None, *(part.id for part in earlier if isinstance(part, ToolCallPart))}
        for call in self._calls:
            native = self.tagged(call=given(extra_content=call.get("extra_content")) or None)
            call_id = new_call_id() if call["id"] in unusable else call["id"]
            unusable.add(call_id)
            parts.append(
                ToolCallPart(
                    call_id, call["name"], parse_arguments("".join(call["arguments"])), native=native
                )
            )
        return Reply(parts)
