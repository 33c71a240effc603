"""Today's code, asked about a log that is already there. No model is called, and nothing is stored.

`first_divergence` goes through a whole log, for `assert_replays`. `breaks_of` looks only at its
open work, for `turnfold check`. Both ask by the driver's own means, so they judge as it would.
"""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from attrs import evolve
from returns.result import Failure, Result

from turnfold.adapters import guards
from turnfold.adapters.stores.in_memory import MemoryStore
from turnfold.adapters.threads import user_threads
from turnfold.core.kinds import CONVERSATION
from turnfold.core.machine import tree
from turnfold.core.machine.decider import Action
from turnfold.core.machine.state import Call, Calls, State
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values.config import ModelSpec
from turnfold.core.values.exchange import Delta, Fault, Request, Response
from turnfold.core.values.frozen import copy_with
from turnfold.core.values.jsontext import parse
from turnfold.core.values.messages import ToolCall, ToolResult, checked_json
from turnfold.core.values.owners import owns
from turnfold.core.values.problem import Problem
from turnfold.core.values.programs import WAITS, Run
from turnfold.core.values.results import written
from turnfold.core.views.replay.comparing import (
    Divergence,
    Ignored,
    Lineage,
    Prepare,
    Recheck,
    Reguard,
    Today,
    differing,
    is_invalid,
    masked,
)
from turnfold.core.views.replay.moments import Moment
from turnfold.core.views.replay.rerun import Rerun, Restep

from .agent import Agent, built
from .bridge import in_user_loop
from .engine.effects import InFlight
from .engine.execution import Answer, Execution, Failed, Step
from .engine.log import Log
from .engine.observer import Observer
from .engine.registry import BuiltAgent, Registry
from .engine.runtime import Effect, Runtime
from .engine.tool_calls import checked
from .errors import attempt
from .host import Host

_NOTHING_TO_CHECK = (
    "no agent was asked anything in this log, so there is nothing to replay. Messages that were "
    "imported or added say nothing of the agent that wrote them: turnfold.evals.backtest asks "
    "today's agent at each step of a transcript"
)


# Would today's agents have made this log?


async def first_divergence(
    moments: Sequence[Moment], given: Sequence[Agent], ignored: Ignored, run_tools: bool, deps: Any
) -> Divergence | str | None:
    registry = Registry(built(given[0]))
    for other in given[1:]:
        registry.enrol(built(other))
    agents, stored = _Agents(registry, moments), 0
    rerun = Rerun(agents.today, ignored, run_tools=run_tools)
    with closing(MemoryStore()) as store:
        log = Log(store, "replay", CONVERSATION)
        runtime = Runtime(log, registry, Observer(), deps, tracer=None)
        try:
            for found in rerun.findings(moments):
                if isinstance(found, Divergence):
                    return found
                # Memory tools search the log so far.
                if run_tools and (news := [it.logged for it in moments[stored : found.seq - 1]]):
                    await store.append(log.id, news)
                    stored += len(news)
                log.state = found.root
                agent = agents.found[found.lineage]
                if len(found.lineage) == 1:
                    agent = registry.with_client_tools(agent, found.root)
                if isinstance(found, Restep):
                    differs = await _step_again(found.moment, agent, runtime, ignored)
                else:
                    differs = await _ask_again(found, agent, runtime, ignored)
                if differs:
                    return differs
        finally:
            runtime.executions.close_all()
            await registry.clean_up()
    return None if rerun.has_compared_a_request else _NOTHING_TO_CHECK


class _Agents:
    """Today's agents, by the names that the log has for them."""

    def __init__(self, registry: Registry, moments: Sequence[Moment]) -> None:
        self._registry = registry
        self._first = registry.first
        recorded = next((it.root.setup.agent for it in moments if it.root.setup.agent), None)
        if recorded is not None and moments[0].group is None:
            self._first = recorded
        self.found: dict[Lineage, BuiltAgent] = {}

    def today(self, lineage: Lineage) -> Today | str:
        registry, history = self._registry, 0
        name = lineage[0] or self._first
        if name == self._first and name not in registry.names:
            name = registry.first  # `run_loop` has no say in its agent's name
        agent = registry.named(name)
        for tool, name in zip(lineage[1::2], lineage[2::2], strict=True):
            if isinstance(agent, Problem) or tool not in agent.below:
                return f"no subagent {tool}"
            registry, history = agent.below[tool], agent.subagents[tool].history
            agent = registry.named(name)
        if isinstance(agent, Problem):
            return ", ".join(registry.names)
        self.found[lineage] = agent
        is_dynamic = bool(agent.instructions or agent.switches)
        return Today(agent.config, agent.toolbox.builtin_names, is_dynamic, history)


