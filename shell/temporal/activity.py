"""The work of one activity: drive a conversation until it is idle, and no append is expected."""

import asyncio
from collections.abc import Callable, Iterable

from turnfold.core.machine.state import State
from turnfold.core.values.events import DriverStarted
from turnfold.core.values.problem import Problem
from turnfold.core.views.standing import standing

from ..api.driver_pool import DriverPool
from ..api.local_handle import LocalHandle
from ..engine.log import LONGEST_POLL, Draft, Log

HANDED_OVER = Problem("handed_over", "another worker is to go on")

_APPEND_SECONDS = 5.0  # how long a client may take from its signal to its append


async def drive_until_idle(
    pool: DriverPool, announced: Iterable[int], is_wanted: Callable[[], bool], handle: LocalHandle
) -> int | Problem | None:
    """Gives the log's next deadline, if it has one."""
    log, expected = handle.log, set(announced)
    if not log.state.seq:  # deleted meanwhile, and it must stay so
        return None
    clock = asyncio.get_running_loop().time
    deadline = clock() + _APPEND_SECONDS
    with log.watching():
        while handle.runner.has_work() or log.state.seq + 1 in expected:
            if pool.is_stopping or not is_wanted():
                return HANDED_OVER
            seq = log.state.seq
            if handle.runner.has_work():
                await pool.drive(handle, is_wanted)
            elif clock() > deadline and await _take_position(log, seq + 1):
                expected.remove(seq + 1)
            if log.state.seq == seq:
                await log.changed(LONGEST_POLL)
    return standing(log.state).due_at


async def _take_position(log: Log[State], seq: int) -> bool:
    """Take the position that a client announced, so that it cannot append there unseen."""

    def write(draft: Draft[State]) -> None:
        if draft.state.seq + 1 == seq:
            draft.offer(DriverStarted())

    if not await log.try_lock():
        return False
    try:
        await log.commit(write)
    finally:
        await log.unlock()
    return True
