"""Finds the files of a batch."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

from ...store import files_below
from ._journal import belongs_to_a_batch

# File managers leave these in folders of photos.
SYSTEM_FILES = {"thumbs.db", "desktop.ini", "__macosx"}


def files_in(
    paths: Iterable[Path], exclude: Iterable[Path], on_error: Callable[[OSError], object]
) -> Iterator[Path]:
    """Yields each file once. In a folder it leaves out hidden files, and the tables of batches."""
    seen = {path.resolve() for path in exclude}
    resolved = cache(Path.resolve)
    for path in paths:
        for file in files_below(path, on_error, linked_files=True) if path.is_dir() else [path]:
            names = file.parts[len(path.parts) :]
            is_hidden = any(name.startswith(".") or name.lower() in SYSTEM_FILES for name in names)
            place = resolved(file.parent) / file.name
            if not (is_hidden or place in seen or (file != path and belongs_to_a_batch(file))):
                seen.add(place)
                yield file
