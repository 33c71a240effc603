"""Workflows: an `async def` as an agent, whose calls are the steps of a durable run."""

import inspect
import math
import sys
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Never, Protocol, TypeVar, cast, overload

from attrs import define, field, frozen
from returns.result import Failure, Result

from turnfold.adapters.guards import Guard
from turnfold.adapters.prices import Dollars, Price
from turnfold.adapters.threads import report
from turnfold.adapters.tools import Deferred, Deps, RunContext, Tool
from turnfold.adapters.tools.functions import as_tool
from turnfold.adapters.tools.parameters import annotation_of, name_of, signature_of
from turnfold.adapters.tools.shapes import shape_of
from turnfold.core.values.config import ModelSpec
from turnfold.core.values.jsontext import clean, optional_seconds, parse
from turnfold.core.values.messages import ToolCall, ToolResult
from turnfold.core.values.problem import Problem, words_of
from turnfold.core.values.programs import SLEEP, WAIT_FOR, WAITS, Outcome, value_of

from .agent import Agent, Subagent, as_tools, built, program_agent
from .engine.execution import Answer, Ask, Execution, Failed, Process, Program
from .engine.registry import BuiltAgent
from .program_values import (
    CallFailed,
    Read,
    as_json,
    call_of,
    converter,
    delivered,
    reader,
    return_type,
    return_type_of,
)

__all__ = ["CallFailed", "Flow", "workflow"]

T = TypeVar("T")
A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")

_WHAT_TO_AWAIT = (
    "A workflow awaits only flow.call, flow.ask, flow.gather, flow.wait_for and flow.sleep, "
    "and does its I/O in tools."
)


@frozen(kw_only=True, slots=False)
class Flow(RunContext[Deps]):
    """All that a workflow may await. A step that is in the log gives its recorded outcome."""

    _run: "_Run" = field(repr=False, eq=False)

    @property
    def state(self) -> Mapping[str, Any]:
        """A copy of the conversation's state, as the run first saw it at this point."""
        state: dict[str, Any] = parse(self._run.execution.state())
        return state

    def now(self) -> datetime:
        """The time of the last outcome that was delivered, or of the run's start."""
        return self._run.execution.now()

    # fmt: off
    @overload
    async def call(self, tool: Callable[..., Deferred | Awaitable[Deferred]], /, **arguments: object) -> Any: ...  # noqa: E501
    @overload
    async def call(self, tool: Callable[..., Awaitable[Result[T, Any]]], /, **arguments: object) -> T: ...  # noqa: E501
    @overload
    async def call(self, tool: Callable[..., Awaitable[T | Deferred]], /, **arguments: object) -> T: ...  # noqa: E501
    @overload
    async def call(self, tool: Callable[..., Result[T, Any]], /, **arguments: object) -> T: ...
    @overload
    async def call(self, tool: Callable[..., T | Deferred], /, **arguments: object) -> T: ...
    @overload
    async def call(self, tool: Tool | str, /, **arguments: object) -> Any: ...
    # fmt: on
    async def call(self, tool: Callable[..., Any] | Tool | str, /, **arguments: object) -> Any:
        """Call one of the workflow's tools, and give its value. Raises `CallFailed`."""
        name = _name_of(tool)
        if name in WAITS or not self._run.execution.may_call(name):
            raise LookupError(f"{name} is not one of this workflow's tools: add it to `tools`")
        return await self._run.make(call_of(name, arguments))

    async def ask(self, agent: Agent[Any, T, Never], task: object) -> T:
        """Give one of the workflow's agents a task, and give its answer. Raises `CallFailed`."""
        name = self._run.workflow.agents.get(asked := built(agent))
        if name is None:
            raise LookupError(
                f"{agent.name} is not one of this workflow's agents: add it to `tools`"
            )
        if asked.program is None and not isinstance(task, str):
            task = as_json(task)
        return cast(T, await self._run.make(call_of(name, {"task": task})))

    # fmt: off
    @overload
    async def gather(self, a: Awaitable[A], b: Awaitable[B], /) -> tuple[A, B]: ...
    @overload
    async def gather(self, a: Awaitable[A], b: Awaitable[B], c: Awaitable[C], /) -> tuple[A, B, C]: ...  # noqa: E501
    @overload
    async def gather(self, a: Awaitable[A], b: Awaitable[B], c: Awaitable[C], d: Awaitable[D], /) -> tuple[A, B, C, D]: ...  # noqa: E501
    @overload
    async def gather(self, *awaitables: Awaitable[T]) -> list[T]: ...
    # fmt: on
    async def gather(self, *awaitables: Awaitable[Any]) -> Sequence[Any]:
        """Run these side by side, and give their values in order.

        Every branch ends before the exception of the first that failed is raised.
        """
        for each in awaitables:
            if not inspect.isawaitable(each):
                raise TypeError(f"gather takes what can be awaited, not {type(each).__name__}")
        branches = [_Branch(each.__await__()) for each in awaitables]
        if branches:
            await self._run.suspend(branches)
        for branch in branches:
            self._run.execution.held.pop(branch, None)
        for branch in branches:
            if branch.error is not None:
                raise branch.error
        return [branch.value for branch in branches]

    async def wait_for(self, name: str, *, timeout: float | None = None) -> Any:
        """The value of the next signal of this name. Raises `TimeoutError` after `timeout` s."""
        if not isinstance(name, str) or not name:
            raise TypeError(f"a signal's name is text, not {name!r}")
        limit = {} if timeout is None else {"timeout": _seconds("timeout", timeout)}
        try:
            return await self._run.make(call_of(WAIT_FOR, {"name": name, **limit}))
        except CallFailed as failure:
            if failure.status != "failed":
                raise
        raise TimeoutError(f"the signal {name!r} did not come in time")

    async def sleep(self, seconds: float) -> None:
        """Wait in the log, holding no process."""
        await self._run.make(call_of(SLEEP, {"seconds": _seconds("seconds", seconds)}))


