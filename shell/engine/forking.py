"""A new log that begins as a copy of another."""

from collections.abc import Sequence
from typing import Any

from turnfold.adapters.stores import Store
from turnfold.core.machine import groups, intents
from turnfold.core.machine.groups.intents import cancel as cancel_speech
from turnfold.core.machine.reducer import step
from turnfold.core.machine.state import State
from turnfold.core.values.events import Event

from ..errors import LoopError
from .log import Draft, Log


async def fork_log(
    events: Sequence[Event], at: int, parent: str, store: Store, id: str
) -> Sequence[Event]:
    """Store the events up to `seq` `at` under `id`, with whatever was unfinished closed."""
    if type(at) is not int or not 1 <= at <= len(events):
        raise LoopError("invalid_input", f"cannot fork at {at!r}: the log has {len(events)} events")
    is_group = groups.is_group_log(events)

    def write(draft: Draft[Any]) -> None:
        if draft.state.seq:
            raise LoopError("conflict", f"the id {id!r} is taken")
        for event in events[:at]:
            if impossible := draft.copy(event):
                cause = f"event {event.seq} cannot be applied: {impossible.reason}"
                raise LoopError("corrupt_log", cause)
        draft.add(cancel_speech(draft.state) if is_group else intents.fork(draft.state, parent))

    log: Log[Any] = (
        Log(store, id, groups.GroupState(), groups.step)
        if is_group
        else Log(store, id, State(), step)
    )
    await log.commit(write)
    return log.events or ()
