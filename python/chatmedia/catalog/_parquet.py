"""Writes a selection as three Parquet tables: conversations, events and media."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._common.arguments import StrPath
from .._common.extensions import extension_of
from .._common.extras import missing_extra
from .._common.failures import FailureLog
from .._common.progress import ProgressFunction
from .._common.targets import staged_files
from ..errors import MediaRejectedError
from ..messages import MediaPart, Part, Usage, flattened
from ..transcripts._arguments import StoreArgument, store_getter
from ..transcripts._conversation import Conversation
from ..transcripts._entries import UncheckedMedia
from ..transcripts._redaction import Redactor
from ._rows import media_identity, searchable_text
from ._schema import storable
from ._selection import ExportReport, Selection
from ._sources import Source

if TYPE_CHECKING:
    from .. import _core
    from ..media import Media

TABLES = ("conversations", "events", "media")
_GROUP_BYTES = 8_000_000
_ROW_BYTES = 300
_USAGE = dict.fromkeys(vars(Usage()), "int64")
_COLUMNS = {
    "conversations": {
        **dict.fromkeys(("source", "id", "format", "title", "project", "parent"), "string"),
        "started": "time",
        "updated": "time",
        "models": "strings",
        "events": "int64",
        **_USAGE,
    },
    "events": {
        "source": "string",
        "conversation": "string",
        "event": "int64",
        "kind": "string",
        "state": "string",
        "time": "time",
        "model": "string",
        "tool": "string",
        "failed": "bool",
        "text": "string",
        "media": "strings",
        **_USAGE,
    },
    "media": {
        "sha256": "string",
        "mime_type": "string",
        "size": "int64",
        "width": "int64",
        "height": "int64",
        "image": "image",
        "data": "binary",
    },
}
# With this card, Hugging Face's `load_dataset(folder, "events")` knows that the tables differ.
_CARD = "---\nconfigs:\n{}---\n".format(
    "".join(
        f"- config_name: {name}\n  data_files: {name}*.parquet\n  default: {json.dumps(name == 'events')}\n"
        for name in TABLES
    )
)


@dataclass(frozen=True, repr=False)
class ParquetPart:
    """A share of an export, which any process can write. It can be pickled, and holds no key."""

    _selection: Selection
    _streams: dict[str, _core.LogFile | None]
    _number: int | None = None
    _written_elsewhere: frozenset[int] = frozenset()

    def write(
        self,
        folder: StrPath,
        *,
        store: StoreArgument = None,
        overwrite: bool = False,
        redact: bool = True,
        progress: ProgressFunction | None = None,
    ) -> ExportReport:
        """Writes its three files, such as `events-00001.parquet`. They appear together, once they are whole.

        Args:
            store: The store of the sources, unless they are plain files.
            redact: Whether to mask keys and passwords.
        """
        ending = ".parquet" if self._number is None else f"-{self._number:05}.parquet"
        names = [name + ending for name in TABLES]
        has_card = not self._number and not Path(folder, "README.md").exists()
        staged = [*names, "README.md"] if has_card else names
        failures, redactor = FailureLog(), Redactor(is_on=redact)
        with ExitStack() as stack:
            staging = stack.enter_context(staged_files(Path(folder), staged, overwrite))
            tables = [
                stack.enter_context(closing(_Table(name, staging / (name + ending)))) for name in TABLES
            ]
            if has_card:
                (staging / "README.md").write_text(_CARD)
            rows = _Rows(*tables, written_elsewhere=self._written_elsewhere, failures=failures)
            for source, conversation in self._selection.read(
                store_getter(store), self._streams, failures, progress
            ):
                rows.add(source, redactor.conversation(conversation))
        return ExportReport(
            files=tuple(Path(folder, name) for name in names),
            **{name: table.count for name, table in zip(TABLES, tables, strict=True)},
            masked=redactor.count,
            left_out=(),
            failures=tuple(failures.messages),
        )


def parts_of(selection: Selection, count: int) -> Iterator[ParquetPart]:
    """Cuts a selection into parts of about the same size. Each media file goes to the first that has it."""
    sizes = [source.size or 1 for source, _ in selection.sources]
    shares: list[list[Any]] = [[] for _ in range(count)]
    before, total = 0, sum(sizes)
    for each, size in zip(selection.sources, sizes, strict=True):
        shares[before * count // total].append(each)
        before += size
    earlier: set[int] = set()
    for number, sources in enumerate([each for each in shares if each] or [[]]):
        media = {hash for _, wanted in sources for each in wanted for hash in each.media}
        share = selection._replace(sources=sources, failures=[] if number else selection.failures)
        yield ParquetPart(share, {}, number, frozenset(media & earlier))
        earlier |= media


class _Table:
    def __init__(self, name: str, path: Path) -> None:
        try:
            import pyarrow
            import pyarrow.parquet
        except ModuleNotFoundError as error:
            raise missing_extra("Parquet", "data", error) from None
        types = {
            "time": pyarrow.timestamp("us", "UTC"),
            "strings": pyarrow.list_(pyarrow.string()),
            "image": pyarrow.struct({"bytes": pyarrow.binary(), "path": pyarrow.string()}),
        }
        # This makes Hugging Face's `datasets` decode the column as pictures.
        features = {"huggingface": json.dumps({"info": {"features": {"image": {"_type": "Image"}}}})}
        columns = {
            column: types.get(type) or pyarrow.type_for_alias(type) for column, type in _COLUMNS[name].items()
        }
        self._schema = pyarrow.schema(columns, features if name == "media" else None)
        self._to_table = pyarrow.Table.from_pylist
        self._writer = pyarrow.parquet.ParquetWriter(path, self._schema, compression="zstd")
        self._rows: list[dict[str, Any]] = []
        self._bytes = self.count = 0

    def add(self, weight: int, **row: Any) -> None:
        self._rows.append(
            {name: storable(each) if isinstance(each, str) else each for name, each in row.items()}
        )
        self._bytes, self.count = self._bytes + weight + _ROW_BYTES, self.count + 1
        if self._bytes >= _GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._rows:
            self._writer.write_table(self._to_table(self._rows, self._schema))
        self._rows, self._bytes = [], 0

    def close(self) -> None:
        with self._writer:
            self._flush()


class _Rows:
    def __init__(self, *tables: _Table, written_elsewhere: frozenset[int], failures: FailureLog) -> None:
        self._conversations, self._events, self._media = tables
        self._written_elsewhere, self._failures = written_elsewhere, failures
        self._sha256: dict[int, str | None] = {}
        self._written: set[str] = set()

    def add(self, source: Source, conversation: Conversation) -> None:
        events = conversation.events
        for number, event in enumerate(events):
            text = searchable_text(event)
            hashes = (self._add_media(part, source, conversation) for part in flattened(event._parts))
            self._events.add(
                len(text),
                source=source.address,
                conversation=conversation.id,
                event=number,
                **{
                    name: getattr(event, name)
                    for name in ("kind", "state", "time", "model", "tool", "failed")
                },
                text=text,
                media=list(filter(None, hashes)),
                **_counts(event.usage or Usage()),
            )
        self._conversations.add(
            0,
            source=source.address,
            **{
                name: getattr(conversation, name)
                for name in ("id", "format", "title", "project", "parent", "started")
            },
            updated=max((event.time for event in events if event.time), default=None),
            models=list({storable(event.model): 0 for event in events if event.model}),
            events=len(events),
            **_counts(conversation.usage),
        )

    def _add_media(self, part: Part, source: Source, conversation: Conversation) -> str | None:
        """Returns the SHA-256 of a part's media, if it has any that passes the gate."""
        if not (identity := media_identity(part, conversation, source)):
            return None
        hash = identity[0]
        if hash not in self._sha256:
            self._sha256[hash] = None
            with self._failures.about(source.address):
                if media := _loaded(part, conversation):
                    if hash not in self._written_elsewhere and media.sha256 not in self._written:
                        self._write(media)
                    self._sha256[hash] = media.sha256
        return self._sha256[hash]

    def _write(self, media: Media) -> None:
        content, path = media.read(), f"{media.sha256}.{extension_of(media.mime_type)}"
        # Pillow cannot decode the other types by itself, and `datasets` would fail on them.
        is_picture = media.mime_type in ("image/png", "image/jpeg", "image/gif", "image/webp")
        self._media.add(
            len(content),
            **{name: getattr(media, name) for name in ("sha256", "mime_type", "size", "width", "height")},
            image={"bytes": content, "path": path} if is_picture else None,
            data=None if is_picture else content,
        )
        self._written.add(media.sha256)


def _loaded(part: Part, conversation: Conversation) -> Media | None:
    try:
        return part.load(conversation._log) if isinstance(part, UncheckedMedia) else _media_of(part)
    except MediaRejectedError:
        return None


def _media_of(part: Part) -> Media | None:
    return part.media if isinstance(part, MediaPart) else None


def _counts(usage: Usage) -> dict[str, int]:
    return {name: min(count, 1 << 62) for name, count in vars(usage).items()}
