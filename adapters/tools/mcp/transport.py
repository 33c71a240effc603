"""The way to one server, over stdio or HTTP, and what it shows of why the server failed."""

import logging
import os
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from contextvars import ContextVar
from typing import Any, Self, TextIO

import anyio
import httpx2
from mcp import StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

from ...secrets import Secrets
from .config import Server

_LOGGERS_OF_URLS = ("httpx2", "mcp.client.streamable_http")
_GAVE_UP = (408, 499)  # statuses of a proxy that stopped waiting, perhaps after the tool ran


# The SDK's errors leave out the HTTP status, but it posts a request in its sender's context.
_posts: ContextVar[list[httpx2.Response]] = ContextVar("turnfold_mcp_posts")


class Posts:
    """What an HTTP server answers to the requests that are made inside this `with` block."""

    def __enter__(self) -> Self:
        self._responses: list[httpx2.Response] = []
        self._token = _posts.set(self._responses)
        return self

    def __exit__(self, *_: object) -> None:
        _posts.reset(self._token)

    @property
    def were_refused(self) -> bool:
        """Whether the server turned every one away, and so did nothing."""
        return bool(self._responses) and all(
            it.is_client_error and it.status_code not in _GAVE_UP for it in self._responses
        )

    @property
    def doubt_the_session(self) -> bool:
        """The protocol says 404 for a session that is gone, but many servers say 400."""
        return self.were_refused and any(
            it.status_code in (400, 404) and MCP_SESSION_ID in it.request.headers
            for it in self._responses
        )


class Transport:
    def __init__(self, server: Server, connect_timeout: float, auth: httpx2.Auth | None) -> None:
        self.server, self.connect_timeout, self._auth = server, connect_timeout, auth
        self._clues: deque[str] = deque(maxlen=5)  # its last lines of stderr, or HTTP statuses
        self._tokens: deque[str] = deque(maxlen=5)  # the latest that `auth` sent

    def open(self, on_exit: Callable[[], None]) -> AbstractAsyncContextManager[Any]:
        self._clues.clear()
        return self._http() if self.server.url else self._stdio(on_exit)

    def redact(self, text: str) -> str:
        # One character is a switch, as in PYTHONDONTWRITEBYTECODE=1, and no secret.
        secrets = [it for it in (*self._tokens, *self.server.secrets()) if len(it) > 1]
        return Secrets(secrets).redact(text, mark="***", inside_words=True)

    def explain(self, what: str, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            reason = f"no answer in {self.connect_timeout:g} s"
        else:
            reason = str(error) or type(error).__name__
        clues = "".join(f"\n  {clue}" for clue in list(self._clues))
        return self.redact(f"{self.server} {what}: {reason}{clues}")

    @asynccontextmanager
    async def _stdio(self, on_exit: Callable[[], None]) -> AsyncIterator[Any]:
        server = self.server
        # The SDK adds only HOME, PATH and the like to `env`, so no provider key is inherited.
        program = StdioServerParameters(
            command=server.command, args=list(server.args), env=dict(server.env), cwd=server.cwd
        )
        relay_in, relay_out = anyio.create_memory_object_stream[Any]()

        async def relay(messages: Any) -> None:
            """Notice an exit between calls, so that the next call is not lost to it."""
            with relay_in, suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
                async for message in messages:
                    await relay_in.send(message)
            on_exit()

        with relay_in, relay_out, _last_lines(self._clues) as errors:
            async with stdio_client(program, errors) as streams, anyio.create_task_group() as tasks:
                tasks.start_soon(relay, streams[0])
                yield relay_out, streams[1]
                tasks.cancel_scope.cancel()

    @asynccontextmanager
    async def _http(self) -> AsyncIterator[Any]:
        async def note_status(response: httpx2.Response) -> None:
            token = response.request.headers.get("authorization", "").rpartition(" ")[2]
            if self._auth and token and token not in self._tokens:
                self._tokens.append(token)
            if response.request.method == "POST":
                self._clues.clear()
                self._clues.extend([f"HTTP {response.status_code}"] * response.is_error)
                # Not a redirect, nor a post to a sign-in server: neither has reached a tool.
                if "mcp-protocol-version" in response.request.headers and not response.is_redirect:
                    _posts.get([]).append(response)

        def redact(record: logging.LogRecord) -> bool:
            record.msg, record.args = self.redact(record.getMessage()), ()
            return True

        async with AsyncExitStack() as stack:
            for logger in map(logging.getLogger, _LOGGERS_OF_URLS):
                logger.addFilter(redact)
                stack.callback(logger.removeFilter, redact)
            http = httpx2.AsyncClient(
                headers=dict(self.server.headers),
                auth=self._auth,
                timeout=httpx2.Timeout(self.connect_timeout, read=None),  # the driver times calls
                event_hooks={"response": [note_status]},
            )
            await stack.enter_async_context(http)
            yield await stack.enter_async_context(
                streamable_http_client(
                    self.server.url, http_client=http, keep_open_on_network_error=True
                )
            )


@contextmanager
def _last_lines(lines: deque[str]) -> Iterator[TextIO]:
    """A file for a server's stderr, which would otherwise write all over the user's terminal."""
    source, sink = os.pipe()

    def collect() -> None:
        with open(source, errors="replace") as stream:
            while line := stream.readline(2000):
                lines.extend(filter(None, ["".join(filter(str.isprintable, line))]))

    reader = threading.Thread(target=collect, name="turnfold-mcp-stderr", daemon=True)
    reader.start()
    try:
        with open(sink, "w") as file:
            yield file
    finally:
        reader.join(0.5)  # for its last words, unless a child of the server holds the pipe
