"""Writes a recording in another format: its packets as they are, or encoded again."""

import io
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from fractions import Fraction
from typing import IO, Any, Literal

import av

from .._protocol import (
    Damage,
    OutputSpec,
    SoundEncoding,
    Source,
    TimeRange,
    TooLargeError,
    UnreadableError,
    VideoEncoding,
)
from . import _tone_mapping
from ._demuxing import Recording, time_of
from ._frames import Upright

ENCODER_OPTIONS = {
    "libx264": {"preset": "veryfast", "crf": "23"},
    "libvpx": {"deadline": "good", "cpu-used": "5", "crf": "10"},
}
MILLISECOND = Fraction(1, 1000)
# A decoder of sound needs a few packets before the first that it gets right.
LEAD_IN = 1.0
# Packets before the range wait for the next key frame, which makes them needless.
MAX_WAITING_PACKETS = 300
# A word that is cut at the end of one part of a recording is whole at the start of the next.
OVERLAP_SECONDS = 2
# Camcorders write the time and the position into key frames under this name (AVCHD's "modified DV pack meta").
CAMCORDER_DATA = b"\x20\x0c\x9a\x66MDPM"
# These describe the old file, and not the recording.
FORMAT_TAGS = ("major_brand", "minor_version", "compatible_brands", "encoder", "duration")


class _Output:
    def __init__(self, recording: Recording, target: OutputSpec) -> None:
        self.file, self._max_size = io.BytesIO(), target.max_size
        self.keeps_metadata = target.keep_metadata
        tags = recording.container.metadata if target.keep_metadata else {}
        # Without this flag, a file has random ids, and a request that holds it would differ each time.
        options = {"fflags": "+bitexact"}
        if any(key.startswith("com.") for key in tags):
            options["movflags"] = "use_metadata_tags"
        self.container: Any = av.open(self.file, "w", format=target.muxer, container_options=options)
        self.container.metadata.update({key: tags[key] for key in tags if key.lower() not in FORMAT_TAGS})
        self.is_empty = True

    def write(self, packets: list[Any]) -> None:
        self.container.mux(packets)
        self.is_empty &= not packets
        self.check_size()

    def check_size(self) -> None:
        if self.file.tell() > self._max_size:
            raise TooLargeError


@contextmanager
def _writing(recording: Recording, target: OutputSpec) -> Iterator[_Output]:
    output = _Output(recording, target)
    with output.container:
        yield output
    if output.is_empty:
        raise UnreadableError("nothing in it can be played")
    output.file.seek(0, io.SEEK_END)
    output.check_size()


def written(
    file: IO[bytes],
    source: Source,
    target: OutputSpec,
    time_range: TimeRange,
    sound: SoundEncoding | Literal["copy"] | None,
    video: VideoEncoding | Literal["copy"] | None,
) -> Iterator[bytes | Damage]:
    """Copies or encodes each main track. `time_range` is in the file's own timestamps, and a copy is of all of it."""
    # The header needs the size of the frames before the first packet of sound is written.
    first = _first_frame(Recording(file, source)) if isinstance(video, VideoEncoding) else None
    recording = Recording(file, source)
    with _writing(recording, target) as output:
        tracks: dict[Any, _Copy | _Video | _Sound] = {}
        if video == "copy":
            tracks[recording.video] = _Copy(recording.video, output, time_range.start)
        elif video:
            tracks[recording.video] = _Video(recording, output, time_range, video, first)
        if sound == "copy":
            tracks[recording.sound] = _Copy(recording.sound, output, time_range.start)
        elif sound:
            tracks[recording.sound] = _Sound(recording, output, time_range, sound)
        for packet in recording.packets(*tracks):
            if not (track := tracks[packet.stream]).is_done:
                track.add(packet)
            elif all(each.is_done for each in tracks.values()):
                break
        for track in tracks.values():
            track.finish()
    yield output.file.getvalue()
    if recording.damaged_packets:
        yield Damage(recording.damaged_packets)


def sound_parts(
    file: IO[bytes], source: Source, target: OutputSpec, ranges: Sequence[TimeRange], encoding: SoundEncoding
) -> Iterator[bytes | Damage | None]:
    """Gives a file for each of these consecutive ranges, in one pass, or None for a range that has no sound."""
    recording = Recording(file, source)
    frames = _sound_frames(recording, ranges[0].start)
    recent: deque[tuple[float, Any]] = deque()
    following = next(frames, None)
    for time_range in ranges:
        if not following or following[0] >= time_range.end:
            yield None
            continue
        with _writing(recording, target) as output:
            track = _Sound(recording, output, time_range, encoding)
            for _, frame in recent:
                track.add_frame(frame)
            while following and following[0] < time_range.end:
                recent.append(following)
                while recent[0][0] < following[0] - OVERLAP_SECONDS:
                    recent.popleft()
                track.add_frame(following[1])
                following = next(frames, None)
            track.finish()
        yield output.file.getvalue()
    if recording.damaged_packets:
        yield Damage(recording.damaged_packets)


def _sound_frames(recording: Recording, start: float) -> Iterator[tuple[float, Any]]:
    """Yields the frames of sound from `start` on, each with its time."""
    end = start
    for packet in recording.packets(recording.sound):
        if (time := time_of(packet)) is None or time >= start - LEAD_IN:
            for frame in recording.decoded(packet):
                time = end if (stated := time_of(frame)) is None else stated
                if (end := time + frame.samples / frame.sample_rate) > start:
                    yield time, frame


def _first_frame(recording: Recording) -> Any:
    with closing(recording):
        for packet in recording.packets(recording.video):
            if frames := recording.decoded(packet):
                return frames[0]
    raise UnreadableError("none of its frames can be decoded")


