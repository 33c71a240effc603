"""SQLite and PostgreSQL stores that 0.1.0 wrote open whole, and their conversations go on."""

import asyncio
import json
import shutil
from contextlib import closing, contextmanager

import pytest

from support.stores import holds
from turnfold import Conversation, Group
from turnfold.adapters import open_store
from turnfold.testing import assert_promises, assert_replays, call


@pytest.fixture
def store(store_location, golden):
    if store_location.startswith("postgres"):
        import psycopg

        with psycopg.connect(store_location) as db:
            db.execute((golden / "postgres.sql").read_text(encoding="utf-8"))
    else:
        shutil.copy(golden / "sqlite.db", store_location)
    return store_location


@pytest.fixture
def paid():
    return []


@pytest.fixture
def reopen(store, paid):
    """Opens a conversation, and afterwards checks the log that both releases have written to."""

    @contextmanager
    def reopen(id, agent, **options):
        with Conversation(agent, id=id, store=store, deps=paid, **options) as chat:
            yield chat
        with Conversation(agent, id=id, store=store) as again:
            assert again.get_messages() == chat.get_messages()
            assert_promises(again.events())

    return reopen


def results(chat):
    return [each.tool_result.content for each in chat.get_messages() if each.tool_result]


def test_every_conversation_reads_as_it_did_and_replays(store, golden, agents):
    name = "postgres" if store.startswith("postgres") else "sqlite"
    exports = json.loads((golden / f"{name}.json").read_text())
    for id, released in exports.items():
        with Conversation(agents.support(), id=id, store=store) as chat:
            del released["exported_at"]
            assert holds(chat.export_conversation(), released), id
            assert_replays(chat.events(), agents.support())
    with closing(open_store(store)) as opened:
        listed = {log.id: (log.kind, log.user_id) for log in asyncio.run(opened.list_logs())}
    assert listed == dict.fromkeys(exports, ("conversation", None)) | {
        "memory": ("conversation", "ann"),
        "group": ("group", None),
    }


def test_a_pending_approval_is_spent_once_and_the_queued_message_answered(reopen, agents, paid):
    with reopen("approval", agents.support(["Refunded.", "You are welcome."])) as chat:
        [pending] = chat.pending_approvals()
        assert chat.approve(pending.id).unwrap().content == "Refunded."
        assert chat.approve(pending.id).unwrap().content == "Refunded."
        assert chat.get_messages()[-1].text == "You are welcome."
    assert paid == [1]


def test_a_crashed_tool_does_not_run_again(reopen, agents, paid):
    with reopen("crashed-tool", agents.support([call("pay", order=2), "Please check."])) as chat:
        assert chat.send_message("Pay", key="pay").unwrap().content == "Please check."
        assert "unknown" in results(chat)[0]
    assert paid == []


def test_a_crashed_repeatable_tool_runs_again(reopen, agents, paid):
    with reopen("crashed-repeatable", agents.support(["Paid."])) as chat:
        assert chat.resume().unwrap().content == "Paid."
    assert paid == [3]


def test_a_crashed_subagent_whose_steps_were_not_logged_does_not_run_again(reopen, agents, paid):
    script = [call("clerk", task="Pay for order 4"), "Please check."]
    agent = agents.support(script, clerk=[call("pay", order=4), "Paid."])
    with reopen("crashed-subagent", agent) as chat:
        assert chat.resume().unwrap().content == "Please check."
        assert "unknown" in results(chat)[0]
    assert paid == []


def test_a_summary_stands_for_the_old_turns_whose_keys_still_count(reopen, agents):
    agent = agents.support(["Blue."])
    with reopen("summary", agent) as chat:
        assert chat.send_message("My colour is azure.", key="colour").unwrap().content == "Noted."
        assert chat.send_message("What do I like?").unwrap().content == "Blue."
    [request] = agent.model.requests
    sent = "\n".join(message.text for message in request.messages)
    assert "The user likes blue." in sent and "One more." in sent and "azure" not in sent


def test_remembered_and_distilled_facts_and_old_messages_are_found(reopen, agents):
    searches = [
        call("recall_facts", query="Oslo"),
        call("recall_facts", query="oolong"),
        call("search_messages", query="bicycle"),  # which the release had indexed
        call("search_messages", query="drink"),  # which it had not
    ]
    with reopen("new", agents.support([*searches, "Found."]), user_id="ann") as chat:
        chat.send_message("Who am I?").unwrap()
    wanted = ["Ann lives in Oslo", "Ann drinks oolong tea", "bicycle is green", "What do I drink?"]
    assert [found.count(text) for text, found in zip(wanted, results(chat), strict=True)] == [1] * 4


def test_distilling_goes_on_from_where_it_stopped(reopen, agents):
    agent = agents.support([*["Noted."] * 4, "entity: Ann has a cat"])
    with reopen("memory", agent, distill=True) as chat:
        for text in ["Seven.", "Eight.", "Nine.", "I have a cat."]:
            assert chat.send_message(text).unwrap().content == "Noted."
    transcript = agent.model.requests[4].messages[-1].text
    assert "I have a cat." in transcript and "I live in Oslo." not in transcript


def test_a_repeated_key_gives_its_first_reply(reopen, agents, paid):
    with reopen("keyed", agents.support(["Third."])) as chat:
        assert chat.send_message("Three", key="c").unwrap().content == "Third."
        assert chat.send_message("One", key="a").unwrap().content == "First."
        assert chat.send_message("Two", key="b").unwrap().content == "Second."
        assert chat.get_analytics().user_message_count == 3
        assert chat.get_state() == {"user": {"name": "Åsa"}}
    assert paid == []


def test_a_fork_goes_on_alone(reopen, agents):
    with reopen("fork", agents.support(["Elsewhere."])) as chat:
        chat.send_message("Another way").unwrap()
    texts = [message.text for message in chat.get_messages()[1:]]
    assert texts == ["One", "First.", "Another way", "Elsewhere."]


def test_a_transferred_conversation_stays_with_its_agent(reopen, agents):
    with reopen("transfer", agents.support(billing=["In May."])) as chat:
        reply = chat.send_message("When?").unwrap()
    assert (reply.content, reply.metadata["agent"]) == ("In May.", "billing")


def test_a_group_finishes_its_speech_without_paying_again(store, agents, paid):
    with Group("shopping", id="group", store=store, deps=paid) as group:
        group.add_agent(agents.speaker("Ann", ["Thanks."]))
        group.add_agent(agents.speaker("Bob", [call("pay", order=5), "It may be paid."]))
        assert group.resume().unwrap().content == "It may be paid."
        group.converse("Ann", "Go on.").unwrap()
    with Group("shopping", id="group", store=store) as group:
        assert [str(entry) for entry in group.conversation_history] == [
            "Host: What do we need?",
            "Ann: We need tea.",
            "Bob: It may be paid.",
            "Ann: Thanks.",
        ]
    assert paid == []
