"""openai-agents. Its own ScriptedModel copies the history at each step, so this one is leaner."""

import agents
from openai import AsyncOpenAI
from openai.types import responses
from work import ANSWER, PROMPT, add, plain_add

agents.set_tracing_disabled(True)


class Scripted(agents.Model):
    def __init__(self, steps):
        self.steps = steps

    async def get_response(self, system_instructions, input, *args, **options):
        n = len(input) // 2
        if n < self.steps:
            item = responses.ResponseFunctionToolCall(
                type="function_call", call_id=f"c{n}", name="add", arguments=f'{{"a":{n},"b":1}}'
            )
        else:
            text = responses.ResponseOutputText(type="output_text", text=ANSWER, annotations=[])
            item = responses.ResponseOutputMessage(
                id="m", type="message", role="assistant", status="completed", content=[text]
            )
        return agents.ModelResponse(output=[item], usage=agents.Usage(), response_id=None)

    def stream_response(self, *args, **options):
        raise NotImplementedError("no benchmark streams")


def outcome(result):
    outputs = (item for item in result.new_items if item.type == "tool_call_output_item")
    return result.final_output, [item.output for item in outputs]


def prepare(steps, url, store):
    model = Scripted(steps)
    if url:
        model = agents.OpenAIChatCompletionsModel(
            "bench", AsyncOpenAI(base_url=url, api_key="none")
        )
    agent = agents.Agent(name="counter", model=model, tools=[agents.function_tool(add)])

    async def turn():
        session = agents.SQLiteSession("bench", store) if store else None
        prompt = PROMPT.format(steps=steps)
        result = await agents.Runner.run(agent, prompt, max_turns=steps + 1, session=session)
        if session:
            session.close()
        return outcome(result)

    return turn


def prepare_plain(steps, url, store):
    tools = [agents.function_tool(plain_add)]
    agent = agents.Agent(name="counter", model=Scripted(steps), tools=tools)
    prompt = PROMPT.format(steps=steps)
    return lambda: outcome(agents.Runner.run_sync(agent, prompt, max_turns=steps + 1))
