"""The SQL that changes logs, their attachments and their snapshots, for either database.

Queries are written once, in what both understand, and each `Sql` translates the rest:

    $logs            a table
    :name, ?         a value, by its name or by its place
    IN :names        among a list of values
    bytes(column)    text as bytes, so that damage is found by our checksum and not by a decoder
    text(?)          bytes as text
    blob(column)     bytes, even if damage has given them another type
    FOR UPDATE ...   a row lock, which SQLite's one writer at a time does not need
"""

import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from turnfold.core.kinds import kind_of
from turnfold.core.values.events import Event, Opened
from turnfold.core.values.messages import Blob
from turnfold.core.values.owners import name_of
from turnfold.core.views.status import LogStatus

from ..threads import Threads
from . import Batch, Snapshot, StoreError
from .rows import Row, entry_rows, snapshot_row, to_row

T = TypeVar("T")

computing = Threads("turnfold-fold", limit=2)

Source = Literal["fact", "message"]
Values = Mapping[str, object] | Sequence[object]


class Entry(NamedTuple):
    """A row of the memories table."""

    scope: str
    source: Source
    conversation_id: str
    user_id: str | None
    kind: str  # a fact's kind, or a message's role
    text: str
    at: int
    digest: str  # the same for a fact that was repeated, and for a message and its fork's copy
    agent: str = ""  # whose a fact is, once its log has expired


# Of a row of memories: it is `:agent`'s or nobody's, or else "" stands for any agent.
OF_AGENT = """(
    :agent = ''
    OR coalesce((SELECT agent FROM $logs WHERE id = conversation_id), agent) IN ('', :agent)
)"""


def translator(dialect: Mapping[str, str]) -> Callable[[str], str]:
    """From our SQL to a database's own. `dialect` has patterns, and what replaces each."""

    @lru_cache(maxsize=512)
    def translated(query: str) -> str:
        for ours, theirs in dialect.items():
            query = re.sub(ours, theirs, query)
        return query

    return translated


class Rows(Protocol):
    @property
    def rowcount(self) -> int: ...

    def __iter__(self) -> Iterator[Any]: ...


class Sql(Protocol):
    """A connection, with the parts that each database does its own way."""

    WITH_WORDS: str  # a condition on a log's `key`: it has all `:word_count` of `:words`

    def __call__(self, query: str, /, *placed: object, **values: object) -> Rows: ...

    def many(self, query: str, rows: Iterable[Values], /) -> None: ...

    def announce(self, id: str, length: int) -> None:
        """Have other processes hear of a log's new length, once this transaction commits."""

    def as_words(self, terms: Collection[str]) -> list[Any]: ...

    def add_words(self, words: Mapping[int, list[Any]]) -> None:
        """To each log, by its key."""

    def add_memories(self, entries: Sequence[Entry]) -> None:
        """Of two entries with one conversation and digest, the later is kept."""

    def best_memories(
        self, scope: str, source: Source, agent: str, terms: Sequence[str], limit: int
    ) -> list[tuple[str, str, int]]:
        """Kind, text and time, once for each digest, of those `OF_AGENT` that have any term."""


class Database(Protocol):
    def call(self, work: Callable[[Sql], T], /) -> T:
        """`read`, on this thread."""

    def read(self, work: Callable[[Sql], T], /) -> Awaitable[T]: ...

    def write(
        self, work: Callable[[Sql], T], /, *, size: int | None = 0, is_cache: bool = False
    ) -> Awaitable[T]:
        """In one transaction. A power cut may undo a cache's, but only whole.

        `size` is about how many bytes it sends; None if it sends few, but may change any amount.
        """

    def compute(self, work: Callable[[], T], /) -> Awaitable[T]:
        """Long work that needs no connection."""


START = """
INSERT INTO $logs (
    status, has_work, due_at, owner, agent, status_seq,
    id, kind, user_id, length, created_at, updated_at
) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING
"""
_STATUS = "status = ?, has_work = ?, due_at = ?, owner = ?, agent = ?, status_seq = ?"
SET_STATUS = f"UPDATE $logs SET {_STATUS} WHERE id = ? AND status_seq < ?"

# An append claims its position in the log's row. Of two rivals, the second finds it changed.
_POSITION = "length = ?, updated_at = ? WHERE id = ? AND length = ?"
_EXTEND = f"UPDATE $logs SET {_POSITION}"
_EXTEND_BY_BATCH = f"""
UPDATE $logs SET {_STATUS}, {_POSITION}
AND (SELECT id FROM $events WHERE log = key AND seq = length) = ?
"""

