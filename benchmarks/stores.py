"""A store as it fills: searches, a reviewer's page, attachments and idle watchers.

python benchmarks/stores.py [--store postgresql://...] [--quick]

Without `--store` it uses a new SQLite file. Filling a store takes minutes, and the logs that it
makes are deleted again.
"""

import argparse
import asyncio
import contextlib
import gc
import random
import tempfile
import time
import tracemalloc
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable

from attrs import evolve
from report import Finding, growth, heading, line, machine, number, verdict
from work import expect

from turnfold import Agent, AsyncConversation, Image
from turnfold.adapters import IndexedStore, open_store
from turnfold.adapters.stores import Batch
from turnfold.core import InputQueued, ModelReplied, Opened, Request, TurnEnded, TurnStarted
from turnfold.core.values.messages import said
from turnfold.core.views.status import LogStatus
from turnfold.testing import ScriptedModel

USERS = 500  # that the reviewer has, with a conversation each
RUN = uuid.uuid4().hex


async def fill(store: IndexedStore, numbers: range) -> None:
    """Conversations of one turn. The seventh alone has the word "zeppelin"."""

    async def add(some: Iterable[int]) -> None:
        for n in some:
            events = (
                Opened(f"{RUN}-{n}" if n < USERS else RUN, owner="shop"),
                InputQueued(said("user", f"Where is order {n}?" + " Zeppelin!" * (n == 7))),
                TurnStarted(),
                ModelReplied(said("assistant", "It has left our warehouse.")),
                TurnEnded(1),
            )
            stamped = (evolve(it, seq=seq, id=str(seq), at=n) for seq, it in enumerate(events, 1))
            batch = Batch(stamped, follows="", status=LogStatus("idle", owner="shop"))
            expect("an append", await store.append(f"{RUN}-{n}", batch), True)

    shared = iter(numbers)
    await asyncio.gather(*(add(shared) for _ in range(200)))


async def least_seconds(work: Callable[[], Awaitable[object]], runs: int = 200) -> float:
    """By the clock, so a server's work counts; the least, as the two sizes cannot take turns."""
    samples = []
    for _ in range(runs):
        started = time.perf_counter()
        await work()
        samples.append(time.perf_counter() - started)
    return min(samples)


async def listings(store: IndexedStore, few: int, many: int) -> AsyncIterator[Finding]:
    users = [f"{RUN}-{n}" for n in range(USERS)]

    async def search() -> None:
        expect("found", len(await store.list_logs(agent="shop", text="zeppelin", limit=50)), 1)

    async def page() -> None:
        expect("rows", len(await store.list_logs(agent="shop", user_id=users, limit=50)), 50)

    await fill(store, range(few))
    small = [await least_seconds(each) for each in (search, page)]
    await fill(store, range(few, many))
    started = time.process_time()
    await search()
    indexing = (time.process_time() - started) / (many - few)
    large = [await least_seconds(each) for each in (search, page)]
    among = f"among {few:,} and {many:,} conversations"
    yield growth(f"a search for a rare word, {among}", small[0], large[0], 3)
    yield growth(f"a page for a reviewer of {USERS} users, {among}", small[1], large[1], 3)
    yield "indexing a conversation of one turn", f"{number(indexing * 1e6)} µs of CPU", "", ""


async def text_step(store: IndexedStore, images: int) -> tuple[float, int]:
    """The CPU and the peak of memory to open the chat, and have one line answered."""

    def answer(request: Request) -> str:  # as a provider's format does, it reads what it is sent
        sent = (it for message in request.messages for it in message.attachments)
        return f"I see {sum(len(each.data) for each in sent)} characters."

    def chat() -> AsyncConversation:
        agent = Agent(ScriptedModel(answer), name="shop")
        return AsyncConversation(agent, id=f"{RUN}-{images}-images", user_id=RUN, store=store)

    async def step() -> float:
        gc.collect()
        started = time.process_time()
        async with chat() as opened:
            (await opened.send_message("And now?")).unwrap()
        return time.process_time() - started

    async with chat() as opened:
        for n in range(images):
            photo = Image(b"\x89PNG\r\n\x1a\n" + random.Random(n).randbytes(2 * 10**6))
            (await opened.add_message("user", photo)).unwrap()
    seconds = min([await step() for _ in range(5)])
    tracemalloc.start()
    await step()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return seconds, peak


async def attachments(store: IndexedStore, few: int, many: int) -> AsyncIterator[Finding]:
    (small, low), (large, high) = await text_step(store, few), await text_step(store, many)
    what = f"a text step in a chat with {few} and {many} images of 2 MB"
    yield growth(f"{what}: CPU", small, large, 2)
    figure = f"{number(low / 1e6)} and {number(high / 1e6)} MB: {high / low:.2f} times"
    yield f"{what}: memory", figure, "2 times", verdict(high / low <= 2)


async def idle_share(store: IndexedStore, count: int, seconds: float) -> float:
    with contextlib.ExitStack() as watches:
        for n in range(count):
            watches.callback(store.watch(f"{RUN}-{n}", lambda length: None))
            watches.callback(store.watch_live(f"{RUN}-{n}", lambda basis, delta: None))
        await asyncio.sleep(1)
        started = time.process_time()
        await asyncio.sleep(seconds)
        return (time.process_time() - started) / seconds


async def watchers(store: IndexedStore, seconds: float) -> AsyncIterator[Finding]:
    few, many = await idle_share(store, 100, seconds), await idle_share(store, 1000, seconds)
    figure = f"{few:.2%} and {many:.2%} of a core: {many / few:.2f} times"
    yield "100 and 1,000 idle watchers", figure, "2 times", verdict(many / few <= 2)


async def main(url: str | None, quick: bool) -> None:
    print(f"{machine()}\n\n{heading('What', 'Figure', 'Limit', 'Verdict')}")
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(open_store(url or f"{folder}/store.db")) as store,
    ):
        try:
            for findings in (
                listings(store, 1000, 3000 if quick else 100_000),
                watchers(store, 2 if quick else 20),
                attachments(store, 10, 20 if quick else 100),
            ):
                async for finding in findings:
                    print(line(finding), flush=True)
        finally:
            for user in (RUN, *(f"{RUN}-{n}" for n in range(USERS))) if url else ():
                await store.delete_user(user)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--store", help="a postgresql:// URL with no other work in it")
    parser.add_argument("--quick", action="store_true", help="smaller sizes, to see that it runs")
    given = parser.parse_args()
    asyncio.run(main(given.store, given.quick))
