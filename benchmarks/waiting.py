"""Among many idle conversations: a page of approvals, an idle worker, timers and live text.

python benchmarks/waiting.py [--store postgresql://...] [--quick]

The worker is a process of its own. Without `--store` it uses a new SQLite file. Filling a store
takes minutes, and the logs that it makes are deleted again.
"""

import argparse
import asyncio
import contextlib
import sys
import tempfile
import time
import uuid
from collections.abc import AsyncIterator, Callable, Iterable
from datetime import UTC, datetime, timedelta

from report import Finding, growth, heading, line, machine, number, verdict
from returns.result import Result
from work import expect

from turnfold import Agent, AsyncRemoteConversation, Delta, Worker
from turnfold.adapters import open_store
from turnfold.adapters.stores import Batch, IndexedStore
from turnfold.core import Fault, Opened, Request, Response
from turnfold.core.views.status import LogStatus
from turnfold.testing import ScriptedModel

PAGE = 50
PIECES = 100
TIMERS = 20


class Ticker(ScriptedModel):
    """Asked for the time, it says so again and again: each piece is when it was sent."""

    async def respond(
        self, request: Request, on_delta: Callable[[Delta], None]
    ) -> Result[Response, Fault]:
        text = ""
        for _ in range(PIECES if request.messages[-1].text == "Time?" else 1):
            await asyncio.sleep(0.017)
            on_delta(Delta("text", piece := f"{time.time()} "))
            text += piece
        return await ScriptedModel(text).respond(request, lambda _: None)


async def serve(location: str) -> None:
    """Answers each line of stdin with the processor time that it has used, in all threads."""
    async with Worker(Agent(Ticker([])), store=location):
        while await asyncio.to_thread(sys.stdin.readline):
            print(time.process_time(), flush=True)


async def fill(store: IndexedStore, user: str, count: int, status: LogStatus) -> None:
    async def add(numbers: Iterable[int]) -> None:
        for at in numbers:
            batch = Batch([Opened(user, seq=1, id="e1", at=at)], follows="", status=status)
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


async def idle_share(worker: asyncio.subprocess.Process, seconds: float) -> float:
    async def used() -> float:
        assert worker.stdin and worker.stdout
        worker.stdin.write(b"\n")
        return float(await worker.stdout.readline())

    before, started = await used(), time.perf_counter()
    await asyncio.sleep(seconds)
    return (await used() - before) / (time.perf_counter() - started)


async def timer_delay(store: IndexedStore, user: str, seconds: float) -> float:
    """From the time that it was set for, to the start of its turn."""
    due = datetime.now(UTC) + timedelta(seconds=seconds)
    async with AsyncRemoteConversation(store=store, user_id=user) as chat:
        (await chat.submit("Ring.", at=due)).unwrap()
        await asyncio.sleep(seconds + 2)
        (await chat.read()).unwrap()
        starts = [event.at for event in chat.events() if event.type == "turn_started"]
    expect("turns within two seconds of a timer", len(starts), 1)
    return starts[0] / 1000 - due.timestamp()


async def text_delay(store: IndexedStore, user: str) -> float:
    delays: list[float] = []
    async with AsyncRemoteConversation(store=store, user_id=user) as chat:
        (await chat.submit("Time?")).unwrap()
        async with contextlib.aclosing(chat.watch()) as items:
            async for item in items:
                if isinstance(item, Delta):
                    delays += [time.time() - float(at) for at in item.text.split()]
                elif item.type == "turn_ended":
                    break
    expect("pieces", len(delays), PIECES)
    return max(delays)


async def findings(location: str, many: int, idle_seconds: float) -> AsyncIterator[Finding]:
    user, timers, pipe = uuid.uuid4().hex, many // 10, asyncio.subprocess.PIPE
    async with contextlib.AsyncExitStack() as stack:
        store = stack.enter_context(contextlib.closing(open_store(location)))
        stack.push_async_callback(store.delete_user, user)
        await fill(store, user, PAGE, LogStatus("awaiting_approval"))
        await fill(store, user, few := many // 100, LogStatus("idle"))
        small = await page_seconds(store)
        await fill(store, user, many - few, LogStatus("idle"))
        await fill(store, user, timers, LogStatus("idle", due_at=2**50))
        what = f"a page of approvals among {few:,} and {many:,} logs"
        yield growth(what, small, await page_seconds(store))

        command = (sys.executable, __file__, "--store", location, "--serve")
        worker = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
        stack.push_async_callback(worker.wait)
        stack.callback(worker.kill)

        share = await idle_share(worker, idle_seconds)
        what = f"an idle worker, with {many:,} idle conversations and {timers:,} timers"
        yield what, f"{share:.2%} of a core", "1%", verdict(share < 0.01)
        delays = (timer_delay(store, user, 1 + each * 0.13) for each in range(TIMERS))
        delay = max(await asyncio.gather(*delays))
        what = f"from a timer's time to its turn, the slowest of {TIMERS}"
        yield what, f"{number(delay * 1000)} ms", "1,000 ms", verdict(delay <= 1)
        delay = await text_delay(store, user)
        what = f"from a worker's model to a watcher, the slowest of {PIECES} pieces"
        yield what, f"{number(delay * 1000)} ms", "150 ms", verdict(delay <= 0.15)


async def main(url: str | None, quick: bool) -> None:
    print(f"{machine()}\n\n{heading('What', 'Figure', 'Limit', 'Verdict')}")
    many, idle_seconds = (1000, 3) if quick else (100_000, 20)
    with tempfile.TemporaryDirectory() as folder:
        async for finding in findings(url or f"{folder}/store.db", many, idle_seconds):
            print(line(finding), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--store", help="a postgresql:// URL with no other work in it")
    parser.add_argument("--quick", action="store_true", help="smaller sizes, to see that it runs")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    asyncio.run(serve(given.store) if given.serve else main(given.store, given.quick))
