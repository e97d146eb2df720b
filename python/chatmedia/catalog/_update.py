"""Brings the catalog up to date: finds the sources that have changed, and those that depend on them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing

from .._common.progress import Progress, ProgressFunction
from ..store.archive._names import from_core, to_core
from ._database import Connection
from ._sources import Scope, Source

SOURCE_COLUMNS = "s.key, s.kind, s.address, s.root, s.version, s.size, s.modified, s.error"


def source_in(row: Sequence[object]) -> Source:
    """Returns the source in a row that begins with `SOURCE_COLUMNS`."""
    source = Source._make(row[: len(Source._fields)])
    key, address, root = (
        from_core(source.key),
        from_core(source.address),
        source.root and from_core(source.root),
    )
    return source._replace(key=key, address=address, root=root)


def all_sources(connection: Connection) -> list[Source]:
    return list(map(source_in, connection.execute(f"SELECT {SOURCE_COLUMNS} FROM sources s")))


def archived_addresses(connection: Connection) -> list[str]:
    return sorted(
        from_core(each)
        for (each,) in connection.execute("SELECT address FROM sources WHERE kind = 'archived'")
    )


def update(
    connection: Connection,
    scope: Scope,
    progress: ProgressFunction | None,
    on_error: Callable[[OSError], object],
) -> None:
    """Reads the sources that are new or have changed, and removes those that have gone."""
    stamps = scope.stamps(on_error)
    known = {from_core(key): stamp for key, stamp in connection.execute("SELECT key, stamp FROM stamps")}
    changed = {key: stamp for key, stamp in stamps.items() if stamp is None or known.get(key) != stamp}
    gone = known.keys() - stamps.keys()
    must_purge = connection.execute("SELECT 1 FROM notes WHERE name = 'purge'").fetchall()
    if not (changed or gone or must_purge):
        return
    listed = {source.key: source for source in scope.sources(changed)}
    gone |= changed.keys() - listed.keys()
    before = {key: source for key in (*listed, *gone) if (source := _stored(connection, key))}
    unread = {
        key: source
        for key, source in listed.items()
        if source.version and (key not in before or before[key].version != source.version)
    }
    moved = [each.address for key, each in listed.items() if key not in before]
    moved += [before[key].address for key in gone if key in before]
    dependents = [
        each
        for each in _dependents(connection, moved, [source.address for source in unread.values()])
        if each.key not in gone and each.key not in unread
    ]
    for each in dependents:
        listed.update((again.key, again) for again in scope.sources({each.key: stamps[each.key]}))
        unread[each.key] = listed.get(each.key, each)

    from ._workers import read_all
    from ._writer import Writer

    writer = Writer(connection)
    for key in gone:
        writer.remove(key)
    for key, source in listed.items():
        if key in unread and unread[key].version:
            # If this run is interrupted, the next one reads it.
            writer.note(source._replace(version=None), None)
        elif source.version:
            writer.note(source._replace(error=before[key].error, modified=before[key].modified), stamps[key])
        else:
            writer.clear(source, None if source.error else stamps[key])
    # Search is quickest if later events have higher ids.
    ordered = sorted(
        (each for each in unread.values() if each.version), key=lambda each: (each.modified, each.address)
    )
    done = Progress(progress, sum(source.size or 0 for source in ordered))
    with closing(read_all(ordered, scope, archived_addresses(connection))) as results:
        for rows in results:
            key = rows.source.key
            writer.write(rows, stamps[key] if rows.source.version else None, before.get(key))
            done.advance(rows.source.size or 0)
    writer.finish()


def _stored(connection: Connection, key: str) -> Source | None:
    row = connection.execute(
        f"SELECT {SOURCE_COLUMNS} FROM sources s WHERE key = ?", (to_core(key),)
    ).fetchone()
    return source_in(row) if row else None


def _dependents(connection: Connection, moved: Iterable[str], changed: Iterable[str]) -> list[Source]:
    """Returns the sources whose readers looked for a file that has come or gone, or took from one that has changed."""
    from ..transcripts._related import starting_with

    addresses = sorted(map(to_core, moved))
    contents = {*addresses, *map(to_core, changed)}
    below: dict[str, str] = {}
    ids = set()
    for id, start, text, is_content in connection.execute(
        f"SELECT * FROM lookups WHERE is_content OR {bool(addresses)}"
    ):
        if not is_content and start not in below:
            below[start] = "\n".join(starting_with(start, addresses))
        if start in contents if is_content else below[start] and text in below[start]:
            ids.add(id)
    query = f"SELECT {SOURCE_COLUMNS} FROM sources s WHERE id = ?"
    return [source_in(connection.execute(query, (id,)).fetchone()) for id in ids]
