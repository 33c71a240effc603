"""Who sees a turn through: this process, or a worker."""

import asyncio
import contextlib
import copy
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from attrs import evolve
from returns.result import Failure, Result

from turnfold.adapters import guards
from turnfold.adapters.guards import Guard
from turnfold.adapters.stores import StoreError
from turnfold.adapters.tools import CheckedTool, RunContext
from turnfold.core.log.exports import read_initial
from turnfold.core.machine import intents, tree
from turnfold.core.machine.state import State
from turnfold.core.values.config import Config, HistoryMode, HistoryModeName
from turnfold.core.values.messages import ToolCall, ToolResult
from turnfold.core.values.problem import Problem
from turnfold.core.views.replies import Reply
from turnfold.core.views.status import standing

from .bridge import in_user_loop, invoke
from .engine.context import Context
from .engine.log import Draft, Mutex
from .engine.observer import holding_up, is_holding_up
from .engine.registry import BuiltAgent, Registry
from .engine.runner import Runner
from .errors import LoopError, loop_error
from .handlers import Callbacks, Dispatcher
from .session import Handle, Intending, Laziness, StoreChoice

# The hold of a conversation that has its agent, and so drives its own turns.


T = TypeVar("T")

_wanted_by_worker: ContextVar[str | None] = ContextVar("turnfold_wanted_by_worker", default=None)


@contextlib.contextmanager
def opening_for_worker(id: str) -> Iterator[None]:
    """A conversation with this id is lazy if it is made meanwhile, even by a user's function."""
    token = _wanted_by_worker.set(id)
    try:
        yield
    finally:
        _wanted_by_worker.reset(token)


