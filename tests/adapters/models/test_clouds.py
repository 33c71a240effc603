"""Addresses and credentials of Google, Vertex, Bedrock and Azure. All credentials are made up."""

import asyncio
import hashlib
import hmac
import json
import os
import sys
from urllib.parse import quote

import httpx
import pytest

from support.fake_provider import FakeProvider, Raw
from support.raw_server import RawServer
from turnfold import model
from turnfold.core import Message, Request, Text

GEMINI = "https://generativelanguage.googleapis.com/v1beta"
PROJECT = {"GOOGLE_CLOUD_PROJECT": "shop"}
ARN = "arn:aws:bedrock:eu-west-3:123456789012:application-inference-profile/abc"


@pytest.fixture(autouse=True)
def no_cloud_in_the_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "GEMINI_", "VERTEX_", "AZURE_", "BEDROCK_")):
            monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_CREDENTIAL_FILE"):
        (tmp_path / name).touch()
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("BOTO_CONFIG", str(tmp_path / "AWS_CREDENTIAL_FILE"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "missing.json"))


def ask(asked, stream=False):
    request = Request(asked.spec, "", (), [Message("user", (Text("Hi"),))], stream)
    return asyncio.run(asked.respond(request, lambda delta: None))


def sent(name, stream=False, **options):
    """The request that a model makes, which goes to a mock and no further."""
    requests = []
    transport = httpx.MockTransport(lambda it: requests.append(it) or httpx.Response(404))
    ask(model(name, client=httpx.AsyncClient(transport=transport), **options), stream)
    return requests[0]


@pytest.mark.parametrize(
    ("name", "variables", "url"),
    [
        ("google:g", {}, f"{GEMINI}/models/g:generateContent"),
        ("google:models/g", {}, f"{GEMINI}/models/g:generateContent"),
        ("google:g?x#y", {}, f"{GEMINI}/models/g%3Fx%23y:generateContent"),
        ("google:g", {"GOOGLE_BASE_URL": "https://a.test"}, "https://a.test/v1beta/models/g:gen"),
        ("vertex:g", {}, "https://aiplatform.googleapis.com/v1beta1/publishers/google/models/g:"),
        (
            "vertex:g",
            PROJECT | {"GOOGLE_CLOUD_LOCATION": "europe-west4"},
            "https://europe-west4-aiplatform.googleapis.com/v1beta1/projects/shop/locations/"
            "europe-west4/publishers/google/models/g:generateContent",
        ),
        (
            "vertex:publishers/p/models/g",
            PROJECT | {"GOOGLE_CLOUD_LOCATION": "eu"},
            "https://aiplatform.eu.rep.googleapis.com/v1beta1/projects/shop/locations/eu/"
            "publishers/p/models/g:generateContent",
        ),
        (
            "vertex:projects/p/locations/us-east1/endpoints/7",
            PROJECT,
            "https://us-east1-aiplatform.googleapis.com/v1beta1/projects/p/locations/us-east1/"
            "endpoints/7:generateContent",
        ),
        ("bedrock:m:0", {}, "https://bedrock-runtime.us-east-1.amazonaws.com/model/m%3A0/converse"),
        ("bedrock:m", {"AWS_REGION": "eu-west-1"}, "https://bedrock-runtime.eu-west-1.amazonaws"),
        (
            f"bedrock:{ARN}",
            {"AWS_REGION": "eu-west-1"},
            f"https://bedrock-runtime.eu-west-3.amazonaws.com/model/{quote(ARN, safe='')}/converse",
        ),
        *(
            (name, {"AZURE_OPENAI_ENDPOINT": f"https://a.test{given}"}, f"https://a.test{path}")
            for name, given, path in [
                ("azure:d", "/", "/openai/v1/responses"),
                ("azure:d", "?api-version=2024-10-21&a=b", "/openai/v1/responses?a=b"),
                ("azure:d", "?api-version=2025-04-01", "/openai/responses?api-version=2025-04-01"),
                ("azure-chat:d", "/", "/openai/v1/chat/completions"),
                ("azure-chat:d", "?api-version=2024", "/openai/deployments/d/chat/completions?api"),
            ]
        ),
    ],
)
def test_addresses(monkeypatch, name, variables, url):
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    assert str(sent(name, api_key="key").url).startswith(url)


def test_a_stream_has_an_address_of_its_own():
    google = sent("google:g", True, base_url="https://a.test/v1?tenant=1").url
    assert google == "https://a.test/v1/models/g:streamGenerateContent?alt=sse&tenant=1"
    assert sent("bedrock:m", True, api_key="key").url.path == "/model/m/converse-stream"


@pytest.mark.parametrize(
    ("provider", "variable", "header", "value"),
    [
        ("google", "GOOGLE_API_KEY", "x-goog-api-key", "key"),
        ("google", "GEMINI_API_KEY", "x-goog-api-key", "key"),
        ("vertex", "VERTEX_API_KEY", "x-goog-api-key", "key"),
        ("bedrock", "AWS_BEARER_TOKEN_BEDROCK", "authorization", "Bearer key"),
        ("azure", "AZURE_OPENAI_API_KEY", "api-key", "key"),
    ],
)
def test_a_key_needs_no_extra(monkeypatch, provider, variable, header, value):
    for library in ("botocore.session", "google.auth"):
        monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.setenv(variable, "key")
    headers = sent(f"{provider}:m", base_url="https://a.test").headers
    assert {name: it for name, it in headers.items() if it.endswith("key")} == {header: value}


