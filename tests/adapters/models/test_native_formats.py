"""Gemini's and Bedrock's formats, in the cases that recordings lack."""

import copy
import json
import random
from itertools import permutations

import pytest
from attrs import evolve

from support import bedrock, gemini
from support.agents import add
from support.fake_provider import ALL_DIALECTS, Call, FakeProvider, Say, transcript, violations
from support.recordings import PNG
from support.sdk_types import sdk_violations
from turnfold import Agent, Conversation, Document, Image, process_response, run_loop
from turnfold.core import Message, ModelSpec, Request, Text, ToolCall, ToolResult, Usage
from turnfold.core.context.pairing import unique_call_ids
from turnfold.core.providers import ReplyReader, dialect, encode_request, http_fault
from turnfold.core.values.config import ToolSpec
from turnfold.core.values.messages import Opaque, from_model, from_tool, said
from turnfold.testing import ScriptedModel

both_formats = pytest.mark.parametrize("name", ["google", "bedrock"])
TOOLS = (ToolSpec("add"),)
HI = said("user", "Hi")
PDF = Document(b"%PDF-1.4", name="terms & more.pdf")
CLAUDE, NOVA, LLAMA = "anthropic.claude-sonnet-4-6", "amazon.nova-pro-v1:0", "meta.llama4"


def read(name, data):
    """Byte by byte, which must give what the whole gives."""
    data = data if isinstance(data, bytes) else json.dumps(data).encode()
    whole, split = ReplyReader(name, name), ReplyReader(name, name)
    whole.feed(data)
    for at in range(len(data)):
        split.feed(data[at : at + 1])
    result = whole.result()
    assert result == split.result()
    return result


def sent(name, model, *history, tools=TOOLS):
    body = json.loads(encode_request(Request(ModelSpec(name, model, name), "", tools, history)))
    assert violations(name, body, "vertex", model) == sdk_violations(name, body) == []
    return [it.get("parts") or it["content"] for it in body.get("contents") or body["messages"]]


def step(*attachments, is_error=False):
    calls = from_model((ToolCall("a", "add"), ToolCall("b", "add")))
    results = [ToolResult(id, "", is_error, attachments=attachments) for id in "ab"]
    return HI, calls, *map(from_tool, results)


def keys(messages):
    return [" ".join(next(iter(block)) for block in blocks) for blocks in messages]


# Whole conversations.


@pytest.mark.parametrize(
    ("first", "second"),
    [pair for pair in permutations(ALL_DIALECTS, 2) if {"google", "bedrock"} & {*pair}],
)
def test_a_history_moves_between_formats(first, second):
    thinks = Say("Adding.", calls=[Call("add", {"a": 1, "b": 2})] * 2, thinking="Hm")
    with FakeProvider([thinks, "It is 3.", thinks, "Still 3."]) as provider:
        with Conversation(Agent(provider.model(first), tools=[add])) as chat:
            list(chat.stream_message(["1 + 2?", Image(PNG), PDF]))[-1].unwrap()
            saved = chat.export_conversation()
        with Conversation(Agent(provider.model(second), tools=[add])) as chat:
            chat.import_conversation(saved).unwrap()
            assert chat.send_message("Again?").unwrap().content == "Still 3."
    assert transcript(provider.requests[-1]).count(("result", "3")) == 4
    assert "Hm" in json.dumps(provider.requests[1]) or first == "openai-responses"


@both_formats
def test_a_transcript_in_the_providers_own_format_goes_on(name):
    asks = dialect(name).write_messages(step()[:2], name)
    with FakeProvider([Call("add", {"a": 1, "b": 2}), "It is 3."]) as provider:
        messages = run_loop(asks, [add], provider.model(name)).unwrap()
    key = "contents" if name == "google" else "messages"
    body = provider.requests[-1] | {key: messages[:-1]}
    assert violations(name, body) == [] and transcript(body) == transcript(provider.requests[-1])


@both_formats
def test_a_transcript_reads_as_it_was_written(name):
    shown = Message("user", (Text("See"), Image(PNG), Document(b"%PDF-1.4")))
    history = (said("user", "Go"), said("assistant", "Yes"), shown)
    calls = from_model((ToolCall("a", "add", {"a": 1}),))
    history += (calls, from_tool(ToolResult("a", "No", True)), HI)
    back = dialect(name).read_messages(dialect(name).write_messages(history, name), name).unwrap()
    assert [it.content for it in back] == [it.content for it in history]
    assert (*back[2].parts[:2], evolve(back[2].parts[2], name="")) == shown.parts
    plain = [{"role": role, "content": "Hi"} for role in ("system", "user", "assistant")]
    wanted = tuple(said(it["role"], "Hi") for it in plain)
    assert dialect(name).read_messages(plain, name).unwrap() == wanted


