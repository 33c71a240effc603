"""The log client: append at a position, follow from a position, and hold the lock.

Many writers may share a log. An append names the event that it follows. If another writer got
there first, this one catches up and works its change out again from the newer state.
"""

import asyncio
import contextlib
from builtins import id as identity
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Sequence
from functools import partial
from types import CoroutineType
from typing import Any, Generic, TypeVar

from turnfold.adapters.stores import Batch, IndexedStore, Snapshot, Store, StoreError
from turnfold.adapters.stores.plain import is_plain
from turnfold.core.kinds import CONVERSATION, LogKind, S, kind_of
from turnfold.core.log import snapshots
from turnfold.core.machine import ledger
from turnfold.core.machine.intents import Intent
from turnfold.core.machine.state import State
from turnfold.core.machine.transitions import Impossible
from turnfold.core.values.events import Event, Redacted
from turnfold.core.values.frozen import copy_with
from turnfold.core.values.messages import Blob
from turnfold.core.views.status import status_of

from ..bridge import Mutex, spawn
from ..errors import LoopError, or_raise
from ..logfiles import refuse_if_too_large
from .clock import current_clock

T = TypeVar("T")

Change = tuple[S, Event, S]  # before, event, after

# Seconds. A waiter tries again soon after each change, and then ever less often.
SHORTEST_POLL, LONGEST_POLL = 0.004, 0.1
_OUTAGE_WAITS = (0.05, 0.1, 0.25, 0.5, 1, 1, 2, 2, 3, 5, 5)  # for a store that is briefly away
_FOLD_SLICE = 500  # events, after which other conversations get their turn


async def events_after(store: Store, id: str, seq: int, last_id: str) -> Sequence[Event] | None:
    """None if the log has been deleted. To notice that, it reads the event `last_id` again."""
    if not last_id:
        return await store.read(id, seq)
    events = await store.read(id, seq - 1)
    return events[1:] if events and events[0].id == last_id else None


class LogDeleted(StoreError):
    """The log that this client has read is gone, though another may have its id by now."""


class Draft(Generic[S]):
    """Events that the reducer has accepted, to be appended together or not at all."""

    def __init__(self, log: "Log[S]") -> None:
        self._log = log
        self.now = log.clock.now_ms()
        self.state = log.state
        self.changes: list[Change[S]] = []
        self.on_stored: Callable[[], None] | None = None  # even if its writer has left by then

    def offer(self, event: Event, epoch: int = 0) -> Impossible | None:
        """Add the event, unless it cannot happen now."""
        seq, id = self.state.seq + 1, self._log.clock.token()
        return self.offer_stamped(copy_with(event, seq=seq, id=id, at=self.now, epoch=epoch))

    def offer_stamped(self, event: Event) -> Impossible | None:
        """`offer` for an event that keeps the stamp it has."""
        after = self._log.kind.step(self.state, event)  # the reducer of this kind of log
        if isinstance(after, Impossible):
            return after
        self.changes.append((self.state, event, after))
        self.state = after
        return None

    def add(self, events: Intent) -> None:
        """Add all of these, or abandon the draft."""
        for event in or_raise(events):
            if impossible := self.offer(event):
                raise LoopError("invalid_input", impossible.reason)


Write = Callable[[Draft[S]], Coroutine[Any, Any, T]] | Callable[[Draft[S]], T]


def _holds(news: Sequence[Event], draft: Draft[S]) -> bool:
    """Only the draft's last event tells, as a fork's first ones are copies."""
    _, last, _ = draft.changes[-1]
    return any(event.id == last.id for event in news)


