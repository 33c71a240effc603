"""A fan-out over 500 tickets. Those that need a person wait, and hold up no other.

python examples/ticket_fan_out.py
"""

from collections import Counter

from turnfold import Conversation, Flow, tool, workflow


@tool(repeatable=True)
async def amount_claimed(ticket: int) -> int:
    return 900 if ticket % 100 == 0 else 20


@tool(needs_approval=lambda call: call.arguments["amount"] > 100)
async def pay(ticket: int, amount: int) -> str:
    paid.append(ticket)
    return "large" if amount > 100 else "small"


async def settle(flow: Flow, ticket: int) -> str:
    amount = await flow.call(amount_claimed, ticket=ticket)
    return await flow.call(pay, ticket=ticket, amount=amount)


@workflow(tools=[amount_claimed, pay])
async def backlog(flow: Flow, tickets: list[int]) -> dict[str, int]:
    return Counter(await flow.gather(*(settle(flow, ticket) for ticket in tickets)))


paid: list[int] = []
with Conversation(backlog) as run:
    reply = run.send_message(list(range(500))).unwrap()
    print(f"{len(paid)} paid, and {len(reply.pending)} await approval")
    while reply.pending:
        reply = run.approve(reply.pending[0].id).unwrap()
    print(reply.output)
