"""Makes parts of the attachments that a log holds or names, and reads the small files beside it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ... import _core
from ...media import Media
from ...messages import TextPart
from .._arguments import ARCHIVE
from .._blocks import absent, as_name
from .._entries import UncheckedMedia
from .._log import Log
from .._related import UNREADABLE, path_of
from .._sources import open_log


@dataclass(frozen=True, kw_only=True)
class FileMedia(UncheckedMedia):
    """Media in a file of its own, which is read when it is wanted. `data` names the file."""

    read: Callable[[], Media] = field(repr=False, compare=False)

    def load(self, log: Log) -> Media:
        try:
            return self.read()
        except OSError as error:
            raise ValueError(f"{self.data} cannot be read: {error}") from None


def inline(data: object, mime_type: object = None, name: object = None) -> TextPart:
    """Returns the part for base64 or a data URI, or a note for a link."""
    if not (data and isinstance(data, str)):
        return absent(name)
    if not data.startswith("data:") and "://" in data[:30]:
        return absent(data)
    return UncheckedMedia(
        data=data,
        mime_type=mime_type if isinstance(mime_type, str) else None,
        name=as_name(name) if name and isinstance(name, str) else None,
    )


def in_file(log: Log, address: str) -> FileMedia:
    """Returns the media in a file whose address `find` or `beside` has given."""

    def read() -> Media:
        if not address.startswith(ARCHIVE):
            return Media.from_path(address)
        with log.get_store().archive.open(address.removeprefix(ARCHIVE)) as file:
            _core.Media.check_size(file.seek(0, 2), name)
            file.seek(0)
            return Media(file.read(), name=name)

    name = as_name(path_of(address).name)
    return FileMedia(data=name, name=name, read=read)


def sidecar(log: Log, address: str | None) -> Any:
    """Returns the JSON of a file beside the log, or None. Its attachments cannot be loaded."""
    if address:
        with suppress(*UNREADABLE):
            return next((record.value for record in open_log(address, log.get_store).records()), None)
    return None
