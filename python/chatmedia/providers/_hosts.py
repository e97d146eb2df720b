"""The hosts that a model string can name, as data. A new compatible host is one row of `HOSTS`.

Its `quirks` hold its departures from the wire format. Its limits go in a row of `TABLE` in `_profiles.py`, and its
address and variables in `docs/hosts.md`. With its key set, `INT_TEST=1 INT_TEST_MODEL=MODEL pytest
tests/chat/test_live.py` makes one real round trip, and `INT_TEST_BASE_URL` names another server.
"""

from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from ..errors import ConfigError
from ._quirks import Quirks


@dataclass(frozen=True, kw_only=True)
class Program:
    """A host that is a local program, not a server, and the environment variables that it reads."""

    origin: str
    """What errors and snapshots call the program, in place of a server's origin."""
    key_variable: str
    """The variable that passes the caller's key to the program."""
    rival_key_variables: tuple[str, ...]
    """These are unset when a key is passed, because the program would prefer them to it."""
    unset_variables: tuple[str, ...]
    """These are always unset."""
    address_variables: tuple[str, ...]
    """These decide where the program sends a conversation."""


@dataclass(frozen=True, kw_only=True)
class Route:
    """Where a cloud serves one family of models."""

    models: str = "*"
    """Glob patterns for model ids, separated by spaces."""
    profiles_from: str | None
    base_url: str = ""
    """The server, if the cloud has several for one region. The cloud fills in the region and the domain."""
    base_url_variable: str = ""
    path: str = ""
    key_header: str = ""
    """The header for an API key, if not the wire format's own. A token always goes in `authorization`."""
    quirks: Quirks = field(default_factory=Quirks)


@dataclass(frozen=True, kw_only=True)
class Host:
    """Where a provider's requests go, and how they sign in. The defaults suit an OpenAI-compatible server."""

    base_url: str | None = None
    """The public address. Without one, the caller must give an address."""
    base_url_variable: str = ""
    key_variables: tuple[str, ...] = ()
    """The first of these that is set holds the key. A host that lists none needs no key."""
    key_origin: str | None = None
    """If this is set, the variables are read only for this server, and no other needs a key."""
    bearer_variables: tuple[str, ...] = ()
    """A key from one of these is sent as a bearer token, whatever header the wire format would use."""
    sign_in_headers: tuple[str, ...] = ("authorization",)
    """A caller who sets one of these headers signs in with it, so no key is read from the environment."""
    profiles_from: str | None = "openai-compatible"
    """The provider whose rows in the profile table apply here too."""
    model_prefix: str = ""
    """The host's own lists put this before a model's id, and its requests do not."""
    quirks: Quirks = field(default_factory=Quirks)
    routes: tuple[Route, ...] = ()
    """For a cloud, the first of these that matches the model applies, in place of the fields of the same names."""
    program: Program | None = None
    prices_from: str | None = None
    """The host's name in genai-prices, if it sells tokens at list prices."""


_CLAUDE_CLOUDS = ("BEDROCK", "VERTEX", "FOUNDRY")
# OpenAI has retired `max_tokens`, which is the name that all other servers know.
_OPENAI = Quirks(max_tokens_field="max_completion_tokens")
_OPENAI_ELSEWHERE = Quirks(max_tokens_field="max_completion_tokens", ask_for_reasoning=True)
_AZURE = Route(
    profiles_from="openai",
    base_url_variable="AZURE_OPENAI_ENDPOINT",
    path="/openai/v1",
    key_header="api-key",
    quirks=_OPENAI_ELSEWHERE,
)
_MANTLE = Route(
    profiles_from="openai-compatible",
    base_url="https://bedrock-mantle.{region}.{dual_stack_domain}",
    base_url_variable="AWS_BEDROCK_BASE_URL",
    path="/openai/v1",
    key_header="authorization",
)
_RUNTIME = replace(_MANTLE, base_url="https://bedrock-runtime.{region}.{domain}")