class Log(Generic[S]):
    def __init__(self, store: IndexedStore, id: str, kind: LogKind[S]) -> None:
        self.store, self.id, self.kind = store, id, kind
        self.name = (identity(store), id)  # the same for all in this process that have it open
        self.clock = current_clock.get()
        self.state = kind.empty
        self.events: list[Event] | None = []  # None while they are not kept
        self.is_loaded = False
        self.on_commit: list[Callable[[list[Change[S]]], None]] = []  # our own changes only
        self.before_append: list[Callable[[S, S], Awaitable[None]]] = []  # given both states
        self._listeners: list[Callable[[], None]] = []  # any change
        self._last_id = ""
        self._unconfirmed: list[Draft[S]] = []  # whose appends were cut off, and may yet land
        # A store of the user's own may check only the length, which a reused id can match.
        self._checks_identity = not is_plain(store)
        self._mutex = Mutex()
        self._heard = 0  # the greatest length that the store has told us of
        self._appending_to = 0  # news up to here is our own, or will come as a conflict
        self._watchers = 0
        self._watch = contextlib.ExitStack()  # empty between watches, or we would be a cycle
        self._following: asyncio.Task[None] | None = None

    # Appending.

    async def append(
        self, intent: Callable[[S], Intent], user_id: str | None = None
    ) -> tuple[S, S]:
        """How all but a driver write. Gives the states before and after the intent's events."""

        def write(draft: Draft[S]) -> tuple[S, S]:
            draft.add(self.kind.wrong_user(draft.state, user_id) or ())
            # A deadline that has passed comes first, so that what is late loses to it.
            while expired := self.kind.overdue(draft.state, draft.now):
                draft.add(expired)
            before = draft.state
            events = or_raise(self.kind.admit(before, intent(before)))
            for event in events:
                refuse_if_too_large(event)
            draft.add(events)
            return before, draft.state

        return await self.commit(write, fresh=True)

    async def commit(self, write: Write[S, T], *, fresh: bool = False) -> T:
        """Append what `write` drafts. It may be called again, so it must have no effects.

        It drafts from the state that we have, which a conflict corrects. Nothing corrects an empty
        or refused draft, so with `fresh`, one of those is made again from the latest state.
        """
        async with self._mutex:
            may_be_stale = fresh  # until we have read the log once, for whatever cause
            if not self._checks_identity or (fresh and (self._unconfirmed or not self.is_loaded)):
                await self._catch_up()
                may_be_stale = False
            while True:
                draft = Draft(self)
                try:
                    drafted = write(draft)
                    result: T = await drafted if isinstance(drafted, CoroutineType) else drafted  # type: ignore[assignment]
                except LoopError:
                    if not (may_be_stale and await self._catch_up()):
                        raise
                else:
                    if draft.changes and await self._append(draft):
                        break
                    if not (draft.changes or (may_be_stale and await self._catch_up())):
                        break
                may_be_stale = False
        self._stored(draft)
        return result

    def _stored(self, draft: Draft[S]) -> None:
        if draft.on_stored is not None:
            draft.on_stored()
        for tell in self.on_commit if draft.changes else ():
            tell(draft.changes)

    async def _append(self, draft: Draft[S]) -> bool:
        for prepare in self.before_append:
            await prepare(self.state, draft.state)
        events = [event for _, event, _ in draft.changes]
        batch = Batch(events, follows=self._last_id, status=status_of(draft.state))
        self._appending_to = draft.state.seq
        try:
            if await self.patiently(self.store.append, self.id, batch):
                self._adopt(events, draft.state)
                return True
            self._appending_to = 0
            news = await self._catch_up()
        except (asyncio.CancelledError, StoreError):  # a watcher must not miss what was stored
            self._unconfirmed.append(draft)
            self._heard = max(self._heard, draft.state.seq)
            self._follow()
            raise
        finally:
            self._appending_to = 0
        if not news:
            raise StoreError(f"the store refuses to extend the log {self.id!r}")
        # If an earlier try got through and only its answer was lost, the rival is ourselves.
        return _holds(news, draft)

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

    # Reading.

    async def ask(self, question: Callable[[S], T]) -> T:
        """What a function of the state gives, once all that it needs has been loaded."""
        return question(self.state)

    async def catch_up(self) -> None:
        async with self._mutex:
            await self._catch_up()

    async def read_after(self, seq: int, last_id: str) -> Sequence[Event]:
        news = await self.patiently(events_after, self.store, self.id, seq, last_id)
        if news is None:
            raise LogDeleted(f"the log {self.id!r} has been deleted")
        return news

    async def _catch_up(self) -> Sequence[Event]:
        known = self.state
        news = await self.read_after(known.seq, self._last_id)
        is_rewritten = known.seq and any(isinstance(event, Redacted) for event in news)
        if is_rewritten:  # so all that we hold may have text that is gone from the store
            whole = await self.read_after(0, "")
            state, news = await self._fold(self.kind.empty, whole), whole[known.seq :]
        else:
            state = await self._fold(known, news)
        if self.state.seq != known.seq:  # a getter has read the log meanwhile
            return await self._catch_up()
        if is_rewritten and self.events is not None:
            self.events = list(whole[: known.seq])
        self.is_loaded = True
        if news:
            self._adopt(news, state)
        return news

    async def _fold(self, state: S, events: Sequence[Event]) -> S:
        for count, event in enumerate(events, 1):
            after = self.kind.step(state, event)
            if isinstance(after, Impossible):
                where = f"event {event.seq} ({event.type}) of the log {self.id!r}"
                raise StoreError(f"{where} cannot be applied: {after.reason}", kind="corrupt_log")
            state = after
            if count % _FOLD_SLICE == 0:
                await asyncio.sleep(0)
        return state

    def _adopt(self, events: Sequence[Event], state: S) -> None:
        if self.events is not None:
            self.events.extend(events)
        self.state, self._last_id, self.is_loaded = state, events[-1].id, True
        while self._unconfirmed:  # the log has passed their place, so each has landed or never will
            draft = self._unconfirmed.pop()
            if _holds(events, draft):
                self._stored(draft)
        self.notify()

    def take_from(self, reader: "Log[S]") -> None:
        """Begin with what another client of this log has read, unless we have read it by now."""
        if not self.is_loaded:
            self.state, self._last_id, self.is_loaded = reader.state, reader._last_id, True
            self.events = None if reader.events is None else list(reader.events)

    def reader(self) -> "Log[S]":
        """Another client of a log that is yet to be read, for use on another thread."""
        return Log(self.store, self.id, self.kind)

    # Following.

    def notify(self) -> None:
        for listener in self._listeners:
            listener()

    @contextlib.contextmanager
    def listening(self, *listeners: Callable[[], None]) -> Iterator[None]:
        self._listeners += listeners
        try:
            yield
        finally:
            self._listeners = [it for it in self._listeners if it not in listeners]

    async def changed(self, timeout: float | None) -> None:
        """Wait for the next change, or for `timeout` seconds."""
        change = asyncio.Event()
        with self.listening(change.set), contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await change.wait()

    async def until(self, attempt: Callable[[], Awaitable[T | None]]) -> T:
        """Try until something comes of it: after each change, and in between, as for a lock."""
        poll = SHORTEST_POLL
        while True:
            seq = self.state.seq
            if (outcome := await attempt()) is not None:
                return outcome
            if self.state.seq == seq:
                await self.changed(poll)
            poll = min(poll * 2, LONGEST_POLL) if self.state.seq == seq else SHORTEST_POLL

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Keep up with other writers meanwhile."""
        loop = asyncio.get_running_loop()

        def wake(length: int) -> None:  # on any thread
            self._heard = max(self._heard, length)
            if length > self._appending_to and length > self.state.seq:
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
            while self._watchers and (heard := self._heard) > self.state.seq:
                self._heard = 0
                try:
                    await self.catch_up()
                except StoreError:  # whoever next writes will report it; we just keep trying
                    self._heard = max(self._heard, heard)
                    await asyncio.sleep(1)

        if self._watchers and (self._following is None or self._following.done()):
            self._following = asyncio.create_task(follow())

    # The lock, which is the right to drive.

    async def try_lock(self, name: str | None = None) -> bool:
        """The log's own lock, or one of another `name`. A cancel does not leave it held."""
        taking = asyncio.ensure_future(self.patiently(self.store.try_lock, name or self.id))

        async def release() -> None:
            if (await asyncio.gather(taking, return_exceptions=True))[0] is True:
                await self.unlock(name)

        try:
            await asyncio.wait([taking])  # from Python 3.14, `shield` would log a later failure
        except asyncio.CancelledError:
            spawn(release())
            raise
        return taking.result()

    async def unlock(self, name: str | None = None) -> None:
        await self.store.unlock(name or self.id)

    async def is_locked(self, name: str | None = None) -> bool:
        if is_free := await self.try_lock(name):
            await self.unlock(name)
        return not is_free

    @contextlib.asynccontextmanager
    async def locked(self, *, unless: Callable[[S], object] | None = None) -> AsyncIterator[None]:
        """Wait for the lock and hold it, or go on without it once `unless` holds of the state."""

        async def take() -> bool | None:
            await self.catch_up()
            return False if unless and unless(self.state) else await self.try_lock() or None

        is_held = await self.until(take)
        try:
            yield
        finally:
            if is_held:
                await self.unlock()


