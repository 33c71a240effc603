"""A chat's course: `listen` answers what is typed, while we see to approvals and to leaving."""

import asyncio
from collections.abc import Coroutine
from typing import Any, Protocol

from returns.result import Failure

from turnfold.core.machine.decider import ENDED, has_work
from turnfold.core.machine.state import State
from turnfold.core.values.exchange import Delta
from turnfold.core.values.messages import ToolCall
from turnfold.core.views.progress import Progress
from turnfold.core.views.replies import Reply, reply_of_turn, standstill

from ..api.agent import Agent
from ..api.conversation import AsyncConversation
from ..errors import LoopError, loop_error
from .activity import DECLINED
from .common import unwrap


class Face(Protocol):
    """What a chat is typed into and shown on: a terminal, or plain streams."""

    async def serve(self, session: "Session") -> None:
        """Pass input to the session, until cancelled."""

    async def ask(self, call: ToolCall) -> None:
        """Put the question, until cancelled. An answer goes to the session's `judge`."""

    def on_delta(self, delta: Delta) -> None: ...

    def on_progress(self, progress: Progress) -> None: ...

    def on_reply(self, reply: Reply) -> None: ...

    def on_error(self, error: LoopError) -> None: ...


class Session:
    def __init__(self, agent: Agent, face: Face, *, id: str | None, store: str, yes: bool) -> None:
        self.chat = AsyncConversation(
            agent,
            id=id,
            store=store,
            on_delta=face.on_delta,
            on_progress=self._on_progress,
            on_message=face.on_reply,
            on_error=self._on_error,
        )
        self.has_failed = False  # whether any turn has, other than by a cancel
        self.is_leaving = False
        self._face, self._approves_all = face, yes
        self._log = self.chat._handle.log
        self._typed: asyncio.Queue[str] = asyncio.Queue()
        self._turns_seen = 0
        self._turns_shown: set[int] = set()
        self._tasks: set[asyncio.Task[object]] = set()
        self._orders: set[asyncio.Task[object]] = set()  # the tasks that the user asked for
        self._over: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def state(self) -> State:
        return self._log.state

    async def run(self) -> None:
        """Until input has ended and been answered. Cancelling this cancels the running turn."""
        self._turns_seen = self.state.turns_ended
        try:
            self._start(self._face.serve(self))
            self._start(self._listen())
            self._start(self._settle_approvals())
            self._start(self._follow_others())
            await self._over
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    # What a face calls.

    def say(self, text: str) -> None:
        self._typed.put_nowait(text)

    def judge(self, call: ToolCall, approved: bool) -> None:
        self._orders.add(self._start(self._judge(call, approved)))

    def cancel(self) -> None:
        self._orders.add(self._start(self._cancel()))

    def retry(self) -> None:
        self._orders.add(self._start(self._resume()))

    def leave(self) -> None:
        self.is_leaving = True
        self._start(self._finish_what_is_queued())

    # The tasks.

    async def _listen(self) -> None:
        unwrap(await self.chat.listen(self._typed))
        raise loop_error(ENDED)

    async def _judge(self, call: ToolCall, approved: bool) -> None:
        chat = self.chat
        result = await (chat.approve(call.id) if approved else chat.deny(call.id, DECLINED))
        # Unless the verdict was not stored, or lost a race, the turn reports its own failure.
        if isinstance(result, Failure):
            if call in self.state.pending_approvals:
                raise result.failure()
            if result.failure().kind == "conflict":
                self._face.on_error(result.failure())

    async def _cancel(self) -> None:
        unwrap(await self.chat.cancel())

    async def _resume(self) -> None:
        before = self.state
        result = await self.chat.resume()
        if isinstance(result, Failure) and self.state is before:  # a turn reports its own failure
            self._face.on_error(result.failure())

    async def _finish_what_is_queued(self) -> None:
        while True:
            await self._typed.join()
            if self._orders:
                await asyncio.wait(self._orders)
            elif has_work(self.state) or (self._approves_all and self._awaiting()):
                await self._log.changed(None)
            else:
                break
        await self._show_others_turns()
        self._end()

    async def _settle_approvals(self) -> None:
        while True:
            await self._flush()  # a question comes after what led to it
            if (call := self._awaiting()) is None:
                await self._log.changed(None)
            elif self._approves_all:
                await self._judge(call, approved=True)
            else:
                asking = self._start(self._face.ask(call))
                while call in self.state.pending_approvals:  # another process may settle it
                    await self._log.changed(None)
                asking.cancel()

    async def _follow_others(self) -> None:
        while True:
            state = self.state
            await self._show_others_turns()
            if self.state is state:
                await self._log.changed(None)

    async def _show_others_turns(self) -> None:
        """Callbacks tell only of our own work, and another process may be the one that answers."""
        state = self.state
        await self._flush()
        for number in range(self._turns_seen + 1, state.turns_ended + 1):
            if number not in self._turns_shown and (outcome := reply_of_turn(state, number)):
                self._turns_shown.add(number)
                if isinstance(outcome, Reply):
                    self._face.on_reply(outcome)
                else:
                    self._on_error(loop_error(outcome))
        self._turns_seen = state.turns_ended

    async def _flush(self) -> None:
        await self.chat._handle.observer.flush()

    def _awaiting(self) -> ToolCall | None:
        reply = standstill(self.state)
        return reply.pending[0] if reply and reply.pending else None

    def _on_progress(self, progress: Progress) -> None:
        if progress.type in ("complete", "error"):
            self._turns_shown.add(progress.metadata["turn"])
        self._face.on_progress(progress)

    def _on_error(self, error: LoopError) -> None:
        if error.kind == "handler_error" and isinstance(error.__cause__, OSError):
            self._end(error.__cause__)  # nothing more can be shown
        elif error.kind == "store_error" and self.is_leaving:
            self._end(error)  # `listen` would try again for ever
        elif not self._over.done():  # on the way out, we cancel the turn ourselves
            self.has_failed |= error.kind != "cancelled"
            self._face.on_error(error)

    def _start(self, work: Coroutine[Any, Any, object]) -> asyncio.Task[object]:
        def done(task: asyncio.Task[object]) -> None:
            self._tasks.discard(task)
            self._orders.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self._end(error)

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(done)
        return task

    def _end(self, error: BaseException | None = None) -> None:
        if not self._over.done():
            self._over.set_exception(error) if error else self._over.set_result(None)
