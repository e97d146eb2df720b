"""Sends one request through the model's transport, logs it, and retries after a transient error."""

from __future__ import annotations

import logging
import random
import re
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from .._common.units import size_in_words
from ..errors import ProviderError, ResponseError
from ..messages import Usage
from ..providers._wire import WireReply
from ._effects import Flow

if TYPE_CHECKING:
    from ._model import Model, PreparedRequest

T = TypeVar("T")

# A provider that asks for a longer wait gets no retry, and the caller gets the error with `retry_after`.
LONGEST_WAIT = 60

# Nothing that is logged comes from a message or from the text of an error, which may quote one.
log = logging.getLogger("chatmedia")


def retrying(
    model: Model, attempt: Callable[[], Flow[T]], may_repeat: Callable[[], bool] = lambda: True
) -> Flow[T]:
    retries = 0
    while True:
        try:
            return (yield from attempt())
        except ProviderError as error:
            back_off = min(0.5 * 2 ** min(retries, 4), 8) * random.uniform(0.75, 1)
            wait = back_off if error.retry_after is None else error.retry_after
            if not error.retryable or retries >= model.max_retries or wait > LONGEST_WAIT or not may_repeat():
                raise
        retries += 1
        log.info("%s: waiting %.1f s before retry %d of %d", model.name, wait, retries, model.max_retries)
        yield from model.transport.wait(wait)


def exchange(
    model: Model, request: PreparedRequest, on_usage: Callable[[Usage], None], show: Callable[[], bool]
) -> Flow[WireReply]:
    """Sends the request once. `show` is asked before each piece of text whether to stream it to the caller."""
    log.info("%s: sending %s to %s", model.name, size_in_words(request.size), model.address.origin)
    began, usages = time.monotonic(), [Usage()]

    def note_usage(usage: Usage) -> None:
        usages.append(usage)
        on_usage(usage)

    try:
        reply = yield from model.transport.send(model, request, note_usage, show)
    except (ProviderError, ResponseError) as error:
        log.info("%s: failed after %.1f s: %s", model.name, time.monotonic() - began, _without_content(error))
        if not _refuses_logprobs(request, error):
            raise
    else:
        tokens = f"{usages[-1].input_tokens:,} tokens in, {usages[-1].output_tokens:,} out"
        request_id = f", request {reply.request_id!r:.100}" if reply.request_id else ""
        log.info("%s: answered in %.1f s: %s%s", model.name, time.monotonic() - began, tokens, request_id)
        return reply
    # A profile cannot know which of a host's models have log-probabilities.
    plain = model.request(replace(request.prompt, top_logprobs=None))
    return (yield from exchange(model, plain, on_usage, show))


def _without_content(error: ProviderError | ResponseError) -> str:
    if isinstance(error, ResponseError):
        return f"the reply cannot be used ({error.reason})"
    if error.status is None:
        return f"no answer ({type(error).__name__})"
    code = error.code if error.code and re.fullmatch(r"[\w.-]{1,60}", error.code) else None
    request_id = error.request_id and f"request {error.request_id!r:.100}"
    return ", ".join(filter(None, [f"status {error.status}", code, request_id]))


def _refuses_logprobs(request: PreparedRequest, error: Exception) -> bool:
    if request.prompt.logprobs is None or not isinstance(error, ProviderError) or (error.status or 0) < 400:
        return False
    return re.search("log.?prob", str(error), re.IGNORECASE) is not None
