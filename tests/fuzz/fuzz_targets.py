"""Each parser that we wrote, with what must hold for any bytes, and some good inputs to start from.

A target raises if a parser raises anything but its own error, or accepts what it should not.
"""

import json
import struct
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from zlib import crc32

from returns.result import Success

from support import bedrock, gemini, web_posts, wire_replies
from support.fake_provider import Call, Say
from turnfold import Agent, Document, Image, LoopError, Message, ToolCall
from turnfold.adapters.tools.mcp.config import read_servers
from turnfold.adapters.tools.output import OutputType
from turnfold.adapters.tools.skills.loader import Broken, front_matter
from turnfold.core import (
    Config,
    Configured,
    InputQueued,
    MessageAdded,
    ModelSpec,
    Opened,
    Problem,
    Text,
    ToolSpec,
    TurnStarted,
    build_request,
    decide,
    decode_event,
    encode_event,
    record_reply,
    reduce,
    replay,
    request_body,
)
from turnfold.core.context.memory import index_terms, query_terms
from turnfold.core.log.exports import read_export
from turnfold.core.log.redaction import Redactor
from turnfold.core.providers import ReplyReader, http_fault, transcripts
from turnfold.core.values.jsontext import clean, is_object, parse
from turnfold.evals import Case, Report, evaluate
from turnfold.testing import ScriptedModel

ROOT = Path(__file__).parents[2]
DIALECTS = ("anthropic", "openai", "openai-responses", "google", "bedrock")
HELLO = Message("user", (Text("Hello"),))


def in_turn(dialect, *events):
    config = Config(models=(ModelSpec(dialect, "fake", dialect),))
    return replay(
        [Opened(), Configured(config), *events, InputQueued(HELLO), TurnStarted()]
    ).unwrap()


def stored(event):
    assert decode_event(encode_event(event)) == Success(event), "it does not read back"
    return event


def reply(dialect, data):
    """Wherever the bytes are split, they come to the same, and the log takes that."""
    outcomes = []
    for size in (len(data) or 1, 7):
        reader = ReplyReader(dialect, dialect)
        for start in range(0, len(data), size):
            reader.feed(data[start : start + size])
        outcomes.append(reader.result())
    whole, split = (each.value_or(None) for each in outcomes)
    assert whole == split, "the split changes the reply"
    state = in_turn(dialect)
    event = stored(record_reply(state, whole or outcomes[0].failure()))
    after = reduce(state, event).unwrap()
    decide(after)
    if whole and not whole.message.tool_calls:
        json.loads(request_body(build_request(after)))


def frames(data):
    """Bedrock's frames, with checksums that let any header and payload through. A line is one."""
    stream = b""
    for line in data.split(b"\n"):
        head, _, payload = line.partition(b"|")
        prelude = struct.pack(">II", 16 + len(head) + len(payload), len(head))
        frame = prelude + crc32(prelude).to_bytes(4) + head + payload
        stream += frame + crc32(frame).to_bytes(4)
    reply("bedrock", stream)


def error_body(data):
    for status in (400, 429, 503):
        fault = http_fault(status, {"retry-after": data[:40].decode("latin-1")}, data, now_ms=0)
        stored(record_reply(in_turn("openai"), fault))


def log_lines(data):
    events = [decode_event(line).value_or(None) for line in data.splitlines()]
    if None not in events:
        replay(map(stored, events))


def history(data):
    """What an import takes can be stored, and sent in every format."""
    if not isinstance(imported := read_export(data), Problem):
        for dialect in DIALECTS:
            json.loads(request_body(build_request(in_turn(dialect, stored(imported)))))
    with suppress(ValueError, RecursionError):
        data = json.loads(data)
    transcripts.read(data, [ModelSpec("callback")])


def skill(data):
    with suppress(Broken):
        assert isinstance(front_matter(data.decode("utf-8", "replace")), dict)


_OUTPUTS = [OutputType(list[int]), OutputType(dict[str, list[str]])]


def answer(data):
    for output in _OUTPUTS:
        output.parse(data.decode("utf-8", "replace"))


def attachment(data):
    """Whatever its bytes and its label, it is refused, or can be stored, redacted and sent."""
    label, _, content = data.partition(b"\n")
    for kind in (Image, Document):
        try:
            message = Message("user", (kind(content, label.decode("latin-1")),))
        except ValueError:
            continue
        added = stored(Redactor(str.upper).value(stored(MessageAdded(message))))
        for dialect in DIALECTS:
            json.loads(request_body(build_request(in_turn(dialect, added))))


def redaction(data):
    """Text that may be JSON, or quote it: the word goes, and JSON stays JSON."""
    text = clean(data.decode("utf-8", "replace"))
    assert Redactor(str).json(text) == Redactor(str).text(text) == text, "nothing was to change"
    redactor = Redactor(lambda it: it.replace("4111", "[card]"))
    assert "4111" not in redactor.text(text)
    if is_object(text):
        assert not any("4111" in it for it in _strings_in(parse(redactor.json(text))))


def _strings_in(value):
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return [each for item in value for each in _strings_in(item)]
    return [value] if isinstance(value, str) else []


def arguments(data):
    """A model's arguments are mended where they can be, and JSON that is whole is left alone."""
    text = clean(data.decode("utf-8", "replace"))
    call = ToolCall("c", "add", text)
    assert not is_object(text) or call.arguments == parse(text)
    stored(MessageAdded(Message("tool_call", (call,))))


