"""Real providers' replies, where a folder of recordings lies beside the project."""

import json
import random
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from returns.result import Failure

from support.fake_provider import violations
from turnfold.core.context.pairing import pair, unique_call_ids
from turnfold.core.providers import (
    ReplyReader,
    dialect,
    dialect_of_messages,
    dialect_of_response,
    encode_request,
    http_fault,
)
from turnfold.core.values.config import ModelSpec
from turnfold.core.values.exchange import Request
from turnfold.core.values.messages import Text, ToolResult, from_tool, said

FOLDER = Path(__file__).parents[4] / "shared" / "wire"
FORMATS = {
    "anthropic": "anthropic",
    "openai-chat": "openai",
    "openai-responses": "openai-responses",
}
PATHS = sorted(FOLDER.glob("*/*.json"))

pytestmark = pytest.mark.skipif(not PATHS, reason="no recordings beside the project")
every_recording = pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)

# What the recordings that hold no answer must give: a part of the name, the kind, the nature.
FAULTS = [
    ("tool_use_failed", "model_error", "mistake"),
    ("model_name_suggestion", "model_error", "fatal"),
    ("unsupported_model_errors", "model_error", "fatal"),
    ("invalid_response", "invalid_response", "fatal"),
    ("text_response", "invalid_response", "fatal"),
    ("multimodal_tool_return", "model_error", "rejected"),
    ("", "model_error", "fatal"),
]

# Rules that hold elsewhere, and that these hosts let pass (Anthropic for its newest models only).
RELAXED = {
    "api.anthropic.com": ["unexpected role 'system'"],
    "router.huggingface.co": ["tools must not be empty"],
    "api.mistral.ai": ["tool_calls must not be empty"],
    "openrouter.ai": ["invalid id"],
}


def load(path):
    return FORMATS[path.parent.name], json.loads(path.read_text(encoding="utf-8"))


def read(name, chunks):
    reader = ReplyReader(name, name)
    deltas = [delta for chunk in chunks for delta in reader.feed(chunk)]
    return reader.result(), deltas


def prose(message):
    return "".join(part.text for part in message.parts if isinstance(part, Text))


@every_recording
def test_a_recording_reads_as_the_official_sdk_read_it(path):
    name, recording = load(path)
    body, expect = recording["body"].encode(), recording.get("expect")
    if recording["status"] == 200:
        result, deltas = read(name, [body])
    else:
        result = Failure(http_fault(recording["status"], {}, body, 0))
    if "SDK returned list" in recording.get("sdk_error", ""):
        parts = json.loads(body)["choices"][0]["message"]["content"]
        assert prose(result.unwrap().message) == parts[-1]["text"]
    elif expect is None:
        fault = result.failure()
        wanted = next(row[1:] for row in FAULTS if row[0] in path.stem)
        assert (fault.problem.kind, fault.nature) == wanted
    elif expect["stop"] in ("queued", "in_progress"):
        assert expect["stop"] in result.failure().problem.message
    else:
        reply = result.unwrap()
        if expect["text"].startswith("<think>"):  # the SDK leaves this reasoning in the text
            expect["text"] = expect["text"].partition("</think>")[2].lstrip()
        assert prose(reply.message) == expect["text"]
        calls = [(call.id, call.name, call.arguments) for call in reply.message.tool_calls]
        assert calls == [(it["id"], it["name"], it["arguments"]) for it in expect["tool_calls"]]
        is_cut = expect["stop"] in ("length", "max_tokens", "incomplete")
        assert reply.stop == ("truncated" if is_cut else "complete")
        cached = reply.usage.cache_read_tokens + reply.usage.cache_write_tokens
        fresh = reply.usage.input_tokens - (cached if name == "anthropic" else 0)
        assert fresh == (expect["input_tokens"] or 0)
        assert reply.usage.output_tokens == (expect["output_tokens"] or 0)
        if "event-stream" in recording["content_type"]:
            assert "".join(delta.text for delta in deltas if delta.type == "text") == expect["text"]
        else:
            assert dialect_of_response(json.loads(body)) == name


def test_streams_read_the_same_wherever_their_bytes_are_split():
    chance = random.Random(0)
    for name, recording in map(load, PATHS):
        if "event-stream" not in recording["content_type"]:
            continue
        body = recording["body"].encode()
        wanted = read(name, [body])
        for data in (body, body.replace(b"\n", b"\r\n")):
            cuts = sorted(chance.sample(range(len(data)), min(len(data), 3000)))
            chunks = [data[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
            assert read(name, chunks) == wanted


def test_every_recorded_reply_can_be_sent_on_in_every_format():
    for name, recording in map(load, PATHS):
        result, _ = read(name, [recording["body"].encode()])
        if isinstance(result, Failure):
            continue
        reply = unique_call_ids(result.unwrap().message, ())
        results = [from_tool(ToolResult(call.id, "ok")) for call in reply.tool_calls]
        history = [said("user", "Hi"), reply, *results, said("user", "More")]
        for target in FORMATS.values():
            request = Request(ModelSpec(target, "m", target), "", (), history)
            assert violations(target, json.loads(encode_request(request))) == []


def test_the_rules_and_the_reader_accept_what_real_providers_accepted():
    checked = 0
    for name, recording in map(load, PATHS):
        request = recording["request"]
        history = request and (request.get("messages") or request.get("input"))
        if recording["status"] != 200 or not isinstance(history, list):
            continue
        host = urlsplit(f"//{recording['host']}").hostname
        provider = {"api.mistral.ai": "mistral", "api.openai.com": name}.get(host, "other")
        found = violations(name, request, provider)
        assert [
            why for why in found if not any(rule in why for rule in RELAXED.get(host, ()))
        ] == []
        assert dialect_of_messages(history) in (name, None)
        assert pair(dialect(name).read_messages(history, name).unwrap()).unwrap()
        checked += 1
    assert checked > 100
