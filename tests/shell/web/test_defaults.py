"""What holds with no option set: beside another app, through an outage, and as logins change."""

import asyncio

import pytest
from starlette.testclient import TestClient

from support.polling import wait_until
from support.web import CALLERS, Shop, User, authenticate, last_call, parse_events, serving, texts
from turnfold import Agent, AsyncConversation, Conversation, LoopError, RemoteConversation
from turnfold.adapters import open_store
from turnfold.core import Fault, Problem
from turnfold.testing import ScriptedModel
from turnfold.web import create_app, service

ADA, ADMIN = ({"authorization": f"Bearer {name}"} for name in ("ada", "admin"))


def answering(text, **options):
    return Agent(ScriptedModel(lambda _: text), **options)


def chat(id, text):
    return {
        "id": id,
        "messages": [{"id": "m", "role": "user", "parts": [{"type": "text", "text": text}]}],
    }


def test_an_app_sees_only_its_own_agents_conversations(site, id):
    call_id = last_call(site.ada.ask(id, 'call refund {"order": 7}'))["call_id"]
    payroll = create_app(
        answering("Paid.", name="payroll"), store=site.store, authenticate=authenticate
    )
    with serving(payroll) as url, User(url, "admin") as admin, User(url, "ada") as ada:
        assert texts(ada.ask(f"{id}-pay", "refund")["items"]) == ["refund", "Paid."]
        for path in "/conversations", "/conversations?q=refund":
            assert [it["id"] for it in admin.get(path).json()["conversations"]] == [f"{id}-pay"]
        assert admin.get("/approvals").json()["approvals"] == []
        answers = [
            admin.get(f"/conversations/{id}"),
            admin.get(f"/conversations/{id}/stream"),
            admin.act(id, call_id, "approve"),
            ada.say(id, "hello"),
            ada.post("/ai-sdk", json=chat(id, "hello")),
            site.admin.get(f"/conversations/{id}-pay"),
        ]
    assert [it.status_code for it in answers] == [404] * 6
    assert site.shop.refunds == []


def test_a_function_names_the_agents_that_it_gives(tmp_path):
    agents = {name: answering(name, name=name) for name in ("sales", "help", "payroll")}
    store = tmp_path / "web.db"
    for name, agent in agents.items():
        with Conversation(agent, id=name, store=store) as each:
            each.send_message("hi").unwrap()

    def opener(id, store):
        return AsyncConversation(agents.get(id, agents["help"]), id=id, store=store)

    app = create_app(opener, names=["sales", "help"], store=store, authenticate=authenticate)
    with TestClient(app, headers=ADMIN) as admin:
        listed = admin.get("/conversations").json()["conversations"]
        assert {it["id"] for it in listed} == {"sales", "help"}
        assert admin.get("/conversations/payroll").status_code == 404
        assert admin.post("/conversations/payroll/pause", json={}).status_code == 404


def test_a_second_unnamed_agent_does_not_start(tmp_path):
    def app(instructions):
        agent = answering("ok", instructions=instructions)
        return create_app(agent, store=tmp_path / "web.db", authenticate=authenticate)

    with TestClient(app("Sell."), headers=ADA) as ada:
        ada.post("/ai-sdk", json=chat("c", "hi")).raise_for_status()
    with pytest.raises(LoopError, match="name="), TestClient(app("Pay salaries.")):
        pass


@pytest.mark.parametrize("retry_for", [3600, 0])
def test_a_chat_response_waits_through_an_outage(tmp_path, retry_for):
    down = Fault(Problem("model_error", "503"), "transient", retry_after_ms=1)
    replies = [down]
    agent = Agent(ScriptedModel(lambda _: replies[-1]), name="shop")
    app = create_app(agent, store=tmp_path / "db", authenticate=authenticate, retry_for=retry_for)
    with (
        serving(app) as url,
        User(url, "ada") as ada,
        ada.stream("POST", "/ai-sdk", json=chat("c", "hi")) as response,
    ):
        seen = ada.settled("c")
        if retry_for:
            assert (seen["status"], [it["for"] for it in seen["waits"]]) == ("waiting", ["retry"])
            replies.append("Back.")
            ada.post("/conversations/c/resume", json={}).raise_for_status()
        chunks = [data for _, _, data in parse_events(response.iter_lines())]
    told = "".join(it.get("delta", "") for it in chunks), chunks[-1]["type"]
    assert told == (("Back.", "finish") if retry_for else ("", "error"))


