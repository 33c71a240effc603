"""A store that lasts as long as the object does."""

import threading
from collections.abc import Callable, Sequence

from turnfold.core.events import Event, Opened

from . import LogInfo
from .watchers import Wake, Watchers


class MemoryStore:
    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._logs: dict[str, list[Event]] = {}
        self._locked: set[str] = set()
        self._watchers = Watchers()

    async def read(self, id: str, after: int = 0) -> Sequence[Event]:
        return self._logs.get(id, [])[after:]

    async def append(self, id: str, events: Sequence[Event]) -> bool:
        with self._mutex:
            if len(self._logs.get(id, ())) != events[0].seq - 1:
                return False
            self._logs.setdefault(id, []).extend(events)
        self._watchers.wake(id, events[-1].seq)
        return True

    def watch(self, id: str, wake: Wake) -> Callable[[], None]:
        stop = self._watchers.add(id, wake)
        wake(len(self._logs.get(id, ())))
        return stop

    async def try_lock(self, id: str) -> bool:
        with self._mutex:
            is_free = id not in self._locked
            self._locked.add(id)
        return is_free

    async def unlock(self, id: str) -> None:
        self._locked.discard(id)

    async def list_logs(self, *, user_id: str | None = None) -> Sequence[LogInfo]:
        with self._mutex:
            logs = [_describe(id, events) for id, events in self._logs.items()]
        wanted = [log for log in logs if user_id in (None, log.user_id)]
        return sorted(wanted, key=lambda log: log.updated_at, reverse=True)

    async def delete(self, id: str) -> bool:
        with self._mutex:
            return self._logs.pop(id, None) is not None

    async def delete_user(self, user_id: str) -> int:
        return sum([await self.delete(log.id) for log in await self.list_logs(user_id=user_id)])

    def close(self) -> None:
        """There is nothing to release."""


def _describe(id: str, events: Sequence[Event]) -> LogInfo:
    first = events[0]
    user_id = first.user_id if isinstance(first, Opened) else None
    is_group = first.type.startswith("group_")
    kind = "group" if is_group else "conversation"
    return LogInfo(id, kind, user_id, len(events), first.at, events[-1].at)
