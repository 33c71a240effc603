"""Programs written against 0.1.0 still run: its manual, and some with parts of their own."""

import subprocess
import sys
from pathlib import Path

import pytest

GOLDEN = Path(__file__).parents[1] / "golden/0.1.0"
PROGRAMS = sorted([*GOLDEN.glob("manual/*.py"), *GOLDEN.glob("programs/*.py")])


def test_none_is_missing():
    assert len(PROGRAMS) == 24


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_a_released_program_runs(program, tmp_path):
    run = subprocess.run([sys.executable, program], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
