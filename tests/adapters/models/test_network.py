"""Company networks, other libraries, and servers that never finish."""

import asyncio
import contextlib
import gzip
import json
import logging
import os
import socket
import ssl
import sys
import time
import tracemalloc
import zlib
from urllib.parse import quote, quote_plus

import httpx
import pytest
import respx
import trustme

from support.fake_provider import FakeProvider, Raw
from support.raw_server import RawServer
from turnfold import Agent, Conversation, model
from turnfold.adapters.models import connections, http
from turnfold.adapters.models.connections import proxy_for
from turnfold.core import Message, Request, Text

ANSWER = {
    "choices": [{"message": {"role": "assistant", "content": "Yes"}, "finish_reason": "stop"}]
}
BODY = json.dumps(ANSWER).encode()
STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n"


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_API_KEY", "_BASE_URL")) or "SSL_CERT" in name:
            monkeypatch.delenv(name)
    connections._tls.cache_clear()
    yield
    connections._tls.cache_clear()


def respond(asked):
    request = Request(asked.spec, "", (), [Message("user", (Text("Hi"),))])
    return asked.respond(request, lambda delta: None)


def ask(url, **options):
    return asyncio.run(respond(model("openai:m", base_url=url, **{"api_key": "key"} | options)))


def serve_one(peer):
    peer.request()
    peer.send(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(BODY), BODY))


@pytest.mark.parametrize("using", ["httpcore", "httpx"])
def test_respx_mocks_a_call_with_no_client(using):
    with FakeProvider() as provider, respx.mock(using=using) as router:
        router.post(f"{provider.base_url()}/chat/completions").respond(json=ANSWER)
        with Conversation(Agent(provider.model("openai"))) as chat:
            assert chat.send_message("Hi").unwrap().content == "Yes"
    assert provider.connections == 0


def test_an_httpx2_client_is_used_and_its_errors_are_faults():
    async def main(url):
        async with httpx2.AsyncClient(headers={"x-team": "a"}) as client:
            return await respond(model("openai:m", base_url=url, client=client))

    httpx2 = pytest.importorskip("httpx2")
    with FakeProvider(["Yes"]) as provider, socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert asyncio.run(main(provider.base_url())).unwrap().message.text == "Yes"
        fault = asyncio.run(main(f"http://127.0.0.1:{unused.getsockname()[1]}")).failure()
    assert provider.headers[0]["x-team"] == "a"
    assert (fault.nature, "connection refused" in fault.problem.message) == ("transient", True)


def test_a_blocking_client_is_refused_by_its_full_name():
    with httpx.Client() as client, pytest.raises(TypeError, match=r"not httpx\.Client"):
        model("openai:m", client=client)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep their store elsewhere")
def test_an_authority_in_the_systems_store_is_trusted(monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    monkeypatch.setattr(
        ssl.SSLContext, "set_default_verify_paths", lambda self: authority.configure_trust(self)
    )
    with RawServer(serve_one, tls=context) as server:
        assert ask(server.url).unwrap().message.text == "Yes"


@pytest.mark.parametrize(
    ("entry", "covered", "other"),
    [
        ("10.0.0.0/8", "10.1.2.3:8000", "11.1.2.3"),
        ("fd00::/8", "[fd12::1]", "[fe12::1]"),
        ("[fd12::1]", "[fd12:0::1]", "10.0.0.1"),
        ("*.corp", "llm.eu.corp", "llmcorp"),
        (".corp", "LLM.corp.", "corp.test"),
        ("corp", "llm.corp", "megacorp"),
        ("10.1.*", "10.1.2.3", "10.11.2.3"),
        ("*.corp:443", "llm.corp", "llm.corp:8443"),
        ("https://llm.corp", "llm.corp", "db.corp"),
    ],
)
def test_no_proxy(monkeypatch, entry, covered, other):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", f"a.test, bad:port,{entry} ,")
    assert proxy_for(f"https://{covered}") is None
    assert proxy_for(f"https://{other}") == "http://proxy.test:3128"


@pytest.mark.parametrize(
    "keep_alive",
    [
        b": processing\n\n",
        b"\n",
        b'event: ping\ndata: {"type": "ping"}\n\n',
        b'data: {"choices": [{"delta": {"role": "assistant", "content": ""}}]}\n\n',
    ],
)
def test_keep_alives_do_not_put_off_the_timeout(keep_alive):
    def serve(peer):
        peer.request()
        peer.send(STREAM_HEAD)
        while True:
            peer.send(keep_alive)
            time.sleep(0.01)

    with RawServer(serve) as server:
        fault = ask(server.url, timeout=0.1).failure()
    assert (fault.nature, "timed out" in fault.problem.message) == ("transient", True)


def test_a_reply_that_keeps_coming_may_outlast_the_timeout():
    def serve(peer):
        peer.request()
        peer.send(STREAM_HEAD)
        for _ in range(20):
            peer.send(b'data: {"choices": [{"delta": {"content": "a"}}]}\n\n')
            time.sleep(0.05)
        peer.send(b'data: {"choices": [{"finish_reason": "stop"}]}\n\ndata: [DONE]\n\n')

    with RawServer(serve) as server:
        assert ask(server.url, timeout=0.5).unwrap().message.text == "a" * 20


@pytest.mark.skipif(sys.platform != "linux", reason="reads the open sockets from /proc")
@pytest.mark.parametrize("by_proxy", [False, True])
def test_a_connection_sends_probes_while_it_is_silent(monkeypatch, by_proxy):
    def serve(peer):
        peer.request()
        for number in map(int, os.listdir("/proc/self/fd")):
            with (
                contextlib.suppress(OSError),
                socket.fromfd(number, socket.AF_INET, socket.SOCK_STREAM) as each,
            ):
                if each.getsockname() == peer.socket.getpeername():
                    probes.append(each.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))
        peer.send(b"HTTP/1.1 200 OK\r\n\r\n" + BODY)

    probes = []
    with RawServer(serve) as server:
        monkeypatch.setenv("http_proxy", server.url)
        ask("http://models.invalid" if by_proxy else server.url).unwrap()
    assert set(probes) == {1}


