from collections.abc import Callable
from typing import TypeAlias, final

from ._arguments import Readable, StrPath, Writable

__all__ = ["VERSION", "Store"]

VERSION: str

_Counts: TypeAlias = tuple[int, int, int, dict[str, tuple[int, int]]]
_Progress: TypeAlias = Callable[[int], object] | None

@final
class Store:
    @staticmethod
    def open_folder(path: StrPath, *, hash: str | None, durable: bool, create: bool) -> Store: ...
    @property
    def hash(self) -> str: ...
    def pack(self, data: bytes, pin: str, min_size: int) -> bytes: ...
    def unpack(self, data: bytes, max_size: int) -> bytes: ...
    def pack_file(
        self,
        source: StrPath | Readable,
        target: StrPath | Writable,
        *,
        pin: str,
        min_size: int,
        overwrite: bool,
        without_payload: bool,
        progress: _Progress,
    ) -> _Counts: ...
    def unpack_file(
        self, source: StrPath | Readable, target: StrPath | Writable, *, overwrite: bool, progress: _Progress
    ) -> _Counts: ...
