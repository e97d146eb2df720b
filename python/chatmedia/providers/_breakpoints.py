"""Puts `cache_control` breakpoints into a finished request, for hosts that cache a prompt only when asked.

A host caches the request up to each breakpoint, in the order tools, system prompt, messages. Nothing is changed
in place, since a request shares objects with the history and with `extra_body`.
"""

from collections.abc import Collection, Iterator
from itertools import repeat, takewhile

from ._encoding import EncodedHistory, Round
from ._wire import Json

KEY = "cache_control"


def with_breakpoints(
    body: Json, history: EncodedHistory | None, block_types: Collection[str], limit: int
) -> Json:
    """Returns the request with as many useful breakpoints as `limit` allows, beside those that it has.

    `history` is the adapter's list of messages, and `block_types` are the types of content that can carry one.
    """
    tools, messages = body.get("tools", ()), body.get("messages")
    if not (block_types and _are_objects(tools) and _are_objects(messages)):
        return body
    system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
    entries = [*tools, *system, *body["messages"]]
    searched = entries[: len(tools) + len(system)] if _are_unmarked(body["messages"], history) else entries
    given = [(index, mark) for index, entry in enumerate(searched) for mark in _marks(entry)]
    room, marked = limit - len(given), {index for index, _ in given}
    if automatic := body.get(KEY):
        # The host itself puts this breakpoint at the end of the request.
        given.append((len(entries), automatic))
        marked.add(len(entries) - 1)
        room -= 1
    places = [index for index in _places(entries, len(tools), block_types) if index not in marked]
    for index in places[: max(room, 0)]:
        mark = {"type": "ephemeral"}
        # A breakpoint with a short life must not come before one with a long life.
        if any(place > index and _lasts_an_hour(other) for place, other in given):
            mark["ttl"] = "1h"
        entry = entries[index]
        entries[index] = entry | {KEY: mark} if index < len(tools) else _marked(entry, mark, block_types)
    changed = {"messages": entries[len(tools) + len(system) :]}
    if tools:
        changed["tools"] = entries[: len(tools)]
    if system:
        changed["system"] = entries[len(tools)]["content"]
    return body | changed


def _are_unmarked(messages: list[Json], history: EncodedHistory | None) -> bool:
    """Whether the messages are known to have no breakpoint. `extra_body` may have replaced those of the history."""
    return history is not None and messages is history.entries and not history.total(_count_marks)


def _count_marks(each: Round) -> int:
    return len(list(_marks(each.entries)))


def _places(entries: list[Json], tool_count: int, block_types: Collection[str]) -> list[int]:
    """The indexes of the tool and the messages that are worth a breakpoint, the most valuable first."""
    messages = range(tool_count, len(entries))

    def last_before(end: int) -> int | None:
        earlier = reversed(range(tool_count, end))
        return next((index for index in earlier if _carrier(entries[index], block_types) is not None), None)

    system = list(takewhile(lambda index: entries[index].get("role") == "system", messages))
    last_reply = next((index for index in reversed(messages) if entries[index].get("role") == "assistant"), 0)
    # A tool that is loaded on demand is no part of the prompt.
    last_tool = next(
        (index for index in reversed(range(tool_count)) if not entries[index].get("defer_loading")), None
    )
    places = [
        last_before(len(entries)),
        last_before(tool_count + len(system)),
        # The previous request ended here. A host looks back only 20 blocks from a breakpoint to find its cache.
        last_before(last_reply),
        last_tool,
    ]
    return [index for index in dict.fromkeys(places) if index is not None]


def _blocks(message: Json) -> list[Json]:
    content = message.get("content")
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return list(content) if _are_objects(content) and content else []


def _carrier(message: Json, block_types: Collection[str]) -> int | None:
    """The index of the message's last block that can carry a breakpoint."""
    blocks = _blocks(message)
    for index in reversed(range(len(blocks))):
        block = blocks[index]
        is_blank = block.get("type") == "text" and not str(block.get("text") or "").strip()
        if block.get("type") in block_types and not is_blank:
            return index
    return None


def _marked(message: Json, mark: Json, block_types: Collection[str]) -> Json:
    blocks, index = _blocks(message), _carrier(message, block_types)
    assert index is not None
    blocks[index] = blocks[index] | {KEY: mark}
    return message | {"content": blocks}


def _marks(node: object) -> Iterator[object]:
    """Yields the breakpoints in a tool or a message. A key of that name in a schema or in arguments is none."""
    if isinstance(node, list | tuple):
        for child in node:
            yield from _marks(child)
    elif isinstance(node, dict):
        if node.get(KEY):
            yield node[KEY]
        for name in ("content", "source", "tool_calls", "tool_references", "function"):
            yield from _marks(node.get(name))


def _lasts_an_hour(mark: object) -> bool:
    return isinstance(mark, dict) and mark.get("ttl") == "1h"


def _are_objects(value: object) -> bool:
    return isinstance(value, list | tuple) and all(map(isinstance, value, repeat(dict)))
