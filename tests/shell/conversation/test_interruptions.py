"""Input that arrives while a turn is running."""

import asyncio

import pytest

from support.agents import echo, results, said
from support.fake_provider import DIALECTS, Call, FakeProvider, Say
from support.stores import until
from turnfold import Agent, AsyncConversation, Conversation, Delta
from turnfold.adapters import StoreError, open_store
from turnfold.testing import ScriptedModel, call


class Gate:
    """A tool that runs until it is let go."""

    def __init__(self):
        self.entered, self.open, self.runs = asyncio.Event(), asyncio.Event(), 0

    async def slow(self) -> str:
        self.runs += 1
        self.entered.set()
        await self.open.wait()
        return "done"


def during_a_tool(scenario, script=(), **options):
    """Run `scenario(chat, first, gate)` while the turn of the message "first" is in its tool."""

    async def main():
        gate = Gate()
        model = ScriptedModel([call("slow"), *script, *[echo] * 5])
        async with AsyncConversation(Agent(model, tools=[gate.slow]), **options) as chat:
            first = asyncio.create_task(chat.send_message("first"))
            await gate.entered.wait()
            await scenario(chat, first, gate)
            return chat

    return asyncio.run(main())


async def sent(chat, text, **options):
    """Start a send, and wait until its message is in the log."""
    task = asyncio.create_task(chat.send_message(text, **options))
    await until(lambda: text in said(e.message for e in chat.events() if e.type == "input_queued"))
    return task


def test_messages_wait_for_the_next_turn_and_share_its_reply():
    async def scenario(chat, first, gate):
        later = [await sent(chat, "b"), await sent(chat, "c")]
        gate.open.set()
        replies = await asyncio.gather(first, *later)
        assert [each.unwrap().content for each in replies] == ["first", "b+c", "b+c"]

    during_a_tool(scenario)


def test_a_sender_has_its_reply_while_the_next_turn_is_still_running():
    async def scenario(chat, first, gate):
        second = await sent(chat, "b")
        gate.open.set()
        gate.open = asyncio.Event()
        assert (await first).unwrap().content == "first"
        gate.open.set()
        assert (await second).unwrap().content == "b"

    during_a_tool(scenario, [echo, call("slow")])


def test_a_submitted_message_is_not_stranded():
    async def scenario(chat, first, gate):
        await chat.submit("b")
        gate.open.set()
        await first

    assert said(during_a_tool(scenario).get_messages(), "assistant") == ["first", "b"]


def test_next_step_steers_the_running_turn():
    async def scenario(chat, first, gate):
        later, steering = await sent(chat, "later"), await sent(chat, "left", when="next_step")
        gate.open.set()
        assert (await first).unwrap().content == (await steering).unwrap().content == "first+left"
        assert (await later).unwrap().content == "later"

    during_a_tool(scenario)


def test_now_cancels_the_running_turn_first():
    async def scenario(chat, first, gate):
        assert (await chat.send_message("stop", when="now")).unwrap().content == "first+stop"
        assert (await first).failure().kind == "cancelled"
        assert "outcome unknown" in results(chat.get_messages())[0].content

    during_a_tool(scenario)


def test_cancelling_the_driving_task_cancels_its_turn_and_others_go_on():
    async def scenario(chat, first, gate):
        second = await sent(chat, "b")
        first.cancel()
        assert (await second).unwrap().content == "first+b"
        assert (first.cancelled(), gate.runs) == (True, 1)

    during_a_tool(scenario)


def test_a_pause_lets_the_tool_finish_and_starts_nothing_more():
    async def scenario(chat, first, gate):
        await chat.pause()
        gate.open.set()
        assert (await first).unwrap().status == "paused"
        assert (await chat.send_message("b")).unwrap().status == "paused"
        assert results(chat.get_messages())[0].content == "done"
        assert (await chat.resume()).unwrap().content == "first"

    assert said(during_a_tool(scenario).get_messages(), "assistant") == ["first", "b"]


@pytest.mark.parametrize(
    ("method", "kind"), [("end_conversation", "ended"), ("reset_conversation", "cancelled")]
)
def test_ending_and_resetting_cancel_first_and_answer_every_sender(method, kind):
    async def scenario(chat, first, gate):
        second = await sent(chat, "b")
        (await getattr(chat, method)()).unwrap()
        assert (await first).failure().kind == "cancelled"
        assert (await second).failure().kind == kind

    during_a_tool(scenario)


def test_a_driver_whose_lock_was_lost_stops_and_its_call_is_not_repeated():
    store = open_store(None)

    async def scenario(chat, first, gate):
        await store.unlock("c")
        agent = Agent(ScriptedModel([call("slow"), "unsure"]), tools=[gate.slow])
        rival = AsyncConversation(agent, id="c", store=store)
        assert (await rival.resume()).unwrap().content == "unsure"
        assert ((await first).failure().kind, gate.runs) == ("lock_lost", 1)

    during_a_tool(scenario, id="c", store=store)


def test_an_append_whose_answer_was_lost_is_not_made_twice():
    class Forgetful(type(open_store(None))):
        async def append(self, id, events):
            if await super().append(id, events):
                raise StoreError("the connection dropped", transient=True)
            return False

    chat = Conversation(Agent(ScriptedModel(echo)), store=Forgetful())
    assert chat.send_message("once").unwrap().content == "once"
    assert [each.text for each in chat.get_messages()] == ["once", "once"]


def test_a_deleted_conversation_is_not_written_to_again():
    store = open_store(None)
    chat = Conversation(Agent(ScriptedModel(echo)), id="c", store=store)
    chat.send_message("a")
    asyncio.run(store.delete("c"))
    assert "deleted" in chat.send_message("b").failure().message
    assert asyncio.run(store.list_logs()) == []


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("how", ["cancel", "close"])
def test_a_send_after_a_cancel_in_mid_stream_is_valid(dialect, how):
    stalled = Say("one two three", [Call("slow")], cut=-2, stall=True)
    with FakeProvider([stalled, "ok"]) as provider:
        chat = Conversation(Agent(provider.model(dialect)))
        stream = chat.stream_message("a")
        next(item for item in stream if isinstance(item, Delta))
        if how == "cancel":
            chat.cancel().unwrap()
            assert list(stream)[-1].failure().kind == "cancelled"
        stream.close()
        provider.wait_for(lambda: provider.hangups)
        assert chat.send_message("b").unwrap().content == "ok"
    assert [each.text for each in chat.get_messages()] == ["a", "b", "ok"]
