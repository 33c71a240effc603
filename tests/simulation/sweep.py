"""Simulate a range of seeds: `python tests/simulation/sweep.py FIRST LAST [--trace]`."""

import argparse
import hashlib
import sys
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.simulation.run import Failed, simulate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
    parser.add_argument("--trace", action="store_true", help="show all that happens, in order")
    options = parser.parse_args()
    seeds = range(options.first, options.last + 1)
    if not seeds:
        parser.error("the last seed is before the first")

    failures, totals, digest = 0, Counter(), hashlib.sha256()
    for seed in seeds:
        try:
            cluster = simulate(seed)
        except Failed as failure:
            failures, cluster = failures + 1, failure.cluster
            print(failure, flush=True)
        if options.trace:
            print(*cluster.trace, sep="\n")
        totals.update(cluster.struck, events=len(cluster.disk.lines))
        totals.update({"requests": len(cluster.requests), "tool runs": len(cluster.effects)})
        digest.update("\n".join(cluster.disk.lines).encode())
    print(*(f"{count:>9,}  {what}" for what, count in totals.most_common()), sep="\n")
    print(f"{len(seeds):,} seeds, {failures} failed; logs {digest.hexdigest()[:16]}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
