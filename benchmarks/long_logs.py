"""What a conversation costs when its log is long: the rows `reopen` and `aged` of limits.py.

Every turn has a key and three steps. Each size is measured in a process of its own.
"""

import asyncio
import json
import statistics
import sys
import tempfile
import time
import uuid
from contextlib import closing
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


async def take_turns(chat, agent, turns):
    """The CPU seconds for each step."""
    Tally.calls, start = 0, time.process_time()
    for _ in range(turns):
        reply = await chat.send_message("Count.", key=uuid.uuid4().hex)
        expect("answer", reply.unwrap().content, ANSWER)
        agent.model.requests.clear()  # a real model keeps none
    expect("tool calls", Tally.calls, STEPS * turns)
    return (time.process_time() - start) / Tally.calls


async def write(path, events):
    agent = counter()
    with closing(open_store(path)) as store:
        options = {"id": "bench", "store": store, "compaction": compaction(), "lazy": True}
        async with AsyncConversation(agent, **options) as chat:
            (await chat.send_message("Count.", key="oldest")).unwrap()
            while (await store.list_logs())[0].length < events:
                await take_turns(chat, agent, 5)


def reopen_once(path):
    agent, policy = counter(), compaction()
    imported, start = peak_memory(), time.process_time()
    with Conversation(agent, id="bench", store=path, compaction=policy, lazy=True) as chat:
        reply = chat.send_message("Count.", key=uuid.uuid4().hex).unwrap()
    seconds, peak = time.process_time() - start, peak_memory()
    expect("answer and tool calls", (reply.content, Tally.calls), (ANSWER, STEPS))
    expect("summary sent", "We counted." in agent.model.requests[0].messages[0].text, True)
    with Conversation(agent, id="bench", store=path, compaction=policy, lazy=True) as chat:
        chat.send_message("Count.", key="oldest").unwrap()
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
    """Each round adds about a thousand events. A short log starts again, so that it stays short."""
    agent, policy = counter(), compaction() if history == "compacted" else None

    def grown():
        chat = AsyncConversation(agent, compaction=policy)
        while (missing := events - 500 - len(chat.events())) > 0:
            runner.run(take_turns(chat, agent, missing // 30 + 1))
        return chat

    chat = grown()

    def one_round():
        nonlocal chat
        if events == SHORT:
            runner.run(chat.close())
            chat = grown()
        return runner.run(take_turns(chat, agent, 70))

    serve(one_round)
    runner.run(chat.close())


def aged(runs: int) -> Findings:
    """Means, while the long log grows by a third: a median would hide rare, full collections."""
    size = 100_000 if runs > 1 else 3000
    for history in ("compacted", "whole"):
        found = interleave([command("age", it, history) for it in (SHORT, size)], size // 3000)
        what = f"CPU per step at {SHORT:,} and {size:,} events, {history}"
        yield growth(what, *map(statistics.mean, found))


if __name__ == "__main__":
    if sys.argv[1] == "reopen":
        print(json.dumps(reopen_once(sys.argv[2])))
    else:
        with asyncio.Runner() as runner:
            age(runner, int(sys.argv[2]), sys.argv[3])
