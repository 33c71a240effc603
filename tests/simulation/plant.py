"""Plant each fault in the engine, one at a time, and count the seeds that it takes to find it."""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.simulation.planted import PLANTED, hunt


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", help="all of them, by default")
    parser.add_argument("--seeds", type=int, default=2000, help="give up on one after this many")
    options = parser.parse_args()
    if unknown := [name for name in options.faults if name not in PLANTED]:
        parser.error(f"there is no fault {unknown[0]}; choose from {', '.join(PLANTED)}")

    names, missed = options.faults or list(PLANTED), 0
    for name in names:
        seed = hunt(name, range(1, options.seeds + 1))
        missed += seed is None
        print(f"{seed or 'MISSED':>6}  {PLANTED[name].promise:16}  {name}", flush=True)
    print(f"{len(names) - missed} of {len(names)} faults found")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
