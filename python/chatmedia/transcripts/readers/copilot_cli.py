"""GitHub Copilot CLI's events. Sub-agents write into the same file."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from ...messages import Part, TextPart, ThinkingPart, ToolResultPart, Usage
from .._blocks import absent, as_json
from .._conversation import Conversation
from .._entries import Entry, UncheckedMedia, count, moment, usage_of
from .._log import Log, Record
from .._wire_messages import call_part
from ._attachments import inline
from ._entry_edits import mark_opening_prompt, retire
from ._fields import first_text, listed, members

FORMATS = ("copilot-cli",)
_COUNTS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens", "reasoningTokens")
# The role, the label and the member with the text, of the events that are only a text.
_TEXTS = {
    "system.message": ("system", None, "content"),
    "system.notification": ("user", "context", "content"),
    "skill.invoked": ("user", "context", "content"),
    "session.error": ("error", None, "message"),
    "subagent.failed": ("error", None, "error"),
}


def recognises(value: Any) -> bool:
    if value["type"] == "session.start":
        return bool(value["data"].keys() >= {"sessionId", "copilotVersion"})
    is_message = value["type"] in ("user.message", "assistant.message")
    return is_message and value.keys() >= {"id", "parentId", "timestamp"} and "content" in value["data"]


def read(log: Log, records: Iterator[Record], format: str | None) -> Iterator[Conversation]:
    session, events = _Session(), list(records)
    for _, event in events:
        if members(event).get("type") == "session.binary_asset":
            session.assets[first_text(members(event, "data").get("assetId"))] = members(event, "data")
    for line, event in events:
        with log.skipping(line):
            session.add(event, line)
    start = session.start
    id, project = (
        first_text(start.get("sessionId"), PurePath(log.name).name),
        members(start, "context").get("cwd"),
    )
    for agent, entries in session.threads.items():
        retire(entries[: session.compacted_up_to.get(agent, 0)])
        if not agent:
            started = moment(start.get("startTime"))
            yield Conversation(log, id, FORMATS[0], entries, session.title, project=project, started=started)
        elif entries:
            mark_opening_prompt(entries)
            yield Conversation(log, f"{id}/{agent}", FORMATS[0], entries, project=project, parent=id)


class _Session:
    def __init__(self) -> None:
        self.start: dict[str, Any] = {}
        self.title: Any = None
        self.assets: dict[str, dict[str, Any]] = {}
        self.threads: dict[str, list[Entry]] = {"": []}
        self.compacted_up_to: dict[str, int] = {}
        self._model = ""
        self._calls: set[str] = set()
        self._thoughts: dict[str, str] = {}
        self._totals: dict[str, Counter[str]] = {}
        """What each model had spent at the last shutdown."""
        self._replied: dict[str, Counter[str]] = {}
        """What the replies since then have stated."""

    def add(self, event: dict[str, Any], line: int) -> None:
        kind, data = event["type"], event["data"]
        agent = first_text(event.get("agentId"), data.get("parentToolCallId"))
        entries = self.threads.setdefault(agent, [])
        entry = Entry("user", [], line, moment(event.get("timestamp")))
        if kind in ("session.start", "session.resume", "session.model_change") and not agent:
            self.start = self.start or (data if kind == "session.start" else {})
            self._model = first_text(data.get("selectedModel"), data.get("newModel"), self._model)
        elif kind == "session.title_changed":
            self.title = data["title"]
        elif kind in _TEXTS:
            role, label, name = _TEXTS[kind]
            entries.append(replace(entry, role=role, label=label, parts=[TextPart(data[name])]))
        elif kind == "user.message":
            is_typed = data.get("source") in (None, "user") and not data.get("isAutopilotContinuation")
            files = [self._attachment(each) for each in listed(data.get("attachments"))]
            parts: list[Part] = [
                TextPart(data["content"]),
                *(each for each in files if isinstance(each, UncheckedMedia)),
            ]
            entries.append(replace(entry, parts=parts, label=None if is_typed else "context"))
            notes: list[Part] = [each for each in files if not isinstance(each, UncheckedMedia)]
            entries.append(replace(entry, parts=notes, label="context"))
        elif kind in ("assistant.message", "assistant.reasoning"):
            model = first_text(data.get("model"), self._model) or None
            entries.append(self._reply(replace(entry, role="assistant", model=model), event, agent))
        elif kind == "tool.execution_start" and data["toolCallId"] not in self._calls:
            call = call_part(data["toolCallId"], data["toolName"], data.get("arguments"))
            entries.append(replace(entry, role="assistant", parts=[call]))
        elif kind == "tool.execution_complete":
            entries.append(replace(entry, role="tool", parts=[self._result(data)]))
        elif kind == "session.compaction_complete":
            text = first_text(data.get("summaryContent"), data.get("error"))
            if data["success"]:
                self.compacted_up_to[agent] = len(entries)
                entries.append(replace(entry, parts=[TextPart(text)], label="summary"))
                if not agent:
                    self._totals, self._replied = {}, {}
            else:
                entries.append(replace(entry, role="error", parts=[TextPart(text)]))
        elif kind == "session.shutdown":
            for model, usage in self._unstated(members(data, "modelMetrics")):
                request_id = f"copilot-cli:{event['id']}:{event.get('timestamp')}:{model}"
                entries.append(
                    replace(entry, role="assistant", model=model, usage=usage, request_id=request_id)
                )

    def _reply(self, entry: Entry, event: dict[str, Any], agent: str) -> Entry:
        data, is_message = event["data"], event["type"] == "assistant.message"
        parts: list[Part] = []
        # The reasoning may be in the message and in an event of its own.
        thought = first_text(data.get("reasoningText" if is_message else "content"))
        if thought and thought != self._thoughts.get(agent):
            self._thoughts[agent] = thought
            parts.append(ThinkingPart(thought))
        if is_message:
            parts.append(TextPart(data.get("content") or ""))
            for call in listed(data.get("toolRequests")):
                parts.append(call_part(call["toolCallId"], call["name"], call.get("arguments")))
                self._calls.add(call["toolCallId"])
        entry = replace(entry, parts=parts)
        if output := count(data.get("outputTokens")):
            entry.usage = usage_of(input=0, output=output)
            entry.request_id = f"copilot-cli:{event.get('id')}:{event.get('timestamp')}"
            self._replied.setdefault(entry.model or "", Counter()).update(outputTokens=output, requests=1)
        return entry

    def _result(self, data: dict[str, Any]) -> ToolResultPart:
        result, error = members(data, "result"), data.get("error")
        text = first_text(result.get("content"), error, members(error).get("message"))
        media = listed(result.get("binaryResultsForLlm")) or [
            each for each in listed(result.get("contents")) if each["type"] in ("image", "audio")
        ]
        parts = (TextPart(text or (as_json(error) if error else "")), *map(self._attachment, media))
        return ToolResultPart(data["toolCallId"], "", parts, data.get("success") is False)

    def _attachment(self, item: dict[str, Any]) -> TextPart:
        item = self.assets.get(item.get("assetId", ""), {}) | item
        if item.get("data"):
            return inline(item["data"], item.get("mimeType"), item.get("displayName"))
        if text := first_text(item.get("text")):
            return TextPart(text)
        return absent(first_text(*(item.get(name) for name in ("path", "url", "displayName", "assetId"))))

    def _unstated(self, metrics: dict[str, Any]) -> Iterator[tuple[str, Usage]]:
        """Yields what a shutdown's running totals add to the last ones, and to the output that replies have stated."""
        growth: dict[str, Counter[str]] = {}
        for model, spent in metrics.items():
            total = Counter({name: count(members(spent, "usage").get(name)) for name in _COUNTS})
            total["requests"] = count(members(spent, "requests").get("count"))
            before = self._totals.get(model, Counter())
            # Some versions begin again with each resume.
            growth[model], self._totals[model] = total - before if total >= before else total, total
        replied, self._replied = self._replied, {}
        # A sub-agent's reply may not name its model.
        misplaced = sum(
            (each - growth.get(model, Counter()) for model, each in replied.items()), Counter[str]()
        )
        for model, grown in growth.items():
            rest = grown - replied.get(model, Counter())
            rest, misplaced = rest - misplaced, misplaced - rest
            if rest:
                input, output, cached, written, reasoning = (rest[name] for name in _COUNTS)
                usage = usage_of(
                    input=input, output=output, cached=cached, cache_write=written, reasoning=reasoning
                )
                yield model, replace(usage, requests=rest["requests"])
