import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def test_the_rows_do_their_steps():
    pytest.importorskip("pydantic_monty")
    script = Path(__file__).parents[2] / "benchmarks/programs.py"
    printed = subprocess.check_output([sys.executable, script, "--quick"], text=True)
    assert all(row in printed for row in ("| turnfold |", "| Going on", "| Code mode | 2 |"))
