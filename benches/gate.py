"""Times a 1 MB photo through the gate. Needs Pillow. Exits with 1 if the target is missed."""

import argparse
import io
import random
import sys
import timeit
from statistics import median

from PIL import Image

from chatmedia import Media
from measuring import machine, megabytes, positive, print_table

TARGET_MS = 0.5
SIZE = 1_000_000
CALLS = 100


def photo(name: str) -> bytes:
    """Enlarged noise, grown until the file is large enough."""
    side = 500
    while True:
        noise = Image.frombytes("RGB", (side // 4,) * 2, random.Random(0).randbytes(3 * (side // 4) ** 2))
        noise.resize((side, side), Image.Resampling.BICUBIC).save(file := io.BytesIO(), name, quality=90)
        if file.tell() >= SIZE:
            return file.getvalue()
        side = int(side * (SIZE / file.tell()) ** 0.5) + 4


def gate_ms(data: bytes, rounds: int) -> float:
    return median(timeit.repeat(lambda: Media(data), number=CALLS, repeat=rounds)) / CALLS * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive(int), default=21)
    rounds = parser.parse_args().rounds
    photos = {name: photo(name) for name in ("JPEG", "PNG")}
    times = {name: gate_ms(data, rounds) for name, data in photos.items()}
    print(f"{machine()}. Median of {rounds}.")
    print_table(
        ["Photo", "MB", "`Media()` ms", f"Under {TARGET_MS} ms"],
        [
            [name, megabytes(len(photos[name])), f"{ms:.3f}", "yes" if ms < TARGET_MS else "NO"]
            for name, ms in times.items()
        ],
    )
    sys.exit(max(times.values()) >= TARGET_MS)


if __name__ == "__main__":
    main()
