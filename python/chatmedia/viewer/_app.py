"""Guards every request, and gives every response the headers that keep a log's text harmless."""

import secrets

from anyio import CapacityLimiter, to_thread
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from .._serving._guards import is_token, names_loopback
from ..catalog import Catalog
from ..errors import ChatMediaError
from ._errors import PageError, cause_of
from ._logs import Logs
from ._routes import Routes

# A browser opens six connections. More threads would only hold more attachments in memory at once.
THREADS = 6
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; media-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
HEADERS = {
    "content-security-policy": POLICY,
    "x-content-type-options": "nosniff",
    # The address holds the token.
    "referrer-policy": "no-referrer",
    # An encrypted store's content must not end up in the browser's cache on disk.
    "cache-control": "no-store",
    # A browser would otherwise look up the host of each link.
    "x-dns-prefetch-control": "off",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


class App:
    """The viewer's ASGI application. Its token is in the path, since a browser sends a cookie to every port."""

    def __init__(self, catalog: Catalog, logs: Logs, token: str) -> None:
        self._token, self._routes = token, Routes(catalog, logs, f"/{token}/")
        self._invitation: tuple[str, str] | None = None
        self._threads = CapacityLimiter(THREADS)

    def invite(self, path: str) -> str:
        """Returns a token that leads to a page once. Other users can read the arguments that start a browser."""
        self._invitation = secrets.token_urlsafe(16), path
        return self._invitation[0]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        request = Request(scope)
        token, _, path = scope["path"].removeprefix("/").partition("/")
        response = self._refusal(request, token)
        if response is None:
            response = await to_thread.run_sync(self._respond, request, path, limiter=self._threads)
        response.headers.update(HEADERS)
        await response(scope, receive, send)

    def _refusal(self, request: Request, token: str) -> Response | None:
        """Refuses a request in plain text, because every page holds the token."""
        if not names_loopback(request.headers.get("host", "")):
            return PlainTextResponse("The viewer answers only as localhost or 127.0.0.1.", 403)
        if self._invitation and is_token(token, self._invitation[0]):
            (_, path), self._invitation = self._invitation, None
            return RedirectResponse(path, 303)
        if not is_token(token, self._token):
            message = "The token is wrong or missing. Open the address that `chatmedia view` printed when it started."
            return PlainTextResponse(message, 403)
        if request.method not in ("GET", "HEAD"):
            return PlainTextResponse("The viewer is read-only.", 405, {"allow": "GET, HEAD"})
        return None

    def _respond(self, request: Request, path: str) -> Response:
        try:
            return self._routes.respond(request, path)
        except PageError as error:
            return self._routes.error_page(error.status, cause_of(error))
        except Exception as error:
            is_bad_input = isinstance(error, ChatMediaError | OSError | ValueError)
            return self._routes.error_page(422 if is_bad_input else 500, cause_of(error))
