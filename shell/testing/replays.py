"""`assert_replays`: any recorded log as a regression test."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from attrs import evolve
from returns.result import Failure

from turnfold.adapters import guards
from turnfold.adapters.stores.in_memory import MemoryStore
from turnfold.adapters.threads import user_threads
from turnfold.core.kinds import CONVERSATION
from turnfold.core.machine.decider import Action
from turnfold.core.machine.state import State
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values.frozen import copy_with
from turnfold.core.values.messages import ToolCall
from turnfold.core.values.problem import Problem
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
from turnfold.core.views.replay.moments import Moment, unfold
from turnfold.core.views.replay.rerun import Rerun, Restep

from ..agent import Agent, built
from ..bridge import block, in_user_loop
from ..engine.effects import InFlight
from ..engine.execution import Answer, Execution, Failed, Step
from ..engine.log import Log
from ..engine.observer import Observer
from ..engine.registry import BuiltAgent, Registry
from ..engine.runtime import Effect, Runtime
from ..engine.tool_calls import checked
from ..group import GroupFields
from ..logfiles import read_log
from .scripted import ScriptedModel

# Running today's programs against a recorded log, for `assert_replays`.


async def step_again(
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
    step = await user_threads.run(execution.step, run, agent.tools, moment.root.setup.values)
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


# The check itself.


Pattern = str | re.Pattern[str]

_NOTHING_TO_CHECK = (
    "no agent was asked anything in this log, so there is nothing to replay. Messages that were "
    "imported or added say nothing of the agent that wrote them: turnfold.evals.backtest asks "
    "today's agent at each step of a transcript"
)


def assert_replays(
    log: str | os.PathLike[str] | Iterable[e.Event],
    agent: Agent | Iterable[Agent] | GroupFields,
    *,
    run_tools: bool = False,
    deps: Any = None,
    ignore: Pattern | Iterable[Pattern] | None = (),
) -> None:
    """Raise `AssertionError`, with a diff, where today's agent would not have made this log.

    No model is called. With `run_tools`, calls that ran without approval run again, for real.
    `ignore` has regular expressions for text that is meant to vary, such as a date.
    """
    __tracebackhide__ = True
    ignored, moments = _patterns(ignore), _moments(log)
    if isinstance(moments, str):
        raise AssertionError(moments)
    work = _first_divergence(moments, _registry(agent), ignored, run_tools, deps)
    if (divergence := block(work, shared=False)) is not None:
        raise AssertionError(str(divergence))


def _patterns(given: Pattern | Iterable[Pattern] | None) -> Ignored:
    is_several = isinstance(given, Iterable | None) and not isinstance(given, str | bytes)
    listed: list[Any] = list(given or ()) if is_several else [given]  # type: ignore[arg-type]
    for each in listed:
        if not isinstance(getattr(each, "pattern", each), str):
            raise TypeError(f"ignore takes regular expressions, as text or compiled, not {each!r}")
    try:
        return [re.compile(each) for each in listed]
    except re.error as error:
        raise ValueError(f"ignore has {error.pattern!r}, which is no pattern: {error}") from None


def _moments(log: str | os.PathLike[str] | Iterable[e.Event]) -> list[Moment] | str:
    if isinstance(log, str | os.PathLike):
        if isinstance(read := read_log(log), Failure):
            return str(read.failure())
        log = read.unwrap()
    events = list(log)
    if not all(isinstance(event, e.Event) for event in events):
        raise TypeError("a log is a path or a list of events, as events() and on_event give")
    moments = unfold(events)
    if isinstance(moments, Problem):
        return str(moments)
    if any(isinstance(event, e.Redacted) for event in events):
        return "the log was redacted, so it no longer holds what its agent saw and did"
    return moments or "the log is empty, so there is nothing to replay"


def _registry(given: Agent | Iterable[Agent] | GroupFields) -> Registry:
    several = given.agents if isinstance(given, GroupFields) else given
    several = several.values() if isinstance(several, Mapping) else several
    agents: list[Any] = list(several) if isinstance(several, Iterable) else [several]
    if not agents:
        raise ValueError("assert_replays needs at least one agent")
    registry = Registry(built(agents[0]))
    for other in agents[1:]:
        registry.enrol(built(other))
    return registry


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


async def _first_divergence(
    moments: Sequence[Moment], registry: Registry, ignored: Ignored, run_tools: bool, deps: Any
) -> Divergence | str | None:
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
                    differs = await step_again(found.moment, agent, runtime, ignored)
                else:
                    differs = await ask_again(found, agent, runtime, ignored)
                if differs:
                    return differs
        finally:
            runtime.executions.close_all()
            await registry.clean_up()
    return None if rerun.has_compared_a_request else _NOTHING_TO_CHECK


# What an agent's own code says today about a moment of a log, asked by the driver's own means.


async def ask_again(
    check: Recheck | Prepare | Reguard, agent: BuiltAgent, runtime: Runtime, ignored: Ignored
) -> Divergence | None:
    if isinstance(check, Reguard):
        return check.compare(await in_user_loop(_verdict(check, agent, runtime)))
    if isinstance(check, Prepare):  # if nothing changes, a model is called: one with no replies
        action, silent = Action((), check.state, c.CallModel()), (ScriptedModel(()),)
        return check.compare(await _perform(action, evolve(agent, models=silent), runtime), ignored)
    action = Action((), check.state, check.command)
    if (call := action.call) is not None:
        if isinstance(check.command, c.RunTools) and call.request.name in agent.subagents:
            return None  # it would call a model
        if is_invalid(check.recorded) and _is_mended(call.request, agent, runtime):
            return None
    return check.compare(await _perform(action, agent, runtime), ignored)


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
