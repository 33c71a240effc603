"""Stores written under each schema must open for ever. Never regenerate these files."""

import asyncio
from contextlib import closing

import pytest

from support.stores import execute, fresh_postgres_schema, restore, shape
from turnfold import Agent, Conversation, tool
from turnfold.adapters import StoreError, open_store
from turnfold.adapters.stores import Snapshot
from turnfold.adapters.stores.rows import fingerprint
from turnfold.core.context.memory import Fact
from turnfold.testing import ScriptedModel

run = asyncio.run


def test_an_old_store_goes_on_where_it_stopped(store_location):
    refunds = []

    @tool(needs_approval=True)
    def issue_refund(order_id: str) -> str:
        """Refund an order."""
        refunds.append(order_id)
        return "refunded"

    restore(store_location)
    agent = Agent(ScriptedModel(lambda request: "Refunded."), tools=[issue_refund])
    with Conversation(agent, id="golden", store=store_location) as chat:
        assert chat.get_messages()[0].content == "My favorite café is in 東京\0"
        assert chat.approve(chat.pending_approvals()[0].id).unwrap().content == "Refunded."
    assert refunds == ["7"]

    scope = {"conversation_id": "another", "user_id": "ann"}
    with closing(open_store(store_location)) as store:
        assert run(store.memory.recall("cafes", **scope)) == [Fact("preference", "Likes a café")]
        assert len(run(store.memory.search_messages("東京", **scope))) == 1
        assert run(store.memory.search_messages("", **scope))[0].text == "Refunded."


def test_the_first_sqlite_schema_migrates_to_that_of_a_new_store(tmp_path):
    restore(old := str(tmp_path / "old.db"))
    assert shape(str(tmp_path / "new.db")) == shape(old)


def test_the_first_postgres_schema_migrates_to_that_of_a_new_store(postgres_url):
    restore(postgres_url)
    with fresh_postgres_schema() as new:
        assert shape(new) == shape(postgres_url)


def test_locks_keep_their_numbers_so_that_releases_can_run_side_by_side():
    assert fingerprint("golden") == 592064627460414226


def test_checksums_names_and_words_keep_their_meaning(store_location):
    restore(store_location, version=2)
    with closing(open_store(store_location)) as store:
        [log] = run(store.list_logs(status="awaiting_approval"))
        last = run(store.read("golden"))[-1]
        assert (log.id, log.length) == ("golden", last.seq)
        assert run(store.load_snapshot("golden")) == Snapshot(
            "golden", last.seq, last.id, b"\0\xff"
        )
        found = run(store.look_up("golden", ["key\0é", "other"], release="golden", base=1))
        assert found == {"key\0é": "東京"}
        facts = run(store.memory.recall("cafes", conversation_id="another", user_id="ann"))
        assert facts == [Fact("preference", "Likes a café")]
        execute(store_location, "UPDATE {events} SET at = at + 1")
        with pytest.raises(StoreError, match="checksum"):
            run(store.read("golden"))
