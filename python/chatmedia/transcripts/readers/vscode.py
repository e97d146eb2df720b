"""The chats of VS Code: one object, or a journal of changes to one."""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from ...messages import Part, TextPart, ThinkingPart, ToolResultPart
from .._blocks import absent
from .._conversation import Conversation
from .._entries import Entry, UncheckedMedia, count, moment, usage_of
from .._log import Log, Record
from .._related import beside, find, path_of
from .._wire_messages import call_part
from ._attachments import inline, sidecar
from ._entry_edits import retire, split_at_results
from ._fields import first_text, listed, members

FORMATS = ("vscode",)
_STATE, _SET, _APPEND, _REMOVE = range(4)
_CALL = "toolInvocationSerialized"
_EDITS = ("undoStop", "codeblockUri", "textEditGroup", "notebookEditGroup")


def recognises(value: Any) -> bool:
    session = value["v"] if value.get("kind") == _STATE else value
    names = session.keys()
    return isinstance(session["requests"], list) and (
        "responderUsername" in names or names >= {"sessionId", "creationDate"}
    )


def read(log: Log, records: Iterator[Record], format: str | None) -> Iterator[Conversation]:
    path = path_of(log.address or log.name)
    # VS Code keeps the old file when it turns a chat into a journal.
    if log.root and path.suffix == ".json" and beside(log, f"{path.name}l"):
        return
    session: dict[str, Any] = {}
    # Every turn that the chat has had, with the line that added it.
    turns: dict[str, Record] = {}
    for line, record in records:
        if session and "requests" in members(record):
            yield _conversation(log, session, turns)
            session, turns = {}, {}
        with log.skipping(line):
            if "kind" in record and record["kind"] != _STATE:
                added = _apply(record, session)
            else:
                added = listed((state := record.get("v", record))["requests"])
                session = state
            turns |= {_key(turn): Record(line, turn) for turn in added}
    yield _conversation(log, session, turns)


def _key(turn: Any) -> str:
    return first_text(members(turn).get("requestId")) or str(id(turn))


def _apply(change: dict[str, Any], session: dict[str, Any]) -> list[Any]:
    """Changes the session, and returns the turns that this adds."""
    *path, last = listed(change["k"])
    holder: Any = session
    added: Any
    for step in path:
        holder = holder[step]
    if change["kind"] == _APPEND:
        added = listed(change.get("v"))
        items = holder[last] = listed(holder.get(last) if isinstance(holder, dict) else holder[last])
        if change.get("i") is not None:
            del items[change["i"] :]
        items += added
    elif change["kind"] == _SET:
        holder[last] = added = change.get("v")
    elif change["kind"] == _REMOVE:
        holder[last], added = None, []
    else:
        raise ValueError("the change is of an unknown kind")
    if path == ["requests"]:
        return [added] if added else []
    return listed(added) if change["k"] == ["requests"] else []


def _conversation(log: Log, session: dict[str, Any], turns: dict[str, Record]) -> Conversation:
    requests = session.get("requests")
    current = set(map(id, requests)) if isinstance(requests, list) else set()
    entries: list[Entry] = []
    for line, turn in turns.values():
        new: list[Entry] = []
        with log.skipping(line):
            time = moment(turn.get("timestamp"))
            new += _prompt(turn, Entry("user", [], line, time))
            new += _reply(turn, Entry("assistant", [], line, time), log)
        if id(turn) not in current or any(map(members(turn).get, ("shouldBeRemovedOnSend", "isHidden"))):
            retire(new, "rewound")
        entries += new
    path = path_of(log.address or log.name)
    folder = first_text(session.get("workingDirectory"))
    if not folder and path.parent.name == "chatSessions":
        workspace = members(sidecar(log, next(iter(find(log, "workspace.json", up=1)), None)))
        folder = first_text(workspace.get("folder"), workspace.get("workspace"))
    if folder.startswith("file://"):
        folder = unquote(folder.removeprefix("file://"))
        # On Windows, a slash stands before the drive.
        folder = folder[1:] if folder[2:3] == ":" else folder
    name, started = first_text(session.get("sessionId"), path.name), moment(session.get("creationDate"))
    return Conversation(
        log, name, FORMATS[0], entries, session.get("customTitle"), project=folder, started=started
    )


def _prompt(turn: dict[str, Any], entry: Entry) -> list[Entry]:
    message = turn["message"]
    typed: list[Part] = [TextPart(message if isinstance(message, str) else message["text"])]
    added: list[Part] = []
    for variable in listed(members(turn, "variableData").get("variables")):
        value, name = members(variable).get("value"), members(variable).get("name")
        if data := _base64_of(value) or _base64_of(members(variable).get("imageData")):
            typed.append(inline(data, variable.get("mimeType"), name))
        if value and isinstance(value, str):
            added.append(TextPart(value))
        elif not data:
            added.append(absent(_location(value) or name))
    # A button, or the end of a background command, also starts a turn.
    label = "context" if turn.get("confirmation") or turn.get("isSystemInitiated") else None
    return [replace(entry, parts=typed, label=label), replace(entry, parts=added, label="context")]


def _base64_of(value: Any) -> str:
    """Older versions wrote bytes as an object or a list of numbers."""
    if text := first_text(members(value).get("$base64")):
        return text
    numbers = list(value.values()) if "0" in members(value) else members(value).get("data")
    if isinstance(numbers, list) and all(isinstance(each, int) and 0 <= each < 256 for each in numbers):
        return b64encode(bytes(numbers)).decode()
    return ""


def _location(value: Any) -> str:
    return first_text(members(value).get("path"), members(value, "uri").get("path"))


def _markdown(value: Any) -> str:
    return first_text(value, members(value).get("value"))


