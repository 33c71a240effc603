"""The SQL that reads and changes logs. Each function takes the connection first."""

import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from sqlite3 import Connection

from turnfold.core.values.events import Event
from turnfold.core.views.status import Standing

from .. import Batch, LogInfo, Snapshot
from ..rows import (
    PAGE_BYTES,
    PAGE_ROWS,
    Page,
    Stale,
    describe,
    entry_rows,
    from_rows,
    snapshot_values,
    to_row,
)
from .database import unsynced

_READ = f"""
SELECT key, length, seq, v, CAST(event.id AS BLOB), at, CAST(type AS BLOB), CAST(data AS BLOB),
    checksum
FROM logs LEFT JOIN event_rows AS event ON log = key AND seq > ? WHERE logs.id = ?
ORDER BY seq LIMIT {PAGE_ROWS}
"""

_ADD_LOG = """
INSERT INTO logs (
    id, kind, user_id, length, created_at, updated_at, standing_seq, status, has_work, due_at
) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING
"""

# An append claims its position in the log's row. Of two rivals, the second finds it changed.
_CLAIM = "UPDATE logs SET length = ?, updated_at = ? WHERE id = ? AND length = ?"
_CLAIM_FOR_BATCH = """
UPDATE logs SET status = ?, has_work = ?, due_at = ?, standing_seq = ?, length = ?, updated_at = ?
WHERE id = ? AND length = ? AND (SELECT id FROM event_rows WHERE log = key AND seq = length) = ?
"""

_ADD_EVENT = """
INSERT INTO event_rows
VALUES ((SELECT key FROM logs WHERE id = ?), ?, ?, ?, ?, ?, CAST(? AS TEXT), ?)
"""

_SET_STANDING = """
UPDATE logs SET status = ?, has_work = ?, due_at = ?, standing_seq = ?
WHERE key = ? AND standing_seq < ?
"""


class Append:
    """A batch of events on its way into a log, and then what became of it."""

    def __init__(self, id: str, events: Sequence[Event]) -> None:
        self.id, self.events = id, events
        self.rows = [(id, *to_row(id, event)) for event in events]
        self.outcome: bool | Exception | None = None


def read_page(db: Connection, id: str, after: int) -> Page:
    rows, size = [], 0
    with closing(db.execute(_READ, (after, id))) as cursor:
        for row in cursor:
            rows.append(row)
            if (size := size + len(row[-2] or b"")) > PAGE_BYTES:
                break
    return from_rows(id, after, rows)


def append_all(db: Connection, appends: Sequence[Append]) -> list[bool]:
    """One transaction, and so one sync to disk, for them all."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        return [_append(db, append) for append in appends]


def _append(db: Connection, append: Append) -> bool:
    if claimed := _claim(db, append.id, append.events):
        db.executemany(_ADD_EVENT, append.rows)
    return bool(claimed)


def _claim(db: Connection, id: str, events: Sequence[Event]) -> int:
    expected, last = events[0].seq - 1, events[-1]
    position = (last.seq, last.at, id, expected)
    if not isinstance(events, Batch):
        if expected:
            return db.execute(_CLAIM, position).rowcount
        return add_listing(db, describe(id, events))
    if expected:
        values = (*events.standing, last.seq, *position, events.follows)
        return db.execute(_CLAIM_FOR_BATCH, values).rowcount
    return 0 if events.follows else add_listing(db, describe(id, events), events.standing)


def add_listing(db: Connection, log: LogInfo, standing: Standing | None = None) -> int:
    columns = (log.id, log.kind, log.user_id, log.length, log.created_at, log.updated_at)
    known = (log.length, *standing) if standing else (0, *Standing("idle"))
    return db.execute(_ADD_LOG, columns + known).rowcount


def save_standings(db: Connection, standings: Sequence[tuple[Stale, Standing]]) -> None:
    with unsynced(db):
        rows = [(*standing, log.length, log.key, log.length) for log, standing in standings]
        db.executemany(_SET_STANDING, rows)


def lengths(db: Connection, ids: Sequence[str]) -> list[tuple[str, int]]:
    query = "SELECT id, length FROM logs WHERE id IN (SELECT value FROM json_each(?))"
    return db.execute(query, (json.dumps(ids, ensure_ascii=False),)).fetchall()


# The SQL for snapshots and the entries of their index.


LOAD = """
SELECT CAST(release AS BLOB), seq, CAST(event_id AS BLOB), checksum, CAST(data AS BLOB)
FROM logs JOIN snapshots ON log = key WHERE id = :id
"""

LOOK_UP = """
SELECT name, CAST(value AS BLOB), entry.checksum
FROM logs JOIN snapshots ON snapshots.log = key LEFT JOIN snapshot_entries AS entry
ON entry.log = key AND name IN (SELECT value FROM json_each(:names))
WHERE id = :id AND release = :release AND seq >= :base
"""

_FIND = """
SELECT key, (SELECT seq FROM snapshots WHERE log = key AND release = :release AND seq >= :base)
FROM logs JOIN event_rows AS event ON log = key
WHERE logs.id = :id AND seq = :seq AND event.id = :event_id
"""

_SAVE = "REPLACE INTO snapshots VALUES (:key, :release, :seq, :event_id, :checksum, :data)"


def save(
    db: Connection, id: str, snapshot: Snapshot, entries: Mapping[str, str], base: int
) -> bool:
    values, rows = snapshot_values(id, snapshot, base), entry_rows(entries)
    with unsynced(db):
        if not (found := db.execute(_FIND, values).fetchall()):
            return False
        [(key, stored_seq)] = found
        if not base:
            db.execute("DELETE FROM snapshot_entries WHERE log = ?", (key,))
        elif not isinstance(stored_seq, int):
            return False
        elif stored_seq >= snapshot.seq:
            return True
        db.execute(_SAVE, values | {"key": key})
        db.executemany(f"REPLACE INTO snapshot_entries VALUES ({key}, ?, ?, ?)", rows)
        return True
