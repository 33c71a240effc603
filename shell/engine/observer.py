"""Who is told what happens.

An `Observer` runs callbacks, one at a time and in the order of the log, in the process that made
the change. A `Feed` gives a reader in any process the log's events, with live text between them.
"""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncGenerator, Callable, Hashable, Iterator, Sequence
from contextvars import Context, ContextVar, copy_context
from typing import Any, Self

from turnfold.adapters.stores import IndexedStore, StoreError
from turnfold.core.kinds import CONVERSATION
from turnfold.core.machine.state import State
from turnfold.core.values import events as e
from turnfold.core.values.exchange import Delta
from turnfold.core.views.progress import Progress, ShownText, ends_attempt
from turnfold.core.views.replies import Reply, waiting_reply

from ..bridge import Mutex, invoke
from ..errors import loop_error
from .log import Change, Log

# The conversations that are waiting for the code now running. Each set is emptied when its wait is
# over, so that a task which was spawned meanwhile is not bound by it.
_awaiting: ContextVar[tuple[set[Hashable], ...]] = ContextVar("turnfold_awaiting", default=())


@contextlib.contextmanager
def awaited_by(conversation: Hashable) -> Iterator[None]:
    """Code that runs meanwhile must not wait for this conversation, which is waiting for it."""
    held = {conversation}
    token = _awaiting.set((*filter(None, _awaiting.get()), held))
    try:
        yield
    finally:
        held.clear()
        _awaiting.reset(token)


def is_awaited_by(conversation: Hashable) -> bool:
    return any(conversation in held for held in _awaiting.get())


class Observer:
    """Tells nobody. A conversation has a `Dispatcher`, which tells its handlers and streams."""

    def __init__(self) -> None:
        self.conversation: Hashable = self
        self.calls: deque[tuple[Callable[..., Any], tuple[Any, ...]]] = deque()
        self._calling = Mutex()
        self._flushing: asyncio.Task[None] | None = None
        self._told: Reply | None = None  # where the turn had last stopped to wait
        self.is_unattended = False  # the driver has outlived the caller whose context it has
        self._waiters: list[Context] = []

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Around a caller who waits for a turn."""
        with awaited_by(self.conversation):
            self._waiters.append(context := copy_context())
            try:
                yield
            finally:
                self._waiters = [each for each in self._waiters if each is not context]

    def waiters_context(self) -> Context | None:
        """An unattended driver works for a later caller with that caller's context variables."""
        return self._waiters[0].copy() if self.is_unattended and self._waiters else None

    @property
    def wants_deltas(self) -> bool:
        return False

    @property
    def wants_progress(self) -> bool:
        return False

    def on_commit(self, changes: list[Change[State]]) -> None:
        """Events of our own have been stored."""

    def on_live(self, item: Progress | Delta | None, state: State) -> None:
        """Something is happening that is not logged. A delta's `state` is its request's basis."""

    def on_waiting(self, reply: Reply) -> None:
        """The turn that we drive has stopped, to await approval or a result."""

    def on_driver_stopped(self) -> None:
        """We are about to let go of the lock."""

    def on_error(self, error: Exception, source: object) -> None:
        """Something failed that must not damage the turn."""
        import logging

        logging.getLogger("turnfold").error("%r failed", source, exc_info=error)

    def tell(self, callback: Callable[..., Any] | None, *args: Any) -> None:
        if callback is not None:
            self.calls.append((callback, args))

    async def settle(self, state: State) -> None:
        """The driver has stored all that it can for now."""
        reply = waiting_reply(state) if state.may_wait else None
        if reply and reply.status != "paused" and reply != self._told:
            self.on_waiting(reply)
        self._told = reply
        if self.calls or self._calling.is_held:
            await self.flush()

    def flush_soon(self) -> None:
        """For news that comes while the driver is waiting."""
        if self.calls and (self._flushing is None or self._flushing.done()):
            self._flushing = asyncio.create_task(self.flush())

    async def flush_unless_busy(self) -> None:
        """It may be our own caller that keeps it busy."""
        if not self._calling.is_held:
            await self.flush()

    async def flush(self) -> None:
        """Run the callbacks that are due, or wait for whoever is running them."""
        if not self.calls and not self._calling.is_held:
            return
        async with self._calling:
            while self.calls:
                callback, args = self.calls.popleft()
                try:
                    with awaited_by(self.conversation):
                        work, context = invoke(callback, *args), self.waiters_context()
                        await (
                            work if context is None else asyncio.create_task(work, context=context)
                        )
                except Exception as error:
                    self.on_error(error, callback)


# Seconds without news, after which we look anyway, as not every store tells of a deletion.
_QUIET, _LONGEST_QUIET = 5.0, 300.0


class Feed:
    """A log's events in order, with the text of the reply in flight between them.

    Live text and events travel apart, so either may come first, and live text may not come at all.
    The log settles it: a piece is shown only between the events that begin and end its model call,
    and the reply's event makes up whatever was missed. At most one reply's pieces are held for the
    reader, so a slow one costs nobody anything.
    """

    def __init__(
        self, store: IndexedStore, id: str, after: int, last_id: str = "", quiet: float = _QUIET
    ) -> None:
        """With the `last_id` of the event `after`, it notices a deletion before any news."""
        self._log, self._seq, self._last_id = Log(store, id, CONVERSATION), after, last_id
        self._log.is_loaded = True  # it only reads, and rides out outages from the start
        self._loop, self._news = asyncio.get_running_loop(), asyncio.Event()
        self._is_behind, self._quiet, self._first_quiet = True, quiet, quiet
        self._text = ShownText()
        self._basis = 0  # of the latest attempt that we have heard from
        self._pieces: list[Delta] = []  # of that attempt, yet to be shown
        self._ended_at = 0  # the latest event that we know to have ended an attempt
        self._known_from = after  # we have seen no event up to here
        self._watches = contextlib.ExitStack()

    def __enter__(self) -> Self:
        store, id = self._log.store, self._log.id
        self._watches.callback(store.watch(id, self._from_any_thread(self._on_growth)))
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
            async with asyncio.timeout(self._quiet):
                await self._news.wait()
            self._quiet = self._first_quiet
        except TimeoutError:
            self._quiet = min(self._quiet * 2, _LONGEST_QUIET)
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
        if length > self._seq or not length:  # 0 if it has been deleted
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


async def watch_log(
    store: IndexedStore, id: str, after: int, while_: Callable[[], bool] = lambda: True
) -> AsyncGenerator[e.Event | Delta, None]:
    """All that a `Feed` gives, with nothing folded. A failure raises `LoopError`."""
    try:
        with Feed(store, id, after) as feed:
            while while_():
                for item in await feed.take():
                    yield item
                await feed.wait()
    except StoreError as error:
        raise loop_error(error) from None
