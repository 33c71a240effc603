"""Stand-ins for operating-system processes that share one store, and that can be killed."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar

from turnfold.adapters.stores import LogInfo, Store, StoreError
from turnfold.core.values.events import Event

from ..engine.clock import Clock, current_clock
from .virtual_time import VirtualLoop

T = TypeVar("T")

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
