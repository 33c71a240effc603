"""Simulate a range of seeds: `python tests/simulation/sweep.py FIRST LAST [--minutes N]`."""

import argparse
import gc
import hashlib
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.simulation.run import Failed, simulate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
    parser.add_argument("--minutes", type=float, help="stop after this long, at the latest")
    parser.add_argument("--trace", action="store_true", help="show all that happens, in order")
    options = parser.parse_args()
    if options.last < options.first:
        parser.error("the last seed is before the first")
    deadline = time.monotonic() + 60 * (options.minutes or float("inf"))

    gc.freeze()  # so that no collection walks what has been imported
    failures, totals, digest = 0, Counter(), hashlib.sha256()
    for seed in range(options.first, options.last + 1):
        try:
            cluster = simulate(seed)
        except Failed as failure:
            failures, cluster = failures + 1, failure.cluster
            print(failure, flush=True)
        except Exception:  # so that one seed does not end a long sweep
            failures, cluster = failures + 1, None
            print(f"seed {seed} fails, and has no verdict: {traceback.format_exc()}", flush=True)
        if cluster is not None:
            if options.trace:
                print(sorted(cluster.features), *cluster.trace, sep="\n")
            totals.update(cluster.struck, events=len(cluster.disk.lines))
            totals.update({"requests": len(cluster.requests), "tool runs": len(cluster.effects)})
            digest.update("\n".join(cluster.disk.lines).encode())
        if time.monotonic() > deadline:
            break
    print(*(f"{count:>11,}  {what}" for what, count in totals.most_common()), sep="\n")
    ran = f"{seed - options.first + 1:,} seeds, {options.first} to {seed}"
    print(f"{ran}; {failures} failed; logs {digest.hexdigest()[:16]}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
