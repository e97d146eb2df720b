"""One turn: requests and tool calls, until the model has answered. Only its `steps` change the conversation."""

import json
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from .._common.lists import shared_length
from .._common.remedies import REMOVE
from .._common.warning import warn
from ..errors import ConfigError, MediaRejectedError, MediaUnsupportedError, ProviderError, ResponseError
from ..media import Media
from ..messages import (
    Loss,
    MediaPart,
    Message,
    Part,
    ToolCallPart,
    ToolResultPart,
    Usage,
    joined_text,
    passages,
)
from ..planning._placements import Placement
from ..planning._plan import Omission, Plan
from ..planning._planner import Planner
from ..providers._errors import is_too_large
from ..providers._tokens import Token
from ..providers._truncation import truncation
from ..providers._wire import FileId, Prompt, WireReply, arguments_object, without_repeated_calls
from ..providers.schema._rewriter import RewrittenSchema
from ._effects import Blocking, Cancellable, Flow, Save
from ._events import MediaGenerated, TextDelta, ToolCallFinished, ToolCallStarted
from ._exchange import exchange, log, retrying
from ._helper import Helper
from ._loss_warnings import LossWarnings
from ._model import Model, PreparedRequest
from ._pace import Pace
from ._reply import Reply
from ._targets import Target
from ._tools import RunTools, Tool
from ._upload_cache import UploadCache
from .saving._destination import with_fallback_named
from .saving._steps import Steps, calls_of, is_waiting, waiting_result

# Gemini writes a long reply in segments of at least 32,768 tokens.
MAX_SEGMENTS = 64
# With more messages than this, planning a request would hold up an event loop.
LONG_HISTORY = 100
CORRECTION = "That answer cannot be used, because {}. Answer again, with only the corrected JSON."


