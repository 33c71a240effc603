"""Typed answers, their checks, and what a whole turn makes of a model's slips."""

import json
from dataclasses import dataclass
from decimal import Decimal

import pytest

from support.agents import add, refund_tool, said
from support.fake_provider import ALL_DIALECTS, Call, FakeProvider
from turnfold import Agent, Conversation, Delta, tool
from turnfold.testing import ScriptedModel, assert_replays, call


@dataclass
class Sum:
    total: int


def send(agent, text="Go", **options):
    with Conversation(agent, **options) as chat:
        result = chat.send_message(text)
        assert_replays(chat.events(), agent, deps=options.get("deps"))
        return result


async def at_most(output, context):
    return f"at most {context.deps}" if output.total > context.deps else None


def test_a_complaint_goes_back_to_the_model_after_a_reset_of_the_stream():
    script, deltas = ["seven", '{"total":70}', '{"total":7}'], []
    agent = Agent(ScriptedModel(script), output_type=Sum, validate_output=at_most)
    assert send(agent, deps=10, on_delta=deltas.append).unwrap().output == Sum(7)
    assert said(agent.model.requests[-1].messages)[-1] == "at most 10"
    first, second, third = (Delta("text", it) for it in script)
    assert deltas == [first, Delta("reset"), second, Delta("reset"), third]


def test_complaints_have_a_limit_and_a_validator_needs_no_type():
    agent = Agent(ScriptedModel(lambda _: "Long."), validate_output=lambda text, _: f"not {text}")
    error = send(agent).failure()
    assert (error.kind, len(agent.model.requests)) == ("invalid_output", 3)


@pytest.mark.parametrize(
    "function", [lambda *_: 1 / 0, lambda *_: False, lambda it, _: it, lambda *_: ""]
)
def test_a_validator_that_fails_never_accepts(function):
    agent = Agent(ScriptedModel(['{"total":7}']), output_type=Sum, validate_output=function)
    assert send(agent).failure().kind == "handler_error"


def test_a_repeated_key_fails_if_the_answer_no_longer_fits(tmp_path):
    def reply(output_type):
        agent = Agent(ScriptedModel(['{"total":7}']), output_type=output_type)
        with Conversation(agent, id="c", store=tmp_path / "store.db") as chat:
            return chat.send_message("Go", key="once")

    assert reply(Sum).unwrap().output == Sum(7)
    assert reply(list[str]).failure().kind == "invalid_output"


@pytest.mark.parametrize("output_type", [Sum, int, list[int], Sum | None, str])
def test_a_final_tools_result_is_the_typed_answer(output_type):
    value = {Sum: Sum(3), int: 3, list[int]: [3], Sum | None: Sum(3), str: "three"}[output_type]
    finish = tool(lambda: value, name="finish", final=True)
    agent = Agent(
        ScriptedModel([[call("finish"), call("add", a=1, b=2)]]),
        tools=[finish, add],
        output_type=output_type,
    )
    assert send(agent).unwrap().output == value
    assert len(agent.model.requests) == 1


