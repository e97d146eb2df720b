"""Measures work that is done in Python: its time, its memory and the machine that it runs on."""

import json
import mmap
import os
import platform
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypedDict, TypeVar

T = TypeVar("T")


class Cost(TypedDict):
    wall: float
    cpu: float
    peak: int


def proc_field(file: str, name: str) -> str | None:
    path = Path("/proc", file)
    for line in path.read_text().splitlines() if path.exists() else ():
        if line.startswith(name):
            return line.partition(":")[2].strip()
    return None


def peak_memory() -> int:
    """The peak resident bytes of this process, or of a program that it ran if that is more."""
    unit = 1 if sys.platform == "darwin" else 1024
    # On Linux a process inherits ru_maxrss from its parent; VmHWM starts afresh.
    mark = proc_field("self/status", "VmHWM")
    own = int(mark.split()[0]) * 1024 if mark else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit)


def memory_of(process: int, field: str) -> int:
    """Returns the bytes of a running process's `VmRSS` or `VmHWM`, or 0 once it has ended. Only Linux tells."""
    return int((proc_field(f"{process}/status", field) or "0").split()[0]) * 1024


def _cpu_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure(work: Callable[[], T]) -> tuple[T, Cost]:
    cpu, start = _cpu_time(), time.perf_counter()
    result = work()
    return result, Cost(wall=time.perf_counter() - start, cpu=_cpu_time() - cpu, peak=peak_memory())


def _warm_memory(size: int = 3 << 29) -> None:
    """Touches memory and frees it. A virtual machine may have given its free pages back to its host, and then
    pays several times the usual price for whichever of them a contestant happens to get."""
    with mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        memory[:: mmap.PAGESIZE] = bytes(size // mmap.PAGESIZE)


def in_fresh_process(
    work: Callable[..., object],
    *arguments: object,
    python: str = sys.executable,
    env: Mapping[str, str] = {},
    sync: bool = True,
    warm: bool = False,
) -> Any:
    """Calls a top-level function of a benchmark module. Arguments arrive as text; the result is JSON."""
    code = (
        f"import json, sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r}); "
        f"from {work.__module__} import {work.__name__} as work; print(json.dumps(work(*sys.argv[1:])))"
    )
    # Otherwise this step would pay for writing back the files of the one before.
    if sync:
        os.sync()
    if sys.platform == "linux" and warm:
        _warm_memory()
    command = [python, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, env={**os.environ, **env}, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit(f"{work.__name__}({', '.join(map(str, arguments))}) failed with status {done.returncode}")
    return json.loads(done.stdout.splitlines()[-1])


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def machine() -> str:
    cpu = proc_field("cpuinfo", "model name") or platform.processor() or platform.machine()
    return f"{cpu}, {cores()} cores, {platform.system()}, Python {platform.python_version()}"
