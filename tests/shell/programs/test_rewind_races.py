"""A rewind needs no lock, so it may come while a driver is at work between turns."""

import asyncio
from types import SimpleNamespace

from turnfold import Agent, AsyncConversation
from turnfold.adapters.stores.in_memory import MemoryStore
from turnfold.core.context.prompts import DISTILL_EVERY
from turnfold.testing import ScriptedModel, assert_promises


class SlowMemory(MemoryStore):
    def __init__(self):
        super().__init__()
        self.is_remembering, self.may_finish = asyncio.Event(), asyncio.Event()

    @property
    def memory(self):
        async def remember(*_, **__):
            self.is_remembering.set()
            await self.may_finish.wait()

        async def recall(*_, **__):
            return []

        return SimpleNamespace(remember=remember, recall=recall)


def test_a_rewind_while_facts_are_being_stored_fails_no_caller():
    async def main():
        agent, store = Agent(ScriptedModel(lambda _: "preference: tea"), name="desk"), SlowMemory()
        errors = []
        chat = AsyncConversation(agent, id="c", store=store, distill=True, on_error=errors.append)

        async def talk():
            return [await chat.send_message(str(number)) for number in range(DISTILL_EVERY)]

        talking = asyncio.create_task(talk())
        await store.is_remembering.wait()
        (await AsyncConversation(agent, id="c", store=store).rewind()).unwrap()
        store.may_finish.set()
        assert {it.unwrap().content for it in await talking} == {"preference: tea"}
        assert errors == []
        assert len(chat.get_messages()) == chat.events()[-1].upto == 2 * (DISTILL_EVERY - 1)
        assert_promises(chat.events())

    asyncio.run(main())
