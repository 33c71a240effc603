from turnfold import Agent, Conversation, tool
from turnfold.testing import ScriptedModel, call


@tool(needs_approval=True)
def issue_refund(order_id: str, amount: float) -> str:
    """Refund an order."""
    return "refunded"


# A stand-in for a model such as "anthropic:NAME", "openai:NAME" or "local".
model = ScriptedModel([call("issue_refund", order_id="7", amount=12.5), "Done."])
with Conversation(Agent(model, tools=[issue_refund]), id="customer-42", store="support.db") as chat:
    reply = chat.send_message("Refund order 7").unwrap()  # reply.status is "awaiting_approval"
    print(chat.approve(reply.pending[0].id).unwrap().content)  # from any process, at any time
