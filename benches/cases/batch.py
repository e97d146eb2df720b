"""Measures the rate and memory of `chatmedia batch` against a loopback provider, with and without a rate limit."""

import asyncio
import csv
import io
import json
import math
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from random import Random

from PIL import Image

from harness.measuring import memory_of
from harness.report import Row
from harness.setting import Setting

LATENCY = 0.2
CONCURRENCY = 64
# The number of photos in each run, and the requests that the provider allows in a second.
RUNS = [(5000, None), (400, 10), (4000, 100)]
REQUEST = {"tasks": [{"type": "decide", "name": "sharp", "question": "Is it sharp?"}]}
MESSAGE = {"role": "assistant", "content": json.dumps({"sharp": {"value": "yes"}})}
ANSWER = {"choices": [{"message": MESSAGE, "finish_reason": "stop"}], "usage": {"prompt_tokens": 1}}


class Provider:
    """With a limit, it takes that many requests in each second of the clock and refuses the rest."""

    def __init__(self, limit: int | None) -> None:
        self.limit, self.refused = limit, 0
        self.buffer = bytearray(1 << 20)
        """All connections read into this, so that the provider takes little of the cores that it shares."""
        self._second = self._taken = 0

    def takes_one(self) -> bool:
        if (second := math.floor(time.monotonic())) != self._second:
            self._second, self._taken = second, 0
        self._taken += 1
        is_taken = self.limit is None or self._taken <= self.limit
        self.refused += not is_taken
        return is_taken


class Connection(asyncio.BufferedProtocol):
    """Reads every byte of each request from the socket. The latency counts from the last of them."""

    def __init__(self, provider: Provider) -> None:
        self._provider, self._head, self._is_taken = provider, b"", False
        self._left: int | None = None
        """The bytes of the body that are still to come, once the head has."""

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    def get_buffer(self, sizehint: int) -> bytearray:
        return self._provider.buffer

    def buffer_updated(self, nbytes: int) -> None:
        if self._left is None:
            self._head += memoryview(self._provider.buffer)[:nbytes]
            if (end := self._head.find(b"\r\n\r\n")) < 0:
                return
            self._left = int(re.search(rb"content-length: (\d+)", self._head[:end], re.IGNORECASE)[1])
            self._is_taken, nbytes = self._provider.takes_one(), len(self._head) - end - 4
        self._left -= nbytes
        if not self._left:
            self._head, self._left = b"", None
            status = "200 OK" if self._is_taken else "429 Too Many Requests\r\nretry-after: 1"
            body = json.dumps(ANSWER if self._is_taken else {"error": {"message": "Slow down."}})
            reply = f"HTTP/1.1 {status}\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()
            asyncio.get_running_loop().call_later(
                LATENCY if self._is_taken else 0, self._transport.write, reply
            )


def write_photos(folder: Path, count: int) -> None:
    """JPEGs of 1 MB, which differ in a comment, since encoding thousands would take minutes."""
    folder.mkdir()
    Image.frombytes("RGB", (1290, 1290), Random(0).randbytes(3 * 1290**2)).save(file := io.BytesIO(), "JPEG")
    jpeg = file.getvalue()
    for number in range(count):
        (folder / f"{number:05}.jpg").write_bytes(jpeg[:20] + b"\xff\xfe\x00\x0a%08d" % number + jpeg[20:])
    os.sync()


async def one_run(folder: Path, count: int, limit: int | None) -> Row:
    name, provider = f"photos-{limit}", Provider(limit)
    write_photos(folder / name, count)
    server = await asyncio.get_running_loop().create_server(lambda: Connection(provider), "127.0.0.1", 0)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
    command = [sys.executable, "-m", "chatmedia", "batch", "request.json", name, "-o", f"{name}.csv", "-q"]
    command += ["-m", "openai-compatible:bench", "--base-url", url, "--concurrency", str(CONCURRENCY)]
    start, memory = time.perf_counter(), []
    with subprocess.Popen(command, cwd=folder) as process:  # noqa: ASYNC220
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:  # noqa: ASYNC222
            memory.append(memory_of(process.pid, "VmRSS"))
            await asyncio.sleep(0.05)
        process.returncode = os.waitstatus_to_exitcode(ended[1])
    seconds, usage = time.perf_counter() - start, ended[2]
    server.close()
    answered = answered_rows(folder / f"{name}.csv")
    return {
        "Photos": count,
        "Limit": limit,
        "Seconds": seconds,
        "% of the ideal rate": 100 * answered / seconds / (limit or CONCURRENCY / LATENCY),
        "Failed rows": count - answered,
        "429s": provider.refused,
        "CPU ms a photo": (usage.ru_utime + usage.ru_stime) / count * 1e3,
        "Peak MB, first third / all": (max(memory[: len(memory) // 3]) / 1e6, usage.ru_maxrss * 1024 / 1e6),
    }


def answered_rows(table: Path) -> int:
    with table.open(encoding="utf-8-sig", newline="") as file:
        return sum(row["sharp"] == "yes" for row in csv.DictReader(file))


def run(setting: Setting) -> Iterator[Row]:
    (setting.folder / "request.json").write_text(json.dumps(REQUEST))
    for count, limit in RUNS:
        yield asyncio.run(one_run(setting.folder, setting.scaled(count), limit))
