"""What release 0.1.0 left behind, as fixtures."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def golden():
    return Path(__file__).parents[1] / "golden/0.1.0"


@pytest.fixture(scope="session")
def agents(golden):
    return SimpleNamespace(**runpy.run_path(golden / "agents.py"))
