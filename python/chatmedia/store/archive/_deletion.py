"""Deletes many transcripts, by their names and their age."""

import time
from collections.abc import Iterable
from datetime import timedelta

from ... import _core
from ..._common.failures import FailureLog
from ..._common.warning import warn
from ._listing import headers_under
from ._names import NUMBERED_COPY, from_core, to_core
from ._reports import DeleteReport


def delete_all(
    archive: _core.Archive, patterns: Iterable[str], older_than: timedelta | None, dry_run: bool
) -> DeleteReport:
    if older_than is not None and older_than < timedelta():
        raise ValueError("older_than is negative; give timedelta() for transcripts of any age")
    # A damaged transcript has no age. One that is named is deleted all the same.
    listed = headers_under(archive, "", warn if older_than is not None else lambda _: None)
    headers = {from_core(header["name"]): header for header in listed}
    chosen: dict[str, None] = {}
    failures = FailureLog()
    for pattern in patterns:
        names = _matching(pattern, headers.keys(), as_start=older_than is not None)
        if not names and (dry_run or older_than is not None or pattern.endswith(("*", "/"))):
            if pattern != "*":
                failures.note(
                    f"the archive has no transcript {pattern!r}; `chatmedia archive ls` lists what it has"
                )
            continue
        chosen |= dict.fromkeys(names or [pattern])
    before = None if older_than is None else time.time_ns() - older_than // timedelta(microseconds=1) * 1000
    deleted = []
    for name in chosen:
        if before is not None and headers[name]["modified"] >= before:
            continue
        with failures.about():
            if before is None and not dry_run:
                archive.delete(to_core(name))
            if before is None or dry_run or archive.expire(to_core(name), before):
                deleted.append(name)
    size = sum(headers[name]["size"] for name in deleted if name in headers)
    return DeleteReport(tuple(deleted), size, tuple(failures.messages))


def _matching(pattern: str, names: Iterable[str], *, as_start: bool) -> list[str]:
    """Returns the transcripts that a name stands for.

    A name that has gone must not take those that only begin like it, so a bare start counts only if asked for.
    """
    if not pattern:
        raise ValueError("a name is empty; write * for all transcripts")
    starting = [name for name in names if name.startswith(pattern.removesuffix("*"))]
    if exact := [
        name for name in starting if name == pattern or NUMBERED_COPY.fullmatch(name.removeprefix(pattern))
    ]:
        return exact
    if pattern.endswith(("*", "/")):
        return starting
    return [name for name in starting if name.startswith(f"{pattern}/")] or (starting if as_start else [])
