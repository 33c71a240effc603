"""Replies that could pass for something else: resent calls, strange stops, tagged reasoning."""

import pytest

from support import wire_replies
from support.fake_provider import ALL_DIALECTS, DIALECTS, Call, Say
from turnfold.core.providers import ReplyReader, dialect, read_any_response
from turnfold.core.values.exchange import Usage
from turnfold.core.views import genai

ARGUMENTS, OTHER = '{"a":{"b":1},"c":2}', '{"a":0}'


def whole(name, reply):
    return wire_replies.whole(name, reply, serial=1, signature="sig", usage=(10, 5))


def events(name, reply):
    return wire_replies.events(name, whole(name, reply))


def stream(name, *chunks):
    """The outcome, and the text and the reasoning that are left on show."""
    reader, shown = ReplyReader(name, name), {"text": "", "reasoning": ""}
    for chunk in chunks:
        for delta in reader.feed(chunk if isinstance(chunk, bytes) else wire_replies.event(chunk)):
            if delta.type == "reset":
                shown["text"] = ""
            else:
                shown[delta.type] += delta.text
    return reader.result(), shown


def chat(*deltas):
    return stream("openai", *({"choices": [{"delta": it}]} for it in deltas), "[DONE]")


def calls_of(outcome):
    return [call.arguments_json for call in outcome[0].unwrap().message.tool_calls]


def named(arguments, index=0, id="a"):
    return {"index": index, "id": id, "function": {"name": "f", "arguments": arguments}}


def more(arguments, index=0):
    return {"index": index, "function": {"arguments": arguments}}


PIECES = [named(""), more(ARGUMENTS[:12]), more(ARGUMENTS[12:])]
RESENT = {
    "pieces, then whole": [*PIECES, named(ARGUMENTS)],
    "whole, then pieces": [named(ARGUMENTS), *PIECES],
    "pieces twice": PIECES * 2,
    "whole three times": [named(ARGUMENTS)] * 3,
    "without a name": [*PIECES, more(ARGUMENTS)],
    "without an id": [*PIECES, named(ARGUMENTS, id=None)],
    "without an index": [*PIECES, named(ARGUMENTS, None)],
    "at a new index": [*PIECES, named(ARGUMENTS, 1)],
    "never an id": [named("", id=None), more(ARGUMENTS), named(ARGUMENTS, id=None)],
    "in another spelling": [*PIECES, named('{"c": 2, "a": {"b": 1}}')],
    "as an object": [*PIECES, named({"a": {"b": 1}, "c": 2})],
    "after half": [named(""), more(ARGUMENTS[:7]), named(ARGUMENTS)],
    "after an empty piece": [*PIECES, more(""), named(ARGUMENTS)],
    "growing": [named(ARGUMENTS[:length]) for length in range(len(ARGUMENTS) + 1)],
    "growing, unnamed": [named(""), *(more(ARGUMENTS[:n]) for n in range(len(ARGUMENTS) + 1))],
    "growing objects": [named({}), named({"a": {"b": 1}}), named({"a": {"b": 1}, "c": 2})],
    "a placeholder first": [named("{}"), *PIECES[1:]],
    "a placeholder last": [*PIECES, named("{}")],
    "corrected": [named(""), more(OTHER), named(ARGUMENTS)],
}


@pytest.mark.parametrize("pieces", RESENT.values(), ids=RESENT)
def test_a_call_that_is_sent_again_is_one_call(pieces):
    assert calls_of(chat(*({"tool_calls": [it]} for it in pieces))) == [ARGUMENTS]


