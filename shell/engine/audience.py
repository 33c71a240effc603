"""Whoever is told what happens: callbacks, run one at a time, in the order of the log."""

import contextlib
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import Any

from turnfold.core.machine.state import State
from turnfold.core.values.exchange import Delta
from turnfold.core.views.progress import Progress

from ..sync.calls import invoke
from ..sync.event_loops import Mutex
from .journal import Change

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


class Audience:
    """Nobody, until a subclass says who."""

    def __init__(self) -> None:
        self.conversation: Hashable = self
        self.calls: deque[tuple[Callable[..., Any], tuple[Any, ...]]] = deque()
        self._calling = Mutex()

    @property
    def wants_deltas(self) -> bool:
        return False

    def on_commit(self, changes: list[Change[State]]) -> None:
        """Events of our own have been stored."""

    def on_live(self, item: Progress | Delta, state: State) -> None:
        """Something is happening that is not logged."""

    def on_standstill(self, state: State) -> None:
        """Our driver has stopped to await approval."""

    def on_error(self, error: Exception, source: object) -> None:
        """Something failed that must not damage the turn."""
        import logging

        logging.getLogger("turnfold").error("%r failed", source, exc_info=error)

    def tell(self, callback: Callable[..., Any] | None, *args: Any) -> None:
        if callback is not None:
            self.calls.append((callback, args))

    @property
    def is_busy(self) -> bool:
        return self._calling.locked()

    async def flush(self) -> None:
        """Run the callbacks that are due, or wait for whoever is running them."""
        if not self.calls and not self._calling.locked():
            return
        async with self._calling:
            while self.calls:
                callback, args = self.calls.popleft()
                try:
                    with holding_up(self.conversation):
                        await invoke(callback, *args)
                except Exception as error:
                    self.on_error(error, callback)
