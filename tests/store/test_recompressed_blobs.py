"""Everything that touches a blob, on one that `compact --media` has recompressed."""

import base64
import hashlib
import io
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from PIL import PngImagePlugin

from chatmedia import FileStore, Media, MediaCorruptError, MediaMissingError, Snapshot, fit
from support import b64, png
from support.pictures import saved
from support.places import KEY, Folder
from support.screenshots import page, screenshot
from support.stored_bytes import holds
from support.transcripts import add, append, contents, read
from support.viewer import Session, attached, viewing

NOW = timedelta()
# They are large enough to become blobs in the archive too.
SHOT, OTHER = (screenshot(seed, (320, 240)) for seed in range(2))
REF = f"sha256:{hashlib.sha256(SHOT).hexdigest()}"
LOG = f'first\n{{"data": "{b64(SHOT)}"}}\nlast\n'.encode()


class Filled:
    """A store whose one blob is recompressed, and is needed by a transcript, a snapshot and a pin."""

    def __init__(self, place):
        self.place, store = place, place.open()
        add(store, "log", LOG)
        store.save(Snapshot(id="chat", messages=[b64(SHOT)], media=[Media(SHOT)]))
        self.packed = store.pack(LOG, pin="pin")
        assert store.compact(media=True).recompressed == 1
        [self.key], self.store = place.blobs(), place.open()
        self.file = place.read(self.key)

    def is_untouched(self):
        return self.place.blobs() == [self.key] and self.place.read(self.key) == self.file

    def assert_sound(self, store=None):
        store = store or self.place.open()
        snapshot = store.load("chat")
        assert (read(store, "log"), snapshot.messages, snapshot.media[0].read()) == (LOG, [b64(SHOT)], SHOT)
        assert (store.check().problems, store.check().blobs) == ((), 1)


@pytest.fixture
def filled(place):
    return Filled(place)


def test_every_read_gives_the_png(filled, tmp_path):
    store = filled.store
    filled.assert_sound()
    media = store.get(REF)
    assert (media.read(), media.mime_type, media.size) == (SHOT, "image/png", len(SHOT))
    assert store.get(filled.packed.decode()).read() == SHOT
    assert store.unpack(filled.packed * 3) == LOG * 3
    store.unpack_file(io.BytesIO(filled.packed), tmp_path / "unpacked")
    assert (tmp_path / "unpacked").read_bytes() == LOG
    assert store.archive.lines("log")[1] == LOG.splitlines(keepends=True)[1]
    assert len(list(store.archive.grep("data"))) == 1
    with store.archive.open("log") as file:
        file.seek(5000)
        assert file.read(100) == LOG[5000:5100]
    store.archive.restore("", tmp_path / "restored")
    assert (tmp_path / "restored/log").read_bytes() == LOG
    (tmp_path / "packed").write_bytes(filled.packed)
    assert store.check_files(tmp_path / "packed", deep=True).ok
    assert pickle.loads(pickle.dumps(store.load("chat").media[0])).read() == SHOT


def test_other_spellings_come_back(filled):
    text = base64.encodebytes(SHOT).replace(b"/", b"\\/").replace(b"\n", b"\\n")
    assert filled.store.unpack(filled.store.pack(text)) == text
    assert filled.is_untouched()


def test_a_pointer_is_checked_against_the_size_of_the_png(filled):
    for size in (len(SHOT) + 1, len(filled.file)):
        with pytest.raises(MediaCorruptError):
            filled.store.unpack(filled.packed.replace(b"size=%d" % len(SHOT), b"size=%d" % size))
    assert filled.store.unpack(filled.packed.replace(b"image/png", b"image/webp")) == LOG


