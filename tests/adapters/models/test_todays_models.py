"""What today's models need of a request, from a conversation down to a strict provider."""

import asyncio
import json
import time
from typing import get_type_hints

import httpx
import pytest
from pydantic import BaseModel

from support.fake_provider import Call, FakeProvider, Raw, Say, transcript
from support.raw_server import RawServer
from support.wire_replies import event
from turnfold import (
    Agent,
    Conversation,
    Document,
    ToolCall,
    ToolResult,
    execute_tool_calls,
    model,
    run_loop,
    tool_definitions,
)
from turnfold.core import ToolSpec, request_at
from turnfold.testing import ScriptedModel

HI = {"role": "user", "content": "Hi"}
STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n"


def add(a: int, b: int) -> int:
    return a + b


def at_openai(provider, name="openai:gpt-5.6", **options):
    """A model at OpenAI's own address, whose client takes its requests to the fake."""

    def redirected(request):
        url = provider.base_url("openai") + request.url.path.removeprefix("/v1")
        reply = httpx.post(url, content=request.content, trust_env=False)
        return httpx.Response(reply.status_code, content=reply.content)

    client = httpx.AsyncClient(transport=httpx.MockTransport(redirected))
    return model(name, api_key="key", client=client, **options)


@pytest.mark.parametrize("maker", ["openai", "azure"])
def test_openai_and_azure_answer_with_tools_and_a_pdf(maker):
    script = [Say(thinking="Hm", calls=[Call("add", {"a": 1, "b": 2})]), "It is 3."]
    with FakeProvider(script) as provider:
        gpt = at_openai(provider) if maker == "openai" else provider.model("azure", name="gpt-5.6")
        chat = Conversation(Agent(gpt, tools=[add], instructions="Be brief."))
        assert chat.send_message(["Add", Document(b"%PDF-1.7")]).unwrap().content == "It is 3."
    last = provider.requests[-1]
    assert all(path.endswith("/responses") for path in provider.paths)
    assert "instructions" not in last, "they are cached only as an item"
    assert last["input"][0] == {"role": "system", "content": "Be brief."}
    assert last["input"][1]["content"][1]["type"] == "input_file"
    assert last["input"][2]["type"] == "reasoning"


@pytest.mark.parametrize(
    ("name", "address", "dialect"),
    [
        ("openai:m", None, "openai-responses"),
        ("openai:m", "https://eu.api.openai.com/v1/", "openai-responses"),
        ("openai:m", "https://api.openai.com.gateway.test/v1", "openai"),
        ("openai:m", "http://localhost:4000", "openai"),
        ("openai-chat:m", None, "openai"),
        ("azure-chat:m", "https://a.test", "openai"),
    ],
)
def test_the_format_goes_by_the_name_and_the_address(name, address, dialect):
    assert model(name, base_url=address).spec.dialect == dialect


def test_a_deployments_own_address_names_the_way_out():
    with pytest.raises(ValueError, match="azure-chat:"):
        model("azure:d", base_url="https://a.test/openai/deployments/d?api-version=2024-10-21")


def test_run_loop_gives_chat_completions_messages_for_openai():
    with FakeProvider([Call("add", {"a": 1, "b": 2}), "It is 3.", "Bye."]) as provider:
        messages = run_loop([HI], [add], at_openai(provider)).unwrap()
        assert [it["role"] for it in messages] == ["user", "assistant", "tool", "assistant"]
        assert messages[-1] == {"role": "assistant", "content": "It is 3."}
        assert (
            run_loop([*messages, HI], [add], at_openai(provider)).unwrap()[-1]["content"] == "Bye."
        )


def test_what_responses_wrote_does_not_reach_chat_completions():
    with FakeProvider([Say("Hello.", thinking="Hm"), Raw(401), "Bye."]) as provider:
        chat = Conversation(Agent([at_openai(provider), provider.model("openai")]))
        assert [chat.send_message("Hi").unwrap().content for _ in "12"] == ["Hello.", "Bye."]
    assert provider.requests[-1]["messages"][1] == {"role": "assistant", "content": "Hello."}


