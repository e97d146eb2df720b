"""From a conversation to a request that its model will take."""

from collections.abc import Iterator, Sequence

from ..media import Media
from ..providers._limits import Breach, file_breaches, request_breaches, size_breach
from ..providers._wire import Prompt
from ._model import Model, Request


def _breaches(model: Model, attached: Sequence[Media]) -> Iterator[Breach]:
    # The newest first, since that is what the caller has just done.
    for media in reversed(attached):
        yield from file_breaches(model.name, model.profile, media)
    yield from request_breaches(model.name, model.profile, attached)


def checked_request(model: Model, prompt: Prompt) -> Request:
    attached = [media for message in prompt.messages for media in message.media]
    if breach := next(_breaches(model, attached), None):
        raise breach.error()
    request = model.request(prompt)
    if breach := size_breach(model.name, model.profile, request.body.size, attached):
        raise breach.error()
    return request
