"""A store in PostgreSQL, for any number of machines."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import closing
from functools import lru_cache, partial
from typing import Any, TypeVar

import msgspec
from psycopg import Cursor

from turnfold.core.context.memory import index_terms

from .. import StoreError
from ..relay import Relay
from ..rows import PAGE_BYTES, PAGE_ROWS, Page, check_ids, from_rows
from ..sql import SqlStore
from ..tables import OF_AGENT, Append, Entry, Source, Sql, Values, computing, translator
from .server import BULK_SECONDS, Address, Connection, Server
from .sessions import AdvisoryLocks, Listener, TableBoard, announcement

T = TypeVar("T")

MAX_APPEND_BYTES = 1000 * 10**6  # a message to the server holds under 1 GiB
_SLOWEST_BYTES_A_SECOND = 10**6  # a large write gets that much more time
_SILENT_SECONDS = 8  # in a transaction; less than others will wait for its locks
_WORDS_IN_A_ROW = 2000  # a tsvector holds under 1 MB

_DIALECT = {
    r"\$": "turnfold_",
    r"NOT IN (:\w+)": r"<> ALL (\1)",
    r"IN (:\w+)": r"= ANY (\1)",
    r"\bbytes\(": "textsend(",
    r"\bblob\(": "(",
    r"(?<!:):(\w+)": r"%(\1)s",
    r"\btext\(\?\)": "convert_from(%b, 'UTF8')",
    r"\?": "%s",
}

_READ = f"""
SELECT key, rewritten_seq, length,
    seq, v, textsend(event.id), at, textsend(type), textsend(data), checksum
