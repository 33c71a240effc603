import asyncio
import contextlib
import sys
import threading
import time

import pytest

from support.agents import add, results, user
from support.polling import wait_until
from support.waiting import answers, logged, reporting
from turnfold import (
    Agent,
    AsyncConversation,
    Block,
    Deferred,
    Group,
    Guard,
    Image,
    Replace,
    ToolContext,
    run_loop,
    tool,
)
from turnfold.core import ToolSpec, replay
from turnfold.core.views.status import status_of
from turnfold.testing import ScriptedModel, assert_replays, call

CHECK = call("check", customer="ann")


def checking(*steps, timeout=None, tools=(), **options):
    def check(customer: str) -> Deferred:
        return Deferred(timeout=timeout)

    return Agent(ScriptedModel(reporting(*steps or [CHECK])), tools=[check, *tools], **options)


def test_a_deferred_call_is_resolved_later_by_another_object(open_chat):
    agent = checking()
    chat = open_chat(agent)
    reply = chat.send_message("Check me").unwrap()
    assert (reply.status, reply.pending, reply.deferred) == ("waiting", (), reply.tool_calls)
    assert chat.send_message("Hello?").unwrap().status == "waiting"
    assert chat.compact().failure().kind == "busy"
    chat.close()

    chat, id = open_chat(agent), reply.deferred[0].id
    assert chat.resume().unwrap().deferred == reply.deferred
    assert chat.resolve(id, {"score": 710}).unwrap().content == '{"score":710}'
    assert chat.get_messages()[-1].text == "Hello?"
    before = chat.events()
    assert chat.resolve(id, {"score": 710}).unwrap().content == '{"score":710}'
    assert chat.resolve(id, {"score": 300}).failure().kind == "conflict"
    assert chat.resolve(id, {"score": 710}, is_error=True).failure().kind == "conflict"
    assert chat.events() == before
    assert_replays(before, agent)


def test_calls_are_resolved_one_by_one_in_any_order(open_chat):
    chat = open_chat(checking([CHECK, call("check", customer="bob")]))
    first, second = chat.send_message("Go").unwrap().deferred
    picture = Image(b"\x89PNG\r\n\x1a\n")
    assert chat.resolve(second.id, ["scan", picture]).unwrap().deferred == (first,)
    assert chat.resolve(first.id, "no file", is_error=True).unwrap().status == "done"
    given = [(it.content, it.is_error, it.attachments) for it in results(chat.get_messages())]
    assert given == [("no file", True, ()), ("scan", False, (picture,))]


def test_awaiting_approval_outranks_waiting(open_chat):
    pay = tool(name="pay", needs_approval=True)(lambda: "paid")
    chat = open_chat(checking([CHECK, call("pay")], tools=[pay]))
    reply = chat.send_message("Go").unwrap()
    assert (reply.status, len(reply.pending), len(reply.deferred)) == ("awaiting_approval", 1, 1)
    assert chat.approve(reply.pending[0].id).unwrap().status == "waiting"


def test_a_result_may_come_before_the_tool_has_returned(open_chat):
    started, replies = [], []

    def check(context: ToolContext):
        started.append(context.call_id)
        wait_until(lambda: other.refresh() and logged(other, "call_resolved"))
        return Deferred()

    agent = Agent(ScriptedModel(reporting(call("check"))), tools=[check])
    chat, other = open_chat(agent), open_chat(agent)
    sender = threading.Thread(target=lambda: replies.append(chat.send_message("Go")))
    sender.start()
    wait_until(lambda: started)
    replies.append(open_chat(agent).resolve(started[0], "early"))
    sender.join()
    assert [each.unwrap().content for each in replies] == ["early", "early"]


@pytest.mark.parametrize("returned", [Deferred(), "its own"])
def test_a_tool_may_resolve_its_own_call_and_the_first_result_wins(returned):
    async def check(context: ToolContext):
        assert (await chat.resolve(context.call_id, "first")).unwrap().status == "waiting"
        return returned

    chat = AsyncConversation(Agent(ScriptedModel(reporting(call("check"))), tools=[check]))
    assert asyncio.run(chat.send_message("Go")).unwrap().content == "first"


def test_past_its_timeout_the_outcome_is_unknown_and_a_late_result_loses(open_chat):
    chat = open_chat(checking(CHECK, CHECK, timeout=0.3))
    (deferred,) = chat.send_message("Go").unwrap().deferred
    time.sleep(0.31)
    assert chat.resolve(deferred.id, "late").failure().kind == "conflict"
    chat.resume().unwrap()
    lost, again = answers(chat)
    assert "outcome unknown" in lost
    assert again.startswith("This call was not run")


def test_a_result_that_came_in_time_holds_through_a_pause(open_chat):
    chat = open_chat(checking(timeout=0.5))
    (deferred,) = chat.send_message("Go").unwrap().deferred
    chat.pause().unwrap()
    assert chat.resolve(deferred.id, "in time").unwrap().status == "paused"
    time.sleep(0.5)
    assert chat.resume().unwrap().content == "in time"


def test_a_cancel_closes_a_deferred_call(open_chat):
    chat = open_chat(checking())
    (deferred,) = chat.send_message("Go").unwrap().deferred
    assert chat.cancel().unwrap() is True
    assert "outcome unknown" in answers(chat)[0]
    assert chat.resolve(deferred.id, "late").failure().kind == "conflict"


def test_a_long_result_is_capped_and_still_known_when_it_comes_again(open_chat):
    chat = open_chat(checking(max_result_chars=200))
    (deferred,) = chat.send_message("Go").unwrap().deferred
    for _ in range(2):
        assert len(chat.resolve(deferred.id, "a" * 900).unwrap().content) == 200
    assert chat.resolve(deferred.id, "a" * 450 + "b" + "a" * 449).failure().kind == "conflict"


