"""The tables of a SQLite store, and making a connection ready to use them."""

import sqlite3
import time

from .. import StoreError
from ..rows import check_schema_version

APPLICATION_ID = int.from_bytes(b"tfld")
VERSION = 1

_TABLES = (
    """CREATE TABLE logs (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    user_id TEXT,
    length INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    indexed INTEGER NOT NULL DEFAULT 0
)""",
    "CREATE INDEX logs_by_user ON logs (user_id) WHERE user_id IS NOT NULL",
    # Rows lie in order of arrival, so pages fill up however conversations interleave.
    """CREATE TABLE events (
    log INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    v INTEGER NOT NULL,
    id TEXT NOT NULL,
    at INTEGER NOT NULL,
    type TEXT NOT NULL,
    data TEXT NOT NULL,
    UNIQUE (log, seq)
)""",
    """CREATE TABLE memories (
    key INTEGER PRIMARY KEY,
    scope TEXT NOT NULL,
    source TEXT NOT NULL,
    conversation_id TEXT NOT NULL,
    user_id TEXT,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    at INTEGER NOT NULL,
    digest TEXT NOT NULL,
    UNIQUE (conversation_id, digest)
)""",
    "CREATE INDEX memories_by_scope ON memories (scope, source, at)",
    "CREATE VIRTUAL TABLE memory_terms USING fts5 (scope, terms, tokenize = 'porter ascii')",
    """CREATE TRIGGER forget_terms AFTER DELETE ON memories BEGIN
    DELETE FROM memory_terms WHERE rowid = old.key;
END""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)


def prepare(connection: sqlite3.Connection, where: str, patience: float) -> None:
    is_new = _is_new(connection, where)  # before any write, so that a refused file is untouched
    _switch_to_wal(connection, patience)
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA secure_delete = ON")
    if is_new:
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            if _is_new(connection, where):  # another process may have come first
                for statement in _TABLES:
                    connection.execute(statement)


def _is_new(connection: sqlite3.Connection, where: str) -> bool:
    application, version, tables = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not (application or version or tables):
        return True
    if application != APPLICATION_ID:
        raise StoreError(f"{where} is another program's database; give turnfold a file of its own")
    check_schema_version(version, VERSION, where)
    return False


def _switch_to_wal(connection: sqlite3.Connection, patience: float) -> None:
    """When two connections switch at once, SQLite fails one without its usual wait."""
    deadline = time.monotonic() + patience
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(0.01)