@dataclass(kw_only=True)
class Turn:
    model: Model
    fallbacks: Sequence[Model]
    planner: Planner
    helper: Helper | None
    uploads: UploadCache
    warnings: LossWarnings
    system: str | None
    history: Sequence[Message]
    added: list[Message]
    """The caller's message, followed by the replies and tool results of this turn."""
    tools: Mapping[str, Tool]
    max_steps: int | None
    target: Target | None
    retries: int
    """How often an invalid answer is asked for again."""
    stream: bool
    on_usage: Callable[[Usage], None]
    steps: Steps | None = None
    """Keeps each step as it ends. Without it, the caller keeps the whole turn."""
    steps_after_tool: Steps | None = None
    """It becomes `steps` when the first tool starts."""
    pace: Pace | None = None
    """Spaces the requests of many turns, and repeats those that get a 429."""
    top_logprobs: int | None = None
    """How many alternatives to ask for at each token."""
    tokens: list[Token] = field(default_factory=list)
    """The tokens of the latest reply, if the provider has listed them."""
    usage: Usage = field(default_factory=Usage)
    not_inline: Sequence[Placement] = ()
    """The attachments that the latest request has omitted, converted, or named by a file's id."""
    losses: dict[Loss, None] = field(default_factory=dict)
    _omissions: Sequence[Omission] = ()
    """Those of the latest request that was answered. `losses` has them already."""
    _latest_usage: Usage = field(default_factory=Usage)
    _shown: int = 0
    """How many pieces of the current reply have been streamed to the caller."""
    _schema: RewrittenSchema | None = None
    _first_plan: Plan[PreparedRequest] | None = None
    _corrections: list[Message] = field(default_factory=list)
    """The invalid answers since the last step, each with its reason. They are sent, but never kept."""

    def __post_init__(self) -> None:
        self._primary_model = self.model

    def check(self) -> Flow[None]:
        """Raises what `run` would raise before its first request."""
        yield from self.plan()
        self.model.check_installed()

    def plan(self) -> Flow[Plan[PreparedRequest]]:
        """Plans the next request, and sends nothing."""
        return self._plan(self.model, self.planner)

    def prepare(self, cancelled: threading.Event) -> None:
        """Plans the first request now, for a caller that is on a thread already. That spares `run` another."""
        self._first_plan = self.planner.plan(self.model, self._prompt(self.model), cancelled)

    def run(self) -> Flow[Reply[Any]]:
        generated: list[Media] = []
        try:
            return (yield from self._run(generated))
        except ResponseError as error:
            # What the model has made is paid for, although the turn has failed.
            error.data = (*(media.read() for media in generated), *error.data)
            raise

    def _run(self, generated: list[Media]) -> Flow[Reply[Any]]:
        # These are the parts since the last tools ran. A paused reply has several messages.
        parts: list[Part] = []
        remarks = None
        if self.added[-1].role == "tool":
            remarks = next(filter(None, (each.text for each in reversed(self.added[1:]))), "")
            yield from self._run_tools()
        answer_start, steps = len(self.added), 0
        while self.max_steps is None or steps < self.max_steps:
            steps += 1
            reply = yield from self._reply()
            calls = [part for part in reply.parts if isinstance(part, ToolCallPart)]
            is_last = not calls and not reply.is_paused
            self._add_reply(reply, is_last)
            if not is_last:
                self._corrections.clear()
            parts += reply.parts
            for media in _media_of(reply.parts):
                generated.append(media)
                yield MediaGenerated(media)
            if is_last:
                try:
                    text, value = self._answer(parts, remarks, bool(generated))
                except ResponseError as error:
                    if error.reason != "invalid" or self.retries < 1:
                        raise
                    self._reject(answer_start, error)
                    parts, steps = [], steps - 1
                    continue
                return Reply(
                    text=text,
                    value=value,
                    media=tuple(generated),
                    usage=self.usage,
                    model=f"{self.model.provider}:{reply.model or self.model.id}",
                    request_id=reply.request_id,
                    losses=tuple(self.losses),
                )
            if calls:
                parts, remarks = [], joined_text(parts) or remarks or ""
                self.added.append(Message("tool", map(waiting_result, calls)))
                answer_start = len(self.added)
                yield from (self.keep() if steps == self.max_steps else self._run_tools())
        remedy = "call proceed(), or raise max_steps" if self.steps else "raise max_steps"
        cause = f"{self.model.name} had not answered after {self.max_steps} steps; {remedy}"
        raise ResponseError(cause, reason="max_steps", text=joined_text(parts) or remarks or "")

    def keep(self) -> Flow[None]:
        """Saves the turn as far as it has come, if it is kept step by step."""
        if steps := self.steps:
            yield Save(lambda _: steps.keep(self.added))

    def _add_reply(self, reply: WireReply, is_last: bool) -> None:
        # A last reply with only thinking is not kept, because providers would refuse it in every later request.
        if (reply.text.strip() or _media_of(reply.parts)) if is_last else reply.parts:
            message = Message("assistant", reply.parts)
            is_fallback = self.model is not self._primary_model
            self.added.append(with_fallback_named(message, self.model) if is_fallback else message)

    def _answer(self, parts: Sequence[Part], remarks: str | None, has_media: bool) -> tuple[str, Any]:
        """Returns the text and the value. `remarks` is what the model said before its tools ran, if any did."""
        text = joined_text(parts)
        if not text.strip():
            # A model may have nothing to add once its tools have run. A typed value from before them is a guess.
            if (remarks is not None or has_media) and not self.target:
                return remarks or "", None
            raise ResponseError(f"{self.model.name} gave an empty reply", reason="empty", text=text)
        if not self.target:
            return text, None
        # What comes before a server's tool only announces it.
        last = [passage for passage in passages(parts) if passage.strip()][-1]
        return text, self.target.parse(last, self._schema.restore if self._schema else lambda answer: answer)

    def _reject(self, answer_start: int, error: ResponseError) -> None:
        """Takes an invalid answer out of the turn, and has the next request say what was wrong with it."""
        self.retries -= 1
        log.info("%s: the answer was not of the schema, so it is asked for again", self.model.name)
        self._corrections += [Message("assistant", error.text), Message("user", CORRECTION.format(error))]
        del self.added[answer_start:]

    def _run_tools(self) -> Flow[None]:
        """Runs the calls whose results in the last message are still waiting."""
        *earlier, placeholders = self.added
        if not (waiting := [at for at, part in enumerate(placeholders.parts) if is_waiting(part)]):
            return
        all_calls = calls_of(earlier[-1])
        calls = [all_calls[at] for at in waiting]

        def with_results(results: Mapping[int, ToolResultPart]) -> Message:
            placed = {waiting[index]: result for index, result in results.items()}
            return Message("tool", (placed.get(at, part) for at, part in enumerate(placeholders.parts)))

        def keep(steps: Steps, results: Mapping[int, ToolResultPart], running: Collection[int]) -> None:
            # The results are read under the lock, so that a slow thread cannot save an older state.
            with steps.journal.lock.get():
                known = dict(results)
                starting = [waiting[index] for index in running if index not in known]
                steps.keep([*earlier, with_results(known)], starting)

        for call in calls:
            yield ToolCallStarted(call.id, call.name, arguments_object(call))
        self.steps = self.steps or self.steps_after_tool
        on_progress = partial(keep, self.steps) if self.steps else None
        results = yield RunTools(self.tools, calls, self.planner.overflow.convert, on_progress)
        self.added[-1] = with_results(dict(enumerate(results)))
        if self.steps and (release := (yield Blocking(partial(self.steps.journal.release, self.not_inline)))):
            messages, start = release([*self.history, *self.added]), len(self.history)
            self.history, self.added = messages[:start], messages[start:]
        for result in results:
            media = tuple(_media_of(result.parts))
            yield ToolCallFinished(result.call_id, result.name, result.text, media, result.is_error)

    def _reply(self) -> Flow[WireReply]:
        """Gets a reply from the turn's model or, after a transient error, from a fallback."""
        self._shown = 0
        plan, self._first_plan = self._first_plan or (yield from self.plan()), None
        # A message that fails our own checks is never kept, since it would fail every later request too.
        if self.steps and not self.steps.kept:
            self.model.check_installed()
            yield from self.keep()
        failures: list[str] = []
        while True:
            try:
                return (yield from self._reply_to(plan))
            except ProviderError as error:
                if not self._shown and is_too_large(error) and (smaller := self.planner.smaller(plan)):
                    log.info(
                        "%s: the request was too large, so it goes again with less media", self.model.name
                    )
                    plan = smaller
                    continue
                # Another model cannot take up a sentence that this one has begun.
                is_begun = self._shown or self.added[-1].role == "assistant"
                failed = self.model
                passed_over: list[str] = []
                next_plan = None
                if error.retryable and not is_begun:
                    next_plan = yield from self._fall_back(passed_over)
                if not next_plan:
                    for note in (*failures, *passed_over):
                        error.add_note(note)
                    if self._will_recur(error):
                        error._amend(error.cause, REMOVE)
                    raise
                failures.append(f"{failed.name} had failed: {error}")
                cause = f"status {error.status}" if error.status else "no answer"
                log.warning("Moving on to %s: %s has failed (%s)", self.model.name, failed.name, cause)
                plan = next_plan

    def _will_recur(self, error: ProviderError) -> bool:
        """Whether the error is about an attachment that the next turn would send again."""
        is_objection = type(error) is ProviderError and not error.retryable
        return is_objection and any(error.media in message.media for message in self.history)

    def _fall_back(self, passed_over: list[str]) -> Flow[Plan[PreparedRequest] | None]:
        """Moves to the first fallback that takes all the media; failing that, to one that may omit some."""
        without_omit = replace(self.planner, overflow=replace(self.planner.overflow, omit=False))
        for planner in [without_omit, self.planner] if self.planner.overflow.omit else [self.planner]:
            passed_over.clear()
            for model in self.fallbacks:
                try:
                    plan = yield from self._plan(model, planner)
                except (ConfigError, MediaRejectedError, MediaUnsupportedError) as error:
                    passed_over.append(f"{model.name} was passed over: {error}")
                    continue
                self.model, self.fallbacks = model, [each for each in self.fallbacks if each is not model]
                # It may still omit media, should it answer that the request is too large.
                return plan if planner is self.planner else (yield from self._plan(model, self.planner))
        return None

    def _prompt(self, model: Model, corrections: Sequence[Message] = ()) -> Prompt:
        system, self._schema = self.system, None
        if self.target and model.profile.structured_output:
            self._schema = self.target.rewritten(model.adapter.dialect)
        elif self.target:
            system = f"{system or ''}\n\nAnswer with only JSON of this schema: {json.dumps(self.target.schema)}".lstrip()
        return model.prompt(
            system,
            [*self.history, *self.added, *corrections],
            self._primary_model,
            tools=[tool.spec for tool in self.tools.values()],
            schema=self._schema and self._schema.schema,
            stream=self.stream,
            top_logprobs=self.top_logprobs,
        )

    def _plan(self, model: Model, planner: Planner) -> Flow[Plan[PreparedRequest]]:
        prompt = self._prompt(model)
        work = partial(planner.plan, model, prompt)
        plan: Plan[PreparedRequest]
        if len(prompt.messages) > LONG_HISTORY or any(message.media for message in prompt.messages):
            plan = yield Cancellable(work)
        else:
            plan = work()
        return plan

    def _reply_to(self, plan: Plan[PreparedRequest]) -> Flow[WireReply]:
        if self.planner.store and plan.conversions:
            yield Cancellable(lambda _: self.planner.keep_conversions(plan))
        if self.helper:
            plan = yield from self.helper.completed(plan, self.planner.store, self._add_usage)
        losses, omissions = plan.conversion_losses(), plan.omissions()
        self.warnings.of_losses(losses)
        self.warnings.of_omissions(self.model.name, omissions)
        self.not_inline = plan.not_inline
        if self._corrections:
            # They join after the planning, which would take them for a new turn and might omit this one's media.
            plan = plan.with_prompt(self._prompt(self.model, self._corrections))
        parts: list[Part] = []
        self.tokens, continuation = [], None
        for _ in range(MAX_SEGMENTS):
            reply = yield from self._segment(plan, continuation)
            parts += reply.parts
            self.tokens += reply.tokens
            if not (continuation := reply.continuation):
                new = omissions[shared_length(omissions, self._omissions) :]
                self.losses |= dict.fromkeys([*losses, *(each.loss for each in new)])
                self._omissions = omissions
                return replace(reply, parts=without_repeated_calls(parts))
        raise ResponseError(
            f"{self.model.name} never ended its reply", reason="cut_off", text=WireReply(parts).text
        )

    def _segment(self, plan: Plan[PreparedRequest], continuation: str | None) -> Flow[WireReply]:
        model, shown_before = self.model, self._shown

        def send(file_ids: Mapping[Media, FileId]) -> Flow[WireReply]:
            request = plan.request(file_ids, continuation)
            attempt = partial(exchange, model, request, self._add_usage, self._show)
            # The pace is that of the first model's provider.
            if self.pace and model is self._primary_model:
                return retrying(model, partial(self.pace.paced, attempt))
            return retrying(model, attempt, lambda: self._shown == shown_before)

        reply = yield from self.uploads.send_with_files(model, plan.uploaded, send)
        if cut := truncation(plan.draft.prompt, self._latest_usage, plan.draft.wire.history):
            self.losses[Loss("the conversation", cut)] = None
            warn(cut)
        # A server may answer in one piece, even inside a stream.
        if self._shown == shown_before and reply.text and self._show():
            yield TextDelta(reply.text)
        return reply

    def _add_usage(self, usage: Usage) -> None:
        self.usage, self._latest_usage = self.usage + usage, usage
        self.on_usage(usage)

    def _show(self) -> bool:
        """Whether the next piece of text is streamed to the caller. If so, it is counted."""
        if self.stream:
            self._shown += 1
        return self.stream


def _media_of(parts: Sequence[Part]) -> list[Media]:
    return [part.media for part in parts if isinstance(part, MediaPart)]
