"""Fixtures that tests of any area may use."""

import gc
import os
import signal
import sys

import pytest

from support.stores import any_store, postgres_url, store_location, store_process  # noqa: F401

# Many tests start Python afresh, which takes several times as long without cached bytecode.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# A shell's background job ignores Ctrl-C, and so would the processes that tests interrupt.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported here lasts, and would make each full collection of garbage take a second."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True, scope="module")
def no_garbage_is_left():
    """So no finaliser runs in another file's test. What is left lasts too, as lazy imports do."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def no_real_providers(monkeypatch):
    """No test may use a key or an address that happens to be in the environment."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_BASE_URL")) or name in ("TURNFOLD_MODEL", "TURNFOLD_STORE"):
            monkeypatch.delenv(name)
