"""A worker's stay with one conversation: drive it until it is idle, and nothing more is due."""

import asyncio
from collections.abc import Callable, Iterable

from turnfold.core.machine.decider import has_work
from turnfold.core.machine.state import State
from turnfold.core.values.events import DriverStarted

from ..api.local_handle import LocalHandle
from ..engine.log import LONGEST_POLL, Draft, Log

_APPEND_SECONDS = 5.0  # how long a client may take from its signal to its append


async def attend(
    handle: LocalHandle, announced: Iterable[int], may_go_on: Callable[[], bool]
) -> bool:
    """False if told to stop first. A turn that has begun is always seen through."""
    log, due = handle.log, set(announced)
    if not (await handle.refresh()).seq:  # deleted meanwhile, and it must stay so
        return True
    await handle.append(lambda _: [])  # stores the history options
    deadline = asyncio.get_running_loop().time() + _APPEND_SECONDS
    with log.watching():
        while has_work(log.state) or log.state.seq + 1 in due:
            if not may_go_on():
                return False
            seq = log.state.seq
            if has_work(log.state):
                await handle.runner.drive(lambda _: may_go_on())
            elif asyncio.get_running_loop().time() > deadline and await _fill(log, seq + 1):
                due.remove(seq + 1)
            if log.state.seq == seq:
                await log.changed(LONGEST_POLL)
    return True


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
