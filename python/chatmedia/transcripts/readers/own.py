"""This library's snapshots and message lists."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields
from functools import cached_property
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

from ...errors import ChatMediaError
from ...messages import MediaPart, Message, TextPart, Usage, with_media_replaced
from ...providers._hidden_media import with_hidden_media_revealed
from ...store import FileStore
from ...store._message_json import PART_TYPES, parse_history
from .._blocks import content_parts
from .._conversation import Conversation
from .._entries import Entry, count
from .._log import Log, Record

if TYPE_CHECKING:
    from ...snapshots import Snapshot

FORMATS = ("chatmedia",)


class _OwnConversation(Conversation):
    @cached_property
    def messages(self) -> tuple[Message, ...]:
        """The messages as they were saved. They need no repair, and keep their signatures."""
        entries = (entry for entry in self._entries if entry.role != "system")
        return tuple(Message(entry.role, entry.parts) for entry in entries)  # type: ignore[arg-type]


def recognises(value: Any) -> bool:
    return (
        isinstance(value, list)
        and value[0].keys() == {"role", "parts"}
        and value[0]["parts"][0]["type"] in PART_TYPES
    )


def is_snapshot(value: Any) -> bool:
    """Whether the value is a store's snapshot file, or what `show --json` prints."""
    return isinstance(value, dict) and value.keys() >= {
        "version",
        "id",
        "revision",
        "created_at",
        "updated_at",
    }


def store_around(path: Path) -> FileStore | None:
    folder = path.absolute().parent
    return (
        FileStore(folder.parent)
        if folder.name == "snapshots" and (folder.parent / "store.json").exists()
        else None
    )


def snapshot_in(value: dict[str, Any], log: Log) -> Snapshot:
    from ...snapshots import Snapshot

    if "manifest" in value:
        return log.get_store().load(value["id"])
    members = value | (value["body"] if isinstance(value.get("body"), dict) else {})
    try:
        return Snapshot(**{name: members[name] for name in members if name in Snapshot.model_fields})
    except ValueError:
        raise ValueError(f"{log.name} looks like a snapshot, but is not a valid one") from None


def system_entries(snapshot: Snapshot) -> list[Entry]:
    return [Entry("system", list(content_parts(snapshot.system)))] if snapshot.system else []


def read(log: Log, records: Iterator[Record], format: str | None) -> Iterator[Conversation]:
    for _, value in records:
        yield _conversation(log, PurePath(log.name).name, parse_history(log.expanded(value), ()))


def read_snapshot(log: Log, snapshot: Snapshot) -> list[Conversation]:
    """Reads a snapshot's conversation, or nothing if the messages are another library's."""
    try:
        history = parse_history(
            log.expanded(snapshot.messages) if log.file else snapshot.messages, snapshot.media
        )
    except ValueError:
        return []
    return [_conversation(log, snapshot.id, history, snapshot)]


def _saved_usage(snapshot: Snapshot) -> Usage | None:
    """Returns the sum of a snapshot's requests, which is all that it records."""
    usage = Usage(**{each.name: count(snapshot.usage.get(each.name)) for each in fields(Usage)})
    return None if usage == Usage() else usage


def _conversation(
    log: Log, id: str, history: tuple[Message, ...], snapshot: Snapshot | None = None
) -> Conversation:
    model = snapshot.model if snapshot else None

    def with_bytes(part: MediaPart) -> MediaPart | TextPart:
        if not part.media._checked.is_detached:
            return part
        from ...store._snapshot_io import attached

        try:
            return MediaPart(attached(log.get_store()._core, part.media), part.detail, native=part.native)
        except ChatMediaError as error:
            return TextPart(f"[{part.media._label()} is left out: {error}]")

    messages = (with_media_replaced(with_hidden_media_revealed(message), with_bytes) for message in history)
    entries = [
        Entry(each.role, list(each.parts), model=model if each.role == "assistant" else None)
        for each in messages
    ]
    if snapshot is None:
        return _OwnConversation(log, id, FORMATS[0], entries)
    usage = _saved_usage(snapshot)
    if reply := next((each for each in reversed(entries) if each.role == "assistant" and each.parts), None):
        reply.usage = usage
    else:
        entries.append(Entry("assistant", [], model=model, usage=usage))
    return _OwnConversation(log, id, FORMATS[0], entries, started=snapshot.created_at)