class _Copy:
    def __init__(self, stream: Any, output: _Output, origin: float) -> None:
        self._output, self._shift = output, round(max(origin, 0) / stream.time_base)
        self._stream = output.container.add_stream_from_template(stream, opaque=True)
        self._stream.metadata.clear()
        self._is_private = stream.type == "video" and not output.keeps_metadata
        self.is_done = False

    def add(self, packet: Any) -> None:
        if not packet.size:
            return
        if self._is_private and packet.is_keyframe and CAMCORDER_DATA in bytes(packet):
            raise UnreadableError("its frames hold metadata, which only encoding removes")
        if packet.pts is not None:
            packet.pts -= self._shift
        if packet.dts is not None:
            packet.dts -= self._shift
        packet.stream = self._stream
        self._output.write([packet])

    def finish(self) -> None:
        pass


class _Sound:
    def __init__(
        self, recording: Recording, output: _Output, time_range: TimeRange, encoding: SoundEncoding
    ) -> None:
        self._recording, self._output, self._range = recording, output, time_range
        layout = "mono" if encoding.channels == 1 else "stereo"
        self._stream = output.container.add_stream(encoding.codec, rate=encoding.sample_rate, layout=layout)
        self._stream.bit_rate = encoding.bit_rate
        self._resampler: Any = None
        self._shape: tuple[object, ...] = ()
        self._position: int | None = None
        self.is_done = False

    def add(self, packet: Any) -> None:
        if (time := time_of(packet)) is not None and time < self._range.start - LEAD_IN:
            return
        for frame in self._recording.decoded(packet):
            if (time := time_of(frame)) is not None:
                self.is_done = time >= self._range.end
                if self.is_done or time + frame.samples / frame.sample_rate <= self._range.start:
                    continue
            if self._position is None:
                # Sound that starts after its video must stay in step with it.
                self._position = round(max((time or 0) - self._range.start, 0) * self._stream.rate)
            self.add_frame(frame)

    def add_frame(self, frame: Any) -> None:
        self._position = self._position or 0
        # A broadcast can change its channels and its rate as it goes.
        if (shape := (frame.format.name, frame.layout.name, frame.sample_rate)) != self._shape:
            self._encode(None)
            self._resampler = av.AudioResampler(self._stream.format, self._stream.layout, self._stream.rate)
            self._shape = shape
        frame.pts = None
        self._encode(frame)

    def _encode(self, frame: Any) -> None:
        for resampled in self._resampler.resample(frame) if self._resampler else ():
            resampled.pts, resampled.time_base = self._position, Fraction(1, self._stream.rate)
            self._position += resampled.samples
            self._output.write(self._stream.encode(resampled))

    def finish(self) -> None:
        self._encode(None)
        self._output.write(self._stream.encode(None))


class _Video:
    def __init__(
        self,
        recording: Recording,
        output: _Output,
        time_range: TimeRange,
        encoding: VideoEncoding,
        first: Any,
    ) -> None:
        self._recording, self._output, self._range = recording, output, time_range
        # VP8 has no way to name another matrix.
        matrix = "bt470" if encoding.codec == "libvpx" else None
        self._upright = Upright(recording.video, encoding.side, "yuv420p", matrix)
        self._frame_rate = encoding.frame_rate
        rates = {"maxrate": str(encoding.bit_rate), "bufsize": str(encoding.bit_rate)}
        self._stream = output.container.add_stream(
            encoding.codec, rate=encoding.frame_rate, options=ENCODER_OPTIONS[encoding.codec] | rates
        )
        first = self._upright(first)
        codec = self._stream.codec_context
        codec.width, codec.height, codec.pix_fmt = first.width, first.height, "yuv420p"
        codec.colorspace, codec.color_range = first.colorspace, first.color_range
        if _tone_mapping.is_hdr(recording.video.codec_context):
            codec.color_primaries = codec.color_trc = _tone_mapping.BT709
        # With several threads, the encoder's control of its rate gives other bytes each time.
        codec.bit_rate, codec.time_base, codec.thread_count = encoding.bit_rate, MILLISECOND, 1
        self._waiting: list[Any] = []
        self._before_start: Any = None
        self._last_tick = -1
        self.is_done = False

    def add(self, packet: Any) -> None:
        time = time_of(packet)
        is_early = time is not None and time <= self._range.start
        if is_early and packet.is_keyframe:
            self._waiting.clear()
        self._waiting.append(packet)
        if is_early and len(self._waiting) < MAX_WAITING_PACKETS:
            return
        for frame in (frame for each in self._waiting for frame in self._recording.decoded(each)):
            time = time_of(frame)
            if time is None or time <= self._range.start:
                self._before_start = frame
                continue
            self._encode_opening()
            self.is_done = time >= self._range.end
            if not self.is_done:
                self._encode(frame, time - self._range.start)
        self._waiting.clear()

    def _encode_opening(self) -> None:
        """A screen recording may have had no new frame for a long time when the range starts."""
        if self._before_start:
            self._encode(self._before_start, 0)
        self._before_start = None

    def _encode(self, frame: Any, time: float) -> None:
        if (tick := round(time * self._frame_rate)) > self._last_tick:
            codec = self._stream.codec_context
            picture = self._upright(frame).reformat(codec.width, codec.height)
            picture.pts, picture.time_base = round(1000 * tick / self._frame_rate), MILLISECOND
            picture.pict_type = av.video.frame.PictureType.NONE
            self._output.write(self._stream.encode(picture))
            self._last_tick = tick

    def finish(self) -> None:
        self._encode_opening()
        self._output.write(self._stream.encode(None))
