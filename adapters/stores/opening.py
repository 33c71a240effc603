"""From a path or URL to a store, and sharing that store within a process."""

import atexit
import contextlib
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

from ..threads import reset_after_fork
from . import IndexedStore, Store, StoreError
from .base import BaseStore
from .in_memory import MemoryStore
from .plain import PlainStore, wrapped

Location = str | os.PathLike[str] | None

_LINGER_SECONDS = 30
_MAX_LINGERING = 4


def open_store(location: Location) -> IndexedStore:
    """A store in memory (None), in a SQLite file (a path) or in PostgreSQL (a URL).

    It connects on first use. Raises `StoreError` if `location` can name no store.
    """
    if location is None:
        return MemoryStore()
    place = resolve(location)
    if isinstance(place, Path):
        from .sqlite import SqliteStore

        return SqliteStore(place)
    return _open_postgres(place)


@contextlib.contextmanager
def open_unmigrated(location: str) -> Iterator[IndexedStore]:
    """For reading a store that an earlier release may still be using, and so must not move on.

    An old SQLite store is read through a copy. An old PostgreSQL store is refused.
    """
    with contextlib.ExitStack() as stack:
        if isinstance(place := resolve(location), Path):
            from .sqlite.database import current_or_copy

            store = open_store(stack.enter_context(current_or_copy(place)))
        else:
            store = _open_postgres(place, may_migrate=False)
        yield stack.enter_context(contextlib.closing(store))


def _open_postgres(url: str, *, may_migrate: bool = True) -> IndexedStore:
    try:
        from .postgres import PostgresStore
    except ImportError as error:
        advice = "pip install 'turnfold[postgres]'"
        raise StoreError(f"a PostgreSQL store needs `{advice}`: {error}") from error
    return PostgresStore(url, may_migrate=may_migrate)


def resolve(location: str | os.PathLike[str]) -> Path | str:
    """An absolute path, or a PostgreSQL URL. A near miss may hold a password, so is not shown."""
    if not isinstance(location, str | os.PathLike):
        raise TypeError(f"a store is None, a path, a URL or a Store, not {type(location).__name__}")
    text = os.fspath(location)
    if text.startswith(("postgresql://", "postgres://")):
        return text
    if re.match(r"\s*([\w+.-]{2,}:/|postgres(ql)?:|(host|dbname|user|password)\s*=)", text):
        raise StoreError("a store is a file's path, or a URL that starts with postgresql://")
    if text.strip() in ("", ":memory:") or "\0" in text:
        raise StoreError(f"{text!r} is no file's path; for a store in memory, give None")
    return Path(os.path.expanduser(text)).absolute()


class _Leases:
    def __init__(self) -> None:
        self._shared: dict[Path | str, tuple[IndexedStore, set[object]]] = {}
        self._lingering: dict[Path | str, float] = {}  # until when; the soonest first
        self.reset_in_child()
        reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._mutex = threading.RLock()  # a finalizer may release while its thread is in here
        self._is_reaping = False

    def take(self, place: Path | str) -> tuple[IndexedStore, Callable[[], None]]:
        token = object()
        with self._mutex:
            entry = self._shared.get(place) or (open_store(place), set())
            store, holders = entry
            holders.add(token)
            self._shared[place] = entry
            self._lingering.pop(place, None)

        def release() -> None:
            with self._mutex:
                if token not in holders:
                    return
                holders.remove(token)
                if holders:
                    return
                # Not a SQLite file: once closed, it is its owner's to copy, replace or remove.
                if rest := getattr(store, "rest", None):
                    rest()
                    self._linger(place)
                    return
                self._shared.pop(place, None)
            store.close()

        return store, release

    def _linger(self, place: Path | str) -> None:
        self._lingering[place] = time.monotonic() + _LINGER_SECONDS
        self.close_lingering(sparing=_MAX_LINGERING)
        if not self._is_reaping:
            with contextlib.suppress(RuntimeError):  # the interpreter is exiting
                threading.Thread(target=self._reap, name="turnfold-linger", daemon=True).start()
                self._is_reaping = True

    def _reap(self) -> None:
        while True:
            time.sleep(1)
            with self._mutex:
                now = time.monotonic()
                self.close_lingering(sum(until > now for until in [*self._lingering.values()]))
                if not self._lingering:
                    self._is_reaping = False
                    return

    def close_lingering(self, sparing: int = 0) -> None:
        """Close the stores that nobody holds, except for the latest few."""
        with self._mutex:
            while len(self._lingering) > sparing:
                del self._lingering[place := next(iter(self._lingering))]
                self._shared.pop(place)[0].close()


_leases = _Leases()
close_lingering = atexit.register(_leases.close_lingering)


def lease(location: Location | Store) -> tuple[IndexedStore, Callable[[], None]]:
    """The process's one store for this place, and how to let go of it.

    The last to let go closes it, though a server's connections wait a while for the next request.
    Letting go twice is harmless, and so is doing it in a finalizer.
    A store object stays its owner's to close, and a plain `Store` comes in a `PlainStore`.
    """
    if location is None:
        return MemoryStore(), lambda: None
    if isinstance(location, BaseStore | PlainStore):  # quicker to ask than a protocol
        return cast(IndexedStore, location), lambda: None
    if isinstance(location, str | os.PathLike) or not isinstance(location, Store):
        return _leases.take(resolve(location))
    indexed = location if isinstance(location, IndexedStore) else wrapped(location)
    return cast(IndexedStore, indexed), lambda: None
