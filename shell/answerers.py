"""Who sees a turn through: the agent is `Here`, in this process, or a worker has it `Elsewhere`."""

import asyncio
import contextlib
import copy
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, cast

from attrs import evolve, field, frozen
from returns.result import Failure

from turnfold.adapters.guards import Guard, on_history, on_message, on_result, stages_of
from turnfold.adapters.stores import StoreError
from turnfold.adapters.stores.plain import is_plain
from turnfold.adapters.tools import CheckedTool, RunContext
from turnfold.adapters.tools.shapes import Invalid
from turnfold.adapters.tools.validation import validator
from turnfold.core import serving
from turnfold.core.log.exports import read_initial
from turnfold.core.machine import intents, tree
from turnfold.core.machine.reducer import step
from turnfold.core.machine.state import State
from turnfold.core.values.config import Config, HistoryMode, HistoryModeName
from turnfold.core.values.events import Guarded, Imported
from turnfold.core.values.exchange import Delta
from turnfold.core.values.frozen import copy_with
from turnfold.core.values.jsontext import parse
from turnfold.core.values.messages import (
    Content,
    Message,
    Source,
    ToolCall,
    ToolResult,
    user_message,
)
from turnfold.core.values.problem import Problem, kind_and_words
from turnfold.core.views.progress import Progress, as_logged
from turnfold.core.views.replies import Reply, is_answering
from turnfold.core.views.status import status_of

from .bridge import Mutex, in_user_loop, invoke
from .engine.log import Draft
from .engine.observer import Feed, awaited_by, is_awaited_by
from .engine.registry import BuiltAgent, Registry
from .engine.runner import Runner
from .engine.runtime import Runtime
from .errors import LoopError, or_raise
from .handlers import Callbacks, Dispatcher
from .program_values import as_json
from .session import Session

if TYPE_CHECKING:
    from .temporal.task_queue import TaskQueue

T = TypeVar("T")

Intending = Callable[[State], intents.Intent]
Show = Callable[[Delta | Progress], None]  # called from any thread

Sent = Future[tuple[int, State]]  # a message's `seq`, and the state once it was stored

_QUIET = 5.0  # seconds without news, after which we ask whether any can still come


@frozen
class InputCheck:
    """The guards that a client puts its input to. A driver asks the agent's about the unsigned."""

    guards: Sequence[Guard] = ()
    context: RunContext = field(factory=RunContext)
    sign: Callable[[Guarded | None], Guarded | None] = lambda guarded: guarded

    async def message(self, message: Message) -> tuple[Message, Guarded | None]:
        if not self.guards:
            return message, None
        stage: Literal["input", "output"] = "input" if message.role == "user" else "output"
        message, guarded = await in_user_loop(on_message(self.guards, stage, message, self.context))
        return message, self.sign(guarded)

    async def result(self, result: ToolResult) -> tuple[ToolResult, Guarded | None]:
        if "result" not in stages_of(self.guards):
            return result, None
        result, guarded = await in_user_loop(on_result(self.guards, result, self.context))
        return result, self.sign(guarded)

    async def history(self, imported: Imported | Problem) -> Imported | Problem:
        if isinstance(imported, Problem) or not self.guards:
            return imported
        work = on_history(self.guards, imported.messages, self.context)
        messages, guarded = await in_user_loop(work)
        passed = copy_with(imported, messages=messages, guarded=self.sign(guarded))
        return intents.refusal(guarded) or passed


class Answerer(Protocol):
    """All that differs between a local conversation and a remote one."""

    session: Session[State]

    # Seeing an input through.

    async def append(self, intent: Intending) -> tuple[State, State]:
        """`Session.append`, once the log has been opened if it is new."""

    def attending(self) -> AbstractAsyncContextManager[None]:
        """Around a caller who stores an input, and waits for its reply."""

    async def wait_for(self, goal: Callable[[State], T | None], own: Sequence[int] = ()) -> T:
        """Wait until `goal` finds what it wants. `own` are the inputs that the caller has sent."""

    def streaming(self) -> AbstractContextManager[None]:
        """Meanwhile, the turns that this object drives stream their replies."""

    def narrating(self, sent: Sent, show: Show) -> AbstractAsyncContextManager[None]:
        """Meanwhile, `show` the turn that takes the message which is being sent."""

    # What is known of the agent.

    def cannot_answer(self, state: State) -> Problem | None: ...

    def message(self, content: object, source: Source | None = None) -> Message | Problem:
        """What a user sends. A workflow may take a value, which goes as its JSON."""

    def config(self, state: State) -> Config:
        """That of the agent who would answer next."""

    def history_mode(self, state: State) -> HistoryMode: ...

    async def input_check(self, call_id: str | None = None) -> InputCheck:
        """For a message, or else for the result of this call."""

    def check_edit(self, call: ToolCall) -> str | None:
        """Why a pending call could not run with these arguments."""

    def typed(self, reply: Reply) -> Reply | Problem:
        """With its `output`."""

    # Its life.

    def sibling(self, session: Session[State]) -> "Answerer":
        """The same for another log."""

    async def close(self) -> None: ...


