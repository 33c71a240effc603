import asyncio
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from support.agents import add
from support.fake_provider import Call, FakeProvider, Raw, Say
from turnfold import (
    Agent,
    AsyncConversation,
    Compaction,
    Conversation,
    Group,
    Guard,
    Price,
    read_log,
)
from turnfold.core import Fault, Problem, Response, Usage, replay, spending
from turnfold.core.values.events import ReplyDiscarded
from turnfold.core.values.messages import Text, from_model
from turnfold.testing import ScriptedModel, assert_replays, call

DOLLAR_A_TOKEN = {"scripted": Price(1_000_000, 1_000_000)}


def costing(tokens, part="ok", **more):
    return Response(
        from_model((Text(part) if isinstance(part, str) else part,)),
        "complete",
        Usage(tokens, 0, **more),
    )


def test_the_rows_add_up_to_what_the_provider_billed():
    prices = {
        "openai:main": Price(3, 15),
        "anthropic:spare": Price("0.8", 4),
        "openai:small": Price(0.1, 0.4),
    }
    billed, busy = [], Raw(503, {"error": {"message": "busy"}}, {"retry-after": "0"})
    steps = [
        *(busy, Say(calls=[Call("clerk", {"task": "Add"})])),  # a retry
        *(Say(calls=[Call("add", {"a": 1, "b": 2})]), Say("3")),  # a child
        *(busy, busy, Say("It is 3.")),  # a fallback
        Say("Half an ans", stop="truncated"),  # a turn that fails
        *(Say("Fine."), Say("A summary."), Say("After the reset."), Say("In the fork.")),
    ]

    def answer(body):
        if (step := steps.pop(0)) is busy:
            return step
        name = next(it for it in prices if it.endswith(body["model"]))
        used = 1000 + 37 * len(billed), 10 + len(billed)
        billed.append(
            (name, *used, (used[0] * prices[name].input + used[1] * prices[name].output) / 10**6)
        )
        return Say(step.text, step.calls, stop=step.stop, usage=used)

    def rows(chat):
        return [
            (it.model, it.usage.input_tokens, it.usage.output_tokens, it.cost)
            for it in spending(chat.events())
        ]

    with FakeProvider(answer) as provider:
        main, spare, small = (
            provider.model(it.split(":")[0], name=it.split(":")[1]) for it in prices
        )
        clerk = Agent(small, name="clerk", tools=[add])
        agent = Agent(
            [main, spare], name="desk", tools=[clerk.as_tool()], prices=prices, max_retries=1
        )
        with Conversation(agent, compaction=Compaction(keep_recent=0, model=small)) as chat:
            assert chat.send_message("1 + 2?").unwrap().cost == sum(it[3] for it in billed)
            assert chat.send_message("More").failure().kind == "truncated"
            chat.send_message("Less").unwrap()
            assert chat.compact().unwrap()
            assert chat.get_analytics().cost == sum(it[3] for it in billed)
            chat.reset_conversation().unwrap()
            chat.send_message("Again").unwrap()
            with chat.fork().unwrap() as fork:
                fork.send_message("Aside").unwrap()
                assert (rows(chat), rows(fork), steps) == (billed[:-1], billed[-1:], [])
            agents = [it.agent for it in spending(chat.events())]
    assert agents == ["desk", "clerk", "clerk", "desk", "desk", "desk", "summary", "desk"]
    assert billed[3][0] == "anthropic:spare"


def test_a_cancelled_turn_keeps_its_rows_and_its_childs():
    async def main():
        started = asyncio.Event()

        async def wait() -> str:
            started.set()
            await asyncio.sleep(60)

        clerk = Agent(ScriptedModel([costing(5, call("wait"))]), name="clerk", tools=[wait])
        script = [costing(2, call("clerk", task="Wait"))]
        agent = Agent(ScriptedModel(script), tools=[clerk.as_tool()], prices=DOLLAR_A_TOKEN)
        async with AsyncConversation(agent) as chat:
            sending = asyncio.create_task(chat.send_message("Go"))
            await started.wait()
            await chat.cancel()
            assert (await sending).failure().kind == "cancelled"
            assert [it.cost for it in spending(chat.events())] == [2, 5]
            assert chat.get_analytics().cost == 7

    asyncio.run(main())


