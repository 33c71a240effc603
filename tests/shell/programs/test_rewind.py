"""Taking a message back, and what is not forgotten."""

import asyncio
import threading

import pytest

from support.polling import wait_until
from turnfold import (
    Agent,
    Block,
    Compaction,
    Conversation,
    Deferred,
    Flow,
    Guard,
    OutcomeUnknown,
    RemoteConversation,
    Replace,
    ToolContext,
    code_tool,
    tool,
    workflow,
)
from turnfold.core import Fault, Problem
from turnfold.testing import ScriptedModel, assert_promises, assert_replays, call


def desk(script, *tools, **options):
    return Agent(ScriptedModel(script), name="desk", tools=tools, **options)


def texts(messages):
    return [message.text for message in messages]


def seqs(chat):
    return [event.seq for event in chat.events() if event.type == "input_queued"]


def test_the_latest_message_and_all_that_followed_are_taken_back():
    agent = desk(["A", "B", "C"])
    with Conversation(agent) as chat:
        chat.send_message("a", key="one").unwrap()
        chat.send_message("b", key="two").unwrap()
        before = chat.events()
        assert chat.rewind().unwrap() is None
        assert texts(chat.get_messages()) == ["a", "A"]
        assert chat.send_message("c", key="two").unwrap().content == "C"
        assert chat.send_message("a", key="one").unwrap().content == "A"
        assert texts(agent.model.requests[-1].messages) == ["a", "A", "c"]
        assert chat.events()[: len(before)] == before
        assert_promises(chat.events())
        assert_replays(chat.events(), agent)


def test_any_message_of_the_users_can_be_named_and_rewinds_add_up():
    with Conversation(desk(lambda request: request.messages[-1].text.upper())) as chat:
        chat.send_message("a").unwrap()
        chat.submit("b").unwrap()
        chat.send_message("c").unwrap()
        chat.add_message("user", "d").unwrap()
        chat.send_message("e").unwrap()
        a, _, c, _ = seqs(chat)
        chat.rewind().unwrap()
        chat.rewind().unwrap()
        assert texts(chat.get_messages()) == ["a", "A", "b", "c", "C"]
        chat.rewind(c).unwrap()
        assert texts(chat.get_messages()) == ["a", "A", "b"]
        for at in (c, 1, 999):
            assert chat.rewind(at).failure().kind == "invalid_input"
        chat.rewind(a).unwrap()
        assert (chat.get_messages(), chat.rewind().failure().kind) == ([], "invalid_input")
        assert chat.send_message("f").unwrap().content == "F"
        chat.reset_conversation().unwrap()
        assert chat.rewind().failure().kind == "invalid_input"
        with pytest.raises(TypeError):
            chat.rewind("3")


def test_it_is_busy_while_work_is_open_and_a_workflow_refuses_it(shop):
    with Conversation(desk([call("refund", order=1)], shop.refund)) as chat:
        chat.send_message("a").unwrap()
        assert chat.rewind().failure().kind == "busy"
        chat.cancel().unwrap()
        chat.submit("b").unwrap()
        assert chat.rewind().failure().kind == "busy"

    @workflow(tools=[])
    async def nothing(flow: Flow) -> None: ...

    with Conversation(nothing) as run:
        run.send_message("a").unwrap()
        assert "workflow" in run.rewind().failure().message


def test_a_deferred_call_leaves_a_credit_with_what_it_set():
    asked = []

    def book(context: ToolContext) -> Deferred:
        asked.append(context.idempotency_key)
        context.set_state("booked", True)
        return Deferred()

    with Conversation(desk([call("book"), "A", call("book"), "B"], book)) as chat:
        (waiting,) = chat.send_message("a").unwrap().deferred
        chat.resolve(waiting.id, "seat 4").unwrap()
        chat.rewind().unwrap()
        assert chat.get_state() == {}
        assert chat.send_message("b").unwrap().content == "B"
        assert (len(asked), chat.get_state()) == (1, {"booked": True})
        assert_promises(chat.events())


def test_a_wait_in_a_workflow_that_was_called_leaves_no_credit(shop):
    @workflow(tools=[shop.pay])
    async def paying(flow: Flow, text: str) -> str:
        await flow.wait_for("go")
        return await flow.call(shop.pay, order=1)

    with Conversation(desk([call("paying", task="x"), "A"], paying.as_tool())) as chat:
        chat.send_message("a").unwrap()
        chat.signal("go").unwrap()
        assert chat.resume().unwrap().content == "A"
        chat.rewind().unwrap()
        assert "pay" in repr(chat.events()[-1].credits)
        assert "flow_wait_for" not in repr(chat.events()[-1])


def test_a_failed_turn_is_taken_back_and_cannot_be_resumed():
    agent = desk([Fault(Problem("model_error", "no"), "rejected"), "B"])
    with Conversation(agent) as chat:
        chat.send_message("a").failure()
        chat.rewind().unwrap()
        assert chat.resume().unwrap().content == ""
        assert chat.send_message("b").unwrap().content == "B"
    assert texts(agent.model.requests[-1].messages) == ["b"]


