"""How a worker starts, stops and loses touch. None of it may cancel a user's turn."""

import asyncio
import signal
import sys

import pytest
from click.testing import CliRunner
from temporalio.client import Client

from support.agents import results
from support.polling import wait_until
from support.temporal import dead_address
from turnfold.cli import main
from turnfold.temporal import RemoteConversation


def refunding(fleet, *options):
    """A worker that has made a refund, and has yet to say so."""
    worker, chat = fleet.start(*options), fleet.chat("desk")
    fleet.hold("7")
    chat.submit("refund 7").unwrap()
    wait_until(lambda: fleet.held("7"))
    return worker, chat


def outcome(chat):
    state = wait_until(lambda: (state := chat.read().unwrap()).turns_ended and state)
    assert next(it for it in chat.events() if it.type == "turn_ended").problem is None
    return results(state.messages)[0].content


def test_a_stopping_worker_finishes_its_turn_and_leaves_the_next(fleet):
    worker, chat = refunding(fleet)
    chat.submit("next").unwrap()
    worker.send_signal(signal.SIGTERM)
    wait_until(lambda: "stopping" in fleet.output())
    fleet.release("7")
    assert worker.wait(60) == 0
    assert (outcome(chat), len(chat.read().unwrap().inbox)) == ("refunded 7", 1)
    fleet.start()
    wait_until(lambda: chat.read().unwrap().turns_ended == 2)


def test_a_turn_that_outlasts_the_grace_looks_like_a_crash(fleet):
    worker, chat = refunding(fleet, "--grace=0")
    worker.send_signal(signal.SIGINT)
    assert worker.wait(60) == 0
    assert chat.read().unwrap().turn is not None
    fleet.start()
    assert "the process that ran it stopped" in outcome(chat)
    assert fleet.ledger() == ["7"]
    assert "Traceback" not in fleet.output()


def test_a_turn_outlives_an_activity_that_temporal_has_given_up(fleet):
    _, chat = refunding(fleet)

    async def terminate():
        client = await Client.connect(fleet.options["temporal"])
        await client.get_workflow_handle(f"{fleet.options['task_queue']}/desk").terminate()

    asyncio.run(terminate())
    wait_until(lambda: "is finishing its turn" in fleet.output())
    fleet.release("7")
    assert outcome(chat) == "refunded 7"


def refusal(fleet, *options, **keywords):
    worker = fleet.start(*options, **keywords)
    assert worker.wait(60) in (1, 2)
    [line] = fleet.output().splitlines()
    assert "hunter2" not in line
    return line


def test_an_unreachable_database_is_one_line(fleet):
    with dead_address() as address:
        line = refusal(fleet, f"--store=postgresql://ann:hunter2@{address}/shop")
    assert line.startswith(f"error: cannot connect to the PostgreSQL store {address}/shop")


def test_an_unreachable_engine_is_one_line(fleet):
    with dead_address() as address:
        line = refusal(fleet, f"--temporal={address}")
    assert line.startswith(f"error: cannot use Temporal at {address}: Connection refused")


def test_an_unknown_namespace_is_one_line(fleet, monkeypatch):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "nowhere")
    assert "nowhere" in refusal(fleet)


@pytest.mark.parametrize(
    ("agent", "address", "cause"),
    [
        ("json", "127.0.0.1:1", "MODULE:NAME"),
        ("absent:agent", "127.0.0.1:1", "No module named 'absent'"),
        ("json:absent", "127.0.0.1:1", "no attribute 'absent'"),
        ("os:getcwd", "127.0.0.1:1", "neither an Agent nor"),
        ("os:getcwd", "ann:hunter2@127.0.0.1:1", "HOST:PORT"),
    ],
)
def test_a_bad_option_is_one_line(tmp_path, monkeypatch, agent, address, cause):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    options = [f"--agent={agent}", f"--temporal={address}", "--store=store.db"]
    done = CliRunner().invoke(main, ["worker", *options], catch_exceptions=False)
    [line] = done.stderr.splitlines()
    assert (done.exit_code != 0, cause in line, "hunter2" in line) == (True, True, False)


@pytest.mark.parametrize(
    "mistake",
    [{"store": None}, {"temporal": "localhost"}, {"task_queue": "a/b"}, {"timeout": 0}, {"id": ""}],
)
def test_a_mistake_in_a_clients_options_raises_at_once(tmp_path, mistake):
    with pytest.raises(ValueError):
        RemoteConversation(**{"store": tmp_path / "store.db", "temporal": "127.0.0.1:1"} | mistake)
