"""Who wants to hear that a log has grown."""

import threading
from collections.abc import Callable
from functools import partial

from .forks import reset_after_fork

Wake = Callable[[int], None]

_LINGER_SECONDS = 5  # each send watches briefly, and should not pay for a new thread


class Watchers:
    """`look`, if given, finds other processes' appends.

    It is called again and again on one thread while anyone watches, and sets its own pace.
    `rest` is called on that thread as it ends.
    """

    def __init__(
        self, look: Callable[[], None] | None = None, rest: Callable[[], None] = lambda: None
    ) -> None:
        self._look, self._rest = look, rest
        self.reset_in_child()
        reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._changed = threading.Condition()  # reentrant, since finalizers stop watches
        self._by_id: dict[str, tuple[Wake, ...]] = {}
        self._new: set[str] = set()
        self._is_looking = self._is_closed = False

    def add(self, id: str, wake: Wake) -> Callable[[], None]:
        watch = partial(wake)  # its own identity, though `wake` may be given twice

        def remove() -> None:
            with self._changed:
                if rest := tuple(each for each in self._by_id.pop(id, ()) if each is not watch):
                    self._by_id[id] = rest
                else:
                    self._new.discard(id)

        with self._changed:
            self._by_id[id] = (*self._by_id.get(id, ()), watch)
            self._new.add(id)
            if self._look and not self._is_looking:
                threading.Thread(
                    target=self._keep_looking, name="turnfold-watch", daemon=True
                ).start()
                self._is_looking = True
            self._changed.notify()
        return remove

    @property
    def is_empty(self) -> bool:
        return not self._by_id

    def take_ids(self, *, only_new: bool) -> list[str]:
        """The logs to check: all that are watched, or those with a new watcher since last time."""
        with self._changed:
            new, self._new = self._new, set()
            return list(new if only_new else self._by_id)

    def wake(self, id: str, length: int) -> None:
        for wake in self._by_id.get(id, ()):
            try:
                wake(length)
            except RuntimeError:  # its event loop has closed
                continue

    def close(self) -> None:
        with self._changed:
            self._by_id, self._is_closed = {}, True
            self._changed.notify()

    def _keep_looking(self) -> None:
        assert self._look
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._by_id or self._is_closed, _LINGER_SECONDS)
                if not self._by_id:
                    self._is_looking = False
                    return self._rest()
            self._look()
