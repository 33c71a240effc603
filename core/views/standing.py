"""Where a log stands, as a store's listing and a worker need to know it."""

from typing import Literal, NamedTuple

from ..machine.decider import has_work
from ..machine.groups import GroupState
from ..machine.state import State

Status = Literal["idle", "working", "awaiting_approval", "waiting", "paused", "failed", "ended"]


class Standing(NamedTuple):
    status: Status
    has_work: bool = False  # whether a worker should drive it now, whatever its status
    due_at: int | None = None  # its next deadline, in UTC milliseconds


def standing(state: State | GroupState) -> Standing:
    if isinstance(state, GroupState):  # workers do not drive groups
        return Standing("working" if state.open_speech else "idle")
    return Standing(_status(state), has_work(state))


def _status(state: State) -> Status:
    if state.ended:
        return "ended"
    if state.pending_approvals:
        return "awaiting_approval"
    if has_work(state):
        return "working"
    if state.paused:
        return "paused"
    return "failed" if state.last_turn and state.last_turn.can_reopen else "idle"
