"""One MCP server's connection.

Everything here runs on one event loop. The SDK wants a client opened and closed by the same task,
so each connection has a task that does nothing but hold it.
"""

import asyncio
import contextvars
import time
from contextlib import suppress
from functools import partial
from typing import Any

import anyio
import httpx2
from mcp import Client, types
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from .. import OutcomeUnknown
from .elicitation import CallOrigin, Elicit, Questions
from .listing import CurrentListing, Listing, read_listing, subscribe
from .transport import Transport

_MAYBE_AFTER_RUNNING = (types.INTERNAL_ERROR, types.PARSE_ERROR, types.REQUEST_TIMEOUT)
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout)
_PATIENCE_SECONDS = 2  # for what is good to have: a subscription, or a changed list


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
            except SessionNotFoundError:  # a restarted server has forgotten us, and ran nothing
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
            return await client.call_tool(name, arguments, progress_callback=partial(_show, caller))
        except SessionNotFoundError:
            ended.set()
            raise
        except OAuthError as error:
            raise ConnectionError(self._explain("did not authorize the call", error)) from None
        except ConnectionClosedError as error:
            if not self.server.url:  # over HTTP, other calls may be going well
                ended.set()
            if isinstance(error.__cause__, _NEVER_SENT):
                raise ConnectionError(self._explain("cannot be reached", error)) from None
            raise OutcomeUnknown(self._explain("went away during the call", error)) from None
        except Exception as error:
            if isinstance(error, MCPError) and error.code not in _MAYBE_AFTER_RUNNING:
                refusal = types.TextContent(type="text", text=self._transport.redact(error.message))
                return types.CallToolResult(content=[refusal], is_error=True)
            raise OutcomeUnknown(self._explain("gave no usable answer", error)) from None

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
