"""Models in a cloud: their addresses, and signing requests with the cloud's own credentials."""

import os
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple
from urllib.parse import quote, urlsplit

import httpx

from turnfold.core.values.exchange import Fault
from turnfold.core.values.problem import Problem

from ..threads import Threads

# Signing requests with a cloud's own credentials, which its own library finds and renews.
#
# Those libraries block, and are extras, so they are imported and run on a thread.


# The clouds' libraries are extras, and have few types.
# mypy: disable-error-code="import-not-found, import-untyped, no-untyped-call"


DEFAULT_PROJECT = "-"  # stands in an address for the project that Google's credentials name

_signers = Threads("turnfold-credentials", limit=4, skip_cancelled=True)


class Signed(NamedTuple):
    url: httpx.URL
    headers: dict[str, str]
    secrets: Sequence[str] = ()


class NoCredentials(Exception):
    def __init__(self, why: str, *, may_pass: bool = False) -> None:
        self.fault = Fault(Problem("model_error", why), "transient" if may_pass else "fatal")


class Credentials(ABC):
    extra: ClassVar[str]
    key_variable: ClassVar[str]

    def __init__(self) -> None:
        self._lock = threading.Lock()  # so that a burst of calls renews a token once

    async def sign(self, url: httpx.URL, body: bytes) -> Signed:
        try:
            return await _signers.run(self._sign, url, body)
        except ImportError:
            raise self._missing(f'install "turnfold[{self.extra}]" to use the cloud\'s') from None

    def _missing(self, why: str, *, may_pass: bool = False) -> NoCredentials:
        advice = f"For an API key, set {self.key_variable} or pass api_key to model()"
        return NoCredentials(f"no credentials: {why}. {advice}", may_pass=may_pass)

    @abstractmethod
    def _sign(self, url: httpx.URL, body: bytes) -> Signed: ...


class GoogleCredentials(Credentials):
    """Application Default Credentials."""

    extra, key_variable = "vertex", "VERTEX_API_KEY"
    _found: tuple[Any, str | None] | None = None

    def _sign(self, url: httpx.URL, body: bytes) -> Signed:
        import google.auth
        from google.auth.exceptions import GoogleAuthError, TransportError
        from google.auth.transport.requests import Request

        headers: dict[str, str] = {}
        try:
            with self._lock:
                scopes = ["https://www.googleapis.com/auth/cloud-platform"]
                credentials, project = self._found = self._found or google.auth.default(scopes)
                if not credentials.valid:
                    credentials.refresh(Request())
                credentials.apply(headers)
        except GoogleAuthError as error:
            may_pass = isinstance(error, TransportError) or error.retryable
            raise self._missing(str(error).rstrip("."), may_pass=may_pass) from None
        if (unnamed := f"/projects/{DEFAULT_PROJECT}/") in url.path:
            if not (project := project or credentials.quota_project_id):
                raise NoCredentials("the credentials name no project: set GOOGLE_CLOUD_PROJECT")
            url = httpx.URL(str(url).replace(unnamed, f"/projects/{project}/", 1))
        return Signed(url, headers, [credentials.token or ""])


class AwsCredentials(Credentials):
    """botocore's chain of credentials, and Signature Version 4."""

    extra, key_variable = "bedrock", "AWS_BEARER_TOKEN_BEDROCK"
    _found: Any = None

    def __init__(self, region: str) -> None:
        super().__init__()
        self._region = region

    def _sign(self, url: httpx.URL, body: bytes) -> Signed:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError, ClientError, ConnectionError
        from botocore.session import Session

        try:
            with self._lock:
                self._found = self._found or Session().get_credentials()
                if self._found is None:
                    raise self._missing("botocore found none")
                keys = self._found.get_frozen_credentials()
        except (BotoCoreError, ClientError, RuntimeError) as error:  # the last, if they expired
            raise self._missing(str(error), may_pass=isinstance(error, ConnectionError)) from None
        request = AWSRequest("POST", str(url), data=body)
        SigV4Auth(keys, "bedrock", self._region).add_auth(request)
        headers = {name.lower(): value for name, value in request.headers.items()}
        return Signed(url, headers, [keys.secret_key, keys.token or ""])


# The address and the credentials of a model in a cloud, which depend on the account.


# The clouds' libraries are extras, and have few types.
# mypy: disable-error-code="import-not-found, import-untyped, no-untyped-call"


class Access(NamedTuple):
    base_url: str
    credentials: Credentials | None = None


def variable(*names: str) -> str:
    """The first of these that is set, and not blank."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def azure(base_url: str, model: str, has_key: bool) -> Access:
    """A resource's address leads to its v1 API, or with a dated `api-version` to a deployment."""
    if not (base_url := base_url or variable("AZURE_OPENAI_ENDPOINT")):
        raise ValueError("an Azure model needs an address: set AZURE_OPENAI_ENDPOINT or base_url")
    address = urlsplit(base_url)
    if address.path.rstrip("/") not in ("", "/openai"):
        return Access(base_url)
    is_dated = re.search(r"api-version=\d", address.query)
    path = f"/openai/deployments/{quote(model, safe='')}" if is_dated else "/openai/v1"
    return Access(address._replace(path=path).geturl())


def vertex(base_url: str, model: str, has_key: bool) -> Access:
    """A key belongs to a project already. Without one, the address must name it."""

    named = re.search(r"/locations/([a-z0-9-]+)/", model)
    location = named[1] if named else _region("GOOGLE_CLOUD_LOCATION") or "global"
    project = variable("GOOGLE_CLOUD_PROJECT") or ("" if has_key else DEFAULT_PROJECT)
    host = f"{location}-aiplatform.googleapis.com"
    if location == "global" or not (project or named):
        host = "aiplatform.googleapis.com"
    elif location in ("us", "eu"):
        host = f"aiplatform.{location}.rep.googleapis.com"
    address = urlsplit(base_url or f"https://{host}")
    path = address.path.rstrip("/") or "/v1beta1"
    if project and not named and re.search(r"/v1(beta1)?$", path):
        path += f"/projects/{quote(project, safe=':')}/locations/{location}"
    if "/" not in model.removeprefix("models/") and "/publishers/" not in path:
        path += "/publishers/google"
    return Access(address._replace(path=path).geturl(), GoogleCredentials())


def bedrock(base_url: str, model: str, has_key: bool) -> Access:

    base_url = base_url or variable("AWS_ENDPOINT_URL_BEDROCK_RUNTIME")
    if base_url and has_key:
        return Access(base_url)
    in_address = re.search(r"bedrock-runtime(?:-fips)?\.([a-z]+(?:-[a-z]+)+-\d+)\.", base_url)
    named = in_address or re.match(r"arn:[\w-]+:bedrock:([a-z0-9-]+):", model)
    region = named[1] if named else _region("AWS_REGION", "AWS_DEFAULT_REGION")
    region = region or _region_of_aws_profile() or "us-east-1"
    base_url = base_url or f"https://bedrock-runtime.{region}.amazonaws.com"
    return Access(base_url, AwsCredentials(region))


def _region(*names: str) -> str:
    """It becomes part of a host's name."""
    if not re.fullmatch(r"[a-z0-9-]*", region := variable(*names)):
        raise ValueError(f"{' or '.join(names)} must name a region, not {region!r}")
    return region


def _region_of_aws_profile() -> str | None:
    try:
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session
    except ImportError:
        return None
    try:
        region: str | None = Session().get_config_variable("region")
    except BotoCoreError as error:
        raise ValueError(f"the AWS configuration cannot be read: {error}") from None
    return region
