"""How turnfold's costs grow, each against its limit. Needs nothing but turnfold.

python benchmarks/limits.py [--quick] [ROW ...]

Each row runs in a process of its own. The exit status is 1 if a limit is missed.
"""

import argparse
import asyncio
import gc
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

from long_logs import aged, reopen
from report import Findings, growth, heading, line, machine, number, verdict
from work import ANSWER, add, check_turn, expect

from turnfold import Agent, AsyncConversation, Timeline, arun_loop, read_log, write_log
from turnfold.core import replay
from turnfold.testing import ScriptedModel, call


def cpu_seconds(*works: Callable[[], object], runs: int) -> list[float]:
    """Each one's median, after a warm-up. They take turns, so that noise falls on all alike."""
    samples: list[list[float]] = [[] for _ in works]
    for _ in range(runs + 1):
        for work, times in zip(works, samples, strict=True):
            gc.collect()
            start = time.process_time()
            work()
            times.append(time.process_time() - start)
    return [statistics.median(times[1:]) for times in samples]


def script(steps: int) -> ScriptedModel:
    return ScriptedModel([*(call("add", a=n, b=1) for n in range(steps)), ANSWER])


def results_in(chat: AsyncConversation) -> list[object]:
    return [event.result.content for event in chat.events() if event.type == "tool_finished"]


async def by_loop(steps: int) -> None:
    asked = [{"role": "user", "content": "Count."}]
    messages = (await arun_loop(asked, [add], script(steps), max_iterations=steps + 1)).unwrap()
    results = [message["content"][0]["content"] for message in messages[2::2]]
    check_turn(steps, messages[-1]["content"][0]["text"], results)


async def by_conversation(steps: int, store: Path | None = None) -> AsyncConversation:
    agent = Agent(script(steps), tools=[add], max_iterations=steps + 1)
    async with AsyncConversation(agent, id="bench", store=store) as chat:
        reply = (await chat.send_message("Count.")).unwrap()
    check_turn(steps, reply.content, results_in(chat))
    return chat


def step(runs: int) -> Findings:
    with asyncio.Runner() as runner:
        for name, turn in (("arun_loop", by_loop), ("AsyncConversation", by_conversation)):
            short, long = cpu_seconds(
                lambda turn=turn: runner.run(turn(100)),
                lambda turn=turn: runner.run(turn(1000)),
                runs=runs,
            )
            yield growth(f"CPU per step at 100 and 1,000 steps, `{name}`", short / 100, long / 1000)


def durable_turn(steps: int, store: str) -> None:
    async def add(a: int, b: int) -> str:
        """Add two numbers, at length."""
        return str(a + b).ljust(200, ".")

    async def turn() -> None:
        agent = Agent(script(steps), tools=[add], max_iterations=steps + 1)
        async with AsyncConversation(agent, store=store) as chat:
            reply = (await chat.send_message("Count.")).unwrap()
        check_turn(steps, reply.content, [str(each).rstrip(".") for each in results_in(chat)])

    asyncio.run(turn())


def durable_costs(steps: int, strace: str | None) -> tuple[int, int, int]:
    """A whole process's syncs, those of them that were of the main file, and the bytes it left."""
    with tempfile.TemporaryDirectory() as folder:
        store, trace = Path(folder, "store", "bench.db"), Path(folder, "trace")
        syncs = "trace=fsync,fdatasync,sync_file_range,msync,sync,syncfs"
        tracer = [strace, "-f", "-y", "-e", syncs, "-o", str(trace)] if strace else []
        code = f"import limits; limits.durable_turn({steps}, {str(store)!r})"
        subprocess.run([*tracer, sys.executable, "-c", code], cwd=Path(__file__).parent, check=True)
        lines = trace.read_text().splitlines() if strace else []
        calls = [each for each in lines if "sync" in each and "resumed>" not in each]
        size = sum(file.stat().st_size for file in store.parent.rglob("*") if file.is_file())
        return len(calls), sum(f"{store.name}>" in each for each in calls), size


def durable(runs: int) -> Findings:
    """A long turn less a short one, which leaves out the schema and the turn's two ends."""
    steps, strace = 1000 if runs > 1 else 200, shutil.which("strace")
    short, long = durable_costs(10, strace), durable_costs(10 + steps, strace)
    syncs, checkpoints, size = (more - less for less, more in zip(short, long, strict=True))
    what = "syncs per durable step"
    if strace:
        # A checkpoint syncs the write-ahead log, its folder, the main file, and the log's header.
        commits = (syncs - 4 * checkpoints) / steps
        figure = f"{commits:.3f}; {syncs / steps:.3f} with SQLite's {checkpoints} checkpoints"
        yield what, figure, "2, and more than 0", verdict(0 < commits <= 2)
    else:
        yield what, "needs `strace`", "2", "not measured"
    what = "bytes per durable step, 200-byte result"
    yield what, number(size / steps), "1,000", verdict(size / steps <= 1000)


