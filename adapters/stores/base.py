"""What our three stores do alike: listing, finding work, memory, redaction and deletion."""

import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from datetime import datetime
from functools import partial
from operator import ne
from typing import Any, NamedTuple, cast

from turnfold.core.context.memory import Fact, FactKind, scope_of
from turnfold.core.groups import replay
from turnfold.core.log.redaction import Redaction, first_kept_out, may_expire, overwritten
from turnfold.core.values.events import Event
from turnfold.core.values.exchange import Delta
from turnfold.core.values.jsontext import clean

from . import Backlog, Batch, LogInfo, Memory, Names, Server, StoreError, tables
from .indexes import IndexedMemory, Indexes, fact_entries, read_facts
from .listing import FairQueue, Listing, backlog, check_limit, milliseconds, wanted_work
from .live import LiveText, OnDelta, Wake, Watchers
from .rows import check_batch, check_ids
from .tables import Database, Entry, Sql

_SERVES_FOR_MS = 86_400_000
_EXPIRED_AT_ONCE = 100

_TITLES = """
SELECT id, title FROM $logs JOIN $bookmarks ON log = key
WHERE id IN :ids AND reader = 'searched' AND title <> ''
"""
_SERVE = """
INSERT INTO $servers AS old VALUES (:identity, :description, :has_answered, :now)
ON CONFLICT (identity) DO UPDATE SET description = excluded.description,
    has_answered = old.has_answered OR excluded.has_answered, noted_at = excluded.noted_at
"""
_OLD = f"""
SELECT key, id, length FROM $logs WHERE key > :after AND updated_at < :before
ORDER BY key LIMIT {_EXPIRED_AT_ONCE}
"""


class Rewrite(NamedTuple):
    """What is replaced in the transaction of an append."""

    events: Sequence[Event] = ()
    facts: tuple[list[Entry], list[Entry]] | None = None  # the log's: as read, and as they become

    def is_current(self, id: str, sql: Sql) -> bool:
        return not self.facts or _facts_of(id, sql) == self.facts[0]

    def replace_facts(self, id: str, sql: Sql) -> bool:
        """False if they are no longer as they were read."""
        if (is_current := self.is_current(id, sql)) and self.facts and ne(*self.facts):
            sql("DELETE FROM $memories WHERE conversation_id = :id AND source = 'fact'", id=id)
            sql.add_memories(self.facts[1])
        return is_current


