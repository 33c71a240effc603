"""Connections to MCP servers, and their lists of tools.

Everything here runs on one event loop. The SDK wants a client opened and closed by the same task,
so each connection has a task that does nothing but hold it.
"""

import asyncio
import contextvars
import logging
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import anyio
import httpx2
from mcp import Client, types
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from .. import OutcomeUnknown
from .tool import CallOrigin, Elicit, Questions
from .transport import Posts, Transport

T = TypeVar("T")

MAX_PAGES = 100

_PAUSE_SECONDS = 1  # between readings, should a server announce changes without end
_LONGEST_PAUSE_SECONDS = 60
_LAG_SECONDS = 0.025  # over HTTP, word of a change comes by another stream, just after the result
_log = logging.getLogger("turnfold")


class Listing(NamedTuple):
    tools: tuple[types.Tool, ...]
    instructions: str
    may_change: bool


async def read_listing(client: Client) -> Listing:
    """A page that only repeats, or a cursor that does, ends the list."""
    tools: dict[str, types.Tool] = {}
    seen: set[str | None] = set()
    cursor = None
    while client.server_capabilities.tools is not None and cursor not in seen:
        if len(seen) == MAX_PAGES:
            raise ValueError(f"its list has more than {MAX_PAGES} pages")
        seen.add(cursor)
        page = await client.list_tools(cursor=cursor)
        listed = {tool.name: tool for tool in page.tools}
        if listed and listed.keys() <= tools.keys():
            break
        tools |= listed
        cursor = page.next_cursor or None
    return Listing(tuple(tools.values()), client.instructions or "", _may_change(client))


def _may_change(client: Client) -> bool:
    tools = client.server_capabilities.tools
    return bool(tools and tools.list_changed)


class CurrentListing:
    """If it cannot be read again, the last one stays."""

    def __init__(self, read: Callable[[], Awaitable[Listing]]) -> None:
        self.value: Listing | None = None
        self.on_change: Callable[[], None] = lambda: None
        self._read = read
        self._is_stale = False
        self._reader: asyncio.Task[None] | None = None
        self._fresh = asyncio.Event()

    async def load(self) -> None:
        self.value = await self._read()
        self._fresh.set()
        if self._is_stale:
            self.changed()

    def changed(self) -> None:
        self._is_stale = True
        if self.value is not None and (self._reader is None or self._reader.done()):
            self._fresh.clear()
            self._reader = asyncio.create_task(self._reread(), context=contextvars.Context())

    async def settled(self, *, over_http: bool) -> None:
        """Wait for a reading that a call has just caused."""
        if over_http and self.value and self.value.may_change:
            await asyncio.sleep(_LAG_SECONDS)
        await self._fresh.wait()

    def close(self) -> None:
        self.value = None
        if self._reader is not None:
            self._reader.cancel()

    async def _reread(self) -> None:
        while self._is_stale:
            for _ in range(2):  # one call often makes several changes
                if self._is_stale:
                    self._is_stale = False
                    await self._read_once()
            self._fresh.set()
            if self._is_stale:
                await asyncio.sleep(_PAUSE_SECONDS)

    async def _read_once(self) -> None:
        try:
            before, self.value = self.value, await self._read()
        except ConnectionError as error:
            _log.warning("%s", error)
        else:
            if self.value != before:
                self.on_change()


async def subscribe(client: Client, listening: asyncio.Event, changed: Callable[[], None]) -> None:
    """Servers of the newer protocol announce changes only to those who ask, and replay none."""
    is_wanted = client.protocol_version in MODERN_PROTOCOL_VERSIONS and _may_change(client)
    pause = _PAUSE_SECONDS
    while is_wanted:
        with suppress(Exception):
            async with client.listen(tools_list_changed=True) as subscription:
                if not subscription.honored.tools_list_changed:
                    break
                if listening.is_set():  # we come late, or again, and may have missed one
                    changed()
                listening.set()
                async for _ in subscription:  # the client's message handler gets each too
                    pause = _PAUSE_SECONDS
        listening.set()
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
    listening.set()


