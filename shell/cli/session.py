"""A chat's course: `listen` answers what is typed, while we see to approvals and to leaving."""

import asyncio
from collections.abc import Coroutine
from typing import Any, Protocol

from returns.result import Failure

from turnfold.core.decider import has_work
from turnfold.core.exchange import Delta
from turnfold.core.messages import ToolCall
from turnfold.core.progress import Progress
from turnfold.core.replies import Reply, reply_of_turn, standstill
from turnfold.core.state import State

from ..agent import Agent
from ..conversation import AsyncConversation
from ..errors import LoopError, loop_error
from .activity import DECLINED
from .common import unwrap


class Face(Protocol):
    """What a chat is typed into and shown on: a terminal, or plain streams."""

    async def serve(self, session: "Session") -> None:
        """Pass input to the session, until cancelled."""

    async def ask(self, call: ToolCall) -> bool:
        """Whether the call may run. It never returns if there is nobody to ask."""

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
        self._journal = self.chat._handle.journal
        self._typed: asyncio.Queue[str] = asyncio.Queue()
        self._turns_shown: set[int] = set()
        self._tasks: set[asyncio.Task[object]] = set()
        self._over: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def state(self) -> State:
        return self._journal.state

    async def run(self) -> None:
        """Until input has ended and been answered. Cancelling this cancels the running turn."""
        try:
            self._start(self._face.serve(self))
            self._start(self._listen())
            self._start(self._settle_approvals())
            self._start(self._show_others_turns(after=len(self.state.turns)))
            await self._over
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    # What a face calls.

    def say(self, text: str) -> None:
        self._typed.put_nowait(text)

    def cancel(self) -> None:
        self._start(self._cancel())

    def retry(self) -> None:
        self._start(self._resume())

    def leave(self) -> None:
        self.is_leaving = True
        self._start(self._finish_what_is_queued())

    # The tasks.

    async def _listen(self) -> None:
        unwrap(await self.chat.listen(self._typed))
        raise LoopError("ended", "the conversation has ended")

    async def _cancel(self) -> None:
        unwrap(await self.chat.cancel())

    async def _resume(self) -> None:
        before = self.state
        result = await self.chat.resume()
        if isinstance(result, Failure) and self.state is before:  # a turn reports its own failure
            self._face.on_error(result.failure())

    async def _finish_what_is_queued(self) -> None:
        await self._typed.join()
        while has_work(self.state) or (self._approves_all and self._awaiting()):
            await self._journal.changed(None)
        await self.chat._handle.dispatcher.flush()
        await asyncio.sleep(0)  # a turn that another process ended is shown first
        self._end()

    async def _settle_approvals(self) -> None:
        while True:
            if (call := self._awaiting()) is None:
                await self._journal.changed(None)
                continue
            await self.chat._handle.dispatcher.flush()  # the question comes after what led to it
            verdict = self._approves_all or await self._ask(call)
            if verdict is not None:
                chat = self.chat
                result = await (chat.approve(call.id) if verdict else chat.deny(call.id, DECLINED))
                if isinstance(result, Failure) and call in self.state.pending_approvals:
                    raise result.failure()  # it was not stored; any other failure is the turn's

    async def _ask(self, call: ToolCall) -> bool | None:
        """None if the question lapses: the turn is cancelled, or another process answers it."""
        asking = asyncio.create_task(self._face.ask(call))
        asking.add_done_callback(lambda _: self._journal.notify())
        try:
            while call in self.state.pending_approvals:
                if asking.done():
                    return asking.result()
                await self._journal.changed(None)
            return None
        finally:
            asking.cancel()

    async def _show_others_turns(self, after: int) -> None:
        """Callbacks tell only of our own work, and another process may be the one that answers."""
        while True:
            state = self.state
            await self.chat._handle.dispatcher.flush()
            for number in range(after + 1, len(state.turns) + 1):
                if number not in self._turns_shown and (outcome := reply_of_turn(state, number)):
                    if isinstance(outcome, Reply):
                        self._face.on_reply(outcome)
                    else:
                        self._on_error(loop_error(outcome))
            after = len(state.turns)
            if self.state is state:
                await self._journal.changed(None)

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
        else:
            self.has_failed |= error.kind != "cancelled"
            self._face.on_error(error)

    def _start(self, work: Coroutine[Any, Any, object]) -> None:
        def done(task: asyncio.Task[object]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self._end(error)

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(done)

    def _end(self, error: BaseException | None = None) -> None:
        if not self._over.done():
            self._over.set_exception(error) if error else self._over.set_result(None)
