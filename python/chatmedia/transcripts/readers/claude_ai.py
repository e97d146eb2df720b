"""The conversations of Claude's export. It names pictures, but does not hold them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...messages import Part, TextPart
from .._blocks import absent, block_parts, content_parts
from .._conversation import Conversation
from .._entries import Entry, moment
from .._log import Log, Record
from .._wire_messages import call_part, result_part
from ._entry_edits import split_at_results
from ._fields import first_text, listed, members
from ._trees import branches

FORMATS = ("claude-ai",)


def recognises(value: Any) -> bool:
    first = value[0] if isinstance(value, list) else value
    return isinstance(first["chat_messages"], list) and "uuid" in first


def read(log: Log, records: Iterator[Record], format: str | None) -> Iterator[Conversation]:
    for line, value in records:
        for chat in value if isinstance(value, list) else [value]:
            found = None
            with log.skipping(line):
                found = _conversation(log, chat, line)
            if found:
                yield found


def _conversation(log: Log, chat: dict[str, Any], line: int) -> Conversation:
    messages: dict[str, Any] = {}
    parents: dict[str, str] = {}
    last = ""
    for number, message in enumerate(listed(chat["chat_messages"])):
        id, parent = (
            first_text(members(message).get("uuid")),
            first_text(members(message).get("parent_message_uuid")),
        )
        id = id if id and id not in messages else str(number)
        # Some exports name no parents. A first prompt's is an id of zeros.
        is_known = parent in messages or parent.startswith("00000000-")
        messages[id], parents[id], last = message, parent if is_known else last, id
    leaf = first_text(chat.get("current_leaf_message_uuid"))
    entries: list[Entry] = []
    for id, is_current in branches(parents, leaf if leaf in messages else last):
        with log.skipping(line):
            time = moment(messages[id].get("created_at"))
            entry = Entry("user", [], line, time, state="current" if is_current else "rewound")
            entries += _entries(messages[id], entry, chat.get("model"))
    project = members(chat, "project").get("name") or chat.get("project_uuid")
    started = moment(chat.get("created_at"))
    return Conversation(
        log, chat["uuid"], FORMATS[0], entries, chat.get("name"), project=project, started=started
    )


def _entries(message: dict[str, Any], entry: Entry, model: Any) -> list[Entry]:
    # `text` repeats the blocks.
    blocks = listed(message.get("content")) or [message.get("text")]
    added: list[Part] = [
        TextPart(f"{each.get('file_name') or 'Pasted text'}:\n{each.get('extracted_content') or ''}")
        for each in listed(message.get("attachments"))
    ]
    extracted = [each.get("file_name") for each in listed(message.get("attachments"))]
    files = listed(message.get("files_v2")) or listed(message.get("files"))
    added += (absent(each.get("file_name")) for each in files if each.get("file_name") not in extracted)
    context = replace(entry, parts=added, label="context")
    if {"human": True, "assistant": False}[message["sender"]]:
        return [replace(entry, parts=[*content_parts(blocks)]), context]
    parts: list[Part] = []
    for block in blocks:
        kind = members(block).get("type")
        if kind == "tool_use":
            parts.append(call_part(block.get("id"), block["name"], block.get("input")))
        elif kind == "tool_result":
            id, name = block.get("tool_use_id"), block.get("name")
            parts.append(result_part(id, name, block.get("content"), block.get("is_error")))
        elif kind != "token_budget":
            parts += block_parts(block)
    return [
        *split_at_results(replace(entry, role="assistant", parts=parts, model=model)),
        replace(context, role="note"),
    ]
