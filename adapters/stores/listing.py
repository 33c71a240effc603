"""What listings share: checking their arguments, and working out standings that are stale.

A `Batch` brings its log's standing along. A plain list of events does not, and neither did
release 0.1.0, so those logs are folded when somebody next asks.
"""

import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, get_args

from turnfold.core.machine.groups import replay
from turnfold.core.values.events import Event
from turnfold.core.views.standing import Standing, Status, standing

from ..threads import Threads
from . import LogInfo, StoreError
from .rows import check_ids

STATUSES: tuple[Status, ...] = get_args(Status)
NO_LIMIT = 2**62
STALE_PAGE = 200

_UNREADABLE = Standing("failed")

_folder = Threads("turnfold-fold", limit=2)
_logger = logging.getLogger("turnfold")


class Stale(NamedTuple):
    key: int  # never reused, even by a new log of the same id
    id: str
    length: int


def check_listing(
    user_id: str | None, status: Status | None, limit: int | None, before: LogInfo | None
) -> None:
    check_ids(user_id)
    if status is not None and status not in STATUSES:
        raise ValueError(f"status is one of {', '.join(STATUSES)}, not {status!r}")
    if limit is not None:
        check_limit(limit)
    if before is not None:
        if not isinstance(before, LogInfo):
            raise TypeError(f"before is the last LogInfo of a page, not {type(before).__name__}")
        check_ids(before.id)


def check_limit(limit: int) -> None:
    if isinstance(limit, bool) or not isinstance(limit, int):
        raise TypeError(f"limit is a whole number, not {type(limit).__name__}")
    if not 0 <= limit <= NO_LIMIT:
        raise ValueError(f"limit is from 0 to 2**62, not {limit}")


async def refresh_standings(
    find_stale: Callable[[int], Awaitable[Sequence[Stale]]],
    read: Callable[[str], Awaitable[Sequence[Event]]],
    save: Callable[[Sequence[tuple[Stale, Standing]]], Awaitable[object]],
) -> None:
    """`find_stale` gives a page past a key, so a log that keeps growing is folded only once."""
    after = 0
    while page := await find_stale(after):
        await save([(log, await _standing_of(log, read)) for log in page])
        after = page[-1].key


async def _standing_of(log: Stale, read: Callable[[str], Awaitable[Sequence[Event]]]) -> Standing:
    try:
        events = await read(log.id)
    except StoreError as error:
        if error.kind == "store_error":  # the store's trouble, not this log's
            raise
        return _give_up(log.id, error)
    return await _folder.run(_fold, log.id, events[: log.length])


def _fold(id: str, events: Sequence[Event]) -> Standing:
    folded = replay(events)
    state = folded.value_or(None)
    return _give_up(id, folded.failure()) if state is None else standing(state)


def _give_up(id: str, cause: object) -> Standing:
    _logger.warning("the log %r cannot be read, and is listed as failed: %s", id, cause)
    return _UNREADABLE
