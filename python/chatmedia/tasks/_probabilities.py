"""Measures each option's probability from the log-probabilities of the tokens that spell a decision."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from string import ascii_uppercase

from ..providers._tokens import Token

# No provider lists more alternatives for a token.
ALTERNATIVES = 20
_BETWEEN_VALUES = re.compile(r"[\s:,]*")


def labelled(options: Sequence[str]) -> dict[str, str]:
    """Returns each option under the text that the model is to write for it.

    A provider lists alternatives only along the answer that it gave. If two other options shared their first token,
    their probabilities could not be told apart, so such options get a letter in front.
    """
    distinct = list(dict.fromkeys(options))
    first_bytes = {_spelled(option)[0][:1] for option in distinct}
    if len(first_bytes) == len(distinct):
        return {option: option for option in distinct}
    return {f"{_label(number)}: {option}": option for number, option in enumerate(distinct)}


def _label(number: int) -> str:
    lap, letter = divmod(number, len(ascii_uppercase))
    return f"{ascii_uppercase[letter]}{lap or ''}"


def measure(tokens: Sequence[Token], task: str, options: Mapping[str, str]) -> dict[str, float] | None:
    """Returns the probability of each option.

    `tokens` spell a valid answer, or else the result is None. `options` is what `labelled` returned.
    """
    answer = b"".join(token.text for token in tokens).decode(errors="surrogateescape")
    try:
        # The answer may stand in a Markdown fence.
        start = _member_start(answer, "value", _member_start(answer, task, answer.index("{")))
    except (ValueError, LookupError):
        return None
    if json.JSONDecoder().raw_decode(answer, start)[0].casefold() not in map(str.casefold, options):
        # A server that ignores the schema may have let the model leave out the letter.
        options = {option: option for option in options.values()}
    spellings = {spelling: option for text, option in options.items() for spelling in _spelled(text)}
    found = dict.fromkeys(options.values(), 0.0)
    for option, probability in _shares(
        tokens, len(answer[:start].encode(errors="surrogateescape")) + 1, spellings
    ):
        found[option] += probability
    # Rounding down keeps the sum within 1, and so does the division for a provider's own rounding.
    total = max(1.0, sum(found.values()))
    return {option: math.floor(share / total * 1e6 + 1e-6) / 1e6 for option, share in found.items()}


def _shares(
    tokens: Sequence[Token], start: int, spellings: Mapping[bytes, str]
) -> Iterator[tuple[str, float]]:
    """Follows the answer from the quote before `start`, and yields each token that settles on one option."""
    written, reached = b"", 1.0
    for token in tokens:
        if len(written) + len(token.text) < start:
            written += token.text
            continue
        lead = (written + token.text)[:start]
        settled = 0.0
        # Two tokens may have the same text, so the alternatives are not keyed by it.
        listed = any(text == token.text for text, _ in token.alternatives)
        for text, logprob in (
            token.alternatives if listed else [*token.alternatives, (token.text, token.logprob)]
        ):
            candidate = written + text
            if candidate.startswith(lead) and (option := _only_option(candidate[start:], spellings)):
                settled += _probability(logprob)
                yield option, reached * _probability(logprob)
        written += token.text
        value = written[start:]
        if _only_option(value, spellings) or not _fitting(value, spellings):
            return
        # Another spacing before the quote is no doubt about the answer.
        reached *= _probability(token.logprob) if value else max(0.0, 1 - settled)


def _only_option(value: bytes, spellings: Mapping[bytes, str]) -> str | None:
    fitting = _fitting(value, spellings)
    return fitting.pop() if value and len(fitting) == 1 else None


def _fitting(value: bytes, spellings: Mapping[bytes, str]) -> set[str]:
    value = value.lower()
    return {option for text, option in spellings.items() if text.startswith(value) or value.startswith(text)}


def _spelled(text: str) -> list[bytes]:
    """The ways to write a text in JSON, from after its opening quote, in lower case."""
    return [json.dumps(text, ensure_ascii=escaped)[1:].encode().lower() for escaped in (False, True)]


def _probability(logprob: float) -> float:
    return math.exp(min(logprob, 0)) if math.isfinite(logprob) else 0.0


def _member_start(text: str, name: str, start: int) -> int:
    """Finds a member's value in the JSON object at `start`. Like a parser, it takes the last of a name."""
    decoder, starts, at = json.JSONDecoder(), {}, _next_value(text, start + 1)
    while text[at] != "}":
        key, at = decoder.raw_decode(text, at)
        starts[str(key)] = at = _next_value(text, at)
        at = _next_value(text, decoder.raw_decode(text, at)[1])
    return starts[name]


def _next_value(text: str, at: int) -> int:
    between = _BETWEEN_VALUES.match(text, at)
    return between.end() if between else at
