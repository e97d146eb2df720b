"""Decides what becomes of each attachment, so that every request is within the model's caps."""

import math
from bisect import bisect_left
from functools import cache

from ..._common.units import size_in_words
from ...conversion._spec import MAX_BASE64_BYTES, Limits
from ...media import Media
from ...planning._budget import BYTES, Budget
from ...providers._limits import rule_for_many, too_large_among_many
from ._faults import Fix, Judge
from ._places import Content, Flaw, Place, Thinking
from ._survey import Request, Survey

# A note takes at most about this many bytes.
_NOTE_BYTES = 250
# A request that was too large is brought down to this share of the cap, so that the conversation can go on.
_TARGET = 0.9
# In bytes of base64, a screenshot is barely legible at the first size, and loses little at the second.
_LEAST_IMAGE = 60_000
_FAIR_IMAGE = 400_000
# The name of a new type may be longer than the old one's, which matters where a line must not grow.
_LABEL_BYTES = 32
_WHITE_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg=="


@cache
def white_pixel() -> Media:
    return Media.from_base64(_WHITE_PIXEL)


class Plan:
    """The fixes that bring each of a log's requests within the model's caps."""

    def __init__(self, survey: Survey, judge: Judge) -> None:
        self.survey, self.judge = survey, judge
        self.fixes: dict[Place, Fix] = {}
        """Those of the attachments that would be sent."""
        self.stale_thinking: list[Thinking] = []
        self.obstacles: list[str] = []
        """What no change to an attachment can cure."""
        self.elsewhere: list[str] = []
        """What has to be mended in the thread's other files."""
        self.flaws = [flaw for request in survey.requests for flaw in request.flaws]
        for request in survey.requests:
            planner = _RequestPlanner(request, judge, survey.keeps_lengths)
            self.fixes |= planner.fixes
            self.obstacles += [f"{request.conversation}: {each}" for each in planner.obstacles]
            self.elsewhere += planner.elsewhere
            if judge.profile.binds_thinking:
                changed = (
                    n
                    for n, item in enumerate(request.items)
                    if item in planner.fixes or isinstance(item, Flaw)
                )
                later = request.items[next(changed, len(request.items)) :]
                self.stale_thinking += [item for item in later if isinstance(item, Thinking)]
        self.copies = self._copies()

    def _copies(self) -> dict[Place, Fix]:
        """Applies each fix to the attachment's duplicates, in rewound or compacted messages and in the tool's own records.

        A message that is not sent gets only the fixes for faults of the file itself. A tool's record gets the fix
        of the nearest message that has the file.
        """
        own = {place.content: (place, fix) for place, fix in self.fixes.items() if fix.is_own}
        originals: dict[Content, list[Place]] = {}
        fixes: dict[Place, Fix] = {}
        places = [place for place in self.survey.places if not place.other_file]
        for place in places:
            if place.use in ("sent", "unsent"):
                originals.setdefault(place.content, []).append(place)
            if place.use == "unsent" and place.content in own:
                twin, fix = own[place.content]
                if fix.fault != "mislabelled" or twin.label == place.label:
                    fixes[place] = fix
        for place in places:
            if place.use == "copy" and (others := originals.get(place.content)):
                after = bisect_left(others, place.line, key=lambda other: other.line)
                near = others[max(after - 1, 0) : after + 1]
                original = min(near, key=lambda other: abs(other.line - place.line))
                if found := self.fixes.get(original) or fixes.get(original):
                    fixes[place] = found
        return fixes


