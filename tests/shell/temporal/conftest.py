import pytest

from support.temporal import Fleet, no_real_temporal  # noqa: F401


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path / "store.db", tmp_path) as fleet:
        yield fleet
