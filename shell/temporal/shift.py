"""A worker's stay with one conversation: drive it until it is idle, and nothing more is due."""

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


async def attend(
    pool: DriverPool, announced: Iterable[int], is_wanted: Callable[[], bool], handle: LocalHandle
) -> int | Problem | None:
    """Gives the log's next deadline, if it has one."""
    log, due = handle.log, set(announced)
    if not log.state.seq:  # deleted meanwhile, and it must stay so
        return None
    deadline = asyncio.get_running_loop().time() + _APPEND_SECONDS
    with log.watching():
        while handle.runner.has_work() or log.state.seq + 1 in due:
            if pool.is_stopping or not is_wanted():
                return HANDED_OVER
            seq = log.state.seq
            if handle.runner.has_work():
                await pool.drive(handle, is_wanted)
            elif asyncio.get_running_loop().time() > deadline and await _fill(log, seq + 1):
                due.remove(seq + 1)
            if log.state.seq == seq:
                await log.changed(LONGEST_POLL)
    return standing(log.state).due_at


async def _fill(log: Log[State], seq: int) -> bool:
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