@pytest.mark.parametrize(
    ("name", "entry", "why"),
    [
        ("google", {"role": "critic", "parts": []}, "role"),
        ("google", {"role": "user"}, "no parts"),
        ("google", {"parts": [{"functionCall": {}}]}, "only the model"),
        ("google", {"parts": [{"function_response": {"response": {}}}]}, "does not name"),
        ("google", {"role": "model", "parts": [{"functionCall": {}}]}, "no name"),
        ("bedrock", {"role": "critic", "content": []}, "role"),
        ("bedrock", {"role": "user"}, "no content"),
        ("bedrock", {"role": "user", "content": [{"toolUse": {}}]}, "only the assistant"),
    ],
)
def test_a_bad_entry_is_refused_by_name(name, entry, why):
    assert why in dialect(name).read_messages([entry], name).failure().message


@both_formats
@pytest.mark.parametrize(
    ("reason", "outcome"),
    [("truncated", "truncated"), ("refused", "refused"), ("NEW_REASON", "model_error")],
)
def test_calls_do_not_run_unless_the_reply_stopped_well(name, reason, outcome):
    with FakeProvider([Say(calls=[Call("add", {"a": 1, "b": 2})], stop=reason)]) as provider:
        failure = run_loop([{"role": "user", "content": "Hi"}], [add], provider.model(name))
    assert (failure.failure().kind, len(provider.requests)) == (outcome, 1)


@pytest.mark.parametrize(
    ("status", "message", "nature"),
    [
        (400, "Input is too long for requested model.", "overflow"),
        (429, "Too many tokens, please wait before trying again.", "transient"),
        (424, "Model produced invalid sequence as part of ToolUse.", "mistake"),
        (424, "The system encountered an unexpected error during processing.", "transient"),
        (400, "The provided model identifier is invalid.", "fatal"),
        (400, "This model doesn't support tool use in streaming mode.", "fatal"),
        (400, "This model doesn't support the image content block that you provided.", "rejected"),
        (403, "The security token included in the request is expired", "fatal"),
        (400, "API key not valid. Please pass a valid API key.", "fatal"),
        (400, "Unable to process input image. Please retry.", "rejected"),
        (400, "Function call is missing a thought_signature in functionCall parts.", "fatal"),
        (400, 'Invalid JSON payload received. Unknown name "foo": Cannot find field.', "fatal"),
        (400, "User location is not supported for the API use.", "fatal"),
        (
            400,
            "Function calling with a response mime type: 'application/json' is unsupported",
            "fatal",
        ),
    ],
)
def test_errors(status, message, nature):
    assert http_fault(status, {}, json.dumps({"message": message}), 0).nature == nature


def test_geminis_overflow_names_its_window():
    with FakeProvider(context_window=5) as provider:
        failure = run_loop(
            [{"role": "user", "content": "Hi"}], [], provider.model("google")
        ).failure()
    assert (failure.kind, http_fault(400, {}, failure.message, 0).window) == ("context_overflow", 5)


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


@both_formats
def test_a_reply_with_any_value_in_any_place_is_read_or_refused_and_can_be_sent_on(name):
    chance, native = random.Random(0), gemini if name == "google" else bedrock
    reply = Say("Adding.", [Call("add", {"a": 1}, "c")], "Hm")
    whole = native.whole(reply, {"messages": []}, serial=1, usage=(1, 1))
    outcomes = set()
    for _ in range(300):
        body = copy.deepcopy(whole)
        holder, key = chance.choice(list(places_in(body)))
        holder[key] = chance.choice([None, 7, "", "x", True, [], [7], {}, {"text": 7}, [{}]])
        reader = ReplyReader(name, name)
        reader.feed(
            sse(body) if name == "google" and chance.random() < 0.5 else json.dumps(body).encode()
        )
        outcomes.add(bool(answer := reader.result().value_or(None)))
        if answer:
            message = unique_call_ids(answer.message, ())
            results = [from_tool(ToolResult(call.id, "1")) for call in message.tool_calls]
            request = Request(ModelSpec(name, "m", name), "", TOOLS, [HI, message, *results])
            assert json.loads(encode_request(request))
    assert outcomes == {True, False}


