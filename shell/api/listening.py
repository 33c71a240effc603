"""The long-lived agent: input from a queue, in bursts."""

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from returns.result import Failure, Result

from turnfold.adapters.stores import StoreError
from turnfold.core.machine.burst import Burst
from turnfold.core.machine.decider import decide, has_work
from turnfold.core.machine.state import State
from turnfold.core.values.commands import StartTurn

from ..engine.pilot import LONGEST_POLL, Pilot
from ..errors import LoopError

T = TypeVar("T")

_AFTER_FAILURE = 1.0  # seconds before trying a failed store again


async def drain_burst(
    queue: "asyncio.Queue[T]", settle: float = 0.15, *, max_wait: float | None = None
) -> list[T]:
    """Wait for one item, then collect until `settle` seconds pass with none.

    It returns `max_wait` seconds (5 by default) after the first item at the latest. If it is
    cancelled, what it had collected goes back to the front of the queue.
    """
    clock = asyncio.get_running_loop().time
    items = [await queue.get()]
    burst = Burst.starting(clock(), settle, max_wait)
    try:
        with contextlib.suppress(TimeoutError):
            while clock() < burst.ends_at or not queue.empty():
                async with asyncio.timeout_at(burst.ends_at):
                    items.append(await queue.get())
                burst = burst.extended(clock())
    except asyncio.CancelledError:
        _put_back(queue, items)
        raise
    return items


def _put_back(queue: "asyncio.Queue[T]", items: Sequence[T]) -> None:
    later = [queue.get_nowait() for _ in range(queue.qsize())]
    for item in (*items, *later):
        if queue.full():
            queue._put(item)  # over its bound for a moment, rather than lose a message
        else:
            queue.put_nowait(item)
            queue.task_done()  # it was counted when it was first put


class Listener:
    """Stores each message as it arrives, and starts a turn once its burst has settled."""

    def __init__(
        self,
        pilot: Pilot,
        submit: Callable[[Any, str], Awaitable[Result[None, LoopError]]],
        settle: float,
    ) -> None:
        self._pilot, self._journal, self._submit = pilot, pilot.journal, submit
        self._settle = settle
        self._clock = asyncio.get_running_loop().time
        self._burst: Burst | None = None

    async def run(self, queue: "asyncio.Queue[Any]") -> None:
        with self._journal.watching():
            reading = asyncio.create_task(self._read(queue))
            try:
                while not self._journal.state.ended:
                    await self._work_or_wait()
            finally:
                reading.cancel()
                await asyncio.wait([reading])

    async def _work_or_wait(self) -> None:
        journal, state = self._journal, self._journal.state
        if not has_work(state):
            await journal.changed(None)
        elif isinstance(decide(state), StartTurn) and self._burst and not self._has_settled(state):
            await journal.changed(self._burst.ends_at - self._clock())
        else:
            try:
                if not await self._pilot.drive(self._has_settled):
                    await journal.changed(LONGEST_POLL)
            except (LoopError, StoreError) as error:
                if error.kind not in ("store_error", "lock_lost"):  # waiting would not mend it
                    raise
                await self._report(error, pause=_AFTER_FAILURE)

    def _has_settled(self, _: State) -> bool:
        return self._burst is None or self._clock() >= self._burst.ends_at

    async def _read(self, queue: "asyncio.Queue[Any]") -> None:
        while True:
            item = await queue.get()
            if self._burst is None or not self._journal.state.inbox:
                self._burst = Burst.starting(self._clock(), self._settle)
            self._burst = self._burst.extended(math.inf)  # storing it is not the user's silence
            if not await self._store(queue, item):
                return
            self._burst = self._burst.extended(self._clock())
            self._journal.notify()

    async def _store(self, queue: "asyncio.Queue[Any]", item: Any) -> bool:
        """Whatever happens, the item ends in the log, back in the queue, or reported as invalid."""
        key, is_settled = self._journal.world.token(), False
        try:
            while not is_settled:
                storing = asyncio.ensure_future(self._submit(item, key))
                try:
                    await asyncio.shield(storing)
                finally:
                    result = await storing  # even if we are cancelled
                    error = result.failure() if isinstance(result, Failure) else None
                    is_settled = error is None or error.kind == "invalid_input"
                if error is not None and error.kind == "ended":
                    return False
                if error is not None:
                    await self._report(error, pause=0 if is_settled else _AFTER_FAILURE)
        finally:
            queue.task_done() if is_settled else _put_back(queue, [item])
        return True

    async def _report(self, error: Exception, pause: float) -> None:
        self._pilot.audience.on_error(error, self)
        await self._pilot.audience.flush()
        await asyncio.sleep(pause)
