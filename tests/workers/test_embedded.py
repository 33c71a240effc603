"""A `Worker` and its clients in one process."""

import asyncio

from turnfold import (
    Agent,
    AsyncConversation,
    AsyncRemoteConversation,
    Progress,
    Worker,
)
from turnfold.testing import ScriptedModel, call


def echo(request):
    return f"you said {request.messages[-1].text}"


def lookup(order: str) -> str:
    """Look an order up."""
    return "shipped"


def test_it_answers_and_the_client_has_the_getters(store_location):
    async def main():
        agent = Agent(ScriptedModel(echo), instructions="Be brief.")
        async with (
            Worker(agent, store=store_location),
            AsyncRemoteConversation(store=store_location, timeout=60) as chat,
        ):
            (await chat.update_metadata("plan", "gold")).unwrap()
            assert (await chat.send_message("hi")).unwrap().content == "you said hi"
            assert [it.text for it in chat.get_messages()] == ["Be brief.", "hi", "you said hi"]
            assert (chat.get_metadata(), chat.get_analytics().turn_count) == ({"plan": "gold"}, 1)
            assert [it.streamed for it in chat.events() if it.type == "model_replied"] == [True]
            async with (await chat.fork()).unwrap() as fork:
                assert (await fork.send_message("on")).unwrap().content == "you said on"
                assert len(fork.get_messages()) == len(chat.get_messages()) + 2

    asyncio.run(main())


def test_a_remote_stream_has_what_a_local_one_has(store_location):
    def agent():
        script = [["Let me see.", call("lookup", order="7")], "It has shipped."]
        return Agent(ScriptedModel(script), tools=[lookup])

    async def shown(chat):
        *items, result = [item async for item in chat.stream_message("Where is it?")]
        kinds = (f"<{it.type}>" if isinstance(it, Progress) else it.text for it in items)
        return "".join(kinds).replace("<thinking>", ""), result.unwrap().content

    async def main():
        async with (
            Worker(agent(), store=store_location),
            AsyncRemoteConversation(store=store_location) as chat,
        ):
            return await shown(chat), await shown(AsyncConversation(agent()))

    remote, local = asyncio.run(main())
    assert remote == local
    assert remote[0] == "Let me see.<tool_execution><tool_result>It has shipped.<complete>"
