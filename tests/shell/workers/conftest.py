from pathlib import Path

import pytest

from support.temporal import Fleet, no_real_temporal  # noqa: F401


@pytest.fixture(params=["sqlite", "postgres", "temporal"])
def fleet(request, tmp_path):
    """Worker processes for desk.py: on each store by themselves, and on SQLite with Temporal."""
    is_postgres = request.param == "postgres"
    store = request.getfixturevalue("postgres_url") if is_postgres else tmp_path / "store.db"
    agent = Path(__file__).parent, "desk:opener"
    with Fleet(store, tmp_path, agent, on_temporal=request.param == "temporal") as fleet:
        yield fleet
