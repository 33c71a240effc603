"""An event loop whose clock jumps to the next timer, so that waiting is free and runs repeat.

It has no sockets and no threads: nothing but the order of its own callbacks decides what happens.
"""

import asyncio
import contextvars
import heapq
import itertools
import random
from collections import deque
from collections.abc import Callable
from typing import Any

from ..engine.clock import Clock

_NEW_YEAR_2026_MS = 1_767_225_600_000
_MAX_CALLBACKS = 200_000  # in one `run`; more than this is a spin


class _Callback:
    def __init__(self, function: Any, args: Any, context: contextvars.Context | None) -> None:
        self.function, self.args = function, args
        self.context = contextvars.copy_context() if context is None else context

    def cancel(self) -> None:
        self.function = self.args = None


class VirtualLoop:
    """As much of an event loop as tasks, futures, locks and timeouts use."""

    def __init__(self) -> None:
        self.errors: list[BaseException] = []  # that no task or caller has seen
        self.unfinished: dict[asyncio.Task[Any], contextvars.Context] = {}
        self._now = 0.0
        self._ready: deque[_Callback] = deque()
        self._timers: list[tuple[float, int, _Callback]] = []
        self._order = itertools.count()

    def time(self) -> float:
        return self._now

    def call_soon(self, function: Any, *args: Any, context: Any = None) -> _Callback:
        self._ready.append(callback := _Callback(function, args, context))
        return callback

    call_soon_threadsafe = call_soon

    def call_at(self, when: float, function: Any, *args: Any, context: Any = None) -> _Callback:
        callback = _Callback(function, args, context)
        heapq.heappush(self._timers, (when, next(self._order), callback))
        return callback

    def call_later(self, delay: float, function: Any, *args: Any, context: Any = None) -> _Callback:
        return self.call_at(self._now + delay, function, *args, context=context)

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        self.errors.append(context.get("exception") or RuntimeError(context["message"]))

    def get_debug(self) -> bool:
        return False

    def is_running(self) -> bool:
        return True

    def is_closed(self) -> bool:
        return False

    def create_future(self: Any) -> "asyncio.Future[Any]":
        return asyncio.Future(loop=self)

    def create_task(
        self: Any, work: Any, context: Any = None, **options: Any
    ) -> "asyncio.Task[Any]":
        context = contextvars.copy_context() if context is None else context
        task = asyncio.Task(work, loop=self, context=context, **options)
        self.unfinished[task] = context
        task.add_done_callback(self.unfinished.pop)
        return task

    def run(self, seconds: float, until: Callable[[], object] = lambda: False) -> None:
        """Let `seconds` pass, or fewer if `until()` holds at a moment when every task waits."""
        # Despite their names, asyncio exports these two for those who write an event loop.
        deadline, outer = self._now + seconds, asyncio._get_running_loop()
        asyncio._set_running_loop(self)  # type: ignore[arg-type]
        try:
            for _ in range(_MAX_CALLBACKS):
                if not self._ready and (until() or not self._advance(deadline)):
                    return
                callback = self._ready.popleft()
                if callback.function is not None:
                    callback.context.run(callback.function, *callback.args)
        finally:
            asyncio._set_running_loop(outer)
        raise AssertionError("the tasks are spinning: they keep running, and never finish")

    def _advance(self, deadline: float) -> bool:
        """Go to the next timers, unless the deadline comes first."""
        timers = self._timers
        if not timers or timers[0][0] > deadline:
            self._now = deadline
            return False
        self._now = max(self._now, timers[0][0])
        while timers and timers[0][0] <= self._now:
            self._ready.append(heapq.heappop(timers)[2])
        return True


class VirtualClock(Clock):
    def __init__(self, loop: VirtualLoop, dice: random.Random) -> None:
        self._loop, self._dice = loop, dice

    def now_ms(self) -> int:
        return _NEW_YEAR_2026_MS + round(self._loop.time() * 1000)

    def token(self) -> str:
        return f"{self._dice.getrandbits(64):016x}"

    def jitter(self) -> float:
        return round(self._dice.random(), 3)
