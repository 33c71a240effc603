"""A damaged row is reported by log and position, and other logs stay readable."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from support.stores import opened, queued
from turnfold.adapters import StoreError, open_store

run = asyncio.run


def execute(location, sql):
    if location.startswith("postgres"):
        import psycopg

        with psycopg.connect(location) as db:
            db.execute(sql.format(events="turnfold_events"))
    else:
        with closing(sqlite3.connect(location)) as db, db:
            db.execute(sql.format(events="event_rows"))


@pytest.mark.parametrize(
    ("damage", "seq", "kind"),
    [
        ("UPDATE {events} SET data = 'oops'", 2, "corrupt_log"),
        ("UPDATE {events} SET data = '[]'", 2, "corrupt_log"),
        ("UPDATE {events} SET data = '{{}}'", 2, "corrupt_log"),
        ("UPDATE {events} SET data = 'oops', checksum = NULL", 2, "corrupt_log"),
        ("UPDATE {events} SET data = '[]', checksum = NULL", 2, "corrupt_log"),
        ("UPDATE {events} SET data = '{{}}', checksum = NULL", 2, "corrupt_log"),
        ("DELETE FROM {events}", 2, "corrupt_log"),
        ("DELETE FROM {events}", 3, "corrupt_log"),
        ("UPDATE {events} SET v = 2, checksum = NULL", 2, "unsupported_log"),
        ("UPDATE {events} SET type = 'invented_later', checksum = NULL", 3, "unsupported_log"),
    ],
)
def test_a_damaged_event_is_named(store_location, damage, seq, kind):
    with closing(open_store(store_location)) as store:
        run(store.append("hurt", [opened(), queued(2), queued(3)]))
        run(store.append("well", [opened()]))
        execute(store_location, f"{damage} WHERE seq = {seq}")
        with pytest.raises(StoreError, match=f"event {seq} of the log 'hurt'") as raised:
            run(store.read("hurt"))
        assert (raised.value.kind, raised.value.transient) == (kind, False)
        assert run(store.read("well")) == [opened()]
        assert run(store.delete("hurt"))
