"""Writes the vendors' message lists outside of a request."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..errors import MediaUnsupportedError
from ..messages import Message
from ._list_formats import FORMATS
from ._profiles import CHAT_AUDIO, GEMINI_TYPES, IMAGES_AND_PDF, RESPONSES_AUDIO, Profile
from ._wire import Prompt
from .adapters import ADAPTERS


class _Form(NamedTuple):
    profile: Profile
    member: str
    """The member of a request that holds the list."""


_IN_RESULTS = tuple(IMAGES_AND_PDF)
_FORMS = {
    "anthropic": _Form(
        Profile(wire="anthropic", types=IMAGES_AND_PDF, tool_result_types=_IN_RESULTS), "messages"
    ),
    "openai-chat": _Form(Profile(wire="completions", types=IMAGES_AND_PDF | CHAT_AUDIO), "messages"),
    "openai-responses": _Form(
        Profile(wire="responses", types=IMAGES_AND_PDF | RESPONSES_AUDIO, tool_result_types=_IN_RESULTS),
        "input",
    ),
    # Only some of Gemini's models take media within a result, and all take it in the message after.
    "gemini": _Form(Profile(wire="gemini", types=GEMINI_TYPES), "contents"),
}


def check_format(format: str) -> None:
    if format not in _FORMS:
        raise ValueError(f"{format!r} is not a format that can be written; use one of {', '.join(FORMATS)}")


def training_example(system: str | None, messages: list[Any], format: str) -> dict[str, Any]:
    """Returns a list of that format with its instructions, as one line of a file for fine-tuning."""
    member = _FORMS[format].member
    if not system:
        return {member: messages}
    if format == "anthropic":
        return {"system": system, member: messages}
    if format == "gemini":
        return {"systemInstruction": {"parts": [{"text": system}]}, member: messages}
    return {member: [{"role": "system", "content": system}, *messages]}


def message_list(messages: Sequence[Message], format: str) -> list[Any]:
    """Returns the messages in a wire format. The media in the result is still `InlineMedia`."""
    check_format(format)
    profile, member = _FORMS[format]
    for media in (media for message in messages for media in message.media):
        if media.mime_type not in profile.types:
            raise MediaUnsupportedError(
                f"the format {format} has no place for {media._label()}; use another format"
            )
    # No part's native data is filed under an empty name.
    prompt = Prompt(
        provider="",
        model="-",
        profile=profile,
        address_id="",
        primary_address_id="",
        system=None,
        messages=messages,
    )
    return list(ADAPTERS[profile.wire].build_request(prompt).body[member])
