"""Who wants to hear that a log has grown."""

import threading
from collections.abc import Callable

Wake = Callable[[int], None]


class Watchers:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_id: dict[str, tuple[Wake, ...]] = {}

    def add(self, id: str, wake: Wake) -> Callable[[], None]:
        with self._lock:
            self._by_id[id] = (*self._by_id.get(id, ()), wake)

        def remove() -> None:
            with self._lock:
                if rest := tuple(each for each in self._by_id.pop(id, ()) if each is not wake):
                    self._by_id[id] = rest

        return remove

    def ids(self) -> list[str]:
        with self._lock:
            return list(self._by_id)

    def wake(self, id: str, length: int) -> None:
        with self._lock:
            watching = self._by_id.get(id, ())
        for wake in watching:
            wake(length)
