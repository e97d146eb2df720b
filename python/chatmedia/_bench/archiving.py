"""Times storing one file and reading it back: in the archive, and with the `zstd` program where there is one."""

import filecmp
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from .._common.compression import COMPRESSED_STARTS
from ..errors import ChatMediaError
from ..store import FileStore, archive  # noqa: F401 (else its first use, which is timed, would load it)

ARCHIVE, ZSTD = "chatmedia archive", "zstd -3 --long -T0"
_NAME = "transcript"


@dataclass(frozen=True)
class ArchiveResult:
    name: str
    add_seconds: float
    read_seconds: float
    stored_bytes: int


def contestants(source: Path) -> list[str]:
    """Returns the programs to compare.

    There are none for a compressed file: the archive would store its content, and zstd its bytes.
    """
    with source.open("rb") as file:
        if file.read(16).startswith(COMPRESSED_STARTS):
            return []
    return [ZSTD, ARCHIVE] if shutil.which("zstd") else [ARCHIVE]


def round_trip(name: str, source: Path) -> ArchiveResult:
    add, read = (_compress, _decompress) if name == ZSTD else (_add, _read)
    with TemporaryDirectory(dir=source.parent) as folder:
        store, back = Path(folder, "store"), Path(folder, "back")
        add_seconds, read_seconds = _seconds(add, source, store), _seconds(read, store, back)
        if not filecmp.cmp(source, back, shallow=False):
            raise ChatMediaError(f"the round trip through {name} changed the input; please report this")
        stored_bytes = sum(path.stat().st_size for path in store.rglob("*") if path.is_file())
    return ArchiveResult(name, add_seconds, read_seconds, stored_bytes)


def _seconds(step: Callable[[Path, Path], None], source: Path, target: Path) -> float:
    start = time.perf_counter()
    step(source, target)
    return time.perf_counter() - start


def _add(source: Path, store: Path) -> None:
    FileStore(store).archive.add(source, _NAME)


def _read(store: Path, target: Path) -> None:
    with FileStore(store).archive.open(_NAME) as stored, target.open("wb") as file:
        shutil.copyfileobj(stored, file, 1 << 20)


def _compress(source: Path, store: Path) -> None:
    store.mkdir()
    _run_zstd("-3", "--long", "-T0", source, "-o", store / _NAME)


def _decompress(store: Path, target: Path) -> None:
    _run_zstd("-d", store / _NAME, "-o", target)


def _run_zstd(*arguments: str | Path) -> None:
    done = subprocess.run(
        ["zstd", "-q", *arguments], capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        raise ChatMediaError(f"zstd, which the archive is compared with, failed: {done.stderr.strip()}")
