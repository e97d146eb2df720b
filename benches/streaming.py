"""Checks that pack_file and unpack_file take bounded memory on huge files and linear time on awkward ones.

At full scale it needs about 12 GB in the temporary folder, and 6 GB of memory. Exits with 1 if a check fails.
"""

import argparse
import shutil
import sys
from base64 import b64encode
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

from chatmedia import FileStore
from measuring import Cost, file_hash, in_fresh_process, machine, measure, megabytes, positive, print_table

MEMORY_LIMIT = 256e6
GROWTH = 4
# Quadratic time would multiply the time per byte by GROWTH; half of that leaves room for noise.
SLOWDOWN_LIMIT = GROWTH / 2
PNG = b"\x89PNG\r\n\x1a\n"

Pieces = Callable[[Random], Iterator[bytes]]


def _image(random: Random) -> bytes:
    data = b64encode(PNG + random.randbytes(random.randint(150_000, 450_000)))
    return b'{"type":"image","source":{"type":"base64","media_type":"image/png","data":"%b"}}' % data


def log(random: Random) -> Iterator[bytes]:
    """Requests that each add a screenshot to the last nine."""
    images: list[bytes] = []
    while True:
        images = [*images[-9:], _image(random)]
        yield b'{"messages":[{"role":"user","content":[%b]}]}\n' % b",".join(images)


def line(random: Random) -> Iterator[bytes]:
    while True:
        yield _image(random) + b","


def cycle(random: Random) -> Iterator[bytes]:
    """Far more different images than any cache holds, again and again."""
    images = [_image(random) + b"\n" for _ in range(2500)]
    while True:
        yield from images


def payload(random: Random) -> Iterator[bytes]:
    # Whole groups of three bytes, so that no padding ends the run.
    yield b64encode(PNG + b"\0")
    while True:
        yield b64encode(random.randbytes(3 << 16))


def just_under(random: Random) -> Iterator[bytes]:
    while True:
        yield b'"%b",' % b64encode(random.randbytes(1536))[:2047]


def around(random: Random) -> Iterator[bytes]:
    # Few distinct payloads, so that this times the scan and not the creation of files.
    runs = [b'"%b",' % b64encode(random.randbytes(1545))[:size] for size in range(2040, 2057)]
    while True:
        yield random.choice(runs)


def near_twins(random: Random) -> Iterator[bytes]:
    original = PNG + random.randbytes(100_000)
    for number in count():
        content = bytearray(original)
        content[random.randrange(len(PNG), len(content))] ^= number % 255 + 1
        yield b'"%b",' % b64encode(content)


def prefixes(_: Random) -> Iterator[bytes]:
    while True:
        yield b"chatmedia+" * 1000


# The pieces, the size, and what stands before and after them.
HUGE = {
    "log": (log, 5e9, (b"", b"")),
    "log that cycles through 1 GB": (cycle, 3e9, (b"", b"")),
    "one line": (line, 1e9, (b"[", b"null]")),
    "one payload": (payload, 1e9, (b'{"data":"', b'"}')),
}
AWKWARD = {
    "runs just under the threshold": just_under,
    "runs around the threshold": around,
    "payloads that differ in one byte": near_twins,
    "nothing but `chatmedia+`": prefixes,
}


def step(method: str, store: str, source: str, target: str) -> Cost:
    return measure(lambda: getattr(FileStore(store, durable=False), method)(source, target))[1]


def in_memory(method: str, store: str, source: str) -> Cost:
    data = Path(source).read_bytes()
    options = {"max_size": 1 << 40} if method == "unpack" else {}
    return measure(lambda: getattr(FileStore(store, durable=False), method)(data, **options))[1]


def round_trip(
    pieces: Pieces, size: float, ends: tuple[bytes, bytes] = (b"", b""), compare: bool = False
) -> tuple[int, list[Cost]]:
    """Returns the input's size and the costs of pack and unpack. `compare` adds both in memory, and a copy."""
    with TemporaryDirectory(prefix="chatmedia-bench-") as folder:
        store, source, packed, back = (Path(folder, name) for name in ("store", "source", "packed", "back"))
        with source.open("wb") as file:
            written = file.write(ends[0])
            for piece in pieces(Random(0)):
                written += file.write(piece)
                if written >= size:
                    break
            written += file.write(ends[1])
        expected = file_hash(source)
        pack = in_fresh_process(step, "pack_file", store, source, packed)
        unpack = in_fresh_process(step, "unpack_file", store, packed, back)
        if file_hash(back) != expected:
            sys.exit(f"{pieces.__name__} did not come back unchanged")
        costs = [pack, unpack]
        if compare:
            back.unlink()
            costs.append(in_fresh_process(in_memory, "pack", Path(folder, "other"), source))
            costs.append(in_fresh_process(in_memory, "unpack", store, packed))
            costs.append(measure(lambda: shutil.copyfile(source, back))[1])
    return written, costs


def time_per_byte(pieces: Pieces, size: float) -> tuple[list[float], int]:
    """Returns the median nanoseconds per byte of pack and unpack, and the highest peak memory."""
    trips = [round_trip(pieces, size) for _ in range(3)]
    times = [median(costs[way]["wall"] / written * 1e9 for written, costs in trips) for way in (0, 1)]
    return times, max(cost["peak"] for _, costs in trips for cost in costs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=positive(float), default=1.0, help="multiplies every size")
    scale = parser.parse_args().scale
    print(f"{machine()}. Scale {scale:g}, durable=False; pairs are pack / unpack.", flush=True)

    huge = []
    for name, (pieces, size, ends) in HUGE.items():
        written, (*both, copy) = round_trip(pieces, size * scale, ends, compare=True)
        costs, unstreamed = both[:2], " / ".join(f"{cost['wall']:.2f}" for cost in both[2:])
        times = " / ".join(f"{cost['wall']:.2f}" for cost in costs)
        peaks = " / ".join(megabytes(cost["peak"]) for cost in costs)
        bounded = all(cost["peak"] < MEMORY_LIMIT for cost in costs)
        huge.append(
            [
                name,
                megabytes(written),
                times,
                unstreamed,
                f"{copy['wall']:.2f}",
                peaks,
                "yes" if bounded else "NO",
            ]
        )
    print_table(
        ["Input", "MB", "Wall s", "In memory s", "Copy s", "Peak MB", f"Under {MEMORY_LIMIT / 1e6:.0f} MB"],
        huge,
    )

    awkward = []
    sizes = [50e6 * scale, 50e6 * scale * GROWTH]
    for name, pieces in AWKWARD.items():
        (small, _), (large, peak) = (time_per_byte(pieces, size) for size in sizes)
        slowdowns = [after / before for before, after in zip(small, large, strict=True)]
        pairs = [" / ".join(f"{value:.2f}" for value in pair) for pair in (small, large, slowdowns)]
        passed = max(slowdowns) < SLOWDOWN_LIMIT and peak < MEMORY_LIMIT
        awkward.append([name, *pairs, megabytes(peak), "yes" if passed else "NO"])
    columns = [f"ns/byte at {megabytes(size)} MB" for size in sizes]
    print_table(["Input", *columns, "Ratio", "Peak MB", "Linear, bounded"], awkward)
    sys.exit(any(row[-1] == "NO" for row in huge + awkward))


if __name__ == "__main__":
    main()
