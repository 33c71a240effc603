"""What every worker does, however it hears of work: open conversations, drive them, and stop.

Nobody's turn is cancelled here. One that outlasts the grace is left as a crash would leave it.
"""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from turnfold.adapters.stores import Store, StoreError
from turnfold.core.machine.decider import is_busy_in_background
from turnfold.core.machine.state import State
from turnfold.core.values.problem import Problem

from ..bridge.calls import invoke
from ..errors import LoopError, loop_error
from .agent import Agent
from .conversation import AsyncConversation
from .getters import Getters
from .local_handle import LocalHandle, opening_for_worker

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
        self, id: str, work: Callable[[LocalHandle], Awaitable[T]], *, quietly: bool = False
    ) -> "asyncio.Task[T | Problem]":
        """Open a conversation, work on it and close it. A failure is logged, unless `quietly`."""
        task = asyncio.create_task(self._attempt(id, work, quietly))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def drive(
        self, handle: LocalHandle, is_wanted: Callable[[], bool] = lambda: True
    ) -> bool:
        """Until it has nothing to do but wait, or we are to stop. False if another has the lock.

        A turn that has begun is seen through.
        """

        def may_start_turn(state: State) -> bool:
            return not self.is_stopping and (is_wanted() or is_busy_in_background(state))

        while handle.runner.has_work() and not self.is_stopping and is_wanted():
            if isinstance(agent := handle.registry.acting(handle.state), Problem):
                raise loop_error(agent)
            await handle.introduce()
            if not await handle.runner.drive_unattended(may_start_turn):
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
        self, id: str, work: Callable[[LocalHandle], Awaitable[T]], quietly: bool
    ) -> T | Problem:
        level = logging.DEBUG if quietly else logging.WARNING
        try:
            handle = await self.open(id)
            try:
                await handle.refresh()
                return await work(handle)
            finally:
                await handle.close()
        except (LoopError, StoreError) as error:
            logger.log(level, "conversation %r: %s", id, error)
            return Problem(error.kind, str(error))
        except Exception as error:
            logger.log(
                level if quietly else logging.ERROR, "conversation %r failed", id, exc_info=True
            )
            return Problem("worker_error", type(error).__name__)

    async def open(self, id: str) -> LocalHandle:
        with opening_for_worker(id):
            chat = await invoke(lambda: self._opener(id=id, store=self.store))
        handle = chat._handle if isinstance(chat, Getters) else None
        if not (
            isinstance(handle, LocalHandle)
            and handle.log.id == id
            and handle.log.store is self.store
        ):
            raise TypeError(
                "a worker's function must give a conversation with the id and store it was passed"
            )
        handle.observer.watchers += 1  # who may be in any process
        return handle
