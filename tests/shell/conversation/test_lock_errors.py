"""A store may fail after the caller who asked it for the lock has gone."""

import asyncio

from turnfold import Agent, AsyncConversation
from turnfold.adapters.stores import StoreError
from turnfold.adapters.stores.in_memory import MemoryStore
from turnfold.testing import ScriptedModel


def test_that_failure_is_not_left_to_asyncio_to_report():
    asked, may_fail, reports = asyncio.Event(), asyncio.Event(), []

    class Failing(MemoryStore):
        async def try_lock(self, id):
            asked.set()
            await may_fail.wait()
            raise StoreError("the store is down")

    async def leave():
        asyncio.get_running_loop().set_exception_handler(lambda _, it: reports.append(it))
        chat = AsyncConversation(Agent(ScriptedModel(["Hi"])), store=Failing())
        sending = asyncio.create_task(chat.send_message("Hello"))
        await asked.wait()
        sending.cancel()
        await asyncio.wait([sending])
        may_fail.set()
        await asyncio.sleep(0.01)

    asyncio.run(leave())
    assert reports == []
