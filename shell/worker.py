"""`Worker`: it drives every conversation of its agent's that has work.

The `DriverPool` is what every worker does, Temporal's too: open a conversation, drive it, and stop.
It cancels nobody's turn. One that outlasts the grace is left as a crash would leave it.

The `WorkFinder` is how a worker without Temporal hears of work: it asks the store's index, several
times a second. That also names conversations which others are driving, and those that we cannot
drive. Both are set aside for a while, so that they crowd out nothing.
"""

import asyncio
import contextlib
import logging
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Set
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

from attrs import frozen

from turnfold.adapters.stores import Backlog, StoreError
from turnfold.core.kinds import CONVERSATION
from turnfold.core.machine import tree
from turnfold.core.machine.decider import is_busy_in_background
from turnfold.core.machine.state import State
from turnfold.core.values import events as e
from turnfold.core.values.owners import name_of
from turnfold.core.values.problem import Problem

from .agent import Agent
from .answerers import Here
from .bridge import call_soon
from .checks import check_count, check_seconds
from .engine.clock import current_clock
from .engine.log import Change, Log
from .errors import LoopError, loop_error
from .host import RETRY_FOR, Host, Names, logger
from .session import StoreChoice, on_input

T = TypeVar("T")

# Trying again would not mend these, and might pay for the same model call for ever.
LASTING_FAILURES = ("corrupt_log", "invalid_input", "invalid_response")

# In seconds.
_POLL = 0.2
_BUSY = 0.5  # before we look again whether a conversation's driver has died
_FIRST_RETRY, _LONGEST_RETRY = 0.25, 15.0
_IDLE_COUNT = 5.0  # between counts of the backlog while nothing happens here
_INDEX_EVERY = 60.0

_RESERVED = 0.1  # the share of a worker's slots that is kept for users who have none

workers: "weakref.WeakSet[Worker]" = weakref.WeakSet()  # this process's, for its metrics


@frozen
class WorkerStats:
    running: int  # conversations that this worker is driving
    queued: int  # its agent's, that wait for any worker
    oldest_queued_s: float  # 0 if there are none
    failed: int  # its agent's, whose last turn failed or that this worker cannot drive


class Worker:
    """An async context manager. Any number, in any processes, may serve one store.

    Args:
        agent: An `Agent`, or a function of `id` and `store` that gives a conversation.
        grace: Seconds that running turns have on the way out. Any that is left goes to another.
        names: The agents that such a function gives, or their names.
        retry_for: Seconds for which a turn waits out a provider's outage, before it fails.
    """

    def __init__(
        self,
        agent: Agent[Any, Any] | Callable[..., object],
        *,
        store: StoreChoice,
        concurrency: int = 100,
        grace: float = 25,
        names: Names | None = None,
        retry_for: float = RETRY_FOR,
    ) -> None:
        if store is None:
            raise ValueError("clients cannot reach a store in memory: give a path or a URL")
        check_count("concurrency", concurrency)
        check_seconds("grace", grace)
        self._host = Host(agent, store, names=names, retry_for=retry_for)
        self._concurrency, self._grace = concurrency, grace
        self._serving: contextlib.AbstractAsyncContextManager[None] | None = None
        self._finder: WorkFinder | None = None
        workers.add(self)

    @classmethod
    def on(cls, host: Host) -> Self:
        """One that shares its host with an app."""
        worker = cls(host.opener, store=host.store)
        worker._host = host
        return worker

    @property
    def names(self) -> list[str]:
        """Of the agents that it serves, if it knows."""
        return sorted({name_of(identity) for identity in self._host.owners or ()})

    @property
    def is_alive(self) -> bool:
        return self._finder is not None and self._finder.is_looking

    def stats(self) -> WorkerStats:
        """As of its last look at the store. All are 0 unless it is running."""
        return self._finder.stats() if self._finder else WorkerStats(0, 0, 0, 0)

    async def __aenter__(self) -> Self:
        """Raises `LoopError` if the store is out of reach, or the agent needs a name there."""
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
        async with contextlib.AsyncExitStack() as stack:
            stack.enter_context(self._host.working())
            await self._host.start()
            pool = DriverPool(self._host)
            stack.push_async_callback(pool.stop, self._grace)
            self._finder = WorkFinder(pool, self._concurrency)
            stack.callback(setattr, self, "_finder", None)
            await stack.enter_async_context(self._finder.looking())
            yield


class DriverPool:
    def __init__(self, host: Host) -> None:
        self.host = host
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
        """Until it has nothing to do but wait, or we are to stop. False if another is to drive.

        A turn that has begun is seen through.
        """
        log, runner, unclaimed_at = here.session.log, here.runner, 0

        def may_start_turn(state: State) -> bool:
            if self.is_stopping or is_busy_in_background(state):
                return not self.is_stopping
            sent = (it for it in state.inbox if it.message.source is None and not it.timer)
            return is_wanted() and all(it.seq <= unclaimed_at for it in sent)

        while runner.has_work() and not self.is_stopping and is_wanted():
            self.host.require_ours(here, log.state)
            if problem := here.cannot_answer(log.state):
                raise loop_error(problem)
            unclaimed_at = log.state.seq  # a sender claims the log before it appends
            if await runner.is_claimed():
                return False
            await self.host.note_answering(here.registry.identity)
            await here.introduce()
            if not await runner.drive_unattended(may_start_turn):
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
            here = await self.host.open_to_drive(id)
            here.session.log.on_commit.append(partial(_warn_of_failures, id))
            try:
                if not here.runner.has_work():  # or our client has just read it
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


