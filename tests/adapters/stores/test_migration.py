"""From each earlier schema to today's, under rivals and crashes."""

import asyncio
from contextlib import closing

import pytest

from support.stores import execute, restore, until
from turnfold.adapters import open_store

run = asyncio.run

EVENTS = "SELECT log, seq, v, id, at, type, data FROM {prefix}events ORDER BY log, seq"


@pytest.fixture(params=[1, 2])
def old(request):
    return request.param


def version(location):
    is_postgres = location.startswith("postgres")
    [(found,)] = execute(
        location, "TABLE turnfold_version" if is_postgres else "PRAGMA user_version"
    )
    return found


def check_migrates(location, rows):
    with closing(open_store(location)) as store:
        assert [log.id for log in run(store.list_logs(status="awaiting_approval"))] == ["golden"]
    assert (version(location), execute(location, EVENTS)) == (3, rows)


@pytest.mark.slow
def test_processes_that_start_together_migrate_once(store_location, store_process, old):
    restore(store_location, old)
    rows = execute(store_location, EVENTS)
    body = "print('ready'); input(); print((await store.list_logs())[0].status)"
    rivals = [store_process(store_location, body) for _ in range(3)]
    for rival in rivals:
        rival.stdout.readline()
    for rival in rivals:
        print(file=rival.stdin, flush=True)
    assert [rival.stdout.read() for rival in rivals] == ["awaiting_approval\n"] * 3
    check_migrates(store_location, rows)


@pytest.mark.slow
@pytest.mark.parametrize("statement", ["CREATE TABLE IF NOT EXISTS bookmarks", "COMMIT"])
def test_a_sqlite_migration_that_is_killed_changes_nothing(tmp_path, store_process, statement, old):
    restore(path := str(tmp_path / "store.db"), old)
    rows = execute(path, EVENTS)
    body = f"""
import sqlite3
def connect(*args, connect=sqlite3.connect, **options):
    db = connect(*args, **options)
    db.set_trace_callback(lambda sql: sql.startswith({statement!r}) and os.kill(os.getpid(), 9))
    return db
sqlite3.connect = connect
await store.read("golden")
"""
    assert store_process(path, body).wait() == -9
    assert version(path) == old
    check_migrates(path, rows)


def test_a_postgres_migration_that_is_killed_is_done_again(postgres_url, store_process, old):
    import psycopg

    restore(postgres_url, old)
    rows = execute(postgres_url, EVENTS)
    with closing(psycopg.connect(postgres_url)) as blocker:
        blocker.execute("SELECT FROM turnfold_memories")  # which stops the migration half-way
        migrator = store_process(postgres_url, "await store.read('golden')")
        cut = (
            "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity"
            " WHERE application_name = current_setting('application_name')"
            " AND wait_event_type = 'Lock'"
        )
        run(until(lambda: execute(postgres_url, cut)))
        migrator.kill()
    assert version(postgres_url) == old
    check_migrates(postgres_url, rows)


def test_what_the_first_release_indexed_is_deleted_without_trace(tmp_path):
    restore(path := str(tmp_path / "store.db"))
    blocks = "SELECT count(*) FROM memory_terms_data WHERE instr(block, CAST('cafe' AS BLOB))"
    assert execute(path, blocks) != [(0,)]
    with closing(open_store(path)) as store:
        assert run(store.delete_user("ann")) == 1
    assert b"caf" not in (tmp_path / "store.db").read_bytes()
    assert execute(path, "SELECT * FROM memory_words") == []
