from turnfold import Agent, AsyncConversation, model, tool

from . import refund


async def handle(url, text, guarded):
    tools = [tool(needs_approval=True)(refund)]
    agent = Agent(model("openai:desk", base_url=url, api_key="none"), tools=tools)
    async with AsyncConversation(agent, id="desk", store="desk.db") as chat:
        if text:
            (await chat.send_message(text)).unwrap()
        elif pending := chat.pending_approvals():
            (await chat.approve(pending[0].id)).unwrap()
        else:
            (await chat.resume()).unwrap()
