"""Conversations, whether they drive their own turns or leave them to workers."""

import asyncio
import contextlib
import copy
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Generic, Literal, Self

from returns.result import Failure, Result

from turnfold.adapters.guards import Guard, guards_in
from turnfold.adapters.stores import StoreError
from turnfold.adapters.tools.results import as_result
from turnfold.core.context.request import instructions
from turnfold.core.log import exports
from turnfold.core.log.exports import read_export
from turnfold.core.machine import intents
from turnfold.core.machine.reducer import step
from turnfold.core.machine.state import State
from turnfold.core.toolkit import check_sending
from turnfold.core.values import events as e
from turnfold.core.values.config import HistoryMode, HistoryModeName
from turnfold.core.values.events import Event
from turnfold.core.values.exchange import Analytics, Delta
from turnfold.core.values.frozen import copy_with
from turnfold.core.values.jsontext import dump, parse
from turnfold.core.values.messages import Content, Message, ToolCall, ToolResult, said, user_message
from turnfold.core.values.problem import Problem
from turnfold.core.views import replies
from turnfold.core.views.progress import Progress, as_logged
from turnfold.core.views.replies import Reply, is_answering

from .agent import Agent, Compaction, Deps, Output, built, options_for
from .answerers import TASK_QUEUE, LocalHandle, RemoteHandle, queue_at
from .checks import check_count, check_names, due_at
from .engine.log import fork_log
from .engine.observer import Feed
from .engine.registry import Registry
from .errors import LoopError, loop_error, unwrap
from .handlers import Handlers, gather_callbacks
from .listening import Listener
from .session import (
    Handle,
    Intending,
    OpensLog,
    StoreChoice,
    ask_guards,
    store_message,
    store_result,
    store_verdict,
)

# The methods of a conversation that read its log, and add nothing to it.


class ReadsLog(OpensLog):
    _handle: Handle

    def watch(self, after: int = 0) -> AsyncGenerator[Event | Delta, None]:
        """Each event past the `seq` `after`, once and in order, with replies' text in between.

        It goes on until it is closed, which cancels nothing. A failure raises `LoopError`.
        """
        if isinstance(after, bool) or not isinstance(after, int):
            raise TypeError(f"after must be an event's seq, not {type(after).__name__}")
        if not 0 <= after < 2**62:
            raise ValueError(f"after must be 0 or an event's seq, not {after}")
        return self._watch(after)

    async def load_history(self) -> Result[None, LoopError]:
        """Have a lazy conversation read its whole log, and keep all of it from here on."""
        return (await self._handle.attempt(self._handle.load_history())).map(lambda _: None)

    async def fork(
        self, at: int | None = None, *, id: str | None = None
    ) -> Result[Self, LoopError]:
        """A new conversation in the same store, as this one was at `seq` `at` (now, by default)."""

        async def work() -> Self:
            handle, log = self._handle, self._handle.log
            latest = (await handle.refresh()).seq
            events = await log.store.read(log.id) if log.events is None else log.events
            new_id = id or log.clock.token()
            await fork_log(events, latest if at is None else at, log.id, log.store, new_id)
            fork = copy.copy(self)
            fork._handle = handle.sibling(new_id)
            await fork._handle.refresh()
            return fork

        return await self._handle.attempt(work())

    async def _watch(self, after: int) -> AsyncGenerator[Event | Delta, None]:
        handle = self._handle
        unwrap(await self.refresh())  # which fails if the log is another user's
        try:
            with handle.streaming(), Feed(handle.log, after) as feed:
                while not handle.is_closed:
                    items = await feed.take()
                    if items and not handle.log.state.seq:  # it was opened since we looked
                        unwrap(await self.refresh())
                    for item in items:
                        yield item
                    await feed.wait()
        except StoreError as error:
            raise loop_error(error) from None


# What can be done to a conversation, whoever drives it. Each method appends an input.


