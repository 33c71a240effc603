"""A workflow and a coding agent, for workers and commands to load."""

import os
from dataclasses import dataclass
from pathlib import Path

from turnfold import Agent, Flow, code_tool, tool, workflow
from turnfold.testing import ScriptedModel, call


@dataclass
class Ticket:
    order: int


@tool(needs_approval=True)
def refund(order: int) -> str:
    with Path(os.environ["OFFICE_FOLDER"], "ledger").open("a") as ledger:
        print(order, file=ledger)
    return f"refunded {order}"


def reply(request):
    result = request.messages[-1].tool_result
    script = f"await refund(order={request.messages[0].text})"
    return result.content if result else call("run_code", code=script)


clerk = Agent(ScriptedModel(reply), name="clerk", tools=[code_tool([refund])])


@workflow(tools=[refund, clerk])
async def returns(flow: Flow, ticket: Ticket) -> list[str]:
    await flow.sleep(0.2)
    first = await flow.call(refund, order=ticket.order)
    second = await flow.ask(clerk, str(ticket.order + 1))
    return [first, second, await flow.wait_for("parcel")]
