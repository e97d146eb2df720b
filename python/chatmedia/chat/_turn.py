"""One turn: requests and tool calls, until the model has answered. Nothing here changes the conversation."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import ResponseError
from ..messages import MediaPart, Message, Part, ToolCallPart, ToolResultPart, Usage
from ..providers._schema import Rewritten
from ..providers._wire import Reply, arguments_object
from ._effects import Steps
from ._events import ToolCallFinished, ToolCallStarted
from ._model import Model
from ._planning import checked_request
from ._targets import Target
from ._tools import RunTools, Tool
from ._transport import exchange, retrying

# Gemini writes a long reply in segments of at least 32,768 tokens.
MAX_SEGMENTS = 64


@dataclass(kw_only=True)
class Turn:
    model: Model
    system: str | None
    history: Sequence[Message]
    added: list[Message]
    """The caller's message, and then all that the turn brings."""
    tools: Mapping[str, Tool]
    max_steps: int
    target: Target | None
    stream: bool
    on_usage: Callable[[Usage], None]
    usage: Usage = field(default_factory=Usage)
    _shown: bool = False
    _schema: Rewritten | None = None

    def run(self) -> Steps[Any]:
        """Returns the answer: text, or an instance of the target."""
        answer, remarks, ran_tools = "", "", False
        for step in range(1, self.max_steps + 1):
            reply = yield from self._reply()
            calls = [part for part in reply.parts if isinstance(part, ToolCallPart)]
            self.added += [Message("assistant", reply.parts)] if reply.parts else []
            answer += reply.text
            if not calls and reply.then == "stop":
                return self._answer(answer if answer.strip() or not ran_tools else remarks, ran_tools)
            if calls and step < self.max_steps:
                answer, remarks, ran_tools = "", answer or remarks, True
                yield from self._run_tools(calls)
        message = f"{self.model.name} had not answered after {self.max_steps} steps; raise max_steps"
        raise ResponseError(message, reason="max_steps", text=answer or remarks)

    def _answer(self, text: str, ran_tools: bool) -> Any:
        # After tools have done the work, a model may have nothing to add.
        if not text.strip() and (self.target or not ran_tools):
            raise ResponseError(f"{self.model.name} gave an empty reply", reason="empty", text=text)
        if not self.target:
            return text
        return self.target.parse(text, self._schema.restore if self._schema else lambda answer: answer)

    def _run_tools(self, calls: Sequence[ToolCallPart]) -> Steps[None]:
        for call in calls:
            yield ToolCallStarted(call.id, call.name, arguments_object(call))
        results: list[ToolResultPart] = yield RunTools(self.tools, calls)
        for result in results:
            media = tuple(part.media for part in result.parts if isinstance(part, MediaPart))
            yield ToolCallFinished(result.call_id, result.name, result.text, media, result.is_error)
        self.added.append(Message("tool", results))

    def _reply(self) -> Steps[Reply]:
        parts: list[Part] = []
        continuation = None
        for _ in range(MAX_SEGMENTS):
            reply = yield from self._segment(self.model, continuation)
            parts += reply.parts
            if not (continuation := reply.continuation):
                return Reply(parts, reply.then)
        raise ResponseError(
            f"{self.model.name} never ended its reply", reason="cut_off", text=Reply(parts).text
        )

    def _segment(self, model: Model, continuation: str | None) -> Steps[Reply]:
        system, self._schema, self._shown = self.system, None, False
        if self.target and model.profile.structured_output:
            self._schema = Rewritten(self.target.schema, model.wire.dialect)
        elif self.target:
            system = f"{system or ''}\n\nAnswer with only JSON of this schema: {json.dumps(self.target.schema)}".lstrip()
        prompt = model.prompt(
            system,
            [*self.history, *self.added],
            tools=[tool.spec for tool in self.tools.values()],
            schema=self._schema and self._schema.schema,
            stream=self.stream,
            continuation=continuation,
        )
        request = checked_request(model, prompt)
        return (
            yield from retrying(
                model, lambda: exchange(model, request, self._spend, self._show), lambda: not self._shown
            )
        )

    def _spend(self, usage: Usage) -> None:
        self.usage += usage
        self.on_usage(usage)

    def _show(self) -> bool:
        self._shown = self.stream
        return self.stream
