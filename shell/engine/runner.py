"""Many writers, one driver: how a caller sees its input through.

Whoever waits for a reply drives if the lock is free, and otherwise follows the log. The driver is
a task of its own, as a call that has started must not be cut off when that caller leaves. It is:

attended   while the caller who began it waits. It starts the turns that this caller needs.
detached   once that caller has its reply, if a background call still runs. It drives every turn.
stopping   after `close`, or if that caller left another's turn. It lets running calls finish.

A sender who has the agent also holds a second lock, its *claim*, from before its input is stored
until it has the reply. A worker leaves a claimed log alone, so the turn gets the sender's `deps`
and handlers. Like any lock, a claim dies with its process.
"""

import asyncio
import contextlib
import hashlib
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

from turnfold.adapters.stores import StoreError
from turnfold.core.machine.decider import decide, is_busy_in_background
from turnfold.core.machine.ledger import NotLoaded, unanswered_inputs
from turnfold.core.machine.state import State
from turnfold.core.machine.waits import has_work_at
from turnfold.core.values import commands as c
from turnfold.core.values.events import Event, InputQueued

from ..bridge import LoopAffinity, spawn
from ..errors import LoopError
from .driver import Driver
from .log import Change, Log
from .observer import awaited_by
from .runtime import Runtime

T = TypeVar("T")

Leaving = Callable[[State], Sequence[Event]]  # what it comes to if the caller is cancelled

_HANDOVER = 0.15  # seconds for which a driver that has its own reply waits for a successor

_STILL_DOWN = (
    "the provider is down, and the turn is left for a worker to go on with; "
    "the input is stored, and will be answered"
)


def _nothing(state: State) -> Sequence[Event]:
    return ()


def _one_turn_after(now: State) -> Callable[[State], bool]:
    return lambda state: state.turns_ended == now.turns_ended


def _note_inputs(own: set[int], changes: list[Change[State]]) -> None:
    for _, event, after in changes:
        if isinstance(event, InputQueued) and not event.timer:
            last = after.last_turn.inputs if after.last_turn else ()  # which may be resumed
            own.intersection_update([*unanswered_inputs(after), *last])
            own.add(event.seq)


class _DriverTask:
    def __init__(self, driver: Driver, task: "asyncio.Task[Any]") -> None:
        self.driver, self.task, self.is_attended = driver, task, True


