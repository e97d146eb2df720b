"""Lists all the media of a source with where it stood, and writes each distinct file once."""

from __future__ import annotations

import io
import json
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import _core
from .._common.extensions import extension_of
from .._common.progress import Progress, ProgressFunction
from ..errors import MediaRejectedError, StoreError
from ..media import Media
from ..messages import MediaPart, ToolResultPart
from ._arguments import StoreGetter
from ._conversation import Conversation
from ._entries import UncheckedMedia
from ._log import Log
from ._payloads import without_advice
from ._read import UnknownFormatError, conversations, is_database, read_log
from ._sources import open_log
from .readers import inspect_ai, own
from .readers._codex_history import OtherFileEntry

if TYPE_CHECKING:
    from ..snapshots import Snapshot


@dataclass(slots=True)
class Occurrence:
    """One place that holds media. It has a file or an error."""

    file: str | None = None
    line: int | None = None
    """It is None if the source is no text, or if the media is in another file than the source."""
    conversation: str | None = None
    message: int | None = None
    """It counts from 1, and is None if the format is not known."""
    role: str | None = None
    status: str | None = None
    """The state of its message: "current", "compacted", "rewound" or "cleared"."""
    name: str | None = None
    """The name that the log gives it."""
    mime_type: str | None = None
    size: int | None = None
    width: int | None = None
    height: int | None = None
    sha256: str | None = None
    error: str | None = None
    """Why it fails the gate, or cannot be read from the store."""


@dataclass(slots=True)
class _OccurrenceInSource(Occurrence):
    source: str = ""


