"""The text of a block: its start for a page, and the whole for a link."""

import difflib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

from markupsafe import Markup

from ..messages import Part, ThinkingPart, ToolCallPart, ToolResultPart
from ..transcripts._log import Log
from ._layout import FOLD_LIMIT, PROSE_LIMIT, result_text, texts_in
from ._markup import code, markdown

_TERMINAL_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")
# The first of these arguments that a call has says best what it does.
_TELLING = ("command", "cmd", "pattern", "query", "file_path", "path", "url", "description", "action")
_GIST_LENGTH = 160
_PATCH = "*** Begin Patch"
# Each argument takes this much of a call's budget, so that thousands of short ones do not fill the page.
_FIELD_COST = 100


class Excerpt(NamedTuple):
    html: Markup
    is_cut: bool


class Arguments(NamedTuple):
    fields: list[tuple[str, Markup]]
    is_cut: bool


def whole(part: Part, log: Log) -> str:
    return str(log.expanded(_text_of(part)))


def prose(part: Part, log: Log) -> Excerpt:
    text, is_cut = _start(_text_of(part), log, PROSE_LIMIT)
    return Excerpt(markdown(text), is_cut)


def verbatim(part: Part, log: Log) -> Excerpt:
    text, is_cut = _start(_text_of(part), log, FOLD_LIMIT)
    if text.startswith(("{", "[")) and not is_cut:
        try:
            json.loads(text)
        except (ValueError, RecursionError):
            pass
        else:
            return Excerpt(code(text, "json"), False)
    return Excerpt(code(text), is_cut)


def gist(part: Part, log: Log) -> str:
    """Returns one line that stands for a part that is folded."""
    value: Any = part
    if isinstance(part, ToolCallPart):
        value = part.arguments
        if isinstance(value, Mapping):
            value = next((value[name] for name in _TELLING if value.get(name)), value)
    texts = (text[: 2 * _GIST_LENGTH] for text in texts_in(value) if not log.has_mark(text))
    line = _TERMINAL_COLOURS.sub("", " ".join(texts)[: 2 * _GIST_LENGTH])
    if line.startswith(_PATCH):
        line = line.removeprefix(_PATCH).replace("*** ", "")
    elif isinstance(part, ThinkingPart):
        line = line.replace("**", "")
    return " ".join(line.split())[:_GIST_LENGTH]


def arguments(call: ToolCallPart, log: Log) -> Arguments:
    """Renders each of a call's arguments by itself, since JSON's escapes make code unreadable."""
    fields: list[tuple[str, Markup]] = []
    budget, has_cut = FOLD_LIMIT, False
    for name, text, language in _fields(call):
        if budget <= 0:
            return Arguments(fields, True)
        text, is_cut = _start(text, log, budget)
        fields.append((name[:_FIELD_COST], code(text, language)))
        budget, has_cut = budget - len(text) - _FIELD_COST, has_cut or is_cut
    return Arguments(fields, has_cut)


def _fields(call: ToolCallPart) -> Iterator[tuple[str, str, str]]:
    """Yields the name, the text and the language of each argument."""
    values = dict(call.arguments) if isinstance(call.arguments, Mapping) else {"input": call.arguments}
    old, new = values.get("old_string"), values.get("new_string")
    difference = None
    if isinstance(old, str) and isinstance(new, str) and len(old + new) <= FOLD_LIMIT:
        lines = difflib.unified_diff(old.split("\n"), new.split("\n"), n=FOLD_LIMIT, lineterm="")
        if difference := "\n".join(list(lines)[3:]):
            del values["old_string"], values["new_string"]
    for name, value in values.items():
        if not isinstance(value, str):
            yield name, _as_json(value), "json"
        elif value.startswith(_PATCH):
            yield name, value, "diff"
        elif name == "content":
            yield name, value, PurePath(str(values.get("file_path", ""))).suffix[1:]
        else:
            yield name, value, "bash" if name in ("command", "cmd") else ""
    if difference:
        yield "change", difference, "diff"


def _text_of(part: Part) -> str:
    if isinstance(part, ToolCallPart):
        return part.arguments if isinstance(part.arguments, str) else _as_json(part.arguments)
    return result_text(part) if isinstance(part, ToolResultPart) else "".join(texts_in(part))


def _as_json(value: Any) -> str:
    short = json.dumps(value, ensure_ascii=False, default=str)
    return short if len(short) < 80 else json.dumps(value, ensure_ascii=False, default=str, indent=2)


def _start(text: str, log: Log, limit: int) -> tuple[str, bool]:
    """Returns the start of a text, and whether there is more. Only the marks within the limit are expanded."""
    at = 0
    while log.has_mark(text) and (mark := log._marks.search(text, at)) and mark.start() < limit:
        expanded = log.expanded(mark[0])[: limit + 1]
        text, at = text[: mark.start()] + expanded + text[mark.end() :], mark.start() + len(expanded)
    return _TERMINAL_COLOURS.sub("", text[:limit]), len(text) > limit
