"""The options of `as_tool`."""

import asyncio
import time

import pytest

from support.agents import refund_tool, results, user
from support.waiting import answers, reporting
from turnfold import Agent, Compaction, Conversation, Group, run_loop, tool
from turnfold.adapters import open_store
from turnfold.testing import ScriptedModel, assert_replays, call

REFUND = call("refund", order="7")


def agent_named(name, *steps, tools=(), **options):
    return Agent(ScriptedModel(reporting(*steps)), name=name, tools=tools, **options)


def above(child, name="boss", **options):
    return agent_named(name, call(child.name, task="Do it"), tools=[child.as_tool(**options)])


def clerk(paid, **options):
    return agent_named("clerk", REFUND, tools=[refund_tool(paid, needs_approval=True, **options)])


@pytest.mark.parametrize(("history", "shown"), [(0, ""), (2, "c"), (10, "abc")])
def test_history_is_how_many_messages_it_is_shown(history, shown):
    chat = Conversation(above(agent_named("clerk"), history=history))
    for text in "ab":
        chat.add_message("user", f"#{text}").unwrap()
    told = chat.send_message("#c").unwrap().content
    assert "".join(each for each in "abc" if f"#{each}" in told) == shown
    assert told.endswith("Your task:\nDo it")


def test_a_grandchilds_approval_goes_on_inside_the_grandchild(open_chat):
    paid, progress = [], []
    grandchild = clerk(paid)
    agent = above(above(grandchild, "manager", approvals="ask"), approvals="ask")
    reply = open_chat(agent).send_message("Go").unwrap()
    (pending,) = reply.pending
    assert (reply.status, pending.checked_arguments["amount"]) == ("awaiting_approval", 10.0)
    chat = open_chat(agent, on_progress=progress.append)
    assert chat.approve(pending.id, arguments={"order": "8"}).unwrap().content[:10] == "refunded 8"
    assert (paid, len(grandchild.model.requests)) == (["8"], 2)
    finished = [it.metadata for it in progress if it.type == "tool_result"]
    assert [(it["tool_name"], it.get("subagent")) for it in finished] == [
        ("refund", "clerk"),
        ("clerk", "manager"),
        ("manager", None),
    ]
    assert [it["parent_call_id"] for it in finished[:2]] == [it["call_id"] for it in finished[1:]]
    assert_replays(chat.events(), agent)


@pytest.mark.parametrize(("inner", "outer"), [("deny", "ask"), ("ask", "deny")])
def test_approval_is_denied_unless_every_level_asks(inner, outer):
    paid = []
    agent = above(above(clerk(paid), "manager", approvals=inner), approvals=outer)
    assert "nobody here can approve" in Conversation(agent).send_message("Go").unwrap().content
    assert paid == []


def test_run_loop_and_groups_put_its_calls_to_their_approve():
    paid = []
    agent = above(clerk(paid), approvals="ask")
    run_loop([user("Go")], agent.tools, agent.model, approve=lambda call: True).unwrap()
    group = Group("refunds", approve=lambda call: True)
    group.add_agent(above(clerk(paid), approvals="ask"))
    assert (group | "boss")("Go").unwrap().content == "refunded 7"
    assert paid == ["7", "7"]


def test_giving_it_a_task_may_need_approval(open_chat):
    child = agent_named("clerk")
    chat = open_chat(above(child, needs_approval=True))
    (pending,) = chat.send_message("Go").unwrap().pending
    assert (pending.checked_arguments, child.model.requests) == ({"task": "Do it"}, [])
    assert chat.approve(pending.id, arguments={"job": "x"}).failure().kind == "invalid_input"
    assert "task:\nLess" in chat.approve(pending.id, arguments={"task": "Less"}).unwrap().content


def test_in_the_background_it_waits_for_approval_while_the_conversation_goes_on(open_chat):
    paid = []
    agent = above(clerk(paid), approvals="ask", background=True)
    chat = open_chat(agent)
    assert chat.send_message("Go").unwrap().status == "done"
    chat.resume().unwrap()
    reply = chat.send_message("Hi").unwrap()
    assert (reply.status, reply.content, reply.pending[0].name) == ("done", "Hi", "refund")
    assert "result: refunded 7" in chat.approve(reply.pending[0].id).unwrap().content
    assert_replays(chat.events(), agent)