class LocalHandle(Handle):
    def __init__(
        self,
        registry: Registry,
        id: str | None,
        store: StoreChoice,
        *,
        user_id: str | None,
        callbacks: Callbacks,
        deps: Any,
        lazy: bool,
        history: tuple[HistoryModeName | None, int | None] = (None, None),
    ) -> None:
        HistoryMode().changed(*history)  # raises now if it is invalid
        laziness: Laziness = "lazy" if lazy else "eager"
        if not lazy and id is not None and id == _wanted_by_worker.get():
            laziness = "on_demand"
        super().__init__(id, store, user_id, laziness)
        log = self.log
        self.registry, self._history = registry, history
        self._store = log.store if store is None else store
        self.observer = Dispatcher(log.store, log.id, callbacks, partial(typed, registry))
        self.observer.conversation = log.name
        log.on_commit = self.observer.on_commit
        self.runner = Runner(Context(log, registry, self.observer, deps), self.home)
        self._introducing = Mutex()
        self._is_introduced = False

    def sibling(self, id: str) -> "LocalHandle":
        return LocalHandle(
            copy.copy(self.registry),
            id,
            self._store,
            user_id=self.user_id,
            callbacks=self.observer.callbacks,
            deps=self.runner.context.deps,
            lazy=self.laziness == "lazy",
        )

    def history_mode(self, state: State) -> HistoryMode:
        """The constructor's options hold from the start, though only a write stores them."""
        return state.setup.history_mode.changed(*self._history)

    def config(self, state: State) -> Config:
        agent = self.registry.acting(state)
        return state.config if isinstance(agent, Problem) else agent.config

    @contextlib.contextmanager
    def streaming(self) -> Iterator[None]:
        self.observer.watchers += 1
        try:
            yield
        finally:
            self.observer.watchers -= 1

    async def introduce(self) -> None:
        """Before our first write: open the log if it is new, and store the history mode."""
        self.refuse_if_closed()
        if not self._is_introduced and not is_holding_up(self._introducing):
            async with self._introducing:
                if not self._is_introduced:
                    await self._introduce()

    async def append(self, intent: Intending) -> tuple[State, State]:
        await self.introduce()
        states = await super().append(intent)
        await self.observer.flush_unless_busy()
        return states

    async def wait_for(self, goal: Callable[[State], T | None], own: Sequence[int] = ()) -> T:
        return await self.runner.wait_for(goal, partial(intents.leave, own_inputs=own))

    def answerable(self, intent: Intending) -> Intending:
        """Store nothing that we would then be unable to answer."""

        def checked(state: State) -> intents.Intent:
            agent = self.registry.acting(state)
            return agent if isinstance(agent, Problem) else intent(state)

        return checked

    def typed(self, reply: Reply) -> Reply | Problem:
        return typed(self.registry, reply)

    def for_user(self) -> RunContext:
        return evolve(super().for_user(), deps=self.runner.context.deps)

    async def guards(self, call_id: str | None = None) -> Sequence[guards.Guard]:
        if not self.registry.has_guards:
            return ()
        return self._agent(await self.refresh(), call_id).guards

    async def check_edit(self, call: ToolCall) -> str | None:
        tool = self._agent(self.log.state, call.id).toolbox.tools.get(call.name)
        if not isinstance(tool, CheckedTool):
            return await super().check_edit(call)
        try:
            answer = tool.check(call)
        except Exception as error:  # from a validator of the user's
            return f"{type(error).__name__}: {error}"
        return answer.content if isinstance(answer, ToolResult) else None

    async def close(self) -> None:
        if self.is_holding_up and self.runner.outlives_callers:
            raise RuntimeError("close() waits for the driver, which waits for this handler or tool")
        try:
            await self.home.run(self.runner.stop())
            await in_user_loop(self.registry.clean_up())
        finally:
            await super().close()

    def _agent(self, state: State, call_id: str | None) -> BuiltAgent:
        """The one that made this call, or else the active one."""
        path, call = (None if call_id is None else tree.find_call(state, call_id)) or ((), None)
        if isinstance(agent := self.registry.at_path(state, path, call), Problem):
            raise loop_error(agent)
        return agent

    async def _introduce(self) -> None:
        greet = self.observer.callbacks.get("loop.on_conversation_started")
        if greet is None:
            await self._open()
        else:
            # Others may queue messages meanwhile, but no turn starts before the initial messages.
            async with self.log.locked(unless=lambda state: state.seq):
                if await self._open():
                    await self._greet(greet)
        self._is_introduced = True

    async def _open(self) -> bool:
        """Whether the log was new."""
        config = self._agent(State(), None).config
        before, _ = await super().append(
            lambda it: intents.introduce(it, self.user_id, config, self.history_mode(it))
        )
        self._history = (None, None)
        return before.seq == 0

    async def _greet(self, greet: Callable[..., Any]) -> None:
        try:
            with holding_up(self._introducing), holding_up(self.observer.conversation):
                answer = await invoke(greet, self.observer.context(self.log.state))
                if isinstance(answer, Mapping) and (initial := answer.get("initial_messages")):
                    imported = await self.guarded_import(read_initial(initial))
                    await super().append(partial(intents.begin_with, initial=imported))
        except Exception as error:
            self.observer.on_error(error, greet)


def typed(registry: Registry, reply: Reply) -> Reply | Problem:
    """The log holds an answer as text. Its type is the agent's."""
    name = reply.metadata.get("agent")
    agent = registry.named(name) if name and reply.status == "done" else None
    if not isinstance(agent, BuiltAgent) or agent.output is None:
        return reply
    if isinstance(parsed := agent.output.parse(reply.content), Failure):
        cause = f"the stored answer is not of the agent's output type now: {parsed.failure()}"
        return Problem("invalid_output", cause)
    return evolve(reply, output=parsed.unwrap())


# The hold of a client that appends input and follows the log, and never drives.


if TYPE_CHECKING:
    from .temporal.task_queue import TaskQueue


TASK_QUEUE = "turnfold"
_QUIET = 5.0  # seconds without news, after which we ask whether any can still come


def queue_at(temporal: str | None, task_queue: str) -> "TaskQueue | None":
    """From the two options by which users name it."""
    if temporal is None:
        if task_queue != TASK_QUEUE:
            raise ValueError("a task_queue is Temporal's, so give `temporal` too")
        return None
    from .temporal.task_queue import TaskQueue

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
