"""Has the worker read an office file or a mail."""

import re
import threading

from ...errors import MediaRejectedError
from .._original import Original
from .._process import Worker, require
from ..worker._contents import Content, Refusal
from ..worker._quota import ExtractionCap, Quota

OFFICE_TYPES = re.compile(
    r"officedocument|opendocument\.(text|spreadsheet|presentation)|epub|msword|ms-(excel|power)"
)


def office_contents(
    original: Original, quota: Quota, depth: int, cancelled: threading.Event
) -> list[Content] | None:
    """Returns an office file's contents, or None for another file, such as a plain ZIP archive."""
    require("lxml", "olefile")
    contents = _contents(Worker(original, "anydoc", cancelled), original, quota, "office._office", depth)
    if contents is None and OFFICE_TYPES.search(original.mime_type):
        raise MediaRejectedError(
            f"{original.label} is a damaged office file, or a very old one; get or export the file again"
        )
    return contents


def mail_contents(original: Original, quota: Quota, depth: int, cancelled: threading.Event) -> list[Content]:
    return _contents(Worker(original, "email", cancelled), original, quota, "mail._mail", depth) or []


def _contents(
    worker: Worker, original: Original, quota: Quota, module: str, depth: int
) -> list[Content] | None:
    ExtractionCap.FILE_BYTES.check(original.size)
    quota.spend(ExtractionCap.WORKERS, 1)
    contents: list[Content] = []
    with worker:
        for result in worker.run(module, "contents", quota, depth):
            if isinstance(result, Refusal):
                raise MediaRejectedError(f"{original.label} {result.reason}")
            if isinstance(result, Quota):
                quota.spent = result.spent
                return contents
            contents.append(result)
    return None