class Runner:
    def __init__(self, runtime: Runtime, affinity: LoopAffinity) -> None:
        self.runtime, self._affinity = runtime, affinity
        self._log: Log[State] = runtime.log
        self._drive: _DriverTask | None = None
        self._is_closing = False
        self._claim = f"claim-{hashlib.sha256(runtime.log.id.encode()).hexdigest()}"
        self._claimants: set[object] = set()
        self._has_claim = False
        self._log.on_commit.append(partial(_note_inputs, runtime.own_inputs))

    @contextlib.asynccontextmanager
    async def claiming(self) -> AsyncIterator[None]:
        self._claimants.add(claimant := object())
        try:
            await self.renew_claim()
            yield
        finally:
            self._claimants.remove(claimant)
            if self._has_claim and not self._claimants:
                self._has_claim = False
                await self._log.unlock(self._claim)

    async def renew_claim(self) -> None:
        """If another sender has it, that keeps workers away too, for as long as it waits."""
        if self._claimants and not self._has_claim:
            with contextlib.suppress(StoreError):  # the append will report it
                if await self._log.try_lock(self._claim):
                    self._has_claim = True

    async def is_claimed(self) -> bool:
        return await self._log.is_locked(self._claim)

    async def wait_for(self, goal: Callable[[State], T | None], leaving: Leaving = _nothing) -> T:
        """Drive, or wait for whoever does, until `goal` finds what it wants in the state."""
        log, observer, has_driven = self._log, self.runtime.observer, False
        seen: State | None = None  # the latest in which `goal` found nothing

        def is_done(state: State) -> bool:
            try:
                return goal(state) is not None
            except NotLoaded:  # so what it waits for is in the past
                return True

        async def look() -> T | None:
            nonlocal seen
            is_same, seen = seen is log.state, log.state
            return None if is_same else await log.ask(goal)

        async def attempt() -> T | None:
            nonlocal has_driven
            if (outcome := await look()) is not None:
                return outcome
            await self.renew_claim()
            epoch = log.state.epoch
            drove = await self.drive(lambda state: not is_done(state), leaving, is_done)
            has_driven |= drove
            outcome = await look()
            has_tried = drove and log.state.epoch != epoch
            if outcome is None and has_tried and log.state.waits.is_postponed:
                raise LoopError("model_error", _STILL_DOWN)
            return outcome

        with log.watching(), observer.waiting():
            try:
                outcome = await log.until(attempt)
            except asyncio.CancelledError:
                if observer.is_unattended:  # it was driving our turn all the same
                    await self._append_leaving(leaving)
                raise
            if has_driven and self._drive is None:
                await self._leave_nothing_stranded()
            await (observer.flush() if observer.is_unattended else observer.flush_unless_busy())
        return outcome

    async def drive(
        self,
        may_start_turn: Callable[[State], bool],
        leaving: Leaving = _nothing,
        is_done: Callable[[State], bool] | None = None,
    ) -> bool:
        """Drive if the lock is free. False if it is not.

        Whoever runs a background call drives all turns meanwhile. Once `is_done`, it detaches.
        """
        if self._drive is not None:
            return False
        log, released = self._log, asyncio.Event()

        def may_start(state: State) -> bool:
            is_detached = self._drive is not None and not self._drive.is_attended
            return is_detached or is_busy_in_background(state) or may_start_turn(state)

        def on_change() -> None:
            state = log.state
            if state.background and is_done and is_busy_in_background(state) and is_done(state):
                released.set()

        driver = Driver(self.runtime, may_start)
        self._drive = drive = _DriverTask(driver, asyncio.create_task(self._hold_lock()))
        drive.task.add_done_callback(lambda _: released.set())
        try:
            with log.listening(on_change):
                await released.wait()
        except asyncio.CancelledError:
            await self._leave(drive, leaving)
            raise
        if drive.task.done():
            return bool(drive.task.result())
        self._detach(drive, stops=self._is_closing)
        return True

    async def drive_unattended(self, may_start_turn: Callable[[State], bool]) -> bool:
        """`drive` for a worker. Cancelling this cancels no turn, but leaves it as a crash would."""
        task = asyncio.current_task()
        if self._drive is not None or task is None:
            return False
        self._drive = _DriverTask(Driver(self.runtime, may_start_turn), task)
        return await self._hold_lock()

    @property
    def outlives_callers(self) -> bool:
        """Whether the driver is at work that no caller waits for."""
        drive = self._drive
        return drive is not None and (
            not drive.is_attended or is_busy_in_background(self._log.state)
        )

    async def stop(self) -> None:
        """Let the calls that no caller waits for finish, and store their results."""
        self._is_closing = True
        if (drive := self._drive) is not None and self.outlives_callers:
            if not drive.is_attended:
                drive.driver.stop()
            try:
                await asyncio.wait([drive.task])
            finally:
                drive.task.cancel()

    def _detach(self, drive: _DriverTask, *, stops: bool) -> None:
        drive.is_attended, self.runtime.observer.is_unattended = False, True
        if stops:
            drive.driver.stop()

    async def _hold_lock(self) -> bool:
        log, drive = self._log, self._drive
        assert drive is not None
        try:
            with self._affinity.staying(), log.watching():
                if not await log.try_lock():
                    return False
                await self._run_and_unlock(drive.driver)
                # With no caller left to do it, see to what was appended as we unlocked.
                while not (drive.is_attended or drive.driver.is_stopping) and self.has_work():
                    if not await log.try_lock():
                        break
                    await self._run_and_unlock(drive.driver)
                return True
        except Exception as error:
            if drive.is_attended:
                raise
            await self._report(error)
            return True
        finally:
            self._drive, self.runtime.observer.is_unattended = None, False

    async def _run_and_unlock(self, driver: Driver) -> None:
        observer = self.runtime.observer
        try:
            with awaited_by(observer.conversation):
                await driver.run()
        finally:
            observer.on_driver_stopped()
            await self._log.unlock()
            await observer.flush()
        await self._log.catch_up()  # someone may have appended, and found the lock still held

    async def _leave(self, drive: _DriverTask, leaving: Leaving) -> None:
        """Its caller was cancelled, and may be again at any `await`, as under anyio."""
        state, task = self._log.state, drive.task
        if task.done():
            task.cancelled() or task.exception()  # nobody is left to tell
        elif is_busy_in_background(state):
            self._detach(drive, stops=self._is_closing)
            await self._append_leaving(leaving)
        elif state.turn is None or leaving(state):
            drive.driver.on_cancel = leaving
            # Not at once, as a task that has not begun would skip its clean-up.
            asyncio.get_running_loop().call_soon(task.cancel)
            await asyncio.wait([task])
        else:  # the turn is another's
            self._detach(drive, stops=True)

    async def _append_leaving(self, leaving: Leaving) -> None:
        async def append() -> None:
            with contextlib.suppress(StoreError, LoopError):
                await self._log.append(lambda state: self.runtime.with_outputs(leaving(state)))

        await asyncio.wait([spawn(append())])

    async def _leave_nothing_stranded(self) -> None:
        """Our own reply is ready. Do the rest of the work, unless another sender takes it on."""
        log = self._log
        try:
            while self.has_work() and self._drive is None and not await self._has_successor():
                if not await self.drive(_one_turn_after(log.state), is_done=lambda _: True):
                    return
        except (LoopError, StoreError) as error:  # not our caller's failure
            await self._report(error)

    def has_work(self) -> bool:
        return has_work_at(self._log.state, self._log.clock.now_ms())

    async def _has_successor(self) -> bool:
        if self._affinity.wanted_by:
            return True
        log, loop = self._log, asyncio.get_running_loop()
        epoch, deadline = log.state.epoch, loop.time() + _HANDOVER
        while log.state.epoch == epoch and loop.time() < deadline:
            if not isinstance(decide(log.state), c.StartTurn | c.GuardInput):
                break
            await log.changed(deadline - loop.time())
        return log.state.epoch != epoch

    async def _report(self, error: Exception) -> None:
        self.runtime.observer.on_error(error, self)
        await self.runtime.observer.flush()