def opening(runs: int) -> Findings:
    sizes = (500, 5000) if runs > 1 else (50, 500)
    agent = Agent(script(0), tools=[add])

    async def reopen(store: Path, events: int) -> None:
        async with AsyncConversation(agent, id="bench", store=store) as chat:
            expect("events read", len(chat.events()), events)

    with tempfile.TemporaryDirectory() as folder, asyncio.Runner() as runner:
        stores = {size: Path(folder, f"{size}.db") for size in sizes}
        few, many = (len(runner.run(by_conversation(*each)).events()) for each in stores.items())
        short, long = cpu_seconds(
            lambda: runner.run(reopen(stores[sizes[0]], few)),
            lambda: runner.run(reopen(stores[sizes[1]], many)),
            runs=runs,
        )
    yield growth(f"CPU per event to open logs of {few:,} and {many:,}", short / few, long / many)


async def crowd_of(size: int, store: Path | None) -> tuple[int, int, int]:
    """How many finished, and the most threads and handles seen. All are in mid-turn together."""
    together, peaks = asyncio.Barrier(size), [0, 0]

    def add(a: int, b: int) -> int:
        """Add two numbers, on a thread."""
        return a + b

    def look() -> None:
        peaks[:] = map(max, peaks, (threading.active_count(), len(os.listdir("/dev/fd"))))

    async def first_reply(_: object) -> object:
        if await together.wait() == 0:
            look()
        return call("add", a=0, b=1)

    async def converse() -> None:
        agent = Agent(ScriptedModel([first_reply, call("add", a=1, b=1), ANSWER]), tools=[add])
        async with AsyncConversation(agent, store=store) as chat:
            reply = (await chat.send_message("Count.")).unwrap()
            check_turn(2, reply.content, results_in(chat))

    turns = [asyncio.create_task(converse()) for _ in range(size)]
    deadline = time.monotonic() + 120
    while (await asyncio.wait(turns, timeout=0.02))[1] and time.monotonic() < deadline:
        look()
    errors = [turn.exception() for turn in turns if turn.done()]
    for error in list(filter(None, errors))[:1]:
        print(f"a conversation failed: {error.__cause__ or error!r}", file=sys.stderr)
    return errors.count(None), peaks[0], peaks[1]


def crowd(runs: int) -> Findings:
    size = 1000 if runs > 1 else 100
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    with tempfile.TemporaryDirectory() as folder:
        finished, threads, handles = asyncio.run(crowd_of(size, Path(folder, "bench.db")))
    what = f"{size:,} conversations at once on SQLite, `ulimit -n 1024`"
    figure = f"{finished:,} finished; at most {threads} threads and {handles} handles"
    yield what, figure, "all finish", verdict(finished == size)


def timeline(runs: int) -> Findings:
    def grown(timeline: Timeline, items: int) -> Timeline:
        for _ in range(items):
            timeline = timeline.add_user_message("12345678")
        return timeline

    def append(timeline: Timeline) -> None:
        for _ in range(20):  # a hundred at a time, so that the small one stays small
            added = grown(timeline, 100).token_estimate - timeline.token_estimate
            expect("tokens added", added, 200)

    def estimate(timeline: Timeline) -> None:
        for _ in range(20_000):
            _ = timeline.token_estimate

    small = grown(Timeline(), 1000)
    large = grown(small, 99_000)
    for what, work, count in (("append", append, 2000), ("`token_estimate`", estimate, 20_000)):
        few, many = cpu_seconds(
            lambda work=work: work(small), lambda work=work: work(large), runs=runs * 3
        )
        yield growth(f"timeline {what} at 1,000 and 100,000 items", few / count, many / count)


def replaying(runs: int) -> Findings:
    events = asyncio.run(by_conversation(3000 if runs > 1 else 300)).events()
    count = len(events)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.jsonl")
        write_log(events, path)
        del events
        lines = path.read_text().splitlines()
        floor, ours = cpu_seconds(
            lambda: [json.loads(each) for each in lines],
            lambda: expect("last event", replay(read_log(path).unwrap()).unwrap().seq, count),
            runs=runs,
        )
    what = f"CPU per event of {count:,}: `json.loads`, and `read_log` with `replay`"
    yield growth(what, floor / count, ours / count, limit=8)


ROWS: dict[str, Callable[[int], Findings]] = {
    "step": step,
    "durable": durable,
    "open": opening,
    "reopen": reopen,
    "aged": aged,
    "crowd": crowd,
    "timeline": timeline,
    "replay": replaying,
}


def main() -> bool:
    parser = argparse.ArgumentParser(description="How turnfold's costs grow.")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--quick", action="store_true", help="one small run of each; noisy")
    parser.add_argument("--here", action="store_true", help="in this process, as for a profiler")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    rows, is_met = options.rows or list(ROWS), True
    if not options.here:
        print(f"{machine()}\n\n{heading('what', 'measured', 'limit', 'verdict')}", flush=True)
        command = [sys.executable, __file__, "--here", *["--quick"] * options.quick]
        statuses = [subprocess.run([*command, row]).returncode for row in rows]
        return any(statuses)
    for row in rows:
        for finding in ROWS[row](1 if options.quick else 7):
            print(line(finding), flush=True)
            is_met &= finding[-1] != verdict(False)
    return not is_met


if __name__ == "__main__":
    sys.exit(main())
