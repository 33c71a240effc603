"""Connections to PostgreSQL, and its errors in plain words.

Connections block, on daemon threads, so they serve any event loop. Every statement commits on
its own: a process that freezes can never leave a transaction open for others to wait on.
"""

import asyncio
import contextlib
import os
import re
import selectors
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
from .schema import prepare

T = TypeVar("T")
Connection = psycopg.Connection[Any]

POOL_SIZE = 6

_SETTINGS = "SET lock_timeout = '10s'; SET default_transaction_isolation = 'read committed'"
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)

# libpq gives no code for a failure to connect, only words.
_REFUSED = "FATAL|password|certificate|invalid .*value|does not support SSL"
_BRIEFLY = "the database system is|too many|connection slots|terminating connection"
# Lost connections, too many of them, shutdowns, deadlocks, and a standby not yet promoted.
_PASSING_STATES = ("08", "53300", "57P", "40", "25006")


class Server:
    def __init__(self, address: Address) -> None:
        self.address = address
        self.namespace = ""  # keeps stores in one database apart; known once connected
        self.is_closed = False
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

    def run(self, work: Callable[[Connection], T]) -> "asyncio.Future[T]":
        """`work(connection)` on one of the pool's threads."""
        return self._threads.run(self._call, work)

    def query(self, sql: str, values: Mapping[str, object]) -> "asyncio.Future[list[Any]]":
        return self.run(lambda connection: connection.execute(sql, values).fetchall())

    def _call(self, work: Callable[[Connection], T]) -> T:
        connection = self._take_idle() or self.connect()
        try:
            with self.explaining():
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
            connection = psycopg.connect(**self.address.parameters, autocommit=True)
        except (psycopg.Error, UnicodeError) as error:
            cause = " ".join(str(error).split())
            is_away = isinstance(error, psycopg.OperationalError) and bool(
                re.search(_BRIEFLY, cause) or not re.search(_REFUSED, cause)
            )
            message = f"cannot connect to {self.address}: {cause}"
            raise StoreError(message, transient=is_away) from None
        self._all.add(connection)
        try:
            with self.explaining():
                connection.execute(_SETTINGS)
                schema = prepare(connection, str(self.address))
        except BaseException:
            connection.close()
            raise
        self.namespace = f"turnfold_{fingerprint(schema):x}"
        return connection

    @contextlib.contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            if error.sqlstate:
                is_passing = error.sqlstate.startswith(_PASSING_STATES)
            else:
                is_passing = isinstance(error, psycopg.OperationalError)
            # The primary message only: the details quote users' text.
            cause = error.diag.message_primary or " ".join(str(error).split())
            raise StoreError(f"{self.address} failed: {cause}", transient=is_passing) from None

    def close(self) -> None:
        """Never waits: work that is under way, or comes later, disconnects as it ends."""
        self.is_closed = True
        while connection := self._take_idle():
            connection.close()


def is_alive(connection: Connection) -> bool:
    """An idle connection has nothing to read, unless the server has said goodbye."""
    if connection.closed:
        return False
    with _Selector() as selector:
        selector.register(connection.fileno(), selectors.EVENT_READ)
        return not selector.select(0)
