"""A batch that writes a table, and goes on where an earlier run stopped."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any, Unpack

from ..._common.arguments import StrPath, printable
from ..._common.failures import FailureLog, describe
from ..._common.progress import Progress, ProgressFunction
from ..._common.signals import postponing_signals
from ..._common.targets import exists_error, write_private
from ...chat import ClientOptions
from ...messages import Usage
from ...providers._prices import has_prices, price
from .._request import TaskRequest
from .._response import TaskResponse
from ._files import files_in
from ._forecast import forecast
from ._journal import Journal, journal_path, open_journal
from ._reports import BatchEstimate, BatchReport, BatchRow, FileEstimate
from ._runner import Outcome, Runner, batch_request
from ._table import Csv, JsonLines

# Like the address and the profile, these options change an answer.
_OPTIONS_OF_ANSWERS = ("system", "max_tokens", "temperature", "extra_body")


class Batch:
    """One request, the files to put it to, and the table of their answers.

    The answers are also kept in `TABLE.progress`, so that a later run asks only for what is missing.

    They are found by each file's name and content, so a folder may move. Another request, model, `base_url`,
    `profile`, `system`, `max_tokens`, `temperature`, `extra_body`, `helper` or `keep_metadata` needs new answers. The
    table has the files that the latest run named, and only its owner can read it.

    A CSV table is UTF-8 with a byte order mark and commas. It has a column for each decision, each key of an
    extraction and each probability, such as `paid.p(yes)`. Lists and nested objects are JSON text, control characters
    are escaped, and a text is cut after 32,000 characters. A line of JSON Lines is a `BatchRow`. The tokens include
    those of invalid answers.

    Args:
        request: As for `run_tasks`, but it needs no `model` and no `context`.
        paths: Files and folders, or one of them. Folders are searched to any depth, without hidden files.
        table: A `.csv` or `.jsonl` file. Only `estimate` works without one.
        exclude: Files to leave out.
        allow_private: Also fetch the request's URLs whose address is not public.
        options: The options of `ChatClient`. `overflow` is "convert" by default.

    Attributes:
        files: The files that were found, in the order of the table.
        failures: A message for each folder that could not be searched.
        report: What the latest `run` has done so far, also if it has raised. It is None until that has its table.

    Raises:
        pydantic.ValidationError: The request is not of the format.
        ValueError: There are no files, or the table has another suffix.
    """

    def __init__(
        self,
        request: TaskRequest | Mapping[str, Any],
        paths: Iterable[StrPath] | StrPath,
        table: StrPath | None = None,
        *,
        model: str,
        exclude: Iterable[StrPath] = (),
        allow_private: bool = False,
        **options: Unpack[ClientOptions],
    ) -> None:
        self._table = None if table is None else Path(table)
        if self._table and self._table.suffix.lower() not in (".csv", ".jsonl"):
            raise ValueError(f"{table} cannot be a table; give a name that ends in .csv or .jsonl")
        self._request, self._model, self._allow_private = batch_request(request), model, allow_private
        self._options: dict[str, Any] = dict(options)
        listed = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
        excluded = [*map(Path, exclude), *filter(None, [self._table])]
        failures = FailureLog()
        self.files: tuple[Path, ...] = tuple(files_in(listed, excluded, failures.add))
        self.failures: tuple[str, ...] = tuple(failures.messages)
        self.report: BatchReport | None = None
        if not self.files:
            raise ValueError(
                "; ".join([f"there are no files in {', '.join(map(str, listed))}", *self.failures])
            )

    def estimate(self, *, progress: ProgressFunction | None = None) -> BatchEstimate:
        """Says what `run` would refuse, convert and spend. It sends nothing to the model, and needs no key.

        Four characters count as a token, and media counts by the providers' formulas at their default detail. The
        price is the list price of the input, without caching, whatever the `base_url`.

        Args:
            progress: Gets the number of files that are done, and their total.
        """
        runner = self._runner(api_key="unused", allow_http=True)
        pending = list(self.files)
        if self._table and journal_path(self._table).exists():
            with open_journal(journal_path(self._table), self._job(runner)) as journal:
                pending = [file for file in pending if not journal.answer(file)]
        done, estimates = Progress(progress, len(pending)), []
        done.show(0)
        for file in pending:
            estimates.append(forecast(runner, file))
            done.advance(1)
        is_priced = has_prices()
        files = tuple(map(self._priced, estimates) if is_priced else estimates)
        return BatchEstimate(files=files, kept=len(self.files) - len(pending), has_prices=is_priced)

    def _priced(self, file: FileEstimate) -> FileEstimate:
        if file.refusal:
            return file
        usage = Usage(input_tokens=file.tokens, requests=1)
        return replace(file, price=price(self._model, usage, audio_tokens=file.audio_tokens))

    def run(
        self,
        *,
        concurrency: int = 8,
        rpm: float | None = None,
        overwrite: bool = False,
        progress: ProgressFunction | None = None,
        on_row: Callable[[BatchRow], object] | None = None,
        describe_error: Callable[[Exception], str] | None = None,
    ) -> BatchReport:
        """Asks for each answer that is missing, and writes its row at once. A file that fails gets a row too.

        Args:
            concurrency: The most requests in flight.
            rpm: The most requests in a minute. A lower limit of the provider is found without it.
            overwrite: Whether to replace a table that has been edited, or that answers another request.
            progress: Gets the number of files that are done, and the total that this run asks for.
            on_row: Gets each new row, once it is written.
            describe_error: Gives the text of a row's `error`, which is by default the error's message.

        Raises:
            FileExistsError: The table is not this batch's, and `overwrite` is not set.
            ProviderError: No request can succeed, as in `run_batch`.
        """
        if not (path := self._table):
            raise ValueError("the batch has no table to write; give it one, or use run_batch")
        self.report, runner = None, self._runner()
        if os.path.lexists(path) and not overwrite and not journal_path(path).exists():
            raise exists_error(path)
        with open_journal(journal_path(path), self._job(runner)) as journal:
            if path.is_file() and not overwrite and (obstacle := journal.obstacle(path)):
                raise exists_error(path, obstacle, "another table")
            form = Csv(self._request._by_name()) if path.suffix.lower() == ".csv" else JsonLines()
            lines = {file: form.line(row) for file in self.files if (row := _earlier_row(journal, file))}
            pending = [file for file in self.files if file not in lines]
            outcomes = runner.run(pending, concurrency, rpm)
            self._write_table(path, form.header, lines, journal)
            self.report = BatchReport(files=len(self.files), kept=len(lines), answered=0, failed=0, tokens=0)
            done = Progress(progress, len(pending))
            done.show(0)
            with closing(outcomes), path.open("a", encoding="utf-8", newline="") as table:
                for outcome in outcomes:
                    with postponing_signals():
                        row = _row_of(outcome, describe_error or describe)
                        line = lines[outcome.source] = form.line(row)
                        if outcome.sha256:
                            journal.add_answer(outcome.source, outcome.sha256, row)
                        journal.add_lines([line])
                        table.write(line)
                        table.flush()
                        self.report = _counting(row, self.report)
                    if on_row:
                        on_row(row)
                    done.advance(1)
            self._write_table(path, form.header, lines, journal)
        return self.report

    def _runner(self, **overrides: object) -> Runner:
        return Runner(self._request, self._model, self._allow_private, self._options | overrides)

    def _job(self, runner: Runner) -> str:
        """Hashes all that decides a file's answer. Journals store the result, so its input must not change."""
        options = self._options
        media = {place: each.sha256 for place, each in runner.media.items()}
        request = self._request.model_dump(exclude_defaults=True)
        facts = [request, self._model, options.get("base_url"), options.get("profile"), media]
        facts += ([name, options[name]] for name in _OPTIONS_OF_ANSWERS if options.get(name) is not None)
        if options.get("keep_metadata"):
            facts.append(["keep_metadata", True])
        if helper := runner.tasks.client._helper:
            facts.append(["helper", helper.name])
        return hashlib.sha256(json.dumps(facts, sort_keys=True, default=_as_json).encode()).hexdigest()

    def _write_table(self, path: Path, header: str, lines: Mapping[Path, str], journal: Journal) -> None:
        """Writes the rows so far, in the order of the files."""
        ordered = [lines[file] for file in self.files if file in lines]
        journal.add_lines(chain([header], ordered))
        write_private(path, chain([header], ordered), overwrite=True)


