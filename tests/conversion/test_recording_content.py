"""HDR, metadata, helpers, and recordings that the gate refuses."""

import io
import sys
import tarfile
import threading
import zipfile
from pathlib import Path
from random import Random

import pytest

from chatmedia import Media, MediaLimitError, MediaRejectedError, MediaUnsupportedError
from chatmedia.conversion._original import Original
from chatmedia.conversion._result import HelperPart
from chatmedia.conversion.recordings import _extraction, _recording, _tracks
from chatmedia.conversion.worker.ffmpeg._muxing import CAMCORDER_DATA
from support.media_files import BOTH, SOUND, VIDEO, ffmpeg, image, made
from support.pictures import shown
from support.recordings import first_frame, pitch, probed, signal_of, texts
from support.slow import slow_except
from support.specs import spec_for

TONES = "-f lavfi -i 'aevalsrc=0.5*sin(2*PI*t*if(lt(t\\,5)\\,400\\,800)):d=10'"
PLACE = "-metadata location=+48.8577+002.2950/ -metadata comment=Secret -metadata:s title=Secret"


def converted(data, *types, **options):
    conversion = _recording.converted(Media(data, name="a"), spec_for(*types, **options))
    assert all(f"[{loss}]" in conversion.parts[0].text for loss in conversion.losses)
    return conversion


def extracted(data):
    original = Original.of_bytes(data, "a.bin")
    assert not original.media
    conversion = _extraction.extracted(original, threading.Event())
    assert not conversion or texts(conversion.parts) == [f"[{loss}]" for loss in conversion.losses]
    return conversion


def helped(conversion, task):
    return [part.media for part in conversion.parts if isinstance(part, HelperPart) and part.task == task]


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"], ids=["PQ", "HLG"])
@pytest.mark.parametrize("taken", slow_except(["image/png", "video/mp4", "video/webm"], "image/png"))
def test_hdr_is_mapped_so_that_white_is_white(transfer, taken):
    # The last is a colour of BT.709, with 0.6, 0.2 and 0.05 of white, in the primaries of BT.2020.
    lights = [(0, 0, 0), (0.18,) * 3, (1, 1, 1), (4, 4, 4), (0.4445, 0.2259, 0.0722)]
    colours = ["".join(f"{round(255 * signal_of(transfer, each)):02x}" for each in light) for light in lights]
    boxes = ",".join(f"drawbox={32 * at}:0:32:32:0x{colour}:fill" for at, colour in enumerate(colours))
    video = ffmpeg(
        f"-f lavfi -i color=s=160x32:d=0.2,format=rgb24,{boxes} -vf scale=out_color_matrix=bt2020,format=yuv420p10 "
        f"-colorspace bt2020nc -color_primaries bt2020 -color_trc {transfer} -crf 1 -f mp4"
    )
    result = converted(video, taken, end=0.15).media[0]
    if result.kind == "video":
        assert probed(result.read())["streams"][0].get("color_transfer", "bt709") == "bt709"
        result = Media(first_frame(result.read()))
    picture = shown(result).convert("RGB")
    expected = [(0, 0, 0), (125,) * 3, (244,) * 3, (254,) * 3, (206, 130, 73)]
    for at, colour in enumerate(expected):
        assert picture.getpixel((32 * at + 16, 16)) == pytest.approx(colour, abs=6)


@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize(
    "taken", slow_except(["video/mp4", "video/webm", "audio/mp4", "audio/mpeg"], "video/mp4")
)
def test_metadata_goes_along_only_if_it_is_wanted(taken, keep):
    [result] = converted(ffmpeg(f"{BOTH} {PLACE} -f mov"), taken, keep_metadata=keep).media
    found = str(probed(result.read()))
    assert ("48.85" in found, "Secret" in found, b"Secret" in result.read()) == (keep,) * 3


@pytest.mark.slow
def test_a_camcorders_data_in_the_frames_is_not_copied():
    note = "-bsf:v h264_metadata=sei_user_data=17ee8c60-f84d-11d9-8cd6-0800200c9a66+MDPMSecret"
    video = ffmpeg(f"{VIDEO} {note} -f mov")
    assert CAMCORDER_DATA in video
    assert b"Secret" not in converted(video, "video/mp4").media[0].read()
    assert b"Secret" in converted(video, "video/mp4", keep_metadata=True).media[0].read()


def test_a_helper_gets_sound_as_a_compact_mp3():
    conversion = converted(made("wav"), helper_hears=True)
    [sound] = helped(conversion, "transcribe")
    assert (sound.mime_type, probed(sound.read())["streams"][0]["bit_rate"]) == ("audio/mpeg", "32000")
    assert (pitch(sound.read()), conversion.media, conversion.losses) == (pytest.approx(440, abs=8), (), ())
    assert not helped(converted(made("wav"), "audio/mpeg", helper_hears=True), "transcribe")


