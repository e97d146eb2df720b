"""Shares a PDF's pages between workers, and gives their results in order."""

import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, suppress
from queue import Empty, Full, Queue
from typing import Any, TypeVar

from ...media import Media
from .._original import Original
from .._pool import POLL_SECONDS
from .._process import Worker
from .._spec import Spec

Item = TypeVar("Item")
Result = TypeVar("Result")

# Other conversions may be running, and each worker may take much memory.
MAX_WORKERS = 2
RESULTS_AHEAD = 4


class Workers:
    """Workers on one PDF. Each starts when it is first needed, and runs until `close`."""

    def __init__(self, media: Media, spec: Spec) -> None:
        self._original, self._spec = Original.of_media(media), spec
        self._workers: list[Worker] = []
        self._exits = ExitStack()
        self._stop = threading.Event()

    def close(self) -> None:
        self._exits.close()
        self._workers.clear()
        self._stop.clear()

    def map(
        self,
        task: Callable[[Worker, Sequence[Item]], Iterator[Result]],
        items: Sequence[Item],
        least: int = 1,
    ) -> Generator[Result, None, None]:
        """Runs `task` on a thread for each worker. It must yield one result for each of the items that it is given.

        A further worker starts only if each gets at least `least` items. A caller that stops early must close the
        generator.
        """
        count = min(max(len(items) // least, len(self._workers), 1), MAX_WORKERS, len(items))
        while len(self._workers) < count:
            self._workers.append(self._exits.enter_context(Worker(self._original, "pypdfium2", self._stop)))
        queues: list[Queue[Any]] = [Queue(RESULTS_AHEAD) for _ in range(count)]
        threads = []
        try:
            for index, queue in enumerate(queues):
                results = task(self._workers[index], items[index::count])
                thread = threading.Thread(target=self._fill, args=(queue, results), daemon=True)
                thread.start()
                threads.append(thread)
            for index in range(len(items)):
                yield self._next(queues[index % count])
            for queue in queues:
                self._next(queue)
        except BaseException:
            self._stop.set()
            raise
        finally:
            for thread in threads:
                thread.join()
            # A worker that was stopped within a task cannot take another.
            if self._stop.is_set():
                self.close()

    def _fill(self, queue: Queue[Any], results: Iterator[object]) -> None:
        try:
            for result in results:
                self._put(queue, result)
            self._put(queue, None)
        except BaseException as error:
            self._put(queue, error)

    def _put(self, queue: Queue[Any], result: object) -> None:
        while not self._stop.is_set():
            with suppress(Full):
                queue.put(result, timeout=POLL_SECONDS)
                return

    def _next(self, queue: Queue[Any]) -> Any:
        while True:
            self._spec.check_cancelled()
            try:
                result = queue.get(timeout=POLL_SECONDS)
            except Empty:
                continue
            if isinstance(result, BaseException):
                raise result
            return result
