"""Many logs in a bucket: what adding, listing, collecting and copying cost, and what their hints must never hide."""

import json
import threading
from base64 import b64encode
from contextlib import closing
from datetime import timedelta

import pytest
import zstandard

from chatmedia import FileStore, Snapshot, StoreError
from chatmedia.transcripts import collect
from support import png
from support.places import KEY
from support.s3_proxy import Proxy
from support.slow import slow_except
from support.transcripts import contents

COUNT = 24
NOW = timedelta()


@pytest.fixture
def proxy(memory_bucket):
    with closing(Proxy(memory_bucket.s3)) as proxy:
        yield proxy


@pytest.fixture(params=slow_except(["plain", "encrypted"], "plain"))
def far(request, memory_bucket, proxy):
    memory_bucket.options = {"endpoint": proxy.url, "key": KEY if request.param == "encrypted" else None}
    return memory_bucket


@pytest.fixture
def logs(tmp_path):
    folder = tmp_path / "home" / ".claude" / "projects" / "logs"
    folder.mkdir(parents=True)
    for number in range(COUNT):
        picture = png(0)[:8] + number.to_bytes(4) * 5000
        line = {"text": f"This is log {number}.", "image": b64encode(picture).decode()}
        (folder / f"{number:02}.jsonl").write_text(json.dumps(line) + "\n")
    return folder


def sent(proxy, method, folder):
    return [
        each for each in proxy.requests if each.method == method and f"/{folder}/" in each.path.split("?")[0]
    ]


def files_read(proxy):
    folders = ("archive", "snapshots", "media", "text")
    read = [each for folder in folders for method in ("GET", "HEAD") for each in sent(proxy, method, folder)]
    return [each for each in read if each.status != 404]


def sizes(store):
    return {entry.name: entry.size for entry in store.archive.list()}


def sizes_in(logs):
    return {f"logs/{path.name}": path.stat().st_size for path in logs.iterdir()}


def grow(log):
    with log.open("a") as file:
        file.write("{}\n")


def hints(far):
    return far.files("cache/listed-")


@pytest.mark.parametrize(("method", "folder"), [("GET", "archive"), ("PUT", "media"), ("PUT", "archive")])
def test_the_requests_for_many_small_logs_are_made_together(far, proxy, logs, method, folder):
    store, meeting = far.open(), threading.Barrier(8, timeout=30)

    def meet(request):
        if request in sent(proxy, method, folder)[:8]:
            meeting.wait()

    proxy.before = meet
    assert store.archive.add_all(logs).ok
    assert not meeting.broken
    assert len({each.path for each in sent(proxy, "PUT", "locks")}) < 8
    assert len(sent(proxy, "PUT", "media")) == COUNT
    assert list(contents(store).values()) == [path.read_bytes() for path in sorted(logs.iterdir())]


def test_no_log_is_stored_whose_picture_could_not_be_sent(far, proxy, logs):
    store = far.open()
    proxy.fault = lambda request: 412 if request.writes("media") else None
    with pytest.raises(StoreError):
        store.archive.add_all(logs)
    proxy.reset()
    assert sizes(store) == {}
    assert store.archive.add_all(logs).ok
    assert store.check().ok


def test_a_second_add_finds_the_one_picture_that_is_damaged(far, logs):
    far.open().archive.add_all(logs)
    far.open().archive.add_all(logs)
    far.write(far.files("media/")[0], b"damaged")
    statuses = [file.status for file in far.open().archive.add_all(logs).files]
    assert sorted(statuses) == ["repaired"] + ["unchanged"] * (COUNT - 1)
    assert far.open().check().ok


def test_a_listing_reads_only_what_has_changed(far, proxy, logs):
    far.open().archive.add_all(logs)
    proxy.reset()
    assert sizes(far.open()) == sizes_in(logs)
    assert (files_read(proxy), len(proxy.requests)) == ([], 4)

    grow(logs / "07.jsonl")
    far.open().archive.add(logs / "07.jsonl", "logs/07.jsonl")
    far.open().archive.delete("logs/08.jsonl")
    (logs / "08.jsonl").unlink()
    proxy.reset()
    assert sizes(far.open()) == sizes_in(logs)
    assert len(files_read(proxy)) == 1


@pytest.mark.parametrize("harm", ["remove", "damage", "empty"])
def test_lost_summaries_are_made_again(far, proxy, logs, harm):
    far.open().archive.add_all(logs)
    [key] = hints(far)
    content = far.read(key)
    if harm == "remove":
        far.remove(key)
    else:
        far.write(key, b"" if harm == "empty" else content[:99] + bytes([content[99] ^ 1]) + content[100:])
    assert sizes(far.open()) == sizes_in(logs)
    proxy.reset()
    assert sizes(far.open()) == sizes_in(logs)
    assert (files_read(proxy), len(hints(far))) == ([], 1)


