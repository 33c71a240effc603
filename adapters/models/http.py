"""A model behind an HTTP API, in any wire format."""

import asyncio
import contextlib
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager
from types import ModuleType

import httpx
from attrs import evolve
from returns.result import Failure, Result

from turnfold.core.providers import (
    ReplyReader,
    addressed_to,
    dialect,
    encode_request,
    http_fault,
    most_events,
    origin_of,
    outcome_of,
)
from turnfold.core.values.config import ModelSpec
from turnfold.core.values.exchange import Delta, Fault, Nature, Request, Response
from turnfold.core.values.messages import Message, within_budget
from turnfold.core.values.problem import Problem

from ..secrets import Secrets
from ..stores import StoreError
from ..threads import user_threads
from . import connections
from .connections import proxy_for
from .credentials import Credentials, NoCredentials, Signed
from .endpoint import KEY_HEADERS, Endpoint, Unreadable, chunks_of
from .pacing import Hold, Slots, shared

MAX_REPLY_BYTES = 100_000_000
_MAX_ERROR_BYTES = 1_000_000
_CONNECT_SECONDS = 5.0
_LINGER_SECONDS = 0.25

_OnDelta = Callable[[Delta], None]


class HttpModel:
    """Makes one attempt for each call. `timeout` bounds each wait for more of the reply.

    `key_variable` names where a key should have come from, if the server is known to need one.
    `credentials` sign the requests, unless there is a key.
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
        key_header: str | None = None,
        credentials: Credentials | None = None,
        max_concurrency: int | None = None,
    ) -> None:
        if spec.dialect is None:
            raise ValueError(f"{spec} has no wire format")
        self._library = httpx if client is None else _library_of(client)
        if not timeout > 0:
            raise ValueError("timeout must be a positive number of seconds")
        self._spec, self._dialect = spec, spec.dialect
        self._client, self._timeout, self._most_events = client, timeout, most_events(spec)
        endpoint = Endpoint(spec, base_url, (api_key or "").strip(), headers or {}, key_header)
        self._endpoint = endpoint
        self._route = connections.Route(endpoint.server, proxy_for(endpoint.server))
        self._timeouts = httpx.Timeout(None, connect=min(timeout, _CONNECT_SECONDS)).as_dict()
        client_signs = client is not None and (client.auth or client.headers.keys() & KEY_HEADERS)
        self._credentials = None if endpoint.has_key or client_signs else credentials
        self.needs_user_loop = client is not None  # a client belongs to the loop that made it
        # Agents that name one model each make an object of their own, for the same account.
        account = (str(endpoint.url), spec.name, tuple(endpoint.headers.items()), id(client))
        self._hold = shared(account, Hold())
        self._slots = max_concurrency and shared((account, max_concurrency), Slots(max_concurrency))
        self._key_problem = ""
        if not endpoint.key_is_usable:
            self._key_problem = "the API key holds a line break or a character that is not ASCII"
        elif key_variable and not endpoint.has_key:
            self._key_problem = f"no API key: set {key_variable}, or pass api_key to model()"

    @property
    def spec(self) -> ModelSpec:
        return self._spec

    def __repr__(self) -> str:
        return f"<model {self._spec} at {self._endpoint.server}>"

    async def respond(self, request: Request, on_delta: _OnDelta) -> Result[Response, Fault]:
        if self._key_problem:
            return Failure(Fault(Problem("model_error", f"{self._spec}: {self._key_problem}")))
        request = addressed_to(self._spec, request)
        try:
            await _load_attachments(request)
        except StoreError as error:
            nature: Nature = "transient" if error.transient else "fatal"
            return Failure(Fault(Problem(error.kind, str(error)), nature))
        async with self._slots.taken() if self._slots else contextlib.nullcontext():
            if held := await self._hold.wait():
                return Failure(self._presentable(held, ()))
            result = await self._attempt(request, on_delta)
            if isinstance(result, Failure):
                self._hold.note(result.failure())
            return result

    async def _attempt(self, request: Request, on_delta: _OnDelta) -> Result[Response, Fault]:
        endpoint, body = self._endpoint, encode_request(request)
        signed = Signed(endpoint.stream_url if request.stream else endpoint.url, {})
        on_delta = on_delta if request.stream else _ignore
        result: Result[Response, Fault]
        try:
            async with _deadline(self._timeout) as renew:
                if self._credentials is not None:
                    signed = await self._credentials.sign(signed.url, body)
                async with self._post(signed, body) as reply:
                    renew()
                    if reply.is_success:
                        result = await self._read(reply, on_delta, renew)
                    else:
                        result = Failure(await _refusal(reply))
        except NoCredentials as error:
            result = Failure(error.fault)
        except Unreadable as error:
            result = Failure(Fault(Problem("invalid_response", str(error))))
        except (httpx.HTTPError, self._library.HTTPError, OSError) as error:
            result = Failure(_transport_fault(error, self._library, endpoint.server, self._timeout))
        return outcome_of(request, result).alt(lambda it: self._presentable(it, signed.secrets))

    def _post(self, signed: Signed, body: bytes) -> AbstractAsyncContextManager[httpx.Response]:
        headers = self._endpoint.headers | signed.headers
        extensions = {"timeout": self._timeouts}
        if self._client is None:
            post = httpx.Request(
                "POST", signed.url, headers=headers, content=body, extensions=extensions
            )
            return connections.send(post, self._route)
        return self._client.stream(
            "POST",
            str(signed.url),
            headers=headers,
            content=body,
            extensions=extensions,
            follow_redirects=False,  # a redirect could carry the key to another host
        )

    async def _read(
        self, reply: httpx.Response, on_delta: _OnDelta, renew: Callable[[], None]
    ) -> Result[Response, Fault]:
        reader = ReplyReader(self._dialect, origin_of(self._spec), self._most_events)
        chunks = chunks_of(reply, MAX_REPLY_BYTES)
        async for chunk in chunks:
            before = reader.progress
            for delta in reader.feed(chunk):
                on_delta(delta)
            if reader.progress != before:
                renew()
            if reader.finished:
                await self._linger(chunks)
                break
        result = reader.result()
        if not reader.is_stream and not isinstance(result, Failure):
            _show_whole(result.unwrap().message, on_delta)
        if header := dialect(self._dialect).reader.id_header:
            return result.map(lambda read: evolve(read, id=reply.headers.get(header, "")))
        return result

    async def _linger(self, chunks: AsyncIterator[bytes]) -> None:
        """Read a finished stream to its end, if that comes soon, to use its connection again."""
        with contextlib.suppress(OSError, Unreadable, httpx.HTTPError, self._library.HTTPError):
            async with asyncio.timeout(_LINGER_SECONDS):
                async for _ in chunks:
                    pass

    def _presentable(self, fault: Fault, secrets: Iterable[str]) -> Fault:
        message = Secrets(secrets).redact(fault.problem.message)
        message = f"{self._spec}: {self._endpoint.secrets.redact(message)}"
        return evolve(fault, problem=Problem(fault.problem.kind, message))


async def _load_attachments(request: Request) -> None:
    """Those that will be sent, on a thread, since a store's query blocks."""
    holders = within_budget([message for message in request.messages if message.attachments])
    blobs = [each.blob for message in holders for each in message.attachments]
    if unloaded := [blob for blob in blobs if not blob.is_loaded]:
        await user_threads.run(lambda: [blob.base64 for blob in unloaded])


