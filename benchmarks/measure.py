"""One contender on one row, in this process: measure.py MODULE STEPS TURNS WHERE.

WHERE is `memory`, `plain`, `sqlite` or a provider's address. It runs a round for each line of its
input, and prints the figures as JSON. With no turns, it times the whole process up to its first
reply, so that lazy imports count too.
"""

import asyncio
import gc
import importlib
import inspect
import json
import sys
import tempfile
import time
from pathlib import Path

from rounds import peak_memory, serve
from work import Tally, check_turn, expect


async def together(turn, count):
    return await asyncio.gather(*(turn() for _ in range(count)))


def take(runner, turn, count):
    if inspect.iscoroutinefunction(turn):
        return runner.run(together(turn, count))
    expect("blocking turns at once", count, 1)
    return [turn()]


def run(runner, prepare, steps, turns, where):
    """The CPU seconds of `turns` turns at once, and the bytes that they stored."""
    with tempfile.TemporaryDirectory() as folder:
        store = f"{folder}/bench.db" if where == "sqlite" else None
        turn = prepare(steps, where if "://" in where else None, store)
        if not turns:
            check_turn(steps, *take(runner, turn, 1)[0])
            return time.process_time(), 0
        gc.collect()
        Tally.calls, start = 0, time.process_time()
        outcomes = take(runner, turn, turns)
        seconds = time.process_time() - start
        expect("tool calls", Tally.calls, steps * turns)
        for outcome in outcomes:
            check_turn(steps, *outcome)
        del turn
        gc.collect()  # closes the database, which empties its write-ahead log
        return seconds, sum(it.stat().st_size for it in Path(folder).rglob("*") if it.is_file())


def main(runner, module, steps, turns, where):
    contender = importlib.import_module(f"contenders.{module}")
    prepare = contender.prepare_plain if where == "plain" else contender.prepare
    if not turns:
        print(json.dumps({"cpu": run(runner, prepare, steps, turns, where)[0]}))
        return
    run(runner, prepare, 10, 1, where)  # a warm-up
    empty = run(runner, prepare, 0, 1, where)[1]  # the schema's share

    def one_round():
        seconds, size = run(runner, prepare, steps, turns, where)
        return {"cpu": seconds, "stored": size - empty, "memory": peak_memory()}

    serve(one_round)


if __name__ == "__main__":
    with asyncio.Runner() as runner:
        main(runner, sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
