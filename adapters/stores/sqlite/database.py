"""One SQLite connection, used by one thread at a time, with its errors put in plain words."""

import asyncio
import contextlib
import logging
import os
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakSet

from ...threads import Threads
from .. import StoreError
from ..tables import Sql, computing
from .queries import SqliteSql
from .schema import VERSION, WAL_BYTES, prepare

T = TypeVar("T")

BUSY_SECONDS = 10.0
_ERASE_WAITS = (0.02, 0.05, 0.1, 0.2)  # seconds between the tries that a deletion waits for
_LATER_WAIT = 0.5
_COMMIT_BYTES = 12_000  # of the pages that any commit writes
_MOST_VACUUMED_BYTES = 128 * 2**20  # a few seconds' work, which other writers will wait out

# A server may open and close a store for each request; the next store takes over the thread.
_spare_threads: deque[Threads] = deque(maxlen=16)


class SqliteDatabase:
    """In a file, or in memory if `path` is None. It connects on first use."""

    def __init__(self, path: Path | None, busy_seconds: float = BUSY_SECONDS) -> None:
        self._path, self._busy_seconds = path, busy_seconds
        self._where = f"the SQLite store {path or 'in memory'}"
        self._connection: sqlite3.Connection | None = None
        self._mutex = threading.Lock()
        self._file = self._wal = ""  # known once it is connected
        self._written = WAL_BYTES  # roughly, since we last looked at the size of the WAL
        self._eraser: threading.Thread | None = None
        self._has_traces = self._must_be_thorough = False  # see `erase_traces`
        self.is_closed = False
        try:
            self._thread = _spare_threads.pop()
        except IndexError:
            self._thread = Threads("turnfold-sqlite", limit=1)
        with _fork_mutex:
            _databases.add(self)

    def queue(self, function: Callable[..., T], *args: Any) -> "asyncio.Future[T]":
        """On the database's thread, after all that was asked before."""
        return self._thread.run(function, *args)

    def read(self, work: Callable[[SqliteSql], T]) -> "asyncio.Future[T]":
        return self._thread.run(self.call, work)

    def write(
        self, work: Callable[[Sql], T], *, size: int | None = 0, is_cache: bool = False
    ) -> "asyncio.Future[T]":
        return self._thread.run(self.transact, work, WAL_BYTES if size is None else size, is_cache)

    def compute(self, work: Callable[[], T]) -> "asyncio.Future[T]":
        return computing.run(work)

    def call(self, work: Callable[[SqliteSql], T]) -> T:
        try:
            with self._mutex:
                return work(SqliteSql(self._connection or self._connect()))
        except (sqlite3.Error, OSError) as error:
            raise self._explain(error) from error
        finally:
            if self.is_closed:
                self._disconnect_if_idle()

    def transact(self, work: Callable[[Sql], T], size: int = 0, is_cache: bool = False) -> T:
        """`write`, on this thread."""

        def transaction(sql: SqliteSql) -> T:
            db = sql.connection
            if self._written > WAL_BYTES // 8:
                self._written = 0
                if self._wal_size() > WAL_BYTES:
                    self._checkpoint(db)
            self._written += size + _COMMIT_BYTES
            if is_cache:
                db.execute("PRAGMA synchronous = NORMAL")
            try:
                with db:
                    db.execute("BEGIN IMMEDIATE")
                    return work(sql)
            finally:
                if is_cache:
                    db.execute("PRAGMA synchronous = FULL")

        return self.call(transaction)

    def _wal_size(self) -> int:
        try:
            return os.stat(self._wal).st_size if self._wal else 0
        except FileNotFoundError:
            return 0

    def _checkpoint(self, db: sqlite3.Connection) -> bool:
        """Copy the WAL into the file. False if a reader still needs some of it.

        Before 3.51.3, SQLite can lose writes if a checkpoint starts just as another connection
        commits (sqlite.org/wal.html, "The WAL-Reset Bug"). So none starts by itself, and `db` shuts
        all writers out while a second connection makes this one.
        """
        with db, contextlib.closing(sqlite3.connect(self._file, self._busy_seconds)) as second:
            db.execute("BEGIN IMMEDIATE")
            second.execute("PRAGMA fullfsync = ON")
            [(is_busy, pages, copied)] = second.execute("PRAGMA wal_checkpoint(PASSIVE)")
        return not is_busy and copied == pages

    async def erase_traces(self, *, thoroughly: bool) -> None:
        """After rows were deleted or rewritten, which `secure_delete` has zeroed where they were.

        Older copies remain in two places. One is the WAL. The other is the unused middle of a page,
        which SQLite does not clear when it moves rows to a neighbour; no SQL reaches that but
        `VACUUM`. As it keeps every writer waiting, it is left for `close`, unless `thoroughly`.
        """
        self._has_traces = True
        if thoroughly:
            self._must_be_thorough = True
            await self.read(self._vacuum_if_small)
        await self._clear_wal()

    def _vacuum_if_small(self, sql: SqliteSql) -> None:
        [(size,)] = sql("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        if size <= _MOST_VACUUMED_BYTES:
            self._vacuum(sql)

    def _vacuum(self, sql: SqliteSql) -> None:
        with contextlib.suppress(sqlite3.Error):  # what was asked for is done; `close` will warn
            sql("VACUUM")
            self._has_traces = self._must_be_thorough = False

    def _erase_last_traces(self, sql: SqliteSql) -> None:
        """A large file takes longer than others would wait, so it must be open nowhere else."""
        with contextlib.suppress(sqlite3.Error, OSError):
            self._vacuum_if_small(sql)
            if not self._has_traces:
                self._erase_wal(sql)
            elif self._must_be_thorough:
                sql("PRAGMA busy_timeout = 0").fetchall()
                sql("PRAGMA locking_mode = EXCLUSIVE").fetchall()
                self._vacuum(sql)
        if self._has_traces:
            why = "%s may hold copies of erased text in its unused space: run VACUUM on it"
            logging.getLogger("turnfold").warning(why, self._where)
        self._has_traces = self._must_be_thorough = False

    async def _clear_wal(self) -> None:
        """While a reader needs its old pages, a thread goes on trying."""
        for seconds in _ERASE_WAITS:
            if await self.read(self._erase_wal):
                return
            await asyncio.sleep(seconds)
        if not (self._eraser and self._eraser.is_alive()):
            self._eraser = threading.Thread(target=self._erase_later, name="turnfold-erase")
            self._eraser.daemon = True
            self._eraser.start()

    def _erase_later(self) -> None:
        with contextlib.suppress(StoreError):  # the last connection to close removes the WAL
            while not (self.is_closed or self.call(self._erase_wal)):
                time.sleep(_LATER_WAIT)

    def _erase_wal(self, sql: SqliteSql) -> bool:
        """After a whole checkpoint, the next write starts the WAL again, and cuts it to size."""
        if self._checkpoint(db := sql.connection):
            db.execute("PRAGMA journal_size_limit = 0").fetchall()
            try:
                db.execute(f"PRAGMA user_version = {VERSION}")
            finally:
                db.execute(f"PRAGMA journal_size_limit = {WAL_BYTES}").fetchall()
        [(page_size,)] = db.execute("PRAGMA page_size")
        return bool(self._wal_size() < 2 * page_size)

    def close(self) -> None:
        """It waits for no other thread: work that is under way disconnects as it ends."""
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
        if self._path:
            self._file = os.path.realpath(self._path)
            self._wal = f"{self._file}-wal"
        return connection

    def _disconnect_if_idle(self) -> None:
        if self._mutex.acquire(blocking=False):
            try:
                if self._has_traces and self._connection:
                    self._erase_last_traces(SqliteSql(self._connection))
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
def current_or_copy(path: Path) -> Iterator[Path]:
    """The file if opening it will not migrate it, or else a copy that lasts meanwhile."""
    import tempfile

    with tempfile.TemporaryDirectory(prefix="turnfold-") as folder:
        try:
            with contextlib.closing(sqlite3.connect(path, BUSY_SECONDS)) as db:
                if 0 < db.execute("PRAGMA user_version").fetchone()[0] < VERSION:
                    path = Path(folder, path.name)
                    with contextlib.closing(sqlite3.connect(path)) as copy:
                        db.backup(copy)
        except sqlite3.Error as error:
            raise StoreError(f"the SQLite store {path} cannot be read: {error}") from error
        yield path


# A child that inherits an open file believes that it holds the parent's locks on it, even through
# a new connection, and loses writes when the parent closes. So no connection crosses a fork.

_databases: WeakSet[SqliteDatabase] = WeakSet()
_paused: list[SqliteDatabase] = []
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
