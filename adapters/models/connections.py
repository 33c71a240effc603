"""Connections that all the models on an event loop share.

An httpx pool scans every connection for every request, so one large pool is quadratic. Here each
call borrows a pool of its own, which holds one connection, from a stack of idle ones.
"""

import asyncio
import os
import ssl
import sys
import time
from collections import deque
from collections.abc import AsyncGenerator
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

__all__ = ["Connections", "Route", "httpx", "route_to"]

_IDLE_SECONDS = 30


def _import_httpx() -> ModuleType:
    """httpx imports its command line, and with it click, rich and pygments: put that off."""

    def main() -> None:
        from httpx._main import main

        main()

    stand_in = ModuleType("httpx._main")
    vars(stand_in)["main"] = main
    if "httpx" not in sys.modules:
        sys.modules[stand_in.__name__] = stand_in
    try:
        import httpx
    finally:
        if sys.modules.get(stand_in.__name__) is stand_in:
            del sys.modules[stand_in.__name__]
    return httpx


if TYPE_CHECKING:
    import httpx
else:
    httpx = _import_httpx()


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
def _tls(is_used: bool) -> ssl.SSLContext:
    """Loading certificates takes tens of milliseconds: do it once, and not for plain HTTP."""
    return httpx.create_ssl_context() if is_used else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Connections:
    """The idle connections of one event loop, which closes them as it shuts down."""

    def __init__(self) -> None:
        self._idle: dict[Route, deque[tuple[float, httpx.AsyncHTTPTransport]]] = {}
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

    def borrow(self, route: Route) -> httpx.AsyncHTTPTransport:
        if idle := self._idle.get(route):
            return idle.pop()[1]
        return httpx.AsyncHTTPTransport(
            verify=_tls(route.server.startswith("https:")),
            proxy=route.proxy,
            limits=httpx.Limits(max_connections=1, keepalive_expiry=_IDLE_SECONDS),
        )

    async def give_back(self, route: Route, transport: httpx.AsyncHTTPTransport) -> None:
        if not self._is_open:
            return await transport.aclose()
        now = time.monotonic()
        idle = self._idle.setdefault(route, deque())
        idle.append((now, transport))
        while idle and now - idle[0][0] > _IDLE_SECONDS:  # what a burst has left behind
            await idle.popleft()[1].aclose()
        return None


_BY_LOOP: dict[tuple[int, asyncio.AbstractEventLoop], Connections] = {}
