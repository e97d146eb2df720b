"""`Media` as a value, and the ways to make one."""

import base64
import copy
import hashlib
import json
import os
import pickle
import random
from pathlib import Path
from urllib.parse import quote

import pytest

from chatmedia import Media, MediaLimitError, MediaRejectedError
from support import png
from support.media_files import made, png_chunk, raw_pdf
from support.systems import needs_posix


@pytest.mark.parametrize(
    ("name", "declared", "expected"),
    [
        ("png", "image/jpeg", "image/png"),
        ("heic", "image/png", "image/heic"),
        ("jpeg", " IMAGE/JPG ; q=1", "image/jpeg"),
        ("png", "application/octet-stream", "image/png"),
        ("png", "", "image/png"),
        ("pdf", "application/x-pdf", "application/pdf"),
        ("wav", "audio/x-wav", "audio/wav"),
        ("wav", "audio/wave", "audio/wav"),
        ("mp3", "audio/mp3", "audio/mpeg"),
        ("m4a", "video/mp4", "audio/mp4"),
        ("mp4", "audio/x-m4a", "video/mp4"),
        ("webm-sound", "video/webm", "audio/webm"),
        ("ogg-vorbis", "application/ogg", "audio/ogg"),
    ],
)
def test_a_slip_in_the_declared_type_is_corrected(name: str, declared: str, expected: str) -> None:
    assert Media(made(name), declared).mime_type == expected


@pytest.mark.parametrize(
    ("name", "declared"),
    [
        ("png", "application/pdf"),
        ("png", "text/html"),
        ("png", "png"),
        ("pdf", "image/png"),
        ("gif", "video/mp4"),
        ("mp3", "video/mp4"),
        ("mp4", "audio/webm"),
    ],
)
def test_any_other_mismatch_is_rejected(name: str, declared: str) -> None:
    with pytest.raises(MediaRejectedError, match=rf"^a is \S+, but was declared as {declared};"):
        Media(made(name), declared, name="a")


DATA = png() + b"\xfb\xff" * 3 + bytes((1 - len(png())) % 3)
TEXT = base64.b64encode(DATA).decode()
LINES = base64.encodebytes(DATA).decode()
URI = f"data:image/png;base64,{TEXT}"
SPELLINGS = {
    "bare": TEXT,
    "bytes": TEXT.encode(),
    "unpadded": TEXT.rstrip("="),
    "URL-safe": base64.urlsafe_b64encode(DATA).decode(),
    "lines": LINES,
    "indented lines": LINES.replace("\n", "\r\n  "),
    "list of lines": LINES.splitlines(keepends=True),
    "array of lines": json.dumps(LINES.splitlines(keepends=True), indent=1),
    "escapes": TEXT.replace("/", "\\/").replace("+", "\\u002B").replace("=", "\\u003d"),
    "JSON in JSON": json.dumps(json.dumps(LINES)),
    "URI": URI,
    "URI with parameters": f" DATA:image/jpeg;name=a,b.jpg;BASE64,{TEXT}\n",
    "URI with an accent": f"data:image/png;name=café.png;base64,{TEXT}",
    "URI without a type": f"data:;base64,{TEXT}",
    "URI with percent signs": f"data:image/png;base64,{quote(TEXT, safe='')}",
    "URI in JSON": json.dumps(URI).replace("/", "\\/"),
    "URI in JSON in JSON": json.dumps(json.dumps(URI)),
    "URI in an array of lines": json.dumps([URI[:50], URI[50:]], indent=1),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_of_base64(spelling: str) -> None:
    assert Media.from_base64(SPELLINGS[spelling]).read() == DATA


def test_a_recording_from_a_browser() -> None:
    text = "data:audio/webm;codecs=opus;base64," + base64.b64encode(made("webm-sound-piped")).decode()
    assert Media.from_base64(text).mime_type == "audio/webm"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("data:image/png;base64,", "is empty"),
        ("", "is empty"),
        ("data:image/png,abc", "is a data URI without"),
        ("abc!", "is not base64: it has '!' at position 3"),
        ("ab==cd", "is not base64: it has 'c' at position 4"),
        ("abcde", "is not base64: it is cut short"),
        ("ab\ud800", "is not base64"),
        (URI.replace("image/png", "audio/wav"), "declared as audio/wav"),
    ],
    ids=lambda text: ascii(text[:24]),
)
def test_bad_base64(text: str, words: str) -> None:
    with pytest.raises(MediaRejectedError, match=words):
        Media.from_base64(text)


