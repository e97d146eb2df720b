"""A file as the caller has given it, whether or not the gate allows its type."""

import hashlib
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import IO, NamedTuple, Self

from .._common.arguments import BytesLike, StrPath, frozen_bytes, printable
from ..errors import MediaLimitError, MediaRejectedError
from ..media import Media, sniff

# A file's kind is told from this many of its first bytes.
HEAD_SIZE = 1 << 16
# The gate does not allow these types, but the image pipeline reads them.
CONVERTIBLE_IMAGES = ("image/avif", "image/bmp", "image/tiff")
UNKNOWN_TYPE = "application/octet-stream"


class Original(NamedTuple):
    name: str | None
    mime_type: str
    """It is read from the bytes, and is `UNKNOWN_TYPE` for text and for formats that `sniff` does not know."""
    size: int
    open: Callable[[], IO[bytes]]
    media: Media | None
    """None if the gate has refused the file."""
    refusal: MediaRejectedError | None = None
    """Why the gate has refused it."""

    @classmethod
    def of(cls, source: Media | StrPath | BytesLike) -> Self:
        """Checks the file with the gate, and records any refusal. Raises only if it is no file, or is too large."""
        if isinstance(source, Media):
            return cls.of_media(source)
        if not isinstance(source, str | os.PathLike):
            return cls.of_bytes(frozen_bytes(source, "give a Media, a path or bytes"), None)
        # `Path.expanduser` would raise for a name such as "~lock.docx".
        path = Path(os.path.expanduser(source))  # noqa: PTH111
        try:
            return cls.of_media(Media.from_path(source))
        except MediaRejectedError as error:
            if isinstance(error, MediaLimitError) or not path.is_file():
                raise
            with path.open("rb") as file:
                mime_type, size = sniff(file.read(HEAD_SIZE)), file.seek(0, os.SEEK_END)
            name = printable(path.name)
            return cls(name, mime_type or UNKNOWN_TYPE, size, lambda: path.open("rb"), None, error)

    @classmethod
    def of_media(cls, media: Media) -> Self:
        return cls(media.name, media.mime_type, media.size, lambda: io.BytesIO(media.read()), media)

    @classmethod
    def of_bytes(cls, data: bytes, name: str | None) -> Self:
        try:
            return cls.of_media(Media(data, name=name))
        except MediaRejectedError as error:
            mime_type = sniff(data[:HEAD_SIZE]) or UNKNOWN_TYPE
            return cls(name, mime_type, len(data), lambda: io.BytesIO(data), None, error)

    @property
    def label(self) -> str:
        """Names the file in an error or a loss."""
        return self.media._label() if self.media else self.name or "the attachment"

    @property
    def is_image(self) -> bool:
        """Whether the image pipeline reads it."""
        return self.media.kind == "image" if self.media else self.mime_type in CONVERTIBLE_IMAGES

    def lineage(self) -> list[str]:
        """The hashes that `erase` knows a copy of this file by: its own, and those of what it was made from."""
        if self.media:
            return [self.media.sha256, *self.media._checked.derived_from]
        with self.open() as file:
            digest = hashlib.sha256()
            while block := file.read(1 << 20):
                digest.update(block)
        return [digest.hexdigest()]
