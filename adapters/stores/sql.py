"""What the SQLite and PostgreSQL stores do alike. Queries here name their values as `:name`."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from functools import cache, partial
from hashlib import blake2b
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, cast

from turnfold.core.context.memory import Fact, FactKind, Passage, harvest, query_terms, scope_of
from turnfold.core.values.events import Event
from turnfold.core.values.exchange import Delta
from turnfold.core.views.status import Standing, Status

from . import LogInfo, Snapshot, Store
from .live import OnDelta
from .relay import Relay
from .rows import (
    NO_LIMIT,
    STALE_PAGE,
    STATUSES,
    Page,
    Stale,
    check_ids,
    check_limit,
    check_listing,
    digest,
    read_entries,
    read_snapshot,
    refresh_standings,
)

_STALE = f"""
SELECT key, id, length FROM {{logs}} WHERE standing_seq < length AND key > :after {{whose}}
ORDER BY key LIMIT {STALE_PAGE}
"""

# Workers ask several times a second, so the same query tells of a stale log, as a row of NULL.
_WORK = """
SELECT id FROM (
    SELECT * FROM (
        SELECT id, updated_at AS since FROM {logs} WHERE has_work AND kind = 'conversation'
        ORDER BY updated_at LIMIT :limit
    ) AS working UNION ALL SELECT * FROM (
        SELECT id, due_at FROM {logs} WHERE due_at <= :now AND kind = 'conversation'
        ORDER BY due_at LIMIT :limit
    ) AS due UNION ALL SELECT * FROM (
        SELECT CAST(NULL AS text), key FROM {logs} WHERE standing_seq < length ORDER BY key LIMIT 1
    ) AS stale
) AS waiting GROUP BY id ORDER BY min(since), id
"""

_NEWEST = "ORDER BY updated_at DESC, id LIMIT :limit"
_PAGE = f"""
SELECT * FROM (
    SELECT id, kind, user_id, length, created_at, updated_at, status, due_at FROM {{logs}}
    WHERE {{which}} AND updated_at <= :at AND (updated_at < :at OR id > :id) {_NEWEST}
) AS page
"""


@cache
def _listing(logs: str, status: Status | None, by_user: bool) -> str:
    if by_user:  # `|| ''` keeps the planner on the user's index
        filters = ["user_id = :user_id" + (f" AND status || '' = '{status}'" if status else "")]
    else:  # merging a page of each status saves every append the upkeep of another index
        filters = [f"status = '{each}'" for each in STATUSES if status in (None, each)]
    return "UNION ALL".join(_PAGE.format(logs=logs, which=which) for which in filters) + _NEWEST


class SqlStore(ABC):
    _LOGS: ClassVar[str]  # the table's name
    _LOAD_SNAPSHOT: ClassVar[str]  # gives the arguments of `read_snapshot`
    _LOOK_UP: ClassVar[str]  # gives the rows of `read_entries`

    _live: Relay

    @abstractmethod
    def _query(self, sql: str, values: Mapping[str, object]) -> Awaitable[list[Any]]: ...

    @abstractmethod
    def _read_page(self, id: str, after: int) -> Awaitable[Page]: ...

    @abstractmethod
    def _save_standings(self, standings: Sequence[tuple[Stale, Standing]]) -> Awaitable[object]: ...

    async def read(self, id: str, after: int = 0) -> Sequence[Event]:
        check_ids(id)
        key, length, events = await self._read_page(id, after)
        while after + len(events) < length:
            page = await self._read_page(id, after + len(events))
            if page.key != key:  # it was deleted meanwhile
                key, length, events = await self._read_page(id, after)
            elif page.events:
                events += page.events
            else:
                break
        return events

    async def list_logs(
        self,
        *,
        user_id: str | None = None,
        status: Status | None = None,
        limit: int | None = None,
        before: LogInfo | None = None,
    ) -> Sequence[LogInfo]:
        check_listing(user_id, status, limit, before)
        await self._refresh(user_id)
        values = {
            "user_id": user_id,
            "limit": NO_LIMIT if limit is None else limit,
            "at": before.updated_at if before else NO_LIMIT,
            "id": before.id if before else "",
        }
        rows = await self._query(_listing(self._LOGS, status, user_id is not None), values)
        return [LogInfo(*row) for row in rows]

    async def find_work(self, now: int, *, limit: int, skip: Collection[str] = ()) -> Sequence[str]:
        check_limit(limit)
        query, skipped = _WORK.format(logs=self._LOGS), {None, *skip}
        values = {"now": now, "limit": limit + len(skipped)}
        if (None,) in (rows := await self._query(query, values)):
            await self._refresh(None)
            rows = await self._query(query, values)
        return [id for (id,) in rows if id not in skipped][:limit]

    async def _refresh(self, user_id: str | None) -> None:
        await refresh_standings(partial(self._find_stale, user_id), self.read, self._save_standings)

    async def _find_stale(self, user_id: str | None, after: int) -> list[Stale]:
        whose = "" if user_id is None else "AND user_id = :user_id"
        query = _STALE.format(logs=self._LOGS, whose=whose)
        return [
            Stale(*row) for row in await self._query(query, {"after": after, "user_id": user_id})
        ]

    async def load_snapshot(self, id: str) -> Snapshot | None:
        check_ids(id)
        rows = await self._query(self._LOAD_SNAPSHOT, {"id": id})
        return read_snapshot(*rows[0]) if rows else None

    async def look_up(
        self, id: str, names: Sequence[str], *, release: str, base: int
    ) -> Mapping[str, str] | None:
        check_ids(id)
        by_digest = {digest(name): name for name in names}
        values = {"id": id, "names": json.dumps([*by_digest]), "release": release, "base": base}
        return read_entries(by_digest, await self._query(self._LOOK_UP, values))

    def publish(self, id: str, basis: int, delta: Delta | None) -> None:
        self._live.publish(id, basis, delta)

    def watch_live(self, id: str, on_delta: OnDelta) -> Callable[[], None]:
        check_ids(id)
        return self._live.watch(id, on_delta)


# Memory on a database's full-text index.
#
# Facts are written as they come. Messages are copied from the logs when somebody searches, from a
# cursor kept for each log, so an append never pays for memory.


Source = Literal["fact", "message"]


class Entry(NamedTuple):
    """A row of the memories table."""

    scope: str
    source: Source
    conversation_id: str
    user_id: str | None
    kind: str  # a fact's kind, or a message's role
    text: str
    at: int
    digest: str  # the same for a fact that was repeated, and for a message and its fork's copy


class Cursor(NamedTuple):
    """How far a log is indexed. Its `key` is not reused, even by a new log of the same id."""

    key: int
    id: str
    indexed: int


class Index(Protocol):
    async def add(self, entries: Sequence[Entry]) -> None:
        """Of two entries with one conversation and digest, the later is kept."""

    async def find(
        self, scope: str, source: Source, terms: Sequence[str], limit: int
    ) -> Sequence[tuple[str, str, int]]:
        """Kind, text and time, once for each digest: the best matches, or the latest."""

    async def behind(self, conversation_id: str, user_id: str | None) -> Sequence[Cursor]:
        """The scope's logs that have grown since they were indexed."""

    async def advance(
        self, cursor: Cursor, upto: int, entries: Sequence[Entry], *, replaces: bool
    ) -> bool:
        """Add a log's messages, unless the cursor has moved or the log has been deleted."""

    async def all_facts(self) -> Sequence[Entry]:
        """Everybody's, the oldest first."""


