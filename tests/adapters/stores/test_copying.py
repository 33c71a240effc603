import asyncio

import pytest

from support.stores import answered, execute, opened, queued, restore
from turnfold.adapters import StoreError, open_store
from turnfold.adapters.stores.copying import Copied, copy_store
from turnfold.core.context.memory import Fact

run = asyncio.run

ANN = {"conversation_id": "a", "user_id": "ann"}
FACTS = [Fact("preference", "likes tea"), Fact("entity", "has a cat")]


@pytest.fixture
def source():
    store = open_store(None)
    run(store.append("a", [opened("ann"), *(queued(seq, "x\0") for seq in range(2, 1101))]))
    run(store.append("b", [opened()]))
    run(store.memory.remember(FACTS, **ANN))
    return store


def test_a_copy_there_and_back_keeps_everything(source, store_location):
    back = open_store(None)
    assert run(copy_store(source, store_location)) == Copied(2, 1101, 2, 0)
    assert run(copy_store(store_location, back)) == Copied(2, 1101, 2, 0)
    assert run(back.list_logs()) == run(source.list_logs())
    assert run(back.read("a")) == run(source.read("a"))
    assert run(back.memory.recall("", **ANN)) == FACTS[::-1]


def test_a_copy_may_be_continued_and_repeated(source):
    target = open_store(None)
    run(target.append("a", run(source.read("a"))[:1000]))
    run(target.append("b", [opened(), queued(2)]))
    assert run(copy_store(source, target)) == Copied(logs=1, events=100, facts=2, unchanged=1)
    assert run(copy_store(source, target)) == Copied(logs=0, events=0, facts=0, unchanged=2)
    assert len(run(target.read("b"))) == 2


def test_a_diverging_log_is_named_and_left_alone(source):
    target, theirs = open_store(None), [opened("ann"), queued(2, "something else")]
    run(target.append("a", theirs))
    with pytest.raises(StoreError, match=r"different events.*'a'"):
        run(copy_store(source, target))
    assert run(target.read("a")) == theirs
    assert run(target.read("b")) == [opened()]
    assert run(target.memory.recall("", **ANN)) == []


def test_a_missing_source_is_an_error_and_makes_no_file(tmp_path):
    with pytest.raises(StoreError, match="no store at"):
        run(copy_store(tmp_path / "typo.db", tmp_path / "new.db"))
    assert list(tmp_path.iterdir()) == []


def test_an_empty_file_is_no_source_and_is_left_empty(tmp_path):
    (empty := tmp_path / "empty.db").touch()
    with pytest.raises(StoreError, match="no store at"):
        run(copy_store(empty, tmp_path / "new.db"))
    assert empty.read_bytes() == b""


def test_a_redaction_reaches_the_copy_and_is_never_undone_by_one():
    source, backup, stale = (open_store(None) for _ in range(3))
    run(source.append("a", [opened("ann"), queued(2, "likes tea"), *answered(3)]))
    run(source.memory.remember(FACTS, **ANN))
    for target in (backup, stale):
        run(copy_store(source, target))
    run(source.redact("a", lambda text: text.replace("tea", "it")))
    assert run(copy_store(source, backup)) == Copied(1, 6, 2, 0)
    assert run(backup.read("a")) == run(source.read("a"))
    assert run(backup.memory.recall("tea", **ANN)) == []
    with pytest.raises(StoreError, match="different events"):
        run(copy_store(stale, source))


def test_a_backup_of_an_earlier_releases_file_leaves_it_to_that_release(tmp_path):
    restore(path := str(tmp_path / "old.db"), 2)
    assert run(copy_store(path, tmp_path / "backup.db")).logs == 1
    assert execute(path, "PRAGMA user_version") == [(2,)]
