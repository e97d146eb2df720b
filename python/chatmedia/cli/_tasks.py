"""The commands `tasks`, `serve` and `batch`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .._common.arguments import printable
from .._common.extras import install_command
from .._common.failures import describe
from .._common.units import counted
from ._options import (
    PATH,
    allow_http_option,
    api_key_env_option,
    base_url_option,
    cache_option,
    force_option,
    helper_option,
    keep_metadata_option,
    model_option,
    profile_option,
    quiet_option,
    read_json,
    verbose_option,
)
from .terminal import Failures, ProgressBar, in_options, say, say_json, summarise, tally

if TYPE_CHECKING:
    from ..tasks import Batch, BatchEstimate, BatchReport, BatchRow

# The table has every error, so a long run does not print them all.
_ERRORS_SHOWN = 10
_KINDS_IN_WORDS = {"image": "images", "document": "PDF pages", "audio": "sound", "video": "video"}

_allow_private_option = click.option(
    "--allow-private", is_flag=True, help="Fetch URLs, even those whose address is not public."
)
_overflow_option = click.option(
    "--overflow",
    multiple=True,
    type=click.Choice(["convert", "upload"]),
    help="What to do with media that the model does not take as it is; repeatable.",
)


def _client_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that `tasks`, `serve` and `batch` share."""
    for option in (
        verbose_option,
        _allow_private_option,
        cache_option,
        keep_metadata_option,
        helper_option,
        _overflow_option,
        profile_option,
        allow_http_option,
        api_key_env_option,
        base_url_option,
    ):
        command = option(command)
    return command


@contextmanager
def _validating(request_file: Path) -> Iterator[None]:
    """Words the error of an invalid request in one line."""
    from pydantic import ValidationError

    from ..tasks import validation_message

    try:
        yield
    except ValidationError as error:
        raise ValueError(f"{request_file}: {validation_message(error)}") from None


@click.command()
@click.argument("file", metavar="REQUEST.json", type=PATH)
@model_option
@_client_options
def tasks(file: Path, model: str, **options: Any) -> None:
    """Answer the decide and extract tasks of a request, as JSON. - is standard input."""
    from ..tasks import TaskRequest, run_tasks

    with _validating(file):
        request = TaskRequest.model_validate(read_json(file))
    say_json(run_tasks(request, model, **options).model_dump(exclude_unset=True))


@click.command()
@click.option(
    "-m",
    "--model",
    "models",
    multiple=True,
    required=True,
    envvar="CHATMEDIA_MODEL",
    help="A model to offer; repeatable. The first is the default.",
)
@click.option(
    "--host", default="127.0.0.1", show_default=True, help="Any but loopback needs $CHATMEDIA_TOKEN."
)
@click.option(
    "--port", default=8000, show_default=True, type=click.IntRange(0, 65535), help="0 is any free one."
)
@click.option("--allow-urls", is_flag=True, help="Fetch the public URLs that requests name.")
@_client_options
def serve(
    models: tuple[str, ...], host: str, port: int, allow_urls: bool, allow_private: bool, **options: Any
) -> None:
    """Answer task requests over HTTP.

    The routes are POST /v1/tasks, /decide and /extract, which /openapi.json describes. If $CHATMEDIA_TOKEN is set,
    callers must send it as a bearer token.
    """
    from ..tasks import server

    settings = server.Settings(
        models=models,
        urls="all" if allow_private else "public" if allow_urls else "none",
        token=os.environ.get("CHATMEDIA_TOKEN", "").strip(),
        client_options=options,
    )
    with suppress(KeyboardInterrupt):
        server.serve(settings, host, port, lambda url: say(f"Listening on {url}", err=True))


