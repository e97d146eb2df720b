"""Opens a recording with FFmpeg, and finds its tracks and its length."""

import math
from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from itertools import islice
from typing import IO, Any

import av
import av.logging

from .._protocol import MAX_FRAME_PIXELS, SoundTrack, Source, Survey, Tracks, UnreadableError, VideoTrack
from ._formats import DISCONTINUOUS, FIRST_FRAMES, HEAD_SIZE, UNTIMED, candidates

MPEG_SEQUENCE = b"\0\0\1\xb3"
# Each of a decoder's threads holds frames of its own.
THREADS = 4
THREADS_OVER_1080P = 2
# A timestamp that goes back, or on by more than this many seconds, starts a recording that has been appended.
MAX_GAP = 60
# A file of unknown format is a recording if one of this many packets can be decoded.
PACKETS_TRIED = 600
LIMITS = {"max_pixels": str(MAX_FRAME_PIXELS)}


def _opened(file: IO[bytes], demuxers: list[str]) -> Any:
    file.seek(0)
    return av.open(
        file,
        "r",
        format=demuxers[0] if len(demuxers) == 1 else None,
        container_options={
            # No protocol has this name, so nothing but `file` can be opened.
            "protocol_whitelist": "none",
            # FFmpeg checks its guess against this list before it reads the header.
            "format_whitelist": ",".join(demuxers),
            "fflags": "+genpts",
        },
        options=LIMITS,
        metadata_errors="replace",
        buffer_size=1 << 18,
    )


class Recording:
    """An open file, with its main tracks. PyAV's stubs change from version to version, so its objects are `Any`."""

    def __init__(self, file: IO[bytes], source: Source) -> None:
        file.seek(0)
        self.demuxer = "mpegvideo" if file.read(4) == MPEG_SEQUENCE else source.demuxer
        self.container = _opened(file, [self.demuxer])
        streams = self.container.streams
        self.sound: Any = streams.best("audio") or next(iter(streams.audio), None)
        self.video: Any = None
        if source.has_video and (moving := _moving(streams)):
            best = streams.best("video")
            self.video = best if best in moving else moving[0]
        self.damaged_packets = self._decoded_frames = 0
        self.has_corrupt_packet = False
        self._offsets: dict[int, int] = {}
        self._ends: dict[int, int] = {}
        codec: Any = self.video and self.video.codec_context
        if codec:
            codec.options, codec.thread_type = LIMITS, "AUTO"
            codec.thread_count = THREADS if codec.width * codec.height <= 1920 * 1088 else THREADS_OVER_1080P

    def close(self) -> None:
        self.container.close()

    def packets(self, *streams: Any) -> Iterator[Any]:
        """Yields the streams' packets, and then an empty one for each, which flushes its decoder."""
        try:
            for packet in self.container.demux(*streams):
                self.has_corrupt_packet |= packet.is_corrupt
                if packet.size and self.demuxer in (*DISCONTINUOUS, *UNTIMED):
                    self._retime(packet)
                yield packet
        except av.InvalidDataError:
            self.damaged_packets += 1
            for stream in streams:
                (last := av.Packet()).stream = stream
                yield last

    def _retime(self, packet: Any) -> None:
        """Makes a stream's timestamps run on without a jump."""
        index, end = packet.stream.index, self._ends.get(packet.stream.index)
        if self.demuxer in UNTIMED:
            packet.pts = packet.dts = end or 0
            packet.duration = self._frame_ticks()
        if packet.dts is None:
            return
        offset = self._offsets.get(index, 0)
        if end is not None and not -0.5 <= (packet.dts + offset - end) * packet.time_base <= MAX_GAP:
            offset = self._offsets[index] = end - packet.dts
        packet.dts += offset
        if packet.pts is not None:
            packet.pts += offset
        self._ends[index] = packet.dts + (packet.duration or 1)

    def _frame_ticks(self) -> int:
        return max(round(1 / (Fraction(self.video.guessed_rate or 25) * self.video.time_base)), 1)

    def decoded(self, packet: Any) -> list[Any]:
        try:
            frames = list(packet.decode())
        except av.FFmpegError:
            self.damaged_packets += 1
            return []
        if self.demuxer in UNTIMED:
            # Packets are numbered as they are stored, which is not the order in which their frames are shown.
            for frame in frames:
                frame.pts = self._decoded_frames * self._frame_ticks()
                self._decoded_frames += 1
        return frames


