"""What the readers of Claude Code, Codex and Gemini CLI share."""

from collections.abc import Callable, Iterator
from typing import Any

from ..._common.warning import warn
from ...messages import Part, TextPart
from .._log import MALFORMED, Log, Record

_ITEMS_TO_RECOGNISE = 500


def is_or_lists(value: Any, is_record: Callable[[dict[str, Any]], object]) -> bool:
    """Whether a value is such a record, or a list with one, as `jq -s` makes of JSON Lines."""
    for each in value[:_ITEMS_TO_RECOGNISE] if isinstance(value, list) else [value]:
        try:
            if isinstance(each, dict) and is_record(each):
                return True
        except MALFORMED:
            continue
    return False


def objects(log: Log, records: Iterator[Record]) -> Iterator[Record]:
    """Yields the records that are objects, also from within a list, and counts the others as skipped."""
    for line, value in records:
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, dict):
                yield Record(line, each)
            else:
                log.skipped.add(line)


def text_of(parts: list[Part]) -> str:
    return "\n".join(part.text for part in parts if isinstance(part, TextPart) and part.text)


def warn_of_sub_agent(address: str, error: Exception) -> None:
    warn(f"the sub-agent in {address} is left out: {error}")
