"""Where its fault says so, a provider's outage is a wait in the log."""

from attrs import evolve

from support.states import (
    ANSWER,
    CLERK,
    HELLO,
    PROBLEM,
    after,
    asks,
    delegates,
    inside,
    opened,
    settled,
    work,
)
from turnfold import core
from turnfold.core import CallModel, Config, Fault, ModelSpec, decide
from turnfold.core.machine import intents, outcomes, waits
from turnfold.core.values import events as e
from turnfold.core.values.commands import AwaitRetry
from turnfold.core.values.config import SubagentSpec
from turnfold.core.views.replies import reply_to_input
from turnfold.core.views.status import status_of

HOUR = 3_600_000
DOWN = Fault(PROBLEM, "transient")
TWO_MODELS = (ModelSpec("first"), ModelSpec("second"))


def in_a_turn(*events, **config):
    return opened(HELLO, e.DriverStarted(), e.TurnStarted(), *events, max_retries=0, **config)


def failure(fault=DOWN, *, retry_for=HOUR, path=(), **fields):
    may_wait = outcomes.may_be_waited_out(fault, path)
    return e.ModelFailed(fault, retry_for_ms=retry_for if may_wait else 0, **fields)


def fails(state, fault=DOWN, at=0, **fields):
    failed = after(state, failure(fault, at=at, **fields))
    command = decide(failed)
    return after(failed, *(evolve(it, at=at) for it in getattr(command, "events", ())))


def test_the_waits_double_up_to_a_minute_and_the_turn_fails_only_after_the_hour():
    state, now, gaps = in_a_turn(max_iterations=1), 0, []
    while (state := fails(state, at=now)).turn is not None:
        due_at = decide(state).due_at
        assert status_of(state)[:3] == ("waiting", False, due_at)
        assert reply_to_input(state, 3) is None
        assert waits.overdue(state, due_at - 1) == []
        state = after(state, *waits.overdue(state, due_at))
        assert decide(state) == CallModel(0)
        gaps.append(due_at - now)
        now = due_at
    assert gaps[:7] == [2000, 4000, 8000, 16_000, 32_000, 60_000, 60_000]
    assert (now, reply_to_input(state, 3)) == (HOUR, PROBLEM)


def test_jitter_shortens_a_wait_and_retry_after_lengthens_it():
    assert decide(fails(in_a_turn(), jitter=1.0)) == AwaitRetry(1500)
    assert decide(fails(in_a_turn(), evolve(DOWN, retry_after_ms=300_000))) == AwaitRetry(300_000)


def test_it_waits_if_any_model_may_come_back_and_starts_again_from_the_first():
    state = fails(in_a_turn(models=TWO_MODELS), evolve(DOWN, retry_after_ms=HOUR))
    state = fails(state, Fault(PROBLEM), model=1)
    assert decide(state) == AwaitRetry(60_000)
    state = after(state, e.RetryDue())
    assert decide(state) == CallModel(0)
    assert fails(fails(state, Fault(PROBLEM)), Fault(PROBLEM), model=1).turn is None


def test_a_caller_that_drives_gets_the_failure():
    assert reply_to_input(fails(in_a_turn(), retry_for=0), 3) == PROBLEM


def test_a_message_or_resume_tries_at_once_and_a_cancel_ends_it():
    state = fails(in_a_turn())
    for events in (core.send(state, "Hello?").unwrap(), intents.resume(state)):
        assert decide(after(state, *events)) == CallModel(0)
    assert status_of(after(state, *core.cancel(state).unwrap()))[:3] == ("idle", False, None)


def test_a_subagent_waits_it_out_on_a_stopped_clock():
    hasty = evolve(CLERK, subagent=SubagentSpec(timeout_ms=1000))
    failures = [failure(at=at) for at in (900, 5000, 9000)]
    state = in_a_turn(
        asks("c", name="clerk"), *delegates("c"), *inside("c", *failures), tools=(hasty,)
    )
    [postponing] = work(state)
    state = after(state, *inside("c", *postponing.command.events))
    assert (decide(state), work(state)) == (AwaitRetry(11_000), [])
    assert reply_to_input(state, 3) is None
    assert (
        waits.overdue(state, HOUR, driving=True)
        == intents.resume(state)
        == inside("c", e.RetryDue())
    )
    state = after(state, *inside("c", e.RetryDue(at=HOUR), evolve(asks("a"), at=HOUR + 10)))
    assert waits.next_deadline(state, driving=True) == HOUR + 1010


def job_fails(name, *before):
    started = e.ChildStarted(name, Config(max_retries=0), "Read this.", e.Chunk(2, 0, 100))
    answered = [ANSWER, e.TurnEnded(1), *before]
    state = in_a_turn(*answered, started, e.ChildStep(name, failure(path=(name,))), distill_every=1)
    [action] = work(state)
    return after(state, *(e.ChildStep(name, it) for it in action.command.events))


def test_a_summary_waits_it_out_and_the_distiller_holds_nobody_up():
    summarising = job_fails(e.SUMMARY, e.CompactionRequested(2))
    assert status_of(summarising)[:3] == ("waiting", False, 2000)
    assert waits.overdue(summarising, 2000) == [e.ChildStep(e.SUMMARY, e.RetryDue())]
    [gives_up] = work(job_fails(e.DISTILLER))
    assert decide(settled(after(gives_up.state, *gives_up.command.events))) == core.AwaitUser()
