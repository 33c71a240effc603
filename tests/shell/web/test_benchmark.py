import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.skipif(sys.platform != "linux", reason="it reads memory from /proc")
def test_the_benchmark_streams_whole_replies():
    script = Path(__file__).parents[3] / "benchmarks/web.py"
    options = ["--streams=6", "--turns=3", "--seconds=1", "--idle=0.1", "--logs=5", "--photos=1"]
    assert b"| memory to list" in subprocess.check_output([sys.executable, script, *options])
