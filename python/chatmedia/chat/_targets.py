"""The type that `ask` must return: its schema, and the check of an answer against it."""

import json
import math
import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import DictSchema

from .._common.forks import NO_FORK
from ..errors import ConfigError, ResponseError
from ..media import Media
from ..providers._wire import Json
from ..providers.schema._answers import parse_json
from ..providers.schema._dialects import Dialect
from ..providers.schema._references import check_references, plain_copy, reachable, target_of
from ..providers.schema._rewriter import RewrittenSchema

FENCED = re.compile(r"\s*```(?:json)?(.*)```\s*", re.DOTALL)


class SchemaGenerator(GenerateJsonSchema):
    # A default that JSON cannot represent is silently left out of the schema.
    ignored_warning_kinds = {*GenerateJsonSchema.ignored_warning_kinds, "non-serializable-default"}  # noqa: RUF012

    def encode_default(self, dft: Any) -> Any:
        default = super().encode_default(dft)
        return str(default) if isinstance(default, float) and not math.isfinite(default) else default


class _WithKeyTypes(SchemaGenerator):
    def dict_schema(self, schema: DictSchema) -> Json:
        """Describes keys that are not text. Pydantic leaves them out, and then refuses the model's guess."""
        described = super().dict_schema(schema)
        keys = self.generate_inner(schema["keys_schema"]) if "keys_schema" in schema else {}
        if keys.get("type") in ("integer", "number", "boolean"):
            described["propertyNames"] = keys
        return described


class Target:
    _rewritten: tuple[Dialect, RewrittenSchema] | None = None

    def __init__(self, target: Any) -> None:
        if isinstance(target, Media | os.PathLike | str | bytes):
            raise TypeError("ask takes the prompt, then the type of the answer, then the attachments")
        self._validate: Callable[[Any], Any]
        if isinstance(target, Mapping):
            self.schema: Json = plain_copy(dict(target))
            self._validate = schema_validator(self.schema)
            return
        try:
            with NO_FORK:
                adapter = TypeAdapter(target)
                self.schema = plain_copy(adapter.json_schema(schema_generator=_WithKeyTypes))
        except (PydanticUserError, RecursionError) as error:
            raise ConfigError(f"{target!r:.80} has no JSON schema: {error}") from error
        check_references(self.schema)
        self._validate = lambda answer: adapter.validate_json(json.dumps(self._with_known_keys(answer)))

    def _with_known_keys(self, answer: Any) -> Any:
        """Refuses an answer that has only unknown keys, for which pydantic would return nothing but defaults."""
        fields = None if self.schema.get("additionalProperties") else self.schema.get("properties")
        if fields and answer and isinstance(answer, dict) and answer.keys().isdisjoint(fields):
            raise ValueError(f"it has none of the keys {', '.join(fields)}")
        return answer

    def rewritten(self, dialect: Dialect) -> RewrittenSchema:
        """Returns the schema in a provider's dialect. The latest is kept, for the steps of a turn and for a batch."""
        known = self._rewritten
        if not known or known[0] is not dialect:
            known = self._rewritten = dialect, RewrittenSchema(self.schema, dialect)
        return known[1]

    def parse(self, text: str, restore: Callable[[Any], Any]) -> Any:
        # Servers that ignore the schema tend to answer in Markdown.
        fenced = FENCED.fullmatch(text)
        try:
            return self._validate(restore(parse_json(fenced[1] if fenced else text)))
        except (ValueError, RecursionError, OverflowError) as error:
            cause = first_errors(error) if isinstance(error, ValidationError) else error
            raise ResponseError(
                f"the reply is not of the schema: {cause!s:.600}", reason="invalid", text=text
            ) from error


def first_errors(error: ValidationError) -> str:
    places = ((".".join(map(str, each["loc"])), each["msg"]) for each in error.errors()[:5])
    return "; ".join(f"{place}: {message}" if place else message for place, message in places)


def schema_validator(schema: Json) -> Callable[[Any], Any]:
    """Returns a function that passes a valid value through, and raises `ValueError` for any other."""
    with NO_FORK:
        from jsonschema import Draft3Validator, Draft202012Validator, SchemaError, validators
        from jsonschema.exceptions import best_match
        from referencing import Registry
        from referencing.exceptions import Unresolvable

    try:
        kind = validators.validator_for(schema, Draft202012Validator)
        if kind is Draft3Validator:
            raise ConfigError("a JSON Schema must be of draft 4 or later")
        kind.check_schema(schema)
        # The metaschema does not look at what a reference finds under a keyword that it does not know.
        for reference in {each["$ref"] for each in reachable(schema, schema) if "$ref" in each}:
            kind.check_schema(target_of(reference, schema))
    except (SchemaError, TypeError, AttributeError, RecursionError, OverflowError) as error:
        raise ConfigError(f"this is not a JSON Schema: {getattr(error, 'message', error)!s:.200}") from None
    check_references(schema)
    # The registry is empty, so that no reference is ever fetched.
    validator = kind(schema, registry=Registry())

    def validate(value: Any) -> Any:
        try:
            error = best_match(validator.iter_errors(value))
        except Unresolvable as unresolvable:
            raise ConfigError(f"the schema's $ref {unresolvable.ref!r:.100} does not point into it") from None
        if error:
            raise ValueError(f"{error.json_path}: {error.message}")
        return value

    return validate