HOSTS = {
    "anthropic": Host(
        base_url="https://api.anthropic.com",
        base_url_variable="ANTHROPIC_BASE_URL",
        key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        prices_from="anthropic",
        bearer_variables=("ANTHROPIC_AUTH_TOKEN",),
        sign_in_headers=("authorization", "x-api-key"),
        profiles_from=None,
    ),
    "openai": Host(
        base_url="https://api.openai.com/v1",
        base_url_variable="OPENAI_BASE_URL",
        key_variables=("OPENAI_API_KEY",),
        prices_from="openai",
        sign_in_headers=("authorization", "api-key"),
        profiles_from=None,
        quirks=_OPENAI,
    ),
    "gemini": Host(
        base_url="https://generativelanguage.googleapis.com",
        base_url_variable="GOOGLE_GEMINI_BASE_URL",
        key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        prices_from="google",
        sign_in_headers=("x-goog-api-key",),
        profiles_from=None,
        model_prefix="models/",
    ),
    "azure": Host(
        key_variables=("AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY"),
        prices_from="azure",
        bearer_variables=("AZURE_OPENAI_AD_TOKEN",),
        sign_in_headers=("authorization", "api-key", "x-api-key"),
        routes=(
            Route(
                models="claude*",
                profiles_from="anthropic",
                base_url_variable=_AZURE.base_url_variable,
                path="/anthropic",
                key_header="x-api-key",
            ),
            # A model that does not reason refuses a request for its reasoning.
            replace(_AZURE, models="gpt-[34]*", quirks=_OPENAI),
            _AZURE,
        ),
    ),
    "bedrock": Host(
        key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
        prices_from="aws",
        sign_in_headers=("authorization", "x-api-key"),
        routes=(
            # Only the runtime knows inference profiles, such as "us.anthropic.…", and ids with a version.
            replace(
                _RUNTIME,
                models="*.anthropic.* anthropic.*-v[0-9]* arn:*",
                profiles_from="anthropic",
                base_url_variable="ANTHROPIC_BEDROCK_BASE_URL",
                path="/anthropic",
            ),
            replace(
                _MANTLE,
                models="anthropic.*",
                profiles_from="anthropic",
                base_url_variable="ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
                path="/anthropic",
            ),
            replace(_RUNTIME, models="*.openai.gpt-[5-9]*", profiles_from="openai", quirks=_OPENAI_ELSEWHERE),
            replace(_MANTLE, models="openai.gpt-[5-9]*", profiles_from="openai", quirks=_OPENAI_ELSEWHERE),
            replace(_RUNTIME, models="*:[0-9]*"),
            replace(_MANTLE, path="/v1"),
        ),
    ),
    "vertex": Host(
        sign_in_headers=("authorization", "x-goog-api-key"),
        prices_from="google",
        routes=(
            Route(
                models="claude*",
                profiles_from="anthropic",
                base_url_variable="ANTHROPIC_VERTEX_BASE_URL",
                path="/publishers/anthropic",
                key_header="authorization",
            ),
            Route(
                profiles_from="gemini",
                base_url_variable="GOOGLE_VERTEX_BASE_URL",
                path="/publishers/google",
                key_header="x-goog-api-key",
            ),
        ),
    ),
    "openrouter": Host(
        base_url="https://openrouter.ai/api/v1",
        key_variables=("OPENROUTER_API_KEY",),
        prices_from="openrouter",
    ),
    "ollama": Host(
        base_url="http://localhost:11434/v1",
        key_variables=("OLLAMA_API_KEY",),
        key_origin="https://ollama.com",
        quirks=Quirks(
            truncation_remedy="raise OLLAMA_CONTEXT_LENGTH on the server, or shorten the conversation"
        ),
    ),
    "groq": Host(
        base_url="https://api.groq.com/openai/v1", key_variables=("GROQ_API_KEY",), prices_from="groq"
    ),
    "mistral": Host(
        base_url="https://api.mistral.ai/v1",
        key_variables=("MISTRAL_API_KEY",),
        prices_from="mistral",
        quirks=Quirks(stream_options=False, document_url=True, strict_tool_turns=True),
    ),
    "xai": Host(
        base_url="https://api.x.ai/v1",
        key_variables=("XAI_API_KEY",),
        prices_from="x-ai",
        quirks=Quirks(ask_for_reasoning=True),
    ),
    "deepseek": Host(
        base_url="https://api.deepseek.com",
        key_variables=("DEEPSEEK_API_KEY",),
        prices_from="deepseek",
        quirks=Quirks(wants_all_reasoning=True),
    ),
    "together": Host(
        base_url="https://api.together.ai/v1",
        key_variables=("TOGETHER_API_KEY",),
        prices_from="together",
        quirks=Quirks(logprobs_as_count=True),
    ),
    "openai-compatible": Host(),
    "claude-local": Host(
        profiles_from=None,
        program=Program(
            origin="the claude program",
            key_variable="ANTHROPIC_API_KEY",
            rival_key_variables=("ANTHROPIC_AUTH_TOKEN",),
            # With this variable set, the program believes that it runs inside itself, and refuses to start.
            unset_variables=("CLAUDECODE",),
            address_variables=(
                "ANTHROPIC_BASE_URL",
                *(f"ANTHROPIC_{cloud}_BASE_URL" for cloud in _CLAUDE_CLOUDS),
                *(f"CLAUDE_CODE_USE_{cloud}" for cloud in _CLAUDE_CLOUDS),
            ),
        ),
    ),
}


def matches(model: str, patterns: str) -> bool:
    return any(fnmatchcase(model, pattern) for pattern in patterns.split())


def route_of(provider: str, model: str) -> Route:
    host = HOSTS[provider]
    own = Route(
        profiles_from=host.profiles_from, base_url_variable=host.base_url_variable, quirks=host.quirks
    )
    return next((route for route in host.routes if matches(model, route.models)), own)


def parse_model(text: str) -> tuple[str, str]:
    """Splits a model string into its provider, which is a key of `HOSTS`, and the model's id."""
    prefix, _, model = map(str.strip, str(text).partition(":"))
    provider = prefix.lower()
    if provider not in HOSTS or not model:
        prefixes = ", ".join(f"{name}:" for name in HOSTS)
        raise ConfigError(f"{text!r:.80} is not a model; write a prefix ({prefixes}) and the model's id")
    return provider, model.removeprefix(HOSTS[provider].model_prefix)
