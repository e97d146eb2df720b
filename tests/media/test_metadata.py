"""Without its metadata a file has nothing private, passes the gate, is no larger, and looks and sounds the same."""

import io
import random
import struct
import subprocess
from contextlib import suppress
from tempfile import NamedTemporaryFile

import pytest
from PIL import Image, ImageSequence, PngImagePlugin

from chatmedia import Media, MediaCorruptError, MediaRejectedError
from support.media_files import (
    BOTH,
    COVER,
    FIXTURES,
    FRAGMENTS,
    SOUND,
    ffmpeg,
    id3,
    image,
    made,
    png_chunk,
    profile,
)
from support.skips import require
from support.slow import slow_except

SECRET = b"Hideout"
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><City>Hideout</City></x:xmpmeta>'
TAGS = (
    "-metadata title=Hideout -metadata comment=Hideout -metadata location=+48.8577+002.2950/ "
    "-metadata creation_time=2024-05-06T07:08:09Z -metadata:s title=Hideout"
)
ORIENTATION, GPS, EXIF = 0x112, 0x8825, 0x8769
STILLS = ["JPEG", "PNG", "WEBP", "HEIF"]


def stripped(data):
    """Returns the file without its metadata, or None, and checks all that holds for every file."""
    media = Media(data)._checked
    result = media.without_metadata()
    if result is None:
        return None
    content = result.read()
    again = Media(content)._checked
    assert result.size == len(content) <= len(data)
    assert content != data
    for fact in ("mime_type", "pixels", "animated", "duration"):
        assert getattr(again, fact) == getattr(result, fact) == getattr(media, fact)
    assert again.without_metadata() is None
    assert result.reader()(7, 1 << 30) == content[7:]
    return content


def shown(data):
    with Image.open(io.BytesIO(data)) as picture:
        frames = [picture] if picture.format == "MPO" else ImageSequence.Iterator(picture)
        facts = [picture.info.get(name) for name in ("icc_profile", "gamma", "transparency", "loop", "adobe")]
        return facts, [(frame.convert("RGBA").tobytes(), frame.info.get("duration")) for frame in frames]


def decoded(data):
    """The hash of each frame of sound and video, and whatever the decoder complains of."""
    require("ffmpeg")
    with NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        command = f"ffmpeg -v error -i {file.name} -map 0:V? -map 0:a? -f framemd5 -".split()
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    frames = [line for line in done.stdout.splitlines() if not line.startswith(b"#")]
    assert frames
    return frames, len(done.stderr.splitlines())


def is_private(data):
    return any(word in data for word in (SECRET, SECRET.decode().encode("utf-16-le"), b"48.8577", b"2024-05"))


def private_exif(orientation=1):
    exif = Image.Exif()
    exif[ORIENTATION], exif[0x10F] = orientation, "Hideout"
    exif.get_ifd(GPS).update({1: "N", 2: (48.0, 51.0, 27.0), 18: "Hideout"})
    return exif.tobytes()


def harmless_exif():
    exif = Image.Exif()
    exif.update({ORIENTATION: 6, 0x11A: 72.0, 0x11B: 72.0, 0x128: 2})
    exif.get_ifd(EXIF).update({0x9000: b"0232", 0xA001: 1, 0xA002: 67, 0xA003: 41})
    return exif.tobytes()


def box(kind, body=b""):
    return struct.pack(">I", 8 + len(body)) + kind + body


def riff_chunk(kind, body):
    return kind + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)


def with_chunks(riff, *chunks):
    body = riff[8:] + b"".join(chunks)
    return b"RIFF" + struct.pack("<I", len(body)) + body


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("format", STILLS)
def test_a_photo_keeps_only_its_orientation_and_its_colours(format, orientation):
    photo = image(format, exif=private_exif(orientation), xmp=XMP, icc_profile=profile())
    result = stripped(photo)
    assert (is_private(photo), is_private(result)) == (True, False)
    assert shown(result) == shown(photo)
    exif = dict(Image.open(io.BytesIO(result)).getexif())
    # HEIF is turned by a box of its own, which the pixels above reflect.
    assert exif == ({ORIENTATION: 1} if format == "HEIF" else {ORIENTATION: 6} if orientation == 6 else {})


