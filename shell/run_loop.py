"""`run_loop`: one turn over the caller's own messages, in the caller's own format."""

import inspect
import os
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any, get_args

from attrs import evolve
from returns.result import Failure, Result, Success

from turnfold.adapters.guards import Guard, guards_in
from turnfold.adapters.models import Model
from turnfold.adapters.secrets import Secrets
from turnfold.adapters.threads import user_threads
from turnfold.adapters.tools import skills
from turnfold.adapters.tools.toolbox import Toolbox
from turnfold.core import providers as dialects
from turnfold.core.machine.state import State
from turnfold.core.providers import read_any_response, transcripts
from turnfold.core.providers.faults import reported
from turnfold.core.providers.writing.claude import from_the_wire
from turnfold.core.values import events as e
from turnfold.core.values.config import Config, DialectName, ModelSpec
from turnfold.core.values.exchange import Delta, Fault, Request, Response
from turnfold.core.values.messages import ToolCall, ToolResult, from_model, said
from turnfold.core.values.problem import Problem, kind_and_words
from turnfold.core.values.results import shorten

from .agent import Agent, ModelChoice, built
from .bridge import block, blocked_caller, invoke
from .engine.log import Change
from .engine.observer import Observer
from .engine.one_turn import Approve, run_turn
from .errors import LoopError, loop_error

if TYPE_CHECKING:
    from turnfold.adapters.executors import ExecutionContext, Executor

Dicts = list[dict[str, Any]]
ApiCallback = Callable[[Any], Any]


async def arun_loop(
    messages: Sequence[Any],
    tools: Iterable[object],
    api_callback: ApiCallback | ModelChoice,
    *,
    max_iterations: int = 25,
    executor: "Executor | None" = None,
    context: "ExecutionContext | None" = None,
    on_tool_call: Callable[[ToolCall], object] | None = None,
    on_tool_result: Callable[[ToolResult], object] | None = None,
    on_event: Callable[[e.Event], object] | None = None,
    approve: Approve | None = None,
    deps: Any = None,
    guards: Iterable[Guard] = (),
) -> Result[Dicts, LoopError]:
    """Call the model and run its tools until it answers. Gives `messages` and all that is new.

    `api_callback(messages)` returns the provider's response. A model may stand in for it.
    """
    run = _Run(on_tool_call, on_tool_result, on_event)
    is_callback = callable(api_callback) and not hasattr(api_callback, "respond")
    callback = _Callback(api_callback, run) if is_callback else None
    agent = Agent(
        callback or api_callback,  # type: ignore[arg-type]
        tools=[tools],
        max_iterations=max_iterations,
        max_retries=0 if is_callback else Config().max_retries,
        executor=executor,
        context=context,
        guards=guards_in(guards),
    )
    given = transcripts.read(messages, agent._config.models)
    if isinstance(given, Problem):
        return Failure(loop_error(given, messages if isinstance(messages, list | tuple) else ()))
    run.begin(given, agent._config.models)
    try:
        _, outcome = await run_turn(
            built(agent), given.history, observer=run, approve=approve, deps=deps
        )
    except LoopError as error:
        outcome = Problem(error.kind, error.message)
    if not isinstance(outcome, Problem):
        return Success(run.transcript())
    failure = loop_error(outcome, run.transcript())
    failure.__cause__ = callback.raised if callback else None
    return Failure(failure)


def run_loop(
    messages: Sequence[Any],
    tools: Iterable[object],
    api_callback: ApiCallback | ModelChoice,
    *,
    max_iterations: int = 25,
    executor: "Executor | None" = None,
    context: "ExecutionContext | None" = None,
    on_tool_call: Callable[[ToolCall], object] | None = None,
    on_tool_result: Callable[[ToolResult], object] | None = None,
    on_event: Callable[[e.Event], object] | None = None,
    approve: Approve | None = None,
    deps: Any = None,
    guards: Iterable[Guard] = (),
) -> Result[Dicts, LoopError]:
    """`arun_loop`, blocking. Plain callbacks run on the calling thread."""
    work = arun_loop(
        messages,
        tools,
        api_callback,
        max_iterations=max_iterations,
        executor=executor,
        context=context,
        on_tool_call=on_tool_call,
        on_tool_result=on_tool_result,
        on_event=on_event,
        approve=approve,
        deps=deps,
        guards=guards,
    )
    return block(work, shared=False)


class _Run(Observer):
    """Follows the log: feeds the caller's callbacks, and extends the caller's transcript."""

    def __init__(self, *callbacks: Callable[[Any], object] | None) -> None:
        super().__init__()
        self._on_tool_call, self._on_tool_result, self._on_event = callbacks
        self._has_callbacks = any(callbacks)
        self._state = State()

    def begin(self, given: transcripts.Given, models: Sequence[ModelSpec]) -> None:
        self._dicts, self._written, self._models = given.dicts, len(given.history), models
        self.form: DialectName = given.form or models[0].dialect or "anthropic"

    def on_commit(self, changes: list[Change[State]]) -> None:
        if not self._state.seq and any(_has_replaced(event) for _, event, _ in changes):
            # What a guard took out must not be sent, so all but the instructions is written anew.
            self._dicts = list(takewhile(_is_instruction, self._dicts))
            self._written = len(self._dicts)
        self._state = changes[-1][2]
        for _, event, _ in changes if self._has_callbacks else ():
            self.tell(self._on_event, event)
            if isinstance(event, e.ModelReplied):
                for call in event.message.tool_calls:
                    self.tell(self._on_tool_call, call)
            elif isinstance(event, e.ToolFinished):
                self.tell(self._on_tool_result, event.result)

    def transcript(self) -> Dicts:
        """A new list each time, so that whoever gets it may keep it."""
        history = self._state.history
        new = history.between(self._written, history.length)
        self._dicts += transcripts.write(new, self.form, self._models)
        self._written += len(new)
        return self._dicts.copy()


