"""A damaged row is reported by log and position, and other logs stay readable."""

import asyncio
from contextlib import closing

import pytest

from support.stores import execute, opened, queued
from turnfold.adapters import StoreError, open_store

run = asyncio.run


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


def flipped(value):
    """The value with one bit of each byte changed, and every bit of a number's lowest byte."""
    if isinstance(value, int):
        return [value ^ (1 << bit) for bit in (*range(8), 30)]
    return [
        value[:n] + chr(ord(each) ^ 1 << n % 5) + value[n + 1 :] for n, each in enumerate(value)
    ]


@pytest.mark.parametrize("column", ["seq", "v", "id", "at", "type", "data", "checksum"])
def test_a_flipped_bit_is_found_in_any_column(store_location, column):
    with closing(open_store(store_location)) as store:
        run(store.append("hurt", [queued(1, "100")]))
        [(true,)] = execute(store_location, f"SELECT {column} FROM {{events}}")
        for value in flipped(true)[:: 7 if column == "data" else 2]:
            execute(store_location, f"UPDATE {{events}} SET {column} = ?", value)
            with pytest.raises(StoreError, match="event 1 of the log 'hurt'") as raised:
                run(store.read("hurt"))
            assert raised.value.kind == "corrupt_log"
        assert run(store.list_logs())[0].status == "failed"


@pytest.mark.parametrize("column", ["id", "type", "data"])
@pytest.mark.parametrize("checksum", ["checksum", "NULL"])
def test_invalid_utf8_is_damage(tmp_path, column, checksum):
    with closing(open_store(path := str(tmp_path / "store.db"))) as store:
        run(store.append("hurt", [queued(1)]))
        invalid = f"replace({column}, 'e', CAST(x'e5' AS TEXT))"
        execute(path, f"UPDATE event_rows SET {column} = {invalid}, checksum = {checksum}")
        with pytest.raises(StoreError, match="event 1 of the log 'hurt'") as raised:
            run(store.read("hurt"))
        assert raised.value.kind == "corrupt_log"
