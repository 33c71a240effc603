"""`kill -9` on each side of each append, and then a deploy that adds a step."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from turnfold import read_log
from turnfold.testing import assert_promises


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(
    ("program", "payments"),
    [("returns_process", "7 40\n"), ("refunding_script", "7 40\n8 40\n")],
)
def test_each_refund_is_made_exactly_once(program, payments, tmp_path):
    if program == "refunding_script":
        pytest.importorskip("pydantic_monty")
    command = [sys.executable, Path(__file__).with_name("crashing.py"), program]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr

    folders = list(tmp_path.iterdir())
    logs = [read_log(folder / "log.jsonl").unwrap() for folder in folders]
    for folder, log in zip(folders, logs, strict=True):
        assert (folder / "payments.txt").read_text() == payments, folder
        assert_promises(log)
    assert len(folders) > 20
    assert sum((folder / "audit.txt").exists() for folder in folders) > len(folders) / 2
    assert sum("outcome='unknown'" in repr(log) for log in logs) >= 2 * payments.count("\n")
