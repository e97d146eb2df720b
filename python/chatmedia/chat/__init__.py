"""One client for every provider."""

from ._clients import AsyncChatClient, ChatClient
from ._events import Completed, Event, TextDelta, ToolCallFinished, ToolCallStarted

__all__ = [
    "AsyncChatClient",
    "ChatClient",
    "Completed",
    "Event",
    "TextDelta",
    "ToolCallFinished",
    "ToolCallStarted",
]
