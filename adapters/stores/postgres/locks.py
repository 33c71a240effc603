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

from ...threads import Threads
from .. import StoreError
from ..forks import reset_after_fork
from ..rows import fingerprint
from .server import Connection, Server, is_alive

_IDLE_SECONDS = 30  # the next request should not pay for a new session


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
