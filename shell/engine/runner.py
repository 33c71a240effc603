"""Many writers, one driver: how a caller sees its input through.

Whoever waits for a reply drives if the lock is free, and otherwise follows the log. The driver is
a task of its own, as a call that has started must not be cut off when that caller leaves.
"""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from typing import TypeVar

from turnfold.adapters.stores import StoreError
from turnfold.core.machine.decider import decide, has_work, is_busy_in_background
from turnfold.core.machine.ledger import NotLoaded
from turnfold.core.machine.state import State
from turnfold.core.machine.waits import overdue
from turnfold.core.values import commands as c
from turnfold.core.values.events import Event

from ..errors import LoopError
from ..sync.event_loops import Home
from .context import Context
from .driver import Driver
from .log import Log
from .observer import holding_up

T = TypeVar("T")

Leaving = Callable[[State], Sequence[Event]]  # what it comes to if the caller is cancelled

_HANDOVER = 0.15  # seconds for which a driver that has its own reply waits for a successor


def _nothing(state: State) -> Sequence[Event]:
    return ()


def _one_turn_after(now: State) -> Callable[[State], bool]:
    return lambda state: state.turns_ended == now.turns_ended


class Runner:
    def __init__(self, context: Context, home: Home) -> None:
        self.context, self._home = context, home
        self._log: Log[State] = context.log
        self._driving: tuple[Driver, asyncio.Task[bool]] | None = None
        self._is_alone = False  # the caller who began the driving has gone

    async def pursue(self, goal: Callable[[State], T | None], leaving: Leaving = _nothing) -> T:
        """Drive, or wait for whoever does, until `goal` finds what it wants in the state."""
        log, has_driven = self._log, False

        def is_done(state: State) -> bool:
            try:
                return goal(state) is not None
            except NotLoaded:  # so what it waits for is in the past
                return True

        async def attempt() -> T | None:
            nonlocal has_driven
            if (outcome := await log.ask(goal)) is not None:
                return outcome
            has_driven |= await self.drive(lambda state: not is_done(state), leaving, is_done)
            return await log.ask(goal)

        with log.watching():
            outcome = await log.until(attempt)
            if has_driven and self._driving is None:
                await self._leave_nothing_stranded()
        await self.context.observer.flush_unless_busy()
        return outcome

    async def drive(
        self,
        may_start_turn: Callable[[State], bool],
        leaving: Leaving = _nothing,
        is_done: Callable[[State], bool] | None = None,
    ) -> bool:
        """Drive if the lock is free. False if it is not.

        Whoever runs a background call drives all turns meanwhile. Once `is_done`, it goes on alone.
        """
        if self._driving is not None:
            return False
        log, released = self._log, asyncio.Event()

        def may_start(state: State) -> bool:
            return self._is_alone or is_busy_in_background(state) or may_start_turn(state)

        def on_change() -> None:
            state = log.state
            if state.background and is_done and is_busy_in_background(state) and is_done(state):
                released.set()

        driver = Driver(self.context, may_start)
        task = asyncio.create_task(self._hold_lock(driver))
        task.add_done_callback(lambda _: released.set())
        self._driving, self._is_alone = (driver, task), False
        log.listeners.append(on_change)
        try:
            await released.wait()
        except asyncio.CancelledError:
            await self._leave(driver, task, leaving)
            raise
        finally:
            log.listeners.remove(on_change)
        if task.done():
            return task.result()
        self._is_alone = True
        await self.context.observer.flush()
        return True

    async def drive_unattended(self, may_start_turn: Callable[[State], bool]) -> bool:
        """`drive` for a worker. Cancelling this cancels no turn, but leaves it as a crash would."""
        task = asyncio.current_task()
        if self._driving is not None or task is None:
            return False
        driver = Driver(self.context, may_start_turn)
        self._driving, self._is_alone = (driver, task), False
        return await self._hold_lock(driver)

    async def stop(self) -> None:
        """If the driver is on its own: let its running calls finish, and store their results."""
        if self._driving is not None and self._is_alone:
            driver, task = self._driving
            driver.stop()
            try:
                await asyncio.wait([task])
            finally:
                task.cancel()

    async def _hold_lock(self, driver: Driver) -> bool:
        log = self._log
        try:
            with self._home.staying(), log.watching():
                if not await log.try_lock():
                    return False
                await self._run_and_unlock(driver)
                # With no caller left to do it, see to what was appended as we unlocked.
                while self._is_alone and not driver.is_stopping and self.has_work():
                    if not await log.try_lock():
                        break
                    await self._run_and_unlock(driver)
                return True
        except (LoopError, StoreError) as error:
            if not self._is_alone:
                raise
            await self._report(error)
            return True
        finally:
            self._driving = None

    async def _run_and_unlock(self, driver: Driver) -> None:
        observer = self.context.observer
        try:
            with holding_up(observer.conversation):
                await driver.run()
        finally:
            observer.on_driver_stopped()
            await self._log.unlock()
            await observer.flush()
        await self._log.catch_up()  # someone may have appended, and found the lock still held

    async def _leave(self, driver: Driver, task: asyncio.Task[bool], leaving: Leaving) -> None:
        state = self._log.state
        if task.done():
            task.cancelled() or task.exception()  # nobody is left to tell
        elif is_busy_in_background(state):
            self._is_alone = True
            with contextlib.suppress(StoreError, LoopError):
                await self._log.commit(lambda draft: draft.add(leaving(draft.state)), fresh=True)
        elif state.turn is None or leaving(state):
            driver.on_cancel = leaving
            await asyncio.sleep(0)  # a task that has not begun would skip its clean-up
            task.cancel()
            await asyncio.wait([task])
        else:  # the turn is another's
            self._is_alone = True
            driver.stop()

    async def _leave_nothing_stranded(self) -> None:
        """Our own reply is ready. Do the rest of the work, unless another sender takes it on."""
        log = self._log
        try:
            while self.has_work() and self._driving is None and not await self._has_successor():
                if not await self.drive(_one_turn_after(log.state), is_done=lambda _: True):
                    return
        except (LoopError, StoreError) as error:  # not our caller's failure
            await self._report(error)

    def has_work(self) -> bool:
        state = self._log.state
        if has_work(state):
            return True
        return (
            state.may_wait and not state.paused and bool(overdue(state, self._log.clock.now_ms()))
        )

    async def _has_successor(self) -> bool:
        log, loop = self._log, asyncio.get_running_loop()
        epoch, deadline = log.state.epoch, loop.time() + _HANDOVER
        while isinstance(decide(log.state), c.StartTurn) and log.state.epoch == epoch:
            if loop.time() >= deadline:
                break
            await log.changed(deadline - loop.time())
        return log.state.epoch != epoch

    async def _report(self, error: Exception) -> None:
        self.context.observer.on_error(error, self)
        await self.context.observer.flush()
