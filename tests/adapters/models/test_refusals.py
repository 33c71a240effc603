"""No single bad reply, image or attachment ends a conversation, or takes other results with it."""

import json
import struct

import pytest

from support.fake_provider import ALL_DIALECTS, Call, FakeProvider, Raw, Say, transcript
from turnfold import Agent, Compaction, Conversation, Image, ToolResult, run_loop
from turnfold.testing import ScriptedModel, assert_promises

HI = {"role": "user", "content": "Hi"}
LONG = "many words " * 900  # about 2,500 tokens


def refusal(message="", status=400, **fields):
    return Raw(status, {"error": {"message": message, **fields}} if message else b"")


def png(height=10, size=0):
    return Image(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 10, height) + bytes(size))


def has(body, text):
    return text in json.dumps(body)


def answers(chat, *messages):
    return [chat.send_message(message).unwrap().content for message in messages]


def price() -> str:
    return "It costs 42."


# Sealed reasoning


@pytest.mark.parametrize("name", ["anthropic", "bedrock"])
def test_run_loop_takes_its_own_transcript_under_a_new_system_prompt(name):
    with FakeProvider([Say("Hello.", thinking="Hm"), "Bye."], allow_rejections=True) as provider:
        first = run_loop([{"role": "system", "content": "Old"}, HI], [], provider.model(name))
        given = [{"role": "system", "content": "New"}, *first.unwrap()[1:], HI]
        messages = run_loop(given, [], provider.model(name)).unwrap()
    assert messages[:-1] == given and has(messages[-1], "Bye.")


@pytest.mark.parametrize(
    "error",
    [
        refusal("The encrypted content could not be verified.", code="invalid_encrypted_content"),
        refusal("Item with id 'rs_1' not found.", 404),
        refusal("Nein."),
    ],
)
def test_a_fallback_that_cannot_open_reasoning_is_called_once_more_without_it(error):
    first = FakeProvider([Say("Hello.", thinking="Hm"), Raw(401), Raw(401)])
    with first, FakeProvider(lambda body: error if has(body, '"reasoning"') else "ok") as second:
        chat = Conversation(Agent([it.model("openai-responses") for it in (first, second)]))
        assert answers(chat, "One", "Two", "Three") == ["Hello.", "ok", "ok"]
    assert len(second.requests) == 3
    said = [text for role, text in transcript(second.requests[-1]) if role == "user"]
    assert said == ["One", "Two", "Three"]
    assert_promises(chat.events())


def test_reasoning_stays_if_it_was_not_the_cause():
    script = [Say("Hello.", thinking="Hm"), refusal("Nein."), refusal("Non."), "ok"]
    with FakeProvider(script) as provider:
        chat = Conversation(Agent(provider.model("anthropic")))
        chat.send_message("One")
        assert "Nein." in chat.send_message("Two").failure().message
        assert answers(chat, "Three") == ["ok"]
    assert [has(body, "thinking") for body in provider.requests] == [False, True, False, True]


# Overflows that nobody names


def small_window(error, tokens=6000):
    def script(body):
        if len(json.dumps(body)) > tokens * 4:
            return error
        return "They chatted." if transcript(body)[0][0] == "system" else "ok"

    return script


@pytest.mark.parametrize(
    "error",
    [
        refusal("Prompt has 9000 tokens, but the configured context size is 8192"),
        refusal(),
        refusal("max_tokens must be at least 1, got -50", 422),
        refusal("Zu viel."),
    ],
)
def test_an_unexplained_refusal_of_a_longer_request_is_tried_as_an_overflow(error):
    with FakeProvider(small_window(error)) as provider:
        chat = Conversation(Agent(provider.model("vllm")))
        assert answers(chat, *[LONG] * 4) == ["ok"] * 4
    assert has(provider.requests[-1], "They chatted.")
    assert_promises(chat.events())


@pytest.mark.parametrize("size", [300, 23_800, 40_000])
def test_an_unexplained_overflow_never_lasts_though_the_summary_may_overflow_too(size):
    with FakeProvider(small_window(refusal())) as provider:
        chat = Conversation(Agent(provider.model("vllm")))
        answers(chat, "Hi", LONG * 2, "x" * 3800)
        chat.send_message("y" * size)
        assert answers(chat, "Hello?", "Still there?") == ["ok", "ok"]