# Gemini.


def chunk(*parts, **candidate):
    return {"candidates": [{"content": {"parts": list(parts)}, **candidate}]}


def sse(*events):
    return b"".join(b"data: %b\r\n\r\n" % json.dumps(event).encode() for event in events)


STOP = chunk(finishReason="STOP")
COUNTS = {"promptTokenCount": 10, "toolUsePromptTokenCount": 5, "thoughtsTokenCount": 3}


def test_geminis_usage_id_and_model():
    early = chunk({"text": "Hi"}) | {"usageMetadata": COUNTS | {"cachedContentTokenCount": 4}}
    late = {
        "usageMetadata": COUNTS | {"totalTokenCount": 20},
        "responseId": "r",
        "modelVersion": "g",
    }
    reply = read("google", sse(early, STOP, late)).unwrap()
    assert (reply.usage, reply.context_tokens) == (Usage(15, 5, 4), 10)
    assert (reply.id, reply.model, reply.reasoning_tokens) == ("r", "g", 3)
    assert read("google", sse(early)).failure().usage == Usage(15, 3, 4)


@pytest.mark.parametrize(
    ("body", "nature", "why"),
    [
        (chunk(finishReason="MALFORMED_FUNCTION_CALL", finishMessage="f(x"), "mistake", "f(x"),
        (chunk(finishReason="OTHER"), "fatal", "OTHER"),
        (chunk(finishReason="MALFORMED_RESPONSE"), "transient", "MALFORMED_RESPONSE"),
        (chunk(), "fatal", "neither"),
        ({"candidates": []}, "fatal", "no candidates"),
        (sse({"promptFeedback": {"blockReason": "JAILBREAK"}}), "rejected", "JAILBREAK"),
        (sse(chunk({"text": "Hi"})) + b'{\n"error": {"code": 503}\n}', "transient", "reported"),
        (sse(chunk({"text": "Hi"})) + b'{\n"error": {', "transient", "ended before"),
    ],
)
def test_what_is_no_answer_of_geminis(body, nature, why):
    fault = read("google", body).failure()
    assert (fault.nature, why in fault.problem.message) == (nature, True), fault


def test_every_part_and_signature_goes_back_to_gemini_and_nowhere_else():
    parts = [
        {"text": "Hm", "thought": True},
        {"text": "One", "thoughtSignature": "AAAA"},
        {"text": "Two", "thoughtSignature": "BBBB"},
        {"inlineData": {"mimeType": "image/png", "data": PNG}, "thoughtSignature": "CCCC"},
        {"inlineData": {"mimeType": "audio/wav", "data": "AAAA"}},
        {"executableCode": {"code": "1", "language": "PYTHON"}},
        {"text": "", "thoughtSignature": "DDDD"},
    ]
    sources = {"groundingMetadata": {"webSearchQueries": ["q"]}}
    reply = read("google", sse(*map(chunk, parts), chunk(**sources), STOP)).unwrap().message
    assert sent("google", "gemini-3", HI, reply, HI)[1] == parts
    assert "webSearchQueries" in reply.parts[-1].json
    assert sent("bedrock", LLAMA, HI, reply, HI)[1] == [{"text": "One"}, {"text": "Two"}]


def test_a_reply_of_thoughts_alone_is_left_out():
    reply = read("google", chunk({"text": "Hm", "thought": True}, {}, finishReason="MAX_TOKENS"))
    assert keys(sent("google", "g", HI, reply.unwrap().message, HI)) == ["text text"]


def piece(*arguments, **call):
    pieces = [{"jsonPath": path, kind: value} for path, kind, value in arguments]
    return chunk({"functionCall": {"willContinue": True, "partialArgs": pieces} | call})


