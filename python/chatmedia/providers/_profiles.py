"""What each model takes, as data. The table of models in `docs/hosts.md` is generated from it."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, TypedDict

from pydantic import TypeAdapter, ValidationError

from ..errors import ConfigError
from ._hosts import HOSTS, matches, route_of

MB = 10**6


@dataclass(frozen=True, kw_only=True)
class Profile:
    """What one model takes. `ProfileOptions` explains each field. A cap of None means that there is no cap."""

    wire: str = "completions"
    api_version: str = ""
    program: str = "claude"
    types: Mapping[str, str] = field(default_factory=dict)
    tool_result_types: tuple[str, ...] = ()
    animated_gif: bool = True
    plain_images: bool = False
    max_request_bytes: int | None = None
    max_images: int | None = None
    max_image_base64_bytes: int | None = None
    max_image_side: int | None = None
    many_images: int | None = None
    many_includes_pdfs: bool = False
    max_image_side_when_many: int | None = None
    max_image_patches: int | None = None
    max_document_bytes: int | None = None
    max_total_document_bytes: int | None = None
    max_pages: int | None = None
    max_audio_base64_bytes: int | None = None
    max_videos: int | None = None
    max_upload_bytes: int | None = None
    max_audio_upload_bytes: int | None = None
    max_tokens: int | None = None
    temperature: bool = True
    structured_output: bool = True
    binds_thinking: bool = False
    detail: bool = True
    logprobs: bool = False
    finish_reason: bool = True
    cache_breakpoints: int = 0


class ProfileOptions(TypedDict, total=False):
    """The keys of `profile=`, which override what is known of a model. A cap of None means no cap.

    Attributes:
        wire: The format: `anthropic`, `responses`, `completions`, `gemini` or `claude`.
        api_version: Anthropic's version header, or the version in Gemini's paths.
        program: The name or path of the program for `claude-local`.
        types: The MIME types taken: a list, or a mapping to their spellings on the wire.
        tool_result_types: Those that may be inside a tool's result. Others follow it in a user's message.
        animated_gif: Whether a GIF may have several frames.
        plain_images: Whether the model is sent only opaque JPEG and PNG of 8 bits. llama.cpp drops alpha and may
            lack WebP, and Ollama lacks GIF.
        max_request_bytes: The whole request body.
        max_images: Images in a request.
        max_image_base64_bytes: One image, as base64.
        max_image_side: An image's longer side, in pixels.
        many_images: With more images than this, `max_image_side_when_many` applies.
        many_includes_pdfs: Whether each PDF counts as one image toward `many_images`.
        max_image_side_when_many: The longer side of each image in such a request.
        max_image_patches: An image's area, in patches of 32x32 pixels.
        max_document_bytes: One PDF.
        max_total_document_bytes: All PDFs in a request.
        max_pages: PDF pages in a request.
        max_audio_base64_bytes: One sound, as base64.
        max_videos: Videos in a request.
        max_upload_bytes: One uploaded file. `None` means that the model takes no uploads.
        max_audio_upload_bytes: One uploaded sound.
        max_tokens: The default length of a reply, where the provider demands one.
        temperature: Whether a temperature is taken. If not, it is left out with a warning.
        structured_output: Whether a schema can be enforced. If not, `ask` puts it in the instructions.
        binds_thinking: Whether a thinking block is valid only after the exact messages that it followed.
        detail: Whether a `MediaPart`'s `detail` is taken. If not, it is left out.
        logprobs: Whether tasks may ask for log-probabilities. If the server refuses, they ask again without.
        finish_reason: Whether a Chat Completions stream must say why it ended. If not, `[DONE]` is enough.
        cache_breakpoints: The most `cache_control` marks in a request. With 0, `cache=True` adds none.
    """

    wire: Literal["anthropic", "responses", "completions", "gemini", "claude"]
    api_version: str
    program: str | os.PathLike[str]
    types: Collection[str] | Mapping[str, str]
    tool_result_types: Collection[str]
    animated_gif: bool
    plain_images: bool
    max_request_bytes: int | None
    max_images: int | None
    max_image_base64_bytes: int | None
    max_image_side: int | None
    many_images: int | None
    many_includes_pdfs: bool
    max_image_side_when_many: int | None
    max_image_patches: int | None
    max_document_bytes: int | None
    max_total_document_bytes: int | None
    max_pages: int | None
    max_audio_base64_bytes: int | None
    max_videos: int | None
    max_upload_bytes: int | None
    max_audio_upload_bytes: int | None
    max_tokens: int | None
    temperature: bool
    structured_output: bool
    binds_thinking: bool
    detail: bool
    logprobs: bool
    finish_reason: bool
    cache_breakpoints: int


class Row(NamedTuple):
    provider: str
    models: str
    """Glob patterns for model ids, separated by spaces."""
    source: str
    date: str
    values: dict[str, Any]


def _as_is(*mime_types: str) -> dict[str, str]:
    return {mime_type: mime_type for mime_type in mime_types}


IMAGES = _as_is("image/jpeg", "image/png", "image/gif", "image/webp")
IMAGES_AND_PDF = IMAGES | _as_is("application/pdf")
CHAT_AUDIO = {"audio/wav": "wav", "audio/mpeg": "mp3"}
RESPONSES_AUDIO = _as_is("audio/wav", "audio/mpeg", "audio/mp4", "audio/webm", "audio/ogg")
GEMINI_IMAGES = IMAGES | _as_is("image/heic", "image/heif")
GEMINI_TYPES = (
    GEMINI_IMAGES
    | _as_is(
        "application/pdf", "audio/wav", "audio/mpeg", "audio/aiff", "audio/aac", "audio/ogg", "audio/flac"
    )
    | _as_is("audio/webm", "video/mp4", "video/mpeg", "video/x-flv", "video/webm", "video/3gpp")
    | {"audio/mp4": "audio/m4a", "video/quicktime": "video/mov", "video/x-msvideo": "video/avi"}
    | {"video/x-ms-wmv": "video/wmv"}
)
VERTEX_TYPES = {
    name: spelling
    for name, spelling in GEMINI_TYPES.items()
    if name not in ("image/gif", "audio/aiff", "video/x-msvideo")
} | {"video/quicktime": "video/quicktime", "audio/aac": "audio/x-aac"}
CLAUDE_200K = "claude-*-4-5* claude-*-4-1* claude-*-4-2* claude-3*"
CLAUDE_AFTER_5_0 = "claude-*[a-z]-5-[1-9] claude-*[a-z]-5-[1-9]-* claude-*[a-z]-[6-9]*"

# Every row that matches applies, and a later row overrides an earlier one.
# fmt: off
TABLE = (
    Row("anthropic", "*", "anthropic SDK 2.25.0", "2026-12-22", {
        "wire": "anthropic", "api_version": "2026-10-21", "types": IMAGES_AND_PDF, "temperature": False,
        "tool_result_types": tuple(IMAGES_AND_PDF), "max_tokens": 16_000}),
    Row("anthropic", "*", "Anthropic's vision guide", "2026-08-22", {
        "max_images": 600, "max_image_base64_bytes": 10 * MB, "max_image_side": 8000, "many_images": 20,
        "max_image_side_when_many": 2000}),
    Row("anthropic", "*", "Anthropic's PDF and Files guides", "2026-08-22", {
        "max_pages": 600, "max_upload_bytes": 500 * MB}),
    Row("anthropic", "*", "Anthropic's errors guide", "after 2026-10-21", {
        "max_request_bytes": 128 * MB}),
    Row("anthropic", "*", "Anthropic's prompt caching guide", "2026-08-22", {
        "cache_breakpoints": 4}),
    Row("anthropic", CLAUDE_200K, "Anthropic's vision and PDF guides", "2026-08-22", {
        "max_images": 100, "max_pages": 100}),
    Row("anthropic", f"claude-*-4-6* {CLAUDE_200K}", "Anthropic's migration guide", "2026-10-21", {
        "temperature": True}),
    Row("anthropic", CLAUDE_AFTER_5_0, "Anthropic's model pages", "2026-12", {
        "binds_thinking": True}),

    Row("openai", "*", "OpenAI's vision guide", "2026-11", {
        "wire": "responses", "types": IMAGES_AND_PDF, "animated_gif": False, "max_request_bytes": 512 * MB,
        "max_images": 1500}),
    Row("openai", "*", "OpenAI's file inputs guide, second-hand", "2026", {
        "max_document_bytes": 50 * MB, "max_total_document_bytes": 50 * MB}),
    Row("openai", "*", "openai SDK 3.76.1", "2026-12", {
        "tool_result_types": (*IMAGES_AND_PDF, *RESPONSES_AUDIO), "max_upload_bytes": 512 * MB}),
    Row("openai", "gpt-[5-9]* o[0-9]*", "OpenAI's latest model guide, second-hand", "2026-11", {
        "temperature": False}),
    Row("openai", "gpt-5.6* gpt-6*", "OpenAI's vision guide, second-hand", "2026-11", {
        "max_image_patches": 30_000}),
    Row("openai", "gpt-6.3-astra*", "openai SDK 3.76.1; the model's inputs second-hand", "2026-12", {
        "types": IMAGES_AND_PDF | RESPONSES_AUDIO, "max_audio_base64_bytes": (50 << 20) - 32,
        "max_audio_upload_bytes": 100 << 20}),
    Row("openai", "gpt-audio* gpt-4o*-audio*", "openai SDK 3.76.1; litellm 1.114.2", "2026-12", {
        "wire": "completions", "types": CHAT_AUDIO, "structured_output": False, "max_upload_bytes": None}),
    Row("openai", "o3-mini* o1-mini* gpt-4 gpt-4-0* gpt-3.5*", "litellm 1.114.2", "2026-12", {
        "types": {}}),
    Row("openai", "gpt-4.1* gpt-4o gpt-4o-2* gpt-4o-mini gpt-4o-mini-2*", "openai SDK 3.76.1", "2026-12", {
        "logprobs": True}),

    Row("gemini", "*", "google-genai SDK 3.12.0", "2026-12", {
        "wire": "gemini", "api_version": "v1", "types": GEMINI_TYPES}),
    Row("gemini", "*", "Gemini's file input methods guide", "2026", {
        "max_request_bytes": 100 * MB, "max_upload_bytes": 2000 * MB}),
    Row("gemini", "*", "Gemini's document, image and video guides, second-hand", "2026-11", {
        "max_document_bytes": 50 * MB, "max_pages": 1000, "max_images": 3600, "max_videos": 10}),
    Row("gemini", "gemini-[!12]*", "Gemini's function calling guide", "2026", {
        "tool_result_types": ("image/jpeg", "image/png", "image/webp", "application/pdf")}),
    Row("gemini", "gemini-4*", "Gemini's model pages, second-hand", "2026-11", {
        "temperature": False}),
    Row("gemini", "*-latest", "google-genai SDK 3.12.0", "2026-12", {
        "api_version": "v1beta"}),
    Row("gemini", "gemma*", "litellm 1.114.2", "2026-12", {
        "types": GEMINI_IMAGES}),
    Row("gemini", "gemini-[12]* gemma*", "langchain4j's report 4389", "2026", {
        "detail": False}),
    Row("gemini", "gemini-2.5-flash gemini-2.5-flash-lite", "a recording from Vertex", "2026-08", {
        "logprobs": True}),

    Row("openai-compatible", "*", "llama.cpp, vLLM and Ollama documentation", "2026", {
        "types": IMAGES}),
    Row("openai-compatible", "*", "llama.cpp's and Ollama's formats; llama.cpp's alpha second-hand", "2026", {
        "plain_images": True}),
    Row("openai-compatible", "*", "Ollama's code; vLLM second-hand", "2026-08", {
        "logprobs": True}),

    Row("azure", "*", "Azure's Files API is not verified", "2026-12", {
        "max_upload_bytes": None}),
    Row("azure", "*", "Azure's error message, second-hand", "2026-10", {
        "max_images": 50}),
    Row("azure", "claude*", "Anthropic's vision guide and its guides to the clouds", "after 2026-10-21", {
        "max_request_bytes": 32 * MB, "max_images": 600}),
    Row("azure", CLAUDE_200K, "Anthropic's vision guide", "2026-08-22", {
        "max_images": 100}),
    Row("bedrock", "*", "Anthropic's guides to the clouds", "after 2026-10-21", {
        "max_request_bytes": 20 * MB, "max_upload_bytes": None}),
    Row("bedrock", "*anthropic.* arn:*", "Anthropic's vision and Bedrock guides", "2026-08-22", {
        "max_image_base64_bytes": 5 * MB, "many_includes_pdfs": True, "structured_output": False}),
    Row("vertex", "*", "google-genai SDK 3.12.0; Anthropic's Vertex guide", "2026-12", {
        "max_upload_bytes": None}),
    Row("vertex", "claude*", "Anthropic's guides to the clouds", "after 2026-10-21", {
        "max_request_bytes": 30 * MB}),
    Row("vertex", "claude*", "Anthropic's vision guide", "2026-08-22", {
        "many_includes_pdfs": True}),
    Row("vertex", "gemini*", "google-genai SDK 3.12.0; Vertex's image guide", "2026-12", {
        "api_version": "v1beta1", "max_image_base64_bytes": 7 * MB * 4 // 3, "max_images": 3000}),
    Row("vertex", "gemini*", "Vertex's model pages", "2026", {
        "types": VERTEX_TYPES}),

    Row("openrouter", "*", "a recording", "2026-08", {
        "types": IMAGES_AND_PDF}),
    Row("openrouter", "anthropic/* ~anthropic/*", "OpenRouter's prompt caching guide, second-hand", "2026", {
        "cache_breakpoints": 4}),
    Row("ollama", "*", "Ollama's code", "2026-08-21", {
        "types": _as_is("image/jpeg", "image/png", "image/webp")}),
    Row("groq", "*", "groq SDK 1.7.0", "2026-12", {
        "logprobs": False}),
    Row("mistral", "*", "a recording", "2026-08", {
        "types": IMAGES_AND_PDF}),
    Row("xai", "*", "recordings", "2026-08", {
        "wire": "responses", "logprobs": False}),
    Row("deepseek", "*", "inspect_ai's report 4916", "2026", {
        "structured_output": False}),

    Row("claude-local", "*", "claude-agent-sdk 0.2.205", "2026-12", {
        "wire": "claude", "temperature": False, "max_request_bytes": 10 * MB}),
)
# fmt: on


def profile_of(provider: str, model: str, overrides: Mapping[str, Any] | None = None) -> Profile:
    profile = Profile()
    vendor = route_of(provider, model).profiles_from
    ids = {vendor: _vendor_id(model) if HOSTS[provider].routes else model, provider: model}
    for row in TABLE:
        if row.provider in ids and matches(ids[row.provider], row.models):
            profile = replace(profile, **row.values)
    return _overridden(profile, dict(overrides)) if overrides else profile


def _vendor_id(model: str) -> str:
    """Turns a cloud's id, such as "us.anthropic.claude-opus-4-8" or "claude-haiku-4-5@20251001", into the vendor's."""
    return re.sub(r"^(.*[./])?(anthropic|openai)\.", "", model).replace("@", "-")


def _overridden(profile: Profile, overrides: dict[str, Any]) -> Profile:
    known = [each.name for each in fields(Profile)]
    if unknown := [name for name in overrides if name not in known]:
        raise ConfigError(f"profile has no field {unknown[0]!r}; it has {', '.join(known)}")
    if isinstance(overrides.get("types"), list | tuple | set | frozenset):
        is_completions = overrides.get("wire", profile.wire) == "completions"
        wire_types = {**profile.types, **(CHAT_AUDIO if is_completions else {})}
        overrides["types"] = {name: wire_types.get(name, name) for name in overrides["types"]}
    if "program" in overrides:
        overrides["program"] = str(overrides["program"])
    try:
        profile = TypeAdapter(Profile).validate_python(vars(profile) | overrides)
    except ValidationError as error:
        first = error.errors()[0]
        raise ConfigError(f"profile field {first['loc'][0]!r}: {first['msg']}") from None
    allowed = dict.fromkeys(name for row in TABLE for name in row.values.get("types", ()))
    if unknown := [name for name in (*profile.types, *profile.tool_result_types) if name not in allowed]:
        raise ConfigError(f"no attachment has the type {unknown[0]!r}; a profile takes {', '.join(allowed)}")
    if profile.wire in ("anthropic", "gemini") and not profile.api_version:
        raise ConfigError(f"a profile with the wire format {profile.wire!r} needs an api_version")
    return profile
