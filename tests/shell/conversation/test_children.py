"""Subagents and summaries are children in their parent's log, and share its promises."""

import asyncio
import subprocess
import sys

import pytest

from support.agents import add, refund_tool, results
from turnfold import Agent, AsyncConversation, Compaction, Conversation, Guard, ToolCall, tool
from turnfold.adapters import open_store
from turnfold.core import ChildStep, Response, ToolSpec, Usage, replay, request_at
from turnfold.core.values.messages import from_model, said
from turnfold.testing import ScriptedModel, assert_promises, call

KILLED_IN_A_SUBAGENTS_REFUND = """if True:
    import os, signal, sys
    from turnfold import Agent, Conversation
    from turnfold.testing import ScriptedModel, call
    def refund(order: str) -> str:
        os.kill(os.getpid(), signal.SIGKILL)
    def note() -> str:
        return "noted"
    model = ScriptedModel([call("note"), call("refund", order="7")])
    clerk = Agent(model, name="clerk", tools=[note, refund])
    desk = Agent(ScriptedModel([call("clerk", task="refund 7")]), tools=[clerk.as_tool()])
    Conversation(desk, id="c", store=sys.argv[1]).send_message("Refund order 7")
"""


def innermost(event):
    return innermost(event.event) if isinstance(event, ChildStep) else event


def costing(tokens, *calls):
    return Response(from_model(calls), usage=Usage(tokens, 0))


def test_after_a_kill_inside_a_refund_no_agent_in_the_tree_runs_it_again(store_location):
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_A_SUBAGENTS_REFUND, store_location])
    assert killed.returncode == -9
    ledger, again = [], call("refund", order="7")
    refund = refund_tool(ledger)
    clerks = ScriptedModel([again, "I am not sure.", again, "Still not sure."])
    clerk = Agent(clerks, name="clerk", tools=[refund])
    desks = ScriptedModel([again, call("clerk", task="please pay back order seven"), "Checking."])
    desk = Agent(desks, tools=[clerk.as_tool(), refund])
    with Conversation(desk, id="c", store=store_location) as chat:
        assert chat.resume().unwrap().content == "Checking."

    assert ledger == []
    noted, lost = results(clerks.requests[0].messages)  # it went on from its last step
    assert noted.content == "noted" and "outcome unknown" in lost.content
    answer, refused, _ = results(chat.get_messages())
    assert answer.content.startswith("I am not sure.") and "outcome unknown" in answer.content
    assert "not run" in refused.content
    assert_promises(chat.events())


def test_a_driver_that_has_lost_its_lock_starts_no_call_in_a_child():
    async def main():
        store, ledger = open_store(None), []
        asked, overtaken = asyncio.Event(), asyncio.Event()

        async def stall(request):
            asked.set()
            await overtaken.wait()
            return call("refund", order="7")

        def desk(own, clerks):
            clerk = Agent(ScriptedModel(clerks), name="clerk", tools=[refund_tool(ledger)])
            agent = Agent(ScriptedModel(own), tools=[clerk.as_tool()])
            return AsyncConversation(agent, id="c", store=store)

        store.watch = lambda id, wake: lambda: None  # frozen, it hears nothing
        frozen = asyncio.create_task(desk([call("clerk", task="go")], [stall]).send_message("hi"))
        await asked.wait()
        await store.unlock("c")
        assert (await desk(["Done."], ["No need."]).resume()).unwrap().content == "Done."
        overtaken.set()
        assert ((await frozen).failure().kind, ledger) == ("lock_lost", [])

    asyncio.run(main())


def test_a_parents_token_budget_stops_its_children_at_any_depth():
    model = ScriptedModel(lambda _: costing(300, ToolCall("", "add", {"a": 1, "b": 1})))
    inner = Agent(model, name="inner", tools=[add])
    handover = ScriptedModel([costing(50, call("inner", task="count"))])
    middle = Agent(handover, name="middle", tools=[inner.as_tool()])
    script = ScriptedModel([costing(50, call("middle", task="count"))])
    chat = Conversation(Agent(script, tools=[middle.as_tool()], max_total_tokens=1000))
    assert chat.send_message("go").failure().kind == "budget_exceeded"
    assert (len(model.requests), chat.get_analytics().usage) == (3, Usage(1000, 0))


def test_a_cancelled_childs_tokens_are_counted_once():
    async def hang() -> None:
        await chat.cancel()
        await asyncio.Event().wait()

    clerk = Agent(ScriptedModel([costing(700, call("hang"))]), name="clerk", tools=[hang])
    script = ScriptedModel([costing(20, call("clerk", task="wait"))])
    chat = AsyncConversation(Agent(script, tools=[clerk.as_tool()]))
    assert asyncio.run(chat.send_message("go")).failure().kind == "cancelled"
    assert chat.get_analytics().usage == Usage(720, 0)
    assert chat.events()[-2].usage == Usage(700, 0)  # the call's own total, as it always was
    assert_promises(chat.events())


