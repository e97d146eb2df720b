"""OpenAI's Responses API, without server-side state."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from ...media import Media
from ...messages import MediaPart, Message, Part, TextPart, ThinkingPart, ToolCallPart, ToolResultPart
from .._encoding import encode_history
from .._files import LIFETIME, FileRequest, FilesApi, file_path, multipart_upload
from .._generated import Refused, admitted, generated_part
from .._profiles import Profile
from .._tokens import Token, openai_tokens
from .._wire import (
    Adapter,
    ErrorInReplyError,
    Json,
    Prompt,
    Provenance,
    ReplyParser,
    WireReply,
    WireRequest,
    arguments_text,
    file_name,
    new_call_id,
    only_text,
    parse_arguments,
    portable_id,
    portable_name,
    result_text,
    split_media,
    text_of,
    without_none,
    without_repeated_calls,
)
from ..schema._dialects import OPENAI

# The model itself writes these items. A server tool's item may be incomplete in a reply that is whole.
MODEL_ITEMS = ("message", "function_call")
IMAGE_ITEM = "image_generation_call"


def build_request(prompt: Prompt) -> WireRequest:
    tools = [
        {
            "type": "function",
            "name": t.name,
            "description": t.description,
            "parameters": t.parameters,
            "strict": False,
        }
        for t in prompt.tools
    ]
    schema_format = {"type": "json_schema", "name": "answer", "schema": prompt.schema, "strict": True}
    history = encode_history(prompt, partial(_encode, prompt), None)
    include = ["reasoning.encrypted_content"] if prompt.quirks.ask_for_reasoning else []
    if prompt.logprobs is not None:
        include.append("message.output_text.logprobs")
    body = without_none(
        model=prompt.model,
        instructions=prompt.system or None,
        input=history.entries,
        tools=tools or None,
        text=prompt.schema and {"format": schema_format},
        max_output_tokens=prompt.max_tokens,
        temperature=prompt.temperature,
        include=include or None,
        top_logprobs=prompt.logprobs,
        store=False,
        stream=prompt.stream or None,
    )
    return WireRequest(
        "/responses",
        body,
        lambda: ResponsesParser(prompt, history.call_ids),
        history=history,
        history_member="input",
    )


def _encode(prompt: Prompt, messages: list[Message], _: None) -> tuple[list[Json], None]:
    return [item for message in messages for item in _items(message, prompt)], None


def _items(message: Message, prompt: Prompt) -> Iterator[Json]:
    content: list[TextPart | MediaPart] = []
    for part in message.parts:
        if item := prompt.native(part).get("item"):
            yield _call_item(item, part) if isinstance(part, ToolCallPart) else item
        elif isinstance(part, ToolCallPart):
            yield without_none(
                type="function_call",
                call_id=portable_id(part.id),
                name=portable_name(part.name),
                arguments=arguments_text(part),
            )
        elif isinstance(part, ToolResultPart):
            kept, moved = split_media(part, prompt.profile.tool_result_types)
            content += moved
            text = result_text(part)
            output: str | list[Json] = text
            if kept:
                texts = [TextPart(text)] if text else []
                output = [_content(each, prompt) for each in texts] + [
                    _content(each, prompt) for each in kept
                ]
            yield {"type": "function_call_output", "call_id": portable_id(part.call_id), "output": output}
        elif isinstance(part, TextPart) and message.role == "assistant":
            if part.text:
                yield {"role": "assistant", "content": part.text}
        elif not isinstance(part, ThinkingPart):
            content.append(part)
    if content:
        yield {"role": "user", "content": only_text(content) or [_content(part, prompt) for part in content]}


def _call_item(item: Json, call: ToolCallPart) -> Json:
    """Returns the provider's own item for a call, with the id and the arguments that the call has now."""
    item = item | {"call_id": portable_id(call.id)}
    written = item.get("arguments")
    if isinstance(written, str) and not isinstance(call.arguments, str):
        # The model's own spelling stays unless the arguments have been edited, so that prompt caches hold.
        text = arguments_text(call)
        if text != json.dumps(parse_arguments(written), ensure_ascii=False):
            item["arguments"] = text
    return item


