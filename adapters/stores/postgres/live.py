"""Hearing of other processes' appends, and of their live text."""

import time
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from .. import StoreError
from ..live import Attempt, Watchers
from ..relay import Chunk
from .locks import AdvisoryLocks
from .server import Connection, Server

# One connection that hears of every append, whichever process made it.


_NEW_WATCH_SECONDS = 0.05  # how soon a new watcher hears of growth from before it came
_RECONNECT_SECONDS = 0.25
_CHECK_SECONDS = 10  # only a question tells a quiet server from one that has fallen silent


def announcement(id: str, length: int) -> str:
    return f"{length} {id}"


class Listener:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._connection: Connection | None = None
        self._next_check = 0.0
        self.watchers = Watchers(self._listen, self._hang_up)

    def _listen(self) -> None:
        try:
            if self._connection is None or self._connection.closed:
                self._connection = self._server.connect()
                with self._server.using(self._connection):
                    self._connection.execute(f"LISTEN {self._server.namespace}")
                self._next_check = 0  # for what was missed meanwhile
            with self._server.using(self._connection):
                if time.monotonic() > self._next_check:
                    self._next_check = time.monotonic() + _CHECK_SECONDS
                    self._report(self._connection, only_new=False)
                for notice in self._connection.notifies(timeout=_NEW_WATCH_SECONDS):
                    length, _, id = notice.payload.partition(" ")
                    if length.isdecimal():
                        self.watchers.wake(id, int(length))
                self._report(self._connection, only_new=True)
        except StoreError:  # the watchers' own reads and appends will report it
            self._hang_up()
            time.sleep(_RECONNECT_SECONDS)

    def _report(self, connection: Connection, *, only_new: bool) -> None:
        if ids := self.watchers.take_ids(only_new=only_new):
            query = "SELECT id, length FROM turnfold_logs WHERE id = ANY (%s)"
            for id, length in connection.execute(query, (ids,)):
                self.watchers.wake(id, length)

    def _hang_up(self) -> None:
        if self._connection:
            self._connection.close()


# Live text in an unlogged table, which is neither synced nor replicated.


_POST = """
WITH chunk AS (
    SELECT r ->> 0 AS id, r ->> 1 AS name, (r ->> 2)::bigint AS basis, (r ->> 3)::bigint AS start,
        r ->> 4 AS pieces, (r ->> 5)::bigint AS upto
    FROM json_array_elements(%(chunks)s::json) AS r
), replaced AS (
    DELETE FROM turnfold_live AS old USING chunk
    WHERE chunk.start = 0 AND old.id = chunk.id AND old.name <> chunk.name
)
INSERT INTO turnfold_live SELECT * FROM chunk
WHERE start = 0 OR (id, name, 0) IN (SELECT id, name, start FROM turnfold_live)
ON CONFLICT (id, name, start) DO UPDATE SET pieces = excluded.pieces, upto = excluded.upto
"""

_FETCH = """
SELECT id, name, basis, start,
    CASE WHEN upto > seen OR name <> known THEN pieces ELSE '[]' END, upto
FROM (
    SELECT r ->> 0 AS id, r ->> 1 AS known, (r ->> 2)::bigint AS seen
    FROM json_array_elements(%(known)s::json) AS r
) AS watched JOIN turnfold_live USING (id)
WHERE upto >= seen OR name <> known ORDER BY basis, name, start
"""

_ERASE = "DELETE FROM turnfold_live WHERE id = %(id)s AND (name = %(name)s OR basis <= %(basis)s)"


class TableBoard:
    def __init__(self, server: Server, locks: AdvisoryLocks) -> None:
        self._server, self._locks = server, locks

    def post(self, chunks: Sequence[Chunk]) -> None:
        values = {"chunks": msgspec.json.encode(chunks).decode()}
        self._server.call(lambda db: db.execute(_POST, values))

    def fetch(self, known: Mapping[str, Attempt | None]) -> Iterable[Chunk]:
        cursors = [(id, it.name, it.position) if it else (id, "", 0) for id, it in known.items()]
        values = {"known": msgspec.json.encode(cursors).decode()}
        return self._server.call(lambda db: [Chunk(*row) for row in db.execute(_FETCH, values)])

    def erase(self, id: str, name: str, basis: int) -> None:
        self._server.call(lambda db: db.execute(_ERASE, {"id": id, "name": name, "basis": basis}))

    def claim(self, name: str) -> None:
        self._locks.take_now(name, name)

    def disclaim(self, name: str) -> None:
        self._locks.release_now(name, name)

    def is_claimed(self, name: str) -> bool:
        # Shared, so that two who ask at once do not take each other for the publisher.
        query = "SELECT NOT pg_try_advisory_xact_lock_shared(%s)"
        [(is_held,)] = self._server.call(
            lambda db: db.execute(query, (self._locks.number(name),)).fetchall()
        )
        return bool(is_held)