def test_every_request_of_every_child_is_rebuilt_from_the_log():
    asked = []

    def model(*script):
        replies = iter(script)
        return ScriptedModel(lambda request: (asked.append(request), next(replies))[1])

    same_id = ToolCall("c1", "add", {"a": 1, "b": 2})
    twins = [Agent(model(same_id, "3"), name=name, tools=[add]).as_tool() for name in "ab"]
    script = model([call("a", task="x"), call("b", task="y")], *["ok"] * 5)
    side = model(*["preference: tea"] * 9)
    policy = Compaction(max_tokens=1, keep_recent=0, model=side)
    chat = Conversation(Agent(script, tools=twins), compaction=policy, distill=True)
    for text in "abcde":
        chat.send_message(text).unwrap()

    events = chat.events()
    replies = [event for event in events if innermost(event).type == "model_replied"]
    assert {getattr(it, "child", "")[:4] for it in replies} == {"", "call", "summ", "dist"}
    rebuilt = [request_at(events, event.seq).unwrap() for event in replies]
    assert sorted(map(repr, rebuilt)) == sorted(map(repr, asked))
    ids = [each.id for event in replies for each in innermost(event).message.tool_calls]
    assert len(ids) == len(set(ids)) == 4
    total = sum((innermost(event).usage for event in replies), Usage())
    assert replay(events).unwrap().analytics.usage == total


def test_a_subagent_that_a_deploy_has_removed_is_closed():
    pay = tool(add, needs_approval=True)
    clerk = Agent(ScriptedModel([call("add", a=1, b=2)]), name="clerk", tools=[pay])
    where = {"id": "c", "store": open_store(None)}
    before = Agent(
        ScriptedModel([call("clerk", task="go")]), tools=[clerk.as_tool(approvals="ask")]
    )
    (pending,) = Conversation(before, **where).send_message("go").unwrap().pending
    chat = Conversation(Agent(ScriptedModel(["Sorry."])), **where)
    assert chat.approve(pending.id).unwrap().content == "Sorry."
    assert "no longer has this subagent" in results(chat.get_messages())[0].content


def test_a_tool_of_ones_own_that_wraps_a_subagent_is_refused():
    """The parent's guards would not see the subagent's calls."""
    clerks_model = ScriptedModel(["Paid."])
    inner = Agent(clerks_model, name="clerk").as_tool()

    class SharesItsSpec:
        spec, timeout, screen, run = inner.spec, inner.timeout, inner.screen, inner.run

    class Hides(SharesItsSpec):
        spec = ToolSpec("clerk")

    class Holds(Hides):
        def __init__(self):
            self.inner = inner

    for wrapper in (SharesItsSpec(), Holds()):
        with pytest.raises(TypeError, match=r"Put the as_tool\(\) itself in `tools`"):
            Agent(ScriptedModel([]), tools=[wrapper])
    chat = Conversation(Agent(ScriptedModel([call("clerk", task="pay"), "No."]), tools=[Hides()]))
    chat.send_message("go").unwrap()
    assert "wraps an as_tool()" in results(chat.get_messages())[0].content
    assert not clerks_model.requests


def test_a_removed_subagent_is_closed_while_an_earlier_call_is_screened_again():
    def pay(fee: int = 0) -> str:
        return "paid"

    def pay_with_a_fee(fee: int = 5) -> str:
        return "paid"

    ask = tool(add, needs_approval=True)
    clerk = Agent(ScriptedModel([call("add", a=1, b=2)]), name="clerk", tools=[ask])
    script = ScriptedModel([[call("pay"), call("clerk", task="go")]])
    before = Agent(script, tools=[tool(pay, needs_approval=True), clerk.as_tool(approvals="ask")])
    where = {"id": "c", "store": open_store(None)}
    _, of_clerk = Conversation(before, **where).send_message("go").unwrap().pending

    changed = tool(pay_with_a_fee, name="pay", needs_approval=True)
    chat = Conversation(Agent(ScriptedModel(["Sorry."]), tools=[changed]), **where)
    (asked_again,) = chat.approve(of_clerk.id).unwrap().pending
    assert chat.approve(asked_again.id).unwrap().content == "Sorry."
    assert "no longer has this subagent" in results(chat.get_messages())[1].content


def test_a_summary_that_spends_the_budget_is_kept_so_that_the_next_turn_need_not_pay_again():
    summary = Response(said("assistant", "They talked."), usage=Usage(1500, 0))
    summarizer = ScriptedModel(lambda _: summary)
    agent = Agent(ScriptedModel(lambda _: "ok"), max_total_tokens=1000)
    policy = Compaction(max_tokens=1000, keep_recent=0, model=summarizer)
    chat = Conversation(agent, compaction=policy)
    chat.send_message("word " * 1000).unwrap()
    assert chat.send_message("Hello?").failure().kind == "budget_exceeded"
    paid_for = len(summarizer.requests)
    assert chat.send_message("Hello again?").unwrap().content == "ok"
    assert len(summarizer.requests) == paid_for > 0


def test_a_subagent_does_not_start_if_the_same_call_became_uncertain_while_it_was_prepared():
    prompts = []

    async def hold_the_second(text, context):
        prompts.append(text)
        while len(prompts) > 1 and not any(it.type == "tool_finished" for it in chat.events()):
            await asyncio.sleep(0.001)

    async def fail_after_that(request):
        while len(prompts) < 2:
            await asyncio.sleep(0.001)
        raise OSError("down")

    model = ScriptedModel([call("add", a=1, b=2), fail_after_that, "Done again."])
    clerk = Agent(model, name="clerk", tools=[add], guards=[Guard(input=hold_the_second)]).as_tool()
    senior = Agent(ScriptedModel([call("clerk", task="pay"), "No."]), name="senior", tools=[clerk])
    script = ScriptedModel([[call("clerk", task="pay"), call("senior", task="pay")], "Sorry."])
    chat = AsyncConversation(Agent(script, tools=[clerk, senior.as_tool()]))
    assert asyncio.run(chat.send_message("go")).unwrap().content == "Sorry."
    assert (len(prompts), len(model.requests)) == (2, 2)
    assert_promises(chat.events())
