"""A worker under load: who goes first, and what it says of itself."""

import asyncio

from support.stores import until
from turnfold import Agent, AsyncRemoteConversation, Worker
from turnfold.adapters import open_store
from turnfold.host import Host
from turnfold.testing import ScriptedModel
from turnfold.worker import WorkerStats


def holding(release):
    """It answers a flood only once that is released."""

    async def script(request):
        if request.messages[-1].text == "flood":
            await release.wait()
        return "ok"

    return Agent(ScriptedModel(script), name="desk")


async def flood(store, count, user_id):
    for _ in range(count):
        async with AsyncRemoteConversation(store=store, user_id=user_id) as chat:
            (await chat.submit("flood")).unwrap()


def test_one_who_floods_delays_nobody_else(store_location):
    async def main():
        await flood(store_location, 25, "greedy")
        agent = holding(release := asyncio.Event())
        async with Worker(agent, store=store_location, concurrency=10) as worker:
            await until(lambda: (worker.stats().running, worker.stats().queued) == (9, 16))
            assert worker.stats().oldest_queued_s > 0
            for user_id in ("ann", "bob", None):
                where = {"store": store_location, "user_id": user_id, "timeout": 30}
                async with AsyncRemoteConversation(**where) as chat:
                    assert (await chat.send_message("hello")).unwrap().content == "ok"
            release.set()
            await until(lambda: worker.stats() == WorkerStats(0, 0, 0, 0))
            assert worker.is_alive
        assert not worker.is_alive

    asyncio.run(main())


def test_many_users_fill_every_slot(tmp_path):
    async def main():
        await flood(store := tmp_path / "s.db", 12, None)
        agent = holding(release := asyncio.Event())
        async with Worker(agent, store=store, concurrency=10) as worker:
            await until(lambda: (worker.stats().running, worker.stats().queued) == (10, 2))
            release.set()

    asyncio.run(main())


def test_a_turn_that_an_apps_client_begins_folds_its_log_once(monkeypatch):
    store, model, seqs_read = open_store(None), ScriptedModel(lambda _: "ok"), []
    read, host = store.read, Host(Agent(model, name="desk"), store)

    async def counting(id, after=0):
        events = await read(id, after)
        seqs_read.extend(event.seq for event in events)
        return events

    async def main():
        async with Worker.on(host) as worker:
            for turn in (1, 2, 3):
                seqs_read.clear()
                async with host.client("c", user_id="ann") as chat:
                    (await chat.submit("hello")).unwrap()
                await until(lambda n=turn: len(model.requests) == n and not worker.stats().running)

    monkeypatch.setattr(store, "read", counting)
    asyncio.run(main())
    assert seqs_read.count(1) == 1
