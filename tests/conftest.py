"""Fixtures that tests of any area may use."""

import os

import pytest

from support.stores import any_store, postgres_url, store_location, store_process  # noqa: F401


@pytest.fixture(autouse=True)
def no_real_providers(monkeypatch):
    """No test may use a key or an address that happens to be in the environment."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_BASE_URL")) or name in ("TURNFOLD_MODEL", "TURNFOLD_STORE"):
            monkeypatch.delenv(name)
