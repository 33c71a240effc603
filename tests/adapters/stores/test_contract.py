"""What every store promises."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from attrs import frozen

from support.stores import opened, queued, until
from turnfold.adapters import LogInfo, Store, StoreError
from turnfold.core.values.events import Event, ToolFinished
from turnfold.core.values.messages import ToolResult

run = asyncio.run

ODD_IDS = ["", " ", "a b", "'; DROP TABLE logs; --", '"\\%s_', "../x\n", "1", "01", "😀" * 512]


@frozen(slots=False)
class GroupSampled(Event):
    type = "group_sampled"


def test_events_come_back_in_order_from_any_position(any_store):
    events = [opened("ann"), queued(2), queued(3)]
    assert isinstance(any_store, Store)
    assert run(any_store.append("a", events[:2]))
    assert run(any_store.append("a", events[2:]))
    for after in range(5):
        assert run(any_store.read("a", after)) == events[after:]
    assert run(any_store.read("unknown")) == []


@pytest.mark.parametrize("text", ["a\0b", "\\u0000", "é😀\u2028\r\n\"'%s", "x" * 2**20], ids=len)
def test_any_text_round_trips(any_store, text):
    events = [queued(1, text), ToolFinished(ToolResult("c", text), seq=2, at=2**53, epoch=1)]
    assert run(any_store.append("a", events))
    assert run(any_store.read("a")) == events


def test_an_append_at_the_wrong_position_adds_nothing(any_store):
    assert not run(any_store.append("a", [queued(2)]))
    assert run(any_store.list_logs()) == []
    assert run(any_store.append("a", [opened(), queued(2)]))
    for seq in (1, 2, 4):
        assert not run(any_store.append("a", [queued(seq, "no"), queued(seq + 1, "no")]))
    assert run(any_store.read("a")) == [opened(), queued(2)]


def test_a_malformed_batch_is_a_mistake(any_store):
    for events in ([], [queued(0)], [opened(), queued(3)]):
        with pytest.raises(ValueError, match="position"):
            run(any_store.append("a", events))


def test_of_rivals_on_several_threads_and_loops_one_wins_each_position(any_store):
    async def compete(name):
        appends = (
            any_store.append(f"log{n}", [queued(1, name), queued(2, name)]) for n in range(20)
        )
        return await asyncio.gather(*appends)

    with ThreadPoolExecutor() as pool:
        won = dict(zip("abcd", pool.map(lambda name: run(compete(name)), "abcd"), strict=True))
    for n in range(20):
        [winner] = [name for name in won if won[name][n]]
        assert run(any_store.read(f"log{n}")) == [queued(1, winner), queued(2, winner)]


def test_ids_are_arbitrary_text(any_store):
    async def scenario():
        for id in ODD_IDS:
            assert await any_store.append(id, [opened(id)])
            assert await any_store.try_lock(id)
        woken = set()
        for id in ODD_IDS:
            any_store.watch(id, lambda _, id=id: woken.add(id))
            assert await any_store.read(id) == [opened(id)]
            assert [log.id for log in await any_store.list_logs(user_id=id)] == [id]
        await until(lambda: woken == set(ODD_IDS))

    run(scenario())


def test_an_id_that_some_store_cannot_hold_is_refused_by_all(any_store):
    for id in ("a\0b", "\ud800", "x" * 513):
        for attempt in (
            any_store.append(id, [opened()]),
            any_store.append("a", [opened(id)]),
            any_store.read(id),
            any_store.try_lock(id),
            any_store.list_logs(user_id=id),
            any_store.delete(id),
            any_store.delete_user(id),
        ):
            with pytest.raises(StoreError, match=r"NUL|512"):
                run(attempt)
    assert run(any_store.list_logs()) == []


def test_the_listing_is_newest_first_and_by_user(any_store):
    run(any_store.append("a", [opened("ann", at=10)]))
    run(any_store.append("b", [opened("bob", at=20)]))
    run(any_store.append("g", [GroupSampled(seq=1, at=30)]))
    run(any_store.append("a", [queued(2, at=35), queued(3, at=40)]))
    ann = LogInfo("a", "conversation", "ann", 3, 10, 40)
    assert run(any_store.list_logs()) == [
        ann,
        LogInfo("g", "group", None, 1, 30, 30),
        LogInfo("b", "conversation", "bob", 1, 20, 20),
    ]
    assert run(any_store.list_logs(user_id="ann")) == [ann]


def test_a_deleted_log_is_gone_and_takes_no_more_events(any_store):
    for id, user in (("a", "ann"), ("b", "ann"), ("c", "ann"), ("d", "bob"), ("e", None)):
        run(any_store.append(id, [opened(user), queued(2)]))
    assert run(any_store.delete("a")) is True
    assert run(any_store.delete("a")) is False
    assert not run(any_store.append("a", [queued(3)]))
    assert run(any_store.delete_user("ann")) == 2
    assert [log.id for log in run(any_store.list_logs())] == ["d", "e"]
    assert run(any_store.append("a", [opened()]))
    assert run(any_store.read("a")) == [opened()]


def test_a_watcher_hears_of_earlier_and_later_growth_until_it_stops(any_store):
    async def scenario():
        heard, other = [], []
        await any_store.append("a", [opened()])
        stop = any_store.watch("a", heard.append)
        any_store.watch("a", other.append)
        await until(lambda: 1 in heard)
        await any_store.append("a", [queued(2)])
        await until(lambda: 2 in heard)
        stop()
        stop()
        await any_store.append("a", [queued(3)])
        await until(lambda: 3 in other)
        assert 3 not in heard

    run(scenario())


def test_a_lock_has_one_holder(any_store):
    async def scenario():
        assert sum(await asyncio.gather(*(any_store.try_lock("a") for _ in range(5)))) == 1
        assert await any_store.try_lock("b")
        await any_store.unlock("a")
        await any_store.unlock("never held")
        assert await any_store.try_lock("a")
        assert not await any_store.try_lock("b")

    run(scenario())


def test_cancelling_never_leaves_a_lock_held(any_store):
    async def cancelled(coroutine):
        task = asyncio.create_task(coroutine)
        await asyncio.sleep(0)
        task.cancel()
        return (await asyncio.gather(task, return_exceptions=True))[0]

    async def scenario():
        if await cancelled(any_store.try_lock("a")) is not True:
            assert await any_store.try_lock("a")
        await cancelled(any_store.try_lock("a"))
        assert not await any_store.try_lock("a")
        await cancelled(any_store.unlock("a"))
        assert await any_store.try_lock("a")

    run(scenario())
