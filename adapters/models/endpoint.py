"""Where a model's requests go, what opens the door there, and keeping that out of errors."""

import re
from base64 import b64encode
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

from turnfold.core.values.config import DialectName

from ..urls import is_web_address, query_spellings

_PATHS: dict[DialectName, str] = {
    "anthropic": "/v1/messages",
    "openai": "/chat/completions",
    "openai-responses": "/responses",
}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~]*")
_SECRET_NAME = re.compile(r"key|auth|token|secret|sig|pass|cookie|credential|code", re.IGNORECASE)


class Endpoint:
    """Raises `ValueError` for a bad address or header, without quoting what may be secret."""

    def __init__(
        self, dialect: DialectName, base_url: str, api_key: str, headers: Mapping[str, str]
    ) -> None:
        if not is_web_address(base_url.strip()):
            raise ValueError("a model's base URL must look like https://host/path")
        address = urlsplit(base_url.strip())
        path = address.path.rstrip("/").removesuffix(_PATHS[dialect])
        path = path.removesuffix("/v1") if dialect == "anthropic" else path
        host = address.netloc.rpartition("@")[2]
        self.server = f"{address.scheme}://{host}"  # all of the address that errors may show
        self.url = self.server + path + _PATHS[dialect] + (address.query and f"?{address.query}")

        self.headers = {"content-type": "application/json", "user-agent": "turnfold"}
        secrets = [api_key, *api_key.split()]
        if dialect == "anthropic":
            self.headers["anthropic-version"] = "2023-06-01"
        if address.username or address.password:
            login = f"{unquote(address.username or '')}:{unquote(address.password or '')}"
            token = b64encode(login.encode()).decode()
            self.headers["authorization"] = f"Basic {token}"
            password = address.password or address.username or ""
            secrets += [token, password, unquote(password)]
        self.key_is_usable = bool(_HEADER_VALUE.fullmatch(api_key))
        if api_key and dialect == "anthropic":
            self.headers["x-api-key"] = api_key
        elif api_key:
            self.headers["authorization"] = f"Bearer {api_key}"
        for name, value in headers.items():
            self.headers[name.lower()] = _header_value(name, value)
            if _SECRET_NAME.search(name):
                secrets += value.split()[-1:]  # without a scheme such as "Bearer"
        query = query_spellings(address.query)
        secrets += [value for name, value in query if _SECRET_NAME.search(name)]
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)

    def redact(self, text: str) -> str:
        for secret in self._secrets:
            # A stand-in key such as "x" must not take letters out of other words.
            edge = r"(?<!\w){}(?!\w)" if len(secret) < 8 else "{}"
            text = re.sub(edge.format(re.escape(secret)), "[hidden]", text)
        return text


def _header_value(name: str, value: str) -> str:
    if not _HEADER_NAME.fullmatch(name):
        raise ValueError("a header's name may hold only letters, digits and hyphens")
    if not isinstance(value, str) or not _HEADER_VALUE.fullmatch(value.strip()):
        raise ValueError(f"the header {name} must be one line of ASCII text")
    return value.strip()
