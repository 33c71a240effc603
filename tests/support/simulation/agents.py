"""The agents under simulation. Their model and tools note what really reached them."""

import asyncio
import re

from attrs import evolve
from returns.result import Failure, Success

from turnfold import Agent, OutcomeUnknown, ToolCall, ToolContext, tool
from turnfold.core import Fault, ModelSpec, Problem, Response, Text, Usage
from turnfold.core.formats.dialects import encode_request
from turnfold.core.values.messages import from_model
from turnfold.testing.processes import current_process

TAG = re.compile(r"<m\d+>")  # each message that a caller sends is one of these
SERIAL = re.compile(r"#(\d+)")  # each reply or fault names the request that it answers
NATURES = ["transient"] * 5 + ["rejected", "overflow", "mistake", "fatal"]


async def side_effect(name, context):
    process = current_process.get()
    cluster = process.cluster
    process.check_alive()
    cluster.note(f"{process.name} runs {name} for {context.call_id}")
    length = len(cluster.disk.events)
    cluster.effects.append((name, context.call_id, context.idempotency_key, length))
    await cluster.delay(0.2)
    process.may_crash("crash in a tool")
    if cluster.strikes("hung tool"):
        if cluster.dice.random() < 0.3:
            raise OutcomeUnknown("the bank did not answer")
        await asyncio.sleep(60)
    return "done"


async def is_large(call):
    await current_process.get().cluster.delay(0.05)
    return call.arguments["order"] > 1


@tool(repeatable=True, timeout=2)
async def lookup(order: int, context: ToolContext):
    return await side_effect("lookup", context)


@tool(timeout=2)
async def charge(order: int, context: ToolContext):
    return await side_effect("charge", context)


@tool(needs_approval=True, timeout=2)
async def refund(order: int, context: ToolContext):
    return await side_effect("refund", context)


@tool(needs_approval=is_large, timeout=2)
async def discount(order: int, context: ToolContext):
    return await side_effect("discount", context)


class Model:
    """Calls tools at random. Its answer lists the messages that it has not answered before."""

    def __init__(self, provider, dialect):
        self.spec = ModelSpec(provider, "simulated", dialect)

    async def respond(self, request, on_delta):
        process = current_process.get()
        cluster, dice = process.cluster, process.cluster.dice
        process.check_alive()
        serial = f"#{len(cluster.requests)}"
        cluster.note(f"{process.name} asks the model, {serial}")
        cluster.requests.append((encode_request(request), request, len(cluster.disk.events)))
        await cluster.delay(0.2)
        if cluster.strikes("provider fault"):
            if dice.random() < 0.15:
                stop = dice.choice(["truncated", "refused"])
                return Success(Response(from_model((Text(serial), _call(dice, request))), stop))
            return Failure(Fault(Problem("model_error", serial), dice.choice(NATURES)))
        if not cluster.is_winding_up and dice.random() < 0.55:
            calls = [_call(dice, request) for _ in range(dice.choice([1, 1, 2, 3]))]
            parts = (Text(serial), *calls)
        else:
            parts = (Text(f"{serial} answers {' '.join(_unanswered(request.messages))}"),)
        return Success(Response(from_model(parts), usage=Usage(request.token_estimate, 5)))


def _call(dice, request):
    id = dice.choice(["", "same", f"call_{dice.randrange(10**6)}"])
    return ToolCall(id, dice.choice(request.tools).name, {"order": dice.choice([1, 1, 2])})


def _unanswered(messages):
    tags = []
    for message in messages:
        if message.role == "user":
            tags += TAG.findall(message.text)
        elif " answers " in message.text:
            tags.clear()
    return tags


class Summarizer:
    spec = ModelSpec("summarizer")

    async def respond(self, request, on_delta):
        cluster = current_process.get().cluster
        await cluster.delay(0.3)
        if cluster.strikes("provider fault"):
            return Failure(Fault(Problem("model_error", "no summary today")))
        return Success(Response(from_model((Text("They spoke of orders."),))))


TOOLS = [lookup, charge, refund, discount]
BILLING = Agent(
    Model("openai-responses", "openai-responses"),
    name="billing",
    instructions="You do the books.",
    tools=TOOLS,
    transfers=["support"],
    max_parallel_tools=1,
    max_iterations=6,
)
SUPPORT = Agent(
    [Model("anthropic", "anthropic"), Model("mistral", "openai")],
    name="support",
    instructions="You are support.",
    tools=TOOLS,
    transfers=[BILLING],
    max_retries=1,
    max_iterations=6,
)
# During a deployment, processes disagree about the agent.
NEXT_RELEASE = evolve(SUPPORT, model=SUPPORT.model[1], instructions="Be brief.", tools=TOOLS[1:])