def test_a_listing_needs_no_right_to_write(far, proxy, logs):
    far.open().archive.add_all(logs)
    far.remove(*hints(far))
    proxy.fault = lambda request: 412 if request.method != "GET" else None
    assert sizes(far.open()) == sizes_in(logs)


def test_a_listing_sees_damage_to_a_file_that_has_a_summary(far, logs):
    far.open().archive.add_all(logs)
    far.write(far.files("archive/")[0], b"damaged")
    with pytest.warns(match="archive/"):
        assert len(sizes(far.open())) == COUNT - 1


@pytest.mark.slow
def test_small_pieces_of_summaries_are_merged(memory_bucket, tmp_path):
    store = memory_bucket.open()
    (tmp_path / "logs").mkdir()
    for number in range(16):
        (tmp_path / "logs" / str(number)).write_text("{}\n")
    for number in range(9):
        store.archive.add_all(tmp_path / "logs", name=f"run-{number}")
    assert len(hints(memory_bucket)) == 9
    assert (len(sizes(store)), len(hints(memory_bucket)), len(sizes(store))) == (144, 1, 144)


def test_prune_takes_a_deleted_name_out_of_the_summaries(memory_bucket, logs):
    store = memory_bucket.open()
    store.archive.add_all(logs)
    store.archive.delete("logs/08.jsonl")
    store.prune(grace=NOW)
    text = b"".join(zstandard.decompress(memory_bucket.read(key)) for key in hints(memory_bucket))
    assert (b"logs/07.jsonl" in text, b"logs/08.jsonl" in text) == (True, False)


def test_collect_with_nothing_new_reads_no_file_of_the_store(far, proxy, logs, tmp_path):
    collect(far.open(), home=tmp_path / "home")
    proxy.reset()
    assert [file.status for file in collect(far.open(), home=tmp_path / "home").files] == [
        "unchanged"
    ] * COUNT
    assert (files_read(proxy), len(proxy.requests) < 10) == ([], True)

    far.write(far.files("media/")[0], b"damaged")
    grow(logs / "07.jsonl")
    statuses = {file.status for file in collect(far.open(), home=tmp_path / "home").files}
    assert {"repaired", "unchanged"} <= statuses
    assert list(contents(far.open()).values()) == [path.read_bytes() for path in sorted(logs.iterdir())]


@pytest.fixture(params=["to", "from"])
def pair(request, far, logs, tmp_path):
    """A source and its current copy, of which one is the bucket."""
    near = FileStore(tmp_path / "near", key=far.options.get("key"))
    source, target = (near, far.open()) if request.param == "to" else (far.open(), near)
    source.archive.add_all(logs)
    for number in range(COUNT):
        source.save(Snapshot(id=f"chat-{number}", messages=["Hello."]))
    assert source.copy_to(target).copied == 2 * COUNT
    return source, target


def test_a_copy_reads_only_what_has_changed(pair, proxy, logs):
    source, target = pair
    proxy.reset()
    report = source.copy_to(target)
    assert (report.ok, report.unchanged, report.copied) == (True, 2 * COUNT, 0)
    assert (files_read(proxy), len(proxy.requests) < 40) == ([], True)

    grow(logs / "07.jsonl")
    source.archive.add(logs / "07.jsonl", "logs/07.jsonl")
    source.save(source.load("chat-7").model_copy(update={"metadata": {"seen": True}}))
    proxy.reset()
    report = source.copy_to(target)
    assert (report.ok, report.unchanged, report.copied) == (True, 2 * COUNT - 2, 2)
    assert len(files_read(proxy)) < 30
    assert (contents(target), target.load("chat-7").metadata) == (contents(source), {"seen": True})


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["archive", "snapshots", "media", "text"])
@pytest.mark.parametrize("harm", ["remove", "damage"])
def test_a_copy_heals_a_bucket_whose_files_have_summaries(far, logs, tmp_path, folder, harm):
    source = FileStore(tmp_path / "near")
    source.archive.add_all(logs)
    for number in range(20):
        source.save(Snapshot(id=f"chat-{number}", messages=["Hello."]))
    source.copy_to(far.open())
    key = far.files(f"{folder}/")[0]
    far.remove(key) if harm == "remove" else far.write(key, b"damaged")
    assert source.copy_to(far.open()).ok
    assert (far.open().check().ok, contents(far.open()), len(far.open().list())) == (
        True,
        contents(source),
        20,
    )


def test_a_copy_from_a_bucket_reports_a_picture_that_has_gone_since_the_last(far, logs, tmp_path):
    far.open().archive.add_all(logs)
    target = FileStore(tmp_path / "near", key=far.options.get("key"))
    assert far.open().copy_to(target).ok
    far.remove(far.files("media/")[0])
    with pytest.warns(match="missing or damaged"):
        assert len(far.open().copy_to(target).failures) == 1
    assert target.check().ok