@pytest.mark.parametrize("status", [200, 500])
def test_a_small_body_that_inflates_to_a_huge_one_is_never_held(monkeypatch, status):
    monkeypatch.setattr(http, "MAX_REPLY_BYTES", 1_000_000)
    bomb = gzip.compress(gzip.compress(b"{" * 50_000_000, 1))
    with FakeProvider(["Warm", Raw(status, bomb, {"content-encoding": "gzip, gzip"})]) as provider:
        ask(provider.base_url()).unwrap()
        tracemalloc.start()
        fault = ask(provider.base_url()).failure()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 15_000_000
    assert ("larger than" if status == 200 else "HTTP 500") in fault.problem.message


@pytest.mark.parametrize(
    ("encoding", "body", "outcome"),
    [
        ("deflate", zlib.compress(BODY), "Yes"),
        ("deflate", zlib.compress(BODY, wbits=-15), "Yes"),
        ("deflate, GZIP", gzip.compress(zlib.compress(BODY + b" " * 200_000)), "Yes"),
        ("utf-8", BODY, "Yes"),
        ("gzip", b"\x1f" + BODY, "the connection to"),
        ("br", BODY, "content-encoding"),
        ("gzip," * 500, BODY, "content-encoding"),
    ],
    ids=["zlib", "bare", "two", "none", "damaged", "unasked", "too many"],
)
def test_content_encodings(encoding, body, outcome):
    with FakeProvider([Raw(200, body, {"content-encoding": encoding})]) as provider:
        result = ask(provider.base_url())
    said = result.map(lambda reply: reply.message.text).value_or(None)
    assert outcome in (said or result.failure().problem.message)


KEY = "AbC0/deF1+ghI2/jkL3=="


@pytest.mark.parametrize(
    "echo",
    [
        quote(KEY, safe=""),
        quote(KEY),
        quote(quote_plus(KEY)),
        KEY.replace("/", "%2f"),
        KEY.replace("/", "\\/").replace("+", "\\u002B"),
        KEY.replace("/", "&#x2F;").replace("=", "&#61;"),
    ],
)
def test_a_key_is_hidden_however_it_is_escaped(echo):
    replies = [Raw(401, f"Bad key {echo}."), Raw(401, "x " * 490 + echo * 2)]
    with FakeProvider(replies) as provider:
        whole, cut = (ask(provider.base_url(), api_key=KEY).failure() for _ in replies)
    assert whole.problem.message.endswith("Bad key [hidden].")
    assert KEY[:4] not in cut.problem.message


def test_a_key_in_the_query_is_not_in_httpxs_log(caplog):
    with FakeProvider(["Yes"]) as provider, caplog.at_level(logging.INFO):
        ask(f"{provider.base_url()}?code={quote(KEY, safe='')}").unwrap()
    assert "code=[hidden]" in caplog.text and KEY[:4] not in caplog.text
