"""The long-lived agent: input from a queue, in bursts."""

import asyncio
import contextlib
import math
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from returns.result import Failure, Result

from turnfold.adapters.stores import StoreError
from turnfold.core.machine.decider import decide
from turnfold.core.machine.state import State
from turnfold.core.machine.waits import Burst
from turnfold.core.values.commands import GuardInput, StartTurn
from turnfold.core.views.status import status_of

from .bridge import spawn
from .engine.log import LONGEST_POLL, LogDeleted
from .engine.runner import Leaving, Runner
from .errors import LoopError

T = TypeVar("T")

_AFTER_FAILURE = 1.0  # seconds before trying a failed store again
_QUIET = 5.0  # seconds without news, after which we look whether the log is still there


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
            while (has_more := _has_more(queue)) or clock() < burst.ends_at:
                async with asyncio.timeout_at(None if has_more else burst.ends_at):
                    items.append(await queue.get())
                burst = burst.extended(clock())
    except asyncio.CancelledError:
        _put_back(queue, items)
        raise
    return items


# What a bounded queue had no room for. It goes in as soon as there is.
_returning: "WeakKeyDictionary[asyncio.Queue[Any], deque[Any]]" = WeakKeyDictionary()
# An item that was put back while it was being stored, and its key, as it may be in the log.
_unsettled: "WeakKeyDictionary[asyncio.Queue[Any], tuple[Any, str]]" = WeakKeyDictionary()


def _put_back(queue: "asyncio.Queue[T]", items: Sequence[T]) -> None:
    async def put_rest() -> None:
        while left:
            await queue.put(left[0])
            left.popleft()
            queue.task_done()

    left = deque([*items, *(queue.get_nowait() for _ in range(queue.qsize()))])
    while left and not queue.full():
        queue.put_nowait(left.popleft())
        queue.task_done()  # it was counted when it was first put
    if left:
        _returning[queue] = left
        spawn(put_rest())


def _has_more(queue: "asyncio.Queue[Any]") -> bool:
    return not queue.empty() or bool(_returning.get(queue))


def _is_about_to_start(state: State) -> bool:
    """A driver that may not start a turn does not put that turn's input to the guards either."""
    return state.turn is None and isinstance(decide(state), StartTurn | GuardInput)


class Listener:
    """Stores each message as it arrives, and starts a turn once its burst has settled."""

    def __init__(
        self,
        runner: Runner,
        submit: Callable[[Any, str], Awaitable[Result[None, LoopError]]],
        settle: float,
        leaving: Leaving,
    ) -> None:
        self._runner, self._log, self._submit = runner, runner.runtime.log, submit
        self._settle, self._leaving = settle, leaving
        self._clock = asyncio.get_running_loop().time
        self._burst: Burst | None = None

    async def run(self, queue: "asyncio.Queue[Any]") -> None:
        with self._log.watching():
            reading = asyncio.create_task(self._read(queue))
            try:
                while not self._log.state.ended:
                    await self._work_or_wait()
            finally:
                reading.cancel()
                await asyncio.wait([reading])

    async def _work_or_wait(self) -> None:
        log, state = self._log, self._log.state
        if not self._runner.has_work():
            due_at = status_of(state).due_at
            await self._wait(math.inf if due_at is None else (due_at - log.clock.now_ms()) / 1000)
        elif self._burst and not self._has_settled(state) and _is_about_to_start(state):
            await self._wait(self._burst.ends_at - self._clock())
        else:
            try:
                if not await self._runner.drive(self._has_settled, self._leaving):
                    await log.changed(LONGEST_POLL)
            except (LoopError, StoreError) as error:
                if isinstance(error, LogDeleted) or error.kind not in ("store_error", "lock_lost"):
                    raise  # waiting would not mend it
                await self._report(error, pause=_AFTER_FAILURE)

    async def _wait(self, seconds: float) -> None:
        """Nobody is told of a deletion, and our claim would keep workers from the id's next log."""
        log, seq = self._log, self._log.state.seq
        await log.changed(min(seconds, _QUIET))
        if seconds > _QUIET and log.state.seq == seq:
            try:
                await log.catch_up()
            except LogDeleted:
                raise
            except StoreError:
                pass  # an outage is reported once it holds up work

    def _has_settled(self, _: State) -> bool:
        return self._burst is None or self._clock() >= self._burst.ends_at

    async def _read(self, queue: "asyncio.Queue[Any]") -> None:
        while True:
            item = await queue.get()
            if self._burst is None or not self._log.state.inbox:
                self._burst = Burst.starting(self._clock(), self._settle)
            self._burst = self._burst.extended(math.inf)  # storing it is not the user's silence
            if not await self._store(queue, item):
                return
            self._burst = self._burst.extended(self._clock())
            self._log.notify()

    async def _store(self, queue: "asyncio.Queue[Any]", item: Any) -> bool:
        """Whatever happens, the item ends in the log, back in the queue, or reported as invalid."""
        earlier, is_settled = _unsettled.pop(queue, None), False
        key = earlier[1] if earlier and earlier[0] is item else self._log.clock.token()
        try:
            while not is_settled:
                storing = asyncio.ensure_future(self._submit(item, key))
                try:
                    await asyncio.shield(storing)
                finally:
                    result = await storing  # even if we are cancelled
                    error = result.failure() if isinstance(result, Failure) else None
                    is_settled = error is None or error.kind in ("invalid_input", "blocked")
                if error is not None and error.kind == "ended":
                    return False
                if error is not None:
                    await self._report(error, pause=0 if is_settled else _AFTER_FAILURE)
        finally:
            if is_settled:
                queue.task_done()
            else:
                _unsettled[queue] = item, key
                _put_back(queue, [item])
        return True

    async def _report(self, error: Exception, pause: float) -> None:
        self._runner.runtime.observer.on_error(error, self)
        await self._runner.runtime.observer.flush()
        await asyncio.sleep(pause)
