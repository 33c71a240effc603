from pathlib import Path

import agents
from openai import AsyncOpenAI

from . import UNANSWERED, refund

PAUSED = Path("paused.json")


async def close_open_calls(session):
    for item in await session.get_items(limit=1):
        if item.get("type") == "function_call":
            output = {"call_id": item["call_id"], "output": UNANSWERED}
            await session.add_items([{"type": "function_call_output", **output}])


async def handle(url, text, guarded):
    model = agents.OpenAIChatCompletionsModel("desk", AsyncOpenAI(base_url=url, api_key="none"))
    tools = [agents.function_tool(refund, needs_approval=True)]
    agent = agents.Agent("desk", model=model, tools=tools)
    session, given = agents.SQLiteSession("desk", "desk.db"), text
    if not text:
        try:  # only one process can rename the file, which claims the approval
            saved = (PAUSED.rename("claimed.json") if guarded else PAUSED).read_text()
        except FileNotFoundError:
            return
        given = await agents.RunState.from_string(agent, saved)
        for call in given.get_interruptions():
            given.approve(call)
    elif PAUSED.exists():
        state = await agents.RunState.from_string(agent, PAUSED.read_text())
        state.add_input(text)
        PAUSED.write_text(state.to_string())
        return
    elif guarded:
        await close_open_calls(session)
    result = await agents.Runner.run(agent, given, session=session)
    if result.interruptions:
        PAUSED.write_text(result.to_state().to_string())
    else:
        PAUSED.unlink(missing_ok=True)
