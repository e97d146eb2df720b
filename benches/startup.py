"""Times what a short program pays for chatmedia. Exits with 1 if the target is missed."""

import argparse
import json
import subprocess
import sys
import timeit
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from chatmedia import FileStore
from measuring import machine, measure, positive, print_table

TARGET_MS = 50
# The message holds one small PNG payload, so that the pack writes a blob and a pin.
PACK = """import sys, chatmedia
chatmedia.FileStore(sys.argv[1], durable={}).pack(b'{{"data":"iVBORw0KGgoA' + b'QUJD' * 2500 + b'"}}')"""
BARE = "bare Python"
PROGRAMS = {
    BARE: "pass",
    "`import chatmedia`": "import chatmedia",
    "import, new store, first pack": PACK.format(False),
    "the same, durable (the default)": PACK.format(True),
}


def start_ms(code: str, store: Path) -> float:
    return measure(lambda: subprocess.run([sys.executable, "-c", code, store], check=True))[1]["wall"] * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive(int), default=21)
    rounds = parser.parse_args().rounds
    samples: dict[str, list[float]] = {name: [] for name in PROGRAMS}
    message = json.dumps({"role": "user", "content": 'A "café" on line 12.\n' * 345}).encode()
    with TemporaryDirectory(prefix="chatmedia-bench-") as folder:
        for number in range(rounds):
            for index, (name, code) in enumerate(PROGRAMS.items()):
                samples[name].append(start_ms(code, Path(folder, f"{number}-{index}")))
        store = FileStore(Path(folder, "text"))
        per_pack = median(timeit.repeat(lambda: store.pack(message), number=200, repeat=rounds)) / 200

    times = {name: median(each) for name, each in samples.items()}
    extra = {name: ms - times[BARE] for name, ms in times.items()}
    print(f"{machine()}. Median of {rounds}.")
    print_table(
        ["Program", "Wall ms", "More than bare", f"Under {TARGET_MS} ms more"],
        [
            [name, f"{times[name]:.1f}", f"{ms:.1f}", "yes" if ms < TARGET_MS else "NO"]
            for name, ms in extra.items()
        ],
    )
    print(f"\nPacking a text message of {len(message) / 1e3:.0f} KB takes {per_pack * 1e6:.1f} µs.")
    sys.exit(max(extra.values()) >= TARGET_MS)


if __name__ == "__main__":
    main()
