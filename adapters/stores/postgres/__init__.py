"""A store in PostgreSQL, for any number of machines."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cache
from typing import Any

import msgspec

from turnfold.core.context.memory import scope_of
from turnfold.core.values.events import Event
from turnfold.core.views.status import Standing

from .. import Batch, Memory, Snapshot
from ..live import Wake
from ..relay import Relay
from ..rows import Page, Stale, check_batch, check_ids, entry_rows, snapshot_values
from ..sql import IndexedMemory, SqlStore
from . import logs
from .index import PostgresIndex
from .live import Listener, TableBoard
from .locks import AdvisoryLocks
from .server import BULK_SECONDS, Address, Connection, Server

_SLOWEST_BYTES_A_SECOND = 10**6  # a large write gets that much more time


class PostgresStore(SqlStore):
    _LOGS, _LOAD_SNAPSHOT, _LOOK_UP = "turnfold_logs", logs.LOAD_SNAPSHOT, logs.LOOK_UP

    def __init__(self, url: str) -> None:
        self._server = Server(Address(url))
        self._locks = AdvisoryLocks(self._server)
        self._watchers = Listener(self._server).watchers
        self._live = Relay(TableBoard(self._server, self._locks))

    def __repr__(self) -> str:
        return f"<{self._server.address}>"

    @property
    def memory(self) -> Memory:
        return IndexedMemory(self, PostgresIndex(self._server))

    def _query(self, sql: str, values: Mapping[str, object]) -> Awaitable[list[Any]]:
        return self._server.query(_for_psycopg(sql), values)

    def _read_page(self, id: str, after: int) -> Awaitable[Page]:
        return self._server.read(lambda db: logs.read_page(db, id, after))

    def _save_standings(self, standings: Sequence[tuple[Stale, Standing]]) -> Awaitable[object]:
        rows = [(log.key, log.length, *standing) for log, standing in standings]
        values = {"standings": msgspec.json.encode(rows).decode()}
        return self._server.read(lambda db: db.execute(logs.SET_STANDINGS, values))

    async def append(self, id: str, events: Sequence[Event]) -> bool:
        check_batch(id, events)
        if isinstance(events, Batch) and events.follows and events[0].seq == 1:
            return False
        statement = logs.Append(id, events)

        def append(db: Connection) -> bool:
            values = statement.values | {"channel": self._server.namespace}
            if not db.execute(statement.query, values).rowcount:
                return False
            self._watchers.wake(id, events[-1].seq)
            return True

        return await self._server.run(append, statement.size / _SLOWEST_BYTES_A_SECOND)

    def watch(self, id: str, wake: Wake) -> Callable[[], None]:
        check_ids(id)
        return self._watchers.add(id, wake)

    async def try_lock(self, id: str) -> bool:
        check_ids(id)
        return await self._locks.take(id)

    async def unlock(self, id: str) -> None:
        await self._locks.release(id)

    async def save_snapshot(
        self, id: str, snapshot: Snapshot, entries: Mapping[str, str], *, base: int
    ) -> bool:
        check_ids(id)

        def save(db: Connection) -> bool:
            rows = entry_rows(entries)
            values = snapshot_values(id, snapshot, base)
            for index, column in enumerate(("names", "values", "checksums")):
                values[column] = [row[index] for row in rows]
            [(is_saved,)] = db.execute(logs.SAVE_SNAPSHOT, values)
            return bool(is_saved)

        size = len(snapshot.data) + 100 * len(entries)
        return await self._server.run(save, size / _SLOWEST_BYTES_A_SECOND)

    async def delete(self, id: str) -> bool:
        check_ids(id)
        self._live.forget([id])
        return bool(await self._delete({"id": id, "user_id": None, "scope": None}))

    async def delete_user(self, user_id: str) -> int:
        check_ids(user_id)
        return await self._delete({"id": None, "user_id": user_id, "scope": scope_of("", user_id)})

    async def _delete(self, values: Mapping[str, object]) -> int:
        ids = await self._server.run(
            lambda db: [id for (id,) in db.execute(logs.DELETE, values)], BULK_SECONDS
        )
        self._live.forget(ids)
        return len(ids)

    def rest(self) -> None:
        """Give up every lock, as `close` would, but keep the connections for the next user."""
        self._locks.release_all()

    def close(self) -> None:
        self._live.close()
        self._server.close()
        self._watchers.close()
        self._locks.close()


@cache
def _for_psycopg(sql: str) -> str:
    return re.sub(r":(\w+)", r"%(\1)s", sql)
