"""The response, in the format of the Decider-Extractor contract."""

import json
import secrets
from typing import Any, Literal

from pydantic import BaseModel

from ..messages import Usage
from ..providers._wire import Json


class TokenCounts(BaseModel):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class ChoiceMessage(BaseModel):
    role: Literal["assistant"]
    content: str


class Choice(BaseModel):
    message: ChoiceMessage
    finish_reason: Literal["stop"]


class _Response(BaseModel):
    id: str
    model: str
    usage: TokenCounts
    choices: list[Choice]


class TaskResponse(_Response):
    """`results` has each task's answer under its name. `choices` repeats them as JSON text."""

    results: dict[str, dict[str, Any]]


class Decided(BaseModel):
    value: str


class DecideResponse(_Response):
    result: Decided
    decision: Decided
    value: str


class ExtractResponse(_Response):
    result: dict[str, Any]
    data: dict[str, Any]


def _shared(model: str, content: Json, usage: Usage) -> Json:
    message = ChoiceMessage(role="assistant", content=json.dumps(content, ensure_ascii=False))
    return {
        "id": f"req_{secrets.token_hex(12)}",
        "model": model,
        "usage": TokenCounts(
            prompt_tokens=usage.input_tokens,
            completion_tokens=usage.output_tokens,
            total_tokens=usage.input_tokens + usage.output_tokens,
        ),
        "choices": [Choice(message=message, finish_reason="stop")],
    }


def task_response(model: str, results: Json, usage: Usage) -> TaskResponse:
    return TaskResponse(**_shared(model, results, usage), results=results)


def decide_response(model: str, results: Json, usage: Usage) -> DecideResponse:
    (result,) = results.values()
    return DecideResponse(**_shared(model, result, usage), result=result, decision=result, **result)


def extract_response(model: str, results: Json, usage: Usage) -> ExtractResponse:
    (result,) = results.values()
    return ExtractResponse(**_shared(model, result, usage), result=result, data=result)
