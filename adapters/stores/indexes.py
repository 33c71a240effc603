"""What is worked out from the logs when somebody asks: statuses, words to search by, and memory.

Each of the three has a cursor in the log's row, so an append never pays for them. Only a `Batch`
brings its status along. A long log also has a bookmark, the state from which to go on reading.
"""

import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from operator import methodcaller
from typing import Literal, NamedTuple, cast

from turnfold.core.context.memory import Fact, FactKind, Passage, index_terms, query_terms, scope_of
from turnfold.core.groups import replay
from turnfold.core.log import snapshots
from turnfold.core.values.events import Event
from turnfold.core.values.messages import Blob
from turnfold.core.views.search import Harvest, harvest, harvest_more
from turnfold.core.views.status import LogStatus, status_of

from . import StoreError
from .rows import check_ids, digest
from .tables import OF_AGENT, SET_STATUS, Database, Entry, Source, Sql, key_of, status_values

Cursor = Literal["status_seq", "searched", "indexed"]  # for statuses, words and memory

_PAGE = 100  # logs
_INDEXED_BYTES = 4  # for each character, at most
_BOOKMARK_FROM = 100  # events; a shorter log is read whole each time

_logger = logging.getLogger("turnfold")


class _Behind(NamedTuple):
    key: int  # never reused, even by a new log of the same id
    id: str
    user_id: str | None
    owner: str | None
    length: int
    # If either of these has changed when it is saved, what was worked out is dropped.
    cursor: int
    rewritten_seq: int


class _Bookmark(NamedTuple):
    title: str = ""
    release: str = ""
    state: bytes = b""


class _Reading(NamedTuple):
    log: _Behind
    found: Harvest
    is_whole: bool  # or else it adds to what the log gave before
    bookmark: _Bookmark


def tool_term(name: str) -> str:
    """No word has this form."""
    return f"_{digest(name)}"