def _name_of(tool: object) -> str:
    if isinstance(tool, str):
        return tool
    if isinstance(tool, Agent):
        raise TypeError(f"{tool.name} is an agent: use flow.ask")
    if callable(tool):
        return as_tool(tool).spec.name
    if isinstance(tool, Tool):
        return tool.spec.name
    raise TypeError(f"flow.call takes a tool or its name, not {type(tool).__name__}")


def _seconds(name: str, value: object) -> float | None:
    """A time that has passed is no wait at all."""
    if not isinstance(value, int | float) or math.isnan(value):
        raise TypeError(f"{name} must be a number of seconds, not {value!r}")
    return optional_seconds(max(value, 0))


# One run. Its branches take turns in a fixed order, and each goes on until it must wait.


@define(eq=False)
class _Branch:
    steps: Generator[Any, Any, Any]
    parent: "_Branch | None" = None
    unfinished: int = 0  # of the branches that it has gathered
    value: Any = None
    error: BaseException | None = None


@frozen
class _Suspension:
    """The only thing that a workflow's `await` may come down to."""

    on: Ask | list[_Branch]

    def __await__(self) -> Generator["_Suspension", Any, Any]:
        return (yield self)


class _Run:
    def __init__(self, workflow: "_Workflow", execution: Execution) -> None:
        self.workflow, self.execution = workflow, execution
        self._ready: deque[tuple[_Branch, object]] = deque()
        self._waiting: dict[Ask, _Branch] = {}
        self._unfinished: dict[_Branch, None] = {}
        self._failures: dict[BaseException, str] = {}  # with the id of the call that each is of
        self._handled_by: defaultdict[str | None, list[str]] = defaultdict(list)  # by that id
        self._latest = ""  # the call whose outcome was delivered last
        self._is_closed = False

    async def make(self, call: ToolCall) -> Any:
        handling = self._call_behind(sys.exception())
        given = await self.suspend(Ask(call))
        if handling is not None:
            self._handled_by[handling].append(self._latest)
        if isinstance(given, CallFailed):
            raise given
        return given

    def suspend(self, on: Ask | list[_Branch]) -> _Suspension:
        if self._is_closed:  # a `finally` block has its turn when the run goes on
            raise GeneratorExit
        return _Suspension(on)

    def process(self) -> Process:
        arguments = self._arguments()
        user = self.execution.user
        flow = Flow(
            conversation_id=user.conversation_id, user_id=user.user_id, deps=user.deps, run=self
        )
        self._begin(main := _Branch(self.workflow.function(flow, *arguments).__await__()))
        try:
            asks = self._run_ready()
            while main in self._unfinished:
                ask, outcome = yield asks
                self._ready.append((self._waiting.pop(ask), self._given(ask.call, outcome)))
                asks = self._run_ready()
        finally:
            self._close()
        if main.error is not None:
            raise self._failure(main.error)
        try:
            return self.workflow.answer(main.value)
        except (TypeError, ValueError) as cause:
            raise self._failure(TypeError(f"its result cannot be stored: {cause}")) from None

    def _given(self, call: ToolCall, outcome: Outcome) -> object:
        """Its value, or its `CallFailed`. It is read out here, where no code can catch `Failed`."""
        self._latest = id = outcome.result.call_id
        try:
            value = delivered(call, outcome, self.workflow.readers.get(call.name, _AS_DATA))
            if id in self.execution.run.undelivered:  # the run has taken that path, and keeps to it
                raise CallFailed("unknown", f"{call.name} ran, but its value was not delivered")
            return value
        except CallFailed as failure:
            if outcome.status == "done":
                self.execution.note_undelivered(id, failure.message)
            self._failures[failure] = id
            return failure

    def _arguments(self) -> list[Any]:
        run = self.execution.run
        try:
            return self.workflow.arguments(run.argument)
        except Exception as cause:  # a validator may raise anything
            problem = self.workflow.refusal(cause)
        # If it has made calls, its type has changed since, and they must not be given up.
        raise Failed(Problem("program_error", problem.message) if run.calls else problem)

    def _begin(self, branch: _Branch) -> None:
        self._unfinished[branch] = None
        self._ready.append((branch, None))

    def _run_ready(self) -> list[Ask]:
        asks = []
        while self._ready:
            branch, given = self._ready.popleft()
            try:
                awaited = branch.steps.send(given)
            except StopIteration as returned:
                branch.value = returned.value
                self._finish(branch)
                continue
            except BaseException as error:  # no signal reaches this thread, so it is the code's
                branch.error = error
                self._finish(branch)
                continue
            if not isinstance(awaited, _Suspension):
                raise self._failure(_Foreign(f"it awaited something else. {_WHAT_TO_AWAIT}"))
            if isinstance(awaited.on, Ask):
                self._waiting[awaited.on] = branch
                asks.append(awaited.on)
            else:
                branch.unfinished = len(awaited.on)
                for each in awaited.on:
                    each.parent = branch
                    self._begin(each)
        return asks

    def _finish(self, branch: _Branch) -> None:
        del self._unfinished[branch]
        if branch.error is not None and _wanted_a_loop(branch.error):
            raise self._failure(branch.error)  # at once, whatever other branches wait for
        if (parent := branch.parent) is not None:
            if branch.error is not None and not isinstance(branch.error, TimeoutError):
                self.execution.held[branch] = self._described(branch.error)
            parent.unfinished -= 1
            if not parent.unfinished:
                self._ready.append((parent, None))

    def _close(self) -> None:
        self._is_closed = True
        for branch in reversed(self._unfinished):
            try:
                branch.steps.close()
            except Exception as error:
                report(f"the workflow {self.workflow.name}", error, self.execution.hides_errors)

    def _failure(self, error: BaseException) -> Failed:
        report(f"the workflow {self.workflow.name}", error, self.execution.hides_errors)
        return self._described(error)

    def _described(self, error: BaseException) -> Failed:
        name, hides = self.workflow.name, self.execution.hides_errors
        if isinstance(error, _Foreign) or _wanted_a_loop(error):
            message = f"{name} awaited something that is not in its log. {_WHAT_TO_AWAIT}"
        else:  # the guards have seen what a call's failure says
            is_shown = not hides or (isinstance(error, CallFailed) and error in self._failures)
            words = words_of(error) if is_shown else ""
            message = f"{name} raised {type(error).__name__}{words and ': '}{words}"
        call_id = self._call_behind(error)
        return Failed(Problem("program_error", message), call_id, tuple(self._handled_by[call_id]))

    def _call_behind(self, error: BaseException | None) -> str | None:
        """A failure that was only being handled counts if the handler has made no call since."""
        seen: set[int] = set()
        is_stated = True
        while error is not None and id(error) not in seen:
            if isinstance(error, CallFailed) and (call_id := self._failures.get(error)):
                return call_id if is_stated or call_id == self._latest else None
            seen.add(id(error))
            is_stated &= error.__cause__ is not None
            error = error.__cause__ or error.__context__
        return None


