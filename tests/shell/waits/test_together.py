"""Waits combined with deploys, transfers, guards, final tools and refused requests."""

import asyncio
from dataclasses import dataclass

import pytest

from support.agents import refund_tool
from turnfold import Agent, AsyncConversation, Block, Conversation, Guard, Replace, tool
from turnfold.core import Fault, Problem
from turnfold.testing import ScriptedModel, call

REFUND = call("refund", order="7")
DELEGATE = call("billing", task="Give the money back")
REJECTED = Fault(Problem("provider_error", "bad image"), nature="rejected")


def billing(script, tools=()):
    return Agent(ScriptedModel(script), name="billing", description="Bills.", tools=tools)


def greeter(name="assistant"):
    return Agent(ScriptedModel(lambda request: "Hi."), name=name)


def texts(model):
    return [message.text for message in model.requests[-1].messages]


@pytest.mark.parametrize("background", [False, True])
def test_a_subagent_does_not_repeat_a_call_that_timed_out_in_its_turn(background):
    async def main():
        ledger, turn_over = [], asyncio.Event()

        @tool(timeout=0.05)
        async def refund(order: str) -> str:
            ledger.append(order)
            await asyncio.sleep(30)
            return "Refunded."

        async def asks_again(request):
            if background:
                await turn_over.wait()
            return REFUND

        helper = billing([asks_again, "It is unclear."], [refund]).as_tool(background=background)
        agent = Agent(ScriptedModel([REFUND, DELEGATE, "Asked.", "Noted."]), tools=[refund, helper])
        async with AsyncConversation(agent) as chat:
            (await chat.send_message("Refund it")).unwrap()
            turn_over.set()
            await chat.resume()
        return ledger

    assert asyncio.run(main()) == ["7"]


def test_a_background_result_passes_its_makers_guards_after_a_transfer():
    async def main():
        moved = asyncio.Event()

        async def late(request):
            await moved.wait()
            return "card 4242"

        mask = Guard(result=lambda text, context: Replace(text.replace("4242", "****")))
        helper = billing([late]).as_tool(background=True)
        agent = Agent(ScriptedModel([DELEGATE, "Asked."]), tools=[helper], guards=[mask])
        async with AsyncConversation(agent) as chat:
            await chat.send_message("Which card?")
            await chat.transfer(greeter("other"))
            await chat.send_message("Well?")
            moved.set()
            await chat.resume()
            return " ".join(message.text for message in chat.get_messages())

    said = asyncio.run(main())
    assert "card ****" in said
    assert "4242" not in said


def test_a_deploy_that_removes_a_waiting_background_subagent_does_not_wedge(tmp_path):
    ledger, place = [], {"id": "c", "store": tmp_path / "a.db"}
    child = billing([REFUND], [refund_tool(ledger, needs_approval=True)])
    helper = child.as_tool(background=True, approvals="ask")
    with Conversation(Agent(ScriptedModel([DELEGATE, "Asked."]), tools=[helper]), **place) as chat:
        chat.send_message("Refund it").unwrap()
        chat.resume()
        (waiting,) = chat.pending_approvals()
    with Conversation(greeter(), **place) as chat:
        chat.deny(waiting.id).unwrap()
        assert chat.send_message("Hello").unwrap().content == "Hi."
    assert ledger == []


def test_approving_the_call_of_an_agent_that_is_gone_closes_it(tmp_path):
    ledger, place = [], {"id": "c", "store": tmp_path / "a.db"}
    refund = refund_tool(ledger, needs_approval=True, background=True)
    with Conversation(Agent(ScriptedModel([REFUND, "Asked."]), tools=[refund]), **place) as chat:
        (waiting,) = chat.send_message("Refund it").unwrap().pending
        chat.transfer(greeter("other"))
        chat.send_message("Well?").unwrap()
    with Conversation(greeter("other"), **place) as chat:
        chat.approve(waiting.id).unwrap()
        assert chat.send_message("Hello").unwrap().content == "Hi."
        assert (ledger, chat.pending_approvals()) == ([], ())


