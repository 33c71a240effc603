"""When a model's calls may start: so many at once, and none while its server asks for a rest.

Calls come from every thread and event loop of the process.
"""

import asyncio
import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Hashable
from concurrent.futures import Future
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from turnfold.core.values.exchange import Fault
from turnfold.core.values.problem import Problem

LONGEST_HOLD = 120.0  # seconds

T = TypeVar("T")


class Slots:
    """A semaphore that is fair, and that belongs to no event loop."""

    def __init__(self, limit: int) -> None:
        self._free, self._lock = limit, threading.RLock()
        self._waiting: deque[Future[None]] = deque()

    @contextlib.asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        mine: Future[None] = Future()
        self._waiting.append(mine)
        try:
            self._admit(0)
            if not mine.done():
                await asyncio.wrap_future(mine)
            yield
        finally:
            if not mine.cancel():  # so it was admitted, if only as it was being cancelled
                self._admit(1)

    def _admit(self, freed: int) -> None:
        with self._lock:
            self._free += freed
            while self._free and self._waiting:
                if (first := self._waiting.popleft()).set_running_or_notify_cancel():
                    self._free -= 1
                    first.set_result(None)


class Hold:
    """What a `Retry-After` asks of all the calls to one model."""

    def __init__(self) -> None:
        self._until = self._asked_until = 0.0

    def note(self, fault: Fault) -> None:
        if fault.retry_after_ms:
            now, seconds = time.monotonic(), fault.retry_after_ms / 1000
            self._until = max(self._until, now + min(seconds, LONGEST_HOLD))
            self._asked_until = max(self._asked_until, now + seconds)

    async def wait(self) -> Fault | None:
        """A rest that outlasts the hold is a fault at once, so that a fallback can answer."""
        while (now := time.monotonic()) < self._until:
            if (rest := self._asked_until - now) > LONGEST_HOLD:
                why = f"the provider has asked for no calls in the next {rest:,.0f} s"
                return Fault(Problem("model_error", why), "transient", round(rest * 1000))
            await asyncio.sleep(self._until - now)
        return None


_in_use: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
_lock = threading.Lock()


def shared(key: Hashable, new: T) -> T:
    """The one that models with this key have already, or else `new`."""
    with _lock:
        known: T = _in_use.setdefault((os.getpid(), type(new).__name__, key), new)
    return known