@pytest.mark.parametrize(
    ("name", "settings", "advice"),
    [
        ("openai:m", {"reasoning_effort": "low"}, '"reasoning": {"effort"'),
        ("openai:m", {"max_completion_tokens": 9}, "max_output_tokens"),
        ("openai:m", {"seed": 1}, "openai-chat:NAME"),
        ("openai:m", {"tool_choice": {"type": "function", "function": {"name": "f"}}}, '"name"'),
        ("openai-chat:m", {"reasoning": {"effort": "low"}}, "reasoning_effort"),
        ("openai-chat:m", {"tool_choice": {"type": "function", "name": "f"}}, '"function"'),
    ],
)
def test_a_setting_of_the_other_format_names_its_counterpart(name, settings, advice):
    with pytest.raises(ValueError) as raised:
        model(name, settings=settings)
    assert advice in str(raised.value)
    assert model("openai:m", base_url="https://gateway.test", settings=settings)


def test_every_setting_that_only_chat_completions_has_is_refused_for_responses():
    pytest.importorskip("openai")
    from openai.types.chat.completion_create_params import CompletionCreateParamsBase
    from openai.types.responses.response_create_params import ResponseCreateParamsBase

    chat, responses = map(get_type_hints, (CompletionCreateParamsBase, ResponseCreateParamsBase))
    assert "seed" in chat
    for name in chat.keys() - responses.keys() - {"max_tokens"}:
        with pytest.raises(ValueError, match=name):
            model("openai:m", settings={name: 1})
    assert model(
        "openai:m", settings=dict.fromkeys(responses.keys() - {"input", "instructions"}, ())
    )


def test_an_old_request_goes_out_under_the_new_models_name_and_settings():
    with FakeProvider([Say("Hello.", thinking="Hm"), "Bye.", "New.", "Other."]) as provider:
        old = provider.model("anthropic", name="old", settings={"temperature": 1})
        chat = Conversation(Agent(old))
        chat.send_message("Hi"), chat.send_message("Thanks")
        request = request_at(chat.events(), len(chat.events())).unwrap()
        for maker in ("anthropic", "openai"):
            new = provider.model(maker, name="new", settings={"top_p": 0.5})
            asyncio.run(new.respond(request, print)).unwrap()
            body = provider.requests[-1]
            assert (body["model"], body["top_p"], "temperature" in body) == ("new", 0.5, False)
            assert b"thinking" not in provider.bodies[-1] and transcript(body)[-1][1] == "Thanks"


@pytest.mark.parametrize(
    ("name", "settings", "limit"),
    [
        ("us.anthropic.claude-sonnet-4-6", {}, 16_000),
        ("anthropic.claude-opus-7", {}, 16_000),
        ("anthropic.claude-3-7-sonnet-20250219-v1:0", {"temperature": 0}, 8192),
        ("anthropic.claude-sonnet-4-6", {"max_tokens": 7000}, 7000),
        ("anthropic.claude-sonnet-4-6", {"inferenceConfig": {"maxTokens": 7000}}, 7000),
        ("anthropic.claude-sonnet-4-6", {"max_tokens": None}, None),
        ("anthropic.claude-3-haiku-20240307-v1:0", {}, None),
        ("amazon.nova-pro-v1:0", {}, None),
    ],
)
def test_claude_on_bedrock_may_write_a_long_reply(name, settings, limit):
    with FakeProvider([Say("A long one.", usage=(9, 6000))]) as provider:
        claude = provider.model("bedrock", name=name, settings=settings)
        reply = Conversation(Agent(claude)).send_message("Write")
    assert provider.requests[0].get("inferenceConfig", {}).get("maxTokens") == limit
    assert reply.unwrap().content == "A long one." if limit else reply.failure().kind == "truncated"


@pytest.mark.parametrize("is_open", [True, False])
def test_pings_put_off_the_timeout_only_while_claude_is_thinking(is_open):
    def block(index, **fields):
        return {"type": "content_block_start", "index": index, "content_block": fields}

    def serve(peer):
        peer.request()
        peer.send(STREAM_HEAD + event(block(0, type="thinking", thinking="", signature="s")))
        peer.send(b"" if is_open else event({"type": "content_block_stop", "index": 0}))
        for _ in range(40):
            peer.send(event({"type": "ping"}))
            time.sleep(0.02)
        peer.send(event(block(1, type="text", text="42")) + event({"type": "message_stop"}))

    with RawServer(serve) as server:
        claude = model("anthropic:claude", base_url=server.url, stream=True, timeout=0.3)
        reply = Conversation(Agent(claude, max_retries=0)).send_message("Think")
    assert reply.unwrap().content == "42" if is_open else "timed out" in reply.failure().message