@pytest.mark.parametrize("in_subagent", [False, True])
@pytest.mark.parametrize("how", ["cancel", "leave"])
def test_a_reply_that_a_guard_holds_when_its_turn_is_cancelled_is_billed(how, in_subagent):
    async def main():
        held = asyncio.Event()

        async def slow(text, context):
            held.set()
            await asyncio.sleep(60)

        guarded = ScriptedModel([costing(5, "secret")])
        agent = Agent(guarded, name="clerk", guards=[Guard(output=slow)], prices=DOLLAR_A_TOKEN)
        if in_subagent:
            script = [costing(0, call("clerk", task="Go"))]
            agent = Agent(ScriptedModel(script), tools=[agent.as_tool()], prices=DOLLAR_A_TOKEN)
        async with AsyncConversation(agent) as chat:
            sending = asyncio.create_task(chat.send_message("Go"))
            await held.wait()
            await chat.cancel() if how == "cancel" else sending.cancel()
            await asyncio.wait([sending])
            assert sum(it.cost for it in spending(chat.events())) == chat.get_analytics().cost == 5
            assert "secret" not in repr(chat.events())

    asyncio.run(main())


def test_a_failed_call_that_was_billed_and_a_background_child_have_rows():
    lost = Fault(Problem("model_error", "lost"), "transient", 0, usage=Usage(4, 0))
    clerk = Agent(ScriptedModel([costing(5)]), name="clerk")
    script = [lost, costing(2, call("clerk", task="Go")), costing(1), costing(1)]
    agent = Agent(
        ScriptedModel(script), tools=[clerk.as_tool(background=True)], prices=DOLLAR_A_TOKEN
    )
    with Conversation(agent) as chat:
        chat.send_message("Go").unwrap()
        chat.resume().unwrap()
        assert sorted(it.cost for it in spending(chat.events())) == [1, 1, 2, 4, 5]
        assert chat.get_analytics().cost == 13


def test_a_groups_log_has_rows():
    with Group("talk") as group:
        group.add_agent(Agent(ScriptedModel([costing(3)]), name="Ada", prices=DOLLAR_A_TOKEN))
        group.run(["Ada"], "Speak.").unwrap()
        assert [(it.agent, it.cost) for it in spending(group.events())] == [("Ada", 3)]


def cost_of(agent):
    with Conversation(agent) as chat:
        return chat.send_message("Go").unwrap().cost


def test_cached_tokens_have_their_own_price():
    def cost(price):
        reply = costing(1000, cache_read_tokens=600, cache_write_tokens=300)
        return cost_of(Agent(ScriptedModel([reply]), prices={"scripted": price}))

    assert cost(Price(3, 15, cache_read="0.3", cache_write=3.75)) == Decimal("0.001605")
    assert cost(Price(3, 15)) == Decimal("0.003")


def test_one_unknown_price_makes_the_sum_unknown_and_prices_hold_after_a_transfer():
    def desk(other):
        script = [costing(2, call("transfer_to_other"))]
        return Agent(
            ScriptedModel(script), transfers=[Agent(other, name="other")], prices=DOLLAR_A_TOKEN
        )

    assert cost_of(desk(ScriptedModel([costing(3)]))) == 5
    with FakeProvider(["ok"]) as provider:
        assert cost_of(desk(provider.model("openai", name="unheard-of"))) is None


