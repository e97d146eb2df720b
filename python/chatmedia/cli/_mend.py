"""The `mend` command."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .._common.units import counted
from ._options import (
    PATH,
    StoreOpener,
    force_option,
    json_option,
    model_option,
    profile_option,
    store_options,
)
from ._sources import resolve
from .terminal import Failures, ProgressBar, summarise

if TYPE_CHECKING:
    from ..chat import ProfileOptions
    from ..transcripts import MendReport

_DONE = {"correct": "corrected", "convert": "converted", "shrink": "shrunk", "note": "replaced by a note"}


@click.command()
@click.argument("file")
@model_option
@click.option("-o", "--output", metavar="OUT", type=PATH, help="Write a mended copy of the log.")
@profile_option
@force_option
@store_options
@json_option
def mend(
    file: str,
    model: str,
    output: Path | None,
    profile: ProfileOptions | None,
    force: bool,
    open_store: StoreOpener,
    as_json: bool,
) -> None:
    """Find the attachments in a log that a model would refuse, and write a copy that can be resumed.

    FILE is a log of Claude Code or Codex, or a list of messages. It is never changed. It may also be a name in the
    archive, or - for a pipe. The exit code is 1 if a fault is found and no copy is written, or if another file of
    the thread has one.
    """
    from shutil import SameFileError

    from .. import transcripts

    if str(output) == "-":
        raise click.UsageError("-o needs a file, since the result is checked before it appears; name one")
    source = resolve(file, open_store, files_first=True)
    try:
        with ProgressBar("mending") as progress:
            report = transcripts.mend(
                source, model, output, store=open_store, profile=profile, overwrite=force, progress=progress
            )
    except SameFileError as error:
        raise click.UsageError(str(error)) from None
    summarise({"file": file, **asdict(report)}, _summary(report), as_json=as_json)
    failures = Failures(
        each if "; mend " in each else f"{each}; compact the conversation, or use another model"
        for each in report.obstacles
    )
    failures.exit(ok=report.ok)


def _summary(report: MendReport) -> Iterator[str]:
    tense = "" if report.output else "to be "
    for each in report.findings:
        done = f"{tense}{_DONE[each.remedy]}"
        if lines := [str(line) for line in each.copies if line != each.line]:
            done += f", also on {'line' if len(lines) == 1 else 'lines'} {', '.join(lines)}"
        yield f"line {each.line}: {each.fault}: {each.cause} ({done})"
    if report.thinking_removed:
        blocks = counted(report.thinking_removed, "thinking block")
        yield f"{blocks} {tense}removed, since a signature covers all that came before it"
    faulty = f"{len(report.findings):,}" if report.findings else "none"
    summary = f"{report.model} would refuse {faulty} of {counted(report.attachments, 'attachment')}"
    if len(report.findings) > report.attachments or any(each.fault == "orphaned" for each in report.findings):
        summary = f"{report.model} would refuse {counted(len(report.findings), 'block')}"
    if report.not_sent:
        summary += f" ({report.not_sent:,} more in rewound or compacted messages)"
    if report.output:
        summary += f"; wrote {report.output}" + ("" if report.findings else ", an unchanged copy")
    elif report.findings and not report.obstacles:
        summary += "; add -o OUT to write a mended copy"
    yield summary
