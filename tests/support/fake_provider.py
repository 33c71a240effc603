"""A strict provider on loopback that speaks all five wire formats, streamed and not.

    with FakeProvider([Call("add", {"a": 1, "b": 2}), "It is 3."]) as provider:
        agent = Agent(provider.model("anthropic"), tools=[add])    # or any other preset
        ...
    provider.requests      # every body received, parsed; see also `bodies`, `headers` and `paths`
    provider.rejections    # why any got a 400; leaving the block fails if there are some,
                           # unless `allow_rejections=True`

The script is a list, taken in order by the valid requests, or a function of the request's body
(`transcript(body)` gives its (role, text) pairs in any format). Each step is one of:

    "text"                                        an answer
    Call(name, arguments, id=None), or a list     tool calls; arguments may be raw text
    Say(text, calls=, thinking=, stop=, usage=)   stop: "truncated", "refused", "paused" or raw
    Say(..., container="id")                      Anthropic's sandbox, which must be sent back
    Say(..., cut=N)                               the connection drops after N events (-1: all but
                                                  the last); unstreamed, half way through the body
    Say(..., cut=N, error="Overloaded")           an error event follows them instead
    Say(..., cut=N, stall=True)                   silence follows, until the client hangs up
    Say(..., gate=threading.Event())              the reply waits until the event is set
    Raw(status, body, headers)                    exactly this; `body` is bytes, text or JSON data

`DIALECTS` names the formats of Anthropic and OpenAI; `ALL_DIALECTS` adds Gemini's and Bedrock's.
Claude's thinking is signed over everything before it, and checked when it comes back.
`context_window=N` refuses requests of over N tokens, at four bytes each, as an overflow (with
`names_window=False`, one that gives no size). Other
processes and the official SDKs use `provider.base_url(name)` or `provider.environment()`.
`provider.wait_for(lambda: provider.hangups)` waits on any condition of the provider's.
"""

import contextlib
import hashlib
import json
import select
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from . import wire_replies
from .wire_rules import NATIVE, blocks_of, violations

__all__ = [
    "ALL_DIALECTS",
    "DIALECTS",
    "Call",
    "FakeProvider",
    "Raw",
    "Say",
    "transcript",
    "violations",
]

DIALECTS = ("anthropic", "openai", "openai-responses")
ALL_DIALECTS = (*DIALECTS, *NATIVE)
_MODELS = {"google": "gemini-3-fake", "vertex": "gemini-3-fake", "bedrock": "anthropic.claude-fake"}
_ENDPOINTS = dict(zip(("messages", "chat/completions", "responses"), DIALECTS, strict=True))


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict | str = field(default_factory=dict)
    id: str | None = None


@dataclass(frozen=True)
class Say:
    text: str = ""
    calls: tuple | list = ()
    thinking: str = ""
    stop: str | None = None
    usage: tuple[int, int] | None = None
    cut: int | None = None
    error: str | None = None
    stall: bool = False
    gate: threading.Event | None = None
    container: str | None = None


@dataclass(frozen=True)
class Raw:
    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)