def _reply(turn: dict[str, Any], entry: Entry, log: Log) -> list[Entry]:
    result, response = members(turn, "result"), turn.get("response")
    metadata = members(result, "metadata")
    items = (
        [members(item) for item in response]
        if isinstance(response, list)
        else [{"value": _markdown(response)}]
    )
    calls = _sent_calls(items, metadata)
    # A call is listed again when its state changes.
    latest = {first_text(item.get("toolCallId")): item for item in items if item.get("kind") == _CALL}
    parts: list[Part] = []
    pieces: list[str] = []
    for at, item in enumerate(items):
        with log.skipping(entry.line):
            kind, new = item.get("kind"), list[Part]()
            if kind in (None, "markdownContent", "markdownVuln"):
                text = _markdown(item.get("content", item))
                # An edit is shown inside an empty block of code.
                is_near_edit = any(each.get("kind") in _EDITS for each in items[max(at - 1, 0) : at + 2])
                pieces.append("" if is_near_edit and not text.strip("`\n") else text)
            elif kind == "inlineReference":
                target = item["inlineReference"]
                name = first_text(
                    item.get("name"), members(target).get("name"), _location(target).rpartition("/")[2]
                )
                pieces.append(f"`{name}`")
            elif kind == "thinking":
                value = item.get("value")
                text = "".join(value) if isinstance(value, list) else first_text(value)
                new = [ThinkingPart(text)] if text else []
            elif kind == _CALL and (not item.get("toolCallId") or latest[item["toolCallId"]] is item):
                new = _call(item, calls.get(first_text(item.get("toolCallId")), {}), metadata)
            if new:
                parts += [TextPart("".join(pieces)), *new] if any(pieces) else new
                pieces = []
    parts += [TextPart("".join(pieces))] if any(pieces) else []
    model = first_text(metadata.get("resolvedModel"), turn.get("modelId")).removeprefix("copilot/")
    entry = replace(entry, model=model or None)
    reply, stated = replace(entry, parts=parts), (turn, members(result, "usage"), metadata)
    input = max(count(each.get("promptTokens")) for each in stated)
    output = max(count(each.get(name)) for each in stated for name in ("completionTokens", "outputTokens"))
    if input or output:
        reply.usage = usage_of(input=input, output=output)
        reply.request_id = f"vscode:{turn.get('requestId')}:{turn.get('timestamp')}"
    entries = list(split_at_results(reply))
    if summary := first_text(members(metadata, "summary").get("text")):
        entries.append(replace(entry, role="note", parts=[TextPart(summary)], label="summary"))
    if error := first_text(members(result, "errorDetails").get("message")):
        entries.append(replace(entry, role="error", parts=[TextPart(error)]))
    return entries


def _sent_calls(items: list[dict[str, Any]], metadata: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Returns the calls as the model made them, by the ids under which they are shown."""
    rounds = listed(metadata.get("toolCallRounds"))
    sent = [members(call) for each in rounds for call in listed(members(each).get("toolCalls"))]
    by_id = {first_text(call.get("id")).partition("__vscode")[0]: call for call in sent}
    shown = list(
        dict.fromkeys(first_text(item.get("toolCallId")) for item in items if item.get("kind") == _CALL)
    )
    found = {id: by_id[bare] for id in shown if (bare := id.partition("__vscode")[0]) in by_id}
    # Older versions show a call under an id of their own.
    return dict(zip(shown, sent, strict=True)) if not found and len(shown) == len(sent) else found


def _call(item: dict[str, Any], sent: dict[str, Any], metadata: dict[str, Any]) -> list[Part]:
    specific, details = members(item, "toolSpecificData"), members(item, "resultDetails")
    command = first_text(members(specific, "commandLine").get("original"), specific.get("command"))
    shown = {"command": command} if command else {"description": _markdown(item.get("invocationMessage"))}
    arguments = (
        sent.get("arguments") or details.get("input") or specific.get("rawInput") or specific.get("input")
    )
    name = first_text(sent.get("name"), item["toolId"])
    call = call_part(first_text(item.get("toolCallId")), name, arguments or shown)
    content = members(metadata, "toolCallResults", first_text(sent.get("id"))).get("content")
    parts = (
        _output(content)
        or _output(specific.get("output"))
        or _output(members(specific, "terminalCommandOutput"))
    )
    if not any(isinstance(part, UncheckedMedia) for part in parts):
        embedded = _output(details.get("output"))
        parts += [part for part in embedded if not parts or isinstance(part, UncheckedMedia)]
    if not parts and item.get("isComplete") is False:
        return [call]
    exit_code = members(specific, "terminalCommandState").get("exitCode")
    failed = bool(details.get("isError")) or exit_code not in (None, 0)
    parts = parts or [TextPart(_markdown(item.get("pastTenseMessage")))]
    return [call, ToolResultPart(call.id, name, tuple(parts), failed)]


def _output(content: Any) -> list[TextPart]:
    parts = []
    for item in content if isinstance(content, list) else [content]:
        block = members(item)
        data = first_text(block.get("base64Data"), block.get("data")) or _base64_of(block.get("data"))
        if data or (block.get("type") == "embed" and not block.get("isText")):
            parts.append(inline(data or block.get("value"), block.get("mimeType")))
        elif text := _markdown(item) or _rendered(members(block, "value", "node") or block).removeprefix(
            "\n"
        ):
            parts.append(TextPart(text))
    return parts


def _rendered(node: dict[str, Any]) -> str:
    """Returns the text of a tree of prompt elements."""
    own = ("\n" if node.get("lineBreakBefore") else "") + first_text(node.get("text"))
    return own + "".join(_rendered(members(child)) for child in listed(node.get("children")))
