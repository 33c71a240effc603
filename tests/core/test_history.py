"""What stays in requests, through withdrawals, resets, imports and forks."""

import pytest
from attrs import evolve

from support.states import (
    ANSWER,
    ANSWERED,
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
    sent,
    settled,
    texts,
)
from turnfold import Image, Message, ToolResult, core
from turnfold.core import CallModel, Config, Fault, Text, ToolSpec, build_request
from turnfold.core.machine import intents
from turnfold.core.machine.waits import overdue
from turnfold.core.values import events as e
from turnfold.core.values.config import CompactionSpec
from turnfold.core.values.messages import said

PAUSE = e.ModelReplied(said("assistant", "Searching"), "paused")


def rejected(turn):
    return [e.ModelFailed(Fault(PROBLEM, "rejected")), e.TurnEnded(turn, PROBLEM)]


def added(text):
    return e.MessageAdded(said("user", text))


def test_results_are_in_call_order_while_others_are_still_open():
    state = in_turn(asks_all(a="pay", b="pay", c="pay"), *runs("b", "B"), *runs("a", "A"))
    assert texts(state.messages)[2:] == ["A", "B"]


def test_the_results_of_one_reply_do_not_come_again_with_the_next():
    steps = [asks_all(a="pay", b="pay"), *runs("a", "A"), *runs("b", "B"), asks("c"), *runs("c")]
    assert sent(in_turn(*steps)) == ["Hello", "", "A", "B", "", "done"]


def test_a_message_that_steers_after_an_answer_gets_an_answer_of_its_own():
    assert core.decide(in_turn(ANSWER, queued("And?", steers=True), e.Steered())) == CallModel()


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


def test_a_withdrawal_never_parts_a_result_from_its_call():
    state = in_turn(asks("a"), *runs("a"), *ANSWERED, e.Withdrawn(1))
    assert [it.role for it in build_request(state).messages] == ["user", "tool_call", "tool_result"]


def test_a_rejection_does_not_withdraw_an_imported_history():
    imported = e.Imported((said("user", "Old"), said("assistant", "Older")))
    state = opened(imported, HELLO, e.TurnStarted(), *rejected(1), queued("Next"))
    assert sent(state) == ["Old", "Older", "Next"]


@pytest.mark.parametrize(
    "meanwhile", [[], [e.Transferred("billing"), e.Configured(Config("billing"))]]
)
def test_a_server_side_turn_left_half_done_is_withdrawn_and_its_question_stays(meanwhile):
    state = in_turn(PAUSE, PAUSE, *meanwhile, e.TurnEnded(1, PROBLEM), queued("Next"))
    assert sent(state) == ["Hello", "Next"]


def test_a_reopened_turn_sends_a_paused_reply_back_as_it_came_and_no_other():
    reopened = [e.TurnEnded(1, PROBLEM), e.Resumed(reopens=True)]
    assert sent(in_turn(PAUSE, *reopened)) == ["Hello", "Searching"]
    assert sent(in_turn(evolve(ANSWER, stop="truncated"), *reopened))[-1].startswith("Continue")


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