class FakeProvider:
    def __init__(
        self, script=(), *, context_window=None, names_window=True, allow_rejections=False
    ):
        steps = None if callable(script) else iter(script)
        self._next = script if steps is None else lambda body: next(steps, None)
        self._context_window, self._allow_rejections = context_window, allow_rejections
        self.requests, self.bodies, self.headers, self.rejections = [], [], [], []
        self.paths, self._names_window = [], names_window
        self.overflows = self.connections = self.hangups = 0
        self._changed = threading.Condition()
        self._clients, self._crashes = set(), []
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._closed, self._container = False, None
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        self.close()
        if self._crashes:
            raise self._crashes[0]
        assert kind or self._allow_rejections or not self.rejections, self.rejections

    def close(self):
        self._closed = True
        for each in [self._listener, *list(self._clients)]:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def base_url(self, provider="openai"):
        """The address names the provider, so that its own rules are applied."""
        return f"{self.url}/{provider}" + ("" if provider in ("anthropic", "bedrock") else "/v1")

    def environment(self):
        return {
            "ANTHROPIC_BASE_URL": self.base_url("anthropic"),
            "ANTHROPIC_API_KEY": "fake-key",
            "OPENAI_BASE_URL": self.base_url("openai"),
            "OPENAI_API_KEY": "fake-key",
        }

    def model(self, provider="anthropic", *, name=None, **options):
        from turnfold.adapters.models.presets import model

        defaults = {"base_url": self.base_url(provider), "api_key": "fake-key"}
        return model(f"{provider}:{name or _MODELS.get(provider, 'fake')}", **defaults | options)

    def wait_for(self, condition, timeout=30):
        with self._changed:
            assert self._changed.wait_for(condition, timeout), "the provider waited in vain"

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._clients.add(client)
                self.connections += 1
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        try:
            with client, client.makefile("rb") as incoming:
                while (request := _read_request(incoming)) and self._answer(client, *request):
                    pass
        except OSError:
            pass
        except Exception as error:  # a mistake in a script: raised when the block is left
            self._crashes.append(error)
        with self._changed:
            self._clients.discard(client)
            self.hangups += 1
            self._changed.notify_all()

    def _answer(self, client, path, headers, raw):
        """Write one reply, and say whether the connection stays open."""
        provider, dialect, model, is_stream = _route(path)
        if dialect is None:
            return _send(client, Raw(404, {"error": {"message": f"no such path: {path}"}}))
        body = json.loads(raw)
        with self._changed:
            self.requests.append(body)
            self.bodies.append(raw)
            self.headers.append(headers)
            self.paths.append(path)
            serial = len(self.requests)
            refusal = self._refusal(dialect, provider, model, headers, body, len(raw) // 4)
            self._changed.notify_all()
        step = refusal or self._next(body)
        if step is None:
            self.rejections.append("the script has run out")
            step = Raw(404, {"error": {"message": "the script has run out"}})
        if isinstance(step, Raw):
            return _send(client, step)
        reply = _as_reply(step)
        self._container = reply.calls and reply.container
        while reply.gate and not reply.gate.wait(0.02):
            if self._closed or select.select([client], [], [], 0)[0]:
                return False
        usage = reply.usage or (len(raw) // 4, 1 + len(reply.text) // 4)
        written = _written(dialect, body, reply, serial, usage)
        return _send_reply(client, reply, is_stream or body.get("stream"), written)

    def _refusal(self, dialect, provider, model, headers, body, tokens):
        found, native = violations(dialect, body, provider, model), NATIVE.get(dialect)
        if native and not found:
            found += native.forgeries(body)
        if dialect == "anthropic" and not found:
            found += _forged_thinking(body)
            if self._container and not body.get("container"):
                found.append("container_id is required when there are pending tool uses")
            if "anthropic-version" not in headers:
                found.append("the anthropic-version header is required")
        self.rejections += found
        message = "; ".join(found)
        if not found and self._context_window and tokens > self._context_window:
            self.overflows += 1
            message = f"prompt is too long: {tokens} tokens > {self._context_window} maximum"
            if not self._names_window:
                message = "Input is too long for requested model."
            elif native:
                message = native.overflow(tokens, self._context_window)
            elif dialect != "anthropic":
                message = f"This model's maximum context length is {self._context_window} tokens."
        if native and message:
            return Raw(400, native.error(400, message))
        error = {"type": "invalid_request_error", "message": message}
        return Raw(400, {"type": "error", "error": error}) if message else None


def _route(path):
    """The provider, the format, and for a format that has them there, the model and `stream`."""
    for dialect, native in NATIVE.items():
        if found := native.route(path):
            return path.split("/")[1], dialect, *found
    prefix, _, endpoint = path.partition("?")[0].partition("/v1/")
    return prefix.strip("/"), _ENDPOINTS.get(endpoint), "", False


def transcript(body):
    """A request as (role, text) pairs: system, user, assistant, call (its name) or result."""
    if "contents" in body or "model" not in body:
        return NATIVE["google" if "contents" in body else "bedrock"].transcript(body)
    prompts = [body[key] for key in ("system", "instructions") if key in body]
    texts = ([block["text"] for block in blocks_of({"content": each})] for each in prompts)
    pairs = [("system", "\n\n".join(each)) for each in texts]
    for message in body.get("messages") or body["input"]:
        role = {"tool": "result"}.get(message.get("role"), message.get("role"))
        for part in blocks_of(message) if message.get("content") else [message]:
            kind = part.get("type")
            if kind in ("tool_use", "function_call"):
                pairs.append(("call", part["name"]))
            elif kind in ("tool_result", "function_call_output"):
                pairs.append(("result", part.get("content", part.get("output"))))
            elif role and "text" in part:
                pairs.append((role, part["text"]))
        pairs += [("call", call["function"]["name"]) for call in message.get("tool_calls", [])]
    return pairs


def _as_reply(step):
    if isinstance(step, Say):
        return step
    if isinstance(step, str):
        return Say(step)
    return Say(calls=[step] if isinstance(step, Call) else step)


def _signatures(body):
    """Each block, with the signature of all before it; last comes that of the whole request."""
    digest = hashlib.sha256(json.dumps([body.get("system"), body.get("tools")]).encode())
    for message in body["messages"]:
        for block in blocks_of(message):
            yield block, digest.hexdigest()
            if block["type"] != "thinking":  # earlier thinking may be left out
                digest.update(json.dumps([message["role"], block], sort_keys=True).encode())
    yield {"type": "end"}, digest.hexdigest()


def _forged_thinking(body):
    blocks = (block for message in body["messages"] for block in blocks_of(message))
    if not any(block["type"] == "thinking" for block in blocks):
        return []
    return [
        "messages.0: invalid signature in a thinking block: what came before it has changed"
        for block, signature in _signatures(body)
        if block["type"] == "thinking" and block["signature"] != signature
    ]


def _pending_search_results(body):
    blocks = blocks_of(body["messages"][-1])
    answered = {block.get("tool_use_id") for block in blocks}
    return [
        {"type": "web_search_tool_result", "tool_use_id": block["id"], "content": []}
        for block in blocks
        if block["type"] == "server_tool_use" and block["id"] not in answered
    ]


@dataclass(frozen=True)
class _Written:
    """A reply in one format: whole and as events, and likewise the error that it may end in."""

    whole: dict
    events: Callable[[dict], list]
    error: Raw
    error_event: bytes
    content_type: str = "text/event-stream"


def _written(dialect, body, reply, serial, usage):
    if native := NATIVE.get(dialect):
        whole = native.whole(reply, body, serial=serial, usage=usage)
        error, event = Raw(503, native.error(503, reply.error)), native.error_event(reply.error)
        return _Written(whole, native.events, error, event, native.CONTENT_TYPE)
    signature = list(_signatures(body))[-1][1] if reply.thinking and dialect == "anthropic" else ""
    whole = wire_replies.whole(dialect, reply, serial=serial, signature=signature, usage=usage)
    if dialect == "anthropic":
        after_thinking = slice(bool(reply.thinking), bool(reply.thinking))
        whole["content"][after_thinking] = _pending_search_results(body)
    error = {"type": "error", "error": {"type": "overloaded_error", "message": reply.error}}
    events = partial(wire_replies.events, dialect)
    return _Written(whole, events, Raw(529, error), wire_replies.event(error))


def _send_reply(client, reply, is_stream, written):
    is_broken = reply.cut is not None or reply.stall
    if not is_stream:
        message = _http(written.error if reply.error else Raw(200, written.whole))
        missing = (
            len(message.partition(b"\r\n\r\n")[2]) // 2 if is_broken and not reply.error else 0
        )
        client.sendall(message[: len(message) - missing])
    else:
        events = written.events(written.whole)
        if is_broken or reply.error:
            events = events[: reply.cut or 0] + ([written.error_event] if reply.error else [])
        chunks = b"".join(b"%x\r\n%b\r\n" % (len(event), event) for event in events)
        head = b"HTTP/1.1 200 OK\r\ncontent-type: %b\r\ntransfer-encoding: chunked"
        end = b"" if is_broken and not reply.error else b"0\r\n\r\n"
        client.sendall(head % written.content_type.encode() + b"\r\n\r\n" + chunks + end)
    if reply.stall:
        client.recv(1)
    return not is_broken or bool(reply.error)


def _read_request(incoming):
    first = incoming.readline()
    headers = {}
    while line := incoming.readline().strip():
        name, _, value = line.decode("latin-1").partition(":")
        headers[name.lower()] = value.strip()
    length = int(headers.get("content-length", 0))
    raw = incoming.read(length)
    return (first.split()[1].decode(), headers, raw) if raw and len(raw) == length else None


def _http(raw):
    body = raw.body.encode() if isinstance(raw.body, str) else raw.body
    body = body if isinstance(body, bytes) else wire_replies.as_bytes(body)
    headers = {"content-type": "application/json", "content-length": len(body)}
    headers |= {name.lower(): value for name, value in raw.headers.items()}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {raw.status} Status\r\n{lines}\r\n".encode() + body


def _send(client, raw):
    client.sendall(_http(raw))
    return True
