from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

from . import UNANSWERED, refund


def close_open_calls(state):
    last = state.values["messages"][-1] if state.values else None
    calls = getattr(last, "tool_calls", [])
    return [ToolMessage(UNANSWERED, tool_call_id=call["id"]) for call in calls]


async def handle(url, text, guarded):
    model = ChatOpenAI(model="desk", base_url=url, api_key="none")
    config = {"configurable": {"thread_id": "desk"}}
    approval = HumanInTheLoopMiddleware({"refund": True})
    async with AsyncSqliteSaver.from_conn_string("desk.db") as saver:
        agent = create_agent(model, [refund], middleware=[approval], checkpointer=saver)
        state, given = await agent.aget_state(config), None
        if text:
            given = {"messages": [*(close_open_calls(state) if guarded else []), ("user", text)]}
        elif state.interrupts:
            given = Command(resume={"decisions": [{"type": "approve"}]})
        await agent.ainvoke(given, config, durability="sync")
