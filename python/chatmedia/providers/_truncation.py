"""Notices from a reply's token count that the host has dropped a part of the prompt without saying so."""

import re
from collections.abc import Iterable, Iterator

from ..messages import Message, TextPart, ToolCallPart, ToolResultPart, Usage
from ._encoding import EncodedHistory, Round
from ._wire import Prompt

# On average, a tokenizer needs at least one token for each match. Blanks and punctuation within a word may be free.
PIECE = re.compile(
    r"""[\u3040-\u30ff\u3400-\u9fff]{1,4}                          # Chinese and Japanese have no blanks.
    | (?:[a-zA-Z']|[^\s\x00-\x7f\u3040-\u30ff\u3400-\u9fff]){1,18}  # Any other word, or a part of a long one.
    | [0-9]{1,4}
    | (?<=\ )[!-/:-@\[-`{-~]+ | [.,;:!?)\]}"](?=\s)                 # Punctuation at either end of a word.
    """,
    re.VERBOSE,
)
# One token can hold a long run of one character.
RUN = re.compile(r"(.)\1{2,}+")
# A count is too low only if it is below this share of the least, and short of it by this many tokens.
SHARE = 0.95
MARGIN = 100
# A server that has had to cut the newest message reports at least this much, which is half of a small context.
SMALLEST_CUT = 1024


def truncation(prompt: Prompt, usage: Usage, history: EncodedHistory | None = None) -> str | None:
    """Returns a sentence with the remedy if the model has clearly read less than the prompt, and else None.

    `usage` is that of the one request that carried the prompt, and `history` spares counting its earlier messages again.
    """
    remedy, read = prompt.quirks.truncation_remedy, usage.input_tokens
    if not (remedy and read):
        return None
    if usage.cached_tokens > read:
        # This server counts cached tokens beside the input, and not within it.
        read += usage.cached_tokens
    system = least_tokens(prompt.system or "")
    # Truncation keeps the system prompt and the newest message. A count without them leaves out cached tokens.
    if read < min(SHARE * (system + _least_in(prompt.messages[-1:])), SMALLEST_CUT):
        return None
    least = system + (history.total(_least_in_round) if history else _least_in(prompt.messages))
    if read >= min(SHARE * least, least - MARGIN):
        return None
    return (
        f"{prompt.provider}:{prompt.model} read only {read:,} tokens of a conversation that has at least "
        f"{int(SHARE * least):,}, because the server drops the oldest part of what does not fit its context; {remedy}"
    )


def least_tokens(text: str) -> int:
    """Counts the tokens that a text has at least, whatever the tokenizer."""
    return PIECE.subn("", RUN.sub(r"\1", text))[1]


def _least_in(messages: Iterable[Message]) -> int:
    return sum(least_tokens(text) for message in messages for text in _texts(message))


def _least_in_round(each: Round) -> int:
    return _least_in(each.messages)


def _texts(message: Message) -> Iterator[str]:
    """Yields the texts that every chat template shows. Some leave out thinking, and the text beside a call."""
    if not any(isinstance(part, ToolCallPart) for part in message.parts):
        yield from (part.text for part in message.parts if isinstance(part, TextPart | ToolResultPart))
