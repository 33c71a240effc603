"""The models under simulation, which note what reached them, and the agents of two releases."""

import re
from functools import cache

from returns.result import Failure, Success

from turnfold import Agent, Compaction, Delta, ToolCall
from turnfold.agent import built
from turnfold.core import Fault, ModelSpec, Problem, Response, Text, Usage
from turnfold.core.context.prompts import SUMMARY_INSTRUCTIONS
from turnfold.core.providers import encode_request
from turnfold.core.values.messages import from_model
from turnfold.testing.processes import current_process

from . import tools as t
from .cluster import Asked

TAG = re.compile(r"<m\d+>")  # each message that a caller sends holds one of these
SERIAL = re.compile(r"#(\d+)")  # each reply or fault names the request that it answers
NATURES = ["transient"] * 5 + ["rejected", "overflow", "mistake", "fatal"]
MAX_TOKENS, MAX_CALLS = 600, 4  # of a turn of the first two agents, in a seed that has budgets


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
        if cluster.strikes("provider outage"):
            cluster.providers_down_until = cluster.loop.time() + dice.choice([1, 4, 10])
        if cluster.loop.time() < cluster.providers_down_until and not cluster.is_winding_up:
            return Failure(Fault(Problem("model_error", serial), "transient"))
        if cluster.strikes("provider fault"):
            if dice.random() < 0.15:
                parts = (Text(opening), *self._calls(cluster, request))
                return Success(Response(from_model(parts), dice.choice(["truncated", "refused"])))
            return Failure(Fault(Problem("model_error", serial), dice.choice(NATURES)))
        eagerness = 0.5 if request.messages[-1].role == "tool_result" else 0.85
        if request.tools and not cluster.is_winding_up and dice.random() < eagerness:
            parts = (Text(opening), *self._calls(cluster, request))
        else:
            on_delta(Delta("text", rest := self._answer(request)))
            parts = (Text(opening + rest),)
        return Success(Response(from_model(parts), usage=Usage(request.token_estimate, 5)))

    def _answer(self, request):
        if not self._answers or request.system == SUMMARY_INSTRUCTIONS:
            return "."
        return f" answers {' '.join(_unanswered(request.messages))}"

    def _calls(self, cluster, request):
        dice, is_guarded = cluster.dice, "guards" in cluster.features
        orders = [1, 1, 1, 2, 2, *[t.BLOCKED_ORDER, t.REPLACED_ORDER] * is_guarded]
        for _ in range(dice.choice([1, 1, 2, 3]) if request.tools else 0):
            id = dice.choice(["", "same", f"call_{dice.randrange(10**6)}"])
            name, order = dice.choice(request.tools).name, dice.choice(orders)
            if cluster.effects and dice.random() < 0.2:  # as a model does when a call has failed
                last = cluster.effects[-1]
                name, order = last.tool, min(last.arguments["order"], 2)
            yield ToolCall(id, name, self._arguments(name, order, request))

    def _arguments(self, name, order, request):
        if name == "search_tools":
            return {"query": "track" if order == 1 else "weather"}
        if name == "sign_off":  # its result is the answer
            return {"order": min(order, 2), "about": self._answer(request)}
        return {"task": f"See to {order}"} if "clerk" in name else {"order": order}


def _unanswered(messages):
    tags = []
    for message in messages:
        if message.role == "user" and "<tool_data>" not in message.text:  # which quotes calls
            tags += TAG.findall(message.text)
        elif message.role == "assistant" and " answers " in message.text:
            tags.clear()
    return tags


SUMMARIZER = Model("anthropic", "anthropic", answers=False)
COMPACTIONS = [
    None,
    Compaction(max_tokens=60, keep_recent=2, model=SUMMARIZER),
    Compaction(max_tokens=200, keep_recent=0, model=SUMMARIZER),
    Compaction(max_tokens=300, keep_recent=2, keep_tool_results=1, model=SUMMARIZER),
]


_TOOLS = {
    "deferred calls": t.credit_check,
    "background calls": t.export,
    "final tools": t.sign_off,
    "exclusive tools": t.audit,
    "searchable tools": t.track,
}
_AGENT_FEATURES = frozenset([*_TOOLS, "subagents", "guards", "budgets"])


async def _instructions(context):
    await current_process.get().cluster.delay(0.02)
    return f"Be brief, {context.state.get('count', 0)} times over."


def agents_of(cluster, *, is_next_release=False):
    """The first agent, and the one that it transfers to."""
    return _agents(_AGENT_FEATURES.intersection(cluster.features), is_next_release)


@cache
def _agents(features, is_next_release):
    """During a deploy, processes disagree about the models, the instructions and the tools."""
    tools = [t.refund_with_a_fee] if is_next_release else [t.refund, t.lookup]
    tools += [t.charge, t.discount, *(it for name, it in _TOOLS.items() if name in features)]
    has_background, has_guards = "background calls" in features, "guards" in features
    if "subagents" in features:
        model = Model("openai", "openai", answers=False)
        junior = Agent(model, name="junior_clerk", tools=tools[:3], max_iterations=3)
        below = junior.as_tool(approvals="deny" if is_next_release else "ask")
        clerk = Agent(model, name="clerk", tools=[*tools, below], max_iterations=4, max_retries=1)
        tools.append(clerk.as_tool(approvals="ask", history=2, compaction=COMPACTIONS[2]))
        tools.append(clerk.as_tool(name="night_clerk", approvals="ask", background=has_background))
        tools += [] if is_next_release else [junior.as_tool(timeout=0.8)]
    shared = {"tools": tools, "guards": [t.GUARD] * has_guards, "max_iterations": 6}
    if "budgets" in features:
        shared |= {"max_total_tokens": MAX_TOKENS, "max_tool_calls": MAX_CALLS}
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
    for agent in (support, billing):  # they are shared between seeds, so no seed's dice may draw it
        vars(built(agent))["token"] = "next-release" if is_next_release else "release"
    return support, billing
