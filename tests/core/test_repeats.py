"""The loop never repeats a side effect on its own: across crashes, subagents and the background."""

import pytest
from attrs import evolve

from support.states import (
    ANSWER,
    CLERK,
    HELLO,
    PAY,
    after,
    asks,
    asks_all,
    backgrounded,
    delegates,
    in_turn,
    inside,
    opened,
    queued,
    runs,
    sent,
    settled,
    work,
)
from turnfold import ToolCall, core
from turnfold.core import Config, RunTools, ScreenCall, ToolSpec, decide
from turnfold.core.values import events as e
from turnfold.core.values.messages import from_model

CRASH = e.DriverStarted()
NOT_REPEATED = "the same call has its outcome unknown"


def last_sent(state):
    return sent(state)[-1]


def test_a_repeatable_call_is_started_three_times_in_all():
    state = in_turn(asks("a"), tools=(ToolSpec("pay", repeatable=True),))
    for _ in range(3):
        assert isinstance(decide(state), RunTools)
        state = after(state, e.ToolStarted("a"), CRASH)
    assert "outcome unknown" in last_sent(state)


def test_a_call_that_a_crash_cut_off_can_still_be_resolved():
    state = in_turn(asks("a"), e.ToolStarted("a"), CRASH, tools=(PAY,))
    assert last_sent(after(state, *core.resolve(state, "a", "paid").unwrap())) == "paid"


def test_a_subagents_running_call_is_lost_in_a_crash_too():
    paying = inside("c", asks("a"), e.ToolStarted("a"))
    state = in_turn(asks("c", name="clerk"), *delegates("c"), *paying, CRASH, tools=(CLERK,))
    [action] = work(state)
    assert (action.path, action.command.events[0].outcome) == (("call:c",), "unknown")


def edited_beside_a_crash(**options):
    """An approver makes the first call the same as the second, which a crash has cut off."""
    calls = ToolCall("a", "pay", {"sum": 500}), ToolCall("b", "pay", {"sum": 5})
    screened = [e.ModelReplied(from_model(calls)), *(e.CallScreened(it, it == "a") for it in "ab")]
    edit = e.CallApproved("a", arguments='{"sum":5}')
    pay = ToolSpec("pay", guarded=True, **options)
    return in_turn(*screened, e.ToolStarted("b"), CRASH, edit, tools=(pay,))


def test_an_edited_call_does_not_repeat_a_later_one_that_a_crash_cut_off():
    checked = after(settled(edited_beside_a_crash()), e.CallScreened("a", False))
    [asked_again] = settled(checked).pending_approvals
    assert asked_again.id != "a" and "outcome unknown" in asked_again.warning


def test_an_edited_call_goes_on_if_the_one_that_was_cut_off_is_repeatable():
    command = decide(edited_beside_a_crash(repeatable=True))
    assert command == ScreenCall(ToolCall("a", "pay", '{"sum":5}'))


def test_what_a_crash_cut_off_is_recorded_before_any_other_call_starts():
    lost = [*backgrounded("a"), e.ToolStarted("a"), CRASH]
    state = in_turn(*lost, asks("b", name="look"), tools=(PAY, ToolSpec("look")))
    assert [type(action.command) for action in work(state)] == [core.Record, RunTools]


def test_a_steering_message_does_not_let_an_uncertain_call_be_made_again():
    lost, steered = runs("a", outcome="unknown"), [queued("Well?", steers=True), e.Steered()]
    assert NOT_REPEATED in last_sent(in_turn(asks("a"), *lost, *steered, asks("b"), tools=(PAY,)))


@pytest.mark.parametrize(("outcome", "runs_again"), [("unknown", False), ("ran", True)])
def test_the_turn_that_hears_of_a_background_call_takes_over_its_outcome(outcome, runs_again):
    ended = [*backgrounded("a"), ANSWER, e.TurnEnded(1), *runs("a", outcome=outcome)]
    told = settled(in_turn(*ended, tools=(PAY,)))
    assert isinstance(decide(after(told, asks("b"))), RunTools) == runs_again
    next_turn = settled(after(told, ANSWER, e.TurnEnded(2), queued("Try again")))
    assert isinstance(decide(after(next_turn, asks("b"))), RunTools)


def test_a_background_subagent_does_not_repeat_what_an_ended_turn_left_uncertain():
    working = [*backgrounded("c", "clerk"), *delegates("c")]
    lost = [asks("a"), *runs("a", outcome="unknown"), ANSWER, e.TurnEnded(1)]
    tools = (PAY, evolve(CLERK, background=True))
    [action] = work(in_turn(*working, *lost, *inside("c", asks("b")), tools=tools))
    assert NOT_REPEATED in action.command.events[0].result.content


def test_each_call_has_an_idempotency_key_of_its_own():
    state = in_turn(evolve(asks_all(a="pay", b="pay"), id="e5"), tools=(PAY,))
    assert [state.call(id).key for id in "ab"] == ["e5-1", "e5-2"]
    for id, reply in (("c", "e6"), ("d", "e7")):  # each child's first call is its number 1
        asked = [asks(id, name="clerk"), *delegates(id)]
        state = in_turn(*asked, e.ChildStep(f"call:{id}", asks("x"), id=reply), tools=(CLERK,))
        assert work(state)[0].call.key == f"{reply}-1"


def test_a_deferred_call_is_never_said_not_to_have_run_because_its_tool_has_gone():
    deferred = [asks("a"), e.ToolStarted("a"), e.CallDeferred("a"), e.Configured(Config())]
    assert decide(in_turn(*deferred, tools=(PAY,))) == core.AwaitResults((ToolCall("a", "pay"),))


def test_a_turn_that_carries_on_a_history_does_not_repeat_its_uncertain_calls():
    state = opened(HELLO, e.TurnStarted((ToolCall("a", "pay"),)), asks("b"), tools=(PAY,))
    assert NOT_REPEATED in last_sent(state)
