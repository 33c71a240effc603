from turnfold import Agent, Conversation, tool
from turnfold.testing import ScriptedModel, call

refunds = []


@tool(needs_approval=True)
def issue_refund(order_id: str) -> str:
    """Refund an order."""
    refunds.append(order_id)
    return "refunded"


model = ScriptedModel([call("issue_refund", order_id="7"), "Done.", "You are welcome."])
agent = Agent(model, tools=[issue_refund])

with Conversation(agent, id="customer-42", store="support.db") as chat:
    assert chat.send_message("Refund order 7").unwrap().status == "awaiting_approval"
    chat.send_message("Thanks!")  # kept, and answered once this turn has finished

with Conversation(agent, id="customer-42", store="support.db") as chat:  # later, elsewhere
    (pending,) = chat.pending_approvals()
    assert chat.approve(pending.id).unwrap().content == "Done."
    assert chat.approve(pending.id).unwrap().content == "Done."  # spent once
    assert chat.deny(pending.id).failure().kind == "conflict"
    assert chat.get_messages()[-1].content == "You are welcome."
assert refunds == ["7"]
