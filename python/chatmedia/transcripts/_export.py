"""Writes messages as the vendors' own message lists."""

from base64 import b64encode
from collections.abc import Iterable
from typing import Any

from ..messages import Message
from ..providers._message_lists import message_list
from ..providers._wire import InlineMedia


def export(messages: Iterable[Message], format: str) -> list[dict[str, Any]]:
    """Returns a list for a vendor's SDK, with the media as base64. Thinking and its signatures are left out.

    The list is for `messages`, `input` or `contents`, so give the instructions to the SDK yourself. Where a format
    takes no media from the assistant, generated media follows in a message of the user.

    Args:
        format: "anthropic", "openai-chat", "openai-responses" or "gemini".

    Raises:
        MediaUnsupportedError: The format has no place for one of the attachments.
    """
    messages = list(messages)
    if not all(isinstance(message, Message) for message in messages):
        raise TypeError("export takes Message objects, such as conversation.messages or client.history")
    return [_with_base64(each) for each in message_list(messages, format)]


def _with_base64(value: Any) -> Any:
    if isinstance(value, InlineMedia):
        return value.prefix + b64encode(value.media.read()).decode()
    if isinstance(value, dict):
        return {name: _with_base64(member) for name, member in value.items()}
    return [_with_base64(item) for item in value] if isinstance(value, list) else value