def test_arguments_that_come_in_pieces_and_a_call_that_comes_twice():
    whole = chunk({"functionCall": {"id": "1", "name": "g"}})
    events = [
        piece(name="f"),
        piece(("$.to.city", "stringValue", "E"), ("$.to.city", "stringValue", "ly")),
        piece(("$['a.b'][0]", "numberValue", 0), ("$['a.b'][1].ok", "boolValue", False)),
        piece(("$['a.b'][1].no", "nullValue", None), willContinue=False),
    ]
    calls = read("google", sse(*events, whole, whole, STOP)).unwrap().message.tool_calls
    wanted = {"to": {"city": "Ely"}, "a.b": [0, {"ok": False, "no": None}]}
    assert [(call.name, call.arguments) for call in calls] == [("f", wanted), ("g", {})]
    assert read("google", sse(*events[:2], STOP)).failure().nature == "transient"
    for bad in (whole, piece(("$", "boolValue", True)), piece(("$.a[7]", "boolValue", True))):
        assert (
            read("google", sse(events[0], bad, STOP)).failure().problem.kind == "invalid_response"
        )


def test_media_from_tools_go_inside_results_only_for_a_gemini_that_takes_them():
    new = sent("google", "gemini-3-pro", *step(Image(PNG)))
    assert [len(it["functionResponse"]["parts"]) for it in new[2]] == [1, 1]
    old = sent("google", "gemini-2.5-pro", *step(Image(PNG)))
    assert keys(old)[2:] == ["functionResponse functionResponse", "text inlineData text inlineData"]


def test_gemini_is_told_the_type_of_a_link():
    links = ("https://youtu.be/x", "gs://b/a.MP3?x=1.2", "https://a.test/terms")
    media = (*(Document(url=url) for url in links), Image(url=links[2]), Image(b"GIF89a"))
    *parts, note = sent("google", "g", Message("user", media))[0]
    types = ["video/mp4", "audio/mp3", "application/pdf", "image/jpeg"]
    assert [it["fileData"]["mimeType"] for it in parts] == types and "image/gif" in note["text"]


def test_calls_without_ids_are_answered_by_name_and_in_order():
    calls = [{"function_call": {"name": "add", "args": {"a": a}}} for a in (1, 2)]
    answers = [{"function_response": {"name": "add", "response": {"sum": a}}} for a in (1, 2)]
    rows = [{"role": "model", "parts": calls}, {"role": "user", "parts": answers}]
    with Conversation(Agent(ScriptedModel([]))) as chat:
        chat.import_conversation({"messages": rows}).unwrap()
        asked, *results = chat.get_messages()
    assert [(it.tool_result.call_id, it.tool_result.content) for it in results] == [
        (call.id, f'{{"sum":{call.arguments["a"]}}}') for call in asked.tool_calls
    ]


def test_the_sdks_own_objects_are_read():
    types = pytest.importorskip("google.genai.types")
    body = chunk({"functionCall": {"name": "add", "args": {"a": 1}}}, finishReason="STOP")
    response = types.GenerateContentResponse.model_validate(body)
    assert process_response(response).tool_calls[0].arguments == {"a": 1}
    picture = types.Part.from_bytes(data=b"\xfb\xff\xff", mime_type="image/png")
    [message] = dialect("google").read_messages([types.Content(parts=[picture])], "google").unwrap()
    assert message.parts[0].data == "+///"


# Bedrock.

END = bedrock.event("messageStop", stopReason="end_turn")


def start(index, **fields):
    return bedrock.event("contentBlockStart", contentBlockIndex=index, start=fields)


def delta(index, **fields):
    return bedrock.event("contentBlockDelta", contentBlockIndex=index, delta=fields)


def test_every_kind_of_block_in_a_stream():
    server = {"toolUseId": "s", "name": "code", "type": "server_tool_use"}
    call = start(6, toolUse={"toolUseId": "c", "name": "add"}) + delta(6, toolUse={"input": "{}"})
    usage = {"inputTokens": 1, "outputTokens": 2, "cacheReadInputTokens": 3, "totalTokens": 6}
    frames = [
        *[delta(0, reasoningContent={"redactedContent": "YQ=="})] * 2,
        delta(0, text="Cited") + delta(0, citation={"title": "A book"}),
        start(1, image={"format": "png"}) + delta(1, image={"source": {"bytes": PNG}}),
        start(2, toolUse=server) + delta(2, toolUse={"input": "{"}),
        start(3, toolResult={"toolUseId": "s", "type": "r"}) + delta(3, toolResult=[{"text": "1"}]),
        delta(4, reasoningContent={"text": "Hm"}),
        bedrock.frame({":event-type": "new"}, b"{}", b"\x01a\x00\x01b\x04\0\0\0\x07"),
        call * 2,
        END + bedrock.event("metadata", usage=usage),
    ]
    reply = read("bedrock", b"".join(frames)).unwrap()
    hidden, cited, image, *_ = reply.message.parts
    assert (json.loads(hidden.json), hidden.bound) == (
        {"reasoningContent": {"redactedContent": "YWE="}},
        True,
    )
    assert (cited.text, "A book" in cited.extra.json, image) == ("Cited", True, Image(PNG))
    assert (reply.message.tool_calls, reply.usage) == ((ToolCall("c", "add"),), Usage(4, 2, 3))
    history = HI, reply.message, from_tool(ToolResult("c", "1"))
    assert [keys(sent("bedrock", model, *history))[1] for model in (CLAUDE, NOVA, LLAMA)] == [
        "reasoningContent text toolUse",
        "text toolUse toolResult toolUse",
        "text toolUse",
    ]
    assert keys(sent("bedrock", CLAUDE, *history, tools=()))[1:] == ["text text", "text cachePoint"]


