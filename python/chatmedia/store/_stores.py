"""The two stores: a folder and a bucket."""

from __future__ import annotations

import builtins
import io
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from .. import _core
from .._common.arguments import (
    BytesLike,
    Readable,
    StrPath,
    Writable,
    frozen_bytes,
    path_or_file,
    printable,
)
from .._common.progress import ProgressFunction
from .._common.remedies import PLACEHOLDERS, Advice
from ..errors import (
    ChatMediaWarning,
    ConfigError,
    MediaCorruptError,
    MediaMissingError,
    MediaRejectedError,
    WrongKeyError,
)
from ._keys import read_key

# These take longer to import than a first pack, so each method imports what it needs.
if TYPE_CHECKING:
    from ..media import Media
    from ..reports import (
        CheckFilesReport,
        CheckReport,
        CompactReport,
        CopyReport,
        DiskUsage,
        EraseReport,
        PruneReport,
        RepairReport,
        Report,
        SnapshotInfo,
    )
    from ..snapshots import Snapshot
    from ._secrets import Secret
    from .archive import Archive
    from .archive._names import Source

_USE_BYTES = "encode the text, or use pack_file and unpack_file for a path"


class _Store:
    def _open(
        self,
        place: StrPath,
        *,
        settings: builtins.list[tuple[str, str]] | None = None,
        key: bytes | str | None = None,
        hash: str | None = None,
        durable: bool = True,
        create: bool = True,
    ) -> Self:
        key = key if isinstance(key, str | None) else frozen_bytes(key, "")
        self._core = _core.Store.open(
            place, settings=settings, key=key, hash=hash, durable=durable, create=create
        )
        self._state: dict[str, Any] = {"place": place, "settings": settings, "key": key, "durable": durable}
        return self

    def __repr__(self) -> str:
        encrypted = ", encrypted" if self._state["key"] else ""
        return f"{type(self).__name__}({self._core.location!r}, hash={self._core.hash!r}{encrypted})"

    def __getstate__(self) -> dict[str, Any]:
        return self._state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._open(**state, create=False)

    @property
    def hash(self) -> Literal["sha256", "blake3"]:
        """The hash that names its media files."""
        return "blake3" if self._core.hash == "blake3" else "sha256"

    @property
    def archive(self) -> Archive:
        """The whole transcripts that this store keeps."""
        from .archive import Archive

        folder = self.path if isinstance(self, FileStore) else None
        return Archive(self._core.archive, folder, self._state["key"])

    def pack(
        self, data: BytesLike, *, pin: str = "default", min_size: int = 2048, recheck: bool = True
    ) -> bytes:
        """Moves each run of at least `min_size` base64 characters into the store, leaving a pointer.

        The result is yours to keep. The blobs that it needs are added to `pin`. Without `recheck`, those that this
        object has added to that pin before are not compared with the store's again, so damage to them is not repaired.
        """
        return self._core.pack(frozen_bytes(data, _USE_BYTES), pin, _size(min_size), again=not recheck)

    def unpack(
        self, data: BytesLike, *, max_size: int = 4 << 30, missing: Literal["error", "placeholder"] = "error"
    ) -> bytes:
        """Returns exactly the bytes that were packed, verifying every blob.

        With `missing="placeholder"`, a tiny blank file stands in for each blob that is gone, with a warning.

        Raises:
            MediaMissingError, MediaCorruptError: A blob is gone or damaged.
            MediaLimitError: The result would be longer than `max_size`.
        """
        with _suggesting_placeholders():
            return self._core.unpack(
                frozen_bytes(data, _USE_BYTES), _size(max_size), _wants_placeholders(missing)
            )

    def pack_file(
        self,
        source: StrPath | Readable,
        target: StrPath | Writable,
        *,
        pin: str | None = None,
        min_size: int = 2048,
        overwrite: bool = True,
        only_with_payload: bool = False,
        progress: ProgressFunction | None = None,
    ) -> Report:
        """Like `pack`, in constant memory. A target path is replaced whole or not at all.

        That path takes the source's time, permissions and owner. Where the owner or the group cannot be kept, the setuid
        and setgid bits go, and the new group gets no more rights than others. After an error, a file object holds a
        correct beginning. A source that grows is read to the length that it had when it was opened.

        From a pipe to a file object, complete lines are passed on about 0.2 seconds after the input pauses. Lines that
        may be wrapped base64 wait two seconds more.

        Args:
            pin: By default it is `pin_of(target)`, or "default" if the target is a file object.
            overwrite: Whether to replace a target that exists. If not, that raises `FileExistsError`.
            only_with_payload: Whether to leave a target path as it is if the source has no payload.
            progress: Gets the bytes that have been read and their total, which is 0 for a stream.
        """
        from ._packed_files import pack_file

        pin_is_path = pin is None and isinstance(target, str | os.PathLike)
        if pin is None:
            pin = self.pin_of(target) if isinstance(target, str | os.PathLike) else "default"
        return pack_file(
            self._core,
            source,
            target,
            pin=pin,
            pin_is_path=pin_is_path,
            min_size=_size(min_size),
            overwrite=overwrite,
            only_with_payload=only_with_payload,
            progress=progress,
        )

    def unpack_file(
        self,
        source: StrPath | Readable,
        target: StrPath | Writable,
        *,
        missing: Literal["error", "placeholder"] = "error",
        overwrite: bool = True,
        progress: ProgressFunction | None = None,
    ) -> Report:
        """Like `unpack`, in constant memory. It takes `overwrite` and `progress` as `pack_file` does."""
        from ._packed_files import unpack_file

        with _suggesting_placeholders():
            return unpack_file(self._core, source, target, _wants_placeholders(missing), overwrite, progress)

    def check_files(
        self, *sources: StrPath | Readable, deep: bool = True, progress: ProgressFunction | None = None
    ) -> CheckFilesReport:
        """Says whether each packed file can be unpacked, and why not. It reads through gzip and zstd.

        Args:
            sources: Files, binary streams, and folders, of which it takes the files with `.packed` in their names.
            deep: Whether to read each blob, to find damage as well as loss.
            progress: Gets the bytes that are done and their total.
        """
        from ._packed_files import check_files

        return check_files(self._core, sources, deep, progress)

    def put(self, source: Media | StrPath | BytesLike) -> Media:
        """Takes a file through the gate into the store. The result reads from there.

        Only prune's grace period protects the blob until a snapshot names it.
        """
        from ..media import Media

        if not isinstance(source, Media):
            source = Media.from_path(source) if isinstance(source, str | os.PathLike) else Media(source)
        return Media._of(self._core.put(source._checked, source.name), source.name)

    def get(self, ref: str) -> Media:
        """Reads one media file. `ref` is "sha256:<hex>", the hash alone, or a text that holds one pointer.

        Small media has no pointer and keeps its base64, so that is taken too.

        Raises:
            ValueError: The text names no file, or more than one.
            MediaMissingError, MediaCorruptError: The blob is gone or damaged.
            MediaRejectedError: It does not pass the gate.
        """
        from ..media import Media

        if isinstance(ref, bytes):
            ref = ref.decode(errors="replace")
        if not isinstance(ref, str):
            raise TypeError(f"get takes a str, not {type(ref).__name__}; give the pointer or the hash itself")
        try:
            return Media._of(self._core.get(printable(ref)), None)
        except ValueError:
            with suppress(MediaRejectedError):
                return Media.from_base64(ref)
            raise

    def save(self, snapshot: Snapshot, *, overwrite: bool = False) -> SnapshotInfo:
        """Stores a snapshot whole or not at all. To save it again, give it the revision that comes back.

        To save a copy, give it a new `id` and `revision=None`. As with `json`, a tuple loads as a list.

        Raises:
            MediaMissingError: One of its attachments has gone from the store, and its bytes are not at hand.
            ConflictError: The stored revision is not `snapshot.revision`, and `overwrite` is not set.
        """
        from ._snapshot_io import completed, new_revision, save

        snapshot = completed(snapshot)
        return save(self._core, snapshot, new_revision(), None if overwrite else [snapshot.revision])

    def load(self, id: str) -> Snapshot:
        """Returns the snapshot as it was saved. Attachments in its `media` are read only when they are needed."""
        from ._snapshot_io import load

        return load(self._core, id)

    def list(self) -> builtins.list[SnapshotInfo]:
        """Returns the headers, the last saved first. One that cannot be read is left out, with a warning."""
        from ..reports import _infos

        headers, unreadable = self._core.list()
        infos, invalid = _infos(headers)
        _warn_of([*(cause for _, cause in unreadable), *invalid])
        return sorted(infos, key=lambda info: info.updated_at, reverse=True)

    def delete(self, id: str) -> None:
        """Removes a snapshot. Its text and media stay until `prune`."""
        from ._ids import checked_id

        self._core.delete(checked_id(id))

    def pins(self) -> builtins.list[str]:
        """Returns the names of the pins. One that cannot be read is left out, with a warning."""
        names, unreadable = self._core.pins()
        _warn_of([cause for _, cause in unreadable])
        return names

    def pin(self, name: str, packed: BytesLike | os.PathLike[str] | Readable) -> None:
        """Adds to a pin the blobs that a packed document or file needs. It reads through gzip, zstd and UTF-16."""
        if isinstance(packed, str | bytes | bytearray | memoryview):
            packed = io.BytesIO(frozen_bytes(packed, "encode the text, or give a Path"))
        with path_or_file(packed, "packed document", "read") as source:
            self._core.pin(name, source)

    @staticmethod
    def pin_of(packed_file: StrPath) -> str:
        """Returns the name of the pin that `pack_file` gives a target at this path."""
        return printable(os.path.realpath(packed_file))

    def unpin(self, name: str) -> None:
        """Lets `prune` take the blobs that only this pin needs. What was packed with it then breaks.

        For a path, it removes the pin of the file that is there now or, if there is none, of the last one that was packed
        there. So machines that share a store and a path should unpin a file before they delete it.
        """
        self._core.unpin(name)

    def prune(self, *, grace: timedelta = timedelta(days=1), dry_run: bool = False) -> PruneReport:
        """Frees the media and the text that no snapshot, pin or transcript needs.

        A file is first only retired, since a sync or a backup may still need it. A prune removes it once it has
        been retired for `grace`. With a grace of zero it goes at once.

        Raises:
            StoreError: A snapshot, a pin or a transcript cannot be read, or has vanished. Nothing has been removed.
        """
        from ._maintenance import prune

        return prune(self._core, grace, dry_run)

    def check(self, *, deep: bool = True, progress: ProgressFunction | None = None) -> CheckReport:
        """Finds what is missing and, with `deep`, reads every blob and frame to find what is damaged."""
        from ._maintenance import check

        return check(self._core, deep, progress)

    def repair(
        self,
        *sources: FileStore | ObjectStore | StrPath,
        source_key: bytes | str | None = None,
        progress: ProgressFunction | None = None,
    ) -> RepairReport:
        """Heals the store from its own parity and from `sources`, and adopts stray files.

        It takes from a source only what this store has lost, and never changes a source.

        Args:
            sources: Other stores or their places, and files or folders that were once added, packed or attached.
            source_key: The key of a store that is given by its place. By default it is this store's.
            progress: Gets the bytes that are done and their total.
        """
        from ._folders import is_store
        from ._maintenance import repair
        from ._originals import originals_in

        stores = []
        files: builtins.list[Source] = []
        for source in sources:
            if isinstance(source, _Store):
                stores.append(source._core)
            elif "://" in (place := os.fspath(source)) or is_store(_folder(place)):
                stores.append(_open_source(place, source_key or self._state["key"])._core)
            else:
                files.extend(originals_in(_folder(place)))
        return repair(self._core, stores, files, progress)

    def compact(
        self,
        *,
        media: bool = False,
        grace: timedelta = timedelta(days=1),
        progress: ProgressFunction | None = None,
    ) -> CompactReport:
        """Gives the archive's text its smallest form. The files that it replaces are retired, as by `prune`.

        With `media`, it also stores each PNG as a lossless WebP that rebuilds it exactly, if that saves a tenth.
        Its hash and every read stay those of the PNG, but reading it takes longer.

        It can be interrupted, and is safe beside readers and writers. What is damaged is left as it is, and the
        report and a warning name it.
        """
        from ._maintenance import compact

        return compact(self._core, grace, media, progress)

    def disk_usage(
        self, ref: str | bytes | None = None, *, progress: ProgressFunction | None = None
    ) -> DiskUsage:
        """Says what takes the space. With a media file's ref or bytes, the entries are only those that need it."""
        from ._maintenance import disk_usage

        if isinstance(ref, bytes):
            ref = f"{self.hash}:{self._core.digest(ref)}"
        return disk_usage(self._core, ref, progress)

    def copy_to(
        self,
        other: FileStore | ObjectStore,
        *,
        ids: Iterable[str] | None = None,
        names: Iterable[str] | None = None,
        pins: Iterable[str] | None = None,
        decrypt: bool = False,
        progress: ProgressFunction | None = None,
    ) -> CopyReport:
        """Verifies and heals another store, and sends it what it lacks of everything, or of a selection.

        A name that ends with "/" stands for a folder of transcripts. What differs in `other` is not replaced,
        and what cannot be read is not copied. The report and a warning name both.

        Raises:
            WrongKeyError: This store is encrypted and `other` is not, and `decrypt` is not set.
        """
        from ._maintenance import copy

        if not isinstance(other, _Store):
            raise TypeError(f"copy_to takes a FileStore or an ObjectStore, not {type(other).__name__}")
        report = copy(
            self._core, other._core, ids=ids, names=names, pins=pins, decrypt=decrypt, progress=progress
        )
        if not report.ok:
            left_out = [*(f"{label} differs there" for label in report.conflicts), *report.failures]
            _warn_of([f"the copy in {other._core.location} is not complete: {'; '.join(left_out[:5])}"])
        return report

    def erase(
        self,
        media: Media | BytesLike | str,
        *,
        dry_run: bool = False,
        progress: ProgressFunction | None = None,
    ) -> EraseReport:
        """Removes one file for good, from every snapshot, transcript and pin, with what was derived from it.

        It takes a `Media`, a file's bytes or a ref. Of a file that is not media, only the text and pictures that
        were extracted from it go. No later `archive.add` or `copy_to` brings the file back.

        Raises:
            ConflictError: Something that may hold it is being written to. Stop that, and erase it again.
            StoreError: Something that may hold it is damaged. Repair or delete that, and erase it again.
        """
        from ..media import Media
        from ._maintenance import erase

        if not isinstance(media, Media):
            unwanted = media if isinstance(media, str) else frozen_bytes(media, "use Media.from_path()")
            return erase(self._core, unwanted, dry_run, progress)
        try:
            unwanted = media.read()
        except (MediaMissingError, MediaCorruptError):
            # An attachment that reads from the store has no bytes once it has been erased.
            unwanted = f"sha256:{media.sha256}"
        return erase(self._core, unwanted, dry_run, progress)

    def erase_text(
        self,
        secret: str | bytes | Secret | Iterable[str | bytes | Secret],
        *,
        dry_run: bool = False,
        progress: ProgressFunction | None = None,
    ) -> EraseReport:
        """Puts asterisks in place of a secret, or of several, in every transcript and snapshot, for good.

        It is found in any of JSON's spellings, and blanks around it are ignored. Later writes leave it out too, and
        `copy_to` erases it in the target. It raises as `erase` does.

        Raises:
            ValueError: The text is too short to be a secret, or longer than 16 kB. Nothing has been erased.
        """
        from ._maintenance import erase
        from ._secrets import erasable_texts

        return erase(self._core, erasable_texts(secret), dry_run, progress)

    def upgrade(self) -> bool:
        """Takes the store to the current format now, as the first write would. Returns whether it had another."""
        return self._core.upgrade()


