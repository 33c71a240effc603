"""The driver: commit, decide, start effects, await the next outcome. It runs under the lock."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from turnfold.adapters.stores import StoreError
from turnfold.core.machine import outcomes, tree, waits
from turnfold.core.machine.decider import Task, agenda, has_work, is_in_background
from turnfold.core.machine.state import State
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values.problem import Problem

from ..errors import LoopError, loop_error
from .context import Context
from .log import Draft
from .registry import BuiltAgent
from .running import Running

Due = list[tuple[Task, BuiltAgent]]  # effects to start, once their draft is stored


class Driver:
    """Drives a conversation until it has nothing to do but wait, or `may_start_turn` says no."""

    def __init__(self, context: Context, may_start_turn: Callable[[State], bool]) -> None:
        self._context, self._may_start_turn = context, may_start_turn
        self._running = Running(context)
        self._agents: dict[tree.Path, BuiltAgent] = {}  # whose config each conversation has
        self._epoch = self._decided_at = self._recorded = 0
        self._has_started = self.is_stopping = False
        # What to append if the task that runs this is cancelled.
        self.on_cancel: Callable[[State], Sequence[e.Event]] = lambda state: ()

    async def run(self) -> None:
        self._has_started = False
        with self._running.watching_log():
            try:
                await self._loop()
            except asyncio.CancelledError:
                self._running.cancel(lambda task: True)
                with contextlib.suppress(StoreError, LoopError):  # then it is taken for a crash
                    await self._context.log.commit(self._draft_last, fresh=True)
                raise

    async def _loop(self) -> None:
        context, running = self._context, self._running
        while True:
            due = await context.log.commit(self._draft)
            self._has_started = True
            del running.finished[: self._recorded]
            running.cancel(self._is_unwanted)
            if not self._epoch:
                return
            await context.observer.settle(context.state)
            is_current = context.log.state.seq == self._decided_at  # or someone has appended since
            for task, agent in due:
                if (is_current or self._is_started_call(task)) and not self._is_unwanted(task):
                    running.start(task, agent)
            if is_current and not running.finished:
                if not running.tasks:
                    return
                await running.next_news(waits.next_deadline(context.state, driving=True))

    def stop(self) -> None:
        """Let the calls that are running finish, and leave the rest to the next driver."""
        self.is_stopping = True
        self._running.wake()

    def _is_unwanted(self, task: Task) -> bool:
        state = self._context.state
        if state.epoch != self._epoch or outcomes.is_overtaken(task, state):
            return True
        return self.is_stopping and not (
            self._is_started_call(task) or is_in_background(task, state)
        )

    @staticmethod
    def _is_started_call(task: Task) -> bool:
        return isinstance(task.command, c.RunTools)

    # All that needs no effect goes in one draft with the outcomes, and so shares their sync.

    def _draft(self, draft: Draft[Any]) -> Due:
        if not self._has_started and not self._take_over(draft):
            return []
        state = self._record_outcomes(draft)
        while state.may_wait and (expired := waits.overdue(state, draft.now, driving=True)):
            state = self._add(draft, expired)
        due: Due = []
        while events := self._next_events(state, due):
            state = self._add(draft, events)
        self._decided_at = draft.state.seq
        return due

    def _take_over(self, draft: Draft[Any]) -> bool:
        """Begin an epoch, if there is any work. Then bring each config up to date."""
        self._epoch, self._agents = 0, {}
        state = self._context.conversation_in(draft.state)
        if not has_work(state) and not waits.overdue(state, draft.now):
            return False
        state = self._add(draft, [e.DriverStarted()])
        self._epoch = state.epoch
        for path, each in list(tree.walk(state)):
            agent = self._context.registry.at_path(state, path)
            if not path or (each.turn and not isinstance(agent, Problem)):
                state = self._add(draft, self._configure(state, path, each))
        return True

    def _record_outcomes(self, draft: Draft[Any]) -> State:
        state = self._context.conversation_in(draft.state)
        if state.epoch != self._epoch:
            raise LoopError("lock_lost", "another process has taken over this conversation")
        self._recorded = len(self._running.finished)
        for task, events in self._running.finished:
            if isinstance(events, BaseException):
                raise events
            state = self._add(draft, outcomes.to_record(task, events, state))
        return state

    def _next_events(self, state: State, due: Due) -> Sequence[e.Event]:
        """The next that need no effect. When there are none left, the effects are put in `due`."""
        questions = []
        for task in agenda(state):
            command, path = task.command, task.path
            if isinstance(command, c.AwaitTools) or self._running.is_busy(task, state):
                continue
            if isinstance(command, c.Record):
                return tree.nest(path, command.events)
            if self.is_stopping and not is_in_background(task, state):
                continue
            if isinstance(command, c.StartTurn):
                if self._may_start_turn(state):
                    return command.events
            elif isinstance(command, c.RunTools):
                for call in command.calls:
                    one = Task(path, task.state, c.RunTools((call,)), task.is_background)
                    due.append((one, self._agent(state, one)))
                return tree.nest(path, [e.ToolStarted(call.id) for call in command.calls])
            elif isinstance(command, c.Ask):
                config = self._agent(state, task).for_job(command.child).config
                started = e.ChildStarted(command.child, config, command.prompt, command.chunk)
                return tree.nest(path, [started])
            elif isinstance(command, c.CallModel | c.Configure) and (
                configured := self._configure(state, path, task.state)
            ):
                return configured
            else:
                questions.append((task, self._agent(state, task)))
        due += questions
        return ()

    def _configure(self, root: State, path: tree.Path, state: State) -> list[e.Event]:
        """Between its steps, a conversation takes on its agent as that is now."""
        agent = _found(self._context.registry.at_path(root, path))
        self._agents[path] = agent
        is_logged = agent.config is state.config or agent.config == state.config
        if is_logged and state.setup.agent is not None:
            return []
        return tree.nest(path, [e.Configured(agent.config)])

    def _agent(self, root: State, task: Task) -> BuiltAgent:
        if not task.is_background and (agent := self._agents.get(task.path)):
            return agent
        return _found(self._context.registry.at_path(root, task.path, task.call))

    def _add(self, draft: Draft[Any], events: Sequence[e.Event]) -> State:
        for event in events:
            impossible = draft.offer(self._context.wrapped(event), self._epoch)
            if impossible and isinstance(event, e.ValueSet):  # another writer changed its parent
                self._context.observer.on_error(LoopError("conflict", impossible.reason), event)
            elif impossible:
                raise LoopError("invalid_response", impossible.reason)
        return self._context.conversation_in(draft.state)

    def _draft_last(self, draft: Draft[Any]) -> None:
        """A call that has finished keeps its result."""
        finished = self._running.finished
        finished[:] = [each for each in finished if self._is_started_call(each[0])]
        if self._epoch:
            self._add(draft, self.on_cancel(self._record_outcomes(draft)))


def _found(agent: BuiltAgent | Problem) -> BuiltAgent:
    if isinstance(agent, Problem):
        raise loop_error(agent)
    return agent
