"""Programs go wherever an agent does. `depot.returns` sleeps, refunds, runs a script and waits."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis.stateful import invariant, run_state_machine_as_test

from support.polling import wait_until
from support.temporal import Fleet, no_real_temporal  # noqa: F401
from support.walks import quick
from turnfold import (
    Agent,
    AsyncConversation,
    CallFailed,
    Conversation,
    Flow,
    Group,
    run_loop,
    tool,
    workflow,
)
from turnfold.core import calls
from turnfold.testing import AgentMachine, ScriptedModel, assert_promises, assert_replays, call

pytest.importorskip("pydantic_monty")

from support.depot import Ticket, returns

SUPPORT = Path(__file__).parents[2] / "support"
RESULT = ["refunded 7", "refunded 8", "dented"]


@pytest.fixture(autouse=True)
def ledger(tmp_path, monkeypatch):
    monkeypatch.setenv("OFFICE_FOLDER", str(tmp_path))
    return lambda: (tmp_path / "ledger").read_text().split()


@pytest.mark.parametrize("where", ["sqlite", "postgres", "temporal"])
def test_workers_that_are_killed_at_each_wait_see_a_run_through(where, request, tmp_path, ledger):
    store = request.getfixturevalue("postgres_url") if where == "postgres" else tmp_path / "a.db"
    with (
        Fleet(
            store, tmp_path, (SUPPORT, "depot:returns"), on_temporal=where == "temporal"
        ) as fleet,
        fleet.chat(agent="returns") as run,
    ):
        worker = fleet.start()
        run.submit(Ticket(7)).unwrap()
        (first,) = wait_until(lambda: run.read().unwrap().pending_approvals)
        (second,) = run.approve(first.id).unwrap().pending
        fleet.kill(worker)
        fleet.start()
        assert run.approve(second.id).unwrap().status == "waiting"
        run.signal("parcel", "dented").unwrap()
        assert run.resume().unwrap().output == RESULT
        assert_promises(run.events())
        assert_replays(run.events(), returns)
    assert ledger() == ["7", "8"]


def test_the_web_app_takes_a_run_its_approvals_and_its_signal(tmp_path, ledger):
    from support.web import User, authenticate, serving
    from turnfold.web import create_app

    app = create_app(returns, store=tmp_path / "web.db", authenticate=authenticate)
    with serving(app) as url, User(url, "ada") as ann, User(url, "admin") as reviewer:

        def awaiting_approval():
            items = reviewer.settled("run", "awaiting_approval")["items"]
            return [item for item in items if item.get("status") == "awaiting_approval"]

        assert ann.say("run", "no ticket").status_code == 400
        assert ann.say("run", '{"order": 7}').status_code == 202
        for count in (0, 1):
            (waiting,) = wait_until(awaiting_approval)
            assert (it := reviewer.act("run", waiting["call_id"], "approve")).is_success, it.text
            wait_until(lambda: (tmp_path / "ledger").exists() and len(ledger()) > count)  # noqa: B023
        path, body = "/conversations/run/signals/parcel", {"value": "dented"}
        assert ann.post(path, json=body).status_code == 403
        assert reviewer.post(path, json=body).is_success
        assert ann.settled("run", "idle")["items"][-1]["text"] == str(RESULT).replace(
            "'", '"'
        ).replace(", ", ",")


def recorded(**place):
    with Conversation(returns, **place) as run:
        reply = run.send_message(Ticket(7)).unwrap()
        run.signal("parcel", "dented").unwrap()
        while reply.status != "done":
            reply = (run.approve(reply.pending[0].id) if reply.pending else run.resume()).unwrap()
        return run.events()


def turnfold(*arguments):
    command = [sys.executable, "-m", "turnfold", *map(str, arguments)]
    return subprocess.run(command, cwd=SUPPORT, capture_output=True, text=True)


def test_a_run_can_be_read_in_the_inspector_and_as_rows(place, tmp_path):
    rows = calls(recorded(**place))
    names = ["flow_sleep", "refund", "clerk", "run_code", "refund", "flow_wait_for"]
    assert [(row.name, row.status) for row in rows] == [(name, "done") for name in names]
    page = tmp_path / "run.html"
    assert turnfold("inspect", "run", "--store", place["store"], "-o", page).returncode == 0
    assert "takes the signal" in page.read_text()


def test_a_runs_calls_are_spans_and_its_steps_are_no_model_calls():
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    from turnfold.otel import instrument, uninstrument

    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    instrument(tracer_provider=provider)
    try:
        recorded()
    finally:
        uninstrument()
    spans = exporter.get_finished_spans()
    names = [span.name for span in spans]
    assert {"invoke_agent returns", "invoke_agent run_code"} <= set(names)
    assert names.count("execute_tool refund") == 2
    assert sum(name.startswith("chat") for name in names) == 2  # the clerk's
    assert [span.name for span in spans if not span.status.is_ok] == []


def test_an_eval_runs_a_workflow_with_stubs_for_its_tools(shop):
    from turnfold.evals import Case, evaluate

    @workflow(tools=[shop.find, shop.pay])
    async def paying(flow: Flow, ticket: Ticket) -> str:
        order = await flow.call(shop.find, order=ticket.order)
        return await flow.call(shop.pay, order=ticket.order, amount=order["price"])

    stubs = {"find": lambda order: {"price": 5}, "pay": lambda order, amount: f"paid {amount}"}
    cases = [Case("one", '{"order": 1}'), Case("two", '{"order": 2}')]
    report = evaluate(paying, cases, [lambda trial: trial.reply.output == "paid 5"], stubs=stubs)
    assert (report.score, shop.refunds) == (1, [])


def test_a_program_with_one_turn_cannot_wait_and_leaves_nothing_open():
    @workflow(tools=[])
    async def poet(flow: Flow, text: str) -> str:
        if text.endswith("wait"):
            await flow.sleep(1)
        return "A verse."

    with Group("poems") as group:
        group.add_agent(poet)
        assert "only a conversation" in group.converse("poet", "wait").failure().message
        assert group.converse("poet", "Write.").unwrap().content == "A verse."
    model = ScriptedModel([call("poet", task="wait"), "No poem."])
    messages = run_loop([{"role": "user", "content": "Hi"}], [poet.as_tool()], model).unwrap()
    assert "only a conversation" in str(messages)


@pytest.mark.slow
def test_the_agent_machine_drives_a_workflow():
    @tool(needs_approval=True)
    def charge(order: int) -> Ticket:
        raise AssertionError("it is not real")

    @workflow(tools=[charge])
    async def charging(flow: Flow, ticket: Ticket) -> int:
        charged, _ = await flow.gather(flow.call(charge, order=ticket.order), flow.wait_for("go"))
        return charged.order

    class Finished(Exception): ...

    class Machine(AgentMachine):
        agent = charging

        @invariant()
        def charges_are_approved(self):
            assert all(each in self.approved for each in self.tool_runs)

        def teardown(self):
            super().teardown()
            if self.chat.get_analytics().turn_count:
                raise Finished

    with pytest.raises(Finished):  # at the first example that gets so far
        run_state_machine_as_test(Machine, settings=quick(2000))


@pytest.mark.slow
def test_a_workflow_calls_the_tools_of_an_mcp_server():
    from turnfold.adapters import MCPTools

    server = SUPPORT / "mcp_server.py"
    with MCPTools(
        {"mcpServers": {"shop": {"command": sys.executable, "args": [str(server)]}}}
    ) as shop:

        @workflow(tools=[shop])
        async def adding(flow: Flow) -> object:
            return await flow.call("add", a=1, b=2)

        with Conversation(adding) as run:
            assert run.send_message("go").unwrap().output == 3


def test_a_failure_reaches_the_handlers():
    @workflow(tools=[])
    async def broken(flow: Flow) -> None:
        raise ValueError("no stock")

    errors, progress = [], []
    with Conversation(broken, on_error=errors.append, on_progress=progress.append) as run:
        run.send_message("go").failure()
    assert [error.kind for error in errors] == ["program_error"]
    assert (progress[-1].type, "no stock" in progress[-1].message) == ("error", True)


@pytest.mark.parametrize("has_called", [False, True])
def test_a_run_whose_caller_left_asks_again_an_agent_that_had_done_nothing(has_called):
    async def main():
        is_thinking = asyncio.Event()

        async def think(request):
            is_thinking.set()
            await asyncio.Event().wait()

        def note() -> None: ...

        script = [*[call("note")] * has_called, think, "Fine."]
        writer = Agent(ScriptedModel(script), name="writer", tools=[note])

        @workflow(tools=[writer])
        async def reply(flow: Flow, text: str) -> str:
            try:
                return await flow.ask(writer, text)
            except CallFailed as failure:
                if failure.status != "unknown":
                    raise
            return "unknown"

        async with AsyncConversation(reply) as run:
            sending = asyncio.create_task(run.send_message("Hi"))
            await is_thinking.wait()
            sending.cancel()
            await asyncio.wait([sending])
            assert (await run.resume()).unwrap().content == ("unknown" if has_called else "Fine.")
            assert_promises(run.events())

    asyncio.run(main())
