"""The public `Catalog`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, Unpack

from .. import _core
from .._common.arguments import StrPath
from .._common.failures import FailureLog
from .._common.progress import ProgressFunction
from .._common.units import counted
from .._common.warning import warn
from ..store._stores import _Store
from ..transcripts._arguments import StoreArgument, store_getter
from ._database import Connection, Database
from ._filters import Conditions, Filters, conditions
from ._schema import utf_8
from ._sources import Scope, Selected, Source
from ._update import update

# A query takes less time than importing all of these, so each method imports what it needs.
if TYPE_CHECKING:
    from ..store import FileStore, ObjectStore
    from ..store._secrets import Secret
    from ..transcripts import Conversation, ExtractReport
    from ._listing import ConversationInfo
    from ._parquet import ParquetPart
    from ._search import Hit
    from ._selection import ExportReport, Selection
    from ._stats import StatsRow

T = TypeVar("T")


class Catalog:
    """An index of conversations and events, in the user's cache folder. Threads and processes can share it.

    Each query first reads the logs that are new or have changed. A log that cannot be read gives a warning.
    An index that has not been used for a month is removed. Every query takes the keywords of `Filters`.

    Args:
        sources: A store, for its archive and its saved conversations. Or files, folders and "archive:NAME".
        store: The store of sources that are packed or archived, or a function that opens it when it is needed.
        progress: Gets the bytes of logs that have been read, and their total.
    """

    def __init__(
        self,
        sources: FileStore | ObjectStore | StrPath | Iterable[Selected],
        *,
        store: StoreArgument = None,
        progress: ProgressFunction | None = None,
    ) -> None:
        if isinstance(sources, _Store):
            self._scope = Scope(None, store_getter(sources))
        else:
            selection = [sources] if isinstance(sources, str | os.PathLike) else sources
            self._scope = Scope(selection, store_getter(store))
        self._database, self._progress = Database(self._scope), progress

    def conversations(
        self, *, limit: int | None = None, **filters: Unpack[Filters]
    ) -> list[ConversationInfo]:
        """Lists the conversations, the latest first, each followed by its sub-agents and forks.

        One that several files hold is listed once, and a log with neither a prompt nor a reply is left out.
        """
        from ._listing import listing

        return self._query(lambda connection, where: listing(connection, where, limit), filters)

    def search(
        self, words: str, *, kind: str | None = None, limit: int = 20, **filters: Unpack[Filters]
    ) -> list[Hit]:
        """Returns the latest events that have all the words, in any order and letter case.

        Words in double quotes, and those that punctuation joins, must follow each other. A `*` ends a word's start.
        Parts of names match too, as `HTTPRequest` does in `parseHTTPRequest`. The text is searched without JSON's
        escapes, long base64, and the numbers that tools put before lines. A message that forks have copied is one hit.

        Raises:
            ValueError: There is no word to search for, or `kind` is not a kind of event.
        """
        from ._search import Search, kind_numbers

        query, kinds = _core.Query(utf_8(words)), kind_numbers(kind)
        if limit < 0:
            raise ValueError(f"limit must not be negative, as {limit} is")

        def hits(connection: Connection, where: Conditions) -> list[Hit]:
            return list(islice(Search(connection, self._scope, where, query, kinds).hits(), limit))

        return self._query(hits, filters)

    def stats(self, by: str | Iterable[str] = (), **filters: Unpack[Filters]) -> list[StatsRow]:
        """Sums requests, tokens and calls by "day", "month", "model", "project", "format" or "tool", or all in one row."""
        from ._stats import checked_keys, stats, update_costs

        keys = checked_keys(by)
        prepare = None if "tool" in keys else update_costs
        return self._query(lambda connection, where: stats(connection, where, keys), filters, prepare)

    def secrets(self, patterns: Iterable[str] = (), **filters: Unpack[Filters]) -> list[Secret]:
        """Finds the keys and passwords in all text of the sources, whether or not a reader knows its format.

        With filters, it scans the sources that have such a conversation. `store.erase_text` takes the result.

        Args:
            patterns: Further regular expressions, in the syntax of Rust's `regex` crate. If one has a group, only the
                first group is the secret.
        """
        from ._secrets import find_secrets, sources_with

        scanner = _core.SecretScanner([patterns] if isinstance(patterns, str) else list(patterns))
        chosen = (
            self._query(sources_with, filters) if any(each is not None for each in filters.values()) else None
        )
        return find_secrets(self._scope, chosen, scanner, self._progress)

    def to_parquet(
        self, folder: StrPath, *, overwrite: bool = False, redact: bool = True, **filters: Unpack[Filters]
    ) -> ExportReport:
        """Writes whole conversations as `conversations.parquet`, `events.parquet` and `media.parquet`.

        It needs the extra `data`. Each request is counted once, and each media file is written once. Keys and
        passwords are masked, unless `redact` is turned off. The columns are:

        - conversations: source, id, format, title, project, parent, started, updated, models, events, and the fields
          of `Usage`.
        - events: source, conversation, event, kind, state, time, model, tool, failed, text, media (a list of hashes),
          and the fields of `Usage`.
        - media: sha256, mime_type, size, width, height, and the bytes, which are in image for PNG, JPEG, GIF and WebP,
          and otherwise in data. Hugging Face's `datasets.load_dataset(folder, "media")` decodes the pictures.
        """
        from ._parquet import ParquetPart

        part = ParquetPart(self._select(filters), self._scope.streams)
        return part.write(
            folder, store=self._scope.get_store, overwrite=overwrite, redact=redact, progress=self._progress
        )

    def parquet_parts(self, count: int, **filters: Unpack[Filters]) -> list[ParquetPart]:
        """Cuts the work of `to_parquet` into at most `count` parts, for workers that all reach the sources."""
        from ._parquet import parts_of

        if count < 1:
            raise ValueError(f"count must be at least 1, not {count}")
        return list(parts_of(self._select(filters), count))

    def to_jsonl(
        self,
        folder: StrPath,
        vendor: str,
        *,
        overwrite: bool = False,
        redact: bool = True,
        **filters: Unpack[Filters],
    ) -> ExportReport:
        """Writes `<vendor>.jsonl` for fine-tuning, with a line for each conversation.

        A line has the instructions and what the model would be sent next, up to the last reply. The report names in
        `left_out` the conversations without a reply or with media that the format has no place for, and in `failures`
        those whose media the store has lost.

        Args:
            vendor: "anthropic", "openai-chat", "openai-responses" or "gemini".
            redact: Whether to mask keys and passwords.
        """
        from ._training import write_examples

        failures = FailureLog()
        return write_examples(
            self._read(filters, failures), Path(folder), vendor, overwrite, redact, failures
        )

    def extract(
        self, folder: StrPath, *, overwrite: bool = False, **filters: Unpack[Filters]
    ) -> ExtractReport:
        """Writes the media of the conversations as `transcripts.extract` does. The table also names each source."""
        from ..transcripts._extract import extract_from_all

        failures = FailureLog()
        found = ((source.address, conversation) for source, conversation in self._read(filters, failures))
        return extract_from_all(found, Path(folder), overwrite, failures)

    def _select(self, filters: Filters) -> Selection:
        from ._selection import select

        return self._query(select, filters)

    def _read(self, filters: Filters, failures: FailureLog) -> Iterator[tuple[Source, Conversation]]:
        yield from self._select(filters).read(
            self._scope.get_store, self._scope.streams, failures, self._progress
        )

    def _query(
        self,
        job: Callable[[Connection, Conditions], T],
        filters: Filters,
        prepare: Callable[[Connection], object] | None = None,
    ) -> T:
        unreadable = FailureLog()
        result = self._run(
            lambda connection: job(connection, conditions(connection, filters)), unreadable, prepare
        )
        if messages := unreadable.messages:
            warn(f"{counted(len(messages), 'file')} could not be read as logs; the first: {messages[0]}")
        return result

    def _run(
        self,
        job: Callable[[Connection], T],
        unreadable: FailureLog,
        prepare: Callable[[Connection], object] | None = None,
    ) -> T:
        def refresh(connection: Connection) -> None:
            unreadable.messages.clear()
            update(connection, self._scope, self._progress, unreadable.add)
            errors = connection.execute("SELECT error FROM sources WHERE error IS NOT NULL ORDER BY address")
            unreadable.messages += [error for (error,) in errors]
            if prepare:
                prepare(connection)

        return self._database.run(job, refresh)
