"""What stays in requests, through withdrawals, summaries, resets, imports and forks."""

import pytest
from attrs import evolve

from support.states import (
    ANSWER,
    HELLO,
    PAY,
    PROBLEM,
    after,
    asks,
    asks_all,
    in_turn,
    opened,
    queued,
    runs,
    settled,
    texts,
)
from turnfold import Image, Message, ToolResult, core
from turnfold.core import CallModel, Config, Fault, ModelSpec, Text, ToolSpec, Usage, build_request
from turnfold.core.machine import intents
from turnfold.core.machine.waits import overdue
from turnfold.core.values import events as e
from turnfold.core.values.config import CompactionSpec
from turnfold.core.values.messages import Opaque, said

PAUSE = e.ModelReplied(said("assistant", "Searching"), "paused")
ANSWERED = [ANSWER, e.TurnEnded(1)]


def sent(state):
    return texts(build_request(settled(state)).messages)


def rejected(turn):
    return [e.ModelFailed(Fault(PROBLEM, "rejected")), e.TurnEnded(turn, PROBLEM)]


def added(text):
    return e.MessageAdded(said("user", text))


def test_results_are_in_call_order_while_others_are_still_open():
    state = in_turn(asks_all(a="pay", b="pay", c="pay"), *runs("b", "B"), *runs("a", "A"))
    assert texts(state.messages)[2:] == ["A", "B"]


def test_a_message_added_during_a_call_follows_its_result_at_once():
    state = in_turn(asks("a"), added("Note"), *runs("a"), tools=(PAY,))
    assert texts(state.messages)[2:] == ["done", "Note"]


def test_a_message_added_between_steps_is_in_the_next_request():
    assert texts(build_request(in_turn(added("Note"), e.Steered())).messages) == ["Hello", "Note"]


def test_a_blank_reply_stays_out_of_the_history():
    for blank in (e.ModelReplied(said("assistant", " ")), e.Answered(" ")):
        assert texts(in_turn(blank).messages) == ["Hello"]


# Withdrawals.


def test_a_message_added_after_a_rejection_is_not_withdrawn_with_it():
    assert sent(in_turn(*rejected(1), added("Note"), queued("Next"))) == ["Note", "Next"]


def test_an_added_message_is_withdrawn_only_at_a_second_rejection_in_a_row():
    once = settled(opened(added("Note"), HELLO, e.TurnStarted(), *rejected(1), queued("Two")))
    assert sent(once) == ["Note", "Two"]
    assert sent(after(once, *rejected(2), queued("Three"))) == ["Three"]
    mended = after(once, ANSWER, e.TurnEnded(2), added("Later"), HELLO, e.TurnStarted())
    assert sent(after(mended, *rejected(3), queued("Four")))[-2:] == ["Later", "Four"]


def test_an_added_message_is_withdrawn_at_once_if_nothing_else_can_be_to_blame():
    state = in_turn(*ANSWERED, added("Note"), e.TurnStarted(), *rejected(2), queued("Next"))
    assert sent(state) == ["Hello", "Hi", "Next"]


def test_a_message_of_the_applications_is_spared_like_an_added_one():
    notice = e.InputQueued(Message("user", (Text("Paid"),), source="app"))
    state = opened(notice, HELLO, e.TurnStarted(), *rejected(1), queued("Next"))
    assert ["Paid" in text for text in sent(state)] == [True, False]


def test_a_rejected_result_loses_its_attachments_and_keeps_its_call():
    shown = e.ToolFinished(ToolResult("a", "look", attachments=(Image(b"\x89PNG\r\n\x1a\n"),)))
    state = in_turn(asks("a"), e.ToolStarted("a"), shown, *rejected(1), queued("Next"))
    _, asked, answered, _ = build_request(settled(state)).messages
    assert (asked.tool_calls[0].id, answered.tool_result.attachments) == ("a", ())
    assert "would not take its result" in answered.tool_result.content


