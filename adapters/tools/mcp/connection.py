"""One MCP server's connection. This is the only module that imports the SDK.

Everything here runs on one event loop. The SDK wants a client opened and closed by the same task,
so each connection has a task that does nothing but hold it.
"""

import asyncio
import logging
import os
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any, TextIO

import anyio
import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from .. import OutcomeUnknown
from .config import Server

MAX_PAGES = 100  # of a server's list of tools

_LOGGERS_OF_URLS = ("httpx2", "mcp.client.streamable_http")
_MAYBE_AFTER_RUNNING = (types.INTERNAL_ERROR, types.PARSE_ERROR, types.REQUEST_TIMEOUT)
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout)


class Connection:
    """Connects when first used, and again after the server has gone."""

    def __init__(self, server: Server, connect_timeout: float) -> None:
        self.server = server
        self._connect_timeout = connect_timeout
        self._client: asyncio.Future[Client] | None = None
        self._ended = asyncio.Event()
        self._holders: set[asyncio.Task[None]] = set()
        self._clues: deque[str] = deque(maxlen=5)  # its last lines of stderr, or HTTP statuses

    async def list_tools(self) -> list[types.Tool]:
        client = await self._connected()
        tools: list[types.Tool] = []
        cursor = None
        if client.server_capabilities.tools is None:
            return tools
        try:
            async with asyncio.timeout(self._connect_timeout):
                for _ in range(MAX_PAGES):
                    page = await client.list_tools(cursor=cursor)
                    tools += page.tools
                    if not (cursor := page.next_cursor):
                        return tools
            raise ValueError(f"its list has more than {MAX_PAGES} pages")
        except Exception as error:
            raise ConnectionError(self._explain("did not list its tools", error)) from None

    async def call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Raises `OutcomeUnknown` if the call may have run, and `ConnectionError` if it did not."""
        with suppress(SessionNotFoundError):  # a restarted server has forgotten us, and ran nothing
            return await self._call_once(name, arguments)
        return await self._call_once(name, arguments)

    async def _call_once(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        client = await self._connected()
        ended = self._ended
        try:
            return await client.call_tool(name, arguments)
        except SessionNotFoundError:
            ended.set()
            raise
        except ConnectionClosedError as error:
            if not self.server.url:  # over HTTP, other calls may be going well
                ended.set()
            if isinstance(error.__cause__, _NEVER_SENT):
                raise ConnectionError(self._explain("cannot be reached", error)) from None
            raise OutcomeUnknown(self._explain("went away during the call", error)) from None
        except Exception as error:
            if isinstance(error, MCPError) and error.code not in _MAYBE_AFTER_RUNNING:
                refusal = types.TextContent(type="text", text=self.server.redact(error.message))
                return types.CallToolResult(content=[refusal], is_error=True)
            raise OutcomeUnknown(self._explain("gave no usable answer", error)) from None

    async def close(self) -> None:
        self._ended.set()
        if self._client is not None and not self._client.done():
            self._client.cancel()
        await asyncio.gather(*self._holders, return_exceptions=True)

    async def _connected(self) -> Client:
        if self._client is None or self._ended.is_set():
            self._client, self._ended = asyncio.Future(), asyncio.Event()
            holder = asyncio.create_task(self._hold(self._client, self._ended))
            self._holders.add(holder)
            holder.add_done_callback(self._holders.discard)
        return await asyncio.shield(self._client)  # other calls may be waiting for it too

    async def _hold(self, ready: asyncio.Future[Client], ended: asyncio.Event) -> None:
        self._clues.clear()
        failure: Exception = TimeoutError()
        try:
            with anyio.move_on_after(self._connect_timeout) as connecting:
                ready.add_done_callback(
                    lambda _: connecting.cancel() if ready.cancelled() else None
                )
                transport = self._http() if self.server.url else self._stdio(ended.set)
                async with Client(transport, validate_tool_results=False, cache=None) as client:
                    connecting.deadline = float("inf")
                    ready.set_result(client)
                    await ended.wait()
        except Exception as error:
            failure = error
        finally:
            ended.set()
            if not ready.done():
                ready.set_exception(ConnectionError(self._explain("did not connect", failure)))
                ready.exception()  # so that asyncio does not log it, if its caller has given up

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
            if response.request.method == "POST":
                self._clues.clear()
                self._clues.extend([f"HTTP {response.status_code}"] * response.is_error)

        def redact(record: logging.LogRecord) -> bool:
            record.msg, record.args = self.server.redact(record.getMessage()), ()
            return True

        async with AsyncExitStack() as stack:
            for logger in map(logging.getLogger, _LOGGERS_OF_URLS):
                logger.addFilter(redact)
                stack.callback(logger.removeFilter, redact)
            http = httpx2.AsyncClient(
                headers=dict(self.server.headers),
                timeout=httpx2.Timeout(self._connect_timeout, read=None),  # the driver times calls
                event_hooks={"response": [note_status]},
            )
            await stack.enter_async_context(http)
            yield await stack.enter_async_context(
                streamable_http_client(
                    self.server.url, http_client=http, keep_open_on_network_error=True
                )
            )

    def _explain(self, what: str, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            reason = f"no answer in {self._connect_timeout:g} s"
        else:
            reason = str(error) or type(error).__name__
        clues = "".join(f"\n  {clue}" for clue in list(self._clues))
        return self.server.redact(f"{self.server} {what}: {reason}{clues}")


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