def test_storing_the_png_again_writes_nothing(filled):
    store = filled.store
    assert store.put(SHOT).read() == store.put(store.get(REF)).read() == SHOT
    add(store, "log", LOG), add(store, "again", LOG), append(store, "again", LOG)
    store.save(Snapshot(id="again", messages=[b64(SHOT), REF], media=store.load("chat").media))
    store.pin("again", filled.packed)
    assert store.pack_file(io.BytesIO(LOG), io.BytesIO(), pin="again").bytes_stored == 0
    assert filled.is_untouched()


def test_a_durable_writer_finds_it_among_new_blobs(store):
    """After one new blob, a writer creates the next without looking for it first."""
    filled, durable = Filled(Folder(store.path)), FileStore(store.path)
    text = " ".join(b64(each) for each in [png(0), png(1), SHOT, png(2)]).encode()
    assert durable.unpack(durable.pack(text)) == text
    durable.put(SHOT)
    durable.save(Snapshot(id="again", messages=[REF], media=durable.load("chat").media))
    assert [key for key in filled.place.blobs() if REF[7:] in key] == [filled.key]


@pytest.mark.slow
def test_a_png_of_megabytes_is_found_and_healed(place):
    store, large = place.open(), saved(page(0, (1400, 1100)), "PNG", compress_level=0)
    text = base64.b64encode(large)
    store.put(large)
    assert store.compact(media=True).recompressed == 1
    [key] = place.blobs()
    file = place.read(key)
    store.put(large), add(store, "log", text)
    assert (place.blobs(), place.read(key)) == ([key], file)
    place.flip(key)
    store.put(large)
    assert (len(place.blobs()), read(store, "log") == text, store.check().ok) == (1, True, True)


def test_a_description_without_its_store_is_found_by_hash_and_size(filled):
    detached = Snapshot.model_validate_json(filled.store.load("chat").model_dump_json())
    filled.store.save(detached.model_copy(update={"id": "second"}), overwrite=True)
    assert filled.store.load("second").media[0].read() == SHOT


def test_its_metadata_is_removed_as_before(store):
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Author", "Somebody private")
    media = store.put(saved(page(), "PNG", pnginfo=notes))
    assert store.compact(media=True).recompressed == 1
    assert fit(media, "anthropic:claude-sonnet-4-5").read() == screenshot()


@pytest.mark.slow
def test_the_viewer_serves_the_png(store, tmp_path):
    store.archive.add(Session(tmp_path / "a.jsonl").user(attached(SHOT)).path)
    assert store.compact(media=True).recompressed == 1
    with viewing() as viewer:
        [address] = viewer.get(viewer.logs()[0]).addresses("/media/")
        reply = viewer.get(address)
        assert (reply.body, reply.headers["content-type"]) == (SHOT, "image/png")
        assert viewer.get(address, Range="bytes=5000-5099").body == SHOT[5000:5100]


def test_its_conversions_stay_and_go_with_it(filled):
    media, core = filled.store.load("chat").media[0], filled.store._core
    core.save_conversion(media._checked, "0" * 64, b"converted")
    filled.store.prune(grace=NOW)
    assert core.load_conversion(media._checked, "0" * 64) == b"converted"
    filled.store.erase(REF)
    assert filled.place.files("conversions/") == []


def test_du_and_prune_count_its_file(filled):
    store = filled.store
    usage = store.disk_usage(REF)
    assert (usage.media_bytes, len(usage.entries)) == (len(filled.file), 3)
    assert (store.prune(grace=NOW).kept, filled.is_untouched()) == (1, True)
    store.archive.delete("log"), store.delete("chat"), store.unpin("pin")
    assert (store.prune().too_young, filled.is_untouched()) == (1, True)
    assert (store.prune(grace=NOW).removed, filled.place.blobs(), filled.place.files("retired/")) == (
        1,
        [],
        [],
    )