class Here:
    """The agent is in this process, so whoever waits for a turn drives it."""

    def __init__(
        self,
        session: Session[State],
        registry: Registry,
        callbacks: Callbacks,
        deps: Any,
        history: tuple[HistoryModeName | None, int | None] = (None, None),
    ) -> None:
        log = session.log
        self.session, self.registry, self._history = session, registry, history
        self.observer = Dispatcher(log.store, log.id, callbacks, partial(typed, registry))
        self.observer.conversation = log.name
        log.on_commit.append(self.observer.on_commit)
        self.runner = Runner(Runtime(log, registry, self.observer, deps), session.affinity)
        self._introducing = Mutex()
        self._is_introduced = False

    async def append(self, intent: Intending) -> tuple[State, State]:
        def with_outputs(state: State) -> intents.Intent:
            """A call of ours that the intent cuts off keeps what it has put out so far."""
            events = intent(state)
            return events if isinstance(events, Problem) else runtime.with_outputs(events)

        runtime = self.runner.runtime
        await self.introduce()
        states = await self.session.append(with_outputs)
        await self.observer.flush_unless_busy()
        return states

    def attending(self) -> AbstractAsyncContextManager[None]:
        return self.runner.claiming() if self.session.may_have_workers else contextlib.nullcontext()

    async def wait_for(self, goal: Callable[[State], T | None], own: Sequence[int] = ()) -> T:
        leaving = partial(intents.leave, own_inputs=own)
        return await self.session.wait_for(goal, partial(self.runner.wait_for, goal, leaving))

    @contextlib.contextmanager
    def streaming(self) -> Iterator[None]:
        self.observer.watchers += 1
        try:
            yield
        finally:
            self.observer.watchers -= 1

    @contextlib.asynccontextmanager
    async def narrating(self, sent: Sent, show: Show) -> AsyncIterator[None]:
        def tap(item: Progress | Delta, state: State) -> None:
            if sent.done() and is_answering(state, sent.result()[0]):
                show(item)

        self.observer.taps.append(tap)
        try:
            yield
        finally:
            self.observer.taps.remove(tap)

    def cannot_answer(self, state: State) -> Problem | None:
        return agent if isinstance(agent := self.registry.acting(state), Problem) else None

    def message(self, content: object, source: Source | None = None) -> Message | Problem:
        return message_for(self.registry.acting(self.session.log.state), content, source)

    def config(self, state: State) -> Config:
        agent = self.registry.acting(state)
        return state.config if isinstance(agent, Problem) else agent.config

    def history_mode(self, state: State) -> HistoryMode:
        """The constructor's options hold from the start, though only a write stores them."""
        return state.setup.history_mode.changed(*self._history)

    async def input_check(self, call_id: str | None = None) -> InputCheck:
        if not self.registry.has_guards:
            return InputCheck()
        agent = self._agent(await self.session.refresh(), call_id)
        context = _run_context(self.session, self.runner.runtime.deps)
        return InputCheck(agent.guards, context, partial(self.registry.signed, agent=agent))

    def check_edit(self, call: ToolCall) -> str | None:
        state = self.session.log.state
        tool = self._agent(state, call.id).toolbox.tools.get(call.name)
        if not isinstance(tool, CheckedTool):
            return _check_against_schema(state, call)
        try:
            answer = tool.check(call)
        except Exception as error:  # from a validator of the user's
            return kind_and_words(error)
        return answer.content if isinstance(answer, ToolResult) else None

    def typed(self, reply: Reply) -> Reply | Problem:
        return typed(self.registry, reply)

    def sibling(self, session: Session[State]) -> "Here":
        deps = self.runner.runtime.deps
        return Here(session, copy.copy(self.registry), self.observer.callbacks, deps)

    async def close(self) -> None:
        if self.session.is_awaiting_caller and self.runner.outlives_callers:
            raise RuntimeError("close() waits for the driver, which waits for this handler or tool")
        try:
            await self.session.affinity.run(self.runner.stop())
            await in_user_loop(self.registry.clean_up(self.session.id))
        finally:
            self.session.close()

    async def introduce(self) -> None:
        """Before our first write: open the log if it is new, and store the history mode."""
        self.session.refuse_if_closed()
        if self._is_introduced or is_awaited_by(self._introducing):
            return
        async with self._introducing:
            greet = self.observer.callbacks.get("loop.on_conversation_started")
            if self._is_introduced:
                pass
            elif greet is None:
                await self._open()
            else:  # others may queue messages meanwhile, but no turn starts before the initial ones
                async with self.session.log.locked(unless=lambda state: state.seq):
                    if await self._open():
                        await self._greet(greet)
            self._is_introduced = True

    async def _open(self) -> bool:
        """Whether the log was new."""
        user_id, config = self.session.user_id, self._agent(State(), None).config
        owner = self.registry.identity
        if not (state := self.session.log.state).seq or self._history != (None, None):
            state, _ = await self.session.append(
                lambda it: intents.introduce(it, user_id, config, self.history_mode(it), owner)
            )
        self._history = (None, None)
        return state.seq == 0

    async def _greet(self, greet: Callable[..., Any]) -> None:
        try:
            with awaited_by(self._introducing), awaited_by(self.observer.conversation):
                answer = await invoke(greet, self.observer.context(self.session.log.state))
                if isinstance(answer, Mapping) and (initial := answer.get("initial_messages")):
                    imported = await (await self.input_check()).history(read_initial(initial))
                    await self.session.append(partial(intents.begin_with, initial=imported))
        except Exception as error:
            self.observer.on_error(error, greet)

    def _agent(self, state: State, call_id: str | None) -> BuiltAgent:
        """The one that made this call, or else the active one."""
        path, call = (None if call_id is None else tree.find_call(state, call_id)) or ((), None)
        return or_raise(self.registry.at_path(state, path, call))


