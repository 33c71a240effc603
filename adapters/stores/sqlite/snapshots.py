"""The SQL for snapshots and the entries of their index."""

from collections.abc import Mapping
from sqlite3 import Connection

from .. import Snapshot
from ..snapshots import entry_rows, snapshot_values
from .database import unsynced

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
