"""`chatmedia serve` under load, against a loopback provider that takes 200 ms. It reads memory from /proc.

The callers and the provider share one process, and the machine's cores with the server.
"""

import argparse
import asyncio
import base64
import io
import json
import os
import re
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from PIL import Image

from measuring import machine, megabytes, positive, print_table

DELAY = 0.2
RESULTS = {"paid": {"value": "yes"}, "total": {"amount": 12.5, "currency": "EUR"}}


def message(first_line: str, body: object) -> bytes:
    text = json.dumps(body).encode()
    head = f"{first_line}\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: {len(text)}"
    return f"{head}\r\n\r\n".encode() + text


async def read_body(reader: asyncio.StreamReader) -> bytes:
    head = await reader.readuntil(b"\r\n\r\n")
    return await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))


async def provide(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    choice = {"message": {"role": "assistant", "content": json.dumps(RESULTS)}, "finish_reason": "stop"}
    with closing(writer), suppress(asyncio.IncompleteReadError):
        while True:
            await read_body(reader)
            await asyncio.sleep(DELAY)
            writer.write(message("HTTP/1.1 200 OK", {"choices": [choice]}))


def request_with_image() -> bytes:
    file = io.BytesIO()
    Image.frombytes("RGB", (577, 577), os.urandom(3 * 577**2)).save(file, "PNG")
    body = {
        "model": "decider-extractor-v1",
        "context": "A receipt.",
        "images": [{"type": "base64", "data": base64.b64encode(file.getvalue()).decode()}],
        "tasks": [
            {"type": "decide", "name": "paid", "question": "Was it paid?"},
            {"type": "extract", "name": "total", "instruction": "The total", "keys": ["amount", "currency"]},
        ],
    }
    return message("POST /v1/tasks HTTP/1.1", body)


async def call(port: int, request: bytes) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with closing(writer):
        writer.write(request)
        reply = json.loads(await read_body(reader))
    if reply.get("results") != RESULTS:
        raise RuntimeError(f"the server answered {reply}")


def resident(process: int) -> int:
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1]) * 1024


def cpu_time(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def measure(at_once: int, rounds: int) -> None:
    provider = await asyncio.start_server(provide, "127.0.0.1", 0, backlog=at_once, limit=1 << 21)
    base_url = f"http://127.0.0.1:{provider.sockets[0].getsockname()[1]}/v1"
    server = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "chatmedia", "serve", "--port", "0"),
        *("-m", "openai-compatible:bench", "--base-url", base_url),
        env=os.environ | {"CHATMEDIA_TOKEN": ""},
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        announced = (await server.stderr.readline()).decode()
        if not announced.startswith("Listening"):
            sys.exit(announced)
        port, request = int(announced.rpartition(":")[2]), request_with_image()
        rows = [["0", "", "", megabytes(resident(server.pid))]]
        for number in range(1, rounds + 1):
            cpu, start = cpu_time(server.pid), time.perf_counter()
            await asyncio.gather(*(call(port, request) for _ in range(at_once)))
            wall, each = time.perf_counter() - start, (cpu_time(server.pid) - cpu) / at_once
            rows.append([f"{number * at_once:,}", f"{wall:.2f}", f"{each * 1000:.1f}"])
            rows[-1].append(megabytes(resident(server.pid)))
    finally:
        with suppress(ProcessLookupError):
            server.terminate()
        await server.wait()
        provider.close()
    print(f"{machine()}. Rounds of {at_once} requests at once, each with a 1 MB image; all were answered.")
    print_table(["Requests so far", "Round, s", "Server CPU, ms a request", "Server memory, MB"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--at-once", type=positive(int), default=100)
    parser.add_argument("--rounds", type=positive(int), default=20)
    asyncio.run(measure(**vars(parser.parse_args())))
