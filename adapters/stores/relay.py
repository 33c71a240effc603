"""Live text between processes, through a board that they all can read.

One thread posts what was published here and fetches what is watched here, so neither a slow board
nor a slow watcher holds up a model call. A publisher holds a lock named after each attempt: text
whose lock is free was left by a process that died, and whoever finds it clears it away.
"""

import atexit
import contextlib
import json
import logging
import os
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol
from weakref import WeakSet

from turnfold.core.values.exchange import Delta, merged

from . import StoreError
from .live import Attempt, LiveText, OnDelta, since_reset, tell
from .rows import check_ids

_TICK_SECONDS = 0.03
_RETRY_SECONDS = 0.5
_IDLE_TICKS = 30  # the next model call should not pay for a new thread

_logger = logging.getLogger("turnfold")


class Chunk(NamedTuple):
    """Pieces of an attempt. One that is posted again, after a failure, may have grown."""

    id: str
    name: str
    basis: int
    start: int  # how many pieces came before
    pieces: str  # JSON, on one line, in ASCII
    end: int  # when posted, how many pieces it brings the attempt to; when fetched, a position


class Board(Protocol):
    """Its methods block, and raise `StoreError`."""

    def post(self, chunks: Sequence[Chunk]) -> None:
        """A chunk at 0 replaces its log's text. A later one is dropped if the first is gone."""

    def fetch(self, known: Mapping[str, Attempt | None]) -> Iterable[Chunk]:
        """These logs' chunks in order, less those before a known attempt's position.

        A known attempt that is still there gives at least one chunk, which may be empty.
        """

    def summary(self, skip: Collection[str]) -> object:
        """A value that changes when an attempt is added to any log but these."""

    def remove(self, ids: Sequence[str]) -> None: ...

    def erase(self, id: str, name: str, basis: int) -> None:
        """Remove the log's text, if it has this name or is no newer than `basis`."""

    def claim(self, name: str) -> None: ...

    def disclaim(self, name: str) -> None: ...

    def is_claimed(self, name: str) -> bool: ...


