"""When each kind of wait runs out, on a clock that the events set."""

import pytest
from attrs import evolve

from support.states import (
    CLERK,
    PAY,
    after,
    asks,
    asks_all,
    delegates,
    in_turn,
    inside,
    opened,
    settled,
    texts,
)
from turnfold import ToolResult, core
from turnfold.core import Config, ToolSpec
from turnfold.core.machine.waits import next_deadline, overdue
from turnfold.core.values import events as e
from turnfold.core.values.config import SubagentSpec
from turnfold.core.values.messages import said

GUARDED = ToolSpec("pay", guarded=True, approval_timeout=60)
AWAITING = [asks("a"), e.CallScreened("a", True, at=1000)]
DEFERRED = [asks("a"), e.ToolStarted("a"), e.CallDeferred("a", 500, at=1000)]


def test_an_approval_expires_at_its_deadline_and_a_late_verdict_is_told_so():
    state = in_turn(*AWAITING, tools=(GUARDED,))
    assert (next_deadline(state), overdue(state, 60_999)) == (61_000, [])
    expired = after(state, *overdue(state, 61_000))
    for late in (core.approve, core.deny):
        assert "nobody decided in time" in late(expired, "a").failure().message


@pytest.mark.parametrize(("new_id", "deadline"), [(None, 61_000), ("a-2", 65_000)])
def test_an_approval_gets_more_time_only_if_it_is_asked_again(new_id, deadline):
    deployed = e.Configured(Config(tools=(GUARDED,), guards=("call",)))
    screened = e.CallScreened("a", True, new_id=new_id, at=5000)
    assert next_deadline(in_turn(*AWAITING, deployed, screened, tools=(GUARDED,))) == deadline


def test_a_deferred_call_has_its_outcome_unknown_at_its_deadline():
    state = in_turn(*DEFERRED, tools=(PAY,))
    assert next_deadline(state) == 1500
    assert [event.outcome for event in overdue(state, 1500)] == ["unknown"]
    assert overdue(after(state, e.CallResolved(ToolResult("a", "paid"))), 1500) == []


def test_an_approved_call_that_is_deferred_expires_as_a_deferred_one():
    state = in_turn(*AWAITING, e.CallApproved("a"), *DEFERRED[1:], tools=(GUARDED,))
    assert state.pending_approvals == ()
    assert core.decide(state) == core.AwaitResults(state.deferred_calls)
    assert [event.type for event in overdue(state, 1500)] == ["tool_finished"]


def test_deadlines_that_have_passed_are_settled_in_their_order():
    timer = e.InputScheduled(said("user", "Well?"), 1600)
    state = in_turn(*DEFERRED, timer, tools=(PAY,))
    state = after(state, *(first := overdue(state, 9000)))
    assert [it.type for it in (*first, *overdue(state, 9000))] == ["tool_finished", "input_queued"]


def test_deadlines_may_fall_in_the_same_millisecond():
    state = in_turn(*DEFERRED, e.InputScheduled(said("user", "Well?"), 1500), tools=(PAY,))
    for _ in range(2):
        state = after(state, *overdue(state, 1500))
    assert next_deadline(state) is None


def test_a_timers_message_steers_and_has_passed_the_guards_as_it_was_sent():
    state = opened(e.InputScheduled(said("user", "Well?"), 9, True, guarded=e.Guarded()))
    [due] = overdue(state, next_deadline(state))
    assert (due.steers, due.guarded) == (True, e.Guarded())


# A subagent that starts at 1,000, and may work for five seconds.

TIMED = evolve(CLERK, subagent=SubagentSpec(asks=True, timeout_ms=5000))


def timed(*events):
    started = delegates("c", at=1000, tools=(PAY, CLERK))
    return in_turn(asks("c", name="clerk"), *started, *events, tools=(TIMED,))


def waits_for(id, at):
    return e.CallScreened(id, True, at=at)


WAITING = [asks("a", at=2000), waits_for("a", 3000)]
NESTED = [asks("d", name="clerk", at=1000), *delegates("d", at=1000), *inside("d", *WAITING)]
TWO_CALLS = evolve(asks_all(a="pay", b="pay"), at=2000)


@pytest.mark.parametrize(
    ("events", "deadline"),
    [
        ([], 6000),
        (inside("c", asks("a", at=2000), e.ToolStarted("a", at=3000)), 6000),
        (inside("c", *WAITING), None),
        (inside("c", *WAITING, e.CallApproved("a", at=50_000)), 53_000),
        (inside("c", *NESTED), None),
        (inside("c", *NESTED, *inside("d", e.CallApproved("a", at=50_000))), 53_000),
        (inside("c", TWO_CALLS, waits_for("a", 2000), e.ToolStarted("b", at=2000)), 6000),
        ([*inside("c", asks("a", at=2000)), e.DriverStarted(at=50_000)], 54_000),
        ([*inside("c", asks("a", at=2000)), e.Paused(at=2000)], None),
        ([*inside("c", asks("a", at=2000)), e.Paused(at=2000), e.Resumed(at=50_000)], 54_000),
    ],
)
def test_a_subagents_timeout_counts_only_its_own_work(events, deadline):
    assert next_deadline(timed(*events), driving=True) == deadline


@pytest.mark.parametrize("restart", [e.DriverStarted(at=50_000), e.Resumed(at=50_000)])
def test_a_restart_moves_the_timeout_of_a_subagents_subagent(restart):
    outer = [asks("c", name="clerk"), *delegates("c", tools=(TIMED,))]
    inner = inside("c", asks("d", name="clerk"), *delegates("d"))
    state = in_turn(*outer, *inner, restart, tools=(CLERK,))
    assert next_deadline(state, driving=True) == 55_000


def test_only_the_driver_times_a_subagent_out():
    state = timed()
    assert (next_deadline(state), overdue(state, 6000)) == (None, [])
    closed = settled(after(state, *overdue(state, 6000, driving=True)))
    assert "timed out after 5 s" in texts(closed.messages)[-1]
