"""The filters that every query takes, as conditions on the table of conversations."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple, TypeAlias, TypedDict

from .._common.arguments import StrPath
from .._common.units import parse_age
from ._database import Connection
from ._schema import microseconds, storable

Moment: TypeAlias = datetime | date | timedelta | str

LATEST = 1 << 62
# Any JSON that no reader knows has this format.
PLAIN = "json"


class Filters(TypedDict, total=False):
    """What a query is limited to. A time without a zone is local."""

    since: Moment | None
    """A time, a day, or an age such as "7d"."""
    until: Moment | None
    """The same. A day is included."""
    project: StrPath | None
    """A project's path, the name of a folder in it, or a folder above it. "." is the current folder."""
    format: str | None
    """Such as "claude-code". JSON of no known format is left out, unless this is "json"."""
    model: str | None
    """A model's name or, if no model has that, a part of one."""


class Conditions(NamedTuple):
    """Filters that have been resolved against one catalog."""

    start: int
    end: int
    where: str
    """It holds for the conversations `c` of the project, the format and the model that overlap the time."""
    values: dict[str, Any]
    """The parameters of `where`, with `start`, `end` and, if one was asked for, `models`."""
    title: str
    """The title of `c` that is to be shown."""

    def within(self, time: str) -> str:
        """The condition on a column of times. A saved conversation's messages may be from any time of its life."""
        return f"(c.saved IS NOT NULL OR {time} >= :start) AND {time} < :end"


def conditions(
    connection: Connection, filters: Filters, *, with_plain: bool = False, masks_titles: bool = False
) -> Conditions:
    """Turns filters into SQL. `with_plain` also takes JSON of no known format."""
    if unknown := filters.keys() - Filters.__annotations__.keys():
        raise TypeError(f"{min(unknown)!r} is not a filter; use {', '.join(Filters.__annotations__)}")
    since, until = filters.get("since"), filters.get("until")
    start, end = (
        0 if since is None else _bound(since, is_end=False),
        LATEST if until is None else _bound(until, is_end=True),
    )
    parts, values = ["c.updated >= :start", "c.started < :end"], dict[str, Any](start=start, end=end)
    if format := filters.get("format"):
        parts.append("c.format = :format")
        values["format"] = storable(format)
    elif not with_plain:
        parts.append(f"c.format != '{PLAIN}'")
    if project := filters.get("project"):
        parts.append("instr('/' || replace(c.project, '\\', '/') || '/', :project)")
        values["project"] = _folder_pattern(os.fspath(project))
    if model := filters.get("model"):
        parts.append(
            "EXISTS (SELECT 1 FROM json_each(c.models) WHERE value IN (SELECT value FROM json_each(:models)))"
        )
        values["models"] = json.dumps(
            _models_named(connection, storable(model).casefold()), ensure_ascii=False
        )
    return Conditions(
        start,
        end,
        " AND ".join(parts),
        values,
        "ifnull(c.masked_title, c.title)" if masks_titles else "c.title",
    )


def _folder_pattern(project: str) -> str:
    if project.split("/")[0] in (".", "..", "~"):
        project = os.path.abspath(os.path.expanduser(project))  # noqa: PTH100, PTH111 (links stay as the agent saw them)
    path = storable(project).replace("\\", "/").rstrip("/")
    # An absolute path gets two slashes in front, as only the start of a project's path does.
    return f"/{path}/"


def choices(connection: Connection) -> dict[str, list[str]]:
    """Returns the projects, formats and models that there are."""
    query = "SELECT DISTINCT {0} FROM conversations WHERE {0} IS NOT NULL AND NOT is_empty ORDER BY 1"
    found = {
        name: [each for (each,) in connection.execute(query.format(name))] for name in ("project", "format")
    }
    return found | {"model": _models(connection)}


def _models(connection: Connection) -> list[str]:
    lists = connection.execute("SELECT DISTINCT models FROM conversations")
    return sorted({model for (each,) in lists for model in json.loads(each)})


def _models_named(connection: Connection, wanted: str) -> list[str]:
    models = _models(connection)
    return [each for each in models if each.casefold() == wanted] or [
        each for each in models if wanted in each.casefold()
    ]


def _bound(moment: Moment, *, is_end: bool) -> int:
    moment = _parsed(moment) if isinstance(moment, str) else moment
    try:
        if isinstance(moment, timedelta):
            return microseconds(datetime.now(UTC) - moment)
        if not isinstance(moment, date):
            raise TypeError(
                f"since and until take a datetime, a date, a timedelta or a str, not {type(moment).__name__}"
            )
        if not isinstance(moment, datetime):
            moment = datetime.combine(moment + timedelta(days=1) if is_end else moment, time())
        return microseconds(moment.astimezone(UTC))
    except (OverflowError, ValueError, OSError):
        # It lies at the edge of the calendar.
        return LATEST if isinstance(moment, date) and moment.year > datetime.now().year else 0


def _parsed(text: str) -> datetime | date | timedelta:
    for parse in (date.fromisoformat, datetime.fromisoformat, parse_age):
        with suppress(ValueError, OverflowError):
            return parse(text.strip())
    raise ValueError(
        f"{text!r} is no time; write an age such as 7d, a day such as 2026-05-01, or 2026-05-01T14:00"
    )