@pytest.mark.parametrize("is_imported", [False, True])
def test_nor_does_one_that_no_accepted_request_came_before(is_imported):
    with FakeProvider(small_window(refusal())) as provider:
        chat = Conversation(Agent(provider.model("vllm")))
        if is_imported:
            earlier = Conversation(Agent(ScriptedModel(["ok"] * 3)))
            answers(earlier, LONG, LONG, LONG)
            chat.import_conversation(earlier.export_conversation()).unwrap()
        assert chat.send_message("Hi" if is_imported else LONG * 3).failure().kind == "model_error"
        assert len(provider.requests) == 1
        assert answers(chat, "Hello?", "Still there?") == ["ok", "ok"]
    assert_promises(chat.events())


def test_a_suspicion_that_was_wrong_leaves_the_history_as_it_was():
    with FakeProvider(["ok", "ok", refusal("Nein."), "Sum.", refusal("Non."), "ok"]) as provider:
        chat = Conversation(Agent(provider.model("vllm")))
        answers(chat, LONG, LONG)
        assert "Nein." in chat.send_message("Three").failure().message
        answers(chat, "Four")
    last = provider.bodies[-1].decode()
    assert (last.count(LONG), "Three" in last, "Sum." in last) == (2, True, False)


@pytest.mark.parametrize(
    ("earlier", "error"),
    [("Hi", refusal("Nein.")), (LONG * 2, refusal("Unsupported parameter: 'temperature'"))],
    ids=["short", "explained"],
)
def test_no_overflow_is_suspected_without_cause(earlier, error):
    with FakeProvider(["ok", error]) as provider:
        chat = Conversation(Agent(provider.model("vllm")))
        answers(chat, earlier)
        assert chat.send_message("Two").failure().kind == "model_error"
    assert len(provider.requests) == 2


def test_a_prompt_that_the_server_cut_in_silence_is_an_overflow():
    def ollama(body):
        tokens = len(json.dumps(body)) // 4
        return Say("ok" if tokens < 7000 else "What?", usage=(tokens if tokens < 7000 else 2050, 1))

    with FakeProvider(ollama) as provider:
        chat = Conversation(Agent(provider.model("ollama")))
        assert answers(chat, LONG, LONG, LONG) == ["ok"] * 3
    assert any(event.type == "summarized" for event in chat.events())


@pytest.mark.parametrize(
    ("text", "counted", "settings", "is_cut"),
    [
        (LONG * 3, 2050, {}, True),
        (LONG * 3, 3000, {}, False),
        (LONG * 3, 0, {}, False),
        (LONG * 3, 2050, {"transforms": ["middle-out"]}, False),
        (LONG[:7000], 100, {}, False),
        ("a" + " " * 50_000 + "b", 100, {}, False),
    ],
    ids=["cut", "a smaller fall", "no count", "asked for", "short", "white space"],
)
def test_only_a_count_under_a_third_of_the_text_is_a_cut(text, counted, settings, is_cut):
    with FakeProvider([Say("ok", usage=(counted, 1))]) as provider:
        result = run_loop([HI | {"content": text}], [], provider.model("ollama", settings=settings))
    assert result.failure().kind == "context_overflow" if is_cut else result.unwrap()


# Replies that are no answers


@pytest.mark.parametrize(
    ("name", "stop"),
    [*((it, "refused") for it in ALL_DIALECTS), ("bedrock", "guardrail_intervened")],
)
def test_input_that_is_refused_under_http_200_is_withdrawn(name, stop):
    with FakeProvider(
        lambda body: Say("No.", stop=stop) if has(body, "vile") else "ok"
    ) as provider:
        chat = Conversation(Agent(provider.model(name)))
        answers(chat, "Hello")
        assert chat.send_message("Something vile").failure().kind == "refused"
        assert answers(chat, "Sorry") == ["ok"]
    assert [text for _, text in transcript(provider.requests[-1])] == ["Hello", "ok", "Sorry"]