@pytest.mark.parametrize(
    ("provider", "advice"),
    [("vertex", "turnfold[vertex]"), ("bedrock", "turnfold[bedrock]"), ("azure", "OPENAI_API_KEY")],
)
def test_with_no_key_and_no_extra_the_failure_says_what_to_do(monkeypatch, provider, advice):
    for library in ("botocore.session", "google.auth"):
        monkeypatch.setitem(sys.modules, library, None)
    with FakeProvider(["Yes"]) as server:
        fault = ask(server.model(provider, api_key=None)).failure()
        assert ask(server.model(provider, api_key="")).unwrap().message.text == "Yes"
    assert (fault.nature, advice in fault.problem.message) == ("fatal", True)


def test_a_missing_address_or_a_bad_region_raises_at_once(monkeypatch):
    monkeypatch.setenv("AWS_REGION", "a.test/")
    for name, why in (("azure:d", "AZURE_OPENAI_ENDPOINT"), ("bedrock:m", "must name a region")):
        with pytest.raises(ValueError, match=why):
            model(name)


def aws_signature(path, headers, body, secret):
    """Signature Version 4, from its specification."""
    fields = dict(it.strip().split("=") for it in headers["authorization"][17:].split(","))
    scope, names = fields["Credential"].partition("/")[2], fields["SignedHeaders"]
    lines = "".join(f"{name}:{headers[name]}\n" for name in names.split(";"))
    request = "\n".join(["POST", quote(path), "", lines, names, hashlib.sha256(body).hexdigest()])
    digest = hashlib.sha256(request.encode()).hexdigest()
    key = f"AWS4{secret}".encode()
    for step in (
        *scope.split("/"),
        f"AWS4-HMAC-SHA256\n{headers['x-amz-date']}\n{scope}\n{digest}",
    ):
        key = hmac.digest(key, step.encode(), "sha256")
    return key.hex()


def test_bedrock_signs_with_the_profiles_keys_and_region(tmp_path):
    pytest.importorskip("botocore")
    (tmp_path / "AWS_CONFIG_FILE").write_text(
        "[default]\nregion=eu-north-1\naws_access_key_id=AKIDMADEUP\n"
        "aws_secret_access_key=made-up-secret\naws_session_token=made/up+token\n"
    )
    with FakeProvider(["Yes", Raw(403, {"message": "token:made%2Fup%2Btoken"})]) as provider:
        signed = provider.model("bedrock", name="us.amazon.nova-pro-v1:0", api_key=None)
        assert ask(signed, stream=True).unwrap().message.text == "Yes"
        assert ask(signed).failure().problem.message.endswith("token:[hidden]")
    headers = provider.headers[0]
    assert "/eu-north-1/bedrock/aws4_request" in headers["authorization"]
    assert headers["x-amz-security-token"] == "made/up+token"
    wanted = aws_signature(provider.paths[0], headers, provider.bodies[0], "made-up-secret")
    assert headers["authorization"].endswith(f"Signature={wanted}")


@pytest.mark.parametrize(
    ("provider", "library"), [("vertex", "google.auth"), ("bedrock", "botocore")]
)
def test_credentials_that_are_not_found_are_a_fatal_failure(monkeypatch, provider, library):
    pytest.importorskip(library)
    if provider == "bedrock":
        monkeypatch.setattr("botocore.session.Session.get_credentials", lambda self: None)
    with FakeProvider() as server:
        fault = ask(server.model(provider, api_key=None)).failure()
    assert (fault.nature, "no credentials" in fault.problem.message) == ("fatal", True)


@pytest.mark.parametrize("project", ["shop", None])
def test_vertex_gets_one_token_for_many_calls_and_the_credentials_project(monkeypatch, project):
    def issue(peer):
        peer.request()
        token = json.dumps({"access_token": "made-up-token", "expires_in": 3600}).encode()
        peer.send(b"HTTP/1.0 200 OK\r\n\r\n" + token)

    oauth = pytest.importorskip("google.oauth2.credentials")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with RawServer(issue) as issuer, FakeProvider(["Yes", Raw(401, "made-up-token")]) as provider:
        made_up = {"refresh_token": "r", "client_id": "i", "client_secret": "s"}
        credentials = oauth.Credentials(None, token_uri=issuer.url, **made_up)
        monkeypatch.setattr("google.auth.default", lambda scopes: (credentials, project))
        vertex = provider.model("vertex", api_key=None)
        first, second = ask(vertex), ask(vertex)
    assert issuer.connections == 1
    if project is None:
        assert "GOOGLE_CLOUD_PROJECT" in first.failure().problem.message
        return
    assert second.failure().problem.message.endswith("[hidden]")
    assert provider.headers[0]["authorization"] == "Bearer made-up-token"
    assert "/v1/projects/shop/locations/global/publishers/google/models/" in provider.paths[0]


def test_bedrocks_id_for_a_reply_comes_from_its_header():
    body = {"output": {"message": {"content": [{"text": "Yes"}]}}, "stopReason": "end_turn"}
    with FakeProvider([Raw(200, body, {"x-amzn-RequestId": "r-1"})]) as provider:
        assert ask(provider.model("bedrock")).unwrap().id == "r-1"
