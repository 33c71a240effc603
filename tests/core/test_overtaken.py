"""An effect's outcome is dropped if what it was for has changed while it was under way."""

from decimal import Decimal

import pytest

from support.states import (
    ANSWERED,
    CLERK,
    HELLO,
    PROBLEM,
    after,
    asks,
    delegates,
    in_turn,
    opened,
    queued,
    work,
)
from turnfold.core import Config, ToolSpec, Usage
from turnfold.core.machine.outcomes import to_record
from turnfold.core.values import events as e

GUARDED = ToolSpec("pay", guarded=True)
ASKED_FOR_SUMMARY = [*ANSWERED, e.CompactionRequested(2)]
SUMMARISER = e.ChildStarted("summary", Config(), "Summarise", e.Chunk(2, 0, 9))
SCREENING = in_turn(
    asks("a"), e.CallScreened("a", True), e.CallApproved("a", arguments="{}"), tools=(GUARDED,)
)
GUARDING = opened(HELLO, guards=("input",))
BILLED = asks("b", usage=Usage(9, 1), cost=Decimal(1))


def recorded(state, meanwhile, event):
    [action] = work(state)
    return to_record(action, [event], after(state, *meanwhile))


@pytest.mark.parametrize(
    ("state", "meanwhile"),
    [
        (SCREENING, [e.CallScreened("a", False)]),
        (GUARDING, [e.InputGuarded(e.Guarded(), 3)]),
        (in_turn(*ASKED_FOR_SUMMARY), [e.Reset()]),
        (in_turn(*ASKED_FOR_SUMMARY), [e.Ended()]),
        (in_turn(*ASKED_FOR_SUMMARY, SUMMARISER), [SUMMARISER]),
    ],
)
def test_an_outcome_is_dropped_once_its_subject_has_changed_and_not_before(state, meanwhile):
    assert recorded(state, [queued("Well?")], e.Nudged("x"))
    assert recorded(state, meanwhile, e.Nudged("x")) == []


def test_a_reply_to_a_turn_that_is_over_leaves_its_bill_unless_the_conversation_has_ended():
    over = [e.TurnEnded(1, PROBLEM)]
    bill = e.ReplyDiscarded("assistant", "scripted", Usage(9, 1), Decimal(1))
    assert recorded(in_turn(), over, BILLED) == [bill]
    assert recorded(in_turn(), [*over, e.Ended()], BILLED) == []


def test_a_value_that_a_subagent_sets_is_the_conversations():
    state = in_turn(asks("c", name="clerk"), *delegates("c"), tools=(CLERK,))
    value = e.ValueSet("state", "a", "1")
    assert recorded(state, [], value) == [value]


def test_a_programs_step_is_dropped_if_its_driver_began_on_a_draft_that_lost():
    """An older driver has logged a call meanwhile, which the step has not been matched with."""
    stored = in_turn(e.DriverStarted(), program="workflow")
    [action] = work(after(stored, e.DriverStarted()))
    step = [asks("new", '{"fee":1}')]
    assert to_record(action, step, action.state) == step
    assert to_record(action, step, after(stored, asks("old"), e.DriverStarted())) == []
