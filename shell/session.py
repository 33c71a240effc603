"""One object's hold on a stored log: opening it, writing to it, letting it go."""

import contextlib
import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any, Generic, Literal, Self, TypeVar

from returns.result import Failure, Result

from turnfold.adapters import guards
from turnfold.adapters.guards import Guard, on_history
from turnfold.adapters.stores import Store, StoreError
from turnfold.adapters.stores.opening import lease
from turnfold.adapters.tools import RunContext
from turnfold.adapters.tools.parameters import validator
from turnfold.adapters.tools.shapes import Invalid
from turnfold.core.machine import intents, ledger, tree, waits
from turnfold.core.machine.reducer import step
from turnfold.core.machine.state import State
from turnfold.core.values import events as e
from turnfold.core.values.config import Config, HistoryMode
from turnfold.core.values.events import Event, Imported
from turnfold.core.values.frozen import copy_with
from turnfold.core.values.jsontext import parse
from turnfold.core.values.messages import Message, ToolCall, ToolResult
from turnfold.core.values.problem import Problem
from turnfold.core.views import replies
from turnfold.core.views.replies import Reply

from .bridge import Home, block, blocking, in_user_loop
from .checks import check_names
from .engine.clock import current_clock
from .engine.log import Draft, LazyLog, Log, S
from .engine.observer import is_holding_up
from .engine.runner import wake_workers
from .errors import LoopError, attempt, loop_error

T = TypeVar("T")

StoreChoice = str | os.PathLike[str] | Store | None
Intending = Callable[[State], intents.Intent]
# `on_demand` is lazy though its user never asked, so its getters read the rest when they need it.
Laziness = Literal["eager", "lazy", "on_demand"]


def _caught_up(reader: Log[S]) -> Log[S]:
    """Blocks, as a getter cannot await."""
    try:
        block(reader.catch_up(), shared=False)
    except StoreError as error:
        raise loop_error(error) from None
    return reader


class LogHandle(ABC, Generic[S]):
    def __init__(
        self, id: str | None, store: StoreChoice, open_log: Callable[[Store, str], Log[S]]
    ) -> None:
        check_names(id=id)
        opened, release = lease(store)
        self.log = open_log(opened, id or current_clock.get().token())
        self.home = Home()
        self._release = weakref.finalize(self.log, release)  # a driver may outlive the object

    @abstractmethod
    def transcript(self) -> Sequence[Any]:
        """What a failure carries."""

    async def attempt(self, work: Coroutine[Any, Any, T | Problem]) -> Result[T, LoopError]:
        return await attempt(self.home.run(work), self.transcript)

    async def refresh(self) -> S:
        self.refuse_if_closed()
        await self.log.catch_up()
        return self.state

    @property
    def state(self) -> S:
        """For a getter of an object that is used without `with`, this blocks the first time."""
        if not self.log.is_loaded:
            self.log.take_from(_caught_up(self.log.reader()))
        return self.log.state

    @property
    def is_closed(self) -> bool:
        return not self._release.alive

    def refuse_if_closed(self) -> None:
        if self.is_closed:
            raise RuntimeError("this object is closed; open another with its id")

    async def close(self) -> None:
        self._release()


def _whole_log(store: Store, id: str) -> Log[State]:
    return Log(store, id, State(), step)


