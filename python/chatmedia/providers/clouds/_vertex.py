"""Google Cloud's Vertex AI, for Gemini and Claude.

A base URL that ends in `/projects/PROJECT/locations/LOCATION` sets both for one client. A key counts as an OAuth
token if it begins with `ya29.` or `eyJ`. `GOOGLE_API_KEY` is not read, because it belongs to `gemini:`.
"""

import re
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

from ..._common.forks import NO_FORK
from ...errors import ConfigError
from .._wire import Prompt, WireRequest
from ..adapters._anthropic import SAMPLING_VERSION
from ._cloud import Cloud, Unsigned, is_installed, is_token, setting, shared, sign_in_error, with_path

T = TypeVar("T")

SCOPE = "https://www.googleapis.com/auth/cloud-platform"
# This is Vertex's name for the version of Anthropic's API that takes a temperature.
VERTEX_SAMPLING_VERSION = "vertex-2023-10-16"
# Older projects have a domain in their id, as in "example.com:shop".
PROJECT = "[a-z0-9][a-z0-9.:-]*"


class Vertex(Cloud):
    other_sign_in = 'pip install "google-auth[requests]" for Google\'s default credentials'

    @property
    def _is_claude(self) -> bool:
        return self._profile.wire == "anthropic"

    def base_url(self) -> str:
        if self._url and "/projects/" in urlsplit(self._url).path:
            return with_path(self._url, self._route.path)
        projects, locations = ["GOOGLE_CLOUD_PROJECT"], ["GOOGLE_CLOUD_LOCATION"]
        if self._is_claude:
            projects.insert(0, "ANTHROPIC_VERTEX_PROJECT_ID")
            locations.insert(0, "CLOUD_ML_REGION")
        project, location = setting(tuple(projects), PROJECT), setting(tuple(locations)) or "global"
        path = "/v1" if self._is_claude else f"/{quote(self._profile.api_version, safe='')}"
        no_project = f"vertex needs a project: set {' or '.join(projects)}"
        if project:
            path += self._place(project, location)
        elif self._has_api_key() and not self._is_claude:
            path += self._route.path
        elif self.has_default_credentials():
            # The search for default credentials may block, so it waits for the first request.
            self.rest_of_path = partial(self._default_place, location, no_project)
        else:
            raise ConfigError(no_project)
        return with_path(self._url or _origin(location), path)

    def _place(self, project: str, location: str) -> str:
        return f"/projects/{project}/locations/{location}{self._route.path}"

    def _default_place(self, location: str, no_project: str) -> str:
        project = _ask(_DefaultCredentials.project)
        if not (project and re.fullmatch(PROJECT, project)):
            raise ConfigError(f"{no_project}, since Google's default credentials name none")
        return self._place(project, location)

    def _has_api_key(self) -> bool:
        """Whether an API key signs in. An API key belongs to a project, so its requests need not name one."""
        key = self._api_key
        return isinstance(key, str) and bool(key.strip()) and not is_token(key.strip(), from_function=False)

    def adapted(self, request: WireRequest, prompt: Prompt) -> WireRequest:
        if not self._is_claude:
            return replace(request, path=request.path.removeprefix(f"/{self._profile.api_version}"))
        headers = dict(request.headers)
        version = headers.pop("anthropic-version")
        body = {name: value for name, value in request.body.items() if name != "model"}
        body["anthropic_version"] = VERTEX_SAMPLING_VERSION if version == SAMPLING_VERSION else version
        method = "streamRawPredict" if body.get("stream") else "rawPredict"
        path = f"/models/{quote(prompt.model, safe='@')}:{method}"
        return replace(request, path=path, body=body, headers=headers)

    def has_default_credentials(self) -> bool:
        return is_installed("google.auth") and is_installed("requests")

    def sign_in(self, request: Unsigned) -> dict[str, str]:
        return _ask(_DefaultCredentials.headers)


def _ask(question: "Callable[[_DefaultCredentials], T]") -> T:
    """Calls a method of the process's default credentials, and turns the library's errors into ours."""
    try:
        return question(shared("GOOGLE_", _DefaultCredentials))
    except Exception as error:
        remedy = "run gcloud auth application-default login, or pass api_key and set GOOGLE_CLOUD_PROJECT"
        is_transient = getattr(error, "retryable", False) or type(error).__name__ == "TransportError"
        raise sign_in_error("vertex", error, remedy, retryable=is_transient) from None


def _origin(location: str) -> str:
    if location == "global":
        return "https://aiplatform.googleapis.com"
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{location}-aiplatform.googleapis.com"


class _DefaultCredentials:
    def __init__(self) -> None:
        self._credentials: Any = None
        self._project: str | None = None
        # Requests that run side by side wait for one renewal. A forked child makes an instance of its own.
        self._lock = threading.Lock()

    def _find(self) -> None:
        with NO_FORK:
            from google.auth import default

        with self._lock:
            if self._credentials is None:
                self._credentials, self._project = default(scopes=[SCOPE])

    def project(self) -> str | None:
        self._find()
        return self._project

    def headers(self) -> dict[str, str]:
        with NO_FORK:
            from google.auth.transport.requests import Request

        self._find()
        with self._lock:
            if not self._credentials.valid:
                self._credentials.refresh(Request())
            headers = {"authorization": f"Bearer {self._credentials.token}"}
            if project := getattr(self._credentials, "quota_project_id", None):
                headers["x-goog-user-project"] = project
            return headers
