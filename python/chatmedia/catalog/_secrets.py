"""Scans a selection for secrets. It reads the sources' bytes, and needs the index only for filters."""

from __future__ import annotations

from tempfile import TemporaryDirectory
from typing import TypeAlias

from .. import _core
from .._common.chunks import chunks_of
from .._common.failures import FailureLog
from .._common.progress import Progress, ProgressFunction
from .._common.warning import warn
from ..store import FileStore, generate_key
from ..store._secrets import Secret
from ..store.archive._names import to_core
from ..transcripts._arguments import ARCHIVE
from ._database import Connection
from ._filters import Conditions
from ._sources import Scope, Source
from ._update import SOURCE_COLUMNS, source_in

__all__ = ["Secret", "find_secrets", "sources_with"]

# The secrets of one source, as `SecretScanner.scan` gives them, or why it could not be scanned.
_Scanned: TypeAlias = list[tuple[str, bytes, bytes, int, int]] | str


def sources_with(connection: Connection, conditions: Conditions) -> list[Source]:
    chosen = f"SELECT source FROM conversations c WHERE {conditions.where}"
    query = f"SELECT {SOURCE_COLUMNS} FROM sources s WHERE id IN ({chosen})"
    return list(map(source_in, connection.execute(query, conditions.values)))


def find_secrets(
    scope: Scope,
    sources: list[Source] | None,
    scanner: _core.SecretScanner,
    progress: ProgressFunction | None,
) -> list[Secret]:
    """Scans those sources, or all. Each that cannot be read gives a warning."""
    failures = FailureLog()
    if sources is None:
        sources = list(scope.sources(scope.stamps(failures.add, any_file=True)))
        failures.messages += [each.error for each in sources if each.error]
    # The core returns its results in the order of these kinds.
    kinds = ("archived", "saved", "file", "stream")
    sources = sorted(
        (each for each in sources if each.version), key=lambda each: (kinds.index(each.kind), each.address)
    )
    names, ids, files, streams = ([each.address for each in sources if each.kind == kind] for kind in kinds)
    results = scanner.scan(
        scope.get_store()._core if scope.is_in_store else None,
        [to_core(name.removeprefix(ARCHIVE)) for name in names],
        ids,
        files,
        Progress(progress, sum(each.size or 0 for each in sources)).show,
    )
    results += (_scan_stream(scope.streams[name], scanner) for name in streams)
    secrets: dict[bytes, Secret] = {}
    for source, result in zip(sources, results, strict=True):
        if isinstance(result, str):
            failures.note(f"{source.address}: {result}")
            continue
        for rule, text, erasable, line, count in sorted(result, key=lambda row: row[3]):
            secret = secrets.get(text) or secrets.setdefault(text, Secret(rule, text))
            secret._erasable.add(erasable)
            secret.count += count
            if source.address not in secret.sources[-1:]:
                secret.sources.append(source.address)
                secret.lines.append(None if source.kind == "saved" else line)
    for message in failures.messages:
        warn(f"this was not scanned: {message}")
    return list(secrets.values())


def _scan_stream(content: _core.LogFile | None, scanner: _core.SecretScanner) -> _Scanned:
    """Scans a pipe's content. The core scans only files and stores, so it goes into a store whose key is never saved."""
    with TemporaryDirectory(prefix="chatmedia-") as folder:
        store = FileStore(folder, key=generate_key(), durable=False)
        with store.archive.open("stream", "wb") as file:
            file.writelines(chunks_of(content) if content else ())
        return scanner.scan(store._core, ["stream"], [], [], None)[0]
