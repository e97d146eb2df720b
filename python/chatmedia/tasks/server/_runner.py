"""Starts the server, after checking all that could make it unsafe or useless."""

import re
import socket
from collections.abc import Callable

from ..._common.extras import missing_extra
from ..._serving._connections import connection_limit
from ..._serving._guards import is_loopback
from ..._serving._listener import listen, run, url_of
from ...chat import ChatClient
from ...errors import ConfigError

try:
    from ._app import Settings, app_for
except ModuleNotFoundError as error:
    raise missing_extra("the server", "serve", error) from error

__all__ = ["Settings", "serve"]

SECONDS_TO_FINISH = 30


def serve(settings: Settings, host: str, port: int, on_listening: Callable[[str], object]) -> None:
    """Answers task requests until the process is told to stop. `on_listening` gets the server's URL.

    Without a token it requires a loopback `Host`, and it always requires the JSON content type, so no web page can
    drive it. A caller that hangs up ends its call to the model.

    An error is `{"error": {"type", "message", "param", "code"}}`, where `param` is a field such as `tasks[1].name`.
    These are the statuses, types and codes:

    - 400 invalid_request_error: invalid_json, missing_input, conflicting_input, unknown_field, missing_field,
      invalid_value, invalid_schema, too_few_tasks, media_rejected, media_unsupported.
    - 401 authentication_error: invalid_token.
    - 403 permission_error: model_not_offered, host_not_allowed.
    - 408 invalid_request_error: request_timeout. A body must bring 16 kB in every 20 seconds, and end within 15
      minutes.
    - 413 invalid_request_error: request_too_large. The limits are 64 MB, and a million commas and opening brackets.
    - 415 invalid_request_error: unsupported_content_type.
    - 422 validation_error: invalid_task_name, out_of_range.
    - 429 rate_limit_error: rate_limit_exceeded for the provider's limit, or server_busy. Both come with
      `Retry-After`.
    - 502 api_error: no code if the provider failed, or the `reason` of a `ResponseError`.

    The requests in flight share 128 MB of bodies, 2 million commas and opening brackets, and 256 MB of fetched files.
    The smallest request that waits for room goes first, and one that has waited a minute gets server_busy. A small
    request without links never waits for room.

    There are at most 1,000 connections, or (N - 32) / 3 under `ulimit -Hn N`. When all are taken, one whose caller
    has kept the server waiting for a second is closed. A connection is also closed after 10 seconds without complete
    headers, 30 seconds of an unread reply, or 5 idle seconds.
    """
    for name in settings.models:
        ChatClient(name, **settings.client_options)._model.check_installed()
    if not re.fullmatch("[!-~]*", settings.token):
        raise ConfigError("CHATMEDIA_TOKEN has a blank, or a character that a header cannot carry")
    connections = connection_limit()
    app = app_for(settings, link_connections=connections)
    with _listener(host, port, has_token=bool(settings.token)) as listener:
        on_listening(url_of(listener))
        run(app, listener, connections, SECONDS_TO_FINISH)


def _listener(host: str, port: int, *, has_token: bool) -> socket.socket:
    try:
        family, _, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if not has_token and not is_loopback(str(address[0])):
            raise ConfigError(f"anyone who can reach {host} could spend your keys; set CHATMEDIA_TOKEN")
        return listen(address, family)
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"cannot listen on {host}, port {port}: {error}; change --host or --port") from None