class _Foreign(RuntimeError):
    pass


def _wanted_a_loop(error: BaseException) -> bool:
    """With no event loop on this thread, whatever needs one raises before it has any effect."""
    is_about_one = any(it in words_of(error) for it in ("event loop", "async context"))
    return isinstance(error, RuntimeError) and is_about_one


_AS_DATA = reader(Any)


# The function as an agent's model.


class _Workflow(Program):
    kind = "workflow"

    def __init__(self, function: Callable[..., Coroutine[Any, Any, Any]], name: str) -> None:
        self.function, self.name = function, name
        self.spec = ModelSpec("workflow", name)
        self.agents: dict[BuiltAgent, str] = {}  # with the name of the tool that each is
        self.readers: dict[str, Read] = {}  # by a tool's name
        self.result_type = return_type(function)
        self._result = converter(self.result_type)

        parameters = list(signature_of(function).parameters.values())
        in_order = [it for it in parameters if it.kind <= it.POSITIONAL_OR_KEYWORD]
        if not in_order or any(it.default is it.empty for it in parameters[2:]):
            raise TypeError(f"{name} cannot be a workflow: it takes a Flow, and then the message")
        self._takes_message, self._convert = len(in_order) > 1, None
        if self._takes_message and in_order[1].annotation is not in_order[1].empty:
            try:
                if (annotation := annotation_of(in_order[1], function)) is not str:
                    self.schema, self._convert = shape_of(annotation)
            except (TypeError, NameError) as error:
                raise TypeError(f"{name} cannot take {in_order[1].name!r}: {error}") from error

    def learn_tools(self, own: BuiltAgent) -> None:
        """Now, while the scopes in which their annotations were written may still be running."""
        for name, tool in own.toolbox.tools.items():
            if name in WAITS:
                raise ValueError(f"{name} is the name of a workflow's own wait: rename the tool")
            if isinstance(tool, Subagent):
                self.agents.setdefault(tool.delegation.agent, name)
                self.readers[name] = _answer_of(tool.delegation.agent)
            else:
                self.readers[name] = reader(return_type_of(tool))

    def start(self, execution: Execution) -> Process:
        return _Run(self, execution).process()

    def arguments(self, text: str) -> list[Any]:
        if self._convert is None:
            return [text] if self._takes_message else []
        try:
            data = parse(text)
        except ValueError:  # such a type as a date is text itself
            data = text
        return [self._convert(data)]

    def checked(self, argument: str) -> Problem | None:
        try:
            self.arguments(argument)
        except Exception as cause:
            return self.refusal(cause)
        return None

    def refusal(self, cause: Exception) -> Problem:
        return Problem("invalid_input", f"{self.name} cannot take this message: {words_of(cause)}")

    def answer(self, value: object) -> Answer:
        answer = Answer(clean(value)) if isinstance(value, str) else Answer(as_json(value), True)
        self.output(parse(answer.text) if answer.is_json else answer.text)
        return answer

    def output(self, value: Any) -> Any:
        return self._result(value)


