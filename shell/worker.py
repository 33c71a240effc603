"""`Worker`: it drives every conversation in a store that has work."""

import asyncio
import contextlib
import inspect
import logging
import math
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Set
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

from turnfold.adapters.stores import IndexedStore, Store, StoreError
from turnfold.adapters.stores.opening import lease
from turnfold.core.kinds import CONVERSATION
from turnfold.core.machine.decider import is_busy_in_background
from turnfold.core.machine.state import State
from turnfold.core.values.events import DriverStarted
from turnfold.core.values.problem import Problem

from .agent import Agent
from .answerers import Here
from .bridge import invoke
from .checks import check_count
from .conversation import AsyncConversation, opening_lazily
from .engine.clock import current_clock
from .engine.log import Log
from .engine.runner import on_input
from .errors import LoopError, loop_error
from .session import StoreChoice

# What every worker does, however it hears of work: open conversations, drive them, and stop.
#
# Nobody's turn is cancelled here. One that outlasts the grace is left as a crash would leave it.


T = TypeVar("T")

Opener = Callable[..., object]  # given `id=` and `store=`, it gives a conversation

# Trying again would not mend these, and might pay for the same model call for ever.
LASTING_FAILURES = ("corrupt_log", "invalid_input", "invalid_response")

logger = logging.getLogger("turnfold")


def opener_of(agent: Agent | Opener) -> Opener:
    if isinstance(agent, Agent):
        return partial(AsyncConversation, agent)
    try:
        inspect.signature(agent).bind(id="", store=None)
    except (TypeError, ValueError):
        raise TypeError(
            "agent is neither an Agent nor a function that takes id= and store="
        ) from None
    return agent


class DriverPool:
    def __init__(self, opener: Opener, store: Store) -> None:
        self._opener, self.store = opener, store
        self._tasks: set[asyncio.Task[object]] = set()
        self.is_stopping = False

    def start(
        self, id: str, work: Callable[[Here], Awaitable[T]], *, quietly: bool = False
    ) -> "asyncio.Task[T | Problem]":
        """Open a conversation, work on it and close it. A failure is logged, unless `quietly`."""
        task = asyncio.create_task(self._attempt(id, work, quietly))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def drive(self, here: Here, is_wanted: Callable[[], bool] = lambda: True) -> bool:
        """Until it has nothing to do but wait, or we are to stop. False if another has the lock.

        A turn that has begun is seen through.
        """

        def may_start_turn(state: State) -> bool:
            return not self.is_stopping and (is_wanted() or is_busy_in_background(state))

        while here.runner.has_work() and not self.is_stopping and is_wanted():
            if isinstance(agent := here.registry.acting(here.session.state), Problem):
                raise loop_error(agent)
            await here.introduce()
            if not await here.runner.drive_unattended(may_start_turn):
                return False
        return True

    async def stop(self, grace: float) -> None:
        """Start no more turns, and give those that are running `grace` seconds."""
        self.is_stopping = True
        try:
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=grace)
        finally:
            for task in self._tasks:
                task.cancel()
            if self._tasks:
                await asyncio.wait(self._tasks)

    async def _attempt(
        self, id: str, work: Callable[[Here], Awaitable[T]], quietly: bool
    ) -> T | Problem:
        level = logging.DEBUG if quietly else logging.WARNING
        try:
            here = await self.open(id)
            try:
                await here.session.refresh()
                return await work(here)
            finally:
                await here.close()
        except (LoopError, StoreError) as error:
            logger.log(level, "conversation %r: %s", id, error)
            return Problem(error.kind, str(error))
        except Exception as error:
            logger.log(
                level if quietly else logging.ERROR, "conversation %r failed", id, exc_info=True
            )
            return Problem("worker_error", type(error).__name__)

    async def open(self, id: str) -> Here:
        with opening_lazily(id):
            chat = await invoke(lambda: self._opener(id=id, store=self.store))
        here = getattr(getattr(chat, "_async", chat), "_answerer", None)
        if not (
            isinstance(here, Here)
            and here.session.log.id == id
            and here.session.log.store is self.store
        ):
            raise TypeError(
                "a worker's function must give a conversation with the id and store it was passed"
            )
        here.observer.watchers += 1  # who may be in any process
        return here


# How a worker without Temporal hears of work: it asks the store's index, several times a second.
#
# The index also names conversations that others are driving, and those that we cannot drive. Both
# are set aside for a while, so that they crowd out nothing.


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

        async def drive(here: Here) -> None:
            lengths[0] = here.session.log.state.seq
            try:
                await self._pool.drive(here)
            finally:
                lengths.append(here.session.log.state.seq)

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
        log = Log(self._store, id, CONVERSATION)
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


# `Worker`: it drives every conversation in a store that has work.


class Worker:
    """An async context manager. Any number, in any processes, may serve one store.

    `agent` is an `Agent`, or a function of `id` and `store` that gives a conversation. On the way
    out, running turns have `grace` seconds to finish, and any that is left goes to another worker.
    """

    def __init__(
        self,
        agent: Agent[Any, Any] | Callable[..., object],
        *,
        store: StoreChoice,
        concurrency: int = 100,
        grace: float = 25,
    ) -> None:
        if store is None:
            raise ValueError("clients cannot reach a store in memory: give a path or a URL")
        if not isinstance(store, str | os.PathLike | IndexedStore):
            raise TypeError(
                "a Worker needs a path, a URL or an IndexedStore, whose `find_work` says which "
                f"conversations have work; {type(store).__name__} is none of these"
            )
        check_count("concurrency", concurrency)
        if not isinstance(grace, int | float) or not 0 <= grace < math.inf:
            raise ValueError(f"grace must be a number of seconds, 0 or more, not {grace!r}")
        self._opener, self._store = opener_of(agent), store
        self._concurrency, self._grace = concurrency, grace
        self._serving: contextlib.AbstractAsyncContextManager[None] | None = None

    async def __aenter__(self) -> Self:
        """Raises `LoopError` if the store is out of reach."""
        if self._serving is not None:
            raise RuntimeError("this worker is already running")
        self._serving = self._serve()
        try:
            await self._serving.__aenter__()
        except BaseException as error:
            self._serving = None
            if isinstance(error, StoreError):
                raise loop_error(error) from None
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        serving, self._serving = self._serving, None
        if serving is not None:
            await serving.__aexit__(None, None, None)

    @contextlib.asynccontextmanager
    async def _serve(self) -> AsyncIterator[None]:
        store, release = lease(self._store)
        assert isinstance(store, IndexedStore)
        pool = DriverPool(self._opener, store)
        try:
            async with WorkFinder(store, pool, self._concurrency).running():
                yield
        finally:
            try:
                await pool.stop(self._grace)
            finally:
                release()
