"""Beneath the wire formats: TLS, proxies, reuse, and the odd things that servers do."""

import asyncio
import base64
import itertools
import json
import os
import select
import socket
import ssl
import struct
import threading
import time

import pytest
import trustme

from support.raw_server import RawServer
from turnfold import model
from turnfold.adapters.models import connections
from turnfold.core import Message, Request, Text

AUTHORITY = trustme.CA()
ANSWER = {"message": {"role": "assistant", "content": "Yes"}, "finish_reason": "stop"}
BODY = json.dumps({"choices": [ANSWER]}).encode()
OK = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(BODY), BODY)
LARGE = "x" * 20_000_000  # far more than a socket's buffers hold


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    AUTHORITY.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    connections._tls.cache_clear()
    yield
    connections._tls.cache_clear()


def certified(name="127.0.0.1", authority=AUTHORITY):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(context)
    return context


@pytest.fixture(params=["http", "https"])
def tls(request):
    return certified() if request.param == "https" else None


@pytest.fixture(params=["asyncio", "uvloop"])
def runner(request):
    """Web servers often run on uvloop, which has sockets of its own."""
    with asyncio.Runner(loop_factory=pytest.importorskip(request.param).new_event_loop) as runner:
        yield runner


@pytest.fixture
def ask(runner):
    return lambda *args, **options: runner.run(respond(*args, **options))


def respond(url, text="Hi", **options):
    asked = model("openai:m", base_url=url, api_key="key", **{"timeout": 30} | options)
    request = Request(asked.spec, "", (), [Message("user", (Text(text),))])
    return asked.respond(request, lambda delta: None)


def answer(result):
    return result.unwrap().message.text


def always(reply):
    def serve(peer):
        while peer.request():
            peer.send(reply)

    return serve


def once(reply):
    return lambda peer: (peer.request(), peer.send(reply))


def test_one_connection_serves_calls_large_and_small_and_closes_with_the_loop(ask, runner, tls):
    with RawServer(always(OK), tls=tls) as server:
        answers = [answer(ask(server.url, text)) for text in ("a", LARGE, "b")]
        runner.close()
        assert server.closed.acquire(timeout=30)
    assert (answers, server.connections) == (["Yes"] * 3, 1)


def test_the_servers_name_is_looked_up_sent_and_checked(ask):
    context, names = certified("localhost"), []
    context.sni_callback = lambda connection, name, context: names.append(name)
    with RawServer(always(OK), tls=context) as server:
        assert answer(ask(f"https://localhost:{server.port}")) == "Yes"
    assert names == ["localhost"]


@pytest.mark.parametrize("certificate", [("other.test", AUTHORITY), ("127.0.0.1", trustme.CA())])
def test_a_wrong_certificate_is_fatal_and_nothing_is_sent(ask, certificate):
    heard = []
    with RawServer(lambda peer: heard.append(peer.head()), tls=certified(*certificate)) as server:
        fault = ask(server.url).failure()
        assert server.closed.acquire(timeout=30)
    assert (fault.nature, any(heard)) == ("fatal", False)
    assert "CERTIFICATE_VERIFY_FAILED" in fault.problem.message


@pytest.mark.parametrize("content", [None, "not a certificate"])
def test_a_bad_file_of_certificates_is_named(ask, monkeypatch, tmp_path, content):
    if content:
        (tmp_path / "bad.pem").write_text(content)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "bad.pem"))
    with RawServer(always(OK), tls=certified()) as server:
        fault = ask(server.url).failure()
    assert (fault.nature, "SSL_CERT_FILE" in fault.problem.message) == ("fatal", True)


def test_a_server_on_ipv6(ask):
    try:
        server = RawServer(always(OK), host="::1")
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    with server:
        assert answer(ask(server.url)) == "Yes"


@pytest.mark.parametrize(("listens", "outcome"), [(True, "Yes"), (False, "connection refused")])
def test_each_address_of_a_name_is_tried(ask, runner, monkeypatch, listens, outcome):
    async def two_addresses(loop, name, *args, **options):
        hosts = ("127.0.0.2", "127.0.0.1") if name == "localhost" else (name,)
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (host, port)) for host in hosts]

    with RawServer(always(OK)) as server, socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = server.port if listens else unused.getsockname()[1]
        monkeypatch.setattr(type(runner.get_loop()), "getaddrinfo", two_addresses)
        result = ask(f"http://localhost:{port}")
    assert (answer(result) if listens else result.failure().problem.message).endswith(outcome)


@pytest.mark.parametrize("farewell", [b"", b"HTTP/1.1 408 Timeout\r\ncontent-length: 0\r\n\r\n"])
def test_a_connection_that_the_server_has_dropped_is_not_used_again(ask, tls, farewell):
    idle = threading.Semaphore(0)

    def serve(peer):
        once(OK)(peer)
        idle.acquire(timeout=30)
        peer.send(farewell)

    with RawServer(serve, tls=tls) as server:
        for _ in range(2):  # the loop is not running when the server hangs up
            assert answer(ask(server.url)) == "Yes"
            idle.release()
            assert server.closed.acquire(timeout=30)


def test_a_connection_that_has_long_been_idle_is_not_trusted(ask, monkeypatch):
    monkeypatch.setattr(connections, "_IDLE_SECONDS", 0.01)
    with RawServer(always(OK)) as server:
        for _ in range(2):
            assert answer(ask(server.url)) == "Yes"
            time.sleep(0.02)
    assert server.connections == 2


def test_idle_connections_to_one_server_are_closed_by_calls_to_another(ask, monkeypatch):
    monkeypatch.setattr(connections, "_IDLE_SECONDS", 0.01)
    with RawServer(always(OK)) as first, RawServer(always(OK)) as second:
        for server in (first, second):
            assert answer(ask(server.url)) == "Yes"
            time.sleep(0.02)
        assert first.closed.acquire(timeout=5)