class _RequestPlanner:
    """Plans one request. Each step goes from the newest attachment to the oldest, so the newest get the room."""

    def __init__(self, request: Request, judge: Judge, keeps_lengths: bool) -> None:
        self.fixes: dict[Place, Fix] = {}
        self.obstacles: list[str] = []
        self._request, self._judge, self._keeps_lengths = request, judge, keeps_lengths
        self._profile, self._model = judge.profile, judge.model_name
        self.elsewhere: list[str] = []
        self._places = [place for place in reversed(request.places) if not place.other_file]
        self._others = [
            place for place in reversed(request.places) if place.other_file and self._is_sound(place)
        ]
        """What is sent from the thread's other files. It cannot change, so it takes its room first."""
        self._fixed_bytes = request.text_bytes + sum(place.content.size for place in self._others)
        for place in self._places:
            if fix := judge.fix_for(place, keeps_lengths=keeps_lengths):
                self.fixes[place] = fix
        self._meet_counts()
        shares = self._meet_size()
        self._meet_rule_for_many()
        self._set_caps(shares)

    def _is_sound(self, place: Place) -> bool:
        fix = self._judge.fix_for(place, keeps_lengths=True) or self._judge.fix_for_pixels(place)
        if fix:
            self.elsewhere.append(_in_other_file(place, fix.cause))
        return not fix

    def _kept(self) -> list[Place]:
        return [p for p in self._places if p not in self.fixes or self.fixes[p].remedy != "note"]

    def _blanked(self) -> list[Place]:
        """Returns the screenshots that get a white pixel in place of a note, and so still count as images."""
        fixed = self.fixes.items()
        return [place for place, fix in fixed if fix.remedy == "note" and not place.slot.can_be_text]

    def _images(self) -> list[Place]:
        return [place for place in self._kept() if _is_image(place)]

    def _files(self) -> dict[Place, Media]:
        """Returns what the request would hold. An image that has yet to be converted counts like any other."""
        files = {
            p: p.content.media or white_pixel() for p in self._kept() if p.content.media or p.content.data
        }
        files |= {place: place.content.media for place in self._others if place.content.media}
        return files | dict.fromkeys(self._blanked(), white_pixel())

    def _budget(self) -> Budget:
        """Returns a budget of which the request's files have taken their counts."""
        budget = Budget(self._profile, None)
        budget.take(budget.cost(self._files().values()))
        return budget

    def _is_recoded(self, place: Place) -> bool:
        return place in self.fixes and self.fixes[place].remedy in ("convert", "shrink")

    def _meet_counts(self) -> None:
        is_past = any(place.other_file for place in self._request.places[:1])
        files, wanted, budget = self._files(), self._budget().used, Budget(self._profile, None)
        for place in sorted(files, key=lambda place: (not place.other_file, place.slot.can_be_text)):
            if noun := budget.lacking(cost := budget.cost([files[place]])):
                cause = f"the request would have {wanted[noun]:,} {noun}; {self._model} takes {budget.caps[noun]:,}"
                if place.other_file:
                    # The oldest give way first, so a file whose past is over the cap waits for that to be mended.
                    (self.obstacles if is_past else self.elsewhere).append(_in_other_file(place, cause))
                    continue
                if not place.slot.can_be_text:
                    self.obstacles = [f"{cause}, and a computer call must keep its screenshot"]
                    continue
                is_count = files[place].kind != "document"
                self.fixes[place] = Fix(
                    "too many" if is_count else "too much in total", cause, "note", is_own=False
                )
            elif fix := self._judge.fix_for_pixels(place):
                self.fixes[place] = fix
            else:
                budget.take(cost)

    def _meet_rule_for_many(self) -> None:
        if not self._budget().is_among_many():
            return
        rule = rule_for_many(self._profile)
        for place in reversed(self._images() + list(filter(_is_image, self._others))):
            media = place.content.media
            if media and too_large_among_many(self._profile, media) and not self._is_recoded(place):
                name = place.slot.name or "the image"
                cause = f"{name} is {media.width}x{media.height} pixels; {self._model} takes {rule}"
                if place.other_file:
                    self.elsewhere.append(_in_other_file(place, cause))
                else:
                    self.fixes[place] = self._judge.recoding("too large", cause, is_own=False)

    def _size(self, place: Place) -> float:
        cap = self._profile.max_image_base64_bytes if self._is_recoded(place) else None
        return min(place.content.size, cap or math.inf)

    def _room(self) -> float:
        """The bytes that the text and the notes leave for attachments."""
        used = self._fixed_bytes + _NOTE_BYTES * (len(self._places) - len(self._kept()))
        return Budget.for_attachments(self._profile).caps[BYTES] - used

    def _meet_size(self) -> dict[Place, float]:
        """Returns the bytes that each image may take, or nothing if the request is not too large."""
        room, kept, cap = self._room(), self._kept(), self._profile.max_request_bytes
        if cap is None or sum(map(self._size, kept)) <= room:
            return {}
        if room < _NOTE_BYTES * len(kept):
            size, limit = size_in_words(self._fixed_bytes), size_in_words(cap)
            files = ", ".join(dict.fromkeys(place.other_file or "" for place in self._others))
            what = f"its text with the attachments of {files}" if files else "its text alone"
            self.obstacles.append(f"{what} is about {size}, and {self._model} takes {limit}")
            return {}
        size = size_in_words(self._fixed_bytes + sum(place.content.size for place in self._places))
        cause = f"the request would be about {size}; {self._model} takes {size_in_words(cap)}"
        room = max(room - cap * (1 - _TARGET), room / 2)
        least = self._keep_what_fits(room, cause)
        shares = self._shares(least, room - _NOTE_BYTES * (len(kept) - len(least)))
        for place, share in shares.items():
            if share < self._size(place) and not self._is_recoded(place):
                self.fixes[place] = Fix("too much in total", cause, "shrink", is_own=False)
        return shares

    def _keep_what_fits(self, room: float, cause: str) -> dict[Place, float]:
        """Gives a note to what has no room even with the older images at their smallest.

        Returns the least size of each of the others.
        """
        kept = self._kept()
        least: dict[Place, float] = {}
        left = room - _NOTE_BYTES * len(kept)
        for place in kept:
            can_shrink = self._judge.can_shrink and _is_image(place)
            is_spared = not least and self._size(place) <= room / 2
            size = min(self._size(place), _LEAST_IMAGE if can_shrink and not is_spared else math.inf)
            if size - _NOTE_BYTES <= max(left, 0):
                least[place], left = size, left - size + _NOTE_BYTES
            else:
                self.fixes[place] = Fix("too much in total", cause, "note", is_own=False)
        return least

    def _shares(self, least: dict[Place, float], room: float) -> dict[Place, float]:
        """Returns the bytes that each image may take.

        The newest stay whole while that leaves the older ones a fair size. The older ones share the rest.
        """
        images = [place for place in least if self._judge.can_shrink and _is_image(place)]
        room -= sum(least.values()) - sum(least[place] for place in images)
        shares: dict[Place, float] = {}
        owed = sum(min(self._size(place), _FAIR_IMAGE) for place in images)
        for place in images:
            owed -= min(self._size(place), _FAIR_IMAGE)
            # The very newest is the one that the conversation is about, so the others give way to it.
            needed = owed if shares else sum(least[other] for other in images[1:])
            if self._size(place) + needed > room:
                break
            shares[place] = self._size(place)
            room -= shares[place]
        rest = sorted(images[len(shares) :], key=self._size)
        for done, place in enumerate(rest):
            shares[place] = min(self._size(place), room / (len(rest) - done))
            room -= shares[place]
        return shares

    def _set_caps(self, shares: dict[Place, float]) -> None:
        recoded = list(filter(self._is_recoded, self._places))
        is_among_many = self._budget().is_among_many()
        # A converted image may be larger than its original, and half of the free room is there for that.
        spare = max(self._room() - sum(map(self._size, self._kept())), 0) / 2
        for place in recoded:
            share = shares.get(place, self._size(place) + spare / len(recoded))
            if self._keeps_lengths:
                share = min(share, place.content.size - _LABEL_BYTES)
            self.fixes[place].limits = Limits(1, int(min(max(share, 1), MAX_BASE64_BYTES)), is_among_many)


def _in_other_file(place: Place, cause: str) -> str:
    return f"line {place.line} of {place.other_file}, which is part of this thread: {cause}; mend that file"


def _is_image(place: Place) -> bool:
    media = place.content.media
    return media.kind == "image" if media else bool(place.content.data)
