"""The agent that the tests' workers serve. It refunds each order that a message names."""

import asyncio
import os
from pathlib import Path

from turnfold import Agent, AsyncConversation, ToolContext, tool
from turnfold.testing import ScriptedModel, call

FOLDER = Path(os.environ["OFFICE_FOLDER"])


def note(name, order):
    with (FOLDER / name).open("a") as file:
        file.write(f"{order}\n")


async def refund(order: str) -> str:
    """Refund an order."""
    note("ledger", order)
    for name in (order, os.getpid()):
        if (hold := FOLDER / f"hold-{name}").exists():
            note(f"held-{name}", order)
        while hold.exists():
            await asyncio.sleep(0.02)
    return f"refunded {order}"


def whoami(context: ToolContext) -> str:
    """Say what the worker was given."""
    return f"{context.deps} for {context.user_id}"


def script(request):
    turn = []
    for message in request.messages:
        if message.role == "user" and turn and turn[-1].role != "user":
            turn = []
        turn.append(message)
    texts = [message.text for message in turn if message.role == "user"]
    results = [message.tool_result for message in turn if message.role == "tool_result"]
    calls = [
        call(name, order=order) if order else call(name)
        for name, _, order in (text.partition(" ") for text in texts)
        if name in ("refund", "guarded", "whoami")
    ]
    if (FOLDER / "break-model").exists():
        return RuntimeError("the model is away")
    # Like a careless model, it asks again when it does not know whether a refund was made.
    if len(results) == len(calls):
        calls = [it for it, got in zip(calls, results, strict=True) if "unknown" in got.content]
    elif results:
        calls = []
    return calls or "+".join(texts)


guarded = tool(refund, name="guarded", needs_approval=True)
agent = Agent(
    ScriptedModel(script), name="office", tools=[tool(refund, timeout=600), guarded, whoami]
)


async def with_options(*, id, store):
    if id == "unopenable" and not (FOLDER / "mended").exists():
        raise KeyError("a secret cause")

    def on_message(reply):
        note("replied", id)

    return AsyncConversation(
        agent, id=id, store=store, deps="the deps", history_limit=9, on_message=on_message
    )
