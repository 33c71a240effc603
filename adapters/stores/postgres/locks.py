"""Drivers' locks: session advisory locks, all on one connection.

The server frees them when that connection ends, and ends it after a lease of silence, so a frozen
holder loses them as a dead one does. A lost lock is never taken again on its holder's behalf:
another driver may have come in between, and the log's epochs then stop the old one.
"""

import asyncio
import contextlib
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

import psycopg

from ...threads import Threads
from ..forks import reset_after_fork
from ..rows import fingerprint
from .server import Connection, Server, is_alive


class _Hold(NamedTuple):
    connection: Connection
    attempt: object


class AdvisoryLocks:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._thread = Threads("turnfold-locks", limit=1)
        self.reset_in_child()
        reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._mutex = threading.Lock()
        self._connection: Connection | None = None
        self._held: dict[str, _Hold] = {}  # a session may take its own lock twice; we may not

    async def take(self, id: str) -> bool:
        attempt = object()
        try:
            return await self._thread.run(self._take, id, attempt)
        except asyncio.CancelledError:  # the thread goes on, and may win a lock that nobody wants
            self._thread.run(self._release, id, attempt)
            raise

    async def release(self, id: str) -> None:
        await self._thread.run(self._release, id, None)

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

    def _take(self, id: str, attempt: object) -> bool:
        with self._exclusively(), self._server.explaining():
            if id in self._held:
                return False
            if not (self._connection and is_alive(self._connection)):
                self._connection = self._connect()
            query = "SELECT pg_try_advisory_lock(%s)"
            [(is_ours,)] = self._connection.execute(query, (self._number(id),))
            if is_ours:
                self._held[id] = _Hold(self._connection, attempt)
            return bool(is_ours)

    def _release(self, id: str, attempt: object) -> None:
        with self._exclusively():
            hold = self._held.get(id)
            if hold and attempt in (None, hold.attempt):
                del self._held[id]
                _run_or_close(hold.connection, "SELECT pg_advisory_unlock(%s)", self._number(id))

    def _number(self, id: str) -> int:
        return fingerprint(f"{self._server.namespace}:{id}")

    def _connect(self) -> Connection:
        if self._connection:
            self._connection.close()
        connection = self._server.connect()
        lease = f"{self._server.address.lease_seconds * 1000:.0f}"
        try:
            connection.execute("SELECT set_config('idle_session_timeout', %s, false)", (lease,))
        except psycopg.Error:
            connection.close()
            raise
        name = "turnfold-lease"
        threading.Thread(target=self._renew, args=(connection,), name=name, daemon=True).start()
        return connection

    def _renew(self, connection: Connection) -> None:
        """Keep the session from falling silent, for as long as it holds a lock."""
        while not connection.closed:
            time.sleep(self._server.address.lease_seconds / 4)
            with self._exclusively():
                if self._held:
                    _run_or_close(connection, "SELECT 1")
                else:
                    connection.close()


def _run_or_close(connection: Connection, sql: str, *values: object) -> None:
    try:
        connection.execute(sql, values)
    except psycopg.Error:
        connection.close()  # which frees its locks, if the server has not already
