"""What goes into each of a driver's commits.

The outcomes of its effects come first, then any deadline that has passed, and then every decision
that needs no effect. They are one append, and so one sync to disk. A draft may be thrown away and
made again, if another writer got there first.

A program's step has no effect outside it, so it is taken on the draft. An outcome, the program's
next call and that call's start are then one append too.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from attrs import define

from turnfold.core.machine import outcomes, tree, waits
from turnfold.core.machine.decider import Action, agenda, background_call, is_background_subagents
from turnfold.core.machine.ledger import NotLoaded
from turnfold.core.machine.policy.repeats import close_calls
from turnfold.core.machine.state import State
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values.problem import Problem

from ..errors import LoopError, or_raise
from .effects import InFlight, Outcome
from .log import Draft
from .registry import BuiltAgent
from .runtime import Runtime

Effects = list[tuple[Action, BuiltAgent]]

_PATIENCE = 0.25  # seconds for which outcomes are kept from the store, while a program steps


@define
class Drafted:
    """What the driver does once a draft is stored."""

    seq: int  # the log's length then
    effects: Effects
    deadline: int | None


class Drafter:
    def __init__(
        self, runtime: Runtime, in_flight: InFlight, may_start_turn: Callable[[State], bool]
    ) -> None:
        self._runtime, self._in_flight, self._may_start_turn = runtime, in_flight, may_start_turn
        self._agents: dict[tree.Path, BuiltAgent] = {}  # whose config each conversation has
        self.epoch = 0
        self.is_stopping = False

    async def first(self, draft: Draft[Any]) -> Drafted | None:
        """Begin an epoch, if there is any work, and bring each config up to date."""
        self.epoch, self._agents = 0, {}
        state, registry = self._runtime.conversation_in(draft.state), self._runtime.registry
        if not waits.has_work_at(state, draft.now):
            return None
        state = self._add(draft, [e.DriverStarted(registry.token)])
        self.epoch = state.epoch
        for path, each in list(tree.walk(state)):
            # A subagent that a deploy has removed is closed by its parent.
            agent = registry.at_path(state, path)
            if not path or (each.turn and not isinstance(agent, Problem)):
                state = self._add(draft, self._configure(state, path, each))
        return await self.next(draft)

    async def next(self, draft: Draft[Any]) -> Drafted:
        in_flight, recorded = self._in_flight, 0
        tool_runs: Effects = []
        while True:
            finished, recorded = in_flight.finished[recorded:], len(in_flight.finished)
            state = self._record(draft, finished)
            while state.may_wait and (expired := waits.overdue(state, draft.now, driving=True)):
                state = self._add(draft, expired)
            questions: Effects = []  # to a model, a guard or a rule
            steps: Effects = []
            while events := self._decide(draft, state, tool_runs, questions, steps):
                state = self._add(draft, events)
            if not steps:
                break
            await in_flight.step_programs(steps, state, _PATIENCE)
        draft.on_stored = partial(in_flight.forget, recorded)
        deadline = waits.next_deadline(state, driving=True)
        return Drafted(draft.state.seq, tool_runs + questions, deadline)

    def last(self, draft: Draft[Any], closing: Callable[[State], Sequence[e.Event]]) -> None:
        """The driver has been cancelled."""
        if self.epoch:
            kept = [
                (action, outcomes.if_cut_off(action, outcome))
                for action, outcome in self._in_flight.finished
                if not isinstance(outcome, BaseException)
            ]
            self._add(draft, closing(self._record(draft, kept)))

    def _record(self, draft: Draft[Any], finished: Sequence[tuple[Action, Outcome]]) -> State:
        state = self._runtime.conversation_in(draft.state)
        if state.epoch != self.epoch:
            raise LoopError("lock_lost", "another process has taken over this conversation")
        for action, events in finished:
            if isinstance(events, BaseException):
                raise events
            state = self._add(draft, outcomes.to_record(action, events, state))
        return state

    def _decide(
        self,
        draft: Draft[Any],
        state: State,
        tool_runs: Effects,
        questions: Effects,
        steps: Effects,
    ) -> Sequence[e.Event]:
        """Events after which to decide again; or none, once all that is due is in those lists.

        The starts of `tool_runs` are in the draft, so they stand. The log has no note of
        `questions`, such as a model call, or of programs' `steps`, so those are found afresh.
        """
        questions.clear()
        steps.clear()
        busy = outcomes.busy_lines(self._in_flight.tasks, state) if self._in_flight.tasks else ()
        for action in agenda(state):
            command = action.command
            if busy and action.line in busy:
                continue
            if isinstance(command, c.Record):
                return tree.nest(action.path, command.events)
            if self.is_stopping and not is_background_subagents(action, state):
                continue
            if state.background.count and (closing := self._close_if_orphaned(state, action)):
                return closing
            match command:
                case c.RunTools():
                    for each in action.by_call():
                        tool_runs.append((each, self._agent(state, each)))
                    starts = [e.ToolStarted(call.id) for call in command.calls]
                    state = self._add(draft, tree.nest(action.path, starts))
                case c.CallModel() | c.StepProgram() | c.Configure():
                    if configured := self._configure(state, action.path, action.state):
                        return configured
                    due = steps if isinstance(command, c.StepProgram) else questions
                    due.append((action, self._agents[action.path]))
                case c.StartTurn():
                    if self._may_start_turn(state):
                        return command.events
                case c.GuardInput() if state.turn is None and not self._may_start_turn(state):
                    pass  # whoever takes that turn has guards of their own to ask
                case c.LoadHistory():
                    raise NotLoaded([])  # the log client loads it, and has this drafted again
                case c.StartChild(child, prompt, chunk):
                    config = self._agent(state, action).for_job(child).config
                    return tree.nest(action.path, [e.ChildStarted(child, config, prompt, chunk)])
                case c.AwaitTools():
                    pass
                case _:
                    questions.append((action, self._agent(state, action)))
        return ()

    def _close_if_orphaned(self, root: State, action: Action) -> list[e.Event]:
        """A background call whose agent has gone must not hold up the rest of the conversation."""
        call = background_call(action, root)
        if call and isinstance(
            self._runtime.registry.at_path(root, action.path, action.call), Problem
        ):
            return close_calls(root, [call], Problem("cancelled", "its agent is no longer here"))
        return []

    def _configure(self, root: State, path: tree.Path, state: State) -> list[e.Event]:
        """Between its steps, a conversation takes on its agent as that is now."""
        self._agents[path] = agent = or_raise(self._runtime.registry.at_path(root, path))
        config, setup = agent.config, state.setup
        is_logged = setup.agent is not None and (config is setup.config or config == setup.config)
        if is_logged:
            return []
        owner = None if path or state.owner else self._runtime.registry.identity
        return tree.nest(path, [e.Configured(config, owner=owner)])

    def _agent(self, root: State, action: Action) -> BuiltAgent:
        if not action.is_background and (agent := self._agents.get(action.path)):
            return agent
        return or_raise(self._runtime.registry.at_path(root, action.path, action.call))

    def _add(self, draft: Draft[Any], events: Sequence[e.Event]) -> State:
        runtime = self._runtime
        for event in runtime.with_outputs(events):
            if impossible := draft.offer(runtime.wrapped(event), self.epoch):
                if not isinstance(event, e.ValueSet):
                    raise LoopError("invalid_response", impossible.reason)
                # Another writer has changed what it nests in. The call's result is still kept.
                runtime.observer.on_error(LoopError("conflict", impossible.reason), event)
        return runtime.conversation_in(draft.state)
