"""Answers a request, with one flow for callers that block and for those on an event loop."""

from collections.abc import Mapping
from typing import Any, Unpack

from .._common.warning import warn
from ..chat import ChatClient, ClientOptions
from ..chat._effects import Flow, result_of, result_of_async
from ..chat._pace import Pace
from ..chat._turn import Turn
from ..errors import ConfigError
from ..media import Media
from ..messages import MediaPart, Message, TextPart
from ..providers._wire import Json, without_none
from ._history import history_of
from ._inputs import Urls, load_media
from ._probabilities import ALTERNATIVES, measure
from ._questions import Questions
from ._request import CONFIGURED_MODEL, Request, TaskRequest
from ._response import Answers, TaskResponse, task_response


def run_tasks(
    request: TaskRequest | Mapping[str, Any],
    model: str | None = None,
    *,
    allow_private: bool = False,
    **client_options: Unpack[ClientOptions],
) -> TaskResponse:
    """Answers all the tasks of a request in one call to a model.

    Args:
        model: The only model that may answer. Without it, the request must name one.
        allow_private: Also fetch URLs whose address is not public.
        client_options: The options of `ChatClient`.

    Raises:
        pydantic.ValidationError: The request is not of the format. `validation_message` puts this in one line.
        ResponseError: The model did not answer every task in its shape.
    """
    return result_of(_respond(request, model, allow_private, dict(client_options)))


async def run_tasks_async(
    request: TaskRequest | Mapping[str, Any],
    model: str | None = None,
    *,
    allow_private: bool = False,
    **client_options: Unpack[ClientOptions],
) -> TaskResponse:
    """`run_tasks` for asyncio."""
    return await result_of_async(_respond(request, model, allow_private, dict(client_options)))


def _respond(
    given_request: TaskRequest | Mapping[str, Any], model: str | None, allow_private: bool, options: Json
) -> Flow[TaskResponse]:
    request = TaskRequest.model_validate(given_request)
    if model is None and request.model == CONFIGURED_MODEL:
        raise ConfigError(f"{CONFIGURED_MODEL} stands for a model of your choice; pass it as model=")
    model = model or request.model
    check_model(request, model)
    urls: Urls = "all" if allow_private else "public"
    media = yield from load_media(request, urls)
    answers = yield from answer_tasks(request, media, model, options)
    return task_response(request.model, answers)


def check_model(request: Request, model: str) -> None:
    # The options hold the key and address of the caller's model, which must go to no other.
    if request.model not in (CONFIGURED_MODEL, model):
        raise ConfigError(
            f"the request asks for {request.model!r:.80}; to use {model}, ask for {CONFIGURED_MODEL}"
        )


def answer_tasks(request: Request, media: Mapping[str, Media], model: str, options: Json) -> Flow[Answers]:
    tasks = PreparedTasks(request, media, model, options)
    return (yield from tasks.answer(tasks.new_turn()))


class PreparedTasks:
    """A request with its client. It can be asked many times at once, each time with one more attachment."""

    def __init__(self, request: Request, media: Mapping[str, Media], model: str, options: Json) -> None:
        history = history_of(request, media)
        system = "\n\n".join(filter(None, [options.get("system"), *history.instructions]))
        asked = without_none(
            system=system or None, temperature=request.temperature, max_tokens=request.max_output_tokens
        )
        self.client = ChatClient(model, history=history.earlier, **options | asked)
        self._last = history.last
        self._questions = Questions(request._by_name(), request.target_language)

    def new_turn(self, *more: TextPart | MediaPart, retries: int = 0, pace: Pace | None = None) -> Turn:
        message = Message("user", [*self._last, *more, self._questions.text])
        turn = self.client._new_turn(message, self._questions, stream=False, retries=retries)
        turn.pace = pace
        turn.top_logprobs = ALTERNATIVES if self._questions.measured else None
        return turn

    def answer(self, turn: Turn) -> Flow[Answers]:
        reply = yield from turn.run()
        results, warnings = reply.value, []
        for name, options in self._questions.measured.items():
            if probabilities := measure(turn.tokens, name, options):
                results[name]["probabilities"] = probabilities
            else:
                warnings = [f"{turn.model.name} gave no log-probabilities, so probabilities are left out"]
        for message in warnings:
            warn(message)
        return Answers(results, reply.usage, reply.model, warnings, reply.losses)
