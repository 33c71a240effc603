"""The rules for late guards, screening, deadlines and searches, at their edges."""

import pytest
from attrs import evolve

from support.states import (
    ANSWERED,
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
    runs,
    sent,
    settled,
    texts,
    work,
)
from turnfold import ToolResult, core
from turnfold.core import ToolSpec, decide, reduce
from turnfold.core.log import snapshots
from turnfold.core.machine import intents, outcomes, waits
from turnfold.core.values import events as e
from turnfold.core.values.commands import LoadHistory
from turnfold.core.values.config import SubagentSpec
from turnfold.core.values.frozen import copy_with
from turnfold.core.values.messages import from_tool, said

BLOCKED, REPLACED = e.Guarded("blocked", "no"), e.Guarded("replaced")
GUARDED = ToolSpec("pay", guarded=True)
HISTORY = (said("user", "4242"), asks("a").message, from_tool(ToolResult("a", "paid")))


@pytest.mark.parametrize(
    ("verdict", "reason"),
    [
        (e.InputGuarded(REPLACED, 3, said("assistant", "****")), "only what a message says"),
        (e.InputGuarded(BLOCKED, 3, index=1), "calls and results stay"),
        (e.InputGuarded(BLOCKED, 3, index=3), "is waiting for the guards"),
    ],
)
def test_a_verdict_cannot_break_the_history(verdict, reason):
    assert reason in reduce(opened(e.Imported(HISTORY)), verdict).failure().reason


def test_a_withdrawn_message_is_reworded_and_stays_out_of_requests():
    verdict = e.InputGuarded(REPLACED, 3, said("user", "****"))
    state = opened(e.Imported(HISTORY, withdrawn=(0,)), verdict, HELLO)
    assert texts(state.messages)[0] == "****"
    assert sent(state) == ["", "paid", "Hello"]


def test_an_added_message_with_a_key_is_added_once():
    added = e.MessageAdded(said("assistant", "Hi"), key="k")
    assert intents.add_message(opened(added), added) == []


def test_an_approved_call_does_not_run_once_its_tool_is_no_longer_enabled():
    approved = [asks("a"), e.CallScreened("a", True), e.CallApproved("a"), e.DriverStarted()]
    state = in_turn(*approved, tools=(GUARDED,))
    [action] = work(state)
    found = outcomes.Screening(action.call.request, is_enabled=False)
    assert "no longer enabled" in outcomes.of_screening(action, state, found).result.content


def test_a_subagent_does_not_start_if_its_call_became_uncertain_while_its_prompt_was_made():
    state = in_turn(asks_all(a="clerk", b="clerk"), *delegates("a"), tools=(CLERK,))
    starting = next(action for action in work(state) if not action.path)
    lost = [*inside("a", e.TurnEnded(1, core.Problem("x", "y"))), runs("a", outcome="unknown")[1]]
    assert not outcomes.is_overtaken(starting, state)
    assert outcomes.is_overtaken(starting, after(state, *lost))


def test_a_pause_holds_back_the_screening_that_a_new_tool_calls_for():
    changed = e.Configured(core.Config(tools=(evolve(GUARDED, schema="{}"),)))
    shown = [asks("a"), e.CallScreened("a", True, checked="{}"), changed]
    assert decide(in_turn(*shown, e.Paused(), tools=(GUARDED,))) == core.Stop("paused")


def test_a_subagents_waiting_calls_are_listed_with_its_parents():
    asked = inside("c", asks("a"), e.CallScreened("a", True))
    state = in_turn(asks("c", name="clerk"), *delegates("c"), *asked, tools=(CLERK,))
    assert [call.request.id for call in state.waiting_calls()] == ["a"]


def test_deadlines_that_fall_together_are_settled_one_by_one():
    timer = e.InputScheduled(said("user", "Later"), 5)
    state = in_turn(timer, asks("a"), e.ToolStarted("a"), e.CallDeferred("a", 5), tools=(PAY,))
    fired, expired = waits._due(state, 5, times_out=True)
    assert (waits.overdue(state, 5), waits.overdue(after(state, *fired), 5)) == (fired, expired)


def test_a_notice_that_outlives_its_call_is_still_taken():
    ended = [*backgrounded("a"), *ANSWERED, *runs("a")]
    state = in_turn(*ended, e.InputQueued(said("user", "It ended."), call_id="a"), tools=(PAY,))
    state = copy_with(state, background=state.background.without("a"))
    assert sent(state)[-1] == "It ended."


def test_distilling_that_is_turned_on_after_a_snapshot_asks_for_the_history():
    state = snapshots.trimmed(in_turn(*ANSWERED, e.Summarized("They met.", 2)))
    assert decide(after(state, e.Configured(core.Config(distill_every=1)))) == LoadHistory()


@pytest.mark.parametrize("query", ["get_order refund_order", "use get_order, then refund_order"])
def test_a_search_that_names_two_tools_finds_both(query):
    names = ["get_order", "refund_order", "weather"]
    tools = tuple(
        ToolSpec(name, "Refund, refund." * ("refund" in name), searchable=True) for name in names
    )
    state = settled(in_turn(asks("a", {"query": query}, "search_tools"), tools=tools))
    assert state.setup.found_tools == ("get_order", "refund_order")


def test_a_subagent_that_may_not_ask_is_denied_beside_a_call_that_waits_for_its_result():
    waiting = [e.ToolStarted("a"), e.CallDeferred("a"), e.CallScreened("b", True)]
    state = in_turn(
        asks("c", name="clerk"),
        *delegates("c"),
        *inside("c", asks_all(a="pay", b="pay"), *waiting),
        tools=(evolve(CLERK, subagent=SubagentSpec(asks=False)),),
    )
    [action] = work(state)
    assert [(it.type, it.call_id) for it in action.command.events] == [("call_denied", "b")]
