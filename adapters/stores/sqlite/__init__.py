"""A store in one SQLite file, for any number of processes on one machine."""

import time
from collections import deque
from collections.abc import Awaitable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from sqlite3 import Connection

from ...threads import reset_after_fork
from .. import StoreError
from ..live import Watchers
from ..relay import Relay
from ..rows import PAGE_BYTES, PAGE_ROWS, Page, check_ids, from_rows
from ..sql import SqlStore
from ..tables import Append, Sql
from .database import BUSY_SECONDS, SqliteDatabase
from .files import FileBoard, FileLocks
from .queries import SqliteSql

_POLL_SECONDS = 0.03

_READ = f"""
SELECT key, rewritten_seq, length, seq, v, bytes(event.id), at, bytes(type), bytes(data), checksum
FROM $logs LEFT JOIN $events AS event ON log = key AND seq > :after WHERE logs.id = :id
ORDER BY seq LIMIT {PAGE_ROWS}
"""


class SqliteStore(SqlStore):
    _database: SqliteDatabase
    _live: Relay

    def __init__(self, path: Path, *, busy_seconds: float = BUSY_SECONDS) -> None:
        database = SqliteDatabase(path, busy_seconds)
        super().__init__(database, Watchers(self._poll), Relay(FileBoard(path)))
        self._path = path
        self._locks = FileLocks(path)
        self._waiting: deque[Append] = deque()
        self._outcomes: dict[Append, bool | Exception] = {}
        self._last_poll: tuple[Connection, int] | None = None
        reset_after_fork(self)

    def __repr__(self) -> str:
        return f"<SqliteStore {self._path}>"

    def reset_in_child(self) -> None:
        self._waiting.clear()  # they are the parent's to write

    def _read_page(self, id: str, after: int) -> Awaitable[Page]:
        return self._database.read(partial(self._page, id, after))

    def _page(self, id: str, after: int, sql: SqliteSql) -> Page:
        rows, size = [], 0
        with closing(sql(_READ, id=id, after=after)) as cursor:
            for row in cursor:
                rows.append(row)
                if (size := size + len(row[-2] or b"")) > PAGE_BYTES:
                    break
        return from_rows(id, after, rows, self._blob)

    def _append_plainly(self, append: Append) -> Awaitable[bool]:
        self._waiting.append(append)
        return self._database.queue(self._commit, append)

    def _commit(self, own: Append) -> bool:
        """Commit all that waits, with one sync, unless an earlier commit took this append along."""
        if own not in self._outcomes:
            self._commit_all([self._waiting.popleft() for _ in range(len(self._waiting))])
        if isinstance(result := self._outcomes.pop(own), Exception):
            raise result
        return result

    def _commit_all(self, appends: list[Append]) -> None:
        def apply(sql: Sql) -> dict[Append, bool]:
            return {append: append.apply(sql) for append in appends}

        try:
            outcomes = self._database.transact(apply, sum([it.size for it in appends]))
        except Exception as error:
            self._outcomes.update(dict.fromkeys(appends, error))
            return
        self._outcomes.update(outcomes)
        for append in appends:
            if outcomes[append]:
                self._watchers.wake(append.id, append.length)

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

    def _lengths_to_report(self, sql: SqliteSql) -> list[tuple[str, int]]:
        # This number changes when another connection commits.
        poll = sql.connection, sql("PRAGMA data_version").fetchone()[0]
        ids = self._watchers.take_ids(only_new=poll == self._last_poll)
        self._last_poll = poll
        found = sql("SELECT id, length FROM $logs WHERE id IN :ids", ids=ids) if ids else ()
        return list((dict.fromkeys(ids, 0) | dict(found)).items())

    async def try_lock(self, id: str) -> bool:
        check_ids(id)
        return self._locks.take(id)

    async def unlock(self, id: str) -> None:
        self._locks.release(id)

    async def _erase_traces(self, ids: Sequence[str], *, thoroughly: bool = False) -> None:
        await super()._erase_traces(ids)
        await self._database.erase_traces(thoroughly=thoroughly)

    def close(self) -> None:
        self._live.close()
        self._watchers.close()
        self._locks.release_all()
        self._database.close()
