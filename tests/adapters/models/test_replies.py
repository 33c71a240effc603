"""What is read: the streams and errors that real servers send, and garbage."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from returns.result import Result

from support import wire_replies
from support.fake_provider import DIALECTS, Call, Say
from turnfold.core.providers import (
    ReplyReader,
    dialect,
    dialect_of_messages,
    http_fault,
    read_any_response,
)
from turnfold.core.values.exchange import Usage
from turnfold.core.values.messages import Opaque, Text, ToolCall

RICH = Say("é\u2028\u0085😀\0 end", [Call("f", {"a": [1, "}{"]}), Call("g")], thinking="Let me see")


def whole(name, reply):
    return wire_replies.whole(name, reply, serial=1, signature="sig", usage=(10, 5))


def events(name, reply):
    return wire_replies.events(name, whole(name, reply))


def read(name, *chunks):
    reader = ReplyReader(name, name)
    for chunk in chunks:
        reader.feed(chunk if isinstance(chunk, bytes) else wire_replies.event(chunk))
    return reader.result()


def chat(*deltas):
    return read("openai", *({"choices": [{"delta": it}]} for it in deltas), "[DONE]").unwrap()


def completion(**message):
    return read_any_response({"choices": [{"message": message}]}).unwrap()[1]


def block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": it} for it in deltas)


def echoed(name, reply):
    return dialect(name).write_messages([reply.message], name)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("name", DIALECTS)
def test_a_stream_read_byte_by_byte_equals_the_whole_reply(name, newline):
    data = b"\xef\xbb\xbf: hello\n\n" + b": ping\n".join(events(name, RICH))
    data = data.replace(b"\n", newline)
    streamed = read(name, *(bytes([byte]) for byte in data)).unwrap()
    plain = dialect(name).read_response(whole(name, RICH), name).unwrap()
    assert streamed.message.text == RICH.text
    assert echoed(name, streamed) == echoed(name, plain)
    assert streamed.usage == plain.usage == Usage(10, 5)


@pytest.mark.parametrize("name", DIALECTS)
def test_a_stream_cut_anywhere_before_its_end_is_a_transient_fault(name):
    parts = events(name, Say("Hi", [Call("f", {"title": "x"})]))
    data = b"".join(parts[:-2] if name == "openai" else parts).rstrip()  # up to the finish reason
    for length in range(0, len(data), 3):
        assert read(name, data[:length]).failure().nature == "transient", data[:length]
    assert read(name, data).unwrap().message.tool_calls[0].arguments == {"title": "x"}


@pytest.mark.parametrize("stop", ["truncated", "refused"])
@pytest.mark.parametrize("name", DIALECTS)
def test_an_unfinished_reply_says_so_and_keeps_its_text(name, stop):
    reply = read(name, *events(name, Say("So", [Call("f", '{"title":"x"')], stop=stop))).unwrap()
    assert (reply.stop, reply.message.text) == (stop, "So")


@pytest.mark.parametrize("name", DIALECTS)
def test_broken_arguments_are_kept_as_written_and_lone_surrogates_are_replaced(name):
    message = read(name, *events(name, Say("a\ud800", [Call("f", "{")]))).unwrap().message
    assert (message.text, message.tool_calls[0].arguments_json) == ("a\ufffd", "{")


@pytest.mark.parametrize("finish", ["stop", "", None])
@pytest.mark.parametrize(
    ("given", "wanted"), [({"arguments": ""}, {}), ({}, {}), ({"arguments": {"a": 1}}, {"a": 1})]
)
def test_complete_calls_count_whatever_the_finish_reason(finish, given, wanted):
    message = {"tool_calls": [{"id": "a", "function": {"name": "f"} | given}]}
    _, plain = read_any_response(
        {"choices": [{"message": message, "finish_reason": finish}]}
    ).unwrap()
    for reply in (plain, chat(message)):
        assert (reply.stop, reply.message.tool_calls[0].arguments) == ("complete", wanted)


def piece(index=None, id=None, name=None, arguments=None):
    return {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}


ONE, TWO = '{"x":1}', '{"x":2}'
PARALLEL_CALLS = {
    "interleaved": [(0, "a", "f"), (1, "b", "g"), (0, None, None, ONE), (1, None, None, TWO)],
    "no index": [(None, "a", "f"), (None, None, None, ONE), (None, "b", "g", TWO)],
    "one index": [(0, "a", "f", "{"), (0, "", "", '"x":1}'), (0, "b", "g", TWO)],
    "ids only": [(None, "a", "f"), (None, "b", "g"), (None, "a", "", ONE), (None, "b", "", TWO)],
    "no ids": [(0, "", "f", ONE), (1, "", "g", TWO)],
    "neither": [(None, None, "f", ONE), (None, None, "g", TWO)],
    "one id": [(0, "a", "f", ONE), (1, "a", "g", "{"), (1, "a", None, '"x":2}')],
    "all repeated": [(0, "a", "f", "{"), (0, "a", "f", '"x":1}'), (1, "b", "g", TWO)],
    "drifting index": [(0, "a", "f"), (1, None, None, ONE), (2, "b", "g"), (3, None, None, TWO)],
}


@pytest.mark.parametrize("pieces", PARALLEL_CALLS.values(), ids=PARALLEL_CALLS)
def test_streamed_parallel_calls_are_told_apart(pieces):
    reply = chat(*({"tool_calls": [piece(*fields)]} for fields in pieces))
    calls = [(call.name, call.arguments_json) for call in reply.message.tool_calls]
    assert calls == [("f", ONE), ("g", TWO)]


def test_a_name_may_come_in_pieces():
    pieces = [piece(0, "a", "get_"), piece(0, name="wea"), piece(0, name="ther", arguments=ONE)]
    [call] = chat(*({"tool_calls": [it]} for it in pieces)).message.tool_calls
    assert (call.id, call.name, call.arguments_json) == ("a", "get_weather", ONE)


def test_the_form_of_call_before_tool_calls_is_read():
    plain = completion(function_call={"name": "f", "arguments": ONE})
    pieces = [{"name": "f", "arguments": ONE[:3]}, {"arguments": ONE[3:]}]
    for reply in (plain, chat(*({"function_call": it} for it in pieces))):
        assert reply.message.parts == (ToolCall("", "f", ONE),)


def test_only_the_first_choice_is_read():
    choices = [{"index": 1, "delta": {"content": "b"}}, {"index": 0, "delta": {"content": "a"}}]
    assert read("openai", {"choices": choices}, "[DONE]").unwrap().message.text == "a"


def test_streamed_annotations_add_up_and_an_empty_list_is_not_kept():
    first, second = ({"type": "url_citation", "title": title} for title in "ab")
    reply = chat({"content": "So", "annotations": [first]}, {"annotations": [second]})
    assert echoed("openai", reply)[0]["annotations"] == [first, second]
    assert completion(content="So", annotations=[]).message.parts == (Text("So"),)


def test_a_spoken_reply_keeps_its_words_and_goes_back_without_its_sound():
    audio = {"id": "audio_1", "data": "UklGR", "transcript": "Hello"}
    pieces = [audio | {"transcript": "Hel"}, {"transcript": "lo"}]
    for reply in (completion(content=None, audio=audio), chat(*({"audio": it} for it in pieces))):
        assert echoed("openai", reply) == [
            {"role": "assistant", "content": "Hello", "audio": {"id": "audio_1"}}
        ]
    assert completion(content="Hello", audio=audio).message.text == "Hello"


def test_claudes_thinking_through_openrouter_is_joined_and_bound():
    detail = {"type": "reasoning.text", "index": 0, "format": "anthropic-claude-v1"}
    pieces = [{"text": "Let "}, {"text": "me"}, {"signature": "sig"}]
    reply = chat(*({"reasoning_details": [detail | it]} for it in pieces), {"content": "Yes"})
    assert [part.bound for part in reply.message.parts if isinstance(part, Opaque)] == [True]
    [message] = echoed("openai", reply)
    assert message["reasoning_details"] == [detail | {"text": "Let me", "signature": "sig"}]


def test_mistrals_streamed_thinking_is_joined():
    def thinking(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    reply = chat({"content": [thinking("a")]}, {"content": [thinking("b")]}, {"content": "4"})
    assert echoed("openai", reply)[0]["content"] == [thinking("ab"), {"type": "text", "text": "4"}]


def test_counts_may_be_text_or_missing():
    usage = {"input_tokens": "12", "output_tokens": None}
    assert read_any_response({"content": [], "usage": usage}).unwrap()[1].usage == Usage(12, 0)


def test_a_refusal_keeps_its_words():
    reply = chat({"refusal": "I can"}, {"refusal": "not"})
    assert (reply.stop, reply.message.text) == ("refused", "I cannot")
    item = {"type": "message", "content": [{"type": "refusal", "refusal": "No"}]}
    _, reply = read_any_response({"output": [item]}).unwrap()
    assert (reply.stop, reply.message.text) == ("refused", "No")
    body = {"content": [], "stop_reason": "refusal", "stop_details": {"explanation": "Unsafe"}}
    _, reply = read_any_response(body).unwrap()
    assert (reply.stop, reply.message.text) == ("refused", "Unsafe")


def test_streamed_citations_and_server_calls_go_back_whole():
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    citation = {"type": "char_location", "document_title": None}
    usage = {"input_tokens": 3, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 100}
    usage["iterations"] = [{"input_tokens": 50}, {"input_tokens": 73}]
    reply = read(
        "anthropic",
        *block(0, {"type": "text", "text": "A"}, {"citation": citation}, {"text": "B"}),
        *block(1, search, {"partial_json": '{"q"'}, {"partial_json": ":1}"}),
        {"type": "message_delta", "delta": {"stop_reason": "pause_turn"}, "usage": usage},
        {"type": "message_stop"},
    ).unwrap()
    assert (reply.stop, reply.usage, reply.context_tokens) == ("paused", Usage(123, 0, 20, 100), 73)
    assert echoed("anthropic", reply)[0]["content"] == [
        {"type": "text", "text": "AB", "citations": [citation]},
        search | {"input": {"q": 1}},
    ]


def test_a_server_call_that_is_cut_off_keeps_an_object_as_its_input():
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    reply = read(
        "anthropic",
        *block(0, search, {"partial_json": '{"q'}, {"caller": {"type": "direct"}}),
        {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}},
        {"type": "message_stop"},
    ).unwrap()
    assert (reply.stop, reply.usage) == ("truncated", Usage(0, 0))
    assert echoed("anthropic", reply)[0]["content"] == [search | {"caller": {"type": "direct"}}]


@pytest.mark.parametrize("name", DIALECTS)
def test_a_keepalive_need_not_be_json(name):
    first, *rest = events(name, Say("Hi"))
    assert read(name, first, b"event: ping\ndata: alive\n\n", *rest).unwrap().message.text == "Hi"


@pytest.mark.parametrize("name", ["anthropic", "openai-responses"])
def test_the_done_marker_does_not_end_a_stream_of_another_format(name):
    *start, last = events(name, Say("Hi"))
    assert read(name, *start, "[DONE]").failure().nature == "transient"
    assert read(name, *start, "[DONE]", last).unwrap().message.text == "Hi"


def test_reasoning_that_comes_with_a_call_keeps_its_place():
    body = whole("openai-responses", Say("After", [Call("f")], thinking="Hm"))
    thought, words, call = body["output"]
    body["output"] = [thought, call, words]
    assert echoed(*read_any_response(body).unwrap()) == [thought, call, words]


def test_unknown_fields_go_back_unchanged():
    function = {"name": "f", "arguments": "{}", "namespace": "shop"}
    call = {"id": "a", "type": "function", "function": function}
    call["extra_content"] = {"google": {"thought_signature": "sig"}}
    message = {"role": "assistant", "content": "Hi", "mood": [1], "tool_calls": [call]}
    assert echoed(*read_any_response({"choices": [{"message": message}]}).unwrap()) == [message]
    assert echoed("openai", chat(message)) == [message]
    body = whole("openai-responses", RICH)
    body["output"][1]["phase"] = "commentary"
    body["output"][1]["content"] *= 2
    assert echoed(*read_any_response(body).unwrap()) == body["output"]


@pytest.mark.parametrize(
    ("name", "event", "nature"),
    [
        ("anthropic", {"type": "error", "error": {"type": "overloaded_error"}}, "transient"),
        ("openai", {"error": {"code": 502, "message": "upstream"}}, "transient"),
        ("openai", {"error": {"code": "insufficient_quota"}}, "fatal"),
        ("openai", {"choices": [{"finish_reason": "error"}]}, "transient"),
        ("openai", b'error: {"code":400,"type":"exceed_context_size_error"}\n\n', "overflow"),
        ("openai", b"data: <html>\n\n", "fatal"),
        ("openai-responses", {"type": "error", "code": "server_error"}, "transient"),
        (
            "openai-responses",
            {"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}},
            "overflow",
        ),
    ],
)
def test_an_error_after_some_text_discards_the_reply(name, event, nature):
    assert read(name, *events(name, Say("Some text"))[:4][:-1], event).failure().nature == nature


@pytest.mark.parametrize(
    ("name", "body", "cause"),
    [
        ("anthropic", {"type": "message"}, "it has no content"),
        ("anthropic", {"content": [{"text": "x"}]}, "a content block has no type"),
        ("anthropic", {"content": [{"type": "text", "text": 7}]}, "must be text, but is int"),
        ("openai", {"choices": {"message": {}}}, "choices must be a list, but is dict"),
        ("openai", {"choices": [{"message": {"content": [{}]}}]}, "a content part has no type"),
        ("openai", {"greeting": "hi"}, 'it is in no known format: {"greeting":"hi"}'),
        ("openai", b"<html>Sign in</html>", "it is not JSON"),
        ("openai", b"data: [DONE]\n\n", "it has no choices"),
        ("openai", b"data: [1]\n\n", "an event must be an object, but is list"),
        ("openai-responses", {"object": "response"}, "it has no output"),
        ("openai-responses", {"output": [{}]}, "an item has no type"),
        ("openai-responses", {"output": [], "status": "queued"}, "is queued, so it has no answer"),
    ],
)
def test_a_reply_that_cannot_be_read_names_the_cause(name, body, cause):
    fault = read(name, body if isinstance(body, bytes) else json.dumps(body).encode()).failure()
    assert (fault.problem.kind, fault.nature) == ("invalid_response", "fatal")
    assert cause in fault.problem.message


@pytest.mark.parametrize(
    ("body", "nature", "cause"),
    [
        ({"choices": [{"error": {"code": 502, "message": "upstream"}}]}, "transient", "upstream"),
        ([{"error": {"code": 429, "message": "Slow down"}}], "transient", "Slow down"),
        ({"message": "Unauthorized"}, "fatal", "Unauthorized"),
        ({"detail": "Service unavailable"}, "transient", "Service unavailable"),
        ({"object": "response", "status": "failed"}, "transient", "failed to finish"),
    ],
)
def test_an_error_may_come_in_place_of_a_reply(body, nature, cause):
    fault = read_any_response(body).failure()
    assert (fault.problem.kind, fault.nature) == ("model_error", nature)
    assert cause in fault.problem.message


@pytest.mark.parametrize("name", DIALECTS)
def test_the_bytes_show_whether_a_reply_is_a_stream(name):
    bodies = {False: json.dumps(whole(name, RICH)).encode(), True: b"".join(events(name, RICH))}
    for is_stream, body in bodies.items():
        reader = ReplyReader(name, name)
        reader.feed(body)
        assert (reader.is_stream, reader.result().unwrap().message.text) == (is_stream, RICH.text)


@pytest.mark.parametrize(
    ("status", "body", "nature"),
    [
        *((status, "", "transient") for status in (408, 409, 429, 500, 529)),
        *((status, "", "fatal") for status in (301, 401, 402, 403, 404)),
        (502, "<html><h1>Bad Gateway</h1></html>", "transient"),
        (429, {"error": {"code": "insufficient_quota"}}, "fatal"),
        (400, {"error": {"message": "Your credit balance is too low"}}, "fatal"),
        (400, [{"error": {"message": "API key not valid"}}], "fatal"),
        (400, {"error": {"message": "temperature: must be at most 1"}}, "fatal"),
        (400, {"error": {"message": "Could not process image"}}, "rejected"),
        (422, {"detail": [{"msg": "bad content"}]}, "rejected"),
        (400, {"error": {"code": "tool_use_failed"}}, "mistake"),
        (429, {"message": "Rate limit: reduce the length of the messages"}, "transient"),
        (400, {"error": {"message": "prompt is too long: 9 tokens > 8"}}, "overflow"),
        (400, {"error": {"code": "context_length_exceeded"}}, "overflow"),
        (400, {"error": {"message": "Your input exceeds the context window"}}, "overflow"),
        (400, {"object": "error", "message": "maximum context length is 8"}, "overflow"),
        (500, {"error": {"message": "request exceeds the available context size"}}, "overflow"),
        (400, [{"error": {"message": "The input token count (9) exceeds the limit"}}], "overflow"),
        (400, {"error": "Please reduce the length of the messages"}, "overflow"),
    ],
)
def test_errors_are_classified(status, body, nature):
    fault = http_fault(status, {}, body if isinstance(body, str) else json.dumps(body), 0)
    assert fault.nature == nature
    assert fault.problem.kind == ("context_overflow" if nature == "overflow" else "model_error")
    assert f"HTTP {status}" in fault.problem.message


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"Retry-After": "30"}, 30_000),
        ({"retry-after": "30", "retry-after-ms": "1.6"}, 2),
        ({"retry-after": "Thu, 01 Jan 1970 00:01:00 GMT"}, 59_000),
        *(({"retry-after": text}, None) for text in ("soon", "nan", "-1", "1e999")),
    ],
)
def test_retry_after_is_read(headers, wait):
    assert http_fault(429, headers, b"", 1000).retry_after_ms == wait


def test_the_server_may_say_whether_to_retry():
    assert http_fault(500, {"x-should-retry": "false"}, b"", 0).nature == "fatal"
    assert http_fault(400, {"x-should-retry": "true"}, b"", 0).nature == "transient"


def test_an_error_is_one_short_printable_line():
    message = http_fault(500, {}, "\x1b[2Jboom\n" * 10_000, 0).problem.message
    assert message.isprintable() and "boom" in message and len(message) < 1100


@pytest.mark.parametrize("name", DIALECTS)
@pytest.mark.parametrize("entry", ["hi", {}, {"role": "robot", "content": "x"}, {"role": "user"}])
def test_a_bad_transcript_entry_is_named(name, entry):
    problem = dialect(name).read_messages([{"role": "user", "content": "x"}, entry], name).failure()
    assert (problem.kind, problem.message[:11]) == ("invalid_input", "messages[1]")


@pytest.mark.parametrize(
    ("name", "entry", "cause"),
    [
        ("anthropic", {"role": "user", "content": [{"type": "tool_use"}]}, "only the assistant"),
        ("anthropic", {"role": "user", "content": [{"type": "tool_result"}]}, "not name its call"),
        ("openai", {"role": "tool", "content": "3"}, "not name its call"),
        ("openai-responses", {"type": "function_call_output"}, "not name its call"),
    ],
)
def test_a_misplaced_call_or_a_result_without_one_is_refused(name, entry, cause):
    assert cause in dialect(name).read_messages([entry], name).failure().message


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("anthropic", {"type": "thinking", "thinking": "hm"}),
        ("anthropic", {"type": "image"}),
        ("openai", {"type": "thinking", "thinking": []}),
        ("openai", {"type": "image_url"}),
        ("openai-responses", {"type": "input_image"}),
    ],
)
def test_one_part_can_show_the_format_of_a_transcript(name, part):
    assert dialect_of_messages([{"role": "user", "content": [{"type": "text"}, part]}]) == name


def test_an_unknown_format_is_refused_with_the_known_ones():
    with pytest.raises(ValueError, match="'gemini' is not a wire format: use one of anthropic, "):
        dialect("gemini")


junk = st.sampled_from(
    [None, True, -1, 1e300, "", "x", "\ud800", "text", [], [None], [{}], ["x"], {}, {"type": []}]
)


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


def spoiled(data, value):
    value = copy.deepcopy(value)
    for _ in range(data.draw(st.integers(1, 3))):
        spots = list(places(value))
        holder, key = spots[data.draw(st.integers(0, len(spots) - 1))]
        holder[key] = copy.deepcopy(data.draw(junk))
    return value


@pytest.mark.slow
@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.sampled_from(DIALECTS), st.data())
def test_readers_never_raise_and_what_they_accept_can_be_written(name, data):
    body = whole(name, RICH)
    stream = [part.partition(b"data: ")[2] for part in events(name, RICH)]
    stream = [json.loads(part) for part in stream if b"[DONE]" not in part]
    entries = spoiled(data, echoed(*read_any_response(body).unwrap()))
    results = [
        read_any_response(spoiled(data, body)).map(lambda pair: pair[1]),
        dialect(name).read_response(spoiled(data, body), name),
        read(name, *(b"data: %b\n\n" % json.dumps(it).encode() for it in spoiled(data, stream))),
        read(name, data.draw(st.binary(max_size=20))),
    ]
    for result in results:
        assert isinstance(result.map(lambda reply: json.dumps(echoed(name, reply))), Result)
    assert dialect_of_messages(entries) in (None, *DIALECTS)
    assert isinstance(dialect(name).read_messages(entries, name), Result)
