"""`AsyncConversation`: a durable conversation. Each method appends input, then sees it through."""

import asyncio
import copy
from collections.abc import AsyncGenerator, Callable
from functools import partial
from typing import Any

from returns.result import Failure, Result

from turnfold.core.formats import imports
from turnfold.core.machine import intents
from turnfold.core.machine.state import State
from turnfold.core.values import events as e
from turnfold.core.values.config import HistoryMode, HistoryModeName
from turnfold.core.values.exchange import Delta
from turnfold.core.values.messages import Content
from turnfold.core.values.problem import Problem
from turnfold.core.views import replies
from turnfold.core.views.analytics import Analytics
from turnfold.core.views.progress import Progress
from turnfold.core.views.replies import Reply

from ..conversations.getters import Getters
from ..conversations.handle import Handle, StoreChoice, with_output
from ..engine.forking import fork_log
from ..engine.roster import Roster
from ..engine.world import current_world
from ..errors import LoopError, loop_error
from ..opening import OpensLog, read_if_unread
from .agent import Agent, Compaction, check_count
from .checks import check_names, sending
from .handlers import Handlers, gather_callbacks
from .listening import Listener


class AsyncConversation(Getters, OpensLog):
    """Any number of objects, in any processes, may have the same `id` and `store` open at once.

    Omitted history options keep what the log has; a new log has `"full"` and 5.
    """

    def __init__(
        self,
        agent: Agent,
        *,
        id: str | None = None,
        store: StoreChoice = None,
        user_id: str | None = None,
        handlers: Handlers | None = None,
        on_message: Callable[[Reply], object] | None = None,
        on_error: Callable[[LoopError], object] | None = None,
        on_complete: Callable[[Analytics], object] | None = None,
        on_progress: Callable[[Progress], object] | None = None,
        on_delta: Callable[[Delta], object] | None = None,
        max_turns: int | None = None,
        history_mode: HistoryModeName | None = None,
        history_limit: int | None = None,
        compaction: Compaction | None = None,
        distill: bool = False,
        deps: Any = None,
    ) -> None:
        check_count("max_turns", max_turns)
        check_names(id=id, user_id=user_id)
        callbacks = gather_callbacks(
            handlers,
            on_message=on_message,
            on_error=on_error,
            on_complete=on_complete,
            on_progress=on_progress,
            on_delta=on_delta,
        )
        roster = Roster(agent, max_turns=max_turns, compaction=compaction, distill=distill)
        id = id or current_world.get().token()
        history = (history_mode, history_limit)
        self._handle = Handle(roster, id, store, user_id, callbacks, history, deps)

    async def _read_log(self) -> Result[object, LoopError]:
        return await self.refresh()

    async def close(self) -> None:
        """Let go of the store. The conversation itself stays as it is."""
        await self._handle.close()

    def _loaded(self) -> Handle:
        read_if_unread(self._handle.journal)
        return self._handle

    # Methods that wait for a turn.

    async def send_message(
        self, content: Content, *, when: intents.When = "after_turn", key: str | None = None
    ) -> Result[Reply, LoopError]:
        """Send, and give the reply of the turn that takes the message."""
        return await self._handle.attempt(self._send(content, when, key, lambda seq: None))

    async def stream_message(
        self, content: Content, *, when: intents.When = "after_turn", key: str | None = None
    ) -> AsyncGenerator[Delta | Progress | Result[Reply, LoopError], None]:
        """`send_message`, yielding deltas and progress, and last the result.

        Closing it early cancels the turn.
        """
        items: asyncio.Queue[Delta | Progress | None] = asyncio.Queue()
        queued: list[int] = []

        def tap(item: Progress | Delta, state: State) -> None:
            if queued and replies.is_answering(state, queued[0]):
                items.put_nowait(item)

        work = self._handle.attempt(self._send(content, when, key, queued.append))
        task = asyncio.ensure_future(work)
        task.add_done_callback(lambda _: items.put_nowait(None))
        self._handle.dispatcher.taps.append(tap)
        try:
            while (item := await items.get()) is not None:
                yield item
        finally:
            self._handle.dispatcher.taps.remove(tap)
            task.cancel()
            await asyncio.wait([task])
        yield task.result()

    async def approve(self, call_id: str) -> Result[Reply, LoopError]:
        return await self._handle.attempt(self._judge(e.CallApproved(call_id)))

    async def deny(self, call_id: str, reason: str = "") -> Result[Reply, LoopError]:
        return await self._handle.attempt(self._judge(e.CallDenied(call_id, reason or "")))

    async def resume(self) -> Result[Reply, LoopError]:
        """Go on after a pause, a failure or a crash. With nothing to do, give the last reply."""

        async def work() -> Reply | Problem:
            self._handle.pilot.refuse_deadlock()
            _, resumed = await self._handle.append(intents.resume)
            return await self._reply(partial(replies.reply_to_resume, resumed))

        return await self._handle.attempt(work())

    async def compact(self) -> Result[bool, LoopError]:
        """Summarise old turns now. False if there are none."""

        async def work() -> bool | Problem:
            self._handle.pilot.refuse_deadlock()
            _, asked = await self._handle.append(intents.compact)
            if not asked.compact_upto:
                return False
            return await self._handle.pilot.pursue(replies.compaction_outcome)

        return await self._handle.attempt(work())

    async def listen(
        self, queue: "asyncio.Queue[Any]", settle: float = 0.15
    ) -> Result[None, LoopError]:
        """Answer what arrives on `queue`, a burst a turn, until cancelled or ended."""

        async def submit(item: Content, key: str) -> Result[None, LoopError]:
            try:
                return await self.submit(item, key=key)
            except TypeError as error:  # one bad item must not end the agent
                return Failure(LoopError("invalid_input", str(error)))

        async def work() -> None:
            self._handle.pilot.refuse_deadlock()
            await self._handle.refresh()
            await Listener(self._handle.pilot, submit, settle).run(queue)

        return await self._handle.attempt(work())

    # Methods that only append, and so may be called from a handler or a tool.

    async def submit(
        self, content: Content, *, when: intents.When = "after_turn", key: str | None = None
    ) -> Result[None, LoopError]:
        """Queue a message and return. Whoever drives next answers it."""
        return await self._append(sending(content, when, key))

    async def cancel(self, *, turn: int | None = None) -> Result[bool, LoopError]:
        """Cancel the running turn, or only the one with this number. False if there is none."""

        async def work() -> bool:
            running = (await self._handle.refresh()).turn
            if running is None:
                return False
            intent = partial(intents.cancel, number=running.number if turn is None else turn)
            before, after = await self._handle.append(intent)
            return before is not after

        return await self._handle.attempt(work())

    async def pause(self) -> Result[None, LoopError]:
        """Let running work finish, and start no more until `resume`."""
        return await self._append(intents.pause)

    async def transfer(self, agent: Agent) -> Result[None, LoopError]:
        self._handle.roster.enrol(agent)
        return await self._append(partial(intents.transfer, agent=agent.name))

    async def update_state(self, key: str, value: Any) -> Result[None, LoopError]:
        """Set a JSON value that the model sees. Dots in `key` nest."""
        return await self._append(lambda _: intents.set_value("state", key, value))

    async def update_metadata(self, key: str, value: Any) -> Result[None, LoopError]:
        """Set a JSON value that is never sent to the model."""
        return await self._append(lambda _: intents.set_value("metadata", key, value))

    async def set_history_mode(
        self, mode: HistoryModeName, limit: int | None = None
    ) -> Result[None, LoopError]:
        HistoryMode().changed(mode, limit)  # raises now if it is invalid
        return await self._append(
            lambda it: [e.HistoryModeSet(it.history_mode.changed(mode, limit))]
        )

    async def import_conversation(self, data: object) -> Result[None, LoopError]:
        """Replace the history, state, metadata and counters with those of an export."""
        imported = imports.read_export(data)
        if isinstance(imported, Problem):
            return Failure(loop_error(imported))
        return await self._append(partial(intents.restore, imported=imported))

    async def end_conversation(self) -> Result[None, LoopError]:
        return await self._append(intents.end)

    async def reset_conversation(self) -> Result[None, LoopError]:
        return await self._append(intents.reset)

    async def refresh(self) -> Result[None, LoopError]:
        """Catch up with other writers."""
        return (await self._handle.attempt(self._handle.refresh())).map(lambda _: None)

    async def fork(
        self, at: int | None = None, *, id: str | None = None
    ) -> Result["AsyncConversation", LoopError]:
        """A new conversation in the same store, as this one was at `seq` `at` (now, by default)."""

        async def work() -> AsyncConversation:
            handle, journal = self._handle, self._handle.journal
            latest = (await handle.refresh()).seq
            new_id, seq = id or journal.world.token(), latest if at is None else at
            forked = await fork_log(journal.events, seq, self.id, journal.store, new_id)
            fork = copy.copy(self)
            fork._handle = handle.sibling(new_id)
            fork._handle.journal.absorb(forked)
            return fork

        return await self._handle.attempt(work())

    async def _send(
        self,
        content: Content,
        when: intents.When,
        key: str | None,
        on_queued: Callable[[int], None],
    ) -> Reply | Problem:
        self._handle.pilot.refuse_deadlock()
        _, queued = await self._handle.append(self._by_known_agent(sending(content, when, key)))
        seq = replies.input_seq(queued, key)
        on_queued(seq)
        return await self._reply(partial(replies.reply_to_input, seq=seq))

    async def _judge(self, verdict: e.CallApproved | e.CallDenied) -> Reply | Problem:
        self._handle.pilot.refuse_deadlock()
        intent = self._by_known_agent(partial(intents.judge, verdict=verdict))
        _, judged = await self._handle.append(intent)
        _, turn = judged.verdicts[verdict.call_id]
        return await self._reply(partial(replies.reply_of_turn, number=turn))

    def _by_known_agent(
        self, intent: Callable[[State], intents.Intent]
    ) -> Callable[[State], intents.Intent]:
        """Store nothing that we would then be unable to answer."""

        def checked(state: State) -> intents.Intent:
            agent = self._handle.roster.acting(state)
            return agent if isinstance(agent, Problem) else intent(state)

        return checked

    async def _reply(self, goal: Callable[[State], replies.Outcome]) -> Reply | Problem:
        outcome = await self._handle.pilot.pursue(goal)
        return (
            outcome if isinstance(outcome, Problem) else with_output(self._handle.roster, outcome)
        )

    async def _append(self, intent: Callable[[State], intents.Intent]) -> Result[None, LoopError]:
        return (await self._handle.attempt(self._handle.append(intent))).map(lambda _: None)
