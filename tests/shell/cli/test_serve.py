"""`turnfold serve`: who gets in, where it listens, and which agent it serves."""

import socket
import stat
import subprocess
import sys

import httpx
import pytest
from starlette.responses import Response
from starlette.testclient import TestClient

from support.command_line import SHOP, turnfold
from support.fake_provider import Call, FakeProvider, transcript
from support.serve import Served
from support.web import User, last_call, texts
from turnfold.web.console import gate


def script(body):
    role, text = transcript(body)[-1]
    return Call("refund", {"order": 7}) if (role, text) == ("user", "refund") else "Done."


@pytest.fixture(scope="module")
def provider():
    with FakeProvider(script) as provider:
        yield provider


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "shop.py").write_text(SHOP)
    return folder


@pytest.fixture(scope="module")
def served(provider, folder):
    options = ["--tools", "shop.py", "--instructions", "Be brief.", "--allow-host", "Desk.test"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TURNFOLD_STORE", str(folder / "chat.db"))
        with Served(provider, folder, *options) as served:
            yield served


@pytest.fixture
def client(served):
    with httpx.Client(base_url=served.url, trust_env=False) as client:
        yield client


def test_it_serves_the_agent_that_its_options_describe(served, provider, folder):
    with User(served.url, served.token) as user:
        call = last_call(user.ask("a", "refund"))
        assert user.act("a", call["call_id"], "approve", arguments={"order": 8}).status_code == 202
        assert texts(user.settled("a", "idle")["items"]) == ["refund", "Done."]
    assert (folder / "ledger").read_text() == "8\n"
    assert transcript(provider.requests[0])[0] == ("system", "Be brief.")
    assert served.url.startswith("http://127.0.0.1:")
    assert served.token not in served.stderr


def test_its_store_is_its_own_and_its_key_is_private(served, folder):
    assert list(folder.rglob("serve.db"))
    assert not (folder / "chat.db").exists()
    assert stat.S_IMODE(next(folder.rglob("serve.key")).stat().st_mode) == 0o600


def test_the_token_is_traded_for_a_cookie(served, client):
    assert client.get("/").status_code == 401
    answer = client.get(served.address)
    assert (answer.status_code, answer.headers["location"]) == (303, "./")
    cookie = answer.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and served.token not in cookie
    assert client.get("/").status_code == client.get("/conversations").status_code == 200


@pytest.mark.parametrize("path", ["/", "/conversations", "/console/static/main.js", "/nothing"])
def test_nothing_is_served_without_the_token(served, client, path):
    for wrong in ("", "x", "é", served.token[:-1], f"1.{served.token}"):
        cookie = f"turnfold-{served.port}={wrong}".encode()
        answers = [
            client.get(path, params={"token": wrong}),
            client.get(path, headers={"authorization": f"Bearer {wrong}".strip().encode()}),
            client.get(path, headers={"cookie": cookie}),
        ]
        assert [it.status_code for it in answers] == [401] * 3
        assert "turnfold serve" in answers[0].json()["error"]["message"]


def test_a_sign_in_expires_and_cannot_be_extended(monkeypatch):
    door = gate.Gate(app=Response("in"), key=b"key", port=1, names={"testserver"})
    client = TestClient(door)
    assert client.get("/", params={"token": door.token}).text == "in"
    expiry, _, signature = client.cookies["turnfold-1"].partition(".")
    client.cookies.clear()
    monkeypatch.setattr(gate.time, "time", lambda: int(expiry) + 1)
    for claimed in (expiry, int(expiry) + 100):
        answer = client.get("/", headers={"cookie": f"turnfold-1={claimed}.{signature}"})
        assert answer.status_code == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:9000"}, 200),  # through a tunnel
        ({"host": "[::1]:9000"}, 200),
        ({"host": "desk.test", "origin": "https://desk.test"}, 200),
        ({"host": "other.test"}, 403),
        ({"host": "other.test", "origin": "http://other.test"}, 403),
        ({"host": "localhost.other.test"}, 403),
        ({"host": "127.0.0.1.other.test"}, 403),
        ({"host": "192.0.2.1"}, 403),
        ({"host": "["}, 403),
        ({"origin": "http://other.test"}, 403),
        ({"origin": "http://127.0.0.1:1"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_host_and_origin_are_checked_even_with_the_token(served, client, headers, status):
    client.headers.update(headers | {"authorization": f"Bearer {served.token}"})
    assert client.get("/conversations").status_code == status
    posted = client.post("/conversations/b/messages", json={"content": "hello"})
    assert posted.status_code == (202 if status == 200 else status)


def test_it_serves_an_agent_from_a_module_with_a_new_token(served, provider, tmp_path):
    (tmp_path / "desk.py").write_text(
        "from turnfold import Agent\n"
        "from turnfold.testing import ScriptedModel\n"
        "agent = Agent(ScriptedModel(['At your service.']))\n"
    )
    with (
        Served(provider, tmp_path, "--agent", "desk:agent", "--store", "desk.db") as other,
        User(other.url, other.token) as user,
    ):
        assert texts(user.ask("a", "hello")["items"]) == ["hello", "At your service."]
    assert other.token != served.token and len(other.token) >= 32
    assert (tmp_path / "desk.db").exists()


@pytest.fixture
def asked_to_listen(monkeypatch, shop):
    """Where the command would have listened. It never does."""
    addresses = []

    def refuse(address, **_):
        addresses.append(address)
        raise OSError(1, "not in a test")

    monkeypatch.setattr(socket, "create_server", refuse)
    return addresses


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "0", "192.0.2.1", "desk.test"])
def test_any_other_address_needs_a_flag(provider, asked_to_listen, host):
    refused = turnfold(provider, "serve", "--host", host)
    assert refused.exit_code == 2 and "--allow-remote" in refused.stderr
    assert asked_to_listen == []
    turnfold(provider, "serve", "--host", host, "--port", "1", "--allow-remote")
    assert asked_to_listen == [(host, 1)]


def test_a_port_that_is_taken(provider, served, shop):
    failed = turnfold(provider, "serve", "--port", str(served.port))
    assert failed.exit_code == 1 and "in use" in failed.stderr and "--port" in failed.stderr
    assert failed.stdout == ""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--agent", "desk:agent", "--tools", "shop.py"], "leave out --tools"),
        (["--agent", "missing:agent"], "cannot load missing:agent"),
        (["--model", "nobody:x"], "nobody"),
        (["--store", "shop.py"], "shop.py"),
    ],
)
def test_a_mistake_is_one_line_and_no_address(provider, shop, arguments, cause):
    failed = turnfold(provider, "serve", "--port", "0", *arguments)
    assert failed.exit_code and cause in failed.stderr and failed.stderr.count("\n") == 1
    assert failed.stdout == ""


@pytest.mark.slow
@pytest.mark.parametrize("missing", ["uvicorn", "starlette"])
def test_a_missing_extra_is_named(missing):
    program = f"import sys; sys.modules[{missing!r}] = None; from turnfold.cli import main; main()"
    failed = subprocess.run(
        [sys.executable, "-c", program, "serve"], capture_output=True, text=True
    )
    assert failed.returncode == 1
    assert failed.stderr.count("pip install 'turnfold[web]'") == failed.stderr.count("\n") == 1