class Elsewhere:
    """A worker has the agent, so we only append and follow.

    With a `queue`, Temporal is told of all work. Otherwise workers find it in the store.
    """

    def __init__(
        self,
        session: Session[State],
        queue: "TaskQueue | None",
        timeout: float | None,
        guards: Sequence[Guard],
        agent: str | None,
    ) -> None:
        self.agent = agent
        self.session, self.queue, self._timeout, self._guards = session, queue, timeout, guards
        if queue is not None:
            queue.announce_appends(session.log)

    async def append(self, intent: Intending) -> tuple[State, State]:
        session = self.session
        is_new = not (session.log.state.seq or (await session.refresh()).seq)
        if is_new and not await self._open_for(intent):
            return (empty := State()), empty
        before, after = await session.append(
            lambda state: serving.wrong_agent(state, self.agent) or intent(state)
        )
        if self.queue is not None and before is after:
            now = status_of(after)
            if now.has_work or now.due_at is not None:  # whoever left it may have told nobody
                await self.queue.wake(session.id, after.seq)
        return before, after

    def attending(self) -> AbstractAsyncContextManager[None]:
        return contextlib.nullcontext()

    async def wait_for(self, goal: Callable[[State], T | None], own: Sequence[int] = ()) -> T:
        try:
            async with asyncio.timeout(self._timeout):
                return await self.session.wait_for(goal, partial(self._follow, goal))
        except TimeoutError:
            source = f"the task queue {self.queue.name!r}" if self.queue else "a worker"
            waited = f"no reply came from {source} in time"
            raise LoopError(
                "timeout", f"{waited}; the input is stored, and will be answered"
            ) from None

    def streaming(self) -> AbstractContextManager[None]:
        return contextlib.nullcontext()  # workers always stream

    @contextlib.asynccontextmanager
    async def narrating(self, sent: Sent, show: Show) -> AsyncIterator[None]:
        async def narrate() -> None:
            (seq, state), is_last = await asyncio.wrap_future(sent), False
            with Feed(self.session.log.store, self.session.id, state.seq) as feed:
                over.add_done_callback(lambda _: feed.wake())
                while not is_last:
                    if is_last := over.done():
                        feed.wake()
                    for item in await feed.take():
                        if isinstance(item, Delta):
                            if is_answering(state, seq):
                                show(item)
                        elif isinstance(after := step(state, item), State):
                            for progress in as_logged(state, item, after, seq):
                                show(progress)
                            state = after
                    if not is_last:
                        await feed.wait()

        over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        narration = asyncio.create_task(narrate())
        try:
            yield
            over.set_result(None)
            if sent.done():
                await asyncio.wait([narration])
        finally:
            narration.cancel()
            if narration.done():  # if the store has failed for good, the caller's result says so
                with contextlib.suppress(StoreError, asyncio.CancelledError):
                    narration.result()

    def cannot_answer(self, state: State) -> Problem | None:
        return None

    def message(self, content: object, source: Source | None = None) -> Message | Problem:
        """Until an agent has answered, it may be a workflow."""
        state = self.session.log.state
        is_workflow = state.config.program is not None
        if (
            is_workflow
            and isinstance(content, list | tuple)
            and all(type(it) is str for it in content)
        ):
            return user_message(as_json(content), source)
        try:
            return user_message(cast(Content, content), source)
        except TypeError:
            if content is None or (state.setup.agent is not None and not is_workflow):
                raise
        return user_message(as_json(content), source)

    def config(self, state: State) -> Config:
        return state.config

    def history_mode(self, state: State) -> HistoryMode:
        return state.setup.history_mode

    async def input_check(self, call_id: str | None = None) -> InputCheck:
        if not self._guards:
            return InputCheck()
        await self.session.refresh()
        return InputCheck(self._guards, _run_context(self.session, None))

    def check_edit(self, call: ToolCall) -> str | None:
        return _check_against_schema(self.session.log.state, call)

    def typed(self, reply: Reply) -> Reply | Problem:
        return reply

    def sibling(self, session: Session[State]) -> "Elsewhere":
        return Elsewhere(session, self.queue, self._timeout, self._guards, self.agent)

    async def close(self) -> None:
        self.session.close()

    async def _open_for(self, intent: Intending) -> bool:
        """Begin the log, unless the intent would fail or add nothing there.

        This is an append of its own, as a Temporal worker cannot fill the first position.
        """

        def opening(state: State, owner: str | None = None) -> intents.Intent:
            user_id, mode = self.session.user_id, state.setup.history_mode
            return intents.introduce(state, user_id, None, mode, owner)

        log = self.session.log
        trial = Draft(log)
        trial.add(opening(trial.state))
        opened = trial.state
        trial.add(intent(opened))
        if trial.state is opened:
            return False
        servers = () if is_plain(log.store) else await log.patiently(log.store.servers, trial.now)
        owner = or_raise(serving.owner_of_new_log(self.agent, servers))
        if self.queue is not None:
            await self.queue.check()
        await self.session.append(partial(opening, owner=owner))
        return True

    async def _follow(self, goal: Callable[[State], T | None]) -> T:
        log, queue = self.session.log, self.queue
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


