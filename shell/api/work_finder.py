"""How a worker without Temporal hears of work: it asks the store's index, several times a second.

The index also names conversations that others are driving, and those that we cannot drive. Both
are set aside for a while, so that they crowd out nothing.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Set
from typing import NamedTuple

from turnfold.adapters.stores import IndexedStore, StoreError
from turnfold.core.machine.reducer import step
from turnfold.core.machine.state import State
from turnfold.core.values.events import DriverStarted
from turnfold.core.values.problem import Problem

from ..engine.clock import current_clock
from ..engine.log import Log
from ..engine.wakeups import on_input
from .driver_pool import LASTING_FAILURES, DriverPool, logger
from .local_handle import LocalHandle

# In seconds.
_POLL = 0.2
_BUSY = 0.5  # before we look again whether a conversation's driver has died
_FIRST_RETRY, _LONGEST_RETRY = 0.25, 15.0


class _Failure(NamedTuple):
    problem: Problem
    delay: float
    retry_at: float
    seq: int  # the log's length at the time, if we got as far as reading it


class WorkFinder:
    def __init__(self, store: IndexedStore, pool: DriverPool, concurrency: int) -> None:
        self._store, self._pool, self._concurrency = store, pool, concurrency
        self._loop, self._clock = asyncio.get_running_loop(), current_clock.get()
        self._news = asyncio.Event()
        self._driving: set[str] = set()
        self._busy: dict[str, float] = {}  # until when each is set aside
        self._failed: dict[str, _Failure] = {}

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self._store.find_work(self._clock.now_ms(), limit=1)  # to fail now, if it must
        with on_input(lambda id: self._loop.call_soon_threadsafe(self._on_input, id)):
            looking = asyncio.create_task(self._keep_looking())
            try:
                yield
            finally:
                looking.cancel()
                await asyncio.wait([looking])

    async def _keep_looking(self) -> None:
        is_failing = False
        while True:
            self._news.clear()
            try:
                await self._look()
                is_failing = False
            except Exception as error:  # a worker outlasts any outage
                if not is_failing:
                    is_a_bug = not isinstance(error, StoreError)
                    logger.warning("cannot look for work: %s", error, exc_info=is_a_bug)
                is_failing = True
            timer = self._loop.call_later(_POLL, self._news.set)
            try:
                await self._news.wait()
            finally:
                timer.cancel()

    async def _look(self) -> None:
        """What has failed before gets only the room that other work leaves."""
        now = self._loop.time()
        self._busy = {id: until for id, until in self._busy.items() if until > now}
        if not await self._take_all(skip=self._failed.keys()):
            return
        due = {id for id, failure in self._failed.items() if failure.retry_at <= now}
        if due and await self._take_all(skip=self._failed.keys() - due):
            for id in due - self._driving - self._busy.keys():
                if id in self._failed and self._failed[id].retry_at <= now:  # it has no work now
                    del self._failed[id]

    async def _take_all(self, skip: Set[str]) -> bool:
        """Take up what there is room for. False if there may be more."""
        if not (room := self._room()):
            return False
        skip = {*skip, *self._driving, *self._busy}
        found = await self._store.find_work(self._clock.now_ms(), limit=room, skip=skip)
        for id in found:
            if (failure := self._failed.get(id)) and not await self._may_be_mended(id, failure):
                self._set_aside(id, failure.problem, failure.seq)
            else:
                await self._take_up(id)
        if len(found) == room and self._room():  # some were not for us, so look behind them
            self._news.set()
        return len(found) < room

    def _room(self) -> int:
        return self._concurrency - len(self._driving)

    async def _may_be_mended(self, id: str, failure: _Failure) -> bool:
        """A lasting failure waits for input, such as a cancel."""
        if failure.problem.kind not in LASTING_FAILURES or not failure.seq:
            return True
        try:
            events = await self._store.read(id, failure.seq - 1)
        except StoreError:
            return False
        inputs = (it for it in events[1:] if not it.epoch and not isinstance(it, DriverStarted))
        return not events or any(inputs)

    async def _take_up(self, id: str) -> None:
        """Trying the lock first spares opening a conversation that another is driving."""
        if not await self._is_free(id):
            self._busy[id] = self._loop.time() + _BUSY
            return
        lengths = [0]  # the log's, before and after

        async def drive(handle: LocalHandle) -> None:
            lengths[0] = handle.log.state.seq
            try:
                await self._pool.drive(handle)
            finally:
                lengths.append(handle.log.state.seq)

        def on_done(task: "asyncio.Task[Problem | None]") -> None:
            self._driving.remove(id)
            self._news.set()
            if task.cancelled():
                self._set_aside(id, Problem("worker_error", "it was cancelled"), 0)
            elif problem := task.result():
                self._set_aside(id, problem, lengths[-1])
            else:
                self._failed.pop(id, None)
                if lengths[0] == lengths[-1]:  # so asking again at once would do no better
                    self._busy[id] = self._loop.time() + _BUSY

        self._driving.add(id)
        earlier = self._failed.get(id)
        is_known = earlier is not None and earlier.problem.kind == "unknown_agent"
        self._pool.start(id, drive, quietly=is_known).add_done_callback(on_done)

    async def _is_free(self, id: str) -> bool:
        log = Log(self._store, id, State(), step)
        if is_free := await log.try_lock():
            await log.unlock()
        return is_free

    def _set_aside(self, id: str, problem: Problem, seq: int) -> None:
        earlier = self._failed.get(id)
        delay = min(earlier.delay * 2, _LONGEST_RETRY) if earlier else _FIRST_RETRY
        self._failed[id] = _Failure(problem, delay, self._loop.time() + delay, seq)

    def _on_input(self, id: str) -> None:
        self._busy.pop(id, None)
        if id not in self._driving:
            self._failed.pop(id, None)
        self._news.set()