@pytest.mark.parametrize("format", STILLS)
def test_harmless_exif_is_nothing_to_remove(format):
    assert stripped(image(format, exif=harmless_exif())) is None


def test_exif_that_is_unlinked_or_broken_goes_too():
    assert not is_private(stripped(image("JPEG", exif=harmless_exif() + SECRET)))
    assert not is_private(stripped(image("JPEG", exif=b"Exif\0\0II*\0\xff\xff\xff\xff" + SECRET)))


def test_a_jpeg_loses_its_makers_segments_and_all_that_trails_it():
    plain = image("JPEG", "CMYK", progressive=True, icc_profile=profile())
    markers = [0xE0, 0xE1, 0xE2, 0xE5, 0xEB, 0xED, 0xEE, 0xFE]
    segments = b"".join(struct.pack(">BBH", 0xFF, marker, 9) + SECRET for marker in markers)
    between_scans = plain.rindex(b"\xff\xda")
    photo = plain[:2] + segments + plain[2:between_scans] + segments + plain[between_scans:]
    assert stripped(photo + image("JPEG", exif=private_exif()) + box(b"ftyp", SECRET)) == plain
    assert stripped(plain + bytes(100)) is None
    assert Image.open(io.BytesIO(stripped(made("jpeg-mpo")))).format == "JPEG"


def test_a_png_keeps_the_chunks_that_are_seen():
    info = PngImagePlugin.PngInfo()
    info.add(b"gAMA", struct.pack(">I", 45455))
    info.add(b"cICP", bytes([9, 16, 0, 1]))
    info.add_text("Software", "A plotting library 3.9")
    plain = image("PNG", "P", frames=3, transparency=0, pnginfo=info, dpi=(144, 144))
    chunks = b"".join(
        png_chunk(kind, SECRET + bytes(5)) for kind in (b"tEXt", b"zTXt", b"iTXt", b"tIME", b"caBX")
    )
    assert stripped(plain) is None
    assert stripped(plain[:33] + chunks + plain[33:-12] + chunks + plain[-12:] + SECRET) == plain


def test_an_animation_keeps_its_frames_and_its_loop():
    gif = image("GIF", frames=3, loop=2, duration=70, comment=SECRET)
    gif = gif[:-1] + b"!\xff\x0bXMP DataXMP\7" + SECRET + b"\0;" + SECRET
    webp = with_chunks(image("WEBP", "RGBA", frames=3, loop=2, xmp=XMP), riff_chunk(b"C2PA", SECRET)) + SECRET
    for animation in (gif, webp):
        assert not is_private(stripped(animation))
        assert shown(stripped(animation)) == shown(animation)


def test_a_heic_loses_its_motion_video():
    photo = made("heic") + box(b"mpvd", SECRET) + SECRET * 3
    assert not is_private(stripped(photo))
    assert shown(stripped(photo)) == shown(made("heic"))


HAVE_METADATA = {
    *("jpeg-metadata", "jpeg-mpo", "gif", "mp3-8-khz", "mp3-cover", "aac-id3"),
    *("flac-id3", "flac-cover", "m4a-cover", "mp4-sound-cover"),
}


@pytest.mark.parametrize("name", slow_except(FIXTURES, "jpeg", "png", "webp", "heic", "pdf", "mp3", "mp4"))
def test_what_an_encoder_writes_by_itself_is_nothing_to_remove(name):
    assert (stripped(made(name)) is not None) == (name in HAVE_METADATA)


RECORDINGS = {
    "mp4": f"{BOTH} -f mp4",
    "mp4-keys": f"{BOTH} -movflags faststart+use_metadata_tags -f mp4",
    "mp4-fragmented": f"{BOTH} {FRAGMENTS} -f mp4",
    "mov": f"{BOTH} -timecode 01:02:03:04 -f mov",
    "3gp": f"{BOTH} -c:a aac -f 3gp",
    "m4a": f"{COVER} -f ipod",
    "webm": f"{BOTH} -c:v libvpx -f webm",
    "webm-live": f"{SOUND} -live 1 -f webm",
    "avi": f"{BOTH} -f avi",
    "wav": f"{SOUND} -write_bext 1 -metadata originator=Hideout -f wav",
    "wav-rf64": f"{SOUND} -rf64 always -f wav",
    "aiff": f"{SOUND} -write_id3v2 1 -f aiff",
    "mp3": f"{COVER} -write_id3v1 1 -f mp3",
    "mp3-id3v2.3": f"{SOUND} -id3v2_version 3 -f mp3",
    "aac": f"{SOUND} -write_id3v2 1 -write_apetag 1 -f adts",
    "flac": f"{COVER} -f flac",
    "vorbis": f"{SOUND} -c libvorbis -f ogg",
    "vorbis-long-comment": f"{SOUND} -metadata lyrics={'Hideout' * 15000} -c libvorbis -f ogg",
    "opus": f"{SOUND} -f opus",
    "ogg-flac": f"{SOUND} -f oga",
    "flv": f"{BOTH} -f flv",
    "wmv": f"{BOTH} -f asf",
}


