"""The tables of a PostgreSQL store. They go in the first schema of the search path."""

from typing import Any

from psycopg import Connection

from ..rows import check_schema_version, fingerprint

VERSION = 2

_SCHEMA_1 = """
CREATE TABLE turnfold_logs (
    key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text COLLATE "C" NOT NULL UNIQUE,
    kind text NOT NULL,
    user_id text,
    length bigint NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    indexed bigint NOT NULL DEFAULT 0
);
CREATE INDEX turnfold_logs_by_user ON turnfold_logs (user_id) WHERE user_id IS NOT NULL;

CREATE TABLE turnfold_events (
    log bigint NOT NULL REFERENCES turnfold_logs ON DELETE CASCADE,
    seq bigint NOT NULL,
    v integer NOT NULL,
    id text NOT NULL,
    at bigint NOT NULL,
    type text NOT NULL,
    data text NOT NULL,  -- not jsonb, which cannot hold a NUL
    PRIMARY KEY (log, seq)
);

CREATE TABLE turnfold_memories (
    key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    log bigint REFERENCES turnfold_logs ON DELETE CASCADE,  -- a message's; a fact needs no log
    scope text NOT NULL,
    source text NOT NULL,
    conversation_id text NOT NULL,
    user_id text,
    kind text NOT NULL,
    text text NOT NULL,
    at bigint NOT NULL,
    digest text NOT NULL,
    terms tsvector NOT NULL,
    UNIQUE (conversation_id, digest)
);
CREATE INDEX turnfold_memories_by_log ON turnfold_memories (log);
CREATE INDEX turnfold_memories_by_scope ON turnfold_memories (scope, source, at);
CREATE INDEX turnfold_memories_by_terms ON turnfold_memories USING gin (terms);

CREATE TABLE turnfold_version (version integer PRIMARY KEY);
INSERT INTO turnfold_version VALUES (1);
"""

# It rewrites no row, and a process of release 0.1.0 that is still connected goes on working.
_SCHEMA_2 = """
ALTER TABLE turnfold_logs
    -- Where the log stood after the event `standing_seq`: stale, if that is not its last.
    ADD standing_seq bigint NOT NULL DEFAULT 0,
    ADD status text NOT NULL DEFAULT 'idle',
    ADD has_work boolean NOT NULL DEFAULT false,
    ADD due_at bigint;
CREATE INDEX turnfold_logs_by_status ON turnfold_logs (status, updated_at DESC, id);
CREATE INDEX turnfold_logs_with_work ON turnfold_logs (updated_at) WHERE has_work;
CREATE INDEX turnfold_logs_by_deadline ON turnfold_logs (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX turnfold_logs_stale ON turnfold_logs (key) WHERE standing_seq < length;

ALTER TABLE turnfold_events ADD checksum bigint;

CREATE TABLE turnfold_snapshots (
    log bigint PRIMARY KEY REFERENCES turnfold_logs ON DELETE CASCADE,
    release text NOT NULL,
    seq bigint NOT NULL,
    event_id text NOT NULL,
    checksum bigint NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE turnfold_snapshot_entries (
    log bigint NOT NULL REFERENCES turnfold_logs ON DELETE CASCADE,
    name text COLLATE "C" NOT NULL,
    value bytea NOT NULL,
    checksum bigint NOT NULL,
    PRIMARY KEY (log, name)
);

-- A function, so that its steps are one statement, and each sees what a rival has just saved.
CREATE FUNCTION turnfold_save_snapshot(
    log_id text, base bigint, new_release text, new_seq bigint, new_event_id text,
    new_checksum bigint, new_data bytea, names text[], new_values bytea[], checksums bigint[]
) RETURNS boolean LANGUAGE plpgsql AS $save$
DECLARE
    log_key bigint;
    stored_seq bigint;
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    SELECT key INTO log_key FROM turnfold_logs AS owner JOIN turnfold_events AS event ON log = key
    WHERE owner.id = log_id AND seq = new_seq AND event.id = new_event_id FOR KEY SHARE OF owner;
    IF NOT FOUND THEN RETURN false; END IF;
    PERFORM pg_advisory_xact_lock(hashtext('turnfold snapshot'), hashtext(log_id));
    IF base = 0 THEN
        DELETE FROM turnfold_snapshot_entries WHERE log = log_key;
    ELSE
        SELECT seq INTO stored_seq FROM turnfold_snapshots
        WHERE log = log_key AND release = new_release AND seq >= base;
        IF NOT FOUND OR stored_seq >= new_seq THEN RETURN FOUND; END IF;
    END IF;
    DELETE FROM turnfold_snapshots WHERE log = log_key;
    INSERT INTO turnfold_snapshots
    VALUES (log_key, new_release, new_seq, new_event_id, new_checksum, new_data);
    INSERT INTO turnfold_snapshot_entries
    SELECT log_key, * FROM unnest(names, new_values, checksums)
    ON CONFLICT (log, name) DO UPDATE SET value = excluded.value, checksum = excluded.checksum;
    RETURN true;
END $save$;

CREATE UNLOGGED TABLE turnfold_live (
    id text NOT NULL,
    name text NOT NULL,
    basis bigint NOT NULL,
    start bigint NOT NULL,
    pieces text NOT NULL,
    upto bigint NOT NULL,
    PRIMARY KEY (id, name, start)
);

UPDATE turnfold_version SET version = 2;
"""

# Each is one statement, so that a process frozen half-way holds no lock. A new store takes the
# same steps as an old one, so the two cannot differ.
_LOCK = f"PERFORM pg_advisory_xact_lock({fingerprint('turnfold schema')});"
_CREATE = f"""
DO $$ BEGIN
{_LOCK}
IF EXISTS (
    SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'turnfold_version'
) THEN RETURN; END IF;
{_SCHEMA_1}{_SCHEMA_2}
END $$
"""
_MIGRATE = f"""
DO $$ BEGIN
{_LOCK}
IF (SELECT max(version) FROM turnfold_version) <> 1 THEN RETURN; END IF;
-- New objects go beside the old, which need not be first in the search path.
PERFORM set_config('search_path', relnamespace::regnamespace::text, true)
FROM pg_class WHERE oid = 'turnfold_version'::regclass;
{_SCHEMA_2}
END $$
"""

_FIND = """
SELECT schemaname FROM pg_tables
WHERE tablename = 'turnfold_version' AND schemaname = ANY (current_schemas(false))
ORDER BY array_position(current_schemas(false), schemaname)
"""


def prepare(connection: Connection[Any], where: str) -> tuple[str, int]:
    """Make the tables if there are none. Gives the schema that holds them, and their version."""
    if not (schemas := connection.execute(_FIND).fetchall()):
        connection.execute(_CREATE)
        schemas = connection.execute(_FIND).fetchall()
    [(version,)] = connection.execute("SELECT max(version) FROM turnfold_version")
    check_schema_version(version, VERSION, where)
    return str(schemas[0][0]), version


def migrate(connection: Connection[Any]) -> None:
    connection.execute(_MIGRATE)
