"""Rewrites a JSON Schema into the subset that a provider enforces, and an answer back into the original's shape.

What a subset cannot express is spelled another way: a map as a list of entries, a tuple as an object, and
anything else as JSON inside a string. Constraints that it cannot enforce move to the description. The caller
validates the restored answer against the original.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

from ..errors import ConfigError
from ._restore import Node, resolved, restore
from ._wire import Json

MAX_DEPTH = 64
FORMATS = frozenset({"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"})
CONSTRAINTS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *(
        "pattern",
        "format",
        "minItems",
        "maxItems",
        "uniqueItems",
        "contains",
        "minProperties",
        "maxProperties",
    ),
    *("propertyNames", "not", "if", "then", "else", "dependentRequired", "dependentSchemas", "default"),
)


@dataclass(frozen=True, kw_only=True)
class Dialect:
    constraints: frozenset[str]
    closed: bool
    """Whether the root is an object, and every object lists all its keys and every array has one type."""
    recursion: bool = False
    optional: bool = True
    unions: bool = True
    max_optional: int | None = None
    max_unions: int | None = None
    max_enum_values: int = 10**9
    max_depth: int = MAX_DEPTH


BOUNDS = frozenset({"minimum", "maximum", "minItems", "maxItems", "format"})
OPENAI = Dialect(
    constraints=BOUNDS | {"exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
    closed=True,
    recursion=True,
    optional=False,
    max_enum_values=1000,
    max_depth=9,
)
ANTHROPIC = Dialect(constraints=frozenset({"format"}), closed=True, max_optional=24, max_unions=16)
GEMINI = Dialect(constraints=BOUNDS, closed=False)


class Rewritten:
    def __init__(self, original: Json, dialect: Dialect) -> None:
        self.schema = _Rewriter(original, dialect).root()
        # Making properties required makes unions of them, so the caps are met in this order.
        if dialect.max_optional is not None and self._count("optional") > dialect.max_optional:
            dialect = replace(dialect, optional=False)
            self.schema = _Rewriter(original, dialect).root()
        if dialect.max_unions is not None and self._count("unions") > dialect.max_unions:
            self.schema = _Rewriter(original, replace(dialect, unions=False)).root()

    def restore(self, answer: Any) -> Any:
        return restore(self.schema, answer, self.schema)

    def _count(self, what: str) -> int:
        """Counts a definition wherever it is used, which is the safe side."""
        counted: dict[int, int] = {}

        def count(node: Node) -> int:
            node = resolved(node, self.schema)
            if id(node) not in counted:
                properties = node.get("properties", {})
                own = (
                    len(properties) - len(node.get("required", ())) if what == "optional" else "anyOf" in node
                )
                children = [
                    *properties.values(),
                    *node.get("anyOf", ()),
                    *([node["items"]] if "items" in node else ()),
                ]
                counted[id(node)] = own + sum(map(count, children))
            return counted[id(node)]

        return count(self.schema)


class _Rewriter:
    def __init__(self, original: Json, dialect: Dialect) -> None:
        self._original = original
        self._dialect = dialect
        self._names: dict[str, str] = {}
        self._definitions: dict[str, Node] = {}
        self._enum_values = 0

    def root(self) -> Node:
        node = self._node(self._original, 0)
        if name := node.get("$ref", "").rpartition("/")[2]:
            node = self._definitions[name].copied()
            if node.get("$ref") is None and f'"#/$defs/{name}"' not in json.dumps(self._definitions):
                del self._definitions[name]
        if self._dialect.closed and node.get("type") != "object":
            node = _object({"value": node}, ["value"]).spelling("wrapper")
        if self._definitions:
            node["$defs"] = self._definitions
        return node

    def _node(self, schema: Any, depth: int) -> Node:
        schema = {} if schema is True else {"not": {}} if schema is False else schema
        if not isinstance(schema, dict):
            raise ConfigError(f"the schema has {schema!r:.40} where a schema belongs")
        if depth > MAX_DEPTH:
            raise ConfigError(f"the schema is nested more than {MAX_DEPTH} deep")
        if "allOf" in schema or ("$ref" in schema and "properties" in schema):
            return self._node(self._merged(schema), depth + 1)
        node = self._shape(schema, depth)
        if "$ref" in node:
            return self._described_reference(node, schema)
        notes = {key: schema[key] for key in CONSTRAINTS if key in schema}
        for key in self._dialect.constraints & notes.keys() if not node.stands_for and "type" in node else ():
            if not isinstance(notes[key], bool) and (key != "format" or notes[key] in FORMATS):
                node[key] = notes.pop(key)
        said = [
            schema.get("description"),
            node.get("description"),
            notes and json.dumps(notes, ensure_ascii=False),
        ]
        if any(said):
            node["description"] = " ".join(map(str, filter(None, said)))
        return node

    def _described_reference(self, node: Node, schema: Json) -> Node:
        # A reference may have nothing beside it, and a description matters more than a short schema.
        target = self._definitions.get(node["$ref"].rpartition("/")[2])
        if (
            "description" not in schema
            or target is None
            or len(json.dumps(target)) > 4000
            or "$ref" in target
        ):
            return node
        described = target.copied()
        described["description"] = f"{schema['description']} {target.get('description', '')}".strip()
        return described

    def _shape(self, schema: Json, depth: int) -> Node:
        kind = schema.get("type") or (
            "object" if "properties" in schema else "array" if "items" in schema else None
        )
        if "$ref" in schema:
            return self._reference(schema["$ref"], depth)
        if "enum" in schema or "const" in schema:
            return self._enum(schema["enum"] if "enum" in schema else [schema["const"]], depth)
        if (branches := schema.get("anyOf") or schema.get("oneOf")) and "properties" not in schema:
            return self._union([({"type": kind} if kind else {}) | each for each in branches], depth)
        if isinstance(kind, list):
            inner = {
                key: value for key, value in schema.items() if key != "description" and key not in CONSTRAINTS
            }
            return self._union(
                [inner | {"type": each} if each != "null" else {"type": each} for each in kind], depth
            )
        if kind is None or (kind in ("object", "array") and depth >= self._dialect.max_depth):
            return self._free(schema)
        if kind == "object":
            return self._object(schema, depth + 1)
        return self._array(schema, depth + 1) if kind == "array" else Node(type=kind)

    def _free(self, schema: Json) -> Node:
        shape = {
            key: value for key, value in schema.items() if key not in ("title", "description", *CONSTRAINTS)
        }
        if '"$ref"' in json.dumps(shape):
            shape |= {key: self._original[key] for key in ("$defs", "definitions") if key in self._original}
        described = f" that follows this schema: {json.dumps(shape, ensure_ascii=False)}" if shape else "."
        return Node(type="string", description=f"Any JSON value, written as JSON text{described}").spelling(
            "json"
        )

    def _target(self, reference: str) -> Any:
        target: Any = self._original
        with suppress(LookupError, TypeError, ValueError, AttributeError):
            first, *steps = reference.split("/")
            for step in (unquote(step).replace("~1", "/").replace("~0", "~") for step in steps):
                target = target[int(step) if isinstance(target, list) else step]
            if first == "#":
                return target
        raise ConfigError(f"the schema's $ref {reference!r:.100} does not point into the schema itself")

    def _reference(self, reference: str, depth: int) -> Node:
        target = self._target(reference)
        if reference not in self._names:
            name = "".join(
                filter(str.isalnum, reference.rpartition("/")[2].encode("ascii", "ignore").decode())
            )
            is_free = name and name not in self._names.values()
            self._names[reference] = name = name if is_free else f"{name}_{len(self._names)}"
            self._definitions[name] = self._node(
                target, depth + ("$ref" in target if isinstance(target, dict) else 0)
            )
        elif self._names[reference] not in self._definitions and not self._dialect.recursion:
            return self._free({"$ref": reference} if reference != "#" else self._original)
        return Node({"$ref": f"#/$defs/{self._names[reference]}"})

    def _merged(self, schema: Json) -> Json:
        merged = {key: value for key, value in schema.items() if key not in ("allOf", "$ref")}
        members = [*schema.get("allOf", ()), *([{"$ref": schema["$ref"]}] if "$ref" in schema else ())]
        for member in (member for member in members if isinstance(member, dict)):
            if "$ref" in member and (len(members) > 1 or "properties" in schema):
                member = self._target(member["$ref"])
            both = {"properties": member.get("properties", {}) | merged.get("properties", {})}
            both["required"] = [*member.get("required", ()), *merged.get("required", ())]
            merged = member | merged | {key: value for key, value in both.items() if value}
        return merged

    def _enum(self, values: list[Any], depth: int) -> Node:
        kinds = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
        found = list(dict.fromkeys(kinds.get(type(value)) for value in values))
        if None in found or not found:
            return self._free({"enum": values})
        if len(found) > 1:
            return self._union(
                [{"enum": [v for v in values if kinds[type(v)] == kind]} for kind in found], depth
            )
        is_long = len(values) > 250 and len(str(values)) > 15_000 and self._dialect.max_enum_values < 10**9
        node = Node(type=found[0])
        node.options = values
        if (
            is_long
            or self._enum_values + len(values) > self._dialect.max_enum_values
            or found[0] == "boolean"
        ):
            node["description"] = f"One of {json.dumps(values, ensure_ascii=False)}."
        elif found[0] != "null":
            self._enum_values += len(values)
            node["enum"] = values
        return node

    def _union(self, schemas: list[Any], depth: int) -> Node:
        nodes = [self._node(schema, depth) for schema in schemas]
        nodes = [each for node in nodes for each in node.get("anyOf", [node])]
        others = [node for node in nodes if node.get("type") != "null"]
        shapes = [self._definitions.get(node.get("$ref", "").rpartition("/")[2], node) for node in others]
        kinds = [shape.get("type") for shape in shapes]
        # An answer would not show which of two branches it is spelled for.
        is_ambiguous = any(shape.stands_for and kinds.count(shape.get("type")) > 1 for shape in shapes)
        if is_ambiguous or (len(others) > 1 and not self._dialect.unions):
            return self._free({"anyOf": schemas})
        if len(nodes) == 1:
            return nodes[0]
        return Node(anyOf=nodes) if self._dialect.unions else self._or_null((others or nodes)[0])

    def _or_null(self, node: Node) -> Node:
        if self._dialect.unions:
            nullable = Node(anyOf=[*node.get("anyOf", [node]), Node(type="null")])
            return (
                nullable.described(node["description"])
                if "anyOf" in node and "description" in node
                else nullable
            )
        return (
            Node(type="array", items=node)
            .described("One item, or none if there is no value.")
            .spelling("maybe")
        )

    def _object(self, schema: Json, depth: int) -> Node:
        if "properties" not in schema and schema.get("additionalProperties") is not False:
            return self._map(schema, depth)
        required = list(dict.fromkeys(schema.get("required", ())))
        named = dict.fromkeys(required, True) | schema.get("properties", {})
        properties = {
            name: self._node(named[name], depth) for name in [*schema.get("properties", ()), *required]
        }
        absent_if_null = set()
        for name, node in properties.items() if not self._dialect.optional else ():
            shape = self._definitions.get(node.get("$ref", "").rpartition("/")[2], node)
            takes_null = shape.stands_for == "maybe" or any(
                n.get("type") == "null" for n in shape.get("anyOf", [shape])
            )
            if name not in required and not takes_null:
                properties[name] = self._or_null(node)
                absent_if_null.add(name)
        node = _object(properties, required if self._dialect.optional else list(properties))
        node.absent_if_null = frozenset(absent_if_null)
        return node

    def _map(self, schema: Json, depth: int) -> Node:
        patterns = schema.get("patternProperties", {})
        values = self._node(
            schema.get("additionalProperties", next(iter(patterns.values()), True)), depth + 1
        )
        if not self._dialect.closed and not values.stands_for:
            return Node(type="object", additionalProperties=values)
        keys = Node(type="string").described(f"Matches {' or '.join(patterns)}." if patterns else "")
        if isinstance(names := schema.get("propertyNames"), dict):
            keys = self._node(names if "$ref" in names else {"type": "string"} | names, depth + 1)
        entry = _object({"key": keys, "value": values}, ["key", "value"])
        return Node(type="array", items=entry).described("The entries of a map.").spelling("entries")

    def _array(self, schema: Json, depth: int) -> Node:
        items = schema.get("prefixItems", schema.get("items", True))
        if not isinstance(items, list):
            return Node(type="array", items=self._node(items, depth))
        if "prefixItems" in schema and schema.get("items"):
            return self._free(schema)
        properties = {f"item{index}": self._node(each, depth) for index, each in enumerate(items)}
        return _object(properties, list(properties)).spelling("tuple")


def _object(properties: dict[str, Node], required: list[str]) -> Node:
    return Node(type="object", properties=properties, required=required, additionalProperties=False)