@pytest.mark.parametrize("name", slow_except(RECORDINGS, "mov", "mp3"))
def test_a_recording_loses_its_tags_and_plays_the_same(name):
    recording = ffmpeg(f"{RECORDINGS[name]} {TAGS}")
    result = stripped(recording)
    assert (is_private(recording), is_private(result)) == (True, False)
    frames, complaints = decoded(result)
    assert (frames, complaints) == (decoded(recording)[0], 0)


def test_a_video_keeps_its_rotation_and_loses_its_dates():
    video = ffmpeg(f"{BOTH} {TAGS} -f mov")
    matrix = video.index(b"tkhd") + 44
    quarter_turn = struct.pack(">5i", 0, 1 << 16, 0, -(1 << 16), 0)
    video = video[:matrix] + quarter_turn + video[matrix + 20 :]
    date = video[video.index(b"mvhd") + 8 :][:4]
    result = stripped(video + box(b"uuid", bytes(16) + XMP) + box(b"free", SECRET) + SECRET * 3)
    assert (result[matrix:][:20], is_private(result), any(date), date in result) == (
        quarter_turn,
        False,
        True,
        False,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "layout", ["", FRAGMENTS, "-movflags frag_keyframe+omit_tfhd_offset -frag_duration 200000"]
)
@pytest.mark.parametrize(("handler", "codec"), [(b"meta", b"gpmd"), (b"sbtl", b"tx3g"), (b"text", b"tx3g")])
def test_the_samples_of_sensor_and_subtitle_tracks_are_blanked(handler, codec, layout, tmp_path):
    cues = (f"{n + 1}\n00:00:00,{n}00 --> 00:00:00,{n}50\nHideout{'!' * n}\n\n" for n in range(6))
    (tmp_path / "track.srt").write_text("".join(cues))
    subtitled = ffmpeg(f"{BOTH} -i {tmp_path / 'track.srt'} -c:s mov_text {layout} -f mp4")
    video = subtitled.replace(b"sbtl", handler).replace(b"tx3g", codec)
    result = stripped(video)
    assert (video.count(SECRET), is_private(result), len(result)) == (6, False, len(video))
    assert decoded(result) == (decoded(video)[0], 0)


@pytest.mark.slow
@pytest.mark.parametrize("container", ["mp4", "mov"])
def test_a_video_plays_without_the_track_of_its_chapters(container, tmp_path):
    chapters = tmp_path / "chapters.txt"
    chapters.write_text(";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/1000\nSTART=0\nEND=300\ntitle=Hideout\n")
    video = ffmpeg(f"{BOTH} -i {chapters} -map_chapters 2 -f {container}")
    result = stripped(video)
    assert (is_private(video), is_private(result)) == (True, False)
    assert decoded(result) == decoded(video)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["", "-live 1"])
def test_a_webm_loses_its_subtitles(layout, tmp_path):
    (tmp_path / "track.srt").write_text("1\n00:00:00,000 --> 00:00:00,300\nHideout\n")
    video = ffmpeg(f"{BOTH} -i {tmp_path / 'track.srt'} -c:v libvpx -c:s webvtt {layout} -f webm")
    result = stripped(video)
    assert (is_private(video), is_private(result), len(result)) == (True, False, len(video))
    assert decoded(result) == decoded(video)


