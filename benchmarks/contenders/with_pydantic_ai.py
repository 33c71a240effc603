"""pydantic-ai. On SQLite it uses `StepPersistence`, its way to save a run as it goes."""

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart, UsageLimits
from work import ANSWER, PROMPT, add, plain_add


def choose_model(steps, url):
    if url:
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        return OpenAIChatModel("bench", provider=OpenAIProvider(base_url=url, api_key="none"))
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.usage import RequestUsage

    async def reply(messages, info):
        n = len(messages) // 2
        part = ToolCallPart("add", {"a": n, "b": 1}, f"c{n}") if n < steps else TextPart(ANSWER)
        # Given no usage, FunctionModel would estimate it from the whole history at each step.
        return ModelResponse([part], usage=RequestUsage(input_tokens=1, output_tokens=1))

    return FunctionModel(reply)


def persistence(store):
    import sqlite3

    from pydantic_ai_harness.step_persistence import SqliteStepStore, StepPersistence

    # Given a path, the store would open a connection for each write, which costs more.
    connection = sqlite3.connect(store, check_same_thread=False, isolation_level=None)
    connection.execute("PRAGMA journal_mode=WAL")
    return StepPersistence(store=SqliteStepStore(connection=connection))


def outcome(result):
    return result.output, [each.parts[0].content for each in result.all_messages()[2::2]]


def prepare(steps, url, store):
    capabilities = [persistence(store)] if store else []
    agent = Agent(choose_model(steps, url), tools=[add], capabilities=capabilities)

    async def turn():
        limits = UsageLimits(request_limit=steps + 1)
        return outcome(await agent.run(PROMPT.format(steps=steps), usage_limits=limits))

    return turn


def prepare_plain(steps, url, store):
    agent = Agent(choose_model(steps, url), tools=[plain_add])
    limits = UsageLimits(request_limit=steps + 1)
    return lambda: outcome(agent.run_sync(PROMPT.format(steps=steps), usage_limits=limits))
