"""Batches, listings by status, and finding work."""

import asyncio

import pytest

from support.stores import batch, opened, queued
from turnfold.adapters.stores import IndexedStore
from turnfold.core.groups.events import GroupReset
from turnfold.core.values.events import Ended, Paused, TurnEnded

run = asyncio.run


def ids(listing):
    return [log.id for log in run(listing)]


def test_our_stores_are_indexed(any_store):
    assert isinstance(any_store, IndexedStore)


def test_a_batch_lands_only_after_the_event_that_it_names(any_store):
    assert not run(any_store.append("a", batch([opened()], "e0")))
    assert run(any_store.append("a", batch([opened()])))
    assert not run(any_store.append("a", batch([queued(2)], "another log's", "working")))
    assert not run(any_store.append("a", batch([queued(2)], "", "working")))
    assert [(log.length, log.status) for log in run(any_store.list_logs())] == [(1, "idle")]
    assert run(any_store.append("a", [queued(2)]))
    assert not run(any_store.append("a", batch([queued(3)], "e1")))
    assert run(any_store.append("a", batch([queued(3)], "e2", "waiting", due_at=9)))
    assert [(log.status, log.due_at) for log in run(any_store.list_logs())] == [("waiting", 9)]
    assert run(any_store.read("a")) == [opened(), queued(2), queued(3)]


@pytest.mark.parametrize("user_id", [None, "ann"])
@pytest.mark.parametrize("status", [None, "paused"])
def test_pages_join_up_to_the_whole_listing(any_store, user_id, status):
    logs = [
        (f"{'aBé'[n % 3]}{n}", n // 4, ("ann", "bob")[n % 5 == 0], ("idle", "paused")[n % 3 > 0])
        for n in range(20)
    ]
    for id, at, user, its_status in logs:
        run(any_store.append(id, batch([opened(user, at)], "", its_status)))
    paged = []
    options = {"user_id": user_id, "status": status, "limit": 3}
    while page := run(any_store.list_logs(**options, before=paged[-1] if paged else None)):
        assert len(page) <= 3
        paged += page
    assert [(log.id, log.updated_at, log.user_id, log.status) for log in paged] == [
        log
        for log in sorted(logs, key=lambda log: (-log[1], log[0]))
        if user_id in (None, log[2]) and status in (None, log[3])
    ]


@pytest.mark.parametrize(
    "options", [{"status": "asleep"}, {"limit": -1}, {"limit": "5"}, {"limit": True}, {"before": 3}]
)
def test_a_bad_option_is_named(any_store, options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        run(any_store.list_logs(**options))


def test_work_is_found_longest_waiting_first(any_store):
    for id, events, standing in [
        ("idle", [opened()], {}),
        ("new", [opened(at=500)], {"has_work": True}),
        ("old", [opened(at=10)], {"has_work": True}),
        ("due", [opened()], {"due_at": 100}),
        ("both", [opened(at=400)], {"has_work": True, "due_at": 50}),
        ("later", [opened()], {"due_at": 101}),
        ("group", [GroupReset(seq=1)], {"has_work": True, "due_at": 1}),
    ]:
        run(any_store.append(id, batch(events, **standing)))
    assert run(any_store.find_work(100, limit=9)) == ["old", "both", "due", "new"]
    assert run(any_store.find_work(100, limit=2, skip={"old", "both"})) == ["due", "new"]
    run(any_store.append("both", batch([queued(2)], "e1")))
    run(any_store.delete("old"))
    assert run(any_store.find_work(101, limit=9)) == ["due", "later", "new"]


def test_plain_appends_are_folded_and_a_bad_log_stops_no_other(any_store, caplog):
    run(any_store.append("bad", [opened(), TurnEnded(7, seq=2, at=4)]))
    run(any_store.append("asked", batch([opened("ann")])))
    run(any_store.append("asked", [queued(2)]))
    run(any_store.append("ended", [opened(), Ended(seq=2, at=3)]))
    assert ids(any_store.list_logs(user_id="ann", status="working")) == ["asked"]
    assert run(any_store.find_work(0, limit=9)) == ["asked"]
    run(any_store.append("asked", [Paused(seq=3, at=2)]))
    assert [log.status for log in run(any_store.list_logs())] == ["failed", "ended", "paused"]
    assert run(any_store.find_work(0, limit=9)) == []
    assert caplog.text.count("'bad' cannot be read") == 1


def test_more_stale_logs_than_a_page_are_all_folded(any_store):
    async def scenario():
        await asyncio.gather(*(any_store.append(str(n), [opened(), queued(2)]) for n in range(210)))
        assert len(await any_store.find_work(0, limit=999)) == 210

    run(scenario())


def test_a_log_of_many_pages_is_read_whole(any_store):
    events = [queued(seq, "x" * 2**21 if seq < 5 else "x") for seq in range(1, 1100)]
    run(any_store.append("a", events))
    assert run(any_store.read("a")) == events
    assert run(any_store.read("a", 599)) == events[599:]
