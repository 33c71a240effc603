"""Each ticket is an order to be refunded and charged for, once. The tools note what they did."""

import re
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

from returns.result import Failure, Success

from turnfold import Agent, Block, CallFailed, Flow, Guard, ToolCall, code_tool, tool, workflow
from turnfold.agent import built
from turnfold.core import Fault, ModelSpec, Problem, Response, Text
from turnfold.core.values.messages import from_model
from turnfold.testing.processes import current_process

TICKET = re.compile(r"<(\w+) (\d+)>")  # the app that it is meant for, and the order
SLEEP = 2  # seconds between a run's start and its charge
HAS_SCRIPTS = find_spec("pydantic_monty") is not None

_SCRIPT = """
import asyncio
async def status_of(call):
    try:
        return await call
    except RuntimeError as error:
        return str(error).split(":")[0]
await asyncio.gather(*[status_of({tool}(order=it)) for it in {orders}])
"""


class App(NamedTuple):
    title: str
    is_named: bool
    is_workflow: bool


# To the workflow's charge. A run that has got that far under another of them may diverge.
CHANGES = ("", "a fee", "inside a workflow", "after two sleeps")


class Release(NamedTuple):
    is_strict: bool = False  # a charge needs approval, and a guard blocks some refunds
    audits: bool = False  # the workflow has one more step, and the others in another order
    change: str = ""  # one of `CHANGES`


class Deed(NamedTuple):
    tool: str
    order: int
    process: Any
    at: float
    written: int  # how many events the disk had taken


class Heard(NamedTuple):
    """A request that reached the model."""

    text: str
    process: Any
    written: int


def is_blocked(order):
    return order % 4 == 0


async def _do(name, order, takes=0.2):
    process = current_process.get()
    cluster = process.cluster
    process.check_alive()
    if cluster.strikes("failing tool"):
        raise ConnectionError("the bank is down")
    cluster.note(f"{process.name} runs {name}({order})")
    cluster.effects.append(Deed(name, order, process, cluster.loop.time(), len(cluster.disk.lines)))
    await cluster.delay(takes)
    process.may_crash("crash in a tool")
    return "done"


@tool(needs_approval=True)
async def refund(order: int) -> str:
    return await _do("refund", order)


async def charge(order: int, fee: int = 0) -> str:
    return await _do("charge", order)


@tool(repeatable=True)
async def audit(order: int) -> str:
    return await _do("audit", order)


@tool(repeatable=True, background=True)
async def report(order: int) -> str:
    return await _do("report", order, takes=5)


async def _guard(call, context):
    is_refused = call.name == "refund" and is_blocked(call.arguments["order"])
    return Block("not that one") if is_refused else None


class Coder:
    """Its first script for a ticket fails after its calls, and the mended one makes them again."""

    spec = ModelSpec("simulated")

    def __init__(self, tool, *, reports):
        self._tool, self._reports = tool, reports

    async def respond(self, request, on_delta):
        process = current_process.get()
        cluster = process.cluster
        process.check_alive()
        text = " ".join(message.text for message in request.messages)
        cluster.requests.append(Heard(text, process, len(cluster.disk.lines)))
        await cluster.delay(0.2)
        now = cluster.loop.time()
        if now >= cluster.providers_down_until and cluster.strikes("outage of minutes"):
            cluster.providers_down_until = now + cluster.dice.choice([60, 180, 600])
            del cluster.chances["outage of minutes"]  # or they could add up to an hour
        if now < cluster.providers_down_until:
            return Failure(Fault(Problem("model_error", "it is down"), "transient"))
        return Success(Response(from_model((self._reply(request.messages),))))

    def _reply(self, messages):
        tickets, unsettled, calls = [], [], {}
        for message in messages:
            calls |= {call.id: call.name for call in message.tool_calls}
            if message.role == "user":
                tickets += TICKET.finditer(message.text)
                unsettled += [int(order) for _, order in TICKET.findall(message.text)]
            elif message.role == "assistant":
                tickets, unsettled = [], []
            elif (it := message.tool_result) and calls[it.call_id] == "run_code":
                unsettled = unsettled if it.is_error else []
        result = messages[-1].tool_result
        if self._reports and unsettled and unsettled[-1] % 3 == 0 and not result:
            return ToolCall("", "report", {"order": unsettled[-1]})
        if not (HAS_SCRIPTS and unsettled):
            return Text(f"Settled {' '.join(it[0] for it in tickets)}")
        code = _SCRIPT.format(tool=self._tool, orders=unsettled)
        is_mended = result and calls[result.call_id] == "run_code"
        return ToolCall("", "run_code", {"code": code + ("" if is_mended else "oops")})


@cache
def agent_of(app, release):
    charging = tool(charge, needs_approval=release.is_strict)
    guards = [Guard(call=_guard)] * release.is_strict
    coder = Agent(
        Coder("charge" if app.title == "payroll" else "refund", reports=not app.is_workflow),
        instructions=f"You work for {app.title}.",
        tools=[report, code_tool([refund, charging])] if HAS_SCRIPTS else [report],
        guards=guards,
        max_retries=0,
        max_iterations=30,
        **(
            {"name": f"{app.title}_coder" if app.is_workflow else app.title} if app.is_named else {}
        ),
    )
    agent = _workflow(app, release, coder, charging, guards) if app.is_workflow else coder
    vars(built(agent))["token"] = str(release)  # it is shared between seeds, so no dice may draw it
    return agent


async def _or_status(step):
    """A step that a crash or a cancel has cut off is not made again, and the run goes on."""
    try:
        return await step
    except CallFailed as failure:
        if failure.status == "failed":
            raise  # so the run stops, until someone resumes it
        return failure.status


def _workflow(app, release, coder, charging, guards):
    @workflow(tools=[charging])
    async def billing(flow: Flow, order: int) -> str:
        return await _or_status(flow.call(charging, order=order, fee=0))

    async def charge_later(flow, order):
        if release.change == "after two sleeps":
            await flow.sleep(0)
        await flow.sleep(SLEEP)
        if release.audits:
            await _or_status(flow.call(audit, order=order))
        if release.change == "inside a workflow":
            return await _or_status(flow.ask(billing, order))
        return await _or_status(
            flow.call(charging, order=order, fee=int(release.change == "a fee"))
        )

    async def parcels(flow):
        scans = []
        with suppress(TimeoutError):
            while len(scans) < 2:
                scans.append(await flow.wait_for("parcel", timeout=20))
        return scans

    @workflow(name=app.title, tools=[charging, audit, coder, billing], guards=guards)
    async def returns(flow: Flow, message: str) -> dict:
        ticket = TICKET.search(message)
        steps = {
            "charge": charge_later(flow, int(ticket[2])),
            "parcels": parcels(flow),
            "answer": _or_status(flow.ask(coder, ticket[0])),
        }
        names = sorted(steps, reverse=release.audits)
        values = await flow.gather(*(steps[name] for name in names))
        return {"ticket": ticket[0], **dict(zip(names, values, strict=True))}

    return returns
