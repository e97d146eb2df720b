"""Accepts no more connections than there are file descriptors for, and closes those whose callers have gone quiet."""

import asyncio
import socket
import sys
import time

import h11
import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_CONNECTIONS = 1000
# A connection takes one descriptor, its request to the model another, and the third is for fetching URLs.
FILES_PER_CONNECTION = 3
OWN_FILES = 32

# A caller that has sent this much more of a body counts as making progress.
PROGRESS_BYTES = 16_000
SECONDS_FOR_HEADERS = 10
# A caller has this long to read a response, or to finish sending a body that was refused.
SECONDS_FOR_A_REPLY = 30
# When every place is taken, a caller that has kept the server waiting this long gives way to a new one.
SECONDS_WHEN_FULL = 1
POLL_SECONDS = 0.05


def connection_limit() -> int:
    """Returns how many connections to accept, after raising the process's limit on open files if it can."""
    files = OWN_FILES + FILES_PER_CONNECTION * MAX_CONNECTIONS
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if hard != resource.RLIM_INFINITY:
            files = min(files, hard)
        if soft != resource.RLIM_INFINITY and soft < files:
            resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    return max((files - OWN_FILES) // FILES_PER_CONNECTION, 1)


class Connection(H11Protocol):
    """A connection that knows how long it has waited for its caller. Uvicorn times only the pause between requests."""

    _waiting_since = 0.0
    _progress_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._restart_clock()

    def data_received(self, data: bytes) -> None:
        was_answering = self._is_answering()
        super().data_received(data)
        self._progress_bytes += len(data)
        if self._is_answering() and (not was_answering or self._progress_bytes >= PROGRESS_BYTES):
            self._restart_clock()

    def on_response_complete(self) -> None:
        self._restart_clock()
        super().on_response_complete()

    def _restart_clock(self) -> None:
        self._waiting_since, self._progress_bytes = time.monotonic(), 0

    def _is_answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _has_unread_reply(self) -> bool:
        return self.transport.get_write_buffer_size() > 0

    def seconds_waited(self) -> float:
        """How long the server has waited for the caller. It is zero while the caller waits for the server."""
        wants_body = self.conn.their_state is h11.SEND_BODY and not self.flow.read_paused
        if self._is_answering() and not wants_body and not self._has_unread_reply():
            self._restart_clock()
            return 0
        return time.monotonic() - self._waiting_since

    def is_overdue(self) -> bool:
        waited = self.seconds_waited()
        if self._has_unread_reply():
            return waited > SECONDS_FOR_A_REPLY
        if self._is_answering():
            return False  # The route times the body, since it can answer with an error.
        is_refused_body = self.conn.their_state is h11.SEND_BODY
        return waited > (SECONDS_FOR_A_REPLY if is_refused_body else SECONDS_FOR_HEADERS)


class Server(uvicorn.Server):
    """A server with its own accept loop. Asyncio's accepts until descriptors run out, and then logs every attempt."""

    def __init__(self, config: uvicorn.Config, listener: socket.socket, limit: int) -> None:
        super().__init__(config)
        self._listener, self._limit = listener, limit

    async def main_loop(self) -> None:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._accept()), group.create_task(self._close_overdue())]
            await super().main_loop()
            for task in tasks:
                task.cancel()
        self._listener.close()

    def _connections(self) -> list[Connection]:
        return [each for each in self.server_state.connections if isinstance(each, Connection)]

    def _new_connection(self) -> Connection:
        return Connection(self.config, self.server_state, self.lifespan.state)

    async def _accept(self) -> None:
        loop = asyncio.get_running_loop()
        self._listener.setblocking(False)
        while True:
            try:
                accepted, _ = await loop.sock_accept(self._listener)
            except OSError:
                # The caller has left, or no file is free for the moment.
                await asyncio.sleep(POLL_SECONDS)
                continue
            try:
                await self._make_room()
                await loop.connect_accepted_socket(self._new_connection, accepted)
            except OSError:
                accepted.close()

    async def _make_room(self) -> None:
        while len(self.server_state.connections) >= self._limit:
            slowest = max(self._connections(), key=Connection.seconds_waited)
            if slowest.seconds_waited() > SECONDS_WHEN_FULL:
                slowest.transport.abort()
                await asyncio.sleep(0)
            else:
                await asyncio.sleep(POLL_SECONDS)

    async def _close_overdue(self) -> None:
        while True:
            await asyncio.sleep(SECONDS_WHEN_FULL / 4)
            for connection in filter(Connection.is_overdue, self._connections()):
                # Closing would wait for the caller to read what is left.
                connection.transport.abort()
