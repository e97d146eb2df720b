"""Sends an attachment's bytes, whole or by range, so that a player can seek."""

import re
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple
from urllib.parse import quote

from starlette.responses import Response, StreamingResponse

from .._common.extensions import extension_of
from ._attachments import FOR_DOWNLOAD

_RANGE = re.compile(r"bytes=(\d{0,18})-(\d{0,18})", re.ASCII)
_CHUNK = 256 << 10


class Download(NamedTuple):
    data: bytes
    mime_type: str
    name: str


def response_for(download: Download, request_headers: Mapping[str, str]) -> Response:
    size = len(download.data)
    disposition = "attachment" if download.mime_type in FOR_DOWNLOAD else "inline"
    headers = {
        "accept-ranges": "bytes",
        "content-disposition": f"{disposition}; filename*=UTF-8''{quote(_file_name(download), safe='')}",
    }
    # No validator is ever sent, so no If-Range can match.
    wanted = None if "if-range" in request_headers else _wanted(request_headers.get("range", ""), size)
    if wanted is not None and not wanted:
        return Response(status_code=416, headers={"content-range": f"bytes */{size}"})
    if wanted:
        headers["content-range"] = f"bytes {wanted.start}-{wanted.stop - 1}/{size}"
    body = memoryview(download.data)[wanted.start : wanted.stop] if wanted else memoryview(download.data)
    headers["content-length"] = str(len(body))
    return StreamingResponse(_chunks(body), 206 if wanted else 200, headers, download.mime_type)


def _wanted(header: str, size: int) -> range | None:
    """Parses the range that a request asks for.

    Returns None for the whole. HTTP lets a server ignore several ranges, and one that is malformed.
    """
    found = _RANGE.fullmatch(header)
    if not found or not any(found.groups()):
        return None
    first, last = found.groups()
    if not first:
        return range(max(0, size - int(last)), size)
    if last and int(last) < int(first):
        return None
    return range(int(first), min(size, int(last) + 1) if last else size)


def _file_name(download: Download) -> str:
    """Returns a safe name. Its extension comes from the checked type, so a download cannot pass for a program."""
    stem = re.sub(r"[^\w -]", "_", re.sub(r"\.\w{1,5}$", "", download.name))[:100]
    return f"{stem}.{extension_of(download.mime_type)}"


async def _chunks(body: memoryview) -> AsyncIterator[bytes]:
    # A player hangs up once it has enough, and the rest is then never copied.
    for start in range(0, len(body), _CHUNK):
        yield bytes(body[start : start + _CHUNK])