_ADD_EVENT = (
    "INSERT INTO $events VALUES ((SELECT key FROM $logs WHERE id = ?), ?, ?, ?, ?, ?, text(?), ?)"
)
_REPLACE_EVENT = "UPDATE $events SET v = ?, data = text(?), checksum = ? WHERE log = ? AND seq = ?"

SNAPSHOT_SEQ = 0  # in `attachment_uses`, a use by the log's snapshot


def status_values(status: LogStatus, seq: int) -> tuple[object, ...]:
    """The columns that say where a log stood after the event `seq`."""
    name, has_work, due_at, owner = status
    return name, has_work, due_at, owner, "" if owner is None else name_of(owner), seq


def first_values(id: str, events: Sequence[Event], status: LogStatus | None) -> tuple[object, ...]:
    """For `START`, from a log's first events. Without a `status`, one is worked out when needed."""
    first, last = events[0], events[-1]
    known = status_values(status, last.seq) if status else status_values(LogStatus("idle"), 0)
    user_id = first.user_id if isinstance(first, Opened) else None
    return *known, id, kind_of(events).name, user_id, last.seq, first.at, last.at


class Encoded:
    """Events of one log as rows, and the attachments of those that have any, by `seq`."""

    def __init__(self, id: str, events: Sequence[Event]) -> None:
        self.id, self.size = id, 0
        self.rows: list[Row] = []
        self.attachments: dict[int, dict[str, Blob]] = {}
        for event in events:
            blobs: dict[str, Blob] = {}
            self.rows.append(row := to_row(id, event, blobs))
            self.size += len(row[5])
            if blobs:
                self.attachments[event.seq] = blobs


class Append(Encoded):
    """Events on their way into a log, and the statement that claims their place."""

    def __init__(self, id: str, events: Sequence[Event]) -> None:
        super().__init__(id, events)
        self.length, expected = events[-1].seq, events[0].seq - 1
        position = self.length, events[-1].at, id, expected
        status, follows = (
            (events.status, events.follows) if isinstance(events, Batch) else (None, "")
        )
        if not (expected or follows):
            self.claim, self.values = START, first_values(id, events, status)
        elif status is None:
            self.claim, self.values = _EXTEND, position
        else:
            self.claim = _EXTEND_BY_BATCH
            self.values = (*status_values(status, self.length), *position, follows)

    def apply(self, sql: Sql) -> bool:
        if is_claimed := bool(sql(self.claim, *self.values).rowcount):
            sql.many(_ADD_EVENT, [(self.id, *row) for row in self.rows])
        return is_claimed


def key_of(sql: Sql, id: str, lock: str = "") -> int | None:
    return next(
        (key for (key,) in sql(f"SELECT key FROM $logs WHERE id = :id {lock}", id=id)), None
    )


def rewrite(sql: Sql, key: int, events: Encoded) -> None:
    """Replace events, and drop all that may have been made from them. The log must be locked."""
    changes = [(v, data, checksum, key, seq) for seq, v, *_, data, checksum in events.rows]
    sql.many(_REPLACE_EVENT, changes)
    stale = [seq for seq, *_ in events.rows]
    first = min(stale)
    if sql("DELETE FROM $snapshots WHERE log = :key AND seq >= :seq", key=key, seq=first).rowcount:
        sql("DELETE FROM $snapshot_entries WHERE log = :key", key=key)
        stale.append(SNAPSHOT_SEQ)
    use_attachments(sql, key, {seq: {} for seq in stale} | events.attachments)
    forget_indexed(sql, key, events.id, first)


def forget_indexed(sql: Sql, key: int, id: str, first: int) -> None:
    """Have the log indexed afresh if any index has read the event `first`, or is reading it."""
    sql("UPDATE $logs SET rewritten_seq = length WHERE key = :key", key=key)
    reset = "UPDATE $logs SET indexed = 0, searched = 0 WHERE key = :key AND :seq <= "
    if any(sql(reset + it, key=key, seq=first).rowcount for it in ("indexed", "searched")):
        _drop_indexed(sql, [key], [id])


def _drop_indexed(sql: Sql, keys: list[int], ids: list[str]) -> None:
    sql("DELETE FROM $memories WHERE conversation_id IN :ids AND source = 'message'", ids=ids)
    for table in ("$log_words", "$bookmarks"):
        sql(f"DELETE FROM {table} WHERE log IN :keys", keys=keys)


