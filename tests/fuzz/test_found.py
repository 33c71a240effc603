"""The fuzzer's examples, and every input with which it has found a fault."""

import runpy
from pathlib import Path

import pytest

HERE = Path(__file__).parent
TARGETS = runpy.run_path(HERE / "fuzz_targets.py")["TARGETS"]


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_holds_up(name):
    target, examples = TARGETS[name]
    inputs = [*examples(), *(path.read_bytes() for path in HERE.glob(f"found/{name}.*"))]
    assert inputs
    for data in inputs:
        target(data)  # which asserts what must hold
