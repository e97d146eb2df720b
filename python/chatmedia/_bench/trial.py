"""Times a round trip of one file, each step in a fresh process."""

import filecmp
import multiprocessing
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from ..errors import ChatMediaError
from ..store import FileStore
from . import baseline, workloads

T = TypeVar("T")

ROUNDS = 3
# The baseline takes about five times this in memory.
SAMPLE_BYTES = 400_000_000
BASELINE, IN_MEMORY, ON_FILES = "stdlib Python", "chatmedia, in memory", "chatmedia, file to file"


@dataclass(frozen=True)
class Result:
    name: str
    pack_seconds: float
    unpack_seconds: float
    peak_memory: int | None
    packed_bytes: int
    blob_bytes: int


@dataclass(frozen=True)
class Trial:
    bytes: int
    results: list[Result]
    """Without the baseline's, if the input is not JSON."""


def run(file: Path | None) -> Trial:
    with TemporaryDirectory(prefix="chatmedia-bench-") as folder:
        source = Path(folder, "input")
        _in_fresh_process(_write_input, file, source)
        results = (
            _result(name, source, any_shape=file is not None) for name in (BASELINE, IN_MEMORY, ON_FILES)
        )
        return Trial(source.stat().st_size, list(filter(None, results)))


def _in_fresh_process(work: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def _write_input(file: Path | None, target: Path) -> None:
    if file is None:
        target.write_bytes(workloads.generate("photos"))
        return
    with file.open("rb") as opened:
        data = opened.read(SAMPLE_BYTES)
        if not data:
            raise ValueError(f"{file} is empty")
        whole_lines = data.rfind(b"\n") + 1 if opened.read(1) else 0
    target.write_bytes(data[:whole_lines] or data)


def _result(name: str, source: Path, any_shape: bool) -> Result | None:
    rounds = []
    for _ in range(ROUNDS):
        with TemporaryDirectory(dir=source.parent) as folder:
            store, packed, back = (Path(folder, each) for each in ("store", "packed", "back"))
            try:
                pack = _in_fresh_process(_step, name, "pack", any_shape, store, source, packed)
            except (ValueError, RecursionError):
                if name == BASELINE:
                    return None
                raise
            rounds.append((pack, _in_fresh_process(_step, name, "unpack", any_shape, store, packed, back)))
            if name != BASELINE and not filecmp.cmp(source, back, shallow=False):
                raise ChatMediaError("the round trip changed the input; please report this")
            sizes = (
                packed.stat().st_size,
                sum(path.stat().st_size for path in store.rglob("*") if path.is_file()),
            )
    pack_seconds, unpack_seconds = (median(steps[way][0] for steps in rounds) for way in (0, 1))
    peak = max(memory for steps in rounds for _, memory in steps)
    return Result(name, pack_seconds, unpack_seconds, peak or None, *sizes)


def _step(name: str, way: str, any_shape: bool, store: Path, source: Path, target: Path) -> tuple[float, int]:
    work: Callable[[], Any]
    if name == ON_FILES:
        work = partial(getattr(FileStore(store, durable=False), f"{way}_file"), source, target)
    elif name == IN_MEMORY:
        work = partial(getattr(FileStore(store, durable=False), way), source.read_bytes())
    else:
        work = partial(getattr(baseline, f"{way}_any" if any_shape else way), source.read_bytes(), store)
    start = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    if name != ON_FILES:
        target.write_bytes(result)
    return seconds, _peak_memory()


def _peak_memory() -> int:
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
