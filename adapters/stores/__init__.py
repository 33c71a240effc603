"""Stores: where logs are kept, and who may drive them.

A store may be used from several event loops and threads at once, and never blocks a loop.
"""

from collections.abc import Callable, Sequence
from typing import Literal, Protocol, runtime_checkable

from attrs import frozen

from turnfold.core.values.events import Event


class StoreError(Exception):
    """A store could not do what was asked. If `transient`, a write may or may not have happened.

    `kind` is `store_error`, `corrupt_log` or `unsupported_log`.
    """

    def __init__(self, message: str, *, kind: str = "store_error", transient: bool = False) -> None:
        super().__init__(message)
        self.kind, self.transient = kind, transient


@frozen
class LogInfo:
    """One row of a store's listing."""

    id: str
    kind: Literal["conversation", "group"]
    user_id: str | None
    length: int  # in events
    created_at: int  # UTC milliseconds
    updated_at: int


@runtime_checkable
class Store(Protocol):
    async def read(self, id: str, after: int = 0) -> Sequence[Event]:
        """The events whose `seq` is above `after`, in order; none for an unknown log."""

    async def append(self, id: str, events: Sequence[Event]) -> bool:
        """Add all the events, durably, or none.

        False if the log does not end just before the first one's `seq`.
        """

    def watch(self, id: str, wake: Callable[[int], None]) -> Callable[[], None]:
        """Call `wake(length)`, from any thread, soon after the log grows. Returns how to stop.

        Growth since before the call counts too, and spare calls do no harm.
        """

    async def try_lock(self, id: str) -> bool:
        """Take the right to drive, unless anyone holds it, in this process too.

        The lock dies with its process.
        """

    async def unlock(self, id: str) -> None:
        """Give the lock up. It never fails, and takes effect even if the caller is cancelled."""

    async def list_logs(self, *, user_id: str | None = None) -> Sequence[LogInfo]:
        """Every log, or one user's, the most recently changed first."""

    async def delete(self, id: str) -> bool:
        """Remove a log and all that was remembered from it. False if there was none."""

    async def delete_user(self, user_id: str) -> int:
        """Remove a user's logs and memory, and count the logs."""

    def close(self) -> None: ...
