"""A store that lasts as long as the object does.

Events and snapshots are kept as they are given. Listings, searches and memory are those of a SQLite
database in memory, which is made on first use and told of each log that has changed.
"""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar, cast

from turnfold.core.values.events import Event
from turnfold.core.values.messages import Document, Image, Message, ToolResult
from turnfold.core.views.status import LogStatus

from ..threads import reset_after_fork
from . import Batch, Snapshot, tables
from .base import BaseStore, Rewrite
from .live import LiveText, Wake, Watchers
from .rows import check_ids
from .tables import Sql

if TYPE_CHECKING:
    from .sqlite.database import SqliteDatabase

T = TypeVar("T")


class _Log:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self.status: LogStatus | None = None  # if the last append brought it
        self.rewritten_seq = 0
        self.snapshot: Snapshot | None = None
        self.entries: dict[str, str] = {}

    def id_at(self, seq: int) -> str | None:
        return self.events[seq - 1].id if 0 < seq <= len(self.events) else None

    def is_indexed(self, release: str, base: int) -> bool:
        return bool(
            self.snapshot and self.snapshot.release == release and self.snapshot.seq >= base
        )


class _Mirror:
    """It uses no thread, so a simulated clock rules all that it does."""

    def __init__(self) -> None:
        self.changed: dict[str, _Log] = {}
        self.database: SqliteDatabase | None = None
        self.reset_in_child()
        reset_after_fork(self)

    def reset_in_child(self) -> None:
        self.mutex = threading.RLock()

    def call(self, work: Callable[[Sql], T]) -> T:
        with self.mutex:
            if self.database is None:
                from .sqlite.database import SqliteDatabase

                self.database = SqliteDatabase(None)
            if self.changed:
                self.database.transact(self._catch_up)
            return self.database.transact(work)

    def _catch_up(self, sql: Sql) -> None:
        grow = "UPDATE $logs SET length = ?, updated_at = ? WHERE id = ?"
        for id, log in self.changed.items():
            if not sql(grow, length := len(log.events), log.events[-1].at, id).rowcount:
                sql(tables.START, *tables.first_values(id, log.events, log.status))
            elif log.status:
                sql(tables.SET_STATUS, *tables.status_values(log.status, length), id, length)
        self.changed = {}

    async def read(self, work: Callable[[Sql], T]) -> T:
        return self.call(work)

    async def write(
        self, work: Callable[[Sql], T], *, size: int | None = 0, is_cache: bool = False
    ) -> T:
        return self.call(work)

    async def compute(self, work: Callable[[], T]) -> T:
        return work()


def _attachments(event: Event) -> Sequence[Image | Document]:
    fields = vars(event)
    if inner := fields.get("event"):
        return _attachments(inner)
    if holder := fields.get("message") or fields.get("result"):
        return cast(Message | ToolResult, holder).attachments
    return fields.get("attachments") or [
        each for message in fields.get("messages", ()) for each in message.attachments
    ]


def _load_attachments(events: Sequence[Event]) -> None:
    """Those that are another store's could be deleted there."""
    for event in events:
        for attachment in _attachments(event):
            _ = attachment.data


class MemoryStore(BaseStore):
    def __init__(self) -> None:
        self._logs: dict[str, _Log] = {}
        self._mirror = _Mirror()
        super().__init__(self._mirror, Watchers(), LiveText())
        self.reset_in_child()
        reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._locked: set[str] = set()

    async def read(self, id: str, after: int = 0) -> Sequence[Event]:
        check_ids(id)
        return log.events[after:] if (log := self._logs.get(id)) else []

    async def _append(self, id: str, events: Sequence[Event]) -> bool:
        if not events[0].epoch:  # a driver's are no copies
            _load_attachments(events)
        with self._mirror.mutex:
            is_added = self._add(id, events)
        if is_added:
            self._watchers.wake(id, events[-1].seq)
        return is_added

    def _add(self, id: str, events: Sequence[Event]) -> bool:
        log = self._logs.get(id) or _Log()
        if len(stored := log.events) != events[0].seq - 1:
            return False
        if not isinstance(events, Batch):
            log.status = None
        elif events.follows == (stored[-1].id if stored else ""):
            log.status = events.status
        else:
            return False
        stored += events
        self._logs[id] = self._mirror.changed[id] = log
        return True

    async def _rewrite(self, id: str, events: Sequence[Event], rewrite: Rewrite) -> bool:
        def in_mirror(sql: Sql) -> None:
            rewrite.replace_facts(id, sql)
            if rewrite.events:
                key = cast(int, tables.key_of(sql, id))
                tables.forget_indexed(sql, key, id, rewrite.events[0].seq)

        with self._mirror.mutex:
            has_facts = self._mirror.call(lambda sql: rewrite.is_current(id, sql))
            if not (has_facts and self._add(id, events)):
                return False
            log, replaced = self._logs[id], {event.seq: event for event in rewrite.events}
            log.events = [replaced.get(event.seq, event) for event in log.events]
            log.rewritten_seq = len(log.events)
            if log.snapshot and any(seq <= log.snapshot.seq for seq in replaced):
                log.snapshot, log.entries = None, {}
            self._mirror.call(in_mirror)
        self._watchers.wake(id, events[-1].seq)
        return True

    async def _remove(self, work: Callable[[Sql], list[str]]) -> list[str]:
        with self._mirror.mutex:
            for id in (ids := self._mirror.call(work)):
                del self._logs[id]
        return ids

    def watch(self, id: str, wake: Wake) -> Callable[[], None]:
        stop = super().watch(id, wake)
        wake(len(log.events) if (log := self._logs.get(id)) else 0)
        return stop

    async def try_lock(self, id: str) -> bool:
        check_ids(id)
        with self._mirror.mutex:
            is_free = id not in self._locked
            self._locked.add(id)
        return is_free

    async def unlock(self, id: str) -> None:
        self._locked.discard(id)

    async def save_snapshot(
        self, id: str, snapshot: Snapshot, entries: Mapping[str, str], *, base: int
    ) -> bool:
        check_ids(id)
        with self._mirror.mutex:
            log = self._logs.get(id) or _Log()
            if log.id_at(snapshot.seq) != snapshot.event_id or snapshot.seq < log.rewritten_seq:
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
        with self._mirror.mutex:
            if not (log := self._logs.get(id)) or not log.is_indexed(release, base):
                return None
            return {name: log.entries[name] for name in names if name in log.entries}

    def close(self) -> None:
        """There is nothing to release."""