def test_what_tools_set_and_transfers_go_and_what_the_application_set_stays(shop):
    billing = Agent(ScriptedModel(["Paid."]), name="billing")
    script = [call("pay", order=1), "A", call("pay", order=2), call("transfer_to_billing"), "C"]
    with Conversation(desk(script, shop.pay, transfers=[billing])) as chat:
        chat.send_message("a").unwrap()
        chat.send_message("b").unwrap()
        chat.update_state("plan", "gold").unwrap()
        chat.update_metadata("seen", True).unwrap()
        usage = chat.get_analytics().usage
        chat.rewind().unwrap()
        assert chat.get_state() == {"paid": {"1": 10}, "plan": "gold"}
        assert (chat.get_metadata(), chat.get_analytics().usage) == ({"seen": True}, usage)
        assert chat.send_message("c").unwrap().metadata["agent"] == "desk"
        assert_promises(chat.events())


@pytest.mark.parametrize("lazy", [False, True])
def test_a_later_summary_goes_and_an_earlier_one_stays(lazy, place):
    agent = desk(lambda request: request.messages[-1].text.upper())
    compaction = Compaction(keep_recent=0, model=ScriptedModel(["first summary", "second summary"]))
    options = {"compaction": compaction, "lazy": lazy, **place}
    with Conversation(agent, **options) as chat:
        for text in ("a", None, "b", "c", None, "d"):
            (chat.send_message(text) if text else chat.compact()).unwrap()
        _, _, c, _ = seqs(chat)
    with RemoteConversation(**place) as remote:
        remote.rewind(c).unwrap()
    with Conversation(agent, **options) as chat:
        chat.send_message("e").unwrap()
        assert texts(chat.get_messages()) == ["a", "A", "b", "B", "e", "E"]
    summary, *rest = texts(agent.model.requests[-1].messages)
    assert (summary.endswith("first summary"), rest) == (True, ["b", "B", "e"])


def test_a_refund_is_not_forgotten_or_made_again_however_often_it_is_rewound(shop):
    refund = call("refund", order=1)
    agent = desk([refund, "A", refund, "B", "C", refund, refund], shop.refund)
    with Conversation(agent) as chat:
        chat.approve(chat.send_message("a").unwrap().pending[0].id).unwrap()
        chat.rewind().unwrap()
        assert (chat.get_messages(), chat.get_state()) == ([], {})
        assert chat.send_message("b").unwrap().content == "B"
        assert chat.get_state() == {"paid": {"1": 10}}
        chat.rewind().unwrap()
        assert chat.send_message("c").unwrap().content == "C"
        chat.rewind().unwrap()
        assert chat.send_message("d").unwrap().status == "awaiting_approval"  # asked for anew
        assert_promises(chat.events())
        assert_replays(chat.events(), agent)
    assert shop.refunds == [(1, 10)]
    for request in agent.model.requests[2:]:
        assert request.messages[0].text.count('refund({"order":1})') == 1
    credited = agent.model.requests[3].messages[-1].tool_result.content
    assert (credited.startswith("receipt 1"), "anew" in credited) == (True, True)


def test_credits_last_for_one_turn_and_a_repeatable_call_leaves_none(shop):
    both = [call("pay", order=1), call("find", order=1)]
    with Conversation(desk([both, "A", both[1], "B", both[0], "C"], shop.pay, shop.find)) as chat:
        chat.send_message("a").unwrap()
        chat.rewind().unwrap()
        chat.send_message("b").unwrap()
        chat.send_message("c").unwrap()
        assert sum(event.type == "tool_started" for event in chat.events()) == 4


def test_the_calls_of_subagents_and_scripts_leave_credits(shop):
    pytest.importorskip("pydantic_monty")
    clerk = Agent(ScriptedModel([call("pay", order=1), "Paid."]), name="clerk", tools=[shop.pay])
    script = [
        [call("clerk", task="Pay 1"), call("run_code", code="await pay(order=2)")],
        "A",
        [call("run_code", code="await pay(order=1)"), call("pay", order=2)],
        "B",
    ]
    with Conversation(desk(script, clerk.as_tool(), code_tool([shop.pay]), shop.pay)) as chat:
        chat.send_message("a").unwrap()
        chat.rewind().unwrap()
        chat.send_message("b").unwrap()
        assert chat.get_state() == {"paid": {"1": 10, "2": 10}}
        assert_promises(chat.events())
    assert sorted(shop.refunds) == [(1, 10), (2, 10)]


@pytest.mark.parametrize("was_spent", [True, False])
def test_a_failed_scripts_credit_outlives_the_rewind_of_a_message_that_joined_its_turn(was_spent):
    pytest.importorskip("pydantic_monty")
    paid = []

    def pay(order: int) -> None:
        paid.append(order)
        chat.submit("And hurry.", when="next_step").unwrap()

    def paying(then):
        return call("run_code", code=f"await pay(order=1)\n{then}")

    script = [paying("oops"), *[paying(1)] * was_spent, "A", paying(2), "B", paying(3), "C"]
    with Conversation(desk(script, code_tool([pay]))) as chat:
        chat.send_message("Pay 1.").unwrap()
        for answer in "BC":
            chat.rewind().unwrap()
            assert chat.send_message("Take your time.").unwrap().content == answer
            assert paid == [1]
        assert_promises(chat.events())


