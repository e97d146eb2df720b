"""Times pack and unpack against the alternatives, and prints Markdown tables.

Pack is JSON bytes in memory to a document and blobs in an empty store. Unpack is the way back, every blob
verified. Each runs in a fresh process, and each round trip is compared with its input.
"""

import argparse
import filecmp
import json
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from codec import Job
from contestants import BASELINE, CONTESTANTS
from measuring import Cost, in_fresh_process, machine, measure, megabytes, positive, print_table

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


def run_round(name: str, source: Path, folder: Path) -> Round:
    folder.mkdir()
    python, env = CONTESTANTS[name].python, CONTESTANTS[name].env
    if reshape := CONTESTANTS[name].reshape:
        original, source = source, source.with_stem(reshape.__name__)
        if not source.exists():
            in_fresh_process(reshape, original, source, python=python)
    costs = {
        way: in_fresh_process(step, name, way, source, folder, python=python, env=env, sync=way == "pack")
        for way in STEPS
    }
    files = [path for path in (folder / "store").rglob("*") if path.is_file()]
    stored = sum(path.stat().st_size for path in files)
    document = (folder / "packed").stat().st_size
    # Many files stay until the end: deleting them would slow the creation of the next ones.
    for path in [folder / "packed", *(files if len(files) < 3000 else ())]:
        path.unlink()
    return {**costs, "document": document, "store": stored}


def run_workload(data: bytes, names: list[str], rounds: int) -> dict[str, list[Round]]:
    results: dict[str, list[Round]] = {name: [] for name in names}
    with TemporaryDirectory(prefix="chatmedia-bench-") as folder:
        source = Path(folder, "input.json")
        source.write_bytes(data)
        for number in range(rounds):
            # Each round starts with another contestant, so that none always goes first.
            first = number * len(names) // rounds
            for name in names[first:] + names[:first]:
                results[name].append(run_round(name, source, Path(folder, f"{name}-{number}")))
    return results


def row(name: str, results: dict[str, list[Round]]) -> list[str]:
    def medians(quantity: str, of: str = name) -> list[float]:
        return [median(each[way][quantity] for each in results[of]) for way in STEPS]

    contestant, last = CONTESTANTS[name], results[name][-1]
    pairs = zip(medians("wall", BASELINE), medians("wall"), strict=True) if BASELINE in results else ()
    document, total = f"{last['document'] / 1e6:,.3f}", megabytes(last["document"] + last["store"])
    return [
        contestant.label,
        " / ".join(f"{seconds:.3f}" for seconds in medians("wall")),
        " / ".join(f"{base / own:.1f}x" for base, own in pairs) or "-",
        " / ".join(f"{seconds:.3f}" for seconds in medians("cpu")),
        " / ".join(f"{size / 1e6:,.0f}" for size in medians("peak")),
        *([document, total] if contestant.round_trips else ["-", "-"]),
    ]


def main() -> None:
    # Not at the top: a contestant's own interpreter imports this file and may lack chatmedia.
    from chatmedia._bench.workloads import WORKLOADS, generate

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive(int), default=5)
    parser.add_argument("--scale", type=positive(float), default=1.0, help="multiplies each workload's size")
    parser.add_argument("--workload", nargs="+", action="extend", choices=WORKLOADS, help="default: all")
    parser.add_argument("--contestant", nargs="+", action="extend", choices=CONTESTANTS, help="default: all")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every round's figures here")
    options = parser.parse_args()
    if options.json and not options.json.parent.is_dir():
        parser.error(f"{options.json.parent} is not a folder")

    missing = {name: CONTESTANTS[name].missing() for name in options.contestant or CONTESTANTS}
    skipped = {name: absent for name, absent in missing.items() if absent}
    names = [name for name in missing if name not in skipped]
    print(f"{machine()}. Scale {options.scale:g}, median of {options.rounds}; pairs are pack / unpack.")
    print("Peak memory includes the input and the result, where they are in memory.")
    for name, absent in skipped.items():
        print(f"Skipped {name}: {', '.join(absent)} not found.")
    if not names:
        sys.exit("No contestant can run.")

    record = {"machine": machine(), "scale": options.scale, "skipped": skipped, "workloads": {}}
    header = ["Contestant", "Wall s", "Speed-up", "CPU s", "Peak MB", "Document MB", "With blobs MB"]
    for workload in options.workload or WORKLOADS:
        data = generate(workload, options.scale)
        print(f"\n### {workload}, {megabytes(len(data))} MB", flush=True)
        results = run_workload(data, names, options.rounds)
        print_table(header, [row(name, results) for name in names])
        record["workloads"][workload] = {"bytes": len(data), "rounds": results}
        if options.json:
            options.json.write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    main()
