"""Python functions as tools: their schemas, and how they are run."""

import asyncio
import contextvars
import inspect
import json
import re
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import to_json

from ..errors import ConfigError
from ..media import Media
from ..messages import MediaPart, TextPart, ToolCallPart, ToolResultPart
from ..providers._wire import ToolSpec
from ._effects import Effect
from ._targets import SchemaGenerator, first_errors

ATTACHMENT = (bytes, bytearray, memoryview, Media, MediaPart)


class Tool:
    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"a tool is a function, not {type(function).__name__}")
        described = function.func if isinstance(function, partial) else function
        name = getattr(described, "__name__", type(described).__name__)
        if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}", name):
            raise ConfigError(
                f"{name!r} cannot name a tool; use up to 64 ASCII letters, digits and underscores"
            )
        self.function = function
        # What a partial has bound is not the model's to choose.
        bound = function.keywords if isinstance(function, partial) else {}
        try:
            self._parameters = [
                each
                for each in inspect.signature(function).parameters.values()
                if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and each.name not in bound
            ]
            # Under aliases, since pydantic reserves some names that a parameter may have.
            declared: dict[str, Any] = {
                f"field{index}": (
                    Annotated[_annotation(each, described), Field(alias=each.name)],
                    ... if each.default is each.empty else each.default,
                )
                for index, each in enumerate(self._parameters)
            }
            self._arguments = create_model(name, __config__=ConfigDict(extra="forbid"), **declared)
            schema = self._arguments.model_json_schema(schema_generator=SchemaGenerator)
        except (NameError, AttributeError, SyntaxError, TypeError, ValueError, PydanticUserError) as error:
            raise ConfigError(f"the parameters of the tool {name} have no JSON schema: {error}") from error
        self.spec = ToolSpec(name, inspect.getdoc(described) or "", schema)

    def bind(self, call: ToolCallPart) -> Callable[[], Any]:
        if isinstance(call.arguments, str):
            raise ValueError("the arguments are not a JSON object")
        try:
            valid = self._arguments.model_validate_json(json.dumps(call.arguments))
        except ValidationError as error:
            raise ValueError(f"the arguments are not valid: {first_errors(error)}") from None
        by_position, by_name = [], {}
        for index, each in enumerate(self._parameters):
            # Pydantic would hand over a copy of the default.
            keeps_default = each.name not in call.arguments and each.default is not each.empty
            keeps_default &= not isinstance(each.default, FieldInfo)
            value = each.default if keeps_default else getattr(valid, f"field{index}")
            if each.kind is each.POSITIONAL_ONLY:
                by_position.append(value)
            else:
                by_name[each.name] = value
        return partial(self.function, *by_position, **by_name)


def _annotation(parameter: inspect.Parameter, function: Any) -> Any:
    """Resolved alone, since the others may name types that are imported only for a type checker."""
    if parameter.annotation is parameter.empty:
        return Any
    function = inspect.unwrap(function)
    names = getattr(function, "__globals__", None) or vars(sys.modules[function.__module__])
    holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
    return get_type_hints(holder, names, include_extras=True)["it"]


@dataclass
class RunTools(Effect):
    """Runs a step's calls: in order on the caller's thread, or together on an event loop."""

    tools: Mapping[str, Tool]
    calls: Sequence[ToolCallPart]

    def _bound(self, call: ToolCallPart) -> Callable[[], Any]:
        if call.name not in self.tools:
            raise LookupError(f"there is no tool {call.name!r}; there are: {', '.join(self.tools) or 'none'}")
        return self.tools[call.name].bind(call)

    def run(self) -> list[ToolResultPart]:
        return [self._run_one(call) for call in self.calls]

    def _run_one(self, call: ToolCallPart) -> ToolResultPart:
        try:
            value = self._bound(call)()
            return _result(call, _awaited(value) if inspect.isawaitable(value) else value)
        except Exception as error:
            return _failure(call, error)

    async def run_async(self) -> list[ToolResultPart]:
        return await asyncio.gather(*map(self._run_one_async, self.calls))

    async def _run_one_async(self, call: ToolCallPart) -> ToolResultPart:
        try:
            bound = self._bound(call)
            value = (
                bound() if inspect.iscoroutinefunction(bound) else await asyncio.to_thread(_in_thread, bound)
            )
            return _result(call, await value if inspect.isawaitable(value) else value)
        except Exception as error:
            return _failure(call, error)


def _in_thread(bound: Callable[[], Any]) -> Any:
    try:
        return bound()
    except StopIteration as error:
        # A future cannot carry this one, and would never finish.
        raise RuntimeError("StopIteration") from error


def _awaited(awaitable: Awaitable[Any]) -> Any:
    async def wait() -> Any:
        return await awaitable

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # This thread's loop, as in a notebook, is busy with the call that led here.
        pool = ThreadPoolExecutor(1)
        try:
            return pool.submit(contextvars.copy_context().run, asyncio.run, wait()).result()
        finally:
            pool.shutdown(wait=False)
    return asyncio.run(wait())


def _text(text: str) -> TextPart:
    # A lone surrogate, as in the name of a file, is not text that a provider takes.
    return TextPart(text.encode(errors="backslashreplace").decode())


def _failure(call: ToolCallPart, error: Exception) -> ToolResultPart:
    return ToolResultPart(call.id, call.name, (_text(f"{type(error).__name__}: {error}"),), is_error=True)


def _result(call: ToolCallPart, result: object) -> ToolResultPart:
    attached: list[MediaPart] = []

    def plain(value: object) -> object:
        """The value with a note in place of each attachment."""
        if isinstance(value, bytes | bytearray | memoryview):
            value = Media(value, name=f"the result of {call.name}")
        if isinstance(value, Media | MediaPart):
            attached.append(MediaPart(value) if isinstance(value, Media) else value)
            return f"[attachment {len(attached)}]"
        if isinstance(value, BaseModel):
            return plain(value.model_dump(by_alias=True))
        if is_dataclass(value) and not isinstance(value, type):
            return {each.name: plain(getattr(value, each.name)) for each in fields(value)}
        if isinstance(value, Mapping):
            return {key: plain(member) for key, member in value.items()}
        if isinstance(value, list | tuple | set | frozenset | Iterator):
            return list(map(plain, value))
        return _text(value).text if isinstance(value, str) else value

    items = list(result) if isinstance(result, list | tuple) else [result]
    if any(isinstance(item, ATTACHMENT) for item in items):
        pairs = zip(items, map(plain, items), strict=True)
        values = [value for item, value in pairs if not isinstance(item, ATTACHMENT)]
    else:
        values = [plain(result)]
    texts = [value if isinstance(value, str) else to_json(value, fallback=str).decode() for value in values]
    return ToolResultPart(call.id, call.name, (*map(TextPart, texts), *attached))
