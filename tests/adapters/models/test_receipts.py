"""A cost is right, or it is None: for every class of token, every tier and every fee."""

import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from support.fake_provider import FakeProvider, Raw
from turnfold import Agent, Conversation, Price
from turnfold.core import spending

pytest.importorskip("genai_prices")

SONNET, ON_BEDROCK = "anthropic:claude-sonnet-4-6", "bedrock:global.anthropic.claude-sonnet-4-6"
AN_HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


def claude(**usage):
    content = [{"type": "text", "text": "ok"}]
    return {"content": content, "stop_reason": "end_turn", "usage": usage}


def converse(usage, **fields):
    return {"output": {"message": {"content": [{"text": "ok"}]}}, "usage": usage, **fields}


def chat(usage=(), **fields):
    choice = {"message": {"content": "ok"}, "finish_reason": "stop"}
    return {"choices": [choice], "usage": {"prompt_tokens": 100_000, **dict(usage)}, **fields}


def responses(*items, **fields):
    output = [*({"type": kind} for kind in items), {"type": "message", "content": "ok"}]
    return {"output": output, "status": "completed", "usage": {"input_tokens": 100_000}, **fields}


def gemini(usage=(), **fields):
    candidate = {"content": {"parts": [{"text": "ok"}]}, "finishReason": "STOP", **fields}
    counts = {"promptTokenCount": 100_000, **dict(usage)}
    return {"candidates": [candidate], "usageMetadata": counts, "modelVersion": "gemini-2.5-flash"}


def cost_of(name, body, settings=None, **options):
    maker, _, name = name.partition(":")
    with FakeProvider(lambda _: Raw(200, body)) as provider:
        agent = Agent(provider.model(maker, name=name, settings=settings), **options)
        return Conversation(agent).send_message("Hi").unwrap().cost


WRITTEN = {"cache_creation_input_tokens": 100_000}
AUDIO = {"promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 50_000}]}
CASES = {
    "five minutes' cache": (SONNET, claude(**WRITTEN), "0.375"),
    "an hour's cache": (
        SONNET,
        claude(**WRITTEN, cache_creation={"ephemeral_1h_input_tokens": 100_000}),
        "0.60",
    ),
    "an hour's, on Bedrock": (
        ON_BEDROCK,
        converse(
            {
                "cacheWriteInputTokens": 100_000,
                "cacheDetails": [{"ttl": "1h", "inputTokens": 10**5}],
            }
        ),
        "0.60",
    ),
    "searches": (
        SONNET,
        claude(input_tokens=100_000, server_tool_use={"web_search_requests": 3}),
        "0.33",
    ),
    "a region's surcharge": (SONNET, claude(input_tokens=9, inference_geo="us"), None),
    "an unlisted tier": (SONNET, claude(input_tokens=9, service_tier="priority"), None),
    "a compaction": (SONNET, claude(input_tokens=9, iterations=[{"type": "compaction"}]), None),
    "Bedrock's tier": (
        ON_BEDROCK,
        converse({"inputTokens": 9}, serviceTier={"type": "flex"}),
        None,
    ),
    "the usual tier": ("openai:gpt-5", chat(service_tier="default"), "0.125"),
    "flex": ("openai:gpt-5", chat(service_tier="flex"), "0.0625"),
    "priority": ("openai-responses:gpt-5", responses(service_tier="priority"), "0.25"),
    "a search": ("openai-responses:gpt-5", responses("web_search_call"), "0.135"),
    "a container": ("openai-responses:gpt-5", responses("code_interpreter_call"), None),
    "a deployment's model": ("azure:gpt-4o", responses(model="gpt-5"), "0.125"),
    "audio": ("google:gemini-2.0-flash", gemini(AUDIO), "0.04"),
    "grounding": (
        "google:gemini-2.5-flash",
        gemini(groundingMetadata={"webSearchQueries": ["a", "b"]}),
        "0.065",
    ),
    "Vertex's reserve": ("vertex:gemini-2.5-flash", gemini({"trafficType": "PROVISIONED"}), None),
    "stated": ("openrouter:unlisted", chat({"cost": 7.79e-05}), "0.0000779"),
    "stated over listed": ("openrouter:openai/gpt-5", chat({"cost": 0}), "0"),
    "with one's own key": (
        "openrouter:m",
        chat({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}),
        "0.21",
    ),
    "in ticks": ("vllm:grok", chat({"cost_in_usd_ticks": 5 * 10**9}), "0.5"),
    "nonsense": ("vllm:m", chat({"cost": -1}), None),
    "no counts": ("openai:gpt-5", chat() | {"usage": None}, None),
}


@pytest.mark.parametrize(("name", "body", "cost"), CASES.values(), ids=CASES)
def test_a_cost_is_right_or_none(name, body, cost):
    assert cost_of(name, body) == (cost and Decimal(cost))


def test_the_settings_tell_what_a_reply_does_not():
    assert cost_of(SONNET, claude(**WRITTEN), AN_HOUR) == Decimal("0.60")
    flex = {"service_tier": "flex"}
    assert cost_of("openai:gpt-5", chat(), flex) == Decimal("0.0625")
    assert cost_of("openai:gpt-5", chat(service_tier="default"), flex) == Decimal("0.125")


def test_a_given_price_comes_first():
    assert cost_of("vllm:m", chat({"cost": 9}), prices={"vllm:m": Price(10, 0)}) == 1


def test_a_failed_call_costs_what_its_reply_states():
    body = {"error": {"code": 401}, "usage": {"prompt_tokens": 7, "cost": 0.5}}
    with FakeProvider([Raw(200, body)]) as provider:
        failed = Conversation(Agent(provider.model("openrouter")))
        failed.send_message("Hi").failure()
    assert [row.cost for row in spending(failed.events())] == [Decimal("0.5")]


def test_a_budget_stops_a_turn_whose_cost_has_become_unknown():
    def again() -> str:
        return "more"

    body = claude(input_tokens=9, service_tier="priority")
    body["content"] = [{"type": "tool_use", "id": "c", "name": "again", "input": {}}]
    with FakeProvider(lambda _: Raw(200, body)) as provider:
        agent = Agent(provider.model(name="claude-sonnet-4-6"), tools=[again], max_cost=1)
        assert Conversation(agent).send_message("Hi").failure().kind == "budget_exceeded"
    assert len(provider.requests) == 1


def test_the_price_list_loads_while_the_first_call_is_in_flight():
    program = """
import sys, time
from support.fake_provider import FakeProvider, Say
from turnfold import Agent, Conversation

def script(body):
    while "genai_prices" not in sys.modules:
        time.sleep(0.01)
    return Say("ok", usage=(100_000, 0))

with FakeProvider(script) as provider:
    chat = Conversation(Agent(provider.model("openai", name="gpt-5", timeout=20), max_retries=0))
    assert "genai_prices" not in sys.modules
    assert str(chat.send_message("Hi").unwrap().cost) == "0.125"
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parents[2])