def message_for(
    agent: BuiltAgent | Problem, content: object, source: Source | None = None
) -> Message | Problem:
    """A workflow may take a value, which is checked, and goes as its JSON."""
    if isinstance(agent, Problem) or agent.program is None or agent.program.schema is None:
        return user_message(cast(Content, content), source)
    text = content if isinstance(content, str) else as_json(content)
    return agent.program.checked(text) or user_message(text, source)


def typed(registry: Registry, reply: Reply) -> Reply | Problem:
    """The log holds an answer as text. Its type is the agent's."""
    name = reply.metadata.get("agent")
    agent = registry.named(name) if name and reply.status == "done" else None
    if isinstance(agent, BuiltAgent) and agent.program is not None:
        try:
            return evolve(reply, output=agent.program.output(reply.output))
        except ValueError as error:
            return Problem("invalid_output", f"the stored result is not of its type now: {error}")
    if not isinstance(agent, BuiltAgent) or agent.output is None:
        return reply
    if isinstance(parsed := agent.output.parse(reply.content), Failure):
        cause = f"the stored answer is not of the agent's output type now: {parsed.failure()}"
        return Problem("invalid_output", cause)
    return evolve(reply, output=parsed.unwrap())


def _run_context(session: Session[State], deps: Any) -> RunContext:
    setup = session.log.state.setup
    user_id = setup.user_id or session.user_id
    return RunContext(conversation_id=session.id, user_id=user_id, deps=deps, values=setup.values)


def _check_against_schema(state: State, call: ToolCall) -> str | None:
    path, pending = tree.find_call(state, call.id) or ((), None)
    maker = tree.at_path(state, path)
    if maker is None or pending is None or (spec := maker.tool_of(pending)) is None:
        return None
    try:
        validator(parse(spec.schema))(call.arguments)
    except Invalid as faults:
        return str(faults)
    return None
