"""Finds the files that belong to a log, on disk or in the archive: sub-agents, inherited history and attachments.

A file is named by its address, which is a path or `archive:NAME`. None is ever outside the folder that was given.
"""

import glob
import os
import re
import sys
from bisect import bisect_left
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePath, PurePosixPath

from ..errors import ChatMediaError
from ..store.archive._names import NUMBERED_COPY
from ._arguments import ARCHIVE
from ._log import Log
from ._sources import open_log

# In a log's memo, this key has the sorted addresses of the whole archive.
ARCHIVED = "archived"
# Opening or reading another file raises one of these.
UNREADABLE = (OSError, ValueError, ChatMediaError)
_WILDCARD = re.compile(r"[*?]+|\[.[^\]]*\]")


def find(log: Log, pattern: str, up: int = 0) -> list[str]:
    """Returns the addresses that match a glob, in order.

    The glob starts at the log's folder, or `up` levels above it but not above `log.root`. Text from a log must go
    through `glob.escape` before it joins a pattern.
    """
    if log.address is None or ".." in PurePosixPath(pattern).parts or os.path.isabs(pattern):  # noqa: PTH117
        return []
    folder = _folder_above(log, up)
    note_lookup(log, pattern, up)
    if not folder.startswith(ARCHIVE):
        inside = Path(folder).resolve()
        return [str(path) for path in sorted(Path(folder).glob(pattern)) if _is_file_in(path, inside)]
    prefix = _prefix_of(folder)
    return [
        address
        for address in starting_with(prefix + _WILDCARD.split(pattern)[0], _archived(log))
        if not NUMBERED_COPY.search(address)
        and _matches(address.removeprefix(prefix).split("/"), pattern.split("/"))
    ]


def note_lookup(log: Log, pattern: str, up: int = 0) -> None:
    """Notes that a reading depends on which files match a glob, also if `log.memo` has the answer."""
    start, *rest = _WILDCARD.split(pattern)
    prefix = _prefix_of(_folder_above(log, up))
    pieces = (piece for each in rest for piece in each.split("/"))
    start = start if prefix.startswith(ARCHIVE) else start.replace("/", os.sep)
    log.lookups.add((prefix + start, max(pieces, key=len, default="")))


def starting_with(prefix: str, addresses: Sequence[str]) -> Sequence[str]:
    """Returns the addresses that begin with a prefix. They must be sorted."""
    return addresses[bisect_left(addresses, prefix) : bisect_left(addresses, prefix + chr(sys.maxunicode))]


def _archived(log: Log) -> Sequence[str]:
    """Returns the archive's sorted addresses. It is listed only once for all the logs of a folder."""
    if ARCHIVED not in log.memo:
        log.memo[ARCHIVED] = sorted(ARCHIVE + entry.name for entry in log.get_store().archive.list())
    return log.memo[ARCHIVED]  # type: ignore[no-any-return]


def _folder_above(log: Log, up: int) -> str:
    folder = _parent(log.address or "")
    for _ in range(up):
        if folder != log.root:
            folder = _parent(folder)
    return folder


def _prefix_of(folder: str) -> str:
    if folder.startswith(ARCHIVE):
        return folder if folder == ARCHIVE else f"{folder}/"
    return folder.rstrip(os.sep) + os.sep


def beside(log: Log, path: str) -> str | None:
    """Returns the address of a path that the log states, if that is a file in or below the log's folder."""
    if not path.strip("./") or "\0" in path:
        return None
    try:
        return next(iter(find(log, glob.escape(PurePosixPath(path.replace("\\", "/")).as_posix()))), None)
    except (OSError, ValueError, NotImplementedError):
        return None


def open_other(log: Log, address: str, limit: int | None = None) -> Log:
    """Opens another log of the same folder."""
    other = open_log(address, log.get_store, limit=limit, memo=log.memo)
    other.root, other.lookups = log.root, log.lookups
    return other


def open_related(log: Log, address: str) -> Log:
    """Opens another log, whose entries may then stand in a conversation of `log`."""
    log.related.append(other := open_other(log, address))
    return other


def _parent(address: str) -> str:
    if address.startswith(ARCHIVE):
        return ARCHIVE + address.removeprefix(ARCHIVE).rpartition("/")[0]
    return str(Path(address).parent)


def _is_file_in(path: Path, folder: Path) -> bool:
    # A link must not lead out of the folder.
    return path.is_file() and path.resolve().is_relative_to(folder)


def _matches(names: list[str], patterns: list[str]) -> bool:
    if not (names and patterns):
        return not (names or patterns)
    if patterns[0] == "**":
        return any(_matches(names[skipped:], patterns[1:]) for skipped in range(len(names)))
    return fnmatchcase(names[0], patterns[0]) and _matches(names[1:], patterns[1:])


def path_of(address: str | None) -> PurePath:
    """Returns an address as a path, for its name and its folders. A stream has none, and gives an empty one."""
    return PurePath((address or "").removeprefix(ARCHIVE))
