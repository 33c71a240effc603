"""Signing requests with a cloud's own credentials, which its own library finds and renews.

Those libraries block, and are extras, so they are imported and run on a thread.
"""

# The clouds' libraries are extras, and have few types.
# mypy: disable-error-code="import-not-found, import-untyped, no-untyped-call"

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import httpx

from turnfold.core.values.exchange import Fault
from turnfold.core.values.problem import Problem

from ..threads import Threads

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
