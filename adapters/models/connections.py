"""Connections that all the models on an event loop share.

An httpx pool scans every connection for every request, so one large pool is quadratic. Here each
call borrows a transport of its own, which holds one connection, from a stack of idle ones.
"""

import asyncio
import os
import ssl
import sys
import time
from collections import deque
from collections.abc import AsyncGenerator
from functools import cache
from typing import NamedTuple
from urllib.parse import urlsplit

from .direct import DirectTransport
from .light_httpx import httpx

_IDLE_SECONDS = 30  # after which a router on the way may have dropped the connection in silence


class Route(NamedTuple):
    server: str
    proxy: str | None


def route_to(server: str) -> Route:
    """By way of the proxy that the environment names, unless the server is on this machine."""
    address = urlsplit(server)
    if address.hostname in ("localhost", "127.0.0.1", "::1"):
        return Route(server, None)
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(address.netloc):
        return Route(server, None)
    return Route(server, proxy if "://" in proxy else f"http://{proxy}")


@cache
def _tls() -> ssl.SSLContext:
    """Loading certificates takes tens of milliseconds: do it once, and only when needed."""
    try:
        context = httpx.create_ssl_context()
    except OSError as error:
        why = f"no certificates could be loaded (see SSL_CERT_FILE): {error}"
        raise httpx.UnsupportedProtocol(why) from None
    context.set_alpn_protocols(["http/1.1"])
    return context


def _open(route: Route) -> httpx.AsyncBaseTransport:
    if route.proxy is None:
        return DirectTransport(_tls() if route.server.startswith("https:") else None)
    limits = httpx.Limits(max_connections=1, keepalive_expiry=_IDLE_SECONDS)
    return httpx.AsyncHTTPTransport(verify=_tls(), proxy=route.proxy, limits=limits)


class Connections:
    """The idle connections of one event loop, which closes them as it shuts down."""

    def __init__(self) -> None:
        self._idle: dict[Route, deque[tuple[float, httpx.AsyncBaseTransport]]] = {}
        self._is_open = True
        self._lifetime = self._until_shutdown()

    @staticmethod
    async def of_this_loop() -> "Connections":
        # A forked child leaves its parent's entries alone: to close them would disturb the parent.
        key = os.getpid(), asyncio.get_running_loop()
        if key not in _BY_LOOP:
            for pid, loop in list(_BY_LOOP):
                if pid == key[0] and loop.is_closed():
                    _BY_LOOP.pop((pid, loop), None)
            _BY_LOOP[key] = Connections()
            await anext(_BY_LOOP[key]._lifetime)
        return _BY_LOOP[key]

    async def _until_shutdown(self) -> AsyncGenerator[None]:
        """A loop has no hook for its end, but it does close the generators started on it."""
        key = os.getpid(), asyncio.get_running_loop()
        try:
            yield
        finally:
            self._is_open = False
            _BY_LOOP.pop(key, None)
            if key[0] == os.getpid() and key[1].is_running() and not sys.is_finalizing():
                for idle in list(self._idle.values()):
                    while idle:
                        await idle.pop()[1].aclose()

    async def borrow(self, route: Route) -> httpx.AsyncBaseTransport:
        for idle in list(self._idle.values()):  # every route's, or a burst's would stay for good
            while idle and time.monotonic() - idle[0][0] > _IDLE_SECONDS:
                await idle.popleft()[1].aclose()
        return self._idle[route].pop()[1] if self._idle.get(route) else _open(route)

    async def give_back(self, route: Route, transport: httpx.AsyncBaseTransport) -> None:
        if self._is_open:
            self._idle.setdefault(route, deque()).append((time.monotonic(), transport))
        else:
            await transport.aclose()


_BY_LOOP: dict[tuple[int, asyncio.AbstractEventLoop], Connections] = {}
