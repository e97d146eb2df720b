"""Erasing one picture: nothing of it stays, and nothing else changes."""

import base64
import hashlib
import io
import json
import re
import shutil
import subprocess
import tarfile
from datetime import timedelta
from pathlib import Path

import pytest

from chatmedia import (
    ChatClient,
    ConflictError,
    FileStore,
    Media,
    MediaMissingError,
    Message,
    Snapshot,
    StoreError,
    ToolCallPart,
    ToolResultPart,
)
from support import b64, png
from support.format_reader import read_content
from support.media_files import image
from support.skips import require
from support.transcripts import add, contents, read, words

MODEL = "anthropic:claude-sonnet-5-6"
# As text in the pool, decoded in the pool, and as a blob.
SIDES = {"tiny": 10, "small": 40, "large": 120}
OTHER = png(2, side=120)


def wrapped(text, width, separator):
    return separator.join(text[at : at + width] for at in range(0, len(text), width))


SPELLINGS = {
    "plain": b64,
    "url-safe": lambda data: base64.urlsafe_b64encode(data).decode().rstrip("="),
    "escaped": lambda data: b64(data).replace("/", "\\/").replace("+", "\\u002B").replace("=", "\\u003d"),
    "wrapped": lambda data: wrapped(b64(data), 76, "\\r\\n"),
    "notebook": lambda data: wrapped(b64(data), 64, '\\n",\n    "'),
    "irregular": lambda data: wrapped(b64(data), len(b64(data)) // 8 * 4 + 41, "\\n\\n"),
    "cut off": lambda data: b64(data[: len(data) // 4 * 3]).rstrip("=")[:-2],
}


def all_bytes(root):
    """Every file of a store, and what is compressed in it."""
    require("zstd")
    for path in (path for path in root.rglob("*") if path.is_file()):
        yield path.read_bytes()
        data = read_content(path)
        if manifest := re.search(rb'"manifest": "(.*)"', data):
            data = base64.b64decode(manifest[1])
        elif path.parent.name == "archive":
            data = data[data.index(b"\n") + 1 : -32]
        elif path.parent.name not in ("text", "inventory"):
            continue
        yield subprocess.run(["zstd", "-dc"], input=data, capture_output=True, check=True).stdout


def holds(root, picture):
    """Looks for short stretches of the picture, as bytes and as base64 at each of its alignments."""
    pieces = [picture[at : at + 24] for at in range(60, len(picture) - 50, len(picture) // 10)]
    probes = [*pieces, *(base64.b64encode(piece[skip:][:18]) for piece in pieces for skip in range(3))]
    return any(probe in data for data in all_bytes(root) for probe in probes)


def is_placeholder(text):
    media = Media.from_base64(text)
    return media.size < 1000 and media.width == 32


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("side", SIDES.values(), ids=SIDES)
def test_no_file_holds_it_in_any_size_or_spelling(store, side, spelling):
    secret = png(1, side)
    document = f'{{"before": "{b64(OTHER)}", "it": ["{SPELLINGS[spelling](secret)}"], "after": 1}}\n'.encode()
    add(store, "log", words(0, 50_000) + b"\n" + document * 2)
    add(store, "short", document)
    add(store, "deleted", words(1, 50_000) + document)
    store.archive.delete("deleted")
    add(store, "bystander", words(0, 60_000))
    for id, padding in (("short", ""), ("long", words(2, 80_000).decode())):
        store.save(Snapshot(id=id, messages=[padding, json.loads(document), document.decode()]))
    assert holds(store.path, secret)

    report = store.erase(Media(secret))
    assert (report.transcripts, report.snapshots) == (("log", "short"), ("long", "short"))
    assert not holds(store.path, secret)
    assert store.check().ok
    assert read(store, "log") == words(0, 50_000) + b"\n" + read(store, "short") * 2
    assert read(store, "bystander") == words(0, 60_000)
    assert {entry.name: entry.erased for entry in store.archive.list()} == {
        "bystander": 0,
        "log": 2,
        "short": 1,
    }
    for found in (
        json.loads(read(store, "short")),
        store.load("long").messages[1],
        store.load("short").messages[1],
    ):
        assert (found["before"], found["after"]) == (b64(OTHER), 1)
        assert is_placeholder(found["it"])


@pytest.mark.parametrize("side", SIDES.values(), ids=SIDES)
def test_a_ref_is_enough_in_every_place(place, side):
    store, secret = place.open(), png(1, side)
    add(store, "log", f'"{b64(secret)}" "{b64(OTHER)}"'.encode())
    store.save(Snapshot(id="foreign", messages=[b64(secret)]))
    before = {key: place.read(key) for key in place.files() if not key.startswith("locks")}
    ref = f"sha256:{hashlib.sha256(secret).hexdigest()}"

    planned = store.erase(ref, dry_run=True)
    assert (planned.snapshots, planned.transcripts, planned.dry_run) == (("foreign",), ("log",), True)
    assert {key: place.read(key) for key in place.files() if not key.startswith("locks")} == before
    assert store.erase(ref).transcripts == ("log",)
    first, second = read(store, "log").decode().replace('"', "").split()
    assert (is_placeholder(first), second) == (True, b64(OTHER))
    assert (store.check().ok, len(place.blobs())) == (True, 1)
    again = store.erase(ref)
    assert (again.snapshots, again.transcripts, again.had_file) == ((), (), False)


@pytest.mark.parametrize("cut", [5, 4001, 30_002, 57_000])
def test_a_copy_that_a_flush_has_cut_in_two_goes(store, cut):
    secret = png(1, 120)
    with store.archive.open("run", "a") as file:
        file.write(f'"{b64(secret)[:cut]}')
        file.flush()
        file.write(f'{b64(secret)[cut:]}"')
    store.erase(Media(secret))
    assert is_placeholder(json.loads(read(store, "run")))
    assert (holds(store.path, secret), store.check().blobs) == (False, 0)


def test_the_file_itself_goes_from_a_tar_that_stays_readable(store):
    secret, tar = png(1, 700), io.BytesIO()
    with tarfile.open(fileobj=tar, mode="w") as writer:
        for name, data in (("secret.png", secret), ("other.png", OTHER)):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            writer.addfile(member, io.BytesIO(data))
    add(store, "files.tar", tar.getvalue())
    store.erase(Media(secret))
    with store.archive.open("files.tar") as file, tarfile.open(fileobj=file) as reader:
        assert reader.extractfile("other.png").read() == OTHER
    assert not holds(store.path, secret)


@pytest.mark.parametrize("side", SIDES.values(), ids=SIDES)
def test_a_picture_that_only_begins_alike_stays(store, side):
    secret = png(1, side)
    twin = secret[:-40] + bytes(40)
    texts = {name: f'"{spell(twin)}"'.encode() for name, spell in SPELLINGS.items() if name != "cut off"}
    for name, text in texts.items():
        add(store, name, text)
    store.put(secret)
    assert store.erase(Media(secret)).transcripts == ()
    assert contents(store) == texts


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"], ids=["lf", "crlf"])
def test_a_packed_file_that_is_only_a_line_end_longer_stays(store, ending):
    # A length that is a multiple of three leaves the ending alone in the last group of base64.
    secret = (b"%PDF-" + words(0, 4000))[:2994] + b"\n%%EOF"
    packed = store.pack(b64(secret + ending).encode())
    assert store.erase(secret).pins == ()
    assert store.unpack(packed) == b64(secret + ending).encode()


@pytest.mark.parametrize("padding", [0, 80_000], ids=["short", "long"])
def test_a_conversation_goes_on_with_a_note(place, provider, padding):
    store, secret = place.open(), Media(png(1), name="passport.png")
    history = [
        Message("user", [words(0, padding).decode() + "Look.", secret, Media(OTHER)]),
        Message("assistant", [ToolCallPart("1", "zoom", {})]),
        Message("tool", [ToolResultPart("1", "zoom", (secret,))]),
        Message("assistant", "Seen."),
    ]
    options = provider.options(MODEL)
    client = ChatClient(MODEL, store=store, id="a", history=history, **options)
    client.add("Again.", secret)
    assert store.erase(store.load("a").media[0]).snapshots == ("a",)
    with pytest.raises(ConflictError):
        client.add("A client that still holds it cannot write it back.")

    resumed = ChatClient.resume(store, "a", **options)
    assert resumed.history[2].parts[0].text == "[passport.png was erased]"
    provider.script("Fine.")
    resumed.chat("And now?")
    assert provider.last.media == [OTHER]
    store.prune(grace=timedelta())
    assert (store.check().ok, len(place.blobs())) == (True, 1)


def test_the_placeholder_has_the_type_that_the_text_states(store):
    secret = image("JPEG", size=(300, 300))
    store.save(Snapshot(id="a", messages=[f"data:image/jpeg;base64,{b64(secret)}"], metadata={"n": 10**30}))
    store.erase(Media(secret))
    assert Media.from_base64(store.load("a").messages[0]).mime_type == "image/jpeg"
    assert store.load("a").metadata == {"n": 10**30}


def test_a_hash_in_the_text_is_not_a_need(store):
    secret = Media(png(1))
    store.save(
        Snapshot(id="a", messages=[Message("user", [secret])], metadata={"of": f"sha256:{secret.sha256}"})
    )
    store.erase(secret)
    assert store.load("a").metadata == {"of": f"sha256:{secret.sha256}"}
    assert (store.check().ok, store.check().blobs) == (True, 0)


def test_a_packed_file_is_named_and_keeps_its_other_media(store, tmp_path):
    secret = png(1)
    (tmp_path / "log").write_text(f"{b64(secret)} {b64(OTHER)}")
    pin = store.pack_file(tmp_path / "log", tmp_path / "packed").pin
    assert store.erase(Media(secret)).pins == (pin,)
    store.prune(grace=timedelta())
    assert (store.check().ok, store.pins(), store.get(f"sha256:{Media(OTHER).sha256}").read()) == (
        True,
        [pin],
        OTHER,
    )
    with pytest.raises(MediaMissingError):
        store.unpack((tmp_path / "packed").read_bytes())


def test_an_appender_stops_it_until_it_is_closed(store):
    secret = png(1, 120)
    with store.archive.open("run", "a") as file:
        file.write(b64(secret) + "\n")
        file.flush()
        with pytest.raises(ConflictError, match=r"not complete.*transcript run"):
            store.erase(Media(secret))
        assert store.check().ok
    assert store.erase(Media(secret)).transcripts == ("run",)
    assert not holds(store.path, secret)


@pytest.mark.slow
def test_a_writer_to_a_bucket_cannot_hide_a_picture_that_it_has_taken_in(memory_bucket):
    store, secret = memory_bucket.open(), png(1, 120)
    file = store.archive.open("run", "w")
    # This is enough text to be encoded before the file is closed.
    file.write(b64(secret) + "\n" + "Nothing happens.\n" * 1_000_000)
    with pytest.raises(ConflictError, match="media that a running writer holds"):
        store.erase(Media(secret))
    with pytest.raises(ConflictError, match="has been erased meanwhile; write it again"):
        file.close()
    store.erase(Media(secret))
    assert (store.archive.list(), memory_bucket.blobs()) == ([], [])


def test_what_cannot_be_searched_is_named_and_the_rest_is_erased(store):
    store.save(Snapshot(id="a", messages=[b64(png(1))]))
    (store.path / "snapshots/b.json").write_text("{")
    with pytest.raises(StoreError, match=r"not complete.*b\.json"):
        store.erase(Media(png(1)))
    assert is_placeholder(store.load("a").messages[0])
    store.delete("b")
    store.erase(Media(png(1)))
    assert (store.check().ok, holds(store.path, png(1))) == (True, False)


def test_it_goes_from_a_store_of_format_1_which_is_upgraded(tmp_path):
    store = FileStore(
        shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1-plain/store", tmp_path / "old")
    )
    report = store.erase(Media(png(0)))
    assert (report.snapshots, report.pins, report.had_file) == (("foreign", "own"), ("log",), True)
    assert (store.check().ok, holds(store.path, png(0))) == (True, False)
    assert not store.upgrade()