def _is_instruction(message: dict[str, Any]) -> bool:
    return message.get("role") in ("system", "developer")


def _has_replaced(event: e.Event) -> bool:
    return isinstance(event, e.Imported) and event.guarded == e.Guarded("replaced")


class _Callback(Model):
    """The caller's `api_callback` as a model. It is never retried: its client may do that."""

    spec = ModelSpec("callback")

    def __init__(self, callback: Any, run: _Run) -> None:
        self._callback, self._run = callback, run
        self._may_block = not inspect.iscoroutinefunction(callback)
        self.raised: Exception | None = None

    async def respond(
        self, request: Request, on_delta: Callable[[Delta], None]
    ) -> Result[Response, Fault]:
        try:
            response = await self._call(self._run.transcript())
        except Exception as error:
            response = Failure(error)
        if isinstance(response, Failure):
            return Failure(_final(self._fault_of(response.failure())))
        read = read_any_response(response.unwrap() if isinstance(response, Success) else response)
        if isinstance(read, Failure):
            return Failure(_final(read.failure()))
        self._run.form, reply = read.unwrap()
        return Success(from_the_wire(reply, request.tools))

    async def _call(self, transcript: Dicts) -> Any:
        if not self._may_block or blocked_caller():
            return await invoke(self._callback, transcript)
        response = await user_threads.run(self._callback, transcript)
        self._may_block = not inspect.isawaitable(response)  # a lambda round an async client
        return response if self._may_block else await response

    def _fault_of(self, cause: object) -> Fault:
        if isinstance(cause, Exception):
            self.raised, cause = cause, kind_and_words(cause)
        text = shorten(_without_keys(str(cause)), 2_000)
        fault = reported({"message": text})
        return Fault(Problem(fault.problem.kind, f"api_callback failed: {text}"), fault.nature)


def _without_keys(text: str) -> str:
    """We do not know the key of the caller's client, which its errors may quote."""
    keys = (value.strip() for name, value in os.environ.items() if name.endswith("_API_KEY"))
    text = Secrets(key for key in keys if len(key) >= 8).redact(text)
    return re.sub(r"\b(sk-|gsk_|AIza|Bearer )[\w.-]{8,}", "[hidden]", text)


def _final(fault: Fault) -> Fault:
    """With nothing that would have the loop try again."""
    return (
        Fault(fault.problem) if fault.nature == "transient" else Fault(fault.problem, fault.nature)
    )


# The manual steps that have effects. The pure ones are in `core/steps.py`.


def tool_definitions(
    tools: Iterable[object], dialect: DialectName = "anthropic"
) -> list[dict[str, Any]]:
    """The tools as that format's requests list them."""
    if dialect not in (names := get_args(DialectName)):
        raise ValueError(f"dialect must be one of {', '.join(names)}, not {dialect!r}")
    return [dialects.dialect(dialect).tool_definition(spec) for spec in Toolbox(tools).specs]


def execute_tool_calls(
    calls: Iterable[ToolCall],
    tools: Iterable[object],
    *,
    executor: "Executor | None" = None,
    context: "ExecutionContext | None" = None,
    approve: Approve | None = None,
    deps: Any = None,
) -> list[ToolResult]:
    """Run calls as the loop would: validated, in parallel, timed out and capped. In call order."""
    asked = tuple(calls)
    if not all(isinstance(call, ToolCall) for call in asked):
        raise TypeError("calls must be ToolCall values, as extract_tool_uses gives them")
    agent = Agent(_Asks(asked), tools=[tools], max_iterations=1, executor=executor, context=context)
    work = run_turn(built(agent), [said("user", "Run these.")], approve=approve, deps=deps)
    state, _ = block(work, shared=False)
    results = filter(None, (message.tool_result for message in state.messages))
    return [evolve(result, call_id=call.id) for call, result in zip(asked, results, strict=True)]


class _Asks:
    """A model that asks for the given calls, so that the one driver can run them."""

    spec = ModelSpec("manual")

    def __init__(self, calls: tuple[ToolCall, ...]) -> None:
        self._calls = calls

    async def respond(
        self, request: Request, on_delta: Callable[[Delta], None]
    ) -> Result[Response, Fault]:
        return Success(from_the_wire(Response(from_model(self._calls)), request.tools))


def load_skills(
    path: str | os.PathLike[str], *, skip_broken: bool = False
) -> Result[list[skills.Skill], LoopError]:
    """Read a folder with `SKILL.md`, a folder of such folders, or a `.skill` zip.

    With `skip_broken`, a broken skill gives a warning, so long as another loads.
    """
    return skills.load_skills(path, skip_broken=skip_broken).alt(loop_error)
