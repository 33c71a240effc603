"""`evaluate`: each case's trials as conversations, each with its score in its own log."""

import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, cast

import msgspec
from attrs import evolve
from returns.result import Failure

from turnfold.adapters.prices import Dollars
from turnfold.adapters.stores import Store
from turnfold.adapters.stores.opening import lease
from turnfold.adapters.threads import call_user
from turnfold.adapters.tools.shapes import json_form
from turnfold.core.groups import replay
from turnfold.core.log import exports
from turnfold.core.log.codec import to_data
from turnfold.core.machine.state import State
from turnfold.core.values import events as e
from turnfold.core.values.jsontext import parse
from turnfold.core.values.messages import Message, digest, is_blank
from turnfold.core.values.owners import NO_WORKER
from turnfold.core.values.problem import Problem

from ..agent import Agent, built, from_built
from ..answerers import message_for
from ..bridge import block
from ..checks import check_count, check_names
from ..conversation import AsyncConversation
from ..engine.clock import current_clock
from ..engine.registry import BuiltAgent, Registry
from ..errors import LoopError, unwrap
from ..session import StoreChoice
from .checks import Check, Judge, by_name, scored, unscored
from .playing import Scene, Unscorable, as_user, play
from .report import Outcome, Report
from .running import Account, Job, Run
from .stubs import RealTools, Stub, Stubs
from .trials import Case, Trial

# The keys, in a stored trial's metadata, of what it is a trial of and of what came of it.
_SETTING, _OUTCOME = "eval.setting", "eval.outcome"
_STORE_FAULTS = ("store_error", "corrupt_log", "unsupported_log", "lock_lost")


def evaluate(
    agent: Agent,
    cases: Iterable[Case],
    checks: Iterable[Check],
    *,
    trials: int = 1,
    stubs: Mapping[str, Stub] | None = None,
    real_tools: RealTools = (),
    store: StoreChoice = None,
    name: str | None = None,
    concurrency: int = 8,
    max_cost: Dollars | None = None,
) -> Report:
    """Try the agent `trials` times on each case, and score each trial by its lowest check.

    Args:
        stubs: By a tool's name, a function of its arguments that runs in its place.
        real_tools: The names of the tools that really run, or "all". A tool in neither raises.
        store: Keeps the trials' logs. With a `name` too, a run that was stopped goes on.
        max_cost: In dollars. Past it no model is called, and the other trials are unscored.
    """
    work = aevaluate(
        agent,
        cases,
        checks,
        trials=trials,
        stubs=stubs,
        real_tools=real_tools,
        store=store,
        name=name,
        concurrency=concurrency,
        max_cost=max_cost,
    )
    return block(work, shared=False)


async def aevaluate(
    agent: Agent,
    cases: Iterable[Case],
    checks: Iterable[Check],
    *,
    trials: int = 1,
    stubs: Mapping[str, Stub] | None = None,
    real_tools: RealTools = (),
    store: StoreChoice = None,
    name: str | None = None,
    concurrency: int = 8,
    max_cost: Dollars | None = None,
) -> Report:
    """`evaluate`, on the running event loop."""
    check_count("trials", trials)
    check_names(name=name)
    run = Run(agent, concurrency, max_cost)
    plan = _Plan(agent, _listed(cases), by_name(checks), Stubs(stubs, real_tools), run)
    slots = [(place, number) for place in range(len(plan.cases)) for number in range(trials)]
    async with _archive(store, name, plan) as archive:
        done = await archive.scored(plan.cases, slots) if archive else {}
        run.total = len(slots)

        async def attempt(slot: _Slot) -> None:
            done[slot] = await plan.trial(slot, archive)
            run.count(done[slot].score)

        async def jobs() -> AsyncIterator[Job]:
            for trial in done.values():
                run.count(trial.score)
            # One trial of every case comes first, so that a run that is cut short has tried each.
            for slot in sorted(set(slots) - done.keys(), key=lambda it: it[::-1]):
                yield partial(attempt, slot)

        await run.do(jobs())
    return Report([done[slot] for slot in slots], name or agent.name)


_Slot = tuple[int, int]  # the place of a case, and the number of one of its trials