async def _ask_again(
    check: Recheck | Prepare | Reguard, agent: BuiltAgent, runtime: Runtime, ignored: Ignored
) -> Divergence | None:
    if isinstance(check, Reguard):
        return check.compare(await in_user_loop(_verdict(check, agent, runtime)))
    if isinstance(check, Prepare):  # if nothing changes, a model is called
        action, silent = Action((), check.state, c.CallModel()), (_Silent(),)
        return check.compare(await _perform(action, evolve(agent, models=silent), runtime), ignored)
    action = Action((), check.state, check.command)
    if (call := action.call) is not None:
        if isinstance(check.command, c.RunTools) and call.request.name in agent.subagents:
            return None  # it would call a model
        if is_invalid(check.recorded) and _is_mended(call.request, agent, runtime):
            return None
    return check.compare(await _perform(action, agent, runtime), ignored)


class _Silent:
    spec = ModelSpec("silent")

    async def respond(
        self, request: Request, on_delta: Callable[[Delta], None]
    ) -> Result[Response, Fault]:
        return Failure(Fault(Problem("model_error", "a dry run calls no model")))


async def _perform(action: Action, agent: BuiltAgent, runtime: Runtime) -> e.Event:
    in_flight = InFlight(runtime)
    with in_flight.watching_log():
        in_flight.start(action, agent)
        await in_flight.next_news(None)
    ((_, outcome),) = in_flight.finished
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome[-1]


async def _verdict(check: Reguard, agent: BuiltAgent, runtime: Runtime) -> e.Guarded | None:
    value, user = check.value, runtime.for_user()
    if not isinstance(value, ToolCall):
        if value.tool_result is not None:
            return (await guards.on_result(agent.guards, value.tool_result, user))[1]
        return (await guards.on_history(agent.guards, [value], user))[1]
    if (tool := agent.toolbox.tools.get(value.name)) is None:
        return None
    fixed = partial(checked, _effect(agent, runtime), tool)
    if not isinstance(call := fixed(value), ToolCall):
        return None
    return (await guards.on_call(agent.guards, call, user, fixed))[1]


def _is_mended(call: ToolCall, agent: BuiltAgent, runtime: Runtime) -> bool:
    """Whether arguments that were refused pass today because we mend them, as a list in quotes."""
    tool = agent.toolbox.tools.get(call.name)
    today = tool and checked(_effect(agent, runtime), tool, call)
    if not isinstance(today, ToolCall):
        return False
    return any(today.checked_arguments.get(name, ...) != it for name, it in call.arguments.items())


def _effect(agent: BuiltAgent, runtime: Runtime) -> Effect:
    return Effect(Action((), State(), c.AwaitTools()), agent, runtime, lambda action, events: None)


async def _step_again(
    moment: Moment, agent: BuiltAgent, runtime: Runtime, ignored: Ignored
) -> Divergence | None:
    """Whether the program makes of the same outcomes what this event records."""
    event, turn = moment.event, moment.before.turn
    assert isinstance(event, e.ModelReplied | e.ProgramFailed) and turn and turn.run
    if agent.program is None:
        return Divergence(moment.seq, "the agent", "a program", "a model")
    run = turn.run
    if event.seen != len(run.outcomes):  # the others came while it was at work
        run = copy_with(run, outcomes=run.outcomes[: event.seen])
    execution = runtime.executions.take(moment.path, run) or Execution(
        agent.program, run, runtime.for_user(), hides_errors=agent.hides_errors
    )
    values = moment.root.setup.values
    step = await user_threads.run(execution.step, run, turn.calls, agent.inner_tools, values)
    if isinstance(event, e.ProgramFailed):
        runtime.executions.close(execution)
        recorded = Step(end=Failed(event.problem))
        if isinstance(step.end, Failed) and step.end.problem.kind == event.problem.kind:
            return None
    else:
        runtime.executions.keep(moment.path, execution, moment.root)
        calls = event.message.tool_calls
        recorded = Step(calls) if calls else Step(end=Answer(event.message.text))
        is_changed = event.guarded is not None and event.guarded.action != "passed"
        if is_changed and isinstance(step.end, Answer):  # its own words are not in the log
            return None
    return differing(
        moment.seq, "the program", *(masked(_told(it), ignored) for it in (recorded, step))
    )


