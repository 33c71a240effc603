"""Turns per second through workers, with Temporal and without, and the time to take over.

python benchmarks/workers.py --store postgresql://... [--temporal HOST:PORT] [--quick]

A turn is two scripted model calls and one tool call, so the figures are those of the machinery.
The logs that it makes in the store are deleted again.
"""

import argparse
import asyncio
import contextlib
import os
import signal
import statistics
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from report import machine, number, table
from work import ANSWER, add, expect

from turnfold import Agent, AsyncRemoteConversation, ToolCall
from turnfold.adapters import Store, open_store
from turnfold.core import Request
from turnfold.testing import ScriptedModel, call


async def vanish(by: int) -> None:
    """Kill or freeze the worker, in the middle of a call."""
    os.kill(os.getpid(), by)
    await asyncio.Event().wait()


def script(request: Request) -> ToolCall | str:
    last = request.messages[-1]
    if last.role != "user":
        return ANSWER
    return call("vanish", by=int(last.text)) if last.text.isdecimal() else call("add", a=1, b=1)


agent = Agent(ScriptedModel(script), name="benchmark", tools=[add, vanish])


class Fleet:
    """Workers, on a task queue of their own if any. Its name is also the user of every log."""

    def __init__(self, store: Store, url: str, temporal: str | None) -> None:
        self._store, self._url = store, url
        self.name = f"benchmark-{uuid.uuid4().hex}"
        self._queue = {"temporal": temporal, "task_queue": self.name} if temporal else {}

    @contextlib.contextmanager
    def worker(self) -> Iterator[None]:
        options = [f"--{name.replace('_', '-')}={value}" for name, value in self._queue.items()]
        with subprocess.Popen(
            [sys.executable, "-m", "turnfold", "worker", "--agent=workers:agent", *options],
            cwd=Path(__file__).parent,
            env=os.environ | {"TURNFOLD_STORE": self._url},
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                assert process.stderr is not None
                if "serving" not in (first := process.stderr.readline()):
                    sys.exit(first)
                asyncio.get_running_loop().run_in_executor(None, process.stderr.read)
                yield
            finally:
                process.kill()

    def chat(self) -> AsyncRemoteConversation:
        return AsyncRemoteConversation(
            store=self._store, agent=agent.name, user_id=self.name, timeout=120, **self._queue
        )

    async def converse(self, turns: int) -> None:
        async with self.chat() as chat:
            for _ in range(turns):
                expect("answer", (await chat.send_message("Add.")).unwrap().content, ANSWER)
            messages = (await chat.read()).unwrap().messages
        sums = [message.tool_result.content for message in messages if message.tool_result]
        expect("tool results", sums, ["2"] * turns)


async def turns_per_second(fleet: Fleet, conversations: int, turns: int) -> float:
    await asyncio.gather(*[fleet.converse(1) for _ in range(conversations)])  # a warm-up
    start = time.perf_counter()
    await asyncio.gather(*[fleet.converse(turns) for _ in range(conversations)])
    return conversations * turns / (time.perf_counter() - start)


async def seconds_to_take_over(fleet: Fleet, store: Store, by: signal.Signals) -> float:
    """From the call in which a worker vanishes, to the next driver's first event."""
    async with fleet.chat() as chat:
        expect("answer", (await chat.send_message(str(by.value))).unwrap().content, ANSWER)
    events = await store.read(chat.id)
    [lost] = [event for event in events if event.type == "tool_started"]
    taken = next(event for event in events[lost.seq :] if event.type == "driver_started")
    return (taken.at - lost.at) / 1000


async def figures(store: Store, url: str, temporal: str | None, is_quick: bool) -> dict[str, str]:
    conversations, turns, runs = (10, 2, 1) if is_quick else (50, 10, 3)
    found = {}

    @contextlib.asynccontextmanager
    async def workers(count: int):
        fleet = Fleet(store, url, temporal)
        try:
            with contextlib.ExitStack() as running:
                for _ in range(count):
                    running.enter_context(fleet.worker())
                yield fleet
        finally:
            await store.delete_user(fleet.name)

    for count, name in ((1, "one worker"), (2, "two workers")):
        async with workers(count) as fleet:
            rate = await turns_per_second(fleet, conversations, turns)
        found[f"{conversations} conversations, {name}"] = f"{number(rate)} turns/s"
    async with workers(1) as fleet:
        rate = await turns_per_second(fleet, 1, 2 * turns)
    found["A turn of one conversation alone"] = f"{number(1000 / rate)} ms"
    for by, name in ((signal.SIGKILL, "killed"), (signal.SIGSTOP, "frozen")):
        samples = []
        for _ in range(runs):
            async with workers(2) as fleet:
                samples.append(await seconds_to_take_over(fleet, store, by))
        found[f"Taking over from a {name} worker"] = f"{number(statistics.median(samples))} s"
    return found


async def main(url: str, temporal: str | None, is_quick: bool) -> None:
    with contextlib.closing(open_store(url)) as store:
        columns = {"`Worker`": await figures(store, url, None, is_quick)}
        if temporal:
            columns["Temporal"] = await figures(store, url, temporal, is_quick)
    rows = ([what, *(each[what] for each in columns.values())] for what in columns["`Worker`"])
    print(f"{machine()}\n\n{table(['What', *columns], rows)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--store", required=True, help="a postgresql:// URL")
    parser.add_argument("--temporal", metavar="HOST:PORT")
    parser.add_argument("--quick", action="store_true", help="smaller sizes, to see that it runs")
    arguments = parser.parse_args()
    if not arguments.store.startswith("postgres"):
        parser.error("--store must be PostgreSQL: on SQLite, a frozen worker keeps its locks")
    asyncio.run(main(arguments.store, arguments.temporal, arguments.quick))