class Handle(LogHandle[State]):
    """On a conversation. A subclass says who drives it."""

    def __init__(
        self, id: str | None, store: StoreChoice, user_id: str | None, laziness: Laziness
    ) -> None:
        check_names(user_id=user_id)
        super().__init__(id, store, _whole_log if laziness == "eager" else LazyLog)
        self.user_id, self.laziness = user_id, laziness
        self.sent: Sequence[int] = ()  # our inputs that may be unanswered, and that no send awaits
        self._read_for_getters: Log[State] | None = None

    @abstractmethod
    def sibling(self, id: str) -> "Handle":
        """A hold on another log of the same store, with the same options."""

    @property
    def state(self) -> State:
        """The state, unless it is another user's."""
        if problem := intents.wrong_user(state := super().state, self.user_id):
            raise loop_error(problem)
        return state

    def whole(self) -> tuple[State, list[Event]]:
        """The state with all of its history, and the events."""
        state, log = self.state, self.log
        if log.events is None and self.laziness == "on_demand":
            log = self._read_for_getters or _whole_log(log.store, log.id)
            if log.state.seq < state.seq or not log.is_loaded:
                reader = _whole_log(log.store, log.id)  # as other threads may be looking at `log`
                reader.take_from(log)
                reader.events = list(log.events or ())
                log = _caught_up(reader)
                if problem := intents.wrong_user(log.state, self.user_id):
                    raise loop_error(problem)
                self._read_for_getters = log
            state = log.state
        if log.events is None:
            raise LoopError("invalid_input", "this conversation is lazy: call load_history() first")
        return state, log.events

    async def load_history(self) -> State:
        await self.refresh()
        if isinstance(self.log, LazyLog):
            await self.log.load_history()
        return self.state

    def history_mode(self, state: State) -> HistoryMode:
        return state.setup.history_mode

    def config(self, state: State) -> Config:
        """That of the agent who would answer next."""
        return state.config

    def streaming(self) -> contextlib.AbstractContextManager[None]:
        """Meanwhile, the turns that this object drives stream their replies."""
        return contextlib.nullcontext()

    def transcript(self) -> Sequence[Any]:
        state, is_lazy = self.log.state, self.laziness == "lazy" and self.log.events is None
        summarised = len(state.history.archive) if is_lazy else 0  # some may be held for now
        return intents.visible_history(state, self.user_id)[summarised:]

    async def append(self, intent: Intending) -> tuple[State, State]:
        """Store an input, and give the states before and after it."""

        def write(draft: Draft[State]) -> tuple[State, State]:
            draft.add(intents.wrong_user(draft.state, self.user_id) or ())
            # A deadline that has passed comes first, so that what is late loses to it.
            while expired := waits.overdue(draft.state, draft.now):
                draft.add(expired)
            before = draft.state
            draft.add(intents.unless_ended(before, intent(before)))
            return before, draft.state

        self.refuse_if_closed()
        before, after = await self.log.commit(write, fresh=True)
        if before is not after:
            wake_workers(self.log.id)
        return before, after

    def note_sent(self, seq: int) -> None:
        unanswered = ledger.unanswered_inputs(self.log.state)
        self.sent = [each for each in (*self.sent, seq) if each in unanswered]

    def for_user(self) -> RunContext:
        """What a guard is told."""
        setup = self.log.state.setup
        user_id = setup.user_id or self.user_id
        return RunContext(conversation_id=self.log.id, user_id=user_id, values=setup.values)

    @property
    def is_holding_up(self) -> bool:
        """Whether the code now running is a tool or a handler that the turn is waiting for."""
        return is_holding_up(self.log.name)

    def answerable(self, intent: Intending) -> Intending:
        """The intent of a caller who will wait for the reply."""
        return intent

    def typed(self, reply: Reply) -> Reply | Problem:
        """With its `output`."""
        return reply

    @abstractmethod
    async def guards(self, call_id: str | None = None) -> Sequence[Guard]:
        """Those that input is put to, or else the result of this call."""

    async def guarded_import(self, imported: Imported | Problem) -> Imported | Problem:
        if isinstance(imported, Problem) or not (given := await self.guards()):
            return imported
        work = on_history(given, imported.messages, self.for_user())
        messages, guarded = await in_user_loop(work)
        return intents.refusal(guarded) or copy_with(imported, messages=messages, guarded=guarded)

    async def check_edit(self, call: ToolCall) -> str | None:
        """Why a pending call could not run with these arguments, as far as its schema tells."""
        path, pending = tree.find_call(self.log.state, call.id) or ((), None)
        maker = tree.at_path(self.log.state, path)
        if maker is None or pending is None or (spec := maker.tool_of(pending)) is None:
            return None
        try:
            validator(parse(spec.schema))(call.arguments)
        except Invalid as faults:
            return str(faults)
        return None

    @abstractmethod
    async def wait_for(self, goal: Callable[[State], T | None], own: Sequence[int] = ()) -> T:
        """Wait until `goal` finds what it wants. `own` are the inputs that the caller has sent."""


# Opening a log and letting it go: by `async with`, by `with`, or else at the first look.


class OpensLog:
    _handle: LogHandle[Any]

    @property
    def id(self) -> str:
        return self._handle.log.id

    async def refresh(self) -> Result[None, LoopError]:
        """Catch up with other writers."""
        return (await self._handle.attempt(self._handle.refresh())).map(lambda _: None)

    async def close(self) -> None:
        """Let go of the store, once running calls have finished. The log itself stays as it is."""
        await self._handle.close()

    async def __aenter__(self) -> Self:
        """Reads the log, and raises `LoopError` if it cannot."""
        if isinstance(result := await self.refresh(), Failure):
            await self.close()
            raise result.failure()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class BlockingFace:
    _async: OpensLog

    @property
    def id(self) -> str:
        return self._async.id

    refresh = blocking(OpensLog.refresh)
    close = blocking(OpensLog.close)

    def __enter__(self) -> Self:
        """Reads the log, and raises `LoopError` if it cannot."""
        block(self._async.__aenter__())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


# Checking an input, putting it to the guards, and storing it. Nothing here waits for a turn.


async def store_message(
    handle: Handle,
    message: Message,
    when: intents.When,
    key: str | None,
    due: int | None = None,
    *,
    answerable: bool = False,
) -> tuple[int, bool, State]:
    """The `seq` of the input, whether it is new, and the state once it is stored."""
    message, guarded = await ask_guards(handle, message, key)
    intent = partial(intents.send, message=message, when=when, key=key, due_at=due, guarded=guarded)
    before, queued = await handle.append(handle.answerable(intent) if answerable else intent)
    return replies.input_seq(queued, key), before is not queued, queued


async def ask_guards(
    handle: Handle, message: Message, key: str | None = None
) -> tuple[Message, e.Guarded | None]:
    """A message whose key has been used is not stored, so the guards are not asked again."""
    if not (given := await handle.guards()):
        return message, None
    if await handle.log.ask(partial(intents.is_repeat, key=key)):
        return message, None
    stage: Literal["input", "output"] = "input" if message.role == "user" else "output"
    return await in_user_loop(guards.on_message(given, stage, message, handle.for_user()))


async def store_verdict(handle: Handle, verdict: e.CallApproved | e.CallDenied) -> None:
    if isinstance(verdict, e.CallApproved) and verdict.arguments is not None:
        for call in (await handle.refresh()).pending_approvals:
            edited = ToolCall(call.id, call.name, verdict.arguments)
            if call.id == verdict.call_id and (fault := await handle.check_edit(edited)):
                raise LoopError("invalid_input", f"the edited arguments are not valid. {fault}")
    await handle.append(handle.answerable(partial(intents.judge, verdict=verdict)))


async def store_result(handle: Handle, result: ToolResult) -> None:
    guarded = None
    if "result" in guards.stages_of(given := await handle.guards(result.call_id)):
        result, guarded = await in_user_loop(guards.on_result(given, result, handle.for_user()))
    await handle.append(partial(intents.resolve, resolved=e.CallResolved(result, guarded=guarded)))
