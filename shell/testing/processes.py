"""Stand-ins for processes that share a store and can be killed, on a clock that never waits."""

import asyncio
import contextvars
import heapq
import itertools
import random
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar

from turnfold.adapters.stores import LogInfo, Store, StoreError
from turnfold.core.values.events import Event

from ..engine.clock import Clock, current_clock

T = TypeVar("T")

_NEW_YEAR_2026_MS = 1_767_225_600_000
_MAX_CALLBACKS = 200_000  # in one `run`; more than this is a spin


class _Callback:
    def __init__(self, function: Any, args: Any, context: contextvars.Context | None) -> None:
        self.function, self.args = function, args
        self.context = contextvars.copy_context() if context is None else context

    def cancel(self) -> None:
        self.function = self.args = None


class VirtualLoop:
    """As much of an event loop as tasks, futures, locks and timeouts use.

    Its clock jumps to the next timer, so waiting is free. It has no sockets and no threads, so
    nothing but the order of its own callbacks decides what happens, and runs repeat.
    """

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

    def on_thread(self, function: Callable[..., Any], *args: Any) -> "asyncio.Future[Any]":
        """At once, but as on a thread, with no event loop to be found."""
        future = self._loop.create_future()
        asyncio._set_running_loop(None)
        try:
            future.set_result(function(*args))
        finally:
            asyncio._set_running_loop(self._loop)  # type: ignore[arg-type]
        return future


current_process: contextvars.ContextVar["Process"] = contextvars.ContextVar("turnfold_process")


class Process:
    """Some tasks, and the `Store` through which they reach `disk`.

    A crash cancels the tasks, so Python does run their clean-up. But the store is cut off first,
    and models and tools must call `check_alive`, so none of that clean-up has any effect.
    """

    def __init__(self, loop: VirtualLoop, clock: Clock, disk: Store, locks: dict[str, Any]) -> None:
        self.is_alive = True
        self.tasks: list[asyncio.Task[Any]] = []
        self._loop, self._disk, self._locks = loop, disk, locks
        self.context = contextvars.copy_context()
        self.context.run(current_clock.set, clock)
        self.context.run(current_process.set, self)

    def spawn(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        self.tasks.append(task := self._loop.create_task(work, context=self.context.copy()))
        return task

    def crash(self) -> None:
        self.is_alive = False
        for id in [id for id, holder in self._locks.items() if holder is self]:
            del self._locks[id]
        for task, context in list(self._loop.unfinished.items()):  # those that they began, too
            if context.get(current_process) is self:
                task.cancel()

    def check_alive(self) -> None:
        if not self.is_alive:
            raise StoreError("this process has crashed")

    async def read(self, id: str, after: int = 0) -> Sequence[Event]:
        self.check_alive()
        return await self._disk.read(id, after)

    async def append(self, id: str, events: Sequence[Event]) -> bool:
        self.check_alive()
        return await self._disk.append(id, events)

    def watch(self, id: str, wake: Callable[[int], None]) -> Callable[[], None]:
        # As this process, or what it starts on hearing the news would die with the writer's.
        return self._disk.watch(id, lambda length: self.context.copy().run(wake, length))

    async def try_lock(self, id: str) -> bool:
        self.check_alive()
        if id in self._locks:
            return False
        self._locks[id] = self
        return True

    async def unlock(self, id: str) -> None:
        if self._locks.get(id) is self:
            del self._locks[id]

    async def list_logs(self, *, user_id: str | None = None) -> Sequence[LogInfo]:
        self.check_alive()
        return await self._disk.list_logs(user_id=user_id)

    async def delete(self, id: str) -> bool:
        self.check_alive()
        return await self._disk.delete(id)

    async def delete_user(self, user_id: str) -> int:
        self.check_alive()
        return await self._disk.delete_user(user_id)

    def close(self) -> None:
        """The disk outlives its processes."""
