"""Reads one source after another, each as a part of its folder."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, NamedTuple

from ..store.archive._credentials import holds_credentials
from ..store.archive._names import NUMBERED_COPY
from ..transcripts._arguments import ARCHIVE, StoreGetter
from ..transcripts._conversation import Conversation
from ..transcripts._folder import is_named_like_log, is_sidecar, may_be_sidecar
from ..transcripts._log import Log
from ..transcripts._read import UnknownFormatError, conversations, read_log
from ..transcripts._related import ARCHIVED
from ..transcripts._sources import folder_memo, open_log
from ._sources import Source

if TYPE_CHECKING:
    from .. import _core

_HEAD_SIZE = 256
_LOG_STARTS = (b"{", b"[", b"data:", b"event:")


class Reading(NamedTuple):
    conversations: Iterator[Conversation]
    log: Log | None = None


class SourceReader:
    """Reads sources as conversations. It remembers what it learns of their folders, so it serves one thread and job."""

    def __init__(
        self,
        get_store: StoreGetter,
        streams: dict[str, _core.LogFile | None],
        archived: Sequence[str] | None = None,
    ) -> None:
        """`archived` has the sorted addresses of the archive, which is listed if they are not given."""
        self.get_store, self._streams, self._archived = get_store, streams, archived
        self._memos: dict[str, dict[str, Any]] = {}

    def read(self, source: Source) -> Reading:
        """Returns a source's conversations. A file that is no log, such as a picture or a tool's settings, has none."""
        if source.kind == "saved":
            return Reading(
                conversations(self.get_store().load(source.address), self.get_store, or_plain=True)
            )
        if source.kind == "stream":
            log = Log(source.address, self._streams[source.key], self.get_store)
            return Reading(read_log(log, or_plain=True), log)
        address = NUMBERED_COPY.sub("", source.address)
        name = PurePath(address.removeprefix(ARCHIVE)).name
        is_named = source.root is None or is_named_like_log(name)
        if source.root and (
            is_sidecar(name) or _holds_keys(source) or not (is_named or self._is_json(source))
        ):
            return Reading(iter(()))
        log = open_log(source.address, self.get_store, memo=self._memo(source))
        log.root = source.root
        try:
            is_wanted = source.root is None or (is_named and not may_be_sidecar(address))
            return Reading(read_log(log, or_plain=is_wanted), log)
        except UnknownFormatError:
            if is_wanted:
                raise
            return Reading(iter(()))

    def drop_frames(self) -> None:
        """Frees the archive's text that it has cached."""
        for folder, memo in self._memos.items():
            memo.update(folder_memo(self.get_store, folder))

    def forget(self) -> None:
        """Frees what it remembers, which the conversations that it has read would keep alive."""
        for memo in self._memos.values():
            memo.clear()
        self._memos.clear()

    def _memo(self, source: Source) -> dict[str, Any]:
        folder = source.root or source.address
        if folder not in self._memos:
            if source.root is None:
                self._memos.clear()
            self._memos[folder] = folder_memo(self.get_store, folder)
            if self._archived is not None:
                self._memos[folder][ARCHIVED] = self._archived
        return self._memos[folder]

    def _is_json(self, source: Source) -> bool:
        """Whether an archived file begins like JSON. A log that was piped into the archive may have any name."""
        reader = self._memo(source)["reader"].at(source.address.removeprefix(ARCHIVE))
        head: bytes = reader.read(0, _HEAD_SIZE, True)
        return head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(_LOG_STARTS)


def _holds_keys(source: Source) -> bool:
    """Whether it is an agent's JSON file of credentials. A database is safe, since only its conversations are read."""
    return source.kind == "file" and ".json" in source.address and holds_credentials(Path(source.address))
