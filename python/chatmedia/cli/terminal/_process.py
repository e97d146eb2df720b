"""Sets up the command's process: its arguments and its standard streams."""

import io
import os
import sys
from contextlib import suppress
from typing import BinaryIO

from ..._common.streams import BlockingFile

# Linux allows any user a pipe of this size.
WIDE_PIPE = 1 << 20


def windows_chat_arguments(arguments: list[str]) -> list[str]:
    """Expands only a leading `~/`.

    On Windows, click would also expand `$NAME`, `%NAME%` and wildcards in every argument. That would change
    a prompt, and could send the value of a variable to the provider.
    """
    return [
        os.path.expanduser(argument) if argument.startswith(("~/", "~\\")) else argument  # noqa: PTH111
        for argument in arguments
    ]


def prepare_standard_streams() -> None:
    for name in ("stdin", "stdout", "stderr"):
        stream = getattr(sys, name)
        # A stream that the caller has replaced is the caller's to set up.
        if stream is None or stream is not getattr(sys, f"__{name}__"):
            continue
        if sys.platform != "win32":
            setattr(sys, name, _as_blocking(stream, is_input=name == "stdin"))
        elif not os.environ.get("PYTHONIOENCODING"):
            # Files and pipes default to a legacy code page, which lacks most characters.
            stream.reconfigure(encoding="utf-8", errors=stream.errors)


def standard_input() -> BinaryIO:
    if sys.stdin is None:
        raise OSError("standard input is closed; pipe something in")
    return sys.stdin.buffer


def standard_output() -> BinaryIO:
    if sys.stdout is None:
        raise OSError("standard output is closed; send it to a file or a pipe")
    return sys.stdout.buffer


def widen_output_pipe() -> None:
    """Enlarges the pipe of standard output.

    Through a pipe of the usual 64 KiB, waking the reader takes longer than making the text.
    """
    if sys.platform == "linux":
        import fcntl

        # Standard output may be no pipe.
        with suppress(OSError):
            fcntl.fcntl(standard_output(), fcntl.F_SETPIPE_SZ, WIDE_PIPE)


def drop_unwritable_output() -> None:
    """Discards output that cannot be written.

    Python would try to write it again at exit, and then print a traceback.
    """
    try:
        if sys.stdout is not None:
            sys.stdout.flush()
    except OSError:
        with io.FileIO(os.devnull, "w") as null:
            os.dup2(null.fileno(), sys.stdout.fileno())


def _as_blocking(stream: io.TextIOWrapper, *, is_input: bool) -> io.TextIOWrapper:
    """Makes a stream wait for its reads and writes.

    On a non-blocking stream, Python mistakes a pause for the end, and drops output that does not fit.
    """
    raw = BlockingFile(stream.fileno(), "r" if is_input else "w")
    buffer = io.BufferedReader(raw) if is_input else io.BufferedWriter(raw)
    return io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=True)