def _told(step: Step) -> str:
    match step.end:
        case Failed(problem):
            return f"fail: {problem}"
        case Answer(text):
            return f"return {text}"
        case _:
            return "\n".join(map(_call, step.calls)) or "wait"


def _call(call: ToolCall) -> str:
    return f"call {call.name}({call.arguments_json})"


# Could today's code go on with the work that is open?


async def breaks_of(host: Host, id: str) -> list[str] | None:
    """What today's code would break in it. None if it is another agent's, or has no open work."""
    try:
        here = await host.open(id)
    except Exception as error:  # from the user's function
        return [f"it cannot be opened: {type(error).__name__}: {error}"]
    with closing(here.session):
        if isinstance(read := await attempt(here.session.refresh()), Failure):
            return [f"it cannot be read: {read.failure().message}"]
        state = read.unwrap()
        if not (state.has_open_work and owns(here.registry.identity, state.owner or "")):
            return None
        return [each async for each in _breaks(here.runner.runtime)]


async def _breaks(runtime: Runtime) -> AsyncIterator[str]:
    root, registry = runtime.state, runtime.registry
    for path, state in tree.walk(root):
        for call in state.own_calls():
            maker = registry.at_path(root, path, call)
            if isinstance(maker, BuiltAgent):
                for change in _changes_to(call, state, maker):
                    yield f"{written(call.request)} {change}"
        agent, turn = registry.at_path(root, path), state.turn
        if isinstance(agent, Problem):
            if not path:  # or else it is told of the call that the child serves
                yield agent.message
        elif turn is not None and turn.run is not None and turn.step.answer is None:
            problem = await user_threads.run(
                _replayed_problem, agent, turn.run, turn.calls, runtime
            )
            has_failed_so = turn.halted and problem and turn.halted.kind == problem.kind
            if problem and not (has_failed_so and problem.kind == "program_error"):
                yield str(problem)


def _changes_to(call: Call, state: State, agent: BuiltAgent) -> Iterator[str]:
    request = call.request
    if call.status in ("finished", "denied") or (state.config.program and request.name in WAITS):
        return
    if (tool := agent.tools.get(request.name)) is None:
        if state.tool_of(call) is not None and agent.config.tool(request.name) is None:
            yield "waits, and its tool is gone"
    elif call.status in ("awaiting", "cleared") and checked_json(request) is not None:
        try:
            now = tool.check(request)
        except Exception as error:  # from a validator of the user's
            now = ToolResult(request.id, f"{type(error).__name__}: {error}")
        if isinstance(now, ToolResult):
            yield f"waits, and its tool takes other arguments now. {now.content}"
        elif parse(now) != request.checked_arguments:
            yield f"waits, and would now get {now}"


def _replayed_problem(
    agent: BuiltAgent, run: Run, calls: Calls, runtime: Runtime
) -> Problem | None:
    """An exception counts only up to where the run had got, as a later outcome may deserve one.

    One that `gather` is still holding counts too, unless it comes of a call that did fail.
    """
    if agent.program is None:
        return Problem("diverged", "its agent is no longer a program")
    seen = copy_with(run, outcomes=run.outcomes[: max(run.seen, 0)])
    values = runtime.state.setup.values
    execution = Execution(agent.program, seen, runtime.for_user(), hides_errors=agent.hides_errors)
    with closing(execution):
        if isinstance(end := execution.step(seen, calls, agent.inner_tools, values).end, Failed):
            return end.problem
        failed = {it.result.call_id for it in run.outcomes if it.status != "done"}
        if held := [it for it in execution.held.values() if it.call_id not in failed]:
            return held[0].problem
        end = execution.step(run, calls, agent.inner_tools, values).end
        return end.problem if isinstance(end, Failed) and end.problem.kind == "diverged" else None
