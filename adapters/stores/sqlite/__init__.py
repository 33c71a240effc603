"""A store in one SQLite file, for any number of processes on one machine."""

import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from turnfold.core.values.events import Event
from turnfold.core.views.status import Standing

from .. import Memory, Snapshot, StoreError
from ..forks import reset_after_fork
from ..live import Wake, Watchers
from ..relay import Relay
from ..rows import Page, Stale, check_batch, check_ids
from ..sql import IndexedMemory, SqlStore
from . import logs
from .board import FileBoard
from .database import BUSY_SECONDS, Database
from .deletion import Deleter
from .index import SqliteIndex
from .locks import FileLocks
from .logs import LOAD, LOOK_UP, save

_POLL_SECONDS = 0.03


class SqliteStore(SqlStore):
    _LOGS, _LOAD_SNAPSHOT, _LOOK_UP = "logs", LOAD, LOOK_UP

    def __init__(self, path: Path, *, busy_seconds: float = BUSY_SECONDS) -> None:
        self._path = path
        self._database = Database(path, busy_seconds)
        self._locks = FileLocks(path)
        self._deleter = Deleter(self._database)
        self._board = FileBoard(path)
        self._live = Relay(self._board)
        self._watchers = Watchers(self._poll)
        self._waiting: deque[logs.Append] = deque()
        self._last_poll: tuple[Connection, int] | None = None
        reset_after_fork(self)

    def __repr__(self) -> str:
        return f"<SqliteStore {self._path}>"

    def reset_in_child(self) -> None:
        self._waiting.clear()  # they are the parent's to write

    @property
    def memory(self) -> Memory:
        return IndexedMemory(self, SqliteIndex(self._database))

    def _query(self, sql: str, values: Mapping[str, object]) -> Awaitable[list[Any]]:
        return self._database.run(lambda db: db.execute(sql, values).fetchall())

    def _read_page(self, id: str, after: int) -> Awaitable[Page]:
        return self._database.run(logs.read_page, id, after)

    def _save_standings(self, standings: Sequence[tuple[Stale, Standing]]) -> Awaitable[None]:
        return self._database.run(logs.save_standings, standings)

    async def append(self, id: str, events: Sequence[Event]) -> bool:
        check_batch(id, events)
        append = logs.Append(id, events)
        self._waiting.append(append)
        return await self._database.queue(self._commit, append)

    def _commit(self, own: logs.Append) -> bool:
        """Commit all that waits, unless an earlier commit took this append along."""
        if own.outcome is None:
            appends = [self._waiting.popleft() for _ in range(len(self._waiting))]
            outcomes: list[bool | Exception]
            try:
                outcomes = [*self._database.call(logs.append_all, appends)]
            except Exception as error:
                outcomes = [error] * len(appends)
            for append, outcome in zip(appends, outcomes, strict=True):
                append.outcome = outcome
                if outcome is True:
                    self._watchers.wake(append.id, append.events[-1].seq)
        if isinstance(own.outcome, Exception):
            raise own.outcome
        return bool(own.outcome)

    def watch(self, id: str, wake: Wake) -> Callable[[], None]:
        check_ids(id)
        return self._watchers.add(id, wake)

    def _poll(self) -> None:
        time.sleep(_POLL_SECONDS)
        if self._watchers.is_empty:
            return
        try:
            lengths = self._database.call(self._lengths_to_report)
        except StoreError:  # the watchers' own reads and appends will report it
            self._last_poll = None
        else:
            for id, length in lengths:
                self._watchers.wake(id, length)

    def _lengths_to_report(self, db: Connection) -> list[tuple[str, int]]:
        # This number changes when another connection commits.
        poll = db, db.execute("PRAGMA data_version").fetchone()[0]
        ids = self._watchers.take_ids(only_new=poll == self._last_poll)
        self._last_poll = poll
        return logs.lengths(db, ids) if ids else []

    async def try_lock(self, id: str) -> bool:
        check_ids(id)
        return self._locks.take(id)

    async def unlock(self, id: str) -> None:
        self._locks.release(id)

    async def save_snapshot(
        self, id: str, snapshot: Snapshot, entries: Mapping[str, str], *, base: int
    ) -> bool:
        check_ids(id)
        return await self._database.run(save, id, snapshot, entries, base)

    async def delete(self, id: str) -> bool:
        check_ids(id)
        existed = bool(await self._deleter.delete(id, None))
        await self._forget_live([id])
        return existed

    async def delete_user(self, user_id: str) -> int:
        check_ids(user_id)
        ids = await self._deleter.delete(None, user_id)
        await self._forget_live(ids)
        return len(ids)

    async def _forget_live(self, ids: Sequence[str]) -> None:
        self._live.forget(ids)
        await self._database.queue(self._board.remove, ids)

    def close(self) -> None:
        self._live.close()
        self._watchers.close()
        self._locks.release_all()
        self._database.close()