def remove(sql: Sql, logs: Mapping[int, str]) -> None:
    """Logs that are locked, by key and id, with all but their facts. Snapshots go by a trigger."""
    keys = list(logs)
    _drop_indexed(sql, keys, ids := list(logs.values()))
    whose = "SELECT agent FROM $logs WHERE id = conversation_id"
    sql(f"UPDATE $memories SET agent = ({whose}) WHERE conversation_id IN :ids", ids=ids)
    unused = _stop_using(sql, "log IN :keys", keys=keys)
    sql("DELETE FROM $events WHERE log IN :keys", keys=keys)
    sql("DELETE FROM $logs WHERE key IN :keys", keys=keys)
    _drop_unused(sql, unused)
    for id in logs.values():
        sql.announce(id, 0)


def stored_digests(sql: Sql, digests: Iterable[str], lock: str = "") -> set[str]:
    query = f"SELECT digest FROM $attachments WHERE digest IN :digests ORDER BY digest {lock}"
    return {digest for (digest,) in sql(query, digests=list(digests))}


def use_attachments(sql: Sql, key: int, by_seq: Mapping[int, Mapping[str, Blob]]) -> None:
    """From now on, these are the attachments of these events. Those that are new must be loaded."""
    blobs = {digest: blob for each in by_seq.values() for digest, blob in each.items()}
    for digest in sorted(blobs.keys() - stored_digests(sql, blobs, "FOR KEY SHARE")):
        if not blobs[digest].is_loaded:
            raise deleted_attachment(digest)
        add = "INSERT INTO $attachments VALUES (:digest, :size, :data) ON CONFLICT DO NOTHING"
        sql(add, digest=digest, size=blobs[digest].size, data=blobs[digest].base64)
    earlier = _stop_using(sql, "log = :key AND seq IN :seqs", key=key, seqs=list(by_seq))
    sql.many(
        "INSERT INTO $attachment_uses VALUES (:log, :seq, :digest)",
        [{"log": key, "seq": seq, "digest": it} for seq, each in by_seq.items() for it in each],
    )
    _drop_unused(sql, earlier - blobs.keys())


def deleted_attachment(digest: str) -> StoreError:
    return StoreError(f"the attachment {digest} has been deleted, with the last log that held it")


def _stop_using(sql: Sql, which: str, **values: object) -> set[str]:
    uses = f"FROM $attachment_uses WHERE {which}"
    if digests := {digest for (digest,) in sql(f"SELECT digest {uses}", **values)}:
        sql(f"DELETE {uses}", **values)
    return digests


def _drop_unused(sql: Sql, digests: Collection[str]) -> None:
    """Locking them first waits for whoever is adding a use, or dropping another."""
    if digests:
        sql(
            "DELETE FROM $attachments AS file WHERE digest IN :digests"
            " AND NOT EXISTS (SELECT 1 FROM $attachment_uses WHERE digest = file.digest)",
            digests=list(stored_digests(sql, digests, "FOR UPDATE")),
        )


_SNAPSHOT_OWNER = """
SELECT key FROM $logs WHERE id = :id AND rewritten_seq <= :seq
AND (SELECT id FROM $events WHERE log = key AND seq = :seq) = :event_id FOR NO KEY UPDATE
"""
_BASE = "SELECT seq FROM $snapshots WHERE log = :log AND release = :release AND seq >= :base"
_ADD_ENTRY = """
INSERT INTO $snapshot_entries VALUES (:log, :name, :value, :checksum)
ON CONFLICT (log, name) DO UPDATE SET value = excluded.value, checksum = excluded.checksum
"""


def save_snapshot(
    sql: Sql, id: str, snapshot: Snapshot, entries: Mapping[str, str], base: int
) -> bool:
    row = snapshot_row(snapshot)
    if not (found := list(sql(_SNAPSHOT_OWNER, id=id, **row))):
        return False
    [(key,)] = found
    if base:
        stored = [seq for (seq,) in sql(_BASE, log=key, release=snapshot.release, base=base)]
        if not (stored and isinstance(stored[0], int)):
            return False
        if stored[0] >= snapshot.seq:
            return True
    else:
        sql("DELETE FROM $snapshot_entries WHERE log = :log", log=key)
    sql("DELETE FROM $snapshots WHERE log = :log", log=key)
    add = "INSERT INTO $snapshots VALUES (:log, :release, :seq, :event_id, :checksum, :data)"
    sql(add, log=key, **row)
    sql.many(_ADD_ENTRY, [{"log": key, **entry} for entry in entry_rows(entries)])
    use_attachments(sql, key, {SNAPSHOT_SEQ: snapshot.blobs})
    return True