@pytest.mark.slow
def test_long_sound_goes_in_labelled_parts_that_overlap(monkeypatch):
    monkeypatch.setattr(_recording, "HELPER_PART_SECONDS", 3)
    conversion = converted(ffmpeg(f"{TONES} -f wav"), helper_hears=True, start=1)
    assert texts(conversion.parts)[1:] == [f"[Sound from 0:0{at}.0 to 0:{at + 3:02}.0]" for at in (1, 4, 7)]
    parts = helped(conversion, "transcribe")
    assert [each.duration for each in parts] == pytest.approx([3, 5, 5], abs=0.3)
    assert [pitch(each.read()) for each in parts[::2]] == pytest.approx([400, 800], abs=8)
    monkeypatch.setattr(_recording, "MAX_HELPER_HOURS", 0.001)
    with pytest.raises(MediaLimitError, match=r"that a helper transcribes; use .* start= and end="):
        converted(ffmpeg(f"{TONES} -f wav"), helper_hears=True)


@pytest.mark.parametrize(
    ("types", "options", "expected", "words"),
    [
        ((), {"helper_sees": True, "helper_hears": True}, (0, 1, 1), "still frames and a transcript of a"),
        ((), {"helper_sees": True}, (0, 1, 0), "without the sound"),
        ((), {"helper_hears": True}, (0, 0, 1), "only a transcript of a"),
        (("image/jpeg",), {"helper_sees": True, "helper_hears": True}, (1, 0, 1), "and a transcript"),
        (("audio/mpeg",), {"helper_sees": True, "helper_hears": True}, (1, 1, 0), "and the sound"),
    ],
)
def test_a_helper_gets_what_the_model_cannot_take_of_a_video(types, options, expected, words):
    conversion = converted(made("mp4"), *types, **options)
    found = (conversion.media, helped(conversion, "describe"), helped(conversion, "transcribe"))
    assert tuple(map(bool, found)) == expected
    assert words in conversion.losses[-1]


def test_a_helper_that_only_hears_is_of_no_use_for_a_silent_video():
    with pytest.raises(MediaUnsupportedError, match=r"use helper= or another model$"):
        converted(made("mp4-silent"), helper_hears=True)


def codecs(media):
    return [stream["codec_name"] for stream in probed(media.read())["streams"]]


REFUSED = {
    "mkv": (f"{BOTH} -c:a aac -f matroska", ["h264", "aac"]),
    "mkv-ac3": (f"{BOTH} -c:a ac3 -f matroska", ["h264", "aac"]),
    "mkv-vp9": (f"{BOTH} -c:v libvpx-vp9 -c:a libopus -f matroska", ["vp9", "opus"]),
    "mka": (f"{SOUND} -c:a libvorbis -f matroska", ["vorbis"]),
    "ts": (f"{BOTH} -c:v libx264 -c:a aac -f mpegts", ["h264", "aac"]),
    "ts-mpeg2": (f"{BOTH} -f mpegts", ["h264", "aac"]),
    "m2ts": (f"{BOTH} -c:v libx264 -c:a ac3 -mpegts_m2ts_mode 1 -f mpegts", ["h264", "aac"]),
    "ogv": (f"{BOTH} -c:v libtheora -f ogg", ["h264", "aac"]),
    "nut": (f"{BOTH} -f nut", ["h264", "aac"]),
    "rm": (f"{BOTH} -f rm", ["h264", "aac"]),
    "h264": (f"{VIDEO} -f h264", ["h264"]),
    "wma": (f"{SOUND} -f asf", ["mp3"]),
    "caf": (f"{SOUND} -f caf", ["flac"]),
    "ac3": (f"{SOUND} -f ac3", ["mp3"]),
    "eac3": (f"{SOUND} -f eac3", ["mp3"]),
    "au": (f"{SOUND} -ar 8000 -c pcm_mulaw -f au", ["flac"]),
    "w64": (f"{SOUND} -f w64", ["flac"]),
    "wavpack": (f"{SOUND} -f wv", ["flac"]),
    "voc": (f"{SOUND} -f voc", ["flac"]),
}


@pytest.mark.parametrize("name", slow_except(list(REFUSED), "ts"))
def test_a_refused_format_is_brought_into_an_allowed_one(name):
    options, expected = REFUSED[name]
    conversion = extracted(ffmpeg(f"{options} {PLACE}"))
    [media] = conversion.media
    assert (codecs(media), conversion.losses) == (expected, ())
    assert media.duration == pytest.approx(0.4 if name == "h264" else 0.6, abs=0.13)
    assert b"Secret" not in media.read()
    assert name == "h264" or pitch(media.read()) == pytest.approx(440, abs=8)
    assert media.kind == "audio" or shown(Media(first_frame(media.read()))).size == (128, 96)