@pytest.mark.slow
def test_an_avi_loses_the_content_of_its_text_stream(tmp_path):
    # FFmpeg cannot write such a stream, so one of sound is renamed.
    (tmp_path / "track").write_bytes(SECRET * 400)
    inputs = f"{BOTH} -f u8 -ar 8000 -i {tmp_path / 'track'} -map 0 -map 1 -map 2"
    video = b"txts".join(ffmpeg(f"{inputs} -c:a pcm_u8 -f avi").rsplit(b"auds", 1))
    result = stripped(video)
    assert (is_private(video), is_private(result), len(result)) == (True, False, len(video))
    assert decoded(result) == decoded(video)


def test_samples_that_lie_past_their_box_are_not_taken_for_a_trailer():
    video = made("mp4-silent")
    data = video.index(b"mdat") - 4
    assert stripped(video[:data] + box(b"mdat", b"\0")[:8] + video[data + 8 :]) is None


def test_the_note_on_gapless_playback_stays():
    note = b"\0engiTunSMPB\0 00000000 00000840 000001CA"
    frame = b"COMM" + struct.pack(">IH", len(note), 0) + note
    assert stripped(id3(b"TIT2\0\0\0\7\0\0" + SECRET + frame) + made("mp3-bare")) == id3(frame) + made(
        "mp3-bare"
    )

    sound = made("m4a")
    tags = box(b"----", box(b"name", bytes(4) + b"iTunSMPB")) + box(
        b"\xa9nam", box(b"data", bytes(8) + SECRET)
    )
    movie = sound.index(b"moov") - 4
    user_data = box(b"udta", box(b"meta", bytes(4) + box(b"ilst", tags)))
    result = stripped(sound[:movie] + box(b"moov", sound[movie + 8 :] + user_data))
    assert (is_private(result), b"iTunSMPB" in result) == (False, True)


def test_joined_mp3_files_lose_the_tags_between_them_and_no_sound():
    sound, last_tag = made("mp3-bare"), (b"TAG" + SECRET).ljust(127, b"\0") + b"\xff"
    joined = 2 * (id3(b"TIT2\0\0\0\7\0\0" + SECRET) + sound + last_tag)
    assert Media(joined)._checked.without_metadata().read() == 2 * sound


def test_a_wav_loses_the_chunks_after_its_sound():
    chunks = [riff_chunk(kind, SECRET * 9) for kind in (b"iXML", b"id3 ", b"_PMX", b"JUNK")]
    result = stripped(with_chunks(made("wav"), *chunks) + (b"TAG" + SECRET).ljust(128))
    assert (is_private(result), result[8:].startswith(made("wav")[8:])) == (False, True)


@pytest.mark.parametrize("padding", [0, pytest.param(40 << 20, marks=pytest.mark.slow)])
def test_a_stored_video_is_read_from_the_store_and_is_still_verified(place, padding):
    video = ffmpeg(f"{BOTH} {TAGS} -f mp4") + box(b"mdat", bytes(padding)) + SECRET * 3
    store = place.open()
    stored = store.put(Media(video))._checked
    assert stored.without_metadata().read() == stripped(video)
    # The damage is in the trailer, which is cut off.
    place.flip(*place.blobs())
    with pytest.raises(MediaCorruptError):
        place.open()._core.attach(stored, None, True).without_metadata().read()


@pytest.mark.slow
@pytest.mark.parametrize("name", [*STILLS, "GIF", *(name for name in RECORDINGS if "long" not in name)])
def test_a_damaged_file_is_refused_or_gives_one_that_passes_the_gate(name):
    if name in RECORDINGS:
        data = ffmpeg(f"{RECORDINGS[name]} {TAGS}")
    else:
        data = image(name, exif=private_exif(6), xmp=XMP, comment="Hideout")
    generator, passed = random.Random(name), 0
    for _ in range(500):
        damaged = bytearray(data)
        for _ in range(generator.randint(1, 3)):
            # The structure is at the ends.
            at = generator.randrange(-min(2500, len(data)), min(800, len(data)))
            damaged[at] = generator.choice([0, 1, 0xFF, generator.randrange(256)])
        result = None
        with suppress(MediaRejectedError):
            result = Media(bytes(damaged))._checked.without_metadata()
        if result:
            assert Media(result.read()).size <= len(damaged)
            passed += 1
    assert passed or name.startswith(("vorbis", "opus", "ogg"))
