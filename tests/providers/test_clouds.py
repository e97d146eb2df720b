"""Azure, Bedrock and Vertex. Each vendor's own client is pointed at the same server, and must send what we send."""

import hashlib
import json
import re
import sys
import threading
from types import SimpleNamespace

import pytest

from chatmedia import AuthError, ChatClient, ConfigError, Media, MediaLimitError, MediaUnsupportedError
from chatmedia.chat._model import Model
from chatmedia.providers._hosts import parse_model
from chatmedia.providers._profiles import profile_of
from chatmedia.providers.clouds import _azure, _cloud, _vertex
from support import png
from support.fake_provider import KEY, Failure, Raw
from support.media_files import made

ACCESS_KEY, SECRET, SESSION = "AKIDEXAMPLE", "dummy/secret+0123456789", "dummy-session-token"
GOOGLE_TOKEN, AZURE_TOKEN = "ya29.dummy-token", "eyJdummy.token.0123"
PLACE = {"AWS_REGION": "eu-west-1", "GOOGLE_CLOUD_PROJECT": "shop", "GOOGLE_CLOUD_LOCATION": "us-east5"}
HI = [{"role": "user", "content": "Hi"}]
CLAUDE = "bedrock:anthropic.claude-opus-4-8"
# These tell only which library has sent a request.
OWN_HEADERS = ("x-stainless-", "accept", "user-agent", "connection", "content-length", "x-goog-api-client")


