"""Picking logs from a store's index: for a listing, and for a worker."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple, get_args

from turnfold.core.context.memory import index_terms
from turnfold.core.values.jsontext import clean
from turnfold.core.values.owners import NO_WORKER, UNNAMED, is_unnamed, name_of
from turnfold.core.views.status import Status

from . import Backlog, LogInfo, Names
from .indexes import tool_term
from .rows import check_ids
from .tables import Sql

STATUSES: tuple[Status, ...] = get_args(Status)
_NO_LIMIT = 2**62

# `owns` of `core/values/owners.py`, in SQL. The column `agent` has the owner's name.
_OWNED = "(agent || '' IN :named OR owner IN :unnamed)"


def milliseconds(name: str, time: datetime) -> int:
    if not isinstance(time, datetime):
        raise TypeError(f"{name} is a datetime, not {type(time).__name__}")
    if time.utcoffset() is None:
        raise ValueError(f"{name} must be an aware datetime, such as datetime.now(UTC)")
    return round(time.timestamp() * 1000)


def check_limit(limit: int) -> None:
    if isinstance(limit, bool) or not isinstance(limit, int):
        raise TypeError(f"limit is a whole number, not {type(limit).__name__}")
    if not 0 <= limit <= _NO_LIMIT:
        raise ValueError(f"limit is from 0 to 2**62, not {limit}")


def _names(option: str, given: Names) -> list[str]:
    if not isinstance(given, Collection):
        raise TypeError(f"{option} is a str or a collection of them, not {type(given).__name__}")
    names = [given] if isinstance(given, str) else list(given)
    for name in names:
        check_ids(name)
    return names


def _owned_values(identities: Sequence[str], unowned: bool) -> dict[str, object]:
    unnamed = [each for each in identities if is_unnamed(each)]
    named = [each for each in identities if each and not is_unnamed(each)]
    return {"named": named + [""] * unowned, "unnamed": unnamed + [UNNAMED] * bool(unnamed)}


class Listing:
    """The arguments of `list_logs`, checked, as SQL."""

    def __init__(
        self,
        *,
        user_id: Names | None = None,
        agent: Names | None = None,
        unowned: bool = False,
        status: Status | None = None,
        text: str | None = None,
        tool: str | None = None,
        since: datetime | None = None,
        limit: int | None = None,
        before: LogInfo | None = None,
        oldest_first: bool = False,
    ) -> None:
        if status is not None and status not in STATUSES:
            raise ValueError(f"status is one of {', '.join(STATUSES)}, not {status!r}")
        check_limit(limit := _NO_LIMIT if limit is None else limit)
        self._status, self._limit, self._oldest_first = status, limit, oldest_first
        self._agents: list[str] | None = None
        self._conditions: list[str] = []
        self.values: dict[str, object] = {}
        self.of_users = "TRUE"
        if user_id is not None:
            self.of_users, self.values["users"] = "user_id IN :users", _names("user_id", user_id)
        if agent is not None:
            identities = _names("agent", agent)
            self._agents = sorted({*map(name_of, identities), *[""] * unowned})
            self._where(_OWNED, **_owned_values(identities, unowned))
        if since is not None:
            self._where("updated_at >= :since", since=milliseconds("since", since))
        self.scope = " AND ".join([self.of_users, *self._conditions])  # that words are sought in
        self.terms = _terms(text, tool)
        if before is not None:
            self._after(before)

    def _where(self, condition: str, **values: object) -> None:
        self._conditions.append(condition)
        self.values |= values

    def _after(self, last: LogInfo) -> None:
        if not isinstance(last, LogInfo):
            raise TypeError(f"before is the last LogInfo of a page, not {type(last).__name__}")
        check_ids(last.id)
        time, name = "><" if self._oldest_first else "<>"
        further = f"updated_at {time}= :at AND (updated_at {time} :at OR id {name} :id)"
        self._where(further, at=last.updated_at, id=last.id)

    def run(self, sql: Sql) -> list[LogInfo]:
        values = self.values | {"limit": self._limit}
        if self.terms or "users" in values:  # `|| ''` keeps the planner off the index of statuses
            which = [self.of_users, *[f"status || '' = '{self._status}'"] * bool(self._status)]
            if self.terms:
                values |= {"words": sql.as_words(self.terms), "word_count": len(self.terms)}
                which.append(sql.WITH_WORDS)
            return _infos(sql(self._page(*which), **values))
        # Merging a page of each agent and status saves every append the upkeep of more indexes.
        pages = "UNION ALL".join(
            f" SELECT * FROM ({self._page('agent = :agent', f'status = {status!r}')}) AS page "
            for status in STATUSES
            if self._status in (None, status)
        )
        agents = self._agents if self._agents is not None else [it for (it,) in sql(_AGENTS)]
        found = [
            it for each in agents for it in _infos(sql(pages + self._order, agent=each, **values))
        ]
        found.sort(key=lambda log: (-log.updated_at, log.id), reverse=self._oldest_first)
        return found[: self._limit]

    @property
    def _order(self) -> str:
        order = "updated_at, id DESC" if self._oldest_first else "updated_at DESC, id"
        return f"ORDER BY {order} LIMIT :limit"

    def _page(self, *which: str) -> str:
        columns = "id, kind, user_id, length, created_at, updated_at, status, due_at, owner"
        where = " AND ".join([*which, *self._conditions])
        return f"SELECT {columns} FROM $logs WHERE {where} {self._order}"


# One step through the index for each, however many logs they have.
_AGENTS = """
WITH RECURSIVE agents (name) AS (
    SELECT min(agent) FROM $logs
    UNION ALL SELECT (SELECT min(agent) FROM $logs WHERE agent > name) FROM agents
    WHERE name IS NOT NULL
) SELECT name FROM agents WHERE name IS NOT NULL
"""


def _terms(text: str | None, tool: str | None) -> set[str]:
    for option, value in (("text", text), ("tool", tool)):
        if not isinstance(value, str | None):
            raise TypeError(f"{option} is a str, not {type(value).__name__}")
    terms = set() if tool is None else {tool_term(tool)}
    if text and not text.isspace():  # signs alone match nothing
        terms.update(index_terms(clean(text)) or ["_"])
    return terms


def _infos(rows: Iterable[Any]) -> list[LogInfo]:
    return [LogInfo(*row) for row in rows]


class Job(NamedTuple):
    since: int
    id: str
    user: str  # a conversation without a user is its own


class Taken(NamedTuple):
    ids: list[str]
    is_stale: bool  # some log's status has yet to be worked out


_USER = "coalesce('u' || user_id, 'c' || id)"
_USERS = f"SELECT {_USER} FROM $logs WHERE id IN :skip"
_COLUMNS = f"id, {_USER} AS who"
_WANTED = f"""
kind = 'conversation' AND agent <> '{NO_WORKER}' AND (:anyone OR {_OWNED}) AND id NOT IN :skip
"""
_UNSEEN = f"{_WANTED} AND {_USER} NOT IN :seen"

# Workers ask several times a second, so the same query tells of a stale status, as a row of NULL.
_JOBS = f"""
SELECT min(since), id, who FROM (
    SELECT * FROM (
        SELECT updated_at AS since, {_COLUMNS} FROM $logs WHERE has_work AND {_UNSEEN}
        ORDER BY updated_at LIMIT :limit
    ) AS working UNION ALL SELECT * FROM (
        SELECT due_at, {_COLUMNS} FROM $logs WHERE due_at <= :now AND {_UNSEEN}
        ORDER BY due_at LIMIT :limit
    ) AS due UNION ALL SELECT * FROM (
        SELECT key, CAST(NULL AS text), '' FROM $logs WHERE status_seq < length ORDER BY key LIMIT 1
    ) AS stale
) AS waiting GROUP BY id, who
"""

_BACKLOG = f"""
SELECT count(DISTINCT id), min(since) FROM (
    SELECT id, updated_at AS since FROM $logs WHERE has_work AND {_WANTED}
    UNION ALL SELECT id, due_at FROM $logs WHERE due_at <= :now AND {_WANTED}
) AS waiting
"""
_FAILED = f"SELECT count(*) FROM $logs WHERE agent = :agent AND status = 'failed' AND {_WANTED}"

_LOOK_AHEAD = 100  # jobs


def wanted_work(now: int, skip: Collection[str], agent: Names | None) -> dict[str, object]:
    identities = [] if agent is None else _names("agent", agent)
    values = {"now": now, "skip": list(skip), "anyone": agent is None}
    return values | _owned_values(identities, unowned=True)


def backlog(sql: Sql, wanted: dict[str, object]) -> Backlog:
    [(queued, oldest_at)] = sql(_BACKLOG, **wanted)
    agents = [name for (name,) in sql(_AGENTS)]
    failed = sum(count for it in agents for (count,) in sql(_FAILED, agent=it, **wanted))
    return Backlog(queued, oldest_at, failed)


class FairQueue:
    """Gives out work, the longest waiting first. A user who is served goes to the back of the line.

    So one who floods takes all the room that nobody else wants, and no more than a turn otherwise.
    """

    def __init__(self) -> None:
        self._served_at: dict[str, int] = {}  # kept while there is more work than room
        self._last_given: set[str] = set()

    def take(self, wanted: dict[str, Any], limit: int, sql: Sql, *, one_each: bool) -> Taken:
        """With `one_each`, only from users who have nothing in `skip`, and one from each."""
        rows = list(sql(_JOBS, seen=[], limit=limit + _LOOK_AHEAD, **wanted))
        jobs = _jobs(rows)
        if len(jobs) > limit or (jobs and one_each):
            jobs = self._in_turn(sql, wanted, jobs, limit, one_each)
        else:
            self._served_at = {}
        self._last_given = {job.user for job in jobs}
        return Taken([job.id for job in jobs], any(id is None for _, id, _ in rows))

    def _in_turn(
        self, sql: Sql, wanted: dict[str, Any], page: list[Job], limit: int, one_each: bool
    ) -> list[Job]:
        running = {user for (user,) in sql(_USERS, skip=wanted["skip"])}
        served_at = {user: at for user, at in self._served_at.items() if at >= page[0].since}
        served_at |= dict.fromkeys(running | self._last_given, wanted["now"] + 1)
        self._served_at = served_at
        places: dict[Job, tuple[int, int]] = {}  # its number among its user's, and since when
        counts = Counter(running)
        while True:
            for job in page:
                places[job] = counts[job.user], max(job.since, served_at.get(job.user, 0))
                counts[job.user] += 1
            if len(page) < (size := limit + _LOOK_AHEAD):
                break
            best_unseen = 0, page[size - 1].since
            if sum(place <= best_unseen for place in places.values()) >= limit:
                break
            page = _jobs(sql(_JOBS, seen=list(counts), limit=size, **wanted))
        jobs = (job for job, (number, _) in places.items() if not (one_each and number))
        return sorted(jobs, key=places.__getitem__)[:limit]


def _jobs(rows: Iterable[Any]) -> list[Job]:
    return sorted(Job(*row) for row in rows if row[1] is not None)
