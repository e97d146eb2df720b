"""Reads the zip file of ChatGPT's or Claude's export, one conversation at a time."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import chain, starmap
from pathlib import PurePosixPath
from typing import IO, Any
from weakref import WeakValueDictionary

from ... import _core
from ..._common.decoding import HEAD_SIZE, encoding_of
from ...media import Media
from ...messages import TextPart
from .._blocks import as_name
from .._conversation import Conversation
from .._log import MALFORMED, Log, Record
from .._sources import open_original
from . import chatgpt, claude_ai
from ._attachments import FileMedia

_CONVERSATIONS = re.compile(r"(?:[^/]+/)?conversations(?:-[^/]+)?\.json")
_DAMAGED = (EOFError, RuntimeError, OverflowError, zipfile.BadZipFile, zlib.error)
# Chats shrink to about a tenth in a zip file, and media hardly at all.
_MAX_RATIO, _MAX_MEDIA_RATIO, _MIN_ALLOWED = 100, 10, 64 << 20
_MAX_CHARACTERS, _MAX_VALUES = 64 << 20, 4_000_000
_BLOCK = 1 << 20
_SEPARATORS = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder(strict=False)
_REMEDY = "extract it, and read the folder"


class Export:
    """A zip file. It is no export if it has no `conversations`."""

    def __init__(self, log: Log) -> None:
        self._log, file = log, open_original(log)
        size = file.seek(0, io.SEEK_END)
        self._allowed = _MIN_ALLOWED + _MAX_RATIO * size
        self._left = _MIN_ALLOWED + _MAX_MEDIA_RATIO * size
        self._loaded: set[str] = set()
        # A picture that many messages name is in memory once.
        self._in_use: WeakValueDictionary[str, Callable[[], Media]] = WeakValueDictionary()
        try:
            self._zip = zipfile.ZipFile(file)
        except (*_DAMAGED, ValueError) as error:
            raise ValueError(f"{log.name} is a zip file that is damaged or cut off ({error})") from None
        self.conversations = sorted(filter(_CONVERSATIONS.fullmatch, set(self._zip.namelist())))

    def read(self) -> Iterator[Conversation]:
        log, names = self._log, chatgpt.by_file_id(self._zip.namelist())
        if sum(self._zip.getinfo(name).file_size for name in self.conversations) > self._allowed:
            raise ValueError(f"{log.name} would grow to over {_MAX_RATIO} times its size; {_REMEDY}")
        records: Iterator[Record] = starmap(Record, enumerate(self._chats(), 1))
        if (first := next(records, None)) is None:
            return
        records, is_chatgpt, is_claude = chain([first], records), False, False
        with suppress(*MALFORMED):
            is_chatgpt = chatgpt.recognises(first.value)
        with suppress(*MALFORMED):
            is_claude = claude_ai.recognises(first.value)
        if is_chatgpt:
            yield from chatgpt.read(
                log, records, None, lambda id: self._media(names[id]) if id in names else None
            )
        elif is_claude:
            yield from claude_ai.read(log, records, None)
        else:
            raise ValueError(f"{log.name} has conversations, but neither ChatGPT's nor Claude's; {_REMEDY}")

    def _open(self, name: str) -> IO[bytes]:
        # `zipfile` puts no bound on what one block of another method yields.
        if self._zip.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("it is compressed in an unusual way")
        return self._zip.open(name)

    def _chats(self) -> Iterator[Any]:
        for name in self.conversations:
            try:
                with self._open(name) as file:
                    encoding = encoding_of(file.read(HEAD_SIZE), name)
                with io.TextIOWrapper(self._open(name), encoding) as text:
                    yield from _items(text)
            except (*_DAMAGED, ValueError) as error:
                raise ValueError(f"{name} in {self._log.name} cannot be read: {error}; {_REMEDY}") from None

    def _media(self, member: str) -> TextPart:
        name = as_name(PurePosixPath(member).name)
        read = self._in_use.setdefault(member, cache(partial(self._load, member, name)))
        return FileMedia(data=name, name=name, read=read)

    def _load(self, member: str, name: str) -> Media:
        size = self._zip.getinfo(member).file_size
        _core.Media.check_size(size, name)
        # All files share one allowance, since one conversation may name them all.
        if member not in self._loaded:
            if size > self._left:
                raise ValueError(f"{name} would grow too large; {_REMEDY}")
            self._left -= size
            self._loaded.add(member)
        try:
            with self._open(member) as file:
                return Media(file.read(size), name=name)
        except _DAMAGED as error:
            raise ValueError(f"{name} is damaged in the zip file ({error})") from None


def _items(file: IO[str]) -> Iterator[Any]:
    """Yields the objects of a JSON list, and holds the text of only one."""
    text = file.read(_BLOCK).lstrip()
    if not text.startswith("["):
        raise ValueError("it is no list")
    at = 1
    while True:
        at = found.end() if (found := _SEPARATORS.match(text, at)) else at
        if text.startswith("]", at):
            return
        try:
            value, at = _DECODER.raw_decode(text, at)
        except json.JSONDecodeError:
            text, at = text[at:], 0
            if len(text) >= _MAX_CHARACTERS or sum(map(text.count, ",[{")) > _MAX_VALUES:
                raise ValueError(
                    f"a conversation is damaged, or has over {_MAX_CHARACTERS >> 20} MiB or {_MAX_VALUES:,} values"
                ) from None
            if not (more := file.read(min(max(len(text), _BLOCK), 4 * _BLOCK))):
                raise ValueError("it is damaged or cut off") from None
            text += more
        else:
            yield value
