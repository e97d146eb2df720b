"""`compact --media`: which PNGs become WebP files, and that those open for ever."""

import hashlib
import io
import json
import shutil
import struct
import subprocess
import sys
import zlib
from datetime import timedelta

import pytest
from PIL import Image

from chatmedia import FileStore, Media, MediaCorruptError, StoreError
from support import b64, png, run
from support.old_formats import set_format, unsealed
from support.pictures import saved
from support.places import KEY, Folder
from support.screenshots import (
    DIGEST,
    FROZEN,
    RECIPE,
    SIZE,
    VERSION,
    chunk,
    page,
    png_of,
    rows_of,
    screenshot,
    sealed,
)
from support.skips import require
from support.systems import needs_posix

ORIGINALS = {path.stem: path.read_bytes() for path in sorted((FROZEN / "originals").iterdir())}
SHOT = screenshot()


def ref(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def only_file(store):
    [path] = (store.path / "media").iterdir()
    return path


def pixels(file):
    return Image.open(io.BytesIO(file)).convert("RGBA").tobytes()


def test_a_png_becomes_a_smaller_webp_of_the_same_picture(place):
    store = place.open()
    store.put(SHOT)
    assert store.compact().recompressed == 0
    assert unsealed(place, place.blobs()[0]) == SHOT

    report = store.compact(media=True)
    [key] = place.blobs()
    file = unsealed(place, key)
    assert (report.recompressed, report.media_bytes_saved, report.ok) == (1, len(SHOT) - len(file), True)
    assert len(file) <= 0.9 * len(SHOT)
    assert (Media(file).mime_type, pixels(file)) == ("image/webp", pixels(SHOT))
    assert place.open().get(ref(SHOT)).read() == SHOT


def test_the_file_is_named_and_laid_out_as_the_format_says(store):
    store.put(SHOT)
    store.compact(media=True)
    path = only_file(store)
    file, digest = path.read_bytes(), hashlib.sha256(SHOT)
    assert path.name == f"{digest.hexdigest()}.png.webp"
    assert (file[30:34], file[VERSION], file) == (b"cmPN", 1, sealed(file))
    head = hashlib.sha256(SHOT[:1024]).digest()
    assert file[DIGEST:RECIPE] == digest.digest() + struct.pack("<Q", len(SHOT)) + head


@pytest.mark.slow
def test_ffmpeg_opens_it(store):
    require("ffmpeg")
    store.put(SHOT)
    store.compact(media=True)
    command = ["ffmpeg", "-v", "error", "-i", only_file(store), "-f", "rawvideo", "-pix_fmt", "rgba", "-"]
    assert subprocess.run(command, capture_output=True, check=True).stdout == pixels(SHOT)


@pytest.mark.parametrize("name", ORIGINALS)
def test_the_pngs_of_every_encoder_come_back(store, name):
    original = ORIGINALS[name]
    store.put(original)
    assert store.compact(media=True).recompressed == 1
    assert pixels(only_file(store).read_bytes()) == pixels(original)
    assert store.get(ref(original)).read() == original


@pytest.mark.parametrize(("kind", "key"), [("plain", None), ("encrypted", KEY)], ids=["plain", "encrypted"])
def test_the_frozen_stores_open(tmp_path, kind, key):
    """These files may never change. The encrypted store uses BLAKE3, and holds only two of the pictures."""
    place = Folder(shutil.copytree(FROZEN / kind, tmp_path / kind), **{"key": key} if key else {})
    originals = [ORIGINALS["chromium"], ORIGINALS["pillow-level-6"]] if key else list(ORIGINALS.values())
    assert [unsealed(place, each)[8:12] for each in place.blobs()] == [b"WEBP"] * len(originals)
    assert [place.open().get(ref(each)).read() for each in originals] == originals
    assert place.open().check().ok


def with_wrong_checksum():
    data = bytearray(SHOT)
    data[-13] ^= 1
    return bytes(data)


def split_by_another_chunk():
    stream = zlib.compress(rows_of(page()))
    return png_of(stream[3000:], page().size, before=chunk(b"IDAT", stream[:3000]) + chunk(b"tEXt", b"a\0b"))


def with_a_colour_twice():
    rows = rows_of(page().convert("L"))
    return png_of(zlib.compress(rows), page().size, colour=3, before=chunk(b"PLTE", bytes(768)))


def interlaced():
    # In a picture of one column, only four of the seven passes have pixels.
    rows = [y for start, step in ((0, 8), (4, 8), (2, 4), (1, 2)) for y in range(start, 2000, step)]
    return png_of(
        zlib.compress(b"".join(bytes([0, y // 8]) for y in rows), 0), (1, 2000), colour=0, interlace=1
    )


LEFT_ALONE = {
    "noise": lambda: png(0, side=64),
    "16 bits": lambda: saved(page().convert("L").convert("I;16"), "PNG", compress_level=0),
    "interlaced": interlaced,
    "animated": lambda: saved(page(), "PNG", save_all=True, append_images=[page(1)]),
    "a colour key": lambda: saved(page(), "PNG", transparency=(255, 255, 255)),
    "a colour twice": with_a_colour_twice,
    "a wrong checksum": with_wrong_checksum,
    "split image data": split_by_another_chunk,
    "cut short": lambda: SHOT[:-2000],
    "too few rows": lambda: png_of(zlib.compress(rows_of(page())), (200, 151)),
    "a bomb": lambda: png_of(zlib.compress(bytes(50 << 20)), (200, 150)),
    "too many pixels": lambda: png_of(zlib.compress(bytes(2050 * 2049), 1), (2049, 2049), colour=0),
    "too wide": lambda: png_of(zlib.compress(bytes(16_385), 0), (16_384, 1), colour=0),
    "a size that overflows": lambda: png_of(zlib.compress(bytes(5000), 0), (2**32 - 1, 2**32 - 1)),
    "a JPEG": lambda: saved(page(), "JPEG"),
}


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_what_cannot_be_rebuilt_or_does_not_pay_is_left_alone(store, name, capfd):
    data = LEFT_ALONE[name]()
    store.pack(b64(data).encode())
    before = only_file(store)
    report = store.compact(media=True)
    assert (report.recompressed, report.ok, only_file(store), before.read_bytes()) == (0, True, before, data)
    assert capfd.readouterr().err == ""


def test_a_file_is_replaced_only_if_that_saves_a_tenth(store):
    store.put(SHOT)
    saving = store.compact(media=True).media_bytes_saved
    # Noise after the end adds the same to both files.
    noise = hashlib.shake_128().digest
    paying, not_paying = (SHOT + noise(share * saving - len(SHOT)) for share in (9, 11))
    results = []
    for data in (paying, not_paying):
        store.put(data)
        results.append(store.compact(media=True).recompressed)
    assert results == [1, 0]


def test_a_second_run_reads_no_picture(place):
    store = place.open()
    for data in (SHOT, png(0, side=64), saved(page(), "JPEG")):
        store.put(data)
    assert store.compact(media=True).recompressed == 1
    # It would report the damage if it read these.
    for key in place.blobs():
        place.ruin(key)
    report = store.compact(media=True)
    assert (report.recompressed, report.failures) == (0, ())


def test_a_lost_hint_costs_only_time(place):
    store = place.open()
    store.put(SHOT), store.put(png(0, side=64))
    store.compact(media=True)
    before = {key: place.read(key) for key in place.blobs()}
    place.write("cache/recompressed", b"damaged")
    assert store.compact(media=True).recompressed == 0
    assert {key: place.read(key) for key in place.blobs()} == before


def test_a_damaged_png_is_reported_and_recompressed_once_it_is_healed(place):
    store = place.open()
    store.put(SHOT)
    place.flip(place.blobs()[0], 500)
    with pytest.warns(match="is damaged, and was not recompressed"):
        assert not store.compact(media=True).ok
    store.put(SHOT)
    assert store.compact(media=True).recompressed == 1


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_format_is_upgraded_first(store, version):
    store.put(SHOT)
    set_format(place := Folder(store.path), version)
    assert place.open().compact(media=True).recompressed == 1
    assert json.loads(place.read("store.json"))["version"] == 3


def test_a_webp_that_imitates_a_recompressed_file_is_an_ordinary_blob(place, tmp_path):
    other = FileStore(tmp_path / "other", hash=place.options.get("hash", "sha256"))
    other.put(SHOT)
    other.compact(media=True)
    imitation, store = only_file(other).read_bytes(), place.open()
    store.put(imitation), store.put(SHOT)
    assert store.compact(media=True).recompressed == 1
    assert [store.get(ref(each)).read() for each in (imitation, SHOT)] == [imitation, SHOT]
    assert store.check().ok


def test_the_file_of_another_picture_is_never_taken_for_this_one(store):
    store.put(other := screenshot(1))
    store.compact(media=True)
    file = only_file(store).read_bytes()
    store.erase(other)
    media = store.put(SHOT)
    store.compact(media=True)
    own = only_file(store).read_bytes()
    for wrong in (
        file,
        sealed(own[:RECIPE] + file[RECIPE:]),
        sealed(own[:SIZE] + b"\xff" * 8 + own[SIZE + 8 :]),
    ):
        only_file(store).write_bytes(wrong)
        with pytest.raises(MediaCorruptError):
            media.read()
        assert [problem.kind for problem in store.check().problems] == ["damaged"]


def test_the_file_of_a_later_version_is_not_called_damaged(store):
    media = store.put(SHOT)
    store.compact(media=True)
    file = bytearray(only_file(store).read_bytes())
    file[VERSION] = 2
    only_file(store).write_bytes(sealed(file))
    with pytest.raises(StoreError, match="upgrade chatmedia"):
        media.read()
    assert [problem.kind for problem in store.repair().problems] == ["unreadable"]


@needs_posix("limits on memory")
@pytest.mark.parametrize("path", sorted((FROZEN / "forged").iterdir()), ids=lambda path: path.stem)
def test_a_forged_recipe_gets_little_memory_and_prints_nothing(store, path):
    """Unchecked, preflate-rs allocates gigabytes for each of these."""
    store.put(ORIGINALS["zlib-level-6"])
    store.compact(media=True)
    only_file(store).write_bytes(path.read_bytes())
    program = (
        "import resource, sys, chatmedia\n"
        "if sys.platform == 'linux': resource.setrlimit(resource.RLIMIT_DATA, (256 << 20, 256 << 20))\n"
        "print(*(problem.kind for problem in chatmedia.FileStore(sys.argv[1]).check().problems))"
    )
    done = subprocess.run([sys.executable, "-c", program, store.path], capture_output=True, timeout=120)
    assert (done.stdout, done.stderr) == (b"damaged\n", b"")


@pytest.mark.slow
def test_progress_counts_the_pictures_and_an_interruption_loses_nothing(store, monkeypatch):
    monkeypatch.setenv("CHATMEDIA_THREADS", "1")
    pictures = [screenshot(seed) for seed in range(64)]
    stored, calls = [store.put(each) for each in pictures], []

    def progress(done, total):
        calls.append((done, total))
        # This reads a picture while its own thread may be encoding one.
        if webp := next(store.path.glob("media/*.webp"), None):
            assert store.get(webp.name[:64]).read() in pictures
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.compact(media=True, progress=progress)
    done, total = calls[-1]
    assert 0 < done <= total == sum(map(len, pictures))
    assert [each.read() for each in stored] == pictures
    assert (len(list(store.path.glob("media/*"))), list(store.path.glob("tmp/*"))) == (64, [])
    assert 0 < store.compact(media=True).recompressed < 64


def test_a_retired_picture_is_left_for_prune_unless_it_is_needed_again(store):
    store.put(SHOT), store.put(screenshot(1))
    assert store.prune().too_young == 2
    packed = store.pack(b64(SHOT).encode())
    assert store.compact(media=True).recompressed == 1
    assert store.prune(grace=timedelta()).removed == 1
    assert (store.unpack(packed), list(store.path.glob("retired/*"))) == (b64(SHOT).encode(), [])


def test_the_command(store):
    store.put(SHOT), store.put(screenshot(1))
    assert b"recompressed" not in run("compact").stdout
    assert b"2 pictures recompressed, which saves " in run("compact", "--media").stdout
    store.put(screenshot(2))
    report = json.loads(run("compact", "--media", "--json").stdout)
    assert (report["recompressed"], report["media_busy"], report["media_bytes_saved"] > 0) == (1, 0, True)