class Inventory:
    """Lists a source's media, and writes the files to `folder`, which must be empty.

    A format's reader knows the message that an attachment belongs to. A scan of the bytes knows its exact line,
    and finds what is in no message, or in a file of no known format.
    """

    def __init__(self, folder: Path, progress: ProgressFunction | None) -> None:
        self.rows: list[Occurrence] = []
        self.files: dict[str, Path] = {}
        """The file of each hash, in the order of the rows."""
        self.is_complete = True
        """False if a store could not give some media."""
        self._elsewhere: set[int] = set()
        """The identities of the rows whose media is in another file, and so not in the scan."""
        self._folder = folder
        self._progress = Progress(progress, 0)

    def add_log(self, log: Log) -> None:
        if inspect_ai.is_zip(log) or is_database(log):
            self.rows = [replace(row, line=None) for row in self._in_messages(read_log(log))]
        else:
            first: Any = next((record.value for record in log.records()), None)
            if own.is_snapshot(first) and "manifest" in first:
                self.add_snapshot(own.snapshot_in(first, log), log.get_store)
                return
            # The scan is enough for what no reader takes.
            with suppress(ValueError):
                self.rows = list(self._in_messages(read_log(log), log))
                if own.is_snapshot(first):
                    self._add_listed(own.snapshot_in(first, log), log.get_store)
            self._merge(self._scanned(log))
        self._name_files()

    def add_snapshot(self, snapshot: Snapshot, get_store: StoreGetter) -> None:
        with suppress(UnknownFormatError):
            self.rows = list(self._in_messages(conversations(snapshot, get_store)))
        self._add_listed(snapshot, get_store)
        text = json.dumps([snapshot.system, snapshot.messages, snapshot.metadata], default=str)
        self._merge(self._scanned(open_log(io.BytesIO(text.encode()), get_store)))
        self.rows = [replace(row, line=None) for row in self.rows]
        self._name_files()

    def add_conversations(self, conversations: Iterable[tuple[str, Conversation]]) -> None:
        """Adds the media of the messages alone. Each conversation comes with its source."""
        for source, conversation in conversations:
            self.rows += [
                _OccurrenceInSource(**asdict(row), source=source) for row in self._in_messages([conversation])
            ]
        self._name_files()

    def _add_listed(self, snapshot: Snapshot, get_store: StoreGetter) -> None:
        """Adds the attachments that a snapshot lists, but that its messages have not led to."""
        # Snapshots are slow to import, and `read` of a log needs none.
        from ..store._snapshot_io import attached

        def load(media: Media) -> Media:
            return attached(get_store()._core, media) if media._checked.is_detached else media

        known = {(row.sha256, row.error) for row in self.rows}
        rows = (self._row(partial(load, media), name=media.name) for media in snapshot.media)
        self.rows += [row for row in rows if (row.sha256, row.error) not in known]

    def _in_messages(self, found: Iterable[Conversation], log: Log | None = None) -> Iterator[Occurrence]:
        """Yields a row for each attachment. One in another file than `log`, as a sub-agent's may be, gets no line."""
        for conversation in found:
            for number, entry in enumerate(conversation._entries, 1):
                is_elsewhere = isinstance(entry, OtherFileEntry) or log not in (None, conversation._log)
                line = None if is_elsewhere else entry.line or None
                where = {"conversation": conversation.id, "message": number, "line": line}
                where |= {"role": entry.role, "status": entry.state}
                for outer in entry.parts:
                    for part in outer.parts if isinstance(outer, ToolResultPart) else [outer]:
                        if isinstance(part, UncheckedMedia):
                            load = partial(replace(part, name=None).load, conversation._log)
                            row = self._row(load, name=part.name, **where)
                            if is_elsewhere:
                                self._elsewhere.add(id(row))
                            yield row
                        elif isinstance(part, MediaPart):
                            yield self._row(partial(getattr, part, "media"), name=part.media.name, **where)

    def _scanned(self, log: Log) -> Iterator[Occurrence]:
        def load(payload: _core.Payload) -> Media:
            content = payload.content()
            return log.get_store().get(content) if isinstance(content, str) else Media(content)

        assert log.file
        seen: dict[bytes, Occurrence] = {}
        for payload in log.file.payloads(log.is_packed):
            if payload.key not in seen:
                seen[payload.key] = self._row(partial(load, payload))
            yield replace(seen[payload.key], line=payload.line)

    def _row(self, load: Callable[[], Media], **where: Any) -> Occurrence:
        try:
            media = load()
            if media.sha256 not in self.files:
                content, path = media.read(), self._folder / media.sha256
                # A transcript's pictures are as private as the transcript.
                path.touch(0o600)
                path.write_bytes(content)
                self.files[media.sha256] = path
                self._progress.advance(len(content))
        except (MediaRejectedError, StoreError) as error:
            self.is_complete &= not isinstance(error, StoreError)
            return Occurrence(
                error=str(error) if isinstance(error, StoreError) else without_advice(error), **where
            )
        facts = {name: getattr(media, name) for name in ("mime_type", "size", "width", "height", "sha256")}
        return Occurrence(**facts, **where)

    def _merge(self, scanned: Iterable[Occurrence]) -> None:
        """Gives the messages' rows their exact lines, and adds the media that no message holds."""
        found: dict[str | None, list[Occurrence]] = {}
        for row in scanned:
            found.setdefault(row.sha256 or row.error, []).append(row)
        for row in self.rows:
            if id(row) in self._elsewhere:
                continue
            others = found.get(row.sha256 or row.error, [])
            # A record of several lines gives only its first.
            index = bisect_left(others, row.line or 0, key=lambda other: other.line or 0)
            if index < len(others):
                row.line = others.pop(index).line
        # What fails the gate has no hash, so only its line shows that it is listed already.
        listed = {row.sha256 or row.line for row in self.rows}
        self.rows += [
            row for rows in found.values() for row in rows if (row.sha256 or row.line) not in listed
        ]
        self.rows.sort(key=lambda row: row.line or 0)

    def _name_files(self) -> None:
        names: dict[str, str] = {}
        for row in self.rows:
            if row.sha256 and row.mime_type:
                extension = extension_of(row.mime_type)
                row.file = names.setdefault(row.sha256, f"{len(names) + 1:04}-{row.sha256[:12]}.{extension}")
        self.files = {name: self.files[sha256] for sha256, name in names.items()}