class Indexes:
    """`where` is SQL that picks logs, with its `values`."""

    def __init__(
        self, database: Database, read: Callable[[str, int], Awaitable[Sequence[Event]]]
    ) -> None:
        self.database, self._read = database, read

    async def update_statuses(self, where: str = "TRUE", **values: object) -> None:
        async for page in self._behind("status_seq", where, values):
            rows = []
            for log in page:
                status = status_values(await self._status(log), log.length)
                rows.append((*status, log.id, log.length, log.key))
            save = methodcaller("many", f"{SET_STATUS} AND key = ?", rows)
            await self.database.write(save, is_cache=True)

    async def update_words(self, where: str = "TRUE", **values: object) -> None:
        await self._update("searched", _save_words, where, values)

    async def update_some_words(self) -> bool:
        async for page in self._behind("searched", "TRUE", {}):
            await self._update_page("searched", _save_words, page)
            return len(page) == _PAGE
        return False

    async def update_memory(self, conversation_id: str, user_id: str | None) -> None:
        where = "id = :id AND user_id IS NULL" if user_id is None else "user_id = :user_id"
        values = {"id": conversation_id, "user_id": user_id}
        await self._update("indexed", _save_passages, where, values)

    async def _behind(
        self, cursor: Cursor, where: str, values: Mapping[str, object]
    ) -> AsyncIterator[list[_Behind]]:
        """In the order of their keys, so that a log that keeps growing is read only once."""
        query = (
            f"SELECT key, id, user_id, owner, length, {cursor}, rewritten_seq FROM $logs"
            f" WHERE {cursor} < length AND key > :after AND {where} ORDER BY key LIMIT {_PAGE}"
        )

        def page_after(key: int, sql: Sql) -> list[_Behind]:
            return [_Behind(*row) for row in sql(query, after=key, **values)]

        page = await self.database.read(partial(page_after, 0))
        while page:
            yield page
            if len(page) < _PAGE:
                return
            page = await self.database.read(partial(page_after, page[-1].key))

    async def _events(self, log: _Behind, after: int = 0) -> Sequence[Event] | StoreError:
        events = await self.events(log.id, after)
        return events if isinstance(events, StoreError) else events[: log.length - after]

    async def events(self, id: str, after: int = 0) -> Sequence[Event] | StoreError:
        """Or else what is wrong with this one log."""
        try:
            return await self._read(id, after)
        except StoreError as error:
            if error.kind == "store_error":  # the store's trouble, not this log's
                raise
            return error

    async def _status(self, log: _Behind) -> LogStatus:
        cause: object = (events := await self._events(log))
        if not isinstance(events, StoreError):
            folded = await self.database.compute(lambda: replay(events))
            if (state := folded.value_or(None)) is not None:
                return status_of(state)
            cause = folded.failure()
        _logger.warning("the log %r cannot be read, and is listed as failed: %s", log.id, cause)
        return LogStatus("failed", owner=log.owner)

    async def _update(
        self,
        cursor: Cursor,
        save: Callable[[Sql, Sequence[_Reading]], None],
        where: str,
        values: Mapping[str, object],
    ) -> None:
        for _attempt in range(3):  # a rival may have moved a cursor, but less far
            pages = self._behind(cursor, where, values)
            if all([await self._update_page(cursor, save, page) async for page in pages]):
                return

    async def _update_page(
        self, cursor: Cursor, save: Callable[[Sql, Sequence[_Reading]], None], page: list[_Behind]
    ) -> bool:
        """False if some of it was overtaken."""
        keys = [log.key for log in page]
        marks = await self.database.read(partial(_load_bookmarks, cursor, keys))
        readings = [await self._reading(log, marks.get(log.key, _Bookmark())) for log in page]

        def commit(sql: Sql) -> bool:
            lock = "WHERE key IN :keys ORDER BY key FOR NO KEY UPDATE"
            now = set(sql(f"SELECT key, {cursor}, rewritten_seq FROM $logs {lock}", keys=keys))
            good = [
                it for it in readings if (it.log.key, it.log.cursor, it.log.rewritten_seq) in now
            ]
            save(sql, good)
            _save_bookmarks(sql, cursor, good)
            move = f"UPDATE $logs SET {cursor} = :length WHERE key = :key"
            sql.many(move, [each.log._asdict() for each in good])
            return len(good) == len(readings)

        size = sum(len(it.text) for each in readings for it in each.found.everything)
        return await self.database.write(commit, size=size * _INDEXED_BYTES, is_cache=True)

    async def _reading(self, log: _Behind, mark: _Bookmark) -> _Reading:
        is_ours = mark.state and mark.release == snapshots.RELEASE
        rest, more = snapshots.decode(mark.state, _unread) if is_ours else None, None
        if rest and not isinstance(news := await self._events(log, rest.seq), StoreError):
            more = await self.database.compute(lambda: harvest_more(rest, news))
        if (found := more) is None:
            events = await self._events(log)
            whole = () if isinstance(events, StoreError) else events
            found = await self.database.compute(lambda: harvest(whole))
        state = snapshots.encode(found.rest) if found.rest.seq >= _BOOKMARK_FROM else b""
        title = (mark.title if more else "") or found.title
        return _Reading(log, found, more is None, _Bookmark(title, snapshots.RELEASE, state))


def _unread(digest: str) -> Blob:
    """No index reads an attachment, or its size."""
    return Blob.stored(digest, 1, str)


def _load_bookmarks(cursor: Cursor, keys: list[int], sql: Sql) -> dict[int, _Bookmark]:
    query = "SELECT log, title, release, state FROM $bookmarks WHERE log IN :keys AND reader = :it"
    return {key: _Bookmark(*mark) for key, *mark in sql(query, keys=keys, it=cursor)}


def _save_bookmarks(sql: Sql, cursor: Cursor, readings: Sequence[_Reading]) -> None:
    keys = [each.log.key for each in readings]
    sql("DELETE FROM $bookmarks WHERE log IN :keys AND reader = :it", keys=keys, it=cursor)
    sql.many(
        "INSERT INTO $bookmarks VALUES (:log, :reader, :title, :release, :state)",
        [
            {"log": each.log.key, "reader": cursor, **each.bookmark._asdict()}
            for each in readings
            if each.bookmark.state or cursor == "searched"
        ],
    )


def _save_words(sql: Sql, readings: Sequence[_Reading]) -> None:
    def terms(found: Harvest) -> set[str]:
        spoken = {term for each in found.everything for term in index_terms(each.text)}
        return spoken.union(map(tool_term, found.tools))

    replaced = [each.log.key for each in readings if each.is_whole and each.log.cursor]
    sql("DELETE FROM $log_words WHERE log IN :keys", keys=replaced)
    sql.add_words({each.log.key: sql.as_words(terms(each.found)) for each in readings})


