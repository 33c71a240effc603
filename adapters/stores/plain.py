"""A store of the user's own that is only a `Store`, given the methods that the engine calls."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

from turnfold.core.values.exchange import Delta

from . import Snapshot, Store


class PlainStore:
    """It keeps no snapshot, and shows no live text. Whatever needs an index must refuse it."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    async def save_snapshot(
        self, id: str, snapshot: Snapshot, entries: Mapping[str, str], *, base: int
    ) -> bool:
        return False

    async def load_snapshot(self, id: str) -> None:
        return None

    async def look_up(self, id: str, names: Sequence[str], *, release: str, base: int) -> None:
        return None

    def publish(self, id: str, basis: int, delta: Delta | None) -> None:
        pass

    def watch_live(self, id: str, on_delta: Callable[[int, Delta], None]) -> Callable[[], None]:
        return lambda: None


# By the store's `id`, which stays its own as long as the wrapper holds it.
_wrappers: WeakValueDictionary[int, PlainStore] = WeakValueDictionary()


def wrapped(store: Store) -> PlainStore:
    """The same for all who have this store open."""
    return _wrappers.setdefault(id(store), PlainStore(store))


def is_plain(store: object) -> bool:
    return isinstance(store, PlainStore)
