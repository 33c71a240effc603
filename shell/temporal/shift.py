"""A worker's stay with one conversation: drive it until it is idle, and nothing more is due."""

import asyncio
from collections.abc import Callable, Iterable

from turnfold.core.machine.decider import has_work
from turnfold.core.machine.state import State
from turnfold.core.values.events import DriverStarted

from ..conversations.handle import Handle
from ..engine.journal import Draft, Journal
from ..engine.pilot import LONGEST_POLL, try_lock

_APPEND_SECONDS = 5.0  # how long a client may take from its signal to its append


async def attend(handle: Handle, announced: Iterable[int], may_go_on: Callable[[], bool]) -> bool:
    """False if told to stop first. A turn that has begun is always seen through."""
    journal, due = handle.journal, set(announced)
    if not (await handle.refresh()).seq:  # deleted meanwhile, and it must stay so
        return True
    await handle.append(lambda _: [])  # stores the history options
    deadline = asyncio.get_running_loop().time() + _APPEND_SECONDS
    with journal.watching():
        while has_work(journal.state) or journal.state.seq + 1 in due:
            if not may_go_on():
                return False
            seq = journal.state.seq
            if has_work(journal.state):
                await handle.pilot.drive(lambda _: may_go_on())
            elif asyncio.get_running_loop().time() > deadline and await _fill(journal, seq + 1):
                due.remove(seq + 1)
            if journal.state.seq == seq:
                await journal.changed(LONGEST_POLL)
    return True


async def _fill(journal: Journal[State], seq: int) -> bool:
    """Take the position that a client announced, so that it cannot append there unseen."""

    def write(draft: Draft[State]) -> None:
        if draft.state.seq + 1 == seq:
            draft.offer(DriverStarted())

    if not await try_lock(journal):
        return False
    try:
        await journal.commit(write)
    finally:
        await journal.store.unlock(journal.id)
    return True
