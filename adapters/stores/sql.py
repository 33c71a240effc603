"""What the SQLite and PostgreSQL stores do alike. Queries here name their values as `:name`."""

import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from functools import cache, partial
from typing import Any, ClassVar

from turnfold.core.values.events import Event
from turnfold.core.values.exchange import Delta
from turnfold.core.views.standing import Standing, Status

from . import LogInfo, Snapshot
from .listing import (
    NO_LIMIT,
    STALE_PAGE,
    STATUSES,
    Stale,
    check_limit,
    check_listing,
    refresh_standings,
)
from .live import OnDelta
from .relay import Relay
from .rows import Page, check_ids
from .snapshots import digest, read_entries, read_snapshot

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
