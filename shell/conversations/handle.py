"""One object's hold on a stored conversation: opening it, writing to it, letting it go."""

import asyncio
import copy
import os
import weakref
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

from attrs import evolve
from returns.result import Result

from turnfold.adapters.stores import Store
from turnfold.adapters.stores.opening import lease
from turnfold.core.formats import imports
from turnfold.core.machine import intents
from turnfold.core.machine.reducer import step
from turnfold.core.machine.state import State
from turnfold.core.values.config import HistoryMode, HistoryModeName
from turnfold.core.values.messages import Message
from turnfold.core.values.problem import Problem
from turnfold.core.views.replies import Reply

from ..api.handlers import Callbacks, Dispatcher
from ..engine.audience import holding_up, is_holding_up
from ..engine.journal import Journal
from ..engine.pilot import SHORTEST_POLL, Pilot, try_lock
from ..engine.roster import Roster
from ..engine.setting import Setting
from ..errors import LoopError, attempt, loop_error
from ..sync.calls import in_user_loop, invoke
from ..sync.event_loops import Home, Mutex

T = TypeVar("T")

StoreChoice = str | os.PathLike[str] | Store | None


class Handle:
    def __init__(
        self,
        roster: Roster,
        id: str,
        store: StoreChoice,
        user_id: str | None,
        callbacks: Callbacks,
        history: tuple[HistoryModeName | None, int | None],
        deps: Any,
    ) -> None:
        HistoryMode().changed(*history)  # raises now if it is invalid
        opened, release = lease(store)
        self._release = weakref.finalize(self, release)
        self._store, self._deps = opened if store is None else store, deps
        self.roster, self._user_id, self._history = roster, user_id, history
        self.journal = Journal(opened, id, State(), step)
        self.dispatcher = Dispatcher(id, callbacks, lambda reply: with_output(roster, reply))
        self.pilot = Pilot(Setting(self.journal, roster, self.dispatcher, deps))
        self._introducing = Mutex()
        self._is_introduced = False
        self._home = Home()

    def sibling(self, id: str) -> "Handle":
        """A hold on another log of the same store, with the same agents and handlers."""
        roster, callbacks = copy.copy(self.roster), self.dispatcher.callbacks
        return Handle(roster, id, self._store, self._user_id, callbacks, (None, None), self._deps)

    @property
    def state(self) -> State:
        """The state, unless it is another user's."""
        if problem := intents.wrong_user(self.journal.state, self._user_id):
            raise loop_error(problem)
        return self.journal.state

    def history_mode(self, state: State) -> HistoryMode:
        """The constructor's options hold from the start, though only a write stores them."""
        return state.history_mode.changed(*self._history)

    async def attempt(self, work: Awaitable[T | Problem]) -> Result[T, LoopError]:
        return await attempt(self._home.run(work), self._transcript)

    def _transcript(self) -> Sequence[Message]:
        return intents.visible_history(self.journal.state, self._user_id)

    async def refresh(self) -> State:
        self._refuse_if_closed()
        await self.journal.catch_up()
        return self.state

    async def append(self, intent: Callable[[State], intents.Intent]) -> tuple[State, State]:
        self._refuse_if_closed()
        if not self._is_introduced and not is_holding_up(self._introducing):
            async with self._introducing:
                if not self._is_introduced:
                    await self._introduce()
        return await self.pilot.append(intent)

    async def _introduce(self) -> None:
        """Before our first write: open the log if it is new, and store the history mode."""
        greet = self.dispatcher.callbacks.get("loop.on_conversation_started")
        # Others may queue messages meanwhile, but no turn starts before the initial messages.
        has_lock = greet is not None and await self._lock_if_new()
        try:
            config = self.roster.config(self.roster.first)
            before, after = await self.pilot.append(
                lambda it: intents.introduce(it, self._user_id, config, self.history_mode(it))
            )
            self._history = (None, None)
            if greet is not None and before.seq == 0:
                await self._greet(greet, after)
        finally:
            if has_lock:
                await self.journal.store.unlock(self.journal.id)
        self._is_introduced = True

    async def _lock_if_new(self) -> bool:
        while (await self.refresh()).seq == 0:
            if await try_lock(self.journal):
                return True
            await asyncio.sleep(SHORTEST_POLL)
        return False

    async def _greet(self, greet: Callable[..., Any], opened: State) -> None:
        try:
            with holding_up(self._introducing), holding_up(self.dispatcher.conversation):
                answer = await invoke(greet, self.dispatcher.context(opened))
                if isinstance(answer, Mapping) and (initial := answer.get("initial_messages")):
                    await self.pilot.append(
                        lambda state: intents.begin_with(state, imports.read_initial(initial))
                    )
        except Exception as error:
            self.dispatcher.on_error(error, greet)

    def _refuse_if_closed(self) -> None:
        if not self._release.alive:
            raise RuntimeError("this conversation object is closed; open another with its id")

    async def close(self) -> None:
        try:
            await in_user_loop(self.roster.clean_up())
        finally:
            self._release()


def with_output(roster: Roster, reply: Reply) -> Reply:
    """The log holds an answer as text. Its type is the agent's."""
    agent = roster.agents.get(reply.metadata.get("agent", ""))
    if agent is None or agent._output is None or reply.status != "done":
        return reply
    return evolve(reply, output=agent._output.parse(reply.content).value_or(None))
