"""Opening a connection to a server, on asyncio's own loop or on uvloop."""

import asyncio
import socket
import ssl
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from aiohappyeyeballs import AddrInfoType, start_connection

P = TypeVar("P", bound=asyncio.Protocol)

_NEXT_ADDRESS_SECONDS = 0.25  # so that a dead IPv6 route does not use up the time to connect


async def connect(
    protocol: Callable[[], P], host: str, port: int, tls: ssl.SSLContext | None, timeout: float
) -> P:
    async with asyncio.timeout(timeout):
        addresses = await _look_up(host, port)
        # asyncio can race the addresses itself, but uvloop cannot.
        sock = await start_connection(addresses, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)
        secure = {"ssl": tls, "server_hostname": host, "ssl_handshake_timeout": timeout}
        return await _hand_to_loop(protocol, sock, secure if tls else {})


async def _look_up(host: str, port: int) -> Sequence[AddrInfoType]:
    """A name takes a thread to look up. A numeric address needs none."""
    try:
        return socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
    except socket.gaierror:
        return await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)


async def _hand_to_loop(protocol: Callable[[], P], sock: socket.socket, tls: dict[str, Any]) -> P:
    """This runs to its end even after a cancel, on which uvloop may close the socket twice."""
    loop = asyncio.get_running_loop()
    opening = loop.create_task(loop.create_connection(protocol, sock=sock, **tls))

    def discard(_: object) -> None:
        if not opening.cancelled() and opening.exception() is None:
            opening.result()[0].abort()

    try:
        await asyncio.wait([opening])
    except asyncio.CancelledError:
        opening.add_done_callback(discard)
        raise
    return opening.result()[1]
