"""The public `mend`."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ... import _core
from ..._common.arguments import Readable, StrPath, check_path_or_file
from ..._common.compression import refuse_other_compression
from ..._common.progress import Progress, ProgressFunction
from ..._common.targets import check_file_target
from ..._common.units import counted
from ..._common.warning import warn
from .._arguments import StoreArgument, path_on_disk, store_getter
from .._sources import open_log
from ._reports import Finding, MendReport

# The modules that plan and convert are imported on use, so that `read` does not pay for them.
if TYPE_CHECKING:
    from ...providers._profiles import ProfileOptions
    from ...snapshots import Snapshot
    from ._faults import Fix
    from ._plan import Plan

_BLOCK = 4 << 20


def mend(
    source: StrPath | Readable | Snapshot,
    model: str,
    output: StrPath | None = None,
    *,
    store: StoreArgument = None,
    profile: ProfileOptions | None = None,
    overwrite: bool = False,
    progress: ProgressFunction | None = None,
) -> MendReport:
    """Finds the attachments of a log that a model would refuse, and writes a copy that can be resumed.

    Each sub-agent, and each request of a log of requests, counts by itself. Files of types that the gate does not
    know, such as CSV, count only by their size. A request that is too large is brought down to 90% of the cap. Its
    newest attachment stays whole if it takes at most half of that, and other new ones do while the older images keep
    400 kB of base64 each. Below about 60 kB each, the oldest get a note instead. The output of a computer call has
    to be an image, so it gets one white pixel in place of a note.

    The copy is UTF-8 with its media inline, and a sound log is copied unchanged. The tool's own copies of a mended
    attachment are mended too, as is a faulty file in a rewound or compacted message. In a paginated Codex rollout,
    spaces keep each line at its length, since other files hold byte offsets into it. No signature is edited. Thinking
    after the first mended block is removed only if the profile has `binds_thinking`.

    The other files of a Codex thread are counted first, and only the given file changes. To lose older attachments
    instead, mend the earlier file, for a fork's parent with a lower cap in `profile`. The report's `obstacles` name
    any file that needs mending too, and a warning says if one was not found.

    Memory grows by a few kilobytes for each record. A single JSON document is held whole, without its media.

    Args:
        source: A path, a binary file or "archive:NAME", with a log of Claude Code or Codex or a list of messages.
            It is never changed.
        model: The model whose caps apply. Nothing is sent to it.
        output: The copy, which only you can read. It is compressed if its name ends with ".zst" or ".gz".
            Without it, the faults are only reported.
        store: The store of a packed or archived log, or a function that opens it when it is needed.
        profile: Overrides what is known of the model.
        overwrite: Whether to replace an `output` that exists.
        progress: Gets the bytes of the faulty attachments that are done, and their total.

    Raises:
        ValueError: The log is of another format or has changed meanwhile, or the copy failed its check.
        FileExistsError: `output` exists, and `overwrite` is not set.
        shutil.SameFileError: `output` is the log itself.
    """
    from tempfile import TemporaryDirectory

    from ...providers._hosts import parse_model
    from ...providers._profiles import profile_of
    from ...snapshots import Snapshot
    from ._compression import compressed_for
    from ._faults import Judge
    from ._plan import Plan
    from ._source import not_a_log, open_plain, reader_for
    from ._survey import Survey

    judge = Judge(model, profile_of(*parse_model(model), profile))
    if isinstance(source, Snapshot):
        raise not_a_log(source.id)
    check_path_or_file(source, "source", "read")
    path, target = path_on_disk(source), None if output is None else Path(output)
    if path:
        refuse_other_compression(path)
    if target:
        _check_target(target, path or source, overwrite)
    state = _state_of(path)
    log = open_plain(source, store_getter(store))
    plan = Plan(Survey(log, reader_for(log)), judge)
    # Two files of a thread may both have faults, and one of them has to be mended first.
    written = None if plan.obstacles or (plan.elsewhere and not plan.fixes) else target
    if written:
        # The copy is made beside the result, since the system's temporary folder may be too small for a log.
        with TemporaryDirectory(prefix=".chatmedia-", dir=written.absolute().parent) as name:
            mended = _checked_copy(plan, Path(name), progress)
            if _state_of(path) != state:
                raise ValueError(
                    f"{source} has changed meanwhile; quit the program that writes it, and try again"
                )
            with mended.open("rb") as copy:
                _core.write_file(
                    written, compressed_for(written, iter(lambda: copy.read(_BLOCK), b"")), overwrite
                )
    _warn(plan)
    return _report(plan, written)


def _check_target(target: Path, source: object, overwrite: bool) -> None:
    from shutil import SameFileError

    if _is_same_file(target, source):
        raise SameFileError(f"{target} is the log itself, which mend never changes; name another file")
    check_file_target(target, overwrite)
    if not target.absolute().parent.is_dir():
        raise ValueError(f"{target.parent} is not a folder; make it first")


def _is_same_file(target: Path, source: object) -> bool:
    with suppress(OSError):
        if isinstance(source, Path):
            return target.samefile(source)
        if hasattr(source, "fileno"):
            return os.path.samestat(os.fstat(source.fileno()), target.stat())
    return False


def _state_of(path: Path | None) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path and path.is_file() else None


def _checked_copy(plan: Plan, folder: Path, progress: ProgressFunction | None) -> Path:
    from ._check import defect_of
    from ._source import plain_log
    from ._writer import Writer

    writer, path = Writer(plan, folder), folder / "mended"
    writer.make_images(Progress(progress, sum(place.content.size for place in plan.fixes)).advance)
    with path.open("wb") as file:
        file.writelines(writer.chunks())
    log = plan.survey.log
    if defect := defect_of(plain_log(log.name, open_log(path).file, log.get_store, log.address), plan):
        raise ValueError(
            f"{plan.survey.log.name} was not mended, since the result failed its check: {defect}; "
            "without an output, mend lists the lines to edit by hand"
        )
    return path


def _report(plan: Plan, written: Path | None) -> MendReport:
    survey = plan.survey
    copies: dict[Fix, set[int]] = {}
    for copy, shared in plan.copies.items():
        copies.setdefault(shared, set()).add(copy.line)
    findings = (
        Finding(
            line=place.line,
            conversation=request.conversation,
            name=place.slot.name,
            mime_type=place.content.mime_type,
            fault=fix.fault,
            cause=fix.cause,
            remedy=fix.remedy,
            copies=tuple(sorted(copies.get(fix, ()))),
        )
        for request in survey.requests
        for place in request.places
        if (fix := plan.fixes.get(place))
    )
    flaws = (
        Finding(
            line=flaw.line,
            conversation=request.conversation,
            name=None,
            mime_type=None,
            fault=flaw.fault,
            cause=flaw.cause,
            remedy="correct",
            copies=(),
        )
        for request in survey.requests
        for flaw in request.flaws
    )
    return MendReport(
        format=survey.format,
        model=plan.judge.model_name,
        output=written,
        attachments=sum(place.use == "sent" for place in survey.places),
        not_sent=sum(place.use == "unsent" for place in survey.places),
        findings=tuple(sorted((*findings, *flaws), key=lambda finding: finding.line)),
        thinking_removed=len(plan.stale_thinking),
        keeps_lengths=survey.keeps_lengths,
        skipped_lines=tuple(sorted(survey.log.skipped)),
        obstacles=(*plan.obstacles, *plan.elsewhere),
    )


def _warn(plan: Plan) -> None:
    if skipped := sorted(plan.survey.log.skipped):
        lines = ", ".join(map(str, skipped[:5]))
        warn(f"{counted(len(skipped), 'line')} left unchecked as damaged or unknown, such as {lines}")
    for gap in plan.survey.gaps:
        warn(f"a part of the thread is neither checked nor counted: {gap.strip('[]')}")
