"""The hold of a client that appends input and follows the log, and never drives."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from returns.result import Failure, Result

from turnfold.adapters.guards import Guard
from turnfold.adapters.stores import StoreError
from turnfold.core.machine import intents
from turnfold.core.machine.state import State
from turnfold.core.values.problem import Problem
from turnfold.core.views.standing import standing

from ..engine.log import Draft
from ..errors import LoopError
from .handle import Handle, Intending, StoreChoice

if TYPE_CHECKING:
    from ..temporal.task_queue import TaskQueue

T = TypeVar("T")

TASK_QUEUE = "turnfold"
_QUIET = 5.0  # seconds without news, after which we ask whether any can still come


def queue_at(temporal: str | None, task_queue: str) -> "TaskQueue | None":
    """From the two options by which users name it."""
    if temporal is None:
        if task_queue != TASK_QUEUE:
            raise ValueError("a task_queue is Temporal's, so give `temporal` too")
        return None
    from ..temporal.task_queue import TaskQueue

    return TaskQueue(temporal, task_queue)


class RemoteHandle(Handle):
    """With a `queue`, Temporal is told of all work. Otherwise workers find it in the store."""

    def __init__(
        self,
        id: str | None,
        store: StoreChoice,
        user_id: str | None = None,
        queue: "TaskQueue | None" = None,
        timeout: float | None = None,
        guards: Sequence[Guard] = (),
    ) -> None:
        super().__init__(id, store, user_id, "on_demand")
        self.queue, self._store, self._timeout, self._guards = queue, store, timeout, guards
        if queue is not None:
            queue.announce_appends(self.log)

    def sibling(self, id: str) -> "RemoteHandle":
        return RemoteHandle(id, self._store, self.user_id, self.queue, self._timeout, self._guards)

    async def attempt(self, work: Coroutine[Any, Any, T | Problem]) -> Result[T, LoopError]:
        """A failure carries the whole transcript, so that is read if we have let some of it go."""
        result = await super().attempt(work)
        is_partial = self.log.state.history.first_held > 0
        if isinstance(result, Failure) and result.failure().messages and is_partial:
            with contextlib.suppress(StoreError, LoopError):
                await self.home.run(self.load_history())
                result.failure().messages = list(self.transcript())
        return result

    async def guards(self, call_id: str | None = None) -> Sequence[Guard]:
        if self._guards:
            await self.refresh()
        return self._guards

    async def append(self, intent: Intending) -> tuple[State, State]:
        is_new = not (self.log.state.seq or (await self.refresh()).seq)
        if is_new and not await self._open_for(intent):
            return (empty := State()), empty
        before, after = await super().append(intent)
        if self.queue is not None and before is after:
            now = standing(after)
            if now.has_work or now.due_at is not None:  # whoever left it may have told nobody
                await self.queue.wake(self.log.id, after.seq)
        return before, after

    async def wait_for(self, goal: Callable[[State], T | None], own: Sequence[int] = ()) -> T:
        try:
            async with asyncio.timeout(self._timeout):
                return await self._wait_for(goal)
        except TimeoutError:
            source = f"the task queue {self.queue.name!r}" if self.queue else "a worker"
            waited = f"no reply came from {source} in time"
            raise LoopError(
                "timeout", f"{waited}; the input is stored, and will be answered"
            ) from None

    async def _open_for(self, intent: Intending) -> bool:
        """Begin the log, unless the intent would fail or add nothing there.

        This is an append of its own, as a Temporal worker cannot fill the first position.
        """

        def opening(state: State) -> intents.Intent:
            return intents.introduce(state, self.user_id, None, state.setup.history_mode)

        trial = Draft(self.log)
        trial.add(opening(trial.state))
        opened = trial.state
        trial.add(intent(opened))
        if trial.state is opened:
            return False
        if self.queue is not None:
            await self.queue.check()
        await super().append(opening)
        return True

    async def _wait_for(self, goal: Callable[[State], T | None]) -> T:
        log, queue = self.log, self.queue
        with log.watching():
            while (outcome := await log.ask(goal)) is None:
                seq = log.state.seq
                await log.changed(_QUIET)
                if log.state.seq == seq:
                    has_stopped = queue is not None and await queue.has_stopped(log.id)
                    await log.catch_up()  # which also reports a store that has failed
                    if queue is not None and has_stopped and log.state.seq == seq:
                        raise queue.given_up(log.id)
        return outcome
