"""The commands that look after a store: `check`, `repair`, `copy`, `compact`, `prune`, `du`, `keygen` and `upgrade`."""

import warnings
from collections.abc import Iterator
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path

import click

from .._common.arguments import printable
from .._common.targets import write_private
from .._common.units import counted, parse_age, size_in_words
from ..errors import StoreError
from ..reports import (
    CheckFilesReport,
    CheckReport,
    CompactReport,
    CopyReport,
    DiskUsage,
    Problem,
    PruneReport,
    RepairReport,
)
from ..store import FileStore, ObjectStore, generate_key, read_key
from ._options import (
    PATH,
    Hash,
    StoreOpener,
    file_or_ref,
    force_option,
    json_option,
    quiet_option,
    store_options,
)
from .terminal import Failures, ProgressBar, say, standard_input, summarise


@click.command()
@click.argument("files", metavar="[FILE]...", nargs=-1)
@click.option("--quick", is_flag=True, help="Find what is missing, without reading the media.")
@store_options
@json_option
def check(files: tuple[str, ...], quick: bool, open_store: StoreOpener, as_json: bool) -> None:
    """Report every missing or damaged file, and who needs it. Exits with 1 if there is any.

    With FILE, say whether that packed file can be unpacked. It may be a folder, or - for a pipe.
    """
    store = open_store()
    if files:
        sources = [standard_input() if file == "-" else file for file in files]
        with ProgressBar("checking") as progress:
            checked = store.check_files(*sources, deep=not quick, progress=progress)
        failures = Failures(checked.failures)
        rows = [{"file": file.file, "ok": file.ok, **asdict(file)} for file in checked.files]
        summarise(rows, _files_summary(checked), as_json=as_json)
        failures.exit(ok=checked.ok)
    else:
        with ProgressBar("checking") as progress:
            report = store.check(deep=not quick, progress=progress)
        summarise({"ok": report.ok, **asdict(report)}, _check_summary(report), as_json=as_json)
        Failures().exit(ok=report.ok)


def _problem_lines(problems: tuple[Problem, ...]) -> Iterator[str]:
    for problem in problems:
        yield f"{problem.kind}: {problem.name}: {problem.cause}"
        if problem.needed_by:
            yield f"  needed by {', '.join(problem.needed_by)}"


def _check_summary(report: CheckReport) -> Iterator[str]:
    yield from _problem_lines(report.problems)
    counts = [
        counted(report.snapshots, "snapshot"),
        counted(report.pins, "pin"),
        *([counted(report.transcripts, "transcript")] if report.transcripts else []),
        counted(report.blobs, "blob"),
    ]
    yield f"{', '.join(counts)}: {counted(len(report.problems), 'problem')}"


def _files_summary(report: CheckFilesReport) -> Iterator[str]:
    for file in report.files:
        needs = counted(file.blobs, "blob") if file.blobs else "it has no pointer"
        yield f"{file.file}: ok ({needs})" if file.ok else f"{file.file}: cannot be unpacked"
        yield from (f"  {problem}" for problem in file.problems)
    if len(report.files) != 1:
        broken = sum(not file.ok for file in report.files)
        yield f"{counted(len(report.files), 'packed file')}: {broken:,} cannot be unpacked"


@click.command()
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@click.option("--source-key-file", type=PATH, help="The key of an encrypted SOURCE.  [default: the store's]")
@store_options
@json_option
@quiet_option
def repair(
    sources: tuple[str, ...],
    source_key_file: Path | None,
    open_store: StoreOpener,
    as_json: bool,
    quiet: bool,
) -> None:
    """Heal the store from its parity, and from backups or original files. Exits with 1 if damage is left.

    A SOURCE is another store, in a folder or a bucket, or a file or folder that was once added.
    """
    if "" in sources:
        raise click.UsageError("a SOURCE is empty; name a backup, a folder or a file")
    store, key = open_store(), read_key(source_key_file) if source_key_file else None
    with ProgressBar("repairing", quiet=quiet) as progress:
        report = store.repair(*sources, source_key=key, progress=progress)
    # The problems are the result, so --quiet leaves them in.
    lines = [*_problem_lines(report.problems), *(() if quiet else _repair_summary(report))]
    summarise({"ok": report.ok, **asdict(report)}, lines, as_json=as_json)
    Failures().exit(ok=report.ok)


