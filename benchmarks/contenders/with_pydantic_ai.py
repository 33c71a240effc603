"""pydantic-ai. Its slim build has no SQLite store."""

from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart, UsageLimits
from work import ANSWER, PROMPT, add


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


async def prepare(steps, url, store):
    agent = Agent(choose_model(steps, url), tools=[add])

    async def turn():
        limits = UsageLimits(request_limit=steps + 1)
        result = await agent.run(PROMPT.format(steps=steps), usage_limits=limits)
        return result.output, [each.parts[0].content for each in result.all_messages()[2::2]]

    return turn