def _content(part: TextPart | MediaPart, prompt: Prompt) -> Json:
    if isinstance(part, TextPart):
        return {"type": "input_text", "text": part.text}
    media, file_id = part.media, prompt.file_id(part.media)
    data = None if file_id else prompt.data_uri(media)
    if media.kind == "image":
        detail = prompt.detail(part) or "auto"
        return without_none(type="input_image", image_url=data, file_id=file_id, detail=detail)
    if media.kind == "audio":
        return without_none(type="input_audio", audio_url=data, file_id=file_id)
    return without_none(
        type="input_file", filename=data and file_name(media), file_data=data, file_id=file_id
    )


def decode_parts(items: Sequence[Json], provenance: Provenance) -> list[Part]:
    """Decodes a message from the list of its items, since this format has no object for a whole message."""
    has_final_answer = any(item.get("phase") == "final_answer" for item in items)
    parts: list[Part | Refused] = []
    # An image's item cannot go back to a server without state, and the items around it are refused without it.
    is_replayable = all(item.get("type") != IMAGE_ITEM for item in items)
    for item in items:
        if is_image(item):
            parts.append(generated_part([item["result"]]))
        else:
            part = decode_item(item, provenance, has_final_answer)
            parts.append(part if is_replayable else replace(part, native={}))
    return admitted(parts, provenance.model)


def is_image(item: Json) -> bool:
    return item.get("type") == IMAGE_ITEM and bool(item.get("result"))


def decode_item(item: Json, provenance: Provenance, has_final_answer: bool = False) -> Part:
    # A request may hold a message in a short form, without a type.
    if "type" not in item and isinstance(item["content"], str):
        return TextPart(item["content"])
    native = provenance.native(item=item)
    if item["type"] == "message":
        text = "".join(each["text"] for each in item["content"] if each["type"] == "output_text")
        # Log-probabilities are a hundred times the size of their text, and no later request needs them.
        content = [each | {"logprobs": []} if each.get("logprobs") else each for each in item["content"]]
        native = provenance.native(item=item | {"content": content})
        # As text, commentary would be joined to the final answer, and would spoil an answer in JSON.
        if has_final_answer and item.get("phase") == "commentary":
            return ThinkingPart(text, native=native)
        return TextPart(text, native=native)
    if item["type"] == "function_call":
        call_id = portable_id(item["call_id"])
        native = provenance.native(item=item | {"call_id": call_id})
        return ToolCallPart(call_id, item["name"], parse_arguments(item["arguments"]), native=native)
    summary = "\n".join(each.get("text", "") for each in item.get("summary") or ())
    # Without its encrypted content, reasoning is a reference to something that the server did not store.
    is_replayable = item["type"] != "reasoning" or item.get("encrypted_content")
    return ThinkingPart(summary, native=native if is_replayable else {})