def _repair_summary(report: RepairReport) -> Iterator[str]:
    yield from (f"healed {label}" for label in report.healed)
    yield from (f"adopted {stray}" for stray in report.adopted)
    counts = {
        "corrected by parity": report.corrected,
        "given parity": report.protected,
        "damaged and removed": report.removed,
    }
    done = [f"{counted(count, 'file')} {what}" for what, count in counts.items() if count]
    if report.ok and not (done or report.healed or report.adopted):
        yield "nothing to repair"
    else:
        yield "; ".join([*done, f"{counted(len(report.problems), 'problem')} left"])


@click.command()
@click.argument("target")
@click.option("--target-key-file", type=PATH, help="The target's key. A new target is encrypted with it.")
@click.option(
    "--target-hash",
    type=click.Choice(["sha256", "blake3"]),
    help="The hash of a new target.  [default: that of the store]",
)
@click.option("--id", "ids", metavar="ID", multiple=True, help="Copy this conversation.")
@click.option(
    "--name", "names", metavar="NAME", multiple=True, help="Copy this transcript, or all in FOLDER/."
)
@click.option(
    "--pin", "pins", metavar="NAME", multiple=True, help="Copy the media of this pin or packed file."
)
@click.option("--decrypt", is_flag=True, help="Allow a plain copy of an encrypted store.")
@store_options
@json_option
@quiet_option
def copy(
    target: str,
    target_key_file: Path | None,
    target_hash: Hash | None,
    ids: tuple[str, ...],
    names: tuple[str, ...],
    pins: tuple[str, ...],
    decrypt: bool,
    open_store: StoreOpener,
    as_json: bool,
    quiet: bool,
) -> None:
    """Send the store, or a selection, to the folder or bucket TARGET. Run again, it sends what is new or damaged."""
    if not target:
        raise click.UsageError("TARGET is empty; name a folder, or s3://bucket/prefix")
    source = open_store()
    if open_store.key_file and not target_key_file and not decrypt:
        # A target that is refused must not be made first.
        raise click.ClickException(
            "nothing was copied, since the store is encrypted; give the target a key with --target-key-file, "
            "or ask for a plain copy with --decrypt"
        )
    other = _open_target(StoreOpener(target, target_key_file), target_hash, source)
    known = source.pins() if pins else []
    pin_names = [
        name if printable(name) in known or not Path(name).exists() else source.pin_of(name) for name in pins
    ]
    with ProgressBar("copying", quiet=quiet) as progress, warnings.catch_warnings():
        # Each conflict and failure gets a line of its own below.
        warnings.filterwarnings("ignore", "the copy in .* is not complete")
        report = source.copy_to(
            other,
            ids=ids or None,
            names=names or None,
            pins=pin_names or None,
            decrypt=decrypt,
            progress=progress,
        )
    remedy = "and was left as it is; to replace it, remove it there"
    failures = Failures(
        [*(f"{label} differs in {target}, {remedy}" for label in report.conflicts), *report.failures]
    )
    summarise({"ok": report.ok, **asdict(report)}, _copy_summary(report), as_json=as_json, quiet=quiet)
    failures.exit()


def _copy_summary(report: CopyReport) -> Iterator[str]:
    yield from (f"an earlier state is kept there as {label}" for label in report.kept)
    if report.healed:
        yield f"{report.healed:,} damaged there, and healed"
    if report.erased_blobs:
        yield f"{counted(report.erased_blobs, 'media file')} left out, as erased from the target"
    media = f"{counted(report.blobs_sent, 'media file')} ({size_in_words(report.bytes_sent)})"
    yield f"{report.copied:,} copied and {report.unchanged:,} there already; sent {media}"


def _open_target(
    opener: StoreOpener, hash: Hash | None, source: FileStore | ObjectStore
) -> FileStore | ObjectStore:
    try:
        return opener(hash=hash)
    except StoreError:
        # A store that exists keeps its hash. A new one takes the source's, so that packed files unpack from it.
        return opener(create=True, hash=hash or source.hash)


_grace_option = click.option(
    "--grace",
    metavar="AGE",
    type=parse_age,
    default="1d",
    help="How long an unneeded file is kept for syncs and backups.  [default: 1d]",
)


def _with_retired(lines: list[str], report: PruneReport | CompactReport, *, is_idle: bool) -> list[str]:
    """Adds what is retired to a summary, and makes one line of it if nothing was done."""
    if report.retired_until:
        when = f"{report.retired_until.astimezone():%Y-%m-%d %H:%M}"
        size = size_in_words(report.retired_bytes)
        lines = [
            *lines,
            f"{size} is retired, and comes back with a prune after {when}, or now with `prune --grace 0`",
        ]
    return ["; ".join(lines)] if is_idle else lines


