"""SQLite leaves a copy of a row that it moves, where `secure_delete` never finds it."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from support.stores import file_bytes
from turnfold import Agent, Conversation
from turnfold.adapters import open_store
from turnfold.adapters.stores.sqlite import database
from turnfold.testing import ScriptedModel

run = asyncio.run

CARD = "4111111111111111"


def delete(store):
    assert run(store.delete("ann"))


def redact(store):
    assert run(store.redact("ann", lambda text: text.replace(CARD, "[card]")))


def has_traces(path):
    return CARD.encode() in file_bytes(path)


@pytest.fixture
def path(tmp_path):
    """With such a copy. Which rows SQLite moves varies with its version, so this one is planted."""
    agent, path = Agent(ScriptedModel(lambda _: "Noted."), name="shop"), tmp_path / "store.db"
    for id, text in (("ann", f"Use {CARD}"), ("bob", "Hello")):
        with Conversation(agent, id=id, store=path) as chat:
            chat.send_message(text).unwrap()
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"""
            PRAGMA secure_delete = OFF;
            INSERT INTO servers VALUES ('moved', '{CARD}', 0, 0);
            DELETE FROM servers WHERE identity = 'moved';
        """)
    return path


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(database, "_MOST_VACUUMED_BYTES", 0)


def test_closing_clears_what_a_deletion_left_though_the_file_is_open_elsewhere(path, caplog):
    with closing(open_store(path)) as other:
        assert run(other.read("bob"))
        with closing(open_store(path)) as store:
            delete(store)
            assert has_traces(path)
        assert not has_traces(path) and not caplog.text
        assert run(other.read("bob"))[-1].type == "turn_ended"


def test_a_large_file_that_was_redacted_is_cleared_as_it_is_closed(path, as_if_large, caplog):
    with closing(open_store(path)) as store:
        redact(store)
        assert has_traces(path)
    assert not has_traces(path) and not caplog.text


@pytest.mark.parametrize("erase", [delete, redact])
def test_a_large_file_that_others_use_is_not_held_up(path, as_if_large, caplog, erase):
    with closing(open_store(path)) as other:
        assert run(other.read("bob"))
        with closing(open_store(path)) as store:
            erase(store)
    assert has_traces(path) and caplog.text.count("run VACUUM") == 1
