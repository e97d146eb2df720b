"""The request, in the format of the Decider-Extractor contract."""

import base64
import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    field_serializer,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticSerializationError, to_json

from ..errors import ConfigError
from ..media import Media
from ..providers._wire import Json
from ._fields import Fields, aliased, invalid
from ._schemas import checked_schema

CONFIGURED_MODEL = "decider-extractor-v1"
NAME = r"^[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,63}$"
MAX_TASKS = 100
# Each key is the text that is counted in the tasks' JSON. The empty key counts bytes.
TASKS_CAPS = {b"": (1_000_000, "bytes"), b"{": (10_000, "objects"), b'"pattern":': (100, "patterns")}
# OpenAI's replies hold these fields even when empty, and so does a history that was built from them.
EMPTY_IN_REPLIES = ("refusal", "annotations", "audio", "function_call", "tool_calls")


def _bounded(value: Any) -> Any:
    """Refuses oversized tasks before any schema is checked, because checking takes time."""
    try:
        text = to_json(value, fallback=str)
    except PydanticSerializationError as error:
        raise invalid("invalid_value", f"it is not JSON: {error}") from None
    for mark, (cap, noun) in TASKS_CAPS.items():
        if (text.count(mark) if mark else len(text)) > cap:
            raise invalid("out_of_range", f"it has over {cap:,} {noun}; split the request")
    return value


def _task_name(name: str) -> str:
    if not re.fullmatch(NAME, name):
        cause = "a name has 1 to 64 ASCII letters, digits and _ . -, and does not start with . or -"
        raise invalid("invalid_task_name", cause)
    return name


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


Text: TypeAlias = Annotated[str, Field(min_length=1)]
Texts: TypeAlias = Annotated[list[Text], Field(min_length=1, max_length=10_000, fail_fast=True)]
Language: TypeAlias = Annotated[str, Field(min_length=1, max_length=64)]
Probabilities: TypeAlias = Annotated[
    bool, Field(strict=True, description="Whether a decision also gives a probability for each option.")
]
Name: TypeAlias = Annotated[str, AfterValidator(_task_name), Field(json_schema_extra={"pattern": NAME})]


