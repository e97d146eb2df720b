"""Lets sync and async clients share code: a flow is a generator that yields effects, and a driver runs them."""

import asyncio
import contextvars
import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

from .. import _core
from ..conversion import _pool
from ._events import Event

T = TypeVar("T")


class Effect(ABC):
    """Something that a flow waits for. The driver sends its result, or throws its error, into the flow."""

    @abstractmethod
    def run(self) -> Any: ...

    @abstractmethod
    async def run_async(self) -> Any: ...


Flow: TypeAlias = Generator[Effect | Event, Any, T]


@dataclass
class Sleep(Effect):
    seconds: float

    def run(self) -> None:
        time.sleep(self.seconds)

    async def run_async(self) -> None:
        await asyncio.sleep(self.seconds)


@dataclass
class Receive(Effect):
    exchange: _core.Exchange
    deadline: float | None = None
    """A time of `time.monotonic`. If nothing has come by then, the result is ("late", None)."""

    def run(self) -> tuple[str, Any]:
        if self.deadline is None:
            return self.exchange.wait()
        ready = threading.Event()
        while (progress := self.exchange.poll(ready.set)) is None:
            if time.monotonic() >= self.deadline:
                return "late", None
            # Each wait is short, because Ctrl-C cannot interrupt one on Windows.
            ready.wait(0.05)
            ready.clear()
        return progress

    async def run_async(self) -> tuple[str, Any]:
        ready = asyncio.Event()
        wake = partial(asyncio.get_running_loop().call_soon_threadsafe, ready.set)
        while (progress := self.exchange.poll(wake)) is None:
            if self.deadline is None:
                await ready.wait()
            elif (left := self.deadline - time.monotonic()) <= 0:
                return "late", None
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(left, 3600)):
                        await ready.wait()
            ready.clear()
        return progress


@dataclass
class Blocking(Effect):
    """Blocking work, such as reading files. The async driver runs it on a thread."""

    work: Callable[[], Any]

    def run(self) -> Any:
        return self.work()

    async def run_async(self) -> Any:
        return await asyncio.to_thread(self.work)


@dataclass
class Cancellable(Effect):
    """Work that may convert, and that stops itself. The async driver runs it on a thread of the conversions' pool."""

    work: Callable[[threading.Event], Any]
    """The work receives an event that is set once the task has been cancelled."""

    def run(self) -> Any:
        return self.work(threading.Event())

    async def run_async(self) -> Any:
        cancelled = threading.Event()
        try:
            work = partial(contextvars.copy_context().run, self.work, cancelled)
            return await asyncio.get_running_loop().run_in_executor(_pool.threads(), work)
        except asyncio.CancelledError:
            cancelled.set()
            raise


@dataclass
class Save(Effect):
    """A save on a thread. A thread cannot be cancelled, so a cancelled task waits for it, and then calls `undo`."""

    work: Callable[[threading.Event], None]
    """The work receives an event that is set once the task has been cancelled."""
    undo: Callable[[], None] | None = None

    def run(self) -> None:
        self.work(threading.Event())

    async def run_async(self) -> None:
        loop, cancelled = asyncio.get_running_loop(), threading.Event()
        running = loop.run_in_executor(None, self.work, cancelled)
        try:
            await asyncio.shield(running)
        except asyncio.CancelledError as error:
            cancelled.set()
            cancellations = [error, *await self._wait_through_cancellations(running)]
            if self.undo:
                cancellations += await self._wait_through_cancellations(loop.run_in_executor(None, self.undo))
            # anyio swallows its own cancellations, which have a message. One from asyncio must get past it.
            raise next((each for each in cancellations if not each.args), error) from None

    async def _wait_through_cancellations(self, work: asyncio.Future[None]) -> list[asyncio.CancelledError]:
        """Waits for the work although the task is cancelled again, as anyio does at every `await`."""
        cancellations: dict[bool, asyncio.CancelledError] = {}
        while not work.done():
            try:
                await asyncio.wait([work])
            except asyncio.CancelledError as error:
                cancellations[bool(error.args)] = error
        if failure := work.exception():
            flaw = "hold a cancelled turn" if self.undo else "lack the latest step"
            logging.getLogger("chatmedia").warning("The store may %s until the next save: %s", flaw, failure)
        return list(cancellations.values())


def events_of(flow: Flow[T]) -> Generator[Event, None, T]:
    with closing(flow):
        resume: Callable[[], Effect | Event] = partial(flow.send, None)
        while True:
            try:
                yielded = resume()
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            try:
                resume = partial(flow.send, yielded.run() if isinstance(yielded, Effect) else None)
            except Exception as error:
                resume = partial(flow.throw, error)
            if not isinstance(yielded, Effect):
                yield yielded


async def events_of_async(flow: Flow[Any]) -> AsyncGenerator[Event, None]:
    with closing(flow), suppress(StopIteration):
        resume: Callable[[], Effect | Event] = partial(flow.send, None)
        while True:
            yielded = resume()
            try:
                resume = partial(
                    flow.send, await yielded.run_async() if isinstance(yielded, Effect) else None
                )
            except Exception as error:
                resume = partial(flow.throw, error)
            if not isinstance(yielded, Effect):
                yield yielded


def _keeping_result(flow: Flow[T], results: list[T]) -> Flow[None]:
    results.append((yield from flow))


def result_of(flow: Flow[T]) -> T:
    results: list[T] = []
    for _ in events_of(_keeping_result(flow, results)):
        pass
    return results[0]


async def result_of_async(flow: Flow[T]) -> T:
    results: list[T] = []
    async for _ in events_of_async(_keeping_result(flow, results)):
        pass
    return results[0]
