"""The driver: decide, perform, append, reduce. It holds no rule, and runs only under the lock."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

from turnfold.adapters.stores import StoreError
from turnfold.core.machine import intents
from turnfold.core.machine.decider import decide, has_work, is_overtaken
from turnfold.core.machine.state import State
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values.problem import Problem

from ..errors import loop_error
from .effects import perform
from .journal import Draft
from .setting import Setting
from .toolruns import ToolRuns

_LOCK_LOST = Problem("lock_lost", "another process has taken over this conversation")


class Driver:
    """Drives a conversation until it has no work, or until `may_start_turn` says no."""

    def __init__(self, setting: Setting, may_start_turn: Callable[[State], bool]) -> None:
        self._setting, self._journal = setting, setting.journal
        self._may_start_turn = may_start_turn
        self._tools = ToolRuns(setting)
        self._epoch = self._decided_at = 0
        self._facts: Sequence[e.Event] = ()  # what has happened, and is not yet in the log
        self._effect_began: State | None = None  # the state that the facts' effect was decided in
        self._effect: asyncio.Timeout | None = None

    async def run(self) -> None:
        self._journal.listeners.append(self._on_change)
        try:
            await self._loop()
        except asyncio.CancelledError:
            self._facts = (*self._facts, *self._tools.collect())
            self._tools.abandon()
            with contextlib.suppress(StoreError):  # the next driver will take it for a crash
                await self._journal.commit(self._draft_cancel, fresh=True)
            raise
        finally:
            self._journal.listeners.remove(self._on_change)
            self._tools.abandon()
            self._setting.spans.stop(self._journal.state)

    async def _loop(self) -> None:
        command = await self._record(self._draft_start)
        while True:
            match command:
                case c.RunTools(calls):
                    self._tools.start(calls, self._epoch)
                    self._facts = await self._tools.finished(since=self._decided_at + len(calls))
                case c.AwaitTools():
                    self._facts = await self._tools.finished(since=self._decided_at)
                case Problem():
                    raise loop_error(command)
                case c.AwaitApproval() if self._epoch:
                    return self._setting.audience.on_standstill(self._journal.state)
                case _ if isinstance(command, c.Effect):
                    self._facts = await self._perform(command)
                case _:
                    return None
            command = await self._record(self._draft_facts)

    async def _record(
        self, write: Callable[[Draft[State]], c.Command | Problem]
    ) -> c.Command | Problem:
        """Store what has happened, tell the audience, and give the next command."""
        while True:
            command = await self._journal.commit(write)
            self._facts, self._effect_began = (), None
            await self._setting.audience.flush()
            if isinstance(command, (c.RunTools, Problem)) or not self._epoch:
                return command
            if self._journal.state.seq == self._decided_at:
                return command
            write = self._draft_facts  # a handler or another writer has changed things

    def _draft_start(self, draft: Draft[State]) -> c.Command | Problem:
        self._epoch = 0
        agent = self._setting.roster.acting(draft.state)
        if not has_work(draft.state):
            return c.AwaitUser()
        if isinstance(agent, Problem):
            return agent
        draft.add([e.DriverStarted()])
        self._epoch = draft.epoch = draft.state.epoch
        if (config := self._setting.roster.config(agent)) != draft.state.config:
            draft.add([e.Configured(config)])
        return self._draft_decisions(draft)

    def _draft_facts(self, draft: Draft[State]) -> c.Command | Problem:
        if draft.state.epoch != self._epoch:
            return _LOCK_LOST
        draft.epoch = self._epoch
        if self._effect_began is None or not is_overtaken(self._effect_began, draft.state):
            for fact in self._facts:
                reason = draft.offer(fact)
                # A cancel may have answered a call first. Any other refusal would only recur.
                if reason is not None and not isinstance(fact, e.ToolFinished):
                    return Problem("invalid_response", reason)
        return self._draft_decisions(draft)

    def _draft_decisions(self, draft: Draft[State]) -> c.Command | Problem:
        """Add all that needs no effect, so that it shares one sync with the facts."""
        while True:
            self._decided_at = draft.state.seq
            match command := decide(draft.state):
                case c.RunTools(calls):
                    draft.add([e.ToolStarted(call.id) for call in calls])
                    return command
                case c.Record(events):
                    draft.add(events)
                case c.StartTurn(events) if self._may_start_turn(draft.state):
                    draft.add(events)
                case c.Configure():
                    agent = self._setting.roster.acting(draft.state)
                    if isinstance(agent, Problem):
                        return agent
                    draft.add([e.Configured(self._setting.roster.config(agent))])
                case _:
                    return command

    def _draft_cancel(self, draft: Draft[State]) -> None:
        if self._epoch and draft.state.epoch == self._epoch:
            draft.epoch = self._epoch
            for fact in self._facts:
                if isinstance(fact, e.ToolFinished):  # a finished call keeps its result
                    draft.offer(fact)
            draft.add(intents.cancel(draft.state))

    async def _perform(self, command: c.Effect) -> Sequence[e.Event]:
        self._effect_began = state = self._journal.state
        scope = asyncio.timeout(None)  # `_on_change` brings the deadline forward
        try:
            async with scope:
                self._effect = scope
                return await perform(self._setting, command, state)
        except TimeoutError:
            if not scope.expired():
                raise
            return ()
        finally:
            self._effect = None

    def _on_change(self) -> None:
        state = self._journal.state
        self._setting.spans.follow(state)
        self._tools.follow(state, self._epoch)
        if self._effect and self._effect_began and is_overtaken(self._effect_began, state):
            self._effect.reschedule(0)
            self._effect = None
