"""What a turn's limits count, and what the analytics add up."""

from decimal import Decimal

import pytest
from attrs import evolve

from support.states import (
    ANSWER,
    CLERK,
    HELLO,
    PAY,
    PROBLEM,
    after,
    asks,
    asks_all,
    backgrounded,
    delegates,
    failure_in,
    in_turn,
    inside,
    opened,
    runs,
    settled,
    texts,
    work,
)
from turnfold.core import Analytics, AwaitTools, CallModel, Fault, ToolSpec, Usage, decide
from turnfold.core.values import events as e
from turnfold.core.values.messages import said

REOPENED = [e.TurnEnded(1, PROBLEM), e.Resumed(reopens=True)]


def step(id):
    """One model call and one tool call, for ten tokens and a dollar."""
    return [asks(id, usage=Usage(9, 1), cost=Decimal(1)), *runs(id)]


@pytest.mark.parametrize("earlier", [[], [*step("x"), *step("y"), *REOPENED]])
@pytest.mark.parametrize(
    ("limit", "kind"),
    [
        ({"max_iterations": 2}, "max_iterations"),
        ({"max_total_tokens": 20}, "budget_exceeded"),
        ({"max_cost": Decimal(2)}, "budget_exceeded"),
        ({"max_tool_calls": 1}, "budget_exceeded"),
    ],
)
def test_a_limit_is_exact_and_starts_again_when_a_turn_is_reopened(earlier, limit, kind):
    state = in_turn(*earlier, step("a")[0], tools=(PAY,), **limit)
    assert [call.id for call in decide(state).calls] == ["a"]
    state = after(state, *runs("a"))
    assert decide(state) == CallModel()
    assert failure_in(decide(after(state, *step("b")))) == kind


def test_a_cost_that_is_unknown_counts_as_over_budget():
    state = in_turn(asks("a", usage=Usage(1, 1)), *runs("a"), max_cost=Decimal(9))
    assert failure_in(decide(state)) == "budget_exceeded"


def test_a_refused_tool_call_counts_as_a_step_and_a_transient_fault_does_not():
    refused, busy = (e.ModelFailed(Fault(PROBLEM, it)) for it in ("mistake", "transient"))
    assert isinstance(decide(in_turn(busy, busy, max_iterations=2)), CallModel)
    told = settled(in_turn(refused, max_iterations=2))
    assert decide(told) == CallModel()
    assert failure_in(decide(after(told, refused))) == "max_iterations"


def test_a_background_subagent_has_a_budget_of_its_own():
    working = [*backgrounded("c", "clerk"), *delegates("c"), *inside("c", *step("a"))]
    state = in_turn(*working, tools=(evolve(CLERK, background=True),), max_total_tokens=20)
    state = after(state, *step("x"))
    assert [action.command for action in work(state)] == [CallModel(), CallModel()]
    spent, parents = work(after(state, *inside("c", *step("b"))))
    assert (failure_in(spent.command), parents.command) == ("budget_exceeded", CallModel())


def test_no_more_calls_run_at_once_than_the_limit():
    state = in_turn(asks_all(a="pay", b="pay", c="pay"), tools=(PAY,), max_parallel_tools=2)
    state = after(state, e.ToolStarted("a"))
    assert [call.id for call in decide(state).calls] == ["b"]
    assert decide(after(state, e.ToolStarted("b"))) == AwaitTools()


def test_a_limit_above_the_lookahead_is_used_in_full():
    reply = asks_all(**{f"c{number}": "pay" for number in range(30)})
    assert len(decide(in_turn(reply, tools=(PAY,), max_parallel_tools=20)).calls) == 20


@pytest.mark.parametrize(("before", "is_seen"), [(15, True), (16, False)])
def test_only_the_front_of_a_huge_reply_is_looked_at_before_any_call_starts(before, is_seen):
    reply = asks_all(**{f"c{number}": "pay" for number in range(before)}, last="unknown")
    assert (len(settled(in_turn(reply, tools=(PAY,))).messages) == 3) == is_seen


def test_an_exclusive_call_holds_back_all_that_follow_it():
    tools = (ToolSpec("write", exclusive=True), PAY)
    command = decide(in_turn(asks_all(a="write", b="pay", c="pay"), tools=tools))
    assert [call.id for call in command.calls] == ["a"]


def test_a_subagents_answer_is_cut_like_any_result_and_carries_its_tokens():
    answer = e.ModelReplied(said("assistant", "x" * 500), usage=Usage(9, 1))
    done = [asks("c", name="clerk"), *delegates("c"), *inside("c", answer, e.TurnEnded(1))]
    [finished] = decide(in_turn(*done, tools=(CLERK,), max_result_chars=100)).events
    assert (len(finished.result.content), finished.usage) == (100, Usage(9, 1))


@pytest.mark.parametrize(("first", "second"), [('{"a":1,"b":2}', '{"b":2, "a":1}'), ("{", "{")])
def test_a_repeat_is_of_the_same_arguments_however_they_are_spelled(first, second):
    def told(second):
        calls = [asks("a", first), *runs("a"), asks("b", second), *runs("b")]
        return "the same call" in texts(settled(in_turn(*calls, max_repeats=2)).messages)[-1]

    assert told(second) and not told("[")


def test_the_average_response_time_is_of_the_turns_that_were_answered():
    answered = [HELLO, e.TurnStarted(at=100), ANSWER, e.TurnEnded(1, at=401)]
    state = opened(*answered)
    assert state.analytics.avg_response_time_ms == 301
    failed = after(state, HELLO, e.TurnStarted(at=500), e.TurnEnded(2, PROBLEM, at=9000))
    assert (failed.analytics.turn_count, failed.analytics.avg_response_time_ms) == (1, 301)
    mended = after(failed, e.Resumed(reopens=True, at=20_000), ANSWER, e.TurnEnded(2, at=20_100))
    assert (mended.analytics.turn_count, mended.analytics.avg_response_time_ms) == (2, 200)


def test_added_messages_are_counted_by_their_role():
    added = [e.MessageAdded(said(role, "Hi")) for role in ("user", "assistant", "user")]
    counts = opened(*added).analytics
    assert (counts.user_message_count, counts.assistant_message_count) == (2, 1)


def test_the_duration_starts_again_at_a_reset():
    assert opened(e.Reset(at=500), e.Paused(at=700)).analytics.duration_ms == 200


def test_the_cost_takes_in_an_import_and_a_reply_that_was_discarded():
    imported = e.Imported((), analytics=Analytics(usage=Usage(9, 1), cost=Decimal(1)))
    discarded = e.ReplyDiscarded("assistant", "scripted", Usage(9, 1), Decimal(2))
    assert opened(imported, discarded).analytics.cost == 3