@click.command()
@click.option("--media", is_flag=True, help="Also store PNGs as lossless WebP. They read back exactly.")
@_grace_option
@store_options
@json_option
@quiet_option
def compact(media: bool, grace: timedelta, open_store: StoreOpener, as_json: bool, quiet: bool) -> None:
    """Give the archive its smallest form."""
    store, failures = open_store(), Failures()
    with ProgressBar("compacting", quiet=quiet) as progress, failures.counting_warnings():
        report = store.compact(media=media, grace=grace, progress=progress)
    sizes = f"{size_in_words(report.bytes_before)} -> {size_in_words(report.bytes_after)}"
    lines = [f"{counted(report.rewritten, 'transcript')} rewritten; the archive's text: {sizes}"]
    if report.busy:
        lines.append(
            f"{counted(report.busy, 'transcript')} in use and not rewritten; run compact again later"
        )
    if media:
        saved = size_in_words(report.media_bytes_saved)
        lines.append(f"{counted(report.recompressed, 'picture')} recompressed, which saves {saved}")
    if report.media_busy:
        lines.append(
            f"{counted(report.media_busy, 'picture')} in use and not recompressed; run compact again later"
        )
    is_idle = not (report.rewritten or report.busy or report.recompressed or report.media_busy)
    lines = _with_retired(lines, report, is_idle=is_idle)
    summarise(asdict(report), lines, as_json=as_json, quiet=quiet)
    failures.exit()


@click.command()
@_grace_option
@click.option("--dry-run", is_flag=True, help="Only report what would be removed.")
@store_options
@json_option
def prune(grace: timedelta, dry_run: bool, open_store: StoreOpener, as_json: bool) -> None:
    """Free the media and the text that no conversation, pin or transcript needs."""
    report = open_store().prune(grace=grace, dry_run=dry_run)
    removed = f"{counted(report.removed, 'blob')} and {counted(report.leftovers, 'leftover')}"
    lines = [
        f"{'would remove' if dry_run else 'removed'} {removed} ({size_in_words(report.bytes_freed)})",
        f"{counted(report.kept, 'blob')} needed, {report.too_young:,} more within the grace period",
    ]
    is_idle = not (report.removed or report.leftovers or report.bytes_freed)
    summarise(asdict(report), _with_retired(lines, report, is_idle=is_idle), as_json=as_json)


@click.command("du")
@click.argument("blob", metavar="[FILE_OR_REF]", required=False)
@store_options
@json_option
def disk_usage(blob: str | None, open_store: StoreOpener, as_json: bool) -> None:
    """Show the space of each conversation, transcript and pin, or of those that need one media file."""
    store = open_store()
    ref = None if blob is None else file_or_ref(blob)
    with ProgressBar("reading") as progress:
        usage = store.disk_usage(ref, progress=progress)
    lines = _usage_summary(usage, is_whole_store=ref is None)
    summarise({"total_bytes": usage.total_bytes, **asdict(usage)}, lines, as_json=as_json)


def _usage_summary(usage: DiskUsage, *, is_whole_store: bool) -> Iterator[str]:
    if usage.entries:
        yield f"{'own':>9}  {'shared':>9}"
    for entry in usage.entries:
        own, shared = size_in_words(entry.own_bytes), size_in_words(entry.shared_bytes)
        yield f"{own:>9}  {shared:>9}  {entry.kind} {entry.name}"
    if is_whole_store:
        media, text = size_in_words(usage.media_bytes), size_in_words(usage.text_bytes)
        conversions = (
            f", {size_in_words(usage.conversion_bytes)} of conversions" if usage.conversion_bytes else ""
        )
        yield f"{size_in_words(usage.total_bytes)} in all: {media} of media{conversions} and {text} of text"
        if usage.unneeded_bytes:
            yield f"nothing needs {size_in_words(usage.unneeded_bytes)} of that; prune frees it"
    elif not usage.entries:
        yield "nothing needs it; prune removes it"


@click.command()
@click.option("-o", "--output", type=PATH, help="Write it to a file that only you can read.")
@force_option
def keygen(output: Path | None, force: bool) -> None:
    """Make a key for --key-file. Back it up: without it, an encrypted store is lost."""
    if output:
        write_private(output, [generate_key().hex(), "\n"], overwrite=force)
        return
    say(generate_key().hex())


@click.command()
@store_options
@json_option
@quiet_option
def upgrade(open_store: StoreOpener, as_json: bool, quiet: bool) -> None:
    """Take a store to the current format now, as the first write would."""
    upgraded = open_store().upgrade()
    line = "upgraded the store to format 3" if upgraded else "the store has format 3 already"
    summarise({"upgraded": upgraded, "format": 3}, [line], as_json=as_json, quiet=quiet)
