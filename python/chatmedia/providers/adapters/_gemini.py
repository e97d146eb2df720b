"""Gemini's generateContent."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import groupby
from urllib.parse import quote

from ...media import Media
from ...messages import MediaPart, Message, Part, TextPart, ThinkingPart, ToolCallPart, ToolResultPart
from .._encoding import encode_history
from .._files import ContentStep, FileRequest, FilesApi, RawBody, file_path
from .._finish_reasons import ending_of, latest_reason
from .._generated import Refused, admitted, generated_part, is_pcm
from .._profiles import Profile
from .._tokens import Token, gemini_tokens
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
    arguments_object,
    new_call_id,
    portable_name,
    split_media,
    without_none,
)
from ..schema._dialects import GEMINI

# Gemini takes this in place of a signature on a tool call that another model made.
FOREIGN_CALL = "skip_thought_signature_validator"
TOOL_NAME_PATTERN = "[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}"
RESOLUTIONS = {
    "low": "MEDIA_RESOLUTION_LOW",
    "high": "MEDIA_RESOLUTION_HIGH",
    "original": "MEDIA_RESOLUTION_ULTRA_HIGH",
}


def build_request(prompt: Prompt) -> WireRequest:
    functions = [
        {"name": t.name, "description": t.description, "parametersJsonSchema": t.parameters}
        for t in prompt.tools
    ]
    settings = without_none(
        maxOutputTokens=prompt.max_tokens,
        temperature=prompt.temperature,
        responseMimeType=prompt.schema and "application/json",
        responseJsonSchema=prompt.schema,
        responseLogprobs=None if prompt.logprobs is None else True,
        logprobs=prompt.logprobs or None,
    )
    # Gemini refuses an image in the model's turn that lacks the model's signature.
    history = encode_history(
        prompt,
        partial(_encode, prompt),
        None,
        may_stay=lambda part: prompt.native(part).get("model") == prompt.model,
    )
    body = without_none(
        contents=history.entries,
        systemInstruction={"parts": [{"text": prompt.system}]} if prompt.system else None,
        tools=[{"functionDeclarations": functions}] if functions else None,
        generationConfig=settings or None,
        continuationToken=prompt.continuation,
    )
    method = "streamGenerateContent?alt=sse" if prompt.stream else "generateContent"
    path = f"/{prompt.profile.api_version}/models/{quote(prompt.model, safe='')}:{method}"
    return WireRequest(path, body, lambda: GeminiParser(prompt), history=history, history_member="contents")


def _encode(prompt: Prompt, messages: list[Message], _: None) -> tuple[list[Json], None]:
    # We make up an id for a tool call that comes without one. Gemini must not be sent that id.
    made_up_ids = {
        part.id
        for message in messages
        for part in message.parts
        if isinstance(part, ToolCallPart) and prompt.native(part).get("unnamed")
    }
    return [content for message in messages for content in _contents(message, prompt, made_up_ids)], None


def _contents(message: Message, prompt: Prompt, made_up_ids: set[str]) -> list[Json]:
    parts, after = [], []
    first_call = next((part for part in message.parts if isinstance(part, ToolCallPart)), None)
    for part in message.parts:
        # A generated image may be sent as a user's attachment, where its signature means nothing.
        native = prompt.native(part) if message.role == "assistant" else {}
        signature = without_none(thoughtSignature=native.get("signature"))
        if isinstance(part, ToolResultPart):
            kept, moved = split_media(part, prompt.profile.tool_result_types)
            uploaded = [each for each in kept if prompt.file_id(each.media)]
            after += [_text_or_media(each, prompt) for each in [*moved, *uploaded]]
            response = without_none(
                id=None if part.call_id in made_up_ids else part.call_id,
                name=portable_name(part.name, TOOL_NAME_PATTERN),
                response={"error" if part.is_error else "output": part.text},
                parts=[_inline(each, prompt) for each in kept if not prompt.file_id(each.media)] or None,
            )
            parts.append({"functionResponse": response})
        elif isinstance(part, ToolCallPart):
            if part is first_call and not signature and native.get("model") != prompt.model:
                signature = {"thoughtSignature": FOREIGN_CALL}
            function = without_none(
                id=None if part.id in made_up_ids else part.id,
                name=portable_name(part.name, TOOL_NAME_PATTERN),
                args=arguments_object(part),
            )
            parts.append({"functionCall": function, **signature})
        elif isinstance(part, ThinkingPart):
            if "part" in native:
                parts.append(native["part"])
        elif isinstance(part, MediaPart) or part.text or signature:
            parts.append(_text_or_media(part, prompt) | signature)
    role = "model" if message.role == "assistant" else "user"
    # Gemini wants tool results alone in their message, so their attachments follow in another.
    return [{"role": role, "parts": each} for each in (parts, after) if each]


def _inline(part: MediaPart, prompt: Prompt) -> Json:
    return {"inlineData": {"mimeType": prompt.wire_type(part.media), "data": InlineMedia(part.media)}}


def _text_or_media(part: TextPart | MediaPart, prompt: Prompt) -> Json:
    if isinstance(part, TextPart):
        return {"text": part.text}
    uri, level = prompt.file_id(part.media), RESOLUTIONS.get(prompt.detail(part) or "")
    data = (
        {"fileData": {"mimeType": prompt.wire_type(part.media), "fileUri": uri}}
        if uri
        else _inline(part, prompt)
    )
    return data | without_none(mediaResolution=level and {"level": level})


def decode_parts(content: Json, provenance: Provenance) -> list[Part]:
    parts: list[Part | Refused] = []
    for kind, group in groupby(content.get("parts") or (), _joinable_kind):
        if kind == "text":
            if text := "".join(part["text"] for part in group):
                parts.append(TextPart(text))
        elif kind:
            parts.append(_generated(list(group), provenance))
        else:
            parts += [
                _generated([part], provenance) if is_generated(part) else decode_part(part, provenance)
                for part in group
            ]
    return admitted(parts, provenance.model)


def _joinable_kind(part: Json) -> str | None:
    """Returns the kind by which a part joins its neighbours, if it may.

    A stream splits text and speech into many parts. A part with a signature must stay as it is.
    """
    if part.keys() == {"inlineData"} and is_pcm(mime_type := part["inlineData"].get("mimeType")):
        return str(mime_type)
    return "text" if part.keys() == {"text"} else None


def is_generated(part: Json) -> bool:
    # The drafts that a model draws while it thinks are not its answer.
    return "inlineData" in part and not part.get("thought")


def _generated(pieces: list[Json], provenance: Provenance) -> MediaPart | Refused:
    native = provenance.native(signature=pieces[0].get("thoughtSignature"), model=provenance.model)
    data = [piece["inlineData"].get("data", "") for piece in pieces]
    return generated_part(data, pieces[0]["inlineData"].get("mimeType"), native)


def decode_part(part: Json, provenance: Provenance) -> Part:
    signature = part.get("thoughtSignature")
    if function := part.get("functionCall"):
        call_id = function.get("id") or new_call_id()
        native = provenance.native(
            signature=signature, unnamed=not function.get("id"), model=provenance.model
        )
        return ToolCallPart(call_id, function["name"], function.get("args") or {}, native=native)
    if "text" in part and not part.get("thought"):
        return TextPart(part["text"], native=provenance.native(signature=signature))
    return ThinkingPart(part.get("text", ""), native=provenance.native(part=part))


class GeminiParser(ReplyParser):
    has_final_event = False

    def __init__(self, prompt: Prompt) -> None:
        super().__init__(prompt)
        self._parts: list[Json] = []
        self._candidate: Json = {}
        self._blocked: str | None = None
        self._logprobs: list[Json] = []

    def event(self, event: Json) -> str:
        if event.get("error"):
            raise ErrorInReplyError(event)
        self.set_names(event.get("modelVersion"), event.get("responseId"))
        if counts := event.get("usageMetadata"):
            thoughts = counts.get("thoughtsTokenCount") or 0
            self.set_usage(
                input_tokens=(counts.get("promptTokenCount") or 0)
                + (counts.get("toolUsePromptTokenCount") or 0),
                output_tokens=(counts.get("candidatesTokenCount") or 0) + thoughts,
                cached_tokens=counts.get("cachedContentTokenCount"),
                reasoning_tokens=thoughts,
            )
        candidate = (event.get("candidates") or [{}])[0]
        parts = (candidate.get("content") or {}).get("parts") or []
        self._parts += parts
        if logprobs := candidate.get("logprobsResult"):
            self._logprobs.append(logprobs)
        finish = latest_reason(self._candidate.get("finishReason"), candidate.get("finishReason"))
        self._candidate |= without_none(**candidate) | without_none(finishReason=finish)
        self._blocked = (event.get("promptFeedback") or {}).get("blockReason") or self._blocked
        self.complete = bool(self._blocked or self._candidate.get("finishReason"))
        return "".join(self._text_of(part) for part in parts if not part.get("thought"))

    def _text_of(self, part: Json) -> str:
        if part.keys() - {"text", "thought", "thoughtSignature"} and "text" not in part:
            self.end_passage()
        text = part.get("text", "")
        if not isinstance(text, str):
            raise TypeError("not a reply")
        return self.set_apart(text)

    def document(self, document: Json) -> None:
        self.event(document)
        if not document.keys() & {"candidates", "promptFeedback", "usageMetadata"}:
            raise ValueError("not a reply")
        self.complete = True

    def tokens(self) -> Iterable[Token]:
        return gemini_tokens(self._logprobs)

    def reply(self) -> WireReply:
        parts = decode_parts({"parts": self._parts}, self.prompt.provenance)
        finish = self._candidate.get("finishReason")
        detail = ": ".join(filter(None, (self._blocked or finish, self._candidate.get("finishMessage"))))
        if self._blocked or ending_of(finish) == "refused":
            raise self.response_error("refused", detail, parts)
        if finish == "STOP":
            return WireReply(parts)
        if finish == "CONTINUATION" and (token := self._candidate.get("continuationToken")):
            return WireReply(parts, continuation=token)
        raise self.response_error(
            "cut_off" if finish == "MAX_TOKENS" else "failed", detail or "no reason given", parts
        )


def _key_header(key: str, headers: Mapping[str, str]) -> dict[str, str]:
    return {"x-goog-api-key": key}


def _announce_upload(profile: Profile, media: Media) -> FileRequest:
    mime_type = profile.types[media.mime_type]
    headers = {
        "x-goog-upload-protocol": "resumable",
        "x-goog-upload-command": "start",
        "x-goog-upload-header-content-length": str(media.size),
        "x-goog-upload-header-content-type": mime_type,
    }
    return FileRequest(f"/upload/{profile.api_version}/files", headers, {"file": {"mimeType": mime_type}})


def _upload_content(media: Media) -> FileRequest:
    headers = {
        "x-goog-upload-offset": "0",
        "x-goog-upload-command": "upload, finalize",
        "content-type": "application/octet-stream",
    }
    return FileRequest("", headers, RawBody(b"", media, b""))


def _lookup(profile: Profile, name: str) -> FileRequest:
    return FileRequest(file_path(f"/{profile.api_version}/files", name), {})


ADAPTER = Adapter(
    build_request=build_request,
    decode_parts=decode_parts,
    dialect=GEMINI,
    key_header=_key_header,
    files=FilesApi(_announce_upload, _lookup, ContentStep("x-goog-upload-url", _upload_content)),
)
