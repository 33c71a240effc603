"""What one provider or another demands of a request, beyond its format."""

import json
import struct

import pytest

from support.agents import add, user
from support.fake_provider import Call, FakeProvider, Say, violations
from turnfold import Agent, Conversation, Image, model, run_loop
from turnfold.core.providers import dialect, encode_request
from turnfold.core.values.config import ModelSpec, ToolSpec
from turnfold.core.values.exchange import Request
from turnfold.core.values.messages import Message, Opaque, Text, from_model, said

HI = said("user", "Hi")
MARK = {"type": "ephemeral"}


def sent(name="anthropic:m", messages=(HI,), *, tools=(), stream=False, **settings):
    provider, _, name = name.partition(":")
    form = provider if provider == "anthropic" else "openai"
    spec = ModelSpec(provider, name, form, json.dumps(settings))
    body = json.loads(encode_request(Request(spec, "", tuple(tools), messages, stream)))
    assert violations(form, body, provider) == []
    return body


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ({"type": "array"}, {"items": {}}),
        ({"type": ["array", "null"], "items": True}, {"items": {}}),
        ({"type": "array", "items": {"type": "array"}}, {"items": {"type": "array", "items": {}}}),
        ({"anyOf": [{"type": "array"}]}, {"anyOf": [{"type": "array", "items": {}}]}),
        ({"type": "array", "prefixItems": [{"const": 1}] * 2}, {"items": {"const": 1}}),
        (
            {"type": "array", "items": [{"const": 1}, {}]},
            {"prefixItems": [{"const": 1}, {}], "items": {}},
        ),
        ({"default": {"type": "array"}, "additionalProperties": False}, {}),
    ],
)
def test_every_array_has_items(given, wanted):
    spec = ToolSpec("f", "", json.dumps({"properties": {"x": given}, "$defs": {"X": given}}))
    schema = dialect("openai").tool_definition(spec)["function"]["parameters"]
    assert schema["properties"]["x"] == schema["$defs"]["X"] == given | wanted


def test_a_bare_list_and_a_tuple_pass_and_gpt_5_6_is_sent_to_responses():
    def plot(rows: list, point: tuple[int, str]) -> str:
        return "ok"

    with FakeProvider(["ok"], allow_rejections=True) as provider:
        run_loop([user("go")], [plot], provider.model("openai")).unwrap()
        newer = model("openai:gpt-5.6", base_url=provider.base_url(), api_key="fake-key")
        assert "openai-responses:" in run_loop([user("go")], [plot], newer).failure().message


@pytest.mark.parametrize("name", ["anthropic:m", "openrouter:anthropic/claude-sonnet-5"])
def test_conversations_share_a_cache_breakpoint_before_their_state(name):
    with FakeProvider(lambda body: "ok") as provider:
        url = provider.base_url(name.partition(":")[0])
        agent = Agent(model(name, base_url=url, api_key="k"), instructions="Add.", tools=[add])
        Conversation(agent).send_message("one").unwrap()
        chat = Conversation(agent)
        chat.update_state("mood", "good")
        chat.send_message("two").unwrap()
    first, second = (it.get("system") or it["messages"][0]["content"] for it in provider.requests)
    assert first == second[:1] == [{"type": "text", "text": "Add.", "cache_control": MARK}]
    assert "mood" in second[1]["text"] and "cache_control" not in second[1]


def test_without_instructions_the_breakpoint_follows_the_tools():
    tools, hour = [ToolSpec("f"), ToolSpec("g")], MARK | {"ttl": "1h"}
    for mark in (hour, None):
        listed = sent(tools=tools, cache_control=mark)["tools"]
        assert [tool.get("cache_control") for tool in listed] == [None, mark]


def test_the_callers_own_breakpoints_are_never_made_too_many():
    marked = Message(
        "user", (Text("Hi", Opaque("anthropic", json.dumps({"cache_control": MARK}))),)
    )
    assert "cache_control" not in sent(messages=[marked] * 3, tools=[ToolSpec("f")])["tools"][0]


