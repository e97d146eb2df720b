"""Times pack and unpack against the alternatives.

Pack is JSON bytes in memory to a document and blobs in an empty store. Unpack is the way back, every blob
verified. Each runs in a fresh process, and each round trip is compared with its input.
"""

import filecmp
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.measuring import Cost, in_fresh_process, measure
from harness.report import Row, figures
from harness.setting import Setting
from rivals.codec import Job
from rivals.packers import BASELINE, CONTESTANTS

STEPS = ("pack", "unpack")
Round = dict[str, Any]


def step(name: str, direction: str, source: str, folder: str) -> Cost:
    contestant, job = CONTESTANTS[name], Job(Path(source), Path(folder, "store"))
    codec = contestant.set_up(job)
    packed = Path(folder, "packed")
    work, path = (codec.pack, job.source) if direction == "pack" else (codec.unpack, packed)
    given = path if contestant.on_files else codec.parse(path.read_bytes())
    result, cost = measure(lambda: work(given))
    if direction == "pack":
        if contestant.on_files:
            result.rename(packed)
        else:
            packed.write_bytes(codec.dump(result))
    elif contestant.round_trips:
        if contestant.on_files:
            same = filecmp.cmp(result, job.source, shallow=False)
            result.unlink()
        else:
            same = codec.meaning(codec.dump(result)) == codec.meaning(job.source.read_bytes())
        if not same:
            sys.exit(f"{name} did not give back its input")
    return cost


def run_round(name: str, source: Path, folder: Path, warm: bool) -> Round:
    folder.mkdir()
    python, env = CONTESTANTS[name].python, CONTESTANTS[name].env
    if reshape := CONTESTANTS[name].reshape:
        original, source = source, source.with_stem(reshape.__name__)
        if not source.exists():
            in_fresh_process(reshape, original, source, python=python)
    costs = {
        way: in_fresh_process(
            step, name, way, source, folder, python=python, env=env, sync=way == "pack", warm=warm
        )
        for way in STEPS
    }
    files = [path for path in (folder / "store").rglob("*") if path.is_file()]
    stored = sum(path.stat().st_size for path in files)
    document = (folder / "packed").stat().st_size
    # Many files stay until the end: deleting them would slow the creation of the next ones.
    for path in [folder / "packed", *(files if len(files) < 3000 else ())]:
        path.unlink()
    return {**costs, "document": document, "store": stored}


def _row(name: str, results: dict[str, list[Round]]) -> Row:
    def pair(column: str, of: str = name) -> tuple[float, ...]:
        return tuple(figures(*(each[way] for each in results[of]))[column] for way in STEPS)

    last, has_size = results[name][-1], CONTESTANTS[name].round_trips
    times = zip(pair("Seconds", BASELINE), pair("Seconds"), strict=True) if BASELINE in results else ()
    return {
        "Contestant": name,
        "Pack / unpack s": pair("Seconds"),
        "Speed-up": tuple(base / own for base, own in times) or None,
        "CPU s": pair("CPU s"),
        "Peak MB": pair("Peak MB"),
        "Document MB": last["document"] / 1e6 if has_size else None,
        "With blobs MB": (last["document"] + last["store"]) / 1e6 if has_size else None,
    }


def run(setting: Setting) -> Iterator[Row]:
    # A peer's own interpreter imports this file too, and lacks chatmedia.
    from chatmedia._bench.workloads import WORKLOADS, generate

    missing = {name: CONTESTANTS[name].missing() for name in setting.contestants(CONTESTANTS)}
    yield from ({"Skipped": name, "Not found": ", ".join(what)} for name, what in missing.items() if what)
    if not (names := [name for name, what in missing.items() if not what]):
        sys.exit("No contestant can run.")
    for workload in setting.workloads(WORKLOADS):
        results: dict[str, list[Round]] = {name: [] for name in names}
        with setting.scratch() as folder:
            size = (source := folder / "input.json").write_bytes(generate(workload, setting.scale))
            for number, name in setting.turns(names, usual=5):
                results[name].append(run_round(name, source, folder / f"{name}-{number}", setting.warm))
        yield from ({"Workload": workload, "MB": size / 1e6, **_row(name, results)} for name in names)
