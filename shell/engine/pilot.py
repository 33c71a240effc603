"""Many writers, one driver: how a caller appends input and then sees it through."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from turnfold.adapters.stores import StoreError
from turnfold.core.machine import intents
from turnfold.core.machine.decider import decide, has_work
from turnfold.core.machine.state import State
from turnfold.core.values import commands as c

from ..errors import LoopError
from .audience import holding_up, is_holding_up
from .driver import Driver
from .journal import Draft, Journal
from .setting import Setting

T = TypeVar("T")

# Seconds. A waiter tries the lock soon after each change, and then ever less often.
SHORTEST_POLL, LONGEST_POLL = 0.004, 0.1
_HANDOVER = 0.15  # how long a driver that has its own reply waits for a successor

_releasing: set["asyncio.Future[None]"] = set()


class Pilot:
    def __init__(self, setting: Setting) -> None:
        self.setting, self.journal, self.audience = setting, setting.journal, setting.audience
        self.journal.on_commit = self.audience.on_commit
        self.audience.conversation = (id(self.journal.store), self.journal.id)

    async def append(self, intent: Callable[[State], intents.Intent]) -> tuple[State, State]:
        """Store an input, and give the states before and after it."""

        def write(draft: Draft[State]) -> tuple[State, State]:
            before = draft.state
            draft.add(intents.unless_ended(before, intent(before)))
            return before, draft.state

        states = await self.journal.commit(write, fresh=True)
        if not self.audience.is_busy:  # else it may be our own caller that keeps it busy
            await self.audience.flush()
        return states

    def refuse_deadlock(self) -> None:
        if is_holding_up(self.audience.conversation):
            raise RuntimeError(
                "this call waits for a turn, and that turn is waiting for this handler or tool; "
                "use submit() to queue a message"
            )

    async def pursue(self, goal: Callable[[State], T | None]) -> T:
        """Drive, or wait for whoever does, until `goal` finds what it wants in the state."""
        journal, has_driven, poll = self.journal, False, SHORTEST_POLL
        with journal.watching():
            while (outcome := goal(journal.state)) is None:
                seq = journal.state.seq
                has_driven |= await self.drive(lambda state: goal(state) is None)
                if journal.state.seq == seq:
                    await journal.changed(poll)
                poll = min(poll * 2, LONGEST_POLL) if journal.state.seq == seq else SHORTEST_POLL
            if has_driven:
                await self._leave_nothing_stranded()
        return outcome

    async def drive(self, may_start_turn: Callable[[State], bool]) -> bool:
        """Drive if the lock is free. False if it is not. The journal must be watching."""
        journal = self.journal
        if not await try_lock(journal):
            return False
        try:
            with holding_up(self.audience.conversation):
                await Driver(self.setting, may_start_turn).run()
        finally:
            await journal.store.unlock(journal.id)
            await self.audience.flush()
        await journal.catch_up()  # someone may have appended, and found the lock still held
        return True

    async def _leave_nothing_stranded(self) -> None:
        """Our own reply is ready. Do the rest of the work, unless another sender takes it on."""
        journal = self.journal
        try:
            while has_work(journal.state) and not await self._has_successor():
                if not await self.drive(_one_turn_after(journal.state)):
                    return
        except (LoopError, StoreError) as error:  # not our caller's failure
            self.audience.on_error(error, self)
            await self.audience.flush()

    async def _has_successor(self) -> bool:
        journal, loop = self.journal, asyncio.get_running_loop()
        epoch, deadline = journal.state.epoch, loop.time() + _HANDOVER
        while isinstance(decide(journal.state), c.StartTurn) and journal.state.epoch == epoch:
            if loop.time() >= deadline:
                break
            await journal.changed(deadline - loop.time())
        return journal.state.epoch != epoch


def _one_turn_after(now: State) -> Callable[[State], bool]:
    return lambda state: len(state.turns) == len(now.turns)


async def try_lock(journal: Journal[Any]) -> bool:
    """Take the log's lock. If we are cancelled meanwhile, it is not left held."""
    store, id = journal.store, journal.id
    taking = asyncio.ensure_future(journal.patiently(store.try_lock, id))

    async def release() -> None:
        if (await asyncio.gather(taking, return_exceptions=True))[0] is True:
            await store.unlock(id)

    try:
        return await asyncio.shield(taking)
    except asyncio.CancelledError:
        _releasing.add(releasing := asyncio.ensure_future(release()))
        releasing.add_done_callback(_releasing.discard)
        raise
