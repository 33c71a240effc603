"""Live text in an unlogged table, which is neither synced nor replicated."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec

from ..live import Attempt
from ..relay import Chunk
from .locks import AdvisoryLocks
from .server import Server

_POST = """
WITH chunk AS (
    SELECT r ->> 0 AS id, r ->> 1 AS name, (r ->> 2)::bigint AS basis, (r ->> 3)::bigint AS start,
        r ->> 4 AS pieces, (r ->> 5)::bigint AS upto
    FROM json_array_elements(%(chunks)s::json) AS r
), replaced AS (
    DELETE FROM turnfold_live AS old USING chunk
    WHERE chunk.start = 0 AND old.id = chunk.id AND old.name <> chunk.name
)
INSERT INTO turnfold_live SELECT * FROM chunk
WHERE start = 0 OR (id, name, 0) IN (SELECT id, name, start FROM turnfold_live)
ON CONFLICT (id, name, start) DO UPDATE SET pieces = excluded.pieces, upto = excluded.upto
"""

_FETCH = """
SELECT id, name, basis, start,
    CASE WHEN upto > seen OR name <> known THEN pieces ELSE '[]' END, upto
FROM (
    SELECT r ->> 0 AS id, r ->> 1 AS known, (r ->> 2)::bigint AS seen
    FROM json_array_elements(%(known)s::json) AS r
) AS watched JOIN turnfold_live USING (id)
WHERE upto >= seen OR name <> known ORDER BY basis, name, start
"""

_ERASE = "DELETE FROM turnfold_live WHERE id = %(id)s AND (name = %(name)s OR basis <= %(basis)s)"


class TableBoard:
    def __init__(self, server: Server, locks: AdvisoryLocks) -> None:
        self._server, self._locks = server, locks

    def post(self, chunks: Sequence[Chunk]) -> None:
        values = {"chunks": msgspec.json.encode(chunks).decode()}
        self._server.call(lambda db: db.execute(_POST, values))

    def fetch(self, known: Mapping[str, Attempt | None]) -> Iterable[Chunk]:
        cursors = [(id, it.name, it.position) if it else (id, "", 0) for id, it in known.items()]
        values = {"known": msgspec.json.encode(cursors).decode()}
        return self._server.call(lambda db: [Chunk(*row) for row in db.execute(_FETCH, values)])

    def erase(self, id: str, name: str, basis: int) -> None:
        self._server.call(lambda db: db.execute(_ERASE, {"id": id, "name": name, "basis": basis}))

    def claim(self, name: str) -> None:
        self._locks.take_now(name, name)

    def disclaim(self, name: str) -> None:
        self._locks.release_now(name, name)

    def is_claimed(self, name: str) -> bool:
        # Shared, so that two who ask at once do not take each other for the publisher.
        query = "SELECT NOT pg_try_advisory_xact_lock_shared(%s)"
        [(is_held,)] = self._server.call(
            lambda db: db.execute(query, (self._locks.number(name),)).fetchall()
        )
        return bool(is_held)
