"""What needs a session of its own, or passes between processes: locks, news and live text."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from ...threads import Threads, reset_after_fork
from .. import StoreError
from ..live import Attempt, Watchers
from ..relay import Chunk
from ..rows import fingerprint
from .server import Connection, Server, is_alive

_IDLE_SECONDS = 30  # the next request should not pay for a new session


class _Hold(NamedTuple):
    connection: Connection
    attempt: object


class AdvisoryLocks:
    """Drivers' locks: session advisory locks, all on one connection.

    The server frees them when that connection ends, and ends it after a lease of silence, so a
    frozen holder loses them as a dead one does. A lost lock is never taken again on its holder's
    behalf: another driver may have come in between, and the log's epochs then stop the old one.
    """

    def __init__(self, server: Server) -> None:
        self._server = server
        self._thread = Threads("turnfold-locks", limit=1)
        self.reset_in_child()
        reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._mutex = threading.Lock()
        self._connection: Connection | None = None
        self._used_at = 0.0
        self._held: dict[str, _Hold] = {}  # a session may take its own lock twice; we may not

    async def take(self, id: str) -> bool:
        attempt = object()
        try:
            return await self._thread.run(self._server.patiently, self.take_now, id, attempt)
        except asyncio.CancelledError:  # the thread goes on, and may win a lock that nobody wants
            self._thread.run(self.release_now, id, attempt)
            raise

    async def release(self, id: str) -> None:
        await self._thread.run(self.release_now, id, None)

    def release_all(self) -> None:
        """Never waits, and spares a lock that is taken later."""

        def release(held: dict[str, _Hold]) -> None:
            for id, hold in held.items():
                self.release_now(id, hold.attempt)

        if held := dict(self._held):
            threading.Thread(
                target=release, args=(held,), name="turnfold-locks", daemon=True
            ).start()

    def close(self) -> None:
        if self._mutex.acquire(blocking=False):  # otherwise its holder comes here next
            try:
                self._held.clear()
                if self._connection:
                    self._connection.close()
            finally:
                self._mutex.release()

    @contextlib.contextmanager
    def _exclusively(self) -> Iterator[None]:
        try:
            with self._mutex:
                yield
        finally:
            if self._server.is_closed:
                self.close()

    def take_now(self, id: str, attempt: object) -> bool:
        with self._exclusively():
            self._used_at = time.monotonic()
            if id in self._held:
                return False
            if not (self._connection and is_alive(self._connection)):
                self._connection = self._connect()
            query = "SELECT pg_try_advisory_lock(%s)"
            with self._server.using(self._connection):
                [(is_ours,)] = self._connection.execute(query, (self.number(id),))
            if is_ours:
                self._held[id] = _Hold(self._connection, attempt)
            return bool(is_ours)

    def release_now(self, id: str, attempt: object) -> None:
        with self._exclusively():
            hold = self._held.get(id)
            if hold and attempt in (None, hold.attempt):
                del self._held[id]
                self._run_or_close(
                    hold.connection, "SELECT pg_advisory_unlock(%s)", self.number(id)
                )

    def number(self, id: str) -> int:
        return fingerprint(f"{self._server.namespace}:{id}")

    def _connect(self) -> Connection:
        if self._connection:
            self._connection.close()
        connection = self._server.connect()
        lease = f"{self._server.address.lease_seconds * 1000:.0f}"
        try:
            with self._server.using(connection):
                connection.execute("SELECT set_config('idle_session_timeout', %s, false)", (lease,))
        except StoreError:
            connection.close()
            raise
        name = "turnfold-lease"
        threading.Thread(target=self._renew, args=(connection,), name=name, daemon=True).start()
        return connection

    def _renew(self, connection: Connection) -> None:
        """Keep the session from falling silent, while it holds a lock or soon may."""
        while not connection.closed:
            time.sleep(self._server.address.lease_seconds / 4)
            with self._exclusively():
                if self._held or time.monotonic() - self._used_at < _IDLE_SECONDS:
                    self._run_or_close(connection, "SELECT 1")
                else:
                    connection.close()

    def _run_or_close(self, connection: Connection, sql: str, *values: object) -> None:
        try:
            with self._server.using(connection):
                connection.execute(sql, values)
        except StoreError:
            connection.close()  # which frees its locks, if the server has not already


_NEW_WATCH_SECONDS = 0.05  # how soon a new watcher hears of growth from before it came
_RECONNECT_SECONDS = 0.25
_CHECK_SECONDS = 10  # only a question tells a quiet server from one that has fallen silent


def announcement(id: str, length: int) -> str:
    return f"{length} {id}"


class Listener:
    """One connection that hears of every append, whichever process made it."""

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
            lengths = dict.fromkeys(ids, 0) | dict(connection.execute(query, (ids,)).fetchall())
            for id, length in lengths.items():
                self.watchers.wake(id, length)

    def _hang_up(self) -> None:
        if self._connection:
            self._connection.close()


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
    """Live text in an unlogged table, which is neither synced nor replicated."""

    def __init__(self, server: Server, locks: AdvisoryLocks) -> None:
        self._server, self._locks = server, locks

    def post(self, chunks: Sequence[Chunk]) -> None:
        values = {"chunks": msgspec.json.encode(chunks).decode()}
        self._server.call(lambda db: db.execute(_POST, values))

    def fetch(self, known: Mapping[str, Attempt | None]) -> Iterable[Chunk]:
        cursors = [(id, it.name, it.position) if it else (id, "", 0) for id, it in known.items()]
        values = {"known": msgspec.json.encode(cursors).decode()}
        return self._server.call(lambda db: [Chunk(*row) for row in db.execute(_FETCH, values)])

    def summary(self, skip: Collection[str]) -> object:
        query = "SELECT sum(hashtext(name)) FROM turnfold_live WHERE start = 0 AND id <> ALL (%s)"
        return self._server.call(lambda db: db.execute(query, (list(skip),)).fetchall())

    def remove(self, ids: Sequence[str]) -> None:
        query = "DELETE FROM turnfold_live WHERE id = ANY (%s)"
        self._server.call(lambda db: db.execute(query, (list(ids),)))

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