@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\n\r\n" + OK,
        b"HTTP/1.0 200 OK\r\n\r\n" + BODY,
        OK.replace(b"OK", b"OK\r\nconnection: close"),
        OK.replace(b"OK", b"OK\r\nset-cookie: " + b"x" * 90_000),
        OK + b"left over",
    ],
    ids=["interim", "ended by closing", "close", "long header", "trailing bytes"],
)
def test_an_unusual_reply_is_read_and_does_not_harm_the_next(ask, tls, reply):
    with RawServer(once(reply), tls=tls) as server:
        for _ in range(2):
            assert answer(ask(server.url)) == "Yes"
            assert server.closed.acquire(timeout=30)


def test_a_cookie_from_one_call_does_not_go_with_the_next(ask):
    requests = []

    def serve(peer):
        for request in iter(peer.request, b""):
            requests.append(request)
            peer.send(OK.replace(b"OK", b"OK\r\nset-cookie: user=alice"))

    with RawServer(serve) as server:
        assert [answer(ask(server.url)) for _ in range(2)] == ["Yes", "Yes"]
    assert len(requests) == 2 and b"alice" not in requests[1]


def reset(peer):
    once(OK[:-5])(peer)
    peer.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


@pytest.mark.parametrize(
    ("serve", "why"),
    [
        (once(b""), "without sending a response"),
        (once(b"SSH-2.0\r\n\r\n"), "status line"),
        (once(OK[:-5]), "complete message body"),
        (once(b"HTTP/1.1 200 OK\r\nx: " + b"x" * 1_000_000), "too long"),
        (reset, "the connection to"),
        (lambda peer: None, "127.0.0.1"),
    ],
    ids=["nothing", "not HTTP", "cut short", "endless header", "reset", "closed at once"],
)
def test_a_broken_reply_may_be_tried_again(ask, tls, serve, why):
    with RawServer(serve, tls=tls) as server:
        fault = ask(server.url).failure()
    assert (fault.nature, why in fault.problem.message) == ("transient", True), fault


def refuse_at_once(peer, header=b""):
    """As nginx does, it answers the head of a request and then throws the body away."""
    peer.head()
    peer.send(b"HTTP/1.1 413 Too Large\r\n%bcontent-length: 0\r\n\r\n" % header)
    peer.discard(len(LARGE))


def test_a_refusal_that_comes_before_the_request_is_all_sent_is_read(ask, tls):
    with RawServer(lambda peer: refuse_at_once(peer, b"connection: close\r\n"), tls=tls) as server:
        fault = ask(server.url, LARGE).failure()
    assert fault.nature == "overflow"


def test_a_call_does_not_queue_behind_a_refused_request_that_was_never_all_read(ask, tls):
    def serve(peer):
        if server.connections > 1:
            return once(OK)(peer)
        refuse_at_once(peer)
        return done.wait(30)

    done = threading.Event()
    with RawServer(serve, tls=tls) as server:
        results = [ask(server.url, text, timeout=5) for text in (LARGE, "Hi")]
        done.set()
    assert (results[0].failure().nature, answer(results[1])) == ("overflow", "Yes")


@pytest.mark.slow
def test_a_reply_that_came_while_the_loop_was_blocked_is_no_timeout(ask, runner, tls):
    def block_the_loop():
        is_blocked.set()
        time.sleep(0.7)

    def serve(peer):
        peer.request()
        loop.call_soon_threadsafe(block_the_loop)
        is_blocked.wait(30)
        peer.send(OK)

    loop, is_blocked = runner.get_loop(), threading.Event()
    with RawServer(serve, tls=tls) as server:
        assert answer(ask(server.url, timeout=0.5)) == "Yes"


def test_a_cancel_at_any_point_leaves_no_socket_open_and_logs_nothing(runner, tls, caplog):
    def serve(peer):
        while request := peer.request():
            heard.append(request)

    async def main():
        for turns in itertools.takewhile(lambda _: len(heard) < 3, itertools.count()):
            task = asyncio.create_task(respond(server.url))
            for _ in range(turns):
                time.sleep(0.0001)  # for the server's threads
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled()
        await asyncio.sleep(0.1)  # for the last to be accepted
        for _ in range(server.connections):
            assert await asyncio.to_thread(server.closed.acquire, timeout=30)

    heard = []
    with RawServer(serve, tls=tls) as server:
        runner.run(main())
    assert not caplog.records


@pytest.mark.parametrize(("scheme", "why"), [("http", "timed out"), ("https", "could not connect")])
def test_a_server_that_never_reads_or_speaks_times_out(ask, scheme, why):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        fault = ask(f"{scheme}://127.0.0.1:{deaf.getsockname()[1]}", LARGE, timeout=0.2).failure()
    assert (fault.nature, why in fault.problem.message) == ("transient", True), fault


def test_https_goes_through_a_proxys_tunnel(ask, monkeypatch):
    def tunnel(peer):
        heads.append(peer.head())
        peer.send(b"HTTP/1.1 200 Connected\r\n\r\n")
        with socket.create_connection(("127.0.0.1", server.port)) as far:
            other = {far: peer.socket, peer.socket: far}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65_536):
                other[ready].sendall(data)

    heads = []
    with RawServer(always(OK), tls=certified("models.invalid")) as server, RawServer(tunnel) as via:
        monkeypatch.setenv("https_proxy", f"me:secret@127.0.0.1:{via.port}")
        assert answer(ask("https://models.invalid/v1")) == "Yes"
    assert heads[0].startswith(b"CONNECT models.invalid:443 ")
    assert base64.b64encode(b"me:secret") in heads[0]
