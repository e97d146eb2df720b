"""Requests to a provider's Files API."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from .. import _core
from .._common.units import size_in_words
from ..errors import ConfigError, ProviderError
from ..media import Media
from ..providers import _files
from ..providers._files import FileRequest, FilesApi, ProcessingFailedError, RawBody, RemoteFile
from ._bodies import json_body
from ._effects import Flow, Receive, Sleep
from ._exchange import log, retrying

if TYPE_CHECKING:
    from ._model import Model

# A large upload may take longer: it gets the client's timeout once per 100 MB.
BYTES_PER_TIMEOUT = 100_000_000


def upload(model: Model, media: Media) -> Flow[RemoteFile]:
    api = _files_api(model)
    expires = time.time() + _files.LIFETIME
    began, what = time.monotonic(), f"{size_in_words(media.size)} of {media.mime_type}"
    log.info("%s: uploading %s to %s", model.name, what, model.address.origin)
    try:
        headers, text = yield from _send(model, api.upload(model.profile, media))
        if api.content_step:
            url = headers.get(api.content_step.url_header, "")
            _, text = yield from _send_content(model, api.content_step.request(media), url)
    except ProviderError as error:
        log.info("%s: the upload failed with status %s", model.name, error.status)
        error._amend(f"{media._label()} could not be uploaded: {error.cause}")
        error.media = media
        raise
    log.info("%s: uploaded %s in %.1f s", model.name, what, time.monotonic() - began)
    try:
        return _parse_file(model, text, expires)
    except ProcessingFailedError as error:
        raise _processing_error(model, media, error) from None


def refresh(model: Model, file: RemoteFile) -> Flow[RemoteFile | None]:
    """Returns the file's current state, or None if it is gone or unusable."""
    try:
        file = yield from model.transport.look_up(model, file)
    except ProcessingFailedError:
        return None
    except ProviderError as error:
        # Gemini answers 403 for a file that is gone, as it does for another account's file.
        if error.status in (403, 404, 410):
            return None
        raise
    return file if file.expires > time.time() else None


def wait_until_ready(model: Model, file: RemoteFile, media: Media) -> Flow[RemoteFile]:
    waited = 0.0
    while not file.ready:
        if waited >= _timeout(model, media):
            message = (
                f"{model.provider} is still processing {media._label()} after {waited:.0f} s; try again later"
            )
            raise ProviderError(message, retryable=True, media=media)
        pause = min(0.25 + waited / 2, 5)
        log.info("%s: waiting %.1f s for an upload to be processed", model.name, pause)
        yield Sleep(pause)
        waited += pause
        try:
            file = yield from model.transport.look_up(model, file)
        except ProcessingFailedError as error:
            raise _processing_error(model, media, error) from None
    return file


def _files_api(model: Model) -> FilesApi:
    assert model.adapter.files, "uploads are planned only for a wire format that has a Files API"
    return model.adapter.files


def look_up(model: Model, file: RemoteFile) -> Flow[RemoteFile]:
    request = _files_api(model).lookup(model.profile, file.name)
    _, text = yield from retrying(model, partial(_send, model, request))
    return _parse_file(model, text, file.expires)


def _timeout(model: Model, media: Media) -> float:
    return model.timeout * max(1, media.size / BYTES_PER_TIMEOUT)


def _send_content(model: Model, request: FileRequest, url: str) -> Flow[tuple[Mapping[str, str], str]]:
    address = _upload_endpoint(model, url)
    if address.origin == model.server.origin or model.server.is_default:
        return _send(model, request, address)
    # A gateway passes on the vendor's own URL, but the user chose the gateway, so the content goes there too.
    named = urlsplit(url)
    return _send(model, request._replace(path=f"{named.path}?{named.query}"))


def _upload_endpoint(model: Model, url: str) -> _core.Endpoint:
    try:
        address = _core.Endpoint(url)
    except ConfigError:
        raise ProviderError(f"{model.provider} gave no address for the upload; check the base URL") from None
    if not (address.is_private or (model.allow_http and address.origin == model.server.origin)):
        raise ProviderError(f"{model.provider} asked for the upload to go unencrypted to {address.origin}")
    return address


def _send(
    model: Model, request: FileRequest, address: _core.Endpoint | None = None
) -> Flow[tuple[Mapping[str, str], str]]:
    """Sends a request. An `address` that the provider has named gets neither the key nor the caller's headers."""
    body, timeout = None, model.timeout
    if isinstance(request.body, RawBody):
        before, media, after = request.body
        body, timeout = _core.Body.raw(before, media._checked, after), _timeout(model, media)
    elif request.body:
        body = json_body(request.body)
    if address:
        endpoint, sent = address, request.headers
    else:
        endpoint = model.server.endpoint
        sent = yield from model.headers(request.path, request.headers, body)
    deadline = time.monotonic() + timeout
    with closing(endpoint.start(request.path, list(sent.items()), body, timeout)) as running:
        _, (status, headers) = yield Receive(running)
        kind, text = yield Receive(running, deadline)
    if kind == "late":
        raise model.timeout_error(timeout)
    text = text if kind == "document" else ""
    if status >= 300:
        raise model.error(status, headers, text, {})
    return headers, text


def _parse_file(model: Model, text: str, expires_by: float) -> RemoteFile:
    try:
        return _files.parse_file(json.loads(text), expires_by)
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        excerpt = model.scrub(text)[:200]
        message = f"the reply of {model.provider} describes no file; check the base URL. It has: {excerpt!r}"
        raise ProviderError(message, code="invalid_reply") from None


def _processing_error(model: Model, media: Media, reason: ProcessingFailedError) -> ProviderError:
    message = f"{model.provider} could not process {media._label()}: {model.scrub(str(reason))[:1000]}"
    return ProviderError(message, code="processing_failed", media=media)
