"""What a conversation costs when its log is long: the rows `reopen` and `aged` of limits.py.

Every turn has a key and three steps. Each size is measured in a process of its own.
"""

import asyncio
import json
import sys
import tempfile
import time
import uuid
from itertools import cycle
from pathlib import Path

from report import Findings, growth, number, verdict
from rounds import interleave, interleave_afresh, medians, peak_memory, serve
from work import ANSWER, Tally, add, expect

from turnfold import Agent, AsyncConversation, Compaction, Conversation
from turnfold.adapters import open_store
from turnfold.testing import ScriptedModel, call

STEPS = 3
SHORT = 1000  # events
TWICE = 2  # how much more it may cost to reopen a far longer log


def command(*arguments):
    return [sys.executable, __file__, *arguments]


def counter():
    script = cycle([*(call("add", a=n, b=1) for n in range(STEPS)), ANSWER])
    return Agent(ScriptedModel(script), tools=[add])


def compaction():
    """Low enough that even the short log has been summarised."""
    return Compaction(max_tokens=500, model=ScriptedModel(lambda request: "We counted."))


class Growing:
    """A conversation that takes turns until its log has some length."""

    def __init__(self, location=None, **options):
        self.store, self.agent, self.turns = open_store(location), counter(), 0
        self.chat = AsyncConversation(self.agent, id="bench", store=self.store, **options)

    async def length(self):
        return sum(log.length for log in await self.store.list_logs())

    async def grow_to(self, events):
        """The CPU seconds that it took, and the steps."""
        Tally.calls, before, start = 0, self.turns, time.process_time()
        while await self.length() < events:
            reply = await self.chat.send_message("Count.", key=f"turn-{self.turns}")
            expect("answer", reply.unwrap().content, ANSWER)
            self.turns += 1
            self.agent.model.requests.clear()  # a real model keeps none
        expect("tool calls", Tally.calls, STEPS * (self.turns - before))
        return {"cpu": time.process_time() - start, "steps": Tally.calls}

    async def close(self):
        await self.chat.close()
        self.store.close()


async def write(path, events):
    growing = Growing(path, compaction=compaction(), lazy=True)
    await growing.grow_to(events)
    await growing.close()


def reopen_once(path):
    agent, policy = counter(), compaction()
    imported, start = peak_memory(), time.process_time()
    with Conversation(agent, id="bench", store=path, compaction=policy, lazy=True) as chat:
        reply = chat.send_message("Count.", key=uuid.uuid4().hex).unwrap()
    seconds, peak = time.process_time() - start, peak_memory()
    expect("answer and tool calls", (reply.content, Tally.calls), (ANSWER, STEPS))
    expect("summary sent", "We counted." in agent.model.requests[0].messages[0].text, True)
    with Conversation(agent, id="bench", store=path, compaction=policy, lazy=True) as chat:
        chat.send_message("Count.", key="turn-0").unwrap()
    expect("tool calls after the oldest key", Tally.calls, STEPS)
    return {"cpu": seconds, "peak": peak / 1e6, "added": (peak - imported) / 1e6}


def reopen(runs: int) -> Findings:
    sizes = (SHORT, 100_000 if runs > 1 else 3000)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{size}.db") for size in sizes]
        for path, size in zip(paths, sizes, strict=True):
            asyncio.run(write(path, size))
        rounds = interleave_afresh([command("reopen", path) for path in paths], runs)
    short, long = map(medians, rounds)
    what = f"to open lazily, send with a key and close, at {sizes[0]:,} and {sizes[1]:,} events"
    yield growth(f"CPU {what}", short["cpu"], long["cpu"], TWICE)
    ratio = long["peak"] / short["peak"]
    peak, added = (f"{number(short[it])} and {number(long[it])} MB" for it in ("peak", "added"))
    figure = f"{peak}: {ratio:.2f} times; {added} above the imports"
    yield f"peak memory {what}", figure, f"{TWICE} times", verdict(ratio <= TWICE)


def age(runner, events, history):
    """Each round is a thousand more events. A short log starts again, so that it stays short."""

    def begin():
        growing = Growing(compaction=compaction() if history == "compacted" else None)
        runner.run(growing.grow_to(events - 500))
        return growing

    growing = begin()

    def one_round():
        nonlocal growing
        if events == SHORT:
            runner.run(growing.close())
            growing = begin()
        return runner.run(growing.grow_to(runner.run(growing.length()) + 1000))

    serve(one_round)
    runner.run(growing.close())


def aged(runs: int) -> Findings:
    """Totals, while the long log grows by a third: a median would hide rare, full collections."""
    size = 100_000 if runs > 1 else 3000
    for history in ("compacted", "whole"):
        found = interleave([command("age", it, history) for it in (SHORT, size)], size // 3000)
        short, long = (
            sum(each["cpu"] for each in rounds) / sum(each["steps"] for each in rounds)
            for rounds in found
        )
        yield growth(f"CPU per step at {SHORT:,} and {size:,} events, {history}", short, long)


if __name__ == "__main__":
    if sys.argv[1] == "reopen":
        print(json.dumps(reopen_once(sys.argv[2])))
    else:
        with asyncio.Runner() as runner:
            age(runner, int(sys.argv[2]), sys.argv[3])
