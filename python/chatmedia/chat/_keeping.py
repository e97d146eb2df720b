"""Keeps a conversation in a store."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial

from .. import _saving
from .._ids import checked_id
from ..errors import ConflictError, StoreError
from ..messages import MediaPart, Message, with_media_replaced
from ..snapshots import Snapshot
from ..store import FileStore, ObjectStore
from ._effects import Effect


class Keeper:
    def __init__(self, store: FileStore | ObjectStore, id: str, revision: str | None = None) -> None:
        if not isinstance(store, FileStore | ObjectStore):
            raise TypeError(f"store is a FileStore or an ObjectStore, not {type(store).__name__}")
        self._store = store
        stored = store._core.revision(checked_id(id))
        # Now, and not when a reply has been paid for.
        if stored is not None and revision is None:
            raise ConflictError(
                f"{store._core.location} has a conversation {id!r}; resume it, or use another id"
            )
        # The last that is known to be stored, and then those of saves that failed or were interrupted.
        self._revisions = [revision if stored else None]

    @property
    def revision(self) -> str | None:
        return self._revisions[0]

    def put(self, message: Message) -> None:
        for media in message.media:
            self._store.put(media)

    def readable(self, history: Sequence[Message]) -> tuple[Message, ...]:
        """The history with the store's bytes behind each attachment that is only a description."""
        attach = cache(partial(_saving.attached, self._store._core))

        def readable(part: MediaPart) -> MediaPart:
            if not part.media._checked.is_detached:
                return part
            return replace(part, media=part.media._of(attach(part.media)._checked, part.media.name))

        return tuple(with_media_replaced(message, readable) for message in history)

    def save(self, snapshot: Snapshot) -> None:
        revision = _saving.new_revision()
        self._revisions.append(revision)
        try:
            _saving.save(self._store._core, snapshot, revision, self._revisions)
        except StoreError as error:
            error.snapshot = snapshot
            raise
        self._revisions = [revision]


@dataclass
class Undoable(Effect):
    """Work on a thread. A thread cannot be cancelled, so a cancelled task waits for it and takes it back."""

    work: Callable[[], None]
    undo: Callable[[], None]

    def run(self) -> None:
        self.work()

    async def run_async(self) -> None:
        running = asyncio.get_running_loop().run_in_executor(None, self.work)
        try:
            await asyncio.shield(running)
        except asyncio.CancelledError:
            with suppress(StoreError):
                await running
                await asyncio.to_thread(self.undo)
            raise