class FileStore(_Store):
    """A folder of snapshots, and of media files named by their hashes. Threads and processes can share one.

    Args:
        path: The folder. It is made if it does not exist or is empty.
        key: From `generate_key()`, or in hex. It encrypts a new store, and opens one that was made with it.
        hash: The hash of a new store, "sha256" by default. An existing store keeps its own.
        durable: Whether a call returns only once its writes would survive a power cut.
    """

    def __init__(
        self,
        path: StrPath,
        *,
        key: bytes | str | None = None,
        hash: Literal["sha256", "blake3"] | None = None,
        durable: bool = True,
    ) -> None:
        self._open(_folder(path), key=key, hash=hash, durable=durable)

    @property
    def path(self) -> Path:
        return Path(self._state["place"])


class ObjectStore(_Store):
    """The same store in an S3 bucket, which many machines can share.

    Args:
        url: Such as "s3://bucket/prefix".
        options: Each overrides the `AWS_` variable of its name: `endpoint`, `region`, `access_key_id`, ...
            It also displaces the variables that would compete with it, such as another way to sign in.

    An object keeps up to 64 MiB of attachments in memory, so it may go on reading one that another process has removed.
    """

    def __init__(
        self,
        url: str,
        *,
        key: bytes | str | None = None,
        hash: Literal["sha256", "blake3"] | None = None,
        **options: str | bool | None,
    ) -> None:
        settings = [(name, str(value)) for name, value in options.items() if value is not None]
        self._open(url, settings=settings, key=key, hash=hash)

    @property
    def url(self) -> str:
        return self._core.location


