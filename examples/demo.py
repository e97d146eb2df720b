"""Shows the whole way on generated logs: collect, the saving, a search, statistics, an erased key and a flipped bit.

It works in a temporary folder, which is its home and holds its store. It reads none of your logs.
"""

import argparse
import io
import json
import os
import shlex
import string
import subprocess
import sys
import sysconfig
from base64 import b64encode
from contextlib import chdir
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from uuid import UUID

import zstandard
from PIL import Image, ImageDraw

import chatmedia

Json = dict[str, object]

SESSIONS, STEPS = 12, 25
MODELS = ("claude-sonnet-5-6", "claude-haiku-4-5")
PROJECTS = ("shop", "billing", "blog")
PROMPTS = ("Why is the checkout slow?", "Add a test for the parser.", "Tidy the error messages.")
SOURCES = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-h]*.py"))


class Session:
    """A log in the form of Claude Code's."""

    def __init__(self, number: int) -> None:
        self.random = Random(number)
        self.id, self.project, self.model = self._uuid(), PROJECTS[number % 3], MODELS[number % 2]
        self.time = datetime.now(UTC) - timedelta(days=SESSIONS - number)
        self.records: list[Json] = []

    def _uuid(self) -> str:
        return str(UUID(int=self.random.getrandbits(128), version=4))

    def add(self, role: str, block: Json) -> None:
        message: Json = {"role": role, "content": [block]}
        if role == "assistant":
            usage = {"input_tokens": 900 * len(self.records), "output_tokens": self.random.randint(20, 400)}
            message |= {"id": self._uuid(), "model": self.model, "usage": usage}
        self.time += timedelta(seconds=self.random.uniform(1, 20))
        parent = self.records[-1]["uuid"] if self.records else None
        self.records.append(
            {"type": role, "uuid": self._uuid(), "parentUuid": parent, "sessionId": self.id}
            | {"cwd": f"/work/{self.project}", "timestamp": self.time.isoformat(), "message": message}
        )

    def use(self, tool: str, arguments: Json, result: str | list[Json]) -> None:
        call = self._uuid()
        self.add("assistant", {"type": "tool_use", "id": call, "name": tool, "input": arguments})
        self.add("user", {"type": "tool_result", "tool_use_id": call, "content": result})


def screenshot(text: str) -> Json:
    picture, file = Image.new("RGB", (1000, 700), "white"), io.BytesIO()
    ImageDraw.Draw(picture).multiline_text((20, 20), text, fill="black")
    picture.save(file, "PNG")
    source = {"type": "base64", "media_type": "image/png", "data": b64encode(file.getvalue()).decode()}
    return {"type": "image", "source": source}


def write_logs(home: Path) -> list[Path]:
    """The agents read Python's standard library and take screenshots. The last one prints a made-up key."""
    paths = []
    for number in range(SESSIONS):
        session = Session(number)
        session.add("user", {"type": "text", "text": PROMPTS[number % 3]})
        for step in range(STEPS):
            source = session.random.choice(SOURCES)
            lines = source.read_text("utf-8").splitlines()[:400]
            numbered = "\n".join(f"{count:6}\t{line}" for count, line in enumerate(lines, 1))
            session.use("Read", {"file_path": source.name}, numbered)
            # Claude Code logs a file that it reads a second time, without the numbers.
            session.records[-1]["toolUseResult"] = {"type": "text", "file": {"content": "\n".join(lines)}}
            if step % 10 == 0:
                session.use("Screenshot", {}, [screenshot("\n".join(lines[:45]))])
        if number == SESSIONS - 1:
            key = "".join(session.random.choices(string.ascii_letters + string.digits, k=93))
            session.use("Bash", {"command": "env"}, f"ANTHROPIC_API_KEY=sk-ant-api03-{key}AA")
            session.add(
                "assistant", {"type": "text", "text": "We hit the rate limit, so I added a back-off."}
            )
        paths.append(path := home / ".claude" / "projects" / session.project / f"{session.id}.jsonl")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(record) + "\n" for record in session.records), "utf-8")
    return paths


def run(*arguments: str, status: int = 0) -> None:
    print(f"$ chatmedia {shlex.join(arguments)}", flush=True)
    done = subprocess.run([sys.executable, "-m", "chatmedia", *arguments], stderr=subprocess.STDOUT)
    if done.returncode != status:
        sys.exit(f"error: the command ended with {done.returncode}")


def heading(text: str) -> None:
    print(f"\n# {text}", flush=True)


def compare_with_zstd(logs: list[Path], store: Path) -> None:
    """zstd gets all logs as one stream, with the settings of `zstd -3 --long`."""
    settings = zstandard.ZstdCompressionParameters.from_level(3, enable_ldm=True, window_log=27)
    compressor, compressed = zstandard.ZstdCompressor(compression_params=settings).compressobj(), 0
    for log in logs:
        with log.open("rb") as file:
            while block := file.read(1 << 20):
                compressed += len(compressor.compress(block))
    sizes = {
        "The logs": sum(log.stat().st_size for log in logs),
        "zstd -3 --long": compressed + len(compressor.flush()),
        "The store": sum(path.stat().st_size for path in store.rglob("*") if path.is_file()),
    }
    for name, size in sizes.items():
        print(f"{name:<16}{size:>15,} bytes", flush=True)


def contents(store: Path) -> list[bytes]:
    archive = chatmedia.FileStore(store).archive
    return [b"".join(archive.lines(entry.name)) for entry in archive.list()]


def show_the_whole_way(store: Path) -> None:
    logs = write_logs(Path("home"))
    heading(f"Collect {len(logs)} generated logs")
    run("collect", "--home", "home", "--name", "demo")
    run("compact", "--media", "--grace", "0")
    compare_with_zstd(logs, store)
    if sorted(contents(store)) != sorted(log.read_bytes() for log in logs):
        sys.exit("error: the logs did not come back as they were")

    heading("Search and count them")
    run("search", "rate", "limit", "--kind", "reply")
    run("stats", "--by", "project,model")

    heading("Find the key that an agent has printed, and erase it")
    run("secrets", status=1)
    run("secrets", "--erase")
    run("archive", "grep", "-o", r"ANTHROPIC_API_KEY=\S{20}")

    heading("Flip a bit in the largest file of text")
    before, frame = contents(store), max((store / "text").iterdir(), key=lambda path: path.stat().st_size)
    damaged = bytearray(frame.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    frame.write_bytes(damaged)
    if contents(store) != before:
        sys.exit("error: the flipped bit has changed a log")
    print("Every log still reads back identical.")
    run("check", status=1)
    run("repair")


def show_own_log(log: Path, store: Path) -> None:
    run("archive", "add", str(log))
    compare_with_zstd([log], store)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "file", nargs="?", type=Path, metavar="FILE", help="show only the saving, on this log"
    )
    log = parser.parse_args().file
    if log and not log.is_file():
        sys.exit(f"error: {log}: {'not a regular file' if log.exists() else 'no such file'}")
    log = log and log.absolute()
    with TemporaryDirectory(prefix="chatmedia-demo-") as folder, chdir(folder):
        store = Path("store").absolute()
        os.environ.pop("CHATMEDIA_KEY_FILE", None)
        # The catalog lies in the user's cache folder, which these variables choose on the three systems.
        os.environ |= dict.fromkeys(("HOME", "XDG_CACHE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"), folder)
        os.environ["CHATMEDIA_STORE"] = str(store)
        if log:
            show_own_log(log, store)
        else:
            show_the_whole_way(store)


if __name__ == "__main__":
    main()