@pytest.mark.filterwarnings("ignore:packed files will not unpack")
@pytest.mark.parametrize("options", [{}, {"key": KEY, "hash": "blake3"}], ids=["plain", "encrypted-blake3"])
def test_a_copy_gets_the_png_and_keeps_what_it_has_recompressed(filled, tmp_path, options):
    target = Folder(tmp_path / "copy", **options)
    report = filled.store.copy_to(target.open(), decrypt=True)
    assert (report.ok, report.blobs_sent, report.bytes_sent) == (True, 1, len(SHOT))
    filled.assert_sound(target.open())
    assert target.open().compact(media=True).recompressed == 1
    durable = FileStore(target.where, **options)
    assert filled.store.copy_to(durable, decrypt=True).blobs_sent == 0
    assert (durable.copy_to(filled.store, decrypt=True).blobs_sent, filled.is_untouched()) == (0, True)
    target.flip(target.blobs()[0])
    assert filled.store.copy_to(durable, decrypt=True).blobs_sent == 1
    filled.assert_sound(durable)


@pytest.mark.parametrize("at", [0, 20, 50, 200, -1])
def test_damage_is_found_although_the_png_was_read_before(filled, at):
    filled.assert_sound(filled.store)
    filled.place.flip(filled.key, at)
    with pytest.raises(MediaCorruptError):
        filled.store.unpack(filled.packed)
    [problem] = filled.store.check().problems
    assert (problem.kind, len(problem.needed_by)) == ("damaged", 3)


@pytest.mark.parametrize("cure", ["put", "pack", "add", "store", "picture", "log"])
@pytest.mark.parametrize("at", [50, -1], ids=["header", "picture"])
def test_damage_is_healed_and_one_file_is_left(filled, tmp_path, cure, at):
    store, backup = filled.store, Filled(Folder(tmp_path / "backup")).store
    (tmp_path / "picture").write_bytes(SHOT)
    (tmp_path / "log").write_bytes(LOG)
    filled.place.flip(filled.key, at)
    cures = {
        "put": lambda: store.put(SHOT),
        "pack": lambda: store.pack(LOG),
        "add": lambda: add(store, "log", LOG),
        "store": lambda: store.repair(backup),
    }
    cures.get(cure, lambda: store.repair(tmp_path / cure))()
    filled.assert_sound()
    assert store.compact(media=True).recompressed == 1


@pytest.mark.parametrize("unwanted", [SHOT, REF], ids=["file", "ref"])
def test_erase_leaves_nothing_of_it(filled, unwanted):
    store = filled.store
    media = store.load("chat").media[0]
    assert media.read() == SHOT
    # Its base64 is wrapped in a way that makes no blob, so only the picture's content finds it.
    lines = [b64(SHOT)[at : at + 20] for at in range(0, len(b64(SHOT)), 20)]
    add(store, "wrapped", "\n".join(lines).encode())
    add(store, "other", b64(OTHER).encode())
    store.compact(media=True)
    report = store.erase(unwanted)
    assert (report.had_file, report.transcripts, report.snapshots) == (True, ("log", "wrapped"), ("chat",))
    assert (filled.key in filled.place.blobs(), contents(store)["other"]) == (False, b64(OTHER).encode())
    with pytest.raises(MediaMissingError):
        media.read()
    add(store, "later", LOG)
    assert (len(filled.place.blobs()), store.check().ok) == (1, True)


def test_erase_knows_a_recompressed_blob_that_begins_like_the_file(store):
    add(store, "longer", b64(SHOT + b"and some more").encode())
    add(store, "other", b64(OTHER).encode())
    before = store.erase(SHOT, dry_run=True)
    assert store.compact(media=True).recompressed == 2
    assert (store.erase(SHOT, dry_run=True), before.partial) == (before, ("transcript longer",))


def test_no_file_holds_a_trace_of_an_erased_picture(store):
    filled = Filled(Folder(store.path))
    assert holds(store.path, filled.file)
    store.erase(REF)
    assert [holds(store.path, each) for each in (SHOT, filled.file)] == [False, False]


@pytest.fixture
def twins(store):
    """A store as a kill leaves it between writing the WebP and removing the PNG."""
    filled = Filled(Folder(store.path))
    filled.place.write(filled.key.removesuffix(".webp"), SHOT)
    return filled


