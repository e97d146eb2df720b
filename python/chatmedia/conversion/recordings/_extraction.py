"""Brings a sound or a video that the gate refuses into a format that it allows."""

import math
import threading
from collections.abc import Iterator
from pathlib import PurePath
from typing import Literal, NamedTuple

from ..._common.units import size_in_words
from ...errors import MediaLimitError, MediaRejectedError
from ...media import Media
from ...messages import MediaPart, TextPart
from .._original import UNKNOWN_TYPE, Original
from .._process import Worker
from .._result import Conversion
from ..worker._protocol import (
    Damage,
    OutputSpec,
    SoundEncoding,
    SoundTrack,
    Survey,
    TimeRange,
    TooLargeError,
    Tracks,
    VideoEncoding,
)
from ..worker.ffmpeg._formats import DEMUXERS, UNTIMED
from . import _codecs
from ._codecs import FLAC, MP3, Format
from ._tracks import can_transcode, check_frame_size, timestamp, track_losses

# The worker holds the result twice, within its limit on memory.
MAX_SIZE = 600_000_000
VIDEO_SIDE = 1920
VIDEO_FRAME_RATE = 30
MAX_VIDEO_BIT_RATE = 8_000_000
# The bit rate for each channel, at which few can hear a loss.
CHANNEL_BIT_RATE = 96_000
# Up to this rate, as in a voice message, lossless sound takes no more room than lossy sound.
SPEECH_SAMPLE_RATE = 16_000
# A header's length may differ from the packets' by this many seconds, and by two frames.
LENGTH_TOLERANCE = 0.15


class Method(NamedTuple):
    """One way to write a recording: the format, and what is done with each track."""

    format: Format
    sound: SoundEncoding | Literal["copy"] | None
    video: VideoEncoding | Literal["copy"] | None


def extracted(original: Original, cancelled: threading.Event) -> Conversion | None:
    """Returns the recording in an allowed format, or None if the file is no recording."""
    is_recording = original.mime_type.startswith(("audio/", "video/"))
    if not (is_recording or original.mime_type == UNKNOWN_TYPE):
        return None
    with Worker(original, "av", cancelled) as worker:
        try:
            surveys: list[Survey] = list(worker.run("ffmpeg._demuxing", "survey"))
        except MediaRejectedError as error:
            if isinstance(error, MediaLimitError) or (is_recording and original.mime_type not in DEMUXERS):
                raise
            # The gate's own refusal says more.
            return None
        if not surveys:
            return None
        (survey,) = surveys
        check_frame_size(original.label, survey.tracks)
        media, method, is_damaged = _written(worker, original, survey)
    losses = (
        *_damage_losses(original, survey, is_damaged),
        *track_losses(original.label, survey.tracks),
        *_encoding_losses(original.label, survey.tracks, method),
    )
    return Conversion((*(TextPart(f"[{loss}]") for loss in losses), MediaPart(media)), losses)


def _written(worker: Worker, original: Original, survey: Survey) -> tuple[Media, Method, bool]:
    """Follows the first method that works, and also says whether it met damage."""
    whole, failure = TimeRange(survey.tracks.origin, math.inf), None
    for method in _methods(survey):
        arguments = (
            survey.source,
            OutputSpec(method.format.muxer, MAX_SIZE),
            whole,
            method.sound,
            method.video,
        )
        name = original.name and f"{PurePath(original.name).stem}.{method.format.extension}"
        try:
            data, *reports = worker.run("ffmpeg._muxing", "written", *arguments)
            return Media(data, name=name), method, any(isinstance(each, Damage) for each in reports)
        except MediaLimitError:
            raise
        except TooLargeError:
            failure = None
        except MediaRejectedError as error:
            # Packets that lack timestamps, for example, cannot be copied, but can be decoded.
            failure = None if "copy" in method and not _can_encode(survey.tracks) else error
    raise failure or MediaLimitError(
        f"{original.label}, of {timestamp(survey.tracks.seconds)}, is too long to bring into an allowed format: "
        f"the limits are {size_in_words(MAX_SIZE)}, and five minutes of 1080p if it must be encoded again; "
        "export it as MP4 or MP3, or a part of it"
    )