def test_max_cost_is_a_turns_budget_children_included():
    clerk = Agent(
        ScriptedModel(lambda _: costing(4, call("add", a=1, b=2))), name="clerk", tools=[add]
    )
    script = [costing(3, call("clerk", task="Go")), costing(3)]
    agent = Agent(
        ScriptedModel(script), tools=[clerk.as_tool()], prices=DOLLAR_A_TOKEN, max_cost=10
    )
    with Conversation(agent) as chat:
        error = chat.send_message("Go").failure()
        assert (error.kind, len(clerk.model.requests)) == ("budget_exceeded", 2)
        assert "$11" in error.message
        assert chat.send_message("Again").unwrap().cost == 3
        assert_replays(chat.events(), agent)


def test_max_cost_with_an_unknown_price_raises_at_once():
    known = ScriptedModel([])
    with FakeProvider() as provider:
        other, options = (
            provider.model("openai", name="unheard-of"),
            {"prices": DOLLAR_A_TOKEN, "max_cost": 1},
        )
        for make in (
            lambda: Agent([known, other], **options),
            lambda: Agent(known, tools=[Agent(other).as_tool()], **options),
            lambda: Conversation(Agent(known, **options), compaction=Compaction(model=other)),
        ):
            with pytest.raises(ValueError, match="max_cost needs the price of openai:unheard-of"):
                make()


@pytest.mark.parametrize("amount", [-1, "a lot", float("inf"), True, None])
def test_a_price_is_an_amount(amount):
    with pytest.raises(ValueError, match="an amount of dollars"):
        Price(amount, 1)


@pytest.mark.parametrize(
    ("dialect", "name"),
    [
        ("openai", "gpt-4o"),
        ("openai-responses", "gpt-4o"),
        ("anthropic", "claude-sonnet-4-5"),
        ("google", "gemini-2.5-flash"),
        ("bedrock", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
    ],
)
def test_the_price_list_fills_in_the_rest(dialect, name):
    pytest.importorskip("genai_prices")
    with FakeProvider([Say("ok", usage=(1000, 100))] * 2) as provider:
        model = provider.model(dialect, name=name)
        assert Decimal("0.0001") < cost_of(Agent(model, max_cost=1)) < Decimal("0.01")
        assert cost_of(Agent(model, prices={f"{dialect}:{name}": Price(0, 0)})) == 0


def test_the_price_list_is_not_imported_until_it_is_needed():
    program = """
import sys
from turnfold import *
from turnfold.testing import ScriptedModel
Agent("openai:gpt-4o")
Conversation(Agent(ScriptedModel(["ok"]), prices={"scripted": Price(1, 1)})).send_message("Hi")
assert "genai_prices" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True, env={"OPENAI_API_KEY": "fake"})


def test_spans_show_the_cost_where_it_is_known(spans):
    script = [costing(2, call("add", a=1, b=2)), costing(3)]
    for prices in (DOLLAR_A_TOKEN, None):
        cost_of(Agent(ScriptedModel(script), tools=[add], prices=prices))
    costs = [it.attributes.get("turnfold.cost") for it in spans()]
    assert costs == [2, None, 3, 5, None, None, None, None]


def test_a_reply_that_came_too_late_has_a_row_and_a_corrupt_log_has_none():
    with Conversation(Agent(ScriptedModel([costing(2)]), prices=DOLLAR_A_TOKEN)) as chat:
        chat.send_message("Go").unwrap()
        events = chat.events()
    late = ReplyDiscarded("assistant", "scripted", Usage(3, 0), Decimal(3))
    assert [it.cost for it in spending([*events, late])] == [2, 3]
    with pytest.raises(ValueError, match="rejected"):
        spending(events[1:])


def test_a_released_log_has_its_subagents_total_as_a_row():
    events = read_log(Path(__file__).parents[2] / "golden/0.1.0/logs/subagents.jsonl").unwrap()
    rows = spending(events)
    assert {(it.model, it.cost) for it in rows} == {("scripted", None), ("", None)}
    assert sum((it.usage for it in rows), Usage()) == replay(events).unwrap().analytics.usage
