"""What all stores accept, and how a database's rows hold events, snapshots and listings."""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Literal, NamedTuple, get_args
from zlib import crc32

import msgspec
from returns.result import Failure

from turnfold.core.groups import is_group_log, replay
from turnfold.core.log.codec import FORMAT_VERSION, read_record, to_data
from turnfold.core.values.events import Event, Opened
from turnfold.core.views.status import Standing, Status, standing

from ..threads import Threads
from . import LogInfo, Snapshot, StoreError

# What all stores accept, and how a database's rows hold events.
#
# A row is a log line taken apart: `(seq, v, id, at, type, data, checksum)`, with `data` as JSON.


MAX_ID_LENGTH = 512  # at four bytes a character, this still fits a PostgreSQL index

# A log is read a page at a time, so that other work gets its turn. The last row may overshoot.
PAGE_ROWS, PAGE_BYTES = 500, 4 * 2**20

Row = tuple[int, int, str, int, str, bytes, int]


class Page(NamedTuple):
    key: int | None  # the log's; None if there is no such log
    length: int  # of the whole log
    events: list[Event]


@lru_cache(maxsize=4096)  # every append checks its id
def check_ids(*ids: str | None) -> None:
    """Refuse what one store could not hold, so that every log can move to any other."""
    for id in ids:
        if id is None:
            continue
        if not isinstance(id, str):
            raise TypeError(f"an id is a str, not {type(id).__name__}")
        if len(id) > MAX_ID_LENGTH:
            raise StoreError(f"the id {id[:40]!r}... is over {MAX_ID_LENGTH} characters long")
        if "\0" in id or id.encode(errors="replace").decode() != id:
            raise StoreError(f"the id {id!r} holds a NUL or a lone surrogate")


def check_batch(id: str, events: Sequence[Event]) -> None:
    check_ids(id)
    if not events or events[0].seq < 1:
        raise ValueError("append takes at least one event, and positions start at 1")
    for seq, event in enumerate(events, events[0].seq):
        if event.seq != seq:
            raise ValueError(f"the batch has position {event.seq} where {seq} should be")
    if isinstance(events[0], Opened):
        check_ids(events[0].user_id)


def describe(id: str, events: Sequence[Event], standing: Standing | None = None) -> LogInfo:
    """The listing of a log that holds just these events."""
    first = events[0]
    user_id = first.user_id if isinstance(first, Opened) else None
    kind: Literal["conversation", "group"] = "group" if is_group_log(events) else "conversation"
    status, due_at = (standing.status, standing.due_at) if standing else (None, None)
    return LogInfo(id, kind, user_id, len(events), first.at, events[-1].at, status, due_at)


def to_row(log: str, event: Event) -> Row:
    fields = to_data(event)
    for column in ("seq", "id", "at"):
        fields.pop(column, None)
    seq, id, at, type = event.seq, event.id, event.at, event.type
    try:
        data = msgspec.json.encode(fields)
        checksum = _checksum(log, seq, FORMAT_VERSION, id.encode(), at, type.encode(), data)
    except UnicodeError as error:
        raise StoreError(f"a {type} event cannot be stored: {error.args[-1]}") from None
    return seq, FORMAT_VERSION, id, at, type, data, checksum


def _checksum(
    log: str, seq: int, version: int, id: bytes, at: int, type: bytes, data: bytes
) -> int:
    """Releases must agree on this. The log's id is in it, so a row cannot stray into another."""
    return crc32(
        data, crc32(b"%b\0%d\0%d\0%b\0%d\0%b\0" % (log.encode(), seq, version, id, at, type))
    )


def from_rows(log: str, after: int, rows: Sequence[Sequence[Any]]) -> Page:
    """From the log's key and length, left-joined to its next rows, whose text comes as bytes."""
    if not rows:
        return Page(None, 0, [])
    key, length = rows[0][:2]
    events: list[Event] = []
    for seq, row in enumerate(rows, after + 1):
        if row[2] == seq:
            events.append(_from_row(log, *row[2:]))
        elif seq <= length:
            raise _unreadable(log, seq, "it is missing")
        else:
            break
    return Page(key, length, events)


def _from_row(
    log: str, seq: int, version: int, id: bytes, at: int, type: bytes, data: bytes, checksum: object
) -> Event:
    try:
        # Rows that release 0.1.0 wrote have no checksum.
        if checksum is not None and checksum != _checksum(log, seq, version, id, at, type, data):
            raise _unreadable(log, seq, "it does not match its checksum")
        record = {"v": version, "seq": seq, "id": id.decode(), "at": at, "type": type.decode()}
        record["data"] = msgspec.json.decode(data)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise _unreadable(log, seq, f"not JSON in UTF-8: {error}") from None
    result = read_record(record)
    if isinstance(result, Failure):
        raise _unreadable(log, seq, result.failure().message, result.failure().kind)
    return result.unwrap()


def _unreadable(log: str, seq: int, cause: str, kind: str = "corrupt_log") -> StoreError:
    return StoreError(f"cannot read event {seq} of the log {log!r}: {cause}", kind=kind)


def check_schema_version(found: int, supported: int, where: str) -> None:
    if found not in range(1, supported + 1):
        raise StoreError(
            f"{where} has schema version {found}, where this release reads {supported}; "
            "upgrade turnfold",
            kind="unsupported_log",
        )


def fingerprint(name: str) -> int:
    """62 bits that stand for a name. Releases must agree on them, or two could take one lock."""
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest()) >> 2


# How a database's rows hold a snapshot and the entries of its index, each with a checksum.


EntryRow = tuple[str, bytes, int]  # the name's digest, the value, their checksum


def snapshot_values(id: str, snapshot: Snapshot, base: int) -> dict[str, object]:
    release, event_id = snapshot.release.encode(), snapshot.event_id.encode()
    return {
        "id": id,
        "base": base,
        "release": snapshot.release,
        "seq": snapshot.seq,
        "event_id": snapshot.event_id,
        "data": snapshot.data,
        "checksum": _snapshot_checksum(release, snapshot.seq, event_id, snapshot.data),
    }


def read_snapshot(
    release: bytes, seq: int, event_id: bytes, checksum: int, data: bytes
) -> Snapshot | None:
    if checksum != _snapshot_checksum(release, seq, event_id, data):
        return None
    return Snapshot(release.decode(), seq, event_id.decode(), data)


def _snapshot_checksum(release: bytes, seq: int, event_id: bytes, data: bytes) -> int:
    return crc32(data, crc32(b"%b\0%a\0%b\0" % (release, seq, event_id)))


def digest(name: str) -> str:
    """A name may be of any length and hold NUL, which no database's index allows."""
    return blake2b(name.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def entry_rows(entries: Mapping[str, str]) -> list[EntryRow]:
    pairs = ((digest(name), text.encode(errors="surrogatepass")) for name, text in entries.items())
    return sorted((name, value, crc32(name.encode() + value)) for name, value in pairs)


def read_entries(names: Mapping[str, str], rows: Sequence[Any]) -> dict[str, str] | None:
    """From the snapshot's row, left-joined to its entries. `names` has each name by its digest."""
    found = {}
    for name, value, checksum in rows:
        if name is None:
            continue
        if checksum != crc32(name.encode() + value):
            return None
        found[names[name]] = value.decode(errors="surrogatepass")
    return found if rows else None


# What listings share: checking their arguments, and working out standings that are stale.
#
# A `Batch` brings its log's standing along. A plain list of events does not, and neither did
# release 0.1.0, so those logs are folded when somebody next asks.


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
