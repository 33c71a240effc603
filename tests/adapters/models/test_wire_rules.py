"""The fake provider can be trusted only if it refuses each kind of breach."""

import asyncio

import pytest

from support.fake_provider import FakeProvider, Say, violations
from turnfold.core.values.exchange import Request
from turnfold.core.values.messages import said


def user(content="Hi"):
    return {"role": "user", "content": content}


def assistant(content="Yes", **fields):
    return {"role": "assistant", "content": content, **fields}


def use(**fields):
    return assistant([{"type": "tool_use", "id": "a", "name": "f", "input": {}} | fields])


def result(**fields):
    return {"type": "tool_result", "tool_use_id": "a", "content": "ok"} | fields


def chat_step(id="a", name="f", arguments="{}"):
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return [
        assistant(None, tool_calls=[call]),
        {"role": "tool", "tool_call_id": id, "content": "x"},
    ]


CALL = {"type": "function_call", "call_id": "a", "name": "f", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "ok"}
TEXT = {"type": "text", "text": "x"}
CHOICE = {"name": "f", "input_schema": {"type": "object", "oneOf": []}}

BREACHES = [
    ("anthropic", [], {"max_tokens": None}, "max_tokens"),
    ("anthropic", [], {"tools": [CHOICE]}, "top level"),
    ("anthropic", [{"role": "system", "content": "x"}], {}, "unexpected role"),
    ("anthropic", [assistant()], {}, "last message"),
    ("anthropic", [assistant([]), user()], {}, "empty content"),
    ("anthropic", [assistant(" "), user()], {}, "blank"),
    ("anthropic", [user("\ud800")], {}, "surrogate"),
    ("anthropic", [use(), user()], {}, "do not answer"),
    ("anthropic", [user([result()])], {}, "do not answer"),
    ("anthropic", [use(), user([TEXT, result()])], {}, "before other content"),
    ("anthropic", [use(), user([result(content="", is_error=True)])], {}, "needs content"),
    ("anthropic", [use(), user([result()])] * 2, {}, "not unique"),
    ("anthropic", [use(id="a.b"), user([result(tool_use_id="a.b")])], {}, "invalid id"),
    ("anthropic", [use(type="server_tool_use"), user()], {}, "no result"),
    ("openai", [chat_step()[0], user()], {}, "no results"),
    ("openai", chat_step()[1:], {}, "answers no call"),
    ("openai", chat_step(id="a" * 41), {}, "invalid id"),
    ("openai", chat_step(name="a b"), {}, "invalid tool name"),
    ("openai", chat_step(arguments="{"), {}, "arguments"),
    ("openai", [assistant(tool_calls=[]), user()], {}, "must not be empty"),
    ("openai", [assistant(None), user()], {}, "empty content"),
    ("openai", [], {"tools": []}, "must not be empty"),
    ("openai", [], {"max_tokens": 1}, "max_completion_tokens"),
    ("mistral", [], {"max_completion_tokens": 1}, "not permitted"),
    ("mistral", chat_step(), {}, "invalid id"),
    ("mistral", [*chat_step(id="a" * 9), user()], {}, "user cannot follow tool"),
    ("llamacpp", [user()], {}, "user cannot follow user"),
    ("openai-responses", [CALL], {}, "no outputs"),
    ("openai-responses", [OUTPUT], {}, "answers no call"),
    ("openai-responses", [CALL, OUTPUT] * 2, {}, "not unique"),
    ("openai-responses", [{"type": "reasoning"}, user()], {}, "following item"),
    ("openai-responses", [user([TEXT])], {}, "cannot hold"),
]


@pytest.mark.parametrize(("provider", "messages", "fields", "why"), BREACHES)
def test_a_breach_is_found(provider, messages, fields, why):
    name = provider if provider in ("anthropic", "openai-responses") else "openai"
    key = "input" if name == "openai-responses" else "messages"
    valid = {"model": "m", key: [user()]} | ({"max_tokens": 1} if name == "anthropic" else {})
    assert violations(name, valid, provider) == []
    assert why in "; ".join(violations(name, valid | {key: [user(), *messages]} | fields, provider))


def test_thinking_is_refused_once_what_came_before_it_has_changed():
    async def ask(system, *messages):
        return await model.respond(Request(model.spec, system, (), messages), print)

    with FakeProvider([Say("A", thinking="Hm"), "B"], allow_rejections=True) as provider:
        model, hi = provider.model("anthropic"), said("user", "Hi")
        thought = asyncio.run(ask("Old", hi)).unwrap().message
        assert thought.parts[0].bound
        assert "signature" in asyncio.run(ask("New", hi, thought, hi)).failure().problem.message
        assert asyncio.run(ask("Old", hi, thought, hi)).unwrap().message.text == "B"
    assert len(provider.rejections) == 1
