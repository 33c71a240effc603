"""A server's list of tools: reading it, and reading it again when it changes."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from mcp import Client, types
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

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
