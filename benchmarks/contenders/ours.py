"""turnfold, through `AsyncConversation`, or `Conversation` with a plain function."""

from itertools import cycle

from work import ANSWER, PROMPT, add, plain_add

from turnfold import Agent, AsyncConversation, Conversation, model


def choose_model(steps, url):
    if url:
        return model("openai:bench", base_url=url, api_key="none")
    from turnfold.testing import ScriptedModel, call

    return ScriptedModel(cycle([*(call("add", a=n, b=1) for n in range(steps)), ANSWER]))


def outcome(chat, reply):
    finished = (event for event in chat.events() if event.type == "tool_finished")
    return reply.content, [event.result.content for event in finished]


def prepare(steps, url, store):
    agent = Agent(choose_model(steps, url), tools=[add], max_iterations=steps + 1)

    async def turn():
        async with AsyncConversation(agent, store=store) as chat:
            reply = (await chat.send_message(PROMPT.format(steps=steps))).unwrap()
        return outcome(chat, reply)

    return turn


def prepare_plain(steps, url, store):
    agent = Agent(choose_model(steps, url), tools=[plain_add], max_iterations=steps + 1)

    def turn():
        with Conversation(agent, store=store) as chat:
            reply = chat.send_message(PROMPT.format(steps=steps)).unwrap()
        return outcome(chat, reply)

    return turn