class Client(ReadsLog, Generic[Output]):
    # Methods that wait for a turn.

    async def send_message(
        self, content: Content, *, when: intents.When = "after_turn", key: str | None = None
    ) -> Result[Reply[Output], LoopError]:
        """Send, and give the reply of the turn that takes the message."""
        check_sending(when, key)
        return await self._handle.attempt(self._send(user_message(content), when, key))

    async def approve(
        self, call_id: str, *, by: str | None = None, arguments: Mapping[str, Any] | None = None
    ) -> Result[Reply[Output], LoopError]:
        """Let a pending call run, with the `arguments` given here if there are any."""
        check_names(by=by)
        if not isinstance(arguments, Mapping | None):
            raise TypeError(f"arguments must be a mapping, not {type(arguments).__name__}")
        edit = None if arguments is None else dump(arguments)
        return await self._handle.attempt(
            self._judge(e.CallApproved(call_id, by=by, arguments=edit))
        )

    async def deny(
        self, call_id: str, reason: str = "", *, by: str | None = None
    ) -> Result[Reply[Output], LoopError]:
        check_names(by=by)
        return await self._handle.attempt(self._judge(e.CallDenied(call_id, reason or "", by=by)))

    async def resolve(
        self, call_id: str, result: object, *, is_error: bool = False
    ) -> Result[Reply[Output], LoopError]:
        """Give a deferred call its result: whatever its tool might have returned."""
        given = as_result(call_id, result, is_error=is_error)
        return await self._handle.attempt(self._resolve(given))

    async def resume(self) -> Result[Reply[Output], LoopError]:
        """Go on after a pause, a failure or a crash. With nothing to do, give the last reply."""

        async def work() -> Reply | Problem:
            self._refuse_deadlock()
            before, resumed = await self._handle.append(intents.resume)
            is_reopened = resumed.turn is not None and before.turn is None
            own = resumed.turn.inputs if resumed.turn and is_reopened else self._handle.sent
            return await self._reply(partial(replies.reply_to_resume, resumed), own)

        return await self._handle.attempt(work())

    async def compact(self) -> Result[bool, LoopError]:
        """Summarise old turns now. False if there are none."""

        async def work() -> bool | Problem:
            self._refuse_deadlock()
            _, asked = await self._handle.append(intents.compact)
            if not asked.upkeep.compact_upto:
                return False
            return await self._handle.wait_for(replies.compaction_outcome)

        return await self._handle.attempt(work())

    # Methods that only append, and so may be called from a handler or a tool.

    async def submit(
        self,
        content: Content,
        *,
        when: intents.When = "after_turn",
        key: str | None = None,
        at: datetime | None = None,
        notice: bool = False,
    ) -> Result[None, LoopError]:
        """Queue a message, now or `at` a time, and return. Whoever drives next answers it.

        A `notice` is the application's word and not the user's, and the model is told so.
        """
        check_sending(when, key)
        message, due = user_message(content, "app" if notice else None), due_at(at, when)

        async def work() -> Problem | None:
            seq, *_ = await store_message(self._handle, message, when, key, due)
            self._handle.note_sent(seq)
            return await self._handle.log.ask(partial(replies.refusal_of_input, seq=seq))

        return await self._handle.attempt(work())

    async def unschedule(self, key: str) -> Result[bool, LoopError]:
        """Drop the timer that has this key. False if there is none, as once it has fired."""
        if not isinstance(key, str):  # None would name every timer that has no key
            raise TypeError(f"key must be text, not {key!r}")
        return await self._changes(partial(intents.unschedule, key=key))

    async def add_message(
        self, role: Literal["user", "assistant"], content: Content, *, author: str | None = None
    ) -> Result[None, LoopError]:
        """Add to the history at the next safe place, and start no turn."""
        if role not in ("user", "assistant"):
            raise ValueError(f"role must be 'user' or 'assistant', not {role!r}")
        check_names(author=author)
        given = Message(role, user_message(content).parts)

        async def work() -> Problem | None:
            message, guarded = await ask_guards(self._handle, given)
            await self._handle.append(
                partial(intents.add_message, added=e.MessageAdded(message, author, guarded=guarded))
            )
            return intents.refusal(guarded)

        return await self._handle.attempt(work())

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
            lambda it: [e.HistoryModeSet(it.setup.history_mode.changed(mode, limit))]
        )

    async def import_conversation(self, data: object) -> Result[None, LoopError]:
        """Replace the history, state, metadata and counters with those of an export."""

        async def work() -> Problem | None:
            imported = await self._handle.guarded_import(read_export(data))
            if isinstance(imported, Problem):
                return imported
            await self._handle.append(partial(intents.restore, imported=imported))
            return None

        return await self._handle.attempt(work())

    async def end_conversation(self) -> Result[None, LoopError]:
        return await self._append(intents.end)

    async def reset_conversation(self) -> Result[None, LoopError]:
        return await self._append(intents.reset)

    # What those have in common.

    async def _send(
        self,
        message: Message,
        when: intents.When,
        key: str | None,
        on_queued: Callable[[int, State], None] | None = None,
    ) -> Reply | Problem:
        self._refuse_deadlock()
        seq, is_new, queued = await store_message(self._handle, message, when, key, answerable=True)
        if on_queued is not None:
            on_queued(seq, queued)
        try:
            goal = partial(replies.reply_to_input, seq=seq)
            return await self._reply(goal, [seq] if is_new else [])
        finally:  # until now, no other caller of this object may take the turn for its own
            self._handle.note_sent(seq)

    async def _judge(self, verdict: e.CallApproved | e.CallDenied) -> Reply | Problem:
        self._refuse_deadlock()
        await store_verdict(handle := self._handle, verdict)
        return await self._reply(partial(replies.reply_to_call, id=verdict.call_id), handle.sent)

    async def _resolve(self, result: ToolResult) -> Reply | Problem:
        await store_result(handle := self._handle, result)
        if handle.is_holding_up:  # the tool itself has it already, and is yet to return
            return Reply(status="waiting")
        return await self._reply(partial(replies.reply_to_call, id=result.call_id), handle.sent)

    async def _reply(
        self, goal: Callable[[State], replies.Outcome], own: Sequence[int]
    ) -> Reply | Problem:
        outcome = await self._handle.wait_for(goal, own)
        return outcome if isinstance(outcome, Problem) else self._handle.typed(outcome)

    async def _append(self, intent: Intending) -> Result[None, LoopError]:
        return (await self._changes(intent)).map(lambda _: None)

    async def _changes(self, intent: Intending) -> Result[bool, LoopError]:
        states = await self._handle.attempt(self._handle.append(intent))
        return states.map(lambda each: each[0] is not each[1])

    def _refuse_deadlock(self) -> None:
        if self._handle.is_holding_up:
            raise RuntimeError(
                "this call waits for a turn, and that turn is waiting for this handler or tool; "
                "use submit() to queue a message"
            )


