"""The SQL that reads and changes logs. Each function takes the connection first."""

import json
from collections.abc import Sequence
from sqlite3 import Connection

from turnfold.core.context.memory import scope_of
from turnfold.core.values.events import Event

from .. import LogInfo
from ..rows import describe, from_rows, to_row

_INFO = "id, kind, user_id, length, created_at, updated_at"


class Append:
    """A batch of events on its way into a log, and then what became of it."""

    def __init__(self, id: str, events: Sequence[Event]) -> None:
        self.id, self.events = id, events
        self.rows = [(id, *to_row(event)) for event in events]
        self.outcome: bool | Exception | None = None


def read(db: Connection, id: str, after: int) -> list[Event]:
    rows = db.execute(
        "SELECT length, seq, v, events.id, at, type, CAST(data AS BLOB)"
        " FROM logs LEFT JOIN events ON log = key AND seq > ? WHERE logs.id = ? ORDER BY seq",
        (after, id),
    )
    return from_rows(id, after, rows.fetchall())


def append_all(db: Connection, appends: Sequence[Append]) -> list[bool]:
    """One transaction, and so one sync to disk, for them all."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        return [_append(db, append) for append in appends]


def _append(db: Connection, append: Append) -> bool:
    first, last = append.events[0], append.events[-1]
    if first.seq == 1:
        claimed = add_listing(db, describe(append.id, append.events))
    else:
        claimed = db.execute(
            "UPDATE logs SET length = ?, updated_at = ? WHERE id = ? AND length = ?",
            (last.seq, last.at, append.id, first.seq - 1),
        ).rowcount
    if claimed:
        db.executemany(
            "INSERT INTO events VALUES ((SELECT key FROM logs WHERE id = ?), ?, ?, ?, ?, ?, ?)",
            append.rows,
        )
    return bool(claimed)


def add_listing(db: Connection, log: LogInfo) -> int:
    return db.execute(
        f"INSERT INTO logs ({_INFO}) VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        (log.id, log.kind, log.user_id, log.length, log.created_at, log.updated_at),
    ).rowcount


def lengths(db: Connection, ids: Sequence[str]) -> list[tuple[str, int]]:
    query = "SELECT id, length FROM logs WHERE id IN (SELECT value FROM json_each(?))"
    return db.execute(query, (json.dumps(ids, ensure_ascii=False),)).fetchall()


def listing(db: Connection, user_id: str | None) -> list[LogInfo]:
    where = "" if user_id is None else "WHERE user_id = :user_id"
    query = f"SELECT {_INFO} FROM logs {where} ORDER BY updated_at DESC, id"
    return [LogInfo(*row) for row in db.execute(query, {"user_id": user_id})]


def delete(db: Connection, id: str | None, user_id: str | None) -> int:
    """Remove one log or one user, leaving no trace in the files, and count the logs."""
    doomed = "FROM logs WHERE id = :id OR user_id = :user_id"
    scope = None if user_id is None else scope_of("", user_id)
    names = {"id": id, "user_id": user_id, "scope": scope}
    with db:
        db.execute("BEGIN IMMEDIATE")
        was_indexed = db.execute(f"SELECT max(indexed) {doomed}", names).fetchone()[0]
        forgotten = db.execute(
            "DELETE FROM memories WHERE conversation_id = :id OR scope = :scope"
            f" OR conversation_id IN (SELECT id {doomed})",
            names,
        ).rowcount
        if forgotten or was_indexed:  # the index keeps deleted words until it is merged
            db.execute("INSERT INTO memory_terms (memory_terms) VALUES ('optimize')")
        db.execute(f"DELETE FROM events WHERE log IN (SELECT key {doomed})", names)
        count = db.execute(f"DELETE {doomed}", names).rowcount
    if count or forgotten:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()  # old pages linger in the WAL
    return count
