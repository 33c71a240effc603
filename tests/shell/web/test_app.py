"""The app's options and its worker."""

import pytest
from fastapi import FastAPI
from starlette.testclient import TestClient

from support.web import Shop, User, authenticate, serving, texts
from turnfold import (
    Agent,
    AsyncConversation,
    Conversation,
    ExecutionContext,
    Guard,
    Replace,
    workspace_tools,
)
from turnfold.adapters import LocalExecutor, open_store
from turnfold.testing import ScriptedModel
from turnfold.web import Caller, create_app

ADA = {"authorization": "Bearer ada"}


def test_a_function_gives_each_conversation_its_deps_also_for_the_guards(tmp_path):
    guard = Guard(input=lambda text, context: Replace(f"{text} {context.deps} {context.user_id}"))
    agent = Agent(ScriptedModel(lambda request: "ok"), guards=[guard])

    def opener(id, store):
        return AsyncConversation(agent, id=id, store=store, deps=id.upper())

    async def login(request):
        return Caller("ada")

    app = create_app(opener, store=tmp_path / "web.db", authenticate=login)
    with serving(app) as url, User(url, "ada") as ada:
        assert texts(ada.ask("c1", "hi")["items"]) == ["hi C1 ada", "ok"]


def test_a_host_that_enters_the_lifespan_answers_before_any_request(tmp_path):
    agent, store = Shop().agent(), tmp_path / "web.db"
    with Conversation(agent, id="c", store=store) as chat:
        chat.submit("left over").unwrap()
        host = FastAPI(lifespan=create_app(agent, store=store, authenticate=authenticate).lifespan)
        with TestClient(host):
            assert any(getattr(item, "type", "") == "turn_ended" for item in chat.watch())


def test_a_write_does_not_clean_up_the_executor_under_a_turn(tmp_path):
    cleanups = []

    class Counting(LocalExecutor):
        async def cleanup(self):
            cleanups.append(self)

    tools = workspace_tools(ExecutionContext(working_directory=tmp_path))
    agent = Agent(ScriptedModel([]), tools=tools, executor=Counting())
    app = create_app(agent, store=None, authenticate=authenticate, worker=False)
    with TestClient(app, headers=ADA) as ada:
        ada.post("/conversations/c/messages", json={"content": "hi"}).raise_for_status()
    assert cleanups == []
    Conversation(agent).close()
    assert len(cleanups) == 1


def test_without_a_worker_or_client_tools():
    app = create_app(Shop().agent(), store=None, authenticate=authenticate, worker=False)
    with TestClient(app, headers=ADA) as ada:
        ada.post("/conversations/c/messages", json={"content": "hi"}).raise_for_status()
        refused = ada.post("/ai-sdk", json={"id": "c", "messages": [], "tools": {"locate": {}}})
        assert (refused.status_code, "client_tools" in refused.text) == (403, True)
        assert texts(ada.get("/conversations/c").json()["queued"]) == ["hi"]
        assert ada.get("/ai-sdk/new/stream").status_code == 204


def test_an_id_that_was_deleted_and_used_again_shows_nothing_of_before(tmp_path):
    store = open_store(tmp_path / "web.db")
    app = create_app(Shop().agent(), store=store, authenticate=authenticate, worker=False)
    with TestClient(app, headers=ADA) as client:
        client.post("/conversations/c/messages", json={"content": "mine"})
        client.get("/conversations/c").raise_for_status()
        client.portal.call(store.delete, "c")
        bob = {"authorization": "Bearer bob"}
        client.post("/conversations/c/messages", json={"content": "his"}, headers=bob)
        assert client.get("/conversations/c").status_code == 404
        assert texts(client.get("/conversations/c", headers=bob).json()["queued"]) == ["his"]
    store.close()


def test_a_store_that_is_out_of_reach_is_not_described_to_the_caller(tmp_path, caplog):
    (store := tmp_path / "hidden-name.db").mkdir()
    app = create_app(Shop().agent(), store=store, authenticate=authenticate, worker=False)
    answer = TestClient(app, headers=ADA).get("/conversations")
    assert (answer.status_code, "hidden-name" in answer.text) == (503, False)
    assert "hidden-name" in caplog.text


def test_a_reviewer_of_many_users_gets_whole_pages():
    many = Caller("boss", approves={f"user{number}" for number in range(0, 200, 2)})

    def login(request):
        return Caller(name) if (name := request.headers.get("user")) else many

    app = create_app(Shop().agent(), store=None, authenticate=login, worker=False)
    with TestClient(app) as client:
        for number in range(7):
            user = {"user": f"user{number}"}
            client.post(f"/conversations/c{number}/messages", json={"content": "hi"}, headers=user)
        first = client.get("/conversations?limit=3").json()
        second = client.get(f"/conversations?limit=3&before={first['next']}").json()
    ids = [row["id"] for page in (first, second) for row in page["conversations"]]
    assert (sorted(ids), second["next"]) == (["c0", "c2", "c4", "c6"], None)


@pytest.mark.parametrize("answer", [True, "ada"])
def test_only_a_caller_is_a_login(answer):
    app = create_app(Shop().agent(), store=None, authenticate=lambda _: answer, worker=False)
    with pytest.raises(TypeError, match="Caller or None"):
        TestClient(app).get("/conversations")
