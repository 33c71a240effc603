"""`assert_replays`: any recorded log as a regression test."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any

from returns.result import Failure

from turnfold.adapters.stores.in_memory import MemoryStore
from turnfold.core.machine.decider import Task
from turnfold.core.machine.reducer import step
from turnfold.core.machine.state import State
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values.problem import Problem
from turnfold.core.views.replay.moments import Moment, unfold
from turnfold.core.views.replay.rerun import Divergence, Recheck, rerun

from ..api.agent import Agent, built
from ..api.group_fields import GroupFields
from ..api.logfiles import read_log
from ..engine.context import Context
from ..engine.log import Log
from ..engine.observer import Observer
from ..engine.registry import BuiltAgent, Registry
from ..engine.running import Running
from ..sync.calls import block


def assert_replays(
    log: str | os.PathLike[str] | Iterable[e.Event],
    agent: Agent | Iterable[Agent] | GroupFields,
    *,
    run_tools: bool = False,
    deps: Any = None,
) -> None:
    """Raise `AssertionError`, with a diff, where today's agent would not have made this log.

    No model is called. With `run_tools`, calls that ran without approval run again, for real.
    """
    __tracebackhide__ = True
    moments = _moments(log)
    if isinstance(moments, str):
        raise AssertionError(moments)
    registry = _registry(agent)
    divergence = block(_first_divergence(moments, registry, run_tools, deps), shared=False)
    if divergence is not None:
        raise AssertionError(str(divergence))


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


async def _first_divergence(
    moments: Sequence[Moment], registry: Registry, run_tools: bool, deps: Any
) -> Divergence | None:
    agents = {
        name: it for name in registry.names if isinstance(it := registry.named(name), BuiltAgent)
    }
    first = next((it.root.setup.agent for it in moments if it.root.setup.agent), None)
    if first is not None and moments[0].group is None:
        agents.setdefault(
            first, agents[registry.first]
        )  # `run_loop` has no say in its agent's name
    configs = {name: agent.config for name, agent in agents.items()}
    with closing(MemoryStore()) as store:
        context = Context(Log(store, "replay", State(), step), registry, Observer(), deps)
        stored = 0
        try:
            for found in rerun(moments, configs, run_tools=run_tools):
                if isinstance(found, Divergence):
                    return found
                if run_tools:  # memory tools search the log so far
                    if news := [moment.logged for moment in moments[stored : found.seq - 1]]:
                        await store.append(context.log.id, news)
                    stored = found.seq - 1
                today = await _again(context, agents[found.state.config.name], found)
                if divergence := found.compare(today):
                    return divergence
        finally:
            await registry.clean_up()
    return None


async def _again(context: Context, agent: BuiltAgent, check: Recheck) -> e.Event:
    """What the driver would record today, by the driver's own means."""
    command, running = check.command, Running(context)
    if isinstance(command, c.RunTools) and command.calls[0].name in agent.subagents:
        return check.recorded  # it would call a model
    context.log.state = check.state
    with running.watching_log():
        running.start(Task((), check.state, command), agent)
        await running.next_news(None)
    ((_, outcome),) = running.finished
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome[-1]
