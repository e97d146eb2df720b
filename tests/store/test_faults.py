"""Fails each file operation in turn, and cuts the power before each: the old state or the new one must hold."""

import errno
import io
import itertools
import json
import random
import shutil
import tempfile
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from chatmedia import ChatMediaWarning, FileStore, Media, Snapshot, StoreError
from support import b64, png
from support.old_formats import set_format
from support.places import KEY, Folder
from support.screenshots import screenshot
from support.secrets import key as made_up_key
from support.secrets import private_key, traces_of
from support.snapshots import snapshot
from support.tracing import AVAILABLE, Disk, traced
from support.transcripts import add, append, compact_or_raise, contents, log, words

pytestmark = [
    pytest.mark.skipif(not AVAILABLE, reason="the tracer knows only Linux on x86-64"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]
LOG = " ".join(b64(png(seed)) for seed in (0, 5, 7, 8, 9)).encode()
# Enough blobs for one flush of the whole file system.
LONG_LOG = " ".join(b64(png(seed)) for seed in range(10, 36)).encode()


def replace_and_prune(store, folder):
    store.save(snapshot("old", 3, 4), overwrite=True)
    store.prune(grace=timedelta())


def delete_unsynced_and_prune(store, folder):
    FileStore(store.path, key=store._state["key"], durable=False).delete("old")
    store.prune(grace=timedelta())


def delete_and_compact(store, folder):
    store.archive.delete("second")
    compact_or_raise(store)


OPERATIONS = {
    "save": lambda store, folder: store.save(snapshot("new", 0, 3)),
    "save again": lambda store, folder: store.save(
        store.load("old").model_copy(update={"messages": [b64(png(4))]})
    ),
    "pack": lambda store, folder: store.pack_file(folder / "log", folder / "packed", pin="log"),
    "delete": lambda store, folder: store.delete("old"),
    "prune": lambda store, folder: store.prune(grace=timedelta()),
    "replace and prune": replace_and_prune,
    "delete unsynced and prune": delete_unsynced_and_prune,
}
ARCHIVE_OPERATIONS = {
    "add": lambda store, folder: add(store, "new", log(2)),
    "add grown": lambda store, folder: add(store, "first", log(0) + log(2)),
    "add rewritten": lambda store, folder: add(store, "first", log(2)),
    "append": lambda store, folder: append(store, "first", log(2)),
    "save long": lambda store, folder: store.save(
        Snapshot(id="long", messages=[log(3, 80_000).decode()]), overwrite=True
    ),
    "delete and compact": delete_and_compact,
    "upgrade": lambda store, folder: add(store, "new", log(2)),
}
OPERATIONS |= ARCHIVE_OPERATIONS


@pytest.fixture(params=[None, KEY], ids=["plain", "encrypted"])
def key(request):
    return request.param


@pytest.fixture
def scratch():
    """In memory, since thousands of real syncs would only be slow."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


@pytest.fixture
def fresh(scratch, key, request, monkeypatch):
    """Makes a folder with a log, and a store with a snapshot, a pin, an unneeded blob and a leftover.

    For a test of the archive it also has transcripts and a long snapshot or, for the upgrade, format 1.
    """
    monkeypatch.setenv("CHATMEDIA_THREADS", "1")
    name = request.node.callspec.params.get("name")

    def make(content=LOG):
        folder = scratch / "work"
        shutil.rmtree(folder, ignore_errors=True)
        store = FileStore(folder / "store", key=key)
        store.save(snapshot("old", 0, 1))
        (folder / "earlier").write_bytes(store.pack(b64(png(6)).encode()))
        store.put(png(2))
        (store.path / "tmp/.chatmedia-left.tmp").write_bytes(b"left")
        (folder / "log").write_bytes(content)
        if name == "upgrade":
            set_format(Folder(store.path), 1)
            store = FileStore(store.path, key=key)
        elif name in ARCHIVE_OPERATIONS:
            add(store, "first", log(0))
            add(store, "second", log(1, 2000))
            store.save(Snapshot(id="long", messages=[(words(4, 700) * 100).decode()]))
        return store, folder

    return make


def state(folder, key):
    """All that a user can read. It fails if anything that is named cannot be."""
    store = FileStore(folder / "store", key=key)
    assert [
        problem for problem in store.check().problems if problem.needed_by or problem.kind == "unreadable"
    ] == []
    snapshots = [store.load(info.id) for info in store.list()]
    held = {each.id: (each.messages, [media.read() for media in each.media]) for each in snapshots}
    store.prune(grace=timedelta())
    packed = [folder / name for name in ("earlier", "packed")]
    # An interrupted add may already have kept a copy of what it was going to replace.
    texts = contents(store)
    held |= {
        name: text
        for name, text in texts.items()
        if text != texts.get(name.removesuffix(".~1~")) or "~" not in name
    }
    return held | {path.name: store.unpack(path.read_bytes()) for path in packed if path.exists()}


def after_restart(image, scratch, key):
    shutil.rmtree(scratch / "image", ignore_errors=True)
    for name, content in image:
        (scratch / "image" / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / "image" / name).write_bytes(content)
    return state(scratch / "image", key)


def old_and_new(fresh, key, operation, content=LOG):
    old = state(fresh(content)[1], key)
    store, folder = fresh(content)
    operation(store, folder)
    return old, state(folder, key)


def failure_cases():
    """Each operation meets one error in a plain store and the other in an encrypted one, and they take turns."""
    for number, name in enumerate(["save", "save again", "pack", "delete", "prune", *ARCHIVE_OPERATIONS]):
        errors = [errno.EIO, errno.ENOSPC][:: -1 if number % 2 else 1]
        for key, error in zip([None, KEY], errors, strict=True):
            id = f"{'encrypted' if key else 'plain'}-{name}-{errno.errorcode[error]}"
            yield pytest.param(key, name, error, id=id)


@pytest.mark.slow
@pytest.mark.parametrize(("key", "name", "error"), list(failure_cases()))
def test_any_operation_may_fail(fresh, key, name, error):
    operation = OPERATIONS[name]
    old, new = old_and_new(fresh, key, operation)
    failures = 0
    for failing in itertools.count():
        store, folder = fresh()
        count = itertools.count()

        def before(name, _, count=count, failing=failing):
            # A disk that is full stays full, and one that errs recovers.
            number = next(count)
            stays = error == errno.ENOSPC and number > failing and name in ("write", "mkdir", "fsync")
            return error if number == failing or stays else None

        returned = traced(lambda: operation(store, folder), (StoreError, OSError), before)  # noqa: B023
        assert state(folder, key) in ([new] if returned else [old, new])
        assert not list(folder.glob("store/tmp/*"))
        failures += not returned
        if next(count) <= failing:
            break
    assert failures >= 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content"),
    [*((name, LOG) for name in OPERATIONS), ("pack", LONG_LOG)],
    ids=lambda v: v if isinstance(v, str) else len(v),
)
def test_the_power_may_fail_at_any_moment(fresh, key, name, content, scratch):
    operation, noise = OPERATIONS[name], random.Random(0)
    old, new = old_and_new(fresh, key, operation, content)
    store, folder = fresh(content)

    def images(mixes):
        # Nothing unsynced survives; all does; names do but not contents; and mixtures.
        rules = [lambda _: False, lambda _: True, lambda is_directory: is_directory]
        return {disk.image(rule) for rule in [*rules, *[lambda _: noise.random() < 0.5] * mixes]}

    def before(name, path):
        if name in ("fsync", "syncfs") or (content is LOG and name.startswith(("rename", "link", "unlink"))):
            during.update(images(6))
        if name == "fsync":
            disk.sync(path)
        elif name == "syncfs":
            disk.sync_all()

    with closing(Disk(folder)) as disk:
        during = set()
        assert traced(lambda: operation(store, folder), (), before)
        acknowledged = images(20)
    assert len(during) > 1
    for image in during:
        assert after_restart(image, scratch, key) in (old, new)
    for image in acknowledged:
        assert after_restart(image, scratch, key) == new


def copy_in(store, folder):
    report = FileStore(folder / "source").copy_to(store)
    if not report.ok:
        raise StoreError(report.failures)


def erase(store, folder):
    store.erase(Media(png(0, side=80)))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the copy in")
@pytest.mark.parametrize("operation", [copy_in, erase])
def test_a_power_cut_leaves_a_sound_store_and_the_next_run_finishes(fresh, key, operation, scratch):
    def prepared():
        store, folder = fresh()
        for each, name in ((store, "own"), (FileStore(folder / "source"), "other")):
            add(each, name, log(0) + name.encode())
            each.save(Snapshot(id=name, messages=[log(0, 70_000).decode()]))
            each.pack(log(0), pin=name)
        return store, folder

    store, folder = prepared()
    operation(store, folder)
    new, blobs = state(folder, key), store.check().blobs
    store, folder = prepared()
    during, noise = set(), random.Random(0)

    def before(name, path):
        if name in ("fsync", "syncfs"):
            during.add(disk.image(lambda _: noise.random() < 0.5))
            disk.sync(path) if name == "fsync" else disk.sync_all()

    with closing(Disk(folder)) as disk:
        assert traced(lambda: operation(store, folder), (), before)
        assert after_restart(disk.image(lambda _: False), scratch, key) == new
    assert len(during) > 5
    for image in during:
        after_restart(image, scratch, key)
        operation(restarted := FileStore(scratch / "image/store", key=key), scratch / "image")
        assert (state(scratch / "image", key), restarted.check().blobs) == (new, blobs)


@pytest.mark.slow
def test_an_erasure_of_secrets_that_is_killed_at_any_step_is_finished_by_the_next(fresh, key, scratch):
    secrets = [made_up_key(), private_key()]
    store, folder = fresh()
    text = log(0) + json.dumps(secrets).encode()
    add(store, "own", text)
    store.save(Snapshot(id="own", messages=[words(0, 70_000).decode(), *secrets]))
    during = set()

    def before(name, path):
        # A process that is killed leaves all that it has written.
        during.add(disk.image(lambda _: True))

    with closing(Disk(folder)) as disk:
        assert traced(lambda: store.erase_text(secrets), (), before)
    new = state(folder, key)
    assert len(during) > 10
    for image in during:
        after_restart(image, scratch, key)
        place = Folder(scratch / "image/store", **{"key": key} if key else {})
        place.open().erase_text(secrets)
        assert (traces_of(secrets, place), state(scratch / "image", key)) == ([], new)


@pytest.mark.slow
def test_recompressing_may_fail_or_lose_power_at_any_step(key, scratch, monkeypatch):
    """The store is not durable, but a picture that has reached the disk must stay there."""
    monkeypatch.setenv("CHATMEDIA_THREADS", "1")
    folder, picture, noise = scratch / "work", screenshot(0, (64, 48)), random.Random(0)

    def prepared():
        shutil.rmtree(folder, ignore_errors=True)
        store = FileStore(folder / "store", key=key, durable=False)
        store.save(Snapshot(id="own", messages=[], media=[Media(picture)]))
        return store

    def assert_finished_by_the_next_run(folder):
        assert state(folder, key) == {"own": ([], [picture])}
        FileStore(folder / "store", key=key).compact(media=True)
        assert [path.stat().st_size < len(picture) for path in folder.glob("store/media/*")] == [True]

    def before(name, path):
        during.update(disk.image(rule) for rule in [bool, lambda _: True, lambda _: noise.random() < 0.5])
        calls.append(name)
        if name == "fsync":
            disk.sync(path)

    store, during, calls = prepared(), set(), []
    with closing(Disk(folder)) as disk:
        assert traced(lambda: store.compact(media=True), (), before)
    most_files = max(sum("media/" in name for name, _ in image) for image in during)
    assert most_files == (1 if key else 2)
    for image in during:
        after_restart(image, scratch, key)
        assert_finished_by_the_next_run(scratch / "image")
    for failing in range(len(calls)):
        store, count = prepared(), itertools.count()
        traced(
            lambda: store.compact(media=True),  # noqa: B023
            (StoreError, OSError, ChatMediaWarning),
            lambda *_: errno.EIO if next(count) == failing else None,  # noqa: B023
        )
        assert_finished_by_the_next_run(folder)


def test_the_simulated_power_cut_does_lose_what_was_not_synced(fresh):
    store, folder = fresh()
    with closing(Disk(folder)) as disk:
        store.save(snapshot("new", 0, 3))
        assert "store/snapshots/new.json" not in dict(disk.image(lambda _: False))
        assert dict(disk.image(lambda is_directory: is_directory))["store/snapshots/new.json"] == b""


def test_check_does_not_call_a_blob_damaged_when_only_the_disk_failed(fresh):
    store, _ = fresh()

    def check():
        assert {problem.kind for problem in store.check().problems} == {"unreadable"}

    def before(name, path):
        return errno.EIO if name == "read" and "/media/" in str(path.readlink()) else None

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CHATMEDIA_THREADS", "1")
        assert traced(check, (), before)


def test_a_file_system_without_hard_links_works(scratch, key):
    def before(name, _):
        return {"link": errno.EPERM, "linkat": errno.EPERM, "renameat2": errno.EINVAL}.get(name)

    def use():
        store = FileStore(scratch / "store", key=key)
        store.save(snapshot("new", 0, 1))
        store.pack_file(io.BytesIO(LOG), scratch / "earlier", overwrite=False)

    assert traced(use, (), before)
    assert state(scratch, key) == {"new": ([b64(png(0))], [png(1)]), "earlier": LOG}


def test_a_power_cut_leaves_each_transcript_of_a_large_batch_whole_or_absent(fresh, key, scratch):
    store, folder = fresh()
    old, texts, images = state(folder, key), {str(seed): words(seed, 500) for seed in range(30)}, set()

    def add_all():
        batch = store._core.archive.batch()
        for name, text in texts.items():
            batch.add(io.BytesIO(text), name, False, None)
        batch.commit()

    def before(name, path):
        if name in ("fsync", "syncfs"):
            images.add(disk.image(lambda is_directory: is_directory))
            disk.sync(path) if name == "fsync" else disk.sync_all()

    with closing(Disk(folder)) as disk:
        assert traced(add_all, (), before)
        acknowledged = disk.image(lambda _: False)
    for image in images:
        assert after_restart(image, scratch, key).items() <= (old | texts).items()
    assert after_restart(acknowledged, scratch, key) == old | texts
