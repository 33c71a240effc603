"""A shell of your own around the pure core, with tools, retries and approvals.

The core says what comes next. This loop does it, and appends what happened. Run it with
`uv run examples/own_shell.py`; give `chat` any `turnfold.model(...)` in place of the script.
"""

import asyncio
import random

from turnfold import core
from turnfold.testing import ScriptedModel, call


def refund(order: str) -> str:
    return f"Order {order} is refunded."


async def chat(model, tools, text, ask, guarded=()):
    """Answer `text`, and give the log. `ask(call)` decides the calls of the `guarded` tools."""
    state, log = core.State(), []

    def append(*events):
        nonlocal state
        for event in events:
            state = core.reduce(state, event).unwrap()
            log.append(event)  # a durable shell would store it here, before going on

    specs = tuple(core.ToolSpec(name, guarded=name in guarded) for name in tools)
    append(core.Opened(), core.Configured(core.Config(models=(model.spec,), tools=specs)))
    append(*core.send(state, text).unwrap())
    while True:
        match core.decide(state):
            case core.Record(events) | core.StartTurn(events):
                append(*events)
            case core.CallModel(index, delay_ms):  # a retry is the same command, with a delay
                await asyncio.sleep(delay_ms / 1000)
                result = await model.respond(core.build_request(state, index), lambda delta: None)
                reply = result.value_or(None) or result.failure()
                append(core.record_reply(state, reply, index, jitter=random.random()))
            case core.ScreenCall(pending):
                append(core.CallScreened(pending.id, needs_approval=True))
            case core.AwaitApproval([pending, *_]):
                append(*(core.approve if ask(pending) else core.deny)(state, pending.id).unwrap())
            case core.RunTools([due, *_]):
                append(core.ToolStarted(due.id))
                try:
                    result = core.ToolResult(due.id, tools[due.name](**due.arguments))
                except Exception as error:
                    result = core.ToolResult(due.id, repr(error), is_error=True)
                append(core.ToolFinished(result))
            case _:
                return log


if __name__ == "__main__":
    busy = core.Fault(core.Problem("model_error", "overloaded"), "transient", retry_after_ms=10)
    script = ScriptedModel([busy, call("refund", order="7"), "Done."])
    work = chat(script, {"refund": refund}, "Refund order 7", lambda _: True, guarded=["refund"])
    print(*(event.type for event in asyncio.run(work)), sep="\n")
