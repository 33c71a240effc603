from pathlib import Path

import agents
from openai import AsyncOpenAI

from . import refund


async def handle(url, text):
    model = agents.OpenAIChatCompletionsModel("desk", AsyncOpenAI(base_url=url, api_key="none"))
    tools = [agents.function_tool(refund, needs_approval=True)]
    agent, saved, given = agents.Agent("desk", model=model, tools=tools), Path("paused.json"), text
    if not text:
        given = await agents.RunState.from_string(agent, saved.read_text())
        for call in given.get_interruptions():
            given.approve(call)
    result = await agents.Runner.run(agent, given, session=agents.SQLiteSession("desk", "desk.db"))
    if result.interruptions:
        saved.write_text(result.to_state().to_string())
    elif not text:
        saved.unlink(missing_ok=True)
