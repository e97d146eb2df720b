"""Finds a source by the key in an address, and keeps the logs that were read last."""

import hashlib
import os
from collections import defaultdict
from contextlib import suppress
from threading import Lock, Thread
from typing import NamedTuple

from .._common.arguments import printable
from .._common.cache import LruCache
from .._common.failures import FailureLog
from ..catalog import Catalog
from ..catalog._reading import SourceReader
from ..catalog._sources import Source
from ..catalog._update import all_sources
from ..transcripts._arguments import ARCHIVE
from ._errors import PageError, missing
from ._layout import Layout

# The open logs may weigh about this many bytes together.
OPEN_WEIGHT = 64_000_000
# Each open log holds a file or a copy of it, so even one with little text counts for this much.
LEAST_WEIGHT = OPEN_WEIGHT // 16


class OpenLog(NamedTuple):
    version: str | None
    layouts: list[Layout]


def key_of(kind: str, address: str) -> str:
    """Returns the key that stands for a source in the browser's addresses, so that no request can name a path."""
    return hashlib.sha256(ascii((kind, address)).encode()).hexdigest()[:16]


def name_of(source: Source) -> str:
    if source.kind == "file" and source.root:
        return printable(os.path.relpath(source.address, os.path.join(source.root, os.pardir)))  # noqa: PTH118
    return printable(source.address.removeprefix(ARCHIVE))


class Logs:
    def __init__(self, catalog: Catalog, redact: bool) -> None:
        self.redact = redact
        self._catalog, self._scope = catalog, catalog._scope
        self._sources: dict[str, Source] = {}
        self._open = LruCache[OpenLog](OPEN_WEIGHT)
        self._reading: defaultdict[str, Lock] = defaultdict(Lock)

    def only_source(self) -> Source | None:
        """Returns the source if just one log was named. That needs no index."""
        if not self._scope.is_one_log:
            return None
        found = (each for each in self._scope.sources(self._scope.stamps(lambda _: None)) if each.version)
        self.note(list(found))
        return next(iter(self._sources.values()), None)

    def note(self, sources: list[Source]) -> dict[str, Source]:
        """Takes the sources that there are now, and returns them by their keys."""
        self._sources = found = {key_of(each.kind, each.address): each for each in sources}
        return found

    def source(self, key: str) -> Source:
        if key not in self._sources:
            self.note(self._catalog._run(all_sources, FailureLog()))
        if (source := self._sources.get(key)) and (source.version or source.error):
            return source
        raise missing("such log")

    def current(self, source: Source) -> Source:
        if not (now := self._scope.current(source)):
            raise missing(f"{name_of(source)} any more")
        if now.error:
            raise PageError(422, now.error)
        return now

    def opened(self, source: Source, *, refresh: bool) -> OpenLog:
        """Returns a log, and reads it unless it is open already.

        Without `refresh`, a log that has grown is not read again. A page's pictures must not each cause that.
        """
        if not refresh and (log := self._open.get(source.key)):
            return log
        with self._reading[source.key]:
            source = self.current(source)
            if (log := self._open.get(source.key)) and log.version == source.version:
                return log
            # The old text is freed before the new is read.
            del log
            self._open.drop(source.key)
            reader = SourceReader(self._scope.get_store, self._scope.streams)
            layouts = [Layout(each, self.redact) for each in reader.read(source).conversations]
            reader.forget()
            weight = max(LEAST_WEIGHT, sum(layout.weight for layout in layouts))
            return self._open.put(source.key, OpenLog(source.version, layouts), weight)

    def read_ahead(self, source: Source) -> None:
        """Starts to read a log in the background, while the browser is still opening."""

        def read() -> None:
            # The page reads the log again, and then shows the error.
            with suppress(Exception):
                self.opened(source, refresh=False)

        Thread(target=read, daemon=True).start()
