"""Server processes that share a store, and that stop or die."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support.polling import wait_until
from support.web import Page, User, last_call, texts

SERVER = """
import socket, sys, uvicorn
from support.web import Shop, authenticate
from turnfold.web import create_app

store, descriptor, *options = sys.argv[1:]
shop = Shop()
if "quick" in options:
    shop.gate.set()
app = create_app(shop.agent(), store=store, authenticate=authenticate, worker="idle" not in options)
uvicorn.Server(uvicorn.Config(app, log_config=None)).run([socket.socket(fileno=int(descriptor))])
"""


@pytest.fixture
def server(store_location):
    """Starts one, and gives its process and a client for Bob."""
    with contextlib.ExitStack() as stack:

        def start(*options):
            with socket.create_server(("127.0.0.1", 0)) as listener:
                descriptor, port = listener.fileno(), listener.getsockname()[1]
                process = subprocess.Popen(
                    [sys.executable, "-c", SERVER, store_location, str(descriptor), *options],
                    pass_fds=[descriptor],
                    env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
                )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process, stack.enter_context(User(f"http://127.0.0.1:{port}", "bob"))

        yield start


@pytest.mark.slow
def test_two_servers_serve_one_conversation_and_outlive_each_other(server, id):
    (driving, there), (serving, here) = server(), server("idle")
    here.say(id, 'call refund {"order": 7}', key="k")
    there.say(id, 'call refund {"order": 7}', key="k")
    call_id = last_call(there.settled(id, "awaiting_approval"))["call_id"]
    assert [it.act(id, call_id, "approve").status_code for it in (here, there)] == [202, 202]
    here.say(id, "slow")

    page = Page()
    with here.events(f"/conversations/{id}/stream") as events:
        page.follow(events, lambda page: page.draft == "One two")
        driving.kill()
        _, successor = server("quick")
        page.follow(events, lambda page: page.status == "idle")
        assert page.texts[1:] == ["On it.", "Result: refunded 5", "slow", "One two three"]
        assert (page.draft, page.texts) == ("", texts(successor.settled(id)["items"]))

        serving.terminate()  # an open stream must not hold it up
        wait_until(lambda: serving.poll() is not None, seconds=15)
