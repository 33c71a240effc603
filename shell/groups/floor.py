"""The floor of a group: taking it, and what its holder may do."""

import asyncio
import contextlib
import weakref
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, cast

from turnfold.adapters.stores import Store, StoreError
from turnfold.adapters.stores.opening import lease
from turnfold.adapters.tools import ToolContext
from turnfold.core.context.compaction import Digest
from turnfold.core.machine import reducer
from turnfold.core.machine.groups import GroupState, intents, prompts, step
from turnfold.core.machine.groups.events import GroupSummarized, Purpose
from turnfold.core.machine.groups.plans import Cue, unknown_agent
from turnfold.core.machine.groups.state import Episode
from turnfold.core.machine.state import State
from turnfold.core.values.events import Event
from turnfold.core.values.problem import Problem
from turnfold.core.views.replies import Reply

from ..api.agent import Agent
from ..conversations.handle import StoreChoice, with_output
from ..engine.audience import holding_up, is_holding_up
from ..engine.journal import Draft, Journal
from ..engine.oneshot import Approve, run_turn
from ..engine.pilot import LONGEST_POLL, SHORTEST_POLL, try_lock
from ..engine.roster import Roster
from ..sync.event_loops import Home, Mutex
from .episode import EpisodeStore


class Floor:
    """Anyone may append a line. Speaking, summarising and resetting need the floor `taken`."""

    def __init__(
        self, topic: str, id: str, store: StoreChoice, approve: Approve | None, deps: Any
    ) -> None:
        opened, release = lease(store)
        self.release = weakref.finalize(self, release)
        self.journal = Journal(opened, id, GroupState(), step)
        self.topic, self.approve, self.deps = topic, approve, deps
        self.agents: dict[str, Agent] = {}
        self.home = Home()
        self._queue = Mutex()  # so that this object's callers go in order

    async def refresh(self) -> None:
        self._refuse_if_closed()
        await self.journal.catch_up()

    async def append(self, intent: Callable[[GroupState], Sequence[Event]]) -> GroupState:
        def write(draft: Draft[GroupState]) -> GroupState:
            draft.add(intents.introduce(draft.state, self.topic))
            draft.add(intent(draft.state))
            return draft.state

        self._refuse_if_closed()
        return await self.journal.commit(write, fresh=True)

    async def inherit(self, events: Sequence[Event]) -> None:
        """Begin with a copy of another group's log, less whatever that group may still act on."""
        if events:
            await self.journal.store.append(self.journal.id, events)
        await self.append(intents.cancel)

    @property
    def is_waiting_for_caller(self) -> bool:
        """Whether the code now running is a tool or callback of the floor's holder."""
        return is_holding_up(self._name)

    @contextlib.asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        if self.is_waiting_for_caller:
            raise RuntimeError(
                "this call waits for the group, and the group is waiting for this tool or "
                "callback; use add_message() to add a line"
            )
        await self.refresh()  # so that we never wait for the lock of a log that is no group's
        async with self._queue:
            poll = SHORTEST_POLL
            while not await try_lock(self.journal):
                await asyncio.sleep(poll)
                poll = min(poll * 2, LONGEST_POLL)
            try:
                await self.refresh()
                with holding_up(self._name):
                    yield
            finally:
                await self.journal.store.unlock(self.journal.id)

    async def speak(self, cue: Cue) -> Reply | Problem:
        agent = self.agents[cue.speaker]
        return await self._ask(agent, "speech", lambda state: prompts.speech_prompt(state, cue))

    async def resume(self, speech: Episode) -> Reply | Problem:
        if problem := unknown_agent(speech.speaker, self.agents):
            advice = "its speech is unfinished, so add it again, or reset the conversation"
            return Problem(problem.kind, f"{problem.message}: {advice}")
        return await self._play(self.agents[speech.speaker], speech)

    async def summarize(self, agent: Agent, template: str | None) -> Problem | None:
        """Condense the history as it is now. If that overflows the model, go part by part."""
        covered = await self.append(lambda _: ())  # brings the topic up to date
        work: Digest | str | Problem = Digest(covered.transcript, len(covered.transcript))
        while isinstance(work, Digest):
            prompt = prompts.summary_prompt(covered, template, work.summary, work.chunk)
            answer = await self._ask(agent, "summary", lambda _: prompt)  # noqa: B023
            work = work.after(answer if isinstance(answer, Problem) else answer.content)
        if isinstance(work, Problem):
            return work
        await self.append(lambda _: [GroupSummarized(work, len(covered.history))])
        return None

    async def _ask(
        self, agent: Agent, purpose: Purpose, prompt: Callable[[GroupState], str]
    ) -> Reply | Problem:
        begun = await self.append(lambda it: intents.begin(it, agent._config, prompt(it), purpose))
        assert begun.episode is not None
        return await self._play(agent, begun.episode)

    async def _play(self, agent: Agent, episode: Episode) -> Reply | Problem:
        group = self.journal
        store = cast(Store, EpisodeStore(group, episode))
        try:
            _, outcome = await run_turn(
                agent,
                (),
                journal=Journal(store, group.id, State(), reducer.step),
                approve=self.approve,
                on_behalf_of=ToolContext(
                    conversation_id=group.id, deps=self.deps, store=group.store
                ),
            )
        except asyncio.CancelledError:  # the driver sees to this, unless it was not yet driving
            with contextlib.suppress(StoreError):
                await self.append(lambda state: intents.cancel(state, episode.seq))
            raise
        return outcome if isinstance(outcome, Problem) else with_output(Roster(agent), outcome)

    @property
    def _name(self) -> object:
        """The same for every object that has this group open."""
        return id(self.journal.store), self.journal.id

    def _refuse_if_closed(self) -> None:
        if not self.release.alive:
            raise RuntimeError("this group object is closed; open another with its id")
