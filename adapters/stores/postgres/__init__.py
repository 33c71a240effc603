"""A store in PostgreSQL, for any number of machines."""

from collections.abc import Callable, Sequence

import attrs
import msgspec

from turnfold.core.context.memory import scope_of
from turnfold.core.values.events import Event

from .. import LogInfo
from ..indexing import IndexedMemory
from ..memory import Memory
from ..rows import check_batch, check_ids, describe, from_rows, to_row
from ..watchers import Wake
from .address import Address
from .index import PostgresIndex
from .listener import Listener, announcement
from .locks import AdvisoryLocks
from .server import Connection, Server

_INFO = "id, kind, user_id, length, created_at, updated_at"

_READ = """
SELECT length, seq, v, event.id, at, type, data
FROM turnfold_logs AS log LEFT JOIN turnfold_events AS event ON event.log = key AND seq > %s
WHERE log.id = %s ORDER BY seq
"""

# An append claims its position in the log's row. Of two rivals, the second finds it changed.
_APPEND = """
WITH claimed AS ({claim} RETURNING key), added AS (
    INSERT INTO turnfold_events
    SELECT key, (r ->> 0)::bigint, (r ->> 1)::integer, r ->> 2, (r ->> 3)::bigint, r ->> 4, r ->> 5
    FROM claimed, jsonb_array_elements(%(rows)s::jsonb) AS r
)
SELECT pg_notify(%(channel)s, %(announcement)s) FROM claimed
"""
_START = _APPEND.format(
    claim=f"INSERT INTO turnfold_logs ({_INFO}) VALUES"
    " (%(id)s, %(kind)s, %(user_id)s, %(length)s, %(created_at)s, %(updated_at)s)"
    " ON CONFLICT DO NOTHING"
)
_EXTEND = _APPEND.format(
    claim="UPDATE turnfold_logs SET length = length + %(length)s, updated_at = %(updated_at)s"
    " WHERE id = %(id)s AND length = %(expected)s"
)

_DELETE = """
WITH gone AS (
    DELETE FROM turnfold_logs WHERE id = %(id)s OR user_id = %(user_id)s RETURNING id
), forgotten AS (
    DELETE FROM turnfold_memories
    WHERE conversation_id = ANY (array(SELECT id COLLATE "default" FROM gone) || %(id)s::text)
    OR scope = %(scope)s
)
SELECT id FROM gone
"""


class PostgresStore:
    def __init__(self, url: str) -> None:
        self._server = Server(Address(url))
        self._locks = AdvisoryLocks(self._server)
        self._watchers = Listener(self._server).watchers

    def __repr__(self) -> str:
        return f"<{self._server.address}>"

    @property
    def memory(self) -> Memory:
        return IndexedMemory(self, PostgresIndex(self._server))

    async def read(self, id: str, after: int = 0) -> Sequence[Event]:
        check_ids(id)
        return await self._server.run(
            lambda db: from_rows(id, after, db.execute(_READ, (after, id)).fetchall())
        )

    async def append(self, id: str, events: Sequence[Event]) -> bool:
        check_batch(id, events)

        def append(db: Connection) -> bool:
            expected, length = events[0].seq - 1, events[-1].seq
            values = attrs.asdict(describe(id, events), recurse=False) | {
                "expected": expected,
                "rows": msgspec.json.encode([to_row(event) for event in events]).decode(),
                "channel": self._server.namespace,
                "announcement": announcement(id, length),
            }
            if not db.execute(_EXTEND if expected else _START, values).rowcount:
                return False
            self._watchers.wake(id, length)
            return True

        return await self._server.run(append)

    def watch(self, id: str, wake: Wake) -> Callable[[], None]:
        check_ids(id)
        return self._watchers.add(id, wake)

    async def try_lock(self, id: str) -> bool:
        check_ids(id)
        return await self._locks.take(id)

    async def unlock(self, id: str) -> None:
        await self._locks.release(id)

    async def list_logs(self, *, user_id: str | None = None) -> Sequence[LogInfo]:
        check_ids(user_id)
        where = "" if user_id is None else "WHERE user_id = %(user_id)s"
        query = f"SELECT {_INFO} FROM turnfold_logs {where} ORDER BY updated_at DESC, id"
        return [LogInfo(*row) for row in await self._server.query(query, {"user_id": user_id})]

    async def delete(self, id: str) -> bool:
        check_ids(id)
        return bool(await self._server.query(_DELETE, {"id": id, "user_id": None, "scope": None}))

    async def delete_user(self, user_id: str) -> int:
        check_ids(user_id)
        values = {"id": None, "user_id": user_id, "scope": scope_of("", user_id)}
        return len(await self._server.query(_DELETE, values))

    def close(self) -> None:
        self._server.close()
        self._watchers.close()
        self._locks.close()
