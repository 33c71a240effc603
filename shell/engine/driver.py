"""The driver: commit, decide, start effects, await the next outcome. It runs under the lock."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from functools import partial

from turnfold.adapters.stores import StoreError
from turnfold.core.machine.decider import Action, is_background_subagents, joiners
from turnfold.core.machine.outcomes import is_overtaken
from turnfold.core.machine.state import State
from turnfold.core.values.commands import RunTools
from turnfold.core.values.events import Event

from ..errors import LoopError
from .drafter import Drafted, Drafter
from .effects import InFlight
from .runtime import Runtime


class Driver:
    """Drives a conversation until it has nothing to do but wait, or `may_start_turn` says no."""

    def __init__(self, runtime: Runtime, may_start_turn: Callable[[State], bool]) -> None:
        self._runtime, self._in_flight = runtime, InFlight(runtime)
        self._drafter = Drafter(runtime, self._in_flight, may_start_turn)
        # What to append if the task that runs this is cancelled.
        self.on_cancel: Callable[[State], Sequence[Event]] = lambda state: ()

    async def run(self) -> None:
        with self._in_flight.watching_log():
            try:
                await self._loop()
            except asyncio.CancelledError:
                self._in_flight.cancel(lambda action: True)
                last = partial(self._drafter.last, closing=self.on_cancel)
                with contextlib.suppress(StoreError, LoopError):  # then it is taken for a crash
                    await self._runtime.log.commit(last, fresh=True)
                raise

    async def _loop(self) -> None:
        runtime, in_flight, log = self._runtime, self._in_flight, self._runtime.log
        # Each commit holds the outcomes so far, and all that `agenda` makes of them at once.
        drafted: Drafted | None = await log.commit(self._drafter.first)
        while drafted is not None:
            if in_flight.tasks:
                in_flight.cancel(self._is_unwanted)
                if joiners(runtime.state):
                    in_flight.drop_unheard_reply()
            await runtime.observer.settle(runtime.state)  # handlers run here, and may append
            is_current = log.state.seq == drafted.seq and not self._drafter.is_stopping
            for action, agent in drafted.effects:
                if is_current or self._survives(action, drafted.seq):
                    in_flight.start(action, agent)
            if log.state.seq == drafted.seq and not in_flight.finished:
                if not in_flight.tasks:
                    return
                await in_flight.next_news(drafted.deadline)
            drafted = await log.commit(self._drafter.next)

    @property
    def is_stopping(self) -> bool:
        return self._drafter.is_stopping

    def stop(self) -> None:
        """Let the calls that are running finish, and leave the rest to the next driver."""
        self._drafter.is_stopping = True
        self._in_flight.wake()

    def _survives(self, action: Action, decided_at: int) -> bool:
        """A call whose start is stored must run. Anything else is decided again after a change."""
        is_settled = (
            isinstance(action.command, RunTools) or self._runtime.log.state.seq == decided_at
        )
        return is_settled and not self._is_unwanted(action)

    def _is_unwanted(self, action: Action) -> bool:
        state = self._runtime.state
        if state.epoch != self._drafter.epoch or is_overtaken(action, state):
            return True
        is_call = isinstance(action.command, RunTools)
        return self.is_stopping and not is_call and not is_background_subagents(action, state)
