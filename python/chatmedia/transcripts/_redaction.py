"""Masks the secrets in a conversation that is to be shared."""

import json
import operator
from dataclasses import replace
from functools import cache
from typing import Any

from .. import _core
from ..media import Media
from ..messages import MediaPart, Part, ToolCallPart, ToolResultPart
from ._conversation import Conversation
from ._entries import Entry, UncheckedMedia


@cache
def _scanner() -> _core.SecretScanner:
    return _core.SecretScanner([])


class Redactor:
    """Puts asterisks in place of what `secrets` would find, and counts the distinct ones."""

    def __init__(self, *, is_on: bool = True) -> None:
        self.is_on = is_on
        self._masked: set[bytes] = set()

    @property
    def count(self) -> int:
        return len(self._masked)

    def content(self, text: bytes) -> bytes:
        if not (found := self.is_on and _scanner().mask(text)):
            return text
        self._masked.update(found[1])
        return found[0]

    def text(self, text: str) -> str:
        if not self.is_on:
            return text
        masked = self.content(content := text.encode(errors="surrogatepass"))
        return text if masked is content else masked.decode(errors="surrogatepass")

    def conversation(self, conversation: Conversation) -> Conversation:
        """Returns a masked copy. The caller's own conversation stays exact."""
        if not self.is_on:
            return conversation
        return type(conversation)(
            conversation._log.with_mask(self.text),
            conversation.id,
            conversation.format,
            map(self._entry, conversation._all_entries),
            conversation._title and self.text(conversation._title),
            project=conversation.project and self.text(conversation.project),
            parent=conversation.parent,
            started=conversation._started,
        )

    def _entry(self, entry: Entry) -> Entry:
        parts = [self._part(part) for part in entry.parts]
        return entry if all(map(operator.is_, parts, entry.parts)) else replace(entry, parts=parts)

    def _part(self, part: Part) -> Any:
        changes: dict[str, Any]
        if isinstance(part, MediaPart):
            name = part.media.name and self.text(part.media.name)
            return (
                part if name == part.media.name else replace(part, media=Media._of(part.media._checked, name))
            )
        if isinstance(part, ToolResultPart):
            changes = {"parts": tuple(map(self._part, part.parts))}
        elif isinstance(part, ToolCallPart):
            changes = {"arguments": self._arguments(part.arguments)}
        else:
            changes = {"text": self.text(part.text)}
            if isinstance(part, UncheckedMedia) and part.name:
                changes["name"] = self.text(part.name)
        is_same = all(getattr(part, name) == value for name, value in changes.items())
        return part if is_same else replace(part, **changes)

    def _arguments(self, arguments: Any) -> Any:
        if isinstance(arguments, str):
            return self.text(arguments)
        # Some secrets are known only by the name of their member, and masking keeps JSON valid.
        masked = self.text(written := json.dumps(arguments, ensure_ascii=False, default=str))
        return arguments if masked is written else json.loads(masked)
