from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

from . import refund


async def handle(url, text):
    model = ChatOpenAI(model="desk", base_url=url, api_key="none")
    config, guard = (
        {"configurable": {"thread_id": "desk"}},
        HumanInTheLoopMiddleware({"refund": True}),
    )
    async with AsyncSqliteSaver.from_conn_string("desk.db") as saver:
        agent = create_agent(model, [refund], middleware=[guard], checkpointer=saver)
        given = {"messages": [("user", text)]} if text else None
        if not text and (await agent.aget_state(config)).interrupts:
            given = Command(resume={"decisions": [{"type": "approve"}]})
        await agent.ainvoke(given, config, durability="sync")
