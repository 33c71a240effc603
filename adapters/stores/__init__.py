"""Stores: where logs are kept, and who may drive them.

A store may be used from several event loops and threads at once, and never blocks a loop.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from attrs import field, frozen

from turnfold.core.context.memory import Fact, Passage
from turnfold.core.values.events import Event
from turnfold.core.values.exchange import Delta
from turnfold.core.values.messages import Blob
from turnfold.core.values.owners import NO_WORKER, name_of
from turnfold.core.views.status import LogStatus, Status

Names = str | Collection[str]  # one, or any of several


class StoreError(Exception):
    """A store could not do what was asked. If `transient`, a write may or may not have happened.

    `kind` is `store_error`, `corrupt_log`, `unsupported_log` or `busy`.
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
    owner: str | None = field(default=None, eq=False)  # see `core/values/owners.py`

    @property
    def agent(self) -> str | None:
        """The name of the agent that it belongs to. None if no agent has it, or none yet."""
        return None if self.owner in (None, NO_WORKER) else name_of(self.owner or "")


class Batch(list[Event]):
    """Events for `append`, with what their writer knows. Any store can take it as a plain list.

    `follows` is the `id` of the event before them, or "" in a new log. Our stores refuse the batch
    unless the log ends with that event, so it cannot land in another log of the same name and
    length. `status` is the log's after them.
    """

    __slots__ = ("follows", "status")

    def __init__(self, events: Iterable[Event], *, follows: str, status: LogStatus) -> None:
        super().__init__(events)
        self.follows, self.status = follows, status


@frozen
class Snapshot:
    """A cache of a log's state after the event `seq`, in a form that only `release` reads."""

    release: str
    seq: int
    event_id: str
    data: bytes = field(repr=False)
    blobs: Mapping[str, Blob] = field(factory=dict, eq=False)  # those that it names, by digest


@frozen
class Server:
    """An agent for which a worker has started on a store."""

    identity: str
    description: str = ""
    has_answered: bool = False


class Backlog(NamedTuple):
    queued: int  # conversations that wait for a worker
    oldest_at: int | None  # since when the first of them has
    failed: int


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
    """What workers, the web app, lazy opening and a store's operator need beyond a `Store`.

    `agent` is an agent's name or identity, and stands for the logs that it `owns`. When a `Batch`
    holds a guard's verdict against an earlier event, `append` overwrites that event's text.
    A watcher of a log that is deleted is woken with the length 0.
    """

    async def list_logs(
        self,
        *,
        user_id: Names | None = None,
        agent: Names | None = None,
        unowned: bool = False,
        status: Status | None = None,
        text: str | None = None,
        tool: str | None = None,
        since: datetime | None = None,
        limit: int | None = None,
        before: LogInfo | None = None,
        oldest_first: bool = False,
    ) -> Sequence[LogInfo]:
        """The most recently changed first. `before` is the last row of the previous page.

        Every word of `text` must have been said. `unowned` adds to an `agent`'s logs those that
        wait for their first worker.
        """

    async def titles(self, ids: Collection[str]) -> Mapping[str, str]:
        """The user's first words in each of these logs that has any."""

    async def update_index(self) -> bool:
        """Do a little of the indexing that the next search would do. True if more is left."""

    async def find_work(
        self,
        now: int,
        *,
        limit: int,
        skip: Collection[str] = (),
        agent: Names | None = None,
        unserved_only: bool = False,
    ) -> Sequence[str]:
        """This agent's conversations, and nobody's, that have work or a deadline up to `now`.

        The longest waiting come first. If there are over `limit`, users take turns, and those with
        a conversation in `skip` count as being served. `unserved_only` leaves those users out,
        and gives one conversation of each of the others.
        """

    async def count_work(
        self, now: int, *, skip: Collection[str] = (), agent: Names | None = None
    ) -> Backlog: ...

    async def serve(self, server: Server, now: int) -> None:
        """Note that a worker has started, or still runs. `has_answered` never turns false."""

    async def servers(self, now: int) -> Sequence[Server]:
        """Those that own a log, or that were noted within a day."""

    async def redact(self, id: str, change: Callable[[str], str]) -> int:
        """Change every text of a log and of what was made from it, or none. Counts the changes.

        It appends `Redacted`. Raises `StoreError` (`busy`) if that would change open work.
        """

    async def expire(self, before: datetime, *, dry_run: bool = False) -> int:
        """Delete the logs last changed before then, unless they have open work or a timer."""

    async def save_snapshot(
        self, id: str, snapshot: Snapshot, entries: Mapping[str, str], *, base: int
    ) -> bool:
        """Keep the log's one snapshot, and add `entries` to the index beside it, or do neither.

        `entries` are those that are new since the event `base`; with 0 they replace the index.
        False if the log lacks the snapshot's event or has been rewritten since, or if the stored
        index does not reach `base`.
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


class Memory(Protocol):
    """What a store knows about a user, or about a conversation alone if that has no user.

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


def memory_of(store: Store, *, shared: bool = False) -> Memory | None:
    """The memory of the conversations in a store. None if it has no `memory` attribute.

    Unless it is `shared`, each finds only what came from conversations of its own agent.
    """
    own = getattr(store, "own_memory", None)
    memory: Memory | None = own(shared) if own else getattr(store, "memory", None)
    return memory
