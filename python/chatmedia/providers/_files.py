"""The Files APIs of Anthropic, OpenAI and Gemini."""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import quote

from ..media import Media
from ._profiles import Profile
from ._wire import Json, file_name

# Gemini's is fixed, and the others are asked for the same.
LIFETIME = 48 * 3600


class Verbatim(NamedTuple):
    """A body that is an attachment's own bytes, between two texts."""

    before: bytes
    media: Media
    after: bytes


class FileCall(NamedTuple):
    path: str
    headers: Mapping[str, str]
    body: Json | Verbatim | None = None
    """Without one, the call is a GET."""


class RemoteFile(NamedTuple):
    id: str
    """What a request calls it."""
    name: str
    """What the Files API calls it."""
    expires: float
    ready: bool


class ProcessingFailedError(Exception):
    """Its argument is the provider's reason."""


def _version(profile: Profile) -> dict[str, str]:
    return {"anthropic-version": profile.api_version} if profile.wire == "anthropic" else {}


def upload(profile: Profile, media: Media) -> FileCall:
    """Gemini answers this one with the address for `content`."""
    mime_type = profile.types[media.mime_type]
    if profile.wire == "gemini":
        headers = {
            "x-goog-upload-protocol": "resumable",
            "x-goog-upload-command": "start",
            "x-goog-upload-header-content-length": str(media.size),
            "x-goog-upload-header-content-type": mime_type,
        }
        return FileCall(f"/upload/{profile.api_version}/files", headers, {"file": {"mimeType": mime_type}})
    path, fields = "/v1/files", dict[str, object](expires_in_seconds=LIFETIME)
    if profile.wire == "responses":
        path, fields = "/files", {"expires_after[anchor]": "created_at", "expires_after[seconds]": LIFETIME}
        fields["purpose"] = "vision" if media.kind == "image" else "user_data"
    boundary = secrets.token_hex(16)
    start = f"--{boundary}\r\nContent-Disposition: form-data; name="
    before = "".join(f'{start}"{name}"\r\n\r\n{value}\r\n' for name, value in fields.items())
    before += f'{start}"file"; filename="{file_name(media)}"\r\nContent-Type: {mime_type}\r\n\r\n'
    headers = _version(profile) | {"content-type": f"multipart/form-data; boundary={boundary}"}
    return FileCall(path, headers, Verbatim(before.encode(), media, f"\r\n--{boundary}--\r\n".encode()))


def content(media: Media) -> FileCall:
    headers = {"x-goog-upload-offset": "0", "x-goog-upload-command": "upload, finalize"}
    return FileCall("", headers | {"content-type": "application/octet-stream"}, Verbatim(b"", media, b""))


def lookup(profile: Profile, name: str) -> FileCall:
    folder = {"anthropic": "/v1/files", "responses": "/files", "gemini": f"/{profile.api_version}/files"}
    return FileCall(f"{folder[profile.wire]}/{quote(name, safe='')}", _version(profile))


def described(document: Json, expires_by: float) -> RemoteFile:
    file = document.get("file", document)
    if file.get("state") == "FAILED":
        raise ProcessingFailedError((file.get("error") or {}).get("message") or "no reason given")
    name = file.get("id") or file["name"].removeprefix("files/")
    expires = _time(file.get("expires_at") or file.get("expirationTime")) or expires_by
    file_id = file.get("id") or file["uri"]
    return RemoteFile(str(file_id), str(name), min(expires, expires_by), file.get("state") != "PROCESSING")


def _time(value: Any) -> float | None:
    with suppress(TypeError, ValueError):
        return value if isinstance(value, int | float) else datetime.fromisoformat(value).timestamp()
    return None
