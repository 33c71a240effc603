"""One contender on one row, in this process: measure.py MODULE STEPS TURNS RUNS WHERE.

WHERE is `memory`, `sqlite` or a provider's address. Prints the figures as JSON. With no turns, it
times the whole process up to its first reply, so that lazy imports count too.
"""

import asyncio
import gc
import importlib
import json
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

from work import Tally, check_turn, expect


async def run(prepare, steps, turns, where):
    """The CPU seconds of `turns` turns at once, and the bytes that they stored."""
    with tempfile.TemporaryDirectory() as folder:
        store = f"{folder}/bench.db" if where == "sqlite" else None
        turn = await prepare(steps, where if "://" in where else None, store)
        if not turns:
            check_turn(steps, *await turn())
            return time.process_time(), 0
        gc.collect()
        Tally.calls, start = 0, time.process_time()
        outcomes = await asyncio.gather(*(turn() for _ in range(turns)))
        seconds = time.process_time() - start
        expect("tool calls", Tally.calls, steps * turns)
        for outcome in outcomes:
            check_turn(steps, *outcome)
        del turn
        gc.collect()  # closes the database, which empties its write-ahead log
        return seconds, sum(it.stat().st_size for it in Path(folder).rglob("*") if it.is_file())


async def main(module, steps, turns, runs, where):
    prepare = importlib.import_module(f"contenders.{module}").prepare
    if turns:
        await run(prepare, 10, 1, where)  # a warm-up
    seconds, sizes = zip(
        *[await run(prepare, steps, turns, where) for _ in range(runs)], strict=True
    )
    empty = (await run(prepare, 0, 1, where))[1] if where == "sqlite" else 0  # the schema's share
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    print(
        json.dumps({"cpu": statistics.median(seconds), "stored": sizes[-1] - empty, "memory": peak})
    )


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], *map(int, sys.argv[2:5]), sys.argv[5]))
