"""Whose work an action is, and which reply a verdict leads to, across subagents and groups."""

from attrs import evolve

from support.groups import group_of, speaker
from support.states import (
    ANSWER,
    CLERK,
    PAY,
    after,
    asks,
    backgrounded,
    delegates,
    in_turn,
    inside,
    runs,
    work,
)
from turnfold import core
from turnfold.core.groups.events import GroupStep
from turnfold.core.machine.decider import is_background_subagents
from turnfold.core.values import events as e
from turnfold.core.views.replies import reply_to_call

TOOLS = (PAY, evolve(CLERK, background=True))
WORKING = [*backgrounded("c", "clerk"), *delegates("c")]


def test_a_driver_that_stops_finishes_only_the_work_of_subagents_in_the_background():
    state = in_turn(
        *WORKING, *backgrounded("a"), asks("d", name="clerk"), *delegates("d"), tools=(PAY, CLERK)
    )
    finished = {it.path: is_background_subagents(it, state) for it in work(state)}
    assert finished == {(): False, ("call:c",): True, ("call:d",): False}


def test_an_approval_inside_a_background_subagent_waits_for_that_subagent():
    waiting = inside("c", asks("a"), e.CallScreened("a", True))
    state = in_turn(*WORKING, *waiting, ANSWER, e.TurnEnded(1), tools=TOOLS)
    assert reply_to_call(after(state, *core.approve(state, "a").unwrap()), "a") is None


def test_a_result_for_a_background_call_that_has_ended_is_a_conflict():
    state = in_turn(*backgrounded("a"), *runs("a"), tools=TOOLS)
    assert core.resolve(state, "a", "late").failure().kind == "conflict"


def test_an_old_driver_cannot_write_into_a_groups_speech():
    group = group_of(speaker("Ann", "Hi."))
    group.converse("Ann", "Go.").unwrap()
    log = list(group.events())
    assert core.replay([*log, GroupStep(e.Paused())]).unwrap()
    for stale in (GroupStep(e.Paused(), epoch=99), GroupStep(e.Paused(epoch=99))):
        assert "a newer driver" in core.replay([*log, stale]).failure().reason


def test_an_agent_that_is_transferred_to_is_asked_for_its_own_instructions():
    prepared = in_turn(e.Prepared("Desk."))
    assert prepared.turn.step.is_prepared
    assert not after(prepared, e.Transferred("billing")).turn.step.is_prepared
