"""Who hears what, in this process: that a log has grown, and the text of replies in flight."""

import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from turnfold.core.values.exchange import Delta, merged

from ..threads import reset_after_fork

OnDelta = Callable[[int, Delta], None]
Wake = Callable[[int], None]

_LINGER_SECONDS = 5  # each send watches briefly, and should not pay for a new thread

_logger = logging.getLogger("turnfold")


class Attempt:
    """One model call's text so far."""

    def __init__(self, basis: int, name: str = "") -> None:
        self.basis = basis
        self.deltas: list[Delta] = []
        # For attempts that pass between processes:
        self.name = name  # random, and empty until the attempt is posted
        self.position = 0  # how far it has been posted or fetched


class LiveText:
    """The pieces of replies in flight, for whoever watches in this process."""

    def __init__(self) -> None:
        self.reset_in_child()
        reset_after_fork(self)

    def reset_in_child(self) -> None:
        # Held while subscribers are called, which keeps pieces in order. They may call back in.
        self._mutex = threading.RLock()
        self._published: dict[str, Attempt] = {}
        self._subscribers: dict[str, tuple[OnDelta, ...]] = {}

    def publish(self, id: str, basis: int, delta: Delta | None) -> None:
        with self._mutex:
            if delta is None:
                self._published.pop(id, None)
                return
            attempt = self._published.get(id)
            if attempt is None or attempt.basis != basis:
                attempt = self._published[id] = Attempt(basis)
            attempt.deltas.append(delta)
            tell(self._subscribers.get(id, ()), basis, [delta])

    def watch(self, id: str, on_delta: OnDelta) -> Callable[[], None]:
        subscriber = partial(on_delta)  # its own identity, though `on_delta` may be given twice

        def stop() -> None:
            with self._mutex:
                everyone = self._subscribers.pop(id, ())
                if rest := tuple(each for each in everyone if each is not subscriber):
                    self._subscribers[id] = rest

        with self._mutex:
            self._subscribers[id] = (*self._subscribers.get(id, ()), subscriber)
            if attempt := self._current(id):
                tell([subscriber], attempt.basis, merged(since_reset(attempt.deltas)))
        return stop

    def forget(self, ids: Sequence[str]) -> None:
        """For logs that were deleted or redacted. It may block."""
        with self._mutex:
            for id in ids:
                self._published.pop(id, None)

    def _current(self, id: str) -> Attempt | None:
        return self._published.get(id)


def tell(subscribers: Iterable[OnDelta], basis: int, deltas: Sequence[Delta]) -> None:
    for subscriber in subscribers:
        try:
            for delta in deltas:
                subscriber(basis, delta)
        except RuntimeError:  # its event loop has closed
            continue
        except Exception:
            _logger.exception("a watcher of live text failed")


def since_reset(deltas: Sequence[Delta]) -> Sequence[Delta]:
    resets = [index for index, delta in enumerate(deltas) if delta.type == "reset"]
    return deltas[resets[-1] + 1 :] if resets else deltas


class Watchers:
    """Who wants to hear that a log has grown. `look`, if given, finds others' appends.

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
