"""Memory's index, on tsvector and GIN."""

from collections.abc import Sequence

import msgspec

from turnfold.core.context.memory import index_terms

from ..sql import Cursor, Entry, Source
from .server import Server

_COLUMNS = ", ".join(Entry._fields)

# `owner` is a relation of one row, with the key of the entries' log, or of none.
_INSERT = f"""
INSERT INTO turnfold_memories AS old (log, {_COLUMNS}, terms)
SELECT owner.key, {_COLUMNS}, to_tsvector('english', terms)
FROM owner, jsonb_to_recordset(%(entries)s::jsonb) AS entry (
    scope text, source text, conversation_id text, user_id text, kind text, text text, at bigint,
    digest text, terms text
)
ON CONFLICT (conversation_id, digest) DO UPDATE SET at = excluded.at, key = DEFAULT
WHERE old.at <= excluded.at
"""

_ADD = f"WITH owner AS (SELECT NULL::bigint AS key) {_INSERT}"

# One statement cannot both delete and insert a row, so those that come back are left alone.
_ADVANCE = f"""
WITH owner AS (
    UPDATE turnfold_logs SET indexed = %(upto)s WHERE key = %(key)s AND indexed = %(indexed)s
    RETURNING key
), cleared AS (
    DELETE FROM turnfold_memories WHERE %(replaces)s AND log IN (SELECT key FROM owner)
    AND digest NOT IN (SELECT jsonb_array_elements(%(entries)s::jsonb) ->> 'digest')
), added AS ({_INSERT})
SELECT key FROM owner
"""

_LATEST = """
SELECT kind, text, max(at) FROM turnfold_memories WHERE scope = %(scope)s AND source = %(source)s
GROUP BY digest, kind, text ORDER BY max(at) DESC, max(key) DESC LIMIT %(limit)s
"""

_BEST = """
SELECT kind, text, max(at)
FROM turnfold_memories, websearch_to_tsquery('english', %(any_term)s) AS query
WHERE scope = %(scope)s AND source = %(source)s AND terms @@ query
GROUP BY digest, kind, text
ORDER BY max(ts_rank(terms, query)) DESC, max(at) DESC, max(key) DESC LIMIT %(limit)s
"""


class PostgresIndex:
    def __init__(self, server: Server) -> None:
        self._server = server

    async def add(self, entries: Sequence[Entry]) -> None:
        await self._server.run(lambda db: db.execute(_ADD, {"entries": _as_json(entries)}))

    async def find(
        self, scope: str, source: Source, terms: Sequence[str], limit: int
    ) -> Sequence[tuple[str, str, int]]:
        any_term = " or ".join(terms)  # a term holds no punctuation, and is never "or"
        values = {"scope": scope, "source": source, "any_term": any_term, "limit": limit}
        return await self._server.query(_BEST if terms else _LATEST, values)

    async def behind(self, conversation_id: str, user_id: str | None) -> Sequence[Cursor]:
        where = "id = %(id)s AND user_id IS NULL" if user_id is None else "user_id = %(user_id)s"
        rows = await self._server.query(
            f"SELECT key, id, indexed FROM turnfold_logs WHERE {where} AND indexed < length"
            " ORDER BY key",
            {"id": conversation_id, "user_id": user_id},
        )
        return [Cursor(*row) for row in rows]

    async def advance(
        self, cursor: Cursor, upto: int, entries: Sequence[Entry], *, replaces: bool
    ) -> bool:
        values = {**cursor._asdict(), "upto": upto, "replaces": replaces}
        return await self._server.run(
            lambda db: db.execute(_ADVANCE, values | {"entries": _as_json(entries)}).rowcount > 0
        )

    async def all_facts(self) -> Sequence[Entry]:
        query = f"SELECT {_COLUMNS} FROM turnfold_memories WHERE source = 'fact' ORDER BY at, key"
        return [Entry(*row) for row in await self._server.query(query, {})]


def _as_json(entries: Sequence[Entry]) -> str:
    rows = [it._asdict() | {"terms": " ".join(index_terms(it.text))} for it in entries]
    return msgspec.json.encode(rows).decode()