class IndexedMemory:
    def __init__(self, store: Store, index: Index) -> None:
        self._store, self.index = store, index

    async def remember(
        self, facts: Sequence[Fact], *, conversation_id: str, user_id: str | None
    ) -> None:
        scope, now = _checked_scope(conversation_id, user_id), time.time_ns() // 1_000_000
        entries = [
            Entry(
                scope,
                "fact",
                conversation_id,
                user_id,
                it.kind,
                it.text,
                now,
                _digest(scope, it.kind, it.text),
            )
            for it in dict.fromkeys(facts)
        ]
        if entries:
            await self.index.add(entries)

    async def recall(
        self, query: str, *, conversation_id: str, user_id: str | None, limit: int = 10
    ) -> Sequence[Fact]:
        scope = _checked_scope(conversation_id, user_id)
        rows = await self.index.find(scope, "fact", query_terms(query), max(limit, 0))
        return [Fact(cast(FactKind, kind), text) for kind, text, _ in rows]

    async def search_messages(
        self, query: str, *, conversation_id: str, user_id: str | None, limit: int = 10
    ) -> Sequence[Passage]:
        scope = _checked_scope(conversation_id, user_id)
        for _attempt in range(3):  # a rival search may have moved a cursor, but less far
            cursors = await self.index.behind(conversation_id, user_id)
            if all([await self._catch_up(cursor, user_id) for cursor in cursors]):
                break
        rows = await self.index.find(scope, "message", query_terms(query), max(limit, 0))
        return [Passage(*row) for row in rows]

    async def _catch_up(self, cursor: Cursor, user_id: str | None) -> bool:
        events = await self._store.read(cursor.id, cursor.indexed)
        upto, replaces, passages = harvest(events, cursor.indexed)
        if upto == cursor.indexed:
            return True
        scope = scope_of(cursor.id, user_id)
        entries = [
            Entry(scope, "message", cursor.id, user_id, *passage, _digest(*passage))
            for passage in dict.fromkeys(passages)
        ]
        return await self.index.advance(cursor, upto, entries, replaces=replaces)


def _checked_scope(conversation_id: str, user_id: str | None) -> str:
    check_ids(conversation_id, user_id)
    return scope_of(conversation_id, user_id)


def _digest(*parts: object) -> str:
    return blake2b("\0".join(map(str, parts)).encode(), digest_size=16).hexdigest()
