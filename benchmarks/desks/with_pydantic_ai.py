from pathlib import Path

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, Tool
from pydantic_ai.conversation import ConversationTypeAdapter
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from . import refund


async def handle(url, text):
    model = OpenAIChatModel("desk", provider=OpenAIProvider(base_url=url, api_key="none"))
    tools = [Tool(refund, requires_approval=True)]
    agent = Agent(model, tools=tools, output_type=[str, DeferredToolRequests])
    saved, verdicts = Path("desk.json"), None
    past = ConversationTypeAdapter.validate_json(saved.read_bytes()) if saved.exists() else None
    if not text:
        pending = past.deferred_tool_requests.approvals
        verdicts = DeferredToolResults(approvals={call.tool_call_id: True for call in pending})
    result = await agent.run(text, conversation=past, deferred_tool_results=verdicts)
    saved.write_bytes(ConversationTypeAdapter.dump_json(result.conversation))
