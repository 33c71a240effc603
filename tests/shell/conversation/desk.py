"""A support desk for tests to run as a real process: desk.py STORE URL FOLDER ACTION...

An action is `method` or `method:argument`; they run at once, and give JSON. Files in FOLDER are
its ledger, and tell its tools when to hang.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from turnfold import Agent, Conversation, ToolContext, model, tool

store, url, folder, *actions = sys.argv[1:]
folder = Path(folder)


def act(name, note):
    with (folder / name).open("a") as ledger:
        ledger.write(f"{note}\n")
    while (folder / f"hold-{name}").exists():
        time.sleep(0.01)
    return f"{name} done"


@tool(needs_approval=True)
def refund(order: str) -> str:
    return act("refund", order)


def notify() -> str:
    return act("notify", "sent")


@tool(repeatable=True)
def lookup(context: ToolContext) -> str:
    return act("lookup", context.idempotency_key)


def perform(action):
    method, *arguments = action.split(":")
    try:
        reply = getattr(chat, method)(*arguments).alt(lambda error: {"error": error.kind})
    except KeyboardInterrupt:
        return {"error": "interrupted"}
    return reply.map(lambda it: {"content": getattr(it, "content", it)}).value_or(None) or (
        reply.failure()
    )


agent = Agent(model("anthropic:fake", base_url=url), tools=[refund, notify, lookup])
with Conversation(agent, id="desk", store=store) as chat:
    (folder / f"ready-{time.time_ns()}").touch()
    while (folder / "hold-start").exists():
        time.sleep(0.001)
    outcomes = map if len(actions) == 1 else ThreadPoolExecutor(len(actions)).map
    print(json.dumps(list(outcomes(perform, actions))))
