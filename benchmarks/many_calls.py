"""The CPU time of one reply with many calls, against one with ten times as many, on SQLite.

python benchmarks/many_calls.py [--quick]
"""

import argparse
import tempfile
import time

from report import heading, line, machine, number

from turnfold import Agent, Conversation, tool
from turnfold.testing import ScriptedModel, call


def pay(task: str) -> str:
    return "paid"


def calling(count: int, **options: object) -> Agent:
    """An agent whose first reply has this many calls."""
    calls = [call("pay", task=str(n)) for n in range(count)]
    model = ScriptedModel(lambda request: calls if len(request.messages) == 1 else "Done.")
    return Agent(model, name="shop", **options)


def clerk(*, asks: bool) -> object:
    return calling(1, tools=[tool(pay, needs_approval=asks)]).as_tool(name="pay", approvals="ask")


def seconds(count: int, *, approves: bool = False, **options: object) -> float:
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        with Conversation(calling(count, **options), store=f"{folder}/store.db") as chat:
            reply = chat.send_message("Go").value_or(None)  # past its budget, the turn fails
            for each in reply.pending if approves else ():
                chat.approve(each.id).unwrap()
            while _count(chat, "call_backgrounded") > _count(chat, "tool_finished"):
                time.sleep(0.5)
        return time.process_time() - began


def _count(chat: Conversation, kind: str) -> int:
    return sum(event.type == kind for event in chat.events())


CASES = {
    "open approvals": (100, {"tools": [tool(pay, needs_approval=True)]}),
    "approvals, then given one by one": (
        100,
        {"tools": [tool(pay, needs_approval=True)], "approves": True},
    ),
    "subagents": (100, {"tools": [clerk(asks=False)]}),
    "subagents that await approval": (100, {"tools": [clerk(asks=True)]}),
    "background calls": (100, {"tools": [tool(pay, background=True)]}),
    "calls, with max_tool_calls=20": (1000, {"tools": [pay], "max_tool_calls": 20}),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="smaller sizes, to see that it runs")
    scale = 20 if parser.parse_args().quick else 1
    seconds(2, tools=[pay])  # the first run pays for imports
    print(f"{machine()}\n\n{heading('What', 'Calls', 'Seconds', 'Ratio')}")
    for what, (count, options) in CASES.items():
        sizes = count // scale, 10 * count // scale
        few, many = (seconds(size, **options) for size in sizes)
        figures = f"{sizes[0]:,} and {sizes[1]:,}", f"{number(few)} and {number(many)}"
        print(line((what, *figures, f"{many / few:.1f}")), flush=True)
