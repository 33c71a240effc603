"""One object's hold on a group's log, and the loop that carries out what the core decides."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from turnfold.core.machine import groups
from turnfold.core.machine.groups import GroupState, decider, intents
from turnfold.core.machine.groups.decider import Plan
from turnfold.core.machine.groups.state import Entry, Episode
from turnfold.core.values.commands import Record
from turnfold.core.values.events import Event
from turnfold.core.values.problem import Problem
from turnfold.core.views.replies import Reply, reply_of_turn

from ..bridge.calls import invoke
from ..engine.context import Context
from ..engine.log import Draft, Log
from ..engine.mutex import Mutex
from ..engine.observer import Observer, holding_up, is_holding_up
from ..engine.one_turn import ONE_TURN, Approve, finish_turn
from ..engine.registry import BuiltAgent, Registry
from ..errors import loop_error
from .agent import Agent, built
from .handle import LogHandle, StoreChoice
from .local_handle import typed


class GroupHandle(LogHandle[GroupState]):
    """Anyone may append a line. Speaking, summarising and resetting need the lock."""

    def __init__(
        self, topic: str, id: str | None, store: StoreChoice, approve: Approve | None, deps: Any
    ) -> None:
        super().__init__(id, store, partial(Log, empty=GroupState(), step=groups.step))
        self.topic, self.approve, self.deps = topic, approve, deps
        self.agents: dict[str, Agent] = {}
        self._queue = Mutex()  # so that this object's callers go in order

    def transcript(self) -> Sequence[Any]:
        return self.log.state.history

    async def append(self, intent: Callable[[GroupState], Sequence[Event]]) -> None:
        def write(draft: Draft[GroupState]) -> None:
            draft.add(intents.introduce(draft.state, self.topic))
            draft.add(intent(draft.state))

        self.refuse_if_closed()
        await self.log.commit(write, fresh=True)

    async def inherit(self, events: Sequence[Event]) -> None:
        """Begin with a copy of another group's log, less whatever that group may still act on."""
        if events:
            await self.log.store.append(self.log.id, events)
        await self.append(intents.cancel)

    @property
    def is_holding_up(self) -> bool:
        """Whether the code now running is a tool or a callback of the lock's holder."""
        return is_holding_up(self.log.name)

    async def carry_out(
        self, plan: Plan, summarizer: BuiltAgent | None, show: Callable[[str], None] | None
    ) -> Plan:
        """The plan as it has ended. Raises `LoopError` if it fails."""
        if self.is_holding_up:
            raise RuntimeError(
                "this call waits for the group, and the group is waiting for this tool or "
                "callback; use add_message() to add a line"
            )
        self.refuse_if_closed()
        async with self._queue, self.log.locked():
            with holding_up(self.log.name):
                while True:
                    command, plan = await self._decide(plan, summarizer)
                    match command:
                        case decider.Play(episode):
                            registry = self._registry(episode.speaker, episode.purpose, summarizer)
                            context = Context(
                                self.log, registry, Observer(), self.deps, episode.seq
                            )
                            await finish_turn(context, self.approve)
                        case decider.Show(Problem() as problem):
                            Observer().on_error(loop_error(problem), "the group's summary")
                        case decider.Show(Entry() as line) if show is not None:
                            await invoke(show, str(line))
                        case decider.Finish(None):
                            return plan
                        case decider.Finish(Problem() as problem):
                            raise loop_error(problem)

    async def _decide(
        self, plan: Plan, summarizer: BuiltAgent | None
    ) -> tuple[decider.Command, Plan]:
        """The next command, with any events that it comes to already stored."""

        def write(draft: Draft[GroupState]) -> tuple[decider.Command, Plan]:
            draft.add(intents.introduce(draft.state, self.topic) if plan.writes else ())
            command, following = decider.decide(draft.state, plan)
            if isinstance(command, Record):
                draft.add(command.events)
            elif isinstance(command, decider.Begin):
                registry = self._registry(command.speaker, command.purpose, summarizer)
                agent = next(registry.agents())
                draft.add(intents.begin(draft.state, agent.config, command.prompt, command.purpose))
            return command, following

        return await self.log.commit(write, fresh=True)

    def reply_of(self, speech: Episode) -> Reply:
        outcome = reply_of_turn(speech.state, 1)
        registry = self._registry(speech.speaker, "speech", None)
        reply = typed(registry, outcome) if isinstance(outcome, Reply) else outcome
        if not isinstance(reply, Reply):
            raise loop_error(reply or Problem("lock_lost", "the speech has not ended"))
        return reply

    def _registry(self, speaker: str, purpose: str, summarizer: BuiltAgent | None) -> Registry:
        agent = summarizer if purpose == "summary" else None
        return Registry(agent or built(self.agents[speaker]), ONE_TURN)
