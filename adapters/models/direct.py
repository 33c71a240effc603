"""An httpx transport of one connection: h11 speaks HTTP/1.1, and asyncio carries the bytes.

httpx's own transport is built to serve trio, pools and proxies too. It nearly doubles the CPU of a
short turn, so it is kept for the calls that need a proxy.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator
from typing import cast

import h11

from .light_httpx import httpx
from .sockets import connect

_MAX_HEAD_BYTES = 100_000


class DirectTransport(httpx.AsyncBaseTransport):
    """For one request at a time, all to the same server. It reconnects when it must."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._tls = tls
        self._connection: _Connection | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        timeouts = request.extensions["timeout"]
        if self._connection is None or not await self._connection.is_reusable():
            await self.aclose()
            self._connection = await self._connect(request.url, timeouts["connect"])
        return await self._connection.exchange(request, timeouts["read"])

    async def _connect(self, url: httpx.URL, timeout: float) -> "_Connection":
        host, port = url.raw_host.decode(), url.port or (443 if self._tls else 80)
        try:
            return await connect(_Connection, host, port, self._tls, timeout)
        except TimeoutError:
            raise httpx.ConnectTimeout(f"no answer within {timeout:g} s") from None
        except (OSError, UnicodeError) as error:  # the latter, for a name that DNS cannot hold
            raise httpx.ConnectError(str(error) or "the server hung up") from error

    async def aclose(self) -> None:
        if self._connection is not None:
            self._connection.abort()
            self._connection = None
            await asyncio.sleep(0)  # asyncio closes the socket on the loop's next turn


async def _hear_what_has_come() -> None:
    """The loop may have stood still. It takes one turn to poll its sockets, and one to tell us."""
    for _ in range(2):
        await asyncio.sleep(0)


class _Connection(asyncio.Protocol, httpx.AsyncByteStream):
    """It is also the body of its latest response."""

    def __init__(self) -> None:
        self._http = h11.Connection(h11.CLIENT, max_incomplete_event_size=_MAX_HEAD_BYTES)
        self._news = asyncio.Event()
        self._has_ended = self._was_refused = False
        self._error: Exception | None = None
        self._timeout: float | None = None

    # What asyncio tells us.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self._http.their_state is h11.DONE:  # nothing was asked, so it is the server's farewell
            return self.abort()
        self._http.receive_data(data)
        return self._news.set()

    def eof_received(self) -> None:
        self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._has_ended, self._error = True, exc
        self._news.set()

    # What we ask of the server.

    async def is_reusable(self) -> bool:
        await _hear_what_has_come()
        is_between_requests = self._http.our_state is self._http.their_state is h11.DONE
        has_spoken_unasked = bool(self._http.trailing_data[0])
        is_open = not self._has_ended and not self._socket.is_closing()
        return is_open and is_between_requests and not has_spoken_unasked

    async def exchange(self, request: httpx.Request, timeout: float) -> httpx.Response:
        """Does not wait for the request to drain, as a refusal may come before the end of it."""
        self._timeout = timeout
        if self._http.our_state is h11.DONE:
            self._http.start_next_cycle()
        try:
            target, headers = request.url.raw_path, request.headers.raw
            start = h11.Request(method=request.method, target=target, headers=headers)
            parts = (start, h11.Data(request.content), h11.EndOfMessage())
            data = b"".join([self._http.send(part) or b"" for part in parts])
        except h11.LocalProtocolError as error:
            raise httpx.LocalProtocolError(str(error)) from error
        if not self._socket.is_closing():  # else reading will say why
            self._socket.write(data)
        while not isinstance(head := await self._next_event(), h11.Response):
            pass  # an interim response, such as 100 Continue
        self._was_refused = head.status_code >= 300
        return httpx.Response(head.status_code, headers=head.headers.raw_items(), stream=self)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while isinstance(event := await self._next_event(), h11.Data):
            yield bytes(event.data)

    async def _next_event(self) -> object:
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                await self._more_data()
        except h11.RemoteProtocolError as error:
            raise httpx.RemoteProtocolError(str(error)) from error
        return event

    async def _more_data(self) -> None:
        if self._error is not None:
            raise httpx.ReadError(str(self._error)) from self._error
        if self._has_ended and self._http.their_state is h11.SEND_RESPONSE:
            raise httpx.RemoteProtocolError("the server hung up without sending a response")
        if self._has_ended:
            return self._http.receive_data(b"")  # h11 knows whether the body may end here
        self._news.clear()
        try:
            async with asyncio.timeout(self._timeout):
                await self._news.wait()
        except TimeoutError:
            await _hear_what_has_come()
            if not self._news.is_set():
                raise httpx.ReadTimeout("the server is silent") from None
        return None

    async def aclose(self) -> None:
        """Keep the connection only if nothing is left on it: no unread reply, no unsent request."""
        if self._http.their_state is not h11.DONE or self._was_refused:
            self.abort()

    def abort(self) -> None:
        self._has_ended = True
        self._socket.abort()
