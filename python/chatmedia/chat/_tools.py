"""Python functions as tools: their schemas, and how they are run."""

import asyncio
import contextvars
import inspect
import json
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import to_json

from ..errors import ConfigError
from ..media import Media
from ..messages import MediaPart, TextPart, ToolCallPart, ToolResultPart
from ..providers._wire import ToolSpec
from ._effects import Effect
from ._targets import first_errors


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
                for each in inspect.signature(function, eval_str=True).parameters.values()
                if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD) and each.name not in bound
            ]
            # Under aliases, since pydantic reserves some names that a parameter may have.
            fields: dict[str, Any] = {
                f"field{index}": (
                    Annotated[
                        Any if each.annotation is each.empty else each.annotation, Field(alias=each.name)
                    ],
                    ... if each.default is each.empty else each.default,
                )
                for index, each in enumerate(self._parameters)
            }
            self._arguments = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
            self.spec = ToolSpec(name, inspect.getdoc(described) or "", self._arguments.model_json_schema())
        except (NameError, PydanticUserError) as error:
            raise ConfigError(f"the parameters of the tool {name} have no JSON schema: {error}") from error

    def bind(self, call: ToolCallPart) -> Callable[[], Any]:
        if isinstance(call.arguments, str):
            raise ValueError("the arguments are not a JSON object")
        try:
            valid = self._arguments.model_validate_json(json.dumps(call.arguments))
        except ValidationError as error:
            raise ValueError(f"the arguments are not valid: {first_errors(error)}") from None
        values = [(each, getattr(valid, f"field{index}")) for index, each in enumerate(self._parameters)]
        by_position = [value for each, value in values if each.kind is each.POSITIONAL_ONLY]
        by_name = {
            each.name: each.default if self._keeps_default(each, call) else value
            for each, value in values
            if each.kind is not each.POSITIONAL_ONLY
        }
        return partial(self.function, *by_position, **by_name)

    @staticmethod
    def _keeps_default(parameter: inspect.Parameter, call: ToolCallPart) -> bool:
        """Pydantic would hand over a copy of it."""
        return parameter.name not in call.arguments and not isinstance(parameter.default, FieldInfo)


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


def _failure(call: ToolCallPart, error: Exception) -> ToolResultPart:
    return ToolResultPart(call.id, call.name, (TextPart(f"{type(error).__name__}: {error}"),), is_error=True)


def _result(call: ToolCallPart, value: object) -> ToolResultPart:
    attached: list[MediaPart] = []

    def without_media(value: object) -> object:
        if isinstance(value, bytes | bytearray | memoryview | Media):
            value = MediaPart(
                value if isinstance(value, Media) else Media(value, name=f"the result of {call.name}")
            )
        if isinstance(value, MediaPart):
            attached.append(value)
            return f"[attachment {len(attached)}]"
        if isinstance(value, dict):
            return {key: without_media(member) for key, member in value.items()}
        return [without_media(item) for item in value] if isinstance(value, list | tuple) else value

    def text(value: object) -> str:
        return (
            value
            if isinstance(value, str)
            else to_json(value, fallback=lambda other: _plain(other, without_media)).decode()
        )

    items = list(value) if isinstance(value, list | tuple) else [value]
    is_media = [isinstance(item, bytes | bytearray | memoryview | Media | MediaPart) for item in items]
    if any(is_media):
        texts = [
            text(each) for each, media in zip(map(without_media, items), is_media, strict=True) if not media
        ]
    else:
        texts = [text(without_media(value))]
    return ToolResultPart(call.id, call.name, (*map(TextPart, texts), *attached))


def _plain(value: object, without_media: Callable[[object], object]) -> object:
    return without_media(value) if isinstance(value, Media) else str(value)