@pytest.mark.parametrize(
    ("name", "limits"),
    [
        *((name, [16_000, 64_000]) for name in ("claude-opus-5-6", "claude-haiku-4-5-20251001")),
        *((name, [16_000, 16_000]) for name in ("claude-opus-4-1", "claude-sonnet-4-20250514")),
        *((name, [8192, 8192]) for name in ("claude-3-5-haiku-20241022", "glm-5")),
    ],
)
def test_a_model_that_is_known_to_allow_more_output_gets_it(name, limits):
    name = f"anthropic:{name}"
    assert [sent(name, stream=stream)["max_tokens"] for stream in (False, True)] == limits
    assert sent(name, max_tokens=5)["max_tokens"] == 5


@pytest.mark.parametrize("stream", [False, True])
def test_the_container_goes_back(stream):
    script = [Say(calls=[Call("add", {"a": 1, "b": 2})], container="box"), "3", "bye"]
    with FakeProvider(script) as provider:
        chat = Conversation(Agent(provider.model(stream=stream), tools=[add]))
        chat.send_message("go").unwrap()
        chat.send_message("more").unwrap()
    assert [body.get("container") for body in provider.requests] == [None, "box", "box"]


def test_a_container_joins_its_setting_and_is_given_up_after_a_failure():
    history = [HI, from_model((Text("Ran it"), Opaque("anthropic", '{"container":"box"}'))), HI]
    skills = {"skills": []}
    assert sent(messages=history, container=skills)["container"] == {"id": "box"} | skills
    assert sent(messages=history, container="mine")["container"] == "mine"
    assert "container" not in sent(messages=[*history, HI])


def png(width):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, 10)


def webp(kind, rest):
    return b"RIFF\0\0\0\0WEBP" + kind + bytes(4) + rest


HEADERS = {
    "png": png,
    "gif": lambda width: b"GIF89a" + struct.pack("<HH", width, 10),
    "jpeg": lambda width: b"\xff\xd8\xff\xe0\0\2\xff\xc0\0\0\x08" + struct.pack(">HH", 10, width),
    "extended webp": lambda width: webp(b"VP8X", bytes(4) + struct.pack("<IH", width - 1, 0)),
    "lossless webp": lambda width: webp(b"VP8L", b"/" + struct.pack("<I", width - 1)),
    "lossy webp": lambda width: webp(b"VP8 ", bytes(6) + struct.pack("<HH", width, 10)),
}


@pytest.mark.parametrize("header", HEADERS.values(), ids=HEADERS)
def test_more_than_twenty_images_go_only_if_none_is_large(header):
    for width, kept in ((2000, 25), (2001, 20)):
        pictures = Message("user", (Image(header(width)),) * 25)
        assert json.dumps(sent(messages=[pictures])).count('"base64"') == kept


def test_images_of_unknown_size_count_as_large_and_openrouters_claude_is_limited_too():
    pictures = Message("user", (Image(b"????", "image/png"),) * 25)
    assert json.dumps(sent("openrouter:anthropic/claude-opus-5", [pictures])).count("data:") == 20
    assert json.dumps(sent("openrouter:another", [pictures])).count("data:") == 25


def test_the_oldest_screenshots_leave_and_signed_thinking_stays_valid():
    widths = iter(range(2500, 2600))

    def screenshot() -> Image:
        return Image(png(next(widths)))

    script = [Say(calls=[Call("screenshot")], thinking="hm")] * 28 + ["done"]
    with FakeProvider(script) as provider:
        run_loop([user("go")], [screenshot], provider.model(), max_iterations=30).unwrap()
    last = provider.bodies[-1].decode()
    assert Image(png(2527)).data in last and Image(png(2500)).data not in last
    assert "An older image was left out" in last and '"signature"' in last
