"""Puts a large video into a store and uploads it from there. Needs ffmpeg. Exits with 1 if the target is missed."""

import argparse
import os
import struct
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import Cost, in_fresh_process, machine, measure, megabytes, positive, print_table
from sink import sink

TARGET_BYTES = 128_000_000


def write_video(path: Path, size_mb: int) -> None:
    """A short clip, and then a box of noise."""
    subprocess.run(["ffmpeg", "-v", "error", "-f", "lavfi", "-i", "testsrc=d=1", path], check=True)
    noise = os.urandom(10**6)
    with path.open("ab") as file:
        file.write(struct.pack(">I4s", 8 + size_mb * len(noise), b"free"))
        file.writelines([noise] * size_mb)


def upload(video: str, folder: str, url: str, encrypted: str) -> Cost:
    from chatmedia import ChatClient, FileStore, generate_key

    store = FileStore(folder, key=generate_key() if encrypted == "True" else None)
    client = ChatClient(
        "gemini:gemini-4-hydrogen", base_url=url, api_key="dummy", store=store, overflow="upload"
    )
    media = store.put(Path(video))
    _, cost = measure(lambda: client.chat("What happens?", media))
    (files,) = client.snapshot().uploads.values()
    if files[media.sha256]["name"] != str(media.size):
        sys.exit("the server did not get the whole file")
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mb", type=positive(int), default=1000)
    size_mb = parser.parse_args().mb
    costs = {}
    with sink() as url, TemporaryDirectory() as folder:
        write_video(video := Path(folder, "video.mp4"), size_mb)
        for name in ("plain", "encrypted"):
            with TemporaryDirectory() as store:
                costs[name] = in_fresh_process(upload, video, store, url, name == "encrypted")
    print(f"{machine()}. A video of {size_mb:,} MB; the peak is the whole process's, `put` included.")
    print_table(
        ["Store", "Turn s", "Peak MB"],
        [[name, f"{cost['wall']:.2f}", megabytes(cost["peak"])] for name, cost in costs.items()],
    )
    sys.exit(max(cost["peak"] for cost in costs.values()) >= TARGET_BYTES)


if __name__ == "__main__":
    main()
