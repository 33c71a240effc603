"""The official clients from npm, under node. `npm install` in this folder gets them."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from fastapi import FastAPI

from support.needs import missing
from support.web import SECRET, Shop, authenticate, serving
from turnfold.web import create_app

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
FAILED, DENIED = "The call failed.", "The call was denied."


@pytest.fixture(scope="module", params=["ag-ui", "ai6", "ai7"])
def seen(request, tmp_path_factory):
    """What the client showed after each scenario, against an app that is mounted in FastAPI."""
    if not (shutil.which("node") and (HERE / "node_modules").is_dir()):
        missing("node, or `npm install` in tests/shell/web, is missing")
    shop, host = Shop(), FastAPI()
    store = tmp_path_factory.mktemp("npm") / "web.db"
    host.post("/agent/gate")(lambda: shop.gate.set())
    host.mount(
        "/agent",
        create_app(shop.agent(), store=store, authenticate=authenticate, client_tools=True),
    )
    with serving(host) as url:
        command = ["node", HERE / "clients.mjs", request.param, f"{url}/agent"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=100)
        shop.gate.set()
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) | {"client": request.param, "refunds": shop.refunds}


def shown(scenario):
    assert scenario["errors"] == []
    return scenario["shown"]


def test_text(seen):
    odd = "<b>again</b>\r\n\ndata: [DONE]"
    assert shown(seen["text"]) == ["hello", "You said hello", odd, f"You said {odd}"]


def test_reasoning(seen):
    assert shown(seen["reasoning"]) == ["think", "You said think"]
    assert seen["reasoning"]["reasoning"] == ["Hmm."]


def test_tools(seen):
    stock = ["stock", {"item": "tea"}, '{"item":"tea","left":3}']
    assert shown(seen["tools"])[1:] == ["On it.", stock, ["explode", {}, FAILED], "Sorry."]
    assert seen["tools"]["posts"] == 1


def test_approvals(seen):
    assert shown(seen["approvals"])[1:] == [
        "On it.",
        ["refund", {"order": 1, "amount": 5}, DENIED],
        ["refund", {"order": 2, "amount": 5}, "refunded 5"],
        *("Result: refunded 5", "thanks", "You said thanks"),
    ]
    assert (seen["approvals"]["wasAsked"], seen["approvals"]["posts"]) == (2, 3)
    assert seen["refunds"] == [(2, 5.0), (4, 5.0), (9, 5.0), (5, 50.0), (6, 5.0)]


def test_an_approval_beside_a_call_that_goes_on_waiting(seen):
    calls = [["credit_check", {}, None], ["refund", {"order": 4, "amount": 5}, "refunded 5"]]
    assert sorted(shown(seen["besideAWait"])[2:]) == calls
    assert seen["besideAWait"]["posts"] == 2


def test_a_subagents_approval(seen):
    assert shown(seen["subagent"])[-2:] == [
        ["refund", {"order": 9, "amount": 5}, ""],
        "Result: Done",
    ]


def test_a_customer_is_not_asked_to_approve_and_can_still_write(seen):
    assert shown(seen["customer"])[2:] == [["refund", {"order": 3, "amount": 5}, None], "hello?"]
    assert seen["customer"]["wasAsked"] == 0


def test_a_clients_tool(seen):
    assert shown(seen["clientTool"])[2:] == [["locate", {}, "Oslo"], "Result: Oslo"]
    assert seen["clientTool"]["posts"] == 2


def test_an_error(seen):
    assert seen["error"]["errors"] == ["The reply could not be finished."]
    assert seen["error"]["shown"] == ["fail", "hello", "You said hello"]


def test_a_blocked_message_does_not_block_the_next(seen):
    [error] = seen["blocked"]["errors"]
    assert "that word is not allowed" in error
    assert seen["blocked"]["shown"][-2:] == ["hello", "You said hello"]


def test_an_edit_is_answered_in_place_of_its_open_turn(seen):
    assert shown(seen["edit"]) == [
        *("hello", "You said hello", 'call refund {"order":5,"amount":50}', "On it."),
        *(["refund", {"order": 5, "amount": 50}, "refunded 50"], "Result: refunded 50"),
    ]


def test_only_a_client_that_says_so_regenerates_a_finished_answer(seen):
    (_, first), (question, second) = seen["regenerate"]["first"], shown(seen["regenerate"])
    assert (question, first == second) == ("count", seen["client"] == "ag-ui")


def test_regenerating_after_a_failure_asks_the_model(seen):
    assert len(seen["regenerateAFailure"]["errors"]) == 1
    assert seen["regenerateAFailure"]["shown"] == ["fail once", "You said fail once"]


def test_photos_that_are_posted_again_refuse_no_later_message(seen):
    [error] = seen["tooLarge"]["errors"]
    assert "an attachment is over the limit" in error
    assert seen["tooLarge"]["shown"][-1] == shown(seen["manyPhotos"])[-1] == "You said hello"


def test_an_approver_who_types_is_asked_again(seen):
    assert seen["typedInstead"]["wasAsked"] == 1
    answers = ["Result: refunded 5"] + ["You said yes"] * (seen["client"] != "ag-ui")
    assert shown(seen["typedInstead"])[-len(answers) :] == answers


def test_the_text_of_a_failed_attempt_is_taken_back(seen):
    assert shown(seen["retry"]) == ["flaky", "You said flaky"]


def test_a_stop(seen):
    assert shown(seen["stop"]) == ["slow"]
    assert seen["stop"]["cancelled"]


def test_resuming_a_cut_stream(seen):
    assert shown(seen["cut"]) == ["slow", "One two three"]
    # The AI SDK resumes only the reply; its page loads the history.
    assert seen["cut"]["reloaded"] == ["slow", "One two three"][seen["client"] != "ag-ui" :]


def test_nothing_of_a_reviewers_reaches_an_owner(seen):
    assert SECRET not in json.dumps(seen)
