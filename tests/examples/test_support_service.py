import json
import runpy
from datetime import timedelta
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from support.polling import wait_until
from support.web import texts
from turnfold.adapters.models import presets
from turnfold.testing import ScriptedModel, call

EXAMPLE = Path(__file__).parents[2] / "examples/support_service.py"


def script(request):
    last = request.messages[-1]
    if last.tool_result:
        return "A manager will look at it."
    if last.source:
        return "It is paid." if "result: paid" in last.text else "Is it settled?"
    return call("refund", order=7, amount=12.5)


@pytest.fixture
def service(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"SECRET": "key", "PASSWORD": "word", "FOLLOW_UP": "1"}.items():
        monkeypatch.setenv(f"SUPPORT_{name}", value)
    monkeypatch.setattr(presets, "model", lambda name: ScriptedModel(script))
    with TestClient(runpy.run_path(EXAMPLE)["app"]) as client:
        yield client


def test_a_refund_from_request_to_follow_up(service):
    def login(user):
        token = service.post("/login", json={"user": user, "password": "word"}).json()["token"]
        return {"authorization": f"Bearer {token}"}

    def inbox(headers):
        return service.get("/support/approvals", headers=headers).json()["approvals"]

    assert service.post("/login", json={"user": "ada@acme", "password": "é"}).status_code == 401
    forged = {"authorization": "Bearer boss@acme 00"}
    assert service.get("/support/approvals", headers=forged).status_code == 401
    ada, boss, rival = map(login, ("ada@acme", "boss@acme", "boss@globex"))
    chat = "/support/conversations/c1"
    service.post(f"{chat}/messages", json={"content": "Refund order 7"}, headers=ada)
    [asked] = wait_until(lambda: inbox(boss))
    assert inbox(rival) == []
    approve = f"{chat}/calls/{asked['call_id']}/approve"
    answers = [service.post(approve, json={}, headers=it) for it in (ada, rival, boss)]
    assert [answer.status_code for answer in answers] == [403, 404, 202]

    bank = Path("bank.jsonl")
    order = json.loads(wait_until(lambda: bank.exists() and bank.read_text()))
    token = ada["authorization"].removeprefix("Bearer ")

    def webhook(reply_to):
        body = {"reply_to": reply_to, "outcome": "paid"}
        return service.post("/webhooks/bank", json=body).status_code

    assert (webhook(token), webhook(order["reply_to"])) == (401, 204)
    settings = service.app.routes[-1].endpoint.__globals__
    settings["FOLLOW_UP"] += timedelta(minutes=1)  # as if the bank tried again a minute later
    assert webhook(order["reply_to"]) == 204

    def said():
        return texts(service.get(chat, headers=ada).json()["items"])

    wait_until(lambda: len(said()) == 4)
    assert said()[1:] == ["A manager will look at it.", "It is paid.", "Is it settled?"]
    assert json.loads(bank.read_text()) == order | {"order": 7, "amount": 12.5}
