import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from support.command_line import turnfold
from support.fake_provider import FakeProvider

pytestmark = pytest.mark.usefixtures("shop")


def test_help_loads_no_command():
    command = [sys.executable, "-X", "importtime", "-m", "turnfold", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "Answer one prompt." in done.stdout
    assert "turnfold.cli.common" in loaded
    assert not loaded & {"rich", "prompt_toolkit", "httpx", "sqlite3", "turnfold.cli.options"}


def test_version():
    with FakeProvider() as provider:
        assert version("turnfold") in turnfold(provider, "--version").stdout


def test_a_copy_can_be_repeated_and_carried_on():
    with FakeProvider(["one", "two"]) as provider:
        turnfold(provider, "run", "hi", "--store", "a.db", "--id", "c")
        assert turnfold(provider, "copy", "a.db", "b.db").stdout.startswith("Copied 1 log (")
        assert turnfold(provider, "copy", "a.db", "b.db").stdout == (
            "Copied 0 logs (0 events) and 0 facts; 1 log needed no change.\n"
        )
        turnfold(provider, "run", "more", "--store", "b.db", "--id", "c")
    assert len(provider.requests[1]["messages"]) == 3


def test_copying_from_nowhere_makes_nothing():
    with FakeProvider() as provider:
        result = turnfold(provider, "copy", "none.db", "b.db")
    assert (result.exit_code, result.stderr.startswith("error: there is no store")) == (1, True)
    assert not list(Path().glob("*.db"))
