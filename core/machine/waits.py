"""Deadlines: when a wait runs out, and what happens then.

A wait is an approval, a deferred call, a timer or an outage. Its deadline is in the log, so whoever
next writes can settle it, and the order of the log decides any race with a verdict or a result.
"""

from collections.abc import Iterator, Sequence

from attrs import frozen

from ..values import events as e
from ..values.config import Config
from ..values.problem import Problem
from ..values.programs import WAITS
from . import tree
from .decider import has_work
from .policy.programs import end_of_wait
from .policy.repeats import close_calls, unknown
from .state import WAITING, Call, State, earliest


def next_deadline(state: State, *, driving: bool = False) -> int | None:
    """In UTC milliseconds.

    A subagent's timeout counts only while it works, so only whoever is `driving` may judge it.
    """
    if not state.may_wait:
        return None
    timer = state.timers[0].due_at if state.timers else None
    timeout = _first_timeout(state) if driving and not state.paused else None
    return earliest((timer, state.waits.due_at, timeout))


def overdue(state: State, now: int, *, driving: bool = False) -> list[e.Event]:
    """The events of the first deadline that has passed. Ask again once they are applied."""
    due_at = next_deadline(state, driving=driving)
    if due_at is None or due_at > now:
        return []
    return next(_due(state, due_at, times_out=driving and not state.paused))


def has_work_at(state: State, now: int) -> bool:
    """Whether a driver has anything to do, such as settle a deadline that has passed."""
    return has_work(state) or (not state.paused and bool(overdue(state, now)))


def _due(root: State, at: int, *, times_out: bool) -> Iterator[list[e.Event]]:
    """What is appended for each deadline that falls at this very time."""
    if root.timers and (timer := root.timers[0]).due_at == at:
        yield [e.InputQueued(timer.message, timer.steers, guarded=timer.guarded, timer=timer.seq)]
    for path, state in tree.walk(root):
        if state.turn and state.turn.retry_at == at:
            yield tree.nest(path, [e.RetryDue()])
        for call in state.own_calls():
            if call.due_at == at and call.resolution is None and call.status in WAITING:
                yield tree.nest(path, [_expiry(state, call)])
            elif times_out and call.child and _times_out_at(call, state.config) == at:
                seconds = (_time_limit(call, state.config) or 0) / 1000
                problem = Problem("cancelled", f"it timed out after {seconds:g} s")
                yield tree.nest(path, close_calls(state, [call], problem))


def _expiry(state: State, call: Call) -> e.Event:
    if state.config.program and call.request.name in WAITS:
        return end_of_wait(call.request)
    if call.status == "awaiting" and call.approval:
        return e.CallDenied(call.approval.id, "nobody decided in time", expired=True)
    return unknown(call.request, "no result came in time")


def _first_timeout(state: State) -> int | None:
    groups = (state.turn.calls, state.background) if state.turn else (state.background,)
    return earliest(at for calls in groups for at in calls.summaries(_first_of, state.config))


def _first_of(calls: Sequence[Call], config: Config) -> int | None:
    times = (
        (_times_out_at(it, config), _first_timeout(it.child.state)) for it in calls if it.child
    )
    return earliest(at for pair in times for at in pair)


def _time_limit(call: Call, config: Config) -> int | None:
    tool = call.tool_in(config)
    return tool.subagent.timeout_ms if tool and tool.subagent else None


def _times_out_at(call: Call, config: Config) -> int | None:
    child, limit = call.child, _time_limit(call, config)
    if child is None or limit is None or not child.state.turn or tree.is_waiting(child.state):
        return None
    return child.since + limit - child.worked_ms


MAX_WAIT = 5.0


@frozen
class Burst:
    """When a burst of typing is over. Times are seconds on any one clock."""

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
