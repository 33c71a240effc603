import runpy
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def test_our_rows_do_their_steps():
    rows = ["step", "plain", "sqlite", "crowd", "import"]
    options = ["--quick", "--contenders", "turnfold", "--rows", *rows]
    printed = subprocess.check_output([sys.executable, BENCHMARKS / "peers.py", *options])
    assert printed.count(b"| turnfold |") == len(rows)


def test_a_fault_is_injected_even_in_a_background_job():
    options = ["--contenders", "turnfold", "--rows", "cancel"]
    ignoring_sigint = ["sh", "-c", 'trap "" INT; exec "$@"', "sh"]
    command = [*ignoring_sigint, sys.executable, BENCHMARKS / "faults.py", *options]
    assert b"| cancel | turnfold | 1 refund |" in subprocess.check_output(command)


@pytest.mark.parametrize("turn", [("Done.", [1]), ("Done.", [1, 1]), ("", [1, 2])])
def test_a_run_that_skips_work_is_refused(turn):
    work = runpy.run_path(BENCHMARKS / "work.py")
    work["check_turn"](2, "Done.", [1, 2])
    with pytest.raises(work["WorkNotDone"]):
        work["check_turn"](2, *turn)
