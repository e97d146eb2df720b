"""The text of an attachment as a log holds it, for what needs more than the gate's verdict."""

import re
from base64 import urlsafe_b64decode

_DATA_URI = re.compile(r"data:([^,;]{0,200})[^,]{0,200};base64,", re.IGNORECASE)


def split_uri(text: str) -> tuple[str | None, str]:
    """Returns the type that a data URI states, or None for bare base64, and then the base64."""
    found = _DATA_URI.match(text)
    return (found[1], text[found.end() :]) if found else (None, text)


def decoded(base64: str) -> bytes:
    """Decodes base64 in either alphabet, with or without padding. Anything else gives no bytes."""
    try:
        return urlsafe_b64decode(base64 + "==")
    except ValueError:
        return b""


def without_advice(error: object) -> str:
    """Returns a gate's error without its remedy, which is for someone who still has the original file."""
    return str(error).partition("; ")[0]
