"""What the store's operations report."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Self

from .store.archive._reports import (
    AddedFile,
    AddReport,
    DeleteReport,
    LineMatch,
    RestoredFile,
    RestoreReport,
    SkippedFile,
)

__all__ = [
    "AddReport",
    "AddedFile",
    "ArchiveEntry",
    "CheckFilesReport",
    "CheckReport",
    "CheckedFile",
    "CompactReport",
    "CopyReport",
    "DeleteReport",
    "DiskUsage",
    "DiskUsageEntry",
    "EraseReport",
    "LineMatch",
    "Problem",
    "PruneReport",
    "RepairReport",
    "Report",
    "RestoreReport",
    "RestoredFile",
    "SkippedFile",
    "SnapshotInfo",
]


@dataclass(frozen=True, kw_only=True)
class Report:
    """What `pack_file` or `unpack_file` did."""

    bytes_in: int
    bytes_out: int
    payloads: int
    """The number of base64 strings that were moved, repeats included."""
    blobs_by_type: Mapping[str, int]
    """The number of distinct blobs of each MIME type."""
    bytes_by_type: Mapping[str, int]
    """The decoded size of those blobs, for each MIME type."""
    pin: str | None
    """The pin that a pack added to."""
    bytes_stored: int
    """The size of the blobs that a pack added to the store. Blobs that were there already do not count."""

    @property
    def blobs(self) -> int:
        return sum(self.blobs_by_type.values())

    @property
    def repeats(self) -> int:
        """Payloads whose blob had already occurred in this file."""
        return self.payloads - self.blobs


@dataclass(frozen=True, kw_only=True)
class SnapshotInfo:
    """A stored snapshot's header."""

    id: str
    revision: str
    provider: str | None
    model: str | None
    created_at: datetime
    updated_at: datetime
    message_count: int | None
    """None unless `messages` is a list."""
    title: str | None
    """The start of the user's first text."""
    version: int

    @classmethod
    def _of(cls, header: dict[str, Any]) -> Self:
        times: dict[str, Any] = {
            name: datetime.fromisoformat(header[name]) for name in ("created_at", "updated_at")
        }
        if not all(time.tzinfo for time in times.values()):
            raise ValueError("a timestamp has no time zone")
        return cls(**header | times)


def _infos(headers: str) -> tuple[list[SnapshotInfo], list[str]]:
    """Parses a JSON list of headers. Returns the valid ones, and a message for each of the others."""
    infos, invalid = [], []
    for header in json.loads(headers):
        try:
            infos.append(SnapshotInfo._of(header))
        except ValueError as error:
            invalid.append(
                f"the snapshot {header['id']!r} is damaged ({error}); run `chatmedia repair` with a backup"
            )
    return infos, invalid


@dataclass(frozen=True, kw_only=True)
class ArchiveEntry:
    """A transcript in the archive."""

    name: str
    size: int
    """The length of its content in bytes, not the space that it takes."""
    lines: int
    """A last line without a line end counts too."""
    modified: datetime
    """The time of the file that was added, or of the last write."""
    erased: int
    """How many copies of files and secrets have been erased from it. If any, the content is not what was added."""
    revision: str
    """It changes whenever the content does."""

    @classmethod
    def _of(cls, name: str, header: dict[str, Any]) -> Self:
        try:
            modified = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=header["modified"] // 1000)
        except OverflowError:
            # Some file systems hold times beyond the years 1 to 9999.
            modified = (datetime.max if header["modified"] > 0 else datetime.min).replace(tzinfo=UTC)
        return cls(
            name=name,
            size=header["size"],
            lines=header["lines"],
            modified=modified,
            erased=header.get("erased", 0),
            revision=header["revision"],
        )


@dataclass(frozen=True, kw_only=True)
class CompactReport:
    """What `compact` did."""

    rewritten: int
    """Transcripts and long conversations."""
    busy: int
    """Those that were being written to, and have been left as they are."""
    bytes_before: int
    """The space that the archive's text took. Media and retired files do not count."""
    bytes_after: int
    retired_bytes: int
    """The replaced text that is kept for the grace period."""
    retired_until: datetime | None
    """From this time on, `prune` or `compact` frees all of that."""
    recompressed: int
    """The PNGs that `media=True` has stored as WebP."""
    media_bytes_saved: int
    media_busy: int
    """The PNGs that a running writer held, and that have been left as they are."""
    failures: tuple[str, ...]
    """A message for each thing that is damaged, and has been left as it is."""

    @property
    def ok(self) -> bool:
        return not self.failures


@dataclass(frozen=True, kw_only=True)
class DiskUsageEntry:
    """The space that one conversation, transcript or pin needs."""

    kind: Literal["snapshot", "transcript", "pin"]
    name: str
    own_bytes: int
    """What only it needs, and deleting it would free."""
    shared_bytes: int
    """What others need too. Each of them counts it in full."""


