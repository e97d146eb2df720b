"""Words the report of added files, for `archive add` and `collect`."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from .._common.units import counted, net_saving, size_in_words
from .terminal import tally

if TYPE_CHECKING:
    from ..reports import AddReport

_STATUSES = ("new", "grown", "rewritten", "repaired", "unchanged")
_MAX_NAMES = 20


def add_facts(report: AddReport) -> dict[str, object]:
    return {
        "files": [file._asdict() for file in report.files],
        "skipped": [file._asdict() for file in report.skipped],
        "bytes_in": report.bytes_in,
        "bytes_stored": report.bytes_stored,
    }


def add_details(report: AddReport) -> list[str]:
    unchanged, grown, decompressed, rewritten, repaired, erased = [], [], [], [], [], []
    for file in report.files:
        if file.status == "unchanged":
            unchanged.append(f"{file.name}: unchanged")
            continue
        if file.compression:
            content = f"its content is stored as {file.name}"
            decompressed.append(f"{file.source}: it is a {file.compression} file, so {content}")
        if file.status == "grown":
            grown.append(f"{file.name}: grown by {size_in_words(file.bytes_in)}")
        if file.status == "repaired":
            repaired.append(f"{file.name}: it was damaged in the store, and is repaired")
        if file.erased:
            erased.append(f"{file.name}: {counted(file.erased, 'erased file')} left out")
        if file.kept_as:
            rewritten.append(f"{file.name}: rewritten; the earlier content is kept as {file.kept_as}")
    return [
        *shortened(unchanged, "unchanged"),
        *shortened(grown, "grown"),
        *shortened(decompressed, "stored as their content"),
        *rewritten,
        *shortened(repaired, "repaired"),
        *shortened(erased, "with erased files left out"),
        *shortened([f"{file.source}: skipped: {file.reason}" for file in report.skipped], "skipped"),
    ]


def add_counts(report: AddReport, *, if_empty: str = "0 files", dry_run: bool = False) -> str:
    """Returns the line that counts the files by their status."""
    line = if_empty
    if by_status := Counter[str](file.status for file in report.files):
        line = f"{counted(len(report.files), 'file')}: {tally({each: by_status[each] for each in _STATUSES})}"
    if removed := sum(file.removed for file in report.files):
        line += f"; {counted(removed, 'original')} {'would be' if dry_run else 'verified and'} removed"
    if report.skipped:
        line += f"; {len(report.skipped):,} skipped"
    return f"{line} (dry run: nothing was changed)" if dry_run else line


def add_saving(report: AddReport) -> str:
    return f"{size_in_words(report.bytes_in)} added; {net_saving(report.bytes_in, 0, report.bytes_stored)}"


def shortened(lines: list[str], kind: str) -> list[str]:
    if len(lines) <= _MAX_NAMES:
        return lines
    return [*lines[:_MAX_NAMES], f"and {len(lines) - _MAX_NAMES:,} more {kind}; --json lists them"]