def _as_json(value: Any) -> object:
    """Gives a stable form to the mappings, sets and paths that a profile may hold."""
    if isinstance(value, Mapping):
        return dict(value)
    return sorted(value) if isinstance(value, Iterable) else str(value)


def _earlier_row(journal: Journal, file: Path) -> BatchRow | None:
    if row := journal.answer(file):
        # The file's folder may have moved since.
        row["file"] = printable(file)
        # A journal of version 0.2 has no losses.
        row.setdefault("losses", [])
    return row


def _row_of(outcome: Outcome[Path], describe_error: Callable[[Exception], str]) -> BatchRow:
    row = BatchRow(
        file=printable(outcome.source),
        results=None,
        input_tokens=outcome.usage.input_tokens,
        output_tokens=outcome.usage.output_tokens,
        model=None,
        error=None,
        losses=[],
    )
    if isinstance(result := outcome.result, TaskResponse):
        row["results"], row["model"] = result.results, result.model
        row["losses"] = list(map(asdict, result.losses))
    else:
        row["error"] = describe_error(result).encode(errors="backslashreplace").decode()
    return row


def _counting(row: BatchRow, report: BatchReport) -> BatchReport:
    tokens = report.tokens + row["input_tokens"] + row["output_tokens"]
    if row["error"] is None:
        return replace(report, answered=report.answered + 1, tokens=tokens)
    return replace(report, failed=report.failed + 1, tokens=tokens)
