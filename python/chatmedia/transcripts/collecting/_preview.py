"""Works out what a run would store, and writes nothing."""

import json
from collections.abc import Iterable, Iterator
from typing import BinaryIO, Literal

from ... import _core
from ..._common.chunks import as_file
from ..._common.failures import FailureLog
from ...errors import StoreError
from ...store.archive._listing import SharedReader
from ...store.archive._names import to_core
from ...store.archive._reports import AddedFile
from ...store.archive._sources import FoundFile
from ._contents import compare, open_content

_BLOCK = 1 << 20


def preview(archive: _core.Archive, files: Iterable[FoundFile], failures: FailureLog) -> Iterator[AddedFile]:
    readers = SharedReader(archive)
    for file in files:
        with failures.about(file.path):
            yield _preview(archive, readers, file)


def _preview(archive: _core.Archive, readers: SharedReader, file: FoundFile) -> AddedFile:
    name, size, line_feeds, has_open_line = file.source.name, 0, 0, False

    def counted(content: BinaryIO) -> Iterator[bytes]:
        nonlocal size, line_feeds, has_open_line
        while block := content.read(_BLOCK):
            size, line_feeds = size + len(block), line_feeds + block.count(b"\n")
            has_open_line = not block.endswith(b"\n")
            yield block

    status: Literal["new", "grown", "rewritten", "repaired", "unchanged"] = "new"
    with open_content(file.source) as content:
        blocks, header = counted(content), None
        try:
            if header := json.loads(archive.header(to_core(name)) or "null"):
                status = compare(readers.at(name), as_file(blocks))
        except StoreError:
            status = "repaired"
        for _ in blocks:
            pass
    # A transcript from which a file was erased differs from its log, so only the time can tell.
    if header and header.get("erased") and status == "rewritten":
        status = "grown" if file.path.stat().st_mtime_ns > header["modified"] else "unchanged"
    stored = header["size"] if header and status == "grown" else 0
    bytes_in = 0 if status == "unchanged" else max(size - stored, 0)
    lines = line_feeds + 1 if has_open_line else line_feeds
    return AddedFile(str(file.path), name, status, size, lines, bytes_in)
