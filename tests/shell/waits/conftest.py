import pytest

from support.waiting import opener


@pytest.fixture(params=["blocking", "async"])
def open_chat(request, tmp_path):
    yield from opener(request.param, tmp_path / "waits.db")