@dataclass(frozen=True, kw_only=True)
class DiskUsage:
    """What takes a store's space, as the sizes of its files."""

    media_bytes: int
    text_bytes: int
    """The snapshots, transcripts and pins."""
    conversion_bytes: int
    """What conversions have made from the media. An entry's figures include that of its media."""
    unneeded_bytes: int
    """The part of all these that `prune` would free, at once or after its grace period."""
    entries: tuple[DiskUsageEntry, ...]
    """The largest `own_bytes` first."""

    @property
    def total_bytes(self) -> int:
        return self.media_bytes + self.text_bytes + self.conversion_bytes


@dataclass(frozen=True, kw_only=True)
class CopyReport:
    """What `copy_to` did. Snapshots, transcripts and pins count together."""

    copied: int
    unchanged: int
    """Those that the target had already."""
    blobs_sent: int
    bytes_sent: int
    """The size of those blobs."""
    healed: int
    """Those that were damaged in the target, and are whole again."""
    erased_blobs: int
    """The media files that were not sent, since they have been erased from the target."""
    kept: tuple[str, ...]
    """The numbered names that earlier states have got in the target, such as "snapshot <id>.~1~"."""
    conflicts: tuple[str, ...]
    """Each is "snapshot <id>" or "transcript <name>", which holds something else in the target."""
    failures: tuple[str, ...]
    """A message for each thing that could not be read or written, in either store."""
    stranded_pins: tuple[str, ...]
    """The pins whose packed files do not unpack from the target, because it has another hash."""

    @property
    def ok(self) -> bool:
        return not self.conflicts and not self.failures


@dataclass(frozen=True, kw_only=True)
class EraseReport:
    """Who held what `erase` or `erase_text` removed or, in a dry run, would remove."""

    snapshots: tuple[str, ...]
    transcripts: tuple[str, ...]
    pins: tuple[str, ...]
    """The packed files of these no longer unpack whole."""
    had_file: bool
    """Whether it had a file in `media/`. Small media has none."""
    derived: int
    """How many files that `fit` or `convert` made from it go with it."""
    partial: tuple[str, ...]
    """Each is "snapshot <id>" or "transcript <name>", which holds another file that begins like it. That stays."""
    originals: tuple[str, ...]
    """The files on this machine that transcripts were added from, and that still hold an erased secret."""
    dry_run: bool


@dataclass(frozen=True, kw_only=True)
class PruneReport:
    """What `prune` did or, in a dry run, would do."""

    removed: int
    """Blobs that nothing needed."""
    leftovers: int
    """Temporary files that crashed writers left behind."""
    bytes_freed: int
    kept: int
    """Blobs that are needed."""
    too_young: int
    """Blobs that nothing needs, and whose grace period has not ended."""
    retired_bytes: int
    """The size of those, and of the text that waits likewise."""
    retired_until: datetime | None
    """From this time on, `prune` frees all of that."""
    dry_run: bool


@dataclass(frozen=True, kw_only=True)
class Problem:
    """One file that `check` found wrong."""

    kind: Literal["missing", "damaged", "unreadable", "stray"]
    """An "unreadable" file is a snapshot, a transcript, a piece of a pin, or a blob that may be intact but was not read.

    A "stray" file is a second version of a snapshot or a transcript, as programs that sync folders leave them.
    """
    name: str
    """A needed blob's hash, or else the file's path in the store."""
    cause: str
    """What is wrong, and the remedy."""
    needed_by: tuple[str, ...]
    """Each is "snapshot <id>", "pin <name>" or "transcript <name>"."""


@dataclass(frozen=True, kw_only=True)
class CheckReport:
    """What `check` counted and found."""

    snapshots: int
    pins: int
    blobs: int
    problems: tuple[Problem, ...]
    transcripts: int

    @property
    def ok(self) -> bool:
        return not self.problems


@dataclass(frozen=True, kw_only=True)
class CheckedFile:
    """Whether one packed file can be unpacked."""

    file: str
    """Its path, or "-" for a stream."""
    blobs: int
    """How many blobs it needs."""
    problems: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.problems


@dataclass(frozen=True, kw_only=True)
class CheckFilesReport:
    """What `check_files` found."""

    files: tuple[CheckedFile, ...]
    failures: tuple[str, ...]
    """A message for each folder that could not be searched."""

    @property
    def ok(self) -> bool:
        return not self.failures and all(file.ok for file in self.files)


@dataclass(frozen=True, kw_only=True)
class RepairReport:
    """What `repair` did, and what is still wrong."""

    corrected: int
    """Damaged files that their own parity has corrected."""
    protected: int
    """Files of an earlier format that have been given parity."""
    healed: tuple[str, ...]
    """Each is "snapshot <id>", "pin <name>" or "transcript <name>", which could not be read and now can."""
    adopted: tuple[str, ...]
    """The paths of stray files, whose content now has a name of its own."""
    removed: int
    """Damaged files that nothing needs any more."""
    problems: tuple[Problem, ...]

    @property
    def ok(self) -> bool:
        return not self.problems
