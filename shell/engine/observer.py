"""Whoever is told what happens: callbacks, run one at a time, in the order of the log."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextvars import Context, ContextVar, copy_context
from typing import Any

from turnfold.core.machine.state import State
from turnfold.core.values.exchange import Delta
from turnfold.core.views.progress import Progress
from turnfold.core.views.replies import Reply, standstill

from ..bridge.calls import invoke
from .log import Change
from .mutex import Mutex

# The conversations that are waiting for the code now running. Each set is emptied when its wait is
# over, so that a task which was spawned meanwhile is not held to it.
_held_up: ContextVar[tuple[set[Hashable], ...]] = ContextVar("turnfold_held_up", default=())


@contextlib.contextmanager
def holding_up(conversation: Hashable) -> Iterator[None]:
    held = {conversation}
    token = _held_up.set((*filter(None, _held_up.get()), held))
    try:
        yield
    finally:
        held.clear()
        _held_up.reset(token)


def is_holding_up(conversation: Hashable) -> bool:
    return any(conversation in held for held in _held_up.get())


class Observer:
    """Nobody, until a subclass says who."""

    def __init__(self) -> None:
        self.conversation: Hashable = self
        self.calls: deque[tuple[Callable[..., Any], tuple[Any, ...]]] = deque()
        self._calling = Mutex()
        self._flushing: asyncio.Task[None] | None = None
        self._told: Reply | None = None  # the latest standstill
        self.is_unattended = False  # the driver has outlived the caller whose context it has
        self._waiters: list[Context] = []

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Around a caller who waits for a turn."""
        with holding_up(self.conversation):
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

    def on_standstill(self, reply: Reply) -> None:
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
        reply = standstill(state) if state.may_wait else None
        if reply and reply.status != "paused" and reply != self._told:
            self.on_standstill(reply)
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
                    with holding_up(self.conversation):
                        work, context = invoke(callback, *args), self.waiters_context()
                        await (
                            work if context is None else asyncio.create_task(work, context=context)
                        )
                except Exception as error:
                    self.on_error(error, callback)