def test_a_rejection_does_not_withdraw_an_imported_history():
    imported = e.Imported((said("user", "Old"), said("assistant", "Older")))
    state = opened(imported, HELLO, e.TurnStarted(), *rejected(1), queued("Next"))
    assert sent(state) == ["Old", "Older", "Next"]


@pytest.mark.parametrize("meanwhile", [[], [e.Transferred("billing")]])
def test_a_server_side_turn_left_half_done_is_withdrawn_and_its_question_stays(meanwhile):
    state = in_turn(PAUSE, PAUSE, *meanwhile, e.TurnEnded(1, PROBLEM), queued("Next"))
    assert sent(state) == ["Hello", "Next"]


def test_a_reopened_turn_sends_a_paused_reply_back_as_it_came_and_no_other():
    reopened = [e.TurnEnded(1, PROBLEM), e.Resumed(reopens=True)]
    assert sent(in_turn(PAUSE, *reopened)) == ["Hello", "Searching"]
    assert sent(in_turn(evolve(ANSWER, stop="truncated"), *reopened))[-1].startswith("Continue")


# Summaries.


def test_each_summary_inside_a_turn_keeps_what_that_turn_was_asked_and_nothing_else():
    steps = [it for id in "abc" for it in (asks(id), *runs(id))]
    once = in_turn(e.Nudged("Go on"), *steps, e.Summarized("One", 4))
    twice = after(once, e.Summarized("Two", 6))
    for state in (once, twice):
        first, second, *_ = sent(state)
        assert first == "Hello" and second.endswith(state.timeline.summary)
    steps = [it for id in "de" for it in (asks(id), *runs(id))]
    later = after(twice, *ANSWERED, queued("Next"), e.TurnStarted(), *steps)
    first, second, *_ = sent(after(later, e.Summarized("Three", 12)))
    assert first == "Next" and second.endswith("Three")


def test_a_summary_that_fails_inside_a_turn_is_not_asked_for_again_at_once():
    steps = [it for id in "abc" for it in (asks(id), *runs(id, "x" * 4000))]
    state = in_turn(*steps, compaction=CompactionSpec(2000, 2, within_turn=True))
    assert isinstance(core.decide(state), core.Summarize)
    assert core.decide(after(state, e.SummaryFailed(PROBLEM))) == CallModel()


def test_an_overflow_that_no_summary_mends_ends_the_turn():
    overflow = e.ModelFailed(Fault(PROBLEM, "overflow"))
    state = in_turn(*ANSWERED, HELLO, e.TurnStarted(), overflow, compaction=CompactionSpec(9000, 2))
    assert core.decide(state) == core.Summarize(2)
    failed = after(state, e.SummaryFailed(PROBLEM))
    assert core.decide(failed) == core.Record((e.TurnEnded(2, PROBLEM),))


def test_a_summary_asked_for_after_a_failure_is_kept_if_it_spares_the_reopened_turn():
    failed = [HELLO, e.TurnStarted(), e.TurnEnded(2, PROBLEM), e.CompactionRequested(2), e.Paused()]
    assert core.decide(in_turn(*ANSWERED, *failed, e.Resumed(reopens=True))) == core.Summarize(2)


def test_the_estimate_follows_the_providers_own_count():
    counted = in_turn(evolve(ANSWER, usage=Usage(900, 100)))
    assert counted.history.tokens == 1000
    assert in_turn(evolve(ANSWER, usage=Usage(900, 100), context_tokens=400)).history.tokens == 500
    assert 0 < in_turn(ANSWER).history.tokens < 10


def test_distilling_that_failed_covers_the_same_messages_next_time():
    state = in_turn(*ANSWERED, e.Distilled(2, problem=PROBLEM), distill_every=1)
    assert core.decide(state) == core.AwaitUser()
    state = after(state, HELLO, e.TurnStarted(), ANSWER, e.TurnEnded(2))
    assert core.decide(state) == core.Distill(0, 4)


# Signed thinking.

THOUGHT = Message("assistant", (Opaque("scripted", "{}", bound=True), Text("Hi")))


