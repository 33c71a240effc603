"""Whose a log is, who serves a store, and how users take turns."""

import asyncio
from datetime import UTC, datetime

import pytest

from support.stores import batch, opened, queued
from turnfold.adapters.stores import Backlog, Server
from turnfold.core.values.events import Opened
from turnfold.core.values.owners import NO_WORKER, owns

run = asyncio.run

OWNERS = ["shop", "payroll", "assistant", "assistant#", "assistant#a", "assistant#b", "assistants"]
DAY = 86_400_000


def add(store, id, owner="shop", user=None, at=1, status="working", **more):
    more = {"has_work": status == "working", **more}
    assert run(store.append(id, batch([opened(user, at)], "", status, owner=owner, **more)))


def listed(store, **options):
    return [log.id for log in run(store.list_logs(**options))]


def test_an_agent_sees_the_logs_that_it_owns(any_store):
    for owner in (*OWNERS, NO_WORKER, None):
        add(any_store, str(owner), owner, "ann")
    for identity in OWNERS:
        own = sorted(owner for owner in OWNERS if owns(identity, owner))
        assert listed(any_store, agent=identity) == own
        assert listed(any_store, agent=identity, user_id="ann") == own
        assert listed(any_store, agent=identity, unowned=True) == ["None", *own]
        assert run(any_store.find_work(0, limit=99, agent=identity)) == ["None", *own]
    assert listed(any_store, agent=["shop", "payroll"]) == ["payroll", "shop"]
    assert listed(any_store, agent=[]) == listed(any_store, agent="") == []
    assert run(any_store.find_work(0, limit=99)) == sorted([*OWNERS, "None"])
    names = {log.id: log.agent for log in run(any_store.list_logs())}
    assert [names[id] for id in ("shop", "assistant#a", NO_WORKER, "None")] == [
        *("shop", "assistant", None, None)
    ]


def test_the_owner_of_copied_events_is_worked_out(any_store):
    run(any_store.append("a", [Opened(owner="shop", seq=1), queued(2)]))
    assert run(any_store.find_work(0, limit=9, agent="payroll")) == []
    assert listed(any_store, agent="shop") == ["a"]


@pytest.mark.parametrize("oldest_first", [False, True])
@pytest.mark.parametrize("users", [None, {"u0", "u1"}])
def test_pages_of_several_agents_and_users_join_up(any_store, oldest_first, users):
    for n in range(14):
        add(any_store, f"{n:02}", OWNERS[n % 2], f"u{n % 3}", n // 3, ("idle", "paused")[n > 6])
    options = {"user_id": users, "oldest_first": oldest_first, "limit": 3}
    paged = []
    while page := run(any_store.list_logs(**options, before=paged[-1] if paged else None)):
        paged += page
    wanted = [n for n in range(14) if not users or n % 3 < 2]
    wanted.sort(key=lambda n: (-(n // 3), n), reverse=oldest_first)
    assert [int(log.id) for log in paged] == wanted


def test_since_takes_an_aware_time(any_store):
    add(any_store, "old", at=999)
    add(any_store, "new", at=1000)
    assert listed(any_store, since=datetime.fromtimestamp(1, UTC)) == ["new"]
    with pytest.raises(ValueError, match="aware"):
        listed(any_store, since=datetime(2020, 1, 1))
    with pytest.raises(TypeError, match="since is a datetime"):
        listed(any_store, since=1000)


def test_an_agent_serves_while_it_has_logs_or_for_a_day(any_store):
    run(any_store.serve(Server("shop", "sells\0", has_answered=True), 0))
    run(any_store.serve(Server("shop", "sells"), 5))
    run(any_store.serve(Server("payroll"), 0))
    shop = Server("shop", "sells", has_answered=True)
    assert run(any_store.servers(DAY - 1)) == [Server("payroll"), shop]
    assert run(any_store.servers(DAY)) == [shop]
    add(any_store, "a", "payroll")
    assert run(any_store.servers(9 * DAY)) == [Server("payroll")]
    run(any_store.delete("a"))
    assert run(any_store.servers(9 * DAY)) == []


def test_the_backlog_is_counted_by_agent(any_store):
    add(any_store, "running", at=1)
    add(any_store, "queued", at=7, due_at=8)
    add(any_store, "due", status="waiting", due_at=9)
    add(any_store, "later", status="waiting", due_at=99)
    add(any_store, "failed", status="failed")
    add(any_store, "theirs", "payroll", status="failed")
    assert run(any_store.count_work(10, skip=["running"], agent="shop")) == Backlog(2, 7, 1)
    assert run(any_store.count_work(10, agent="payroll")) == Backlog(0, None, 1)


@pytest.fixture
def flooded(any_store):
    async def flood():
        for n in range(130):
            events = batch([opened("flood", n + 1)], "", "working", has_work=True)
            await any_store.append(f"f{n}", events)

    run(flood())
    for id, user, at in (("a1", "ann", 500), ("a2", "ann", 501), ("b", "bob", 502)):
        add(any_store, id, user=user, at=at)
    return any_store


def test_users_take_turns_behind_a_flood(flooded):
    assert run(flooded.find_work(900, limit=6)) == ["f0", "a1", "b", "f1", "a2", "f2"]


def test_a_worker_with_one_slot_takes_users_in_turn(flooded):
    taken = []
    for now in range(900, 906):
        [id] = run(flooded.find_work(now, limit=1))
        taken.append(id)
        run(flooded.append(id, batch([queued(2)], "e1")))
    assert taken == ["f0", "a1", "b", "f1", "a2", "f2"]


def test_spare_slots_go_to_users_who_have_none(flooded):
    add(flooded, "x", at=600)
    add(flooded, "y", at=601)
    found = run(flooded.find_work(900, limit=9, skip=["f0", "b"], unserved_only=True))
    assert found == ["a1", "x", "y"]