def _can_encode(tracks: Tracks) -> bool:
    return not tracks.video or can_transcode(tracks.video, tracks.seconds)


def _methods(survey: Survey) -> Iterator[Method]:
    """Yields the ways to write the recording, from the least loss on."""
    sound, video, seconds = survey.tracks.sound, survey.tracks.video, survey.tracks.seconds
    if not video:
        assert sound
        yield from _sound_methods(sound, seconds)
        return
    format = next((each for each in _codecs.VIDEO if video.codec in each.copies), None)
    if format and survey.source.demuxer not in UNTIMED:
        if sound and sound.codec in format.copies:
            yield Method(format, "copy", "copy")
        yield Method(format, sound and _lossy(format, sound, seconds), "copy")
    if _can_encode(survey.tracks):
        format = _codecs.VIDEO[0]
        bit_rate = int(min(0.7 * MAX_SIZE / _codecs.size_of(1, seconds + 1), MAX_VIDEO_BIT_RATE))
        frame_rate = min(math.ceil(video.frame_rate), VIDEO_FRAME_RATE)
        encoding = VideoEncoding(format.video_encoder, VIDEO_SIDE, frame_rate, bit_rate)
        yield Method(format, sound and _lossy(format, sound, seconds), encoding)


def _sound_methods(sound: SoundTrack, seconds: float) -> Iterator[Method]:
    if format := next((each for each in _codecs.LOSSY_SOUND if sound.codec in each.copies), None):
        yield Method(format, "copy", None)
    exact = _codecs.lossless(FLAC.sound_encoder, sound, *_codecs.LOSSLESS_RATES)
    is_worth_it = _codecs.is_lossless(sound) or sound.sample_rate <= SPEECH_SAMPLE_RATE
    if is_worth_it and _codecs.size_of(exact.bit_rate, seconds) <= MAX_SIZE:
        yield Method(FLAC, exact, None)
    yield Method(MP3, _lossy(MP3, sound, seconds), None)


def _lossy(format: Format, sound: SoundTrack, seconds: float) -> SoundEncoding:
    """The best encoding that leaves most of the room to a video."""
    channels = min(sound.channels, 2)
    best = (CHANNEL_BIT_RATE * channels, 48_000 if sound.sample_rate >= 48_000 else 44_100, channels)
    fitting = (
        rates for rates in (best, *_codecs.LOSSY_RATES) if _codecs.size_of(rates[0], seconds) <= MAX_SIZE / 4
    )
    return _codecs.lossy(format.sound_encoder, sound, *next(fitting, _codecs.LOSSY_RATES[-1]))


def _damage_losses(original: Original, survey: Survey, is_damaged: bool) -> Iterator[str]:
    label, found, stated = original.label, survey.tracks.seconds, survey.stated_seconds
    video = survey.tracks.video
    tolerance = LENGTH_TOLERANCE + (2 / video.frame_rate if video else 0)
    # A header may count from zero where the packets start later.
    if stated and max(survey.tracks.origin, 0) + found < stated - tolerance:
        yield f"{label} is cut short: only {timestamp(found)} of its {timestamp(stated)} can be played"
    elif is_damaged or survey.is_damaged or original.mime_type in DEMUXERS:
        yield f"{label} is damaged or cut short, so parts may be missing from the {timestamp(found)} that can be played"


def _encoding_losses(label: str, tracks: Tracks, method: Method) -> Iterator[str]:
    if tracks.video and isinstance(method.video, VideoEncoding):
        if max(tracks.video.width, tracks.video.height) > VIDEO_SIDE:
            yield f"the frames of {label} are shrunk to {VIDEO_SIDE} pixels a side"
        if tracks.video.frame_rate > VIDEO_FRAME_RATE + 1:
            yield f"only {VIDEO_FRAME_RATE} frames a second of {label} are kept"
    if tracks.sound and isinstance(method.sound, SoundEncoding):
        if method.sound.channels < tracks.sound.channels:
            yield f"the {tracks.sound.channels} channels of {label} are mixed down to {method.sound.channels}"
        if method.format != FLAC and method.sound.bit_rate < CHANNEL_BIT_RATE * method.sound.channels:
            yield f"the sound of {label} is compressed to {method.sound.bit_rate // 1000} kbit/s"
