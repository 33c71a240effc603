"""Corners of `decide` that a random walk seldom reaches."""

import pytest

from turnfold import ToolCall, ToolResult
from turnfold.core import (
    CallModel,
    CheckAnswer,
    Config,
    Fault,
    ModelSpec,
    Problem,
    Record,
    RunTools,
    StartTurn,
    ToolSpec,
    Usage,
    decide,
    replay,
)
from turnfold.core.machine import intents
from turnfold.core.values import events as e
from turnfold.core.values.messages import from_model, said

HELLO = e.InputQueued(said("user", "Hello"))
ANSWER = e.ModelReplied(said("assistant", "Hi"))
PROBLEM = Problem("model_error", "no")
SCHEMA = '{"type":"object","properties":{"fast":{"default":false}}}'


def state_after(*events, **config):
    opening = [e.Opened(), e.Configured(Config(**config)), HELLO, e.TurnStarted()]
    return replay([*opening, *events]).unwrap()


def asks(id, arguments="{}", name="pay"):
    return e.ModelReplied(from_model((ToolCall(id, name, arguments),)))


def failure_in(command):
    [ended] = command.events
    return ended.problem.kind


@pytest.mark.parametrize(
    ("first", "second", "schema", "is_repeat"),
    [
        ('{"a":1,"b":2}', '{ "b": 2, "a": 1.0 }', SCHEMA, True),
        ('{"a":[5,true]}', '{"a":["5","True"]}', SCHEMA, True),
        ('{"a":"x"}', '{"a":"x","note":null,"fast":false}', SCHEMA, True),
        ('{"a":1}', '{"a":1}', "true", True),
        ('{"a":1}', '{"a":1}', '{"properties":null}', True),
        ('{"a":"x"}', '{"a":"y"}', SCHEMA, False),
        ('{"a":[1,2]}', '{"a":[2,1]}', SCHEMA, False),
        ("{}", '{"fast":true}', SCHEMA, False),
    ],
)
def test_an_uncertain_call_is_not_repeated_however_it_is_spelled(first, second, schema, is_repeat):
    lost = [asks("a", first), e.ToolStarted("a"), e.ToolFinished(ToolResult("a", "?"), "unknown")]
    command = decide(state_after(*lost, asks("b", second), tools=(ToolSpec("pay", "", schema),)))
    if is_repeat:
        assert [event.outcome for event in command.events] == ["not_run"]
    else:
        assert command == RunTools((ToolCall("b", "pay", second),))


def test_an_answer_of_the_wrong_type_is_sent_back_twice():
    wrong = [ANSWER, e.AnswerChecked("no JSON")]
    assert decide(state_after(ANSWER, output_schema="{}")) == CheckAnswer("Hi")
    [nudge] = decide(state_after(*wrong, *wrong, output_schema="{}")).events
    assert isinstance(nudge, e.Nudged) and "no JSON" in nudge.text
    assert failure_in(decide(state_after(*wrong * 3, output_schema="{}"))) == "invalid_output"


def test_a_provider_may_pause_ten_times_in_a_row():
    pause = e.ModelReplied(said("assistant", "Searching"), "paused")
    assert decide(state_after(*[pause] * 10)) == CallModel()
    assert failure_in(decide(state_after(*[pause] * 11))) == "max_iterations"


def test_a_subagents_tokens_count_against_the_budget():
    done = e.ToolFinished(ToolResult("a", "ok"), usage=Usage(90, 10))
    state = state_after(asks("a"), e.ToolStarted("a"), done, max_total_tokens=100)
    assert state.analytics.usage == Usage(90, 10)
    assert failure_in(decide(state)) == "budget_exceeded"


def test_a_summary_asked_for_after_a_failure_does_not_block_the_reopened_turn():
    events = [e.TurnEnded(1, PROBLEM), e.CompactionRequested(1), e.Resumed(reopens=True)]
    assert decide(state_after(*events)) == CallModel()


def test_a_transfer_to_the_active_agent_is_answered_and_not_made():
    tools = (ToolSpec("stay", transfer_to="assistant"),)
    command = decide(state_after(asks("a", name="stay"), tools=tools))
    assert isinstance(command, Record)
    assert [event.type for event in command.events] == ["tool_finished"]


@pytest.mark.parametrize(
    ("ending", "withdrawals"), [(PROBLEM, (e.Withdrawn(0),)), (Problem("cancelled", ""), ())]
)
def test_a_message_is_withdrawn_only_if_its_rejection_ended_the_turn(ending, withdrawals):
    rejected = e.ModelFailed(Fault(PROBLEM, "rejected"))
    state = state_after(rejected, e.TurnEnded(1, ending), HELLO, models=(ModelSpec("a"),) * 2)
    assert decide(state) == StartTurn((*withdrawals, e.TurnStarted()))


def test_nothing_is_introduced_into_another_users_log():
    anns = replay([e.Opened("ann")]).unwrap()
    assert intents.introduce(anns, "bob", None, anns.setup.history_mode).kind == "invalid_input"
