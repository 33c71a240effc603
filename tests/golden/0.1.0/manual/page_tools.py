from typing import Literal

from turnfold import Agent, Conversation, tool
from turnfold.testing import ScriptedModel, call


def lookup_order(order_id: int, detail: Literal["short", "full"] = "short") -> dict:
    """Look up an order.

    Args:
        order_id: The number on the receipt.
    """
    return {"id": order_id, "total": 250}


@tool(needs_approval=lambda call: call.arguments["amount"] > 100)
async def issue_refund(order_id: int, amount: float) -> str:
    """Refund an order."""
    return f"Refunded {amount}"


model = ScriptedModel(
    [call("lookup_order", order_id=7), call("issue_refund", order_id=7, amount="250"), "Refunded."]
)
with Conversation(Agent(model, tools=[lookup_order, issue_refund])) as chat:
    reply = chat.send_message("Refund order 7").unwrap()
    assert reply.status == "awaiting_approval"
    assert chat.approve(reply.pending[0].id).unwrap().content == "Refunded."

from turnfold import ToolCall, ToolContext, execute_tool_calls


def stock(sku: str, context: ToolContext) -> int:
    return context.deps[sku]


[result] = execute_tool_calls([ToolCall("1", "stock", {"sku": "tea"})], [stock], deps={"tea": 3})
assert result.content == "3"

@tool(schema={"properties": {"n": {"type": "integer", "minimum": 1}}, "required": ["n"]})
def stars(n):
    return "*" * n


[result] = execute_tool_calls([ToolCall("1", "stars", {"n": 0})], [stars])
assert result.is_error and "minimum of 1" in result.content
