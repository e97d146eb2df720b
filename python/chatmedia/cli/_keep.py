"""The commands that keep logs: `archive` with `add`, `cat`, `restore`, `grep`, `ls` and `rm`."""

from __future__ import annotations

import codecs
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .._common.text import harmless, one_line
from .._common.units import counted, parse_age, size_in_words
from ..store.archive import Matches
from ._add_summaries import add_counts, add_details, add_facts, add_saving
from ._groups import Subcommands
from ._options import (
    PATH,
    StoreOpener,
    force_option,
    json_option,
    quiet_option,
    refuse_age_without_rm,
    store_options,
)
from .terminal import (
    Failures,
    ProgressBar,
    say,
    say_json,
    standard_input,
    standard_output,
    summarise,
    widen_output_pipe,
)

if TYPE_CHECKING:
    from ..reports import AddReport

_LISTED = ("name", "size", "lines", "modified", "erased")


@click.group("archive", cls=Subcommands)
def archive_group() -> None:
    """Keep whole transcripts in the store, and read or search them there."""


_salvage_option = click.option(
    "--salvage", is_flag=True, help="Fill what is lost with placeholders, name its ranges, and exit with 1."
)


def _note_lost(name: str, lost: tuple[tuple[int, int], ...], failures: Failures) -> None:
    for start, end in lost:
        failures.note(f"{name}: bytes {start} to {end} are lost, and a placeholder stands there")


@archive_group.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False))
@click.option("--name", metavar="NAME", help="The name of a pipe or a file, or the prefix for a folder.")
@click.option("--exclude", metavar="GLOB", multiple=True, help="Leave out files and folders that match.")
@click.option("--rm", "remove", is_flag=True, help="Remove each original once its copy is verified.")
@click.option(
    "--older-than", metavar="AGE", type=parse_age, help="With --rm, keep newer files.  [default: 1d]"
)
@store_options
@json_option
@quiet_option
def add(
    paths: tuple[str, ...],
    name: str | None,
    exclude: tuple[str, ...],
    remove: bool,
    older_than: timedelta | None,
    open_store: StoreOpener,
    as_json: bool,
    quiet: bool,
) -> None:
    """Store files and whole folders. Run again, it stores only what is new. - is a pipe."""
    refuse_age_without_rm(older_than, remove)
    if name is not None and len(paths) > 1:
        raise click.UsageError("--name names one file, folder or pipe; add the others in another run")
    if "" in paths:
        raise click.UsageError("a PATH is empty; write . for the current folder")
    if "-" in paths and name is None:
        raise click.UsageError("a pipe has no name of its own; give it one with --name")
    if "-" in paths and remove:
        raise click.UsageError("--rm needs files that it can verify, not pipes")

    archive = open_store(create=True).archive
    pipe = standard_input() if "-" in paths else None
    label = name if pipe and name else "adding"
    with ProgressBar(label, quiet=quiet or bool(pipe and pipe.isatty())) as progress:
        try:
            report = archive.add_all(
                # A thread that waits in a buffered file holds a lock that Python needs in order to exit.
                getattr(pipe, "raw", pipe) if pipe else paths,
                name=name,
                exclude=exclude,
                remove=remove,
                older_than=timedelta(days=1) if older_than is None else older_than,
                progress=progress,
            )
        except ValueError as error:
            raise click.UsageError(str(error)) from None
    failures = Failures(report.failures)
    for file in report.files:
        if file.note and not quiet:
            say(f"{file.source}: {file.note}", err=True)
    summarise(add_facts(report), _add_summary(report), as_json=as_json, quiet=quiet)
    failures.exit()


def _add_summary(report: AddReport) -> Iterator[str]:
    if not report.files or any(file.status != "unchanged" for file in report.files):
        yield from add_details(report)
    yield add_counts(report)
    if report.bytes_in:
        yield add_saving(report)


def _parse_slice(text: str) -> slice:
    found = re.fullmatch(r"(-?\d+)?:(-?\d+)?", text)
    if not found:
        raise ValueError(f"{text!r} is not a slice; write 0:10 for the first ten lines, or -1: for the last")
    return slice(*(int(number) if number else None for number in found.groups()))


@archive_group.command()
@click.argument("name")
@click.option(
    "--lines", metavar="A:B", type=_parse_slice, help="A Python slice: --lines=-1: is the last line."
)
@click.option("--pointers", is_flag=True, help="Print packed text, and read no media file.")
@_salvage_option
@store_options
def cat(name: str, lines: slice | None, pointers: bool, salvage: bool, open_store: StoreOpener) -> None:
    """Print a transcript, byte for byte."""
    if salvage:
        if lines or pointers:
            raise click.UsageError("--salvage prints the whole transcript; leave out --lines and --pointers")
        failures = Failures()
        _note_lost(name, open_store().archive.salvage(name, standard_output()), failures)
        failures.exit()
    elif wanted := open_store().archive.lines(name, pointers=pointers)[lines or slice(None)]:
        widen_output_pipe()
        wanted.write_to(standard_output())


