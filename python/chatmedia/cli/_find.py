"""The commands that ask the catalog: `ls`, `search` and `stats`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from .._common.text import folder_name
from .._common.units import count_in_words
from ._options import json_option
from ._selection import Selection, selection_options
from .terminal import say, say_json, say_table

if TYPE_CHECKING:
    from datetime import datetime

    from ..catalog import ConversationInfo, StatsRow

_INFO_MEMBERS = (
    *("source", "id", "format", "title", "project", "parent", "depth"),
    *("started", "updated", "models", "messages", "events"),
)
_HIT_MEMBERS = ("source", "conversation", "event", "place", "kind", "time", "project", "title", "text")
_TOKEN_COLUMNS = {
    "requests": "requests",
    "input": "input_tokens",
    "cached": "cached_tokens",
    "cache write": "cache_write_tokens",
    "output": "output_tokens",
    "reasoning": "reasoning_tokens",
}
_TITLE_WIDTH = 56


@click.command("ls")
@click.option("-n", "--limit", type=click.IntRange(0), metavar="N", help="Only the first N.")
@selection_options
@json_option
def list_conversations(limit: int | None, selection: Selection, as_json: bool) -> None:
    """List the conversations, the latest first, with sub-agents under their parents.

    A row has the time, the tool or a saved conversation's model, the project, messages, tokens, title and source.
    """
    with selection.catalog() as catalog:
        infos = catalog.conversations(limit=limit, **selection.filters)
    if as_json:
        say_json([_info_json(info) for info in infos])
    else:
        say_table([_info_row(info) for info in infos], right={3, 4})


def _info_json(info: ConversationInfo) -> dict[str, Any]:
    header = vars(info.saved) if info.saved else {}
    return header | {name: getattr(info, name) for name in _INFO_MEMBERS} | {"usage": vars(info.usage)}


def _info_row(info: ConversationInfo) -> tuple[str, ...]:
    title = ("  " * min(info.depth - 1, 4) + "└ " if info.depth else "") + (info.title or "-")
    model = info.saved and ":".join(filter(None, (info.saved.provider, info.saved.model)))
    tokens = info.usage.input_tokens + info.usage.output_tokens
    return (
        _local(info.updated),
        model or info.format,
        _folder_name(info.project),
        str(info.messages),
        count_in_words(tokens) if tokens else "-",
        title if len(title) <= _TITLE_WIDTH else f"{title[: _TITLE_WIDTH - 1]}…",
        info.source,
    )


def _local(time: datetime | None) -> str:
    return time.astimezone().isoformat(" ", "minutes")[:16] if time else "-"


def _folder_name(project: str | None) -> str:
    return folder_name(project or "")[:24] or "-"


@click.command()
@click.argument("words", nargs=-1, required=True)
@click.option(
    "--kind",
    metavar="KIND",
    help="prompt, reply, thinking, tool_call, tool_result, context, summary or error.",
)
@click.option(
    "-n", "--limit", type=click.IntRange(1), default=20, metavar="N", help="At most N hits.  [default: 20]"
)
@selection_options
@json_option
def search(words: tuple[str, ...], kind: str | None, limit: int, selection: Selection, as_json: bool) -> None:
    """Find the latest events that have all the WORDS, in any order and letter case.

    A phrase stands in double quotes, which the shell must pass on: '"connection refused"'. A * ends the start of a word.
    The exit code is 0 even if nothing matches.
    """
    with selection.catalog() as catalog:
        hits = catalog.search(" ".join(words), kind=kind, limit=limit, **selection.filters)
    if as_json:
        say_json([{name: getattr(hit, name) for name in _HIT_MEMBERS} for hit in hits])
        return
    for hit in hits:
        say(f"{_local(hit.time)}  {hit.kind}  {_folder_name(hit.project)}  {hit.place}")
        say(f"    {hit.text}")
    if not hits:
        say("Nothing matches.", err=True)
    elif len(hits) == limit:
        say(f"These are the latest {limit:,}; --limit and --until lead to more.", err=True)


@click.command()
@click.option("--by", metavar="KEY,...", multiple=True, help="day, month, model, project, format or tool.")
@selection_options
@json_option
def stats(by: tuple[str, ...], selection: Selection, as_json: bool) -> None:
    """Sum requests, tokens and cost, or the calls of tools. What several logs repeat counts once.

    The cost is at list prices, and needs the extra `data`.
    """
    keys = list(dict.fromkeys(key.strip() for each in by for key in each.split(",")))
    with selection.catalog() as catalog:
        rows = catalog.stats(keys, **selection.filters)
    if as_json:
        say_json([_stats_json(row) for row in rows])
        return
    numbers = [
        _numbers(row, "tool" in keys, any(each.known_cost is not None for each in rows)) for row in rows
    ]
    if rows:
        lines = [
            [*(value or "-" for value in row.keys.values()), *each.values()]
            for row, each in zip(rows, numbers, strict=True)
        ]
        say_table([[*keys, *numbers[0]], *lines], right=range(len(keys), len(lines[0])))


def _stats_json(row: StatsRow) -> dict[str, Any]:
    others = {name: getattr(row, name) for name in ("calls", "failures", "cost", "known_cost")}
    return row.keys | vars(row.usage) | others


def _numbers(row: StatsRow, is_by_tool: bool, with_cost: bool) -> dict[str, str]:
    if is_by_tool:
        return {"calls": f"{row.calls:,}", "failures": f"{row.failures:,}"}
    numbers = {title: f"{getattr(row.usage, name):,}" for title, name in _TOKEN_COLUMNS.items()}
    if with_cost:
        floor = "" if row.cost is not None else "at least "
        numbers["cost"] = "unknown" if row.known_cost is None else f"{floor}${row.known_cost:,.2f}"
    return numbers
