"""Amazon Bedrock, by the routes that speak the vendors' own wire formats.

Mantle is `bedrock-mantle.REGION.api.aws`, and the runtime is `bedrock-runtime.REGION.amazonaws.com`. Other partitions
have their own domains. A signed request reads its attachments twice, first for their hash.

A container's role needs `AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE` beside `AWS_CONTAINER_CREDENTIALS_FULL_URI`. A web
identity needs `AWS_ROLE_ARN` beside `AWS_WEB_IDENTITY_TOKEN_FILE` and, outside `amazonaws.com`,
`AWS_ENDPOINT_URL_STS`. The instance's role is not asked if `AWS_PROFILE` or `AWS_DEFAULT_PROFILE` is set, or
`AWS_EC2_METADATA_DISABLED` is "true".
"""

import os
import re
from typing import NamedTuple

from ... import _core
from ...errors import ConfigError
from ._cloud import Cloud, Unsigned, setting, shared, sign_in_error, with_path

# The first of these variables that is set names the source of credentials, which may need a second variable.
# With none, the instance's role is asked.
SOURCES = {
    "AWS_ACCESS_KEY_ID": "AWS_SECRET_ACCESS_KEY",
    "AWS_WEB_IDENTITY_TOKEN_FILE": "AWS_ROLE_ARN",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI": None,
    "AWS_CONTAINER_CREDENTIALS_FULL_URI": "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
}
REGION_VARIABLES = ("AWS_REGION", "AWS_DEFAULT_REGION")
SERVER = re.compile(r"[/.]bedrock-(mantle|runtime)(?:-fips)?\.([a-z0-9-]+)\.")


class Partition(NamedTuple):
    """A group of regions that has domains of its own."""

    domain: str
    dual_stack_domain: str


COMMERCIAL = Partition("amazonaws.com", "api.aws")
PARTITIONS_BY_PREFIX = {
    "cn-": Partition("amazonaws.com.cn", "api.amazonwebservices.com.cn"),
    "eusc-": Partition("amazonaws.eu", "api.amazonwebservices.eu"),
    "us-iso-": Partition("c2s.ic.gov", "api.aws.ic.gov"),
    "us-isob-": Partition("sc2s.sgov.gov", "api.aws.scloud"),
    "eu-isoe-": Partition("cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"),
    "us-isof-": Partition("csp.hci.ic.gov", "api.aws.hci.ic.gov"),
}


class Bedrock(Cloud):
    other_sign_in = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY (profiles are not read)"

    def base_url(self) -> str:
        return with_path(self._url or self._public_server(), self._route.path)

    def _public_server(self) -> str:
        region = _region()
        return self._route.base_url.format(region=region, **_partition(region)._asdict())

    def has_default_credentials(self) -> bool:
        if source := next(filter(_is_set, SOURCES), None):
            _check_source(source)
            return True
        # Profiles are not read, and the instance's role would be another identity than the one that is named.
        is_disabled = os.environ.get("AWS_EC2_METADATA_DISABLED", "").strip().lower() == "true"
        return not is_disabled and not (_is_set("AWS_PROFILE") or _is_set("AWS_DEFAULT_PROFILE"))

    def sign_in(self, request: Unsigned) -> dict[str, str]:
        # A signature names a region and a service. An address of AWS's own says which, and a gateway's does not.
        server = SERVER.search(request.endpoint.origin)
        is_mantle = server[1] == "mantle" if server else "mantle" in self._route.base_url
        service, region = "bedrock-mantle" if is_mantle else "bedrock", server[2] if server else _region()
        if not self.has_default_credentials():
            raise ConfigError(f"bedrock has no credentials; {self.other_sign_in}")
        # Gateways may change other headers, and AWS demands only these in a signature.
        headers = [each for each in request.headers.items() if each[0].startswith(("content-type", "x-amz"))]
        credentials = shared("AWS_", _core.AwsCredentials)
        try:
            return dict(
                credentials.sign(request.endpoint, request.path, headers, request.body, service, region)
            )
        except PermissionError as error:
            remedy = f"set AWS_BEARER_TOKEN_BEDROCK, or {self.other_sign_in}"
            raise sign_in_error("bedrock", error, remedy) from None


def _is_set(variable: str) -> bool:
    return bool(os.environ.get(variable, "").strip())


def _check_source(source: str) -> None:
    """Raises `ConfigError` where the core would pass over this source."""
    if (needed := SOURCES[source]) and not _is_set(needed):
        raise ConfigError(
            f"bedrock cannot sign in with {source} alone; set {needed} too, or set AWS_BEARER_TOKEN_BEDROCK"
        )


def _partition(region: str) -> Partition:
    found = (partition for prefix, partition in PARTITIONS_BY_PREFIX.items() if region.startswith(prefix))
    return next(found, COMMERCIAL)


def _region() -> str:
    if region := setting(REGION_VARIABLES):
        return region
    raise ConfigError("bedrock needs a region: set AWS_REGION")
