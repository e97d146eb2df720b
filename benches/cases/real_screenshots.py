"""Measures `compact --media` on real screenshots against `zstd -19`, and how long a picture then takes to read."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median

from chatmedia import FileStore
from harness.commands import Job
from harness.report import Row, figures
from harness.setting import Setting
from inputs.real import real_screenshots, screenshot_logs
from rivals.archivers import ADD, COMPACT, CONTESTANTS

ROWS = {
    "tar-19": CONTESTANTS["tar-19"],
    "chatmedia": CONTESTANTS["chatmedia"],
    "compact --media": replace(CONTESTANTS["chatmedia"], set_up=ADD, add=f"{COMPACT} --media"),
}


def run(setting: Setting) -> Iterator[Row]:
    pictures = real_screenshots(setting)
    with setting.scratch() as folder:
        logs = screenshot_logs(pictures, folder / "logs")
        jobs = {name: Job(logs, folder / str(number)) for number, name in enumerate(ROWS)}
        rounds = {name: contestant.run(jobs[name]) for name, contestant in ROWS.items()}
        for name, each in rounds.items():
            size, share = each["size"] / 1e6, each["size"] / rounds["tar-19"]["size"]
            yield {"Contestant": name, "Stored MB": size, "Of zstd -19": share, **figures(each)}
        compacted = jobs["compact --media"]
        yield {"Job": "a second compact --media", **figures(compacted.run(f"{COMPACT} --media"))}
        yield {"Job": "check", **figures(compacted.run("chatmedia check"))}
        # A small picture stays in the text, and has no file.
        if seconds := [read_time(compacted.store, path) for path in compacted.store.glob("media/*")]:
            yield {"Pictures read": len(seconds), "Median s": median(seconds), "Slowest s": max(seconds)}


def read_time(store: Path, file: Path) -> float:
    """Times the read of one picture from a store that has just been opened, and so has kept none in memory."""
    opened, ref = FileStore(store), file.name.partition(".")[0]
    start = time.perf_counter()
    opened.get(ref).read()
    return time.perf_counter() - start
