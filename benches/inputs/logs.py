"""The archive's seeded workloads, streamed to disk. Their text comes from this Python's standard library."""

import json
import shutil
import sysconfig
from base64 import b64encode
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from itertools import islice
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any
from uuid import UUID

from inputs.samples import image

Json = dict[str, Any]

CONVERSATIONS, REQUESTS = 20, 150
ROTATED_FILES = 100
UNIQUE_LOGS, UNIQUE_LOG_BYTES = 200, 150_000
FORKS, FORK_SCREENSHOTS, COMPACTION_CHANCE = 40, 300, 0.55
# A picture of noise with this side has 300 kB.
SCREENSHOT_SIDE = 316
SHORT_LOGS = 100_000
EXCERPT_LINES = (20, 140)
_ID_LETTERS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


@cache
def _sources() -> dict[str, list[str]]:
    root = Path(sysconfig.get_path("stdlib"))
    return {
        path.relative_to(root).as_posix(): path.read_text("utf-8", "replace").splitlines()
        for path in sorted(root.rglob("*.py"))
        if "site-packages" not in path.relative_to(root).parts
    }


@cache
def _manual() -> list[str]:
    from pydoc_data.topics import topics

    return " ".join(topics.values()).split()


def _prose(random: Random, words: int) -> str:
    start = random.randrange(len(_manual()) - words)
    return " ".join(_manual()[start : start + words])


def _encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def _id(random: Random, prefix: str) -> str:
    return f"{prefix}_01{''.join(random.choices(_ID_LETTERS, k=22))}"


def _times(random: Random) -> Iterator[str]:
    now = datetime(2025, 1, 6, 9, tzinfo=UTC)
    while True:
        now += timedelta(seconds=random.expovariate(0.5))
        yield now.isoformat(timespec="milliseconds")


def _task(random: Random) -> Json:
    return {"role": "user", "content": [{"type": "text", "text": _prose(random, 60)}]}


def _tool_turn(random: Random, path: str, start: int, count: int) -> list[Json]:
    """The assistant reads some lines of a file, and gets them numbered."""
    call = _id(random, "toolu")
    arguments = {"path": path, "offset": start + 1, "limit": count}
    remark = {"type": "text", "text": _prose(random, random.randint(5, 40))}
    use = {"type": "tool_use", "id": call, "name": "read_file", "input": arguments}
    lines = enumerate(_sources()[path][start : start + count], start + 1)
    excerpt = "\n".join(f"{number:6}\t{line}" for number, line in lines)
    result = {"type": "tool_result", "tool_use_id": call, "content": excerpt}
    return [{"role": "assistant", "content": [remark, use]}, {"role": "user", "content": [result]}]


def _preamble(random: Random) -> bytes:
    """The members that every request repeats: 40 KB of instructions and tools."""
    tools = []
    for number in range(20):
        fields = {f"field_{each}": {"type": "string", "description": _prose(random, 15)} for each in range(3)}
        schema = {"type": "object", "properties": fields}
        tools.append({"name": f"tool_{number}", "description": _prose(random, 120), "input_schema": schema})
    request = {"model": "example-model", "max_tokens": 8192, "system": _prose(random, 2100), "tools": tools}
    return _encode(request)[1:-1]


def _histories(random: Random) -> Iterator[bytes]:
    """The messages of each request of one conversation. Only the last message has `cache_control`."""
    paths = [path for path, lines in _sources().items() if len(lines) >= EXCERPT_LINES[1]]
    earlier, new = b"", [_task(random)]
    while True:
        last = new[-1]
        marked = {**last, "content": [{**last["content"][0], "cache_control": {"type": "ephemeral"}}]}
        yield earlier + b",".join(map(_encode, [*new[:-1], marked]))
        earlier += b"".join(_encode(message) + b"," for message in new)
        path, count = random.choice(paths), random.randint(*EXCERPT_LINES)
        new = _tool_turn(random, path, random.randint(0, len(_sources()[path]) - count), count)


def _request_counts(scale: float) -> tuple[int, int]:
    """How many conversations there are, and how many requests each has."""
    # Less than one conversation is a shorter one, whose size goes with the square of its length.
    share = min(1.0, CONVERSATIONS * scale) ** 0.5
    return max(1, round(CONVERSATIONS * scale)), max(2, round(REQUESTS * share))


def _request_lines(scale: float) -> Iterator[bytes]:
    """A proxy's log. A larger scale makes it longer, with no more conversations going on at once."""
    random = Random("requests")
    conversations, requests = _request_counts(scale)
    preamble, times = _preamble(random), _times(random)
    for first in range(0, conversations, CONVERSATIONS):
        order = [_histories(random) for _ in range(min(CONVERSATIONS, conversations - first))] * requests
        random.shuffle(order)
        for histories in order:
            head = _encode({"id": _id(random, "req"), "time": next(times)})[:-1]
            yield b'%b,"request":{%b,"messages":[%b]}}\n' % (head, preamble, next(histories))


def _write_requests(path: Path, scale: float) -> None:
    with path.open("wb") as file:
        file.writelines(_request_lines(scale))


