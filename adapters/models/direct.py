"""An httpx transport of one connection: h11 speaks HTTP/1.1, and asyncio carries the bytes.

httpx's own transport also serves trio, pools and proxies. That is half the CPU of a model call,
and a sixth of a cold start, so it is kept for the calls that need a proxy.
"""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Sequence
from typing import cast

import h11
from aiohappyeyeballs import AddrInfoType, start_connection

from .light_httpx import httpx

_MAX_HEAD_BYTES = 100_000
_NEXT_ADDRESS_SECONDS = 0.25  # so that a dead IPv6 route does not use up the time to connect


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
        loop, tls = asyncio.get_running_loop(), self._tls
        host, port = url.raw_host.decode(), url.port or (443 if tls else 80)
        try:
            async with asyncio.timeout(timeout):
                addresses = await _look_up(host, port)
                # asyncio can race the addresses itself, but uvloop cannot.
                sock = await start_connection(addresses, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)
                _, connection = await loop.create_connection(
                    _Connection, sock=sock, ssl=tls, server_hostname=host if tls else None
                )
        except TimeoutError:
            raise httpx.ConnectTimeout(f"no answer within {timeout:g} s") from None
        except (OSError, UnicodeError) as error:  # the latter, for a name that DNS cannot hold
            raise httpx.ConnectError(str(error)) from error
        return connection

    async def aclose(self) -> None:
        if self._connection is not None:
            self._connection.abort()
            self._connection = None
            await asyncio.sleep(0)  # asyncio closes the socket on the loop's next turn


async def _look_up(host: str, port: int) -> Sequence[AddrInfoType]:
    """A name takes a thread to look up. A numeric address needs none."""
    try:
        return socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
    except socket.gaierror:
        return await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)


class _Connection(asyncio.Protocol, httpx.AsyncByteStream):
    """It is also the body of its latest response."""

    def __init__(self) -> None:
        self._http = h11.Connection(h11.CLIENT, max_incomplete_event_size=_MAX_HEAD_BYTES)
        self._news = asyncio.Event()
        self._has_ended = False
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
        for _ in range(2):  # the loop may have stood still: one turn to poll, and one to hear
            await asyncio.sleep(0)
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
            self._socket.write(b"".join([self._http.send(part) or b"" for part in parts]))
        except h11.LocalProtocolError as error:
            raise httpx.LocalProtocolError(str(error)) from error
        while not isinstance(head := await self._next_event(), h11.Response):
            pass  # an interim response, such as 100 Continue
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
            raise httpx.ReadTimeout("the server is silent") from None
        return None

    async def aclose(self) -> None:
        """The response is done with. If it was left unread, so is the connection."""
        if self._http.their_state is not h11.DONE:
            self.abort()

    def abort(self) -> None:
        self._has_ended = True
        self._socket.abort()