class BaseStore(ABC):
    def __init__(self, database: Database, watchers: Watchers, live: LiveText) -> None:
        self._database, self._watchers, self._live = database, watchers, live
        self._queue = FairQueue()

    @property
    def _indexes(self) -> Indexes:
        """Not kept, or a store in memory would be a cycle, and outlive its conversation."""
        return Indexes(self._database, self.read)

    @abstractmethod
    async def read(self, id: str, after: int = 0) -> Sequence[Event]: ...

    @abstractmethod
    async def _append(self, id: str, events: Sequence[Event]) -> bool: ...

    @abstractmethod
    async def _rewrite(self, id: str, events: Sequence[Event], rewrite: Rewrite) -> bool:
        """Append, and replace what came before, or do neither."""

    @abstractmethod
    def _remove(self, work: Callable[[Sql], list[str]]) -> Awaitable[list[str]]:
        """`work` deletes logs, and names them."""

    @abstractmethod
    async def try_lock(self, id: str) -> bool: ...

    @abstractmethod
    async def unlock(self, id: str) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    async def _erase_traces(self, ids: Sequence[str], *, thoroughly: bool = False) -> None:
        """After text has been removed from the tables. These logs' live text goes too."""
        if ids:
            await self._database.compute(lambda: self._live.forget(ids))

    @property
    def memory(self) -> Memory:
        return IndexedMemory(self._indexes)

    def own_memory(self, shared: bool) -> Memory:
        """For conversations whose logs are here, so that it knows whose they are, or were."""
        memory = self.memory  # which a subclass may have replaced
        is_ours = isinstance(memory, IndexedMemory) and memory.database is self._database
        return IndexedMemory(self._indexes, needs_log=True, shared=shared) if is_ours else memory

    async def append(self, id: str, events: Sequence[Event]) -> bool:
        check_batch(id, events)
        if not (isinstance(events, Batch) and (first := first_kept_out(events))):
            return await self._append(id, events)
        earlier = await self.read(id, first - 1)
        if (source := first_kept_out(events, earlier) or first) < first:
            earlier = await self.read(id, source - 1)
        if is_done := await self._rewrite(id, events, Rewrite(overwritten(earlier, events))):
            await self._erase_traces([])
        return is_done

    def watch(self, id: str, wake: Wake) -> Callable[[], None]:
        check_ids(id)
        return self._watchers.add(id, wake)

    def publish(self, id: str, basis: int, delta: Delta | None) -> None:
        self._live.publish(id, basis, delta)

    def watch_live(self, id: str, on_delta: OnDelta) -> Callable[[], None]:
        check_ids(id)
        return self._live.watch(id, on_delta)

    def _rows(self, query: str, **values: object) -> Awaitable[list[Any]]:
        return self._database.read(lambda sql: list(sql(query, **values)))

    async def list_logs(self, **options: Any) -> Sequence[LogInfo]:
        listing = Listing(**options)
        await self._indexes.update_statuses(listing.of_users, **listing.values)
        if listing.terms:
            await self._indexes.update_words(listing.scope, **listing.values)
        return await self._database.read(listing.run)

    async def titles(self, ids: Collection[str]) -> Mapping[str, str]:
        for id in (ids := list(ids)):
            check_ids(id)
        titles: dict[str, str] = {}
        for start in range(0, len(ids), 500):
            await self._indexes.update_words("id IN :ids", ids=(some := ids[start : start + 500]))
            titles.update(await self._rows(_TITLES, ids=some))
        return titles

    async def update_index(self) -> bool:
        return await self._indexes.update_some_words()

    async def find_work(
        self,
        now: int,
        *,
        limit: int,
        skip: Collection[str] = (),
        agent: Names | None = None,
        unserved_only: bool = False,
    ) -> Sequence[str]:
        check_limit(limit)
        wanted = wanted_work(now, skip, agent)
        take = partial(self._queue.take, wanted, limit, one_each=unserved_only)
        if (taken := await self._database.read(take)).is_stale:
            await self._indexes.update_statuses()
            taken = await self._database.read(take)
        return taken.ids

    async def count_work(
        self, now: int, *, skip: Collection[str] = (), agent: Names | None = None
    ) -> Backlog:
        wanted = wanted_work(now, skip, agent)
        await self._indexes.update_statuses()
        return await self._database.read(lambda sql: backlog(sql, wanted))

    async def serve(self, server: Server, now: int) -> None:
        check_ids(server.identity)
        values = {
            "identity": server.identity,
            "description": clean(server.description).replace("\0", " "),
            "has_answered": server.has_answered,
        }
        await self._database.write(lambda sql: sql(_SERVE, now=now, **values).rowcount)

    async def servers(self, now: int) -> Sequence[Server]:
        query = (
            "SELECT identity, description, has_answered, noted_at FROM $servers ORDER BY identity"
        )
        return [
            Server(identity, description, bool(has_answered))
            for identity, description, has_answered, noted_at in await self._rows(query)
            if now - noted_at < _SERVES_FOR_MS or await self.list_logs(agent=identity, limit=1)
        ]

    async def delete(self, id: str) -> bool:
        check_ids(id)
        existed = bool(await self._delete("id = :id", "conversation_id = :id", id=id))
        await self._erase_traces([id])
        return existed

    async def delete_user(self, user_id: str) -> int:
        check_ids(user_id)
        scope = scope_of("", user_id)
        ids = await self._delete("user_id = :user", "scope = :scope", user=user_id, scope=scope)
        await self._erase_traces(ids)
        return len(ids)

    async def _delete(self, logs: str, facts: str, **values: object) -> list[str]:
        def delete(sql: Sql) -> list[str]:
            query = f"SELECT key, id FROM $logs WHERE {logs} ORDER BY key FOR UPDATE"
            tables.remove(sql, doomed := dict(sql(query, **values)))
            ids = list(doomed.values())
            forget = f"DELETE FROM $memories WHERE {facts} OR conversation_id IN :ids"
            sql(forget, ids=ids, **values)
            return ids

        return await self._remove_and_tell(delete)

    async def _remove_and_tell(self, work: Callable[[Sql], list[str]]) -> list[str]:
        for id in (ids := await self._remove(work)):
            self._watchers.wake(id, 0)
        return ids

    async def expire(self, before: datetime, *, dry_run: bool = False) -> int:
        before_ms, after = milliseconds("before", before), 0
        expired: list[str] = []
        await self._indexes.update_statuses()  # facts keep their log's agent
        while page := await self._rows(_OLD, after=after, before=before_ms):
            after = page[-1][0]
            done = [log for log in page if await self._may_expire(log[1])]
            if dry_run:
                expired += [id for _, id, _ in done]
            elif done:
                expired += await self._remove_and_tell(partial(_expire, done))
        if expired and not dry_run:
            await self._erase_traces(expired, thoroughly=True)
        return len(expired)

    async def _may_expire(self, id: str) -> bool:
        """A log that cannot be read may have open work, for a release that can read it."""
        if isinstance(events := await self._indexes.events(id), StoreError):
            return False
        folded = await self._database.compute(lambda: replay(events))
        return folded.map(may_expire).value_or(False)

    async def redact(self, id: str, change: Callable[[str], str]) -> int:
        check_ids(id)
        if not callable(change):
            raise TypeError(f"change is a function of a text, not {type(change).__name__}")
        redaction = Redaction(change)
        while True:  # until nobody has written meanwhile
            events = await self.read(id, max(redaction.length - 1, 0))
            if not redaction.goes_on_with(events):
                redaction = Redaction(change)
            elif await self._try_to_redact(id, redaction, events):
                break
        if redaction.count:
            await self._erase_traces([id], thoroughly=True)
        return redaction.count

    async def _try_to_redact(self, id: str, redaction: Redaction, news: Sequence[Event]) -> bool:
        compute = self._database.compute
        if problem := await compute(lambda: redaction.take(news)):
            raise StoreError(f"cannot redact {id!r}: {problem.message}", kind=problem.kind)
        facts = await self._database.read(partial(_facts_of, id))
        texts = await compute(lambda: redaction.beside([fact.text for fact in facts]))
        rewrite = Rewrite(redaction.changed, (facts, _reworded(facts, texts)))
        if not redaction.count:
            return True
        if not redaction.length:  # the facts of a log that has expired
            return await self._database.write(partial(rewrite.replace_facts, id))
        event, status = redaction.conclusion(time.time_ns() // 1_000_000)
        batch = Batch([event], follows=redaction.last_id, status=status)
        return await self._rewrite(id, batch, rewrite)


def _facts_of(id: str, sql: Sql) -> list[Entry]:
    return read_facts(sql, "conversation_id = :id", id=id)


def _reworded(facts: Sequence[Entry], texts: Sequence[str]) -> list[Entry]:
    """One that is left blank goes, and two that are now alike become one."""
    entries = (
        entry._replace(agent=old.agent)
        for old, text in zip(facts, texts, strict=True)
        if text.replace("\0", "").strip()
        for entry in fact_entries(
            [Fact(cast(FactKind, old.kind), text)], old.conversation_id, old.user_id, old.at
        )
    )
    return list({entry.digest: entry for entry in entries}.values())


def _expire(logs: Sequence[tuple[int, str, int]], sql: Sql) -> list[str]:
    """Those that have not grown since they were judged."""
    query = "SELECT key, id, length FROM $logs WHERE key IN :keys ORDER BY key FOR UPDATE"
    unchanged = set(sql(query, keys=[key for key, _, _ in logs])).intersection(logs)
    tables.remove(sql, doomed := {key: id for key, id, _ in unchanged})
    return list(doomed.values())
