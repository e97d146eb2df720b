"""Turns an answer to a rewritten schema back into the shape of the original."""

import json
from contextlib import suppress
from typing import Any, Literal, Self, TypeAlias

Spelling: TypeAlias = Literal["wrapper", "json", "entries", "tuple", "maybe"]
PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
}


class Node(dict[str, Any]):
    """A rewritten schema. Its items go to the provider; its attributes say how to undo the rewriting."""

    stands_for: Spelling | None = None
    absent_if_null: frozenset[str] = frozenset()
    options: list[Any] | None = None

    def spelling(self, stands_for: Spelling) -> Self:
        self.stands_for = stands_for
        return self

    def described(self, text: str) -> Self:
        self.update({"description": text} if text else {})
        return self

    def copied(self) -> "Node":
        copy = Node(self)
        vars(copy).update(vars(self))
        return copy


def resolved(node: Node, root: Node) -> Node:
    for _ in range(len(root.get("$defs", ()))):
        if "$ref" not in node:
            break
        node = root["$defs"][node["$ref"].rpartition("/")[2]]
    return node


def restore(node: Node, value: Any, root: Node) -> Any:
    """A value that does not fit is left as it is: a server may have ignored the schema, and validation follows."""
    node = resolved(node, root)
    if "anyOf" in node:
        branch = next((branch for branch in node["anyOf"] if _fits(branch, value, root)), None)
        return value if branch is None else restore(branch, value, root)
    if isinstance(value, dict) and node.get("type") == "object":
        if node.stands_for and value.keys() != node["properties"].keys():
            return value
        return _restore_object(node, value, root)
    if isinstance(value, list) and "items" in node:
        if node.stands_for and not all(_fits(node["items"], item, root) for item in value):
            return value
        return _restore_array(node, [restore(node["items"], item, root) for item in value])
    if isinstance(value, str) and node.stands_for == "json":
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    if isinstance(value, str) and node.options and value not in node.options:
        # Anthropic may change an option's letter case.
        same = [option for option in node.options if str(option).casefold() == value.casefold()]
        return same[0] if len(same) == 1 else value
    return value


def _restore_object(node: Node, value: dict[str, Any], root: Node) -> Any:
    properties, restored = node.get("properties", {}), {}
    for key, member in value.items():
        schema = properties.get(key, node.get("additionalProperties"))
        member = restore(schema, member, root) if isinstance(schema, Node) else member
        if member is not None or key not in node.absent_if_null:
            restored[key] = member
    if node.stands_for == "tuple":
        return [restored[key] for key in properties]
    return restored["value"] if node.stands_for == "wrapper" else restored


def _restore_array(node: Node, items: list[Any]) -> Any:
    if node.stands_for == "entries":
        entries = {str(entry["key"]): entry["value"] for entry in items}
        # With a key twice it stays a list, and fails validation rather than lose an entry.
        return entries if len(entries) == len(items) else items
    if node.stands_for == "maybe" and len(items) <= 1:
        return items[0] if items else None
    return items


def _fits(node: Node, value: Any, root: Node) -> bool:
    """Whether a value has a node's type and, for an object, its keys and tags."""
    node = resolved(node, root)
    if "anyOf" in node:
        return any(_fits(branch, value, root) for branch in node["anyOf"])
    if type(value) not in PYTHON_TYPES.get(node.get("type", ""), ()):
        return False
    if node.options:
        return str(value).casefold() in (str(option).casefold() for option in node.options)
    if "properties" not in node:
        return not value or "items" not in node or _fits(node["items"], value[0], root)
    tags = {key: each for key, each in node["properties"].items() if each.options and key in value}
    has_its_keys = set(node["required"]) - node.absent_if_null <= value.keys() <= node["properties"].keys()
    return has_its_keys and all(_fits(each, value[key], root) for key, each in tags.items())
