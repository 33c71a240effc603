import asyncio
import os
import subprocess
import sys

import pytest

from support.stores import opened
from turnfold.adapters import StoreError, open_store
from turnfold.adapters.stores.opening import lease

run = asyncio.run


def test_a_path_is_shared_until_the_last_lease_ends(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, release_first = lease("store.db")
    second, release_second = lease(tmp_path / "store.db")
    assert first is second
    assert run(first.append("a", [opened()]))
    assert run(first.try_lock("a"))
    release_first()
    release_first()
    assert not run(second.try_lock("a"))
    release_second()
    assert not os.path.exists("store.db-wal")
    third, release_third = lease("store.db")
    release_second()
    assert third is not first
    assert run(third.try_lock("a"))
    release_third()


def test_a_store_object_stays_its_owners(any_store):
    assert run(any_store.try_lock("a"))
    leased, release = lease(any_store)
    release()
    assert leased is any_store
    assert not run(any_store.try_lock("a"))


def test_stores_in_memory_are_apart():
    assert run(lease(None)[0].append("a", [opened()]))
    assert run(lease(None)[0].read("a")) == []


@pytest.mark.parametrize("location", ["", " ", ":memory:", "a\0b", "sqlite:///x.db"])
def test_a_location_that_would_surprise_is_refused(location):
    with pytest.raises(StoreError, match="path"):
        open_store(location)


def test_a_location_of_the_wrong_type_is_a_mistake():
    with pytest.raises(TypeError, match="not int"):
        lease(7)


def test_database_drivers_load_only_when_needed():
    script = """
import sys
from turnfold.adapters import StoreError, open_store
open_store(None)
print("sqlite3" in sys.modules, "psycopg" in sys.modules)
sys.modules["psycopg"] = None
try:
    open_store("postgresql:///db")
except StoreError as error:
    print(error)
"""
    loaded, error = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert loaded == "False False"
    assert "turnfold[postgres]" in error


def test_the_sqlite_store_imports_without_posix():
    script = """
import asyncio, os, sqlite3, sys, types
import turnfold.adapters
del os.register_at_fork
sys.platform, sys.modules["fcntl"], sys.modules["msvcrt"] = "win32", None, types.ModuleType("")
print(turnfold.adapters.open_store("never-used.db"))
"""
    assert "SqliteStore" in subprocess.check_output([sys.executable, "-c", script], text=True)