@click.command()
@click.argument("request_file", metavar="REQUEST.json", type=PATH)
@click.argument(
    "paths",
    metavar="PATH...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, readable=False, path_type=Path),
)
@model_option
@click.option("-o", "--output", metavar="OUT", type=PATH, help="The table: a .csv or .jsonl file.")
@click.option(
    "--concurrency",
    default=8,
    show_default=True,
    type=click.IntRange(1, 1000),
    help="The most requests in flight.",
)
@click.option(
    "--rpm",
    type=click.FloatRange(0, min_open=True),
    help="The most requests in a minute.  [default: as many as the provider takes]",
)
@click.option(
    "--dry-run", is_flag=True, help="Send nothing; list refusals and conversions, and estimate the cost."
)
@_client_options
@force_option
@quiet_option
def batch(
    request_file: Path,
    paths: tuple[Path, ...],
    model: str,
    output: Path | None,
    concurrency: int,
    rpm: float | None,
    dry_run: bool,
    force: bool,
    quiet: bool,
    **options: Any,
) -> None:
    """Put one task request to each file, and write a table of the answers. Run it again to go on.

    Folders are searched to any depth, without hidden files, stores and linked folders. Files are converted if the
    model does not take them. The exit code is 1 if a file failed or would be refused.
    """
    from ..tasks import Batch

    is_table = output is not None and output.suffix.lower() in (".csv", ".jsonl")
    if not is_table and (output or not dry_run):
        raise click.UsageError("name the table with -o OUT.csv or -o OUT.jsonl")
    options["overflow"] += ("convert",)
    with _validating(request_file):
        job = Batch(read_json(request_file), paths, output, model=model, exclude=[request_file], **options)
    failures = Failures(job.failures)
    if dry_run:
        with ProgressBar("estimating", quiet=quiet, counts_files=True) as progress:
            estimate = job.estimate(progress=progress)
        summarise(estimate, _estimate_summary(estimate, model), as_json=False)
        failures.exit(ok=not any(file.refusal for file in estimate.files))
    try:
        report = _run(job, concurrency, rpm, force=force, quiet=quiet)
    finally:
        # The summary also says how far a run has come that was stopped.
        if job.report and not quiet:
            say(f"{output}: {_batch_summary(job.report)}", err=True)
    failures.exit(ok=report.ok)


def _run(job: Batch, concurrency: int, rpm: float | None, *, force: bool, quiet: bool) -> BatchReport:
    def show(row: BatchRow) -> None:
        assert job.report
        progress.label = f"{job.report.tokens:,} tokens, {job.report.failed:,} failed"
        if row["error"] and job.report.failed <= _ERRORS_SHOWN:
            say(f"Error: {row['file']}: {row['error']}", err=True)

    with ProgressBar("asking", quiet=quiet, counts_files=True) as progress:
        return job.run(
            concurrency=concurrency,
            rpm=rpm,
            overwrite=force,
            progress=progress,
            on_row=show,
            describe_error=lambda error: in_options(describe(error)),
        )


def _batch_summary(report: BatchReport) -> str:
    states = {
        "answered": report.answered,
        "kept from an earlier run": report.kept,
        "failed": report.failed,
        "not asked yet": report.not_asked,
    }
    summary = f"{counted(report.files, 'file')}, {tally(states)}; {report.tokens:,} tokens"
    return summary if report.ok else f"{summary}. The same command does the rest."


def _estimate_summary(estimate: BatchEstimate, model: str) -> Iterator[str]:
    for each in estimate.files:
        if each.refusal:
            yield f"{printable(each.file)}: refused: {in_options(each.refusal)}"
        elif each.conversion:
            yield f"{printable(each.file)}: converted to {each.conversion}"
    refused = sum(bool(each.refusal) for each in estimate.files)
    converted = sum(bool(each.conversion) for each in estimate.files)
    total, sent = counted(len(estimate.files) + estimate.kept, "file"), len(estimate.files) - refused
    earlier = f", {estimate.kept:,} answered already" if estimate.kept else ""
    yield f"{total}: {sent:,} to send ({converted:,} converted), {refused:,} refused{earlier}"
    if estimate.files:
        yield f"About {estimate.tokens:,} input tokens"
    if estimate.guessed:
        yield f"The tokens of {_kinds(estimate.guessed)} are a guess: no formula is known for {model}"
    if unmeasured := sum(bool(each.without_formula) for each in estimate.files):
        kinds = _kinds(estimate.without_formula)
        yield f"That leaves out {kinds} of unknown length, in {counted(unmeasured, 'request')}"
    if sent:
        yield _price_line(estimate, model)


def _kinds(kinds: frozenset[str]) -> str:
    *others, last = (words for kind, words in _KINDS_IN_WORDS.items() if kind in kinds)
    return f"{', '.join(others)} and {last}" if others else last


def _price_line(estimate: BatchEstimate, model: str) -> str:
    if not estimate.has_prices:
        return f"A price needs the extra data: {install_command('data')}"
    if (price := estimate.price) is None:
        return f"No price is known for {model}"
    amount = "Less than US$0.01" if price * 100 < 1 else f"About US${price:,.2f}"
    return f"{amount} for the input, at the list price; the answers cost extra"
