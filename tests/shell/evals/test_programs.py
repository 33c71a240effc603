"""Workflows and scripts in evals and backtests."""

import contextlib
from typing import NamedTuple

import pytest

from turnfold import Agent, Block, Deferred, Flow, Guard, Price, code_tool, tool, workflow
from turnfold.core import Fault, Problem
from turnfold.evals import Case, backtest, evaluate
from turnfold.evals.page import page_of
from turnfold.testing import ScriptedModel, assert_promises, call


class Ticket(NamedTuple):
    order: int
    text: str


def total(order: int) -> float:
    raise SystemExit("the real tool ran")


@tool(needs_approval=True)
def refund(order: int, amount: float) -> str:
    raise SystemExit("the real tool ran")


STUBS = {"total": lambda order: order * 1.5, "refund": lambda amount: f"paid {amount}"}


def returns_with(reply):
    writer = Agent(ScriptedModel(reply), name="writer", tools=[total])

    @workflow(tools=[total, refund, writer], prices={"scripted": Price(1, 1)})
    async def returns(flow: Flow, ticket: Ticket) -> str:
        amount = await flow.call(total, order=ticket.order)
        paid = await flow.call(refund, order=ticket.order, amount=amount)
        if ticket.text == "wait":
            await flow.wait_for("warehouse")
        return await flow.ask(writer, paid)

    return returns


def passes(trial):
    return True


def test_a_workflow_takes_a_value_and_its_tools_are_stubbed(tmp_path):
    returns = returns_with(lambda request: request.messages[0].text)
    cases = [
        Case("paid", Ticket(2, "broken"), approve=passes),
        Case("waits", Ticket(2, "wait"), approve=passes),
        Case("denied", Ticket(2, "broken")),
    ]
    with pytest.raises(ValueError, match="nothing is said of refund, total"):
        evaluate(returns, cases, [passes])
    report = evaluate(returns, cases, [passes], stubs=STUBS, max_cost=1, store=tmp_path / "it.db")
    paid, waits, denied = report.trials
    assert paid.reply.content.endswith("paid 3.0") and paid.cost == report.cost > 0
    assert [it.name for it in paid.calls] == ["total", "refund", "writer"]
    assert (waits.reply.status, waits.score) == ("waiting", 1)
    assert denied.score == 0 and "program_error" in denied.problem and "paid 3.0" in page_of(report)


def test_a_value_that_the_workflow_would_refuse_raises_first():
    with pytest.raises(ValueError, match="the case 'odd': returns cannot take this message"):
        evaluate(returns_with([]), [Case("odd", {"order": "x"})], [passes], stubs=STUBS)


def test_a_providers_fault_inside_a_workflow_is_unscored():
    returns = returns_with([Fault(Problem("model_error", "down"))])
    case = Case("one", Ticket(1, ""), approve=passes)
    assert evaluate(returns, [case], [passes], stubs=STUBS).unscored == 1


def test_a_backtest_asks_a_workflows_agents_and_nothing_else():
    case = Case("one", Ticket(2, "broken"), approve=passes)
    (trial,) = evaluate(returns_with(["Sorry."]), [case], [passes], stubs=STUBS).trials
    report = backtest(returns_with([call("total", order=2)]), [trial.events], max_cost=1)
    assert report.score == 0 and [it.recorded.text for it in report.changes] == ["Sorry."]


def test_a_scripts_tools_are_stubbed_and_its_approvals_decided():
    pytest.importorskip("pydantic_monty")
    code = "[await refund(order=it, amount=await total(order=it)) for it in (2, 4)]"
    script = [call("run_code", code=code), "Done."]
    agent = Agent(ScriptedModel(script * 2), name="shop", tools=[code_tool([total, refund])])
    with pytest.raises(ValueError, match="nothing is said of refund, total:"):
        evaluate(agent, [Case("one", "Go.")], [passes])
    (trial,) = evaluate(agent, [Case("one", "Go.", approve=passes)], [passes], stubs=STUBS).trials
    assert [it.result for it in trial.calls if it.name == "refund"] == ["paid 3.0", "paid 6.0"]
    assert backtest(agent, [trial.events], concurrency=1).score == 1


@workflow(tools=[total])
async def patient(flow: Flow, days: int) -> list:
    for _ in range(days):
        await flow.sleep(86_400)
    try:
        parcel = await flow.wait_for("warehouse", timeout=86_400)
    except TimeoutError:
        parcel = "lost"
    return [parcel, flow.state.get("asked"), await flow.call(total, order=2)]


def test_sleeps_end_at_once_and_signals_come_from_a_stub():
    def signal(name, context):
        context.set_state("asked", name)
        if isinstance(context.deps, Exception):
            raise context.deps
        return context.deps

    given = [{"state": "dented"}, TimeoutError(), Deferred(), KeyError("slip")]
    cases = [Case(str(at), 2, deps=lambda it=it: it) for at, it in enumerate(given)]
    report = evaluate(patient, cases, [passes], stubs=STUBS | {"flow_wait_for": signal})
    came, late, waits, broken = report.trials
    assert came.reply.output == [{"state": "dented"}, "warehouse", 3.0]
    assert late.reply.output == ["lost", "warehouse", 3.0]
    assert [it.name for it in waits.reply.deferred] == ["flow_wait_for"]
    assert broken.score is None and "flow_wait_for raised KeyError" in broken.problem
    assert_promises(came.events)


def test_waits_end_in_their_real_order_inside_another_workflow_and_pass_no_guard():
    @workflow(tools=[], guards=[Guard(result=lambda *_: Block("no"))])
    async def racing(flow: Flow) -> list:
        woken = []

        async def naps(*hours):
            for each in hours:
                await flow.sleep(each * 3600)
                woken.append(each)

        async def parcel():
            with contextlib.suppress(TimeoutError):
                await flow.wait_for("parcel", timeout=25 * 3600)
            woken.append("lost")

        await flow.gather(parcel(), naps(15), naps(10, 10, 10))
        return woken

    @workflow(tools=[racing])
    async def outer(flow: Flow) -> list:
        return await flow.ask(racing, "go")

    def never():
        raise TimeoutError

    (trial,) = evaluate(outer, [Case("a", "go")], [passes], stubs={"flow_wait_for": never}).trials
    assert trial.reply.output == [10, 15, 10, "lost", 10]


def test_a_sleep_with_no_end_goes_on():
    @workflow(tools=[])
    async def parked(flow: Flow) -> None:
        await flow.gather(flow.sleep(float("inf")), flow.sleep(60))

    (trial,) = evaluate(parked, [Case("a", "go")], [passes]).trials
    assert [it.status for it in trial.calls] == ["waiting", "done"]


@pytest.mark.slow
def test_a_trial_that_waits_for_ever_fails():
    cases = [Case("a year", 365, max_turns=1), Case("for ever", 10**9)]
    year, endless = evaluate(patient, cases, [passes], stubs=STUBS).trials
    assert (year.score, endless.score) == (1, 0) and "500 waits" in endless.problem
