import asyncio

from turnfold import Agent, AsyncConversation
from turnfold.testing import ScriptedModel


async def main():
    inbox, replies = asyncio.Queue(), asyncio.Queue()
    agent = Agent(ScriptedModel(lambda request: f"I read {len(request.messages)} messages."))
    async with AsyncConversation(agent, on_message=replies.put, max_turns=1) as chat:
        for text in ("hi", "one more thing", "and this"):
            inbox.put_nowait(text)
        (await chat.listen(inbox)).unwrap()
    assert (await replies.get()).content == "I read 3 messages."


asyncio.run(main())
