"""`AsyncRemoteConversation`: it appends input and watches the log, and never drives."""

import asyncio
import weakref
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from returns.result import Result

from turnfold.adapters.stores import Store
from turnfold.adapters.stores.opening import lease
from turnfold.core.machine import intents
from turnfold.core.machine.decider import has_work
from turnfold.core.machine.reducer import step
from turnfold.core.machine.state import State
from turnfold.core.values import events as e
from turnfold.core.values.messages import Content
from turnfold.core.values.problem import Problem
from turnfold.core.views import replies
from turnfold.core.views.replies import Reply

from ..api.checks import check_names, sending
from ..conversations.handle import StoreChoice
from ..engine.journal import Draft, Journal
from ..engine.world import current_world
from ..errors import LoopError, attempt, loop_error
from ..opening import OpensLog
from .engine import TASK_QUEUE, Engine

T = TypeVar("T")
Goal = Callable[[State], replies.Outcome]

_QUIET = 5.0  # seconds without news, after which we ask whether any can still come


class _AnnouncingJournal(Journal[State]):
    """Tells Temporal of each append that leaves work, before making it."""

    def __init__(self, store: Store, id: str, engine: Engine) -> None:
        super().__init__(store, id, State(), step)
        self._engine = engine

    async def _append(self, draft: Draft[State]) -> bool:
        if has_work(draft.state):
            await self._engine.wake(self.id, self.state.seq + 1)
        return await super()._append(draft)


class AsyncRemoteConversation(OpensLog):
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
    ) -> None:
        check_names(id=id, user_id=user_id)
        if store is None:
            raise ValueError("workers cannot reach a store in memory: give a path or a URL")
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be a number of seconds above 0, not {timeout!r}")
        self._engine = Engine(temporal, task_queue)
        self._user_id, self._timeout = user_id, timeout
        opened, release = lease(store)
        self._release = weakref.finalize(self, release)
        self._journal = _AnnouncingJournal(opened, id or current_world.get().token(), self._engine)

    @property
    def id(self) -> str:
        return self._journal.id

    async def _read_log(self) -> Result[object, LoopError]:
        return await self.read()

    async def close(self) -> None:
        """Let go of the store. The conversation itself stays as it is."""
        self._release()

    async def read(self) -> Result[State, LoopError]:
        """The state as it is now, with its `messages`, `pending_approvals` and `analytics`."""
        return await self._attempt(self._refresh())

    async def submit(
        self, content: Content, *, when: intents.When = "after_turn", key: str | None = None
    ) -> Result[None, LoopError]:
        """Queue a message and return. A worker will answer it."""
        return (await self._attempt(self._queue(content, when, key))).map(lambda _: None)

    async def send_message(
        self, content: Content, *, when: intents.When = "after_turn", key: str | None = None
    ) -> Result[Reply, LoopError]:
        """Send, and give the reply of the turn that takes the message."""

        async def work() -> Reply | Problem:
            seq = await self._queue(content, when, key)
            return await self._reply(partial(replies.reply_to_input, seq=seq))

        return await self._attempt(work())

    async def approve(self, call_id: str) -> Result[Reply, LoopError]:
        return await self._attempt(self._judge(e.CallApproved(call_id)))

    async def deny(self, call_id: str, reason: str = "") -> Result[Reply, LoopError]:
        return await self._attempt(self._judge(e.CallDenied(call_id, reason or "")))

    async def resume(self) -> Result[Reply, LoopError]:
        """Go on after a pause or a failure, or wait for the turn under way, or give the last."""

        async def work() -> Reply | Problem:
            _, resumed = await self._append(intents.resume)
            return await self._reply(partial(replies.reply_to_resume, resumed))

        return await self._attempt(work())

    async def cancel(self, *, turn: int | None = None) -> Result[bool, LoopError]:
        """Cancel the running turn, or only the one with this number. False if there is none."""

        async def work() -> bool:
            running = (await self._refresh()).turn
            if running is None:
                return False
            intent = partial(intents.cancel, number=running.number if turn is None else turn)
            before, after = await self._append(intent)
            return before is not after

        return await self._attempt(work())

    async def _attempt(self, work: Awaitable[T | Problem]) -> Result[T, LoopError]:
        journal = self._journal
        return await attempt(work, lambda: intents.visible_history(journal.state, self._user_id))

    async def _refresh(self) -> State:
        if not self._release.alive:
            raise RuntimeError("this conversation object is closed; open another with its id")
        await self._journal.catch_up()
        if problem := intents.wrong_user(self._journal.state, self._user_id):
            raise loop_error(problem)
        return self._journal.state

    async def _append(self, intent: Callable[[State], intents.Intent]) -> tuple[State, State]:
        def write(draft: Draft[State]) -> tuple[State, State]:
            before = draft.state
            refusal = intents.wrong_user(before, self._user_id)
            draft.add(refusal or intents.unless_ended(before, intent(before)))
            return before, draft.state

        await self._refresh()
        before, after = await self._journal.commit(write)
        if before is after and has_work(after):  # whoever left this work may have told nobody
            await self._engine.wake(self.id, after.seq)
        return before, after

    async def _queue(self, content: Content, when: intents.When, key: str | None) -> int:
        intent = sending(content, when, key)
        if not self._journal.state.seq:  # on its own: a worker cannot fill the first position
            await self._journal.commit(self._draft_opening, fresh=True)
        _, queued = await self._append(intent)
        return replies.input_seq(queued, key)

    def _draft_opening(self, draft: Draft[State]) -> None:
        if not draft.state.seq and self._release.alive:
            draft.add([e.Opened(self._user_id)])

    async def _judge(self, verdict: e.CallApproved | e.CallDenied) -> Reply | Problem:
        _, judged = await self._append(partial(intents.judge, verdict=verdict))
        _, turn = judged.verdicts[verdict.call_id]
        return await self._reply(partial(replies.reply_of_turn, number=turn))

    async def _reply(self, goal: Goal) -> Reply | Problem:
        try:
            async with asyncio.timeout(self._timeout):
                return await self._watch(goal)
        except TimeoutError:
            waited = f"no reply came from the task queue {self._engine.task_queue!r} in time"
            return Problem("timeout", f"{waited}; the input is stored, and will be answered")

    async def _watch(self, goal: Goal) -> Reply | Problem:
        journal = self._journal
        with journal.watching():
            while (outcome := goal(journal.state)) is None:
                seq = journal.state.seq
                await journal.changed(_QUIET)
                if journal.state.seq == seq:
                    has_stopped = await self._engine.has_stopped(self.id)
                    await journal.catch_up()  # which also reports a store that has failed
                    if has_stopped and journal.state.seq == seq:
                        return self._given_up()
        return outcome

    def _given_up(self) -> Problem:
        return Problem(
            "engine_error",
            f"the workflow {self._engine.workflow_id(self.id)!r} ended with work left: see the "
            "workers' output, check that they use this store, and then call resume()",
        )
