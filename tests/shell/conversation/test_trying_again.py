"""A send whose caller left is tried again."""

import asyncio

import pytest

from support.agents import said
from turnfold import Agent, AsyncConversation, AsyncRemoteConversation, Worker
from turnfold.testing import ScriptedModel


def slow_at_first():
    return Agent(ScriptedModel([lambda _: asyncio.sleep(600), "The answer."]), name="desk")


async def time_out(chat, model):
    sending = asyncio.create_task(chat.send_message("A question.", key="k"))
    while not model.requests:
        await asyncio.sleep(0.001)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(sending, 0.001)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("by", ["key", "resume", "a remote key"])
def test_a_keyed_send_that_timed_out_gets_its_answer(by, lazy, tmp_path):
    async def main():
        agent, where = slow_at_first(), {"id": "c", "store": tmp_path / "s.db"}
        async with (
            Worker(agent, store=where["store"]),
            AsyncConversation(agent, lazy=lazy, **where) as chat,
        ):
            await time_out(chat, agent.model)
            again = AsyncRemoteConversation(timeout=30, **where) if "remote" in by else chat
            result = again.resume() if by == "resume" else again.send_message("Again.", key="k")
            assert (await result).unwrap().content == "The answer."
            assert (await chat.send_message("Again.", key="k")).unwrap().content == "The answer."
            assert said(chat.get_messages()) == ["A question."]

    asyncio.run(main())
