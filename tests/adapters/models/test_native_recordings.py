"""Real replies of Gemini and Bedrock, where a folder of recordings lies beside the project."""

import json
import random
from base64 import b64decode
from pathlib import Path

import pytest
from returns.result import Failure

from support.fake_provider import ALL_DIALECTS, violations
from support.sdk_types import sdk_violations
from turnfold.core.context.pairing import pair, unique_call_ids
from turnfold.core.providers import (
    ReplyReader,
    dialect,
    dialect_of_messages,
    dialect_of_response,
    encode_request,
    http_fault,
)
from turnfold.core.providers.shapes import camel_case
from turnfold.core.values.config import ModelSpec, ToolSpec
from turnfold.core.values.exchange import Request
from turnfold.core.values.messages import Text, ToolResult, from_tool, said

PATHS = sorted((Path(__file__).parents[4] / "shared" / "wire-native").glob("*/*.json"))

pytestmark = pytest.mark.skipif(not PATHS, reason="no recordings beside the project")


def load(path):
    recording = json.loads(path.read_text(encoding="utf-8"))
    body = b64decode(recording.get("body_base64", "")) or recording["body"].encode()
    return {"gemini": "google"}.get(path.parent.name, "bedrock"), recording, body


def read(name, chunks):
    reader = ReplyReader(name, name)
    deltas = [delta for chunk in chunks for delta in reader.feed(chunk)]
    return reader.result(), deltas


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_a_recording_reads_as_the_official_sdk_read_it(path):
    name, recording, body = load(path)
    if (expect := recording.get("expect")) is None:
        status = recording["status"]
        fault = (
            read(name, [body])[0].failure() if status == 200 else http_fault(status, {}, body, 0)
        )
        assert fault.nature == ("fatal" if "model_name" in path.stem else "rejected"), fault
        return
    result, deltas = read(name, [body])
    reply = result.unwrap()
    assert "".join(it.text for it in reply.message.parts if isinstance(it, Text)) == expect["text"]
    calls = [{"name": it.name, "arguments": it.arguments} for it in reply.message.tool_calls]
    assert calls == expect["tool_calls"]
    assert reply.stop == ("truncated" if expect["stop"].lower() == "max_tokens" else "complete")
    assert reply.usage.total_tokens == expect["total_tokens"]
    if "stream" not in recording["content_type"]:
        assert dialect_of_response(json.loads(body)) == name
        return
    assert "".join(delta.text for delta in deltas if delta.type == "text") == expect["text"]
    cuts = sorted(random.Random(0).sample(range(len(body)), len(body) // 20))
    for places in (cuts, range(1, len(body))):
        chunks = [body[a:b] for a, b in zip([0, *places], [*places, None], strict=True)]
        assert read(name, chunks) == (result, deltas)


def test_every_recorded_reply_can_be_sent_on_in_every_format():
    for name, recording, body in map(load, PATHS):
        result, _ = read(name, [body])
        if isinstance(result, Failure):
            continue
        reply = unique_call_ids(result.unwrap().message, ())
        results = [from_tool(ToolResult(call.id, "ok")) for call in reply.tool_calls]
        history = [said("user", "Hi"), reply, *results, said("user", "More")]
        for target in ALL_DIALECTS:
            model = ModelSpec(target, recording["model"], target)
            sent = json.loads(encode_request(Request(model, "", (ToolSpec("f"),), history)))
            assert violations(target, sent, target, model.name) == []
            if target == name:
                assert sdk_violations(target, sent) == []


def normal(value):
    """Google takes its names in either case."""
    if isinstance(value, list):
        return [normal(item) for item in value]
    if not isinstance(value, dict):
        return value
    data = ("args", "response", "parameters", "parametersJsonSchema")
    return {key: it if key in data else normal(it) for key, it in camel_case(value).items()}


def accepted_requests():
    for name, recording, _ in map(load, PATHS):
        if recording["status"] == 200 and (request := recording["request"]):
            request = normal(request) if name == "google" else request
            if isinstance(request.get("tools"), dict):
                request["tools"] = [request["tools"]]
            yield name, recording["model"], request


def test_the_rules_accept_what_real_providers_accepted():
    for name, model, request in accepted_requests():
        assert violations(name, request, name, model) == []


def outline(messages):
    """All that two clients must agree on. These differences are understood, and left out:

    - the text that fills a gap, cache points, and which blocks share a message;
    - whether media are inside a result or after it, and our words that introduce them;
    - the key that wraps a result, and the stand-in signature, which we add for every model;
    - a document's name, and a text file, which we send as text.
    """
    for message in messages:
        for block in message.get("parts") or message["content"]:
            yield from outline_of(message["role"], block)


def outline_of(role, block):
    ours = ("[File: ", "From the result of ", "(empty message)")
    signature = block.get("thoughtSignature", "")
    if signature and not signature.startswith("c2tpcF90"):
        yield signature
    if call := block.get("functionCall") or block.get("toolUse"):
        yield role, call
    elif answer := block.get("functionResponse"):
        yield role, answer["id"], answer["name"], "error" in answer["response"]
        yield from (it for part in answer.get("parts", []) for it in outline_of(role, part))
    elif answer := block.get("toolResult"):
        yield role, answer["toolUseId"], answer["status"]
        media = [part for part in answer["content"] if "text" not in part]
        yield from (it for part in media for it in outline_of(role, part))
    elif document := block.get("document"):
        yield from [] if document["format"] == "txt" else [(document["format"], document["source"])]
    elif text := block.get("text", "").strip():
        yield from [] if text in (".", "OK.") or text.startswith(ours) else [(role, text)]
    elif block.get("inlineData", {}).get("mimeType") != "text/plain":
        unshared = ("text", "cachePoint", "thoughtSignature", "videoMetadata")
        yield from ((role, key, it) for key, it in block.items() if key not in unshared)


def test_our_request_agrees_with_the_one_that_the_provider_accepted():
    checked = 0
    for name, model, theirs in accepted_requests():
        key = "contents" if name == "google" else "messages"
        assert dialect_of_messages(theirs[key]) == name
        history = pair(dialect(name).read_messages(theirs[key], name).unwrap()).unwrap()
        request = Request(ModelSpec(name, model, name), "Help", (ToolSpec("f"),), history)
        ours = json.loads(encode_request(request))
        assert list(outline(ours[key])) == list(outline(theirs[key]))
        assert violations(name, ours, name, model) == sdk_violations(name, ours) == []
        checked += 1
    assert checked > 100
