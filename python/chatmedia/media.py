"""Attachments. Each passes the gate, which checks that its bytes are a whole file of an allowed type."""

from __future__ import annotations

import errno
import io
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, Any, Literal, Self, TypeAlias, final

from . import _core
from ._common.arguments import BytesLike, StrPath, byte_view, frozen_bytes, printable
from ._common.path_suggestions import remedy_for_missing
from ._common.units import size_in_words

__all__ = ["Media", "sniff"]

Kind: TypeAlias = Literal["image", "document", "audio", "video"]

# No provider accepts a larger attachment inside a request.
MAX_FETCH_SIZE = 100_000_000
FETCH_TIMEOUT = 60.0
# Errors shorten the path, because a caller may have passed megabytes of base64 as one.
MAX_SHOWN_PATH = 1024


@final
class Media:
    """An image, PDF, sound or video whose structure has been checked.

    It is immutable, equal by content, and does not depend on the file or buffer that it came from.

    It can be pickled. A file over 32 MiB is kept in an unlinked, encrypted temporary file. The check takes time
    linear in the file's size, and covers:

    - JPEG: the markers up to the image's end, and the frame and scan headers. Bytes missing inside a scan go
      unnoticed.
    - PNG: the header, the palette, the chunks up to `IEND`, and the CRCs of the image's chunks.
    - GIF, WebP, HEIC and HEIF: the sizes of blocks, chunks or boxes, and that there is an image.
    - PDF: the header, the trailer, at least one page, and that it opens without a password. It is held in memory
      meanwhile. Its object streams may inflate to 16 MiB plus 16 times its size, and to 256 MiB at most.
    - MP3 and AAC: consecutive frames. A cut at either end passes.
    - FLAC and Ogg: the metadata and the first and last frame, or the pages and their CRCs. Ogg may stop after any
      page.
    - WAV, AIFF and AVI: the header and the chunks' sizes, which may be unknown, as from a pipe.
    - MP4, QuickTime, 3GPP and WebM: the sizes of boxes or elements, a track and its data. A live WebM recording may
      end anywhere. A file with only sound is audio.
    - MPEG, FLV and WMV: the sizes of packets. MPEG and FLV may stop after any packet.

    A declared type of the right kind, such as "image/png" for a JPEG, is corrected, and so is audio for video of the
    same container. "application/octet-stream" declares nothing.

    Args:
        data: The file's content.
        mime_type: The type that you expect. It is only compared with the type that is read from the bytes.
        name: The name that errors and listings show.

    Raises:
        MediaRejectedError: The bytes are empty, damaged, not allowed, or of another kind than declared.
    """

    __slots__ = ("_checked", "_name")
    _checked: _core.Media
    _name: str | None

    def __init__(self, data: BytesLike, mime_type: str | None = None, *, name: str | None = None) -> None:
        size = byte_view(data, "read the file, or use Media.from_path(), from_base64() or from_url()").nbytes
        _check_mime_type(mime_type)
        if not isinstance(name, str | bytes | os.PathLike | None):
            raise TypeError(f"name must be a str, not {type(name).__name__}")
        name = None if name is None else printable(name)
        _core.Media.check_size(size, name)
        self._checked = _core.Media.from_bytes(frozen_bytes(data), mime_type, name)
        self._name = name

    @classmethod
    def _of(cls, checked: _core.Media, name: str | None) -> Self:
        media = cls.__new__(cls)
        media._checked, media._name = checked, name
        return media

    @classmethod
    def from_path(cls, path: StrPath, mime_type: str | None = None) -> Self:
        """Reads a file of up to 2 GB. Its name plays no part in its type.

        A `FileNotFoundError` names the closest names in that folder, with escapes, so that an invisible difference
        shows.
        """
        if not isinstance(path, str | os.PathLike):
            raise TypeError(
                f"Media.from_path() takes a path, not {type(path).__name__}; for bytes, use Media()"
            )
        _check_mime_type(mime_type)
        # `Path.expanduser` would raise for a name such as "~lock.png".
        file = Path(os.path.expanduser(path))  # noqa: PTH111
        name = printable(file.name or file)
        try:
            return cls._of(_core.Media.from_path(file, mime_type, name), name)
        except OSError as error:
            is_missing = error.errno in (errno.ENOENT, errno.ENAMETOOLONG, errno.EINVAL)
            if not is_missing or not (remedy := remedy_for_missing(os.fspath(path))):
                raise
            raise OSError(error.errno, f"{error.strerror} ({remedy})", str(file)[:MAX_SHOWN_PATH]) from None

    @classmethod
    def from_base64(cls, text: str | BytesLike | Sequence[str], mime_type: str | None = None) -> Self:
        """Decodes base64 in any spelling: bare or a data URI, as one text or a list of lines."""
        if isinstance(text, str):
            encoded = text.encode(errors="replace")
        elif isinstance(text, bytes | bytearray | memoryview):
            encoded = bytes(text)
        else:
            encoded = _join_lines(text).encode(errors="replace")
        _check_mime_type(mime_type)
        return cls._of(_core.Media.from_base64(encoded, mime_type, None), None)

    @classmethod
    def from_url(cls, url: str, mime_type: str | None = None, *, allow_private: bool = False) -> Self:
        """Fetches up to 100 MB over http or https, within a minute. No provider ever sees the URL.

        The site's `Content-Type` is ignored, and five redirects are followed. Each address that is connected to must
        be public: not loopback, private, link-local, multicast or reserved. No proxy is used, since it would choose
        the address unchecked. An error shows the URL's host and file name, but not its query or password.

        Args:
            allow_private: Also connect to addresses that are not public, and use the system's proxy.

        Raises:
            MediaRejectedError: It cannot be fetched, or the download is not a valid attachment.
        """
        _check_mime_type(mime_type)
        links: list[tuple[str, str | None, str | None]] = [(str(url), mime_type, None)]
        with closing(_core.fetch(links, allow_private, MAX_FETCH_SIZE, FETCH_TIMEOUT)) as fetching:
            _, (checked, name) = fetching.wait()
        return cls._of(checked, name)

    @property
    def mime_type(self) -> str:
        return self._checked.mime_type

    @property
    def kind(self) -> Kind:
        return self._checked.kind

    @property
    def size(self) -> int:
        """The length in bytes."""
        return self._checked.size

    @property
    def sha256(self) -> str:
        """The hash of the content, in hex. It is computed on first use."""
        return self._checked.digest("sha256")

    @property
    def name(self) -> str | None:
        return self._name

    @property
    def width(self) -> int | None:
        """An image's width in pixels, before any EXIF orientation, or for HEIC as shown. It is None for other kinds."""
        return pixels[0] if (pixels := self._checked.pixels) else None

    @property
    def height(self) -> int | None:
        """An image's height in pixels. It is None for other kinds."""
        return pixels[1] if (pixels := self._checked.pixels) else None

    @property
    def pages(self) -> int | None:
        """The number of a PDF's pages. It is None for other kinds."""
        return self._checked.pages

    @property
    def duration(self) -> float | None:
        """The length of a sound or a video in seconds. It is None for other kinds, and if the file does not tell it."""
        return self._checked.duration

    @property
    def animated(self) -> bool:
        """Whether it is an image with several frames."""
        return self._checked.animated

    def read(self) -> bytes:
        return self._checked.read()

    def _open(self) -> IO[bytes]:
        """Returns a file that copies only the parts which are read."""
        return io.BufferedReader(_Reader(self._checked))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Media):
            return NotImplemented
        return self._checked is other._checked or (self.size == other.size and self.sha256 == other.sha256)

    def __hash__(self) -> int:
        return hash(self.sha256)

    def __repr__(self) -> str:
        name = "" if self._name is None else f"{self._name[:60]!r} "
        return f"<Media {name}{self.describe()}>"

    def _label(self) -> str:
        """Names the attachment in an error or a warning."""
        return self._name or f"the attachment ({self.describe()})"

    def describe(self) -> str:
        """Returns its type, size and dimensions in a few words, such as "image/png, 3.2 kB, 32x32"."""
        words = [self.mime_type, size_in_words(self.size)]
        if self.width:
            words.append(f"{self.width}x{self.height}")
        if self._checked.animated:
            words.append("animated")
        if pages := self.pages:
            words.append("1 page" if pages == 1 else f"{pages} pages")
        return ", ".join(words)

    def __getstate__(self) -> tuple[bytes, str | None]:
        return self.read(), self._name

    def __setstate__(self, state: tuple[bytes, str | None]) -> None:
        self._checked, self._name = _core.Media.from_bytes(state[0], None, state[1]), state[1]

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self


class _Reader(io.RawIOBase):
    def __init__(self, checked: _core.Media) -> None:
        self._read, self._size, self._position = checked.reader(), checked.size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._read(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        data = self._read(self._position, self._size)
        self._position += len(data)
        return data


def _check_mime_type(mime_type: object) -> None:
    if not isinstance(mime_type, str | None):
        raise TypeError(
            f"mime_type must be a str such as 'image/png', not {type(mime_type).__name__}; it can be left out"
        )


def _join_lines(lines: object) -> str:
    if isinstance(lines, Iterable) and not isinstance(lines, Mapping):
        with suppress(TypeError):
            return "".join(lines)
    raise TypeError(f"Media.from_base64() takes text or a list of str, not {type(lines).__name__}")


def sniff(data: BytesLike) -> str | None:
    """Returns the MIME type, even of a file that is damaged or not allowed. Plain text and unknown formats give None."""
    return _core.sniff(frozen_bytes(data, "read the file first: sniff(Path(name).read_bytes())"))