@pytest.mark.parametrize("name", ALL_DIALECTS)
@pytest.mark.parametrize("then", ["It is 42.", ""])
def test_an_empty_stop_gets_one_more_try(name, then):
    with FakeProvider([Call("price"), "", then]) as provider:
        assert answers(Conversation(Agent(provider.model(name), tools=[price])), "?") == [then]
    assert len(provider.requests) == 3


def test_a_subagents_empty_answer_is_an_error():
    with FakeProvider([Call("clerk", {"task": "Look"}), "", "", "Sorry."]) as provider:
        clerk = Agent(provider.model("google"), name="clerk", description="Looks.")
        chat = Conversation(Agent(provider.model("google"), tools=[clerk.as_tool()]))
        answers(chat, "Ask")
    assert chat.get_messages()[2].tool_result.is_error


# Images


@pytest.mark.parametrize(
    "error",
    [
        refusal("messages[0]: unknown variant `image_url`, expected `text` at line 1"),
        refusal("No endpoints found that support image input", 404),
        refusal("image input is not supported - hint: provide the mmproj", 500),
    ],
)
def test_a_model_is_sent_images_until_it_refuses_them(error):
    def script(body):
        return error if body["model"] == "blind" and has(body, "image_url") else "ok"

    with FakeProvider(script) as provider:
        for name in ("deepseek-flash", "blind"):
            chat = Conversation(Agent(provider.model("deepseek", name=name)))
            assert answers(chat, ["Look", png()], ["Again", png(11)]) == ["ok", "ok"]
    shown = [has(body, "image_url") for body in provider.requests]
    assert shown == [True, True, True, False, False] and has(provider.requests[-1], "Look")


def with_screenshot(provider, name, *images, **options):
    def screenshot() -> ToolResult:
        return ToolResult("", "Taken.", attachments=images)

    return Conversation(Agent(provider.model(name), tools=[screenshot, price]), **options)


@pytest.mark.parametrize("name", ["anthropic", "bedrock"])
@pytest.mark.parametrize("bad", [png(size=4_500_000), png(height=9000)], ids=["heavy", "high"])
def test_only_an_image_that_claude_would_refuse_is_left_out(name, bad):
    with FakeProvider([[Call("screenshot"), Call("price")], "ok"]) as provider:
        assert answers(with_screenshot(provider, name, bad, png()), "Look") == ["ok"]
    last = provider.requests[-1]
    assert all(has(last, it) for it in ("Taken.", "It costs 42.", "left out", png().data))
    assert not has(last, bad.data)


@pytest.mark.parametrize("name", ALL_DIALECTS)
@pytest.mark.parametrize("error", [refusal("Could not process image"), refusal(), refusal("", 413)])
def test_a_tools_image_that_is_refused_takes_nothing_else_with_it(name, error):
    def script(body):
        if has(body, png().data):
            return error
        return "ok" if has(body, "Taken.") else [Call("screenshot"), Call("price")]

    with FakeProvider(script) as provider:
        chat = with_screenshot(provider, name, png())
        assert answers(chat, "Look", "Thanks") == ["ok", "ok"]
    assert all(has(provider.requests[-1], it) for it in ("Look", "It costs 42.", "left out"))
    assert len(provider.requests) == 4


def test_an_old_image_that_another_model_refuses_does_not_end_the_conversation():
    error = refusal("You uploaded an unsupported image.")
    first = FakeProvider(["A cat.", Raw(401)])
    with first, FakeProvider(lambda body: error if has(body, png().data) else "ok") as second:
        chat = Conversation(Agent([first.model("google"), second.model("openai")]))
        assert answers(chat, ["Look", png()], "And?") == ["A cat.", "ok"]


def test_an_image_too_large_for_a_gateway_teaches_no_window():
    def script(body):
        if has(body, png().data):
            return refusal("", 413)
        return Call("screenshot") if transcript(body)[-1][1] == "Look" else "ok"

    with FakeProvider(script) as provider:
        chat = with_screenshot(provider, "openai", png(), compaction=Compaction(max_tokens=50_000))
        assert answers(chat, LONG, "Look", LONG, LONG) == ["ok"] * 4
    assert not any(event.type == "summarized" for event in chat.events())
