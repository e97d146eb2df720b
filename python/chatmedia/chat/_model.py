"""One model as a client uses it: a host's address and credentials, a wire format, a profile and options."""

import hashlib
import inspect
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from .. import _core
from .._common.forks import NO_FORK
from .._common.warning import warn
from ..errors import ConfigError, ProviderError
from ..messages import Message
from ..providers._addresses import ProgramAddress, ServerAddress, given_url
from ..providers._breakpoints import with_breakpoints
from ..providers._credentials import ApiKey, Credentials
from ..providers._errors import provider_error
from ..providers._extra_body import with_extra_body
from ..providers._hosts import HOSTS, parse_model, route_of
from ..providers._profiles import profile_of
from ..providers._wire import Json, Prompt, WireRequest
from ..providers.adapters import adapter_for
from ..providers.clouds import CLOUDS
from ..providers.clouds._cloud import Unsigned
from ._bodies import body_size, json_body
from ._effects import Blocking, Flow
from ._options import Fallback
from ._transport import TRANSPORTS, Transport

T = TypeVar("T")

# A model that is made for an offline transport has this address if it lacks its own. Nothing is ever sent there.
NO_ADDRESS = "https://chatmedia.invalid"


class PreparedRequest:
    """An adapter's request, with the JSON that is sent for it."""

    def __init__(self, prompt: Prompt, wire: WireRequest, tree: Json) -> None:
        self.prompt, self.wire, self._tree = prompt, wire, tree
        self.size = body_size(tree, wire)
        self._body: _core.Body | None = None

    @property
    def body(self) -> _core.Body:
        """The body for the core to send. It is written on first use, since most drafts are only measured."""
        if self._body is None:
            self._body = json_body(self._tree)
        return self._body


