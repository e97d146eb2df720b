"""Applies the caller's `extra_body` to an adapter's request."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ._wire import Json


def with_extra_body(body: Json, extra: Mapping[str, Any], function_names: Collection[str]) -> Json:
    """Returns the body with `extra` merged into it.

    Objects merge, None removes a key, and any other value replaces the adapter's. "tools" and "include" are joined.
    """
    merged = _merged(body, extra)
    # A server's own tools join the client's functions. A list that declares one of those itself replaces them.
    if _are_lists(body, extra, "tools") and set(_names(extra["tools"])).isdisjoint(function_names):
        merged["tools"] = [*body["tools"], *extra["tools"]]
    if _are_lists(body, extra, "include"):
        merged["include"] = [
            *(each for each in body["include"] if each not in extra["include"]),
            *extra["include"],
        ]
    return merged


def _are_lists(body: Json, extra: Mapping[str, Any], key: str) -> bool:
    return all(isinstance(each.get(key), list | tuple) and each[key] for each in (body, extra))


def _names(tools: Any) -> Iterator[str]:
    for tool in (tool for tool in tools if isinstance(tool, Mapping)):
        if isinstance(tool.get("name"), str):
            yield tool["name"]
        declarations = tool.get("functionDeclarations") or tool.get("function_declarations") or ()
        yield from _names([tool.get("function"), *declarations])


def _merged(body: Json, extra: Mapping[str, Any]) -> Json:
    merged = dict(body)
    for key, value in extra.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, Mapping) and isinstance(body.get(key), dict):
            merged[key] = _merged(body[key], value)
        else:
            merged[key] = value
    return merged
