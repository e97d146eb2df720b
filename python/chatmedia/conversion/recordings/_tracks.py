"""What conversion and extraction both check and say of a recording's tracks."""

from collections.abc import Iterator

from ..._common.units import counted
from ...errors import MediaRejectedError
from ..worker._protocol import MAX_FRAME_PIXELS, Tracks, VideoTrack

# This is about five minutes of 1080p. Transcoding decodes every frame, so more would take too long.
MAX_TRANSCODED_PIXELS = 20_000_000_000
# A file with a varying frame rate may state the rate of its clock, which is far higher.
MAX_FRAME_RATE = 60


def can_transcode(video: VideoTrack, seconds: float) -> bool:
    frames = min(video.frame_rate, MAX_FRAME_RATE) * seconds
    return video.width * video.height * frames <= MAX_TRANSCODED_PIXELS


def check_frame_size(label: str, tracks: Tracks) -> None:
    # FFmpeg gives no size for frames that are over its limit.
    if tracks.video and not 0 < tracks.video.width * tracks.video.height <= MAX_FRAME_PIXELS:
        raise MediaRejectedError(
            f"the frames of {label} are damaged, or over the 8K that is decoded; export it again, smaller"
        )


def track_losses(label: str, tracks: Tracks) -> Iterator[str]:
    if tracks.others:
        yield f"only the main tracks of {label} are used, and not its {counted(tracks.others, 'further track')}"
    if tracks.subtitles:
        yield f"the subtitles of {label} are left out"


def timestamp(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{f'{hours}:{minutes:02}' if hours else minutes}:{tenths / 10:04.1f}"
