"""Times `archive add` against zstd and others, and judges its size and time by the targets."""

import sys
from collections.abc import Iterator, Mapping

from harness.commands import Job
from harness.report import Row, figures
from harness.setting import Setting
from inputs.logs import SCREENSHOT_SIDE, fork_screenshots, prepare
from inputs.samples import image
from rivals.archivers import CONTESTANTS, Round

USUAL_CONTESTANTS = ["chatmedia", "zstd", "floor", "python"]
# The most that `add` may take, as multiples of the size and the time of `zstd -3 --long -T0`.
TARGETS = {
    "requests": (0.5, 0.5),
    "rotated": (1 / 15, None),
    "unique": (1.1, 1.0),
    "forks": (None, 0.4),
    "photos": (1.1, 0.5),
    "agent-log": (1.1, 0.7),
    "thumbnails": (1.1, 0.7),
}


def _race(workload: str, names: list[str], setting: Setting) -> dict[str, Row]:
    source = prepare(workload, setting.data, setting.scale)
    names = [name for name in names if source.is_dir() or not CONTESTANTS[name].needs_many_files]
    rounds: dict[str, list[Round]] = {name: [] for name in names}
    # The stores stay until the end: deleting one would slow the writing of the next.
    with setting.scratch() as folder:
        for number, name in setting.turns(names):
            if number == 0 or not CONTESTANTS[name].slow:
                job = Job(source, folder / f"{name}-{number}", one_by_one=workload == "rotated")
                rounds[name].append(CONTESTANTS[name].run(job))
    common = {"Workload": workload, "MB": Job(source, folder).input_size() / 1e6}
    return {
        name: {**common, "Contestant": name, "Stored MB": each[-1]["size"] / 1e6, **figures(*each)}
        for name, each in rounds.items()
    }


def _ratio(subject: str, ratio: float, limit: float | None) -> Row:
    return {"Target": subject, "Ratio": ratio, "At most": limit, "Met": limit and ratio <= limit}


def verdicts(workload: str, rows: Mapping[str, Row]) -> Iterator[Row]:
    size, wall = ({name: row[column] for name, row in rows.items()} for column in ("Stored MB", "Seconds"))
    size_limit, time_limit = TARGETS[workload]
    if {"chatmedia", "zstd"} <= rows.keys():
        yield _ratio(f"{workload}: size against zstd -3", size["chatmedia"] / size["zstd"], size_limit)
        start = wall.get("python", 0) if workload == "unique" else 0
        subject = f"{workload}: time beyond Python's start" if start else f"{workload}: time"
        yield _ratio(f"{subject} against zstd -3", (wall["chatmedia"] - start) / wall["zstd"], time_limit)
    if {"compact", "zstd-19"} <= rows.keys():
        ratio, limit = size["compact"] / size["zstd-19"], 1 if workload == "requests" else None
        yield _ratio(f"{workload}: size after `compact` against zstd -19", ratio, limit)


def run(setting: Setting) -> Iterator[Row]:
    names = setting.contestants(CONTESTANTS, USUAL_CONTESTANTS)
    for name in names:
        if not CONTESTANTS[name].installed():
            sys.exit(f"{CONTESTANTS[name].program} was not found; install it, or choose other contestants.")
    for workload in setting.workloads(TARGETS):
        rows = _race(workload, names, setting)
        yield from rows.values()
        yield from verdicts(workload, rows)
        if workload == "forks" and "chatmedia" in rows:
            distinct = fork_screenshots(setting.scale)[1] * len(image(0, SCREENSHOT_SIDE)) / 1e6
            yield _ratio(
                "forks: size against its different screenshots",
                rows["chatmedia"]["Stored MB"] / distinct,
                1.05,
            )
