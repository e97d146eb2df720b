"""Where an attachment stands in a record, and what the record says about it."""

import re
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ...media import Media
from .._blocks import attachment_in
from .._entries import UncheckedMedia
from .._log import MALFORMED
from ._pieces import JsonPath

_DATA_MEMBER = re.compile("[dD]ata|base64|url|source|result|image|document|audio|video|file$")
_LABELS = ("media_type", "mime_type", "mimeType", "format")
_KINDS = {"image": "image", "input_image": "image", "image_url": "image", "computer_screenshot": "image"}
_KINDS |= {"image_generation_call": "image", "input_audio": "audio"}
_KINDS |= {"document": "document", "input_file": "document", "file": "document"}


class Slot(NamedTuple):
    """The shape of a block that holds media. A bare string is a slot with an empty `data`."""

    data: JsonPath = ()
    label: JsonPath | None = None
    """The member that states the type, if one does."""
    type: str = ""
    name: str | None = None

    @property
    def kind(self) -> str | None:
        """The kind of media that such a block is for. Gemini's parts take any."""
        return _KINDS.get(self.type)

    @property
    def needs_uri(self) -> bool | None:
        """Whether the data must be a data URI, or must be bare. It is None where either will do."""
        last = self.data[-1] if self.data else None
        return True if last in ("url", "image_url") else False if last in ("data", "result") else None

    @property
    def can_be_text(self) -> bool:
        """Whether a note can replace it. The output of a computer call has to be an image."""
        return self.type != "computer_screenshot"


@dataclass(eq=False, slots=True)
class Content:
    """The gate's verdict on a payload, which all its copies share."""

    digest: bytes
    size: int
    """The length of its base64."""
    media: Media | None = None
    error: str = ""
    mime_type: str | None = None
    """What its first bytes say, also if it fails the gate."""
    data: str = ""
    """The log's text or mark, which is kept only for an image that can be converted."""


@dataclass(eq=False, slots=True)
class Place:
    """One attachment, or one copy of it."""

    piece: int
    line: int
    path: JsonPath
    slot: Slot
    content: Content
    label: str | None
    is_uri: bool
    is_standard: bool
    """Whether its base64 is padded, in the standard alphabet and on one line."""
    use: Literal["sent", "unsent", "text", "copy"] = "copy"
    """An unsent one is in a rewound or compacted message, and a copy is in no message.

    A model reads what is in a text or in a call's arguments as text, so that is never changed.
    """
    format: str = ""
    """The format of the conversation that has it."""
    other_file: str | None = None
    """The name of the file that has it, if that is another of the same thread. It counts, but is not changed."""


@dataclass(eq=False, slots=True)
class Flaw:
    """A block that is no attachment, and that the model refuses if it is sent."""

    piece: int
    line: int
    path: JsonPath
    fault: Literal["empty", "orphaned"]

    @property
    def cause(self) -> str:
        if self.fault == "empty":
            return "a text block is empty"
        return "a tool's result is sent without its call, which was compacted away or lost"


class Thinking(NamedTuple):
    """A thinking block, whose signature may cover all that came before it."""

    piece: int
    path: JsonPath
    size: int


def slot_in(block: dict[str, Any]) -> Slot | None:
    """Returns where a block holds its media, or None if it is no media or only refers to some."""
    try:
        attachment = attachment_in(block)
    except MALFORMED:
        return None
    kind = type_ if isinstance(type_ := block.get("type"), str) else ""
    if attachment is None and kind != "computer_screenshot":
        return None
    members: dict[JsonPath, Any] = {(key,): value for key, value in block.items()}
    for holder, inner in block.items():
        if isinstance(inner, dict):
            members |= {(holder, key): value for key, value in inner.items()}
    texts = {path: value for path, value in members.items() if isinstance(value, str)}
    if isinstance(attachment, UncheckedMedia):
        name = attachment.name
        found = [
            p for p, text in texts.items() if text == attachment.data and _DATA_MEMBER.search(str(p[-1]))
        ]
    else:
        # The readers take any other text in `image_url` for an address, but a provider refuses it.
        name, paths = None, (("image_url",), ("image_url", "url"))
        found = [path for path in paths if path in texts and not re.match(r"\w+://", texts[path])]
    if not found:
        return None
    labels = (
        path
        for path, text in texts.items()
        if path[:-1] == found[0][:-1] and (path[-1] in _LABELS or (path[-1] == "type" and "/" in text))
    )
    return Slot(found[0], next(labels, None), kind, name)
