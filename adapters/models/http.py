"""A model behind an HTTP API, in any of the three wire formats."""

import asyncio
import contextlib
import errno
import time
from collections.abc import AsyncIterator, Callable, Mapping

from attrs import evolve
from returns.result import Failure, Result

from turnfold.core.formats.dialects import ReplyReader, encode_request, http_fault
from turnfold.core.values.config import ModelSpec
from turnfold.core.values.exchange import Delta, Fault, Request, Response
from turnfold.core.values.messages import Message
from turnfold.core.values.problem import Problem

from .connections import Connections, route_to
from .endpoint import Endpoint
from .light_httpx import httpx

MAX_REPLY_BYTES = 100_000_000
_MAX_ERROR_BYTES = 1_000_000
_CONNECT_SECONDS = 5.0
_LINGER_SECONDS = 0.25


class HttpModel:
    """Makes one attempt for each call. `timeout` bounds each wait for the server, in seconds.

    `key_variable` names where a key should have come from, if the server is known to need one.
    """

    def __init__(
        self,
        spec: ModelSpec,
        *,
        base_url: str,
        api_key: str | None,
        headers: Mapping[str, str] | None = None,
        client: httpx.AsyncClient | None = None,
        timeout: float = 600.0,
        key_variable: str | None = None,
    ) -> None:
        if spec.dialect is None:
            raise ValueError(f"{spec} has no wire format")
        if client is not None and not isinstance(client, httpx.AsyncClient):
            raise TypeError(f"client must be an httpx.AsyncClient, not {type(client).__name__}")
        if not timeout > 0:
            raise ValueError("timeout must be a positive number of seconds")
        api_key = (api_key or "").strip()
        self._spec, self._dialect, self._client = spec, spec.dialect, client
        self._endpoint = Endpoint(spec.dialect, base_url, api_key, headers or {})
        try:
            self._url = httpx.URL(self._endpoint.url)
        except (httpx.InvalidURL, UnicodeError):
            raise ValueError("a model's base URL must look like https://host/path") from None
        self._route = route_to(self._endpoint.server)
        self._timeouts = httpx.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)).as_dict()
        self._key_problem = ""
        if not self._endpoint.key_is_usable:
            self._key_problem = "the API key holds a line break or a character that is not ASCII"
        elif key_variable and not self._endpoint.headers.keys() & {"authorization", "x-api-key"}:
            self._key_problem = f"no API key: set {key_variable}, or pass api_key to model()"

    @property
    def spec(self) -> ModelSpec:
        return self._spec

    def __repr__(self) -> str:
        return f"<model {self._spec} at {self._endpoint.server}>"

    async def respond(
        self, request: Request, on_delta: Callable[[Delta], None]
    ) -> Result[Response, Fault]:
        if self._key_problem:
            return Failure(Fault(Problem("model_error", f"{self._spec}: {self._key_problem}")))
        try:
            async with self._post(encode_request(request)) as reply:
                if reply.is_success:
                    result = await self._read(reply, on_delta if request.stream else _ignore)
                else:
                    result = Failure(await _refusal(reply))
        except (httpx.HTTPError, OSError) as error:
            result = Failure(self._transport_fault(error))
        return result.alt(self._presentable)

    @contextlib.asynccontextmanager
    async def _post(self, body: bytes) -> AsyncIterator[httpx.Response]:
        """A reply that is left unread, as on a cancel, closes its connection."""
        build = httpx.Request if self._client is None else self._client.build_request
        post = build("POST", self._url, headers=self._endpoint.headers, content=body)
        post.extensions["timeout"] = self._timeouts
        if self._client is not None:
            # A redirect could carry the key to another host.
            reply = await self._client.send(post, stream=True, follow_redirects=False)
            async with contextlib.aclosing(reply):
                yield reply
            return
        connections = await Connections.of_this_loop()
        try:
            transport = await connections.borrow(self._route)
        except (ValueError, ImportError, httpx.InvalidURL):  # their text may quote a password
            raise httpx.UnsupportedProtocol("the environment's proxy cannot be used") from None
        try:
            async with contextlib.aclosing(await transport.handle_async_request(post)) as reply:
                yield reply
        except BaseException:
            await transport.aclose()
            raise
        await connections.give_back(self._route, transport)

    async def _read(
        self, reply: httpx.Response, on_delta: Callable[[Delta], None]
    ) -> Result[Response, Fault]:
        reader = ReplyReader(self._dialect, self._spec.provider)
        size = 0
        chunks = reply.aiter_bytes()
        async for chunk in chunks:
            size += len(chunk)
            if size > MAX_REPLY_BYTES:
                why = f"the reply is larger than {MAX_REPLY_BYTES:,} bytes"
                return Failure(Fault(Problem("invalid_response", why)))
            for delta in reader.feed(chunk):
                on_delta(delta)
            if reader.finished:
                await _linger(chunks)
                break
        result = reader.result()
        if not reader.is_stream and not isinstance(result, Failure):
            _show_whole(result.unwrap().message, on_delta)
        return result

    def _transport_fault(self, error: Exception) -> Fault:
        server = self._endpoint.server
        cause = _root_cause(error)
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            why = f"could not connect to {server}: {cause}"
        elif isinstance(error, httpx.TimeoutException):
            why = f"{server} timed out: nothing came for {self._timeouts['read']:g} s"
        else:
            why = f"the connection to {server} failed: {cause}"
        is_ours = isinstance(error, httpx.LocalProtocolError | httpx.UnsupportedProtocol)
        is_lasting = is_ours or "CERTIFICATE_VERIFY_FAILED" in cause
        return Fault(Problem("model_error", why), "fatal" if is_lasting else "transient")

    def _presentable(self, fault: Fault) -> Fault:
        message = f"{self._spec}: {self._endpoint.redact(fault.problem.message)}"
        return evolve(fault, problem=Problem(fault.problem.kind, message))


async def _refusal(reply: httpx.Response) -> Fault:
    body = bytearray()
    with contextlib.suppress(httpx.HTTPError):  # the status still says enough
        async for chunk in reply.aiter_bytes():
            body += chunk
            if len(body) > _MAX_ERROR_BYTES:
                break
    now_ms = time.time_ns() // 1_000_000
    return http_fault(reply.status_code, reply.headers, bytes(body[:_MAX_ERROR_BYTES]), now_ms)


async def _linger(chunks: AsyncIterator[bytes]) -> None:
    """Read a finished stream to its end, if that comes soon, so its connection can be reused."""
    with contextlib.suppress(TimeoutError, httpx.HTTPError):
        async with asyncio.timeout(_LINGER_SECONDS):
            async for _ in chunks:
                pass


def _show_whole(message: Message, on_delta: Callable[[Delta], None]) -> None:
    if on_delta is not _ignore and (text := message.text):
        on_delta(Delta("text", text))


def _ignore(delta: Delta) -> None:
    pass


def _root_cause(error: BaseException) -> str:
    """Neither httpx nor asyncio repeats the system's "Connection refused"."""
    cause: BaseException | None = error
    while cause is not None:
        # For a name with several addresses, only the text of each error is kept.
        if isinstance(cause, ConnectionRefusedError) or f"[Errno {errno.ECONNREFUSED}]" in str(
            cause
        ):
            return "connection refused"
        cause = cause.__cause__ or cause.__context__
    return str(error) or type(error).__name__
