"""What a request to the server must pass before it is read as tasks."""

import codecs
import hmac
import ipaddress
import re
from typing import Any

from fastapi import Request
from pydantic_core import from_json

from ._refusals import RefusalError

MAX_BODY = 64_000_000
MAX_VALUES = 1_000_000


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_host(request: Request) -> None:
    """A web page can point its own name at this machine, but then that name is the Host."""
    host = re.sub(r":\d*$", "", request.headers.get("host", "")).strip("[]")
    if not is_loopback(host):
        message = "a server without a token answers only as localhost; set CHATMEDIA_TOKEN"
        raise RefusalError(403, message, "host_not_allowed")


def check_token(request: Request, token: str) -> None:
    scheme, _, offered = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(offered.strip().encode(), token.encode()):
        message = "the token is wrong or missing; send it as Authorization: Bearer TOKEN"
        raise RefusalError(401, message, "invalid_token", headers={"WWW-Authenticate": "Bearer"})


def _too_large(cause: str) -> RefusalError:
    return RefusalError(413, f"the request {cause}; send less at a time", "request_too_large")


async def body_of(request: Request) -> bytes:
    # A browser sends this type to another site only with that site's consent.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise RefusalError(415, "send the header Content-Type: application/json", "unsupported_content_type")
    if int(request.headers.get("content-length", 0)) > MAX_BODY:
        raise _too_large("is over 64 MB")
    chunks, size = [], 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > MAX_BODY:
            raise _too_large("is over 64 MB")
        chunks.append(chunk)
    return b"".join(chunks)


def parsed(body: bytes) -> Any:
    # Parsed, a small value takes thirty times its room. No model has room for so many in its text, either.
    if len(body) - len(body.translate(None, b",[{")) > MAX_VALUES:
        raise _too_large(f"has over {MAX_VALUES:,} commas and brackets")
    try:
        return from_json(body.removeprefix(codecs.BOM_UTF8), allow_inf_nan=False, cache_strings=False)
    except ValueError as error:
        raise RefusalError(400, f"the request is not valid JSON: {error}", "invalid_json") from None
