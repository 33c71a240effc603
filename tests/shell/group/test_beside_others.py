"""A group on a store that workers serve, and whose operator redacts it."""

import asyncio

from turnfold import Agent, AsyncGroup, AsyncRemoteConversation, Worker
from turnfold.core import Fault, Problem
from turnfold.testing import ScriptedModel


def test_an_open_group_takes_up_redacted_text(any_store):
    async def main():
        model = ScriptedModel(lambda _: "Noted.")
        async with AsyncGroup("cards", id="g", store=any_store) as group:
            group.add_agent(Agent(model, name="clerk"))
            (await group.add_message("ann", "Mine is 4111.")).unwrap()
            (await group.converse("clerk", "{{conversation}}")).unwrap()
            assert await any_store.redact("g", lambda text: text.replace("4111", "####"))
            (await group.converse("clerk", "{{conversation}}")).unwrap()
            assert group.conversation_history[0].text == "Mine is ####."
            assert "4111" not in repr([group.events(), model.requests[-1].messages])

    asyncio.run(main())


def test_no_worker_takes_a_speech_up_and_an_outage_fails_it(any_store):
    async def main():
        away = Fault(Problem("model_error", "503"), "transient")
        clerk = Agent(ScriptedModel([away, "Here.", "Hello."]), name="clerk", max_retries=0)
        async with Worker(clerk, store=any_store), AsyncGroup("t", store=any_store) as group:
            group.add_agent(clerk)
            assert (await group.converse("clerk", "Speak.")).failure().kind == "model_error"
            assert (await group.resume()).unwrap().content == "Here."
            chat = AsyncRemoteConversation(store=any_store, timeout=30)
            assert (await chat.send_message("Hi.")).unwrap().content == "Hello."
            assert [log.id for log in await any_store.list_logs(agent="clerk")] == [chat.id]

    asyncio.run(main())