class ResponsesParser(ReplyParser):
    def __init__(self, prompt: Prompt, call_ids: Iterable[str] = ()) -> None:
        super().__init__(prompt)
        self._call_ids = call_ids
        self._response: Json = {}
        self._done: dict[object, Json] = {}
        self._items: list[Json] = []
        self._streamed_logprobs: list[Json] = []

    def event(self, event: Json) -> str:
        match event.get("type"):
            case "response.output_text.delta":
                self._streamed_logprobs += event.get("logprobs") or ()
                return self.set_apart(str(event["delta"]))
            case "response.output_item.done":
                item = event["item"]
                # An item that is sent again replaces the first copy.
                key = (item["type"], item["id"], item.get("call_id")) if item.get("id") else len(self._done)
                self._done[key, event.get("output_index")] = item
                if item["type"] not in ("message", "reasoning"):
                    self.end_passage()
            case "response.completed":
                self.document(event["response"])
            case "response.incomplete" | "response.failed":
                self.document(event["response"] | {"status": event["type"].removeprefix("response.")})
            case kind if kind == "error" or event.get("error"):
                raise ErrorInReplyError(event if event.get("error") else {"error": event})
        return ""

    def document(self, document: Json) -> None:
        self.set_names(document.get("model"), document.get("id"))
        counts = document.get("usage") or {}
        inputs = counts.get("input_tokens_details") or {}
        self.set_usage(
            input_tokens=counts.get("input_tokens"),
            output_tokens=counts.get("output_tokens"),
            cached_tokens=inputs.get("cached_tokens"),
            cache_write_tokens=inputs.get("cache_write_tokens"),
            reasoning_tokens=(counts.get("output_tokens_details") or {}).get("reasoning_tokens"),
        )
        if document.get("error"):
            raise ErrorInReplyError(document)
        # Some servers leave the output out of a stream's last event, and others leave out an item's own event.
        output = (document.get("output") or []) if self._done else document["output"]
        self._items = max(list(self._done.values()), output, key=len)
        self._response, self.complete = document, True

    def _contents(self) -> list[Json]:
        return [each for item in self._items if item["type"] == "message" for each in item["content"]]

    def tokens(self) -> Iterable[Token]:
        entries = [entry for each in self._contents() for entry in each.get("logprobs") or ()]
        return openai_tokens(entries or self._streamed_logprobs)

    def _with_new_ids(self, parts: Iterable[Part]) -> Iterator[Part]:
        """Gives calls new ids, because Bedrock numbers the calls of each reply from zero."""
        used_ids = set(self._call_ids)
        for part in without_repeated_calls(parts):
            if isinstance(part, ToolCallPart):
                part = replace(part, id=new_call_id()) if part.id in used_ids else part
                used_ids.add(part.id)
            yield part

    def _check_images(self, parts: Sequence[Part]) -> None:
        """Raises if the reply is only an image that was not made, which would else be called empty."""
        failed = [item for item in self._items if item["type"] == IMAGE_ITEM and not is_image(item)]
        is_empty = all(isinstance(part, ThinkingPart | TextPart) for part in parts) and not text_of(parts)
        if failed and is_empty:
            error = failed[0].get("error") or {}
            detail = ": ".join(str(error[name]) for name in ("code", "message") if error.get(name))
            reason = "refused" if "moderation" in detail else "failed"
            raise self.response_error(reason, detail or "the image was not made", parts)

    def reply(self) -> WireReply:
        parts = list(self._with_new_ids(decode_parts(self._items, self.prompt.provenance)))
        if refusals := [each["refusal"] for each in self._contents() if each["type"] == "refusal"]:
            raise self.response_error("refused", refusals[0], [*parts, *map(TextPart, refusals)])
        status = self._response.get("status") or "completed"
        why = (self._response.get("incomplete_details") or {}).get("reason") or status
        if status == why == "completed":
            if any(item.get("status") == "incomplete" for item in self._items if item["type"] in MODEL_ITEMS):
                raise self.response_error("cut_off", "incomplete", parts)
            self._check_images(parts)
            return WireReply(parts)
        raise self.response_error(
            {"max_output_tokens": "cut_off", "content_filter": "refused"}.get(why, "failed"), why, parts
        )


def _upload(profile: Profile, media: Media) -> FileRequest:
    fields = {
        "expires_after[anchor]": "created_at",
        "expires_after[seconds]": LIFETIME,
        "purpose": "vision" if media.kind == "image" else "user_data",
    }
    return multipart_upload("/files", {}, fields, media, profile.types[media.mime_type])


def _lookup(profile: Profile, name: str) -> FileRequest:
    return FileRequest(file_path("/files", name), {})


ADAPTER = Adapter(
    build_request=build_request, decode_parts=decode_parts, dialect=OPENAI, files=FilesApi(_upload, _lookup)
)
