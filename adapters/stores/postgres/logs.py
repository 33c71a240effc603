"""The SQL that reads and changes logs and their snapshots. Each change is one statement."""

from collections.abc import Sequence

import msgspec

from turnfold.core.values.events import Event
from turnfold.core.views.status import Standing

from .. import Batch, StoreError
from ..rows import PAGE_BYTES, PAGE_ROWS, Page, describe, from_rows, to_row
from .live import announcement
from .server import Connection

MAX_APPEND_BYTES = 1000 * 10**6  # a message to the server holds under 1 GiB

# `textsend` gives text as bytes, so damage is found by our checksum and not by a decoder.
_READ = f"""
SELECT key, length, seq, v, textsend(event.id), at, textsend(type), textsend(data), checksum
FROM turnfold_logs AS log LEFT JOIN LATERAL (
    SELECT *, sum(octet_length(data)) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING)
        - octet_length(data) AS before
    FROM turnfold_events
    WHERE log = key AND seq > %(after)s AND seq <= %(after)s + {PAGE_ROWS}::bigint
) AS event ON before < {PAGE_BYTES}
WHERE log.id = %(id)s ORDER BY seq
"""

# An append claims its position in the log's row. Of two rivals, the second finds it changed.
_APPEND = """
WITH claimed AS ({claim} RETURNING key), added AS (
    INSERT INTO turnfold_events
    SELECT key, (head ->> 0)::bigint, (head ->> 1)::integer, head ->> 2, (head ->> 3)::bigint,
        head ->> 4, convert_from(data, 'UTF8'), (head ->> 5)::bigint
    FROM claimed, ROWS FROM (
        json_array_elements(%(heads)s::json), unnest(%(data)b::bytea[])
    ) AS r (head, data)
)
SELECT pg_notify(%(channel)s, %(announcement)s) FROM claimed
"""
_START = _APPEND.format(
    claim="""
    INSERT INTO turnfold_logs (
        id, kind, user_id, length, created_at, updated_at, standing_seq, status, has_work, due_at
    ) VALUES (
        %(id)s, %(kind)s, %(user_id)s, %(length)s, %(created_at)s, %(updated_at)s,
        %(standing_seq)s, %(status)s, %(has_work)s, %(due_at)s
    ) ON CONFLICT DO NOTHING"""
)
_EXTEND = _APPEND.format(
    claim="""
    UPDATE turnfold_logs SET length = %(length)s, updated_at = %(updated_at)s
    WHERE id = %(id)s AND length = %(expected)s"""
)
_EXTEND_BY_BATCH = _APPEND.format(
    claim="""
    UPDATE turnfold_logs SET length = %(length)s, updated_at = %(updated_at)s,
        standing_seq = %(length)s, status = %(status)s, has_work = %(has_work)s, due_at = %(due_at)s
    WHERE id = %(id)s AND length = %(expected)s
    AND (SELECT id FROM turnfold_events WHERE log = key AND seq = length) = %(follows)s"""
)

# Rows are locked in order, so that two who refresh at once cannot deadlock.
SET_STANDINGS = """
WITH folded AS (
    SELECT key, r FROM json_array_elements(%(standings)s::json) AS r
    JOIN turnfold_logs ON key = (r ->> 0)::bigint AND standing_seq < (r ->> 1)::bigint
    ORDER BY key FOR NO KEY UPDATE OF turnfold_logs
)
UPDATE turnfold_logs AS log SET standing_seq = (r ->> 1)::bigint, status = r ->> 2,
    has_work = (r ->> 3)::boolean, due_at = (r ->> 4)::bigint
FROM folded WHERE log.key = folded.key
"""

DELETE = """
WITH gone AS (
    DELETE FROM turnfold_logs WHERE id = %(id)s OR user_id = %(user_id)s RETURNING id
), ids AS (
    SELECT array(SELECT id COLLATE "default" FROM gone) || %(id)s::text AS ids
), forgotten AS (
    DELETE FROM turnfold_memories
    WHERE conversation_id = ANY ((SELECT ids FROM ids)::text[]) OR scope = %(scope)s
), silenced AS (
    DELETE FROM turnfold_live WHERE id = ANY ((SELECT ids FROM ids)::text[])
)
SELECT id FROM gone
"""

SAVE_SNAPSHOT = """
SELECT turnfold_save_snapshot(
    %(id)s, %(base)s, %(release)s, %(seq)s, %(event_id)s, %(checksum)s, %(data)b,
    %(names)b::text[], %(values)b::bytea[], %(checksums)b::bigint[]
)
"""

LOAD_SNAPSHOT = """
SELECT textsend(release), seq, textsend(event_id), checksum, data
FROM turnfold_logs JOIN turnfold_snapshots ON log = key WHERE id = :id
"""

LOOK_UP = """
SELECT name, value, entry.checksum
FROM turnfold_logs JOIN turnfold_snapshots AS snapshot ON snapshot.log = key
LEFT JOIN turnfold_snapshot_entries AS entry ON entry.log = key
    AND name = ANY (array(SELECT json_array_elements_text(CAST(:names AS json))))
WHERE id = :id AND release = :release AND seq >= :base
"""


class Append:
    """A batch of events as a statement."""

    def __init__(self, id: str, events: Sequence[Event]) -> None:
        rows = [to_row(id, event) for event in events]
        self.size = sum(len(row[5]) for row in rows)
        if self.size > MAX_APPEND_BYTES:
            raise StoreError(f"PostgreSQL cannot take {self.size // 10**6} MB of events at once")
        log, expected, length = describe(id, events), events[0].seq - 1, events[-1].seq
        batch = events if isinstance(events, Batch) else None
        self.query = (_EXTEND_BY_BATCH if batch else _EXTEND) if expected else _START
        self.values = {
            "id": id,
            "kind": log.kind,
            "user_id": log.user_id,
            "created_at": log.created_at,
            "updated_at": log.updated_at,
            "expected": expected,
            "length": length,
            "follows": batch.follows if batch else "",
            "standing_seq": length if batch else 0,
            **(batch.standing if batch else Standing("idle"))._asdict(),
            "heads": msgspec.json.encode([(*row[:5], row[6]) for row in rows]).decode(),
            "data": [row[5] for row in rows],
            "announcement": announcement(id, length),
        }


def read_page(db: Connection, id: str, after: int) -> Page:
    rows = db.execute(_READ, {"id": id, "after": after}, binary=True).fetchall()
    return from_rows(id, after, rows)
