import asyncio

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.semconv._incubating.metrics import gen_ai_metrics

from support.agents import add
from support.fake_provider import Call, FakeProvider, Raw, Say
from support.stores import until
from turnfold import Agent, AsyncRemoteConversation, Conversation, Worker
from turnfold.core import Fault, Problem
from turnfold.otel import instrument, uninstrument
from turnfold.testing import ScriptedModel, call


@pytest.fixture
def points(monkeypatch):
    """A function that gives a metric's data points."""

    def of(name):
        data = reader.get_metrics_data()
        scopes = (
            it for each in (data.resource_metrics if data else ()) for it in each.scope_metrics
        )
        metrics = (it for scope in scopes for it in scope.metrics if it.name == name)
        return [point for metric in metrics for point in metric.data.data_points]

    monkeypatch.delenv("OTEL_SDK_DISABLED", raising=False)
    provider = MeterProvider([reader := InMemoryMetricReader()])
    instrument(meter_provider=provider)
    instrument(meter_provider=provider)
    yield of
    uninstrument()


def test_tokens_and_durations_follow_the_conventions(points):
    script = [
        Raw(529, {"error": {"message": "busy"}}, {"retry-after": "0"}),
        Say(calls=[Call("add", {"a": 1, "b": 2})], usage=(100, 7)),
        Say("3", usage=(120, 2)),
    ]
    with FakeProvider(script) as provider:
        Conversation(Agent(provider.model(), name="desk", tools=[add])).send_message("go").unwrap()
    tokens = points(gen_ai_metrics.GEN_AI_CLIENT_TOKEN_USAGE)
    assert {it.attributes["gen_ai.token.type"]: it.sum for it in tokens} == {
        "input": 220,
        "output": 9,
    }
    assert tokens[0].attributes["gen_ai.provider.name"] == "anthropic"
    durations = points(gen_ai_metrics.GEN_AI_CLIENT_OPERATION_DURATION)
    counts = {
        (it.attributes["gen_ai.operation.name"], it.attributes.get("error.type")): it.count
        for it in durations
    }
    assert counts == {
        ("chat", "model_error"): 1,
        ("chat", None): 2,
        ("execute_tool", None): 1,
        ("invoke_agent", None): 1,
    }
    assert not any("id" in name.split(".") for it in durations for name in it.attributes)


def test_a_workers_figures_are_gauges_while_it_runs(points, tmp_path):
    def figures():
        names = ("running", "queued", "failed")
        return [it.value for name in names for it in points(f"turnfold.worker.{name}")]

    async def main():
        release, store = asyncio.Event(), tmp_path / "s.db"

        async def script(_):
            await release.wait()
            return "ok"

        async with Worker(Agent(ScriptedModel(script), name="desk"), store=store, concurrency=1):
            for _ in range(3):
                (await AsyncRemoteConversation(store=store).submit("hi")).unwrap()
            await until(lambda: figures() == [1, 2, 0])
            (oldest,) = points("turnfold.worker.oldest_queued")
            assert oldest.value > 0 and oldest.attributes == {"gen_ai.agent.name": "desk"}
            release.set()
        assert figures() == []

    asyncio.run(main())


def test_a_turn_that_waits_out_an_outage_is_no_error(points, tmp_path):
    def turns():
        durations = points(gen_ai_metrics.GEN_AI_CLIENT_OPERATION_DURATION)
        return [it.attributes for it in durations if "gen_ai.agent.name" in it.attributes]

    async def main():
        away = Fault(Problem("model_error", "503"), "transient")
        clerk = Agent(ScriptedModel(lambda _: away), name="clerk", max_retries=0)
        desk = Agent(ScriptedModel([call("clerk", task="?")]), name="desk", tools=[clerk.as_tool()])
        async with Worker(desk, store=tmp_path / "s.db"):
            (await AsyncRemoteConversation(store=tmp_path / "s.db").submit("hi")).unwrap()
            await until(lambda: len(turns()) >= 2)

    asyncio.run(main())
    assert [it.get("error.type") for it in turns()] == [None, None]
