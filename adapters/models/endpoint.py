"""Where a model's requests go, and the headers that they carry."""

import re
from base64 import b64encode
from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

import httpx

from turnfold.core.formats.dialects import dialect
from turnfold.core.values.config import ModelSpec

from ..redaction import Secrets, sounds_secret
from ..urls import is_web_address, query_spellings
from .bodies import ACCEPTED_ENCODINGS

KEY_HEADERS = frozenset({"authorization", "x-api-key", "api-key", "x-goog-api-key"})

_BAD_ADDRESS = "a model's base URL must look like https://host/path"
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[ -~]*")


class Endpoint:
    """Raises `ValueError` for a bad address or header, without quoting what may be secret.

    `key_header` carries the key, for a provider that does not take it as its format does.
    """

    def __init__(
        self,
        spec: ModelSpec,
        base_url: str,
        api_key: str,
        headers: Mapping[str, str],
        key_header: str | None = None,
    ) -> None:
        if not is_web_address(base_url.strip()):
            raise ValueError(_BAD_ADDRESS)
        form, address = dialect(spec.dialect), urlsplit(base_url.strip())
        host = address.netloc.rpartition("@")[2]
        self.server = f"{address.scheme}://{host}"  # all of the address that errors may show
        paths = (form.path(address.path.rstrip("/"), spec.name, each) for each in (False, True))
        self.url, self.stream_url = (_url(self.server, path, address.query) for path in paths)

        self.headers = {
            "content-type": "application/json",
            "accept-encoding": ACCEPTED_ENCODINGS,
            "user-agent": "turnfold",
        }
        secrets = [api_key, *api_key.split()]
        if address.username or address.password:
            login = f"{unquote(address.username or '')}:{unquote(address.password or '')}"
            token = b64encode(login.encode()).decode()
            self.headers["authorization"] = f"Basic {token}"
            password = address.password or address.username or ""
            secrets += [token, password, unquote(password)]
        self.key_is_usable = bool(_HEADER_VALUE.fullmatch(api_key))
        self.headers |= {key_header: api_key} if key_header and api_key else form.headers(api_key)
        for name, value in headers.items():
            self.headers[name.lower()] = _header_value(name, value)
            if sounds_secret(name):
                secrets += value.split()[-1:]  # without a scheme such as "Bearer"
        query = query_spellings(address.query)
        in_query = [value for name, value in query if sounds_secret(name)]
        self.secrets = Secrets([*secrets, *in_query])
        if in_query:
            self.secrets.hide_in_logs()
        self.has_key = bool(in_query or self.headers.keys() & KEY_HEADERS)


def _url(server: str, path: str, query: str) -> httpx.URL:
    separator = "&" if "?" in path else "?"
    try:
        return httpx.URL(server + path + (query and separator + query))
    except (httpx.InvalidURL, UnicodeError):
        raise ValueError(_BAD_ADDRESS) from None


def _header_value(name: str, value: str) -> str:
    if not _HEADER_NAME.fullmatch(name):
        raise ValueError("a header's name may hold only letters, digits and hyphens")
    if not isinstance(value, str) or not _HEADER_VALUE.fullmatch(value.strip()):
        raise ValueError(f"the header {name} must be one line of ASCII text")
    return value.strip()