def _moving(streams: Any) -> list[Any]:
    """The tracks of video, without an album's cover."""
    return [each for each in streams.video if av.stream.Disposition.attached_pic not in each.disposition]


def time_of(item: Any) -> float | None:
    """The timestamp of a packet or a frame, in seconds."""
    ticks = item.dts if item.pts is None else item.pts
    return None if ticks is None or not item.time_base else float(ticks * item.time_base)


def survey(file: IO[bytes]) -> Iterator[Survey]:
    """Lets FFmpeg guess the format, and reads the file through. It gives nothing for a format that is not allowed."""
    try:
        with _opened(file, candidates(file.read(HEAD_SIZE))) as container:
            source = Source(container.format.name.partition(",")[0], has_video=True)
    except av.FFmpegError:
        return
    with closing(Recording(file, source)) as recording:
        # FFmpeg may have worked out any other format's length from its bit rate.
        is_stated = source.demuxer not in (*FIRST_FRAMES, "amr") and recording.container.duration
        stated = recording.container.duration / av.time_base if is_stated else None
        # Some demuxers only log that they have skipped damage, or that the file ends early.
        av.logging.set_level(av.logging.ERROR)
        with av.logging.Capture() as logs:
            found = _tracks(recording, is_counted=True)
        av.logging.set_level(None)
        has_error = any(name == recording.container.format.name for _, name, _ in logs)
        is_damaged = has_error or recording.has_corrupt_packet or bool(recording.damaged_packets)
    with closing(Recording(file, source)) as recording:
        packets = islice(recording.packets(recording.video or recording.sound), PACKETS_TRIED)
        if not any(map(recording.decoded, packets)):
            raise UnreadableError("nothing in it can be played")
    # The stated length may be that of a track that was not counted.
    yield Survey(source, found, None if found.others or found.subtitles else stated, is_damaged)


def tracks(file: IO[bytes], source: Source) -> Iterator[Tracks]:
    recording = Recording(file, source)
    # Most formats leave FFmpeg to guess the length, so their packets are counted.
    is_stated = recording.demuxer in ("mov", "matroska") and (recording.container.duration or 0) > 0
    yield _tracks(recording, is_counted=not is_stated)


def _tracks(recording: Recording, is_counted: bool) -> Tracks:
    video = sound = None
    if stream := recording.video:
        codec = _decoder_of(stream)
        video = VideoTrack(
            codec.codec.canonical_name, codec.width, codec.height, float(stream.guessed_rate or 30)
        )
    if stream := recording.sound:
        # A video's frames are of use even if its sound cannot be decoded.
        codec = stream.codec_context if video else _decoder_of(stream)
        if codec and codec.sample_rate:
            sound = SoundTrack(codec.codec.canonical_name, codec.sample_rate, codec.layout.nb_channels)
    if not (video or sound):
        raise UnreadableError("it has neither sound nor video")
    streams = recording.container.streams
    others = len(_moving(streams) if video else ()) + len(streams.audio) - bool(video) - bool(sound)
    origin, seconds = _counted_timeline(recording) if is_counted else _stated_timeline(recording)
    return Tracks(origin, seconds, video, sound, others, len(streams.subtitles))


def _decoder_of(stream: Any) -> Any:
    if not stream.codec_context:
        raise UnreadableError(f"FFmpeg has no decoder for its {stream.type}")
    return stream.codec_context


def _stated_timeline(recording: Recording) -> tuple[float, float]:
    """The first timestamp and the length."""
    container = recording.container
    origin = max(container.start_time or 0, 0) / av.time_base
    # Matroska states where it ends.
    return origin, container.duration / av.time_base - (origin if recording.demuxer == "matroska" else 0)


def _counted_timeline(recording: Recording) -> tuple[float, float]:
    first, last = math.inf, -math.inf
    for packet in recording.packets(*filter(None, (recording.video, recording.sound))):
        if (time := time_of(packet)) is not None:
            first, last = min(first, time), max(last, time + float((packet.duration or 0) * packet.time_base))
    if first > last:
        raise UnreadableError("it has no timestamps")
    return first, last - first
