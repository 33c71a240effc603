"""The tables of a PostgreSQL store. They go in the first schema of the search path."""

from typing import Any

from psycopg import Connection

from ..rows import check_schema_version, fingerprint

VERSION = 1

# One statement, so that a process frozen half-way holds no lock.
_CREATE = f"""
DO $$ BEGIN
PERFORM pg_advisory_xact_lock({fingerprint("turnfold schema")});
IF EXISTS (
    SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'turnfold_version'
) THEN RETURN; END IF;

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
INSERT INTO turnfold_version VALUES ({VERSION});
END $$
"""

_FIND = """
SELECT schemaname FROM pg_tables
WHERE tablename = 'turnfold_version' AND schemaname = ANY (current_schemas(false))
ORDER BY array_position(current_schemas(false), schemaname)
"""


def prepare(connection: Connection[Any], where: str) -> str:
    """Make the tables if there are none, and name the schema that holds them."""
    if not (schemas := connection.execute(_FIND).fetchall()):
        connection.execute(_CREATE)
        schemas = connection.execute(_FIND).fetchall()
    [(version,)] = connection.execute("SELECT max(version) FROM turnfold_version")
    check_schema_version(version, VERSION, where)
    return str(schemas[0][0])
