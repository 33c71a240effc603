"""Memory as a model reaches it."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from support.stores import until
from turnfold import Agent, Conversation, memory_tools, run_loop, tool
from turnfold.adapters import open_store
from turnfold.adapters.stores.copying import copy_store
from turnfold.adapters.stores.indexes import IndexedMemory
from turnfold.testing import ScriptedModel, call


def use(chat_options, tool_call, tools=None):
    """The result that a model gets for this call, in a conversation of its own."""
    agent = Agent(ScriptedModel([tool_call, "Done."]), tools=tools or memory_tools())
    with Conversation(agent, **chat_options) as chat:
        chat.send_message("Go").unwrap()
        return chat.get_messages()[-2].tool_result


@pytest.mark.parametrize("lookup", ["recall_facts", "search_messages"])
def test_a_model_without_history_answers_from_memory(any_store, lookup):
    def model(request):
        last = request.messages[-1]
        if last.text.startswith("Remember"):
            return call("remember_fact", text="Favorite color: blue", kind="preference")
        if last.role == "user":
            assert "blue" not in str(request.messages)
            return call(lookup, query=last.text)
        found = last.tool_result.content
        return "Noted." if found == "Remembered." else json.loads(found)[0]["text"]

    with Conversation(Agent(ScriptedModel(model), tools=memory_tools()), store=any_store) as chat:
        chat.send_message("Remember that my favorite color is blue").unwrap()
        chat.set_history_mode("none")
        assert chat.send_message("What's my favorite color?").unwrap().content.endswith("blue")


def test_memory_outlasts_the_conversation_and_stays_with_its_user(store_location):
    ann, bob = ({"store": store_location, "user_id": user} for user in ("ann", "bob"))
    use(ann, call("remember_fact", text="Has a cat"))
    recalled = json.loads(use(ann, call("recall_facts")).content)
    assert recalled == [{"kind": "entity", "text": "Has a cat"}]
    recent = json.loads(use(ann, call("recent_messages", limit=2)).content)
    assert [(it["role"], it["text"]) for it in recent] == [("user", "Go"), ("assistant", "Done.")]
    assert use(bob, call("recent_messages")).content == "No messages found."
    assert use(bob, call("recall_facts"), memory_tools(user_id="ann")).content == "No facts found."


def test_a_run_uses_the_store_and_user_that_it_is_given(tmp_path):
    ann = {"store": tmp_path / "store.db", "user_id": "ann"}
    model = ScriptedModel([call("remember_fact", text="Has a cat"), "Noted."])
    run_loop([{"role": "user", "content": "I have a cat"}], memory_tools(**ann), model).unwrap()
    assert "Has a cat" in use(ann, call("recall_facts", query="cats")).content


def test_the_distiller_remembers_after_five_turns():
    store = open_store(None)
    facts = "preference: Likes tea"
    agent = Agent(ScriptedModel([*["Yes."] * 5, facts]))
    with Conversation(agent, store=store, user_id="ann", distill=True) as chat:
        for _ in range(5):
            chat.send_message("I like tea").unwrap()
    assert "Likes tea" in use({"store": store, "user_id": "ann"}, call("recall_facts")).content


@pytest.mark.parametrize(
    "mistake",
    [
        call("remember_fact", text=" "),
        call("remember_fact", text="x" * 2001),
        call("remember_fact", text="x", kind="rumour"),
        call("recall_facts", limit=10**30),
    ],
)
def test_a_models_mistake_is_an_error_result(mistake):
    assert use({}, mistake).is_error


def test_a_store_without_memory_says_so():
    class Plain(type(open_store(None))):
        memory = None

    result = use({"store": Plain()}, call("recall_facts"))
    assert result.is_error
    assert "Plain has no memory" in result.content


def test_a_fact_does_not_outlive_a_user_who_is_deleted_meanwhile(any_store, monkeypatch):
    async def delete_first(memory, *arguments, real=IndexedMemory.remember, **scope):
        assert await any_store.delete_user("ann") == 1
        await real(memory, *arguments, **scope)

    monkeypatch.setattr(IndexedMemory, "remember", delete_first)
    agent = Agent(ScriptedModel([call("remember_fact", text="Has a cat")]), tools=memory_tools())
    with Conversation(agent, user_id="ann", store=any_store) as chat:
        assert "deleted" in chat.send_message("I have a cat").failure().message
    assert asyncio.run(any_store.memory.recall("", conversation_id="", user_id="ann")) == []


def test_memory_holds_what_the_chat_shows_as_said(any_store):
    @tool(background=True)
    def export() -> str:
        """Export."""
        return "a background result"

    @tool(final=True)
    def quote() -> str:
        """Quote."""
        return "a final answer"

    agent = Agent(
        ScriptedModel([call("export"), "Started.", "Done.", call("quote")]), tools=[export, quote]
    )
    with Conversation(agent, user_id="ann", store=any_store) as chat:
        chat.send_message("Export it").unwrap()
        asyncio.run(until(lambda: chat.get_messages()[-1].text == "Done."))
        chat.add_message("assistant", "A person's reply").unwrap()
        chat.send_message("Quote me").unwrap()
    found = asyncio.run(any_store.memory.search_messages("", conversation_id="", user_id="ann"))
    assert [(it.role, it.text) for it in reversed(found)] == [
        ("user", "Export it"),
        *(("assistant", it) for it in ("Started.", "Done.", "A person's reply")),
        ("user", "Quote me"),
        ("assistant", "a final answer"),
    ]


def test_two_apps_that_share_a_store_and_a_user_id_share_no_memory(any_store):
    def found(name, store=any_store, shared=None):
        calls = [
            call(it, query=text)
            for it in ("recall_facts", "search_messages")
            for text in ("salary", "")
        ]
        agent = Agent(ScriptedModel([calls, "Done."]), name=name, tools=memory_tools(store=shared))
        with Conversation(agent, user_id="1", store=store) as chat:
            chat.send_message("Look").unwrap()
            return ["90000" in it.content for it in chat.get_messages() if it.tool_result]

    script = [call("remember_fact", text="Has a salary of 90000"), "Noted."]
    payroll = Agent(ScriptedModel(script), name="payroll", tools=memory_tools())
    with Conversation(payroll, user_id="1", store=any_store) as chat:
        chat.send_message("My salary is 90000").unwrap()
    copy = open_store(None)
    asyncio.run(copy_store(any_store, copy))
    assert found("shop") == found("shop", copy) == [False] * 4
    assert found("payroll") == found("shop", shared=any_store) == [True] * 4

    asyncio.run(any_store.expire(datetime.now(UTC) + timedelta(days=1)))
    asyncio.run(copy_store(any_store, copy := open_store(None)))
    assert found("shop") == found("shop", copy) == [False] * 4
    assert found("payroll") == found("payroll", copy) == [True, True, False, False]
