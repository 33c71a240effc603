"""What is sent: valid for every provider, whatever the history."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.agents import user
from support.fake_provider import DIALECTS, transcript, violations
from turnfold.core.providers import dialect, encode_request
from turnfold.core.values.config import ModelSpec, ToolSpec
from turnfold.core.values.exchange import Request
from turnfold.core.values.messages import (
    Document,
    Image,
    Message,
    Opaque,
    Text,
    ToolCall,
    ToolResult,
    Transfer,
    from_model,
    from_tool,
    said,
)

CHAT_PROVIDERS = ("openai", "openrouter", "groq", "mistral", "deepseek", "gemini", "ollama", "vllm")
TARGETS = [
    *((provider, "openai") for provider in CHAT_PROVIDERS),
    ("anthropic", "anthropic"),
    ("openai-responses", "openai-responses"),
    *(("local", name) for name in DIALECTS),
]
PNG = Image(b"\x89PNG\r\n\x1a\n0000")
PDF = Document(b"%PDF-1.4", name="terms")
THINKING = {"type": "thinking", "thinking": "hm", "signature": "sig"}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": []}
SEARCH = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": []}
HI = said("user", "Hi")


def opaque(origin, fields):
    return Opaque(origin, json.dumps(fields))


def encode(provider, messages, *, name=None, system="", tools=(), stream=False, **options):
    name = name or (provider if provider in DIALECTS else "openai")
    spec = ModelSpec(provider, "m", name, json.dumps(options))
    return encode_request(Request(spec, system, tuple(tools), messages, stream))


def sent(provider, messages, *, name=None, **options):
    name = name or (provider if provider in DIALECTS else "openai")
    body = json.loads(encode(provider, messages, name=name, **options))
    assert violations(name, body, provider) == []
    return body


def step(*calls, **result):
    results = [from_tool(ToolResult(call.id, **{"content": "ok"} | result)) for call in calls]
    return [from_model(calls), *results]


texts = st.sampled_from(["", " \n", "\u2028", "\ud800", "\0", 'a"\\']) | st.text(max_size=5)
media = st.sampled_from(
    [
        PNG,
        PDF,
        Image(url="https://example.com/a.png"),
        Image(b"BM", "image/bmp"),
        Document(b"a,b", "text/csv"),
        Document("not base64!", "text/plain"),
        Document(url="https://example.com/a.pdf"),
    ]
)
opaques = st.sampled_from(
    [
        *(opaque(origin, THINKING) for origin in ("anthropic", "local")),
        *(opaque(origin, REASONING) for origin in ("openai-responses", "local")),
        *(opaque(origin, {"reasoning_content": "hm"}) for origin in (*CHAT_PROVIDERS, "local")),
        opaque("anthropic", SEARCH),
        Opaque("anthropic", "not json"),
    ]
)
arguments = st.sampled_from(["{", "", "[1]", '{"a": "\\ud800"}', '{"a": NaN}', '{"a": [1, null]}'])


@st.composite
def histories(draw):
    history = []
    kinds = st.sampled_from(["user", "system", "assistant", "calls", "transfer"])
    for at, kind in enumerate(draw(st.lists(kinds, max_size=7))):
        if kind == "transfer":
            history.append(Message("transfer", (Transfer(draw(texts), "billing"),)))
            continue
        others = media if kind in ("user", "system") else opaques
        parts = draw(st.lists(texts.map(Text) | others, max_size=3, unique=True))
        # A server gives each of its calls a new id.
        parts = [
            opaque("anthropic", SEARCH | {"id": f"srv{at}"}) if "srv_1" in repr(part) else part
            for part in parts
        ]
        if kind != "calls":
            history.append(Message(kind, tuple(parts)))
            continue
        calls = [
            ToolCall(f"{at}_{n}" + draw(texts) * draw(st.sampled_from([1, 70])), *draw(rest))
            for n, rest in enumerate([st.tuples(texts, arguments)] * draw(st.integers(1, 3)))
        ]
        history.append(from_model(tuple(draw(st.permutations([*parts, *calls])))))
        for call in calls:
            attachments = tuple(draw(st.lists(media, max_size=2)))
            result = ToolResult(call.id, draw(texts), draw(st.booleans()), attachments=attachments)
            history.append(from_tool(result))
    spoken = [message.role for message in history if message.role != "system"]
    return [*history, said("user", draw(texts))] if spoken[-1:] == ["assistant"] else history


@pytest.mark.slow
@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(histories(), texts, st.booleans())
def test_any_paired_history_is_valid_for_every_provider(history, system, stream):
    system = Text(system).text
    for provider, name in TARGETS:
        body = sent(provider, history, name=name, system=system, stream=stream)
        calls = sum(len(message.tool_calls) for message in history)
        assert [role for role, _ in transcript(body)].count("call") == calls


@pytest.mark.parametrize(("provider", "name"), TARGETS)
def test_a_longer_history_keeps_the_bytes_of_the_shorter(provider, name):
    history = [HI, *step(ToolCall("a", "f")), said("assistant", "Done"), said("user", "More")]
    options = {"name": name, "system": "Be brief", "tools": [ToolSpec("f")]}
    earlier = encode(provider, history[:3], **options)
    assert encode(provider, history, **options).startswith(earlier.removesuffix(b"]}"))


@pytest.mark.parametrize("name", DIALECTS)
def test_bad_arguments_and_empty_replies_do_not_reach_later_requests(name):
    body = sent(name, [HI, said("assistant", ""), HI, *step(ToolCall("a", "f", '{"secret'))])
    assert "secret" not in json.dumps(body)
    assert [role for role, _ in transcript(body)] == ["user", "user", "call", "result"]


def test_mistral_gets_mapped_ids_a_bridge_and_merged_users():
    body = sent("mistral", [HI, HI, *step(ToolCall("toolu_01", "f")), said("user", "Stop")])
    assert transcript(body) == [
        ("user", "Hi\n\nHi"),
        ("call", "f"),
        ("result", "ok"),
        ("assistant", "OK."),
        ("user", "Stop"),
    ]


def test_images_follow_all_the_results_of_a_step():
    history = [HI, *step(ToolCall("a", "f"), ToolCall("b", "f"), attachments=(PNG,))]
    messages = sent("openai", history)["messages"]
    assert [message["role"] for message in messages[2:]] == ["tool", "tool", "user"]
    assert [part["type"] for part in messages[-1]["content"]].count("image_url") == 2
    results = sent("anthropic", history)["messages"][-1]["content"]
    assert [block["content"][1]["source"]["data"] for block in results] == [PNG.data] * 2
    outputs = sent("openai-responses", history)["input"][-2:]
    assert [item["output"][1]["type"] for item in outputs] == ["input_image"] * 2


@pytest.mark.parametrize("provider", [*DIALECTS, "mistral", "openrouter"])
def test_documents_are_sent_and_text_files_are_written_out(provider):
    body = json.dumps(sent(provider, [Message("user", (PDF, Document(b"a,b", "text/csv")))]))
    assert PDF.data in body
    assert "a,b" in body


def test_in_a_transcript_images_come_between_their_results_and_the_next_message():
    history = [*step(ToolCall("a", "f"), content="", attachments=(PNG,)), said("assistant", "Red")]
    _, result, shown, answer = dialect("openai").write_messages(history, "openai")
    assert (result["content"], answer["content"]) == ("(see the attachments below)", "Red")
    assert [part["type"] for part in shown["content"]] == ["text", "image_url"]


@pytest.mark.parametrize(
    ("provider", "attachment", "note"),
    [
        ("groq", PDF, "that this model cannot be shown: terms application/pdf"),
        (
            "anthropic",
            Document("not base64!", "text/plain"),
            "that this model cannot be shown: text/plain",
        ),
    ],
)
def test_an_attachment_that_cannot_be_sent_becomes_a_note(provider, attachment, note):
    body = sent(provider, [Message("user", (attachment,))])
    assert transcript(body) == [("user", f"[An attachment {note}]")]


def test_an_error_result_for_anthropic_holds_only_text():
    history = [HI, *step(ToolCall("a", "f"), content="no", is_error=True, attachments=(PNG,))]
    [result] = sent("anthropic", history)["messages"][-1]["content"]
    assert result["content"] == "no\n[An attachment that this model cannot be shown: image/png]"


@pytest.mark.parametrize("name", DIALECTS)
def test_a_transfer_is_told_in_words(name):
    body = sent(name, [Message("transfer", (Transfer("desk", "billing"),))])
    assert transcript(body) == [("user", "[desk handed this conversation to billing.]")]


@pytest.mark.parametrize("name", ["openai", "openai-responses"])
def test_a_later_system_message_keeps_its_role_where_it_may(name):
    note = said("system", "Be brief")
    assert transcript(sent(name, [HI, note, HI]))[1] == ("system", "Be brief")
    written = dialect(name).write_messages([note, said("system", " ")], name)
    assert written == [{"role": "system", "content": "Be brief"}]


@pytest.mark.parametrize("provider", ["anthropic", "mistral"])
def test_a_bridge_comes_before_a_reply_that_opens_the_history(provider):
    body = sent(provider, [said("assistant", "Welcome"), HI])
    assert transcript(body) == [("user", "Continue."), ("assistant", "Welcome"), ("user", "Hi")]


def test_a_paused_reply_is_not_the_last_word_for_another_server():
    paused = from_model((Text("Looking"), opaque("anthropic", SEARCH)))
    assert transcript(sent("local", [HI, paused], name="anthropic"))[-1] == ("user", "Continue.")


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("anthropic", opaque("anthropic", THINKING)),
        ("anthropic", Opaque("anthropic", "not json")),
        ("openai-responses", opaque("openai-responses", REASONING)),
        ("openai-responses", opaque("openai-responses", THINKING)),
    ],
)
def test_a_reply_does_not_end_in_thinking_or_in_a_part_that_cannot_be_read(name, part):
    cut_off = from_model((Text("So"), part))
    assert sent(name, [HI, cut_off, HI]) == sent(name, [HI, said("assistant", "So"), HI])


@pytest.mark.parametrize("name", ["openai", "openai-responses"])
def test_an_error_result_says_so_where_there_is_no_flag(name):
    body = sent(name, [HI, *step(ToolCall("a", "f"), content="no order", is_error=True)])
    assert transcript(body)[-1] == ("result", "Error: no order")


def test_opaque_parts_go_only_to_their_origin():
    history = [HI, from_model((opaque("deepseek", {"reasoning_content": "hm"}), Text("Yes"))), HI]
    assert sent("deepseek", history)["messages"][1]["reasoning_content"] == "hm"
    assert sent("openai", history)["messages"][1] == {"role": "assistant", "content": "Yes"}


def test_calls_from_elsewhere_get_what_deepseek_and_gemini_demand():
    history = [HI, *step(ToolCall("a", "f"))]
    assert sent("deepseek", history)["messages"][1]["reasoning_content"] == ""
    assert "extra_content" in sent("gemini", history)["messages"][1]["tool_calls"][0]


def test_a_signature_that_names_a_call_follows_its_mapped_id():
    call = ToolCall("tool_" + "x" * 45, "f")
    details = opaque("openrouter", {"reasoning_details": [{"id": call.id}, {"id": "other"}]})
    reply = sent("openrouter", [HI, from_model((details, call)), step(call)[1]])["messages"][1]
    assert reply["reasoning_details"][0]["id"] == reply["tool_calls"][0]["id"] != call.id
    assert reply["reasoning_details"][1]["id"] == "other"


def test_a_server_call_is_sent_while_it_is_paused_or_once_it_is_answered():
    paused = from_model((Text("Looking"), opaque("anthropic", SEARCH)))
    finished = from_model((opaque("anthropic", FOUND), Text("Found")))

    def kinds(*history):
        return [block["type"] for block in sent("anthropic", history)["messages"][1]["content"]]

    assert sent("anthropic", [HI, paused])["messages"][-1]["content"][-1] == SEARCH
    assert kinds(HI, paused, finished, HI) == ["text", SEARCH["type"], FOUND["type"], "text"]
    assert kinds(HI, paused, HI) == ["text"]
    assert kinds(finished, HI) == ["text"]
    assert transcript(sent("openai", [HI, paused]))[-1] == ("user", "Continue.")


def test_opening_system_messages_join_the_instructions():
    body = sent("anthropic", [said("system", "B"), HI, said("system", "C")], system="A")
    assert transcript(body) == [
        ("system", "A\n\nB"),
        ("user", "Hi"),
        ("user", "<system>C</system>"),
    ]


def test_settings_are_merged_renamed_and_removed():
    assert sent("anthropic", [HI])["cache_control"] == {"type": "ephemeral"}
    assert "cache_control" not in sent("anthropic", [HI], cache_control=None)
    assert sent("openai", [HI], max_tokens=5)["max_completion_tokens"] == 5
    assert sent("mistral", [HI], max_tokens=5, stream=True)["max_tokens"] == 5
    assert sent("openai-responses", [HI], max_tokens=5)["max_output_tokens"] == 5
    assert sent("openai-responses", [HI])["store"] is False
    assert sent("openai", [HI], stream=True)["stream_options"] == {"include_usage": True}
    assert "tool_choice" not in sent("openai", [HI], tool_choice="auto")


def test_a_providers_own_tools_are_added_to_ours():
    search = {"type": "web_search_20250305", "name": "web_search"}
    spec = ModelSpec("anthropic", "m", "anthropic", json.dumps({"tools": [search]}))
    body = json.loads(encode_request(Request(spec, "", (ToolSpec("f"),), [HI])))
    assert [tool["name"] for tool in body["tools"]] == ["f", "web_search"]


def test_alternatives_at_the_top_of_a_schema_become_one_object():
    by_id = {"properties": {"by": {"const": "id"}, "id": {}}, "required": ["by", "id"]}
    by_name = {"properties": {"by": {"const": "name"}, "name": {}}, "required": ["by", "name"]}
    schema = {"oneOf": [{"$ref": "#/$defs/ById"}, by_name], "$defs": {"ById": by_id}}
    tool = ToolSpec("find", schema=json.dumps(schema))
    for name in DIALECTS:
        sent(name, [HI], tools=[tool])
    flat = dialect("anthropic").tool_definition(tool)["input_schema"]
    assert list(flat["properties"]) == ["by", "id", "name"]
    assert flat["properties"]["by"] == {"anyOf": [{"const": "id"}, {"const": "name"}]}
    assert flat["required"] == ["by"]


def test_a_schema_may_refer_to_itself_or_to_nothing():
    options = [{"$ref": "#"}, {"$ref": "#/$defs/Lost"}, True, {"properties": {"id": {}}}]
    tool = ToolSpec("find", schema=json.dumps({"anyOf": options}))
    flat = dialect("anthropic").tool_definition(tool)["input_schema"]
    assert flat == {"type": "object", "properties": {"id": {}}, "required": []}


@pytest.mark.parametrize(
    ("name", "attachment"),
    [
        *((name, Image(url="https://example.com/a.png")) for name in DIALECTS),
        *((name, Document(b"%PDF-1.4", name="terms.pdf")) for name in DIALECTS),
        ("anthropic", Document(url="https://example.com/a.pdf")),
        ("openai-responses", Document(url="https://example.com/a.pdf")),
    ],
)
def test_an_attachment_reads_back_as_it_was_written(name, attachment):
    history = (Message("user", (attachment,)),)
    written = dialect(name).write_messages(history, name)
    assert dialect(name).read_messages(written, name).unwrap() == history


def test_anthropics_document_of_plain_text_is_read():
    block = {"type": "document", "title": "menu", "source": {"type": "text", "data": "Café"}}
    [message] = dialect("anthropic").read_messages([user([block])], "anthropic").unwrap()
    assert message.parts == (Document("Café".encode(), "text/plain", name="menu"),)


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("anthropic", {"type": "image", "source": {"type": "file", "file_id": "file_1"}}),
        ("openai", {"type": "file", "file": {"file_id": "file_1"}}),
        ("openai-responses", {"type": "input_file", "file_id": "file_1"}),
    ],
)
def test_an_uploaded_file_goes_only_to_the_provider_that_holds_it(name, part):
    history = dialect(name).read_messages([user([part])], name).unwrap()
    assert dialect(name).write_messages(history, name) == [user([part])]
    assert "file_1" not in json.dumps(sent("local", history, name=name))


@pytest.mark.parametrize("name", DIALECTS)
def test_a_transcript_reads_back_as_it_was_written(name):
    calls = ToolCall("a", "f", {"x": None}), ToolCall("b", "g")
    history = (Message("user", (Text("Look"), PNG)), *step(*calls), said("user", "Thanks"))
    written = dialect(name).write_messages(history, name)
    assert dialect(name).read_messages(written, name).unwrap() == history
    assert dialect(name).write_messages([said("assistant", " ")], name) == []


def test_an_id_that_a_transcript_already_holds_is_not_mapped():
    long_id = "chatcmpl-tool-" + "0" * 32
    results = [from_tool(ToolResult(long_id, "ok"))]
    [mapped] = dialect("openai").write_messages(results, "openai")
    [kept] = dialect("openai").write_messages(results, "openai", keep_ids={long_id})
    assert (len(mapped["tool_call_id"]), kept["tool_call_id"]) == (9, long_id)