# The getters that all conversation classes share. They read the state, and never drive.


class Getters:
    """These show the log as this object last saw it; `refresh` catches up with other writers."""

    _handle: Handle

    def get_messages(self) -> list[Message]:
        """The system prompt, if there is one, and the whole history."""
        state, _ = self._handle.whole()
        system = self._system(state)
        return [*([said("system", system)] if system else []), *state.messages]

    def get_state(self) -> dict[str, Any]:
        values: dict[str, Any] = parse(self._handle.state.setup.values.text)
        return values

    def get_metadata(self) -> dict[str, Any]:
        metadata: dict[str, Any] = parse(self._handle.state.setup.metadata.text)
        return metadata

    def get_analytics(self) -> Analytics:
        return self._handle.state.analytics

    def get_history_mode(self) -> HistoryMode:
        return self._handle.history_mode(self._handle.state)

    def pending_approvals(self) -> tuple[ToolCall, ...]:
        return self._handle.state.pending_approvals

    def events(self) -> list[Event]:
        state, events = self._handle.whole()
        return events[: state.seq]

    def export_conversation(self) -> dict[str, Any]:
        """Plain JSON data that `import_conversation` restores."""
        state, _ = self._handle.whole()
        return exports.export(state, self._system(state), self._handle.log.clock.now_ms())

    def _system(self, state: State) -> str:
        return instructions(copy_with(state.setup, config=self._handle.config(state)))


# `AsyncConversation`: a durable conversation that has its agent, and drives its own turns.


class AsyncConversation(Getters, Client[Output], Generic[Deps, Output]):
    """Any number of objects, in any processes, may have the same `id` and `store` open at once.

    Omitted history options keep what the log has; a new log has `"full"` and 5. With `lazy`, it
    opens from a snapshot, and holds only what its next request needs.
    """

    _handle: LocalHandle

    def __init__(
        self,
        agent: Agent[Deps, Output],
        *,
        id: str | None = None,
        store: StoreChoice = None,
        user_id: str | None = None,
        handlers: Handlers | None = None,
        on_message: Callable[[Reply[Output]], object] | None = None,
        on_error: Callable[[LoopError], object] | None = None,
        on_complete: Callable[[Analytics], object] | None = None,
        on_progress: Callable[[Progress], object] | None = None,
        on_delta: Callable[[Delta], object] | None = None,
        max_turns: int | None = None,
        history_mode: HistoryModeName | None = None,
        history_limit: int | None = None,
        compaction: Compaction | None = None,
        distill: bool = False,
        deps: Deps | None = None,
        lazy: bool = False,
    ) -> None:
        check_count("max_turns", max_turns, optional=True)
        callbacks = gather_callbacks(
            handlers,
            on_message=on_message,
            on_error=on_error,
            on_complete=on_complete,
            on_progress=on_progress,
            on_delta=on_delta,
        )
        options = options_for(compaction)._replace(max_turns=max_turns, distills=bool(distill))
        self._handle = LocalHandle(
            Registry(built(agent), options),
            id,
            store,
            user_id=user_id,
            callbacks=callbacks,
            deps=deps,
            lazy=lazy,
            history=(history_mode, history_limit),
        )

    async def stream_message(
        self, content: Content, *, when: intents.When = "after_turn", key: str | None = None
    ) -> AsyncGenerator[Delta | Progress | Result[Reply[Output], LoopError], None]:
        """`send_message`, yielding deltas and progress, and last the result.

        Closing it early cancels the turn.
        """
        check_sending(when, key)
        items: asyncio.Queue[Delta | Progress | None] = asyncio.Queue()
        queued: list[int] = []

        def tap(item: Progress | Delta, state: State) -> None:
            if queued and replies.is_answering(state, queued[0]):
                items.put_nowait(item)

        work = self._send(user_message(content), when, key, lambda seq, _: queued.append(seq))
        task = asyncio.ensure_future(self._handle.attempt(work))
        task.add_done_callback(lambda _: items.put_nowait(None))
        self._handle.observer.taps.append(tap)
        try:
            while (item := await items.get()) is not None:
                yield item
        finally:
            self._handle.observer.taps.remove(tap)
            task.cancel()
            await asyncio.wait([task])
        yield task.result()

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
            self._refuse_deadlock()
            await self._handle.refresh()
            leaving = lambda state: intents.leave(state, self._handle.sent)  # noqa: E731
            await Listener(self._handle.runner, submit, settle, leaving).run(queue)

        return await self._handle.attempt(work())

    async def transfer(self, agent: Agent) -> Result[None, LoopError]:
        self._handle.registry.enrol(built(agent))
        return await self._append(partial(intents.transfer, agent=agent.name))


