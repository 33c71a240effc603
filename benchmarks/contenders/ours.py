"""turnfold, through `AsyncConversation`."""

from itertools import cycle

from work import ANSWER, PROMPT, add

from turnfold import Agent, AsyncConversation, model


def choose_model(steps, url):
    if url:
        return model("openai:bench", base_url=url, api_key="none")
    from turnfold.testing import ScriptedModel, call

    return ScriptedModel(cycle([*(call("add", a=n, b=1) for n in range(steps)), ANSWER]))


async def prepare(steps, url, store):
    agent = Agent(choose_model(steps, url), tools=[add], max_iterations=steps + 1)

    async def turn():
        async with AsyncConversation(agent, store=store) as chat:
            reply = (await chat.send_message(PROMPT.format(steps=steps))).unwrap()
        finished = (event for event in chat.events() if event.type == "tool_finished")
        return reply.content, [event.result.content for event in finished]

    return turn
