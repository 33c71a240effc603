"""Stores that 0.2.0 and later releases wrote open whole, and gain all that this release keeps."""

import asyncio
import json
import runpy
import shutil
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.stores import dump, fresh_postgres_schema, holds, shape
from turnfold import Conversation
from turnfold.adapters import open_store
from turnfold.core.context.memory import Fact

run = asyncio.run

GOLDEN = Path(__file__).parents[1] / "golden"
RELEASES = ["0.2.0", "0.3.0"]
ANN = {"conversation_id": "new", "user_id": "ann"}

written = SimpleNamespace(**runpy.run_path(GOLDEN / "write_stores.py"))


@pytest.fixture(params=RELEASES)
def exports(request, store_location):
    """Fills the location."""
    name = "postgres" if store_location.startswith("postgres") else "sqlite"
    if name == "postgres":
        import psycopg

        with psycopg.connect(store_location) as db:
            db.execute((GOLDEN / request.param / "postgres.sql").read_text(encoding="utf-8"))
    else:
        shutil.copy(GOLDEN / request.param / "sqlite.db", store_location)
    return json.loads((GOLDEN / request.param / f"{name}.json").read_text(encoding="utf-8"))


@pytest.fixture
def store(exports, store_location):
    with closing(open_store(store_location)) as store:
        yield store


def listed(store, **options):
    return sorted(log.id for log in run(store.list_logs(**options)))


def test_every_conversation_reads_as_it_did_and_goes_on(store, exports):
    for id, released in exports.items():
        with Conversation(written.shop(), id=id, store=store) as chat:
            assert holds(chat.export_conversation(), released), id
    with Conversation(written.shop("Refunded."), id="approval", store=store) as chat:
        assert chat.approve(chat.pending_approvals()[0].id).unwrap().content == "Refunded."
    with Conversation(written.shop("Second."), id="long", store=store, lazy=True) as chat:
        assert chat.send_message("One", key="one").unwrap().content == "First."
        chat.send_message("Two").unwrap()
    with Conversation(agent := written.shop("Third."), id="long", store=store, lazy=True) as chat:
        chat.send_message("Three").unwrap()
    assert agent.model.requests[0].messages[0].parts[1].data == written.PHOTO.data


def test_logs_have_their_owners_and_can_be_searched(store):
    assert listed(store, agent="shop") == ["approval", "guarded", "long"]
    assert listed(store, agent="assistant") == ["unnamed"]
    assert listed(store, text="zurich vase", tool="refund") == ["approval"]
    assert run(store.find_work(2**50, limit=9, agent="shop")) == ["long"]
    assert run(store.find_work(2**50, limit=9, agent="payroll")) == []


def test_memory_keeps_its_facts_and_nothing_that_a_guard_kept_out(store):
    assert run(store.memory.recall("cafe", **ANN)) == [Fact("entity", "Ann likes cafés")]
    assert [it.text for it in run(store.memory.search_messages("mind", **ANN))] == ["Never mind"]
    assert run(store.memory.search_messages(written.CARD, **ANN)) == []
    assert listed(store, text=written.CARD) == []


def test_old_logs_can_be_redacted_and_expired(store, store_location):
    for id in listed(store):
        run(store.redact(id, lambda text: text.replace(written.CARD, "")))
    assert written.CARD not in dump(store_location)
    assert run(store.expire(datetime(2200, 1, 1, tzinfo=UTC))) == 3
    assert listed(store) == ["approval", "long"]


def test_it_ends_with_the_schema_of_a_new_store(exports, store_location, tmp_path):
    if store_location.startswith("postgres"):
        with fresh_postgres_schema() as new:
            assert shape(store_location) == shape(new)
    else:
        assert shape(store_location) == shape(str(tmp_path / "new.db"))
