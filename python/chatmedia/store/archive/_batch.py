"""The core's batch, through which every file and compressed stream is added."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

from ... import _core
from ..._common.arguments import path_or_file
from ..._common.warning import warn
from ._names import Source, from_core, to_core
from ._reports import AddedFile

_OnProgress = Callable[[int], object] | None


class Batch:
    """Its sources share frames and are synced together. What has not been committed is dropped at its end."""

    def __init__(self, archive: _core.Archive, *, check_origin: bool = False) -> None:
        """With `check_origin`, a file cannot rewrite the transcript of another file that still exists."""
        self._core = archive.batch()
        self._check_origin = check_origin

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._core.close()

    def expect(self, files: Iterable[tuple[str, Path | str]]) -> None:
        """Takes the name and the path of each file that will be added, in order, so that a bucket is asked ahead."""
        self._core.expect([(to_core(name), path) for name, path in files])

    def add(self, source: Source, progress: _OnProgress = None) -> bool:
        """Reads a source, and returns whether it is time to commit."""
        with path_or_file(source.file, "source", "read") as opened:
            return self._core.add(
                opened, to_core(source.name), source.drops_suffix, progress, check_origin=self._check_origin
            )

    def holds(self, source: Source, progress: _OnProgress) -> bool:
        """Whether the source's transcript reads back as the source, and has reached the disk."""
        return self._core.holds(to_core(source.name), source.file, source.drops_suffix, progress)

    def commit(self) -> list[dict[str, Any] | Exception]:
        """Returns a result for each `add` that succeeded since the last commit."""
        return [each if isinstance(each, Exception) else json.loads(each) for each in self._core.commit()]

    def commit_only_source(self) -> dict[str, Any]:
        [result] = self.commit()
        if isinstance(result, Exception):
            raise result
        return result

    def bytes_stored(self) -> int:
        return self._core.bytes_stored()


def added_file(source: str, source_size: int, result: dict[str, Any]) -> AddedFile:
    """Turns one result of a commit into its report."""
    header, bytes_in = result["header"], result["new_bytes"]
    if result["compression"] and source_size:
        bytes_in = source_size * bytes_in // max(header["size"], 1)
    if result.get("replaces_unreadable"):
        warn(
            f"the transcript {from_core(header['name'])!r} could not be read, and now holds {source}; "
            "if it held another text, only a backup has that"
        )
    return AddedFile(
        source=source,
        name=from_core(header["name"]),
        status=result["status"],
        size=header["size"],
        lines=header["lines"],
        bytes_in=bytes_in,
        erased=result["left_out"],
        compression=result["compression"],
        kept_as=result["kept_as"] and from_core(result["kept_as"]),
    )