def test_text_that_is_marked_for_a_guardrail_is_still_the_users():
    entry = {"role": "user", "content": [{"guardContent": {"text": {"text": "Hi"}}}]}
    assert dialect("bedrock").read_messages([entry], "bedrock").unwrap() == (HI,)


def test_a_block_of_an_unknown_kind_is_kept():
    [part] = read("bedrock", delta(0, music="la") + END).unwrap().message.parts
    assert "music" in part.json


TEXT = delta(0, text="Hi")


@pytest.mark.parametrize(
    ("data", "nature", "why"),
    [
        (TEXT, "transient", "ended before"),
        (TEXT[:3], "transient", "empty"),
        (TEXT + END[:-1], "transient", "ended before"),
        (TEXT.replace(b"Hi", b"Ho") + END, "transient", "damaged"),
        (TEXT + b"\0\0\xff" + END, "transient", "damaged"),
        (TEXT + bedrock.error_event("Wait", "throttlingException"), "transient", "Wait"),
        (bedrock.error_event("Input is too long", "validationException"), "overflow", "too long"),
        (bedrock.frame({":message-type": "error", ":error-message": "Oh"}, b""), "transient", "Oh"),
        (delta(0, toolUse={"input": "{}"}) + END, "fatal", "before its name"),
        (TEXT + bedrock.event("messageStop", stopReason="malformed_tool_use"), "mistake", "valid"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_answer_of_bedrocks(data, nature, why):
    fault = read("bedrock", data).failure()
    assert (fault.nature, why in fault.problem.message) == (nature, True), fault


@pytest.mark.parametrize(
    ("model", "is_error", "wanted"),
    [
        (CLAUDE, False, ["toolResult toolResult cachePoint"]),
        (
            CLAUDE,
            True,
            ["toolResult toolResult", "text", "text image document text image document"],
        ),
        (NOVA, False, ["toolResult toolResult text document text document"]),
        (
            LLAMA,
            False,
            ["toolResult toolResult", "text", "text image document text image document"],
        ),
    ],
)
def test_media_from_tools_go_where_each_model_takes_them(model, is_error, wanted):
    assert keys(sent("bedrock", model, *step(Image(PNG), PDF, is_error=is_error)))[2:] == wanted


def test_what_bedrock_cannot_be_shown_goes_as_words():
    video, text = Document(b"x", "video/mp4"), Document(b"Hello", "text/plain")
    media = Message("user", (Image(url="s3://b/a.jpg"), Image(url="https://a.test"), video, text))
    assert keys(sent("bedrock", NOVA, media)) == ["image text video text cachePoint"]
    assert keys(sent("bedrock", CLAUDE, media)) == ["text text text text cachePoint"]


def test_the_oldest_documents_and_images_leave_and_so_does_what_was_signed_over_them():
    thought = json.dumps({"reasoningContent": {"reasoningText": {"text": "Hm", "signature": "s"}}})
    thinks = Opaque("bedrock", thought, bound=True)
    reply = from_model((thinks, Text("Seen"), evolve(thinks)))
    for media, most, key in ((PDF, 5, "document"), (Image(PNG), 20, "image")):
        history = [Message("user", (media,)), reply] * most
        within = " ".join(keys(sent("bedrock", CLAUDE, *history)))
        assert within.count(key) == within.count("reasoningContent") == most
        over = keys(sent("bedrock", CLAUDE, *history, *history[:2]))
        assert key not in over[0] and key in over[-3]
        assert ["reasoningContent" in it for it in over[1::2]] == [*[False] * most, True]
