"""Settings, forced calls, native output and cache points, in the body of every format."""

import json

import pytest

from support.fake_provider import ALL_DIALECTS, violations
from support.recordings import PNG
from support.sdk_types import sdk_violations
from turnfold import Document, Image, model
from turnfold.core import Message, ModelSpec, Request, Text, ToolCall, ToolResult
from turnfold.core.providers import encode_request, has_native_output
from turnfold.core.values.config import ToolSpec
from turnfold.core.values.messages import from_model, from_tool, said

TOOLS = (ToolSpec("add"),)
CLAUDE = "bedrock:us.anthropic.claude-sonnet-4-6"
SCHEMA = {
    "type": "object",
    "properties": {
        "minimum": {"type": "integer", "minimum": 1, "default": 1},
        "day": {"type": "string", "format": "date"},
        "seat": {"oneOf": [{"$ref": "#/$defs/Seat", "description": "Where"}, {"type": "null"}]},
    },
    "required": ["day"],
    "$defs": {"Seat": {"type": "object", "properties": {"row": {"type": "integer"}}}},
}


def body_of(name, settings=None, tools=TOOLS, system="", **fields):
    name = name if ":" in name else f"{name}:m"
    spec = model(name, settings=settings, api_key="key", base_url="https://a.test").spec
    body = json.loads(encode_request(Request(spec, system, tools, [said("user", "Hi")], **fields)))
    assert violations(spec.dialect, body, spec.provider, spec.name) == []
    if spec.dialect in ("google", "bedrock"):
        assert sdk_violations(spec.dialect, body) == []
    return body


def choice_in(body):
    config = body.get("toolConfig", {})
    return body.get("tool_choice") or config.get("functionCallingConfig", config.get("toolChoice"))


ADD = {"type": "function", "function": {"name": "add"}}
ANY_ADD = {"mode": "ANY", "allowedFunctionNames": ["add"]}


