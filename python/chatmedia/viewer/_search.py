"""Searches the log that is open, by the same rules as the catalog."""

from collections.abc import Iterator
from typing import NamedTuple

from .. import _core
from ..catalog._schema import utf_8
from ..catalog._search import Snippet, snippet_of
from ._layout import Layout, texts_in


class Match(NamedTuple):
    conversation: int
    """Its number in the log, from 1."""
    block: str
    role: str
    snippet: Snippet


def matches(query: _core.Query, conversation: int, layout: Layout) -> Iterator[Match]:
    """Yields the first match of each block."""
    for shown in layout.blocks:
        for block in filter(None, (shown, shown.result)):
            text = layout.log.without_media("\n".join(texts_in(block.part)))
            if snippet := snippet_of(query, utf_8(text)):
                role = layout.entry_of(block).role if block.kind == "text" else block.kind
                yield Match(conversation, block.id, role, snippet)