def _listed(cases: Iterable[Case]) -> list[Case]:
    listed = list(cases) if isinstance(cases, Iterable) else [None]
    if not all(isinstance(case, Case) for case in listed):
        raise TypeError("cases is a list of Case objects")
    if not listed:
        raise ValueError("an eval needs at least one case")
    ((id, uses),) = Counter(case.id for case in listed).most_common(1)
    if uses > 1:
        raise ValueError(f"two cases have the id {id!r}")
    return listed


def _messages_of(case: Case, agent: BuiltAgent) -> list[Message]:
    """As they would be stored. Raises for one that the agent would refuse."""
    if not (case.messages or isinstance(case.user, Agent)):
        raise ValueError(f"the case {case.id!r} has no message for the agent")
    try:
        messages = [message_for(agent, content) for content in case.messages]
    except TypeError as error:
        raise TypeError(f"the case {case.id!r}: {error}") from None
    for message in messages:
        if isinstance(message, Problem) or is_blank(message):
            why = message.message if isinstance(message, Problem) else "a message is blank"
            if agent.program and case.messages is case.user:
                why += ". A list is several messages, so a message that is a list goes inside one"
            raise ValueError(f"the case {case.id!r}: {why}")
    return cast(list[Message], messages)


class _Plan:
    """All that the trials need, made and checked before any model is called."""

    def __init__(
        self, agent: Agent, cases: list[Case], checks: dict[str, Check], stubs: Stubs, run: Run
    ) -> None:
        self.cases, self._checks, self._stubs, self._run = cases, checks, stubs, run
        first = evolve(built(run.metered(stubs.copy_of(agent))), identity=NO_WORKER)
        self._agent, self._registry = from_built(first), Registry(first)
        players = dict.fromkeys(case.user for case in cases if isinstance(case.user, Agent))
        self._users = {user: as_user(run.metered(stubs.copy_of(user))) for user in players}
        stubs.check()
        judges = (check.agent for check in checks.values() if isinstance(check, Judge))
        self._judges = [built(run.metered(it)) for it in judges]  # raises now if it lacks a price
        self._messages = {case.id: _messages_of(case, first) for case in cases}
        self._starts = {case.id: _start_of(case) for case in cases if case.start is not None}

    def setting(self) -> dict[str, str]:
        """What must be the same for two runs' scores to be counted together."""
        registries = [self._registry, *(Registry(built(it)) for it in self._users.values())]
        configs = [to_data(agent.config) for each in registries for agent in each.agents()]
        return {
            "agent": digest(configs),
            "cases": digest([self._described(case) for case in self.cases]),
            "checks": digest([sorted(self._checks), [to_data(it.config) for it in self._judges]]),
        }

    def _described(self, case: Case) -> object:
        try:
            expected = json_form(case.expected)
        except TypeError:  # its `repr` may hold an address, which differs in every process
            expected = type(case.expected).__qualname__
        messages = [to_data(message) for message in self._messages[case.id]]
        start = case.id in self._starts and exports.export(self._starts[case.id], "", 0)
        return [case.id, messages, expected, start, case.max_turns, case.approve is None]

    async def trial(self, slot: _Slot, archive: "_Archive | None") -> Trial:
        case, account = self.cases[slot[0]], Account(self._run)
        if problem := self._run.over_budget:
            return Trial(case=case, problem=str(problem))
        try:
            deps = case.deps and await call_user(case.deps)
        except Exception as error:
            return unscored(Trial(case=case), "deps", error)
        id, store = (await archive.cleared(slot), archive.store) if archive else (None, None)
        with account.charged():
            async with AsyncConversation(self._agent, id=id, store=store, deps=deps) as chat:
                trial = await self._played(chat, Trial(case=case, deps=deps), archive)
                if trial.reply is not None:
                    trial = await scored(trial, self._checks)
                trial = evolve(trial, bill=account.bill)
                if archive is not None:
                    await archive.keep(chat, trial)
        return trial

    async def _played(
        self, chat: AsyncConversation, trial: Trial, archive: "_Archive | None"
    ) -> Trial:
        case = trial.case
        try:
            if (start := self._starts.get(case.id)) is not None:
                await self._go_on_from(chat, start)
            if archive is not None:
                unwrap(await chat.update_metadata(_SETTING, archive.setting))
            user = self._users[case.user] if isinstance(case.user, Agent) else None
            scene = Scene(chat, case, trial.deps, self._stubs)
            trial = evolve(trial, reply=unwrap(await play(scene, user)))
        except Unscorable as cause:
            trial = evolve(trial, problem=str(cause))
        except LoopError as error:
            if error.kind in _STORE_FAULTS:
                raise
            trial = evolve(trial, score=0.0, problem=str(error))
        return evolve(trial, events=chat.events())

    async def _go_on_from(self, chat: AsyncConversation, start: State) -> None:
        """With the history and the state, but not as that user: the trial has its own memory."""
        imported = await chat.import_conversation({**exports.export(start, "", 0), "analytics": {}})
        if isinstance(imported, Failure):
            raise Unscorable(f"its start was refused: {imported.failure()}")
        active = self._registry.named(start.setup.agent or "")
        if isinstance(active, BuiltAgent) and active.config.name != self._registry.first:
            unwrap(await chat.transfer(from_built(active)))


