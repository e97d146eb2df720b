"""The providers that a model string can name, and the adapters of their wire formats."""

from collections.abc import Callable
from typing import NamedTuple

from ..errors import ConfigError
from . import _anthropic, _claude, _completions, _gemini, _responses, _schema
from ._wire import Call, Prompt


class Provider(NamedTuple):
    base_url: str | None = None
    base_url_variable: str = ""
    key_variables: tuple[str, ...] = ()
    """The first that is set holds the key. Without any, a key is optional."""


class Wire(NamedTuple):
    call: Callable[[Prompt], Call]
    dialect: _schema.Dialect


PROVIDERS = {
    "anthropic": Provider(
        "https://api.anthropic.com", "ANTHROPIC_BASE_URL", ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    ),
    "openai": Provider("https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",)),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com",
        "GOOGLE_GEMINI_BASE_URL",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    ),
    "openai-compatible": Provider(),
    "claude-local": Provider(),
}
WIRES = {
    "anthropic": Wire(_anthropic.call, _schema.ANTHROPIC),
    "responses": Wire(_responses.call, _schema.OPENAI),
    "completions": Wire(_completions.call, _schema.OPENAI),
    "gemini": Wire(_gemini.call, _schema.GEMINI),
    "claude": Wire(_claude.call, _schema.ANTHROPIC),
}


def parse_model(text: str) -> tuple[str, str]:
    provider, _, model = map(str.strip, str(text).partition(":"))
    if provider.lower() not in PROVIDERS or not model:
        prefixes = ", ".join(f"{name}:" for name in PROVIDERS)
        raise ConfigError(f"{text!r:.80} is not a model; write a prefix ({prefixes}) and the model's id")
    return provider.lower(), model.removeprefix("models/") if provider.lower() == "gemini" else model


def key_header(wire: str, headers: dict[str, str], key: str) -> dict[str, str]:
    if wire == "gemini":
        return {"x-goog-api-key": key}
    if headers.get("anthropic-version") == _anthropic.SAMPLING_VERSION:
        return {"x-api-key": key}
    return {"authorization": f"Bearer {key}"}
