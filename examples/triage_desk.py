"""A desk that hands each message to a specialist. A tripwire keeps out what is not the shop's job.

python examples/triage_desk.py "I was charged twice" "Do my algebra homework"
"""

import os
import sys
from typing import Literal

from turnfold import Agent, AsyncConversation, Block, Conversation, Guard, RunContext, tool

model = os.environ.get("TURNFOLD_MODEL") or "local"
judge = Agent(
    model,
    name="judge",
    instructions="What is this message about?",
    output_type=Literal["the shop", "other"],
)


async def tripwire(text: str, context: RunContext) -> Block | None:
    async with AsyncConversation(judge) as chat:
        topic = (await chat.send_message(text)).unwrap().output  # a guard that raises blocks
    return None if topic == "the shop" else Block("I can only help with the shop.")


@tool(final=True)
def open_ticket(summary: str) -> str:
    """Pass a problem with a payment on to the accounts team."""
    return f"A ticket is open: {summary}"


# After a transfer it is the other agent that answers, so each has the guard.
guards = [Guard(input=tripwire)]
billing = Agent(model, name="billing", description="Payments.", tools=[open_ticket], guards=guards)
desk = Agent(model, name="desk", instructions="Hand over.", transfers=[billing], guards=guards)

with Conversation(desk) as conversation:
    for message in sys.argv[1:]:
        result = conversation.send_message(message).map(lambda reply: reply.content)
        print(result.value_or(None) or result.failure().message)