def _library_of(client: object) -> ModuleType:
    """httpx2, which the providers' own SDKs use, has httpx's interface and classes of its own."""
    for library in (httpx, sys.modules.get("httpx2")):
        if library is not None and isinstance(client, library.AsyncClient):
            return library
    kind = f"{type(client).__module__}.{type(client).__name__}"
    raise TypeError(f"client must be an httpx.AsyncClient or an httpx2.AsyncClient, not {kind}")


async def _refusal(reply: httpx.Response) -> Fault:
    body = bytearray()
    with contextlib.suppress(Exception):  # the status still says enough
        async for chunk in chunks_of(reply, MAX_REPLY_BYTES):
            body += chunk
            if len(body) > _MAX_ERROR_BYTES:
                break
    now_ms = time.time_ns() // 1_000_000
    return http_fault(reply.status_code, reply.headers, bytes(body[:_MAX_ERROR_BYTES]), now_ms)


def _show_whole(message: Message, on_delta: _OnDelta) -> None:
    if on_delta is not _ignore and (text := message.text):
        on_delta(Delta("text", text))


def _ignore(delta: Delta) -> None:
    pass


# A time limit that starts again whenever a reply makes progress


# If the loop stood still, what came meanwhile is still unread when the time runs out.
_GRACE_SECONDS = 0.25


@contextlib.asynccontextmanager
async def _deadline(seconds: float) -> AsyncIterator[Callable[[], None]]:
    """Raises `TimeoutError` once the function that it gives has not been called for `seconds`."""
    async with asyncio.timeout(None) as limit:
        watchdog = _Watchdog(limit, seconds)
        try:
            yield watchdog.renew
        finally:
            watchdog.timer.cancel()


class _Watchdog:
    """Renewing only notes the time, which is cheaper than to move a timer for each chunk."""

    def __init__(self, limit: asyncio.Timeout, seconds: float) -> None:
        self._limit, self._seconds, self._loop = limit, seconds, asyncio.get_running_loop()
        self.renew()
        self.timer = self._loop.call_later(seconds, self._check)

    def renew(self) -> None:
        self._due = self._loop.time() + self._seconds

    def _check(self, is_last_chance: bool = False) -> None:
        now = self._loop.time()
        if now < self._due:
            self.timer = self._loop.call_later(self._due - now, self._check)
        elif not is_last_chance:
            self.timer = self._loop.call_later(_GRACE_SECONDS, self._check, True)
        else:
            self._limit.reschedule(now)


# What to say, and whether to try again, when a connection fails


def _transport_fault(error: Exception, library: ModuleType, server: str, timeout: float) -> Fault:
    """`library` is httpx or httpx2, whichever raised the error."""
    cause = _root_cause(error)
    if isinstance(error, library.ConnectError | library.ConnectTimeout):
        why = f"could not connect to {server}: {cause}"
    elif isinstance(error, TimeoutError | library.TimeoutException):
        why = f"{server} timed out: nothing came for {timeout:g} s"
    else:
        why = f"the connection to {server} failed: {cause}"
    is_ours = isinstance(error, library.LocalProtocolError | library.UnsupportedProtocol)
    is_lasting = is_ours or "CERTIFICATE_VERIFY_FAILED" in cause
    return Fault(Problem("model_error", why), "fatal" if is_lasting else "transient")


def _root_cause(error: BaseException) -> str:
    """httpx does not repeat the system's "Connection refused"."""
    if any(isinstance(cause, ConnectionRefusedError) for cause in _causes(error)):
        return "connection refused"
    return str(error) or type(error).__name__


def _causes(error: BaseException) -> Iterator[BaseException]:
    yield error
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()  # one an address
    for cause in filter(None, (error.__cause__ or error.__context__, *members)):
        yield from _causes(cause)
