"""From a path or URL to a store, and sharing that store within a process."""

import os
import re
import threading
from collections.abc import Callable
from pathlib import Path

from . import Store, StoreError
from .forks import reset_after_fork
from .in_memory import MemoryStore

Location = str | os.PathLike[str] | None


def open_store(location: Location) -> Store:
    """A store in memory (None), in a SQLite file (a path) or in PostgreSQL (a URL).

    It connects on first use. Raises `StoreError` if `location` can name no store.
    """
    if location is None:
        return MemoryStore()
    place = resolve(location)
    if isinstance(place, Path):
        from .sqlite import SqliteStore

        return SqliteStore(place)
    try:
        from .postgres import PostgresStore
    except ImportError as error:
        advice = "pip install 'turnfold[postgres]'"
        raise StoreError(f"a PostgreSQL store needs `{advice}`: {error}") from error
    return PostgresStore(place)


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
        self._shared: dict[Path | str, tuple[Store, set[object]]] = {}
        self.reset_in_child()
        reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._mutex = threading.RLock()  # a finalizer may release while its thread is in here

    def take(self, place: Path | str) -> tuple[Store, Callable[[], None]]:
        token = object()
        with self._mutex:
            entry = self._shared.get(place) or (open_store(place), set())
            store, holders = entry
            holders.add(token)
            self._shared[place] = entry

        def release() -> None:
            with self._mutex:
                if token not in holders:
                    return
                holders.remove(token)
                if holders:
                    return
                self._shared.pop(place, None)
            store.close()

        return store, release


_leases = _Leases()


def lease(location: Location | Store) -> tuple[Store, Callable[[], None]]:
    """The process's one store for this place, and how to let go of it.

    The last to let go closes it. Letting go twice is harmless, and so is doing it in a finalizer.
    A store object stays its owner's to close.
    """
    if location is None:
        return MemoryStore(), lambda: None
    if not isinstance(location, str | os.PathLike) and isinstance(location, Store):
        return location, lambda: None
    return _leases.take(resolve(location))
