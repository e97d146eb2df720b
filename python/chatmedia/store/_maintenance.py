"""The work that goes through a whole store, from the core's JSON to the reports."""

from __future__ import annotations

import json
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from .. import _core
from .._common.arguments import printable
from .._common.units import counted
from .._common.warning import warn
from ..reports import (
    CheckReport,
    CompactReport,
    CopyReport,
    DiskUsage,
    DiskUsageEntry,
    EraseReport,
    Problem,
    PruneReport,
    RepairReport,
)
from ._cache_folder import remove_catalogs
from ._ids import checked_id
from .archive._names import Source, from_core, to_core

if TYPE_CHECKING:
    from .._common.progress import ProgressFunction

# The last second of the year 9999, which is as far as a datetime goes.
_LATEST_TIME = 253_402_300_799


class _Stages:
    """Hands the core's progress on. Each stage of the work has a total of its own."""

    def __init__(self, progress: ProgressFunction) -> None:
        self._progress = progress
        self._total = 0

    def set_total(self, total: int) -> None:
        self._total = total

    def show(self, done: int) -> None:
        self._progress(min(done, self._total), self._total)


def _stages(progress: ProgressFunction | None) -> _Stages | None:
    return _Stages(progress) if progress else None


def _fields(text: str) -> dict[str, Any]:
    """Parses a report, and gives its members the types that the classes have."""
    report: dict[str, Any] = json.loads(text)
    if "problems" in report:
        report["problems"] = [
            Problem(**each | {"needed_by": tuple(map(from_core, each["needed_by"]))})
            for each in report["problems"]
        ]
    if report.get("retired_until"):
        report["retired_until"] = datetime.fromtimestamp(min(report["retired_until"], _LATEST_TIME), UTC)
    return {name: tuple(value) if isinstance(value, list) else value for name, value in report.items()}


def prune(store: _core.Store, grace: timedelta, dry_run: bool) -> PruneReport:
    return PruneReport(**_fields(store.maintenance.prune(grace, dry_run)), dry_run=dry_run)


def check(store: _core.Store, deep: bool, progress: ProgressFunction | None) -> CheckReport:
    return CheckReport(**_fields(store.maintenance.check(deep, _stages(progress))))


def repair(
    store: _core.Store, stores: list[_core.Store], files: Iterable[Source], progress: ProgressFunction | None
) -> RepairReport:
    originals = [(str(file.file), to_core(file.name), file.drops_suffix) for file in files]
    report = _fields(store.maintenance.repair(stores, originals, _stages(progress)))
    report["healed"] = tuple(map(from_core, report["healed"]))
    return RepairReport(**report)


def compact(
    store: _core.Store, grace: timedelta, media: bool, progress: ProgressFunction | None
) -> CompactReport:
    report = CompactReport(**_fields(store.maintenance.compact(grace, media, _stages(progress))))
    for failure in report.failures:
        warn(failure)
    return report


def disk_usage(store: _core.Store, ref: str | None, progress: ProgressFunction | None) -> DiskUsage:
    usage = json.loads(store.maintenance.disk_usage(ref, _stages(progress)))
    for cause in usage.pop("unreadable"):
        warn(f"what this needs is counted as unneeded: {cause}")
    entries = [
        DiskUsageEntry(**each | {"name": from_core(each["name"])} if each["kind"] == "transcript" else each)
        for each in usage["entries"]
    ]
    entries.sort(key=lambda entry: (-entry.own_bytes, -entry.shared_bytes, entry.name))
    return DiskUsage(**usage | {"entries": tuple(entries)})


def erase(
    store: _core.Store, unwanted: str | bytes | list[bytes], dry_run: bool, progress: ProgressFunction | None
) -> EraseReport:
    """Erases a file, given by its reference or its content, or a list of secrets."""
    try:
        if isinstance(unwanted, list):
            report = _fields(store.maintenance.erase_secrets(unwanted, dry_run, _stages(progress)))
        else:
            report = _fields(store.maintenance.erase(unwanted, dry_run, _stages(progress)))
    finally:
        if not dry_run:
            remove_catalogs(store.location)
    for member in ("transcripts", "partial"):
        report[member] = tuple(map(from_core, report[member]))
    return EraseReport(**report, dry_run=dry_run)


def copy(
    store: _core.Store,
    target: _core.Store,
    *,
    ids: Iterable[str] | None,
    names: Iterable[str] | None,
    pins: Iterable[str] | None,
    decrypt: bool,
    progress: ProgressFunction | None,
) -> CopyReport:
    selection = None
    if (ids, names, pins) != (None, None, None):
        selection = [
            [checked_id(id) for id in _listed(ids)],
            [to_core(name) for name in _listed(names)],
            [printable(name) for name in _listed(pins)],
        ]
    report = _fields(store.maintenance.copy_to(target, selection, decrypt, _stages(progress)))
    if report.pop("has_erased"):
        remove_catalogs(target.location)
    if report["stranded_pins"]:
        warn(
            f"packed files will not unpack from {target.location}, since their pointers have {store.hash} hashes "
            f"and it uses {target.hash}; unpack them with {store.location}, and pack them again with the copy"
        )
    if count := report.pop("corrected_in_source"):
        warn(
            f"parity had to correct {counted(count, 'file')} of {store.location}; "
            "nothing is lost, but run `chatmedia repair` on it"
        )
    return CopyReport(**report)


def _listed(values: Iterable[str] | None) -> Iterable[str]:
    return [values] if isinstance(values, str) else values or ()