@pytest.fixture(autouse=True)
def _place(monkeypatch):
    monkeypatch.setattr(_cloud, "_SHARED", {})
    for name, value in PLACE.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def aws_keys(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("AWS_SESSION_TOKEN", SESSION)


def sent(request):
    headers = {name: value for name, value in request.headers.items() if not name.startswith(OWN_HEADERS)}
    # Azure's client adds a version, which the v1 API does not need.
    return request.method, request.path.removesuffix("?api-version=v1"), headers, request.body


def say_hi(client, stream):
    return list(client.stream_chat("Hi"))[-1].text if stream else client.chat("Hi")


def by_anthropic(kind, model, **options):
    def send(url, stream):
        import anthropic

        with getattr(anthropic, kind)(**options | {"base_url": url + options["base_url"]}) as sdk:
            reply = sdk.messages.create(
                model=model, max_tokens=16_000, messages=HI, **{"stream": True} if stream else {}
            )
            list(reply)

    return send


def by_openai(new_client, model):
    def send(url, stream):
        import openai

        with new_client(openai, url) as sdk:
            asked = {"include": ["reasoning.encrypted_content"], "store": False} | (
                {"stream": True} if stream else {}
            )
            list(sdk.responses.create(model=model, input=HI, **asked))

    return send


def azure_client(**sign_in):
    return lambda openai, url: openai.AzureOpenAI(base_url=f"{url}/openai/v1", api_version="v1", **sign_in)


def bedrock_client(openai, url):
    from openai.providers import bedrock

    return openai.OpenAI(provider=bedrock(base_url=f"{url}/openai/v1", api_key=KEY))


def by_google(has_project):
    def send(url, stream):
        from google import genai
        from google.oauth2.credentials import Credentials

        with_token = {"project": "shop", "location": "us-east5", "credentials": Credentials(GOOGLE_TOKEN)}
        sign_in = with_token if has_project else {"api_key": KEY}
        with genai.Client(vertexai=True, http_options={"base_url": url}, **sign_in) as sdk:
            generate = sdk.models.generate_content_stream if stream else sdk.models.generate_content
            list(generate(model="gemini-3.8-flash", contents="Hi"))

    return send


VERTEX_CLAUDE = {"base_url": "/v1", "region": "us-east5", "project_id": "shop", "access_token": GOOGLE_TOKEN}
PEERS = {
    "azure, key": ("azure:my-gpt", KEY, by_openai(azure_client(api_key=KEY), "my-gpt")),
    "azure, token": (
        "azure:my-gpt",
        AZURE_TOKEN,
        by_openai(azure_client(azure_ad_token=AZURE_TOKEN), "my-gpt"),
    ),
    "bedrock, GPT": ("bedrock:openai.gpt-5.6-luna", KEY, by_openai(bedrock_client, "openai.gpt-5.6-luna")),
    "bedrock, Claude": (
        CLAUDE,
        KEY,
        by_anthropic(
            "AnthropicBedrockMantle", "anthropic.claude-opus-4-8", base_url="/anthropic", api_key=KEY
        ),
    ),
    "vertex, Claude": (
        "vertex:claude-haiku-4-5@20251001",
        GOOGLE_TOKEN,
        by_anthropic("AnthropicVertex", "claude-haiku-4-5@20251001", **VERTEX_CLAUDE),
    ),
    "vertex, token": ("vertex:gemini-3.8-flash", GOOGLE_TOKEN, by_google(has_project=True)),
    "vertex, key": ("vertex:gemini-3.8-flash", KEY, by_google(has_project=False)),
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("case", PEERS)
def test_the_vendors_own_client_sends_the_same(provider, monkeypatch, case, stream):
    model, key, by_vendor = PEERS[case]
    if case == "vertex, key":
        monkeypatch.delenv("GOOGLE_CLOUD_PROJECT")
        monkeypatch.delenv("GOOGLE_CLOUD_LOCATION")
    assert say_hi(ChatClient(model, base_url=provider.url, api_key=key), stream) == "OK"
    by_vendor(provider.url, stream)
    ours, theirs = map(sent, provider.requests)
    if theirs[3].get("generationConfig") == {}:
        del theirs[3]["generationConfig"]
    assert ours == theirs


@pytest.mark.parametrize("location", ["global", "us", "eu", "europe-west1"])
def test_vertex_has_the_servers_of_the_vendors_clients(monkeypatch, location):
    import anthropic

    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", location)
    with anthropic.AnthropicVertex(region=location, project_id="shop", access_token=GOOGLE_TOKEN) as sdk:
        expected = f"{sdk.base_url}projects/shop/locations/{location}/publishers/anthropic"
    assert Model("vertex:claude-opus-5-6", api_key=GOOGLE_TOKEN).server.base_url == expected


MANTLE, RUNTIME = (
    "https://bedrock-mantle.eu-west-1.api.aws",
    "https://bedrock-runtime.eu-west-1.amazonaws.com",
)
OWN_PROJECT = "https://g.example/v1/projects/p/locations/l"


@pytest.mark.parametrize(
    ("model", "base_url", "expected", "wire"),
    [
        (CLAUDE, None, f"{MANTLE}/anthropic", "anthropic"),
        ("bedrock:eu.anthropic.claude-opus-4-8", None, f"{RUNTIME}/anthropic", "anthropic"),
        ("bedrock:anthropic.claude-haiku-4-5-20251001-v1:0", None, f"{RUNTIME}/anthropic", "anthropic"),
        ("bedrock:openai.gpt-5.6-luna", None, f"{MANTLE}/openai/v1", "responses"),
        ("bedrock:global.openai.gpt-5.6-luna", None, f"{RUNTIME}/openai/v1", "responses"),
        ("bedrock:openai.gpt-oss-120b", None, f"{MANTLE}/v1", "completions"),
        ("bedrock:openai.gpt-oss-120b-1:0", None, f"{RUNTIME}/openai/v1", "completions"),
        (CLAUDE, "https://g.example/aws/anthropic/", "https://g.example/aws/anthropic", "anthropic"),
        ("azure:gpt-audio-1.5", "https://r.example/", "https://r.example/openai/v1", "completions"),
        ("azure:x", "https://r.example/openai?a=b", "https://r.example/openai/v1?a=b", "responses"),
        ("azure:x", "https://r.example/myopenai", "https://r.example/myopenai/openai/v1", "responses"),
        ("vertex:claude-opus-5-6", OWN_PROJECT, f"{OWN_PROJECT}/publishers/anthropic", "anthropic"),
    ],
)
def test_the_address_and_format_follow_from_the_model(model, base_url, expected, wire):
    made_model = Model(model, base_url=base_url, api_key=KEY)
    assert (made_model.server.base_url, made_model.profile.wire) == (expected, wire)


@pytest.mark.parametrize(
    ("model", "variable", "value", "message"),
    [
        (CLAUDE, "AWS_REGION", "", "set AWS_REGION"),
        (CLAUDE, "AWS_REGION", "evil.example/", "AWS_REGION has a character"),
        ("vertex:gemini-4-neon", "GOOGLE_CLOUD_LOCATION", "evil.example/#", "GOOGLE_CLOUD_LOCATION has a"),
        ("vertex:gemini-4-neon", "GOOGLE_CLOUD_PROJECT", "../other", "GOOGLE_CLOUD_PROJECT has a"),
        ("vertex:claude-opus-5-6", "GOOGLE_CLOUD_PROJECT", "", "set ANTHROPIC_VERTEX_PROJECT_ID or"),
        ("azure:x", "AZURE_OPENAI_ENDPOINT", "", "set AZURE_OPENAI_ENDPOINT"),
        ("azure:x", "AZURE_OPENAI_ENDPOINT", "http://[", "whole URL"),
    ],
)
def test_a_missing_or_wrong_setting_is_named(monkeypatch, model, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ConfigError, match=message):
        ChatClient(model, api_key=KEY)


@pytest.mark.parametrize("model", ["claude-x/../../y?z#", "gemini-x/../../y?z#"])
def test_a_models_id_stays_in_its_place_in_the_path(provider, model):
    ChatClient(f"vertex:{model}", **provider.options("vertex")).chat("Hi")
    assert "-x%2F..%2F..%2Fy%3Fz%23:" in provider.last.path


def test_a_temperature_on_vertex_goes_with_the_version_that_takes_it(provider):
    ChatClient("vertex:claude-haiku-4-5@20251001", temperature=0.5, **provider.options("vertex")).chat("Hi")
    assert (provider.last.body["anthropic_version"], provider.last.temperature) == ("vertex-2023-10-16", 0.5)
    assert provider.last.headers["authorization"] == f"Bearer {KEY}"


def test_a_cloud_has_its_own_limits_beside_the_vendors(provider):
    for model in ("bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0", "vertex:claude-haiku-4-5@20251001"):
        assert profile_of(*parse_model(model)).max_images == 100
    claude = ChatClient(CLAUDE, overflow="upload", **provider.options(CLAUDE))
    with pytest.raises(MediaLimitError, match="over the limit of 5"):
        claude.chat("Hi", png(side=1200))
    with pytest.raises(MediaUnsupportedError, match="does not take image/gif"):
        ChatClient("vertex:gemini-4-neon", **provider.options("vertex")).chat("Hi", made("gif"))
    assert provider.requests == []
    provider.script("7")
    assert claude.ask("Count.", int) == 7
    assert (provider.last.schema, "integer" in provider.last.system) == (None, True)


def botocore_signature(request, url, service, token=SESSION):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    names = request.headers["authorization"].partition("SignedHeaders=")[2].partition(",")[0].split(";")
    assert {"host", "content-type", "x-amz-date", "x-amz-security-token"} <= set(names)
    assert request.headers["x-amz-content-sha256"] == hashlib.sha256(request.raw).hexdigest()
    signed = AWSRequest(
        "POST", url + request.path, {name: request.headers[name] for name in names}, request.raw
    )
    signed.context["timestamp"] = request.headers["x-amz-date"]
    signer = SigV4Auth(Credentials(ACCESS_KEY, SECRET, token), service, "eu-west-1")
    signature = signer.signature(signer.string_to_sign(signed, signer.canonical_request(signed)), signed)
    return f"AWS4-HMAC-SHA256 Credential={signer.scope(signed)}, SignedHeaders={';'.join(names)}, Signature={signature}"


@pytest.mark.usefixtures("aws_keys")
@pytest.mark.parametrize(
    ("model", "service", "path"),
    [
        (CLAUDE, "bedrock-mantle", ""),
        ("bedrock:eu.anthropic.claude-opus-4-8", "bedrock", ""),
        ("bedrock:openai.gpt-5.6-luna", "bedrock-mantle", "/a b/c:d?z=1&a=x%20y"),
    ],
)
def test_the_signature_is_botocores(new_client, provider, tmp_path, model, service, path):
    (tmp_path / "large.png").write_bytes(png(side=400))
    provider.route("POST", ".*", Failure(403))
    client = new_client(
        model, base_url=provider.url + path, headers={"X-Amzn-Bedrock-Trace": "on", "x-team": "a"}
    )
    with pytest.raises(AuthError):
        client.chat("Grüße", Media.from_path(tmp_path / "large.png"), png())
    assert provider.last.headers["authorization"] == botocore_signature(provider.last, provider.url, service)
    assert "x-amzn-bedrock-trace" in provider.last.headers["authorization"]


@pytest.mark.usefixtures("aws_keys")
def test_an_address_of_awss_own_decides_the_scope_of_the_signature():
    from chatmedia.chat._effects import result_of

    model = Model(CLAUDE, base_url="https://vpce-1.bedrock-runtime.ap-south-1.vpce.amazonaws.com")
    assert (
        "/ap-south-1/bedrock/aws4_request"
        in result_of(model.headers("/v1/messages", {}, None))["authorization"]
    )


def test_temporary_aws_credentials_are_fetched_once_for_all_clients(provider, monkeypatch, tmp_path):
    given = {"AccessKeyId": ACCESS_KEY, "SecretAccessKey": SECRET, "Token": "fetched-token"}
    provider.route("GET", "/role", Raw.json(given | {"Expiration": "2099-01-01T00:00:00Z"}))
    (tmp_path / "token").write_text("dummy")
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{provider.url}/role")
    monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", str(tmp_path / "token"))
    for _ in range(2):
        ChatClient(CLAUDE, base_url=provider.url).chat("Hi")
    assert [request.method for request in provider.requests] == ["GET", "POST", "POST"]
    expected = botocore_signature(provider.last, provider.url, "bedrock-mantle", "fetched-token")
    assert provider.last.headers["authorization"] == expected

    provider.route("GET", "/denied", Raw(b"no", status=403))
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{provider.url}/denied")
    with pytest.raises(AuthError, match=r"cannot sign in to bedrock: .*set AWS_BEARER_TOKEN_BEDROCK"):
        ChatClient(CLAUDE, base_url=provider.url).chat("Hi")


@pytest.mark.usefixtures("aws_keys")
def test_an_error_that_quotes_the_signed_request_loses_its_secrets(provider):
    provider.script(
        lambda request: Raw.json(
            {"Message": json.dumps(request.headers)}, status=403, headers={"x-amzn-requestid": "r1"}
        )
    )
    with pytest.raises(AuthError, match="x-amz-security-token") as caught:
        ChatClient(CLAUDE, base_url=provider.url).chat("Hi")
    signature = provider.last.headers["authorization"].rpartition("=")[2]
    assert (SESSION in str(caught.value), signature in str(caught.value)) == (False, False)
    assert caught.value.request_id == "r1"


@pytest.mark.usefixtures("aws_keys")
@pytest.mark.parametrize(
    ("name", "value"),
    [("AWS_SESSION_TOKEN", "a\nb"), ("AWS_ACCESS_KEY_ID", "é b"), ("AWS_SECRET_ACCESS_KEY", "")],
)
def test_malformed_aws_credentials_are_an_error(provider, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(ConfigError):
        ChatClient(CLAUDE, base_url=provider.url).chat("Hi")
    assert provider.requests == []


@pytest.mark.usefixtures("aws_keys")
def test_a_bearer_token_comes_before_aws_keys(provider, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", KEY)
    ChatClient("bedrock:anthropic.claude-haiku-4-5", base_url=provider.url, temperature=0).chat("Hi")
    assert provider.last.headers["authorization"] == f"Bearer {KEY}"
    assert "x-amz-security-token" not in provider.last.headers


def test_a_named_aws_profile_is_not_replaced_by_the_instances_role(provider, monkeypatch):
    # Making a client asks nobody. Should that change, the metadata service is this test's own server.
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", provider.url)
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    monkeypatch.setenv("AWS_PROFILE", "work")
    with pytest.raises(ConfigError, match="profiles are not read"):
        ChatClient(CLAUDE, base_url=provider.url)


@pytest.mark.parametrize(
    ("model", "remedy"),
    [
        (CLAUDE, "AWS_ACCESS_KEY_ID"),
        ("azure:x", "pip install azure-identity"),
        ("vertex:gemini-4-neon", "google-auth"),
    ],
)
def test_a_vendors_key_never_goes_to_a_cloud(provider, monkeypatch, model, remedy):
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GOOGLE_API_KEY", "GEMINI_API_KEY"):
        monkeypatch.setenv(name, KEY)
    with pytest.raises(ConfigError, match=f"needs a key: .*{remedy}"):
        ChatClient(model, base_url=provider.url)


def test_googles_default_credentials_are_renewed_off_the_event_loop(new_client, provider, monkeypatch):
    from google.oauth2.credentials import Credentials

    # The credentials are the library's own, and renew themselves at this test's server. Only the search is replaced.
    lifetimes, searches = iter([1, 3600]), []
    provider.route(
        "POST",
        "/token",
        lambda _: Raw.json(
            {"access_token": f"ya29.n{len(provider.requests)}", "expires_in": next(lifetimes)}
        ),
    )
    account = {"client_id": "c", "client_secret": "s", "quota_project_id": "payer"}
    credentials = Credentials(None, refresh_token="r", token_uri=f"{provider.url}/token", **account)

    def default(scopes):
        searches.append((scopes, threading.current_thread() is threading.main_thread()))
        return credentials, None

    monkeypatch.setattr("google.auth.default", default)
    monkeypatch.setattr(_vertex, "is_installed", _cloud.is_installed)
    for _ in range(3):
        new_client("vertex:gemini-4-neon", base_url=provider.url).chat("Hi")
    assert [request.key for request in provider.requests if request.format] == [
        "ya29.n1",
        "ya29.n3",
        "ya29.n3",
    ]
    assert provider.last.headers["x-goog-user-project"] == "payer"
    assert searches == [(["https://www.googleapis.com/auth/cloud-platform"], new_client is ChatClient)]


def test_azures_default_credential_is_asked_only_without_a_key(provider, monkeypatch):
    from azure.core.credentials import AccessToken

    asked = []

    def get_token(*scopes, **options):
        asked.append(scopes)
        return AccessToken(AZURE_TOKEN, 2**32)

    monkeypatch.setattr("azure.identity.DefaultAzureCredential", lambda: SimpleNamespace(get_token=get_token))
    monkeypatch.setattr(_azure, "is_installed", _cloud.is_installed)
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", provider.url)
    for _ in range(2):
        ChatClient("azure:x").chat("Hi")
        assert provider.last.headers["authorization"] == f"Bearer {AZURE_TOKEN}"
    assert asked == [("https://cognitiveservices.azure.com/.default",)]
    with pytest.raises(ConfigError, match="unencrypted"):
        ChatClient("azure:x", base_url="http://azure.example")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    ChatClient("azure:gpt-4.1").chat("Hi")
    assert (provider.last.headers["api-key"], "authorization" in provider.last.headers) == (KEY, False)
    assert "include" not in provider.last.body


def test_a_failed_sign_in_names_the_remedy_and_no_secret(provider, monkeypatch):
    def refuse():
        raise ValueError(f"the secret {SECRET} and the token {AZURE_TOKEN} are wrong")

    monkeypatch.setenv("AZURE_CLIENT_SECRET", SECRET)
    monkeypatch.setitem(
        sys.modules,
        "azure.identity",
        SimpleNamespace(DefaultAzureCredential=refuse, get_bearer_token_provider=None),
    )
    monkeypatch.setattr(_azure, "is_installed", lambda _: True)
    with pytest.raises(
        AuthError, match=r"secret \[key\] and the token \[key\] are wrong; run az login"
    ) as caught:
        ChatClient("azure:x", base_url=provider.url).chat("Hi")
    assert (caught.value.__cause__, provider.requests) == (None, [])


def test_azure_takes_fifty_images(provider):
    client = ChatClient("azure:gpt-5.5", **provider.options("azure"))
    client.check("Hi", *[png()] * 50)
    with pytest.raises(MediaLimitError, match=r"51 images; azure:gpt-5\.5 takes 50"):
        client.check("Hi", *[png()] * 51)


def test_claude_on_azure_gets_what_the_vendors_client_sends(provider):
    ChatClient("azure:claude-opus-4-8", **provider.options("azure")).chat("Hi")
    by_anthropic("AnthropicFoundry", "claude-opus-4-8", base_url="/anthropic", api_key=KEY)(
        provider.url, False
    )
    ours, theirs = map(sent, provider.requests)
    # The vendor's client repeats the key in a second header, for older gateways.
    del theirs[2]["api-key"]
    assert ours == theirs
    assert [profile_of("azure", f"claude-{name}").max_images for name in ("opus-4-8", "haiku-4-5")] == [
        600,
        100,
    ]


def test_vertex_gets_the_types_that_it_lists(provider):
    ChatClient("vertex:gemini-4-neon", **provider.options("vertex")).chat("Hi", made("mov"), made("aac"))
    assert [label for label, _ in provider.last.values("media")] == ["video/quicktime", "audio/x-aac"]
    assert profile_of("vertex", "gemini-4-neon").types.keys().isdisjoint(("video/x-msvideo", "audio/aiff"))


@pytest.mark.parametrize(
    "region",
    [
        "eusc-de-east-1",
        "cn-north-1",
        "us-gov-west-1",
        "us-iso-east-1",
        "us-isob-east-1",
        "eu-isoe-west-1",
        "us-isof-south-1",
    ],
)
def test_bedrocks_servers_are_in_the_domains_of_the_regions_partition(monkeypatch, region):
    from botocore.loaders import Loader

    partitions = Loader().load_data("partitions")["partitions"]
    [domains] = [each["outputs"] for each in partitions if re.match(each["regionRegex"], region)]
    monkeypatch.setenv("AWS_REGION", region)
    runtime, mantle = (Model(name, api_key=KEY).server.origin for name in ("bedrock:x-v1:0", CLAUDE))
    assert runtime == f"https://bedrock-runtime.{region}.{domains['dnsSuffix']}"
    assert mantle == f"https://bedrock-mantle.{region}.{domains['dualStackDnsSuffix']}"


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"AWS_CONTAINER_CREDENTIALS_FULL_URI": "URL"}, "set AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
        ({"AWS_WEB_IDENTITY_TOKEN_FILE": "token"}, "set AWS_ROLE_ARN"),
        ({"AWS_DEFAULT_PROFILE": "work"}, "profiles are not read"),
    ],
)
def test_a_source_of_aws_credentials_that_cannot_be_used_is_an_error(
    provider, monkeypatch, variables, message
):
    # Making a client asks nobody. Should that change, the metadata service is this test's own server.
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", provider.url)
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    for name, value in variables.items():
        monkeypatch.setenv(name, value.replace("URL", provider.url))
    with pytest.raises(ConfigError, match=message):
        ChatClient(CLAUDE, base_url=provider.url)
    assert ChatClient(CLAUDE, **provider.options(CLAUDE)).chat("Hi") == "OK"


@pytest.fixture
def default_project(monkeypatch):
    """Stands in for Google's search for credentials, and notes whether each search ran on the main thread."""
    from google.oauth2.credentials import Credentials

    found = SimpleNamespace(project="found", searches=[])

    def default(scopes):
        found.searches.append(threading.current_thread() is threading.main_thread())
        return Credentials(GOOGLE_TOKEN), found.project

    monkeypatch.setattr("google.auth.default", default)
    monkeypatch.setattr(_vertex, "is_installed", _cloud.is_installed)
    monkeypatch.delenv("GOOGLE_CLOUD_PROJECT")
    return found


@pytest.mark.parametrize("model", ["vertex:gemini-4-neon", "vertex:claude-opus-5-6"])
def test_vertex_takes_the_project_of_the_default_credentials(
    new_client, provider, monkeypatch, default_project, model
):
    client = new_client(model, base_url=provider.url)
    assert default_project.searches == []
    client.chat("Hi")
    client.chat("Again")
    assert default_project.searches == [new_client is ChatClient]
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "named")
    new_client(model, base_url=provider.url).chat("Hi")
    *_, found, named = (request.path for request in provider.requests)
    assert "/projects/named/" in named
    assert found == named.replace("/named/", "/found/")


@pytest.mark.parametrize("project", [None, "../other"])
def test_default_credentials_without_a_usable_project_are_an_error(provider, default_project, project):
    default_project.project = project
    with pytest.raises(ConfigError, match="needs a project: set GOOGLE_CLOUD_PROJECT"):
        ChatClient("vertex:gemini-4-neon", base_url=provider.url).chat("Hi")
    assert provider.requests == []
