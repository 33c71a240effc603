"""A returns process: a fixed workflow with a model in two of its steps. Each line is a process.

python examples/returns_process.py open "It came broken"
python examples/returns_process.py approve
python examples/returns_process.py arrived dented
"""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from turnfold import Agent, CallFailed, Conversation, Flow, tool, workflow

model = os.environ.get("TURNFOLD_MODEL") or "local"
PAYMENTS = Path("payments.txt")


@dataclass
class Ticket:
    order: int
    text: str


@dataclass
class Order:
    id: int
    price: int


@tool(repeatable=True)
def find_order(order: int) -> Order:
    return Order(order, price=40)


@tool(needs_approval=True)
def refund(order: int, amount: int) -> None:
    with PAYMENTS.open("a") as payments:
        print(order, amount, file=payments)


@tool(repeatable=True)
def is_refunded(order: int) -> bool:
    lines = PAYMENTS.read_text().splitlines() if PAYMENTS.exists() else []
    return any(line.startswith(f"{order} ") for line in lines)


classifier = Agent(
    model,
    name="classifier",
    instructions="Why does the customer return the item?",
    output_type=Literal["damaged", "unwanted"],
)
writer = Agent(model, name="writer", instructions="Write one kind sentence to the customer.")


async def refund_once(flow: Flow, order: int, amount: int) -> None:
    """A crash inside the refund leaves its outcome unknown, so look before asking for it again."""
    while True:
        try:
            return await flow.call(refund, order=order, amount=amount)
        except CallFailed as failure:
            if failure.status != "unknown":
                raise
        if await flow.call(is_refunded, order=order):
            return None


@workflow(tools=[find_order, refund, is_refunded, classifier, writer])
async def returns(flow: Flow, ticket: Ticket) -> str:
    order = await flow.call(find_order, order=ticket.order)
    reason = await flow.ask(classifier, ticket.text)
    amount = order.price if reason == "damaged" else order.price - 5
    await refund_once(flow, order.id, amount)
    parcel = await flow.wait_for("warehouse", timeout=7 * 86_400)
    return await flow.ask(writer, f"We have refunded {amount}. The parcel came back {parcel}.")


if __name__ == "__main__":
    with Conversation(returns, id="return-7", store="shop.db") as run:
        match sys.argv[1:]:
            case ["open", text]:
                result = run.send_message(Ticket(7, text))
            case ["approve"] if pending := run.pending_approvals():
                result = run.approve(pending[0].id)
            case ["arrived", state]:
                result = run.signal("warehouse", state).bind(lambda _: run.resume())
            case _:
                sys.exit(__doc__)
        print(result.map(lambda reply: reply.content or reply.status).value_or(result))