# `AsyncRemoteConversation`: a conversation that workers drive.


_NO_AGENT_YET = Problem(
    "invalid_input", "no agent has answered yet, so there is none to transfer from"
)


class AsyncRemoteConversation(Getters, Client):
    """A conversation that workers drive. It needs neither the agent, nor its tools or keys.

    To stop waiting, by `timeout` or otherwise, leaves the turn running; `cancel` ends it.
    """

    _handle: RemoteHandle

    def __init__(
        self,
        *,
        store: StoreChoice,
        temporal: str | None = None,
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
        queue = queue_at(temporal, task_queue)
        self._handle = RemoteHandle(id, store, user_id, queue, timeout, guards_in(guards))

    async def read(self) -> Result[State, LoopError]:
        """The state as it is now, with its `messages`, `pending_approvals` and `analytics`."""
        return await self._handle.attempt(self._handle.load_history())

    async def transfer(self, agent: Agent | str) -> Result[None, LoopError]:
        """To an agent, or its name. Only a worker that knows the name will answer from then on."""
        name = agent.name if isinstance(agent, Agent) else agent
        check_names(agent=name or "")
        return await self._append(
            lambda state: intents.transfer(state, name) if state.setup.agent else _NO_AGENT_YET
        )

    async def stream_message(
        self, content: Content, *, when: intents.When = "after_turn", key: str | None = None
    ) -> AsyncGenerator[Delta | Progress | Result[Reply, LoopError], None]:
        """`send_message`, yielding deltas and progress, and last the result.

        Closing it early cancels nothing.
        """
        check_sending(when, key)
        queued: list[tuple[int, State]] = []
        is_settled, loop = asyncio.Event(), asyncio.get_running_loop()

        def on_queued(seq: int, state: State) -> None:  # on the object's loop, maybe not ours
            queued.append((seq, state))
            loop.call_soon_threadsafe(is_settled.set)

        work = self._handle.attempt(self._send(user_message(content), when, key, on_queued))
        sending = asyncio.ensure_future(work)
        sending.add_done_callback(lambda _: is_settled.set())
        try:
            await is_settled.wait()
            if queued:
                async with contextlib.aclosing(self._narrate(*queued[0], sending)) as items:
                    async for item in items:
                        yield item
            result = await sending
        finally:
            sending.cancel()
            await asyncio.wait([sending])
        yield result

    async def _narrate(
        self, seq: int, state: State, sending: "asyncio.Future[Result[Reply, LoopError]]"
    ) -> AsyncGenerator[Delta | Progress, None]:
        """What the turn that takes the input at `seq` shows, until `sending` has its result."""
        # If the store fails for good, that result says so.
        with contextlib.suppress(StoreError), Feed(self._handle.log, state.seq) as feed:
            is_over = False
            sending.add_done_callback(lambda _: feed.wake())
            while not is_over:
                if is_over := sending.done():
                    feed.wake()
                for item in await feed.take():
                    if isinstance(item, Delta):
                        if is_answering(state, seq):
                            yield item
                    elif isinstance(after := step(state, item), State):
                        for progress in as_logged(state, item, after, seq):
                            yield progress
                        state = after
                if not is_over:
                    await feed.wait()
