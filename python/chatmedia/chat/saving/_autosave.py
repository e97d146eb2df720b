"""Saves a client's conversation in a store after every change."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from ... import _core
from ...errors import ConflictError
from ...media import Media
from ...messages import MediaPart, Message, with_media_replaced
from ...planning._placements import Placement
from ...snapshots import Snapshot
from ...store import FileStore, ObjectStore, _snapshot_io
from ...store._ids import checked_id
from ._destination import Destination
from ._holds import Hold, Holds
from ._stored_revision import StoredRevision


class Autosave:
    def __init__(self, store: FileStore | ObjectStore, id: str, revision: str | None = None) -> None:
        if not isinstance(store, FileStore | ObjectStore):
            raise TypeError(f"store is a FileStore or an ObjectStore, not {type(store).__name__}")
        self._store, self._id = store, id
        self.holds = Holds(store._core, id)
        stored = store._core.revision(checked_id(id))
        # A conflict is reported now, before a reply has been paid for.
        if stored is not None and revision is None:
            raise ConflictError(
                f"{store._core.location} has a conversation {id!r}; resume it, or use another id"
            )
        self.revision = revision if stored else None
        """The last revision that is known to be stored."""
        # These are the revisions of saves that failed or were interrupted, and so may be stored too.
        # They are kept by process id, because a forked child must not take its parent's saves for its own.
        self._uncertain: dict[int, list[str]] = {}
        self._released: dict[tuple[str, str | None], Media] = {}
        self._released_ids: set[int] = set()

    @property
    def core(self) -> _core.Store:
        return self._store._core

    def begin_turn(self) -> Hold:
        """Holds the conversation. It raises `ConflictError` if another client holds it, or has changed it."""
        hold = self.holds.take()
        try:
            # A save of this client may be under way, so what it knows is read both before and after.
            known = self._own_revisions()
            if (stored := self.core.revision(self._id)) and stored not in known | self._own_revisions():
                raise ConflictError(
                    f"the conversation {self._id!r} in {self.core.location} has been changed by another client; "
                    "resume it, and send the message again"
                )
        except BaseException:
            hold.close()
            raise
        return hold

    def _own_revisions(self) -> set[str | None]:
        return {*self._uncertain.get(os.getpid(), ()), self.revision}

    def put(self, message: Message) -> None:
        _core.put_all(self._store._core, [media._checked for media in message.media])

    def with_stored_media(self, history: Sequence[Message]) -> tuple[Message, ...]:
        """Returns the history with each attachment that is only a description connected to its bytes in the store."""
        attach = cache(partial(_snapshot_io.attached, self._store._core))

        def with_bytes(part: MediaPart) -> MediaPart:
            if not part.media._checked.is_detached:
                return part
            return replace(part, media=part.media._of(attach(part.media)._checked, part.media.name))

        return tuple(with_media_replaced(message, with_bytes) for message in history)

    def is_held(self, media: Media) -> bool:
        """Whether the attachment may have its bytes in memory."""
        return id(media) not in self._released_ids and not media._checked.is_detached

    def held_among(self, placements: Iterable[Placement]) -> list[Placement]:
        """Returns those whose attachments may have their bytes in memory."""
        # Most of a long history has been released, and this finds that without a call for each attachment.
        released = self._released_ids
        return [each for each in placements if id(each.media) not in released and self.is_held(each.media)]

    def released(self, message: Message, is_unneeded: Callable[[Media], bool] = lambda _: True) -> Message:
        """Returns an equal message whose unneeded attachments read from the store. It must have been saved."""

        def is_held(media: Media) -> bool:
            return is_unneeded(media) and self.is_held(media)

        def from_store(part: MediaPart) -> MediaPart:
            media, key = part.media, (part.media.sha256, part.media.name)
            if not is_held(media):
                return part
            if key not in self._released:
                checked = self._store._core.attach(media._checked, media.name, True)
                self._released_ids.add(id(self._released.setdefault(key, Media._of(checked, media.name))))
            return replace(part, media=self._released[key])

        return with_media_replaced(message, from_store) if any(map(is_held, message.media)) else message

    def save(self, snapshot: Snapshot, destination: Destination) -> StoredRevision | None:
        """Saves a whole snapshot. Returns a stored revision if it is long, so that changes can follow it."""
        header = _snapshot_io.header_of(snapshot, _snapshot_io.new_revision())
        is_long = self._write(header, snapshot)
        return StoredRevision.of(snapshot, header["revision"], destination) if is_long else None

    def save_changes(self, opening: Snapshot, changes: _snapshot_io.Changes) -> str | None:
        """Returns the new revision, or None if a whole save is needed. `opening` has only the first messages."""
        revision = _snapshot_io.new_revision()
        header = _snapshot_io.header_of(opening, revision)
        header["message_count"] = changes.keep + len(changes.messages)
        return None if self._write(header, changes) is None else revision

    def _write(self, header: dict[str, Any], content: Snapshot | _snapshot_io.Changes) -> bool | None:
        uncertain = self._uncertain.setdefault(os.getpid(), [])
        uncertain.append(header["revision"])
        is_long = _snapshot_io.write(self._store._core, header, content, [self.revision, *uncertain])
        if is_long is not None:
            self.revision = header["revision"]
            uncertain.clear()
        return is_long