def _start_of(case: Case) -> State:
    events = case.start
    if not isinstance(events, Sequence) or not all(isinstance(it, e.Event) for it in events):
        raise TypeError(f"the start of {case.id!r} must be a list of events, as events() gives")
    state = replay(events)
    if isinstance(state, Failure) or not isinstance(state.unwrap(), State):
        cause = state.failure() if isinstance(state, Failure) else "it is a group's"
        raise LoopError(
            "corrupt_log", f"the start of {case.id!r} is no conversation's log: {cause}"
        )
    return state.unwrap()


# Keeping the trials, so that a run can go on.


class _Archive:
    """The logs of one run's trials in a store. Each has an id that follows from its slot."""

    def __init__(self, store: Store, name: str, setting: dict[str, str]) -> None:
        self.store, self.setting, self._name = store, setting, name

    async def scored(self, cases: Sequence[Case], slots: Iterable[_Slot]) -> dict[_Slot, Trial]:
        """Those that an earlier run has scored. Raises if that run was of something else."""
        found = {}
        for slot in slots:
            if not (events := await self.store.read(id := self._id(slot))):
                continue
            if not (isinstance(events[0], e.Opened) and events[0].owner == NO_WORKER):
                raise ValueError(f"the log {id!r} is no trial: give the run another name")
            notes = {
                it.key: it for it in events if isinstance(it, e.ValueSet) and it.scope == "metadata"
            }
            self._check_setting(parse(notes[_SETTING].json) if _SETTING in notes else self.setting)
            if (note := notes.get(_OUTCOME)) is not None:
                outcome = msgspec.json.decode(note.json, type=Outcome)
                if outcome.score is not None:
                    found[slot] = outcome.trial(cases[slot[0]], events[: note.seq - 1])
        return found

    async def cleared(self, slot: _Slot) -> str:
        """The id for a trial that starts afresh."""
        if await self.store.read(id := self._id(slot)):
            await self.store.delete(id)
        return id

    async def keep(self, chat: AsyncConversation, trial: Trial) -> None:
        """It is ended too, so that no call or timer is left waiting in the store."""
        unwrap(await chat.update_metadata(_OUTCOME, msgspec.to_builtins(Outcome.of(trial))))
        unwrap(await chat.end_conversation())

    def _id(self, slot: _Slot) -> str:
        return f"eval:{self._name}:{slot[0] + 1}:{slot[1] + 1}"

    def _check_setting(self, earlier: Mapping[str, Any]) -> None:
        if other := [part for part in self.setting if earlier.get(part) != self.setting[part]]:
            raise ValueError(
                f"the store has a run named {self._name!r}, and its {' and '.join(other)} "
                "differed from these: give this run another name"
            )


@contextlib.asynccontextmanager
async def _archive(
    location: StoreChoice, name: str | None, plan: _Plan
) -> AsyncIterator[_Archive | None]:
    if location is None:
        yield None
        return
    name = name or current_clock.get().token()
    async with contextlib.AsyncExitStack() as stack:
        store, release = lease(location)
        stack.callback(release)
        if not await store.try_lock(lock := f"eval:{name}"):
            raise LoopError("busy", f"a run named {name!r} is under way in this store")
        stack.push_async_callback(store.unlock, lock)
        yield _Archive(store, name, plan.setting())
