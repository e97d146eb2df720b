"""What a case is given: a folder of its own, and the user's choices."""

import sys
from argparse import Namespace
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


class Setting:
    def __init__(self, folder: Path, options: Namespace) -> None:
        self.folder = folder
        self.data: Path = (options.data or folder / "data").absolute()
        self.scale: float = options.scale
        self.logs: int | None = options.logs
        self.real_logs: Path | None = options.real_logs
        self.warm: bool = options.warm
        self.real_screenshots: Path | None = options.real_screenshots
        self._options = options

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Gives a folder that is removed before the case ends."""
        with TemporaryDirectory(dir=self.folder) as folder:
            yield Path(folder)

    def scaled(self, count: int, least: int = 1) -> int:
        return max(least, round(count * self.scale))

    def rounds(self, usual: int = 3) -> range:
        return range(self._options.rounds or usual)

    def turns(self, names: Sequence[str], usual: int = 3) -> Iterator[tuple[int, str]]:
        """Yields each round's number with each name. The rounds start at different names, to favour none."""
        for number in (rounds := self.rounds(usual)):
            first = number * max(1, len(names) // len(rounds))
            yield from ((number, names[(first + place) % len(names)]) for place in range(len(names)))

    def workloads(self, known: Collection[str]) -> list[str]:
        return _chosen(self._options.workload or known, known)

    def contestants(self, known: Collection[str], usual: Collection[str] = ("all",)) -> list[str]:
        return _chosen(self._options.contestant or usual, known)


def _chosen(names: Collection[str], known: Collection[str]) -> list[str]:
    if unknown := [name for name in names if name not in (*known, "all")]:
        sys.exit(f"This case has no {unknown[0]}; choose from {', '.join(known)}.")
    return [name for name in known if name in names or "all" in names]
