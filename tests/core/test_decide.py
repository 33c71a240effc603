"""Corners of `decide` that a random walk seldom reaches."""

import pytest

from support.states import (
    ANSWER,
    CLERK,
    HELLO,
    PAY,
    PROBLEM,
    after,
    asks,
    backgrounded,
    delegates,
    failure_in,
    in_turn,
    inside,
    runs,
    settled,
    texts,
)
from turnfold import ToolCall, ToolResult
from turnfold.core import (
    AwaitApproval,
    CallModel,
    CheckAnswer,
    Config,
    Fault,
    ModelSpec,
    Problem,
    Record,
    RunTools,
    StartTurn,
    Stop,
    ToolSpec,
    Usage,
    build_request,
    decide,
    replay,
)
from turnfold.core.machine import intents
from turnfold.core.values import events as e
from turnfold.core.values.commands import ScreenCall
from turnfold.core.values.messages import said

SCHEMA = '{"type":"object","properties":{"fast":{"default":false}}}'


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
        ('{"a":"null"}', '{"a":"NULL"}', SCHEMA, False),
    ],
)
def test_an_uncertain_call_is_not_repeated_however_it_is_spelled(first, second, schema, is_repeat):
    lost = [asks("a", first), e.ToolStarted("a"), e.ToolFinished(ToolResult("a", "?"), "unknown")]
    command = decide(in_turn(*lost, asks("b", second), tools=(ToolSpec("pay", "", schema),)))
    if is_repeat:
        assert [event.outcome for event in command.events] == ["not_run"]
    else:  # its tool has the last word
        assert command == ScreenCall(ToolCall("b", "pay", second))
        state = in_turn(*lost, asks("b", second), tools=(ToolSpec("pay", "", schema),))
        assert isinstance(decide(after(state, e.CallScreened("b", False))), RunTools)
        [refused] = decide(after(state, e.CallScreened("b", False, repeats=("a",)))).events
        assert refused.outcome == "not_run"


def test_an_answer_of_the_wrong_type_is_sent_back_twice():
    wrong = [ANSWER, e.AnswerChecked("no JSON")]
    assert decide(in_turn(ANSWER, output_schema="{}")) == CheckAnswer("Hi")
    [nudge] = decide(in_turn(*wrong, *wrong, output_schema="{}")).events
    assert isinstance(nudge, e.Nudged) and "no JSON" in nudge.text
    assert failure_in(decide(in_turn(*wrong * 3, output_schema="{}"))) == "invalid_output"


def test_a_provider_may_pause_ten_times_in_a_row():
    pause = e.ModelReplied(said("assistant", "Searching"), "paused")
    assert decide(in_turn(*[pause] * 10)) == CallModel()
    assert failure_in(decide(in_turn(*[pause] * 11))) == "max_iterations"


def test_a_subagents_tokens_count_against_the_budget():
    done = e.ToolFinished(ToolResult("a", "ok"), usage=Usage(90, 10))
    state = in_turn(asks("a"), e.ToolStarted("a"), done, max_total_tokens=100)
    assert state.analytics.usage == Usage(90, 10)
    assert failure_in(decide(state)) == "budget_exceeded"


def test_a_summary_asked_for_after_a_failure_does_not_block_the_reopened_turn():
    events = [e.TurnEnded(1, PROBLEM), e.CompactionRequested(1), e.Resumed(reopens=True)]
    assert decide(in_turn(*events)) == CallModel()


def test_a_transfer_to_the_active_agent_is_answered_and_not_made():
    tools = (ToolSpec("stay", transfer_to="assistant"),)
    command = decide(in_turn(asks("a", name="stay"), tools=tools))
    assert isinstance(command, Record)
    assert [event.type for event in command.events] == ["tool_finished"]


@pytest.mark.parametrize(
    ("ending", "withdrawals"), [(PROBLEM, (e.Withdrawn(0),)), (Problem("cancelled", ""), ())]
)
def test_a_message_is_withdrawn_only_if_its_rejection_ended_the_turn(ending, withdrawals):
    rejected = e.ModelFailed(Fault(PROBLEM, "rejected"))
    state = in_turn(rejected, e.TurnEnded(1, ending), HELLO, models=(ModelSpec("a"),) * 2)
    assert decide(state) == StartTurn((*withdrawals, e.TurnStarted()))