class Input(Fields):
    """An image, a sound or a PDF, as a URL, a data URI or base64."""

    type: Literal["url", "base64"] | None = None
    url: str | None = Field(default=None, repr=False)
    data: str | None = aliased("data", "file_data", default=None, repr=False)
    filename: str | None = Field(default=None, description="A name that the model is told.")
    mime_type: str | None = None
    format: str | None = Field(default=None, description="OpenAI's way to declare a sound's type: wav, mp3.")
    _local: Media | os.PathLike[str] | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self._local is not None:
            return self
        if self.url is not None and self.data is not None:
            raise invalid("conflicting_input", "it has both url and data; give only one")
        needs_url = self.type == "url" or (self.type is None and self.data is None)
        needed = "url" if needs_url else "data"
        if getattr(self, needed) is None:
            cause = "an input has the type url and a url, or the type base64 and data"
            raise invalid("missing_field", cause, needed)
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _may_be_local(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """Lets a caller in Python give local media.

        No JSON parses to these types, so a request from outside can never name a file.
        """
        if isinstance(given, str):
            raise invalid(
                "invalid_value", "it must be an object with a url or data, or from Python a Path or Media"
            )
        if not isinstance(given, Media | os.PathLike):
            return validate(given)
        local = cls.model_construct(type="base64", data="")
        local._local = given
        return local

    @field_serializer("data")
    def _with_local_content(self, data: str | None) -> str | None:
        if self._local is None:
            return data
        media = self._local if isinstance(self._local, Media) else Media.from_path(self._local)
        return base64.b64encode(media.read()).decode()


class ImageUrl(Fields):
    url: str = Field(repr=False)
    detail: Literal["low", "high", "auto"] | None = None


class Part(Fields):
    """It has the one field that its type names."""

    type: Literal["text", "image_url", "image", "audio", "input_audio", "file"] | None = None
    text: str | None = None
    image_url: ImageUrl | None = None
    image: Input | None = None
    audio: Input | None = aliased("audio", "input_audio", default=None)
    file: Input | None = None
    language: Language | None = None

    @model_validator(mode="after")
    def _carries_its_type(self) -> Self:
        names = ("text", "image_url", "image", "audio", "file")
        given = [name for name in names if getattr(self, name) is not None]
        needed: str = self.type or (given[0] if given else "type")
        if needed.removeprefix("input_") not in given:
            raise invalid("missing_field", "this part needs it", needed)
        if len(given) > 1:
            raise invalid("conflicting_input", f"it has {' and '.join(given)}; make a part of each")
        return self


Parts: TypeAlias = Annotated[list[Part], Field(fail_fast=True)]


class Message(Fields):
    role: Literal["system", "developer", "user", "assistant"]
    content: Annotated[Parts, BeforeValidator(_as_parts, json_schema_input_type=str | Parts)]
    name: str | None = Field(default=None, description="Who is speaking.")
    language: Language | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_empty_extras(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        return {name: value for name, value in given.items() if value or name not in EMPTY_IN_REPLIES}

    @model_validator(mode="after")
    def _only_users_attach(self) -> Self:
        for index, part in enumerate(self.content):
            if part.text is None and self.role != "user":
                raise invalid("invalid_value", "only a user's message can hold media", f"content[{index}]")
        return self


class ResponseFormat(Fields):
    type: Literal["json_object"]


class _Translatable(Fields):
    target_language: Language | None = aliased("target_language", "output_language", default=None)


class Decision(_Translatable):
    question: Text
    options: Texts = aliased("options", "choices", default=["yes", "no"])
    probabilities: Probabilities | None = None
    instruction: str | None = None


class Extraction(_Translatable):
    instruction: Text = aliased("instruction", "question")
    keys: Texts | None = aliased("keys", "fields", default=None)
    json_schema: Json | None = Field(default=None, alias="schema")

    @field_validator("json_schema")
    @classmethod
    def _is_a_schema(cls, schema: Json) -> Json:
        try:
            return checked_schema(_bounded(schema))
        except ConfigError as error:
            raise invalid("invalid_schema", str(error)) from None

    @model_validator(mode="after")
    def _has_one_shape(self) -> Self:
        if self.keys and self.json_schema:
            raise invalid("conflicting_input", "give keys or a schema, not both", "schema")
        return self


class DecideTask(Decision):
    """A question whose answer is one of `options`, spelled as given.

    With `probabilities`, an option gets the probability of the tokens that can begin only it, among the 20 likeliest.
    If options begin alike, the model is shown them all with a letter, as in "B: not paid". A very small model may
    then favour "A". Each probability depends on the answers to the tasks before it, and at a temperature above 0 the
    value need not be the likeliest option.
    """

    type: Literal["decide"]
    name: Name = aliased("name", "id")


class ExtractTask(Extraction):
    """An instruction whose answer is a value, an object with `keys`, or an object of a `schema`.

    Without a schema, a value is a string, a number, a boolean, a list of strings or null. A schema is JSON Schema
    2020-12. If its type is not "object", the result is `{"value": ...}`. Each property is in the result and, unless
    it is a `const`, may be null. `oneOf` counts as `anyOf`, and references must point into the schema itself.
    `patternProperties`, `additionalItems`, `$dynamicRef`, look-arounds and back-references are refused.
    """

    type: Literal["extract"]
    name: Name = aliased("name", "id")


class RequestBase(_Translatable):
    """All of a request but its tasks."""

    model: Text = Field(examples=[CONFIGURED_MODEL])
    context: str | None = Field(default=None, description="Give either this or messages.")
    messages: Annotated[list[Message], Field(fail_fast=True)] | None = None
    images: list[Input] = Field(default=[], fail_fast=True)
    audio: list[Input] = Field(default=[], fail_fast=True)
    documents: list[Input] = Field(default=[], fail_fast=True)
    temperature: Annotated[float, Field(ge=0, le=2, strict=True)] | None = None
    max_output_tokens: Annotated[int, Field(ge=1, le=1_000_000, strict=True)] | None = None
    response_format: ResponseFormat | None = None

    @model_validator(mode="after")
    def _has_one_text(self) -> Self:
        if self.context is not None and self.messages is not None:
            raise invalid("conflicting_input", "give context or messages, not both", "messages")
        if self.context is None and not self.messages:
            raise invalid("missing_input", "give context, which may be empty, or messages", "context")
        return self


Task: TypeAlias = Annotated[DecideTask | ExtractTask, Field(discriminator="type")]


class TaskRequest(RequestBase):
    """Some material, and the tasks to answer from it.

    Give exactly one of `context`, a text that may be empty, and `messages`, a conversation. OpenAI's messages work
    unchanged, except for tool calls and the ids of uploaded files. `images`, `audio` and `documents` join the last
    user message. An input's `filename` is told to the model, and its `mime_type` is only a cross-check.

    `model` is "decider-extractor-v1", which stands for the model that the caller or the server chose, or that model's
    own name. `temperature` and `max_output_tokens` are sent only if given. `target_language` is the language of
    extracted text. A task's own `target_language` and `probabilities` override the request's.

    There are 1 to 100 `tasks`. As JSON they may have 1 MB, 10,000 objects and 100 patterns. An unknown field is an
    error, and null is the same as leaving a field out. The aliases are `id` for `name`, `choices` for `options`,
    `fields` for `keys`, `question` for an extraction's `instruction`, and `output_language` for `target_language`.
    """

    tasks: Annotated[
        list[Task],
        Field(max_length=MAX_TASKS, fail_fast=True, json_schema_extra={"minItems": 1}),
        BeforeValidator(_bounded),
    ]
    probabilities: Probabilities | None = None

    @model_validator(mode="after")
    def _has_distinct_tasks(self) -> Self:
        if not self.tasks:
            raise invalid("too_few_tasks", "give at least one", "tasks")
        names = [task.name for task in self.tasks]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise invalid(
                    "invalid_task_name", f"an earlier task is called {name}", f"tasks[{index}].name"
                )
        return self

    def _by_name(self) -> dict[str, Decision | Extraction]:
        return {task.name: self._with_defaults(task) for task in self.tasks}

    def _with_defaults(self, task: DecideTask | ExtractTask) -> Decision | Extraction:
        if isinstance(task, Decision) and task.probabilities is None:
            return task.model_copy(update={"probabilities": self.probabilities})
        return task


class DecideRequest(RequestBase, Decision):
    """Some material, and one decision."""

    def _by_name(self) -> dict[str, Decision | Extraction]:
        return {"result": self}


class ExtractRequest(RequestBase, Extraction):
    """Some material, and one extraction."""

    def _by_name(self) -> dict[str, Decision | Extraction]:
        return {"result": self}


Request: TypeAlias = TaskRequest | DecideRequest | ExtractRequest