@pytest.mark.parametrize("rewinds", [1, 2])
def test_a_background_call_leaves_a_credit_when_its_notice_is_taken_back(rewinds):
    runs, may_finish = [], threading.Event()

    @tool(background=True)
    def export() -> None:
        runs.append(may_finish.wait(60))

    def reply(request):
        return call("export") if request.messages[-1].text == "Export." else "Noted."

    with Conversation(desk(reply, export)) as chat:
        chat.send_message("Export.").unwrap()
        chat.pause().unwrap()
        chat.submit("One.").unwrap()
        chat.submit("Two.").unwrap()
        may_finish.set()
        wait_until(lambda: len(seqs(chat)) == 4)  # its notice waits behind the two
        chat.resume().unwrap()
        wait_until(lambda: chat.get_analytics().turn_count == 2)
        for _ in range(rewinds):
            chat.rewind().unwrap()
        chat.send_message("Export.").unwrap()
    assert runs == [True]
    assert_promises(chat.events())


def test_a_call_whose_outcome_is_unknown_is_still_refused():
    attempts = []

    def charge() -> None:
        attempts.append(1)
        raise OutcomeUnknown("the line went dead")

    agent = desk([call("charge"), "A", call("charge"), "B"], charge)
    with Conversation(agent) as chat:
        chat.send_message("a").unwrap()
        chat.rewind().unwrap()
        chat.send_message("a").unwrap()
        assert_promises(chat.events())
    assert attempts == [1]
    assert "unknown" in agent.model.requests[2].messages[0].text


def test_an_earlier_turns_background_call_is_not_forgotten(shop):
    from turnfold import tool

    later = tool(shop.refund, name="later", background=True)
    agent = desk([call("later", order=1), "A", "B", "Noted.", "C"], later)
    with Conversation(agent) as chat:
        (pending,) = chat.send_message("a").unwrap().pending
        chat.send_message("b").unwrap()
        chat.approve(pending.id).unwrap()
        chat.rewind().unwrap()
        assert texts(chat.get_messages())[-1] == "A"
        chat.send_message("c").unwrap()
    assert 'later({"order":1})' in agent.model.requests[-1].messages[-2].text


@pytest.mark.parametrize("between", ["a failed turn", "a notice"])
def test_credits_last_until_a_person_has_been_answered(between, shop):
    pay = call("pay", order=1)
    fault = Fault(Problem("model_error", "down"))
    script = [pay, "A", "Noted." if between == "a notice" else fault, pay, "B", pay, "C"]
    with Conversation(agent := desk(script, shop.pay)) as chat:
        chat.send_message("a").unwrap()
        chat.rewind().unwrap()
        if between == "a notice":
            chat.submit("The parcel came.", notice=True).unwrap()
            assert chat.resume().unwrap().content == "Noted."
        else:
            assert chat.send_message("b").failure().kind == "model_error"
        assert (chat.send_message("b").unwrap().content, len(shop.refunds)) == ("B", 1)
        assert (chat.send_message("again").unwrap().content, len(shop.refunds)) == ("C", 2)
        assert_promises(chat.events())
        assert_replays(chat.events(), agent)


@pytest.mark.parametrize("verdict", [Replace("a receipt"), Block("it is secret")])
def test_a_recorded_result_passes_the_guards_of_a_later_deploy(verdict, shop, place):
    script = [call("pay", order=1), "Paid."]
    with Conversation(desk(script, shop.pay), **place) as chat:
        chat.send_message("a").unwrap()
    guard = Guard(result=lambda text, context: verdict if "receipt 1" in text else None)
    with Conversation(agent := desk(script, shop.pay, guards=[guard]), **place) as chat:
        chat.rewind().unwrap()
        chat.send_message("a").unwrap()
        assert (chat.get_state(), len(shop.refunds)) == ({"paid": {"1": 10}}, 1)
        assert_promises(chat.events())
    assert "receipt 1" not in repr([request.messages for request in agent.model.requests])


def test_one_credit_serves_one_of_two_calls_whose_guards_are_asked_together(shop):
    async def slow(text, context):
        await asyncio.sleep(0.05)

    def paying(request):
        return "Paid." if request.messages[-1].tool_result else call("pay", order=1)

    clerk = Agent(ScriptedModel(paying), name="clerk", tools=[shop.pay]).as_tool()
    both = [call("clerk", task="one"), call("clerk", task="two")]
    agent = desk(
        [call("pay", order=1), "A", both, "B"], shop.pay, clerk, guards=[Guard(result=slow)]
    )
    with Conversation(agent) as chat:
        chat.send_message("a").unwrap()
        chat.rewind().unwrap()
        assert (chat.send_message("b").unwrap().content, len(shop.refunds)) == ("B", 2)
        assert_promises(chat.events())
        assert_replays(chat.events(), agent)