FROM turnfold_logs AS log LEFT JOIN LATERAL (
    SELECT *, sum(octet_length(data)) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING)
        - octet_length(data) AS before
    FROM turnfold_events
    WHERE log = key AND seq > %(after)s AND seq <= %(after)s + {PAGE_ROWS}::bigint
) AS event ON before < {PAGE_BYTES}
WHERE log.id = %(id)s ORDER BY seq
"""

_APPEND = """
WITH claimed AS ({claim} RETURNING key), added AS (
    INSERT INTO turnfold_events
    SELECT key, (head ->> 0)::bigint, (head ->> 1)::integer, head ->> 2, (head ->> 3)::bigint,
        head ->> 4, convert_from(data, 'UTF8'), (head ->> 5)::bigint
    FROM claimed, ROWS FROM (
        json_array_elements(%s::json), unnest(%b::bytea[])
    ) AS r (head, data)
)
SELECT pg_notify(%s, %s) FROM claimed
"""

_COLUMNS = ", ".join(Entry._fields)
_ADD_MEMORIES = f"""
INSERT INTO turnfold_memories AS old ({_COLUMNS}, terms)
SELECT {_COLUMNS}, to_tsvector('english', terms)
FROM jsonb_to_recordset(%(entries)s::jsonb) AS entry (
    scope text, source text, conversation_id text, user_id text, kind text, text text, at bigint,
    digest text, agent text, terms text
)
ON CONFLICT (conversation_id, digest) DO UPDATE SET at = excluded.at, key = DEFAULT
WHERE old.at <= excluded.at
"""

_BEST = f"""
SELECT kind, text, max(at)
FROM $memories, websearch_to_tsquery('english', :any_term) AS query
WHERE scope = :scope AND source = :source AND terms @@ query AND {OF_AGENT}
GROUP BY digest, kind, text
ORDER BY max(ts_rank(terms, query)) DESC, max(at) DESC, max(key) DESC LIMIT :limit
"""


_translated = translator(_DIALECT)


class PostgresSql:
    # A word holds no quote or backslash.
    WITH_WORDS = """key = ANY (array(
        SELECT log FROM unnest(:words::text[]) AS word
        JOIN $log_words ON words @@ quote_literal(word)::tsquery
        GROUP BY log HAVING count(DISTINCT word) = :word_count
    ))"""

    def __init__(self, connection: Connection, channel: str) -> None:
        self._db, self._channel = connection, channel

    def __call__(self, query: str, /, *placed: object, **values: object) -> Cursor[Any]:
        return self._db.execute(_translated(query), placed or values, binary=True)

    def many(self, query: str, rows: Iterable[Values], /) -> None:
        if rows := list(rows):
            with closing(self._db.cursor()) as cursor:
                cursor.executemany(_translated(query), rows)

    def announce(self, id: str, length: int) -> None:
        self._db.execute("SELECT pg_notify(%s, %s)", (self._channel, announcement(id, length)))

    def as_words(self, terms: Collection[str]) -> list[str]:
        return list(terms)

    def add_words(self, words: Mapping[int, list[str]]) -> None:
        add = "INSERT INTO $log_words (log, words) VALUES (:log, array_to_tsvector(:words::text[]))"
        rows = (
            {"log": log, "words": own[start : start + _WORDS_IN_A_ROW]}
            for log, own in words.items()
            for start in range(0, len(own), _WORDS_IN_A_ROW)
        )
        self.many(add, rows)

    def add_memories(self, entries: Sequence[Entry]) -> None:
        if rows := [it._asdict() | {"terms": " ".join(index_terms(it.text))} for it in entries]:
            self._db.execute(_ADD_MEMORIES, {"entries": msgspec.json.encode(rows).decode()})

    def best_memories(
        self, scope: str, source: Source, agent: str, terms: Sequence[str], limit: int
    ) -> list[tuple[str, str, int]]:
        any_term = " or ".join(terms)  # a term holds no punctuation, and is never "or"
        rows = self(_BEST, scope=scope, source=source, agent=agent, any_term=any_term, limit=limit)
        return rows.fetchall()


class _Database:
    def __init__(self, server: Server) -> None:
        self._server = server

    def _with_sql(self, work: Callable[[Sql], T]) -> Callable[[Connection], T]:
        return lambda db: work(PostgresSql(db, self._server.namespace))

    def call(self, work: Callable[[Sql], T]) -> T:
        attempt = partial(self._server.call, self._with_sql(work))
        return self._server.patiently(attempt, repeatable=True)

    def read(self, work: Callable[[Sql], T]) -> Awaitable[T]:
        return self._server.read(self._with_sql(work))

    def write(
        self, work: Callable[[Sql], T], *, size: int | None = 0, is_cache: bool = False
    ) -> Awaitable[T]:
        seconds = (size or 0) / _SLOWEST_BYTES_A_SECOND
        silence = (_SILENT_SECONDS + seconds) * 1000
        settings = f"SET LOCAL idle_in_transaction_session_timeout = {silence:.0f};"
        settings += "SET LOCAL synchronous_commit = off" * is_cache

        def transaction(db: Connection) -> T:
            with db.transaction():
                db.execute(settings, prepare=False)
                return self._with_sql(work)(db)

        return self._server.run(transaction, BULK_SECONDS if size is None else seconds)

    def compute(self, work: Callable[[], T]) -> Awaitable[T]:
        return computing.run(work)


class PostgresStore(SqlStore):
    _live: Relay

    def __init__(self, url: str, *, may_migrate: bool = True) -> None:
        self._server = server = Server(Address(url), may_migrate)
        self._locks = AdvisoryLocks(server)
        live = Relay(TableBoard(server, self._locks))
        super().__init__(_Database(server), Listener(server).watchers, live)

    def __repr__(self) -> str:
        return f"<{self._server.address}>"

    def _read_page(self, id: str, after: int) -> Awaitable[Page]:
        def read(db: Connection) -> Page:
            rows = db.execute(_READ, {"id": id, "after": after}, binary=True).fetchall()
            return from_rows(id, after, rows, self._blob)

        return self._server.read(read)

    def _append_plainly(self, append: Append) -> Awaitable[bool]:
        if append.size > MAX_APPEND_BYTES:
            raise StoreError(f"PostgreSQL cannot take {append.size // 10**6} MB of events at once")
        heads = [(*envelope, checksum) for *envelope, _, checksum in append.rows]
        data = [data for *_, data, _ in append.rows]
        values = *append.values, msgspec.json.encode(heads).decode(), data

        def write(db: Connection) -> bool:
            news = self._server.namespace, announcement(append.id, append.length)
            if is_done := bool(db.execute(_appending(append.claim), values + news).rowcount):
                self._watchers.wake(append.id, append.length)
            return is_done

        return self._server.run(write, append.size / _SLOWEST_BYTES_A_SECOND)

    async def try_lock(self, id: str) -> bool:
        check_ids(id)
        return await self._locks.take(id)

    async def unlock(self, id: str) -> None:
        await self._locks.release(id)

    def rest(self) -> None:
        """Give up every lock, as `close` would, but keep the connections for the next user."""
        self._locks.release_all()

    def close(self) -> None:
        self._live.close()
        self._server.close()
        self._watchers.close()
        self._locks.close()


@lru_cache
def _appending(claim: str) -> str:
    return _APPEND.format(claim=_translated(claim))