class Relay(LiveText):
    def __init__(self, board: Board) -> None:
        self._board = board
        super().__init__()
        _relays.add(self)

    def reset_in_child(self) -> None:
        super().reset_in_child()
        self._fetched: dict[str, Attempt] = {}
        self._posted: dict[str, Attempt] = {}  # the thread's own: what we have on the board
        self._ended: dict[str, int] = {}  # the bases up to which logs' text is to be erased
        self._newly_watched: set[str] = set()
        self._summary: object = None  # the board's, when it was last asked about every watched log
        self._thread: threading.Thread | None = None
        self._is_closed = False

    def publish(self, id: str, basis: int, delta: Delta | None) -> None:
        with contextlib.suppress(StoreError, TypeError, RuntimeError), self._mutex:
            check_ids(id)
            super().publish(id, basis, delta)
            if delta is None:
                self._ended[id] = basis
            self._start()

    def watch(self, id: str, on_delta: OnDelta) -> Callable[[], None]:
        with self._mutex:
            self._start()
            if id not in self._subscribers:
                self._fetched.pop(id, None)  # nobody has kept it up to date
                self._newly_watched.add(id)
            return super().watch(id, on_delta)

    def forget(self, ids: Sequence[str]) -> None:
        with self._mutex:
            super().forget(ids)
            for id in ids:
                self._fetched.pop(id, None)
        if ids:
            self._board.remove(ids)

    def close(self) -> None:
        with self._mutex:
            self._published, self._subscribers, self._is_closed = {}, {}, True

    def _current(self, id: str) -> Attempt | None:
        return self._published.get(id) or self._fetched.get(id)

    def _start(self) -> None:
        if self._thread is None:
            thread = threading.Thread(target=self._run, name="turnfold-live", daemon=True)
            thread.start()
            self._thread = thread

    def _run(self) -> None:
        idle_ticks = 0
        while True:
            time.sleep(_TICK_SECONDS)
            try:
                self._exchange()
            except Exception as error:  # this thread serves every log, so it must go on
                _logger.debug("live text is held up: %s", error)
                self._summary = None
                if self._is_closed:  # our locks are gone, so others will clear it
                    self._posted, self._ended = {}, {}
                time.sleep(_RETRY_SECONDS)
            with self._mutex:
                is_busy = self._published or self._posted or self._ended or self._subscribers
                idle_ticks = 0 if is_busy else idle_ticks + 1
                if idle_ticks > (0 if self._is_closed else _IDLE_TICKS):
                    self._thread, self._fetched = None, {}
                    return

    def _exchange(self) -> None:
        summary = self._board.summary(self._posted.keys()) if self._subscribers else None
        with self._mutex:
            published, ended, self._ended = dict(self._published), self._ended, {}
            # While no attempt begins elsewhere, the logs that had none cost nothing.
            is_calm, self._summary = summary == self._summary, summary
            ids = self._newly_watched.union(self._fetched if is_calm else self._subscribers)
            self._newly_watched = set()
            wanted = (id for id in ids if id in self._subscribers and id not in published)
            watched = {id: self._fetched.get(id) for id in wanted}
        self._withdraw(published, ended)
        self._post(published)
        self._receive(watched, self._board.fetch(watched) if watched else ())

    def _withdraw(self, published: Mapping[str, Attempt], ended: dict[str, int]) -> None:
        for id, attempt in list(self._posted.items()):
            if attempt is not published.get(id):
                self._board.erase(id, attempt.name, ended.pop(id, -1))
                self._board.disclaim(attempt.name)
                del self._posted[id]
        for id in ended.keys() - published.keys():  # a dead publisher may have left some
            self._board.erase(id, "", ended[id])

    def _post(self, published: Mapping[str, Attempt]) -> None:
        chunks = []
        for id, attempt in published.items():
            if id not in self._posted:
                attempt.name = os.urandom(16).hex()
                self._board.claim(attempt.name)
                self._posted[id] = attempt
            if news := attempt.deltas[(start := attempt.position) :]:
                pieces = json.dumps([(delta.type, delta.text) for delta in news])
                chunks.append(
                    Chunk(id, attempt.name, attempt.basis, start, pieces, start + len(news))
                )
        if chunks:
            self._board.post(chunks)
        for chunk in chunks:
            published[chunk.id].position = chunk.end

    def _receive(self, watched: Mapping[str, Attempt | None], chunks: Iterable[Chunk]) -> None:
        by_id: dict[str, list[Chunk]] = {}
        for chunk in chunks:
            by_id.setdefault(chunk.id, []).append(chunk)
        fetched = {}
        for id, (*_, last) in by_id.items():
            if (known := watched[id]) and known.name == last.name:
                fetched[id] = known
            elif self._board.is_claimed(last.name):
                fetched[id] = Attempt(last.basis, last.name)
            else:
                self._board.erase(id, last.name, -1)
        with self._mutex:
            # Skip a log that was published, deleted or watched afresh while we fetched.
            fetched = {id: it for id, it in fetched.items() if self._current(id) is watched[id]}
            self._fetched = fetched
            for id, attempt in list(fetched.items()):
                tell(self._subscribers.get(id, ()), attempt.basis, _extend(attempt, by_id[id]))


def _extend(attempt: Attempt, chunks: Sequence[Chunk]) -> list[Delta]:
    """Add the pieces that come next, and give them as a subscriber should get them."""
    seen = len(attempt.deltas)
    for chunk in chunks:
        if chunk.name == attempt.name and chunk.start <= len(attempt.deltas):
            with contextlib.suppress(ValueError, TypeError):  # damaged: the log will have it all
                pieces = list(json.loads(chunk.pieces))[len(attempt.deltas) - chunk.start :]
                attempt.deltas += [Delta(type, str(text)) for type, text in pieces]
            attempt.position = chunk.end
    return merged(attempt.deltas[seen:] if seen else since_reset(attempt.deltas))


_relays: WeakSet[Relay] = WeakSet()


@atexit.register
def _leave_nothing_behind() -> None:
    for relay in list(_relays):
        relay.close()
        if thread := relay._thread:
            thread.join(1)
