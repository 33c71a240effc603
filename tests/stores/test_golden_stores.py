"""Stores written under schema version 1 must open for ever. Never regenerate these files."""

import asyncio
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from support.stores import fresh_postgres_schema
from turnfold import Agent, Conversation, tool
from turnfold.adapters import open_store
from turnfold.adapters.stores.rows import fingerprint
from turnfold.core.context.memory import Fact
from turnfold.testing import ScriptedModel

run = asyncio.run

GOLDEN = Path(__file__).parent.parent / "golden"

POSTGRES_SHAPE = """
SELECT concat_ws(' ', table_name, column_name, data_type, is_nullable, column_default, is_identity)
FROM information_schema.columns WHERE table_schema = current_schema()
UNION SELECT replace(indexdef, current_schema(), '') FROM pg_indexes
WHERE schemaname = current_schema()
UNION SELECT pg_get_constraintdef(oid) FROM pg_constraint
WHERE connamespace = current_schema()::regnamespace
"""


def restore(location):
    if location.startswith("postgres"):
        import psycopg

        with psycopg.connect(location) as db:
            db.execute((GOLDEN / "store-v1.sql").read_text(encoding="utf-8"))
    else:
        shutil.copy(GOLDEN / "store-v1.db", location)


def shape(location):
    with closing(open_store(location)) as store:
        run(store.list_logs())
    if location.startswith("postgres"):
        import psycopg

        with psycopg.connect(location) as db:
            return sorted(db.execute(POSTGRES_SHAPE))
    with closing(sqlite3.connect(location)) as db:
        ours = "SELECT name, sql FROM sqlite_master WHERE name NOT GLOB 'memory_terms_*'"
        return sorted(db.execute(ours))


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


def test_a_new_sqlite_store_has_the_schema_of_its_version(tmp_path):
    restore(old := str(tmp_path / "old.db"))
    assert shape(str(tmp_path / "new.db")) == shape(old)


def test_a_new_postgres_store_has_the_schema_of_its_version(postgres_url):
    restore(postgres_url)
    with fresh_postgres_schema() as new:
        assert shape(new) == shape(postgres_url)


def test_locks_keep_their_numbers_so_that_releases_can_run_side_by_side():
    assert fingerprint("golden") == 592064627460414226
