"""The type that `ask` must return: its schema, and the check of an answer against it."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from ..errors import ConfigError, ResponseError
from ..media import Media
from ..providers._wire import Json

FENCED = re.compile(r"\s*```(?:json)?(.*)```\s*", re.DOTALL)


class Target:
    def __init__(self, target: Any) -> None:
        if isinstance(target, Media | str | bytes):
            raise TypeError("ask takes the prompt, then the type of the answer, then the attachments")
        self._validate: Callable[[Any], Any]
        if isinstance(target, Mapping):
            self.schema: Json = dict(target)
            self._validate = schema_validator(self.schema)
            return
        try:
            adapter = TypeAdapter(target)
            self.schema = adapter.json_schema()
        except PydanticUserError as error:
            raise ConfigError(f"{target!r:.80} has no JSON schema: {error}") from error
        self._validate = lambda answer: adapter.validate_json(json.dumps(answer))

    def parse(self, text: str, restore: Callable[[Any], Any]) -> Any:
        # Servers that ignore the schema tend to answer in Markdown.
        fenced = FENCED.fullmatch(text)
        try:
            return self._validate(
                restore(json.loads(fenced[1] if fenced else text, parse_constant=_not_json))
            )
        except (ValueError, RecursionError) as error:
            cause = first_errors(error) if isinstance(error, ValidationError) else error
            raise ResponseError(
                f"the reply is not of the schema: {cause!s:.600}", reason="invalid", text=text
            ) from error


def _not_json(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def first_errors(error: ValidationError) -> str:
    places = ((".".join(map(str, each["loc"])), each["msg"]) for each in error.errors()[:5])
    return "; ".join(f"{place}: {message}" if place else message for place, message in places)


def schema_validator(schema: Json) -> Callable[[Any], Any]:
    """A function that returns a valid value, and raises `ValueError` for any other."""
    from jsonschema import Draft202012Validator, SchemaError, validators
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        kind = validators.validator_for(schema, Draft202012Validator)
        kind.check_schema(schema)
    except (SchemaError, TypeError, AttributeError, RecursionError, OverflowError) as error:
        raise ConfigError(f"this is not a JSON Schema: {getattr(error, 'message', error)!s:.200}") from None
    # An empty registry, so that no reference is ever fetched.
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
