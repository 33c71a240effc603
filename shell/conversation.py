"""Conversations, whether they drive their own turns or leave them to workers.

Each method checks what it is given, puts it to the guards, and appends an intent of the core's.
Some then wait until the state holds their reply. Who brings that about is the `Answerer`'s affair.
"""

import asyncio
import contextlib
import copy
from collections.abc import (
    AsyncGenerator,
    Callable,
    Coroutine,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextvars import ContextVar
from datetime import datetime
from functools import partial
from typing import Any, Generic, Literal, NamedTuple, Self, TypeVar

from returns.result import Failure, Result

from turnfold.adapters.guards import Guard, guards_in
from turnfold.adapters.tools.results import as_result
from turnfold.core.context.request import instructions
from turnfold.core.kinds import CONVERSATION
from turnfold.core.log import exports
from turnfold.core.machine import intents, ledger, rewinds
from turnfold.core.machine.state import State
from turnfold.core.steps import check_sending
from turnfold.core.values import events as e
from turnfold.core.values.config import HistoryMode, HistoryModeName
from turnfold.core.values.events import Event
from turnfold.core.values.exchange import Analytics, Delta
from turnfold.core.values.frozen import copy_with
from turnfold.core.values.jsontext import dump, parse
from turnfold.core.values.messages import (
    Content,
    Message,
    Source,
    ToolCall,
    ToolResult,
    said,
    user_message,
)
from turnfold.core.values.owners import name_of
from turnfold.core.values.problem import Problem
from turnfold.core.views import replies
from turnfold.core.views.progress import Progress
from turnfold.core.views.replies import Reply

from .agent import Agent, Compaction, Deps, Input, Output, built, overrides_for
from .answerers import Answerer, Elsewhere, Here, Intending, Sent
from .bridge import call_soon
from .checks import TASK_QUEUE, check_count, check_names, due_at, queue_at
from .engine.log import fork_log
from .engine.observer import watch_log
from .engine.registry import Registry
from .errors import LoopError, attempt, or_raise, unwrap
from .handlers import Handlers, gather_callbacks
from .listening import Listener
from .logfiles import refuse_if_too_large
from .session import OnSession, Session, StoreChoice

T = TypeVar("T")
C = TypeVar("C", bound="BaseConversation[Any]")


class _Awaited(NamedTuple):
    """What a caller waits for, once its input is stored."""

    goal: Callable[[State], replies.Outcome]
    own: Sequence[int]  # the inputs whose turn is cancelled if the caller leaves


class BaseConversation(OnSession[State], Generic[Output, Input]):
    """The getters show the log as this object last saw it; `refresh` catches up with others."""

    _waits = True  # for replies; see `without_waiting`

    def __init__(self, answerer: Answerer) -> None:
        self._session, self._answerer = answerer.session, answerer
        self._sent: Sequence[int] = ()  # our inputs that may be unanswered, and that no send awaits

    # Methods that wait for a turn.

    async def send_message(
        self, content: Content | Input, *, when: intents.When = "after_turn", key: str | None = None
    ) -> Result[Reply[Output], LoopError]:
        """Send, and give the reply of the turn that takes the message."""
        check_sending(when, key)
        return await self._send(content, when, key, Sent())

    async def stream_message(
        self, content: Content | Input, *, when: intents.When = "after_turn", key: str | None = None
    ) -> AsyncGenerator[Delta | Progress | Result[Reply[Output], LoopError], None]:
        """`send_message`, yielding deltas and progress, and last the result.

        Closing it early cancels the turn, unless a worker drives that.
        """
        check_sending(when, key)
        sent = Sent()
        items: asyncio.Queue[Delta | Progress | None] = asyncio.Queue()
        show = partial(call_soon, asyncio.get_running_loop(), items.put_nowait)

        async def send() -> Result[Reply[Output], LoopError]:
            async with self._answerer.narrating(sent, show):
                return await self._send(content, when, key, sent)

        sending = asyncio.create_task(send())
        sending.add_done_callback(lambda _: items.put_nowait(None))
        try:
            while (item := await items.get()) is not None:
                yield item
        finally:
            sending.cancel()
            await asyncio.wait([sending])
        yield sending.result()

    async def approve(
        self, call_id: str, *, by: str | None = None, arguments: Mapping[str, Any] | None = None
    ) -> Result[Reply[Output], LoopError]:
        """Let a pending call run, with the `arguments` given here if there are any."""
        check_names(by=by)
        if not isinstance(arguments, Mapping | None):
            raise TypeError(f"arguments must be a mapping, not {type(arguments).__name__}")
        edit = None if arguments is None else dump(arguments)
        verdict = e.CallApproved(call_id, by=by, arguments=edit)
        return await self._reply_to(partial(self._store_verdict, verdict))

    async def deny(
        self, call_id: str, reason: str = "", *, by: str | None = None
    ) -> Result[Reply[Output], LoopError]:
        check_names(by=by)
        verdict = e.CallDenied(call_id, reason or "", by=by)
        return await self._reply_to(partial(self._store_verdict, verdict))

    async def resolve(
        self, call_id: str, result: object, *, is_error: bool = False
    ) -> Result[Reply[Output], LoopError]:
        """Give a deferred call its result: whatever its tool might have returned."""
        given = as_result(call_id, result, is_error=is_error)
        # The tool itself may have it already, and be yet to return.
        chat = without_waiting(self) if self._session.is_awaiting_caller else self
        return await chat._reply_to(partial(self._store_result, given))

    async def resume(self) -> Result[Reply[Output], LoopError]:
        """Go on after a pause, a failure or a crash. With nothing to do, give the last reply."""

        async def store_input() -> _Awaited:
            before, resumed = await self._answerer.append(intents.resume)
            own = resumed.turn.inputs if resumed.turn and not before.turn else self._sent
            return _Awaited(partial(replies.reply_to_resume, resumed), own)

        return await self._reply_to(store_input)

    async def compact(self) -> Result[bool, LoopError]:
        """Summarise old turns now. False if there are none."""

        async def work() -> bool | Problem:
            self._refuse_deadlock()
            async with self._answerer.attending():
                _, asked = await self._session.affinity.run(self._answerer.append(intents.compact))
                if not asked.jobs.compact_upto:
                    return False
                return await self._answerer.wait_for(replies.compaction_outcome)

        return await self._result_of(work())

    # Methods that only append, and so may be called from a handler or a tool.

    async def submit(
        self,
        content: Content | Input,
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
        due = due_at(at, when)

        async def work() -> Problem | None:
            message = await self._message(content, "app" if notice else None)
            _, queued = await self._answerer.append(await self._sending(message, when, key, due))
            self._note_sent(seq := replies.input_seq(queued, key))
            return await self._session.log.ask(partial(replies.refusal_of_input, seq=seq))

        return await self._attempt(work())

    async def signal(
        self, name: str, value: object = None, *, key: str | None = None
    ) -> Result[None, LoopError]:
        """Give a workflow's `wait_for` a value, now or when it comes to wait."""
        check_names(name=name or "", key=key)
        given = as_result("", value)
        if given.attachments or given.is_error:
            raise TypeError("a signal's value is text or JSON data")

        async def work() -> None:
            passed, guarded = await (await self._answerer.input_check()).result(given)
            signalled = e.Signalled(name, passed.content, passed.is_json, key, guarded=guarded)
            await self._answerer.append(partial(intents.signal, signalled=signalled))

        return await self._attempt(work())

    async def rewind(self, at: int | None = None) -> Result[None, LoopError]:
        """Take back the user's message stored at `seq` `at`, or the latest, and all that followed.

        The model is told which calls had run, and until it has answered, none is run again.
        """
        if isinstance(at, bool) or not isinstance(at, int | None):
            raise TypeError(f"at must be an event's seq, not {type(at).__name__}")

        async def work() -> None:
            await self._session.load_history()
            log = self._session.log
            await self._answerer.append(lambda it: rewinds.rewind(it, log.events or (), at))

        return await self._attempt(work())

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
            message, guarded = await self._ask_guards(given)
            await self._answerer.append(
                partial(intents.add_message, added=e.MessageAdded(message, author, guarded=guarded))
            )
            return intents.refusal(guarded)

        return await self._attempt(work())

    async def cancel(self, *, turn: int | None = None) -> Result[bool, LoopError]:
        """Cancel the running turn, or only the one with this number. False if there is none."""

        async def work() -> bool:
            running = (await self._session.refresh()).turn
            if running is None:
                return False
            intent = partial(intents.cancel, number=running.number if turn is None else turn)
            before, after = await self._answerer.append(intent)
            return before is not after

        return await self._attempt(work())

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
            check = await self._answerer.input_check()
            imported = await check.history(exports.read_export(data))
            if isinstance(imported, Problem):
                return imported
            await self._answerer.append(partial(intents.restore, imported=imported))
            return None

        return await self._attempt(work())

    async def end_conversation(self) -> Result[None, LoopError]:
        return await self._append(intents.end)

    async def reset_conversation(self) -> Result[None, LoopError]:
        return await self._append(intents.reset)

    # Methods that only read.

    def get_messages(self) -> list[Message]:
        """The system prompt, if there is one, and the whole history."""
        state, _ = self._session.whole()
        system = self._system(state)
        return [*([said("system", system)] if system else []), *state.messages]

    def get_state(self) -> dict[str, Any]:
        values: dict[str, Any] = parse(self._session.state.setup.values.text)
        return values

    def get_metadata(self) -> dict[str, Any]:
        metadata: dict[str, Any] = parse(self._session.state.setup.metadata.text)
        return metadata

    def get_analytics(self) -> Analytics:
        return self._session.state.analytics

    def get_history_mode(self) -> HistoryMode:
        return self._answerer.history_mode(self._session.state)

    def pending_approvals(self) -> tuple[ToolCall, ...]:
        return self._session.state.pending_approvals

    def events(self) -> list[Event]:
        return self._session.whole()[1]

    def export_conversation(self) -> dict[str, Any]:
        """Plain JSON data that `import_conversation` restores."""
        state, _ = self._session.whole()
        return exports.export(state, self._system(state), self._session.log.clock.now_ms())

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
        """Have a lazy conversation read its whole log now, so that no getter need block for it."""
        return (await self._attempt(self._session.load_history())).map(lambda _: None)

    async def fork(
        self, at: int | None = None, *, id: str | None = None
    ) -> Result[Self, LoopError]:
        """A new conversation in the same store, as this one was at `seq` `at` (now, by default)."""

        async def work() -> Self:
            log = self._session.log
            latest = (await self._session.refresh()).seq
            events = await log.store.read(log.id) if log.events is None else log.events
            new_id = id or log.clock.token()
            await fork_log(events, latest if at is None else at, log.id, log.store, new_id)
            fork = copy.copy(self)
            BaseConversation.__init__(fork, self._answerer.sibling(self._session.sibling(new_id)))
            await fork._session.refresh()
            return fork

        return await self._attempt(work())

    async def close(self) -> None:
        """Let go of the store, once running calls have finished. The log itself stays as it is."""
        await self._answerer.close()

    # Storing an input.

    async def _send(
        self, content: object, when: intents.When, key: str | None, sent: Sent
    ) -> Result[Reply[Output], LoopError]:
        async def store_input() -> _Awaited:
            message = await self._message(content)
            before, queued = await self._append_answerable(await self._sending(message, when, key))
            seq = replies.input_seq(queued, key)
            sent.set_result((seq, queued))
            own = [] if before is queued else [seq]
            return _Awaited(partial(replies.reply_to_input, seq=seq), own)

        sent.set_running_or_notify_cancel()  # so that no reader can cancel it
        try:
            return await self._reply_to(store_input)
        finally:  # until now, no other caller of this object may take the turn for its own
            if sent.done():
                self._note_sent(sent.result()[0])

    async def _message(self, content: object, source: Source | None = None) -> Message:
        if not (isinstance(content, str) or self._session.log.is_loaded):
            await self._session.refresh()  # to know whether its agent takes values
        return or_raise(self._answerer.message(content, source))

    async def _sending(
        self, message: Message, when: intents.When, key: str | None, due: int | None = None
    ) -> Intending:
        message, guarded = await self._ask_guards(message, key)
        return partial(
            intents.send, message=message, when=when, key=key, due_at=due, guarded=guarded
        )

    async def _ask_guards(
        self, message: Message, key: str | None = None
    ) -> tuple[Message, e.Guarded | None]:
        """A message whose key has been used is not stored, so the guards are not asked again."""
        check = await self._answerer.input_check()
        if not check.guards:
            return message, None
        refuse_if_too_large(e.InputQueued(message))  # before any guard has to read it
        is_repeat = await self._session.log.ask(partial(intents.is_repeat, key=key))
        return (message, None) if is_repeat else await check.message(message)

    async def _store_verdict(self, verdict: e.CallApproved | e.CallDenied) -> _Awaited:
        if isinstance(verdict, e.CallApproved) and verdict.arguments is not None:
            for call in (await self._session.refresh()).pending_approvals:
                edited = ToolCall(call.id, call.name, verdict.arguments)
                if call.id == verdict.call_id and (fault := self._answerer.check_edit(edited)):
                    raise LoopError("invalid_input", f"the edited arguments are not valid. {fault}")
        await self._append_answerable(partial(intents.judge, verdict=verdict))
        return _Awaited(partial(replies.reply_to_call, id=verdict.call_id), self._sent)

    async def _store_result(self, result: ToolResult) -> _Awaited:
        result, guarded = await (await self._answerer.input_check(result.call_id)).result(result)
        resolved = e.CallResolved(result, guarded=guarded)
        await self._answerer.append(partial(intents.resolve, resolved=resolved))
        return _Awaited(partial(replies.reply_to_call, id=result.call_id), self._sent)

    async def _append_answerable(self, intent: Intending) -> tuple[State, State]:
        """Store nothing that we would then be unable to answer."""
        return await self._answerer.append(
            lambda it: self._answerer.cannot_answer(it) or intent(it)
        )

    async def _append(self, intent: Intending) -> Result[None, LoopError]:
        return (await self._changes(intent)).map(lambda _: None)

    async def _changes(self, intent: Intending) -> Result[bool, LoopError]:
        states = await self._attempt(self._answerer.append(intent))
        return states.map(lambda each: each[0] is not each[1])

    def _note_sent(self, seq: int) -> None:
        unanswered = ledger.unanswered_inputs(self._session.log.state)
        self._sent = [each for each in (*self._sent, seq) if each in unanswered]

    # Waiting for its reply.

    async def _reply_to(
        self, store_input: Callable[[], Coroutine[Any, Any, _Awaited]]
    ) -> Result[Reply[Output], LoopError]:
        async def work() -> Reply | Problem:
            async with self._answerer.attending():
                goal, own = await self._session.affinity.run(store_input())
                outcome = await self._answerer.wait_for(goal, own)
            return outcome if isinstance(outcome, Problem) else self._answerer.typed(outcome)

        if not self._waits:
            return (await self._attempt(store_input())).map(lambda _: Reply(status="waiting"))
        self._refuse_deadlock()
        return await self._result_of(work())

    def _refuse_deadlock(self) -> None:
        if self._session.is_awaiting_caller:
            raise RuntimeError(
                "this call waits for a turn, and that turn is waiting for this handler or tool; "
                "use submit() to queue a message"
            )

    async def _attempt(self, work: Coroutine[Any, Any, T | Problem]) -> Result[T, LoopError]:
        """For brief work, which is done on whichever event loop this object is at work on."""
        return await self._result_of(self._session.affinity.run(work))

    async def _result_of(self, work: Coroutine[Any, Any, T | Problem]) -> Result[T, LoopError]:
        return await attempt(work, self._transcript)

    def _transcript(self) -> Sequence[Message]:
        """What a failure carries. A lazy conversation's starts at the last summary."""
        log = self._session.log
        summarised = len(log.state.history.archive) if log.events is None else 0
        return intents.visible_history(log.state, self._session.user_id)[summarised:]

    def _system(self, state: State) -> str:
        return instructions(copy_with(state.setup, config=self._answerer.config(state)))

    async def _watch(self, after: int) -> AsyncGenerator[Event | Delta, None]:
        session = self._session
        unwrap(await self.refresh())  # which fails if the log is another user's
        items = watch_log(session.log.store, session.id, after, lambda: not session.is_closed)
        with self._answerer.streaming():
            async with contextlib.aclosing(items):
                async for item in items:
                    if not session.log.state.seq:  # it was opened since we looked
                        unwrap(await self.refresh())
                    yield item


def without_waiting(chat: C) -> C:
    """The same conversation, whose methods return "waiting" as soon as their input is stored."""
    twin = copy.copy(chat)
    twin._waits = False
    return twin


def answerer_of(chat: object) -> Answerer | None:
    """That of a conversation, async or blocking. None for anything else."""
    chat = getattr(chat, "_async", chat)
    return chat._answerer if isinstance(chat, BaseConversation) else None


_wanted_lazily: ContextVar[str | None] = ContextVar("turnfold_wanted_lazily", default=None)


@contextlib.contextmanager
def opening_lazily(id: str) -> Iterator[None]:
    """A conversation with this id is lazy if it is made meanwhile, even by a user's function."""
    token = _wanted_lazily.set(id)
    try:
        yield
    finally:
        _wanted_lazily.reset(token)


class AsyncConversation(BaseConversation[Output, Input], Generic[Deps, Output, Input]):
    """A conversation that has its agent, and drives its own turns.

    Any number of objects, in any processes, may have the same `id` and `store` open at once.
    Omitted history options keep what the log has; a new log has `"full"` and 5. With `lazy`, it
    opens from a snapshot, and reads the rest only for a getter that needs it.
    """

    _answerer: Here

    def __init__(
        self,
        agent: Agent[Deps, Output, Input],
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
        compaction: Compaction | Literal[False] | None = None,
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
        overrides = overrides_for(compaction)._replace(
            max_turns=max_turns, distills=bool(distill), retry_for_ms=None
        )
        registry, history = Registry(built(agent), overrides), (history_mode, history_limit)
        HistoryMode().changed(*history)  # raises now if it is invalid
        lazy = lazy or (id is not None and id == _wanted_lazily.get())
        session = Session(CONVERSATION, id, store, user_id, lazy=lazy)
        super().__init__(Here(session, registry, callbacks, deps, history))

    async def listen(
        self, queue: "asyncio.Queue[Any]", settle: float = 0.15
    ) -> Result[None, LoopError]:
        """Answer what arrives on `queue`, a burst a turn, until cancelled or ended."""

        async def submit(item: Content, key: str) -> Result[None, LoopError]:
            try:
                return await self.submit(item, key=key)
            except TypeError as error:  # one bad item must not end the agent
                return Failure(LoopError("invalid_input", str(error)))

        async def listen() -> None:
            await self._session.refresh()
            leaving = lambda state: intents.leave(state, self._sent)  # noqa: E731
            await Listener(self._answerer.runner, submit, settle, leaving).run(queue)

        async def work() -> None:
            self._refuse_deadlock()
            async with self._answerer.attending():
                await self._session.wait_for(lambda _: None, listen)

        return await self._result_of(work())

    async def transfer(self, agent: Agent) -> Result[None, LoopError]:
        self._answerer.registry.enrol(built(agent))
        return await self._append(partial(intents.transfer, agent=built(agent).identity))


_NO_AGENT_YET = Problem(
    "invalid_input", "no agent has answered yet, so there is none to transfer from"
)


class AsyncRemoteConversation(BaseConversation[Any, Any]):
    """A conversation that workers drive. It needs neither the agent, nor its tools or keys.

    `agent` names the one that is to answer, and is needed where several serve the store.
    To stop waiting, by `timeout` or otherwise, leaves the turn running; `cancel` ends it.
    """

    _answerer: Elsewhere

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
        agent: str | None = None,
    ) -> None:
        check_names(agent=agent)
        if store is None:
            raise ValueError("workers cannot reach a store in memory: give a path or a URL")
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be a number of seconds above 0, not {timeout!r}")
        queue, guards = queue_at(temporal, task_queue), guards_in(guards)
        session = Session(CONVERSATION, id, store, user_id, lazy=True)
        super().__init__(Elsewhere(session, queue, timeout, guards, agent))

    async def read(self) -> Result[State, LoopError]:
        """The state as it is now, with its `messages`, `pending_approvals` and `analytics`."""
        return await self._attempt(self._session.load_history())

    async def transfer(self, agent: Agent | str) -> Result[None, LoopError]:
        """To an agent, or its name. Only a worker that knows the name will answer from then on."""
        name = built(agent).identity if isinstance(agent, Agent) else agent
        check_names(agent=name or "")
        result = await self._append(
            lambda state: intents.transfer(state, name) if state.setup.agent else _NO_AGENT_YET
        )
        if self._answerer.agent is not None and not isinstance(result, Failure):
            self._answerer.agent = name_of(name)
        return result

    async def _result_of(self, work: Coroutine[Any, Any, T | Problem]) -> Result[T, LoopError]:
        """It is lazy though its user never asked, so a failure still carries the whole history."""
        result, session = await super()._result_of(work), self._session
        history = session.log.state.history
        if isinstance(result, Failure) and (history.archive or history.first_held):
            await attempt(session.affinity.run(session.load_history()))
            result.failure().messages = list(self._transcript())
        return result
