"""The models under simulation, which note what reached them, and the agents of two releases."""

import re
from functools import cache

from returns.result import Failure, Success

from turnfold import Agent, Compaction, Delta, ToolCall
from turnfold.core import Fault, ModelSpec, Problem, Response, Text, Usage
from turnfold.core.formats.dialects import encode_request
from turnfold.core.values.messages import from_model
from turnfold.testing.processes import current_process

from . import tools as t
from .cluster import Asked

TAG = re.compile(r"<m\d+>")  # each message that a caller sends holds one of these
SERIAL = re.compile(r"#(\d+)")  # each reply or fault names the request that it answers
NATURES = ["transient"] * 5 + ["rejected", "overflow", "mistake", "fatal"]


class Model:
    """Calls tools at random. Its answer lists the messages that it has not answered before."""

    def __init__(self, provider, dialect, *, answers=True):
        self.spec, self._answers = ModelSpec(provider, "simulated", dialect), answers

    async def respond(self, request, on_delta):
        process = current_process.get()
        cluster, dice = process.cluster, process.cluster.dice
        process.check_alive()
        serial = f"#{len(cluster.requests)}"
        cluster.note(f"{process.name} asks the model, {serial}")
        cluster.requests.append(Asked(encode_request(request), request, len(cluster.disk.lines)))
        opening = f"{serial} {t.taint(cluster) if request.tools else ''}"
        on_delta(Delta("text", opening))
        await cluster.delay(0.2)
        if cluster.strikes("provider fault"):
            if dice.random() < 0.15:
                parts = (Text(opening), *_calls(cluster, request))
                return Success(Response(from_model(parts), dice.choice(["truncated", "refused"])))
            return Failure(Fault(Problem("model_error", serial), dice.choice(NATURES)))
        eagerness = 0.5 if request.messages[-1].role == "tool_result" else 0.85
        if request.tools and not cluster.is_winding_up and dice.random() < eagerness:
            parts = (Text(opening), *_calls(cluster, request))
        else:
            rest = f" answers {' '.join(_unanswered(request.messages))}" if self._answers else "."
            on_delta(Delta("text", rest))
            parts = (Text(opening + rest),)
        return Success(Response(from_model(parts), usage=Usage(request.token_estimate, 5)))


def _calls(cluster, request):
    dice = cluster.dice
    orders = [1, 1, 1, 2, 2, *[t.BLOCKED_ORDER, t.REPLACED_ORDER] * ("guards" in cluster.features)]
    for _ in range(dice.choice([1, 1, 2, 3]) if request.tools else 0):
        id = dice.choice(["", "same", f"call_{dice.randrange(10**6)}"])
        name, order = dice.choice(request.tools).name, dice.choice(orders)
        if cluster.effects and dice.random() < 0.2:  # as a model does when a call has failed
            name, order = cluster.effects[-1].tool, min(cluster.effects[-1].arguments["order"], 2)
        yield ToolCall(
            id, name, {"task": f"See to {order}"} if "clerk" in name else {"order": order}
        )


def _unanswered(messages):
    tags = []
    for message in messages:
        if message.role == "user":
            tags += TAG.findall(message.text)
        elif " answers " in message.text:
            tags.clear()
    return tags


SUMMARIZER = Model("anthropic", "anthropic", answers=False)
COMPACTIONS = [
    None,
    Compaction(max_tokens=60, keep_recent=2, model=SUMMARIZER),
    Compaction(max_tokens=200, keep_recent=0, model=SUMMARIZER),
    Compaction(max_tokens=300, keep_recent=2, keep_tool_results=1, model=SUMMARIZER),
]


async def _instructions(context):
    await current_process.get().cluster.delay(0.02)
    return f"Be brief, {context.state.get('count', 0)} times over."


def agents_of(cluster, *, is_next_release=False):
    """The first agent, and the one that it transfers to."""
    wanted = ("subagents", "background calls", "deferred calls", "guards")
    return _agents(*(name in cluster.features for name in wanted), is_next_release)


@cache
def _agents(has_subagents, has_background, has_deferred, has_guards, is_next_release):
    """During a deploy, processes disagree about the models, the instructions and the tools."""
    tools = [t.refund_with_a_fee] if is_next_release else [t.refund, t.lookup]
    tools += [t.charge, t.discount, *[t.credit_check] * has_deferred, *[t.export] * has_background]
    if has_subagents:
        model = Model("openai", "openai", answers=False)
        junior = Agent(model, name="junior_clerk", tools=tools[:3], max_iterations=3)
        below = junior.as_tool(approvals="deny" if is_next_release else "ask")
        clerk = Agent(model, name="clerk", tools=[*tools, below], max_iterations=4, max_retries=1)
        tools.append(clerk.as_tool(approvals="ask", history=2, compaction=COMPACTIONS[2]))
        tools.append(clerk.as_tool(name="night_clerk", approvals="ask", background=has_background))
        tools += [] if is_next_release else [junior.as_tool(timeout=0.8)]
    shared = {"tools": tools, "guards": [t.GUARD] * has_guards, "max_iterations": 6}
    billing = Agent(
        Model("openai-responses", "openai-responses"),
        name="billing",
        instructions="You do the books.",
        transfers=["support"],
        max_parallel_tools=1,
        **shared,
    )
    support = Agent(
        [Model("anthropic", "anthropic"), Model("mistral", "openai")][is_next_release:],
        name="support",
        instructions=_instructions if is_next_release else "You are support.",
        transfers=[billing],
        max_retries=1,
        **shared,
    )
    return support, billing
