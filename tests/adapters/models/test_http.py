"""Models over real sockets."""

import asyncio
import gzip
import os
import socket
import subprocess
import sys
import threading
from urllib.parse import unquote, unquote_plus

import httpx
import pytest

from support import wire_replies
from support.fake_provider import ALL_DIALECTS, DIALECTS, Call, FakeProvider, Raw, Say
from turnfold.adapters.models import http
from turnfold.adapters.models.presets import model
from turnfold.core.values.config import ToolSpec
from turnfold.core.values.exchange import Delta, Request
from turnfold.core.values.messages import ToolResult, from_tool, said

HOSTED = ("anthropic", "openai", "openrouter", "groq", "mistral", "deepseek", "gemini", "google")
PROVIDERS = (
    *HOSTED,
    "openai-responses",
    "ollama",
    "llamacpp",
    "vllm",
    "vertex",
    "bedrock",
    "azure",
)
KEY = "sk-very-secret-0123456789"
HI = said("user", "Hi")

both_ways = pytest.mark.parametrize("stream", [False, True])


@pytest.fixture(autouse=True)
def no_provider_in_the_environment(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith(("_API_KEY", "_BASE_URL", "_PROXY")):
            monkeypatch.delenv(name)


def respond(model, messages=(HI,), *, stream=False, on_delta=lambda delta: None):
    return model.respond(
        Request(model.spec, "Help", (ToolSpec("add"),), messages, stream), on_delta
    )


def ask(*args, **options):
    return asyncio.run(respond(*args, **options))


@both_ways
@pytest.mark.parametrize("name", PROVIDERS)
def test_a_tool_round_trip(name, stream):
    deltas = []
    with FakeProvider([Say(calls=[Call("add", {"a": 1})], thinking="Hm"), "It is 1."]) as provider:
        options = {"stream": stream, "on_delta": deltas.append}
        reply = ask(provider.model(name), **options).unwrap().message
        [call] = reply.tool_calls
        history = [HI, reply, from_tool(ToolResult(call.id, "1"))]
        answer = ask(provider.model(name), history, **options).unwrap()
    assert (call.arguments, answer.message.text) == ({"a": 1}, "It is 1.")
    assert answer.usage.input_tokens == len(provider.bodies[1]) // 4
    assert deltas == ([Delta("reasoning", "Hm"), Delta("text", "It is 1.")] if stream else [])


@both_ways
@pytest.mark.parametrize("name", ALL_DIALECTS)
def test_each_failure_is_one_attempt(name, stream):
    script = [
        Say("Some text", cut=2),
        Say("Some text", cut=2, error="Overloaded"),
        Raw(429, {"error": {"message": "Slow down"}}, {"Retry-After": "30"}),
        Raw(307, "", {"location": "/elsewhere"}),
        Raw(200, "<html>Sign in</html>"),
    ]
    with FakeProvider(script, context_window=200) as provider:
        faults = [ask(provider.model(name), stream=stream).failure() for _ in script]
        faults.append(ask(provider.model(name), [said("user", "x" * 999)]).failure())
    assert [fault.nature for fault in faults] == [*["transient"] * 3, "fatal", "fatal", "overflow"]
    assert faults[2].retry_after_ms == 30_000
    assert "Sign in" in faults[4].problem.message
    assert len(provider.requests) == 6


@pytest.mark.parametrize("name", DIALECTS)
def test_a_body_is_read_for_what_it_is(name):
    body = wire_replies.whole(name, Say("Yes"), serial=1, signature="", usage=(1, 1))
    zipped = gzip.compress(b"".join(wire_replies.events(name, body)))
    script = [Raw(200, body), Raw(200, zipped, {"content-encoding": "gzip"})]
    deltas = []
    with FakeProvider(script) as provider:
        for stream in (True, False):
            reply = ask(provider.model(name), stream=stream, on_delta=deltas.append)
            assert reply.unwrap().message.text == "Yes"
    assert deltas == [Delta("text", "Yes")]


def test_a_finished_stream_that_stays_open_is_an_answer():
    with FakeProvider([Say("Yes", cut=99, stall=True)]) as provider:
        assert ask(provider.model(), stream=True).unwrap().message.text == "Yes"


def test_silence_times_out():
    with FakeProvider([Say("Yes", cut=2, stall=True)]) as provider:
        fault = ask(provider.model(timeout=0.1), stream=True).failure()
    assert fault.nature == "transient"


def test_a_reply_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 1000)
    with FakeProvider(["x" * 2000]) as provider:
        assert "larger than 1,000 bytes" in ask(provider.model()).failure().problem.message


