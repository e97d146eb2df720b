"""Starts a module of this package in a child process."""

import os
import subprocess
import sys

from .forks import NO_FORK


def can_start_python() -> bool:
    """Whether there is an interpreter to start. A frozen program has none."""
    return bool(sys.executable) and not getattr(sys, "frozen", False)


def start_python(module: str, **variables: str) -> subprocess.Popen[bytes]:
    """Runs a module with pipes for its input and output. It imports from where this process does."""
    # A child that is forked meanwhile would hold the other end of a pipe open for ever.
    with NO_FORK:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), **variables},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
