"""A request as it is sent: with names, conversions, and a note in place of each omitted attachment."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from .._common.lists import shared_length
from ..conversion._provenance import losses_of
from ..conversion._result import Conversion, HelperPart
from ..media import Media
from ..messages import Loss, MediaPart, Message, Part, TextPart, flattened, with_parts_replaced
from ..providers._profiles import Profile
from ..providers._wire import FileId, Prompt, WireRequest
from ._cache import Pass, PlanCache
from ._placements import Placement, needed_positions, placements_in

# This is the placeholder for a file's id until the file is uploaded. It is longer than any real id.
UNKNOWN_ID = "x" * 160
# Errors call a tool's result and a task's input by these names, which would tell a model nothing.
MADE_UP_NAME = re.compile(r"the result of |(images|audio|documents|messages)\[\d")


class Request(Protocol):
    prompt: Prompt
    wire: WireRequest
    size: int


R_co = TypeVar("R_co", bound=Request, covariant=True)


class Recipient(Protocol[R_co]):
    """What planning needs of a model."""

    name: str
    profile: Profile

    def prompt(self, system: str | None, messages: Sequence[Message]) -> Prompt: ...
    def request(self, prompt: Prompt) -> R_co: ...


@dataclass(frozen=True)
class NameLabel(TextPart):
    """Tells the model the name of the attachment that follows. It is only in requests, never in a history."""


class Omission(NamedTuple):
    """Describes an attachment that is left out, without holding its bytes."""

    loss: Loss
    size: int


class Plan(Generic[R_co]):
    def __init__(
        self,
        model: Recipient[R_co],
        prompt: Prompt,
        cache: PlanCache,
        placements: Sequence[Placement],
        needed: Sequence[int],
    ) -> None:
        self.model, self.original, self.cache, self.placements = model, prompt, cache, placements
        self.needed = needed
        """The positions of the placements that are never omitted."""
        # Python 3.11's `cached_property` has one lock for all instances, which a forked child can find taken.
        self._carried: list[Placement] | None = None
        self._uploaded: list[Media] | None = None
        self._draft: R_co | None = None

    @classmethod
    def of(cls, model: Recipient[R_co], prompt: Prompt, earlier: PlanCache | None = None) -> "Plan[R_co]":
        """Returns the plan that sends every attachment inline and as it is."""
        cache = PlanCache(prompt.messages, earlier)
        done = cache.resume("attachments", ())
        placements = [*done.placements, *placements_in(prompt, done.message_count)]
        turn_starts = list(done.per_message)
        start = turn_starts[-1] if turn_starts else 0
        for index, message in enumerate(prompt.messages[done.message_count :], done.message_count):
            start = index if message.role == "user" else start
            turn_starts.append(start)
        cache.keep("attachments", Pass(len(prompt.messages), placements, per_message=turn_starts))
        return cls(model, prompt, cache, placements, needed_positions(placements, start))

    def with_placements(self, placements: Sequence[Placement]) -> "Plan[R_co]":
        if shared_length(placements, self.placements) == len(placements):
            return self
        return Plan(self.model, self.original, self.cache, placements, self.needed)

    def with_prompt(self, prompt: Prompt) -> "Plan[R_co]":
        """Returns the plan for a prompt that has further messages, without attachments."""
        return Plan(self.model, prompt, PlanCache(prompt.messages, self.cache), self.placements, self.needed)

    @property
    def carried(self) -> list[Placement]:
        """The placements that are not omitted."""
        if self._carried is None:
            self._carried = [each for each in self.placements if each.delivery != "omit"]
        return self._carried

    @property
    def uploaded(self) -> list[Media]:
        """The files that go by an id. A file that is uploaded for one place does so in every place."""
        if self._uploaded is None:
            files = [media for each in self.carried if each.delivery == "upload" for media in each.files]
            if ids := set(files):
                inline = (each for each in self.carried if each.delivery == "inline")
                files += [media for each in inline for media in each.files if media in ids]
            self._uploaded = files
        return self._uploaded

    @property
    def inline(self) -> list[Media]:
        files = [media for each in self.carried if each.delivery == "inline" for media in each.files]
        # A look-up hashes the attachment, even in an empty set.
        return [media for media in files if media not in ids] if (ids := set(self.uploaded)) else files

    @property
    def conversions(self) -> list[tuple[Media, Conversion]]:
        """The attachments that are sent in another form, each with that form."""
        return [(each.media, each.conversion) for each in self.carried if each.conversion]

    @property
    def not_inline(self) -> list[Placement]:
        """The attachments whose own bytes the request does not carry: the omitted, uploaded and converted."""
        ids = set(self.uploaded)
        return [
            p for p in self.placements if p.delivery == "omit" or p.conversion or (ids and p.media in ids)
        ]

    @property
    def media_size(self) -> int:
        return sum(each.size for each in self.carried)

    def conversion_losses(self) -> list[Loss]:
        """Returns what extraction and conversion have lost, in the whole history."""
        messages = self.original.messages
        extracted = list(self.cache.resume("losses", ()).per_message)
        extracted += map(_extraction_losses, messages[len(extracted) :])
        self.cache.keep("losses", Pass(len(messages), per_message=extracted))
        converted = (Loss(media._label(), loss) for media, made in self.conversions for loss in made.losses)
        return [*chain.from_iterable(extracted), *converted]

    def omissions(self) -> list[Omission]:
        def omission(placement: Placement) -> Omission | None:
            if placement.delivery != "omit":
                return None
            name = placement.media._label()
            loss = Loss(name, f"{name} was left out of the request to {self.model.name}")
            return Omission(loss, placement.media.size)

        return list(filter(None, self.cache.map("omissions", self.placements, omission)))

    @property
    def draft(self) -> R_co:
        """The request with placeholders for file ids, which is enough to measure it."""
        if self._draft is None:
            self._draft = self._built(self._unknown_ids(), None)
        return self._draft

    def drafted_placements(self) -> Sequence[Placement]:
        """Returns the placements with the file ids of the draft."""
        return self._with_ids(self._unknown_ids())

    def request(self, file_ids: Mapping[Media, FileId], continuation: str | None) -> R_co:
        return self._built(file_ids, continuation) if file_ids or continuation else self.draft

    def _unknown_ids(self) -> dict[Media, FileId]:
        return {media: FileId.of(UNKNOWN_ID, media) for media in self.uploaded}

    def _with_ids(self, file_ids: Mapping[Media, FileId]) -> Sequence[Placement]:
        def with_ids(placement: Placement) -> Placement:
            ids = tuple(map(file_ids.get, placement.files))
            return replace(placement, file_ids=ids) if any(ids) else placement

        if not file_ids:
            return self.placements
        return [each if each.delivery == "omit" else with_ids(each) for each in self.placements]

    def _built(self, file_ids: Mapping[Media, FileId], continuation: str | None) -> R_co:
        original, placements = self.original, self._with_ids(file_ids)
        done = self.cache.resume("request", placements)
        in_order = iter(placements[len(done.placements) :])
        new = (_as_sent(each, in_order) for each in original.messages[done.message_count :])
        messages = [*done.per_message, *new]
        # A look-up hashes the attachment, even in an empty mapping.
        file_id = file_ids.get if file_ids else original.file_id
        request = self.model.request(
            replace(
                original, messages=messages, file_id=file_id, continuation=continuation, encoded=done.encoded
            )
        )
        self.cache.keep("request", Pass(len(messages), placements, (), messages, request.wire.history))
        return request


def _extraction_losses(message: Message) -> tuple[Loss, ...]:
    return tuple(loss for part in flattened(message.parts) if part.native for loss in losses_of(part))


def omission_note(media: Media) -> str:
    return f"[{media._label()} was left out of this request]"


def name_label(media: Media) -> str:
    return f"[Attachment {json.dumps(media.name, ensure_ascii=False)}]"


def _as_sent(message: Message, placements: Iterator[Placement]) -> Message:
    """Takes a placement for each of the message's attachments. A replaced part's native data goes with it."""

    def sent(part: Part) -> Sequence[Any]:
        if not isinstance(part, MediaPart):
            return [part]
        if (placement := next(placements)).delivery == "omit":
            return [TextPart(omission_note(part.media))]
        name = part.media.name
        is_told = name and message.role != "assistant" and not MADE_UP_NAME.match(name)
        label = [NameLabel(name_label(part.media))] if is_told else []
        if not placement.conversion:
            return [*label, part]
        return label + [
            replace(new, detail=part.detail) if isinstance(new, MediaPart) else new
            for new in placement.conversion.parts
            if not isinstance(new, HelperPart)
        ]

    return with_parts_replaced(message, sent) if message.media else message
