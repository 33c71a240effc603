"""Deadlines: when a wait runs out, and what happens then.

A wait is an approval, a deferred call or a timer. Its deadline is in the log, so whoever next
writes can settle it, and the order of the log decides any race with a verdict or a result.
"""

from collections.abc import Iterator

from attrs import frozen

from ..values import events as e
from ..values.problem import Problem
from . import tree
from .decider import has_work
from .policy.repeats import close_calls, unknown
from .state import WAITING, Call, State

Deadline = tuple[int, list[e.Event]]  # UTC milliseconds, and what is appended then


def next_deadline(state: State, *, driving: bool = False) -> int | None:
    if not state.may_wait:
        return None
    return min((due_at for due_at, _ in _deadlines(state, driving)), default=None)


def overdue(state: State, now: int, *, driving: bool = False) -> list[e.Event]:
    """The events of the first deadline that has passed. Ask again once they are applied.

    A subagent's timeout counts only while it works, so only whoever is `driving` may judge it.
    """
    if not state.may_wait:
        return []
    passed = (each for each in _deadlines(state, driving) if each[0] <= now)
    return min(passed, key=lambda each: each[0], default=(now, []))[1]


def has_work_at(state: State, now: int) -> bool:
    """Whether a driver has anything to do, such as settle a deadline that has passed."""
    return has_work(state) or (not state.paused and bool(overdue(state, now)))


def _deadlines(root: State, driving: bool) -> Iterator[Deadline]:
    for timer in root.timers[:1]:
        due = e.InputQueued(timer.message, timer.steers, guarded=timer.guarded, timer=timer.seq)
        yield timer.due_at, [due]
    for path, state in tree.walk(root):
        for call in state.own_calls():
            if call.due_at is not None and call.resolution is None and call.status in WAITING:
                yield call.due_at, tree.nest(path, [_expiry(call)])
            elif driving and not root.paused and (timeout := _timeout(state, call)):
                yield timeout[0], tree.nest(path, timeout[1])


def _expiry(call: Call) -> e.Event:
    if call.status == "awaiting" and call.approval:
        return e.CallDenied(call.approval.id, "nobody decided in time", expired=True)
    return unknown(call.request, "no result came in time")


def _timeout(state: State, call: Call) -> Deadline | None:
    child, tool = state.children.get(e.child_of(call.request.id)), state.tool_of(call)
    limit = tool.subagent.timeout_ms if tool and tool.subagent else None
    if child is None or limit is None or not child.state.turn or tree.is_waiting(child.state):
        return None
    problem = Problem("cancelled", f"it timed out after {limit / 1000:g} s")
    return child.since + limit - child.worked_ms, close_calls(state, [call], problem)


# When a burst of typing is over. Times are seconds on any one clock.


MAX_WAIT = 5.0


@frozen
class Burst:
    settle: float
    max_wait: float
    first: float
    last: float

    @classmethod
    def starting(cls, now: float, settle: float, max_wait: float | None = None) -> "Burst":
        return cls(settle, max(MAX_WAIT, settle) if max_wait is None else max_wait, now, now)

    def extended(self, now: float) -> "Burst":
        """Each arrival restarts the quiet window."""
        return Burst(self.settle, self.max_wait, self.first, now)

    @property
    def ends_at(self) -> float:
        """After `settle` of quiet, or after `max_wait`, so that steady typing cannot starve it."""
        return min(self.last + self.settle, self.first + self.max_wait)
