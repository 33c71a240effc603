"""A Temporal worker, whose one activity drives a conversation.

The task that drives outlives an activity that Temporal has given up: it finishes its turn, or
loses the lock, or is left at the end of the grace.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import partial

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import Worker

from turnfold.adapters.stores import StoreError
from turnfold.core.machine.state import State
from turnfold.core.values.events import DriverStarted
from turnfold.core.values.problem import Problem
from turnfold.core.views.status import status_of

from ..answerers import Here
from ..engine.log import LONGEST_POLL, Draft, Log
from ..errors import LoopError
from ..host import Host, logger
from ..worker import LASTING_FAILURES, DriverPool
from .task_queue import TaskQueue
from .workflow import DRIVE, HEARTBEAT_TIMEOUT, ConversationWorkflow

HANDED_OVER = Problem("handed_over", "another worker is to go on")

_HEARTBEAT = HEARTBEAT_TIMEOUT / 5
_APPEND_SECONDS = 5.0  # how long a client may take from its signal to its append


async def drive_until_idle(
    pool: DriverPool, announced: Iterable[int], is_wanted: Callable[[], bool], here: Here
) -> int | Problem | None:
    """Drive until the log is idle, and no append is expected. Gives its next deadline, if any."""
    log, expected = here.session.log, set(announced)
    if not log.state.seq:  # deleted meanwhile, and it must stay so
        return None
    pool.host.require_ours(here, log.state)
    clock = asyncio.get_running_loop().time
    deadline = clock() + _APPEND_SECONDS
    with log.watching():
        while here.runner.has_work() or log.state.seq + 1 in expected:
            if pool.is_stopping or not is_wanted():
                return HANDED_OVER
            seq = log.state.seq
            if here.runner.has_work():
                await pool.drive(here, is_wanted)
            elif clock() > deadline and await _take_position(log, seq + 1):
                expected.remove(seq + 1)
            if log.state.seq == seq:
                await log.changed(LONGEST_POLL)
    return status_of(log.state).due_at


async def _take_position(log: Log[State], seq: int) -> bool:
    """Take the position that a client announced, so that it cannot append there unseen."""

    def write(draft: Draft[State]) -> None:
        if draft.state.seq + 1 == seq:
            draft.offer(DriverStarted())

    if not await log.try_lock():
        return False
    try:
        await log.commit(write)
    finally:
        await log.unlock()
    return True


class TemporalWorker:
    def __init__(self, host: Host, queue: TaskQueue) -> None:
        self._pool, self._queue = DriverPool(host), queue

    async def run(self, until: asyncio.Future[None], *, concurrency: int, grace: float) -> None:
        """Serve `until` told to stop, then give running turns `grace` seconds to finish."""
        await self._pool.host.start()
        await self._queue.check()
        worker = Worker(
            await self._queue.client(),
            task_queue=self._queue.name,
            workflows=[ConversationWorkflow],
            activities=[self._drive],
            max_concurrent_activities=concurrency,
            # A task's time runs once we have taken it. With too many in hand, a worker that is
            # short of CPU would see each of them time out, and be offered it again, for ever.
            max_concurrent_workflow_tasks=8,
            max_cached_workflows=0,  # a cached run would wait for its worker, even a dead one
            max_heartbeat_throttle_interval=_HEARTBEAT,
            graceful_shutdown_timeout=timedelta(seconds=grace),
        )
        serving = asyncio.ensure_future(worker.run())
        logger.info("serving the task queue %s", self._queue.name)
        while not (serving.done() or until.done()):
            await asyncio.wait([serving, until], timeout=5, return_when=asyncio.FIRST_COMPLETED)
            with contextlib.suppress(LoopError, StoreError):  # the activities report an outage
                await self._pool.host.start()
                await self._pool.host.store.update_index()
        self._pool.is_stopping = True
        logger.info("stopping: running turns have %g s to finish", grace)
        try:
            await asyncio.gather(serving, worker.shutdown(), self._pool.stop(grace))
        except RuntimeError as error:
            raise self._queue.failure(error) from None

    @activity.defn(name=DRIVE)
    async def _drive(self, id: str, announced: list[int]) -> int | None:
        """Gives the log's next deadline."""
        pool = self._pool
        outcome: int | Problem | None = HANDED_OVER
        if not pool.is_stopping:
            work = partial(drive_until_idle, pool, announced, lambda: not activity.is_cancelled())
            driving = pool.start(id, work)
            try:
                while not (await asyncio.wait([driving], timeout=_HEARTBEAT.total_seconds()))[0]:
                    activity.heartbeat()
                outcome = driving.result()
            except asyncio.CancelledError:
                if not pool.is_stopping:
                    lost = "conversation %r has lost its activity, and is finishing its turn"
                    logger.warning(lost, id)
        if isinstance(outcome, Problem):  # its message may quote a user, so Temporal is not told it
            # Another agent's worker may share the queue, so it is soon offered the work.
            soon = timedelta(seconds=min(0.05 * activity.info().attempt, 15))
            raise ApplicationError(
                outcome.kind,
                next_retry_delay=soon if outcome.kind == "unknown_agent" else None,
                non_retryable=outcome.kind in LASTING_FAILURES,
                category=ApplicationErrorCategory.BENIGN,  # so that the SDK does not log it again
            )
        return outcome