def test_a_refused_connection_names_the_server_and_not_the_password():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        server = f"127.0.0.1:{unused.getsockname()[1]}"
        closed = model("ollama:m", base_url=f"http://me:{KEY}@{server}")
        fault = ask(closed).failure()
    assert fault.nature == "transient"
    assert f"http://{server}: connection refused" in fault.problem.message
    assert KEY not in repr((fault, closed, closed.spec))


def test_cancelling_closes_the_connection():
    async def main():
        started = asyncio.Event()
        call = respond(provider.model("openai"), stream=True, on_delta=lambda _: started.set())
        task = asyncio.create_task(call)
        await started.wait()
        task.cancel()
        await asyncio.to_thread(provider.wait_for, lambda: provider.hangups)
        assert task.cancelled()

    with FakeProvider([Say("Some text", cut=2, stall=True)]) as provider:
        asyncio.run(main())


def test_calls_run_at_once_share_connections_and_close_them_with_the_loop():
    async def main():
        for stream in (True, False):
            await asyncio.gather(*(respond(provider.model(), stream=stream) for _ in range(40)))

    def when_all_have_come(body):
        everyone.wait(30)
        return "Yes"

    everyone = threading.Barrier(40)
    with FakeProvider(when_all_have_come) as provider:
        asyncio.run(main())
        provider.wait_for(lambda: provider.hangups == provider.connections)
    assert len(provider.requests) == 80
    assert provider.connections < 80


def test_the_users_own_client_is_used_and_left_open():
    async def main():
        async with httpx.AsyncClient(headers={"x-team": "a"}) as client:
            assert (await respond(provider.model(client=client))).unwrap().message.text == "Yes"
            assert not client.is_closed

    with FakeProvider(["Yes"]) as provider:
        asyncio.run(main())
    assert provider.headers[0]["x-team"] == "a"


@pytest.mark.parametrize("name", HOSTED)
def test_a_missing_key_is_named_when_the_model_is_called(name, monkeypatch):
    monkeypatch.setenv(f"{name.upper()}_API_KEY", " \n")
    fault = ask(model(f"{name}:m")).failure()
    assert (fault.nature, fault.problem.kind) == ("fatal", "model_error")
    assert f"set {name.upper()}_API_KEY" in fault.problem.message


def test_a_preset_reads_only_its_own_variables(monkeypatch):
    with FakeProvider(lambda body: "Yes") as provider:
        for name, value in provider.environment().items():
            monkeypatch.setenv(name, value + "\n")
        for each in (model("anthropic:m"), model("openai:m")):
            ask(each).unwrap()
        ask(model("groq:m", base_url=provider.base_url("groq"))).unwrap()
        ask(model("ollama:m", base_url=provider.url)).unwrap()
    keys = [(each.get("x-api-key"), each.get("authorization")) for each in provider.headers]
    assert keys == [("fake-key", None), (None, "Bearer fake-key"), (None, None), (None, None)]
    assert "api.groq.com" in repr(model("groq:m"))


@pytest.mark.parametrize(
    "reply",
    [
        Raw(401, {"error": {"message": f"Bad key {KEY}."}}),
        Raw(500, "x " * 490 + KEY * 3),
        Raw(200, f'data: {{"error": "{KEY}"}}\n\n'),
        Raw(200, {"echo": KEY}),
    ],
)
def test_a_key_that_the_server_echoes_is_hidden(reply):
    with FakeProvider([reply, reply]) as provider:
        for options in ({"api_key": f" {KEY}\n"}, {"headers": {"X-Auth": f"Bearer {KEY}"}}):
            assert KEY[:8] not in repr(ask(provider.model(**options)).failure())


