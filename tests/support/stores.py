"""Fixtures and helpers for tests that use a store."""

import asyncio
import contextlib
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pytest
from attrs import evolve

from support.needs import missing
from turnfold.adapters.stores import Batch
from turnfold.adapters.stores.opening import close_lingering, open_store
from turnfold.core.values.events import InputQueued, ModelReplied, Opened, TurnEnded, TurnStarted
from turnfold.core.values.messages import said
from turnfold.core.views.status import LogStatus

GOLDEN = Path(__file__).parent.parent / "golden"


@contextlib.contextmanager
def fresh_postgres_schema():
    """The URL of an empty schema in the database that TURNFOLD_TEST_POSTGRES names."""
    server = os.environ.get("TURNFOLD_TEST_POSTGRES")
    if not server:
        missing("TURNFOLD_TEST_POSTGRES names no PostgreSQL database")
    import psycopg

    # The name marks the connections too, so that a test can find its own.
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE SCHEMA {name}")
    try:
        joiner = "&" if "?" in server else "?"
        yield f"{server}{joiner}options=-csearch_path%3D{name}&application_name={name}"
    finally:
        close_lingering()
        with psycopg.connect(server, autocommit=True) as admin:
            admin.execute(f"DROP SCHEMA {name} CASCADE")


@pytest.fixture
def postgres_url():
    with fresh_postgres_schema() as url:
        yield url


def _location(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return {"memory": None, "sqlite": str(tmp_path / "store.db")}[request.param]


@pytest.fixture(params=["sqlite", "postgres"])
def store_location(request, tmp_path):
    """An empty durable store, as a string that other processes can use too."""
    return _location(request, tmp_path)


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def any_store(request, tmp_path):
    """An empty store object of each kind."""
    with contextlib.closing(open_store(_location(request, tmp_path))) as store:
        yield store


@pytest.fixture
def store_process():
    """Run the body of an async function in another process, with `store` open at a location."""
    started = []

    def start(location, body):
        script = (
            "import asyncio, os, sys\n"
            "from turnfold.adapters.stores import StoreError\n"
            "from turnfold.adapters.stores.opening import open_store\n"
            "from turnfold.core.values.events import *\n"
            "async def main(store):\n"
            + "".join(f"    {line}\n" for line in body.splitlines())
            + "asyncio.run(main(open_store(sys.argv[1])))\n"
        )
        command = [sys.executable, "-u", "-c", script, str(location)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started.append(subprocess.Popen(command, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def opened(user_id=None, at=1):
    return Opened(user_id, seq=1, id="e1", at=at)


def queued(seq, text="hello", at=None):
    return InputQueued(said("user", text), seq=seq, id=f"e{seq}", at=at or seq)


def answered(seq, text="Noted.", turn=1):
    """A turn that takes what is queued."""
    events = TurnStarted(), ModelReplied(said("assistant", text)), TurnEnded(turn)
    return [evolve(it, seq=at, id=f"e{at}", at=at) for at, it in enumerate(events, seq)]


def batch(events, follows="", status="idle", **more):
    return Batch(events, follows=follows, status=LogStatus(status, **more))


def execute(location, sql, *values):
    """Run SQL on a store's database. It may hold `{prefix}`, `{events}`, and `?` for values."""
    if location.startswith("postgres"):
        import psycopg

        sql = sql.format(prefix="turnfold_", events="turnfold_events").replace("?", "%s")
        with psycopg.connect(location) as db:
            cursor = db.execute(sql, values)
            return cursor.fetchall() if cursor.description else []
    with contextlib.closing(sqlite3.connect(location)) as db, db:
        return db.execute(sql.format(prefix="", events="event_rows"), values).fetchall()


def dump(location):
    """Every row of every table, as text."""
    if location.startswith("postgres"):
        tables = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
    else:
        tables = "SELECT name FROM sqlite_master WHERE type = 'table'"
    names = execute(location, tables)
    return repr([execute(location, f"SELECT * FROM {name}") for (name,) in names])


def restore(location, version=1):
    """Fill an empty location from the golden store of that schema."""
    if location.startswith("postgres"):
        import psycopg

        with psycopg.connect(location) as db:
            db.execute((GOLDEN / f"store-v{version}.sql").read_text(encoding="utf-8"))
    else:
        shutil.copy(GOLDEN / f"store-v{version}.db", location)


POSTGRES_SHAPE = """
SELECT concat_ws(' ', table_name, column_name, data_type, is_nullable, column_default, is_identity)
FROM information_schema.columns WHERE table_schema = current_schema()
UNION SELECT replace(indexdef, current_schema(), '') FROM pg_indexes
WHERE schemaname = current_schema()
UNION SELECT pg_get_constraintdef(oid) FROM pg_constraint
WHERE connamespace = current_schema()::regnamespace
"""


def shape(location):
    with contextlib.closing(open_store(location)) as store:
        asyncio.run(store.list_logs())
    if location.startswith("postgres"):
        import psycopg

        with psycopg.connect(location) as db:
            return sorted(db.execute(POSTGRES_SHAPE))
    with contextlib.closing(sqlite3.connect(location)) as db:
        # Word for word, but for comments, and the spaces and quotes that `ALTER` writes.
        ours = db.execute("SELECT name, coalesce(sql, '') FROM sqlite_master")
        return sorted(
            (name, re.findall(r'\w+|[^\s"]', re.sub("--.*", "", it))) for name, it in ours
        )


def holds(today, released):
    """Whether JSON data is as it was, but for keys that it has gained."""
    if isinstance(released, dict):
        return all(key in today and holds(today[key], value) for key, value in released.items())
    if isinstance(released, list):
        return len(today) == len(released) and all(map(holds, today, released))
    return today == released


async def until(condition, seconds=30):
    """Wait for a plain or async function to give something true."""
    deadline = time.monotonic() + seconds
    while not (await result if asyncio.iscoroutine(result := condition()) else result):
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.01)


def file_bytes(path):
    """A SQLite store's files, joined. Another process reads them, or we would lose our locks."""
    path = Path(path)
    files = sorted(path.parent.glob(f"{path.name}*"))
    return subprocess.run(["cat", *files], capture_output=True, check=True).stdout
