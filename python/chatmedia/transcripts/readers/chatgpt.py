"""The conversations of ChatGPT's export. Its pictures are files beside them."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any, TypeAlias

from ...messages import Part, TextPart, ThinkingPart, ToolResultPart
from .._blocks import absent, as_json
from .._conversation import Conversation
from .._entries import Entry, UncheckedMedia, moment
from .._log import Log, Record
from .._related import find, path_of
from .._wire_messages import call_part
from ._attachments import in_file
from ._fields import first_text, listed, members
from ._trees import branches

FORMATS = ("chatgpt",)
Files: TypeAlias = Callable[[str], TextPart | None]
_FILE_ID = re.compile(r"file[-_][A-Za-z0-9]+")
_TEXTS = ("text", "result", "content", "user_profile", "user_instructions", "model_set_context", "summary")


def recognises(value: Any) -> bool:
    first = value[0] if isinstance(value, list) else value
    return isinstance(first["mapping"], dict) and first.keys() >= {"current_node", "create_time"}


def by_file_id(names: Iterable[str]) -> dict[str, str]:
    """Returns the names of an export's files by the id with which each begins."""
    return {found[0]: name for name in names if (found := _FILE_ID.match(path_of(name).name))}


def read(
    log: Log, records: Iterator[Record], format: str | None, files: Files | None = None
) -> Iterator[Conversation]:
    """`files` gives the media for an id. By default it looks in the log's folder."""

    @cache
    def addresses() -> dict[str, str]:
        return by_file_id(address for depth in range(3) for address in find(log, "*/" * depth + "file[-_]*"))

    def in_folder(id: str) -> TextPart | None:
        return in_file(log, addresses()[id]) if id in addresses() else None

    for line, value in records:
        for chat in value if isinstance(value, list) else [value]:
            found = None
            with log.skipping(line):
                found = _conversation(log, chat, line, files or in_folder)
            if found:
                yield found


def _conversation(log: Log, chat: dict[str, Any], line: int, files: Files) -> Conversation:
    nodes = {id: members(node) for id, node in chat["mapping"].items()}
    parents = {id: first_text(node.get("parent")) for id, node in nodes.items()}
    leaf = first_text(chat.get("current_node"))
    entries: list[Entry] = []
    # The call that each call or result belongs to, and the messages that answer it on one branch.
    calls: dict[str, tuple[str, str]] = {}
    answers: dict[tuple[str, bool], tuple[Entry, list[TextPart], list[bool]]] = {}
    for id, is_current in branches(parents, leaf if leaf in nodes else next(reversed(nodes), "")):
        if (message := nodes[id].get("message")) is None:
            continue
        with log.skipping(line):
            role, metadata = message["author"]["role"], members(message, "metadata")
            entry = Entry(
                role,
                [],
                line,
                moment(message.get("create_time")),
                state="current" if is_current else "rewound",
            )
            parts, kind = _parts(message["content"], files), message["content"]["content_type"]
            texts = [part for part in parts if isinstance(part, TextPart)]
            recipient = first_text(message.get("recipient"), "all")
            if role == "tool" and parents[id] in calls:
                calls[id] = call = calls[parents[id]]
                if (call[0], is_current) not in answers:
                    answers[call[0], is_current] = entry, [], []
                    entries.append(entry)
                _, output, failures = answers[call[0], is_current]
                status = first_text(members(metadata, "aggregate_result").get("status"))
                output += texts
                failures.append(kind == "system_error" or status.startswith("failed"))
            elif kind == "system_error" or metadata.get("is_error"):
                entries.append(replace(entry, role="error", parts=parts))
            elif role == "assistant":
                if recipient != "all":
                    calls[id] = id, recipient
                    parts = [call_part(id, recipient, "\n".join(part.text for part in texts))]
                label = "context" if kind == "model_editable_context" else None
                entries.append(replace(entry, parts=parts, model=metadata.get("model_slug"), label=label))
            elif (
                role == "user"
                and kind != "user_editable_context"
                and not metadata.get("is_visually_hidden_from_conversation")
            ):
                shown = as_json(message["content"])
                others = [
                    each
                    for each in listed(metadata.get("attachments"))
                    if first_text(each.get("id")) not in shown
                ]
                attached = [files(each["id"]) or absent(each.get("name")) for each in others]
                held = [each for each in attached if isinstance(each, UncheckedMedia)]
                entries.append(replace(entry, parts=parts + held))
                entries.append(
                    replace(entry, parts=[each for each in attached if each not in held], label="context")
                )
            elif any(isinstance(part, UncheckedMedia) or part.text for part in texts):
                is_system = role == "system"
                entries.append(
                    replace(
                        entry,
                        role=role if is_system else "user",
                        parts=parts,
                        label=None if is_system else "context",
                    )
                )
    for (id, _), (entry, output, failures) in answers.items():
        entry.parts = [ToolResultPart(*calls[id], tuple(output), any(failures))]
    id, project = (
        first_text(chat.get("conversation_id"), chat.get("id"), log.name),
        first_text(chat.get("gizmo_id")),
    )
    return Conversation(
        log,
        id,
        FORMATS[0],
        entries,
        chat.get("title"),
        project=project.startswith("g-p-") and project,
        started=moment(chat.get("create_time")),
    )


def _parts(content: dict[str, Any], files: Files) -> list[Part]:
    kind = content["content_type"]
    if kind == "thoughts":
        thoughts = listed(content["thoughts"])
        return [ThinkingPart(first_text(each.get("content"), each.get("summary"))) for each in thoughts]
    if kind == "reasoning_recap":
        return []
    if "parts" in content:
        return [part for item in listed(content["parts"]) for part in _item(item, files)]
    if content.keys().isdisjoint(_TEXTS):
        return [TextPart(as_json(content))]
    return [TextPart(text) for name in _TEXTS if (text := first_text(content.get(name)))]


def _item(item: Any, files: Files) -> list[TextPart]:
    if not isinstance(item, dict):
        return [TextPart(first_text(item))]
    if pointer := first_text(
        item.get("asset_pointer"), members(item, "audio_asset_pointer").get("asset_pointer")
    ):
        found = _FILE_ID.search(pointer.partition("://")[2])
        return [(found and files(found[0])) or absent(pointer)]
    return [TextPart(first_text(item.get("text")) or as_json(item))]