class LazyLog(Log[State]):
    """A client that opens from a snapshot, and holds only what its next request needs.

    Whatever is wrong with a snapshot or its index, the whole log is read in its place.
    """

    def __init__(self, store: IndexedStore, id: str) -> None:
        super().__init__(store, id, CONVERSATION)
        self.events = None
        self._refused_at = 0  # the `seq` of a snapshot that the store would not take

    def reader(self) -> "LazyLog":
        return LazyLog(self.store, self.id)

    async def load_history(self) -> None:
        """From here on, it holds everything, as a plain client does."""
        async with self._mutex:
            if self.events is None:
                self.events = (await self._read_whole()).events

    async def commit(self, write: Write[State, T], *, fresh: bool = False) -> T:
        while True:
            try:
                result = await super().commit(write, fresh=fresh)
            except ledger.NotLoaded as missing:
                await self._look_up(missing.names)
            else:
                await self._save_if_due()
                return result

    async def ask(self, question: Callable[[State], T]) -> T:
        while True:
            try:
                return question(self.state)
            except ledger.NotLoaded as missing:
                await self._look_up(missing.names)

    async def _catch_up(self) -> Sequence[Event]:
        if self.is_loaded:
            return await super()._catch_up()
        opened = Log(self.store, self.id, CONVERSATION)
        opened.events = None
        snapshot = await self.store.load_snapshot(self.id)
        is_ours = snapshot is not None and snapshot.release == snapshots.RELEASE
        state = (
            snapshots.decode(snapshot.data, snapshot.blobs.get) if snapshot and is_ours else None
        )
        if snapshot and state and state.seq == state.snapshot_seq == snapshot.seq:
            opened.state, opened._last_id = state, snapshot.event_id
            with contextlib.suppress(StoreError):  # reading it all will tell if the log is at fault
                await opened.catch_up()
        if not opened.is_loaded:
            await self._read_whole()
            await self._save()
        self.take_from(opened)
        return ()

    async def _read_whole(self) -> Log[State]:
        whole = Log(self.store, self.id, CONVERSATION)
        await self.patiently(whole.catch_up)
        events = whole.events or ()
        if self.state.seq and not any(it.id == self._last_id for it in events):
            raise LogDeleted(f"the log {self.id!r} has been deleted")
        if news := events[self.state.seq :]:
            self._adopt(news, whole.state)
        self.state, self.is_loaded = whole.state, True
        return whole

    async def _look_up(self, names: list[str]) -> None:
        release, texts = snapshots.RELEASE, None
        async with self._mutex:
            base = self.state.snapshot_seq
            if names:
                look_up = partial(self.store.look_up, self.id, names, release=release, base=base)
                texts = await self.patiently(look_up)
            if (found := None if texts is None else snapshots.decode_entries(texts)) is None:
                await self._read_whole()
            else:
                await self._catch_up()  # another writer's snapshot may be ahead of us
                self.state = ledger.recall(self.state, names, found)

    async def _save_if_due(self) -> None:
        if self.events is None and snapshots.is_due(self.state):
            async with self._mutex:
                await self._save()

    async def _save(self) -> None:
        state = self.state
        if self.events is not None or not snapshots.is_due(state):  # loaded whole meanwhile
            return
        self.state = snapshots.without_archive(state)
        if state.seq < self._refused_at * 2:
            return
        blobs: dict[str, Blob] = {}
        data = snapshots.encode(state, blobs)
        snapshot = Snapshot(snapshots.RELEASE, state.seq, self._last_id, data, blobs)
        entries, base = snapshots.encode_entries(state), state.snapshot_seq
        with contextlib.suppress(StoreError):  # it is only a cache
            if await self.store.save_snapshot(self.id, snapshot, entries, base=base):
                self.state = snapshots.trimmed(state)
                return
            if base:  # its index has gone, so the next snapshot must bring a whole one
                await self._read_whole()
                return
        self._refused_at = state.seq


async def fork_log(
    events: Sequence[Event], at: int, parent: str, store: IndexedStore, id: str
) -> Sequence[Event]:
    """Store the events up to `seq` `at` under `id`, with whatever was unfinished closed."""
    if type(at) is not int or not 1 <= at <= len(events):
        raise LoopError("invalid_input", f"cannot fork at {at!r}: the log has {len(events)} events")
    log = Log(store, id, kind_of(events))

    def write(draft: Draft[Any]) -> None:
        if draft.state.seq:
            raise LoopError("conflict", f"the id {id!r} is taken")
        for event in events[:at]:
            if impossible := draft.offer_stamped(event):
                cause = f"event {event.seq} cannot be applied: {impossible.reason}"
                raise LoopError("corrupt_log", cause)
        draft.add(log.kind.fork(draft.state, parent))

    await log.commit(write)
    return log.events or ()
