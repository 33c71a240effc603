"""The tables of a PostgreSQL store. They go in the first schema of the search path."""

from typing import Any

from psycopg import Connection

from ..rows import check_schema_version, fingerprint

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

CREATE UNLOGGED TABLE turnfold_live (
    id text NOT NULL,
    name text NOT NULL,
    basis bigint NOT NULL,
    start bigint NOT NULL,
    pieces text NOT NULL,
    upto bigint NOT NULL,
    PRIMARY KEY (id, name, start)
);
"""

# It rewrites no event. Statuses and memory's messages are worked out again, by today's rules.
_SCHEMA_3 = """
DROP FUNCTION IF EXISTS turnfold_save_snapshot;
DROP INDEX turnfold_logs_by_status;
-- Which also stops a worker of an earlier release, as it would answer any agent's logs.
ALTER TABLE turnfold_logs RENAME standing_seq TO status_seq;
ALTER TABLE turnfold_logs
    ADD owner text,
    ADD agent text NOT NULL DEFAULT '',
    ADD searched bigint NOT NULL DEFAULT 0,
    ADD rewritten_seq bigint NOT NULL DEFAULT 0;
UPDATE turnfold_logs SET status_seq = 0, indexed = 0;
CREATE INDEX turnfold_logs_by_status ON turnfold_logs (agent, status, updated_at DESC, id);
CREATE INDEX turnfold_logs_unsearched ON turnfold_logs (key) WHERE searched < length;

ALTER TABLE turnfold_memories DROP log, ADD agent text NOT NULL DEFAULT '';
DELETE FROM turnfold_memories WHERE source = 'message';

CREATE TABLE turnfold_log_words (
    key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    log bigint NOT NULL,
    words tsvector NOT NULL
);
CREATE INDEX turnfold_log_words_by_log ON turnfold_log_words (log);
CREATE INDEX turnfold_log_words_by_word ON turnfold_log_words USING gin (words)
    WITH (fastupdate = off);
CREATE TABLE turnfold_bookmarks (
    log bigint NOT NULL,
    reader text NOT NULL,
    title text NOT NULL,
    release text NOT NULL,
    state bytea NOT NULL,
    PRIMARY KEY (log, reader)
);

CREATE TABLE turnfold_attachments (
    digest text COLLATE "C" PRIMARY KEY,
    size bigint NOT NULL,
    data text NOT NULL
);
ALTER TABLE turnfold_attachments ALTER data SET STORAGE EXTERNAL;  -- it will not compress
CREATE TABLE turnfold_attachment_uses (
    log bigint NOT NULL,
    seq bigint NOT NULL,
    digest text COLLATE "C" NOT NULL REFERENCES turnfold_attachments,
    PRIMARY KEY (log, seq, digest)
);
CREATE INDEX turnfold_attachment_uses_by_digest ON turnfold_attachment_uses (digest);

CREATE TABLE turnfold_servers (
    identity text COLLATE "C" PRIMARY KEY,
    description text NOT NULL,
    has_answered boolean NOT NULL,
    noted_at bigint NOT NULL
);
"""

_RELATIONS = (
    "logs events memories version snapshots snapshot_entries live log_words bookmarks attachments "
    "attachment_uses servers logs_key_seq memories_key_seq log_words_key_seq"
)

# A hosted service may grant each new table to the roles behind its public key.
_REVOKE = f"""
FOR role IN
    SELECT 'PUBLIC' UNION SELECT rolname FROM pg_roles
    WHERE rolname IN ('anon', 'authenticated') AND rolname <> current_user
LOOP
    EXECUTE 'REVOKE ALL ON turnfold_{", turnfold_".join(_RELATIONS.split())} FROM ' || role;
END LOOP;
"""

# A new store takes the same steps as an old one, so the two cannot differ.
_STEPS = (_SCHEMA_1, _SCHEMA_2, _SCHEMA_3)
VERSION = len(_STEPS)

_UPGRADES = "".join(
    f"IF found_version < {number} THEN {step} END IF;\n" for number, step in enumerate(_STEPS, 1)
)

_FIND = """
SELECT schemaname FROM pg_tables
WHERE tablename = 'turnfold_version' AND schemaname = ANY (current_schemas(false))
ORDER BY array_position(current_schemas(false), schemaname)
"""

# One statement, so that a process frozen half-way holds no lock.
_MIGRATE = f"""
DO $$ DECLARE
    found_version integer := 0;
    role text;
    home text;
BEGIN
    PERFORM pg_advisory_xact_lock({fingerprint("turnfold schema")});
    {_FIND} LIMIT 1 INTO home;
    IF FOUND THEN
        -- New objects go beside the old, which need not be first in the search path.
        PERFORM set_config('search_path', quote_ident(home), true);
        SELECT max(version) INTO found_version FROM turnfold_version;
    END IF;
    IF found_version >= {VERSION} THEN RETURN; END IF;
    {_UPGRADES}
    {_REVOKE}
    UPDATE turnfold_version SET version = {VERSION};
END $$
"""


def find(connection: Connection[Any], where: str) -> tuple[str, int]:
    """The schema that holds the tables, and their version; 0 if there are none."""
    if not (schemas := connection.execute(_FIND).fetchall()):
        return "", 0
    [(version,)] = connection.execute("SELECT max(version) FROM turnfold_version")
    check_schema_version(version, VERSION, where)
    return str(schemas[0][0]), version


def migrate(connection: Connection[Any]) -> None:
    connection.execute(_MIGRATE)
