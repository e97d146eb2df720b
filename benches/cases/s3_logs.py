"""Counts the requests and time of adding, listing, collecting and copying many logs on S3 with latency."""

import json
from base64 import b64encode
from collections.abc import Callable, Iterator
from pathlib import Path

from chatmedia import FileStore, ObjectStore
from chatmedia.transcripts import collect
from harness.measuring import measure
from harness.report import Row
from harness.setting import Setting
from inputs.logs import write_short_logs
from inputs.samples import image
from servers.bucket import LATENCY, s3_proxy

ADDED, COLLECTED, LISTED = 1000, 10_000, 100_000
# A picture of noise with this side has 30 kB, which is enough for a file of its own.
SIDE = 100

Job = tuple[str, int, Callable[[], object]]


def write_logs(folder: Path, count: int, pictures: int) -> Path:
    folder.parent.mkdir(parents=True, exist_ok=True)
    write_short_logs(folder, count)
    for number, log in enumerate(sorted(folder.iterdir())[:pictures]):
        with log.open("a") as file:
            print(json.dumps({"image": b64encode(image(number, SIDE)).decode()}), file=file)
    return folder


def jobs(setting: Setting, url: str) -> Iterator[Job]:
    """Yields each job with its name and its number of logs. What happens between two jobs is not measured."""

    def near(name: str) -> ObjectStore:
        return ObjectStore(f"s3://bucket/{name}")

    def far(name: str) -> ObjectStore:
        return ObjectStore(f"s3://bucket/{name}", endpoint=url)

    count = setting.scaled(ADDED)
    logs = write_logs(setting.folder / "added", count, pictures=count)
    for name in ("add, with a picture in each", "add again"):
        yield name, count, lambda: far("added").archive.add_all(logs)

    count, home = setting.scaled(COLLECTED), setting.folder / "home"
    write_logs(home / ".claude" / "projects" / "project", count, pictures=count // 10)
    collect(near("collected"), home=home)
    yield "collect, with nothing new", count, lambda: collect(far("collected"), home=home)
    local = FileStore(setting.folder / "store")
    near("collected").copy_to(local)
    yield "copy from S3, with nothing new", count, lambda: far("collected").copy_to(local)
    local.copy_to(near("backup"))
    yield "copy to S3, with nothing new", count, lambda: local.copy_to(far("backup"))

    count = setting.logs or setting.scaled(LISTED)
    near("listed").archive.add_all(write_logs(setting.folder / "listed", count, pictures=0))
    for name in ("list, for the first time", "list again"):
        yield name, count, lambda: far("listed").archive.list()


def run(setting: Setting) -> Iterator[Row]:
    with setting.scratch() as folder, s3_proxy(folder) as proxy:
        for name, logs, job in jobs(setting, proxy.url):
            proxy.reset()
            proxy.latency = LATENCY
            result, cost = measure(job)
            if not (len(result) == logs if isinstance(result, list) else getattr(result, "ok", False)):
                raise SystemExit(f"This has failed: {name}")
            yield {
                "Job": name,
                "Logs": logs,
                "Requests": len(proxy.requests),
                "Downloaded MB": sum(request.answer_size for request in proxy.requests) / 1e6,
                "Seconds": cost["wall"],
            }