def _answer_of(agent: BuiltAgent) -> Read:
    def read(result: ToolResult) -> Any:
        value = value_of(result)
        if agent.program is not None:
            return agent.program.output(value)
        if agent.output is None:
            return value
        if isinstance(parsed := agent.output.parse(result.content), Failure):
            raise ValueError(f"it is not of the output type of {agent.limits.name}")
        return parsed.unwrap()

    return read


class _Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[[Flow[A]], Awaitable[T]], /) -> Agent[A, T]: ...
    @overload
    def __call__(self, function: Callable[[Flow[A], B], Awaitable[T]], /) -> Agent[A, T, B]: ...


def workflow(
    *,
    tools: Iterable[object],
    name: str | None = None,
    description: str | None = None,
    guards: Sequence[Guard] = (),
    max_tool_calls: int | None = 10_000,
    max_cost: Dollars | None = None,
    prices: Mapping[str, Price] | None = None,
) -> _Decorator:
    """Turn an `async def` of a `Flow` and a message into an agent. Each message is one run.

    After a crash or a wait the function runs again from its start, so it must take the same steps
    when they have the same outcomes: I/O, the clock and randomness belong in tools.

    Args:
        tools: The tools, MCP servers, agents and workflows that it may call.
        name: In place of the function's name.
        description: What other agents are told of it, in place of the docstring.
    """
    listed = as_tools(tools)

    def decorate(function: Callable[..., Any]) -> Agent[Any, Any, Any]:
        if not inspect.iscoroutinefunction(function):
            raise TypeError(f"a workflow is an `async def`, and {function!r} is not")
        program = _Workflow(function, name_of(function) if name is None else name)
        agent = program_agent(
            program,
            name=program.name,
            description=(inspect.getdoc(function) or "") if description is None else description,
            tools=listed,
            guards=guards,
            max_tool_calls=max_tool_calls,
            max_cost=max_cost,
            prices=prices,
        )
        program.learn_tools(built(agent))
        return agent

    return cast(_Decorator, decorate)