@pytest.mark.parametrize("now", [None, "rival", "ada"])
def test_a_stream_ends_once_its_reader_has_lost_their_rights(site, id, monkeypatch, now):
    site.ada.ask(id, "hello")
    monkeypatch.setattr(service, "TRUSTED_SECONDS", 0)
    with site.manager.events(f"/conversations/{id}/stream") as events:
        site.ada.ask(id, "still allowed")
        next(data for _, _, data in events if data.get("status") == "idle" and not data["reset"])
        monkeypatch.setitem(CALLERS, "manager", CALLERS.get(now))
        site.ada.ask(id, "private")
        assert "private" not in repr(list(events))


def test_a_page_cannot_act_under_another_users_login(site, id):
    def say(drawn_for):
        headers = {"turnfold-caller": drawn_for}
        return site.bob.post(
            f"/conversations/{id}/messages", json={"content": "hi"}, headers=headers
        )

    assert [say("ada").status_code, say("%62ob").status_code] == [401, 202]


def test_what_guards_keep_out_reaches_no_title_or_stream(site, id):
    with RemoteConversation(id=id, store=site.store, user_id="ada", agent="shop") as remote:
        remote.pause().unwrap()
        remote.submit("a forbidden word").unwrap()
        with site.manager.events(f"/conversations/{id}/stream?events=true") as events:
            remote.submit("card 4242").unwrap()
            shown = [site.manager.get(it).text for it in ("/conversations", f"/conversations/{id}")]
            site.manager.post(f"/conversations/{id}/resume", json={})
            for _, _, data in events:
                shown.append(repr(data))
                if data.get("status") == "idle":
                    break
    listed = site.ada.get("/conversations").json()["conversations"]
    assert [it["title"] for it in listed if it["id"] == id] == ["card [card]"]
    assert [it for it in shown if "forbidden" in it or "card 4242" in it] == []


def test_redacted_text_leaves_an_open_stream_and_every_cache(site, id):
    site.ada.ask(id, "my pin is 9876x")
    store = open_store(site.store)
    with site.ada.events(f"/conversations/{id}/stream") as events:
        next(events)
        asyncio.run(store.redact(id, lambda text: text.replace("9876x", "***")))
        update = next(data for name, _, data in events if name == "update")
    store.close()
    assert (update["reset"], texts(update["items"])) == (
        True,
        ["my pin is ***", "You said my pin is ***"],
    )
    assert (
        "9876x"
        not in site.ada.get(f"/conversations/{id}").text + site.ada.get("/conversations").text
    )


def test_health_needs_no_caller_and_tells_no_cause(site, tmp_path):
    assert site.stranger.get("/health").json() == {"status": "ok"}
    (folder := tmp_path / "hidden-name.db").mkdir()
    app = create_app(Shop().agent(), store=folder, authenticate=authenticate)
    answer = TestClient(app).get("/health")
    assert (answer.status_code, answer.json()) == (503, {"status": "unavailable"})


def test_an_app_whose_worker_has_died_is_unhealthy():
    class Fatal(BaseException):
        """Which no worker outlasts."""

    async def die(*_, **__):
        raise Fatal

    store = open_store(None)
    with TestClient(create_app(Shop().agent(), store=store, authenticate=authenticate)) as client:
        assert client.get("/health").status_code == 200
        store.find_work = die
        wait_until(lambda: client.get("/health").status_code == 503)


def test_a_stream_ends_when_its_conversation_is_deleted(site, id):
    site.ada.ask(id, "hello")
    store = open_store(site.store)
    with site.ada.events(f"/conversations/{id}/stream") as events:
        next(events)
        asyncio.run(store.delete(id))
        assert [name for name, _, _ in events] == ["delta"]
    store.close()