class Model:
    def __init__(
        self,
        model: str,
        *,
        api_key: ApiKey | None = None,
        base_url: str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = 600,
        max_retries: int = 2,
        max_tokens: int | None = None,
        temperature: float | None = None,
        extra_body: Mapping[str, Any] | None = None,
        profile: Mapping[str, Any] | None = None,
        allow_http: bool = False,
        cache: bool = False,
    ) -> None:
        self.provider, self.id = parse_model(model)
        self.name = f"{self.provider}:{self.id}"
        with NO_FORK:
            self.profile = profile_of(self.provider, self.id, profile)
        self.adapter = adapter_for(self.provider, self.profile)
        self.timeout = float("inf") if timeout is None else timeout
        if not self.timeout > 0 or max_retries < 0 or (max_tokens is not None and max_tokens < 1):
            raise ConfigError("timeout and max_tokens must be above zero, and max_retries cannot be negative")
        if temperature is not None and not self.profile.temperature:
            warn(f"{self.name} takes no temperature, so it is left out")
        self.max_retries = max_retries
        self._max_tokens = max_tokens
        self._temperature = temperature if self.profile.temperature else None
        self._extra_body = dict(extra_body or {})
        # The text "false" from a file of settings must not count as true.
        for name, value in (("allow_http", allow_http), ("cache", cache)):
            if not isinstance(value, bool):
                raise TypeError(f"{name} is True or False, not {type(value).__name__}")
        self.allow_http = allow_http
        self._cache = cache
        self._route = route_of(self.provider, self.id)
        self._is_offline = self.transport.is_offline
        program, cloud = HOSTS[self.provider].program, CLOUDS.get(self.provider)
        url = None if program else given_url(self._route, base_url)
        self._cloud = cloud(self._route, self.profile, url, api_key) if cloud else None
        self.address: ServerAddress | ProgramAddress
        if program:
            self.address = ProgramAddress(
                program, self.profile.program, is_explicit="program" in (profile or {})
            )
        else:
            self.address = self._server_address(url, is_explicit=bool(base_url))
        self._credentials = Credentials(
            self.provider,
            # An offline transport needs no key, and none is looked for.
            api_key or "none" if self._is_offline else api_key,
            headers,
            origin=self.address.origin,
            route=self._route,
            cloud=self._cloud,
        )
        is_exposed = isinstance(self.address, ServerAddress) and not self.address.endpoint.is_private
        if is_exposed and self._has_key and not (allow_http or self._is_offline):
            raise ConfigError(
                f"a key would go unencrypted to {self.address.origin}; use https, or a loopback address, "
                "or on a network that you trust allow_http=True or --allow-http"
            )

    def _server_address(self, url: str | None, *, is_explicit: bool) -> ServerAddress:
        try:
            return ServerAddress(
                self.provider, self._cloud.base_url() if self._cloud else url, is_explicit=is_explicit
            )
        except ConfigError:
            if not self._is_offline:
                raise
            return ServerAddress(self.provider, url or NO_ADDRESS, is_explicit=is_explicit)

    @property
    def transport(self) -> Transport:
        """The transport that is in use now, which may be another than when the model was made."""
        return TRANSPORTS[-1]

    @property
    def _has_key(self) -> bool:
        return self._credentials.may_block or bool(self._secrets())

    @property
    def is_program(self) -> bool:
        return isinstance(self.address, ProgramAddress)

    @property
    def server(self) -> ServerAddress:
        """The address, for work that only a server does, such as uploads."""
        assert isinstance(self.address, ServerAddress)
        return self.address

    @property
    def account(self) -> str:
        """Names the account that holds this model's uploads. The key cannot be read from the name."""
        # Snapshots store the result, so the input of the hash must never change.
        facts = ["chatmedia account", self.server.base_url.rstrip("/"), *self._credentials.account_facts()]
        return f"{self.provider}:{hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]}"

    def check_installed(self) -> None:
        """Raises `ConfigError` if the host is a program that cannot be found."""
        self.transport.check_installed(self)

    def timeout_error(self, seconds: float) -> ProviderError:
        return ProviderError(f"{self.address.origin} timed out after {seconds:g} s", retryable=True)

    def error(self, status: int, headers: Mapping[str, str], text: str, request: Json) -> ProviderError:
        """Reads the body of an error. `request` is the body that was sent."""
        has_key = self._has_key or self.is_program
        return provider_error(self.provider, status, headers, text, request, self.scrub, has_key)

    def _secrets(self) -> list[str]:
        values = [*self._credentials.secrets(), *self.address.secrets()]
        # In a value such as "Bearer abc", only the last word is secret.
        return [value.split()[-1] for value in values if value.strip()]

    def scrub(self, text: str) -> str:
        """Returns the text without any of this model's keys."""
        # A dummy key of a few letters is no secret, and replacing it would garble ordinary words.
        secrets = {secret for secret in self._secrets() if len(secret) > 4}
        # The longest goes first, since one token may be the beginning of another.
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "[key]")
        return text

    def prompt(
        self, system: str | None, messages: Sequence[Message], primary: "Model | None" = None, **fields: Any
    ) -> Prompt:
        """Collects all that goes into a request to this model.

        `primary` is the client's primary model, if this one is a fallback.
        """
        return Prompt(
            provider=self.provider,
            model=self.id,
            profile=self.profile,
            address_id=self.address.id,
            primary_address_id=(primary or self).address.id,
            quirks=self._route.quirks,
            extra_body=self._extra_body,
            system=system,
            messages=messages,
            max_tokens=self._max_tokens,
            temperature=self._temperature,
            **fields,
        )

    def request(self, prompt: Prompt) -> PreparedRequest:
        wire = self.adapter.build_request(prompt)
        if self._cloud:
            wire = self._cloud.adapted(wire, prompt)
        body = with_extra_body(wire.body, self._extra_body, [tool.name for tool in prompt.tools])
        if self._cache and self.profile.cache_breakpoints:
            body = with_breakpoints(
                body, wire.history, self.adapter.cacheable_blocks, self.profile.cache_breakpoints
            )
        return PreparedRequest(prompt, wire, body)

    def headers(self, path: str, headers: Mapping[str, str], body: _core.Body | None) -> Flow[dict[str, str]]:
        """Adds the credentials and the caller's headers to those of a request."""
        request = Unsigned(self.server.endpoint, path, headers, body)
        return self._signing_in(partial(self._credentials.headers, self.adapter, request))

    def start(self, request: PreparedRequest) -> Flow[_core.Exchange]:
        wire, body = request.wire, request.body
        if isinstance(self.address, ServerAddress):
            path = wire.path
            if self._cloud and self._cloud.rest_of_path:
                path = (yield from self._signing_in(self._cloud.rest_of_path, may_block=True)) + path
            headers = yield from self.headers(path, wire.headers, body)
            return self.address.endpoint.start(path, list(headers.items()), body, self.timeout)
        environment = yield from self._signing_in(
            partial(self._credentials.environment, self.address.program)
        )
        executable, arguments = self.address.find_executable(), list(wire.arguments)
        return _core.Exchange.run(executable, arguments, list(environment.items()), body, self.timeout)

    def _signing_in(self, work: Callable[[], T], *, may_block: bool = False) -> Flow[T]:
        if self._is_offline:
            raise ConfigError(
                f"this client of {self.name} was made for a FakeModel, which has ended; make a new one"
            )
        result: T = (yield Blocking(work)) if may_block or self._credentials.may_block else work()
        return result


def fallback_models(fallback: Fallback | Iterable[Fallback], **shared: Any) -> list[Model]:
    """Makes the models to try after the primary one.

    `shared` holds the options that suit any provider. A key or an address is never among them.
    """
    known = list(inspect.signature(Model).parameters)
    models = []
    for each in [fallback] if isinstance(fallback, str | Mapping) else fallback:
        options = dict(each) if isinstance(each, Mapping) else {"model": each}
        if "model" not in options or not options.keys() <= {*known}:
            raise ConfigError(
                f"a fallback is a model, or a mapping with a model and any of {', '.join(known[1:])}"
            )
        models.append(Model(**shared | options))
    return models
