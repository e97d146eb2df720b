"""Collects again whenever a log changes."""

from __future__ import annotations

import os
import time
from collections.abc import Generator
from datetime import timedelta
from typing import TYPE_CHECKING

from ..._common.arguments import StrPath
from ..._common.failures import FAILURES, describe
from ...store.archive._reports import AddReport
from ._collect import DEFAULT_AGE, Collector
from ._folders import candidates
from ._run import Run
from ._scan import version_of

if TYPE_CHECKING:
    from ...store import FileStore, ObjectStore

# The pause between two looks is in seconds. Within these bounds, looking takes a hundredth of the time.
_MIN_PAUSE, _MAX_PAUSE, _PAUSE_PER_WORK = 1.0, 4.0, 100
_MAX_RETRY_PAUSE = 30.0
# Only a whole run removes logs, and notices what the store has lost.
_WHOLE_RUN_EVERY = 3600.0


def watch(
    store: FileStore | ObjectStore,
    *,
    home: StrPath | None = None,
    name: str | None = None,
    remove: bool = False,
    older_than: timedelta = DEFAULT_AGE,
) -> Generator[AddReport]:
    """Yields the report of `collect`, and then one for each change that it has stored, without end.

    The arguments are those of `collect`. An error of the store is reported in `failures`, and the work is tried
    again. Nothing is held between two reports, so the store can be pruned, compacted or erased from meanwhile.
    """
    return _watch(Collector(store, home, name, older_than if remove else None))


def _watch(collector: Collector) -> Generator[AddReport]:
    versions: dict[str, str] | None = None
    next_whole_run, retry_pause, failures = 0.0, _MIN_PAUSE, None
    while True:
        if time.monotonic() >= next_whole_run:
            versions, next_whole_run = None, time.monotonic() + _WHOLE_RUN_EVERY
        places = candidates(collector.home, use_variables=collector.use_variables)
        states = {str(path): _state_of(str(path)) for _, paths in places for path in paths}
        try:
            report, run = collector.run(since=versions)
        except FAILURES as error:
            report, is_due = AddReport((), 0, failures=(describe(error),)), True
        else:
            versions, is_due = run.versions, not (report.ok and run.is_complete)
            states |= _states_in(run)
        has_news = any(file.status != "unchanged" or file.removed for file in report.files)
        # An error that lasts is reported once.
        if has_news or failures is None or (report.failures and report.failures != failures):
            yield report
        failures = report.failures
        retry_pause = min(2 * retry_pause, _MAX_RETRY_PAUSE) if failures else _MIN_PAUSE
        _wait_for_change(states, time.monotonic() + retry_pause if is_due else next_whole_run)


def _states_in(run: Run) -> dict[str, str | None]:
    states = {path: version_of(status) for path, status in run.scan.visited.items()}
    states |= {file.path: version_of(file.status) for file in run.scan.files}
    return states | {
        path: version_of(status) if status else None for path, status in run.scan.journals.items()
    }


def _wait_for_change(states: dict[str, str | None], deadline: float) -> None:
    pause = _MIN_PAUSE
    while True:
        time.sleep(pause)
        started = time.thread_time()
        if time.monotonic() >= deadline or any(_state_of(path) != state for path, state in states.items()):
            return
        pause = min(max((time.thread_time() - started) * _PAUSE_PER_WORK, _MIN_PAUSE), _MAX_PAUSE)


def _state_of(path: str) -> str | None:
    try:
        return version_of(os.stat(path))  # noqa: PTH116 (paths are slow to make in such numbers)
    except OSError:
        return None
