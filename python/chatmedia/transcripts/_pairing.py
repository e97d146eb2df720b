"""Turns entries into messages in which each tool call has one result, in the message right after it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..messages import MediaPart, Message, Part, TextPart, ThinkingPart, ToolCallPart, ToolResultPart
from ._entries import Detail, Entry, loaded
from ._log import Log

NO_RESULT = "The log has no result for this call."


@dataclass
class _Step:
    """A message, and the results of its calls."""

    role: str
    parts: list[Part]
    results: dict[str, ToolResultPart] = field(default_factory=dict)


def as_messages(entries: Sequence[Entry], log: Log) -> tuple[Message, ...]:
    steps: list[_Step] = []
    # Each call that has no result yet, with the id that it has in the log.
    waiting: dict[str, tuple[str, ToolCallPart, _Step]] = {}
    # The same calls by that id, so that a result is not compared with all of them.
    by_logged_id: defaultdict[str, dict[str, tuple[str, ToolCallPart, _Step]]] = defaultdict(dict)
    used_ids: set[str] = set()
    for entry in entries:
        if entry.role not in ("user", "assistant", "tool"):
            continue
        step = _Step(entry.role, [])
        # These go into a user's message after it.
        loose: list[Part] = []
        for part in (loaded(each, log) for each in entry.parts):
            if isinstance(part, ToolResultPart):
                has_ids = part.call_id and not by_logged_id[""]
                if id := _call_answered_by(part, by_logged_id[part.call_id] if has_ids else waiting):
                    logged_id, call, caller = waiting.pop(id)
                    del by_logged_id[logged_id][id]
                    caller.results[id] = replace(part, call_id=id, name=call.name)
                else:
                    loose += [
                        TextPart(f"[The result of {part.name or 'a call'}, which the log lacks:]"),
                        *part.parts,
                    ]
            elif isinstance(part, ToolCallPart) and entry.role == "assistant":
                id = part.id
                while not id or id in used_ids:
                    id = f"{id or 'call'}_{len(used_ids) + 1}"
                used_ids.add(id)
                call = part if id == part.id else ToolCallPart(id, part.name, part.arguments)
                waiting[id] = by_logged_id[part.id][id] = part.id, call, step
                step.parts.append(call)
            elif isinstance(part, ThinkingPart):
                if entry.role == "assistant" and (part.text or part.native):
                    step.parts.append(ThinkingPart(part.text) if isinstance(part, Detail) else part)
            elif isinstance(part, MediaPart) or (
                isinstance(part, TextPart) and (part.text.strip() or part.native)
            ):
                (loose if entry.role == "tool" else step.parts).append(part)
        if entry.continues and steps and steps[-1].role == step.role:
            steps[-1].parts += step.parts
            continue
        steps += [each for each in (step, _Step("user", loose)) if each.parts]

    messages: list[Message] = []
    for step in steps:
        calls = [part for part in step.parts if isinstance(part, ToolCallPart)]
        if calls and not messages:
            # Gemini refuses a history that begins with a call.
            messages.append(Message("user", "[The log begins here.]"))
        messages.append(Message("assistant" if step.role == "assistant" else "user", step.parts))
        if calls:
            messages.append(
                Message("tool", [step.results.get(call.id) or _no_result(call) for call in calls])
            )
    return tuple(messages)


def _no_result(call: ToolCallPart) -> ToolResultPart:
    return ToolResultPart(call.id, call.name, (TextPart(NO_RESULT),), is_error=True)


def _call_answered_by(
    result: ToolResultPart, waiting: dict[str, tuple[str, ToolCallPart, _Step]]
) -> str | None:
    """Returns the id of the waiting call that a result answers, from the latest reply that has one.

    Gemini's calls often have no id, and some servers use one id in every reply.
    """
    found, found_in = None, None
    for id in reversed(waiting):
        logged_id, call, step = waiting[id]
        if found and step is not found_in:
            break
        has_ids = result.call_id and logged_id
        if logged_id == result.call_id if has_ids else result.name in ("", call.name):
            found, found_in = id, step
    return found