def _warn_of_failures(id: str, changes: list[Change[State]]) -> None:
    """Nobody may be waiting for a worker's turn, so the logger is told what goes wrong with it."""
    for before, logged, _ in changes:
        match tree.unnest(logged):
            case path, e.TurnPostponed(problem=problem) if _is_first_wait(before, path):
                logger.warning("conversation %r waits for its provider: %s", id, problem.message)
            case (), e.TurnEnded(problem=Problem() as problem) | e.ProgramFailed(problem):
                # Any other message may quote a user.
                cause = f": {problem.message}" if problem.kind == "model_error" else ""
                logger.warning("a turn of conversation %r failed (%s)%s", id, problem.kind, cause)


def _is_first_wait(root: State, path: tree.Path) -> bool:
    state = tree.at_path(root, path)
    outage = state.turn.step.outage if state and state.turn else None
    return outage is None or not outage.waits


class _Failure(NamedTuple):
    problem: Problem
    delay: float
    retry_at: float
    seq: int  # the log's length at the time, if we got as far as reading it


class WorkFinder:
    def __init__(self, pool: DriverPool, concurrency: int) -> None:
        self._pool, self._host, self._store = pool, pool.host, pool.host.store
        self._concurrency, self._reserved = concurrency, int(concurrency * _RESERVED)
        self._loop, self._clock = asyncio.get_running_loop(), current_clock.get()
        self._news = asyncio.Event()
        self._looking: asyncio.Task[None] | None = None
        self._driving: set[str] = set()
        self._busy: dict[str, float] = {}  # until when each is set aside
        self._failed: dict[str, _Failure] = {}
        self._backlog = Backlog(0, None, 0)
        self._counted_at = self._indexed_at = self._loop.time()
        self._has_changed = False  # since the backlog was counted

    @contextlib.asynccontextmanager
    async def looking(self) -> AsyncIterator[None]:
        await self._count()
        with on_input(partial(call_soon, self._loop, self._on_input)):
            self._looking = asyncio.create_task(self._keep_looking())
            try:
                yield
            finally:
                self._looking.cancel()
                await asyncio.wait([self._looking])

    @property
    def is_looking(self) -> bool:
        return self._looking is not None and not self._looking.done() and self._loop.is_running()

    def stats(self) -> WorkerStats:
        queued, oldest_at, failed = self._backlog
        waited = 0 if oldest_at is None else max(self._clock.now_ms() - oldest_at, 0) / 1000
        stuck = sum(it.problem.kind != "unknown_agent" for it in [*self._failed.values()])
        return WorkerStats(len(self._driving), queued, waited, failed + stuck)

    async def _keep_looking(self) -> None:
        is_failing = False
        while True:
            self._news.clear()
            try:
                await self._look()
                await self._keep_house()
                is_failing = False
            except Exception as error:  # a worker outlasts any outage
                if not is_failing:
                    is_a_bug = not isinstance(error, StoreError | LoopError)
                    logger.warning("cannot look for work: %s", error, exc_info=is_a_bug)
                is_failing = True
            timer = self._loop.call_later(_POLL, self._news.set)
            try:
                await self._news.wait()
            finally:
                timer.cancel()

    async def _keep_house(self) -> None:
        await self._host.start()
        now, is_busy = self._loop.time(), self._has_changed or self._driving
        if now - self._counted_at >= (_POLL if is_busy else _IDLE_COUNT):
            await self._count()
        has_time = self._room() > self._reserved and not self._news.is_set()
        if has_time and now - self._indexed_at >= _INDEX_EVERY:
            has_more = await self._store.update_index()
            self._indexed_at = self._indexed_at if has_more else now

    async def _count(self) -> None:
        self._counted_at, self._has_changed = self._loop.time(), False
        skip = {*self._driving, *self._busy, *self._failed}
        now, owners = self._clock.now_ms(), self._host.owners
        self._backlog = await self._store.count_work(now, skip=skip, agent=owners)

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
        is_reserved = room <= self._reserved
        limit = room if is_reserved else room - self._reserved
        found = await self._store.find_work(
            self._clock.now_ms(),
            limit=limit,
            skip={*skip, *self._driving, *self._busy},
            agent=self._host.owners,
            unserved_only=is_reserved,
        )
        for id in found:
            if (failure := self._failed.get(id)) and not await self._may_be_mended(id, failure):
                self._set_aside(id, failure.problem, failure.seq)
            else:
                await self._take_up(id)
        if len(found) == limit and self._room():  # look behind them
            self._news.set()
        return len(found) < limit and not is_reserved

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
        inputs = (it for it in events[1:] if not it.epoch and not isinstance(it, e.DriverStarted))
        return not events or any(inputs)

    async def _take_up(self, id: str) -> None:
        """Trying the lock first spares opening a conversation that another is driving."""
        if (
            not self._host.has_just_read(id)
            and await Log(self._store, id, CONVERSATION).is_locked()
        ):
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
            self._has_changed = True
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

    def _set_aside(self, id: str, problem: Problem, seq: int) -> None:
        earlier = self._failed.get(id)
        delay = min(earlier.delay * 2, _LONGEST_RETRY) if earlier else _FIRST_RETRY
        self._failed[id] = _Failure(problem, delay, self._loop.time() + delay, seq)

    def _on_input(self, id: str) -> None:
        self._busy.pop(id, None)
        if id not in self._driving:
            self._failed.pop(id, None)
        self._news.set()