@archive_group.command()
@click.argument("prefix")
@click.option("-o", "--output", metavar="DIR", type=PATH, help="The folder.  [default: .]")
@click.option(
    "--home",
    metavar="DIR",
    type=PATH,
    help="Put collected logs where their tools look for them in this home.",
)
@force_option
@_salvage_option
@store_options
@json_option
@quiet_option
def restore(
    prefix: str,
    output: Path | None,
    home: Path | None,
    force: bool,
    salvage: bool,
    open_store: StoreOpener,
    as_json: bool,
    quiet: bool,
) -> None:
    """Write the transcripts whose names start with PREFIX as files, with their times and permissions."""
    if output and home:
        raise click.UsageError("--home chooses each file's place; leave out -o, or leave out --home")
    store, folder = open_store(), home or output or Path()
    with ProgressBar("restoring", quiet=quiet) as progress:
        if home:
            from .. import transcripts

            report = transcripts.restore(
                store, prefix, home=home, overwrite=force, salvage=salvage, progress=progress
            )
        else:
            report = store.archive.restore(
                prefix, folder, overwrite=force, salvage=salvage, progress=progress
            )
    failures = Failures(report.failures)
    for file in report.files:
        _note_lost(file.name, file.lost, failures)
    line = f"{counted(len(report.files), 'file')} restored to {folder} ({size_in_words(report.size)})"
    if report.present:
        line += f"; {len(report.present):,} there already"
    summarise([file._asdict() for file in report.files], [line], as_json=as_json, quiet=quiet)
    failures.exit()


class _Terminal:
    """Takes a transcript's bytes, and shows them so that they cannot control the terminal."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    def write(self, data: bytes) -> int:
        sys.stdout.write(harmless(self._decoder.decode(data)))
        return len(data)


@archive_group.command()
@click.argument("pattern")
@click.argument("prefix", default="")
@click.option("-i", "--ignore-case", is_flag=True, help="Match upper and lower case alike.")
@click.option("-F", "--fixed-strings", is_flag=True, help="PATTERN is plain text, not a regular expression.")
@click.option("-l", "--files-with-matches", is_flag=True, help="Print only the names that have a match.")
@click.option("-c", "--count", is_flag=True, help="Print name:count for each transcript.")
@click.option("-o", "--only-matching", is_flag=True, help="Print each match in place of its line.")
@store_options
def grep(
    pattern: str,
    prefix: str,
    ignore_case: bool,
    fixed_strings: bool,
    files_with_matches: bool,
    count: bool,
    only_matching: bool,
    open_store: StoreOpener,
) -> None:
    """Print the lines that match, as name:number:line. Media is not searched. Exits with 1 if none does."""
    archive, failures = open_store().archive, Failures()
    with failures.counting_warnings():
        try:
            matches = archive.grep(pattern, prefix, ignore_case=ignore_case, fixed=fixed_strings)
        except ValueError as error:
            raise click.UsageError(str(error)) from None
        # As in grep, -l overrides -c, and both override -o.
        if files_with_matches:
            found = _print_names(matches)
        elif count:
            found = _print_counts(matches)
        elif standard_output().isatty():
            found = matches.write_to(_Terminal(), only_matching=only_matching, label=one_line)
        else:
            found = matches.write_to(standard_output(), only_matching=only_matching)
    failures.exit(ok=bool(found))


def _print_names(matches: Matches) -> int:
    found = 0
    for name in matches.names():
        _print_row(name)
        found += 1
    return found


def _print_counts(matches: Matches) -> int:
    found = 0
    for name, count in matches.counts():
        _print_row(f"{name}:{count}")
        found += count
    return found


def _print_row(row: str) -> None:
    """Prints a name's own bytes, so that another command can take it, but escapes them for a terminal."""
    output = standard_output()
    if output.isatty():
        say(row)
    else:
        output.write(f"{row}\n".encode(errors="surrogateescape"))
        output.flush()


@archive_group.command("ls")
@click.argument("prefix", default="")
@store_options
@json_option
def list_transcripts(prefix: str, open_store: StoreOpener, as_json: bool) -> None:
    """List the transcripts, or those whose names start with PREFIX."""
    archive, failures = open_store().archive, Failures()
    with failures.counting_warnings():
        entries = archive.list(prefix)
    if as_json:
        say_json([{name: getattr(entry, name) for name in _LISTED} for entry in entries])
    else:
        for entry in entries:
            time = entry.modified
            # A time far from ours may have no local form.
            with suppress(OverflowError, OSError, ValueError):
                time = time.astimezone()
            size, lines = size_in_words(entry.size), counted(entry.lines, "line")
            mark = "  (changed by erase)" if entry.erased else ""
            say(f"{time:%Y-%m-%d %H:%M}  {size:>9}  {lines:>16}  {entry.name}{mark}")
    failures.exit()


@archive_group.command("rm")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option(
    "--older-than",
    metavar="AGE",
    type=parse_age,
    help="Only what has not changed for this long, such as 90d.",
)
@click.option("--dry-run", is_flag=True, help="Only list what would be deleted.")
@store_options
@json_option
def remove(
    names: tuple[str, ...],
    older_than: timedelta | None,
    dry_run: bool,
    open_store: StoreOpener,
    as_json: bool,
) -> None:
    """Delete transcripts with their numbered copies. Their text and media stay in the store until prune.

    A NAME may be a folder, or the start of names followed by *. With --older-than, no NAME means all.
    """
    if not names and older_than is None:
        raise click.UsageError("give a NAME or --older-than")
    report = open_store().archive.delete_all(names or "*", older_than=older_than, dry_run=dry_run)
    failures = Failures(report.failures)
    lines = []
    if dry_run or older_than is not None or not set(report.names) <= set(names):
        verb = "would delete" if dry_run else "deleted"
        total = f"{verb} {counted(len(report.names), 'transcript')} of {size_in_words(report.size)}"
        lines = [*(report.names if dry_run else ()), total]
    summarise(report._asdict() | {"dry_run": dry_run}, lines, as_json=as_json)
    failures.exit()
