"""Stores: where logs are kept, and who may drive them.

A store may be used from several event loops and threads at once, and never blocks a loop.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Literal, Protocol, runtime_checkable

from attrs import field, frozen

from turnfold.core.context.memory import Fact, Passage
from turnfold.core.values.events import Event
from turnfold.core.values.exchange import Delta
from turnfold.core.views.status import Standing, Status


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
    # These follow from the events, so they take no part in equality.
    status: Status | None = field(default=None, eq=False)  # None if the store does not keep it
    due_at: int | None = field(default=None, eq=False)  # the next deadline


class Batch(list[Event]):
    """Events for `append`, with what their writer knows. Any store can take it as a plain list.

    `follows` is the `id` of the event before them, or "" in a new log. Our stores refuse the batch
    unless the log ends with that event, so it cannot land in another log of the same name and
    length. `standing` is where the log stands after them.
    """

    __slots__ = ("follows", "standing")

    def __init__(self, events: Iterable[Event], *, follows: str, standing: Standing) -> None:
        super().__init__(events)
        self.follows, self.standing = follows, standing


@frozen
class Snapshot:
    """A cache of a log's state after the event `seq`, in a form that only `release` reads."""

    release: str
    seq: int
    event_id: str
    data: bytes = field(repr=False)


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


@runtime_checkable
class IndexedStore(Store, Protocol):
    """What workers, lazy opening and watchers in other processes need beyond a `Store`."""

    async def list_logs(
        self,
        *,
        user_id: str | None = None,
        status: Status | None = None,
        limit: int | None = None,
        before: LogInfo | None = None,
    ) -> Sequence[LogInfo]:
        """The most recently changed first. `before` is the last row of the previous page."""

    async def find_work(self, now: int, *, limit: int, skip: Collection[str] = ()) -> Sequence[str]:
        """Conversations that have work, or a deadline up to `now`: the longest waiting first."""

    async def save_snapshot(
        self, id: str, snapshot: Snapshot, entries: Mapping[str, str], *, base: int
    ) -> bool:
        """Keep the log's one snapshot, and add `entries` to the index beside it, or do neither.

        `entries` are those that are new since the event `base`; with 0 they replace the index.
        False if the log lacks the snapshot's event, or the stored index does not reach `base`.
        """

    async def load_snapshot(self, id: str) -> Snapshot | None:
        """None if there is none, or it is damaged."""

    async def look_up(
        self, id: str, names: Sequence[str], *, release: str, base: int
    ) -> Mapping[str, str] | None:
        """The entries found. None if the index is damaged, another release's or short of `base`."""

    def publish(self, id: str, basis: int, delta: Delta | None) -> None:
        """Show a piece of a reply in flight to every process. It never blocks or raises.

        `basis`, the log's length when the model call began, names the attempt. A new one, or
        None for a delta, discards the earlier text.
        """

    def watch_live(self, id: str, on_delta: Callable[[int, Delta], None]) -> Callable[[], None]:
        """Call `on_delta(basis, delta)` with the text so far, then with each later piece.

        It is called from any thread, and must return at once. Returns how to stop.
        """


# Memory: what a store knows about a user, beyond any one conversation.


class Memory(Protocol):
    """Its scope is the user, or the conversation alone if that has no user.

    A search gives the best matches first, or the latest if the query has no word to search for.
    """

    async def remember(
        self, facts: Sequence[Fact], *, conversation_id: str, user_id: str | None
    ) -> None:
        """Keep facts until their conversation or user is deleted. Repeating one adds nothing."""

    async def recall(
        self, query: str, *, conversation_id: str, user_id: str | None, limit: int = 10
    ) -> Sequence[Fact]:
        """Search the facts."""

    async def search_messages(
        self, query: str, *, conversation_id: str, user_id: str | None, limit: int = 10
    ) -> Sequence[Passage]:
        """Search what was said in turns that have ended."""


def memory_of(store: Store) -> Memory | None:
    """None for a store of your own that has no `memory` attribute."""
    memory: Memory | None = getattr(store, "memory", None)
    return memory