@pytest.mark.parametrize(
    ("name", "given", "first", "later"),
    [
        ("openai", "required", "required", "auto"),
        ("openai", ADD, ADD, "auto"),
        ("openai", "none", "none", "none"),
        ("mistral", "any", "any", "auto"),
        (
            "openai",
            *[{"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [ADD]}}] * 2,
            {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [ADD]}},
        ),
        (
            "openai-responses",
            *[{"type": "allowed_tools", "mode": "required"}] * 2,
            {"type": "allowed_tools", "mode": "auto"},
        ),
        (
            "anthropic",
            *[{"type": "tool", "name": "add", "disable_parallel_tool_use": True}] * 2,
            {"type": "auto", "disable_parallel_tool_use": True},
        ),
        ("google", "required", {"mode": "ANY"}, {"mode": "AUTO"}),
        ("google", ADD, ANY_ADD, {"mode": "AUTO"}),
        ("google", "none", {"mode": "NONE"}, {"mode": "NONE"}),
        ("bedrock", "required", {"any": {}}, None),
        ("bedrock", ADD, {"tool": {"name": "add"}}, None),
        ("bedrock", {"auto": {}}, {"auto": {}}, {"auto": {}}),
    ],
)
def test_a_call_is_forced_only_until_one_is_made(name, given, first, later):
    settings = {"tool_choice": given}
    assert choice_in(body_of(name, settings)) == first
    assert choice_in(body_of(name, settings, has_called=True)) == later
    assert choice_in(body_of(name, settings, tools=())) is None


@pytest.mark.parametrize(
    ("name", "settings", "later"),
    [
        ("google", {"toolConfig": {"functionCallingConfig": ANY_ADD}}, {"mode": "AUTO"}),
        ("vertex", {"tool_config": {"function_calling_config": {"mode": "any"}}}, {"mode": "AUTO"}),
        ("bedrock", {"toolConfig": {"toolChoice": {"any": {}}}}, None),
    ],
)
def test_so_is_one_that_is_forced_in_the_providers_own_terms(name, settings, later):
    assert choice_in(body_of(name, settings)) != later
    assert choice_in(body_of(name, settings, has_called=True)) == later


def test_common_settings_go_where_the_provider_wants_them():
    common = {"max_tokens": 9, "top_p": 0.5, "stop": ["x"], "temperature": None}
    more = {"generation_config": {"seed": 1}, "tools": [{"googleSearch": {}}]}
    google = body_of("google", common | more)
    wanted = {"topP": 0.5, "stopSequences": ["x"]}
    assert google["generationConfig"] == wanted | {"maxOutputTokens": 9, "seed": 1}
    assert [list(tool) for tool in google["tools"]] == [["functionDeclarations"], ["googleSearch"]]
    tools = [{"systemTool": {"name": "nova_grounding"}}]
    bedrock = body_of("bedrock", common | {"tools": tools}, tools=())
    assert bedrock["inferenceConfig"] == wanted | {"maxTokens": 9}
    assert bedrock["toolConfig"] == {"tools": tools}


def native_schema(name, schema=SCHEMA, settings=None):
    body = body_of(name, settings, output_schema=json.dumps(schema))
    assert body.get("tools") or body["toolConfig"]["tools"]
    match name:
        case "anthropic":
            return body["output_config"]["format"]
        case "openai-responses":
            return body["text"]["format"]
        case "google":
            assert body["generationConfig"]["responseMimeType"] == "application/json"
            return {"schema": body["generationConfig"]["responseJsonSchema"]}
        case "bedrock":
            form = body["outputConfig"]["textFormat"]["structure"]["jsonSchema"]
            return {"schema": json.loads(form["schema"])}
    return body["response_format"]["json_schema"]


@pytest.mark.parametrize("name", ["google", "gemini"])
def test_a_provider_that_takes_any_schema_gets_it_as_it_is(name):
    assert native_schema(name)["schema"] == SCHEMA


@pytest.mark.parametrize("name", ["anthropic", "bedrock"])
def test_claude_gets_closed_objects_and_bounds_in_words(name):
    schema = native_schema(name)["schema"]
    assert (
        schema["additionalProperties"] is schema["$defs"]["Seat"]["additionalProperties"] is False
    )
    bounded = {"type": "integer", "description": '{"minimum":1,"default":1}'}
    assert (schema["properties"]["minimum"], schema["required"]) == (bounded, ["day"])
    assert schema["properties"]["day"] == SCHEMA["properties"]["day"]


@pytest.mark.parametrize("name", ["openai-chat", "azure-chat", "openai-responses"])
def test_openai_is_strict_wherever_that_forbids_no_right_answer(name):
    form = native_schema(name)
    assert (form["strict"], form["schema"]["required"]) == (True, ["minimum", "day", "seat"])
    assert form["schema"]["properties"]["seat"]["anyOf"][0] == {"$ref": "#/$defs/Seat"}
    for loose in ({"type": "object", "additionalProperties": True}, {"type": "array"}, {}):
        schema = {"type": "object", "properties": {"extra": loose}}
        form = native_schema(name, schema)
        assert (form["strict"], form["schema"]) == (False, schema)


def test_a_grammar_is_imposed_only_where_it_keeps_the_model_from_no_tool():
    def body(tools, *later):
        history = [said("user", "Hi"), *later]
        spec, schema = ModelSpec("local", "", "openai"), json.dumps(SCHEMA)
        sent = json.loads(encode_request(Request(spec, "", tools, history, output_schema=schema)))
        assert sent["messages"][0]["content"].endswith(schema)
        return sent

    again = Message("user", (Text("Try again."),), source="loop")
    assert body(())["response_format"]["json_schema"]["schema"] == SCHEMA
    assert "response_format" in body(TOOLS, said("assistant", "Friday"), again)
    assert "response_format" not in body(TOOLS)
    assert "response_format" not in body(TOOLS, said("assistant", "<tool_call>"), again)


def test_native_output_keeps_the_settings_beside_it():
    body = body_of("anthropic", {"output_config": {"effort": "low"}}, output_schema="{}")
    assert list(body["output_config"]) == ["effort", "format"]


def test_who_has_native_output():
    have = [ModelSpec("local", "", "openai"), *(ModelSpec(it, "m", it) for it in ALL_DIALECTS)]
    old = ("us.amazon.nova-pro-v1:0", "us.anthropic.claude-sonnet-4-20250514-v1:0")
    lack = [ModelSpec("scripted"), ModelSpec("deepseek", "m", "openai")]
    lack += [ModelSpec("bedrock", name, "bedrock") for name in old]
    assert all(map(has_native_output, have)) and not any(map(has_native_output, lack))


def test_bedrock_caches_the_stable_instructions_and_the_history():
    prompt = {"system": "Help.\n\nState: 1", "volatile_system": "State: 1"}
    point = {"cachePoint": {"type": "default"}}
    body = body_of(CLAUDE, **prompt)
    assert body["system"] == [{"text": "Help."}, point, {"text": "State: 1"}]
    assert body["messages"][-1]["content"][-1] == point
    longer = body_of(CLAUDE, {"cache_control": {"ttl": "1h"}}, **prompt)
    assert longer["system"][1]["cachePoint"]["ttl"] == "1h"
    for body in (body_of(CLAUDE, {"cache_control": None}), body_of("bedrock:meta.llama", **prompt)):
        assert "cache" not in json.dumps(body)


@pytest.mark.parametrize("name", ALL_DIALECTS)
def test_a_full_body_is_valid_by_the_official_sdks_types(name):
    media = (Image(PNG), Document(b"%PDF-1.4", name="terms"))
    history = [
        Message("user", (Text("Hi"), *media, Image(url="https://a.test/a.png"))),
        from_model((Text("Adding."), ToolCall("a", "add", {"a": 1}), ToolCall("b", "add"))),
        from_tool(ToolResult("a", "1", attachments=media)),
        from_tool(ToolResult("b", "No", True)),
        said("assistant", "It is 1."),
        said("system", "Be brief."),
        said("user", "More"),
    ]
    choice = {"type": "any"} if name == "anthropic" else "required"
    spec = ModelSpec(name, "claude", name, json.dumps({"max_tokens": 99, "tool_choice": choice}))
    fields = {"volatile_system": "State", "has_called": True, "output_schema": json.dumps(SCHEMA)}
    body = json.loads(
        encode_request(Request(spec, "Help\n\nState", TOOLS, history, True, **fields))
    )
    assert sdk_violations(name, body) == []
    next(body[key] for key in ("messages", "input", "contents") if key in body)[0]["typo"] = 1
    assert sdk_violations(name, body) != []
