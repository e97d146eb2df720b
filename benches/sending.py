"""A conversation whose every turn adds a 1 MB image, against the openai SDK. Exits with 1 if a target is missed."""

import argparse
import base64
import struct
import sys
import zlib
from collections.abc import Callable
from random import Random
from statistics import median

from measuring import in_fresh_process, machine, measure, megabytes, peak_memory, positive, print_table
from sink import sink

MODEL = "gpt-6-luna"
TARGET_CPU_SHARE = 1 / 3
TARGET_ADDED_BYTES = 32_000_000


def image(seed: int, side: int = 577) -> bytes:
    def chunk(kind: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    noise = Random(seed)
    rows = b"".join(b"\0" + noise.randbytes(3 * side) for _ in range(side))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows, 0)) + chunk(b"IEND", b"")


def with_chatmedia(url: str) -> Callable[[bytes], int]:
    from chatmedia import ChatClient

    client = ChatClient(f"openai:{MODEL}", base_url=url, api_key="dummy")

    def turn(data: bytes) -> int:
        before = client.usage.input_tokens
        client.chat("What changed?", data)
        return client.usage.input_tokens - before

    return turn


def with_openai(url: str) -> Callable[[bytes], int]:
    from openai import OpenAI

    responses, history = OpenAI(base_url=url, api_key="dummy").responses, []

    def turn(data: bytes) -> int:
        uri = f"data:image/png;base64,{base64.b64encode(data).decode()}"
        content = [{"type": "input_text", "text": "What changed?"}, {"type": "input_image", "image_url": uri}]
        history.append({"role": "user", "content": content})
        reply = responses.create(model=MODEL, input=history, store=False)
        history.append({"role": "assistant", "content": reply.output_text})
        return reply.usage.input_tokens

    return turn


CLIENTS = {"openai SDK": with_openai, "chatmedia": with_chatmedia}


def converse(name: str, url: str, turns: str) -> dict[str, float]:
    """Imports and the images are outside the measurement; checking and encoding the images is inside."""
    turn = CLIENTS[name](url)
    images = [image(seed) for seed in range(int(turns))]
    before = peak_memory()
    sent, cost = measure(lambda: sum(map(turn, images)))
    return {"cpu": cost["cpu"], "wall": cost["wall"], "added": cost["peak"] - before, "sent": sent}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=positive(int), default=30)
    parser.add_argument("--rounds", type=positive(int), default=5)
    options = parser.parse_args()
    with sink() as url:
        rounds = [
            {
                name: in_fresh_process(converse, name, url, options.turns, env={"NO_PROXY": "*"})
                for name in CLIENTS
            }
            for _ in range(options.rounds)
        ]
    costs = {
        name: {key: median(each[name][key] for each in rounds) for key in rounds[0][name]} for name in CLIENTS
    }
    print(f"{machine()}. {options.turns} turns, median of {options.rounds}.")
    print_table(
        ["Client", "MB sent", "CPU s", "Wall s", "MB of memory beyond the images"],
        [
            [
                name,
                megabytes(cost["sent"]),
                f"{cost['cpu']:.2f}",
                f"{cost['wall']:.2f}",
                megabytes(cost["added"]),
            ]
            for name, cost in costs.items()
        ],
    )
    share = costs["chatmedia"]["cpu"] / costs["openai SDK"]["cpu"]
    print(f"\nchatmedia takes {share:.0%} of the SDK's CPU.")
    sys.exit(share > TARGET_CPU_SHARE or costs["chatmedia"]["added"] >= TARGET_ADDED_BYTES)


if __name__ == "__main__":
    main()
