"""`assert_replays`: any recorded log as a regression test."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any

from returns.result import Failure

from turnfold.adapters.stores.in_memory import MemoryStore
from turnfold.core.machine.reducer import step
from turnfold.core.machine.state import State
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values.problem import Problem
from turnfold.core.views.replay.moments import Moment, unfold
from turnfold.core.views.replay.rerun import Divergence, Recheck, rerun

from ..api.agent import Agent
from ..api.logfiles import read_log
from ..engine.audience import Audience
from ..engine.effects import perform
from ..engine.journal import Journal
from ..engine.roster import Roster
from ..engine.setting import Setting
from ..engine.subagent import Subagent
from ..engine.toolruns import ToolRuns
from ..groups.getters import GroupFields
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
    roster = _roster(agent, moments)
    divergence = block(_first_divergence(moments, roster, run_tools, deps), shared=False)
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


def _roster(given: Agent | Iterable[Agent] | GroupFields, moments: Sequence[Moment]) -> Roster:
    several = given.agents if isinstance(given, GroupFields) else given
    several = several.values() if isinstance(several, Mapping) else several
    agents: list[Any] = list(several) if isinstance(several, Iterable) else [several]
    if not agents:
        raise ValueError("assert_replays needs at least one agent")
    roster = Roster(agents[0])
    for other in agents[1:]:
        roster.enrol(other)
    first = next((moment.state.agent for moment in moments if moment.state.agent), None)
    if first is not None and moments[0].group is None:
        roster.agents.setdefault(first, roster.first)  # `run_loop` has no say in its agent's name
    return roster


async def _first_divergence(
    moments: Sequence[Moment], roster: Roster, run_tools: bool, deps: Any
) -> Divergence | None:
    configs = {name: agent._config for name, agent in roster.agents.items()}
    with closing(MemoryStore()) as store:
        setting = Setting(Journal(store, "replay", State(), step), roster, Audience(), deps)
        stored = 0
        try:
            for found in rerun(moments, configs, run_tools=run_tools):
                if isinstance(found, Divergence):
                    return found
                if run_tools:  # memory tools search the log so far
                    if news := [moment.logged for moment in moments[stored : found.seq - 1]]:
                        await store.append(setting.journal.id, news)
                    stored = found.seq - 1
                if divergence := found.compare(await _again(setting, found)):
                    return divergence
        finally:
            await roster.clean_up()
    return None


async def _again(setting: Setting, check: Recheck) -> e.Event:
    """What the driver would record today, by the driver's own means."""
    state = setting.journal.state = check.state
    if not isinstance(check.command, c.RunTools):
        (event,) = await perform(setting, check.command, state)
        return event
    (call,) = check.command.calls
    tool = setting.agent(state)._toolbox.tools.get(call.name)
    if isinstance(tool, Subagent):  # it would call a model
        return check.recorded
    runs = ToolRuns(setting)
    try:
        runs.start([call], state.epoch)
        (finished,) = await runs.finished(since=state.seq)
    finally:
        runs.abandon()
    return finished
