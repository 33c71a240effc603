"""`backtest`: today's agent, asked at each step of recorded logs. No tool runs."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from attrs import define, evolve, field

from turnfold.adapters import guards
from turnfold.adapters.prices import Dollars
from turnfold.adapters.stores.in_memory import MemoryStore
from turnfold.core.context.request import build_request
from turnfold.core.evals.steps import Decision, after_failure, decisions
from turnfold.core.kinds import CONVERSATION
from turnfold.core.machine import intents, reducer
from turnfold.core.machine.decider import Action
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values.messages import Message, digest
from turnfold.core.values.problem import Problem
from turnfold.core.views.replay.moments import Moment, unfold
from turnfold.core.views.replay.narration import brief, words

from ..agent import Agent, built
from ..bridge import block
from ..checks import check_count
from ..engine import model_calls
from ..engine.log import Log
from ..engine.observer import Observer
from ..engine.registry import BuiltAgent, Registry
from ..engine.runtime import Effect, Runtime
from ..errors import LoopError, or_raise, unwrap
from ..logfiles import GivenLog, read_log
from .report import Report
from .running import Account, Job, Run
from .trials import Case, Change, Trial

_CONTEXT_CHARS = 300
_NO_REPLY = Problem("invalid_input", "no model has replied in this log")
_NOBODY_TO_ASK = Problem("invalid_input", "this agent has no model for any step of this log")


def backtest(
    agent: Agent,
    logs: Iterable[GivenLog],
    *,
    trials: int = 1,
    deps: Any = None,
    concurrency: int = 8,
    max_cost: Dollars | None = None,
) -> Report:
    """Score each log by the share of its steps at which the agent would make the same calls.

    A model also disagrees with itself, so compare with a backtest of the agent that made the logs.

    Args:
        logs: Lists of events, or paths. Only those in work are held in memory.
        deps: For the agent's guards, and its functions for instructions and `enabled`.
        max_cost: In dollars. Past it no model is called, and the other trials are unscored.
    """
    work = abacktest(
        agent, logs, trials=trials, deps=deps, concurrency=concurrency, max_cost=max_cost
    )
    return block(work, shared=False)


async def abacktest(
    agent: Agent,
    logs: Iterable[GivenLog],
    *,
    trials: int = 1,
    deps: Any = None,
    concurrency: int = 8,
    max_cost: Dollars | None = None,
) -> Report:
    """`backtest`, on the running event loop."""
    test = Backtest(agent, trials, deps, concurrency, max_cost)
    if not isinstance(logs, Iterable) or isinstance(logs, str):
        raise TypeError("logs is a list of logs, each a path or a list of events")
    if not isinstance(logs, Collection):
        first = list(islice(rest := iter(logs), 1))
        logs = chain(first, rest)
        if first and isinstance(first[0], str | os.PathLike):  # as from `glob`: they take no room
            logs = list(logs)
    return await test.of(partial(_read, logs), can_read_twice=isinstance(logs, Collection))


class Source(NamedTuple):
    id: str
    events: list[e.Event]
    is_named: bool = True  # its id is more than its place in a list


async def _read(logs: Iterable[GivenLog]) -> AsyncIterator[Source]:
    for place, log in enumerate(logs):
        if isinstance(log, str | os.PathLike):
            yield Source(os.fspath(log), unwrap(await asyncio.to_thread(read_log, log)))
            continue
        events: list[Any] = list(log) if isinstance(log, Sequence) else [None]
        if not all(isinstance(event, e.Event) for event in events):
            raise TypeError(
                f"log {place} is neither a path nor a list of events. For a transcript, give it "
                "to a conversation's import_conversation(), and take its events()"
            )
        yield Source(str(place), events, is_named=False)


@define
class _Tally:
    """One trial of one log, while its steps are in work."""

    case: Case
    source: str
    place: int  # in the report
    account: Account
    steps: int
    done: int = 0
    changes: dict[int, Change] = field(factory=dict)  # by the number of the step
    problem: Problem | None = None

    def trial(self) -> Trial:
        return Trial(
            case=self.case,
            score=None if self.problem else 1 - len(self.changes) / self.steps,
            problem=str(self.problem) if self.problem else None,
            changes=tuple(change for _, change in sorted(self.changes.items())),
            bill=self.account.bill,
            source=self.source,
        )


class Backtest:
    def __init__(
        self, agent: Agent, trials: int, deps: Any, concurrency: int, max_cost: Dollars | None
    ) -> None:
        check_count("trials", trials)
        self._run = Run(agent, concurrency, max_cost)
        self._registry = Registry(built(self._run.metered(agent)))
        self._name, self._repeats, self._deps = agent.name, trials, deps
        self._nowhere = MemoryStore()  # the engine's model call needs a log, and appends nothing
        self._trials: list[Trial | None] = []

    async def of(
        self, read: Callable[[], AsyncIterator[Source]], *, can_read_twice: bool
    ) -> Report:
        """Where it can, it reads every log once before any money is spent."""
        if can_read_twice:
            self._run.total = self._repeats * sum([1 async for _ in _unfolded(read())])
        await self._run.do(self._jobs(read()))
        if not self._trials:
            raise ValueError("a backtest needs at least one log")
        return Report([trial for trial in self._trials if trial], self._name)

    async def _jobs(self, sources: AsyncIterator[Source]) -> AsyncIterator[Job]:
        async for source, moments in _unfolded(sources):
            made = list(decisions(moments))
            steps = [(it, agent) for it in made if (agent := self._asked(it))]
            case = Case(source.id, ())
            mark = "" if source.is_named else digest([source.events[-1].id, len(source.events)])
            for _ in range(self._repeats):
                tally = _Tally(case, mark, len(self._trials), Account(self._run), len(steps))
                self._trials.append(None)
                if not steps:
                    tally.problem = _NOBODY_TO_ASK if made else _NO_REPLY
                    self._finish(tally)
                for number, (decision, agent) in enumerate(steps):
                    yield partial(self._step, tally, number, decision, agent)

    def _asked(self, decision: Decision) -> BuiltAgent | None:
        """Who would be asked today. A name that is gone means the first; a subagent, nobody."""
        registry, lineage = self._registry, decision.lineage
        agent = registry.with_client_tools(_named(registry, lineage[0]), decision.state)
        for tool, name in zip(lineage[1::2], lineage[2::2], strict=True):
            if tool not in agent.below:
                return None
            agent = _named(agent.below[tool], name)
        return None if agent.program else agent

    async def _step(
        self, tally: _Tally, number: int, decision: Decision, agent: BuiltAgent
    ) -> None:
        if tally.problem is None:
            with tally.account.charged():
                now = await self._ask(decision, agent)
            if isinstance(now, Problem):
                tally.problem = now
            elif not decision.agrees_with(now, agent.config):
                tally.changes[number] = _change(tally.case.id, decision, now)
        tally.done += 1
        if tally.done == tally.steps:
            self._finish(tally)

    def _finish(self, tally: _Tally) -> None:
        self._trials[tally.place] = trial = tally.trial()
        self._run.count(trial.score)

    async def _ask(self, decision: Decision, agent: BuiltAgent) -> Message | Problem:
        """By the engine's own model call, and the core's rule for retries and fallbacks."""
        log = Log(self._nowhere, "backtest", evolve(CONVERSATION, empty=decision.root))
        runtime = Runtime(log, self._registry, Observer(), self._deps, tracer=None)
        if not set(agent.config.guards) <= {"call", *decision.state.config.guards}:
            history = build_request(decision.state).messages  # which these guards have not seen
            passed, verdict = await guards.on_history(agent.guards, history, runtime.for_user())
            if refusal := intents.refusal(verdict):
                return refusal
            decision = decision.on_history(passed)
        state, attempt = decision.under(agent.config), c.CallModel()
        while True:
            await asyncio.sleep(attempt.delay_ms / 1000)
            action = Action((), state, command := c.CallModel(attempt.model))
            (event,) = await model_calls.call(
                Effect(action, agent, runtime, lambda *_: None), command
            )
            match event:
                case e.ModelReplied():
                    return event.message
                case e.TurnEnded(problem=Problem() as problem):
                    return problem
                case e.ModelFailed():
                    if (retry := after_failure(state, event)) is None:
                        return event.fault.problem
                    state, attempt = retry
                case _:  # what the agent's functions have prepared
                    state = reducer.reduce(state, event).unwrap()


async def _unfolded(sources: AsyncIterator[Source]) -> AsyncIterator[tuple[Source, list[Moment]]]:
    named: set[str] = set()
    async for source in sources:
        moments = unfold(source.events) or Problem("invalid_input", "it holds no events")
        if isinstance(moments, Problem):
            raise LoopError(moments.kind, f"the log {source.id}: {moments.message}")
        if source.id in named:
            raise ValueError(f"the log {source.id} is given twice")
        named |= {source.id} if source.is_named else set()
        yield source, moments


def _named(registry: Registry, name: str) -> BuiltAgent:
    return or_raise(registry.named(name if name in registry.names else registry.first))


def _change(log: str, decision: Decision, now: Message) -> Change:
    after = brief(words(decision.state.history.items[-1].parts), _CONTEXT_CHARS)
    denied = tuple(sorted(decision.denied))
    return Change(log, decision.seq, decision.recorded, now, denied=denied, after=after)
