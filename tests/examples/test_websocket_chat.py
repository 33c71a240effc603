import json
import runpy
import shutil
import socket
import threading
from pathlib import Path

import pytest

from support.command_line import environment
from support.fake_provider import Call, FakeProvider, transcript

uvicorn = pytest.importorskip("uvicorn")
websockets = pytest.importorskip("websockets")
connect = pytest.importorskip("websockets.sync.client").connect

EXAMPLE = Path(__file__).parents[2] / "examples/websocket_chat.py"
MARKUP = "<img src=x onerror=\"document.title='run'\"> <b>noon</b>"


@pytest.fixture
def provider():
    with FakeProvider([Call("current_time"), MARKUP]) as provider:
        yield provider


@pytest.fixture
def address(provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch:
        for name, value in environment(provider).items():
            patch.setenv(name, value)
        app = runpy.run_path(str(EXAMPLE))["app"]
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


def until_reply(client):
    heard = []
    while not heard or heard[-1][0] != "assistant":
        heard.append(tuple(json.loads(client.recv(timeout=60)).values()))
    return heard


def test_a_burst_is_one_turn_and_the_conversation_outlives_its_socket(provider, address):
    with connect(f"ws://{address}/chat/ada", proxy=None) as client:
        client.send("hello")
        client.send("what time is it?")
        heard = until_reply(client)
    assert transcript(provider.requests[0]) == [("user", "hello"), ("user", "what time is it?")]
    assert heard[0] == ("info", "Running current_time")
    assert "".join(text for type, text in heard if type == "text") == MARKUP
    with connect(f"ws://{address}/chat/ada", proxy=None) as client:
        assert [text for _, text in until_reply(client)] == ["hello", "what time is it?", MARKUP]


def test_the_page_of_another_site_is_refused(address):
    with pytest.raises(websockets.InvalidStatus, match="403"):
        connect(f"ws://{address}/chat/ada", origin="http://other.test", proxy=None)


def test_text_stays_text_in_the_page(address):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        page.goto(f"http://{address}/")
        page.get_by_label("Message").fill("<i>when?</i>")
        page.keyboard.press("Enter")
        page.get_by_text(MARKUP).wait_for()
        assert page.locator("main p").all_text_contents() == [
            "<i>when?</i>",
            "Running current_time",
            MARKUP,
        ]
        assert page.locator("main p *").count() == 0