def test_both_files_count_until_the_next_run_removes_the_png(twins):
    assert (read(twins.store, "log"), twins.store.check().ok) == (LOG, True)
    assert twins.store.disk_usage().media_bytes == len(SHOT) + len(twins.file)
    assert (twins.store.compact(media=True).media_bytes_saved, twins.is_untouched()) == (len(SHOT), True)


def test_erase_removes_both_files(twins):
    twins.store.erase(REF)
    assert twins.place.blobs() == []


@pytest.mark.parametrize("damaged", [0, 1], ids=["png", "webp"])
@pytest.mark.parametrize("job", ["repair", "compact"])
def test_the_sound_one_of_both_files_is_kept(twins, damaged, job):
    twins.place.flip(twins.place.blobs()[damaged])
    assert (twins.store.repair() if job == "repair" else twins.store.compact(media=True)).ok
    twins.assert_sound()


def test_a_folder_that_is_synced_to_a_bucket_and_back_still_reads(store, memory_bucket, tmp_path):
    def sync(source, target):
        for key in source.files():
            if not key.startswith("locks/"):
                target.write(key, source.read(key))
        return target.open()

    filled = Filled(Folder(store.path))
    remote = sync(filled.place, memory_bucket)
    filled.assert_sound(remote)
    remote.put(SHOT), remote.put(OTHER)
    assert (remote.compact(media=True).recompressed, len(memory_bucket.blobs())) == (1, 2)
    local = sync(memory_bucket, back := Folder(tmp_path / "back"))
    assert [local.put(each).read() for each in (SHOT, OTHER)] == [SHOT, OTHER]
    assert [back.read(key)[8:12] for key in back.blobs()] == [b"WEBP"] * 2


def test_a_picture_that_a_writer_holds_is_left_for_the_next_run(store):
    with store.archive.open("log", "ab") as file:
        file.write(LOG)
        file.flush()
        report = store.compact(media=True)
        assert (report.recompressed, report.media_busy) == (0, 1)
    assert (store.compact(media=True).recompressed, read(store, "log")) == (1, LOG)


@pytest.mark.slow
@pytest.mark.parametrize("job", ["erase", "prune"])
def test_a_picture_that_is_removed_while_it_is_encoded_does_not_come_back(place, job):
    store, large = place.open(), screenshot(0, (1600, 1200))
    store.put(large)
    removed = []

    def progress(done, total):
        if total == 0 or removed:
            return
        removed.append(place.open().erase(large) if job == "erase" else place.open().prune(grace=NOW))

    assert store.compact(media=True, progress=progress).recompressed == 0
    assert (len(removed), place.blobs()) == (1, [])


@pytest.mark.slow
def test_readers_writers_and_a_second_compaction_may_run_meanwhile(place, tmp_path):
    store, pictures = place.open(), [screenshot(seed, (128, 72)) for seed in range(40)]
    text, finished = " ".join(map(b64, pictures)).encode(), threading.Event()
    packed = store.pack(text)

    def repeat(job):
        while not finished.is_set():
            job()

    def unpack():
        assert place.open().unpack(packed) == text

    def check():
        assert place.open().check(deep=False).ok

    def copy():
        target = FileStore(tmp_path / f"copy-{len(list(tmp_path.iterdir()))}", hash=store.hash, durable=False)
        assert store.copy_to(target, decrypt=True).ok

    with ThreadPoolExecutor(6) as pool:
        others = [pool.submit(repeat, job) for job in (unpack, check, copy, lambda: store.put(pictures[0]))]
        try:
            reports = list(pool.map(lambda _: place.open().compact(media=True), range(2)))
        finally:
            finished.set()
        for other in others:
            other.result()
    assert sum(report.recompressed for report in [*reports, store.compact(media=True)]) == 40
    assert (len(place.blobs()), store.unpack(packed) == text) == (40, True)