def test_nothing_is_introduced_into_another_users_log():
    anns = replay([e.Opened("ann")]).unwrap()
    assert intents.introduce(anns, "bob", None, anns.setup.history_mode).kind == "invalid_input"


def test_another_users_failure_carries_nothing_of_the_history():
    anns = replay([e.Opened("ann"), HELLO, e.TurnStarted()]).unwrap()
    assert texts(intents.visible_history(anns, "ann")) == ["Hello"]
    assert intents.visible_history(anns, "bob") == ()


def test_a_stop_says_why():
    assert decide(in_turn(ANSWER, e.TurnEnded(1), e.Ended())) == Stop("ended")
    assert decide(in_turn(ANSWER, e.TurnEnded(1), e.Paused())) == Stop("paused")
    assert decide(in_turn(asks("a"), e.Paused(), tools=(PAY,))) == Stop("paused")


def test_a_pause_holds_back_a_background_call():
    state = in_turn(*backgrounded("a"), ANSWER, e.TurnEnded(1), tools=(PAY,))
    assert isinstance(decide(state), RunTools)
    assert decide(after(state, e.Paused())) == Stop("paused")


def test_a_turn_comes_before_the_background():
    assert decide(in_turn(*backgrounded("a"), tools=(PAY,))) == CallModel()


@pytest.mark.parametrize("needs_approval", [True, False])
def test_the_model_is_told_whether_a_background_call_awaits_approval(needs_approval):
    tools = (ToolSpec("pay", background=True),)
    state = settled(in_turn(asks("a"), e.CallScreened("a", needs_approval), tools=tools))
    assert ("awaits a person's approval" in texts(state.messages)[-1]) == needs_approval


def test_an_approval_inside_a_subagent_is_what_the_turn_awaits():
    waiting = inside("c", asks("a"), e.CallScreened("a", True))
    state = in_turn(asks("c", name="clerk"), *delegates("c"), *waiting, tools=(CLERK,))
    assert decide(state) == AwaitApproval((ToolCall("a", "pay"),))


def test_a_transfer_leaves_a_note_and_open_calls_finish_under_the_agent_that_made_them():
    assert in_turn(e.Transferred("billing")).messages[-1].role == "transfer"
    deployed = e.Configured(Config(instructions="New", tools=(PAY,)))
    assert isinstance(decide(in_turn(asks("a"), e.Transferred("billing"), deployed)), RunTools)


def test_other_models_start_afresh_after_a_fault():
    failures = [e.ModelFailed(Fault(PROBLEM, "transient"))] * 3
    state = in_turn(*failures, e.Configured(Config(models=(ModelSpec("other"),))))
    assert decide(state) == CallModel()
    assert decide(after(state, failures[0])) == CallModel(0, 500)


def test_a_turn_stays_with_the_model_that_it_fell_back_to():
    state = in_turn(asks("a", model=1), *runs("a"), models=(ModelSpec("a"), ModelSpec("b")))
    assert decide(state) == CallModel(1)


def test_only_pauses_in_a_row_count():
    pauses = [e.ModelReplied(said("assistant", "Searching"), "paused")] * 10
    assert decide(in_turn(*pauses, asks("a"), *runs("a"), *pauses)) == CallModel()


def test_a_call_written_as_bare_json_is_sent_back_unless_json_is_wanted():
    written = e.ModelReplied(said("assistant", '{"name": "pay", "arguments": {}}'))
    [nudge] = decide(in_turn(e.Nudged("Go on"), written, tools=(PAY,))).events
    assert "wrote a tool call as text" in nudge.text
    assert isinstance(decide(in_turn(written, tools=(PAY,), output_schema="{}")), CheckAnswer)


def test_instructions_stay_when_only_the_enabled_tools_change():
    state = in_turn(e.Prepared("Be brief"), e.Prepared(None, ("pay",)), tools=(PAY,))
    assert (build_request(state).system, build_request(state).tools) == ("Be brief", ())


def test_the_last_turn_closes_what_is_left_in_the_background():
    running = [*backgrounded("a"), e.ToolStarted("a"), ANSWER, e.TurnEnded(1)]
    closed, ended = decide(in_turn(*running, tools=(PAY,), max_turns=1)).events
    assert (closed.outcome, ended) == ("unknown", e.Ended())
