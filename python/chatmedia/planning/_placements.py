"""The places in a history that hold an attachment, and how each is sent."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Literal

from ..conversion._result import BYTES_AROUND_MEDIA, Conversion, is_embedded
from ..conversion._spec import Limits
from ..media import Media
from ..messages import MediaPart, Message, flattened
from ..providers._limits import base64_size
from ..providers._wire import FileId, Prompt


@dataclass(frozen=True, eq=False, slots=True)
class Placement:
    """One place in the history that holds an attachment."""

    media: Media
    message_index: int
    is_generated: bool
    is_embedded: bool
    """Whether it was found inside another file, so that it is left out if the model cannot take it."""
    native_size: int
    """The bytes of native data that go with it. Gemini's signature on an image is larger than the image."""
    delivery: Literal["inline", "upload", "omit"] = "inline"
    conversion: Conversion | None = None
    limits: Limits | None = None
    """If the conversion is only a sketch, these are the limits within which it is to be made."""
    file_ids: tuple[FileId | None, ...] = ()
    """If any of its files goes by an id, this has an item for each of them."""
    _omitted: "Placement | None" = None

    @property
    def omitted(self) -> "Placement":
        """This place with its attachment left out. It is always the same object, so that plans are quick to compare."""
        return self._omitted or self

    def is_like(self, other: "Placement") -> bool:
        """Whether another placement for the same place in the same message is sent in the same way."""
        # A sketch is equal to its conversion, so only the same object will do.
        return (
            self.conversion is other.conversion
            and self.delivery == other.delivery
            and self.limits == other.limits
            and self.file_ids == other.file_ids
        )

    @property
    def files(self) -> Sequence[Media]:
        """The attachment, or those that it has been converted to. They are uploaded or omitted together."""
        return self.conversion.media if self.conversion else (self.media,)

    @property
    def text_size(self) -> int:
        """What it adds to a request beside base64. That stays after an upload, and goes with an omission."""
        return self.conversion.text_size if self.conversion else self.native_size

    @property
    def size(self) -> int:
        return self.text_size + sum(map(base64_size, self.files))


def turn_start(messages: Sequence[Message]) -> int:
    return next((index for index in reversed(range(len(messages))) if messages[index].role == "user"), 0)


def native_size(prompt: Prompt, message: Message, part: MediaPart) -> int:
    """An upper bound of the native data that the prompt carries for an attachment."""
    if message.role != "assistant":
        return 0
    # Such data is base64, whose length is its size in JSON.
    return BYTES_AROUND_MEDIA + sum(len(str(value)) for value in prompt.native(part).values())


def placements_in(prompt: Prompt, start: int) -> Iterator[Placement]:
    """Yields the attachments of the messages from this index on."""
    for index, message in enumerate(prompt.messages[start:], start):
        for part in flattened(message.parts):
            if isinstance(part, MediaPart):
                is_generated, size = message.role == "assistant", native_size(prompt, message, part)
                place = partial(Placement, part.media, index, is_generated, is_embedded(part), size)
                yield place(_omitted=place("omit"))


def count_before(placements: Sequence[Placement], index: int) -> int:
    """Counts the placements in the messages before this one."""
    return bisect_left(placements, index, key=attrgetter("message_index"))


def positions_in(placements: Sequence[Placement], index: int) -> range:
    """Returns the positions in the list of one message's placements."""
    return range(count_before(placements, index), count_before(placements, index + 1))


def needed_positions(placements: Sequence[Placement], start: int) -> list[int]:
    """Returns the positions of the attachments that the model needs to go on, and that are therefore never omitted.

    They are those of the turn's own message, which has the index `start`, and of its latest step that has any.
    """
    if not placements:
        return []
    latest = placements[-1].message_index
    return [*positions_in(placements, start), *(positions_in(placements, latest) if latest > start else ())]
