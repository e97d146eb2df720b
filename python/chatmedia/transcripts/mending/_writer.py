"""Writes the mended log: the original's bytes, with a plan's edits."""

import re
import secrets
from base64 import b64encode
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from ..._common.chunks import chunks_of
from ...conversion._convert import single_image
from ...conversion._original import Original
from ...conversion._spec import Limits
from ...errors import MediaRejectedError
from ...media import Media
from ...providers._limits import base64_size
from ...store import FileStore
from .._payloads import decoded, split_uri, without_advice
from ._edits import Edits
from ._faults import Fix
from ._pieces import Piece, Splice, encoded, pieces
from ._places import Content, Flaw, Place, Thinking
from ._plan import Plan, white_pixel

# Where a line must not grow, these stand in for a note that is longer than the block it replaces.
_SHORT_NOTES = ("[removed]", "-")


class Writer:
    """Carries out a plan. To keep memory level, new images wait in a store in `folder` until they are written."""

    def __init__(self, plan: Plan, folder: Path) -> None:
        self._plan, self._log = plan, plan.survey.log
        self._store = FileStore(folder / "images", durable=False)
        self._images: dict[tuple[Content, Limits | None], Media] = {}
        self._inserted: list[Media] = []
        self._tag = f"new-{secrets.token_hex(8)}:"
        self._marks = re.compile(rf"{self._tag}(?P<new>\d+);|{self._log._marks.pattern}")

    def make_images(self, advance: Callable[[int], object]) -> None:
        """Converts and shrinks the images, and gives a note to any that fail. `advance` gets the size of each."""
        for place, fix in self._plan.fixes.items():
            if fix.limits and (place.content, fix.limits) not in self._images:
                try:
                    self._images[place.content, fix.limits] = self._recoded(place, fix.limits)
                except MediaRejectedError as error:
                    fix.remedy, fix.cause = "note", f"{fix.cause}; {without_advice(error)}"
            advance(place.content.size)

    def chunks(self) -> Iterator[bytes]:
        fixes: dict[int, list[tuple[Place, Fix]]] = {}
        for place, fix in (self._plan.fixes | self._plan.copies).items():
            fixes.setdefault(place.piece, []).append((place, fix))
        stale: dict[int, list[Thinking]] = {}
        for thinking in self._plan.stale_thinking:
            stale.setdefault(thinking.piece, []).append(thinking)
        flaws: dict[int, list[Flaw]] = {}
        for flaw in self._plan.flaws:
            flaws.setdefault(flaw.piece, []).append(flaw)
        for number, piece in enumerate(pieces(self._log)):
            edits = Edits(piece)
            for place, fix in fixes.get(number, ()):
                edits.add(next(filter(self._fits, self._choices(piece, place, fix)), Edits(piece)))
            for flaw in flaws.get(number, ()):
                edits.repair(flaw)
            for thinking in stale.get(number, ()):
                edits.drop_thinking(thinking)
            yield from self._bytes(piece, edits.all())

    def _recoded(self, place: Place, limits: Limits) -> Media:
        content, label = place.content, f"the image on line {place.line}"
        data = (
            content.media.read() if content.media else decoded(split_uri(self._log.expanded(content.data))[1])
        )
        original = Original.of_bytes(data, label)
        return self._store.put(single_image(original, replace(self._plan.judge.spec, limits=limits)))

    def _choices(self, piece: Piece, place: Place, fix: Fix) -> Iterator[Edits]:
        """Yields the ways to carry out a fix, the best first."""
        if fix.remedy != "note" or not place.slot.can_be_text:
            made = {"note": white_pixel(), "correct": place.content.media}
            media = made.get(fix.remedy) or self._images[place.content, fix.limits]
            (edits := Edits(piece)).put_media(place, media, self._mark_for)
            yield edits
            return
        what = " ".join(filter(None, (place.slot.name, place.content.mime_type))) or "an attachment"
        for note in (f"[Removed {what[:80]}: {fix.fault} for this model.]", *_SHORT_NOTES):
            (edits := Edits(piece)).put_note(place, note)
            yield edits

    def _mark_for(self, media: Media) -> str:
        self._inserted.append(media)
        return f"{self._tag}{len(self._inserted) - 1};"

    def _fits(self, edits: Edits) -> bool:
        return not self._plan.survey.keeps_lengths or self._growth(edits.piece, edits.all()) <= 0

    def _growth(self, piece: Piece, splices: list[Splice]) -> int:
        return sum(self._size(each.text) - self._size(piece.text[each.start : each.end]) for each in splices)

    def _size(self, text: str) -> int:
        size = len(encoded(text))
        for mark in self._marks.finditer(text):
            size -= len(mark[0])
            if mark["new"]:
                size += base64_size(self._inserted[int(mark["new"])])
            else:
                size += int(mark["end"]) - int(mark["start"])
        return size

    def _bytes(self, piece: Piece, splices: list[Splice]) -> Iterator[bytes]:
        if splices and piece.root and self._plan.survey.keeps_lengths:
            # The padding goes within the record, where no program that trims its lines can lose it.
            end = piece.root.end - 1
            splices = [*splices, Splice(end, end, " " * -self._growth(piece, splices))]
        text, at = piece.spliced(splices) if splices else piece.text, 0
        for mark in self._marks.finditer(text):
            yield encoded(text[at : mark.start()])
            if mark["new"]:
                yield b64encode(self._inserted[int(mark["new"])].read())
            else:
                assert self._log.file
                yield from chunks_of(self._log.file, int(mark["start"]), int(mark["end"]))
            at = mark.end()
        yield encoded(text[at:])
