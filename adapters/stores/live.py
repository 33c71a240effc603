"""Live text: the pieces of replies in flight, for whoever watches in this process."""

import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby

from turnfold.core.values.exchange import Delta

from .forks import reset_after_fork

OnDelta = Callable[[int, Delta], None]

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


def merged(deltas: Iterable[Delta]) -> list[Delta]:
    runs = groupby(deltas, lambda delta: delta.type)
    return [Delta(type, "".join(delta.text for delta in run)) for type, run in runs]
