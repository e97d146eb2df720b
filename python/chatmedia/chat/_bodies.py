"""Hands a request's JSON, with the attachments in it, to the core."""

from .. import _core
from .._common.lists import differences
from ..providers._encoding import Round
from ..providers._wire import InlineMedia, Json, WireRequest


def json_body(tree: Json) -> _core.Body:
    return _core.Body.json(tree, _inline_media)


def body_size(tree: Json, wire: WireRequest) -> int:
    """Returns the size of `json_body(tree)`, without writing again the rounds that earlier requests had.

    `tree` is the adapter's body with the caller's additions and the breakpoints.
    """
    history, entries = wire.history, tree.get(wire.history_member)
    encoded = history.entries if history else []
    if not (history and encoded and isinstance(entries, list) and len(entries) == len(encoded)):
        return json_body(tree).size
    changed = () if entries is encoded else differences(entries, encoded)
    growth = sum(json_body(entries[at]).size - json_body(encoded[at]).size for at in changed)
    # The last entry has no comma.
    return json_body(tree | {wire.history_member: []}).size + history.total(_round_size) - 1 + growth


def _round_size(each: Round) -> int:
    return sum(json_body(entry).size + len(",") for entry in each.entries)


def _inline_media(value: object) -> tuple[str, _core.Media]:
    if not isinstance(value, InlineMedia):
        raise TypeError(f"a request cannot hold a {type(value).__name__}, which is not JSON")
    return value.prefix, value.media._checked
