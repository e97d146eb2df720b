"""Turns a provider's error into ours: what it means, whether to try again, and which attachment it is about."""

import json
import math
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from ..errors import AuthError, ProviderError, RateLimitError
from ..media import Media
from ._wire import Encoded, FileId, Json

OUT_OF_QUOTA = re.compile(
    r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_(exceeded|reached)|PerDay"
)
# What the status would have been, for an error that came after status 200.
STATUS_BY_NAME = {
    **dict.fromkeys(
        ("api_error", "server_error", "timeout_error", "overloaded_error", "server_is_overloaded"), 500
    ),
    **dict.fromkeys(("rate_limit_error", "rate_limit_exceeded", "insufficient_quota"), 429),
    **dict.fromkeys(("authentication_error", "permission_error", "invalid_api_key"), 401),
}
PLACE = re.compile(r"\b(?:messages|input|contents)(?:(?:\.\d{1,9}|\[\d{1,9}\])(?:\.[A-Za-z_]+)*)+")


def failure(
    provider: str,
    status: int,
    headers: Mapping[str, str],
    text: str,
    request: Json,
    scrub: Callable[[str], str],
) -> ProviderError:
    text = scrub(text)
    document = _parsed(text)
    error = document.get("error", document)
    error = error if isinstance(error, dict) else {"message": error}
    message = " ".join(scrub(str(error.get("message") or error.get("detail") or text)).split())[:1000]
    details = error.get("details")
    names = [
        details.get("error_code") if isinstance(details, dict) else None,
        *map(error.get, ("code", "status", "type")),
    ]
    codes = [name for name in names if isinstance(name, str)]
    meant = status
    if status < 300:
        known = [error.get("code"), *map(STATUS_BY_NAME.get, codes)]
        meant = next((code for code in known if isinstance(code, int)), 400)
    if 300 <= status < 400:
        message = "it redirects, and a key is never sent on; set base_url to the final address"

    retryable = (meant in (408, 409, 429) or meant >= 500) and not (
        meant == 429 and OUT_OF_QUOTA.search(text)
    )
    media = next(_pointed_at(request, f"{error.get('param')} {json.dumps(details)} {message}"), None)
    if media:
        message = f"{media._label()} was not accepted: {message}"
    is_auth = meant in (401, 403) or "API_KEY_INVALID" in text
    request_id = headers.get("request-id") or headers.get("x-request-id") or document.get("request_id")
    return (AuthError if is_auth else RateLimitError if meant == 429 else ProviderError)(
        f"{provider} answered {', '.join([str(status) if status >= 300 else 'with an error', *codes[:1]])}: {message}",
        status=error["code"] if status < 300 and isinstance(error.get("code"), int) else status,
        code=next(iter(codes), None),
        request_id=scrub(str(request_id)) if request_id else None,
        retryable={"true": True, "false": False}.get(headers.get("x-should-retry", ""), bool(retryable)),
        retry_after=_retry_after(headers, text),
        media=media,
    )


def _parsed(text: str) -> Json:
    with suppress(ValueError, RecursionError):
        match json.loads(text):
            case [dict() as document] | (dict() as document):
                return document
    return {}


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    in_body = re.search(r'"retryDelay":\s*"([\d.]+)s"', text)
    readings: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
        lambda: float(in_body[1] if in_body else ""),
    )
    for reading in readings:
        with suppress(KeyError, ValueError, OverflowError):
            if math.isfinite(seconds := reading()):
                return max(seconds, 0)
    return None


def _pointed_at(request: Json, said: str) -> Iterator[Media]:
    """The attachments that are alone at a place such as `messages.0.content.1`, or whose file id is named."""
    for place in PLACE.findall(said):
        node: Any = request
        with suppress(LookupError, TypeError):
            for step in re.findall(r"\w+", place):
                # Gemini words its errors in snake case, so a path may end early.
                node = (
                    node[int(step)]
                    if step.isdigit()
                    else node.get(step, node)
                    if isinstance(node, dict)
                    else node
                )
            if len(found := list(_placeholders(node))) == 1:
                yield found[0].media
    yield from (
        each.media
        for each in _placeholders(request)
        if isinstance(each, FileId) and each.rpartition("/")[2] in said
    )


def _placeholders(node: object) -> Iterator[Encoded | FileId]:
    if isinstance(node, Encoded | FileId):
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _placeholders(child)