def test_its_timeout_leaves_out_the_wait_for_approval(open_chat):
    chat = open_chat(above(clerk([]), approvals="ask", timeout=0.5))
    (pending,) = chat.send_message("Go").unwrap().pending
    time.sleep(0.55)
    assert chat.approve(pending.id).unwrap().content == "refunded 7"


def test_its_approval_expires(open_chat):
    chat = open_chat(above(clerk([], approval_timeout=0.3), approvals="ask"))
    chat.send_message("Go").unwrap()
    time.sleep(0.31)
    assert "nobody decided in time" in chat.resume().unwrap().content


async def hang():
    await asyncio.sleep(60)


def test_past_its_timeout_its_outcome_is_unknown():
    chat = Conversation(above(agent_named("clerk", call("hang"), tools=[hang]), timeout=0.05))
    assert "unknown, because it timed out after 0.05 s" in chat.send_message("Go").unwrap().content


def test_one_that_recovers_from_a_timeout_answers_with_that_doubt_noted():
    slow = tool(timeout=0.02)(hang)
    child = agent_named("clerk", call("hang"), "All fine.", tools=[slow])
    agent = agent_named(
        "boss", call("clerk", task="Go"), call("hang"), tools=[child.as_tool(), slow]
    )
    chat = Conversation(agent)
    chat.send_message("Go").unwrap()
    answer, own = answers(chat)
    assert answer.startswith("All fine.\n\nNote: these calls have their outcome unknown")
    assert own.startswith("This call was not run")


def test_a_cancel_reaches_its_waits(open_chat):
    paid = []
    chat = open_chat(above(clerk(paid), approvals="ask"))
    (pending,) = chat.send_message("Go").unwrap().pending
    assert chat.cancel().unwrap() is True
    assert (chat.approve(pending.id).failure().kind, paid) == ("invalid_input", [])


def test_a_deploy_without_the_subagent_closes_its_call(open_chat):
    paid = []
    open_chat(above(clerk(paid), approvals="ask")).send_message("Go").unwrap()
    chat = open_chat(agent_named("boss"))
    (pending,) = chat.pending_approvals()
    assert "no longer has this subagent" in chat.approve(pending.id).unwrap().content
    assert paid == []


def test_it_is_stopped_by_its_parents_budget():
    ask = tool(name="ask")(lambda: "x" * 4_000)
    child = Agent(ScriptedModel(lambda request: call("ask")), name="clerk", tools=[ask])
    agent = agent_named(
        "boss", call("clerk", task="Go"), tools=[child.as_tool()], max_total_tokens=2_000
    )
    assert Conversation(agent).send_message("Go").failure().kind == "budget_exceeded"
    assert len(child.model.requests) == 3


@pytest.mark.parametrize(
    "options",
    [
        {"history": -1},
        {"approvals": "yes"},
        {"timeout": 0},
        {"compaction": 5},
        {"needs_approval": print},
        {"background": "no"},
    ],
)
def test_a_wrong_option_raises_at_once(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        agent_named("clerk").as_tool(**options)


def test_one_whose_call_has_been_summarised_is_shown_the_latest_messages():
    policy = Compaction(keep_recent=0, model=ScriptedModel(["SUMMARY"]))
    agent = above(agent_named("clerk"), needs_approval=True, background=True)
    chat = Conversation(agent, compaction=policy)
    (pending,) = chat.send_message("Go").unwrap().pending
    chat.compact().unwrap()
    chat.send_message("Hurry").unwrap()
    told = chat.approve(pending.id).unwrap().content
    assert ("SUMMARY" in told, "user: Hurry" in told) == (True, True)


def test_cut_off_after_any_event_it_goes_on_and_repeats_no_call():
    def team(paid):
        def script(step):
            return ScriptedModel(lambda request: "ok" if results(request.messages) else step)

        child = Agent(script(REFUND), name="clerk", tools=[refund_tool(paid)])
        return Agent(script(call("clerk", task="Go")), tools=[child.as_tool()])

    whole = Conversation(team([]))
    whole.send_message("Go").unwrap()
    events = whole.events()
    started = next(
        it.seq for it in events if it.type == "child_step" and it.event.type == "tool_started"
    )
    for length in range(next(it.seq for it in events if it.type == "input_queued"), len(events)):
        if events[length].type == "child_started":
            continue  # it is stored together with the start of its call
        paid, store = [], open_store(None)
        asyncio.run(store.append("c", events[:length]))
        reply = Conversation(team(paid), id="c", store=store).resume().unwrap()
        assert (reply.content, paid) == ("ok", ["7"] if length < started else [])
