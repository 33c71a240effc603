"""The tables of a SQLite store, and making a connection ready to use them."""

import sqlite3
import time

from .. import StoreError
from ..rows import check_schema_version
from .queries import index_memories

APPLICATION_ID = int.from_bytes(b"tfld")

# An older store has its tables altered by `_UPGRADES`, and then gains from here what it lacks.
_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS logs (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    user_id TEXT,
    length INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    indexed INTEGER NOT NULL DEFAULT 0,
    status_seq INTEGER NOT NULL DEFAULT 0, -- after which event the next three were worked out
    status TEXT NOT NULL DEFAULT 'idle',
    has_work INTEGER NOT NULL DEFAULT 0,
    due_at INTEGER,
    owner TEXT,
    agent TEXT NOT NULL DEFAULT '',
    searched INTEGER NOT NULL DEFAULT 0,
    rewritten_seq INTEGER NOT NULL DEFAULT 0
)""",
    "CREATE INDEX IF NOT EXISTS logs_by_user ON logs (user_id) WHERE user_id IS NOT NULL",
    "CREATE INDEX IF NOT EXISTS logs_by_status ON logs (agent, status, updated_at DESC, id)",
    "CREATE INDEX IF NOT EXISTS logs_with_work ON logs (updated_at) WHERE has_work",
    "CREATE INDEX IF NOT EXISTS logs_by_deadline ON logs (due_at) WHERE due_at IS NOT NULL",
    "CREATE INDEX IF NOT EXISTS logs_stale ON logs (key) WHERE status_seq < length",
    "CREATE INDEX IF NOT EXISTS logs_unsearched ON logs (key) WHERE searched < length",
    # Rows lie in order of arrival, so pages fill up however conversations interleave.
    """CREATE TABLE IF NOT EXISTS event_rows (
    log INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    v INTEGER NOT NULL,
    id TEXT NOT NULL,
    at INTEGER NOT NULL,
    type TEXT NOT NULL,
    data TEXT NOT NULL,
    checksum INTEGER,
    UNIQUE (log, seq)
)""",
    "CREATE VIEW IF NOT EXISTS events AS SELECT log, seq, v, id, at, type, data FROM event_rows",
    """CREATE TABLE IF NOT EXISTS snapshots (
    log INTEGER PRIMARY KEY,
    release TEXT NOT NULL,
    seq INTEGER NOT NULL,
    event_id TEXT NOT NULL,
    checksum INTEGER NOT NULL,
    data BLOB NOT NULL
)""",
    """CREATE TABLE IF NOT EXISTS snapshot_entries (
    log INTEGER NOT NULL,
    name TEXT NOT NULL,
    value BLOB NOT NULL,
    checksum INTEGER NOT NULL,
    PRIMARY KEY (log, name)
) WITHOUT ROWID""",
    """CREATE TRIGGER IF NOT EXISTS forget_snapshot AFTER DELETE ON logs BEGIN
    DELETE FROM snapshots WHERE log = old.key;
    DELETE FROM snapshot_entries WHERE log = old.key;
END""",
    """CREATE TABLE IF NOT EXISTS memories (
    key INTEGER PRIMARY KEY,
    scope TEXT NOT NULL,
    source TEXT NOT NULL,
    conversation_id TEXT NOT NULL,
    user_id TEXT,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    at INTEGER NOT NULL,
    digest TEXT NOT NULL,
    agent TEXT NOT NULL DEFAULT '',
    UNIQUE (conversation_id, digest)
)""",
    "CREATE INDEX IF NOT EXISTS memories_by_scope ON memories (scope, source, at)",
    """CREATE TABLE IF NOT EXISTS memory_words (
    scope INTEGER NOT NULL,
    word INTEGER NOT NULL,
    memory INTEGER NOT NULL,
    count INTEGER NOT NULL,
    size INTEGER NOT NULL,
    PRIMARY KEY (scope, word, memory)
) WITHOUT ROWID""",
    "CREATE INDEX IF NOT EXISTS memory_words_by_memory ON memory_words (memory)",
    """CREATE TRIGGER IF NOT EXISTS forget_words AFTER DELETE ON memories BEGIN
    DELETE FROM memory_words WHERE memory = old.key;
END""",
    """CREATE TABLE IF NOT EXISTS log_words (
    word INTEGER NOT NULL,
    log INTEGER NOT NULL,
    PRIMARY KEY (word, log)
) WITHOUT ROWID""",
    "CREATE INDEX IF NOT EXISTS log_words_by_log ON log_words (log)",
    """CREATE TABLE IF NOT EXISTS bookmarks (
    log INTEGER NOT NULL,
    reader TEXT NOT NULL,
    title TEXT NOT NULL,
    release TEXT NOT NULL,
    state BLOB NOT NULL,
    UNIQUE (log, reader)
)""",
    """CREATE TABLE IF NOT EXISTS attachments (
    digest TEXT NOT NULL UNIQUE,
    size INTEGER NOT NULL,
    data TEXT NOT NULL
)""",
    """CREATE TABLE IF NOT EXISTS attachment_uses (
    log INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (log, seq, digest)
) WITHOUT ROWID""",
    "CREATE INDEX IF NOT EXISTS attachment_uses_by_digest ON attachment_uses (digest)",
    """CREATE TABLE IF NOT EXISTS servers (
    identity TEXT PRIMARY KEY,
    description TEXT NOT NULL,
    has_answered INTEGER NOT NULL,
    noted_at INTEGER NOT NULL
)""",
)

# From each earlier version to the next. None rewrites an event.
_UPGRADES = {
    1: (
        "ALTER TABLE logs ADD standing_seq INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE logs ADD status TEXT NOT NULL DEFAULT 'idle'",
        "ALTER TABLE logs ADD has_work INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE logs ADD due_at INTEGER",
        "ALTER TABLE events RENAME TO event_rows",
        "ALTER TABLE event_rows ADD checksum INTEGER",
    ),
    2: (
        *(f"DROP TRIGGER IF EXISTS {verb}_event" for verb in ("insert", "update", "delete")),
        "DROP TRIGGER forget_terms",
        "DROP TABLE memory_terms",
        "DROP INDEX IF EXISTS logs_by_status",
        # Which also stops a worker of an earlier release, as it would answer any agent's logs.
        "ALTER TABLE logs RENAME standing_seq TO status_seq",
        "ALTER TABLE logs ADD owner TEXT",
        "ALTER TABLE logs ADD agent TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE logs ADD searched INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE logs ADD rewritten_seq INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE memories ADD agent TEXT NOT NULL DEFAULT ''",
        # Statuses and memory's messages are worked out again, by today's rules.
        "UPDATE logs SET status_seq = 0, indexed = 0",
        "DELETE FROM memories WHERE source = 'message'",
    ),
}
VERSION = len(_UPGRADES) + 1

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
            _upgrade(connection, _version(connection, where))  # another may have come first


def _upgrade(connection: sqlite3.Connection, version: int) -> None:
    upgrades = [step for old, steps in _UPGRADES.items() if 0 < version <= old for step in steps]
    for statement in (*upgrades, *_SCHEMA):
        connection.execute(statement)
    index_memories(connection, "key NOT IN (SELECT memory FROM memory_words)")
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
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