def test_the_name_plays_no_part(tmp_path: Path) -> None:
    (path := tmp_path / "a.jpg").write_bytes(png())
    media = Media.from_path(path)
    assert (media.mime_type, media.name, media.size) == ("image/png", "a.jpg", len(png()))


@needs_posix("named pipes")
def test_only_a_file_is_read(tmp_path: Path) -> None:
    cases = [(tmp_path, "a folder")]
    if os.name == "posix":
        os.mkfifo(tmp_path / "pipe")
        cases += [("/dev/zero", "a device"), (tmp_path / "pipe", "a pipe")]
    for path, words in cases:
        with pytest.raises(MediaRejectedError, match=f"{words}.*, not a file"):
            Media.from_path(path)
    with pytest.raises(FileNotFoundError):
        Media.from_path(tmp_path / "missing")


def test_a_file_over_2_gb(tmp_path: Path) -> None:
    (path := tmp_path / "a.png").write_bytes(png())
    os.truncate(path, 2_000_000_001)
    with pytest.raises(MediaLimitError, match=r"^a\.png is larger than 2 GB"):
        Media.from_path(path)


@pytest.mark.parametrize("size", [1000, 33 << 20])
@pytest.mark.parametrize("kind", ["image", "document"])
def test_a_media_outlives_its_file(tmp_path: Path, size: int, kind: str) -> None:
    filler = random.Random(0).randbytes(1000) * (size // 1000)
    if kind == "image":
        data = png()[:-12] + png_chunk(b"IDAT", filler) + png()[-12:]
    else:
        data = raw_pdf({4: b"<</Length %d>>stream\n%s\nendstream" % (len(filler), filler)})
    (path := tmp_path / "a").write_bytes(data)
    media = Media.from_path(path)
    os.truncate(path, len(data) - 40)
    with pytest.raises(MediaRejectedError, match="cut short"):
        Media.from_path(path)
    path.write_bytes(b"other")
    assert (media.kind, media.sha256) == (kind, hashlib.sha256(data).hexdigest())
    path.unlink()
    assert media.read() == data


def test_a_media_outlives_its_buffer() -> None:
    buffer = bytearray(png())
    both = [Media(buffer), Media(memoryview(buffer).toreadonly())]
    buffer[:] = bytes(len(buffer))
    assert [media.read() for media in both] == [png(), png()]


@pytest.mark.parametrize("name", ["mime_type", "kind", "size", "sha256", "name", "width", "height", "other"])
def test_it_is_immutable(name: str) -> None:
    with pytest.raises(AttributeError):
        setattr(Media(png()), name, 1)


def test_it_is_equal_by_content() -> None:
    assert len({Media(png(), name="a"), Media(png(), name="b"), Media(png(1))}) == 2
    assert Media(png()) != png()


def test_copies_and_pickles() -> None:
    media = Media(png(), name="a.png")
    for other in (pickle.loads(pickle.dumps(media)), copy.copy(media), copy.deepcopy(media)):
        assert (other, other.name, other.width) == (media, "a.png", 32)


def test_a_pickle_passes_the_gate_again() -> None:
    with pytest.raises(MediaRejectedError):
        pickle.loads(pickle.dumps(Media(png())).replace(b"IEND", b"\0END"))


def test_repr_is_short() -> None:
    assert repr(Media(png(), name="a.png")) == "<Media 'a.png' image/png, 3.2 kB, 32x32>"
    assert len(repr(Media(png(), name="a" * 999))) < 120


@pytest.mark.parametrize("wrong", ["a.png", Path("a.png")])
def test_a_path_is_not_content(wrong) -> None:
    with pytest.raises(TypeError, match=r"Media\.from_path"):
        Media(wrong)


def test_an_attachment_opens_as_a_file_that_can_seek():
    data = png(1, side=80)
    with Media(data)._open() as file:
        assert (file.read(8), file.tell()) == (data[:8], 8)
        assert (file.seek(-12, os.SEEK_END), file.read(100), file.read(1)) == (
            len(data) - 12,
            data[-12:],
            b"",
        )
        assert (file.seek(3), file.read()) == (3, data[3:])
