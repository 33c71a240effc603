"""A Temporal worker, whose one activity drives a conversation.

The task that drives outlives an activity that Temporal has given up: it finishes its turn, or
loses the lock, or is left at the end of the grace.
"""

import asyncio
from datetime import timedelta
from functools import partial

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import Worker

from turnfold.core.values.problem import Problem

from ..api.driver_pool import LASTING_FAILURES, DriverPool, logger
from .activity import HANDED_OVER, drive_until_idle
from .task_queue import TaskQueue
from .workflow import DRIVE, HEARTBEAT_TIMEOUT, ConversationWorkflow

_HEARTBEAT = HEARTBEAT_TIMEOUT / 5


class TemporalWorker:
    def __init__(self, pool: DriverPool, queue: TaskQueue) -> None:
        self._pool, self._queue = pool, queue

    async def run(self, until: asyncio.Future[None], *, concurrency: int, grace: float) -> None:
        """Serve `until` told to stop, then give running turns `grace` seconds to finish."""
        await self._pool.store.read("turnfold-worker")  # to fail now, if the store is out of reach
        await self._queue.check()
        worker = Worker(
            await self._queue.client(),
            task_queue=self._queue.name,
            workflows=[ConversationWorkflow],
            activities=[self._drive],
            max_concurrent_activities=concurrency,
            max_cached_workflows=0,  # a cached run would wait for its worker, even a dead one
            max_heartbeat_throttle_interval=_HEARTBEAT,
            graceful_shutdown_timeout=timedelta(seconds=grace),
        )
        serving = asyncio.ensure_future(worker.run())
        logger.info("serving the task queue %s", self._queue.name)
        await asyncio.wait([serving, until], return_when=asyncio.FIRST_COMPLETED)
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
            raise ApplicationError(
                outcome.kind,
                non_retryable=outcome.kind in LASTING_FAILURES,
                category=ApplicationErrorCategory.BENIGN,  # so that the SDK does not log it again
            )
        return outcome