@pytest.mark.parametrize(
    ("pieces", "wanted"),
    [
        ([named(OTHER), named(OTHER, 1, "b")] * 2, [OTHER, OTHER]),
        ([named(OTHER), named(OTHER, 0, "b")], [OTHER, OTHER]),
        ([named(OTHER, 0, ""), named(OTHER, 1, "")], [OTHER, OTHER]),
        ([named(OTHER), named(ARGUMENTS)], [OTHER, ARGUMENTS]),
        ([named(OTHER), more(ARGUMENTS)], [OTHER + ARGUMENTS]),
        ([named('{"x":'), more(OTHER)], ['{"x":' + OTHER]),
    ],
)
def test_separate_calls_stay_separate_and_broken_ones_stay_broken(pieces, wanted):
    assert calls_of(chat(*({"tool_calls": [it]} for it in pieces))) == wanted


def test_a_last_chunk_may_hold_the_whole_message_again():
    *start, _, usage, done = events("openai", Say("Hello", [Call("f", OTHER)], thinking="Hm"))
    body = whole("openai", Say("Hello", [Call("f", OTHER)], thinking="Hm"))
    outcome, shown = stream("openai", *start, body, usage, done)
    assert outcome == read_any_response(body).map(lambda read: read[1])
    assert shown == {"text": "Hello", "reasoning": "Hm"}


@pytest.mark.parametrize("name", ["anthropic", "openai-responses"])
def test_a_block_or_an_item_that_is_sent_again_counts_once(name):
    sent = events(name, Say("Hi", [Call("f", {"a": 0})]))
    again = [it for it in sent if b'"index": 1' in it or b"output_item.done" in it]
    reply = stream(name, *sent[:-1], *again, sent[-1])[0].unwrap().message
    assert (reply.text, [call.arguments for call in reply.tool_calls]) == ("Hi", [{"a": 0}])


def test_a_call_may_be_in_the_start_of_a_message_too():
    body = whole("anthropic", Say(calls=[Call("f", {"a": 0})]))
    _, *rest = wire_replies.events("anthropic", body)
    assert calls_of(stream("anthropic", {"type": "message_start", "message": body}, *rest)) == [
        OTHER
    ]


def test_the_last_event_of_responses_supplies_items_that_had_no_event():
    last = events("openai-responses", Say(calls=[Call("f", OTHER)]))[-1]
    assert calls_of(stream("openai-responses", last)) == [OTHER]


def both_ways(name, reply):
    plain = dialect(name).read_response(whole(name, reply), name)
    return [plain, stream(name, *events(name, reply))[0]]


@pytest.mark.parametrize("name", DIALECTS)
def test_under_an_unknown_stop_reason_only_text_is_an_answer(name):
    for outcome in both_ways(name, Say("Hi", stop="novel")):
        assert (outcome.unwrap().stop, outcome.unwrap().message.text) == ("complete", "Hi")
    for reply in (Say(stop="novel"), Say("Hi", [Call("f")], stop="novel")):
        for fault in (outcome.failure() for outcome in both_ways(name, reply)):
            assert (fault.nature, fault.usage) == ("fatal", Usage(10, 5))
            assert "novel" in fault.problem.message


@pytest.mark.parametrize(
    ("name", "reason", "calls", "nature"),
    [
        ("openai", "function_call_filter: MALFORMED_FUNCTION_CALL", [], "mistake"),
        ("anthropic", "schema_enforcement_failed", [Call("f")], "mistake"),
        ("anthropic", "schema_enforcement_failed", [], "transient"),
        ("anthropic", "server_timeout", [Call("f")], "transient"),
    ],
)
def test_a_reply_that_the_provider_disowns_is_no_reply(name, reason, calls, nature):
    for fault in (it.failure() for it in both_ways(name, Say("Hi", calls, stop=reason))):
        assert (fault.nature, fault.usage) == (nature, Usage(10, 5))
        assert reason in fault.problem.message


