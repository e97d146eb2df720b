"""Runs coroutines for a caller that blocks, on an event loop of their own, so that they can be cancelled at once."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# About half of the work on a file needs the GIL, so more threads than this only wait for it.
MAX_AT_ONCE = 4
LONGEST_HOLD = 0.03


def map_unordered(
    work: Callable[[T], Coroutine[Any, Any, R]], items: Iterable[T], at_once: int
) -> Generator[R, None, None]:
    """Yields each result when it is ready. An item starts only once the caller has taken an earlier one's result.

    If a coroutine or `items` raises, the results that are ready come first, and the other work is cancelled.
    """
    finished: SimpleQueue[Future[R]] = SimpleQueue()
    running = 0
    with _event_loop() as loop:
        try:
            for item in items:
                asyncio.run_coroutine_threadsafe(work(item), loop).add_done_callback(finished.put)
                running += 1
                while running == at_once or not finished.empty():
                    running -= 1
                    yield _next_of(finished).result()
            for _ in range(running):
                yield _next_of(finished).result()
        except Exception:
            while not finished.empty():
                if not (future := finished.get()).exception():
                    yield future.result()
            raise


class Turnstile:
    """Lets work on threads start in order, and only as much of it at once as there are cores.

    Threads that share the GIL all end late and together. Their requests would then wait together too, with the
    processor idle. Work that takes long, such as a conversion or a slow disk, soon lets the next one through.
    """

    def __init__(self) -> None:
        self._permits = asyncio.Semaphore(min(os.cpu_count() or 1, MAX_AT_ONCE))

    @asynccontextmanager
    async def passing(self) -> AsyncIterator[None]:
        await self._permits.acquire()
        # The timer and the end of the block both call this, and `cache` lets only the first call through.
        release = cache(self._permits.release)
        timer = asyncio.get_running_loop().call_later(LONGEST_HOLD, release)
        try:
            yield
        finally:
            timer.cancel()
            release()


def _next_of(queue: SimpleQueue[T]) -> T:
    while True:
        # Each wait is short, because Ctrl-C cannot interrupt one on Windows.
        with suppress(Empty):
            return queue.get(timeout=0.1)


@contextmanager
def _event_loop() -> Iterator[asyncio.AbstractEventLoop]:
    started: Future[asyncio.AbstractEventLoop] = Future()
    stopped: Future[None] = Future()

    async def serve() -> None:
        started.set_result(asyncio.get_running_loop())
        await asyncio.wrap_future(stopped)

    # `asyncio.run` cancels the tasks that are left. The thread must not keep Python from exiting.
    thread = threading.Thread(target=lambda: asyncio.run(serve()), name="chatmedia-batch", daemon=True)
    thread.start()
    try:
        yield started.result()
    finally:
        stopped.set_result(None)
        # At exit the thread may be frozen, and a file that is being read cannot be cancelled.
        thread.join(timeout=2)
