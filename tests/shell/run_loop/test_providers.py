"""The loop against the strict provider: our models, the official clients, and retries."""

import asyncio
import contextlib
import socket

import anthropic
import openai
import pytest

from support.agents import add, user
from support.fake_provider import DIALECTS, Call, FakeProvider, Raw, Say, transcript
from turnfold import (
    Agent,
    AsyncConversation,
    Continue,
    Conversation,
    Delta,
    Done,
    Image,
    add_tool_results,
    arun_loop,
    execute_tool_calls,
    model,
    process_response,
    run_loop,
    tool_definitions,
)

ADD = Call("add", {"a": 1, "b": 2})
BUSY = Raw(529, {"error": {"message": "Overloaded"}}, {"retry-after-ms": "1"})
PNG = b"\x89PNG\r\n\x1a\n" + bytes(16)


def official(provider, dialect, *, is_async=False):
    options = {"base_url": provider.base_url(dialect), "api_key": "fake-key", "max_retries": 0}
    if dialect == "anthropic":
        return (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(**options)
    return (openai.AsyncOpenAI if is_async else openai.OpenAI)(**options)


def callback_of(client, dialect):
    request = {"model": "fake", "tools": tool_definitions([add], dialect)}
    if dialect == "anthropic":
        return lambda messages: client.messages.create(messages=messages, max_tokens=99, **request)
    if dialect == "openai":
        return lambda messages: client.chat.completions.create(messages=messages, **request)
    return lambda messages: client.responses.create(input=messages, store=False, **request)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("is_async", [False, True])
def test_an_official_client_serves_as_the_callback(dialect, is_async):
    with FakeProvider([Say("Adding.", [ADD, ADD], thinking="hm"), "3", "bye"]) as provider:
        client = official(provider, dialect, is_async=is_async)
        callback = callback_of(client, dialect)

        async def two_turns():
            # An open one that is collected closes itself on the running loop, in some later test.
            async with client if is_async else contextlib.nullcontext():
                first = (await arun_loop([user("1+2?")], [add], callback)).unwrap()
                return (await arun_loop([*first, user("thanks")], [add], callback)).unwrap()

        asyncio.run(two_turns())
    last = transcript(provider.requests[-1])
    assert last[-4:] == [("result", "3"), ("result", "3"), ("assistant", "3"), ("user", "thanks")]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_manual_steps_make_the_same_loop(dialect):
    with FakeProvider([ADD, "3"]) as provider:
        callback, messages = callback_of(official(provider, dialect), dialect), [user("1+2?")]
        while isinstance(step := process_response(response := callback(messages)), Continue):
            results = execute_tool_calls(step.tool_calls, [add])
            messages = add_tool_results(messages, response, results)
    assert step == Done("3")
    assert transcript(provider.requests[-1])[-1] == ("result", "3")


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("stream", [False, True])
def test_a_model_stands_in_for_the_callback_and_its_transcript_goes_back(dialect, stream):
    def picture() -> Image:
        return Image(PNG)

    script = [Say(calls=[Call("picture"), Call("picture"), ADD], thinking="hm"), "3", "bye"]
    with FakeProvider(script) as provider:
        chosen = provider.model(dialect, stream=stream)
        first = run_loop([user("go")], [add, picture], chosen).unwrap()
        run_loop([*first, user("thanks")], [add, picture], chosen).unwrap()
    assert len(provider.requests[0]["tools"]) == 2
    assert ("result", "3") in transcript(provider.requests[2])


def test_a_transcript_keeps_its_form_when_the_model_speaks_another():
    with FakeProvider([ADD, "3", ADD, "3 again"]) as provider:
        first = run_loop([user("go")], [add], provider.model("openai")).unwrap()
        second = run_loop([*first, user("again")], [add], provider.model("anthropic")).unwrap()
    assert [message["role"] for message in second[4:]] == ["user", "assistant", "tool", "assistant"]


def test_a_missing_key_and_a_refused_connection_are_clear_failures():
    error = run_loop([user("hi")], [], "anthropic:any").failure()
    assert "ANTHROPIC_API_KEY" in error.message
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        error = run_loop([user("hi")], [], model("openai:any", base_url=address)).failure()
    assert (error.kind, error.messages) == ("model_error", [user("hi")])
    assert address in error.message


def test_transient_faults_are_retried_twice_and_then_the_next_model_takes_the_turn():
    with FakeProvider([BUSY] * 3 + ["back"]) as first, FakeProvider([ADD, "3"]) as second:
        agent = Agent([first.model("anthropic"), second.model("mistral")], tools=[add])
        chat = Conversation(agent)
        assert chat.send_message("go").unwrap().metadata["model"] == "mistral:fake"
        assert chat.send_message("again").unwrap().content == "back"
    assert (len(first.requests), len(second.requests)) == (4, 2)


@pytest.mark.parametrize(
    "refusal",
    [
        Raw(429, {"error": {"code": "insufficient_quota", "message": "pay up"}}),
        Raw(500, {"error": {"message": "no"}}, {"x-should-retry": "false"}),
        Raw(429, {"error": {"message": "tomorrow"}}, {"retry-after": "86400"}),
        Raw(401, {"error": {"message": "bad key"}}),
    ],
)
def test_what_waiting_cannot_mend_is_not_retried(refusal):
    with FakeProvider([refusal]) as provider:
        assert run_loop([user("hi")], [], provider.model("openai")).failure().kind == "model_error"
    assert len(provider.requests) == 1


def test_retry_after_is_obeyed_and_the_wait_can_be_cancelled():
    async def main(provider):
        chat = AsyncConversation(Agent(provider.model()))
        async for item in chat.stream_message("hi"):
            if getattr(item, "type", None) == "info":
                assert item.metadata["delay_ms"] == 30_000
                await chat.cancel()
        return item

    with FakeProvider(
        [Raw(429, {"error": {"message": "slow"}}, {"retry-after": "30"})]
    ) as provider:
        assert asyncio.run(main(provider)).failure().kind == "cancelled"
    assert len(provider.requests) == 1


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("error", [None, "Overloaded"])
def test_a_broken_stream_is_discarded_and_its_readers_reset(dialect, error):
    broken = Say("one two three", [ADD], cut=-3, error=error)
    with FakeProvider([broken, "whole"]) as provider:
        chat = Conversation(Agent(provider.model(dialect), tools=[add]))
        *items, result = chat.stream_message("hi")
    deltas = [item for item in items if isinstance(item, Delta)]
    reset = deltas.index(Delta("reset"))
    assert reset > 0
    assert "".join(each.text for each in deltas[reset:]) == result.unwrap().content == "whole"
    assert [message.content for message in chat.get_messages()] == ["hi", "whole"]


def test_a_tool_call_that_the_provider_refused_is_fed_back():
    refused = Raw(400, {"error": {"code": "tool_use_failed", "message": "bad call"}})
    with FakeProvider([refused, ADD, "3"]) as provider:
        run_loop([user("go")], [add], provider.model("groq")).unwrap()
    assert "bad call" in transcript(provider.requests[1])[-1][1]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_rejected_message_stays_in_the_log_and_leaves_later_requests(dialect):
    def script(body):
        is_poisoned = any("poison" in str(text) for _, text in transcript(body))
        return Raw(400, {"error": {"message": "cannot process that"}}) if is_poisoned else "ok"

    def fetch() -> str:
        return "poison"

    steps = iter([script, script, script, lambda _: Call("fetch"), script, script])
    with FakeProvider(lambda body: next(steps)(body)) as provider:
        chat = Conversation(Agent(provider.model(dialect), tools=[fetch]))
        assert chat.send_message("poison").failure().kind == "model_error"
        assert chat.resume().failure().kind == "model_error"  # resume sends it again
        assert chat.send_message("hello").unwrap().content == "ok"
        assert chat.send_message("fetch it").failure().kind == "model_error"
        assert chat.send_message("well?").unwrap().content == "ok"
    assert chat.get_messages()[0].text == "poison"
    assert ("call", "fetch") in transcript(provider.requests[-1])


def test_signed_thinking_is_sent_until_the_prefix_changes():
    script = [Say(calls=[ADD], thinking="first"), Say("3", thinking="second"), "a", "b"]
    with FakeProvider(script) as provider:
        chat = Conversation(Agent(provider.model("anthropic"), tools=[add]))
        chat.send_message("go").unwrap()
        chat.send_message("more").unwrap()
        chat.update_state("mood", "good")
        chat.send_message("more").unwrap()
    assert [body.count(b'"signature"') for body in provider.bodies] == [0, 1, 2, 0]


def test_an_import_does_not_send_thinking_that_was_signed_elsewhere():
    with FakeProvider([Say("a", thinking="hm"), "b"]) as provider:
        first = Conversation(Agent(provider.model(), instructions="One."))
        first.send_message("go").unwrap()
        second = Conversation(Agent(provider.model(), instructions="Two."))
        second.import_conversation(first.export_conversation()).unwrap()
        assert second.send_message("more").unwrap().content == "b"


def test_a_spending_cap_takes_no_message_and_no_result_out_of_later_requests():
    capped = Raw(400, {"error": {"message": "You have reached your specified API usage limits"}})
    with FakeProvider([ADD, capped, capped, "ok"]) as provider:
        chat = Conversation(Agent(provider.model(), tools=[add]))
        for text in ("go", "well?"):
            assert "usage limits" in chat.send_message(text).failure().message
        chat.send_message("now?").unwrap()
    last = transcript(provider.requests[-1])
    assert last[-3:] == [("result", "3"), ("user", "well?"), ("user", "now?")]


@pytest.mark.parametrize("text", ["<think>Cross.</think>Hello.", "They seem cross.</think>Hello."])
def test_tagged_reasoning_is_in_neither_the_answer_nor_what_stays_on_show(text):
    with FakeProvider([text]) as provider:
        *items, result = Conversation(Agent(provider.model("vllm"))).stream_message("hi")
    shown = ""
    for delta in (item for item in items if isinstance(item, Delta) and item.type != "reasoning"):
        shown = "" if delta.type == "reset" else shown + delta.text
    assert shown == result.unwrap().content == "Hello."
