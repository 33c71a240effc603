"""Connections to PostgreSQL.

Connections block, on daemon threads, so they serve any event loop. Every statement commits on
its own: a process that freezes can never leave a transaction open for others to wait on.
"""

import asyncio
import contextlib
import os
import selectors
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar
from weakref import WeakSet

import psycopg

from ...threads import Threads
from .. import StoreError
from ..forks import reset_after_fork
from ..rows import fingerprint
from .address import Address
from .deadlines import deadline
from .errors import Outdated, Unreached, explain, explain_refusal, shared_sessions
from .outages import ride_out
from .schema import VERSION, migrate, prepare

T = TypeVar("T")
Connection = psycopg.Connection[Any]

POOL_SIZE = 6
BULK_SECONDS = 300  # more time for a migration or a deletion, whose size we cannot know
_SILENCE_SECONDS = 5

# A plan is kept, so one that scans a table while it is small would still do so when it is large.
_SETTINGS = """
SET lock_timeout = '10s'; SET default_transaction_isolation = 'read committed';
SET enable_seqscan = off; SET jit = off
"""
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Server:
    def __init__(self, address: Address) -> None:
        self.address = address
        self.namespace = ""  # keeps stores in one database apart; known once connected
        self.is_closed = False
        self._has_own_sessions = False
        self._silent_until = 0.0
        self._threads = Threads("turnfold-postgres", limit=POOL_SIZE)
        self._idle: deque[Connection] = deque()
        self._all: WeakSet[Connection] = WeakSet()
        reset_after_fork(self)

    def reset_in_child(self) -> None:
        """Drop the inherited sockets in silence: a goodbye would end the parent's sessions."""
        self._idle.clear()
        with open(os.devnull, "wb") as nowhere:
            for connection in list(self._all):
                with contextlib.suppress(psycopg.Error):
                    os.dup2(nowhere.fileno(), connection.fileno(), inheritable=False)
                connection.close()

    def run(self, work: Callable[[Connection], T], extra_seconds: float = 0) -> "asyncio.Future[T]":
        """`work(connection)` on one of the pool's threads."""
        return self._threads.run(self.patiently, self.call, work, extra_seconds)

    def query(self, sql: str, values: Mapping[str, object]) -> "asyncio.Future[list[Any]]":
        return self.read(lambda connection: connection.execute(sql, values).fetchall())

    def read(self, work: Callable[[Connection], T]) -> "asyncio.Future[T]":
        """Like `run`, for work that may safely be done twice."""
        return self._threads.run(lambda: self.patiently(self.call, work, repeatable=True))

    def patiently(self, attempt: Callable[..., T], *args: Any, repeatable: bool = False) -> T:
        return ride_out(
            self.address.server,
            lambda: attempt(*args),
            lambda had_no_effect: (had_no_effect or repeatable) and not self.is_closed,
        )

    def call(self, work: Callable[[Connection], T], extra_seconds: float = 0) -> T:
        """`work(connection)` on this thread, once."""
        connection = self._take_idle() or self.connect()
        try:
            with self.using(connection, extra_seconds):
                return work(connection)
        finally:
            self._idle.append(connection)
            if self.is_closed:
                self.close()

    def _take_idle(self) -> Connection | None:
        with contextlib.suppress(IndexError):
            while not is_alive(connection := self._idle.pop()):
                connection.close()
            return connection
        return None

    def connect(self) -> Connection:
        try:
            with contextlib.ExitStack() as on_failure:
                connection = on_failure.enter_context(contextlib.closing(self._open()))
                self._prepare(connection)
                on_failure.pop_all()
        except StoreError as error:
            raise Unreached(str(error), kind=error.kind, transient=error.transient) from None
        return connection

    def _open(self) -> Connection:
        if time.monotonic() < self._silent_until:  # or each caller in the queue would wait in turn
            raise StoreError(
                f"cannot connect to {self.address}: it gives no answer", transient=True
            )
        try:
            connection = psycopg.connect(**self.address.parameters, autocommit=True)
        except (psycopg.Error, UnicodeError) as error:
            if isinstance(error, psycopg.errors.ConnectionTimeout):
                self._silent_until = time.monotonic() + _SILENCE_SECONDS
            raise explain_refusal(self.address, error) from None
        self._all.add(connection)
        return connection

    def _prepare(self, connection: Connection) -> None:
        if not self._has_own_sessions:
            self._check_sessions(connection)
        with self.using(connection):
            connection.execute(_SETTINGS)
            schema, version = prepare(connection, str(self.address))
        if version < VERSION:
            with self.using(connection, BULK_SECONDS):
                migrate(connection)
        self.namespace = f"turnfold_{fingerprint(schema):x}"

    def _check_sessions(self, first: Connection) -> None:
        """Refuse a pooler that shares sessions, before a setting or a lock is left in one."""
        if self._session(first) != first.info.backend_pid:  # a pooler makes that number up
            with contextlib.closing(self._open()) as second:
                seen = [(each, self._session(each)) for each in (first, first, second, second) * 2]
            if len(set(seen)) != 2 or len({session for _, session in seen}) != 2:
                raise shared_sessions(self.address)
        self._has_own_sessions = True

    def _session(self, connection: Connection) -> int:
        with self.using(connection):
            [(process,)] = connection.execute("SELECT pg_backend_pid()", prepare=False)
        return int(process)

    @contextlib.contextmanager
    def using(self, connection: Connection, extra_seconds: float = 0) -> Iterator[None]:
        """Give the connection's work a deadline, and put its errors in plain words."""
        seconds = self.address.reply_seconds + extra_seconds
        try:
            with deadline(connection.fileno(), seconds):
                yield
        except TimeoutError:
            error = StoreError(f"{self.address} gave no answer in {seconds:.0f} s", transient=True)
        except OSError as cause:
            raise StoreError(f"{self.address} failed: {cause}") from None
        except psycopg.Error as cause:
            if not isinstance(error := explain(self.address, cause), Outdated):
                raise error from None
        else:
            return
        connection.close()
        self._drop_idle()  # they lead to the same place
        raise error

    def close(self) -> None:
        """Never waits: work that is under way, or comes later, disconnects as it ends."""
        self.is_closed = True
        self._drop_idle()

    def _drop_idle(self) -> None:
        while connection := self._take_idle():
            connection.close()


def is_alive(connection: Connection) -> bool:
    """An idle connection has nothing to read, unless the server has said goodbye."""
    if connection.closed:
        return False
    with _Selector() as selector:
        selector.register(connection.fileno(), selectors.EVENT_READ)
        return not selector.select(0)
