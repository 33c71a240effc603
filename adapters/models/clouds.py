"""The address and the credentials of a model in a cloud, which depend on the account."""

# The clouds' libraries are extras, and have few types.
# mypy: disable-error-code="import-not-found, import-untyped, no-untyped-call"

import os
import re
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import SplitResult, quote, urlsplit

if TYPE_CHECKING:
    from .credentials import Credentials

_DATED = r"api-version=(\d[^&]*)&?"


class Access(NamedTuple):
    base_url: str
    credentials: "Credentials | None" = None


def variable(*names: str) -> str:
    """The first of these that is set, and not blank."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def azure(base_url: str, model: str, has_key: bool) -> Access:
    """A resource's address leads to its v1 API, unless it names a version that has Responses."""
    address = _azure_address(base_url)
    if "/deployments/" in address.path:
        raise ValueError("a deployment's own address speaks only Chat Completions: use azure-chat:")
    if address.path not in ("", "/openai"):
        return Access(address.geturl())
    dated = re.search(_DATED, address.query)
    if dated and dated[1] >= "2025-03-01":
        return Access(address._replace(path="/openai").geturl())
    query = re.sub(_DATED, "", address.query).strip("&")
    return Access(address._replace(path="/openai/v1", query=query).geturl())


def azure_chat(base_url: str, model: str, has_key: bool) -> Access:
    """A resource's address leads to its v1 API, or with a dated `api-version` to a deployment."""
    address = _azure_address(base_url)
    if address.path not in ("", "/openai"):
        return Access(address.geturl())
    is_dated = re.search(_DATED, address.query)
    path = f"/openai/deployments/{quote(model, safe='')}" if is_dated else "/openai/v1"
    return Access(address._replace(path=path).geturl())


def _azure_address(base_url: str) -> SplitResult:
    if not (base_url := base_url or variable("AZURE_OPENAI_ENDPOINT")):
        raise ValueError("an Azure model needs an address: set AZURE_OPENAI_ENDPOINT or base_url")
    address = urlsplit(base_url)
    return address._replace(path=address.path.rstrip("/"))


def vertex(base_url: str, model: str, has_key: bool) -> Access:
    """A key belongs to a project already. Without one, the address must name it."""
    from .credentials import DEFAULT_PROJECT, GoogleCredentials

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
    from .credentials import AwsCredentials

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
