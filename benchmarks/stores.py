"""What waiting costs a store: an idle poll, a page of approvals, and live text's delay.

python benchmarks/stores.py [--store postgresql://...] [--quick]

Without `--store` it uses a new SQLite file. Filling a store takes minutes, and the logs that it
makes are deleted again.
"""

import argparse
import asyncio
import contextlib
import sys
import tempfile
import time
import uuid
from collections.abc import AsyncIterator, Iterable

from report import FLAT, Finding, growth, heading, line, machine, number, verdict
from work import expect

from turnfold.adapters import open_store
from turnfold.adapters.stores import Batch, IndexedStore
from turnfold.core.values.events import Opened
from turnfold.core.values.exchange import Delta
from turnfold.core.views.standing import Standing

PAGE = 50
PIECES = 100
POLL_SECONDS = 0.25


async def fill(store: IndexedStore, user: str, count: int, standing: Standing) -> None:
    async def add(numbers: Iterable[int]) -> None:
        for at in numbers:
            batch = Batch([Opened(user, seq=1, id="e1", at=at)], follows="", standing=standing)
            expect("an append", await store.append(uuid.uuid4().hex, batch), True)

    numbers = iter(range(count))
    await asyncio.gather(*(add(numbers) for _ in range(200)))


async def page_seconds(store: IndexedStore) -> float:
    """By the clock, so a server's work counts; the least, as the two sizes cannot take turns."""
    samples = []
    for _ in range(1000):
        started = time.perf_counter()
        expect("rows", len(await store.list_logs(status="awaiting_approval", limit=PAGE)), PAGE)
        samples.append(time.perf_counter() - started)
    return min(samples)


async def idle_share(store: IndexedStore, polls: int) -> float:
    cpu, started = time.process_time(), time.perf_counter()
    for _ in range(polls):
        expect("work", await store.find_work(0, limit=100), [])
        await asyncio.sleep(POLL_SECONDS)
    return (time.process_time() - cpu) / (time.perf_counter() - started)


async def publish(location: str, id: str) -> None:
    """Each piece is the time at which it was published."""
    with contextlib.closing(open_store(location)) as store:
        await store.try_lock(id)  # a driver is connected before its model speaks
        await store.read(id)
        for _ in range(PIECES):
            store.publish(id, 1, Delta("text", f"{time.time()} "))
            await asyncio.sleep(0.017)
        await asyncio.sleep(1)


async def longest_delay(store: IndexedStore, location: str, id: str) -> float:
    delays: list[float] = []
    stop = store.watch_live(
        id, lambda _, delta: delays.extend(time.time() - float(at) for at in delta.text.split())
    )
    arguments = (__file__, "--store", location, "--publish", id)
    await (await asyncio.create_subprocess_exec(sys.executable, *arguments)).wait()
    stop()
    expect("pieces", len(delays), PIECES)
    return max(delays)


async def findings(location: str, many: int, polls: int) -> AsyncIterator[Finding]:
    user, few, timers = uuid.uuid4().hex, many // 100, many // 10
    with contextlib.closing(open_store(location)) as store:
        try:
            await fill(store, user, PAGE, Standing("awaiting_approval"))
            await fill(store, user, few, Standing("idle"))
            small = await page_seconds(store)
            await fill(store, user, many - few, Standing("idle"))
            await fill(store, user, timers, Standing("waiting", due_at=2**50))
            what = f"a page of approvals among {few:,} and {many:,} logs"
            yield growth(what, small, await page_seconds(store), FLAT)
            share = await idle_share(store, polls)
            what = f"four polls a second, with {many:,} idle logs and {timers:,} timers"
            yield what, f"{share:.2%} of a core", "1%", verdict(share < 0.01)
            delay = await longest_delay(store, location, user)
            what = f"live text to another process, the slowest of {PIECES} pieces"
            yield what, f"{number(delay * 1000)} ms", "150 ms", verdict(delay <= 0.15)
        finally:
            await store.delete_user(user)


async def main(url: str | None, quick: bool) -> None:
    print(f"{machine()}\n\n{heading('What', 'Figure', 'Limit', 'Verdict')}")
    many, polls = (1000, 4) if quick else (100_000, 40)
    with tempfile.TemporaryDirectory() as folder:
        async for finding in findings(url or f"{folder}/store.db", many, polls):
            print(line(finding), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--store", help="a postgresql:// URL with no other work in it")
    parser.add_argument("--quick", action="store_true", help="smaller sizes, to see that it runs")
    parser.add_argument("--publish", help=argparse.SUPPRESS)
    given = parser.parse_args()
    asyncio.run(
        publish(given.store, given.publish) if given.publish else main(given.store, given.quick)
    )