def _write_rotated(folder: Path, scale: float) -> None:
    folder.mkdir()
    conversations, requests = _request_counts(scale)
    total, lines = conversations * requests, _request_lines(scale)
    files = max(2, round(ROTATED_FILES * scale))
    for number in range(files):
        with (folder / f"requests-{number:04}.jsonl").open("wb") as file:
            file.writelines(islice(lines, total * (number + 1) // files - total * number // files))


def _write_unique(folder: Path, scale: float) -> None:
    """Logs with a message a line. They end early if the standard library runs out, since nothing may repeat."""
    folder.mkdir()
    random = Random("unique")
    times, excerpts = _times(random), []
    for path, lines in _sources().items():
        start = 0
        while start < len(lines):
            excerpts.append((path, start, count := random.randint(*EXCERPT_LINES)))
            start += count
    random.shuffle(excerpts)
    for number in range(max(1, round(UNIQUE_LOGS * scale))):
        if not excerpts:
            return
        size = UNIQUE_LOG_BYTES * random.uniform(0.5, 1.5)
        session, messages = str(UUID(int=random.getrandbits(128), version=4)), [_task(random)]
        with (folder / f"log-{number:04}.jsonl").open("wb") as file:
            while excerpts and file.tell() < size:
                for message in [*messages, *_tool_turn(random, *excerpts.pop())]:
                    head = {"session": session, "id": _id(random, "msg"), "time": next(times)}
                    file.write(_encode({**head, "message": message}) + b"\n")
                messages = []


def _write_with_media(name: str, path: Path, scale: float) -> None:
    from chatmedia._bench.workloads import generate

    path.write_bytes(generate(name, scale))


def _write_text_line(path: Path, scale: float) -> None:
    """The proxy's log as one JSON array."""
    with path.open("wb") as file:
        for number, line in enumerate(_request_lines(scale)):
            file.write((b"," if number else b"[") + line[:-1])
        file.write(b"]\n")


def _write_payload_line(path: Path, scale: float) -> None:
    """One line that is nearly all one video, 1 GB of base64."""
    random = Random("payload")
    with path.open("wb") as file:
        file.write(b'{"url":"data:video/mp4;base64,' + b64encode(b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom"))
        for _ in range(max(1, round(1000 * scale))):
            file.write(b64encode(random.randbytes(750_000)))
        file.write(b'"}\n')


def fork_screenshots(scale: float) -> tuple[int, int]:
    """How many forks there are, and how many different screenshots they have in all."""
    forks = max(2, round(FORKS * scale))
    return forks, forks * FORK_SCREENSHOTS // FORKS


def _write_forks(folder: Path, scale: float) -> None:
    """Codex logs. Each begins with a copy of an earlier one, and each compaction repeats all its screenshots."""
    folder.mkdir()
    random = Random("forks")
    times, (forks, screenshots) = _times(random), fork_screenshots(scale)
    paths = [path for path, lines in _sources().items() if len(lines) >= EXCERPT_LINES[1]]
    histories: list[list[Json]] = []

    def line(kind: str, payload: Json) -> bytes:
        return _encode({"timestamp": next(times), "type": kind, "payload": payload}) + b"\n"

    for number in range(forks):
        parent = random.randrange(number) if number else None
        histories.append(history := [] if parent is None else list(histories[parent]))
        with (folder / f"rollout-{number:02}.jsonl").open("wb") as file:
            file.write(line("session_meta", {"id": str(UUID(int=random.getrandbits(128), version=4))}))
            if parent is not None:
                with (folder / f"rollout-{parent:02}.jsonl").open("rb") as earlier:
                    shutil.copyfileobj(earlier, file)
            for seed in range(screenshots * number // forks, screenshots * (number + 1) // forks):
                url = f"data:image/png;base64,{b64encode(image(seed, SCREENSHOT_SIDE)).decode()}"
                parts = [
                    {"type": "input_text", "text": _prose(random, 60)},
                    {"type": "input_image", "image_url": url},
                ]
                history.append({"type": "message", "role": "user", "content": parts})
                file.write(line("response_item", history[-1]))
                output = "\n".join(_sources()[random.choice(paths)][: random.randint(*EXCERPT_LINES)])
                result = {"type": "function_call_output", "call_id": _id(random, "call"), "output": output}
                file.write(line("response_item", result))
                if random.random() < COMPACTION_CHANCE:
                    file.write(
                        line("compacted", {"message": _prose(random, 200), "replacement_history": history})
                    )


def write_short_logs(folder: Path, count: int) -> None:
    folder.mkdir()
    random = Random("short-logs")
    for number in range(count):
        lines = (_encode({"id": _id(random, "msg"), "message": _task(random)}) + b"\n" for _ in range(4))
        (folder / f"log-{number:06}.jsonl").write_bytes(b"".join(lines))


def _write_short_logs(folder: Path, scale: float) -> None:
    write_short_logs(folder, max(1, round(SHORT_LOGS * scale)))


# Each input's file or folder, and what writes it.
_INPUTS: dict[str, tuple[str, Callable[[Path, float], None]]] = {
    "requests": ("requests.jsonl", _write_requests),
    "rotated": ("rotated", _write_rotated),
    "unique": ("unique", _write_unique),
    "forks": ("forks", _write_forks),
    "photos": ("photos.json", partial(_write_with_media, "photos")),
    "agent-log": ("agent-log.json", partial(_write_with_media, "agent-log")),
    "thumbnails": ("thumbnails.json", partial(_write_with_media, "thumbnails")),
    "text-line": ("text-line.json", _write_text_line),
    "payload-line": ("payload-line.json", _write_payload_line),
    "short-logs": ("short-logs", _write_short_logs),
}


def prepare(name: str, data: Path, scale: float) -> Path:
    """Returns an input's file or folder under `data`, and first writes it if it is not there."""
    file_name, write = _INPUTS[name]
    path = (data if scale == 1 else data / f"scale-{scale:g}") / file_name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # An interrupted run must not leave half an input for the next one. Another process writes it,
        # since on Linux each command that is timed later would inherit this one's peak memory.
        with TemporaryDirectory(dir=path.parent) as staging, ProcessPoolExecutor(1) as pool:
            pool.submit(write, draft := Path(staging, file_name), scale).result()
            draft.rename(path)
    return path
