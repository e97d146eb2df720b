"""Stores that earlier versions wrote. They must open for ever, so neither they nor these values may change."""

import base64
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from chatmedia import (
    ChatClient,
    FileStore,
    Media,
    MediaPart,
    Message,
    Snapshot,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolResultPart,
    Usage,
)
from support import b64, png
from support.transcripts import add, append, contents, read

FIXTURES = Path(__file__).parents[1] / "fixtures"
# The plain stores use SHA-256, and the encrypted ones BLAKE3.
KEYS = {"plain": None, "encrypted": bytes(range(32))}
THOUGHT = {"anthropic": {"block": {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}}}
HISTORY = (
    Message("user", ["What is this? chatmedia+", MediaPart(Media(png(0), name="a.png"), "low")]),
    Message("assistant", [ThinkingPart("Hm.", native=THOUGHT), ToolCallPart("1", "zoom", {"factor": 2})]),
    Message("tool", [ToolResultPart("1", "zoom", (TextPart("Closer."), MediaPart(Media(png(1)))))]),
    Message("assistant", "Noise."),
)
# The second is longer than one chunk of an encrypted file.
FOREIGN = [{"role": "user", "content": [f"data:image/png;base64,{b64(png(0))}", "Some words. " * 6000]}]
LOG = b"chatmedia+ " + base64.encodebytes(png(2)) + b"; " + base64.urlsafe_b64encode(png(0)).rstrip(b"=")
TEXT = "".join(f'{{"turn": {number % 97}, "text": "é chatmedia+"}}\n' for number in range(3000))
PICTURE = png(3, side=80)
TRANSCRIPTS = {
    "compacted": TEXT.encode() + base64.b64encode(PICTURE),
    "empty": b"",
    "logs/é\udcff.jsonl": LOG + b"\n" + base64.encodebytes(PICTURE) + TEXT.encode(),
    # It has more extents than a manifest holds without a stored page.
    "pages": f'"{b64(png(4, side=24) + bytes(99))}"\n'.encode() * 5000,
    "run": b"flushed\nand unfinished",
    "run.~1~": b"before it was rotated\n",
}
LONG_HISTORY = (Message("user", [TEXT, MediaPart(Media(PICTURE))]), Message("user", "One more."))
SCREENSHOT = (FIXTURES / "recompressed-pngs/originals/chromium.png").read_bytes()
# The frames' filter takes out its ids, times and line numbers.
AGENT_LOG = b"".join(
    b'{"uuid":"%08x-0000-4000-8000-00000000000a","time":"2026-01-05T10:%02d:00.250Z","text":"%b"}\n'
    % (step // 2, step % 60, b"".join(b"\\n%6d\\tline" % line for line in range(step, step + 9)))
    for step in range(400)
) + base64.b64encode(SCREENSHOT + bytes(6000))
SECRET = "correct horse battery"
ERASED = f'{{"password": "{SECRET}"}}\n"{b64(png(5, side=80))}"\n'.encode()


@pytest.mark.parametrize("kind", KEYS)
def test_a_store_of_format_1_opens_whole_and_takes_more(kind, tmp_path, provider):
    name = f"format-1-{kind}"
    shutil.copytree(FIXTURES / name, tmp_path / name)
    store = FileStore(tmp_path / name / "store", key=KEYS[kind])
    assert store.prune(grace=timedelta()).removed == 0
    report = store.check()
    assert (report.ok, report.snapshots, report.blobs, store.pins()) == (True, 2, 3, ["log"])
    assert store.unpack((tmp_path / name / "log.packed.txt").read_bytes()) == LOG
    assert store.load("foreign").messages == FOREIGN
    client = ChatClient.resume(store, "own", **provider.options("anthropic:claude-sonnet-5-6"))
    assert (client.history, client.usage) == (HISTORY, Usage(input_tokens=7, requests=1))
    provider.script("Yes.")
    client.chat("Sure?")
    assert (provider.last.system, provider.last.media) == ("Be brief.", [png(0), png(1)])
    assert provider.last.values("signature") == ["c2ln"]
    assert store.load("own").metadata == {"note": "é"}
    store.save(Snapshot(messages=FOREIGN))
    assert store.check().blobs == 3


@pytest.mark.parametrize("kind", KEYS)
def test_a_store_of_format_2_opens_whole_and_takes_more(kind, tmp_path, provider):
    store = FileStore(shutil.copytree(FIXTURES / f"format-2-{kind}", tmp_path / "store"), key=KEYS[kind])
    assert store.prune(grace=timedelta()).removed == 0
    report = store.check()
    assert (report.ok, report.snapshots, report.transcripts, report.blobs) == (True, 2, 6, 2)
    assert contents(store) == TRANSCRIPTS
    assert store.archive.lines("pages")[-1] * 5000 == TRANSCRIPTS["pages"]
    assert store.load("foreign").messages == FOREIGN
    client = ChatClient.resume(store, "long", **provider.options("anthropic:claude-sonnet-5-6"))
    assert client.history == LONG_HISTORY
    client.add("And another.")
    append(store, "run", b" no more\n")
    store.compact()
    assert contents(store) == TRANSCRIPTS | {"run": b"flushed\nand unfinished no more\n"}
    assert (store.load("long").messages, store.check().ok) == (client.snapshot().messages, True)


@pytest.mark.parametrize("kind", KEYS)
def test_a_store_of_format_3_opens_whole_and_takes_more(kind, tmp_path, provider):
    store = FileStore(shutil.copytree(FIXTURES / f"format-3-{kind}", tmp_path / "store"), key=KEYS[kind])
    report, erased = store.check(), read(store, "erased")
    assert (report.ok, report.snapshots, report.transcripts, store.pins()) == (True, 2, 8, ["log"])
    expected = TRANSCRIPTS | {"filtered": AGENT_LOG, "erased": erased}
    assert contents(store) == expected
    assert (erased.startswith(b'{"password": "%b"}' % (b"*" * len(SECRET))), len(erased) < 1000) == (
        True,
        True,
    )
    # One picture is retired. The pin keeps another, which nothing else needs.
    assert (store.prune(grace=timedelta()).removed, store.get(f"sha256:{Media(png(2)).sha256}").read()) == (
        1,
        png(2),
    )
    assert store.load("foreign").messages == FOREIGN
    client = ChatClient.resume(store, "long", **provider.options("anthropic:claude-sonnet-5-6"))
    assert client.history == LONG_HISTORY
    client.add("And another.")
    append(store, "run", b" no more\n")
    # The tombstones still keep the secret and the picture out.
    add(store, "again", ERASED)
    store.compact(media=True)
    assert contents(store) == expected | {"run": b"flushed\nand unfinished no more\n", "again": erased}
    assert (store.load("long").messages, store.check().ok) == (client.snapshot().messages, True)


@pytest.mark.parametrize("kind", KEYS)
def test_the_parity_and_the_inventory_of_format_3_still_work(kind, tmp_path):
    path = shutil.copytree(FIXTURES / f"format-3-{kind}", tmp_path / "store")
    before = contents(FileStore(path, key=KEYS[kind]))
    files = [path / "store.json", *path.glob("text/*"), *path.glob("archive/*")]
    for file in files:
        content = file.read_bytes()
        file.write_bytes(content[:20] + bytes([content[20] ^ 1]) + content[21:])
    store = FileStore(path, key=KEYS[kind])
    assert (contents(store), store.repair().corrected) == (before, len(files))
    files[-1].unlink()
    assert [problem.kind for problem in store.check().problems] == ["missing"]
