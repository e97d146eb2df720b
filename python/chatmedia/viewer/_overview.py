"""The pages that show a whole selection: its list, its search and its gallery. The catalog answers them."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from itertools import dropwhile, islice, takewhile
from typing import Any, NamedTuple, cast
from urllib.parse import urlencode

from .. import _core
from .._common.failures import FailureLog
from ..catalog import Catalog, ConversationInfo, Filters
from ..catalog._database import Connection
from ..catalog._filters import Conditions, choices, conditions
from ..catalog._gallery import gallery
from ..catalog._listing import listing
from ..catalog._schema import time_at, utf_8
from ..catalog._search import Search, kind_numbers
from ..catalog._sources import Source
from ..catalog._stats import stats
from ..catalog._update import all_sources
from ..transcripts._redaction import Redactor
from ._chart import chart
from ._logs import Logs, key_of, name_of
from ._search import Match
from ._templates import Pager, paged, rendered

ROWS = 50
TILES = 48
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


class Row(NamedTuple):
    source: Source
    info: ConversationInfo | None
    """None for a log that has no conversation."""
    matches: list[Match]


class Overview:
    def __init__(self, catalog: Catalog, logs: Logs, root: str) -> None:
        self._catalog, self._logs, self._root = catalog, logs, root

    def page(self, tab: str, parameters: Mapping[str, str], query: str, number: int) -> str:
        """`tab` is "list" or "tiles"."""
        filters = {name: parameters[name][:500] for name in Filters.__annotations__ if parameters.get(name)}
        errors, redactor = FailureLog(), Redactor(is_on=self._logs.redact)

        def values(connection: Connection) -> dict[str, Any]:
            where = conditions(
                connection, cast(Filters, filters), with_plain=True, masks_titles=redactor.is_on
            )
            sources = self._logs.note(all_sources(connection))
            if tab == "tiles":
                own = _tiles(connection, where, number)
            elif query:
                own = self._search(connection, where, sources, query, number, redactor)
            else:
                own = _list(connection, where, sources, parameters.get("of"), number)
            return own | {"choices": choices(connection)}

        found = self._catalog._run(values, errors)
        kept = urlencode(filters | ({"q": query} if query and tab == "list" else {}))
        common: dict[str, Any] = {"root": self._root, "query": query, "tab": tab, "errors": errors.messages}
        # The catalog has masked the titles already, since it could see a secret that a title cuts short.
        titles = (row.info for row in found.get("rows", ()) if row.info)
        common["masked"] = max(redactor.count, len({each.title for each in titles if each._is_masked}))
        return rendered(tab, filters=filters, filtered=urlencode(filters), kept=kept, **common, **found)

    def _search(
        self,
        connection: Connection,
        where: Conditions,
        sources: dict[str, Source],
        query: str,
        number: int,
        redactor: Redactor,
    ) -> dict[str, Any]:
        """Merges the events that match with the conversations whose names or titles do, the latest first."""
        infos = {
            (key_of(each._kind, each.source), each._number): each for each in listing(connection, where, None)
        }
        search = Search(
            connection, self._catalog._scope, where, _core.Query(utf_8(query)), kind_numbers(None)
        )
        hits = list(islice(search.hits(redactor.content), number * ROWS + 1))
        found: list[tuple[datetime, tuple[str, int], Match | None]] = []
        for hit in hits:
            place = key_of(hit._source_kind, hit.source), hit._number
            time = hit.time or time_at(sources[place[0]].modified)
            found.append(
                (time, place, Match(hit._number + 1, hit._block, hit.kind.replace("_", " "), hit._snippet))
            )
        earliest = found[-1][0] if len(hits) > number * ROWS else _LONG_AGO
        with_hits = {place for _, place, _ in found}
        named = _named(query, infos, sources, with_others=not where.values.keys() - {"start", "end"})
        found += [(time, place, None) for time, place in named if place not in with_hits and time > earliest]
        found.sort(key=lambda each: each[0], reverse=True)
        rows: dict[tuple[str, int], Row] = {}
        for _, place, match in found[(number - 1) * ROWS : number * ROWS]:
            row = rows.setdefault(place, Row(sources[place[0]], infos.get(place), []))
            row.matches.extend(filter(None, [match]))
        last_page = number + 1 if len(found) > number * ROWS else number
        return {"rows": list(rows.values()), "pager": Pager(number, last_page)}


def _named(
    query: str,
    infos: dict[tuple[str, int], ConversationInfo],
    sources: dict[str, Source],
    *,
    with_others: bool,
) -> Iterator[tuple[datetime, tuple[str, int]]]:
    """Yields what has the query in its title, id or log's name. `with_others` adds the logs that list nothing."""
    words = query.replace('"', " ").casefold().split()

    def has_words(*texts: str | None) -> bool:
        text = " ".join(filter(None, texts)).casefold()
        return all(word in text for word in words)

    for (key, number), info in infos.items():
        if has_words(info.title, info.id, name_of(sources[key]) if not number else None):
            yield info.updated, (key, number)
    for key, source in sources.items() if with_others else ():
        if (key, 0) not in infos and source.version and has_words(name_of(source)):
            yield time_at(source.modified), (key, 0)


def _list(
    connection: Connection, where: Conditions, sources: dict[str, Source], relative: str | None, number: int
) -> dict[str, Any]:
    infos = listing(connection, where, None)
    infos = _family(infos, relative) if relative else infos
    page = paged(infos, number, ROWS * (100 if relative else 1))
    days = [] if relative else stats(connection, where, ["day"], with_costs=False)
    return {
        "rows": [Row(sources[key_of(each._kind, each.source)], each, []) for each in page.items],
        "pager": page.pager,
        "total": len(infos),
        "tokens": sum(row.usage.input_tokens + row.usage.output_tokens for row in days),
        "chart": chart(days),
    }


def _family(infos: list[ConversationInfo], id: str) -> list[ConversationInfo]:
    """Returns the tree of conversations that one belongs to."""
    at = next((index for index, info in enumerate(infos) if info.id == id), None)
    if at is None:
        return []
    top = next(dropwhile(lambda index: infos[index].depth, range(at, -1, -1)))
    rest: Iterable[ConversationInfo] = takewhile(lambda info: info.depth, infos[top + 1 :])
    return [infos[top], *rest]


def _tiles(connection: Connection, where: Conditions, number: int) -> dict[str, Any]:
    return {"page": paged(items := gallery(connection, where), number, TILES), "total": len(items)}
