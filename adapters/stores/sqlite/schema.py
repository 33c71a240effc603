"""The tables of a SQLite store, and making a connection ready to use them."""

import sqlite3
import time

from .. import StoreError
from ..rows import check_schema_version
from .queries import index_memories

APPLICATION_ID = int.from_bytes(b"tfld")

_SCHEMA_1 = (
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
)

_SCHEMA_2 = (
    # Where the log stood after the event `standing_seq`: stale, if that is not its last.
    "ALTER TABLE logs ADD standing_seq INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE logs ADD status TEXT NOT NULL DEFAULT 'idle'",
    "ALTER TABLE logs ADD has_work INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE logs ADD due_at INTEGER",
    "CREATE INDEX logs_by_status ON logs (status, updated_at DESC, id)",
    "CREATE INDEX logs_with_work ON logs (updated_at) WHERE has_work",
    "CREATE INDEX logs_by_deadline ON logs (due_at) WHERE due_at IS NOT NULL",
    "CREATE INDEX logs_stale ON logs (key) WHERE standing_seq < length",
    "ALTER TABLE events RENAME TO event_rows",
    "ALTER TABLE event_rows ADD checksum INTEGER",
    "CREATE VIEW events AS SELECT log, seq, v, id, at, type, data FROM event_rows",
    """CREATE TABLE snapshots (
    log INTEGER PRIMARY KEY,
    release TEXT NOT NULL,
    seq INTEGER NOT NULL,
    event_id TEXT NOT NULL,
    checksum INTEGER NOT NULL,
    data BLOB NOT NULL
)""",
    """CREATE TABLE snapshot_entries (
    log INTEGER NOT NULL,
    name TEXT NOT NULL,
    value BLOB NOT NULL,
    checksum INTEGER NOT NULL,
    PRIMARY KEY (log, name)
) WITHOUT ROWID""",
    """CREATE TRIGGER forget_snapshot AFTER DELETE ON logs BEGIN
    DELETE FROM snapshots WHERE log = old.key;
    DELETE FROM snapshot_entries WHERE log = old.key;
END""",
    """CREATE TABLE memory_words (
    scope INTEGER NOT NULL,
    word INTEGER NOT NULL,
    memory INTEGER NOT NULL,
    count INTEGER NOT NULL,
    size INTEGER NOT NULL,
    PRIMARY KEY (scope, word, memory)
) WITHOUT ROWID""",
    "CREATE INDEX memory_words_by_memory ON memory_words (memory)",
    """CREATE TRIGGER forget_words AFTER DELETE ON memories BEGIN
    DELETE FROM memory_words WHERE memory = old.key;
END""",
)

# It rewrites no event. Statuses and memory's messages are worked out again, by today's rules.
_SCHEMA_3 = (
    *(f"DROP TRIGGER IF EXISTS {verb}_event" for verb in ("insert", "update", "delete")),
    "DROP TRIGGER forget_terms",
    "DROP TABLE memory_terms",
    "DELETE FROM memories WHERE source = 'message'",
    "ALTER TABLE memories ADD agent TEXT NOT NULL DEFAULT ''",
    "DROP INDEX logs_by_status",
    # Which also stops a worker of an earlier release, as it would answer any agent's logs.
    "ALTER TABLE logs RENAME standing_seq TO status_seq",
    "UPDATE logs SET status_seq = 0, indexed = 0",
    "ALTER TABLE logs ADD owner TEXT",
    "ALTER TABLE logs ADD agent TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE logs ADD searched INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE logs ADD rewritten_seq INTEGER NOT NULL DEFAULT 0",
    "CREATE INDEX logs_by_status ON logs (agent, status, updated_at DESC, id)",
    "CREATE INDEX logs_unsearched ON logs (key) WHERE searched < length",
    """CREATE TABLE log_words (
    word INTEGER NOT NULL,
    log INTEGER NOT NULL,
    PRIMARY KEY (word, log)
) WITHOUT ROWID""",
    "CREATE INDEX log_words_by_log ON log_words (log)",
    """CREATE TABLE bookmarks (
    log INTEGER NOT NULL,
    reader TEXT NOT NULL,
    title TEXT NOT NULL,
    release TEXT NOT NULL,
    state BLOB NOT NULL,
    UNIQUE (log, reader)
)""",
    """CREATE TABLE attachments (
    digest TEXT NOT NULL UNIQUE,
    size INTEGER NOT NULL,
    data TEXT NOT NULL
)""",
    """CREATE TABLE attachment_uses (
    log INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (log, seq, digest)
) WITHOUT ROWID""",
    "CREATE INDEX attachment_uses_by_digest ON attachment_uses (digest)",
    """CREATE TABLE servers (
    identity TEXT PRIMARY KEY,
    description TEXT NOT NULL,
    has_answered INTEGER NOT NULL,
    noted_at INTEGER NOT NULL
)""",
)

# A new store takes the same steps as an old one, so the two cannot differ.
_STEPS = (_SCHEMA_1, _SCHEMA_2, _SCHEMA_3)
VERSION = len(_STEPS)

WAL_BYTES = 2 * 2**20
_SETTINGS = (
    "synchronous = FULL",
    "fullfsync = ON",  # on macOS, only this gets a write past the drive's cache
    "secure_delete = ON",
    "wal_autocheckpoint = 0",  # see `SqliteDatabase._checkpoint`
    f"journal_size_limit = {WAL_BYTES}",
)


def prepare(connection: sqlite3.Connection, where: str, patience: float) -> None:
    version = _version(connection, where)  # before any write, so that a refused file is untouched
    if not version:  # an append writes five whole pages, to change a few hundred bytes
        connection.execute("PRAGMA page_size = 2048")
    _switch_to_wal(connection, patience)
    for setting in _SETTINGS:
        connection.execute(f"PRAGMA {setting}")
    if version < VERSION:
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            version = _version(connection, where)  # another process may have come first
            for step in _STEPS[version:]:
                for statement in step:
                    connection.execute(statement)
            index_memories(connection, "key NOT IN (SELECT memory FROM memory_words)")
            connection.execute(f"PRAGMA user_version = {VERSION}")


def _version(connection: sqlite3.Connection, where: str) -> int:
    """0 for an empty database."""
    application, version, tables = connection.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not (application or version or tables):
        return 0
    if application != APPLICATION_ID:
        raise StoreError(f"{where} is another program's database; give turnfold a file of its own")
    check_schema_version(version, VERSION, where)
    return int(version)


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
