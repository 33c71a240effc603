import pytest

from support.agents import add, echo, refund_tool, results, said
from turnfold import Agent, Conversation
from turnfold.core import needs_user_input, replay
from turnfold.testing import ScriptedModel, call

REFUND = call("refund", order="7")


@pytest.fixture
def ledger():
    return []


def support(ledger, script, needs_approval=True, **options):
    tools = [add, refund_tool(ledger, needs_approval=needs_approval)]
    return Conversation(Agent(ScriptedModel(script), tools=tools), **options)


def test_an_approval_survives_a_restart_and_is_spent_once(ledger, store_location):
    where = {"id": "c", "store": store_location}
    with support(ledger, [[REFUND, call("add", a=1, b=2)]], **where) as chat:
        reply = chat.send_message("refund 7").unwrap()
    assert (reply.status, ledger) == ("awaiting_approval", [])
    assert not needs_user_input(replay(chat.events()).unwrap())

    with support(ledger, ["Refunded."], **where) as chat:
        (pending,) = chat.pending_approvals()
        assert results(chat.get_messages())[0].content == "3"  # the other call did not wait
        assert chat.approve(pending.id).unwrap().content == "Refunded."
        assert chat.approve(pending.id).unwrap().content == "Refunded."
        assert chat.deny(pending.id).failure().kind == "conflict"
        assert chat.approve("other").failure().kind == "invalid_input"
    assert ledger == ["7"]


def test_a_denial_reaches_the_model_with_its_reason(ledger):
    chat = support(ledger, [REFUND, lambda request: request.messages[-1].tool_result.content])
    pending = chat.send_message("refund 7").unwrap().pending[0]
    assert "too old" in chat.deny(pending.id, "too old").unwrap().content
    assert chat.approve(pending.id).failure().kind == "conflict"
    assert ledger == []


def test_calls_are_judged_one_by_one(ledger):
    chat = support(ledger, [[REFUND, call("refund", order="8")], "ok"])
    first, second = chat.send_message("both").unwrap().pending
    assert chat.approve(second.id).unwrap().pending == (first,)
    assert chat.deny(first.id).unwrap().status == "done"
    assert ledger == ["8"]


def test_a_predicate_is_asked_once_and_never_about_invalid_arguments(ledger):
    asked = []

    def is_large(call):
        asked.append(call.arguments["amount"])
        return call.arguments["amount"] > 100

    calls = [call("refund", order=str(it), amount=it) for it in (5, "lots", 500)]
    chat = support(ledger, [calls, "ok"], needs_approval=is_large)
    (pending,) = chat.send_message("go").unwrap().pending
    chat.approve(pending.id).unwrap()
    assert (asked, ledger) == ([5, 500], ["5", "500"])


def test_a_message_during_an_approval_is_kept_and_answered_after_the_turn(ledger):
    replies = []
    chat = support(ledger, [REFUND, "Refunded.", echo], on_message=replies.append)
    pending = chat.send_message("refund 7").unwrap().pending
    assert chat.send_message("hello?", key="k").unwrap().pending == pending
    assert chat.approve(pending[0].id).unwrap().content == "Refunded."
    assert [each.content for each in replies] == ["", "Refunded.", "hello?"]
    assert chat.send_message("hello?", key="k").unwrap().content == "hello?"


def test_a_cancel_voids_approvals_and_keeps_the_inbox(ledger):
    chat = support(ledger, [REFUND, echo])
    pending = chat.send_message("refund 7").unwrap().pending[0]
    chat.submit("kept")
    assert chat.cancel(turn=9).unwrap() is False
    assert chat.cancel().unwrap() is True
    assert chat.cancel().unwrap() is False
    assert chat.approve(pending.id).failure().kind == "invalid_input"
    assert "not run" in results(chat.get_messages())[0].content
    assert chat.resume().unwrap().content == "refund 7+kept"
    assert ledger == []


def test_forks_and_imports_inherit_no_approval_or_queued_input(ledger):
    chat = support(ledger, [REFUND, "Not refunded."])
    pending = chat.send_message("refund 7").unwrap().pending[0]
    chat.submit("queued")
    assert chat.import_conversation({"messages": []}).failure().kind == "busy"
    assert chat.compact().failure().kind == "busy"

    fork, imported = chat.fork().unwrap(), support(ledger, [])
    imported.import_conversation(chat.export_conversation()).unwrap()
    for other in (fork, imported):
        assert other.approve(pending.id).failure().kind == "invalid_input"
        assert "not run" in results(other.get_messages())[0].content
    assert fork.resume().unwrap().content == "Not refunded."
    assert said(fork.get_messages()) == ["refund 7"]
    assert (chat.pending_approvals(), ledger) == ((pending,), [])
