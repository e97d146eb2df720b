"""Converts sound or video: to another format, or a video to frames and its sound."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import PurePath
from typing import Any

from PIL import Image, ImageChops

from ..._common.remedies import HELPER, TIME_RANGE, Advice
from ..._common.units import counted
from ...errors import MediaLimitError, MediaRejectedError, MediaUnsupportedError
from ...media import Media
from ...messages import MediaPart, TextPart
from ...providers._limits import base64_size, takes_uploads, type_names
from .._original import Original
from .._process import Worker, picture_of
from .._result import Conversion, ConvertedPart, HelperPart
from .._spec import MAX_BASE64_BYTES, MAX_FRAMES, OverBudgetError, Spec
from ..images._pipeline import LEAST_SIDE, encoded_within
from ..images._tiles import TILE_SIDE
from ..worker._protocol import (
    Damage,
    OutputSpec,
    Source,
    TimeRange,
    TooLargeError,
    Tracks,
    VideoEncoding,
)
from ..worker.ffmpeg._formats import DEMUXERS
from . import _codecs
from ._codecs import MP3, Format
from ._tracks import can_transcode, check_frame_size, timestamp, track_losses

LEAST_FRAMES = 4
# A frame needs about this much base64 to be of use, so less room means fewer frames.
FRAME_BYTES = 40_000
# Two frames are alike if no square of BLOCK pixels differs by more than NOISE. A changed letter does.
BLOCK = 8
NOISE = 12
VIDEO_SIDE = 1280
VIDEO_FRAME_RATE = 15
MIN_VIDEO_BIT_RATE = 200_000
MAX_VIDEO_BIT_RATE = 2_000_000
# Each frame and each part of the sound that goes to the helper is a request that is paid for.
HELPER_FRAMES = 6
HELPER_PART_SECONDS = 600
MAX_HELPER_HOURS = 6
HELPER_RATES = (32_000, 16_000, 1)


def converted(media: Media, spec: Spec) -> Conversion:
    label = media.name or f"the {'sound' if media.kind == 'audio' else 'video'}"
    may_show = media.kind == "video" and (spec.sees or spec.helper_sees or _video_formats(spec))
    if not (may_show or _hears(spec) or spec.helper_hears):
        raise _unsupported(label, spec, "sound" if media.kind == "audio" else "video, images or sound")
    source = Source(DEMUXERS[media.mime_type], media.kind == "video")
    with Worker(Original.of_media(media), "av", spec.cancelled) as worker:
        (tracks,) = worker.run("ffmpeg._demuxing", "tracks", source)
        converter = _Converter(media, label, spec, worker, source, tracks)
        header, *parts = converter.parts()
    losses = tuple(dict.fromkeys(converter.losses))
    assert isinstance(header, TextPart)
    return Conversion((TextPart("\n".join([header.text, *(f"[{loss}]" for loss in losses)])), *parts), losses)


def _hears(spec: Spec) -> bool:
    return any(mime_type.startswith("audio/") for mime_type in spec.profile.types)


def _video_formats(spec: Spec) -> list[Format]:
    return [format for format in _codecs.VIDEO if spec.takes(format.mime_type) and spec.limits.has_video_left]


def _unsupported(label: str, spec: Spec, lacking: str) -> MediaUnsupportedError:
    cause = f"{label}: {spec.model_name} takes no {lacking} (it takes {type_names(spec.profile)})"
    return MediaUnsupportedError(Advice(cause, HELPER, "another model"))


class _Converter:
    def __init__(
        self, media: Media, label: str, spec: Spec, worker: Worker, source: Source, tracks: Tracks
    ) -> None:
        self._media, self._label, self._spec, self._worker, self._tracks = media, label, spec, worker, tracks
        self._source = source
        self._stem = PurePath(media.name or media.kind).stem
        self._has_alike = False
        self.losses = list(track_losses(label, tracks))
        if spec.start and spec.start >= tracks.seconds:
            raise ValueError(f"{label} is {tracks.seconds:.1f} s long, so nothing starts at {spec.start:g} s")
        self._range = TimeRange(spec.start or 0, min(spec.end or math.inf, tracks.seconds))
        self._is_whole = self._range == (0, tracks.seconds)
        check_frame_size(label, tracks)

    def parts(self) -> list[ConvertedPart]:
        """Converts the recording. The first part is a text that says what follows."""
        spec, label, tracks, room = self._spec, self._label, self._tracks, self._spec.limits.base64_bytes
        is_heard = bool(tracks.sound) and _hears(spec)
        is_transcribed = bool(tracks.sound) and not is_heard and spec.helper_hears
        if not tracks.video:
            if is_transcribed:
                return [TextPart(f"[{self._subject()}. You get only a transcript.]"), *self._speech()]
            if not is_heard:
                raise _unsupported(f"{label} has only sound", spec, "sound")
            return self._in_one_file(self._sound(room))
        if video := self._video(room):
            return [*self._in_one_file(video), *(self._speech() if is_transcribed else ())]
        if not (spec.sees or spec.helper_sees or is_heard or is_transcribed):
            if _video_formats(spec):
                raise self._too_long()
            raise _unsupported(label, spec, "video or images")
        frames = []
        if spec.sees:
            frames = list(self._frames(spec, room // 2 if is_heard else room, MAX_FRAMES))
        elif spec.helper_sees:
            frames = list(
                self._frames(helper := spec.for_helper(), helper.limits.base64_bytes, HELPER_FRAMES)
            )
        parts: list[ConvertedPart] = []
        for time, frame in frames:
            parts.append(TextPart(f"[Frame at {timestamp(time)}]"))
            parts.append(MediaPart(frame) if spec.sees else HelperPart(frame, "describe"))
        got = []
        if frames:
            got.append(f"{'' if spec.sees else 'a description of '}{counted(len(frames), 'still frame')}")
        if is_heard:
            room -= sum(base64_size(frame) for _, frame in frames if spec.sees)
            parts.append(MediaPart(self._sound(room)))
            got.append("the sound")
        if is_transcribed:
            parts += self._speech()
            got.append("a transcript")
        given = " and ".join(got)
        lost = ", without the sound" if tracks.sound and not (is_heard or is_transcribed) else ""
        self.losses.append(f"{spec.model_name} gets only {given} of {label}{lost}")
        alike = " A frame that looked like the one before it was left out." if self._has_alike else ""
        return [TextPart(f"[{self._subject()}. You get only {given}{lost}.{alike}]"), *parts]

    def _subject(self) -> str:
        kind = "video" if self._tracks.video else "recording"
        subject = f"{self._media.name or 'This'} is a {kind} of {timestamp(self._tracks.seconds)}"
        if self._is_whole:
            return subject
        return (
            f"{subject}. What follows is from {timestamp(self._range.start)} to {timestamp(self._range.end)}"
        )

    def _in_one_file(self, media: Media) -> list[ConvertedPart]:
        form = f", converted to {media.mime_type}" if self._is_whole else ""
        return [TextPart(f"[{self._subject()}{form}.]"), MediaPart(media)]

    def _too_long(self) -> OverBudgetError:
        cause = f"{self._label}: {timestamp(self._range.seconds)} is too long for a request to {self._spec.model_name}"
        return OverBudgetError(Advice(cause, TIME_RANGE))

    def _speech(self) -> Iterator[ConvertedPart]:
        """The sound for the helper, in parts of equal length."""
        track, (start, end), format = self._tracks.sound, self._range, MP3
        assert track
        if end - start > MAX_HELPER_HOURS * 3600:
            cause = f"{self._label}: {timestamp(end - start)} is more than the {MAX_HELPER_HOURS} hours"
            raise MediaLimitError(Advice(f"{cause} that a helper transcribes", TIME_RANGE))
        # A part may be a fifth longer, so that a recording of just over ten minutes stays whole.
        count = max(math.ceil((end - start) / HELPER_PART_SECONDS - 0.2), 1)
        cuts = [start + (end - start) * index / count for index in range(count)]
        ranges = [TimeRange(*each) for each in pairwise([*cuts, end])]
        target = OutputSpec(format.muxer, MAX_BASE64_BYTES, self._spec.keep_metadata)
        encoding = _codecs.lossy(format.sound_encoder, track, *HELPER_RATES)
        files = self._results(
            "ffmpeg._muxing", "sound_parts", self._source, target, list(map(self._in_file, ranges)), encoding
        )
        for number, ((first, last), data) in enumerate(zip(ranges, files, strict=True), 1):
            when = f"from {timestamp(first)} to {timestamp(last)}"
            if not data:
                yield TextPart(f"[There is no sound {when}]")
                continue
            if count > 1:
                yield TextPart(f"[Sound {when}]")
            stem = f"{self._stem}-part-{number}" if count > 1 else self._stem
            yield HelperPart(Media(data, name=f"{stem}.{format.extension}"), "transcribe")

    def _frames(self, spec: Spec, room: int, most: int) -> Iterator[tuple[float, Media]]:
        start, end = self._range
        if not spec.limits.images:
            cause = f"{self._label}: a request to {spec.model_name} has no room for more images"
            raise OverBudgetError(f"{cause}; use fewer attachments", "images")
        wanted = max(math.ceil(end - start) + 1, LEAST_FRAMES)
        count = min(wanted, most, spec.limits.images, max(room // FRAME_BYTES, 1))
        # A few frames are better spent away from the ends, which are often black.
        is_few = count < LEAST_FRAMES or most < MAX_FRAMES
        step = (end - start) / (count if is_few else count - 1)
        times = [start + step * (index + (0.5 if is_few else 0)) for index in range(count)]
        side = int(min(spec.tile_caps().side, TILE_SIDE))
        last: Image.Image | None = None
        arguments = (self._source, self._tracks.origin, times, step / 4, side)
        for done, (time, pixels) in enumerate(self._results("ffmpeg._frames", "frames", *arguments)):
            picture = picture_of(pixels)
            blocks = picture.reduce(BLOCK)
            if last and last.size == blocks.size and not _differ(last, blocks):
                self._has_alike = True
                continue
            stem, caps = f"{self._stem}-{time:.1f}s", spec.tile_caps(room / (count - done))
            frame = encoded_within(picture, "image/jpeg", stem, self._label, spec, caps, LEAST_SIDE)
            last, room = blocks, room - base64_size(frame)
            yield time, frame
        if not last:
            raise MediaRejectedError(
                f"{self._label} has no frame that can be decoded; get or export it again"
            )

    def _sound(self, room: int) -> Media:
        spec, track, profile = self._spec, self._tracks.sound, self._spec.profile
        assert track
        max_size = min(room, profile.max_audio_base64_bytes or room) // 4 * 3
        if spec.limits.may_upload and takes_uploads(profile):
            max_size = min(room // 4 * 3, profile.max_audio_upload_bytes or profile.max_upload_bytes or 0)
        for format in _codecs.LOSSY_SOUND:
            if spec.takes(format.mime_type) and track.codec in format.copies:
                if copy := self._remuxed(format, max_size):
                    return copy
                break
        for format, encoding in _codecs.sound_encodings(track, self._range.seconds):
            if (
                spec.takes(format.mime_type)
                and _codecs.size_of(encoding.bit_rate, self._range.seconds) <= max_size
            ):
                with suppress(TooLargeError):
                    sound = self._written(format, max_size, encoding, None)
                    is_poorer = encoding.channels < track.channels or encoding.sample_rate < min(
                        track.sample_rate, 44_100
                    )
                    if is_poorer or (_codecs.is_lossless(track) and format in _codecs.LOSSY_SOUND):
                        self.losses.append(
                            f"{spec.model_name} gets the sound of {self._label} as {format.mime_type} of "
                            f"{encoding.bit_rate // 1000} kbit/s, in {'mono' if encoding.channels == 1 else 'stereo'}"
                        )
                    return sound
        raise self._too_long()

    def _video(self, room: int) -> Media | None:
        """Encodes the range as video. Returns None if the model takes no video, or if one of any use does not fit."""
        spec, video, sound, seconds = self._spec, self._tracks.video, self._tracks.sound, self._range.seconds
        assert video
        formats, max_size = _video_formats(spec), room // 4 * 3
        codecs = {video.codec, sound.codec} if sound else {video.codec}
        for format in formats:
            if (
                self._media.size <= max_size
                and codecs <= {*format.copies}
                and (copy := self._remuxed(format, max_size))
            ):
                return copy
        if not formats or not can_transcode(video, seconds):
            return None
        format = formats[0]
        sound_encoding = sound and _codecs.lossy(format.sound_encoder, sound, *_codecs.LOSSY_RATES[1])
        # An encoder may spend a second's worth of bits early.
        bit_rate = max_size / _codecs.size_of(1, seconds + 1) - (
            sound_encoding.bit_rate if sound_encoding else 0
        )
        if bit_rate < MIN_VIDEO_BIT_RATE:
            return None
        frame_rate = min(math.ceil(video.frame_rate), VIDEO_FRAME_RATE)
        encoding = VideoEncoding(
            format.video_encoder, VIDEO_SIDE, frame_rate, int(min(bit_rate, MAX_VIDEO_BIT_RATE))
        )
        try:
            transcoded = self._written(format, max_size, sound_encoding, encoding)
        except TooLargeError:
            return None
        self.losses.append(
            f"{spec.model_name} gets {self._label} encoded again, with at most {VIDEO_SIDE} pixels a side "
            f"and {frame_rate} frames a second"
        )
        return transcoded

    def _remuxed(self, format: Format, max_size: int) -> Media | None:
        """Copies the packets into another container.

        Returns None if the packets cannot go into this format as they are, as when they lack timestamps.
        """
        if not self._is_whole:
            return None
        sound, video = "copy" if self._tracks.sound else None, "copy" if format.video_encoder else None
        try:
            return self._written(format, max_size, sound, video)
        except MediaLimitError:
            raise
        except (TooLargeError, MediaRejectedError):
            return None

    def _written(self, format: Format, max_size: int, sound: object, video: object) -> Media:
        target = OutputSpec(format.muxer, max_size, self._spec.keep_metadata)
        arguments = (self._source, target, self._in_file(self._range), sound, video)
        (data,) = self._results("ffmpeg._muxing", "written", *arguments)
        return Media(data, name=f"{self._stem}.{format.extension}")

    def _in_file(self, time_range: TimeRange) -> TimeRange:
        """The range in the file's own timestamps."""
        origin, (start, end) = self._tracks.origin, time_range
        # A file's stated length may be too short, so a range to its end has no end.
        return TimeRange(origin + start, origin + end if end < self._tracks.seconds else math.inf)

    def _results(self, module: str, task: str, *arguments: object) -> Iterator[Any]:
        for result in self._worker.run(module, task, *arguments):
            if isinstance(result, Damage):
                self.losses.append(
                    f"parts of {self._label} are damaged, and {self._spec.model_name} does not get them"
                )
            else:
                yield result


def _differ(one: Image.Image, other: Image.Image) -> bool:
    counts = ImageChops.difference(one, other).histogram()
    return any(count for index, count in enumerate(counts) if index % 256 > NOISE)
