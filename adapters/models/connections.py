"""The httpx clients that all the models on an event loop share.

An httpx pool scans every connection for every request, so one large pool is quadratic. Here each
call borrows a client of its own, which holds one connection, from a stack of idle ones.
"""

import asyncio
import contextlib
import ipaddress
import os
import socket
import ssl
import sys
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from fnmatch import fnmatchcase
from functools import cache
from http.cookiejar import CookieJar
from typing import Any, NamedTuple
from urllib.parse import SplitResult, urlsplit
from urllib.request import getproxies, proxy_bypass

import certifi
import httpx

from . import meanwhile

_IDLE_SECONDS = 30  # after which a router on the way may have dropped the connection in silence
# A NAT forgets a connection that is silent for a few minutes, as one is while a model thinks.
_PROBES = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 30, "TCP_KEEPCNT": 5}


class Route(NamedTuple):
    server: str
    proxy: str | None


@contextlib.asynccontextmanager
async def send(request: httpx.Request, route: Route) -> AsyncIterator[httpx.Response]:
    """A reply that is left unread, as on a cancel, closes its connection."""
    connections = await Connections.of_this_loop()
    client = await connections.borrow(route)
    opened: list[Any] = []

    async def on_step(name: str, details: Mapping[str, Any]) -> None:
        if name.endswith(".connect_tcp.complete"):
            opened.append(details["return_value"])
            _keep_alive(opened[-1].get_extra_info("socket"))
        elif name.endswith(".send_request_body.complete"):
            with contextlib.suppress(KeyError):  # there are none left
                while True:
                    meanwhile.pop()()

    request.extensions["trace"] = on_step
    try:
        async with contextlib.aclosing(await client.send(request, stream=True)) as reply:
            yield reply
    except BaseException:
        await client.aclose()
        for stream in opened:  # httpcore loses hold of one that is cancelled in its handshake
            await stream.aclose()
        raise
    if reply.status_code == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
        await client.aclose()  # the rest of the request may lie unread on its connection
    else:
        await connections.give_back(route, client)


def _keep_alive(connection: socket.socket) -> None:
    """httpx has `socket_options`, but does not apply them to a connection through a proxy."""
    with contextlib.suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _PROBES.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


@cache
def _tls() -> ssl.SSLContext:
    """Trust what the environment names, or else the system's store and certifi's list."""
    try:
        if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
            return httpx.create_ssl_context()
        if sys.platform == "linux":  # where truststore would read the store for each connection
            context = httpx.create_ssl_context()
            context.load_default_certs()
        else:
            import truststore

            context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.load_verify_locations(certifi.where())
    except OSError as error:
        why = f"no certificates could be loaded (see SSL_CERT_FILE): {error}"
        raise httpx.UnsupportedProtocol(why) from None
    return context


@cache
def _trust_nobody() -> ssl.SSLContext:
    """Loading certificates takes tens of milliseconds, which plain HTTP need not spend."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class _NoCookies(CookieJar):
    """We send none back, and to look for them is to parse each reply's headers a second time."""

    def extract_cookies(self, response: object, request: object) -> None:
        pass


_NO_COOKIES = _NoCookies()


def _open(route: Route) -> httpx.AsyncClient:
    tls = _tls() if route.server.startswith("https:") else _trust_nobody()
    limits = httpx.Limits(max_connections=1, keepalive_expiry=_IDLE_SECONDS)
    try:
        proxy = None
        if route.proxy is not None:
            proxy_tls = _tls() if route.proxy.startswith("https:") else None
            proxy = httpx.Proxy(route.proxy, ssl_context=proxy_tls)
        transport = httpx.AsyncHTTPTransport(verify=tls, proxy=proxy, limits=limits)
    except (ValueError, ImportError, httpx.InvalidURL):  # their text may quote a password
        raise httpx.UnsupportedProtocol("the environment's proxy cannot be used") from None
    return httpx.AsyncClient(transport=transport, cookies=_NO_COOKIES, trust_env=False)


class Connections:
    """The idle clients of one event loop, which closes them as it shuts down."""

    def __init__(self) -> None:
        self._idle: dict[Route, deque[tuple[float, httpx.AsyncClient]]] = {}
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

    async def borrow(self, route: Route) -> httpx.AsyncClient:
        for idle in list(self._idle.values()):  # every route's, or a burst's would stay for good
            while idle and time.monotonic() - idle[0][0] > _IDLE_SECONDS:
                await idle.popleft()[1].aclose()
        return self._idle[route].pop()[1] if self._idle.get(route) else _open(route)

    async def give_back(self, route: Route, client: httpx.AsyncClient) -> None:
        if self._is_open:
            self._idle.setdefault(route, deque()).append((time.monotonic(), client))
        else:
            await client.aclose()


_BY_LOOP: dict[tuple[int, asyncio.AbstractEventLoop], Connections] = {}


# Which proxy, if any, the environment names for a server.


def proxy_for(server: str) -> str | None:
    """A server on this machine is always reached directly."""
    address = urlsplit(server)
    if address.hostname in ("localhost", "127.0.0.1", "::1"):
        return None
    proxies = getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    exceptions = proxies.get("no", "").lower().replace(",", " ").replace(";", " ").split()
    if not proxy or any(_covers(entry, address) for entry in exceptions):
        return None
    if proxy_bypass(address.netloc):  # which also knows the settings of macOS and Windows
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, address: SplitResult) -> bool:
    """An entry of NO_PROXY: a range, an address, a domain or a pattern, maybe with a port."""
    host = (address.hostname or "").rstrip(".")
    try:
        network = ipaddress.ip_network(entry.replace("[", "").replace("]", ""), strict=False)
        return ipaddress.ip_address(host) in network
    except ValueError:
        pass
    try:
        named = urlsplit(entry if "://" in entry else f"//{entry}")
        port = named.port
    except ValueError:
        return False
    if port not in (None, address.port or (443 if address.scheme == "https" else 80)):
        return False
    domain = (named.hostname or "").strip(".")
    is_named = fnmatchcase(host, domain) or fnmatchcase(host, f"*.{domain}")
    return is_named and named.scheme in ("", address.scheme)