@pytest.mark.parametrize("verdict", [Replace("hidden"), Block("hidden")])
def test_a_result_passes_the_guards_before_it_is_stored(open_chat, verdict):
    guard = Guard(result=lambda text, context: verdict)
    chat = open_chat(checking(guards=[guard]))
    (deferred,) = chat.send_message("Go").unwrap().deferred
    for _ in range(2):
        assert "hidden" in chat.resolve(deferred.id, "a secret").unwrap().content
    assert "a secret" not in repr(chat.events())


def test_a_subagents_deferred_call_is_resolved_through_its_parent(open_chat):
    clerk = checking(name="clerk").as_tool(timeout=0.5)
    agent = Agent(ScriptedModel(reporting(call("clerk", task="Check"))), tools=[clerk])
    reply = open_chat(agent).send_message("Go").unwrap()
    assert (reply.status, reply.deferred[0].name) == ("waiting", "check")
    time.sleep(0.55)  # which is no work of its own
    chat = open_chat(agent)
    assert chat.resolve(reply.tool_calls[0].id, "x").failure().kind == "invalid_input"
    assert chat.resolve(reply.deferred[0].id, "710").unwrap().content == "710"
    assert_replays(chat.events(), agent)


def test_run_loop_and_groups_take_deferred_as_an_error():
    agent, seen = checking(), []
    run_loop([user("Go")], agent.tools, agent.model, on_tool_result=seen.append).unwrap()
    assert (seen[0].is_error, "only a conversation" in seen[0].content) == (True, True)
    clerk = checking(name="clerk").as_tool()
    boss = Agent(ScriptedModel(reporting(call("clerk", task="Go"))), name="boss", tools=[clerk])
    for agent in (checking(name="boss"), boss):
        group = Group("credit")
        group.add_agent(agent)
        assert "only a conversation" in (group | "boss")("Go").unwrap().content


def test_a_wrong_call_id_gives_a_clear_error_and_changes_nothing(open_chat):
    pay = tool(name="pay", needs_approval=True)(lambda: "paid")
    chat = open_chat(checking([CHECK, call("pay"), call("add", a=1, b=2)], tools=[pay, add]))
    deferred, pending, finished = (it.id for it in chat.send_message("Go").unwrap().tool_calls)
    before = chat.events()
    failures = [
        chat.resolve("nothing", 1),
        chat.resolve(pending, 1),
        chat.resolve(finished, 1),
        *(chat.approve(id) for id in ("nothing", deferred, finished)),
        chat.deny(finished),
    ]
    assert [(it.failure().kind, it.failure().message) for it in failures] == [
        ("invalid_input", "there is no call 'nothing'"),
        ("invalid_input", f"call {pending!r} is not waiting for a result"),
        ("conflict", f"call {finished!r} has already finished, timed out or been cancelled"),
        *(
            ("invalid_input", f"call {id!r} is not awaiting approval")
            for id in ("nothing", deferred, finished, finished)
        ),
    ]
    assert chat.events() == before


def test_a_watcher_is_shown_each_wait_and_a_final_tools_deferred_answer(open_chat):
    progress, deltas = [], []
    tools = [tool(name="ask", final=True)(lambda: Deferred())]
    tools.append(tool(name="pay", background=True, needs_approval=True)(lambda: "paid"))
    agent = Agent(ScriptedModel([[call("pay"), call("ask")]]), tools=tools)
    chat = open_chat(agent, on_progress=progress.append, on_delta=deltas.append)
    (deferred,) = chat.send_message("Go").unwrap().deferred
    assert [each.message for each in progress if each.type == "info"] == [
        "pay needs approval",
        "pay goes on in the background",
        "ask is waiting for its result",
    ]
    assert chat.resolve(deferred.id, "Yes.").unwrap().content == "Yes."
    assert [each.text for each in deltas] == ["Yes."]


def test_another_user_cannot_resolve_a_call(open_chat):
    chat = open_chat(checking(), user_id="ann")
    (deferred,) = chat.send_message("Go").unwrap().deferred
    assert (
        "user_id" in open_chat(checking(), user_id="bob").resolve(deferred.id, 1).failure().message
    )
    assert chat.resume().unwrap().deferred == (deferred,)


@pytest.mark.parametrize("seconds", [sys.maxsize, 1e300, float("inf"), 10**13])
def test_a_timeout_too_long_for_a_date_is_no_limit(open_chat, seconds):
    assert ToolSpec("own", approval_timeout=seconds).approval_timeout is None
    pay = tool(name="pay", needs_approval=True, approval_timeout=seconds)(lambda: "paid")
    chat = open_chat(checking([CHECK, call("pay")], timeout=seconds, tools=[pay]))
    reply = chat.send_message("Go").unwrap()
    assert status_of(replay(chat.events()).unwrap()).due_at is None
    chat.approve(reply.pending[0].id).unwrap()
    chat.resolve(reply.deferred[0].id, "710").unwrap()
    assert answers(chat) == ["710", "paid"]


def test_what_cannot_be_a_result_raises_and_leaves_the_call_open(open_chat):
    chat = open_chat(checking())
    (deferred,) = chat.send_message("Go").unwrap().deferred
    with contextlib.closing(asyncio.sleep(0)) as not_awaited:
        for wrong in (not_awaited, object(), Deferred()):
            with pytest.raises(TypeError, match=type(wrong).__name__):
                chat.resolve(deferred.id, wrong)
    assert chat.resolve(deferred.id, "710").unwrap().content == "710"
