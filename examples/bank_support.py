"""A bank's support agent. Its instructions, its tool and its answer are typed, from `deps` on.

python examples/bank_support.py "I have lost my card, 4111 1111 1111 1111"
"""

import os
import re
import sys
from dataclasses import dataclass

from turnfold import Agent, Conversation, Guard, Replace, RunContext, ToolContext


@dataclass
class Customer:
    name: str
    cents: int


@dataclass
class Advice:
    text: str
    freeze_card: bool


def instructions(context: RunContext[Customer]) -> str:
    return f"You are a bank's support, talking to {context.deps.name}. Freeze a card that is lost."


def balance(context: ToolContext[Customer]) -> str:
    """The customer's balance."""
    return f"{context.deps.cents / 100:.2f} dollars"


def hide_cards(text: str, context: RunContext[Customer]) -> Replace:
    return Replace(re.sub(r"\b\d(?:[ -]?\d){12,18}\b", "[card]", text))


agent = Agent(
    os.environ.get("TURNFOLD_MODEL") or "local",
    name="bank",
    instructions=instructions,
    tools=[balance],
    output_type=Advice,
    guards=[Guard(input=hide_cards, result=hide_cards, output=hide_cards)],
)

with Conversation(agent, deps=Customer("Ada", 12_345)) as chat:
    reply = chat.send_message(sys.argv[1]).alt(lambda error: sys.exit(f"error: {error}")).unwrap()
print(reply.output.text)
if reply.output.freeze_card:
    print("(The card is frozen.)")