@pytest.mark.parametrize("written", [f"{KEY}%2Btail%3D", f"{KEY}+tail=", f"{KEY}%20tail"])
def test_a_key_in_the_query_is_hidden_however_the_server_decodes_it(written):
    echoes = [written, unquote(written), unquote_plus(written)]
    with FakeProvider([Raw(404, f"Cannot POST /?code={echo}") for echo in echoes]) as provider:
        keyed = provider.model("openai", base_url=f"{provider.base_url()}?v=1&code={written}")
        for _ in echoes:
            assert ask(keyed).failure().problem.message.endswith("code=[hidden]")


@pytest.mark.parametrize("key", [f"{KEY}\n{KEY}", f"{KEY}\u200b"])
def test_a_key_that_cannot_be_sent_is_not_quoted(key):
    with FakeProvider() as provider:
        message = ask(provider.model(api_key=key)).failure().problem.message
    assert "API key" in message and KEY not in message


@pytest.mark.parametrize(
    ("name", "options", "why"),
    [
        ("gpt-4o", {}, "unknown provider"),
        ("openai", {}, "name the model"),
        ("openai:m", {"base_url": "localhost:8080"}, "base URL"),
        ("openai:m", {"base_url": f"http://me:{KEY}/x@localhost"}, "base URL"),
        ("openai:m", {"headers": {"x-key": f"{KEY}\r\nx: y"}}, "one line"),
        ("openai:m", {"settings": {"messages": []}}, "cannot be a setting"),
        ("openai:m", {"timeout": 0}, "positive"),
        ("local", {"api_key": KEY}, "takes no"),
    ],
)
def test_a_mistake_raises_at_once(name, options, why):
    with pytest.raises(ValueError, match=why) as raised:
        model(name, **options)
    assert KEY not in str(raised.value)


def test_the_environments_proxy_is_used_except_for_this_machine(monkeypatch):
    with FakeProvider(["By proxy"]) as proxy, FakeProvider(["Direct"]) as provider:
        monkeypatch.setenv("http_proxy", proxy.url)
        far = model("openai:m", base_url="http://models.invalid/v1")
        assert ask(far).unwrap().message.text == "By proxy"
        assert ask(provider.model()).unwrap().message.text == "Direct"


PROGRAM = """
import asyncio, os, sys
from turnfold.adapters.models.presets import model
from turnfold.core import Request
from turnfold.core.values.messages import said
assert "httpx" not in sys.modules
claude = model("anthropic:m")

async def ask():
    request = Request(claude.spec, "", (), [said("user", "Hi")], True)
    (await claude.respond(request, lambda delta: None)).unwrap()

asyncio.run(ask())
with asyncio.Runner() as runner:
    runner.run(ask())
    if os.fork() == 0:
        asyncio.run(ask())
        os._exit(0)
    assert os.wait()[1] == 0
    runner.run(ask())
assert not {"botocore", "google.auth"} & sys.modules.keys()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_process_stays_light_and_quiet_across_loops_and_a_fork():
    with FakeProvider(lambda body: "Yes") as provider:
        command = [sys.executable, "-W", "error::ResourceWarning", "-c", PROGRAM]
        environment = os.environ | provider.environment()
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert (len(provider.requests), provider.connections) == (4, 3)


LEAVES_MID_STREAM = """
from turnfold import Agent, Conversation, Delta
stream = Conversation(Agent("openai:m")).stream_message("Hi")
print(next(item for item in stream if isinstance(item, Delta)).type)
"""


def test_a_process_that_exits_in_mid_stream_is_quiet():
    with FakeProvider([Say("Some text", cut=2, stall=True)]) as provider:
        command = [sys.executable, "-c", LEAVES_MID_STREAM]
        environment = os.environ | provider.environment()
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "text\n", "")
