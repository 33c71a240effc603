"""Telling this process's workers of new input, so that they need not wait for their next look."""

import contextlib
import os
from collections.abc import Callable, Iterator

_workers: set[Callable[[str], object]] = set()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.clear)


@contextlib.contextmanager
def on_input(wake: Callable[[str], object]) -> Iterator[None]:
    """`wake(id)` is called from any thread, and for a log in any store."""
    _workers.add(wake)
    try:
        yield
    finally:
        _workers.discard(wake)


def wake_workers(id: str) -> None:
    for wake in tuple(_workers):
        with contextlib.suppress(RuntimeError):  # its event loop has closed
            wake(id)
