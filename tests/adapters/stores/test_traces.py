"""SQLite leaves a copy of a row that it moves, where `secure_delete` never finds it."""

import asyncio
import random
import re
from contextlib import closing

import pytest

from support.stores import file_bytes
from turnfold.adapters import open_store
from turnfold.adapters.stores.sqlite import database
from turnfold.core import Message, MessageAdded, Opened, Text

run = asyncio.run

LOGS, LENGTH = 60, 40
GONE = range(0, LOGS, 3), range(1, LOGS, 3)


async def fill(store):
    """Logs whose rows share pages, so that to erase one moves the rows of others."""
    dice = random.Random(1)

    def event(log, seq):
        said = Message("user", (Text(f"<{log}>{'x' * dice.randrange(500)}<{log}>"),))
        return MessageAdded(said, seq=seq, id=f"e{seq}") if seq > 1 else Opened(seq=1, id="e1")

    for seq in range(1, LENGTH):
        await asyncio.gather(*(store.append(str(log), [event(log, seq)]) for log in range(LOGS)))


async def delete(store):
    for log in (*GONE[0], *GONE[1]):
        assert await store.delete(str(log))


async def redact(store):
    for log in (*GONE[0], *GONE[1]):
        assert await store.redact(str(log), lambda text: "gone")


def traces(path):
    return {int(log) for log in re.findall(rb"<(\d+)>", file_bytes(path)) if int(log) % 3 != 2}


@pytest.fixture
def path(tmp_path):
    with closing(open_store(path := tmp_path / "store.db")) as store:
        run(fill(store))
    return path


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(database, "_MOST_VACUUMED_BYTES", 0)


def test_closing_clears_what_a_deletion_left_though_the_file_is_open_elsewhere(path, caplog):
    with closing(open_store(path)) as other:
        assert run(other.read("2"))
        with closing(open_store(path)) as store:
            run(delete(store))
            assert traces(path)
        assert not traces(path) and not caplog.text
        assert len(run(other.read("2"))) == LENGTH - 1


def test_a_large_file_that_was_redacted_is_cleared_as_it_is_closed(path, as_if_large, caplog):
    with closing(open_store(path)) as store:
        run(redact(store))
        assert traces(path)
    assert not traces(path) and not caplog.text


@pytest.mark.parametrize("erase", [delete, redact])
def test_a_large_file_that_others_use_is_not_held_up(path, as_if_large, caplog, erase):
    with closing(open_store(path)) as other:
        assert run(other.read("2"))
        with closing(open_store(path)) as store:
            run(erase(store))
    assert traces(path) and caplog.text.count("run VACUUM") == 1
