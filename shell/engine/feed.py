"""A log's events in order, with the text of the reply in flight between them.

Live text and events travel apart, so either may come first, and live text may not come at all.
The log settles it: a piece is shown only between the events that begin and end its model call, and
the reply's event makes up whatever was missed.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

from turnfold.adapters.stores import IndexedStore
from turnfold.core.values import events as e
from turnfold.core.values.exchange import Delta
from turnfold.core.views.live_text import ShownText, ends_attempt

from .log import Log

_QUIET = 5.0  # seconds without news, after which we look whether the log is still there


class Feed:
    """It holds at most one reply's pieces for its reader, so a slow one costs nobody anything."""

    def __init__(self, log: Log[Any], after: int) -> None:
        self._log, self._seq, self._last_id = log, after, ""
        self._loop, self._news = asyncio.get_running_loop(), asyncio.Event()
        self._is_behind = True
        self._text = ShownText()
        self._basis = 0  # of the latest attempt that we have heard from
        self._pieces: list[Delta] = []  # of that attempt, yet to be shown
        self._ended_at = 0  # the latest event that we know to have ended an attempt
        self._known_from = after  # we have seen no event up to here
        self._watches = contextlib.ExitStack()

    def __enter__(self) -> Self:
        store, id = self._log.store, self._log.id
        self._watches.callback(store.watch(id, self._from_any_thread(self._on_growth)))
        if isinstance(store, IndexedStore):  # with any other, a reply's text comes whole
            self._watches.callback(store.watch_live(id, self._from_any_thread(self._on_piece)))
        return self

    def __exit__(self, *_: object) -> None:
        self._watches.close()

    async def take(self) -> list[e.Event | Delta]:
        """All that is new, which may be nothing."""
        self._news.clear()
        events = await self._read() if self._is_behind or self._basis > self._seq else ()
        while self._pieces and self._basis < self._known_from:
            await self._look_back(self._basis)
        return list(self._in_order(events))

    async def wait(self) -> None:
        try:
            async with asyncio.timeout(_QUIET):
                await self._news.wait()
        except TimeoutError:
            self.wake()

    def wake(self) -> None:
        self._is_behind = True
        self._news.set()

    def _in_order(self, events: Sequence[e.Event]) -> Iterator[e.Event | Delta]:
        for event in events:
            yield from self._live_text()
            self._text, deltas = self._text.before(event)
            yield from deltas
            yield event
            self._seq, self._last_id = event.seq, event.id
            if ends_attempt(event):
                self._ended_at = event.seq
        yield from self._live_text()

    def _live_text(self) -> Iterator[Delta]:
        if self._pieces and self._basis <= self._seq:
            pieces, self._pieces = self._pieces, []
            for piece in pieces if self._basis >= self._ended_at else ():
                self._text = self._text.plus(piece)
                yield piece

    async def _read(self) -> Sequence[e.Event]:
        self._is_behind = False
        return await self._log.read_after(self._seq, self._last_id)

    async def _look_back(self, basis: int) -> None:
        """An attempt that began before our first event may have ended before it, too."""
        events = await self._log.patiently(self._log.store.read, self._log.id, basis)
        ends = [each.seq for each in events[: self._known_from - basis] if ends_attempt(each)]
        self._ended_at, self._known_from = max([self._ended_at, *ends]), basis

    def _on_growth(self, length: int) -> None:
        if length > self._seq:
            self.wake()

    def _on_piece(self, basis: int, piece: Delta) -> None:
        if basis > self._basis:
            self._basis, self._pieces = basis, []
        if basis == self._basis:
            self._pieces.append(piece)
            self._news.set()

    def _from_any_thread(self, callback: Callable[..., None]) -> Callable[..., None]:
        def call(*args: object) -> None:
            self._loop.call_soon_threadsafe(callback, *args)

        return call
