"""A support backend with no locks or idempotency keys of its own, that never refunds twice.

Each command is a request, and any number may run at once or be killed half way.

    python examples/support_backend.py ada say "Refund order 7, for 12.50"
    python examples/support_backend.py ada approve CALL_ID    # or deny
"""

import json
import os
import sys

from turnfold import Agent, Conversation, tool


@tool(needs_approval=True)
def issue_refund(order_id: int, amount: float) -> str:
    """Refund an order."""
    with open("refunds.csv", "a") as ledger:
        ledger.write(f"{order_id},{amount:.2f}\n")
    return f"Refunded {amount:.2f} for order {order_id}."


model = os.environ.get("TURNFOLD_MODEL") or "local"
agent = Agent(model, name="support", instructions="You are a shop's support.", tools=[issue_refund])

customer, action, text = sys.argv[1:]
with Conversation(agent, id=customer, store="support.db") as chat:
    handle = {"say": chat.send_message, "approve": chat.approve, "deny": chat.deny}[action]
    reply = handle(text).alt(lambda error: sys.exit(f"error: {error}")).unwrap()
pending = [
    {"id": call.id, "name": call.name, "arguments": call.checked_arguments}
    for call in reply.pending
]
print(json.dumps({"status": reply.status, "content": reply.content, "pending": pending}))