_MAYBE_AFTER_RUNNING = (types.INTERNAL_ERROR, types.PARSE_ERROR, types.REQUEST_TIMEOUT)
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout)
_PATIENCE_SECONDS = 2  # for what is good to have: a subscription, or a changed list


class _Forgotten(ConnectionError):
    """A server that was restarted no longer knows our session, and ran nothing."""


class Connection:
    """Connects when first used, and again after the server has gone."""

    def __init__(self, transport: Transport, timeout: float | None, elicit: Elicit | None) -> None:
        self.server = transport.server
        self.listing = CurrentListing(self._list)
        self._transport, self._explain = transport, transport.explain
        self._timeout = timeout or float("inf")
        self._questions = Questions(self.server.name, elicit)
        self._client: asyncio.Future[Client] | None = None
        self._ended = asyncio.Event()
        self._holders: set[asyncio.Task[None]] = set()

    async def call(
        self, name: str, arguments: dict[str, Any], caller: CallOrigin
    ) -> types.CallToolResult:
        """Raises `OutcomeUnknown` if the call may have run, and `ConnectionError` if it did not."""
        deadline = time.monotonic() + self._timeout
        with self._questions.during(caller):
            try:
                result = await self._call_once(name, arguments, caller)
            except _Forgotten:
                result = await self._call_once(name, arguments, caller)
        # If the call changed the list, the next request should show it. The result matters more.
        with suppress(TimeoutError):
            async with asyncio.timeout(min(_PATIENCE_SECONDS, (deadline - time.monotonic()) / 2)):
                await self.listing.settled(over_http=bool(self.server.url))
        return result

    async def _list(self) -> Listing:
        if self._ended.is_set():  # only a call starts it again, or a crash would loop for ever
            raise ConnectionError(f"{self.server} went away, so its tools were not listed again")
        client = await self._connected()
        try:
            async with asyncio.timeout(self._transport.connect_timeout):
                return await read_listing(client)
        except Exception as error:
            raise ConnectionError(self._explain("did not list its tools", error)) from None

    async def _call_once(
        self, name: str, arguments: dict[str, Any], caller: CallOrigin
    ) -> types.CallToolResult:
        client = await self._connected()
        ended = self._ended
        try:
            with Posts() as posts:
                return await client.call_tool(
                    name, arguments, progress_callback=partial(_show, caller)
                )
        except OAuthError as error:
            raise ConnectionError(self._explain("did not authorize the call", error)) from None
        except ConnectionClosedError as error:
            if not self.server.url:  # over HTTP, other calls may be going well
                ended.set()
            if isinstance(error.__cause__, _NEVER_SENT):
                raise ConnectionError(self._explain("cannot be reached", error)) from None
            raise OutcomeUnknown(self._explain("went away during the call", error)) from None
        except Exception as error:
            refused = self._explain("refused the call, so the tool was not run", error)
            if posts.doubt_the_session and (await self._is_forgotten(client) or ended.is_set()):
                ended.set()
                raise _Forgotten(refused) from None
            if isinstance(error, MCPError) and error.code not in _MAYBE_AFTER_RUNNING:
                refusal = types.TextContent(type="text", text=self._transport.redact(error.message))
                return types.CallToolResult(content=[refusal], is_error=True)
            if posts.were_refused:
                raise ConnectionError(refused) from None
            raise OutcomeUnknown(self._explain("gave no usable answer", error)) from None

    async def _is_forgotten(self, client: Client) -> bool:
        """A refusal may be of one call alone. If a listing is refused too, it is of the session."""
        with Posts() as posts, suppress(Exception):
            async with asyncio.timeout(self._transport.connect_timeout):
                await client.list_tools()
        return posts.doubt_the_session

    async def close(self) -> None:
        self.listing.close()
        self._ended.set()
        if self._client is not None and not self._client.done():
            self._client.cancel()
        await asyncio.gather(*self._holders, return_exceptions=True)

    async def _connected(self) -> Client:
        if self._client is None or self._ended.is_set():
            self._client, self._ended = asyncio.Future(), asyncio.Event()
            holding = self._hold(self._client, self._ended)
            # It outlives the call that needed it, so it must not pass for part of that call.
            holder = asyncio.create_task(holding, context=contextvars.Context())
            self._holders.add(holder)
            holder.add_done_callback(self._holders.discard)
        return await asyncio.shield(self._client)  # other calls may be waiting for it too

    async def _hold(self, ready: asyncio.Future[Client], ended: asyncio.Event) -> None:
        failure: Exception = TimeoutError()
        try:
            with anyio.move_on_after(self._transport.connect_timeout) as connecting:
                ready.add_done_callback(
                    lambda _: connecting.cancel() if ready.cancelled() else None
                )
                async with self._new_client(ended) as client, anyio.create_task_group() as tasks:
                    connecting.deadline = float("inf")
                    listening = asyncio.Event()
                    tasks.start_soon(subscribe, client, listening, self.listing.changed)
                    with suppress(TimeoutError):
                        await asyncio.wait_for(listening.wait(), _PATIENCE_SECONDS)
                    listening.set()
                    ready.set_result(client)
                    if self.listing.value is not None:  # a restarted server may have other tools
                        self.listing.changed()
                    await ended.wait()
                    tasks.cancel_scope.cancel()
        except Exception as error:
            failure = error
        finally:
            ended.set()
            if not ready.done():
                ready.set_exception(ConnectionError(self._explain("did not connect", failure)))
                ready.exception()  # so that asyncio does not log it, if its caller has given up

    def _new_client(self, ended: asyncio.Event) -> Client:
        async def on_message(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                self.listing.changed()

        return Client(
            self._transport.open(ended.set),
            validate_tool_results=False,
            cache=None,
            message_handler=on_message,
            elicitation_callback=self._questions.answer if self._questions.callback else None,
        )


async def _show(
    caller: CallOrigin, progress: float, total: float | None, message: str | None
) -> None:
    count = f"{progress:.10g}/{total:.10g}" if total else f"{progress:.10g}"
    caller.context.progress(f"{message} ({count})" if message and total else message or count)


class Host:
    """The thread and the event loop that the connections live on."""

    def __init__(self) -> None:
        self.connections: list[Connection] = []
        self._pid = os.getpid()
        self._loop = asyncio.new_event_loop()
        self._lock = threading.Lock()  # so that nothing is submitted to a loop that has stopped
        self._stopping = False
        self._stop = asyncio.Event()
        self._stopped: Future[None] = Future()
        self._stopped.set_running_or_notify_cancel()
        threading.Thread(target=self._serve, name="turnfold-mcp", daemon=True).start()

    @property
    def is_inherited(self) -> bool:
        """A forked child has no such thread, and the servers are still its parent's."""
        return self._pid != os.getpid()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        if self.is_inherited:
            work.close()
            raise ConnectionError(
                "MCPTools was connected before this process was forked, so the tool was not run: "
                "enter it in this process"
            )
        with self._lock:
            if self._stopping:
                work.close()
                raise ConnectionError("MCPTools has been closed, so the tool was not run")
            return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def call(self, work: Coroutine[Any, Any, T]) -> T:
        """Await a tool's call from any other loop."""
        try:
            return await asyncio.wrap_future(self.submit(work))
        except asyncio.CancelledError:
            caller = asyncio.current_task()
            if caller is not None and caller.cancelling():
                raise
            raise OutcomeUnknown("MCPTools was closed during the call") from None

    def stop(self) -> Future[None]:
        with self._lock:
            self._stopping = True
        self._loop.call_soon_threadsafe(self._stop.set)
        return self._stopped

    def _serve(self) -> None:
        async def until_stopped() -> None:
            await self._stop.wait()
            await asyncio.gather(*(connection.close() for connection in self.connections))

        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(until_stopped())
        finally:
            self._stopped.set_result(None)
