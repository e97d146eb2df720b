"""Starts the worker, gives it the bytes that it asks for, and holds it to limits on time."""

import pickle
import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from importlib.util import find_spec
from queue import Empty, Queue
from typing import Any, Self

from PIL import Image

from .._common.extras import install_command, missing_extra
from .._common.processes import can_start_python, start_python
from ..errors import ConfigError, MediaLimitError, MediaRejectedError
from ._original import Original
from ._pool import POLL_SECONDS
from .worker._protocol import Pixels, UnreadableError

MAX_SECONDS = 900
# The worker gives a result or asks for bytes many times a second, unless a file has trapped it.
MAX_SILENT_SECONDS = 60
NO_INTERPRETER = (
    "convert cannot start its Python process; sys.executable must be an interpreter that has chatmedia"
)


def require(*libraries: str) -> None:
    """Raises the error that names the extra `convert` if one of these libraries is not installed."""
    for library in libraries:
        if not find_spec(library):
            raise missing_extra("convert", "convert", ModuleNotFoundError(name=library))


class Worker:
    """A process that parses one file with one library. It ends with the `with` block."""

    def __init__(self, original: Original, library: str, cancelled: threading.Event | None = None) -> None:
        require(library)
        if not can_start_python():
            raise ConfigError(NO_INTERPRETER)
        self._original, self._cancelled = original, cancelled or threading.Event()
        self._deadline = time.monotonic() + MAX_SECONDS
        self._read = original.media._checked.reader() if original.media else self._read_file

    def __enter__(self) -> Self:
        try:
            # pypdfium2 may load NumPy, whose threads would count towards the worker's memory.
            self._process = start_python(f"{__package__}.worker", OPENBLAS_NUM_THREADS="1")
        except OSError as error:
            raise ConfigError(f"{NO_INTERPRETER} ({error})") from None
        self._is_ready = False
        self._messages: Queue[Any] = Queue(1)
        # A read from a pipe has no timeout, so another thread waits for it.
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        return self

    def __exit__(self, *error: Any) -> None:
        self._process.kill()
        while self._listener.is_alive():
            with suppress(Empty):
                self._messages.get_nowait()
            self._listener.join(0.001)
        with suppress(OSError), self._process:
            self._process.wait()

    def _read_file(self, at: int, size: int) -> bytes:
        with self._original.open() as file:
            file.seek(at)
            return file.read(size)

    def _listen(self) -> None:
        assert self._process.stdout
        # A pickle that is cut short can raise almost anything.
        with suppress(Exception):
            while True:
                self._messages.put(pickle.load(self._process.stdout))
        self._messages.put(("died",))

    def run(self, module: str, task: str, *arguments: object) -> Iterator[Any]:
        """Yields the results of a function of the worker. All must be taken before the next is run."""
        self._send((f".{module}", task, self._original.size, arguments))
        while True:
            match self._receive():
                case ("ready",):
                    self._is_ready = True
                case ("read", at, size):
                    self._send(self._read(at, size))
                case ("result", result):
                    yield result
                case ("error", UnreadableError() as error):
                    raise self._unreadable(error) from error
                case ("error", ImportError() as error):
                    raise ConfigError(
                        f"convert cannot load a library ({error}): {install_command('convert')}"
                    )
                case ("error", error):
                    raise error
                case ("died",) if not self._is_ready:
                    raise ConfigError(NO_INTERPRETER)
                case ("died",):
                    crash = UnreadableError("the decoder crashed or ran out of memory")
                    raise self._unreadable(crash) from crash
                case _:
                    return

    def _send(self, message: object) -> None:
        assert self._process.stdin
        # If the worker has died, the next read says so.
        with suppress(OSError):
            self._process.stdin.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
            self._process.stdin.flush()

    def _receive(self) -> Any:
        deadline = min(self._deadline, time.monotonic() + MAX_SILENT_SECONDS)
        while time.monotonic() < deadline:
            if self._cancelled.is_set():
                raise CancelledError
            with suppress(Empty):
                return self._messages.get(timeout=POLL_SECONDS)
        raise MediaLimitError(
            f"{self._original.label} takes too long to decode; export it again, or a part of it"
        )

    def _unreadable(self, cause: UnreadableError) -> MediaRejectedError:
        label = self._original.label
        return MediaRejectedError(f"{label} cannot be decoded ({cause!s:.200}); get or export the file again")


def picture_of(pixels: Pixels) -> Image.Image:
    return Image.frombytes("RGB", pixels.size, pixels.data, "raw", "RGB", pixels.stride)