def test_a_final_tool_that_fails_or_is_complained_of_ends_nothing():
    def finish(total: int) -> Sum:
        return Sum(100 // total)

    script = [call("finish", total=0), call("finish", total=1), call("finish", total=20)]
    agent = Agent(
        ScriptedModel(script),
        tools=[tool(finish, final=True)],
        output_type=Sum,
        validate_output=at_most,
    )
    assert send(agent, deps=10).unwrap().output == Sum(5)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("dialect", ALL_DIALECTS)
def test_native_output_works_beside_tools(dialect, stream):
    with FakeProvider([Call("add", {"a": 1, "b": 2}), '{"total":3}']) as provider:
        model = provider.model(dialect, stream=stream)
        agent = Agent(model, tools=[add], output_type=Sum, output_mode="native")
        assert send(agent).unwrap().output == Sum(3)
    for body in provider.requests:
        held = {"output_config", "response_format", "text", "generationConfig", "outputConfig"}
        assert "total" in json.dumps([body[key] for key in held & body.keys()])
        assert "Add two numbers" in json.dumps(body) and "JSON Schema" not in json.dumps(body)


def test_native_output_is_refused_where_there_is_none():
    with FakeProvider() as provider:
        models = [provider.model("openai"), provider.model("deepseek")]
        with pytest.raises(ValueError, match=r"deepseek:fake has no native.*output_mode='prompt'"):
            Agent(models, output_type=Sum, output_mode="native")
        with pytest.raises(ValueError, match="needs an output_type"):
            Agent(models[0], output_mode="native")


@pytest.mark.parametrize(
    "option",
    [
        *({name: 5} for name in ("instructions", "name", "description", "persona", "tools")),
        *({name: 5} for name in ("transfers", "executor", "context", "validate_output", "prices")),
        *({name: "5"} for name in ("max_iterations", "max_retries", "max_parallel_tools")),
        *({name: "5"} for name in ("max_result_chars", "max_tool_calls", "max_total_tokens")),
        *({name: "many"} for name in ("max_repeats", "max_cost", "output_mode", "output_type")),
        {"max_iterations": None},
        {"max_cost": Decimal("NaN")},
        {"prices": {"scripted": (1, 2)}},
    ],
    ids=str,
)
def test_an_option_of_the_wrong_type_raises_at_once_and_is_named(option):
    with pytest.raises((TypeError, ValueError), match=next(iter(option)).replace("_", ".")):
        Agent(ScriptedModel([]), **option)


def test_loose_options_that_work_are_normalised(tmp_path):
    agent = Agent(ScriptedModel(["ok"]), instructions=None, share_state=0, tools=None)
    assert (agent.instructions, agent.share_state) == ("", False)
    send(agent, id="c", store=tmp_path / "store.db").unwrap()
    with Conversation(agent, id="c", store=tmp_path / "store.db") as chat:
        assert len(chat.get_messages()) == 2


WRITTEN = '<tool_call>{"name": "refund", "arguments": {"order": "7"}}</tool_call>'
BARE = '{"name": "refund", "arguments": {"order": "7"}}'


@pytest.mark.parametrize(
    ("script", "answer", "orders"),
    [
        ([WRITTEN, call("refund", order="8"), "Done."], "Done.", ["8"]),
        ([BARE, call("refund", order="8"), "Done."], "Done.", ["8"]),
        ([WRITTEN, WRITTEN], WRITTEN, []),
        ([f"Write it so: {WRITTEN}"], f"Write it so: {WRITTEN}", []),
        ([WRITTEN.replace("refund", "other")], WRITTEN.replace("refund", "other"), []),
    ],
)
def test_a_call_written_as_text_is_corrected_once_and_never_run(script, answer, orders):
    ledger = []
    agent = Agent(ScriptedModel(script), tools=[refund_tool(ledger)])
    assert (send(agent).unwrap().content, ledger) == (answer, orders)
    assert len(agent.model.requests) == len(script)


@pytest.mark.parametrize(
    ("dialect", "forced"),
    [("openai", "required"), ("openai-responses", "required"), ("anthropic", {"type": "any"})],
)
def test_forcing_a_tool_ends_after_each_turns_first_call(dialect, forced):
    def obey(body):
        return Call("add", {"a": 1, "b": 2}) if body.get("tool_choice") == forced else "3"

    with FakeProvider(obey) as provider:
        agent = Agent(provider.model(dialect, settings={"tool_choice": forced}), tools=[add])
        with Conversation(agent) as chat:
            assert [len(chat.send_message("Go").unwrap().tool_calls) for _ in range(2)] == [1, 1]


def test_a_requests_estimate_counts_chinese_and_tool_schemas():
    def estimate(text, tools=()):
        agent = Agent(ScriptedModel(["ok"]), tools=tools)
        send(agent, text).unwrap()
        return agent.model.requests[0].token_estimate

    assert 600 <= estimate("退款订单已完成请查收" * 100) <= 1500
    assert 200 <= estimate("word " * 200) <= 300
    assert 6000 <= estimate("Hi", [tool(add, name=f"add_{it}") for it in range(200)]) <= 14_000
