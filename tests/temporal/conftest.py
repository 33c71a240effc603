import os

import pytest

from support.temporal import Fleet


@pytest.fixture(autouse=True)
def no_real_temporal(monkeypatch, tmp_path):
    """No test may use a namespace, key or profile that happens to be on this machine."""
    for name in list(os.environ):
        if name.startswith("TEMPORAL_"):
            monkeypatch.delenv(name)
    (tmp_path / "temporal.toml").touch()
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "temporal.toml"))


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path / "store.db", tmp_path) as fleet:
        yield fleet
