"""A Temporal worker, whose one activity attends to a conversation.

To cancel the task that drives would cancel the user's turn. So that task is never cancelled, by
a timeout or by a shutdown: it finishes its turn, or loses the lock, or ends with the process.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from datetime import timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import Worker

from turnfold.adapters.stores import Store, StoreError

from ..api.getters import Getters
from ..api.local_handle import LocalHandle
from ..errors import LoopError
from ..sync.calls import invoke
from .engine import Engine
from .shift import attend
from .workflow import DRIVE, SILENCE, ConversationWorkflow

Opener = Callable[..., object]  # given `id=` and `store=`, it gives a conversation

_HEARTBEAT = SILENCE / 5
_HANDED_OVER = "handed_over"
# Trying again would not mend these, and might pay for the same model call for ever.
_LASTING = ("corrupt_log", "invalid_input", "invalid_response")

_log = logging.getLogger("turnfold")


class ConversationWorker:
    def __init__(self, opener: Opener, store: Store, engine: Engine) -> None:
        self._opener, self._store, self._engine = opener, store, engine
        self._shifts: set[asyncio.Task[str | None]] = set()
        self._is_stopping = False

    async def run(self, until: asyncio.Future[None], *, concurrency: int, grace: float) -> None:
        """Serve `until` told to stop, then give running turns `grace` seconds to finish."""
        await self._store.read("turnfold-worker")  # to fail now, if the store is out of reach
        await self._engine.check()
        worker = Worker(
            await self._engine.client(),
            task_queue=self._engine.task_queue,
            workflows=[ConversationWorkflow],
            activities=[self._drive],
            max_concurrent_activities=concurrency,
            max_cached_workflows=0,  # a cached run would wait for its worker, even a dead one
            max_heartbeat_throttle_interval=_HEARTBEAT,
            graceful_shutdown_timeout=timedelta(seconds=grace),
        )
        serving = asyncio.ensure_future(worker.run())
        _log.info("serving the task queue %s", self._engine.task_queue)
        await asyncio.wait([serving, until], return_when=asyncio.FIRST_COMPLETED)
        self._is_stopping = True
        _log.info("stopping: running turns have %g s to finish", grace)
        deadline = asyncio.get_running_loop().time() + grace
        try:
            await asyncio.gather(serving, worker.shutdown())
        except RuntimeError as error:
            raise self._engine.failure(error) from None
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                while self._shifts:  # those that have outlived their activities
                    await asyncio.wait(self._shifts)

    @activity.defn(name=DRIVE)
    async def _drive(self, id: str, announced: list[int]) -> None:
        def may_go_on() -> bool:
            return not (self._is_stopping or activity.is_cancelled())

        shift = asyncio.create_task(self._shift(id, announced, may_go_on))
        self._shifts.add(shift)
        shift.add_done_callback(self._shifts.discard)
        try:
            while not (await asyncio.wait([shift], timeout=_HEARTBEAT.total_seconds()))[0]:
                activity.heartbeat()
            kind = shift.result()
        except asyncio.CancelledError:
            if not self._is_stopping:
                _log.warning("conversation %r has lost its activity, and is finishing its turn", id)
            kind = _HANDED_OVER
        if kind is not None:
            category = ApplicationErrorCategory.BENIGN  # so that the SDK does not log it again
            raise ApplicationError(kind, non_retryable=kind in _LASTING, category=category)

    async def _shift(
        self, id: str, announced: list[int], may_go_on: Callable[[], bool]
    ) -> str | None:
        """The kind of failure, if any. Its text may quote a user, so Temporal is not told it."""
        try:
            handle = await self._open(id)
            try:
                return None if await attend(handle, announced, may_go_on) else _HANDED_OVER
            finally:
                await handle.close()
        except (LoopError, StoreError) as error:
            _log.warning("conversation %r: %s", id, error)
            return error.kind
        except Exception:
            _log.exception("conversation %r failed", id)
            return "worker_error"

    async def _open(self, id: str) -> LocalHandle:
        chat = await invoke(lambda: self._opener(id=id, store=self._store))
        handle = chat._handle if isinstance(chat, Getters) else None
        if handle is None or handle.log.id != id or handle.log.store is not self._store:
            raise TypeError("--agent must give a conversation with the id and store it was passed")
        return handle
