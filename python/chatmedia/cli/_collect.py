"""The command `collect`."""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .. import transcripts
from .._common.units import counted, parse_age
from ..store import FileStore, ObjectStore
from ._add_summaries import add_counts, add_details, add_facts, add_saving, shortened
from ._options import PATH, StoreOpener, json_option, quiet_option, refuse_age_without_rm, store_options
from .terminal import Failures, ProgressBar, say, summarise

if TYPE_CHECKING:
    from ..reports import AddReport


@click.command()
@click.option("--home", metavar="DIR", type=PATH, help="Search this home, and ignore the tools' variables.")
@click.option("--name", metavar="PREFIX", help="The start of each name.  [default: user@host]")
@click.option("--watch", is_flag=True, help="Keep collecting until Ctrl-C.")
@click.option("--rm", "remove", is_flag=True, help="Remove old conversations once their copies are verified.")
@click.option(
    "--older-than", metavar="AGE", type=parse_age, help="With --rm, keep newer ones.  [default: 30d]"
)
@click.option("-n", "--dry-run", is_flag=True, help="Say what would be done, and change nothing.")
@store_options
@json_option
@quiet_option
def collect(
    home: Path | None,
    name: str | None,
    watch: bool,
    remove: bool,
    older_than: timedelta | None,
    dry_run: bool,
    open_store: StoreOpener,
    as_json: bool,
    quiet: bool,
) -> None:
    """Store the logs of Claude Code, Codex and other agents. Run again, it stores only what is new."""
    refuse_age_without_rm(older_than, remove)
    if watch and dry_run:
        raise click.UsageError("--dry-run looks once; leave out --watch")
    if home and not home.expanduser().is_dir():
        raise click.UsageError(f"--home {home} is not a folder; name a home that exists")
    age = timedelta(days=30) if older_than is None else older_than
    with ExitStack() as stack:
        store = _store_to_compare(open_store, stack) if dry_run else open_store(create=True)
        try:
            if watch:
                reports = transcripts.watch(store, home=home, name=name, remove=remove, older_than=age)
                _follow(stack.enter_context(closing(reports)), as_json, quiet)
                return
            with ProgressBar("collecting", quiet=quiet) as progress:
                report = transcripts.collect(
                    store,
                    home=home,
                    name=name,
                    remove=remove,
                    older_than=age,
                    dry_run=dry_run,
                    progress=progress,
                )
        except ValueError as error:
            raise click.UsageError(str(error)) from None
    failures = Failures(report.failures)
    facts = add_facts(report) | {"dry_run": dry_run} if as_json else None
    summarise(facts, _summary(report, dry_run), as_json=as_json, quiet=quiet)
    failures.exit()


def _store_to_compare(open_store: StoreOpener, stack: ExitStack) -> FileStore | ObjectStore:
    """Opens the store, or an empty stand-in for a folder that a real run would make one of."""
    folder = Path(open_store.location).expanduser()
    if "://" in open_store.location or (folder.exists() and any(folder.iterdir())):
        return open_store()
    from tempfile import TemporaryDirectory

    return FileStore(stack.enter_context(TemporaryDirectory()), durable=False)


def _follow(reports: Iterator[AddReport], as_json: bool, quiet: bool) -> None:
    # Ctrl-C is the usual way to end, and no failure.
    with suppress(KeyboardInterrupt):
        for report in reports:
            Failures(report.failures)
            if as_json:
                say(json.dumps(add_facts(report)))
            elif not quiet and (report.files or report.ok):
                say(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {_counts(report, dry_run=False)}")


def _summary(report: AddReport, dry_run: bool) -> Iterator[str]:
    changed = tuple(file for file in report.files if file.status != "unchanged")
    removed = [file for file in report.files if file.removed]
    if changed or removed:
        if dry_run:
            yield from shortened([f"{file.name}: {file.status}" for file in changed], "to store")
            yield from shortened([f"{file.source}: would be removed" for file in removed], "to remove")
        yield from add_details(report._replace(files=() if dry_run else changed))
        reasons = Counter(file.note for file in report.files if file.note)
        yield from (f"{counted(count, 'file')} {note}" for note, count in reasons.items())
    yield _counts(report, dry_run)
    if report.bytes_in and not dry_run:
        yield add_saving(report)


def _counts(report: AddReport, dry_run: bool) -> str:
    return add_counts(report, if_empty="No logs were collected", dry_run=dry_run)
