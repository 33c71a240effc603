"""Carrying stores across `os.fork`, which copies mutexes and connections but not threads."""

import os
from typing import Protocol
from weakref import WeakSet


class Forkable(Protocol):
    def reset_in_child(self) -> None:
        """Forget the parent's threads, locks and connections, without disturbing the parent."""


_living: WeakSet[Forkable] = WeakSet()


def reset_after_fork(owner: Forkable) -> None:
    _living.add(owner)


def _reset_all() -> None:
    for owner in list(_living):
        owner.reset_in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
