"""Puts one request to each of many files, at the provider's pace."""

import os
import threading
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar, Unpack

from ...chat import ClientOptions
from ...chat._effects import Cancellable, result_of, result_of_async
from ...chat._pace import Pace
from ...chat._turn import Turn
from ...conversion._attaching import parts_of
from ...conversion._original import Original
from ...errors import ChatMediaError, ConfigError, MediaRejectedError, ProviderError, ResponseError
from ...media import Media
from ...messages import MediaPart, TextPart, Usage, labelled_text
from ...providers._errors import will_fail_any_request
from ...providers._wire import Json
from .._inputs import load_media
from .._request import CONFIGURED_MODEL, TaskRequest
from .._response import TaskResponse, task_response
from .._run import PreparedTasks, check_model
from ._background import Turnstile, map_unordered

Source: TypeAlias = str | os.PathLike[str] | Media | TextPart
S = TypeVar("S", bound=Source)

MAX_CONCURRENCY = 1000
# After this many inputs in a row whose requests got no answer at all, the provider counts as unreachable.
MAX_UNANSWERED = 20
# Without "convert", only a name can say that a file is meant as text.
TEXT_SUFFIXES = {".csv", ".htm", ".html", ".json", ".jsonl", ".log", ".md", ".tsv", ".txt", ".xml"}


def run_batch(
    request: TaskRequest | Mapping[str, Any],
    inputs: Iterable[S],
    *,
    model: str,
    concurrency: int = 8,
    rpm: float | None = None,
    allow_private: bool = False,
    **options: Unpack[ClientOptions],
) -> Generator[tuple[S, TaskResponse | ChatMediaError | OSError], None, None]:
    """Puts the request to each input by itself, and yields each input with its response or error when that is ready.

    Nothing is kept on disk, and leaving the loop cancels the requests that are in flight.

    Args:
        request: As for `run_tasks`, but it needs no `model` and no `context`.
        inputs: Paths, `Media` or `TextPart`. They are taken one by one, as workers become free.
        concurrency: The most requests in flight.
        rpm: The most requests in a minute. A lower limit of the provider is found without it.
        allow_private: Also fetch the request's URLs whose address is not public.
        options: The options of `ChatClient`. `overflow` is "convert" by default.

    Raises:
        ProviderError: No request can succeed: the key or the model is wrong, the quota is spent, or nobody answers.
    """
    if isinstance(inputs, str | os.PathLike | Media):
        raise TypeError("inputs is a list of files; for a folder, write Path(folder).iterdir()")
    runner = Runner(batch_request(request), model, allow_private, dict(options))
    return _pairs(runner.run(inputs, concurrency, rpm))


@dataclass(frozen=True)
class Outcome(Generic[S]):
    source: S
    result: TaskResponse | ChatMediaError | OSError
    usage: Usage
    """Answers that were of no use count too."""
    sha256: str | None = None
    """The hash of the file that was answered."""


class Loaded(NamedTuple):
    parts: Sequence[TextPart | MediaPart]
    sha256: str | None
    is_converted: bool = False
    """Whether the file has had to be converted to pass the gate."""


def _pairs(
    outcomes: Generator[Outcome[S], None, None],
) -> Generator[tuple[S, TaskResponse | ChatMediaError | OSError], None, None]:
    with closing(outcomes):
        yield from ((outcome.source, outcome.result) for outcome in outcomes)


def batch_request(given: TaskRequest | Mapping[str, Any]) -> TaskRequest:
    if isinstance(given, Mapping):
        defaults = {"model": CONFIGURED_MODEL} | ({} if given.get("messages") else {"context": ""})
        given = defaults | {name: value for name, value in given.items() if value is not None}
    return TaskRequest.model_validate(given)


class Runner:
    """Asks for the answers of many inputs at once."""

    def __init__(self, request: TaskRequest, model: str, allow_private: bool, options: Json) -> None:
        check_model(request, model)
        options = {"overflow": "convert"} | options
        self.media = result_of(load_media(request, "all" if allow_private else "public"))
        """The request's own attachments, which go with every input."""
        self.tasks = PreparedTasks(request, self.media, model, options)
        self._converts = self.tasks.client._planner.overflow.convert
        self._unanswered = 0

    def run(
        self, sources: Iterable[S], concurrency: int, rpm: float | None
    ) -> Generator[Outcome[S], None, None]:
        if not isinstance(concurrency, int) or not 1 <= concurrency <= MAX_CONCURRENCY:
            raise ConfigError(f"concurrency is a whole number from 1 to {MAX_CONCURRENCY:,}")
        if rpm is not None and not rpm > 0:
            raise ConfigError("rpm must be above zero")
        pace, turnstile = Pace(rpm), Turnstile()
        return map_unordered(lambda source: self._outcome(source, pace, turnstile), sources, concurrency)

    def load(self, source: Source, cancelled: threading.Event | None = None) -> Loaded:
        if isinstance(source, TextPart):
            return Loaded([source], None)
        original = Original.of(source)
        # The hash is taken first, so that a file which changes meanwhile counts as changed.
        sha256 = original.lineage()[0]
        is_text = Path(original.name or "").suffix.lower() in TEXT_SUFFIXES
        if is_text and not (original.media or self._converts):
            return Loaded([_text_of(original)], sha256)
        parts = parts_of(original, self._converts, cancelled or threading.Event())
        return Loaded(parts, sha256, is_converted=not (original.media or is_text))

    def _prepared(self, source: Source, pace: Pace, cancelled: threading.Event) -> tuple[Turn, str | None]:
        """Reads an input and plans its request. Returns the turn, and the hash of the file."""
        loaded = self.load(source, cancelled)
        turn = self.tasks.new_turn(*loaded.parts, retries=1, pace=pace)
        turn.prepare(cancelled)
        return turn, loaded.sha256

    async def _outcome(self, source: S, pace: Pace, turnstile: Turnstile) -> Outcome[S]:
        try:
            async with turnstile.passing():
                turn, sha256 = await Cancellable(partial(self._prepared, source, pace)).run_async()
        except ConfigError:
            raise
        except (ChatMediaError, OSError) as error:
            return Outcome(source, _without_frames(error), Usage())
        try:
            answers = await result_of_async(self.tasks.answer(turn))
        except ChatMediaError as error:
            if self._ends_the_run(error):
                raise
            return Outcome(source, _without_frames(error), turn.usage)
        self._unanswered = 0
        return Outcome(source, task_response(answers.model, answers), turn.usage, sha256)

    def _ends_the_run(self, error: ChatMediaError) -> bool:
        if isinstance(error, ResponseError):
            self._unanswered = 0
        if not isinstance(error, ProviderError):
            return isinstance(error, ConfigError)
        self._unanswered = self._unanswered + 1 if error.status is None else 0
        return will_fail_any_request(error) or self._unanswered >= MAX_UNANSWERED


def _text_of(original: Original) -> TextPart:
    try:
        with original.open() as file:
            return TextPart(labelled_text(file.read(), original.label))
    except ValueError as error:
        raise MediaRejectedError(str(error)) from None


def _without_frames(error: ChatMediaError | OSError) -> ChatMediaError | OSError:
    """Drops the error's traceback, so that a caller who keeps it does not keep the file's bytes too."""
    error.__context__ = error.__cause__ = None
    return error.with_traceback(None)
