"""The commands that write what the logs hold as other files: `extract` and `export`."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .._common.units import counted, size_in_words
from ._options import PATH, force_option, json_option, quiet_option, redact_option
from ._selection import Selection, selection_options
from ._sources import resolve
from .terminal import Failures, ProgressBar, say, summarise

if TYPE_CHECKING:
    from ..transcripts import ExtractReport

_folder_option = click.option(
    "-o", "--output", metavar="DIR", type=PATH, required=True, help="The folder, which may be new."
)


@click.command()
@_folder_option
@click.option(
    "--to",
    "format",
    metavar="FORM",
    default="parquet",
    help="parquet, or for fine-tuning anthropic, openai-chat, openai-responses or gemini.  [default: parquet]",
)
@redact_option
@force_option
@selection_options
@json_option
@quiet_option
def export(
    output: Path, format: str, redact: bool, force: bool, selection: Selection, as_json: bool, quiet: bool
) -> None:
    """Write conversations as Parquet tables, or as a vendor's JSON Lines for fine-tuning."""
    with selection.catalog(quiet=quiet) as catalog:
        if format == "parquet":
            report = catalog.to_parquet(output, overwrite=force, redact=redact, **selection.filters)
        else:
            report = catalog.to_jsonl(output, format, overwrite=force, redact=redact, **selection.filters)
    failures = Failures(report.failures)
    lines = [
        f"{counted(report.conversations, 'conversation')} with {counted(report.events, 'event')} and "
        f"{counted(report.media, 'media file')} written to {output}"
    ]
    if report.masked:
        lines.append(f"{counted(report.masked, 'secret')} masked; --no-redact keeps them")
    if report.left_out:
        lines.append(f"{len(report.left_out):,} left out; the first: {report.left_out[0]}")
    summarise(asdict(report), lines, as_json=as_json, quiet=quiet)
    failures.exit()


@click.command()
@click.argument("source", required=False)
@_folder_option
@force_option
@selection_options
@json_option
@quiet_option
def extract(
    source: str | None, output: Path, force: bool, selection: Selection, as_json: bool, quiet: bool
) -> None:
    """Write the media of conversations or of any file as files, with a table of where each stood.

    SOURCE is a conversation's id, a file, a name in the archive, or - for a pipe. Without it, the filters choose
    the conversations. The exit code is 1 if the store lacks a file.
    """
    from .. import transcripts

    if source and not (selection.places or selection.filters):
        found = resolve(source, selection.open_store)
        with ProgressBar("extracting", quiet=quiet) as progress:
            report = transcripts.extract(
                found, output, store=selection.open_store, overwrite=force, progress=progress
            )
    else:
        places = (*selection.places, *filter(None, [source]))
        with selection._replace(places=places).catalog(quiet=quiet) as catalog:
            report = catalog.extract(output, overwrite=force, **selection.filters)
    source = source or "the selection"
    for row in report.occurrences:
        if row.error:
            where = f"line {row.line}" if row.line else f"message {row.message}" if row.message else source
            where = f"{row.conversation}, {where}" if hasattr(row, "source") else where
            say(f"Warning: {where}: {row.error}", err=True)
    rows = [asdict(row) for row in report.occurrences]
    summarise(rows, [_extract_summary(report, source)], as_json=as_json, quiet=quiet)
    Failures().exit(ok=report.ok)


def _extract_summary(report: ExtractReport, source: str) -> str:
    if not (table := report.table):
        return f"{source} holds no media; nothing was written"
    summary = f"{counted(len(report.files), 'file')} written to {table.parent} ({size_in_words(report.size)})"
    if failed := sum(bool(row.error) for row in report.occurrences):
        summary += f", {failed:,} left out"
    return f"{summary}; {table.name} lists {counted(len(report.occurrences), 'place')}"
