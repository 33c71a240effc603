"""Where a log stands, as a store's listing and a worker need to know it."""

from typing import Literal, NamedTuple

from ..groups import GroupState
from ..machine.decider import has_work
from ..machine.state import State
from ..machine.waits import next_deadline
from ..values.owners import NO_WORKER

Status = Literal["idle", "working", "awaiting_approval", "waiting", "paused", "failed", "ended"]


class LogStatus(NamedTuple):
    status: Status
    has_work: bool = False  # whether a worker should drive it now, whatever its status
    due_at: int | None = None  # its next deadline, in UTC milliseconds
    owner: str | None = None  # see `values/owners.py`; None while it waits for its first worker


def status_of(state: State | GroupState) -> LogStatus:
    if isinstance(state, GroupState):  # workers do not drive groups
        return LogStatus("working" if state.open_speech else "idle", owner=NO_WORKER)
    if state.turn is not None and not (state.paused or state.may_wait or state.turn.halted):
        return LogStatus("working", True, None, state.setup.owner)
    is_at_work = has_work(state)
    due_at = None if state.paused else next_deadline(state)
    return LogStatus(_status(state, is_at_work), is_at_work, due_at, state.owner)


def _status(state: State, is_at_work: bool) -> Status:
    if state.ended:
        return "ended"
    if state.turn is not None and state.turn.halted and not is_at_work:
        return "failed"
    if state.pending_approvals:
        return "awaiting_approval"
    if state.paused:
        return "paused"
    if is_at_work:
        return "working"
    if (last := state.last_turn) and last.ending and last.has_failed:
        # A sweep over what has failed must not do again what the fork's parent does.
        return "paused" if last.ending.is_inherited else "failed"
    return "waiting" if state.deferred_calls or state.waits.is_postponed else "idle"
