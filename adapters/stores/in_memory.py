"""A store that lasts as long as the object does."""

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from turnfold.core.values.events import Event

from . import LogInfo
from .forks import reset_after_fork
from .rows import check_batch, check_ids, describe
from .watchers import Wake, Watchers

if TYPE_CHECKING:
    from .memory import Memory
    from .sqlite.index import DetachedIndex


class MemoryStore:
    def __init__(self) -> None:
        self._logs: dict[str, list[Event]] = {}
        self._watchers = Watchers()
        self._index: DetachedIndex | None = None
        self.reset_in_child()
        reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._mutex = threading.Lock()
        self._locked: set[str] = set()

    @property
    def memory(self) -> "Memory":
        from .indexing import IndexedMemory
        from .sqlite.index import DetachedIndex

        with self._mutex:
            self._index = self._index or DetachedIndex(self._listing)
            return IndexedMemory(self, self._index)

    async def read(self, id: str, after: int = 0) -> Sequence[Event]:
        check_ids(id)
        return self._logs.get(id, [])[after:]

    async def append(self, id: str, events: Sequence[Event]) -> bool:
        check_batch(id, events)
        with self._mutex:
            if len(self._logs.get(id, ())) != events[0].seq - 1:
                return False
            self._logs.setdefault(id, []).extend(events)
        self._watchers.wake(id, events[-1].seq)
        return True

    def watch(self, id: str, wake: Wake) -> Callable[[], None]:
        check_ids(id)
        stop = self._watchers.add(id, wake)
        wake(len(self._logs.get(id, ())))
        return stop

    async def try_lock(self, id: str) -> bool:
        check_ids(id)
        with self._mutex:
            is_free = id not in self._locked
            self._locked.add(id)
        return is_free

    async def unlock(self, id: str) -> None:
        self._locked.discard(id)

    async def list_logs(self, *, user_id: str | None = None) -> Sequence[LogInfo]:
        check_ids(user_id)
        wanted = [log for log in self._listing() if user_id in (None, log.user_id)]
        return sorted(wanted, key=lambda log: (-log.updated_at, log.id))

    def _listing(self) -> list[LogInfo]:
        with self._mutex:
            return [describe(id, events) for id, events in self._logs.items()]

    async def delete(self, id: str) -> bool:
        check_ids(id)
        with self._mutex:
            existed = self._logs.pop(id, None) is not None
        if self._index:
            await self._index.forget(id, None)
        return existed

    async def delete_user(self, user_id: str) -> int:
        check_ids(user_id)
        count = sum([await self.delete(it.id) for it in self._listing() if it.user_id == user_id])
        if self._index:
            await self._index.forget(None, user_id)
        return count

    def close(self) -> None:
        """There is nothing to release."""
