"""Connections to PostgreSQL.

Connections block, on daemon threads, so they serve any event loop. An append is one statement, so
a process that freezes leaves nothing open for others to wait on. The server ends any other
transaction whose process falls silent.
"""

import asyncio
import contextlib
import os
import re
import selectors
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from weakref import WeakSet

import psycopg
from psycopg.conninfo import conninfo_to_dict

from ...threads import Threads, reset_after_fork
from .. import StoreError
from ..rows import fingerprint
from .schema import VERSION, find, migrate

POOL_SIZE = 8
LEASE_SECONDS = 15.0
REPLY_SECONDS = 12.0  # a little over the server's wait for a lock

# Without these, a server that vanishes from the network is waited for for hours.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 25_000,
    "target_session_attrs": "read-write",  # in a failover, an address may lead to a standby
    "fallback_application_name": "turnfold",
}

_MALFORMED = (
    "the PostgreSQL URL is malformed, or has an unknown parameter. Its form is "
    "postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any of @ / ? & % percent-encoded"
)


class Address:
    """What a store's URL says. The URL is never repeated, as it may hold a password."""

    def __init__(self, url: str) -> None:
        url, self.lease_seconds = _take(url, "lock_lease", LEASE_SECONDS)
        url, self.reply_seconds = _take(url, "reply_timeout", REPLY_SECONDS)
        url, pool_size = _take(url, "pool_size", POOL_SIZE)
        self.query_connections = max(int(pool_size) - 2, 1)  # one has the locks, and one listens
        given = _parse(url)
        # A pooler refuses `options`, so the one that we document is set once connected.
        found = re.fullmatch(r"\s*-c\s*search_path=([^\s\\]+)\s*", given.get("options", ""))
        self.search_path = found and found[1]
        if found:
            del given["options"]
        self.parameters: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "UTF8"}
        port = f":{given['port']}" if "port" in given else ""
        self.server = tuple(given.get(name) for name in ("host", "hostaddr", "port", "service"))
        self._shown = f"{given.get('host', '')}{port}/{given.get('dbname', '')}"

    def __str__(self) -> str:
        return f"the PostgreSQL store {self._shown}"


def _parse(url: str) -> dict[str, Any]:
    # An unescaped @ or / in a password would turn a piece of it into the host, port or database.
    if re.fullmatch(r"\w+://([^@/\0]*@)?[^@?\0]*(\?[^\0]*)?", url):
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):
            pass  # its message quotes the URL, so it must not even be the context of ours
        else:
            if re.fullmatch(r"[\d,]*", str(given.get("port", ""))):
                return given
    raise StoreError(_MALFORMED)


def _take(url: str, name: str, default: float) -> tuple[str, float]:
    """Take out a parameter of ours, which libpq would refuse."""
    found = re.search(rf"(?<=[?&]){name}=([^&]*)&?", url)
    if not found:
        return url, default
    if not re.fullmatch(r"\d{1,5}(\.\d+)?", found[1]) or float(found[1]) < 1:
        raise StoreError(f"{name} is a number, from 1 to 99999")
    return (url[: found.start()] + url[found.end() :]).rstrip("?&"), float(found[1])


# libpq gives no code for a failure to connect, only words.
_REFUSED = "FATAL|password|certificate|invalid .*value|does not support SSL"
_BRIEFLY = "the database system is|too many|connection slots|terminating connection"
# Lost connections, too many of them, shutdowns, deadlocks, and a standby not yet promoted.
_PASSING_STATES = ("08", "53300", "57P", "40", "25006")
_DAMAGED_STATES = ("XX001", "XX002")
_LOST_PREPARATION_STATES = ("26000", "42P05")
# The server is now a standby, or its tables were dropped: the statement had no effect.
_OUTDATED_STATES = ("25006", "42P01")


class Unreached(StoreError):
    """There was no connection, so nothing has happened."""


class Outdated(StoreError):
    """The connection leads to the wrong place. A new one may not."""


def explain_refusal(address: Address, error: Exception) -> StoreError:
    cause = " ".join(str(error).split())
    is_away = isinstance(error, psycopg.OperationalError) and bool(
        re.search(_BRIEFLY, cause) or not re.search(_REFUSED, cause)
    )
    return StoreError(f"cannot connect to {address}: {cause}", transient=is_away)


def explain(address: Address, error: psycopg.Error) -> StoreError:
    if (state := error.sqlstate) in _LOST_PREPARATION_STATES:
        return shared_sessions(address)
    is_passing = (
        state.startswith(_PASSING_STATES) if state else isinstance(error, psycopg.OperationalError)
    )
    # The primary message only: the details quote users' text.
    cause = error.diag.message_primary or " ".join(str(error).split())
    return (Outdated if state in _OUTDATED_STATES else StoreError)(
        f"{address} failed: {cause}",
        kind="corrupt_log" if state in _DAMAGED_STATES else "store_error",
        transient=is_passing,
    )


def shared_sessions(address: Address) -> StoreError:
    return StoreError(
        f"{address} is behind a pooler that shares sessions between clients, such as PgBouncer in "
        "transaction mode. Locks need a session of their own: use session mode, or connect directly"
    )


_CHECK_SECONDS = 0.5
_IDLE_SECONDS = 5  # the next statement should not pay for a new thread


