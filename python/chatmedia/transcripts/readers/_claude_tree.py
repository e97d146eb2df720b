"""The tree of a Claude Code log: which of its records were rewound, compacted or cleared."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ...messages import ToolResultPart
from .._entries import Entry, State


@dataclass(eq=False, slots=True)
class Node:
    """One record."""

    uuid: str | None = None
    parent: "Node | None" = None
    kind: Literal["bookkeeping", "prompt", "context", "reply", "result", "boundary", "aside"] = "bookkeeping"
    """A command counts as a prompt. An aside was taken in during a turn."""
    entries: list[Entry] = field(default_factory=list)
    is_sidechain: bool = False
    agent: str | None = None
    reply: object = None
    """It is the same for all the records of one reply."""
    compaction: dict[str, Any] = field(default_factory=dict)
    is_summary: bool = False
    clears: bool = False
    state: State = "current"


def parents_first(nodes: list[Node]) -> list[Node]:
    """Returns the nodes in the log's order, but none before its parent. A cycle is cut."""
    placed: dict[Node, None] = {}
    for start in nodes:
        climbed: dict[Node, None] = {}
        node: Node | None = start
        while node and node not in placed:
            climbed[node] = None
            if node.parent in climbed:
                node.parent = None
            node = node.parent
        placed.update(dict.fromkeys(reversed(climbed)))
    return list(placed)


def with_states(nodes: list[Node]) -> list[Node]:
    """Sets the states of one thread's nodes, and returns those in the order in which they are sent."""
    _mark_rewound(nodes)
    live = [node for node in nodes if node.state == "current"]
    start = max((number for number, node in enumerate(live) if node.clears), default=0)
    while start and live[start - 1].kind == "context":
        # The command's caveat stands before it.
        start -= 1
    for node in live[:start]:
        node.state = "cleared"
    live = live[start:]
    end = max((number for number, node in enumerate(live) if node.kind == "boundary"), default=0)
    if not end:
        return nodes
    preserved = _preserved(live[end].compaction, live[:end])
    for node in live[:end]:
        node.state = "current" if node in preserved else "compacted"
    summary = next((node for node in live[end:] if node.is_summary), live[end])
    others = [node for node in nodes if node not in preserved]
    after = others.index(summary) + 1
    return [*others[:after], *(node for node in live[:end] if node in preserved), *others[after:]]


def _mark_rewound(nodes: list[Node]) -> None:
    """Marks each branch as rewound whose place a later one has taken.

    Parallel calls, hooks and late reports of errors fork the tree too, and those branches all stay.
    """
    # Each node's nearest ancestor that is a message, and each message's place among the messages.
    anchors: dict[Node, Node | None] = {}
    latest: dict[Node, int] = {}
    children: dict[Node | None, list[Node]] = {}
    for number, node in enumerate(nodes):
        parent = node.parent if node.parent in anchors else None
        anchors[node] = anchors[parent] if parent and parent.kind == "bookkeeping" else parent
        if node.kind != "bookkeeping":
            latest[node] = number
            children.setdefault(anchors[node], []).append(node)
    for node in reversed(latest):
        if anchor := anchors[node]:
            latest[anchor] = max(latest[anchor], latest[node])
    for anchor, siblings in children.items():
        if len(siblings) > 1:
            _mark_replaced(anchor, sorted(siblings, key=latest.__getitem__, reverse=True))
    for node in nodes:
        if node.parent and node.parent in anchors and node.parent.state == "rewound":
            node.state = "rewound"


def _mark_replaced(anchor: Node | None, newest_first: list[Node]) -> None:
    has_prompt = has_direct_prompt = has_clear = False
    newest_reply: object = None
    answered: set[str] = set()
    for node in newest_first:
        is_replaced = False
        # Context after a result belongs to that result, as a PDF does. Elsewhere it opens a turn.
        if node.kind == "prompt" or (node.kind == "context" and not (anchor and anchor.kind == "result")):
            is_replaced, has_prompt = has_prompt and not has_clear, True
            has_direct_prompt |= node.parent is anchor
            has_clear |= node.clears
        elif node.kind == "reply" and not (anchor and anchor.reply is node.reply):
            newest_reply = newest_reply or node.reply
            is_replaced = (has_direct_prompt and not has_clear) or node.reply is not newest_reply
        elif node.kind == "result":
            parts = (part for entry in node.entries for part in entry.parts)
            calls = {part.call_id for part in parts if isinstance(part, ToolResultPart)}
            is_replaced = calls <= answered
            answered |= calls
        elif node.kind == "boundary":
            # What follows a compaction may hang under the messages that it has preserved, and not under it.
            is_replaced = has_prompt and not any(name.startswith("preserved") for name in node.compaction)
        if is_replaced:
            node.state = "rewound"


def _preserved(compaction: dict[str, Any], earlier: list[Node]) -> set[Node]:
    segment, messages = compaction.get("preservedSegment"), compaction.get("preservedMessages")
    places = {node.uuid: number for number, node in enumerate(earlier)}
    uuids = messages.get("uuids") if isinstance(messages, dict) else messages
    listed = map(str, uuids) if isinstance(uuids, list) else ()
    kept = {earlier[places[uuid]] for uuid in listed if uuid in places}
    if isinstance(segment, dict):
        head, tail = (places.get(str(segment.get(end))) for end in ("headUuid", "tailUuid"))
        if head is not None and tail is not None:
            kept.update(earlier[head : tail + 1])
    return kept
