"""Where a model's requests go, their headers, and the limit on what comes back."""

import re
import zlib
from base64 import b64encode
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from urllib.parse import unquote, urlsplit

import httpx

from turnfold.core.providers import dialect
from turnfold.core.values.config import ModelSpec

from ..secrets import Secrets, is_web_address, query_spellings, sounds_secret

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
        form, address = dialect(spec.dialect).writer, urlsplit(base_url.strip())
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


# A reply's bytes, within a limit that holds while they are being inflated.
#
# httpx inflates each chunk whole, and a kilobyte that is compressed twice can fill a gigabyte.


ACCEPTED_ENCODINGS = "gzip, deflate"

_MAX_LAYERS = 4
_STEP_BYTES = 65_536


class Unreadable(Exception):
    """A body that is too large, or compressed in a way that was not asked for."""


async def chunks_of(reply: httpx.Response, limit: int) -> AsyncIterator[bytes]:
    # A mock, or a hook of the user's client, may have read and inflated it already.
    is_read = reply.is_stream_consumed
    encodings = [] if is_read else reply.headers.get_list("content-encoding", split_commas=True)
    layers = _layers([name.strip().lower() for name in encodings], limit)
    size = 0
    async for raw in reply.aiter_bytes() if is_read else reply.aiter_raw():
        size = _within(limit, size + len(raw))
        chunks: Iterable[bytes] = (raw,)
        for layer in layers:
            chunks = layer.inflate(chunks)
        for chunk in chunks:
            yield chunk


def _layers(encodings: list[str], limit: int) -> list["_Inflater"]:
    """Names that are no compression, such as "identity" or a mistaken "utf-8", are passed over."""
    count = sum(name in ("gzip", "x-gzip", "deflate") for name in encodings)
    if count > _MAX_LAYERS or "br" in encodings or "zstd" in encodings:
        raise Unreadable(f"the reply's content-encoding is not {ACCEPTED_ENCODINGS}, as was asked")
    return [_Inflater(limit) for _ in range(count)]


def _within(limit: int, size: int) -> int:
    if size > limit:
        raise Unreadable(f"the reply is larger than {limit:,} bytes")
    return size


class _Inflater:
    """One layer of gzip, zlib or bare deflate, told apart by its first byte."""

    def __init__(self, limit: int) -> None:
        self._limit, self._size = limit, 0
        self._zlib = zlib.decompressobj(zlib.MAX_WBITS | 32)  # either header
        self._is_new = True

    def inflate(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in filter(None, chunks):
            if self._is_new and chunk[0] != 0x1F and chunk[0] & 0x0F != zlib.DEFLATED:
                self._zlib = zlib.decompressobj(-zlib.MAX_WBITS)
            self._is_new = False
            while not self._zlib.eof and (piece := self._step(chunk)):
                self._size = _within(self._limit, self._size + len(piece))
                chunk = self._zlib.unconsumed_tail
                yield piece

    def _step(self, chunk: bytes) -> bytes:
        try:
            return self._zlib.decompress(chunk, _STEP_BYTES)
        except zlib.error as error:
            raise httpx.DecodingError(str(error)) from error