class _Watchdog:
    """Deadlines for a server that falls silent while its TCP connection stays up.

    Neither `statement_timeout` nor keep-alives notice that, so a thread shuts the socket down.
    """

    def __init__(self) -> None:
        self._deadlines: dict[socket.socket, float] = {}
        self.reset_in_child()
        reset_after_fork(self)

    def reset_in_child(self) -> None:
        while self._deadlines:
            self._deadlines.popitem()[0].close()
        self._mutex = threading.Lock()
        self._is_running = False
        self._used_at = 0.0

    @contextlib.contextmanager
    def deadline(self, descriptor: int, seconds: float) -> Iterator[None]:
        """Raises `TimeoutError` in place of the error that cutting the connection causes."""
        # A copy, since libpq may close its own descriptor, whose number is then used again.
        with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as copy:
            with self._mutex:
                self._used_at = time.monotonic()
                self._deadlines[copy] = self._used_at + seconds
                if not self._is_running:
                    threading.Thread(
                        target=self._run, name="turnfold-deadline", daemon=True
                    ).start()
                    self._is_running = True
            try:
                yield
            except Exception:
                if copy not in self._deadlines:
                    raise TimeoutError from None
                raise
            finally:
                with self._mutex:
                    self._deadlines.pop(copy, None)

    def _run(self) -> None:
        while True:
            time.sleep(_CHECK_SECONDS)
            with self._mutex:
                now = time.monotonic()
                for late in [each for each, at in self._deadlines.items() if at < now]:
                    del self._deadlines[late]
                    with contextlib.suppress(OSError):
                        late.shutdown(socket.SHUT_RDWR)
                if not self._deadlines and now - self._used_at > _IDLE_SECONDS:
                    self._is_running = False
                    return


deadline = _Watchdog().deadline


T = TypeVar("T")

_PATIENCE_SECONDS = 10
_RETRY_SECONDS = 0.2

# The servers that have answered this process, each with when it went away, if it is away. One that
# has never answered may be a wrong address, so it is not waited for. Patience runs from the start
# of the outage, so a caller's own retries do not multiply it.
_away_since: dict[object, float | None] = {}


def ride_out(server: object, attempt: Callable[[], T], may_retry: Callable[[bool], bool]) -> T:
    """Try again through the first seconds of an outage, without repeating what may have happened.

    `may_retry` is told whether the failed attempt surely had no effect.
    """
    is_first = True
    while True:
        started = time.monotonic()
        try:
            result = attempt()
        except StoreError as error:
            if error.transient and server in _away_since:
                since = _away_since[server] = _away_since[server] or started
                is_brief = time.monotonic() - since < _PATIENCE_SECONDS
            else:
                is_brief = is_first and isinstance(error, Outdated)
            if not (is_brief and may_retry(isinstance(error, Outdated | Unreached))):
                raise
        else:
            _away_since[server] = None
            return result
        is_first = False
        time.sleep(_RETRY_SECONDS)


Connection = psycopg.Connection[Any]

BULK_SECONDS = 300  # more time for a migration or a deletion, whose size we cannot know
_SILENCE_SECONDS = 5

# A plan is kept, so one that scans a table while it is small would still do so when it is large.
_SETTINGS = """
SET lock_timeout = '10s'; SET default_transaction_isolation = 'read committed';
SET enable_seqscan = off; SET jit = off
"""
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Server:
    def __init__(self, address: Address, may_migrate: bool) -> None:
        self.address, self._may_migrate = address, may_migrate
        self.namespace = ""  # keeps stores in one database apart; known once connected
        self.is_closed = False
        self._has_own_sessions = False
        self._silent_until = 0.0
        self._threads = Threads("turnfold-postgres", limit=address.query_connections)
        self._idle: deque[Connection] = deque()
        self._all: WeakSet[Connection] = WeakSet()
        self._room = threading.Semaphore(address.query_connections)
        self._checking = threading.Lock()
        reset_after_fork(self)

    def reset_in_child(self) -> None:
        """Drop the inherited sockets in silence: a goodbye would end the parent's sessions."""
        self._idle.clear()
        self._room = threading.Semaphore(self.address.query_connections)
        self._checking = threading.Lock()
        with open(os.devnull, "wb") as nowhere:
            for connection in list(self._all):
                with contextlib.suppress(psycopg.Error):
                    os.dup2(nowhere.fileno(), connection.fileno(), inheritable=False)
                connection.close()

    def run(self, work: Callable[[Connection], T], extra_seconds: float = 0) -> "asyncio.Future[T]":
        """`work(connection)` on one of the pool's threads."""
        return self._threads.run(self.patiently, self.call, work, extra_seconds)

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
        with self._room:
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
        with self._checking:  # or each that connects at the start would open a second
            if not self._has_own_sessions:
                self._check_sessions(connection)
        with self.using(connection):
            if path := self.address.search_path:
                connection.execute("SELECT set_config('search_path', %s, false)", (path,))
            connection.execute(_SETTINGS)
            schema, version = find(connection, str(self.address))
        if version < VERSION and not self._may_migrate:
            raise StoreError(
                f"{self.address} is empty or of an earlier release, and this would change it. Use "
                "a copy of the database, or first run `turnfold list` to upgrade it"
            )
        if version < VERSION:
            with self.using(connection, BULK_SECONDS):
                migrate(connection)
                schema, _ = find(connection, str(self.address))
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
