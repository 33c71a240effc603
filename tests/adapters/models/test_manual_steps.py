"""The loop's steps one at a time, with dicts and with the official SDKs' objects."""

import json

import pydantic
import pytest

from support import wire_replies
from support.fake_provider import DIALECTS, Call, FakeProvider, Say, transcript, violations
from turnfold.core.providers import dialect_of_messages
from turnfold.core.steps import (
    Continue,
    Done,
    add_tool_results,
    conversation_complete,
    extract_text,
    extract_tool_uses,
    format_tool_results_message,
    process_response,
)
from turnfold.core.values.messages import ToolCall, ToolResult

every_format = pytest.mark.parametrize("name", DIALECTS)
QUESTION = [{"role": "user", "content": "Go"}]


def response(name, *args, **options):
    return wire_replies.whole(name, Say(*args, **options), serial=1, signature="s", usage=(1, 1))


def request(name, messages):
    if name == "openai-responses":
        return {"model": "m", "input": messages}
    return {"model": "m", "messages": messages} | ({"max_tokens": 9} if name == "anthropic" else {})


@every_format
def test_a_response_is_done_continues_or_fails(name):
    assert process_response(response(name, "Hi")) == Done("Hi")
    assert process_response(response(name)) == Done("")
    calling = response(name, "Wait", [Call("f", {}, "a")])
    assert [(call.id, call.name) for call in process_response(calling).tool_calls] == [("a", "f")]
    assert (extract_text(calling), conversation_complete(calling)) == ("Wait", False)
    for stop in ("truncated", "refused"):
        unfinished = response(name, "So", [Call("f", '{"a')], stop=stop)
        error = process_response(unfinished)
        assert (error.reason.kind, error.text, extract_tool_uses(unfinished)) == (stop, "So", [])


def test_minimal_dicts_are_enough():
    blocks = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    assert process_response({"content": blocks}) == Done("a\nb")
    assert conversation_complete({"content": blocks})
    use = {"type": "tool_use", "id": "1", "name": "f", "input": {"x": 1}}
    assert process_response({"content": [use]}) == Continue((ToolCall("1", "f", {"x": 1}),))
    assert process_response(response("anthropic", stop="paused")) == Continue(())


def test_a_pydantic_model_gives_only_the_fields_that_were_set():
    class Reply(pydantic.BaseModel):
        content: list[dict]
        stop_reason: str = "max_tokens"

    assert process_response(Reply(content=[{"type": "text", "text": "Hi"}])) == Done("Hi")


def circular():
    value = {"content": []}
    value["content"].append(value)
    return value


@pytest.mark.parametrize(
    "garbage",
    [None, 7, "hi", b"\xff", [], {}, object(), dict, {"choices": []}, {"content": [1]}, circular()],
)
def test_an_unknown_shape_is_an_error(garbage):
    assert process_response(garbage).reason.kind == "invalid_response"
    assert (extract_text(garbage), extract_tool_uses(garbage)) == ("", [])


def test_an_error_body_is_an_error():
    reason = process_response({"type": "error", "error": {"message": "Overloaded"}}).reason
    assert reason.kind == "model_error" and "Overloaded" in reason.message


@every_format
def test_empty_repeated_and_reused_ids_each_get_their_own_result(name):
    reply = response(name, calls=[Call("f", {"n": n}, id) for n, id in enumerate(["", "a", "a"])])
    messages = QUESTION
    for _ in range(2):
        results = [ToolResult(it.id, str(it.arguments["n"])) for it in extract_tool_uses(reply)]
        messages = add_tool_results(messages, reply, reversed(results))
    body = request(name, messages)
    assert violations(name, body) == []
    assert [text for role, text in transcript(body) if role == "result"] == list("012012")
    assert (dialect_of_messages(messages), dialect_of_messages(QUESTION)) == (name, None)
    assert len(QUESTION) == 1


def test_a_missing_result_is_refused():
    with pytest.raises(ValueError, match="each call needs one result"):
        add_tool_results(QUESTION, response("openai", calls=[Call("f")]), [])


def test_results_are_not_added_to_what_cannot_be_read():
    with pytest.raises(ValueError, match="in no known format"):
        add_tool_results(QUESTION, {}, [])
    with pytest.raises(ValueError, match=r"messages\[1\]: the role 'robot'"):
        add_tool_results([*QUESTION, {"role": "robot"}], response("openai", "Hi"), [])


def test_results_make_one_anthropic_message():
    assert format_tool_results_message([ToolResult("a.1", "3"), ToolResult("b", "no", True)]) == {
        "role": "user",
        "content": [
            {"type": "tool_result", "tool_use_id": "a.1", "content": "3", "is_error": False},
            {"type": "tool_result", "tool_use_id": "b", "content": "no", "is_error": True},
        ],
    }


def ask_with_sdk(name, base_url, messages, stream):
    sdk = pytest.importorskip("anthropic" if name == "anthropic" else "openai")
    make = sdk.Anthropic if name == "anthropic" else sdk.OpenAI
    with make(base_url=base_url, api_key="fake-key", max_retries=0) as client:
        if name == "anthropic":
            api, final = client.messages, "get_final_message"
        elif name == "openai":
            api, final = client.chat.completions, "get_final_completion"
        else:
            api, final = client.responses, "get_final_response"
        if not stream:
            return api.create(**request(name, messages))
        with api.stream(**request(name, messages)) as events:
            return getattr(events, final)()


@pytest.mark.parametrize("stream", [False, True])
@every_format
def test_an_sdks_object_adds_the_same_messages_as_the_wire_did(name, stream):
    say = Say("Wait", [Call("f", {"x": None})], thinking="Hm")
    with FakeProvider([say, "Done"]) as provider:
        reply = ask_with_sdk(name, provider.base_url(name), QUESTION, stream)
        [call] = extract_tool_uses(reply)
        assert call.arguments == {"x": None}
        messages = add_tool_results(QUESTION, reply, [ToolResult(call.id, "ok")])
        answer = ask_with_sdk(name, provider.base_url(name), messages, stream)
    assert process_response(answer) == Done("Done")
    assert json.dumps(messages).count("null") == 1
    assert "Hm" in json.dumps(messages) and "parsed" not in json.dumps(messages)