def open_store(
    place: StrPath,
    *,
    key: bytes | str | None = None,
    key_file: StrPath | None = None,
    hash: Literal["sha256", "blake3"] | None = None,
    create: bool = True,
) -> FileStore | ObjectStore:
    """Opens the store in a folder or at an s3:// address, whichever `place` is.

    Args:
        key: As for `FileStore`.
        key_file: A file that holds the key, in place of `key`.
        hash: As for `FileStore`.
        create: Whether to make a store that does not exist. If not, that raises `StoreError`.
    """
    if key_file is not None:
        if key is not None:
            raise ValueError("give key or key_file, not both")
        key = read_key(key_file)
    if "://" in os.fspath(place):
        return ObjectStore.__new__(ObjectStore)._open(place, settings=[], key=key, hash=hash, create=create)
    return FileStore.__new__(FileStore)._open(_folder(place), key=key, hash=hash, create=create)


def _open_source(place: str, key: bytes | str | None) -> FileStore | ObjectStore:
    """Opens a store with a key if it needs one."""
    try:
        return open_store(place, key=None, create=False)
    except WrongKeyError:
        if key is None:
            raise
    return open_store(place, key=key, create=False)


def _folder(path: StrPath) -> Path:
    if "://" in os.fspath(path):
        raise ConfigError("a FileStore is a folder; for an s3:// address use ObjectStore")
    return Path(path).expanduser().absolute()


def _warn_of(causes: list[str]) -> None:
    for cause in causes:
        warnings.warn(cause, ChatMediaWarning, stacklevel=3)


@contextmanager
def _suggesting_placeholders() -> Iterator[None]:
    try:
        yield
    except MediaMissingError as error:
        raise MediaMissingError(Advice(error.cause, PLACEHOLDERS)) from None


def _wants_placeholders(missing: str) -> bool:
    if missing not in ("error", "placeholder"):
        raise ValueError(f'missing must be "error" or "placeholder", not {missing!r}')
    return missing == "placeholder"


def _size(limit: int) -> int:
    return min(max(limit, 0), 1 << 62)
