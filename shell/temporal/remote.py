"""`AsyncRemoteConversation`: it appends input and follows the log, and never drives."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from returns.result import Result

from turnfold.adapters.guards import Guard, guards_in
from turnfold.core.machine import intents
from turnfold.core.machine.decider import has_work
from turnfold.core.machine.state import State

from ..api.client import Client
from ..api.handle import Handle, Intending, StoreChoice
from ..errors import LoopError
from .engine import TASK_QUEUE, Engine

T = TypeVar("T")

_QUIET = 5.0  # seconds without news, after which we ask whether any can still come


class RemoteHandle(Handle):
    def __init__(
        self,
        id: str | None,
        store: StoreChoice,
        user_id: str | None,
        engine: Engine,
        timeout: float | None,
        guards: Sequence[Guard],
    ) -> None:
        super().__init__(id, store, user_id, lazy=False)
        self._engine, self._timeout, self._guards = engine, timeout, guards
        id = self.log.id

        async def announce(before: State, after: State) -> None:
            if has_work(after):
                await engine.wake(id, before.seq + 1)

        self.log.before_append = announce

    async def guards(self, call_id: str | None = None) -> Sequence[Guard]:
        if self._guards:
            await self.refresh()
        return self._guards

    async def append(self, intent: Intending) -> tuple[State, State]:
        if not self.log.state.seq:  # on its own: a worker cannot fill the first position
            await super().append(
                lambda it: intents.introduce(it, self.user_id, None, it.setup.history_mode)
            )
        before, after = await super().append(intent)
        if before is after and has_work(after):  # whoever left this work may have told nobody
            await self._engine.wake(self.log.id, after.seq)
        return before, after

    async def pursue(self, goal: Callable[[State], T | None], own: Sequence[int] = ()) -> T:
        try:
            async with asyncio.timeout(self._timeout):
                return await self._watch(goal)
        except TimeoutError:
            waited = f"no reply came from the task queue {self._engine.task_queue!r} in time"
            raise LoopError(
                "timeout", f"{waited}; the input is stored, and will be answered"
            ) from None

    async def _watch(self, goal: Callable[[State], T | None]) -> T:
        log = self.log
        with log.watching():
            while (outcome := await log.ask(goal)) is None:
                seq = log.state.seq
                await log.changed(_QUIET)
                if log.state.seq == seq:
                    has_stopped = await self._engine.has_stopped(log.id)
                    await log.catch_up()  # which also reports a store that has failed
                    if has_stopped and log.state.seq == seq:
                        raise self._given_up()
        return outcome

    def _given_up(self) -> LoopError:
        return LoopError(
            "engine_error",
            f"the workflow {self._engine.workflow_id(self.log.id)!r} ended with work left: see the "
            "workers' output, check that they use this store, and then call resume()",
        )


class AsyncRemoteConversation(Client):
    """A conversation that workers drive. It needs neither the agent, nor its tools or keys.

    To stop waiting, by `timeout` or otherwise, leaves the turn running; `cancel` ends it.
    """

    def __init__(
        self,
        *,
        store: StoreChoice,
        temporal: str,
        id: str | None = None,
        user_id: str | None = None,
        task_queue: str = TASK_QUEUE,
        timeout: float | None = None,
        guards: Iterable[Guard] = (),
    ) -> None:
        if store is None:
            raise ValueError("workers cannot reach a store in memory: give a path or a URL")
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be a number of seconds above 0, not {timeout!r}")
        engine = Engine(temporal, task_queue)
        self._handle = RemoteHandle(id, store, user_id, engine, timeout, guards_in(guards))

    async def read(self) -> Result[State, LoopError]:
        """The state as it is now, with its `messages`, `pending_approvals` and `analytics`."""
        return await self._handle.attempt(self._handle.refresh())
