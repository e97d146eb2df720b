"""Real logs and screenshots, which the user supplies, and larger sets that are made from them."""

import base64
import json
import re
import shutil
import sys
from pathlib import Path

from harness.setting import Setting

_UUID = re.compile(rb'"[0-9a-f]{2}(?=[0-9a-f]{6}-[0-9a-f]{4}-)')
_YEAR = re.compile(rb'(?<="timestamp":")\d{4}')
_IDS = (b'"msg_', b'"req_', b'"toolu_')
# These end about a fifth of the words of prose and code, and no name of a JSON member.
_ENDINGS = (b"ing ", b"ed ", b"s ", b"er ", b"r(", b"t(")


def real_logs(setting: Setting) -> Path:
    if not setting.real_logs:
        sys.exit("This case needs a folder of Claude Code logs; name it with --real-logs.")
    return setting.real_logs.absolute()


def real_screenshots(setting: Setting) -> list[Path]:
    if not setting.real_screenshots:
        sys.exit("This case needs a folder of PNG screenshots; name it with --real-screenshots.")
    # WebVoyager has each screenshot twice, and its agent saw the one with boxes.
    return sorted(path for path in setting.real_screenshots.rglob("*.png") if "no_box" not in path.name)


def screenshot_logs(pictures: list[Path], target: Path) -> Path:
    """Fills a folder with one log for each folder of pictures, in which each picture is a message."""
    target.mkdir(parents=True)
    folders = sorted({path.parent for path in pictures})
    for path in pictures:
        data = base64.b64encode(path.read_bytes()).decode()
        block = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
        with (target / f"{folders.index(path.parent):04}.jsonl").open("a", encoding="ascii") as log:
            log.write(json.dumps({"role": "user", "content": [block]}) + "\n")
    return target


def multiplied(logs: Path, folder: Path, size: int) -> Path:
    """Fills a folder with about `size` bytes of variants, each with ids, a year and many words of its own."""
    files = sorted(logs.glob("*.jsonl"))
    count = max(1, round(size / sum(path.stat().st_size for path in files)))
    target = folder / f"real-logs-{count}"
    if not target.exists():
        shutil.rmtree(partial := folder / "partial", ignore_errors=True)
        partial.mkdir(parents=True)
        for number in range(count):
            for path in files:
                _write_variant(path, partial / f"{number:03}-{path.name}", number, count - 1 - number)
        partial.rename(target)
    return target


def _write_variant(source: Path, target: Path, number: int, years_back: int) -> None:
    text, tag = source.read_bytes(), bytes([97 + number % 26, 97 + number // 26 % 26])
    text = _UUID.sub(b'"%02x' % (number % 256), text)
    text = _YEAR.sub(lambda year: b"%d" % (int(year[0]) - years_back), text)
    for start in _IDS:
        text = text.replace(start, start + tag)
    for ending in _ENDINGS:
        text = text.replace(ending, ending[:-1] + tag + ending[-1:])
    target.write_bytes(text)


def parse_each_line(folder: str) -> int:
    count = 0
    for path in Path(folder).glob("*.jsonl"):
        with path.open("rb") as file:
            for line in file:
                try:
                    json.loads(line)
                except ValueError:
                    continue
                count += 1
    return count
