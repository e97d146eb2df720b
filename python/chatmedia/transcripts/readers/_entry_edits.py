"""The changes that several readers make to their entries: cutting them, labelling them and retiring them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from ...messages import Part, TextPart, ToolResultPart
from .._entries import Entry, State

_TAG = re.compile(r"\s*<([\w-]+)[ >]")


def split_at_results(reply: Entry) -> Iterator[Entry]:
    """Cuts a reply that holds the results of its own calls into entries. The first one keeps the usage."""
    if not reply.parts:
        yield reply
    for is_result, parts in groupby(reply.parts, lambda part: isinstance(part, ToolResultPart)):
        entry = replace(reply, parts=list(parts))
        yield replace(entry, role="tool", model=None) if is_result else entry
        reply = replace(reply, usage=None, request_id=None)


def mark_opening_prompt(entries: list[Entry]) -> None:
    """Makes a sub-agent's first prompt context, since its parent wrote it."""
    if prompt := next((entry for entry in entries if entry.is_prompt), None):
        prompt.label = "context"


def retire(entries: list[Entry], state: State = "compacted") -> None:
    """Gives a state to the entries that are still current. The instructions stay."""
    for entry in entries:
        if entry.state == "current" and entry.role != "system":
            entry.state = state


def split_context(entry: Entry, tags: re.Pattern[str]) -> list[Entry]:
    """Cuts a message of the user into what the person typed and the elements that a program put before it."""
    pieces: list[tuple[bool, Part]] = []
    for part in entry.parts:
        if not isinstance(part, TextPart) or not (end := _end_of_context(part.text, tags)):
            pieces.append((False, part))
        elif typed := part.text[end:].lstrip():
            pieces += [(True, TextPart(part.text[: -len(typed)])), (False, TextPart(typed))]
        else:
            pieces.append((True, part))
    if not any(is_context for is_context, _ in pieces):
        return [entry]
    return as_one_message(
        replace(entry, parts=[part for _, part in group], label="context" if is_context else None)
        for is_context, group in groupby(pieces, lambda piece: piece[0])
    )


def as_one_message(pieces: Iterable[Entry]) -> list[Entry]:
    entries = [entry for entry in pieces if entry.parts]
    for entry in entries[1:]:
        entry.continues = True
    return entries


def _end_of_context(text: str, tags: re.Pattern[str]) -> int:
    end = 0
    while (opening := _TAG.match(text, end)) and tags.fullmatch(opening[1]):
        closing = f"</{opening[1]}>"
        if (at := text.find(closing, opening.end())) < 0:
            return len(text)
        end = at + len(closing)
    return end