def schema(data):
    """A server's tool may have any schema, and can still be offered in every format."""
    if is_object(text := clean(data.decode("utf-8", "replace"))):
        tools = (ToolSpec("add", schema=text),)
        for dialect in DIALECTS:
            config = Config(models=(ModelSpec(dialect, "fake", dialect),), tools=tools)
            json.loads(request_body(build_request(in_turn(dialect, Configured(config)))))


def search(data):
    """Nothing in a query is syntax, and a text is found by its own words."""
    text = clean(data.decode("utf-8", "replace"))
    assert set(query_terms(text)) <= set(index_terms(text))


def in_a_file(read, refusal, data):
    with tempfile.TemporaryDirectory() as folder, suppress(refusal):
        (path := Path(folder, "input.json")).write_bytes(data)
        read(path)


def reports():
    with tempfile.TemporaryDirectory() as folder:
        agent = Agent(ScriptedModel(lambda _: "Hello."), name="desk")
        report = evaluate(agent, [Case("greeting", "Hi")], [lambda trial: True])
        report.save(path := Path(folder, "report.json"))
        yield path.read_bytes()


def replies(dialect):
    calls = [Call("add", {"a": 1}, "c1"), Call("add", {"a": 2})]
    request = {"contents": [], "messages": []}
    for said in (Say("Héllo <think>", calls, thinking="hm"), Say("cut", stop="truncated")):
        if native := {"google": gemini, "bedrock": bedrock}.get(dialect):
            body = native.whole(said, request, serial=1, usage=(3, 4))
            yield b"".join(native.events(body))
        else:
            body = wire_replies.whole(dialect, said, serial=1, signature="sig", usage=(3, 4))
            yield b"".join(wire_replies.events(dialect, body))
        yield json.dumps(body).encode()


def bare_frames():
    stream, lines = next(replies("bedrock")), []
    while stream:
        length, head = struct.unpack_from(">II", stream)
        lines.append(stream[12 : 12 + head] + b"|" + stream[12 + head : length - 4])
        stream = stream[length:]
    yield b"\n".join(lines)


def histories():
    yield (ROOT / "tests/golden/export-v1.json").read_bytes()
    call = {"id": "c", "name": "add", "args": {"a": 1}}
    function = {"name": "add", "arguments": {"a": 1}}
    for rows in (
        [
            {"type": "human", "data": {"content": [{"type": "text", "text": "Hi"}]}},
            {"type": "ai", "data": {"content": "", "tool_calls": [call]}},
            {"type": "tool", "data": {"content": "3", "tool_call_id": "c"}},
        ],
        [
            {"role": "user", "content": "Hi", "images": ["iVBORw0KGgo="]},
            {"role": "assistant", "content": "", "tool_calls": [{"function": function}]},
            {"role": "tool", "content": "3"},
        ],
        [
            {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Hi"}]},
            {"kind": "response", "parts": [{"part_kind": "tool-call", "tool_name": "add"}]},
        ],
        [
            {"role": "assistant", "content": [{"type": "tool_use", "input": {}} | call]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c"}]},
        ],
    ):
        yield json.dumps(rows).encode()


def logs():
    for path in sorted((ROOT / "tests/golden").glob("*.jsonl")):
        yield b"\n".join(path.read_bytes().splitlines()[:30])


ERROR = b'{"error":{"message":"prompt is too long: 9 > 8","details":[{"retryDelay":"3s"}]}}'
SCHEMA = b"""{"type": "object", "required": ["a"], "$defs": {"n": {"properties": {"n": {"$ref": \
"#/$defs/n"}}}}, "properties": {"a": {"anyOf": [{"$ref": "#/$defs/n"}, {"type": ["null"]}]}, \
"$b": {"type": "array", "items": {"enum": [1]}, "default": []}}, "allOf": [{"type": "object"}]}"""
SERVERS = b"""{"mcpServers": {"a": {"command": "run", "args": ["${X:-1}"], "env": {"K": "v"}}, \
"b": {"url": "http://mcp.invalid/", "headers": {"K": "v"}}}}"""
QUOTING = rb'{"a": ["card:\n4111", 4111, "{\"b\": \"\\u0034111\"}"]}'

TARGETS = {
    **{name: (partial(reply, name), partial(replies, name)) for name in DIALECTS},
    **{
        path.rpartition("/")[2]: (partial(web_posts.post, path), partial(web_posts.bodies, path))
        for path in web_posts.BODIES
    },
    "frames": (frames, bare_frames),
    "errors": (error_body, lambda: [ERROR]),
    "log": (log_lines, logs),
    "import": (history, histories),
    "skill": (skill, lambda: [(ROOT / "examples/skills/csv-summary/SKILL.md").read_bytes()]),
    "answer": (answer, lambda: [b'See [1].\n```json\n{"value": [4, 5]}\n```', b'{"a": ["b"]}']),
    "attachment": (attachment, lambda: [b"\n\x89PNG\r\n", b"\n%PDF-", b"text/csv\na,\xe9"]),
    "redaction": (redaction, lambda: [QUOTING]),
    "arguments": (arguments, lambda: [b'{"a": [1, "b"]}', b'```json\n{"a": 1,}\n```']),
    "schema": (schema, lambda: [SCHEMA]),
    "search": (search, lambda: ['Café "order-7" 返金して OR x*'.encode()]),
    "mcp-config": (partial(in_a_file, read_servers, ValueError), lambda: [SERVERS]),
    "report": (partial(in_a_file, lambda path: str(Report.load(path)), LoopError), reports),
}