def test_amr_is_read():
    [media] = extracted(b"#!AMR\n" + (b"\x3c" + Random(0).randbytes(31)) * 50).media
    assert (media.name, media.duration) == ("a.flac", pytest.approx(1, abs=0.03))


def test_an_ogg_with_stray_bytes_is_read_to_its_end():
    data = ffmpeg(f"{TONES} -c libopus -f ogg")
    at = data.index(b"OggS", len(data) // 2)
    conversion = extracted(data[:at] + b"stray" * 9 + data[at:])
    assert conversion.media[0].duration == pytest.approx(10, abs=0.1)


@pytest.mark.slow
def test_joined_broadcasts_are_played_one_after_the_other():
    for codec in ("libx264", "mpeg2video"):
        [media] = extracted(2 * ffmpeg(f"-f lavfi -i testsrc=d=2:s=64x48 -c:v {codec} -f mpegts")).media
        assert media.duration == pytest.approx(4, abs=0.2)


@pytest.mark.slow
def test_subtitles_further_tracks_and_channels_are_named(tmp_path):
    (subtitles := tmp_path / "a.srt").write_text("1\n00:00:00,000 --> 00:00:00,400\nHello\n")
    data = ffmpeg(f"{BOTH} -i {subtitles} -map 0 -map 1 -map 1 -map 2 -ac 6 -c:a ac3 -f matroska")
    assert extracted(data).losses == (
        "only the main tracks of a.bin are used, and not its 1 further track",
        "the subtitles of a.bin are left out",
        "the 6 channels of a.bin are mixed down to 2",
    )


CUT = [
    "wav",
    "flac",
    "ogg",
    "aiff",
    "mp4 -movflags faststart",
    "mp4",
    "webm",
    "avi",
    "matroska",
    "caf",
    "au",
    "asf",
]


@pytest.mark.parametrize("format", slow_except(CUT, "wav", "matroska"))
@pytest.mark.parametrize("share", slow_except([0.6, 0.98], 0.6))
def test_a_file_that_is_cut_short_is_never_passed_off_as_whole(format, share):
    data = ffmpeg(f"{TONES} -f {format}")
    conversion = extracted(data[: int(len(data) * share)])
    assert not conversion or "cut short" in conversion.losses[0]


def archived(kind, data):
    file = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("a", data)
    else:
        with tarfile.open(fileobj=file, mode="w") as archive:
            (entry := tarfile.TarInfo("a")).size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return file.getvalue()


NO_RECORDINGS = {
    "junk": lambda: Random(1).randbytes(300_000),
    "zeros": lambda: bytes(100_000),
    "text": lambda: b"\x1b[1mPlain words\x1b[0m\n" * 999,
    "utf-16": lambda: ("Plain words\n" * 999).encode("utf-16"),
    "letters": lambda: b"G" * 50_000,
    "subtitles": lambda: b"1\n00:00:00,000 --> 00:00:01,000\nHello\n",
    "program": lambda: Path(sys.executable).read_bytes(),
    "zip": lambda: archived("zip", made("mp3")),
    "tar": lambda: archived("tar", made("mp3")),
    "unknown archive": lambda: b"PACKED\0\1" * 99 + ffmpeg(f"{TONES} -f ac3"),
    "ppm": lambda: image("PPM"),
    "avif": lambda: image("AVIF"),
    "empty": lambda: b"",
}


@pytest.mark.parametrize("name", slow_except(list(NO_RECORDINGS), "junk", "zip"))
def test_what_is_no_recording_is_left_alone(name):
    assert extracted(NO_RECORDINGS[name]()) is None


@pytest.mark.parametrize(
    "playlist",
    ["ffconcat version 1.0\nfile {}\n", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"],
    ids=["concat", "hls"],
)
def test_a_playlist_is_not_followed(playlist, provider, tmp_path):
    (other := tmp_path / "other.ts").write_bytes(ffmpeg(f"{SOUND} -f mpegts"))
    for entry in (other, f"{provider.url}/a.ts"):
        assert extracted(playlist.format(entry).encode()) is None
    assert provider.connections == 0


@pytest.mark.slow
def test_a_recording_past_the_limits_or_without_a_decoder_is_a_clear_error(monkeypatch):
    unknown = ffmpeg(f"{VIDEO} -f matroska").replace(b"V_MPEG4/ISO/AVC", b"V_MPEG4/ISO/XYZ")
    with pytest.raises(MediaRejectedError, match=r"a\.bin cannot be decoded \(FFmpeg has no decoder"):
        extracted(unknown)
    monkeypatch.setattr(_tracks, "MAX_TRANSCODED_PIXELS", 1000)
    with pytest.raises(MediaLimitError, match=r"too long to bring into an allowed format.*export it as MP4"):
        extracted(ffmpeg(f"{BOTH} -f mpegts"))
