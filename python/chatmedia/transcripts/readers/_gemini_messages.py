"""Turns Gemini CLI's messages into entries. It writes a call and its result up to three times."""

import re
from dataclasses import replace
from typing import Any

from ...messages import Part, TextPart, ThinkingPart, ToolCallPart, ToolResultPart
from .._entries import Entry, UncheckedMedia, moment
from .._wire_messages import call_part, gemini_parts
from ._agent_logs import text_of
from ._entry_edits import as_one_message, split_context
from ._fields import text_in
from ._gemini_journal import SUMMARY_TAG

_ROLES = {"user": "user", "gemini": "assistant", "info": "note", "warning": "note", "error": "error"}
_CONTEXT_TAGS = re.compile("session_context|hook_context|loaded_context")
_CONTEXT_STARTS = (
    "This is the Gemini CLI. We are setting up",
    "Here is the user's editor context",
    "System: ",
)
_FILES_START = "--- Content from referenced files ---"
_INJECTION = "__binary_injection__"


class Messages:
    """Takes the messages in order."""

    def __init__(self) -> None:
        # These are about the latest reply that made calls.
        self._answered: set[str] = set()
        self._failed: set[str] = set()
        self._has_injection = False

    def entries(self, message: dict[str, Any], line: int) -> list[Entry]:
        role = _ROLES[message["type"]]
        entries = self._reply(message) if role == "assistant" else self._other(role, message)
        for entry in entries:
            entry.line, entry.time = line, moment(message.get("timestamp"))
        return entries

    def _reply(self, message: dict[str, Any]) -> list[Entry]:
        thoughts = [
            f"{each.get('subject', '')}\n{each.get('description', '')}"
            for each in message.get("thoughts") or ()
        ]
        parts: list[Part] = [ThinkingPart(text.strip()) for text in thoughts]
        logged = message.get("toolCalls") or ()
        calls = [call_part(call.get("id"), call["name"], call.get("args")) for call in logged]
        listed = {key for call in calls for key in (call.id, call.name)}
        for part in gemini_parts(message.get("content") or [], True):
            is_repeated = isinstance(part, ToolCallPart) and (part.id or part.name) in listed
            if not (is_repeated or (thoughts and type(part) is ThinkingPart)):
                parts.append(part)
        parts += calls
        if any(isinstance(part, ToolCallPart) for part in parts):
            self._answered, self._failed, self._has_injection = set(), set(), False
        results: list[Part] = []
        for call, made in zip(logged, calls, strict=True):
            if call.get("status") == "error":
                self._failed.add(made.id)
            if call.get("result"):
                results.append(self._result_of(made, call["result"]))
                self._answered |= {made.id, made.name}
        return [Entry("assistant", parts, model=message.get("model")), Entry("tool", results)]

    def _result_of(self, call: ToolCallPart, logged: Any) -> ToolResultPart:
        loose, results = self._results(logged)
        # After a resume, each call has the results of all.
        own = [each for each in results if each.call_id == call.id] or results
        content = (*(part for each in own for part in each.parts), *loose)
        return ToolResultPart(
            call.id, call.name, content, call.id in self._failed or any(r.is_error for r in own)
        )

    def _results(self, content: Any) -> tuple[list[TextPart], list[ToolResultPart]]:
        """Returns what belongs to no result, and the results, each with the media that follows it."""
        loose: list[TextPart] = []
        results: list[tuple[ToolResultPart, list[TextPart]]] = []
        for value in content if isinstance(content, list) else [content]:
            for part in gemini_parts(self._with_injection_as_parts(value)):
                if isinstance(part, ToolResultPart):
                    results.append((part, []))
                elif isinstance(part, TextPart):
                    (results[-1][1] if results and isinstance(part, UncheckedMedia) else loose).append(part)
        return loose, [replace(result, parts=(*result.parts, *media)) for result, media in results]

    def _with_injection_as_parts(self, part: Any) -> Any:
        """A function's response cannot hold sound or video, so Gemini CLI hides those among its members."""
        result = part.get("functionResponse") if isinstance(part, dict) else None
        if not (isinstance(result, dict) and isinstance(result.get("response"), dict)):
            return part
        response = dict(result["response"])
        if not (media := response.pop(_INJECTION, None)):
            return part
        self._has_injection = True
        return {
            "functionResponse": result | {"response": response, "parts": [*result.get("parts", ()), *media]}
        }

    def _other(self, role: str, message: dict[str, Any]) -> list[Entry]:
        loose, results = self._results(message.get("content") or [])
        new: list[Part] = [
            replace(each, is_error=each.is_error or each.call_id in self._failed)
            for each in results
            if (each.call_id or each.name) not in self._answered
        ]
        if self._has_injection and loose and all(isinstance(part, UncheckedMedia) for part in loose):
            # The hidden media is sent in a message of its own.
            loose, self._has_injection = [], False
        entry = Entry(role, [*loose], label="context" if results and role == "user" else None)
        is_typed = role == "user" and not results
        return [Entry("tool", new), *(_split_prompt(entry) if is_typed else [entry])]


def _split_prompt(entry: Entry) -> list[Entry]:
    text = text_of(entry.parts).lstrip()
    if text.startswith(SUMMARY_TAG) or text.rstrip().endswith("</state_snapshot>"):
        return [replace(entry, label="summary")]
    if text.startswith(_CONTEXT_STARTS):
        return [replace(entry, label="context")]
    texts = [(text_in(getattr(part, "text", None)) or "").strip() for part in entry.parts]
    end = texts.index(_FILES_START) if _FILES_START in texts else len(texts)
    files = replace(entry, parts=entry.parts[end:], label="context")
    return as_one_message([*split_context(replace(entry, parts=entry.parts[:end]), _CONTEXT_TAGS), files])
