"""The values that pass between the worker and its parent."""

from typing import NamedTuple

MAX_FRAME_PIXELS = 8192 * 4352


class UnreadableError(Exception):
    """The file cannot be decoded. The text is the cause."""


class TooLargeError(Exception):
    """A file or a result has passed a limit. Any text is the cause, worded to follow the name of the file."""


class Pixels(NamedTuple):
    """A picture in RGB."""

    size: tuple[int, int]
    stride: int
    data: bytes


class Page(NamedTuple):
    """What a page of a PDF holds."""

    number: int
    size: tuple[float, float]
    """Its width and height in points, as it is shown."""
    text: str
    is_scan: bool
    """Whether what it says is in a picture, and not in its text."""
    figure: float
    """The share of it that pictures and drawings cover, or 0 if they are too small to matter."""
    has_fields: bool
    files: tuple[str, ...]
    """The names of the files that are attached to it."""


class PdfSummary(NamedTuple):
    """What a PDF holds as a whole."""

    pages: int
    files: tuple[str, ...]
    has_xfa: bool
    is_dynamic_xfa: bool


class TimeRange(NamedTuple):
    """A part of a recording, in seconds from its start."""

    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Source(NamedTuple):
    """How a recording is opened."""

    demuxer: str
    has_video: bool


class OutputSpec(NamedTuple):
    """The file that is written."""

    muxer: str
    max_size: int
    keep_metadata: bool = False


class SoundTrack(NamedTuple):
    codec: str
    sample_rate: int
    channels: int


class VideoTrack(NamedTuple):
    codec: str
    width: int
    height: int
    frame_rate: float


class Tracks(NamedTuple):
    """What a recording holds. Of several tracks of one kind, only the main one is used."""

    origin: float
    """The timestamp at which it starts."""
    seconds: float
    video: VideoTrack | None
    sound: SoundTrack | None
    others: int
    """How many further tracks of video or sound it has."""
    subtitles: int


class SoundEncoding(NamedTuple):
    codec: str
    sample_rate: int
    channels: int
    bit_rate: int


class VideoEncoding(NamedTuple):
    codec: str
    side: int
    frame_rate: int
    bit_rate: int


class Survey(NamedTuple):
    """What a pass through a file of unknown format has found."""

    source: Source
    tracks: Tracks
    stated_seconds: float | None
    """The length in its header."""
    is_damaged: bool


class Damage(NamedTuple):
    """Reports, after the results, that parts of the file could not be decoded."""

    packets: int
