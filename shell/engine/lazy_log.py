"""A log client that opens from a snapshot, and holds only what its next request needs."""

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from turnfold.adapters.stores import IndexedStore, Snapshot, Store, StoreError
from turnfold.core.formats import snapshots
from turnfold.core.machine import ledger
from turnfold.core.machine.reducer import step
from turnfold.core.machine.state import State
from turnfold.core.values.events import Event

from .log import Draft, Log

T = TypeVar("T")


class LazyLog(Log[State]):
    """Whatever is wrong with a snapshot or its index, the whole log is read in its place."""

    def __init__(self, store: Store, id: str) -> None:
        super().__init__(store, id, State(), step)
        self.events = None
        self._index = store if isinstance(store, IndexedStore) else None
        self._refused_at = 0  # the `seq` of a snapshot that the store would not take

    def reader(self) -> "LazyLog":
        return LazyLog(self.store, self.id)

    async def load_history(self) -> None:
        """From here on, it holds everything, as a plain client does."""
        async with self._mutex:
            if self.events is None:
                self.events = (await self._read_whole()).events

    async def commit(self, write: Callable[[Draft[State]], T], *, fresh: bool = False) -> T:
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
        if self.is_loaded or self._index is None:
            return await super()._catch_up()
        opened = Log(self.store, self.id, State(), step)
        opened.events = None
        snapshot = await self._index.load_snapshot(self.id)
        is_ours = snapshot is not None and snapshot.release == snapshots.RELEASE
        state = snapshots.decode(snapshot.data) if snapshot and is_ours else None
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
        whole = Log(self.store, self.id, State(), step)
        await self.patiently(whole.catch_up)
        events = whole.events or ()
        if self.state.seq and not any(it.id == self._last_id for it in events):
            raise StoreError(f"the log {self.id!r} has been deleted")
        if news := events[self.state.seq :]:
            self._adopt(news, whole.state)
        self.state, self.is_loaded = whole.state, True
        return whole

    async def _look_up(self, names: list[str]) -> None:
        index, release, texts = self._index, snapshots.RELEASE, None
        async with self._mutex:
            base = self.state.snapshot_seq
            if names and index is not None:
                look_up = partial(index.look_up, self.id, names, release=release, base=base)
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
        if self._index is None or state.seq < self._refused_at * 2:
            return
        snapshot = Snapshot(snapshots.RELEASE, state.seq, self._last_id, snapshots.encode(state))
        entries, base = snapshots.encode_entries(state), state.snapshot_seq
        with contextlib.suppress(StoreError):  # it is only a cache
            if await self._index.save_snapshot(self.id, snapshot, entries, base=base):
                self.state = snapshots.trimmed(state)
                return
            if base:  # its index has gone, so the next snapshot must bring a whole one
                await self._read_whole()
                return
        self._refused_at = state.seq
