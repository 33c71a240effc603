"""The web app in front of Temporal's workers."""

from support.polling import wait_until
from support.temporal import dead_address
from support.web import User, authenticate, serving
from turnfold import Agent
from turnfold.testing import ScriptedModel
from turnfold.web import create_app


def app_of(options):
    agent = Agent(ScriptedModel([]), name="office")
    return create_app(agent, authenticate=authenticate, worker=False, **options)


def test_a_message_and_an_approval_reach_a_worker(fleet):
    fleet.start()
    with serving(app_of(fleet.options)) as url, User(url, "bob") as bob:
        assert bob.say("c1", "guarded 7").status_code == 202
        (asked,) = wait_until(lambda: bob.get("/approvals").json()["approvals"], 90)
        bob.post(f"/conversations/c1/calls/{asked['call_id']}/approve", json={}).raise_for_status()
        assert wait_until(fleet.ledger, 90) == ["7"]


def test_a_message_is_refused_and_not_stored_while_temporal_is_away(tmp_path):
    with dead_address() as address:
        app = app_of({"store": tmp_path / "store.db", "temporal": address})
        with serving(app) as url, User(url, "bob") as bob:
            assert bob.say("c1", "hello").status_code == 503
            assert bob.get("/conversations/c1").json()["queued"] == []
