"""All that a snapshot holds of a conversation, and the changes to its history. Each is saved as it is made."""

import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import partial
from itertools import compress
from typing import Any

from ..._common.forks import PerProcessLock
from ..._common.units import counted
from ...conversion._original import Original
from ...conversion._provenance import is_made_from
from ...errors import StoreError
from ...messages import MediaPart, Message, Part, TextPart, Usage, flattened, with_parts_replaced
from ...planning._placements import Placement
from ...providers._wire import ToolSpec
from ...snapshots import Snapshot
from ...store._message_json import history_json
from ...store._snapshot_io import TITLE_MESSAGES
from .._model import Model
from .._upload_cache import UploadCache, uploads_json
from ._autosave import Autosave
from ._destination import Destination
from ._history import HistoryState
from ._stored_revision import StoredRevision
from ._unsent import UnsentMessages


class Journal:
    def __init__(
        self,
        base: Snapshot,
        history: tuple[Message, ...],
        model: Model,
        system: str | None,
        unsent: UnsentMessages,
    ) -> None:
        self.base = base
        """Snapshots take their id, metadata and time of creation from this one."""
        self.state = HistoryState.of(history)
        self.system = system
        self.tools: Sequence[ToolSpec] | None = None
        """Until tools are set, those of `base` are saved again."""
        self.usage = Usage()
        self.uploads = UploadCache()
        self.autosave: Autosave | None = None
        self.lock = PerProcessLock()
        """Whoever replaces `state` holds this."""
        self._model = model
        self._unsent = unsent
        self._usage_lock = PerProcessLock()

    def add_usage(self, usage: Usage) -> None:
        with self._usage_lock.get():
            self.usage += usage

    def snapshot_of(self, history: Sequence[Message], revision: str | None) -> Snapshot:
        destination = Destination.of(self._model, history)
        return self._new_snapshot(
            destination,
            messages=list(history),
            uploads=uploads_json(self.uploads.unexpired()),
            revision=revision,
            **self._settings(destination),
        )

    def follow(self, stored: Snapshot) -> None:
        """Lets the next save write only changes, if this client would have written `stored` the same way."""
        history = self.state.history
        own = self.snapshot_of(history, stored.revision)
        if stored.revision and (own.messages, own.media) == (stored.messages, stored.media):
            in_store = StoredRevision.of(stored, stored.revision, Destination.of(self._model, history))
            self.state = self.state._replace(in_store=in_store)

    def add(self, message: Message) -> None:
        # A save of changes writes the attachments itself, in fewer requests.
        if self.autosave and not self.state.in_store:
            self.autosave.put(message)
        with self.lock.get():
            self.state = state = self.saved(self.state.extended([message], None), [message])
            if self.autosave and (crowded_out := self._unsent.add(len(state.history) - 1, message)):
                history = list(state.history)
                for index in crowded_out:
                    history[index] = self.autosave.released(history[index])
                self.state = state._replace(history=tuple(history))

    def remove_media(self, unwanted: Original) -> None:
        """Replaces a file, and all that was extracted from it, with notes."""
        sha256 = unwanted.lineage()[0]

        def note(part: Part) -> list[Part]:
            if not is_made_from(part, sha256):
                return [part]
            if isinstance(part, MediaPart):
                self.uploads.forget(part.media)
            return [
                TextPart(
                    f"[{part.media._label() if isinstance(part, MediaPart) else unwanted.label} was removed]"
                )
            ]

        with self.lock.get():
            state = self.state
            if not any(
                is_made_from(part, sha256) for each in state.history for part in flattened(each.parts)
            ):
                raise ValueError(f"{unwanted.label} is not in the history")
            history = (with_parts_replaced(message, note) for message in state.history)
            # The save is whole, so that no earlier record keeps the blob from prune.
            self.state = self.saved(state.edited(history, state.turns))

    def rewind(self, turns: int) -> tuple[Message, ...]:
        with self.lock.get():
            state = self.state
            starts = [index for index, message in enumerate(state.history) if message.role == "user"]
            if not 1 <= turns <= len(starts):
                raise ValueError(
                    f"cannot take back {counted(turns, 'turn')}; the history has {len(starts) or 'none'}"
                )
            end = starts[-turns]
            self.state = self.saved(state.edited(state.history[:end], state.turns[:end]))
            self._unsent.clear()
            return state.history[end:]

    def append_turn(
        self,
        added: Sequence[Message],
        not_inline: Sequence[Placement],
        token: object,
        cancelled: threading.Event,
    ) -> None:
        with self.lock.get():
            if cancelled.is_set():
                return
            # The turn is added to the current history, so that all turns which ran concurrently are kept.
            state = self.saved(self.state.extended(added, token), added)
            if cancelled.is_set():
                # Roll back before another turn can see this one.
                self._remove_turn(state, token)
                return
            self.state = state
            self.release(not_inline)

    def roll_back(self, token: object) -> None:
        """Removes a turn whose cancellation came just after `append_turn` had ended."""
        # This check takes no lock, because another turn's save may hold it for a long time.
        if token in self.state.turns:
            with self.lock.get():
                self._remove_turn(self.state, token)

    def _remove_turn(self, state: HistoryState, token: object) -> None:
        is_kept = [each is not token for each in state.turns]
        self._unsent.clear()
        # The turn goes from the history first, because this save may fail.
        self.state = state.edited(compress(state.history, is_kept), compress(state.turns, is_kept))
        self.state = self.saved(self.state)

    def release(self, not_inline: Sequence[Placement]) -> Callable[[Sequence[Message]], list[Message]] | None:
        """Lets go of the bytes of saved attachments that a request has not carried.

        If there were any, it returns a function that does the same to another copy of the history.
        """
        with self.lock.get():
            self._unsent.clear()
            if not (autosave := self.autosave):
                return None
            if not (held := autosave.held_among(not_inline)):
                return None
            unneeded, start = {id(each.media) for each in held}, held[0].message_index
            released = partial(autosave.released, is_unneeded=lambda media: id(media) in unneeded)

            def release(messages: Sequence[Message]) -> list[Message]:
                return [*messages[:start], *map(released, messages[start:])]

            self.state = self.state._replace(history=tuple(release(self.state.history)))
            return release

    def saved(self, state: HistoryState, added: Sequence[Message] = ()) -> HistoryState:
        """Saves a state, and returns it with its new revision.

        `added` are the last messages of the history, which its stored revision lacks. The caller holds the lock.
        """
        if not (autosave := self.autosave):
            return state
        try:
            with closing(autosave.holds.take()):
                in_store = self._save_changes(autosave, state, added) or autosave.save(
                    self.snapshot_of(state.history, autosave.revision),
                    Destination.of(self._model, state.history),
                )
        except StoreError as error:
            error.snapshot = self.snapshot_of(state.history, autosave.revision)
            raise
        return state._replace(revision=autosave.revision, in_store=in_store)

    def _save_changes(
        self, autosave: Autosave, state: HistoryState, added: Sequence[Message]
    ) -> StoredRevision | None:
        """Saves only what has changed. Returns None if a whole save is needed."""
        history, in_store = state.history, state.in_store
        if not in_store:
            return None
        destination = in_store.destination.after(added)
        settings, uploads = self._settings(destination), self.uploads.unexpired()
        changes = in_store.changes(history, len(history) - len(added), settings, uploads)
        opening = self._new_snapshot(destination, messages=history_json(history[:TITLE_MESSAGES]))
        if not (revision := autosave.save_changes(opening, changes)):
            return None
        in_store.listed.update(media.sha256 for media in changes.media)
        return replace(
            in_store, revision=revision, destination=destination, settings=settings, uploads=uploads
        )

    def _new_snapshot(self, destination: Destination, **members: Any) -> Snapshot:
        provider, _, model = destination.answered.partition(":")
        created_at = self.base.created_at
        return Snapshot(id=self.base.id, provider=provider, model=model, created_at=created_at, **members)

    def _settings(self, destination: Destination) -> dict[str, Any]:
        return {
            "system": self.system,
            "tools": self.base.tools if self.tools is None else list(map(asdict, self.tools)),
            "usage": asdict(self.usage),
            "metadata": self.base.metadata,
            "route": asdict(destination),
        }
