from pydantic_ai import Agent, DeferredToolRequests, Tool
from pydantic_ai.conversation import Conversation
from pydantic_ai.conversation_store import ConversationConflict
from pydantic_ai.messages import repair_messages
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai_harness.conversation_store import SqliteConversationStore

from . import refund


async def handle(url, text, guarded):
    model = OpenAIChatModel("desk", provider=OpenAIProvider(base_url=url, api_key="none"))
    tools = [Tool(refund, requires_approval=True)]
    agent = Agent(model, tools=tools, output_type=[str, DeferredToolRequests])
    store = SqliteConversationStore(database="desk.db")
    past = await store.load("desk") or Conversation(conversation_id="desk")
    pending, verdicts = past.deferred_tool_requests, None
    if not text:
        if not pending:
            return
        verdicts = pending.build_results(approve_all=True)
    if guarded:
        past.deferred_tool_requests = None
        if text:
            past.messages = repair_messages(past.messages)
        else:
            try:  # only one process can save this revision, which claims the approval
                await store.save(past)
            except ConversationConflict:
                return
    await store.save(await agent.run(text, conversation=past, deferred_tool_results=verdicts))
