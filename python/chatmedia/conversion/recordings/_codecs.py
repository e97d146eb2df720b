"""The formats that sound and video are written in, and the rates that fit a number of bytes."""

from collections.abc import Iterator
from typing import NamedTuple

from ..worker._protocol import SoundEncoding, SoundTrack


class Format(NamedTuple):
    mime_type: str
    extension: str
    muxer: str
    sound_encoder: str
    video_encoder: str = ""
    copies: tuple[str, ...] = ()
    """The codecs that it holds, and that any decoder of it knows."""


MP3 = Format("audio/mpeg", "mp3", "mp3", "libmp3lame", copies=("mp3",))
FLAC = Format("audio/flac", "flac", "flac", "flac")
# Each list starts with the format that is tried first.
LOSSY_SOUND = (
    MP3,
    Format("audio/mp4", "m4a", "ipod", "aac", copies=("aac",)),
    Format("audio/ogg", "ogg", "ogg", "libopus", copies=("opus", "vorbis")),
    Format("audio/webm", "webm", "webm", "libopus", copies=("opus", "vorbis")),
    Format("audio/aac", "aac", "adts", "aac", copies=("aac",)),
)
LOSSLESS_SOUND = (
    Format("audio/wav", "wav", "wav", "pcm_s16le"),
    FLAC,
    Format("audio/aiff", "aiff", "aiff", "pcm_s16be"),
)
VIDEO = (
    Format("video/mp4", "mp4", "mp4", "aac", "libx264", ("h264", "hevc", "aac", "mp3")),
    Format("video/webm", "webm", "webm", "libopus", "libvpx", ("vp8", "vp9", "av1", "opus", "vorbis")),
    Format("video/quicktime", "mov", "mov", "aac", "libx264", ("h264", "hevc", "aac")),
)
# The bit rate, the sample rate and the most channels. Speech is still clear at the last.
LOSSY_RATES = (
    (96_000, 44_100, 2),
    (64_000, 44_100, 2),
    (48_000, 24_000, 1),
    (32_000, 24_000, 1),
    (16_000, 16_000, 1),
)
# The highest sample rate and the most channels.
LOSSLESS_RATES = (48_000, 2)
# Longer sound is compressed if it can be, although the request would have room for it.
MAX_LOSSLESS_SIZE = 20_000_000
# Headers, indexes and an encoder's misses of its rate take at most this much.
OVERHEAD = 1.1
LOSSLESS_CODECS = ("alac", "ape", "flac", "mlp", "shorten", "tak", "truehd", "tta", "wavpack", "wmalossless")


def is_lossless(track: SoundTrack) -> bool:
    return track.codec.startswith("pcm_") or track.codec in LOSSLESS_CODECS


def lossy(encoder: str, track: SoundTrack, bit_rate: int, sample_rate: int, channels: int) -> SoundEncoding:
    return SoundEncoding(
        encoder, 48_000 if encoder == "libopus" else sample_rate, min(track.channels, channels), bit_rate
    )


def lossless(encoder: str, track: SoundTrack, sample_rate: int, channels: int) -> SoundEncoding:
    """An encoding with 16 bits a sample, and at most this sample rate and these channels."""
    sample_rate, channels = min(track.sample_rate, sample_rate), min(track.channels, channels)
    return SoundEncoding(encoder, sample_rate, channels, 16 * sample_rate * channels)


def sound_encodings(track: SoundTrack, seconds: float) -> Iterator[tuple[Format, SoundEncoding]]:
    """Yields every way to encode the track, the best first."""

    def in_each_format(sample_rate: int, channels: int) -> list[tuple[Format, SoundEncoding]]:
        return [(each, lossless(each.sound_encoder, track, sample_rate, channels)) for each in LOSSLESS_SOUND]

    exact = in_each_format(*LOSSLESS_RATES)
    if is_lossless(track) and size_of(exact[0][1].bit_rate, seconds) <= MAX_LOSSLESS_SIZE:
        yield from exact
    for rates in LOSSY_RATES:
        yield from ((format, lossy(format.sound_encoder, track, *rates)) for format in LOSSY_SOUND)
    yield from (*exact, *in_each_format(16_000, 1), *in_each_format(8000, 1))


def size_of(bit_rate: float, seconds: float) -> float:
    return bit_rate / 8 * seconds * OVERHEAD