def test_openrouter_names_a_malformed_call_in_a_field_of_its_own():
    choice = {"finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}
    assert stream("openai", {"choices": [choice]})[0].failure().nature == "mistake"


def test_a_stream_that_breaks_off_is_billed_for_what_it_reported():
    assert stream("anthropic", *events("anthropic", Say("Hi"))[:3])[0].failure().usage == Usage(
        10, 1
    )


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 915},
        {"input_tokens": 10, "output_tokens": 5, "total_tokens": 915},
        {"prompt_tokens": 10, "completion_tokens": 5, "reasoning_tokens": 900},
        {"prompt_tokens": 10, "completion_tokens": 905, "reasoning_tokens": 900},
    ],
)
def test_reasoning_is_counted_once_wherever_it_is_reported(usage):
    _, reply = read_any_response({"choices": [{"message": {}}], "usage": usage}).unwrap()
    assert reply.usage == Usage(10, 905)


@pytest.mark.parametrize(
    ("name", "details"),
    [
        ("anthropic", {"output_tokens_details": {"thinking_tokens": 3}}),
        ("openai", {"completion_tokens_details": {"reasoning_tokens": 3}}),
        ("openai-responses", {"output_tokens_details": {"reasoning_tokens": 3}}),
    ],
)
def test_a_trace_names_the_reply_its_model_and_its_reasoning_tokens(name, details):
    body = whole(name, Say("Hi"))
    body["usage"] |= details
    for read in (
        dialect(name).read_response(body, name),
        stream(name, *wire_replies.events(name, body))[0],
    ):
        traced = genai.response(read.unwrap())
        assert (traced["gen_ai.response.id"], traced["gen_ai.response.model"]) == (
            "reply_1",
            "fake",
        )
        assert traced["gen_ai.usage.reasoning.output_tokens"] == 3


@pytest.mark.parametrize("name", DIALECTS)
def test_tagged_reasoning_is_kept_but_is_no_part_of_the_answer(name):
    reply = Say("<think>They seem cross.</think>\n\nHello.")
    assert stream(name, *events(name, reply))[1] == {
        "text": "Hello.",
        "reasoning": "They seem cross.",
    }
    for message in (outcome.unwrap().message for outcome in both_ways(name, reply)):
        assert message.text == "Hello." and "They seem cross." in message.parts[0].json
        assert "cross" not in str(dialect(name).write_messages([message], name))


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("\n<think>a < b </thin</think> Yes </think>", "Yes </think>"),
        ("<thought>Hm</thought>Yes", "Yes"),
        ("The template opened it.\n</think>\n\nYes", "Yes"),
        *((text, text) for text in ("<", " <thin", "<b>Hi</b>", '{"a":"b</think>"}')),
        *((text, text) for text in ("Write <think>this</think>.", "Close with </think>.")),
    ],
)
def test_tags_are_found_wherever_the_text_is_split(text, answer):
    for pieces in (list(text), *([text[:at], text[at:]] for at in range(len(text)))):
        outcome, shown = chat(*({"content": piece} for piece in pieces))
        assert outcome.unwrap().message.text == shown["text"] == answer


def test_reasoning_that_never_ends_is_no_answer():
    assert chat({"content": "<think>Hm"})[0].failure().nature == "transient"
    for outcome in both_ways("openai", Say("<think>Hm", stop="truncated")):
        assert (outcome.unwrap().stop, outcome.unwrap().message.text) == ("truncated", "")


def test_only_a_reply_that_was_stopped_may_have_no_message():
    _, reply = read_any_response({"choices": [{"finish_reason": "content_filter"}]}).unwrap()
    assert reply.stop == "refused"
    fault = read_any_response({"choices": [{"finish_reason": "stop"}]}).failure()
    assert fault.problem.kind == "invalid_response"


@pytest.mark.parametrize("name", DIALECTS)
def test_a_system_message_without_content_is_refused(name):
    assert "no content" in dialect(name).read_messages([{"role": "system"}], name).failure().message


@pytest.mark.parametrize("name", ALL_DIALECTS)
def test_a_body_that_is_no_object_is_an_invalid_response(name):
    assert dialect(name).read_response(["Hi"], name).failure().problem.kind == "invalid_response"
