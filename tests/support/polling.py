"""Waiting for what another thread or process does."""

import time


def wait_until(probe, seconds=90, explain=lambda: "the condition never came true"):
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.01)
    return found
