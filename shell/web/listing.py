"""Pages of the conversations that a caller may see."""

from collections.abc import Collection
from typing import get_args

from starlette.datastructures import QueryParams

from turnfold.adapters.stores import IndexedStore, LogInfo
from turnfold.adapters.stores.rows import MAX_ID_LENGTH
from turnfold.core.views.chat.access import Caller
from turnfold.core.views.standing import Status

from . import limits
from .refusals import invalid

_FEW_USERS = 50  # up to this, ask for each one's logs; past it, sift everybody's


def status_in(query: QueryParams) -> Status | None:
    statuses: dict[str, Status] = {status: status for status in get_args(Status)}
    if (given := query.get("status")) and given not in statuses:
        raise invalid(f"status is one of {', '.join(statuses)}")
    return statuses.get(given or "")


def number(name: str, text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) <= 18):
        raise invalid(f"{name} must be a whole number")
    return int(text)


async def page(
    store: IndexedStore, caller: Caller, status: Status | None, query: QueryParams
) -> tuple[list[LogInfo], str | None]:
    """Its conversations, and where the next page begins."""
    limit = number("limit", query.get("limit") or str(limits.PAGE))
    if not 0 < limit <= limits.LARGEST_PAGE:
        raise invalid(f"limit is from 1 to {limits.LARGEST_PAGE}")
    before = _read_cursor(cursor) if (cursor := query.get("before")) else None
    reviewed = () if isinstance(caller.approves, str) else caller.approves
    users = None if caller.approves == "all" else {caller.user_id, *reviewed}
    if users is None or len(users) > _FEW_USERS:
        logs = await _sift(store, None, users, status, limit + 1, before)
    else:
        logs = [
            it for who in users for it in await _sift(store, who, None, status, limit + 1, before)
        ]
        if len(users) > 1:
            logs.sort(key=lambda log: (-log.updated_at, log.id))
    if len(logs) <= limit:
        return logs, None
    last = logs[limit - 1]
    return logs[:limit], f"{last.updated_at}.{last.id.encode().hex()}"


async def _sift(
    store: IndexedStore,
    user_id: str | None,
    users: Collection[str] | None,
    status: Status | None,
    wanted: int,
    before: LogInfo | None,
) -> list[LogInfo]:
    found: list[LogInfo] = []
    size = wanted if users is None else 1000
    while len(found) < wanted:
        logs = await store.list_logs(user_id=user_id, status=status, limit=size, before=before)
        theirs = (log for log in logs if users is None or log.user_id in users)
        found += (log for log in theirs if log.kind == "conversation")
        if len(logs) < size:
            break
        before = logs[-1]
    return found


def _read_cursor(cursor: str) -> LogInfo:
    updated_at, _, id = cursor.partition(".")
    try:
        name = bytes.fromhex(id).decode()
    except ValueError:
        name = ""
    if not name or "\0" in name or len(name) > MAX_ID_LENGTH:
        raise invalid("before must be the `next` of the previous page")
    return LogInfo(name, "conversation", None, 0, 0, number("before", updated_at))
