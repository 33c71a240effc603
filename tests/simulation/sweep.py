"""Simulate a range of seeds: `python tests/simulation/sweep.py FIRST LAST [--minutes N]`.

Ctrl-C or SIGTERM stops it after the seed that is running, and it still gives its totals.
"""

import argparse
import gc
import hashlib
import signal
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.simulation.run import Failed, simulate


class Sweep:
    def __init__(self, first):
        self.first, self.seeds, self.failures = first, 0, 0
        self.totals, self.digest = Counter(), hashlib.sha256()

    def run_next(self, *, trace):
        seed = self.first + self.seeds
        self.seeds += 1
        try:
            cluster = simulate(seed)
        except Failed as failure:
            self.failures, cluster = self.failures + 1, failure.cluster
            print(failure, flush=True)
        except Exception:  # so that one seed does not end a long sweep
            self.failures += 1
            print(f"seed {seed} fails, and has no verdict: {traceback.format_exc()}", flush=True)
            return
        if trace:
            print(sorted(cluster.features), *cluster.trace, sep="\n")
        self.totals.update(cluster.struck, events=len(cluster.disk.lines))
        self.totals.update({"requests": len(cluster.requests), "tool runs": len(cluster.effects)})
        self.digest.update("\n".join(cluster.disk.lines).encode())

    def __str__(self):
        last = self.first + self.seeds - 1
        return f"{self.seeds:,} seeds, {self.first} to {last}; {self.failures} failed"

    def print_progress(self):
        totals = ", ".join(f"{count:,} {what}" for what, count in self.totals.most_common())
        print(f"{self}; {time.process_time():,.0f} s of CPU; {totals}", flush=True)

    def print_totals(self):
        print(*(f"{count:>11,}  {what}" for what, count in self.totals.most_common()), sep="\n")
        print(f"{self}; logs {self.digest.hexdigest()[:16]}", flush=True)
        print(f"{time.process_time():,.0f} s of CPU", file=sys.stderr)  # stdout is reproducible


def note_signals():
    """The list that they are added to. A second one has its usual effect, for a seed that hangs."""
    received = []

    def note(number, _):
        received.append(number)
        signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, note)
    return received


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
    parser.add_argument("--minutes", type=float, help="stop after this long, at the latest")
    parser.add_argument("--every", type=int, default=1000, help="seeds between lines of progress")
    parser.add_argument("--trace", action="store_true", help="show all that happens, in order")
    options = parser.parse_args()
    if options.last < options.first:
        parser.error("the last seed is before the first")
    if options.every < 1:
        parser.error("--every must be at least 1")
    deadline = time.monotonic() + 60 * (options.minutes or float("inf"))

    gc.freeze()  # so that no collection walks what has been imported
    sweep, signals = Sweep(options.first), note_signals()
    for _ in range(options.first, options.last + 1):
        sweep.run_next(trace=options.trace)
        if sweep.seeds % options.every == 0:
            sweep.print_progress()
        if signals or time.monotonic() > deadline:
            break
    sweep.print_totals()
    if sweep.failures:
        return 1
    return 128 + signals[0] if signals else 0


if __name__ == "__main__":
    sys.exit(main())