def test_a_call_guard_deployed_during_an_approval_is_asked(tmp_path):
    ledger, place = [], {"id": "c", "store": tmp_path / "a.db"}
    tools = [refund_tool(ledger, needs_approval=True)]
    with Conversation(Agent(ScriptedModel([REFUND]), tools=tools), **place) as chat:
        (waiting,) = chat.send_message("Refund it").unwrap().pending
    freeze = Guard(call=lambda call, context: Block("Refunds are frozen."))
    model = ScriptedModel(["Not today."])
    with Conversation(Agent(model, tools=tools, guards=[freeze]), **place) as chat:
        chat.approve(waiting.id).unwrap()
    assert ledger == []
    assert "frozen" in model.requests[-1].messages[-1].tool_result.content


def test_a_tool_switched_off_during_an_approval_does_not_run():
    ledger = []
    refund = refund_tool(ledger, needs_approval=True, enabled=lambda it: it.state.get("on", True))
    chat = Conversation(Agent(ScriptedModel([REFUND, "Not today."]), tools=[refund]))
    (waiting,) = chat.send_message("Refund it").unwrap().pending
    chat.update_state("on", False)
    assert (chat.approve(waiting.id).unwrap().content, ledger) == ("Not today.", [])


@dataclass
class Payment:
    amount: int


@tool(final=True, needs_approval=True)
def pay(amount: int) -> Payment:
    return Payment(amount)


def test_a_final_tool_with_edited_arguments_still_gives_the_answer():
    agent = Agent(ScriptedModel([call("pay", amount=9)]), tools=[pay], output_type=Payment)
    chat = Conversation(agent)
    (waiting,) = chat.send_message("Pay").unwrap().pending
    assert chat.approve(waiting.id, arguments={"amount": 5}).unwrap().output == Payment(5)


def test_a_message_added_while_a_final_tool_waits_follows_the_answer():
    chat = Conversation(Agent(ScriptedModel([call("pay", amount=9)]), tools=[pay]))
    (waiting,) = chat.send_message("Pay").unwrap().pending
    chat.add_message("user", "Any news?")
    assert chat.approve(waiting.id).unwrap().content == '{"amount":9}'
    assert chat.get_messages()[-1].text == "Any news?"


def test_added_messages_outlast_one_refused_request_but_not_two():
    model = ScriptedModel(["Hi.", REJECTED, "Yes.", REJECTED, REJECTED, "Sorry."])
    chat = Conversation(Agent(model))
    chat.send_message("Hello")
    chat.add_message("user", "Refund me")
    chat.add_message("assistant", "I refunded order 7", author="desk")
    chat.send_message("Bad").failure()
    chat.send_message("Was I refunded?").unwrap()
    assert texts(model) == ["Hello", "Hi.", "Refund me", "I refunded order 7", "Was I refunded?"]

    chat.add_message("user", "Bad, and added")
    chat.send_message("One").failure()
    chat.send_message("Two").failure()
    chat.send_message("Three").unwrap()
    assert texts(model)[-2:] == ["Yes.", "Three"]


def test_a_notice_outlasts_the_refused_message_that_shares_its_turn():
    async def main():
        paused = asyncio.Event()

        @tool(background=True)
        async def report() -> str:
            await paused.wait()
            return "The report."

        model = ScriptedModel([call("report"), "Started.", REJECTED, "It is here."])
        async with AsyncConversation(Agent(model, tools=[report])) as chat:
            await chat.send_message("Start")
            await chat.pause()
            paused.set()
            while chat.events()[-1].type != "input_queued":
                await asyncio.sleep(0.01)
            await chat.submit("Bad")
            (await chat.resume()).failure()
            (await chat.send_message("So?")).unwrap()
        return texts(model)

    *_, notice, question = sent = asyncio.run(main())
    assert ("The report." in notice, question, "Bad" in sent) == (True, "So?", False)
