"""Snapshots, and the index of names beside them."""

import asyncio
from contextlib import closing

import pytest

from support.stores import execute, opened, queued
from turnfold.adapters import open_store
from turnfold.adapters.stores import Snapshot

run = asyncio.run


def at(seq, release="r1"):
    return Snapshot(release, seq, f"e{seq}", b"\0\xff state %d" % seq)


def fill(store):
    run(store.append("a", [opened("ann"), *map(queued, range(2, 10))]))
    assert run(store.save_snapshot("a", at(3), {"x": "1"}, base=0))


def look_up(store, names="xyz", release="r1", base=0):
    return run(store.look_up("a", list(names), release=release, base=base))


def test_a_snapshot_is_saved_only_for_its_own_event(any_store):
    assert not run(any_store.save_snapshot("a", at(1), {}, base=0))
    assert (run(any_store.load_snapshot("a")), look_up(any_store)) == (None, None)
    fill(any_store)
    for foreign in (Snapshot("r1", 4, "e5", b""), at(10), at(0)):
        assert not run(any_store.save_snapshot("a", foreign, {"y": "2"}, base=0))
    assert (run(any_store.load_snapshot("a")), look_up(any_store)) == (at(3), {"x": "1"})


def test_entries_are_added_only_where_they_leave_no_gap(any_store):
    fill(any_store)
    assert not run(any_store.save_snapshot("a", at(6), {"z": "gap"}, base=4))
    assert not run(any_store.save_snapshot("a", at(6, "r2"), {"z": "foreign"}, base=3))
    assert run(any_store.save_snapshot("a", at(6), {"y": "2"}, base=3))
    assert run(any_store.save_snapshot("a", at(5), {"y": "late"}, base=3))
    assert (run(any_store.load_snapshot("a")), look_up(any_store)) == (at(6), {"x": "1", "y": "2"})
    assert run(any_store.save_snapshot("a", at(7), {"x": "3"}, base=3))
    assert look_up(any_store, base=7) == {"x": "3", "y": "2"}
    assert look_up(any_store, "z") == look_up(any_store, "") == {}
    assert look_up(any_store, base=8) is look_up(any_store, release="r2") is None
    assert run(any_store.save_snapshot("a", at(2, "r2"), {"z": "4"}, base=0))
    assert look_up(any_store, release="r2") == {"z": "4"}


def test_names_and_values_are_any_text(any_store):
    fill(any_store)
    entries = {text: text for text in ("", "a\0b", "a\0c", "\ud800", "é" * 100_000, "'%s\"")}
    assert run(any_store.save_snapshot("a", at(4), entries, base=3))
    assert look_up(any_store, entries) == entries


@pytest.mark.parametrize("by_user", [False, True])
def test_a_deletion_takes_the_snapshot(any_store, by_user):
    fill(any_store)
    run(any_store.delete_user("ann") if by_user else any_store.delete("a"))
    run(any_store.append("a", [opened(), queued(2), queued(3)]))
    assert (run(any_store.load_snapshot("a")), look_up(any_store)) == (None, None)


@pytest.mark.parametrize("damage", ["data = 'other'", "seq = 2", "event_id = 'e2'", "release = ''"])
def test_damage_reads_as_nothing(store_location, damage):
    with closing(open_store(store_location)) as store:
        fill(store)
        execute(store_location, "UPDATE {prefix}snapshot_entries SET value = '9'")
        assert look_up(store) is None
        execute(store_location, f"UPDATE {{prefix}}snapshots SET {damage}")
        assert run(store.load_snapshot("a")) is None
        assert run(store.save_snapshot("a", at(3), {"x": "1"}, base=0))
        assert (run(store.load_snapshot("a")), look_up(store)) == (at(3), {"x": "1"})
