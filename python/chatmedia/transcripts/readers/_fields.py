"""Reads the members of a record, any of which may be missing or of another type."""

from typing import Any


def members(value: Any, *path: str) -> dict[str, Any]:
    """Returns the object at a path of names, or an empty one."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def text_in(value: Any, *path: str) -> str | None:
    """Returns the member at a path of names, if it is text that is not empty."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if value and isinstance(value, str) else None


def listed(value: Any) -> list[Any]:
    """Returns a list that may be absent. Any other value is malformed."""
    if value is not None and not isinstance(value, list):
        raise TypeError("a list was expected")
    return value or []


def first_text(*values: Any) -> str:
    return next((value for value in values if value and isinstance(value, str)), "")
