"""Puts the requests that `integrations.sdk.record` has kept in order, across the logs of all its processes."""

import heapq
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._entries import moment
from .._log import Log
from .._related import find, open_related

MARKER = "chatmedia_record"
_LOGS = "*.requests.jsonl"
# The other routes, such as those for embeddings and for counting tokens, hold no conversation.
_CONVERSATION_ROUTE = re.compile(
    r"(/chat/completions|/responses|/v1/messages|/invoke[\w-]*|(?<!count-tokens):(streamR|r)awPredict)/?(\?.*)?\Z"
)


class Line(NamedTuple):
    end: float
    """When the caller last got a byte of the response. A request that goes on from it comes later."""
    log: Log
    number: int
    value: Any


def is_recorded(value: Any) -> bool:
    return isinstance(value, dict) and MARKER in value


def is_conversation(record: dict[str, Any]) -> bool:
    return record["method"] == "POST" and bool(_CONVERSATION_ROUTE.search(record["url"]))


def logs_beside(log: Log) -> list[Log]:
    """Returns the logs that are read as one, `log` among them."""
    addresses = find(log, _LOGS) if log.root else []
    if log.address not in addresses:
        return [log]
    logs = []
    for address in addresses:
        try:
            other = log if address == log.address else open_related(log, address)
        except (OSError, ValueError):
            # It gets its own turn, which reports the cause.
            continue
        if (first := next(other.records(), None)) and is_recorded(first.value):
            logs.append(other)
    return logs


def in_order(logs: list[Log]) -> Iterator[Line]:
    """Merges the logs' lines by the time at which their responses ended.

    A log is in that order already, but for the streams that were closed late. Only those are held in memory.
    """
    late = [line for log in logs for line, is_late in _lines(log) if is_late]
    timely = [(line for line, is_late in _lines(log) if not is_late) for log in logs]
    seen: set[str] = set()
    for line in heapq.merge(sorted(late, key=_end), *timely, key=_end):
        # A write whose outcome was unknown has been repeated in another log.
        if line.value["id"] not in seen:
            seen.add(line.value["id"])
            yield line


def _end(line: Line) -> float:
    return line.end


def _lines(log: Log) -> Iterator[tuple[Line, bool]]:
    latest = 0.0
    for number, value in log.records(compare_payloads=True):
        match value:
            case {"id": str(), "time": time, "seconds": float(seconds)} if start := moment(time):
                end = start.timestamp() + seconds
                yield Line(end, log, number, value), end < latest
                latest = max(latest, end)
            case _:
                log.skipped.add(number)
