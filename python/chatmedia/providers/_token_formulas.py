"""Estimates input tokens from the formulas that providers publish. A model's id picks one, on any host.

Where there is none, the estimate is a guess from the most similar model.
"""

import math
import re
from typing import NamedTuple

from ..media import Media
from ._limits import patches

CHARACTERS_PER_TOKEN = 4
# Anthropic gives 1,500 to 3,000 for a page's text, and no size for its picture, which is counted as a usual one.
CLAUDE_PAGE = 2250 + 1568
# Most other hosts also send a page as its text and its picture.
USUAL_PAGE = 750 + 1100
# An image whose size is not known is counted as one of this size.
USUAL_SIZE = (1600, 1200)
# Most open models have one token for each 28x28 pixels or so, and shrink an image to about this many.
USUAL_IMAGE_CAP = 2500
USUAL_SOUND_SECOND = 25
USUAL_VIDEO_SECOND = 256 + USUAL_SOUND_SECOND
_CLAUDE_BEFORE_4_7 = re.compile(r"claude-(3|[a-z]+-4(?![-.][7-9]))")


class TokenEstimate(NamedTuple):
    tokens: int
    is_guess: bool
    """False if the number follows from a formula that the provider publishes for this model."""


def text_tokens(text: str) -> int:
    return math.ceil(len(text) / CHARACTERS_PER_TOKEN)


def media_tokens(model: str, media: Media) -> TokenEstimate | None:
    """Estimates an attachment's tokens. Returns None only if the file does not say its pages or its duration."""
    model = model.lower()
    if media.kind == "image":
        if media.width and media.height:
            return _image(model, media.width, media.height)
        return _guess(_image(model, *USUAL_SIZE).tokens)
    if media.kind == "document":
        return _times(media.pages, _page(model))
    return _times(media.duration, _second(model, is_video=media.kind == "video"))


def _guess(tokens: int) -> TokenEstimate:
    return TokenEstimate(tokens, is_guess=True)


def _times(count: float | None, each: TokenEstimate) -> TokenEstimate | None:
    return None if count is None else each._replace(tokens=math.ceil(count * each.tokens))


def _is_older_gemini(model: str) -> bool:
    return re.search(r"gemini-[12]\b", model) is not None


def _image(model: str, width: int, height: int) -> TokenEstimate:
    if "claude" in model:
        longest_side, most = (1568, 1568) if _CLAUDE_BEFORE_4_7.search(model) else (2576, 4784)
        scale = min(1, longest_side / max(width, height))
        return TokenEstimate(min(_squares(width * scale, height * scale, 28), most), is_guess=False)
    if re.search(r"gpt-(4o|4\.1(?!-mini|-nano))", model):
        return _guess(_tiled_gpt(model, width, height))
    if re.search(r"gpt-[4-9]", model):
        most = 30_000 if re.search(r"gpt-(5\.[6-9]|[6-9])", model) else 10_000 if "gpt-5.5" in model else 2500
        is_published = re.search(r"gpt-(5\.[2-6]|6[\d.]*-astra)", model)
        return TokenEstimate(math.ceil(min(patches(width, height), most) * 6 / 5), is_guess=not is_published)
    if _is_older_gemini(model):
        return _guess(258 * min(_squares(width, height, 768), 16))
    if "gemini" in model:
        return TokenEstimate(1120, is_guess=not re.search("gemini-[34]", model))
    if "gemma" in model:
        return _guess(280)
    return _guess(min(_squares(width, height, 28), USUAL_IMAGE_CAP))


def _squares(width: float, height: float, side: int) -> int:
    """The number of squares that cover an image."""
    return math.prod(math.ceil(max(round(length), 1) / side) for length in (width, height))


def _tiled_gpt(model: str, width: int, height: int) -> int:
    base, per_tile = (2833, 5667) if "4o-mini" in model else (85, 170)
    scale = min(1, 2048 / max(width, height), 768 / min(width, height))
    return base + per_tile * _squares(width * scale, height * scale, 512)


def _page(model: str) -> TokenEstimate:
    if _is_older_gemini(model):
        return _guess(258)
    if "gemini" in model:
        return TokenEstimate(560, is_guess="gemini-3" not in model)
    return _guess(CLAUDE_PAGE if "claude" in model else USUAL_PAGE)


def _second(model: str, *, is_video: bool) -> TokenEstimate:
    """Returns the tokens of one second of a recording.

    A video has one frame each second, and is counted as if it had sound.
    """
    if _is_older_gemini(model):
        return _guess(258 + 32 if is_video else 32)
    if "gemini" in model:
        return TokenEstimate(70 + 25 if is_video else 25, is_guess="gemini-3" not in model)
    if is_video:
        return _guess(USUAL_VIDEO_SECOND)
    return _guess(10 if "gpt-" in model else USUAL_SOUND_SECOND)
