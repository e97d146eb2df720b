"""Times `pack_file` and `unpack_file` on huge files, against the same in memory and a plain copy."""

import filecmp
import shutil
import sys
from base64 import b64encode
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from random import Random

from chatmedia import FileStore
from harness.measuring import Cost, in_fresh_process, measure
from harness.report import Row
from harness.setting import Setting

PNG = b"\x89PNG\r\n\x1a\n"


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
    images = []
    for _ in range(2500):
        images.append(_image(random) + b"\n")
        yield images[-1]
    while True:
        yield from images


def payload(random: Random) -> Iterator[bytes]:
    # Whole groups of three bytes, so that no padding ends the run.
    yield b64encode(PNG + b"\0")
    while True:
        yield b64encode(random.randbytes(3 << 16))


# The pieces, the size, and what stands before and after them.
HUGE = {
    "log": (log, 5e9, (b"", b"")),
    "log that cycles through 1 GB": (cycle, 3e9, (b"", b"")),
    "one line": (line, 1e9, (b"[", b"null]")),
    "one payload": (payload, 1e9, (b'{"data":"', b'"}')),
}


def step(method: str, store: str, source: str, target: str) -> Cost:
    return measure(lambda: getattr(FileStore(store, durable=False), method)(source, target))[1]


def in_memory(method: str, store: str, source: str) -> Cost:
    data = Path(source).read_bytes()
    options = {"max_size": 1 << 40} if method == "unpack" else {}
    return measure(lambda: getattr(FileStore(store, durable=False), method)(data, **options))[1]


def run(setting: Setting) -> Iterator[Row]:
    fresh = partial(in_fresh_process, warm=setting.warm)
    for name, (pieces, size, (head, tail)) in HUGE.items():
        with setting.scratch() as folder:
            store, source, packed, back = (folder / each for each in ("store", "source", "packed", "back"))
            with source.open("wb") as file:
                file.write(head)
                for piece in pieces(Random(0)):
                    file.write(piece)
                    if file.tell() >= size * setting.scale:
                        break
                file.write(tail)
            files = (
                fresh(step, "pack_file", store, source, packed),
                fresh(step, "unpack_file", store, packed, back),
            )
            if not filecmp.cmp(source, back, shallow=False):
                sys.exit(f"{name} did not come back unchanged")
            back.unlink()
            memory = (
                fresh(in_memory, "pack", folder / "other", source),
                fresh(in_memory, "unpack", store, packed),
            )
            yield {
                "Input": name,
                "MB": source.stat().st_size / 1e6,
                "Pack / unpack s": tuple(cost["wall"] for cost in files),
                "Peak MB": tuple(cost["peak"] / 1e6 for cost in files),
                "In memory s": tuple(cost["wall"] for cost in memory),
                "Copy s": measure(partial(shutil.copyfile, source, back))[1]["wall"],
            }