def keeps_thinking(state):
    return THOUGHT in list(build_request(state).messages)


@pytest.mark.parametrize(
    ("change", "is_kept"),
    [
        ({"max_iterations": 3}, True),
        ({"instructions": "New"}, False),
        ({"tools": (PAY,)}, False),
        ({"output_schema": "{}"}, False),
        ({"models": (ModelSpec("other"),)}, False),
    ],
)
def test_a_deploy_drops_signed_thinking_only_if_it_changes_what_was_sent(change, is_kept):
    state = in_turn(e.ModelReplied(THOUGHT), e.TurnEnded(1), e.Configured(Config(**change)))
    assert keeps_thinking(state) == is_kept


@pytest.mark.parametrize(("is_shared", "json"), [(True, "1"), (True, "2"), (False, "2")])
def test_a_value_drops_signed_thinking_only_if_the_model_sees_it_change(is_shared, json):
    values = [
        e.ValueSet("state", "a", "1"),
        e.ModelReplied(THOUGHT),
        e.ValueSet("state", "a", json),
    ]
    assert keeps_thinking(in_turn(*values, share_state=is_shared)) == (json == "1" or not is_shared)


@pytest.mark.parametrize(("basis", "is_kept"), [(4, False), (5, True)])
def test_thinking_is_dropped_if_the_prefix_changed_while_the_model_thought(basis, is_kept):
    state = in_turn(e.ValueSet("state", "a", "1"), e.ModelReplied(THOUGHT, basis=basis))
    assert keeps_thinking(state) == is_kept


@pytest.mark.parametrize("same_prefix", [True, False])
def test_imported_thinking_is_sent_only_under_the_prefix_that_it_was_signed_for(same_prefix):
    imported = e.Imported((HELLO.message, THOUGHT), same_prefix=same_prefix)
    assert keeps_thinking(opened(imported)) == same_prefix


# Resets, imports and forks.


def test_a_reset_forgets_the_tools_that_were_found():
    state = opened(e.ToolsFound(("pay",)), tools=(ToolSpec("pay", searchable=True),))
    assert "pay" in [tool.name for tool in build_request(state).tools]
    assert (
        build_request(after(state, e.Reset())).tools
        == build_request(opened(tools=state.config.tools)).tools
    )


def test_an_import_loses_no_message_that_is_queued_or_scheduled():
    state = opened(HELLO, e.InputScheduled(said("user", "Later"), 9), e.Imported(()))
    assert sent(after(state, *overdue(state, 9))) == ["Hello", "Later"]


def test_an_imported_calls_id_is_taken():
    imported = e.Imported(tuple(in_turn(asks("a"), *runs("a")).messages))
    state = opened(imported, e.TurnStarted())
    reply = core.record_reply(state, core.Response(asks("a").message))
    assert reply.message.tool_calls[0].id != "a"


@pytest.mark.parametrize(("keep_recent", "upto"), [(1, 5), (2, 2), (4, 2)])
def test_an_imported_history_is_cut_where_its_turns_began(keep_recent, upto):
    roles = ["user", "assistant", "user", "user", "assistant", "user"]
    imported = e.Imported(tuple(said(role, "x" * 400) for role in roles))
    state = opened(imported, compaction=CompactionSpec(9000, keep_recent))
    assert intents.compact(state) == [e.CompactionRequested(upto)]


def test_a_fork_has_its_own_keys_and_none_of_its_parents_pending_work():
    taken = opened(queued("Hello", key="k"), e.TurnStarted(), asks("a"), *runs("a"), *ANSWERED)
    fork = after(taken, e.CompactionRequested(4), e.Paused(), e.Forked("parent"))
    assert core.decide(fork) == core.AwaitUser()
    resent = settled(after(fork, *core.send(fork, "Hello", key="k").unwrap()))
    assert core.decide(resent) == CallModel()
    assert "taken" in core.reduce(resent, asks("a")).failure().reason