def _save_passages(sql: Sql, readings: Sequence[_Reading]) -> None:
    own = "FROM $memories WHERE conversation_id = :id AND source = 'message'"
    entries: list[Entry] = []
    for log, found, is_whole, _ in readings:
        passages = {digest(*passage): passage for passage in found.settled}
        had = {it for (it,) in sql(f"SELECT digest {own}", id=log.id)} if is_whole else set()
        if gone := had - passages.keys():
            sql(f"DELETE {own} AND digest IN :gone", id=log.id, gone=list(gone))
        entry = partial(Entry, scope_of(log.id, log.user_id), "message", log.id, log.user_id)
        entries += [entry(*it, name) for name, it in passages.items() if name not in had]
    sql.add_memories(entries)


_LATEST = f"""
SELECT kind, text, max(at) FROM $memories WHERE scope = :scope AND source = :source AND {OF_AGENT}
GROUP BY digest, kind, text ORDER BY max(at) DESC, max(key) DESC LIMIT :limit
"""


def fact_entries(
    facts: Iterable[Fact], conversation_id: str, user_id: str | None, at: int
) -> list[Entry]:
    scope = scope_of(conversation_id, user_id)
    entry = partial(Entry, scope, "fact", conversation_id, user_id)
    return [
        entry(it.kind, it.text, at, digest(scope, it.kind, it.text)) for it in dict.fromkeys(facts)
    ]


def read_facts(sql: Sql, where: str = "TRUE", **values: object) -> list[Entry]:
    """The oldest first."""
    query = f"SELECT {', '.join(Entry._fields)} FROM $memories WHERE source = 'fact' AND {where}"
    return [Entry(*row) for row in sql(f"{query} ORDER BY at, key", **values)]


class IndexedMemory:
    """With `needs_log`, a fact is dropped if its conversation has been deleted meanwhile.

    Unless it is `shared`, a conversation finds only what came from those of its own agent.
    """

    def __init__(self, indexes: Indexes, *, needs_log: bool = False, shared: bool = True) -> None:
        self._indexes, self.database = indexes, indexes.database
        self._needs_log, self._is_shared = needs_log, shared

    async def remember(
        self, facts: Sequence[Fact], *, conversation_id: str, user_id: str | None
    ) -> None:
        check_ids(conversation_id, user_id)
        entries = fact_entries(facts, conversation_id, user_id, time.time_ns() // 1_000_000)
        needs_log = self._needs_log and conversation_id

        def add(sql: Sql) -> None:
            if key_of(sql, conversation_id, "FOR KEY SHARE") or not needs_log:
                sql.add_memories(entries)

        if entries:
            await self.database.write(add)

    async def recall(
        self, query: str, *, conversation_id: str, user_id: str | None, limit: int = 10
    ) -> Sequence[Fact]:
        check_ids(conversation_id, user_id)
        rows = await self._find("fact", query, conversation_id, user_id, limit)
        return [Fact(cast(FactKind, kind), text) for kind, text, _ in rows]

    async def search_messages(
        self, query: str, *, conversation_id: str, user_id: str | None, limit: int = 10
    ) -> Sequence[Passage]:
        check_ids(conversation_id, user_id)
        await self._indexes.update_memory(conversation_id, user_id)
        rows = await self._find("message", query, conversation_id, user_id, limit)
        return [Passage(*row) for row in rows]

    async def _find(
        self, source: Source, query: str, id: str, user_id: str | None, limit: int
    ) -> list[tuple[str, str, int]]:
        scope, terms, limit = scope_of(id, user_id), query_terms(query), max(limit, 0)
        is_narrowed = not self._is_shared and user_id is not None

        def find(sql: Sql) -> list[tuple[str, str, int]]:
            own = sql("SELECT agent FROM $logs WHERE id = :id", id=id) if is_narrowed else ()
            agent = next((name for (name,) in own), "")
            if terms:
                return sql.best_memories(scope, source, agent, terms, limit)
            return list(sql(_LATEST, scope=scope, source=source, agent=agent, limit=limit))

        if is_narrowed:
            await self._indexes.update_statuses("user_id = :user_id", user_id=user_id)
        return await self.database.read(find)
