"""One writer's view of a log: the events so far, their state, and how to add more.

Many writers may share a log. An append names the position that it expects. If another writer got
there first, this one catches up and works its change out again from the newer state.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from turnfold.adapters.stores import Store, StoreError
from turnfold.core.values.copying import copy_with
from turnfold.core.values.events import Event
from turnfold.core.values.problem import Problem

from ..errors import LoopError, loop_error
from ..sync.event_loops import Mutex
from .world import current_world

S = TypeVar("S")
T = TypeVar("T")

Change = tuple[S, Event, S]  # before, event, after
Step = Callable[[S, Event], S | str]  # a reducer: the next state, or why there is none

# The waits, in seconds, with which we ride out a store that is briefly away.
_OUTAGE_WAITS = (0.05, 0.1, 0.25, 0.5, 1, 1, 2, 2, 3, 5, 5)


class Draft(Generic[S]):
    """Events that the reducer has accepted, to be appended together or not at all."""

    def __init__(self, journal: "Journal[S]") -> None:
        self._journal = journal
        self._now = journal.world.now_ms()
        self.state = journal.state
        self.epoch = 0
        self.changes: list[Change[S]] = []

    def offer(self, event: Event) -> str | None:
        """Add the event if it can happen now; otherwise say why not."""
        journal = self._journal
        seq = len(journal.events) + len(self.changes) + 1
        id = journal.world.token()
        return self.copy(copy_with(event, seq=seq, id=id, at=self._now, epoch=self.epoch))

    def copy(self, event: Event) -> str | None:
        """`offer` for an event that keeps the stamp it has."""
        after = self._journal.step(self.state, event)
        if isinstance(after, str):
            return after
        self.changes.append((self.state, event, after))
        self.state = after
        return None

    def add(self, events: Sequence[Event] | Problem) -> None:
        """Add all of these, or abandon the draft."""
        if isinstance(events, Problem):
            raise loop_error(events)
        for event in events:
            if (reason := self.offer(event)) is not None:
                raise LoopError("invalid_input", reason)


class Journal(Generic[S]):
    def __init__(self, store: Store, id: str, empty: S, step: Step[S]) -> None:
        self.store, self.id, self.step = store, id, step
        self.world = current_world.get()
        self.state = empty
        self.events: list[Event] = []
        self.is_loaded = False
        self.on_commit: Callable[[list[Change[S]]], None] | None = None  # our own changes only
        self.listeners: list[Callable[[], None]] = []  # any change
        self._mutex = Mutex()
        self._heard = 0  # the greatest length that the store has told us of
        self._appending_to = 0  # news up to here is our own, or will come as a conflict
        self._watchers = 0
        self._watch = contextlib.ExitStack()  # empty between watches, or we would be a cycle
        self._catching_up: asyncio.Task[None] | None = None

    async def commit(self, write: Callable[[Draft[S]], T], *, fresh: bool = False) -> T:
        """Append what `write` drafts. It may be called again, so it must have no effects.

        A `write` that may draft nothing needs a `fresh` state, as no conflict would correct it.
        """
        async with self._mutex:
            if fresh:
                await self._catch_up()
            while True:
                draft = Draft(self)
                result = write(draft)
                if not draft.changes or await self._append(draft):
                    break
        if draft.changes and self.on_commit is not None:
            self.on_commit(draft.changes)
        return result

    async def catch_up(self) -> None:
        async with self._mutex:
            await self._catch_up()

    async def _append(self, draft: Draft[S]) -> bool:
        events = [event for _, event, _ in draft.changes]
        position = len(self.events)
        self._appending_to = events[-1].seq
        try:
            if await self.patiently(self.store.append, self.id, events):
                self._adopt(events, draft.state)
                return True
            self._appending_to = 0
            await self._catch_up()
        except (asyncio.CancelledError, StoreError):  # a watcher must not miss what was stored
            self._heard = max(self._heard, events[-1].seq)
            self._follow()
            raise
        finally:
            self._appending_to = 0
        if len(self.events) == position:
            raise StoreError(f"the store refuses to extend the log {self.id!r}")
        # If an earlier try got through and only its answer was lost, the rival is ourselves.
        # Compare the last event, as a fork's first ones are copies.
        return self.events[position + len(events) - 1 :][:1] == events[-1:]

    async def _catch_up(self) -> None:
        known = self.events[-1:]  # read one event again, to notice a log that was deleted
        read = await self.patiently(self.store.read, self.id, len(self.events) - len(known))
        if known and not (read and read[0].id == known[0].id):
            raise StoreError(f"the log {self.id!r} has been deleted")
        self.absorb(read)

    def absorb(self, read: Sequence[Event]) -> None:
        """Fold in whichever of these stored events are new to us."""
        state, news = self.state, [event for event in read if event.seq > len(self.events)]
        for event in news:
            after = self.step(state, event)
            if isinstance(after, str):
                where = f"event {event.seq} ({event.type}) of the log {self.id!r}"
                raise StoreError(f"{where} cannot be applied: {after}", kind="corrupt_log")
            state = after
        self.is_loaded = True
        if news:
            self._adopt(news, state)

    def _adopt(self, events: Sequence[Event], state: S) -> None:
        self.events.extend(events)
        self.state, self.is_loaded = state, True
        self.notify()

    async def patiently(self, operation: Callable[..., Awaitable[T]], *args: Any) -> T:
        """Ride out a brief outage. A store that has never answered is reported at once."""
        for seconds in _OUTAGE_WAITS if self.is_loaded else ():
            try:
                return await operation(*args)
            except StoreError as error:
                if not error.transient:
                    raise
            await asyncio.sleep(seconds)
        return await operation(*args)

    def notify(self) -> None:
        for listener in self.listeners:
            listener()

    async def changed(self, timeout: float | None) -> None:
        """Wait for the next change, or for `timeout` seconds."""
        change = asyncio.Event()
        self.listeners.append(change.set)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await change.wait()
        finally:
            self.listeners.remove(change.set)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Keep up with other writers meanwhile."""
        loop = asyncio.get_running_loop()

        def wake(length: int) -> None:  # on any thread
            self._heard = max(self._heard, length)
            if length > max(len(self.events), self._appending_to):
                loop.call_soon_threadsafe(self._follow)

        if not self._watchers:
            self._watch.callback(self.store.watch(self.id, wake))
        self._watchers += 1
        try:
            yield
        finally:
            self._watchers -= 1
            if not self._watchers:
                self._watch.close()

    def _follow(self) -> None:
        async def follow() -> None:
            while self._watchers and (heard := self._heard) > len(self.events):
                self._heard = 0
                try:
                    await self.catch_up()
                except StoreError:  # whoever next writes will report it; we just keep trying
                    self._heard = max(self._heard, heard)
                    await asyncio.sleep(1)

        if self._watchers and (self._catching_up is None or self._catching_up.done()):
            self._catching_up = asyncio.create_task(follow())
