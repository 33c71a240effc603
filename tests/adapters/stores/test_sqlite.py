import asyncio
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from support.stores import answered, file_bytes, opened, queued, until
from turnfold.adapters import StoreError, open_store
from turnfold.adapters.stores import Snapshot
from turnfold.adapters.stores.sqlite import SqliteStore
from turnfold.core.context.memory import Fact

run = asyncio.run


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


def fill(path):
    with closing(open_store(path)) as store:
        assert run(store.append("a", [opened(), queued(2)]))


def execute(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(sql).fetchall()


def test_rows_are_plain_to_read(path):
    path.touch()
    fill(path)
    query = "SELECT seq, type, json_extract(data, '$.message.parts[0].text') FROM events"
    assert execute(path, query) == [(1, "opened", None), (2, "input_queued", "hello")]
    assert execute(path, "PRAGMA journal_mode") == [("wal",)]


def test_a_snapshot_leaves_later_appends_fully_synced(path):
    fill(path)
    with closing(open_store(path)) as store:
        for seq in (2, 3):
            run(store.save_snapshot("a", Snapshot("r", seq, "e2", b""), {}, base=0))
            for setting, value in (("synchronous", 2), ("fullfsync", 1)):
                assert store._database.call(lambda sql, it=setting: [*sql(f"PRAGMA {it}")]) == [
                    (value,)
                ]


def test_a_missing_folder_is_made_on_first_use(tmp_path):
    path = tmp_path / "new folder?" / "é#%.db"
    open_store(path).close()
    assert not path.parent.exists()
    fill(path)
    assert os.listdir(path.parent) == [path.name]


def test_a_path_that_cannot_be_a_file_is_named(path):
    path.touch()
    for place in (path.parent, path / "below.db"):
        with closing(open_store(place)) as store, pytest.raises(StoreError, match=place.name):
            run(store.read("a"))


def foreign(path):
    execute(path, "CREATE TABLE invoices (id)")


def newer(path):
    fill(path)
    execute(path, "PRAGMA user_version = 4")


def truncated(path):
    fill(path)
    os.truncate(path, 5000)


def prose(path):
    path.write_text("Dear diary,\n" * 100)


@pytest.mark.parametrize(
    ("make", "words", "kind"),
    [
        (foreign, "another program's database", "store_error"),
        (newer, "schema version 4", "unsupported_log"),
        (truncated, "corrupt", "corrupt_log"),
        (prose, "not a database", "corrupt_log"),
    ],
)
def test_a_file_that_cannot_be_used_is_left_untouched(path, make, words, kind):
    make(path)
    before = file_bytes(path)
    with closing(open_store(path)) as store:
        for attempt in (store.read("a"), store.append("b", [opened()]), store.delete("a")):
            with pytest.raises(StoreError, match=words) as raised:
                run(attempt)
            assert raised.value.kind == kind
    assert file_bytes(path) == before


def test_a_locked_database_fails_after_a_bounded_wait(path):
    fill(path)
    with closing(SqliteStore(path, busy_seconds=0.05)) as store:
        with closing(sqlite3.connect(path, isolation_level=None)) as rival:
            rival.execute("BEGIN IMMEDIATE")
            with pytest.raises(StoreError, match="stayed locked"):
                run(store.append("a", [queued(3)]))
            assert len(run(store.read("a"))) == 2
        assert run(store.append("a", [queued(3)]))


def test_a_busy_database_holds_up_neither_the_loop_nor_closing(path):
    async def scenario():
        store = open_store(path)
        with closing(sqlite3.connect(path, isolation_level=None)) as rival:
            rival.execute("BEGIN IMMEDIATE")
            append = asyncio.create_task(store.append("a", [queued(3)]))
            await asyncio.sleep(0.05)
            store.close()
            assert not append.done()
        assert await append

    fill(path)
    run(scenario())
    assert os.listdir(path.parent) == [path.name]


def test_a_full_disk_loses_nothing(path, store_process):
    fill(path)
    body = """
import resource
await store.read("a")
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
try:
    await store.append("a", [Paused(seq=3), Nudged("x" * 200_000, seq=4)])
except StoreError as error:
    print(error)
print(await store.append("a", [Resumed(seq=3)]))
"""
    error, appended = store_process(path, body).communicate()[0].splitlines()
    assert "disk may be full" in error
    assert appended == "True"
    assert execute(path, "SELECT type FROM events WHERE seq > 2") == [("resumed",)]
    assert execute(path, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize("by_user", [False, True])
def test_deleting_leaves_no_trace_in_the_files(path, by_user):
    async def talk(store, id, word):
        scope = {"conversation_id": id, "user_id": f"user-{word}"}
        said = queued(2, f"the word is {word} " * 500)
        await store.append(id, [opened(scope["user_id"]), said, *answered(3)])
        snapshot = Snapshot("r", 2, "e2", word.encode())
        assert await store.save_snapshot(id, snapshot, {word: word}, base=0)
        await store.memory.remember([Fact("entity", f"likes {word}")], **scope)
        assert await store.memory.search_messages(word, **scope)

    with closing(open_store(path)) as store:
        run(talk(store, "log-xylograph", "xylograph"))
        run(talk(store, "kept", "quokka"))
        assert b"ylograph" in file_bytes(path)
        assert run(
            store.delete_user("user-xylograph") if by_user else store.delete("log-xylograph")
        )
        assert b"ylograph" not in file_bytes(path)
        assert b"quokka" in file_bytes(path)


def test_deleting_beside_a_reader_holds_up_no_writer_and_is_finished_later(path):
    async def scenario():
        await store.append("secret", [opened(), queued(2, "xylograph")])
        with closing(sqlite3.connect(path, isolation_level=None)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT count(*) FROM events").fetchall()
            deletion = asyncio.create_task(store.delete("secret"))
            seq = 0
            while not deletion.done():
                assert await rival.append("a", [queued(seq := seq + 1)])
            assert await deletion
            assert b"ylograph" in file_bytes(path)
        await until(lambda: b"ylograph" not in file_bytes(path))

    with closing(open_store(path)) as store, closing(SqliteStore(path, busy_seconds=3)) as rival:
        run(scenario())


def test_deleting_a_user_changes_few_pages_however_much_others_remember(path):
    def remember(user, texts):
        with closing(open_store(path)) as store:
            facts = [Fact("entity", text) for text in texts]
            run(store.memory.remember(facts, conversation_id=user, user_id=user))

    remember("bob", (f"fact {n} about {n * 7919} and {n * 104729}" for n in range(5000)))
    remember("ann", ["a fact about Ann"])
    before = path.read_bytes()
    with closing(open_store(path)) as store:
        run(store.delete_user("ann"))
        after = file_bytes(path)[: len(before)]  # before `close`, which rebuilds the file
    starts = range(0, len(before), 4096)
    assert 0 < sum(before[n : n + 4096] != after[n : n + 4096] for n in starts) < 20


def test_an_append_does_not_wait_for_a_long_read_to_end(path):
    async def scenario():
        await store.append("long", [queued(seq) for seq in range(1, 3000)])
        reading = asyncio.create_task(store.read("long"))
        await asyncio.sleep(0)
        await store.append("a", [opened()])
        assert not reading.done()
        await store.delete("long")
        assert len(await reading) in (0, 2999)

    with closing(open_store(path)) as store:
        run(scenario())


def test_a_link_to_the_file_shares_its_locks_and_closing_it_drops_none(path, store_process):
    link = path.with_name("link.db")
    link.symlink_to(path)
    with closing(open_store(path)) as store:
        assert run(store.try_lock("a"))
        with closing(open_store(link)) as alias:
            assert not run(alias.try_lock("a"))
            assert run(alias.try_lock("b"))
        rival = store_process(link, "print(await store.try_lock('a'), await store.try_lock('b'))")
        assert rival.communicate()[0] == "False True\n"


def test_a_thousand_busy_logs_need_few_handles_and_threads(path):
    async def work(store, id):
        store.watch(id, lambda length: None)
        return await store.try_lock(id) and await store.append(id, [opened()])

    async def scenario():
        handles, threads = len(os.listdir("/dev/fd")), threading.active_count()
        with closing(open_store(path)) as store:
            assert all(await asyncio.gather(*(work(store, str(n)) for n in range(1000))))
            assert len(os.listdir("/dev/fd")) <= handles + 10  # four stay; a look opens others
            assert threading.active_count() <= threads + 2

    run(scenario())


def test_no_checkpoint_starts_while_anyone_could_commit(path, monkeypatch):
    """The two must meet for SQLite's fault in resetting a WAL."""
    could_commit = []

    def on_statement(sql):
        if "wal_checkpoint(" in sql:
            with closing(connect(path, timeout=0, isolation_level=None)) as rival:
                try:
                    rival.execute("BEGIN IMMEDIATE")
                except sqlite3.OperationalError:
                    could_commit.append(False)
                else:
                    could_commit.append(True)

    def traced(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_trace_callback(on_statement)
        return db

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", traced)
    with closing(open_store(path)) as store:
        for seq in range(1, 25):
            run(store.append("a", [queued(seq, "x" * 500_000)]))
            assert os.path.getsize(f"{path}-wal") < 3_000_000
        assert store._database.call(lambda sql: [*sql("PRAGMA wal_autocheckpoint")]) == [(0,)]
        run(store.delete("a"))
    assert len(could_commit) > 4 and not any(could_commit)


def test_on_windows_a_lock_is_at_an_offset_that_a_file_can_have(path):
    script = """
import asyncio, os, sqlite3, sys, types
import turnfold.adapters
def locking(descriptor, mode, size):
    print(mode, os.lseek(descriptor, 0, os.SEEK_CUR))
msvcrt = types.SimpleNamespace(locking=locking, LK_NBLCK="lock", LK_UNLCK="unlock")
loop = asyncio.new_event_loop()
sys.platform, sys.modules["msvcrt"] = "win32", msvcrt
store = turnfold.adapters.open_store(sys.argv[1])
assert loop.run_until_complete(store.try_lock("golden"))
store.close()
"""
    lock, at, unlock, again = subprocess.check_output([sys.executable, "-c", script, path]).split()
    assert (lock, unlock, again) == (b"lock", b"unlock", at) and 0 < int(at) < 2**31


def test_a_redaction_clears_the_unused_space_of_pages(path):
    """SQLite can leave a copy there of a row that it has moved."""
    with closing(open_store(path)) as store:
        run(store.append("a", [opened(), queued(2, "xylograph"), *answered(3)]))
    [(page,)] = execute(path, "SELECT rootpage FROM sqlite_master WHERE name = 'servers'")
    with path.open("r+b") as file:
        file.seek((page - 1) * 2048 + 100)
        file.write(b"xylograph")
    with closing(open_store(path)) as store:
        assert run(store.redact("a", lambda text: text.replace("xylograph", "x"))) == 1
        assert b"xylograph" not in file_bytes(path)