class Search:
    """A tool as an OData service would describe it."""

    NAMES = ("$top", "_top", "filter[name]", "城市", "x" * 70, "plain")
    spec = ToolSpec(
        "search",
        "Searches.",
        json.dumps({"properties": {it: {"type": "integer"} for it in NAMES}, "required": ["$top"]}),
    )

    timeout = None

    async def screen(self, call):
        return False

    async def run(self, call, context):
        return ToolResult(call.id, call.arguments)


@pytest.mark.parametrize("name", ["anthropic", "bedrock", "openrouter"])
def test_arguments_that_claude_cannot_name_are_renamed_both_ways(name):
    def script(body):
        if transcript(body)[-1][0] == "result":
            return "Found."
        offered = json.dumps(body.get("tools") or body["toolConfig"]).partition('"properties": ')[2]
        keys = json.JSONDecoder().raw_decode(offered)[0]
        return Say(thinking="Hm", calls=[Call("search", {key: n for n, key in enumerate(keys)})])

    with FakeProvider(script) as provider:
        chat = Conversation(Agent(provider.model(name, name="a.claude-5"), tools=[Search()]))
        assert chat.send_message("Search").unwrap().content == "Found."
    _, asked, answered, _ = chat.get_messages()
    wanted = {key: number for number, key in enumerate(Search.NAMES)}
    assert asked.tool_calls[0].arguments == json.loads(answered.tool_result.content) == wanted
    assert b'"_top2":0' in provider.bodies[-1].replace(b"\\", b"")


def test_the_manual_steps_rename_those_arguments_too():
    [definition] = tool_definitions([Search()])
    assert definition["input_schema"]["required"] == ["_top2"]
    [result] = execute_tool_calls([ToolCall("c", "search", {"_top2": 5})], [Search()])
    assert json.loads(result.content) == {"$top": 5}


@pytest.mark.parametrize(
    ("name", "settings", "mark"),
    [
        ("anthropic/claude-sonnet-4.6", {}, {"type": "ephemeral"}),
        ("anthropic/claude-sonnet-4.6", {"cache_control": None}, None),
        ("openai/gpt-5", {}, None),
    ],
)
def test_claudes_history_is_cached_through_openrouter(name, settings, mark):
    with FakeProvider(["ok"]) as provider:
        run_loop([HI], [], provider.model("openrouter", name=name, settings=settings)).unwrap()
    assert provider.requests[0].get("cache_control") == mark


@pytest.mark.parametrize(
    "error",
    [
        *({"code": code} for code in ("credit_balance_exhausted", "project_spend_limit_exceeded")),
        *({"code": code} for code in ("organization_usage_limit_exceeded", "billing_not_active")),
        {"message": "Your project has exceeded its monthly spending cap."},
        {"message": "Your team has used all available credits."},
    ],
)
def test_a_spent_credit_or_cap_is_not_retried(error):
    with FakeProvider(lambda body: Raw(429, {"error": error}, {"retry-after": "0"})) as provider:
        failure = Conversation(Agent(provider.model("openai"))).send_message("Hi").failure()
    assert (failure.kind, len(provider.requests)) == ("model_error", 1)


def test_a_tool_with_no_required_arguments_is_renamed_too():
    optional = Search()
    optional.spec = ToolSpec("search", "", '{"properties": {"$top": true}}')
    assert tool_definitions([optional])[0]["input_schema"]["properties"] == {"_top": True}


class Flat(BaseModel):
    name: str


class Tree(BaseModel):
    branches: list["Tree"]


@pytest.mark.parametrize(
    ("name", "output_type", "tools", "why"),
    [
        ("anthropic:claude-sonnet-4-6", Tree, [], "recursive"),
        ("openrouter:anthropic/claude-sonnet-4.6", Tree, [], "recursive"),
        ("groq:m", Flat, [add], "with tools"),
        ("google:gemini-2.5-pro", Flat, [add], "with tools"),
        ("deepseek:m", Flat, [], "no native"),
    ],
)
def test_native_output_that_would_be_refused_raises_at_once(name, output_type, tools, why):
    with pytest.raises(ValueError, match=why):
        Agent(name, output_type=output_type, tools=tools, output_mode="native")
    assert Agent(name, output_type=output_type, tools=tools)
    assert Agent("openai:m", output_type=output_type, tools=tools, output_mode="native")
    assert why == "no native" or Agent(name, output_type=Flat, output_mode="native")


def test_a_model_of_ones_own_may_take_any_native_output():
    assert Agent(ScriptedModel([]), output_type=Tree, tools=[add], output_mode="native")
