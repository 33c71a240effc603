"""What the durable stores promise to several processes."""

import asyncio
from contextlib import closing

import pytest

from support.stores import opened, until
from turnfold.adapters import open_store

run = asyncio.run


@pytest.fixture
def store(store_location):
    with closing(open_store(store_location)) as store:
        yield store


@pytest.mark.slow
def test_processes_create_a_store_together_and_lose_no_append(store, store_location, store_process):
    body = """
print("ready"); input()
for n in range(15):
    while not await store.append("a", [Paused(seq=len(await store.read("a")) + 1, id=f"{os.getpid()}-{n}")]):
        pass
"""  # noqa: E501
    writers = [store_process(store_location, body) for _ in range(3)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        print(file=writer.stdin, flush=True)
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert len({event.id for event in run(store.read("a"))}) == 45


def test_a_killed_process_leaves_its_appends_and_frees_its_lock(
    store, store_location, store_process
):
    async def scenario():
        heard = []
        await store.append("a", [opened()])
        store.watch("a", heard.append)
        await until(lambda: heard)
        body = "await store.try_lock('a'); await store.append('a', [Paused(seq=2)]); input()"
        holder = store_process(store_location, body)
        await until(lambda: 2 in heard)
        assert not await store.try_lock("a")
        assert await store.try_lock("b")
        holder.kill()
        await until(lambda: store.try_lock("a"))
        assert len(await store.read("a")) == 2

    run(scenario())


def test_two_objects_exclude_each_other_and_closing_frees_only_its_own(store, store_location):
    async def scenario():
        with closing(open_store(store_location)) as other:
            assert await store.try_lock("a")
            assert await other.try_lock("b")
            await other.unlock("a")
            assert not await other.try_lock("a")
        await until(lambda: store.try_lock("b"))
        with closing(open_store(store_location)) as third:
            assert not await third.try_lock("a")

    run(scenario())


def test_a_forked_child_is_a_process_like_any_other(store, store_location, store_process):
    body = """
import multiprocessing, threading
fork = multiprocessing.get_context("fork")
has_written, parent_closed = fork.Event(), fork.Event()

async def child():
    woken = threading.Event()
    store.watch("a", lambda length: woken.set())
    print("watching", woken.wait(30))
    print("parent's lock", await store.try_lock("a"))
    await store.append("a", [Paused(seq=2)])
    has_written.set()
    parent_closed.wait()
    while not await store.try_lock("a"):
        await asyncio.sleep(0.01)
    await store.append("a", [Paused(seq=4)])

await store.append("a", [Opened(seq=1)])
await store.try_lock("a")
store.watch("a", lambda length: None)
process = fork.Process(target=lambda: asyncio.run(child()), daemon=True)
process.start()
has_written.wait()
await store.append("a", [Paused(seq=3)])
store.close()
parent_closed.set()
process.join()
"""
    output, _ = store_process(store_location, body).communicate()
    assert output.splitlines() == ["watching True", "parent's lock False"]
    assert len(run(store.read("a"))) == 4
