"""Transfers and subagents."""

import itertools

import pytest

from support.agents import add, echo, refund_tool, results
from support.fake_provider import DIALECTS, Call, FakeProvider, Say
from turnfold import Agent, Conversation, ToolContext
from turnfold.testing import ScriptedModel, call


def test_the_model_transfers_and_can_be_transferred_back_to():
    billing_model = ScriptedModel(["Paid.", call("transfer_to_triage")])
    billing = Agent(billing_model, name="Billing desk", instructions="Bill.", transfers=["triage"])
    handover = [call("transfer_to_Billing_desk"), call("add", a=1, b=2)]
    script = [[*handover, call("transfer_to_Billing_desk")], "Back."]
    triage = Agent(ScriptedModel(script), name="triage", tools=[add], transfers=[billing])
    chat = Conversation(triage)

    assert chat.send_message("invoice").unwrap().metadata["agent"] == "Billing desk"
    request = billing_model.requests[0]
    assert request.system == chat.get_messages()[0].text == "Bill."
    assert [each.role for each in request.messages][2:] == ["tool_result"] * 3 + ["transfer"]
    assert [each.is_error for each in results(request.messages)] == [False, False, True]
    assert chat.send_message("other").unwrap().content == "Back."


def test_reopening_finds_the_active_agent_or_fails_before_any_model_call(tmp_path):
    where = {"id": "c", "store": tmp_path / "c.db"}
    billing, model = Agent(ScriptedModel(echo), name="billing"), ScriptedModel(echo)
    Conversation(Agent(model), **where).transfer(billing).unwrap()

    with_billing = Conversation(Agent(model, transfers=[billing]), **where)
    assert with_billing.send_message("a").unwrap().metadata["agent"] == "billing"

    alone = Agent(model)
    chat = Conversation(alone, **where)
    error = chat.send_message("b").failure()
    assert (error.kind, model.requests) == ("unknown_agent", [])
    assert "billing" in error.message
    chat.transfer(alone).unwrap()
    assert chat.send_message("c").unwrap().content == "c"


def test_calls_that_await_approval_finish_under_the_agent_that_made_them():
    ledger = []
    tools = [refund_tool(ledger, needs_approval=True)]
    chat = Conversation(Agent(ScriptedModel([call("refund", order="7")]), tools=tools))
    (pending,) = chat.send_message("refund").unwrap().pending
    chat.transfer(Agent(ScriptedModel(["Manager here."]), name="manager")).unwrap()
    assert chat.approve(pending.id).unwrap().content == "Manager here."
    assert ledger == ["7"]


def test_mistakes_in_transfers_raise_at_once():
    model = ScriptedModel([])
    with pytest.raises(ValueError, match="nobody"):
        Conversation(Agent(model, transfers=["nobody"]))
    with pytest.raises(ValueError, match="two agents"):
        Conversation(Agent(model, transfers=[Agent(model)]))


@pytest.mark.parametrize(("first", "second"), [*itertools.permutations([*DIALECTS, "mistral"], 2)])
def test_a_transfer_to_another_provider_sends_valid_requests(first, second):
    odd_id = "id" * 30 + ":|"
    calls = [Call("add", {"a": 1, "b": 2}, id=odd_id), Call("transfer_to_second")]
    with FakeProvider([Say("On it.", calls, thinking="secret"), "Here."]) as provider:
        target = Agent(provider.model(second), name="second")
        chat = Conversation(Agent(provider.model(first), tools=[add], transfers=[target]))
        assert chat.send_message("go").unwrap().content == "Here."
    assert b"secret" not in provider.bodies[1]


def test_a_subagent_works_from_the_context_and_shows_its_progress():
    ledger, progress, contexts = [], [], []

    def look(context: ToolContext) -> None:
        contexts.append((context.user_id, context.deps))

    model = ScriptedModel([[call("refund", order="7"), call("look")], "Could not refund."])
    tools = [refund_tool(ledger, needs_approval=True), look]
    clerk = Agent(model, name="clerk", instructions="Do paperwork.", tools=tools)
    script = [call("clerk", task="refund it"), "Sorry."]
    agent = Agent(ScriptedModel(script), tools=[clerk.as_tool()])
    chat = Conversation(agent, on_progress=progress.append, user_id="ann", deps="db")
    reply = chat.send_message("order 7 is broken").unwrap()

    brief = model.requests[0].messages[0].text
    assert "order 7 is broken" in brief
    assert brief.endswith("refund it")
    assert (ledger, contexts) == ([], [("ann", "db")])
    assert results(chat.get_messages())[0].content == "Could not refund."
    relayed = [each.type for each in progress if each.metadata.get("subagent") == "clerk"]
    assert "tool_execution" in relayed
    assert [each.type for each in progress].count("complete") == 1
    assert reply.usage.input_tokens > sum(request.token_estimate for request in model.requests)


def test_a_subagent_that_fails_after_acting_is_not_asked_again():
    ledger = []
    model = ScriptedModel([OSError("down"), call("refund", order="7"), OSError("down")])
    clerk = Agent(model, name="clerk", tools=[refund_tool(ledger)])
    script = [call("clerk"), *[call("clerk", task="refund")] * 3, "Unsure."]
    chat = Conversation(Agent(ScriptedModel(script), tools=[clerk.as_tool()]))
    chat.send_message("go").unwrap()
    invalid, failed, unknown, refused = (each.content for each in results(chat.get_messages()))
    assert "task" in invalid
    assert "outcome unknown" not in failed
    assert "outcome unknown" in unknown
    assert "not run" in refused
    assert ledger == ["7"]


def test_a_transfer_to_oneself_is_answered_and_changes_nothing():
    model = ScriptedModel([call("transfer_to_a"), "Still me."])
    chat = Conversation(Agent(model, name="a", transfers=["a"]))
    assert chat.send_message("go").unwrap().content == "Still me."


def test_names_in_any_script_make_distinct_tools():
    model = ScriptedModel([lambda request: call(request.tools[1].name)])
    targets = [Agent(ScriptedModel([name]), name=name) for name in ("客服", "销售")]
    assert (
        Conversation(Agent(model, transfers=targets)).send_message("?").unwrap().content == "销售"
    )
