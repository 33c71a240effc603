"""Each parser that we wrote, with what must hold for any bytes, and some good inputs to start from.

A target raises if a parser raises anything but its own error, or accepts what it should not.
"""

import asyncio
import gzip
import io
import json
import os
import re
import struct
import tempfile
import zipfile
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest import mock
from zlib import crc32

import httpx
from returns.result import Success

from support import bedrock, gemini, web_posts, wire_replies
from support.fake_provider import Call, Say
from turnfold import (
    Agent,
    Document,
    Guard,
    Image,
    LoopError,
    Message,
    Replace,
    RunContext,
    ToolCall,
)
from turnfold.adapters import StoreError, guards
from turnfold.adapters.executors.output import Output, as_shown
from turnfold.adapters.models.connections import proxy_for
from turnfold.adapters.models.endpoint import Endpoint, Unreadable, chunks_of
from turnfold.adapters.stores.live import Attempt
from turnfold.adapters.stores.relay import Chunk, _extend
from turnfold.adapters.stores.sqlite.files import FileBoard
from turnfold.adapters.tools.mcp.config import read_servers
from turnfold.adapters.tools.output import OutputType
from turnfold.adapters.tools.parameters import documentation
from turnfold.adapters.tools.shapes import Invalid
from turnfold.adapters.tools.skills.loader import Broken, front_matter, unpack
from turnfold.adapters.tools.validation import object_schema, searcher, validator
from turnfold.adapters.tools.workspace.editing import replaced_once
from turnfold.adapters.tools.workspace.files import Refused, Unfit
from turnfold.core import (
    Config,
    Configured,
    InputQueued,
    MessageAdded,
    ModelSpec,
    Opened,
    Problem,
    Text,
    ToolResult,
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
from turnfold.core.log import snapshots
from turnfold.core.log.exports import read_export
from turnfold.core.log.redaction import Redactor
from turnfold.core.providers import ReplyReader, http_fault, transcripts
from turnfold.core.values.jsontext import clean, is_object, parse
from turnfold.core.values.text import decode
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
        # A string may be JSON itself, in which the digits of an escape spell no word.
        left = (re.sub(r"\\u\w{4}", " ", it) for it in _strings_in(parse(redactor.json(text))))
        assert not any("4111" in it for it in left)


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


def terminal(data):
    """Wherever a command's output is split, it shows the same."""
    text, output = data.decode("utf-8", "replace"), Output()
    for start in range(0, len(text), 3):
        output.write(text[start : start + 3])
    assert output.text() == as_shown(text), "the split changes what is shown"


def guarded(data):
    """No quoting hides a word from a guard, and JSON stays JSON."""
    text = clean(data.decode("utf-8", "replace"))

    async def hide(it, context):
        return Replace(it.replace("card", "gone"))

    passing = guards.on_result([Guard(result=hide)], ToolResult("c", text), RunContext())
    left = asyncio.run(passing)[0].content
    assert "card" not in left
    if is_object(text):
        assert not any("card" in it for it in _strings_in(parse(left)))


def edit(data):
    """A line that `view` shows is replaced, or refused."""
    for line in decode(data).split("\n")[:2]:
        with suppress(Refused, Unfit):
            assert replaced_once(data, line, "") != data


def address(data):
    """As a model's URL, as a store's and as NO_PROXY."""
    text = data.decode("utf-8", "replace")
    with suppress(ValueError):
        Endpoint(ModelSpec("openai", "fake", "openai"), text, "", {}).secrets.redact(text)
    with suppress(StoreError, ImportError):
        from turnfold.adapters.stores.postgres.server import Address

        Address(text)
    proxies = {"https_proxy": "http://proxy.invalid", "no_proxy": text.replace("\0", "")}
    with mock.patch.dict(os.environ, proxies):
        assert proxy_for("https://api.invalid") in (None, "http://proxy.invalid")


def compressed(data):
    async def size(layers):
        headers = {"content-encoding": layers}
        reply = httpx.Response(200, headers=headers, stream=httpx.ByteStream(data))
        return sum([len(chunk) async for chunk in chunks_of(reply, 10_000)])

    for layers in ("gzip", "deflate, gzip"):
        with suppress(Unreadable, httpx.DecodingError):
            assert asyncio.run(size(layers)) <= 10_000


def pattern(data):
    with suppress(ValueError):
        searcher(data.decode("utf-8", "replace"))("ab")


def checking(data):
    """A server's schema is refused, or else takes or refuses arguments."""
    if is_object(text := clean(data.decode("utf-8", "replace"))):
        try:
            validate = validator(object_schema(parse(text)))
        except TypeError:
            return
        for values in ({}, {"a": "null", "$b": "[1]"}, {"a": {"n": {"n": None}}, "$b": [2]}):
            with suppress(Invalid):
                assert isinstance(validate(values), dict)


def docstring(data):
    def function(): ...

    function.__doc__ = data.decode("utf-8", "replace")
    assert isinstance(documentation(function)[0], str)


def archive(path):
    """Nothing is written outside the folder that it gives."""
    with mock.patch("platformdirs.user_cache_path", lambda name: path.parent):
        folder = unpack(path)
    assert {*path.parent.iterdir(), *folder.parent.iterdir()} == {path, folder.parent, folder}


def snapshot(data):
    if state := snapshots.decode(data):
        assert snapshots.decode(snapshots.encode(state)), "it does not read back"


def live_text(data):
    """Another process's file of a reply in flight."""
    with tempfile.TemporaryDirectory() as folder:
        board = FileBoard(Path(folder, "store.db"))
        board.post([Chunk("log", "name", 1, 0, "[]", 0)])
        next(Path(folder, "store.db-live").iterdir()).write_bytes(data)
        if chunks := list(board.fetch({"log": None})):
            deltas = _extend(Attempt(1, chunks[0].name), chunks)
            assert all(isinstance(delta.text, str) for delta in deltas)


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


def archives():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr("a/SKILL.md", "---\nname: a\n---")
        zipped.writestr("a/b", "c", zipfile.ZIP_STORED)
    yield file.getvalue()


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

ADDRESSES = [
    b"https://ann:p%40ss@api.invalid:8443/v1?key=a+b",
    b"postgresql://ann:pass@db.invalid:5/shop?pool_size=4&options=-csearch_path%3Da",
    b".invalid:443, 10.0.0.0/8;[::1] https://*.a",
]
DOCSTRINGS = [
    b"Add.\n\nArgs:\n    a (int): One.\n",
    b"Add.\n\nParameters\n---\na : int\n    One.\n",
    b"Add.\n\n:param int a: One.\n:type a: int",
]
FILES = ["crème\r\nb\n".encode(it) for it in ("utf-8-sig", "utf-16", "cp1252")]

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
    "terminal": (terminal, lambda: [b"a\r\n\x1b[1;31mb\x1b[A\x1b[2K\rc\x08\x1b]8;;d\x07\n"]),
    "guard": (guarded, lambda: [rb'{"a": ["\u0063ard", "{\"b\": \"x\\ncard\"}"]}', rb"'\x63ard'"]),
    "edit": (edit, lambda: FILES),
    "address": (address, lambda: ADDRESSES),
    "compressed": (compressed, lambda: [gzip.compress(zlib.compress(b"a" * 9000))]),
    "pattern": (pattern, lambda: [rb"^\p{L}\u{61}(?<a>.)\k<a>\cA[^]$"]),
    "checking": (checking, lambda: [SCHEMA]),
    "docstring": (docstring, lambda: DOCSTRINGS),
    "zip": (partial(in_a_file, archive, (Broken, OSError)), archives),
    "snapshot": (snapshot, lambda: [snapshots.encode(in_turn("openai"))]),
    "live": (live_text, lambda: [b'name 1\n0 [["text", "Hi"]]\n1 [["reset", ""]]\n']),
    "mcp-config": (partial(in_a_file, read_servers, ValueError), lambda: [SERVERS]),
    "report": (partial(in_a_file, lambda path: str(Report.load(path)), LoopError), reports),
}
