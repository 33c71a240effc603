"""One SQLite connection, used by one thread at a time, with its errors put in plain words."""

import asyncio
import contextlib
import os
import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakSet

from ...threads import Threads
from .. import StoreError
from .schema import prepare

T = TypeVar("T")

BUSY_SECONDS = 10.0
_PAUSE_SECONDS = 0.1  # SQLite's longest wait between two tries at a lock

# A server may open and close a store for each request; the next store takes over the thread.
_spare_threads: deque[Threads] = deque(maxlen=16)


class Database:
    """In a file, or in memory if `path` is None. It connects on first use."""

    def __init__(self, path: Path | None, busy_seconds: float = BUSY_SECONDS) -> None:
        self._path, self._busy_seconds = path, busy_seconds
        self._where = f"the SQLite store {path or 'in memory'}"
        self._connection: sqlite3.Connection | None = None
        self._mutex = threading.Lock()
        self.is_closed = False
        try:
            self._thread = _spare_threads.pop()
        except IndexError:
            self._thread = Threads("turnfold-sqlite", limit=1)
        with _fork_mutex:
            _databases.add(self)

    def run(self, work: Callable[..., T], *args: Any) -> "asyncio.Future[T]":
        """`work(connection, *args)` on the database's thread, after all that was asked before."""
        return self._thread.run(self.call, work, *args)

    async def repeat(self, step: Callable[[sqlite3.Connection], bool]) -> None:
        """Run `step` while it gives True. Other processes can write only in the pauses."""
        while await self.run(step):
            await asyncio.sleep(_PAUSE_SECONDS)

    def queue(self, function: Callable[..., T], *args: Any) -> "asyncio.Future[T]":
        """Like `run`, for a function that uses `call` itself."""
        return self._thread.run(function, *args)

    def call(self, work: Callable[..., T], *args: Any) -> T:
        """`work(connection, *args)` on this thread."""
        try:
            with self._mutex:
                return work(self._connection or self._connect(), *args)
        except (sqlite3.Error, OSError) as error:
            raise self._explain(error) from error
        finally:
            if self.is_closed:
                self._disconnect_if_idle()

    def close(self) -> None:
        """Never waits: work that is under way, or comes later, disconnects as it ends."""
        if not self.is_closed:
            self.is_closed = True
            _spare_threads.append(self._thread)
        self._disconnect_if_idle()

    def _connect(self) -> sqlite3.Connection:
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(
            self._path or ":memory:",
            timeout=self._busy_seconds,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            prepare(connection, self._where, self._busy_seconds)
        except BaseException:
            connection.close()
            raise
        self._connection = connection
        return connection

    def _disconnect_if_idle(self) -> None:
        if self._mutex.acquire(blocking=False):
            try:
                self._disconnect()
            finally:
                self._mutex.release()

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def __del__(self) -> None:
        self._disconnect()

    def _explain(self, error: sqlite3.Error | OSError) -> StoreError:
        code = getattr(error, "sqlite_errorcode", 0)
        match code & 0xFF:
            case sqlite3.SQLITE_BUSY:
                trouble = f"stayed locked by another connection for {self._busy_seconds:g} s"
            case sqlite3.SQLITE_FULL:
                trouble = "cannot grow, as the disk is full"
            case sqlite3.SQLITE_IOERR:
                trouble = "cannot be read or written; the disk may be full or failing"
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                message = f"{self._where} is corrupt, or is not a database: {error}"
                return StoreError(message, kind="corrupt_log")
            case _:
                trouble = "cannot be used"
        is_uncertain = code == sqlite3.SQLITE_IOERR_FSYNC
        return StoreError(f"{self._where} {trouble}: {error}", transient=is_uncertain)


@contextlib.contextmanager
def unsynced(db: sqlite3.Connection) -> Iterator[None]:
    """A transaction for what can be worked out again. A power cut may undo it, but only whole."""
    db.execute("PRAGMA synchronous = NORMAL")
    try:
        with db:
            db.execute("BEGIN IMMEDIATE")
            yield
    finally:
        db.execute("PRAGMA synchronous = FULL")


# A child that inherits an open file believes that it holds the parent's locks on it, even through
# a new connection, and loses writes when the parent closes. So no connection crosses a fork.

_databases: WeakSet[Database] = WeakSet()
_paused: list[Database] = []
_fork_mutex = threading.RLock()


def _pause_all() -> None:
    _fork_mutex.acquire()
    for database in list(_databases):
        database._mutex.acquire()
        _paused.append(database)
        if database._path:
            database._disconnect()


def _resume_all() -> None:
    while _paused:
        _paused.pop()._mutex.release()
    _fork_mutex.release()


def _resume_all_in_child() -> None:
    for database in _paused:
        database._mutex = threading.Lock()  # a waiting thread of the parent may have marked it
    _paused.clear()
    global _fork_mutex
    _fork_mutex = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_pause_all, after_in_parent=_resume_all, after_in_child=_resume_all_in_child
    )
