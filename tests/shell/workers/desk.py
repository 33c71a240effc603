"""The agent that these tests' worker processes serve. DESK_RELEASE stands for a deploy."""

import asyncio
import os
import time
from pathlib import Path

from returns.result import Success

from turnfold import Agent, AsyncConversation, Deferred, Delta, tool
from turnfold.core import Response
from turnfold.core.values.messages import said
from turnfold.testing import ScriptedModel, call

FOLDER = Path(os.environ["OFFICE_FOLDER"])
RELEASE = os.environ.get("DESK_RELEASE", "1")
STORY = "Once upon a time there was a log."


def note(name, text):
    with (FOLDER / name).open("a") as file:
        file.write(f"{text}\n")


async def pass_hold(name):
    if (hold := FOLDER / f"hold-{name}").exists():
        note(f"held-{name}", os.getpid())
    while hold.exists():
        await asyncio.sleep(0.02)


async def refund(order: str, amount: int = 10) -> str:
    """Refund an order."""
    note("ledger", f"{order}:{amount}")
    await pass_hold(order)
    return f"refunded {order}"


def check(order: str) -> Deferred:
    """Ask the bureau."""
    note("ledger", f"check:{order}")
    return Deferred()


def hurry(order: str) -> Deferred:
    """Ask the bureau, which has until the time that the test gives."""
    return Deferred(timeout=max(float(order) - time.time(), 0.001))


def script(request):
    """`TOOL ORDER` makes that call. Anything else, a result too, is said back."""
    last = request.messages[-1]
    if last.role == "tool_result":
        return last.tool_result.content
    if last.text == "fail":
        return RuntimeError("the model is away")
    name, _, rest = last.text.partition(" ")
    if name == "clerk":
        return call(name, task=rest)
    return call(name, order=rest) if name in {it.name for it in request.tools} else last.text


class Storyteller(ScriptedModel):
    async def respond(self, request, on_delta):
        if request.messages[-1].text != "story":
            return await super().respond(request, on_delta)
        for word in ("Once", " upon", " a time"):
            on_delta(Delta("text", word))
        await pass_hold("story")
        on_delta(Delta("text", STORY.removeprefix("Once upon a time")))
        return Success(Response(said("assistant", STORY)))


def delegate(name, tool_name, tools, **arguments):
    def script(request):
        note("asked", name)
        result = request.messages[-1].tool_result
        return f"{name}: {result.content}" if result else call(tool_name, **arguments)

    return Agent(ScriptedModel(script), name=name, tools=tools).as_tool(approvals="ask")


guarded = tool(refund, name="guarded", needs_approval=True)
cashier = delegate("cashier", "guarded", [guarded], order="deep")
agent = Agent(
    Storyteller(script),
    name="desk",
    instructions=f"Release {RELEASE}.",
    tools=[
        tool(refund, timeout=600),
        guarded,
        tool(refund, name="brief", needs_approval=True, approval_timeout=1),
        check,
        hurry,
        delegate("clerk", "cashier", [cashier], task="refund it"),
    ],
)


def opener(*, id, store):
    if id.startswith("broken") and not (FOLDER / "mended").exists():
        raise KeyError("no such tenant")
    return AsyncConversation(agent, id=id, store=store)
