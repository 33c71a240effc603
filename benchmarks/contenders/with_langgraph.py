"""LangGraph, through `create_agent`, which its docs advise."""

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from work import ANSWER, PROMPT, add, plain_add


class Scripted(BaseChatModel):
    steps: int

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        n = len(messages) // 2
        call = {"name": "add", "args": {"a": n, "b": 1}, "id": f"c{n}"}
        message = AIMessage("", tool_calls=[call]) if n < self.steps else AIMessage(ANSWER)
        return ChatResult(generations=[ChatGeneration(message=message)])

    async def _agenerate(self, messages, *args, **options):
        return self._generate(messages)  # the default would hop to a thread


def outcome(state):
    return state["messages"][-1].content, [each.content for each in state["messages"][2::2]]


def prepare(steps, url, store, state_schema=None):
    model = Scripted(steps=steps)
    if url:
        from langchain_openai import ChatOpenAI

        model = ChatOpenAI(model="bench", base_url=url, api_key="none")
    agent = create_agent(model, [add], state_schema=state_schema)
    config = {"recursion_limit": 2 * steps + 9, "configurable": {"thread_id": "bench"}}

    async def turn():
        asked = {"messages": [("user", PROMPT.format(steps=steps))]}
        if store:
            from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

            async with AsyncSqliteSaver.from_conn_string(store) as agent.checkpointer:
                state = await agent.ainvoke(asked, config, durability="sync")
        else:
            state = await agent.ainvoke(asked, config)
        return outcome(state)

    return turn


def prepare_plain(steps, url, store):
    agent = create_agent(Scripted(steps=steps), [plain_add])
    asked = {"messages": [("user", PROMPT.format(steps=steps))]}
    return lambda: outcome(agent.invoke(asked, {"recursion_limit": 2 * steps + 9}))
