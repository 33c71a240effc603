"""A store that lasts as long as the object does."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from turnfold.core.values.events import Event
from turnfold.core.values.exchange import Delta
from turnfold.core.views.status import Standing, Status

from . import Batch, LogInfo, Snapshot
from .forks import reset_after_fork
from .live import LiveText, OnDelta, Wake, Watchers
from .rows import (
    Stale,
    check_batch,
    check_ids,
    check_limit,
    check_listing,
    describe,
    refresh_standings,
)

if TYPE_CHECKING:
    from . import Memory
    from .sqlite.index import DetachedIndex


class _Log:
    def __init__(self, key: int) -> None:
        self.key = key
        self.events: list[Event] = []
        self.standing = Standing("idle")
        self.snapshot: Snapshot | None = None
        self.entries: dict[str, str] = {}

    def id_at(self, seq: int) -> str | None:
        return self.events[seq - 1].id if 0 < seq <= len(self.events) else None

    def is_indexed(self, release: str, base: int) -> bool:
        return bool(
            self.snapshot and self.snapshot.release == release and self.snapshot.seq >= base
        )


class MemoryStore:
    def __init__(self) -> None:
        self._logs: dict[str, _Log] = {}
        self._last_key = 0
        self._stale: set[str] = set()
        self._working: set[str] = set()
        self._due: dict[str, int] = {}
        self._watchers = Watchers()
        self._live = LiveText()
        self._index: DetachedIndex | None = None
        self.reset_in_child()
        reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._mutex = threading.Lock()
        self._locked: set[str] = set()

    @property
    def memory(self) -> "Memory":
        from .sql import IndexedMemory
        from .sqlite.index import DetachedIndex

        with self._mutex:
            self._index = self._index or DetachedIndex(self._listing)
            return IndexedMemory(self, self._index)

    async def read(self, id: str, after: int = 0) -> Sequence[Event]:
        check_ids(id)
        return self._events(id)[after:]

    def _events(self, id: str) -> list[Event]:
        return log.events if (log := self._logs.get(id)) else []

    async def append(self, id: str, events: Sequence[Event]) -> bool:
        check_batch(id, events)
        with self._mutex:
            log = self._logs.get(id) or _Log(self._last_key + 1)
            if len(log.events) != events[0].seq - 1:
                return False
            if not isinstance(events, Batch):
                self._stale.add(id)
            elif events.follows == (log.events[-1].id if log.events else ""):
                self._set_standing(id, log, events.standing)
            else:
                return False
            if not log.events:
                self._logs[id], self._last_key = log, log.key
            log.events.extend(events)
        self._watchers.wake(id, events[-1].seq)
        return True

    def _set_standing(self, id: str, log: _Log, standing: Standing) -> None:
        self._stale.discard(id)
        if standing != log.standing:
            log.standing = standing
            (self._working.add if standing.has_work else self._working.discard)(id)
            self._due.pop(id, None)
            if standing.due_at is not None:
                self._due[id] = standing.due_at

    def watch(self, id: str, wake: Wake) -> Callable[[], None]:
        check_ids(id)
        stop = self._watchers.add(id, wake)
        wake(len(self._events(id)))
        return stop

    async def try_lock(self, id: str) -> bool:
        check_ids(id)
        with self._mutex:
            is_free = id not in self._locked
            self._locked.add(id)
        return is_free

    async def unlock(self, id: str) -> None:
        self._locked.discard(id)

    async def list_logs(
        self,
        *,
        user_id: str | None = None,
        status: Status | None = None,
        limit: int | None = None,
        before: LogInfo | None = None,
    ) -> Sequence[LogInfo]:
        check_listing(user_id, status, limit, before)
        await self._refresh()
        wanted = [
            log
            for log in self._listing()
            if user_id in (None, log.user_id) and status in (None, log.status)
            if before is None or _place(log) > _place(before)
        ]
        return sorted(wanted, key=_place)[:limit]

    def _listing(self) -> list[LogInfo]:
        with self._mutex:
            return [describe(id, log.events, log.standing) for id, log in self._logs.items()]

    async def find_work(self, now: int, *, limit: int, skip: Collection[str] = ()) -> Sequence[str]:
        check_limit(limit)
        await self._refresh()
        with self._mutex:
            since = [(at, id) for id, at in self._due.items() if at <= now]
            since += [(self._events(id)[-1].at, id) for id in self._working]
            ids = dict.fromkeys(id for _, id in sorted(since) if id not in skip)
            return [id for id in ids if describe(id, self._events(id)).kind != "group"][:limit]

    async def _refresh(self) -> None:
        async def find_stale(after: int) -> list[Stale]:
            with self._mutex:
                stale = (Stale(self._logs[id].key, id, len(self._events(id))) for id in self._stale)
                return sorted(log for log in stale if log.key > after)

        async def save(standings: Sequence[tuple[Stale, Standing]]) -> None:
            with self._mutex:
                for (key, id, length), standing in standings:
                    if (log := self._logs.get(id)) and (log.key, len(log.events)) == (key, length):
                        self._set_standing(id, log, standing)

        await refresh_standings(find_stale, self.read, save)

    async def save_snapshot(
        self, id: str, snapshot: Snapshot, entries: Mapping[str, str], *, base: int
    ) -> bool:
        check_ids(id)
        with self._mutex:
            log = self._logs.get(id)
            if not log or log.id_at(snapshot.seq) != snapshot.event_id:
                return False
            if not base:
                log.snapshot, log.entries = snapshot, dict(entries)
            elif not log.is_indexed(snapshot.release, base):
                return False
            elif not log.is_indexed(snapshot.release, snapshot.seq):
                log.snapshot = snapshot
                log.entries.update(entries)
            return True

    async def load_snapshot(self, id: str) -> Snapshot | None:
        check_ids(id)
        return log.snapshot if (log := self._logs.get(id)) else None

    async def look_up(
        self, id: str, names: Sequence[str], *, release: str, base: int
    ) -> Mapping[str, str] | None:
        check_ids(id)
        with self._mutex:
            if not (log := self._logs.get(id)) or not log.is_indexed(release, base):
                return None
            return {name: log.entries[name] for name in names if name in log.entries}

    def publish(self, id: str, basis: int, delta: Delta | None) -> None:
        self._live.publish(id, basis, delta)

    def watch_live(self, id: str, on_delta: OnDelta) -> Callable[[], None]:
        check_ids(id)
        return self._live.watch(id, on_delta)

    async def delete(self, id: str) -> bool:
        check_ids(id)
        with self._mutex:
            if log := self._logs.pop(id, None):
                self._set_standing(id, log, Standing("idle"))
        self._live.publish(id, 0, None)
        if self._index:
            await self._index.forget(id, None)
        return log is not None

    async def delete_user(self, user_id: str) -> int:
        check_ids(user_id)
        count = sum([await self.delete(it.id) for it in self._listing() if it.user_id == user_id])
        if self._index:
            await self._index.forget(None, user_id)
        return count

    def close(self) -> None:
        """There is nothing to release."""


def _place(log: LogInfo) -> tuple[int, str]:
    return -log.updated_at, log.id
